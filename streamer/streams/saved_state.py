"""A `StreamState` as named values, so that its records can gain and reorder fields."""

from typing import Any, Final

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamer.streams.key_detection import MAX_DEVICES
from streamer.streams.state import ACCEPTED_RECORD, FILTER_WORDS, KEY_READING, StreamState

_SCALARS: Final = (
    *("last_receive_time", "row_count", "unmonitored_count", "first_row_time", "last_row_time"),
    *("covered_until", "arrivals_covered_until", "follows_file", "has_read_later_rows"),
)
_DERIVED_FIELDS: Final = ("has_model", "is_held", "is_counter", "is_link_quality", "monitor_slot")

type NamedValues = dict[str, bool | int | float]


class SavedInterleaving(msgspec.Struct, forbid_unknown_fields=True):
    target: str
    candidate: str
    statistics: NamedValues
    readings: list[tuple[int, float]]


class SavedState(msgspec.Struct, forbid_unknown_fields=True):
    scalars: NamedValues
    event_time: NamedValues
    window: NamedValues
    field_names: list[str]
    field_columns: tuple[str, ...]
    fields: list[tuple[bool | int | float, ...]]
    """For each of `field_names`, its values under `field_columns`."""
    history_times: bytes
    history_digests: bytes
    filter: bytes
    """These three are little-endian: doubles, then 64-bit integers."""
    held_fields: list[str]
    interleavings: list[SavedInterleaving]
    silence: NamedValues = {}


def save_state(state: StreamState) -> SavedState:
    """Return the saved form of `state`."""
    record, arrays = state.record, state.arrays
    history = arrays["history"][: record["history_count"]]
    held = arrays["held_fields"][: record["held_count"]]
    return SavedState(
        scalars={name: record[name].item() for name in _SCALARS},
        event_time=_get_named_values(record["event_time"]),
        window=_get_named_values(record["window"]),
        silence=_get_named_values(record["silence"]),
        field_names=state.field_names,
        field_columns=arrays["fields"].dtype.names or (),
        fields=arrays["fields"].tolist(),
        history_times=history["time"].astype("<f8").tobytes(),
        history_digests=history["digest"].astype("<i8").tobytes(),
        filter=arrays["filter"].astype("<i8").tobytes(),
        held_fields=[state.field_names[index] for index in held.tolist()],
        interleavings=[_save_interleaving(state, *names) for names in state.interleaving_indices],
    )


def _get_named_values(record: np.void) -> NamedValues:
    return dict(zip(record.dtype.names or (), record.item(), strict=True))


def _save_interleaving(state: StreamState, target: str, candidate: str) -> SavedInterleaving:
    index = state.interleaving_indices[target, candidate]
    statistics = _get_named_values(state.arrays["interleavings"][index])
    del statistics["target"]
    readings = _get_key_readings(state, index)[: int(statistics.pop("key_count"))]
    return SavedInterleaving(target, candidate, statistics, readings.tolist())


def _get_key_readings(state: StreamState, index: int) -> NDArray[Any]:
    return state.arrays["key_readings"].reshape(len(state.interleaving_indices), -1)[index]  # type: ignore[no-any-return]


def restore_state(state: StreamState, saved: SavedState) -> None:
    """Fill the new `state` from `saved`. Raises ValueError if `saved` is inconsistent.

    Every count and index that compiled code trusts is derived here, never taken from `saved`.
    """
    try:
        _assign_values(state.record, saved.scalars, _SCALARS)
        _assign_values(state.record["event_time"], saved.event_time)
        _assign_values(state.record["window"], saved.window)
        _assign_values(state.record["silence"], saved.silence)
        _restore_fields(state, saved)
        _restore_history(state, saved)
        for interleaving in saved.interleavings:
            _restore_interleaving(state, interleaving)
    except (OverflowError, LookupError) as error:
        raise ValueError(f"the stream's state has an invalid value: {error}") from None


def _assign_values(records: Any, values: dict[str, Any], known: Any = None) -> None:
    for name, value in values.items():
        if name not in (known or records.dtype.names):
            raise ValueError(f"the stream's state has the unknown field {name!r}")
        records[name] = value


def _restore_fields(state: StreamState, saved: SavedState) -> None:
    state.add_fields(saved.field_names)
    fields = state.arrays["fields"]
    if saved.fields:
        indices = [state.field_indices[name] for name in saved.field_names]
        columns = dict(zip(saved.field_columns, zip(*saved.fields, strict=True), strict=True))
        restored = fields[indices]
        _assign_values(restored, {n: v for n, v in columns.items() if n not in _DERIVED_FIELDS})
        fields[indices] = restored
    held = [state.field_indices[name] for name in dict.fromkeys(saved.held_fields)]
    if held:
        state.resize_array("held_fields", len(fields))[: len(held)] = held
        fields["is_held"][held], state.record["held_count"] = True, len(held)


def _restore_history(state: StreamState, saved: SavedState) -> None:
    times = np.frombuffer(saved.history_times, "<f8")
    digests = np.frombuffer(saved.history_digests, "<i8")
    if len(times) != len(digests) or len(saved.filter) not in (0, 16 * FILTER_WORDS):
        raise ValueError("the stream's history has inconsistent lengths")
    history = np.zeros(len(times), ACCEPTED_RECORD)
    history["time"], history["digest"] = times, digests
    state.attach_array("history", history)
    state.attach_array("filter", np.frombuffer(saved.filter, "<i8").astype(np.int64))
    state.record["history_count"] = len(times)
    state.grow_arrays()


def _restore_interleaving(state: StreamState, saved: SavedInterleaving) -> None:
    if len(saved.readings) > MAX_DEVICES:
        raise ValueError(f"an interleaving has more than {MAX_DEVICES} devices")
    index = state.add_interleaving(saved.target, saved.candidate)
    statistics = state.arrays["interleavings"][index]
    _assign_values(
        statistics, saved.statistics, {*statistics.dtype.names} - {"target", "key_count"}
    )
    while len(_get_key_readings(state, index)) <= len(saved.readings):
        state.grow_key_readings()
    _get_key_readings(state, index)[: len(saved.readings)] = np.array(saved.readings, KEY_READING)
    statistics["key_count"] = len(saved.readings)
