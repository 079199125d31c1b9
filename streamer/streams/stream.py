"""One stream: its identity, its schema, and the state that turns its records into rows."""

import math
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, Final

from streamer.config.limits import Limits
from streamer.config.stream import StreamOptions
from streamer.core.field_names import is_sequence_name
from streamer.core.records import BARE_NAMES, MAX_NAME_LENGTH, Names, Values, make_portable
from streamer.core.rejections import RejectedInputError
from streamer.core.timestamps import parse_duration, parse_time
from streamer.core.values import is_status_word, parse_value
from streamer.streams.monitors import StreamMonitors
from streamer.streams.origin import Origin
from streamer.streams.row_encoder import RowEncoder, create_row_encoder
from streamer.streams.saved_model import SavedModel
from streamer.streams.schema import Field, Schema, is_time_name
from streamer.streams.state import StreamState

MAX_ENCODERS: Final = 64
MAX_DEFERRED_RECORDS: Final = 5
"""Records that are deferred to see whether a named field's first texts give way to numbers."""
MAX_STATUS_RECORDS: Final = 1000
"""The limit instead, while a target's texts are status words or all the same."""

type DeferredRecord = tuple[Names, tuple[Any, ...], float]
"""Field names, values and a time."""


class Stream:
    def __init__(
        self,
        key: str,
        name: str,
        origin: Origin,
        options: StreamOptions,
        limits: Limits,
        saved_model: SavedModel | None = None,
    ) -> None:
        self.key = key
        """Its key in a checkpoint, which unlike its name survives the addition of a source."""
        self.name = name
        self.origin = origin
        self.options = options
        self.saved_model = saved_model
        self.is_restored = False
        self.schema = Schema(options, self.copy_saved_fields(), limits.fields, limits.slice_values)
        self.state = StreamState()
        self.monitors = StreamMonitors(self.schema, self.state)
        self.detected_key: str | None = None
        """The field that tells devices apart, once they are seen to alternate."""
        self.deferred_records: list[DeferredRecord] = []
        self.pending_predictions: dict[str, int | DeferredRecord] = {}
        """By `--id`: each prediction's forecast index, or its record until it can be issued."""
        self._encoders: dict[int, RowEncoder] = {}
        self._max_fields = limits.fields
        self.apply_options()

    def apply_options(self) -> None:
        """Copy to `state` the options that compiled code reads."""
        record, options = self.state.record, self.options
        if options.id:
            record["joins_labels"] = True
        if options.every:
            record["window_length"] = parse_duration(options.every)
            self.state.resize_array("held_fields", len(self.state.field_names))
        for name in options.counter:
            self.state.get_field(name)["is_counter"] = True

    def copy_saved_fields(self) -> dict[str, Field]:
        """Return the field kinds and class codes that the saved model fixes, if there is one."""
        return deepcopy(self.saved_model.fields) if self.saved_model else {}

    @property
    def is_changed(self) -> bool:
        """Whether it differs from its last checkpoint."""
        return bool(self.state.record["is_changed"])

    @is_changed.setter
    def is_changed(self, value: bool) -> None:
        self.state.record["is_changed"] = value

    @property
    def last_arrival(self) -> float:
        """When its last message came. NaN for a table."""
        return float(self.state.record["last_receive_time"])

    @property
    def silence_timeout(self) -> float:
        """The seconds without a message after which it counts as silent. NaN if unknown."""
        return float(self.state.record["silence"]["timeout"])

    @property
    def has_counter_total(self) -> bool:
        """Whether a `--counter` field has had a reading."""
        return any(not math.isnan(self.state.get_field(n)["total"]) for n in self.options.counter)

    @property
    def recent_fields(self) -> Names:
        """The field names of the shapes that came recently."""
        names = (name for encoder in self._encoders.values() for name in encoder.field_names)
        return tuple(dict.fromkeys(names))

    def set_detected_key(self, name: str | None) -> None:
        """Record that devices alternate by the field `name`, or with None start detection again."""
        self.detected_key, self.state.record["detects_key"] = name, name is None
        self.state.reset_interleavings()
        self.clear_encoders()

    def check_names(self, names: Names) -> None:
        """Raise RejectedInputError if `names` exceeds a limit."""
        if len(names) > self._max_fields:
            raise RejectedInputError("too_many_fields")
        if max(map(len, names), default=0) > MAX_NAME_LENGTH:
            raise RejectedInputError("name_too_long")

    def observe_record(self, names: Names, values: Values) -> list[str] | None:
        """Update the schema from a record.

        Return None if it is unchanged, else the fields whose kind was replaced.
        """
        replaced: list[str] = []
        has_new_slice = self.schema.slices.observe_record(names, values)
        if not (self._observe_values(names, values, replaced) or has_new_slice):
            return None
        if self.options.prediction:  # A predicted class can be learned only after its target.
            self._observe_values(names, values, replaced)
        self.clear_encoders()
        return replaced

    def _observe_values(self, names: Names, values: Values, replaced: list[str]) -> bool:
        schema, is_changed = self.schema, False
        skipped, new_numbers = schema.find_skipped_fields(names), {}
        for name, value in zip(names, values, strict=True):
            before = schema.fields.get(name)
            if name not in skipped and self._observe_value(name, value):
                is_changed = True
                if before is not None and schema.fields[name] is not before:
                    replaced.append(name)
                elif before is None and type(number := parse_value(value)) is float:
                    new_numbers[name] = number
        if new_numbers and not self.options.target:
            self._detect_clocks(names, values, new_numbers)
        return is_changed

    def _detect_clocks(self, names: Names, values: Values, numbers: dict[str, float]) -> None:
        """`numbers` holds the first value of each field that is new in this record."""
        times = (
            parse_time(value, self.schema.zone)
            for name, value in zip(names, values, strict=True)
            if name == self.options.time or is_time_name(name)
        )
        record_time = next(filter(None, times), self.last_arrival)
        for name, number in numbers.items():
            self.schema.detect_clock(name, number, record_time)
        if names == BARE_NAMES and not self.options.counter:
            field, level = self.schema.fields[names[0]], self.origin.topic.rpartition("/")[2]
            field.is_clock, field.step_run = field.is_clock or is_sequence_name(level), None

    def _observe_value(self, name: str, value: Any) -> bool:
        schema = self.schema
        if not schema.may_be_time(name):
            return schema.observe_value(name, value)
        is_tracked = name in self.state.field_indices
        previous = self.state.get_field(name)["latest_number"] if is_tracked else 0.0
        is_changed = schema.observe_value(name, value, float(previous))
        if (field := schema.fields.get(name)) and field.kind == "number":
            reading = parse_value(value, schema.sentinels)
            if type(reading) is float and math.isfinite(reading):
                self.state.get_field(name)["latest_number"] = abs(reading)
        return is_changed

    def get_encoder(self, shape: int, names: Names) -> RowEncoder:
        """Return the encoder for `shape`, whose fields are `names`, building it if needed."""
        encoder = self._encoders.get(shape)
        if encoder is None or len(encoder.field_names) != len(names):
            if encoder is not None or len(self._encoders) >= MAX_ENCODERS:
                self.clear_encoders()
            encoder = self._encoders[shape] = create_row_encoder(names, self.schema, self.state)
            self.state.add_address("encoders", shape, len(names), encoder.native.address)
        return encoder

    def clear_encoders(self) -> None:
        """Discard the encoders, so that the next record of each shape reaches Python."""
        if self._encoders:
            self._encoders.clear()
            self.state.clear_array("encoders")

    def defer_record(self, names: Names, values: Values, arrival_time: float) -> bool:
        """Keep a record while a named field has shown only text. Return whether it was kept."""
        schema = self.schema
        if not self.deferred_records and (
            schema.named_fields <= schema.fields.keys()
            or not any(map(schema.is_type_ambiguous, names, values, strict=True))
        ):
            return False
        self.deferred_records.append((names, make_portable(values), arrival_time))
        self.clear_encoders()
        ambiguous = self._find_ambiguous_fields()
        for name, value in zip(names, values, strict=True):
            if name in ambiguous and not isinstance(parse_value(value), str):
                schema.observe_value(name, value)
        return True

    def should_release_records(self) -> bool:
        """Return whether the deferred records have settled their fields' kinds, or are too many."""
        records, ambiguous = self.deferred_records, self._find_ambiguous_fields()
        if not ambiguous or len(records) >= MAX_STATUS_RECORDS:
            return True
        if len(records) < MAX_DEFERRED_RECORDS:
            return False
        targets = self.options.target
        # On a live feed, an undecided field must not delay the cases of another target.
        delays_cases = not math.isnan(records[-1][2]) and any(
            name in self.schema.fields or name not in ambiguous
            for name in targets
            if name in records[-1][0]
        )
        if delays_cases or ambiguous.isdisjoint(targets):
            return True
        words = {
            (name, word)
            for name, value in self._iterate_deferred_values()
            if name in ambiguous and name in targets
            if isinstance(word := parse_value(value, self.schema.sentinels), str)
            and not is_status_word(word)
        }
        return len(words) > len(dict(words))

    def _find_ambiguous_fields(self) -> set[str]:
        return {
            name
            for name, value in self._iterate_deferred_values()
            if self.schema.is_type_ambiguous(name, value)
        }

    def _iterate_deferred_values(self) -> Iterator[tuple[str, Any]]:
        """Yield the fields of the first deferred records and of the last, at a bounded cost."""
        records = self.deferred_records
        for names, values, _ in (*records[:MAX_DEFERRED_RECORDS], *records[-1:]):
            yield from zip(names, values, strict=True)
