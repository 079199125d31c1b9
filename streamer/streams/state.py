"""The part of a stream's state that the compiled loops read and write."""

import math
import re
from functools import lru_cache
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from engine.jit import Record, define_record, jit_kernel
from streamer.streams.native import (
    ARRAY_REFERENCE,
    NativeRecord,
    build_template,
    repeat_template,
    view_reference,
)
from streamer.streams.silence import SILENCE, SILENCE_TEMPLATE

# In place of an index into a `MonitorSet`:
UNASSIGNED: Final = -1
NOT_MONITORED: Final = -2

FIELD_STATE: Final = define_record(
    monitor_slot="i8",
    # Presence of a target in the stream's rows.
    has_model="?",
    is_absent="?",
    present_row="i8",  # the row count after the last row that had a reading
    first_row="i8",
    missed_count="i8",
    absent_since="f8",
    # When the last record that had the target was received, and the last that had a usable reading.
    seen_receive_time="f8",
    reading_receive_time="f8",
    # Ordering.
    is_link_quality="?",  # a field that each gateway sets for its own copy of a message
    is_repeat="?",  # in the current record
    varies_within_time="?",
    unchanged_run="i8",  # counts down to 0 while every new time brings a new value
    last_read_time="f8",
    last_value="f8",
    # `--counter`.
    is_counter="?",
    has_fallen="?",  # and has not risen since
    total="f8",
    last_increment="f8",
    total_before_reset="f8",
    # `--every`.
    is_held="?",
    is_fresh="?",  # read in the open window
    is_lapsed="?",  # reported as empty since then, so not carried forward
    held_value="f8",
    deferred_value="f8",  # of a record that jumped ahead in time
    latest_number="f8",  # of a number that is named like a time
    watched_count="i8",  # records in the key detector's current observation period
)
FIELD_TEMPLATE: Final = build_template(
    FIELD_STATE,
    monitor_slot=UNASSIGNED,
    unchanged_run=2,
    seen_receive_time=math.nan,
    reading_receive_time=math.nan,
    **dict.fromkeys(
        ("last_read_time", "last_value", "total", "total_before_reset", "deferred_value"), math.nan
    ),
)
_LINK_QUALITY_NAME: Final = re.compile(
    r"(?:^|[^a-z])(?:rssi|l?snr|lqi|link_?quality|rsr[pq]|sinr|hops?|gateways?|gw|rx_?(?:info|metadata))"
    r"(?![a-z])",
    re.IGNORECASE,
)

EVENT_TIME: Final = define_record(
    mean_interval="f8",
    interval_count="i8",
    latest_time="f8",  # the own time of the last accepted record
    latest_arrival="f8",  # of the last record, while the stream has no times of its own
    time_before_jump="f8",  # infinite, unless `latest_time` came after a gap
    # The current run of records that are before `latest_time`, and in order among themselves.
    behind_time="f8",  # infinite if there is none
    conflict_count="i8",
    filter_match_count="i8",
    is_resending="?",
    resent_tie_count="i8",
    # Records that share a time.
    has_tie="?",  # at `latest_time`
    coarse_credit="i8",  # positive if the clock is coarser than the readings
    values_recur="?",
    distinct_records="i8",
    distinct_times="i8",
    match_run="i8",
    # The history is complete after `dense_since`, and the filter within its two bounds.
    dense_since="f8",
    filter_since="f8",
    filter_until="f8",
    generation_since="f8",
    filter_count="i8",
)
ACCEPTED_RECORD: Final = define_record(time="f8", digest="i8")

WINDOW: Final = define_record(
    is_open="?",
    after_gap="?",
    index="i8",  # of the open window, counted from the epoch
    silent_count="i8",
    lag="f8",  # after which the clock closes a window; NaN if it cannot
    # How long records have recently taken to arrive, by their own times.
    min_delay="f8",
    max_delay="f8",
    last_arrival="f8",
    deferred_time="f8",  # NaN, or that of a record that waits for the next one to confirm it
    deferred_fills_gap="?",
)

INTERLEAVING: Final = define_record(
    target="i8",  # a field index
    current_key="i8",  # 0 for none
    key_count="i8",
    return_count="i8",
    distance_to_own="f8",
    distance_to_other="f8",
)
KEY_READING: Final = define_record(key="i8", reading="f8")

ADDRESS_ENTRY: Final = define_record(key="i8", width="i8", address="i8")
"""One entry of a table from a shape or a row layout to what compiled code needs to process it."""

STREAM_STATE: Final = define_record(
    is_changed="?",
    joins_labels="?",
    inspects_rows="?",
    detects_key="?",
    needs_growth="?",  # an array below is full, and must grow before the next record
    last_receive_time="f8",
    window_length="f8",  # 0 without `--every`
    row_count="i8",
    first_row_time="f8",
    last_row_time="f8",
    unmonitored_count="i8",  # of the first rows
    monitors_address="i8",  # 0 until then
    history_count="i8",
    held_count="i8",
    # Backfill: records up to these own times and arrival times were in a file, or came before it.
    covered_until="f8",
    arrivals_covered_until="f8",
    follows_file="?",  # its last record came from a file, with a time
    # Joins.
    only_writes_samples="?",  # in the first pass over a table with future inputs
    has_named_targets="?",
    has_read_later_rows="?",
    join_deadline="f8",  # NaN, or the arrival of a record that is processed after later ones
    join_outputs=ARRAY_REFERENCE,  # JOIN_OUTPUT by field index
    joined_inputs=ARRAY_REFERENCE,  # JOINED_INPUT: the last columns of every row
    event_time=EVENT_TIME,
    window=WINDOW,
    silence=SILENCE,
    encoders=ARRAY_REFERENCE,  # ADDRESS_ENTRY by shape
    bindings=ARRAY_REFERENCE,  # ADDRESS_ENTRY by row layout
    fields=ARRAY_REFERENCE,  # FIELD_STATE
    history=ARRAY_REFERENCE,  # ACCEPTED_RECORD, by time
    filter=ARRAY_REFERENCE,  # two generations of `FILTER_WORDS`, once the history is large
    held_fields=ARRAY_REFERENCE,  # field indices, in the order of a window's row
    interleavings=ARRAY_REFERENCE,  # INTERLEAVING
    key_readings=ARRAY_REFERENCE,  # KEY_READING: equally many for each interleaving, by key
)
_TEMPLATE: Final = build_template(
    STREAM_STATE,
    detects_key=True,
    silence=SILENCE_TEMPLATE,
    last_receive_time=math.nan,
    first_row_time=math.nan,
    last_row_time=math.nan,
    covered_until=-math.inf,
    arrivals_covered_until=-math.inf,
    event_time=build_template(
        EVENT_TIME,
        latest_arrival=math.nan,
        **dict.fromkeys(("latest_time", "dense_since", "filter_until"), -math.inf),
        **dict.fromkeys(("time_before_jump", "behind_time", "filter_since"), math.inf),
    ),
    window=build_template(
        WINDOW, **dict.fromkeys(("lag", "min_delay", "max_delay", "deferred_time"), math.nan)
    ),
)
_EMPTY_DTYPES: Final = {
    "encoders": ADDRESS_ENTRY,
    "bindings": ADDRESS_ENTRY,
    "fields": FIELD_STATE,
    "held_fields": np.dtype(np.int64),
    "filter": np.dtype(np.int64),
    "interleavings": INTERLEAVING,
    "key_readings": KEY_READING,
}
_EMPTY_ARRAYS: Final = {name: np.zeros(0, dtype) for name, dtype in _EMPTY_DTYPES.items()}
_INITIAL_CAPACITY: Final = 16
MAX_HISTORY: Final = 384
FILTER_WORDS: Final = 256


@jit_kernel
def find_address(table: Record, key: int, width: int) -> int:
    """Return the address of the `ADDRESS_ENTRY` in `table` with `key` and `width`, or 0."""
    for entry in view_reference(table, ADDRESS_ENTRY):
        # The width guards the memory accesses against a collision of hashes.
        if entry.key == key and entry.width == width:
            return int(entry.address)
    return 0


@lru_cache(maxsize=1024)
def _is_link_quality_name(name: str) -> bool:
    return bool(_LINK_QUALITY_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)))


class StreamState(NativeRecord):
    """A `STREAM_STATE` record. A field's index in `field_names` is its index in `fields`."""

    __slots__ = ("field_indices", "field_names", "interleaving_indices")

    def __init__(self) -> None:
        history = np.zeros(_INITIAL_CAPACITY, ACCEPTED_RECORD)
        super().__init__(_TEMPLATE, history=history)
        self.arrays |= _EMPTY_ARRAYS
        self.field_names: list[str] = []
        self.field_indices: dict[str, int] = {}
        self.interleaving_indices: dict[tuple[str, str], int] = {}
        """By the names of a target and of a field that may identify devices."""

    @property
    def has_own_times(self) -> bool:
        """Whether a record with its own time has been accepted."""
        return bool(self.record["history_count"])

    def get_field(self, name: str) -> np.void:
        """Return the `FIELD_STATE` of `name`, which is valid until a field is added."""
        self.add_fields([name])
        return self.arrays["fields"][self.field_indices[name]]  # type: ignore[no-any-return]

    def add_fields(self, names: list[str] | tuple[str, ...]) -> None:
        """Give an index and a `FIELD_STATE` to each of `names` that has none."""
        new_names = [name for name in dict.fromkeys(names) if name not in self.field_indices]
        if new_names:
            old_count = len(self.field_names)
            self.field_names += new_names
            self.field_indices.update((name, old_count + i) for i, name in enumerate(new_names))
            fields = repeat_template(FIELD_TEMPLATE, len(self.field_names))
            if old_count:
                fields[:old_count] = self.arrays["fields"]
            fields["is_link_quality"][old_count:] = list(map(_is_link_quality_name, new_names))
            self.attach_array("fields", fields)
            if self.record["window_length"]:
                self.resize_array("held_fields", len(fields))

    def add_interleaving(self, target: str, candidate: str) -> int:
        """Return the index of the `INTERLEAVING` of the field `candidate` against `target`."""
        count = len(self.interleaving_indices)
        index = self.interleaving_indices.setdefault((target, candidate), count)
        if index == count:
            capacity = len(self.arrays["key_readings"]) // count if count else 4
            self.resize_array("interleavings", count + 1)
            self.resize_array("key_readings", (count + 1) * capacity)
            self.arrays["interleavings"][index]["target"] = self.field_indices[target]
        return index

    def add_address(self, table: str, key: int, width: int, address: int) -> None:
        """Append an `ADDRESS_ENTRY` to the array named `table`."""
        entries = [*self.arrays[table].tolist(), (key, width, address)]
        self.attach_array(table, np.array(entries, ADDRESS_ENTRY))

    def clear_array(self, name: str) -> None:
        """Make the array `name` empty."""
        self.arrays[name], self.record[name] = _EMPTY_ARRAYS[name], (0, 0)

    def reset_event_time(self) -> None:
        """Forget all accepted times."""
        self.record["event_time"] = _TEMPLATE[0]["event_time"]
        self.record["history_count"] = 0
        self.arrays["fields"]["last_read_time"] = math.nan

    def reset_interleavings(self) -> None:
        """Forget which devices have been seen."""
        self.interleaving_indices.clear()
        self.clear_array("interleavings")
        self.clear_array("key_readings")
        self.arrays["fields"]["watched_count"] = 0

    def reset_counter(self, name: str) -> None:
        """Forget the running total of the field `name`."""
        field = self.get_field(name)
        field["total"] = field["total_before_reset"] = math.nan
        field["last_increment"] = 0.0

    def reset_window(self) -> None:
        """Forget the open window and the values that it holds."""
        self.record["window"], self.record["held_count"] = _TEMPLATE[0]["window"], 0
        for flag in ("is_held", "is_fresh", "is_lapsed"):
            self.arrays["fields"][flag] = False
        self.arrays["fields"]["deferred_value"] = math.nan

    def release_held_value(self, name: str) -> None:
        """Stop carrying the value of the field `name` from window to window."""
        if name in self.field_indices and (field := self.get_field(name))["is_held"]:
            held = self.arrays["held_fields"][: self.record["held_count"]]
            held[:-1] = held[held != self.field_indices[name]]
            field["is_held"] = False
            self.record["held_count"] -= 1

    def grow_arrays(self) -> None:
        """Make room for one more element in every array that compiled code appends to."""
        if (length := len(self.arrays["history"])) == self.record["history_count"]:
            self.resize_array("history", max(min(6 * length, MAX_HISTORY), length + 1))
            if len(self.arrays["history"]) >= MAX_HISTORY:
                self.resize_array("filter", 2 * FILTER_WORDS)
        if len(interleavings := self.arrays["interleavings"]):
            capacity = len(self.arrays["key_readings"]) // len(interleavings)
            if interleavings["key_count"].max() == capacity:
                self.grow_key_readings()
        self.record["needs_growth"] = False

    def grow_key_readings(self) -> None:
        """Give every interleaving room for more devices."""
        readings = self.arrays["key_readings"].reshape(len(self.interleaving_indices), -1)
        grown = np.zeros((len(readings), min(8 * readings.shape[1], 512)), KEY_READING)
        grown[:, : readings.shape[1]] = readings
        self.attach_array("key_readings", grown.reshape(-1))

    def resize_array(self, name: str, length: int) -> NDArray[Any]:
        """Extend the array `name` with zeros to `length`, and return it."""
        old = self.arrays[name]
        new = np.zeros(length, old.dtype)
        new[: len(old)] = old
        self.attach_array(name, new)
        return new
