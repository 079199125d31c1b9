"""Serialized schemas: the dtype of each state array, identified by a hash of their content."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, Final, Literal, NamedTuple

import msgspec
import numpy as np

from engine.monitoring.cross_field_monitor import CROSS_FIELD_MONITOR
from engine.monitoring.monitor_slots import MONITOR_DTYPES
from engine.state.field_table import FIELD
from engine.state.migrations import MIGRATIONS
from engine.state.schema import ARRAY_SPECS

MONITOR_ARRAY_NAMES: Final = ("number_monitor", "target_monitor", "class_monitor")
"""By a monitor's kind."""
STREAM_DTYPES: Final = {
    "fields": FIELD,
    "cross_field": CROSS_FIELD_MONITOR,
    **dict(zip(MONITOR_ARRAY_NAMES, MONITOR_DTYPES, strict=True)),
}
"""The state that a schema describes beside a model's own arrays."""

_Length = Annotated[int, msgspec.Meta(ge=0, le=2**30)]
_Name = Annotated[str, msgspec.Meta(pattern=r"^\w+$")]
_Scalar = Literal["|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f4", "<f8"]


class _Field(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    name: _Name
    offset: _Length
    shape: tuple[_Length, ...]
    dtype: _Scalar | _Record


class _Record(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    itemsize: Annotated[int, msgspec.Meta(ge=1, le=2**30)]
    fields: list[_Field]


class _Document(msgspec.Struct, forbid_unknown_fields=True):
    version: _Length
    arrays: dict[_Name, _Scalar | _Record]


class Schema(NamedTuple):
    """The dtypes of a model's arrays, after the first `version` entries of `MIGRATIONS`."""

    version: int
    dtypes: Mapping[str, np.dtype[Any]]


def encode_schema(schema: Schema) -> bytes:
    """Serialize `schema` as JSON."""
    arrays = {name: _describe_dtype(dtype) for name, dtype in schema.dtypes.items()}
    return msgspec.json.encode(_Document(schema.version, arrays))


def compute_schema_hash(schema: bytes) -> bytes:
    """Return the identifier of the serialized `schema`."""
    return hashlib.sha256(schema).digest()[:16]


def get_state_schema() -> bytes:
    """Return the serialized schema under which `Model.dump` writes."""
    return _CURRENT_SCHEMA


def register_state_schema(schema: bytes) -> None:
    """Let `Model.load` read models that were dumped under `schema` and hold only its hash.

    Raise ValueError if `schema` is not a result of `get_state_schema`, of any version.
    """
    schema_hash = compute_schema_hash(schema)
    if schema_hash in _SCHEMAS:
        return
    try:
        document = msgspec.json.decode(schema, type=_Document)
        dtypes = {name: _build_dtype(entry) for name, entry in document.arrays.items()}
    except (ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"the state schema is invalid: {error}") from None
    _SCHEMAS[schema_hash] = Schema(document.version, dtypes)


def get_registered_schema(schema_hash: bytes) -> Schema:
    """Return the schema that `schema_hash` identifies. Raise ValueError if there is none."""
    if schema_hash not in _SCHEMAS:
        raise ValueError(f"the model's state schema {schema_hash.hex()} is not registered")
    return _SCHEMAS[schema_hash]


def _describe_dtype(dtype: np.dtype[Any]) -> Any:
    if dtype.fields is None:
        return dtype.str
    fields = [
        _Field(name, offset, field.shape, _describe_dtype(field.base))
        for name, (field, offset, *_) in dtype.fields.items()
    ]
    return _Record(dtype.itemsize, fields)


def _build_dtype(entry: str | _Record) -> np.dtype[Any]:
    if isinstance(entry, str):
        return np.dtype(entry)
    description: Any = {
        "names": [field.name for field in entry.fields],
        "formats": [(_build_dtype(field.dtype), field.shape) for field in entry.fields],
        "offsets": [field.offset for field in entry.fields],
        "itemsize": entry.itemsize,
    }
    dtype: np.dtype[Any] = np.dtype(description)
    return dtype


_dtypes = {name: spec.dtype for name, spec in ARRAY_SPECS.items()}
_current = Schema(len(MIGRATIONS), _dtypes | STREAM_DTYPES)
_CURRENT_SCHEMA = encode_schema(_current)
CURRENT_SCHEMA_HASH = compute_schema_hash(_CURRENT_SCHEMA)
_SCHEMAS = {CURRENT_SCHEMA_HASH: _current}
