"""A `MonitorSet` as bytes. Like a model, it refers to its schema by hash."""

from typing import Any

import msgspec
import numpy as np

from engine.monitoring.cross_field_monitor import CROSS_FIELD_MONITOR
from engine.monitoring.monitor_set import MonitorSet, State
from engine.monitoring.monitor_slots import MONITOR_DTYPES
from engine.state.conversion import convert_arrays
from engine.state.schema_registry import (
    CURRENT_SCHEMA_HASH,
    MONITOR_ARRAY_NAMES,
    get_registered_schema,
)
from engine.state.serialization import compute_checksum, verify_checksum


class _SavedMonitor(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    array_name: str
    state: memoryview


class _SavedMonitors(msgspec.Struct, forbid_unknown_fields=True):
    schema_hash: bytes
    monitors: dict[str, _SavedMonitor]
    cross_field: memoryview | None


_decode_document = msgspec.msgpack.Decoder(_SavedMonitors).decode


def encode_monitors(monitors: MonitorSet) -> bytes:
    """Serialize `monitors`, with the hash of the schema."""
    entries = zip(monitors.indices, monitors.kinds, monitors.states, strict=True)
    saved = {n: _SavedMonitor(MONITOR_ARRAY_NAMES[kind], state.data) for n, kind, state in entries}
    cross_field = None if monitors.cross_field is None else monitors.cross_field.data
    body = msgspec.msgpack.encode(_SavedMonitors(CURRENT_SCHEMA_HASH, saved, cross_field))
    return body + compute_checksum(body)


def decode_monitors(data: bytes) -> MonitorSet:
    """Deserialize `data`, a result of `encode_monitors`. Raise ValueError if it is damaged."""
    document, monitors = _decode_document(verify_checksum(data)), MonitorSet()
    kinds, states = {}, []
    for name, saved in document.monitors.items():
        if saved.array_name not in MONITOR_ARRAY_NAMES:
            raise ValueError(f"the monitor of {name} has the unknown kind {saved.array_name!r}")
        kinds[name] = kind = MONITOR_ARRAY_NAMES.index(saved.array_name)
        states.append(_load_state(document, saved.array_name, saved.state, MONITOR_DTYPES[kind]))
    if (state := document.cross_field) is not None:
        monitors.cross_field = _load_state(document, "cross_field", state, CROSS_FIELD_MONITOR)
    monitors.append_states(kinds, states)
    return monitors


def _load_state(
    document: _SavedMonitors, array_name: str, data: memoryview, dtype: np.dtype[Any]
) -> State:
    schema = get_registered_schema(document.schema_hash)
    if (stored := schema.dtypes.get(array_name)) is None or len(data) != stored.itemsize:
        raise ValueError(f"the state of a {array_name} has {len(data)} bytes, unlike its schema")
    if document.schema_hash == CURRENT_SCHEMA_HASH:
        return np.frombuffer(data, np.uint8).copy()
    state = np.zeros(dtype.itemsize, np.uint8)
    arrays = {array_name: np.frombuffer(data, stored)}
    convert_arrays(arrays, schema.version, {array_name: state.view(dtype)})
    return state
