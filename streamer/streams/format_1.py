"""Converts a stream that was saved in format 1."""

import math
from typing import Any, Final

import msgspec
import numpy as np

from engine import Model
from streamer.config.stream import StreamOptions
from streamer.core.records import Names
from streamer.streams.history import UNKNOWN_DIGEST
from streamer.streams.origin import Origin
from streamer.streams.readings import compute_identifier_key
from streamer.streams.saved_model import Format1Field
from streamer.streams.saved_state import SavedInterleaving, SavedState
from streamer.streams.serialization import SavedStream, SavedTarget
from streamer.streams.state import FIELD_STATE, FIELD_TEMPLATE
from streamer.streams.stream import DeferredRecord
from streamer.streams.ties import COARSE_CREDIT

_FIELD_COLUMNS: Final = FIELD_STATE.names or ()


class _Stored(msgspec.Struct, forbid_unknown_fields=True):
    """The field names of the subclasses are those that format 1 stored."""


class _Interval(_Stored):
    usual: float
    seen: int


class _EventTime(_Stored):
    rhythm: _Interval
    latest: float
    arrived: float
    times: bytes
    norms: bytes
    ties: dict[int, None]
    undigested: None
    behind: int
    behind_at: float
    behind_is_new: bool
    targets: Names
    read_at: dict[str, float]


class _Interleaving(_Stored):
    current: str
    readings: dict[str, float]
    returns: int
    from_own: float
    from_other: float


class _WatchedTarget(_Stored):
    records: int
    turns: dict[str, _Interleaving]
    unchanged: None


class _KeyDetector(_Stored):
    key: str | None
    watches: dict[str, _WatchedTarget]


class _Counter(_Stored):
    latest: float
    step: float
    before_reset: float


class _Window(_Stored):
    length: float
    counters: Names
    open: int | None
    held: dict[str, float]
    fresh: list[str]
    lapsed: list[str]
    silent: int
    after_gap: bool
    lag: float


class _Presence(_Stored):
    first_row: int
    missed: int
    absent_since: float | None


class _Target(_Stored):
    model: bytes
    labels: list[str] | None
    drift_at: list[int]
    attendance: _Presence


class _Stream(_Stored):
    origin: Origin
    options: StreamOptions
    last_arrival: float
    fields: dict[str, Format1Field]
    clock: _EventTime
    devices: _KeyDetector
    totals: dict[str, _Counter]
    spans: _Window | None
    held: list[DeferredRecord]
    tickets: dict[str, int | DeferredRecord]
    first_time: float
    previous_time: float
    rows: int
    opening: list[float]
    tracks: dict[str, _Target]


def migrate_stream(data: bytes) -> bytes:
    """Return the format 1 stream `data` in the current format. Raises ValueError."""
    old = msgspec.msgpack.decode(data, type=_Stream)
    targets = {
        name: SavedTarget(
            memoryview(Model.load(target.model).dump(include_schema=False)), target.drift_at
        )
        for name, target in old.tracks.items()
    }
    saved = SavedStream(
        origin=old.origin,
        options=old.options,
        fields={name: field.convert_field() for name, field in old.fields.items()},
        state=_convert_state(old),
        detected_key=old.devices.key,
        deferred_records=old.held,
        pending_predictions=old.tickets,
        fingerprints=old.opening,
        targets=targets,
    )
    return msgspec.msgpack.encode(saved)


def _convert_state(old: _Stream) -> SavedState:
    clock, window, fields = old.clock, old.spans, _convert_fields(old)
    defaults = dict(zip(_FIELD_COLUMNS, FIELD_TEMPLATE[0].item(), strict=True))
    times = np.frombuffer(clock.times, "<f8")
    if has_first_time := len(times) > 0 and old.first_time < times[0]:
        times = np.insert(times, 0, old.first_time)
    return SavedState(
        scalars={
            "last_receive_time": old.last_arrival,
            "row_count": old.rows,
            "first_row_time": old.first_time,
            "last_row_time": old.previous_time,
        },
        event_time={
            "mean_interval": clock.rhythm.usual,
            "interval_count": clock.rhythm.seen,
            "latest_time": clock.latest,
            "latest_arrival": clock.arrived,
            "dense_since": float(times[1]) if has_first_time else -math.inf,
            "coarse_credit": COARSE_CREDIT if (np.diff(times) == 0).any() else 0,
        },
        window={}
        if window is None
        else {
            "is_open": window.open is not None,
            "index": window.open or 0,
            "after_gap": window.after_gap,
            "silent_count": window.silent,
            "lag": window.lag,
        },
        field_names=list(fields),
        field_columns=_FIELD_COLUMNS,
        fields=[tuple((defaults | values).values()) for values in fields.values()],
        history_times=times.astype("<f8").tobytes(),
        history_digests=np.full(len(times), UNKNOWN_DIGEST, "<i8").tobytes(),
        filter=b"",
        held_fields=list(window.held) if window else [],
        interleavings=[
            _convert_interleaving(target, candidate, interleaving)
            for target, watched in old.devices.watches.items()
            for candidate, interleaving in watched.turns.items()
        ],
    )


def _convert_fields(old: _Stream) -> dict[str, dict[str, Any]]:
    """Return the `FIELD_STATE` values of each field that has any."""
    fields: dict[str, dict[str, Any]] = {}

    def set_values(name: str, **values: Any) -> None:
        fields.setdefault(name, {}).update(values)

    for name, field in old.fields.items():
        set_values(name, latest_number=field.latest)
    for name, target in old.tracks.items():
        presence = target.attendance
        set_values(name, first_row=presence.first_row, missed_count=presence.missed)
        if presence.absent_since is not None:
            set_values(name, is_absent=True, absent_since=presence.absent_since)
    latest_reads = dict.fromkeys(old.clock.targets, old.clock.latest)
    for name, time in (old.clock.read_at | latest_reads).items():
        set_values(name, last_read_time=time)
    for name, counter in old.totals.items():
        set_values(name, total=counter.latest, last_increment=counter.step)
        set_values(name, total_before_reset=counter.before_reset)
        set_values(name, has_fallen=not math.isnan(counter.before_reset))
    for name, watched in old.devices.watches.items():
        set_values(name, watched_count=watched.records)
    if old.spans is not None:
        for name, value in old.spans.held.items():
            set_values(name, held_value=value)
        for name in {*old.spans.fresh, *old.spans.lapsed}:
            set_values(name, is_fresh=name in old.spans.fresh, is_lapsed=name in old.spans.lapsed)
    return fields


def _convert_interleaving(target: str, candidate: str, old: _Interleaving) -> SavedInterleaving:
    statistics = {
        "current_key": compute_identifier_key(old.current),
        "return_count": old.returns,
        "distance_to_own": old.from_own,
        "distance_to_other": old.from_other,
    }
    readings = sorted((compute_identifier_key(key), value) for key, value in old.readings.items())
    return SavedInterleaving(target, candidate, statistics, readings)
