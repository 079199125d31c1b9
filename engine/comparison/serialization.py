"""Arrays of `CHALLENGER` and `SLICE` records as bytes that carry their own schema."""

import zlib
from collections.abc import Sequence
from typing import Final

import msgspec
import numpy as np

from engine.comparison.challengers import CHALLENGER
from engine.comparison.slices import SLICE
from engine.jit.decorators import Records
from engine.state.conversion import convert_arrays, iterate_fields
from engine.state.migrations import MIGRATIONS
from engine.state.schema_registry import (
    Schema,
    compute_schema_hash,
    encode_schema,
    get_registered_schema,
    register_state_schema,
)
from engine.state.serialization import compute_checksum, verify_checksum

_DTYPES: Final = {"challengers": CHALLENGER, "slices": SLICE}
_SCHEMA: Final = encode_schema(Schema(len(MIGRATIONS), _DTYPES))
_COMPRESSED_SCHEMA: Final = zlib.compress(_SCHEMA)
_MAX_SCHEMA_BYTES: Final = 1 << 20
_MAX_COUNT: Final = 2**62


class _SavedTables(msgspec.Struct, forbid_unknown_fields=True):
    schema: bytes
    challengers: bytes
    slices: list[bytes]


def encode_tables(challengers: Records, slice_tables: Sequence[Records]) -> bytes:
    """Serialize `challengers` and each of `slice_tables`."""
    slices = [table.tobytes() for table in slice_tables]
    body = msgspec.msgpack.encode(_SavedTables(_COMPRESSED_SCHEMA, challengers.tobytes(), slices))
    return body + compute_checksum(body)


def decode_tables(data: bytes) -> tuple[Records, list[Records]]:
    """Deserialize `data`, a result of `encode_tables`. Raise ValueError if it is damaged."""
    saved = msgspec.msgpack.decode(verify_checksum(data), type=_SavedTables)
    try:
        schema = zlib.decompressobj().decompress(saved.schema, _MAX_SCHEMA_BYTES)
    except zlib.error as error:
        raise ValueError(f"the schema of the comparison is damaged: {error}") from None
    challengers = _load_records("challengers", saved.challengers, schema)
    return challengers, [_load_records("slices", table, schema) for table in saved.slices]


def _load_records(name: str, data: bytes, schema: bytes) -> Records:
    if schema == _SCHEMA:
        records = np.frombuffer(bytearray(data), _DTYPES[name])
    else:
        register_state_schema(schema)
        version, dtypes = get_registered_schema(compute_schema_hash(schema))
        if name not in dtypes or dtypes[name].itemsize < _DTYPES[name].itemsize // 16:
            raise ValueError(f"the schema of the comparison does not describe its {name}")
        stored = np.frombuffer(data, dtypes[name])
        records = np.zeros(len(stored), _DTYPES[name])
        convert_arrays({name: stored}, version, {name: records})
    # Compiled code uses some counters as indices.
    for path, values in iterate_fields({name: records}):
        if values.dtype.kind == "i" and values.size:
            low = -1 if path.endswith(".verdict") else 0
            if not low <= values.min() <= values.max() <= _MAX_COUNT:
                raise ValueError(f"the stored field {path} must be in [{low}, {_MAX_COUNT}]")
    return records
