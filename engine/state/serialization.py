"""A model as bytes: a MessagePack map followed by its CRC-32. Reads formats 1 and 2."""

import dataclasses
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, Final, NamedTuple

import msgspec
import numpy as np
from isal.isal_zlib import crc32

from engine.limits import MAX_INPUTS
from engine.models.config import ModelConfig
from engine.state.conversion import convert_arrays, migrate_path
from engine.state.field_table import FIELD, FieldTable
from engine.state.format_1 import FORMAT_1_DTYPES, infer_shape
from engine.state.memory_layout import Block, MemoryLayout, Size, get_memory_layout
from engine.state.regressor_migration import migrate_regressor
from engine.state.schema_registry import (
    CURRENT_SCHEMA_HASH,
    STREAM_DTYPES,
    Schema,
    get_registered_schema,
    get_state_schema,
    register_state_schema,
)
from engine.state.validation import (
    StateValidator,
    check_range,
    validate_config,
    validate_fields,
    validate_inputs,
    validate_size,
)

FORMAT: Final = 2

type _Shapes = dict[str, tuple[int, ...]]


class _Header(msgspec.Struct):
    format: int


class _Format1(_Header, forbid_unknown_fields=True):
    config: msgspec.Raw = msgspec.field(name="recipe")
    inputs: list[str]
    size: Size
    free_forecast_indices: list[int] = msgspec.field(name="free_tickets")
    arrays: dict[str, memoryview]
    auxiliary_models: list[memoryview] = msgspec.field(name="companions")


class _Format2(_Header, forbid_unknown_fields=True):
    schema_hash: bytes
    schema: bytes | None
    config: msgspec.Raw
    inputs: list[str]
    candidates: list[str] | None  # None if they equal `inputs`
    field_table: bytes | None  # None if it is stored elsewhere
    size: Size
    free_forecast_indices: list[int]
    shapes: msgspec.Raw
    arrays: dict[str, memoryview]
    auxiliary_models: list[memoryview]
    heads: list[memoryview] = []


class _FieldTable(msgspec.Struct, forbid_unknown_fields=True):
    schema_hash: bytes
    names: list[str]
    states: bytes


class ModelContents(NamedTuple):
    """All that a serialized model holds. Auxiliary models and heads are serialized too."""

    layout: MemoryLayout
    block: Block
    inputs: list[str]
    free_forecast_indices: list[int]
    auxiliary_models: Sequence[Any]
    candidates: list[str]
    field_table: FieldTable | None
    heads: Sequence[Any] = ()


class _LayoutCodec:
    """What is the same for all models of one `layout`, computed once."""

    def __init__(self, layout: MemoryLayout) -> None:
        self.layout = layout
        self.config = msgspec.Raw(msgspec.msgpack.encode(layout.config))
        shapes = {name: span.shape for name, span in layout.spans.items()}
        self.shapes = msgspec.Raw(msgspec.msgpack.encode(shapes))
        spans = {name: span for name, span in layout.spans.items() if span.end > span.start}
        self.slices = {name: slice(span.start, span.end) for name, span in spans.items()}
        """Of the arrays that are not empty. Format 2 omits the others."""

    @cached_property
    def validator(self) -> StateValidator:
        return StateValidator(self.layout)


_get_codec = lru_cache(maxsize=1024)(_LayoutCodec)
_decode_header = msgspec.msgpack.Decoder(_Header).decode
_decode_field_table = msgspec.msgpack.Decoder(_FieldTable).decode
_DECODERS: Final[dict[int, msgspec.msgpack.Decoder[Any]]] = {
    1: msgspec.msgpack.Decoder(_Format1),
    2: msgspec.msgpack.Decoder(_Format2),
}


def encode_model(contents: ModelContents, include_schema: bool) -> bytes:
    """Serialize `contents`, with the schema if `include_schema` and otherwise only its hash."""
    codec, memory = _get_codec(contents.layout), contents.block.data
    document = _Format2(
        FORMAT,
        CURRENT_SCHEMA_HASH,
        get_state_schema() if include_schema else None,
        codec.config,
        contents.inputs,
        None if contents.candidates == contents.inputs else contents.candidates,
        None if contents.field_table is None else encode_field_table(contents.field_table),
        contents.layout.size,
        contents.free_forecast_indices,
        codec.shapes,
        {name: memory[span] for name, span in codec.slices.items()},
        list(contents.auxiliary_models),
        list(contents.heads),
    )
    body = msgspec.msgpack.encode(document)
    return body + compute_checksum(body)


def encode_field_table(table: FieldTable) -> bytes:
    """Serialize `table`, with the hash of the schema. The order of its additions has no effect."""
    names = sorted(table.indices)
    document = _FieldTable(CURRENT_SCHEMA_HASH, names, table.get_states(names).tobytes())
    body = msgspec.msgpack.encode(document)
    return body + compute_checksum(body)


def decode_field_table(data: bytes) -> FieldTable:
    """Deserialize and validate `data`. Raise ValueError if it is not a usable field table."""
    document = _decode_field_table(verify_checksum(data))
    schema, names = get_registered_schema(document.schema_hash), document.names
    dtype = schema.dtypes.get("fields")
    if dtype is None or len(document.states) != len(set(names)) * dtype.itemsize:
        raise ValueError("the field table must have one state for each distinct name")
    states = np.frombuffer(document.states, np.uint8)
    if document.schema_hash != CURRENT_SCHEMA_HASH:
        stored, states = states.view(dtype), np.zeros(len(names) * FIELD.itemsize, np.uint8)
        convert_arrays({"fields": stored}, schema.version, {"fields": states.view(FIELD)})
    return _build_field_table(names, states)


def _build_field_table(names: list[str], states: Block) -> FieldTable:
    table, states = FieldTable(), states.reshape(len(names), FIELD.itemsize)
    validate_fields(states)
    table.append_states(names, states)
    return table


def decode_model(data: bytes | memoryview) -> ModelContents:
    """Deserialize and validate `data`. Raise ValueError if it is not a usable model."""
    document = _decode_document(data)
    if isinstance(document, _Format1):
        schema = Schema(0, FORMAT_1_DTYPES)
    else:
        if document.schema is not None and document.schema_hash != CURRENT_SCHEMA_HASH:
            register_state_schema(document.schema)
        schema = get_registered_schema(document.schema_hash)
    if not document.arrays.keys() <= (array_names := schema.dtypes.keys() - STREAM_DTYPES.keys()):
        names = sorted(document.arrays.keys() - array_names)
        raise ValueError(f"the model's arrays {names} are not in its schema")
    config = _decode_config(bytes(document.config), schema.version)
    validate_size(config, document.size, len(data))
    _check_forecast_indices(document.free_forecast_indices, config, document.size)
    inputs = candidates = document.inputs
    if isinstance(document, _Format2) and document.candidates is not None:
        candidates = document.candidates
    validate_inputs(inputs, candidates)
    codec = _get_codec(get_memory_layout(config, document.size))
    field_table = None
    if isinstance(document, _Format2) and document.schema_hash == CURRENT_SCHEMA_HASH:
        block = codec.layout.allocate_block(is_initialized=False)
        _copy_arrays(document, codec, block)
    else:
        block = codec.layout.allocate_block()
        arrays = codec.layout.get_arrays(block)
        # In format 1, each slot holds a copy of its field.
        states = np.zeros(len(arrays["slots"]) * FIELD.itemsize, np.uint8)
        arrays["fields"] = states.view(FIELD)
        if withheld := convert_arrays(_view_arrays(document, schema), schema.version, arrays):
            codec.validator.check_block(block)
            migrate_regressor(withheld, arrays)
        if isinstance(document, _Format1):
            check_range("input count", len(inputs), document.size[0], MAX_INPUTS)
            field_table = _build_field_table(inputs[: document.size[0]], states)
    if isinstance(document, _Format2) and document.field_table is not None:
        field_table = decode_field_table(document.field_table)
    codec.validator.check_block(block)
    free_indices, auxiliary_models = document.free_forecast_indices, document.auxiliary_models
    heads = document.heads if isinstance(document, _Format2) else []
    return ModelContents(
        codec.layout, block, inputs, free_indices, auxiliary_models, candidates, field_table, heads
    )


def verify_checksum(data: bytes | memoryview) -> memoryview:
    """Return `data` without its checksum. Raise ValueError if that does not match."""
    body = memoryview(data)[:-4]
    if compute_checksum(body) != data[-4:]:
        raise ValueError("the model is damaged: its checksum does not match")
    return body


def _decode_document(data: bytes | memoryview) -> _Format1 | _Format2:
    body = verify_checksum(data)
    try:
        # The current format takes one pass. For any other, the header selects the decoder.
        with suppress(msgspec.ValidationError):
            current: _Format2 = _DECODERS[FORMAT].decode(body)
            if current.format == FORMAT:
                return current
        format_number = _decode_header(body).format
    except RecursionError:
        raise ValueError("the model is damaged: it is nested too deeply") from None
    if format_number not in _DECODERS:
        raise ValueError(f"the model has format {format_number}; this release reads 1 to {FORMAT}")
    document: _Format1 | _Format2 = _DECODERS[format_number].decode(body)
    return document


@lru_cache(maxsize=1024)
def _decode_config(data: bytes, version: int) -> ModelConfig:
    known_names = {field.name for field in dataclasses.fields(ModelConfig)}
    values = {}
    for stored_name, value in msgspec.msgpack.decode(data, type=dict[str, Any]).items():
        if path := migrate_path(f"config.{stored_name}", version).paths:
            if (name := path[0].removeprefix("config.")) not in known_names:
                raise ValueError(f"the stored field config.{name} is unknown to this release")
            values[name] = value
    config = msgspec.convert(values, ModelConfig)
    validate_config(config)
    return config


def _check_forecast_indices(indices: list[int], config: ModelConfig, size: Size) -> None:
    if len(set(indices)) != len(indices):
        raise ValueError("the model's free forecast indices must be distinct")
    for index in (min(indices), max(indices)) if indices else ():
        check_range("free forecast index", index, max(config.horizon, 1), size[2] - 1)


def _copy_arrays(document: _Format2, codec: _LayoutCodec, block: Block) -> None:
    if document.shapes != codec.shapes or len(document.arrays) != len(codec.slices):
        raise ValueError("the model's array shapes do not match its config and size")
    memory, arrays = block.data, document.arrays
    for name, span in codec.slices.items():
        try:
            memory[span] = arrays.get(name, b"")
        except ValueError:
            raise ValueError(
                f"the model's array {name} has {len(arrays.get(name, b''))} bytes; "
                f"expected {span.stop - span.start}"
            ) from None


def _view_arrays(document: _Format1 | _Format2, schema: Schema) -> dict[str, Any]:
    dtypes = {name: dtype for name, dtype in schema.dtypes.items() if name not in STREAM_DTYPES}
    buffers = {name: document.arrays.get(name, b"") for name in dtypes}
    if isinstance(document, _Format1):
        shapes = {name: infer_shape(name, len(buffers[name]), document.size[2]) for name in buffers}
    else:
        shapes = msgspec.msgpack.decode(document.shapes, type=_Shapes)
    arrays = {}
    for name, dtype in dtypes.items():
        shape = shapes.get(name, ())
        if not shape or math.prod(shape) * dtype.itemsize != len(buffers[name]):
            raise ValueError(f"the model's array {name} does not fill its shape {shape}")
        arrays[name] = np.frombuffer(buffers[name], dtype).reshape(shape)
    return arrays


def compute_checksum(body: bytes | memoryview) -> bytes:
    """Return the four bytes that follow `body` in a serialized document."""
    return crc32(body).to_bytes(4, "little")
