"""What each field of a stream is, as learned from its values, and what it is used for."""

import math
import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec

from engine.limits import MAX_CLASSES
from streamer.config.stream import StreamOptions
from streamer.core.field_names import find_long_array_elements, has_time_word, is_total_name
from streamer.core.records import Names
from streamer.core.rejections import RejectedInputError
from streamer.core.timestamps import TIME_NAMES, find_zone, parse_time
from streamer.core.units import convert_unit
from streamer.core.values import get_class_label, parse_sentinels, parse_unit, parse_value
from streamer.streams.clock_fields import MIN_EQUAL_STEPS, StepRun, is_clock_or_index
from streamer.streams.slice_values import SLICE_PREFIX, SliceValues

_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?")
_NO_JOINED_INPUTS: Mapping[str, int | str | None] = frozendict()
_encode_msgpack = msgspec.msgpack.Encoder().encode
CLOCK_SET_FACTOR = 100
"""A number named like a time becomes one if it jumps by this factor into a likely epoch."""


class Field(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    kind: Literal["number", "switch", "numbered", "words", "time", "time_of_day"]
    labels: Annotated[list[str], msgspec.Meta(max_length=MAX_CLASSES)] = []
    """Class names by code."""
    only_label: str | None = None
    """The one state seen so far. It may yet prove to be a status among numbers."""
    unit: str = ""
    """The unit of its first number. Other multiples of that unit are converted to it."""
    is_clock: bool = False
    """Whether it is a clock, a sequence number or an id, and so not a default target."""
    step_run: StepRun | None = None
    """Set while its values may yet show that it is a clock."""

    @property
    def is_class(self) -> bool:
        return self.kind in ("switch", "numbered", "words")

    @property
    def is_reading(self) -> bool:
        return self.kind == "number" or self.is_class


@lru_cache(maxsize=4096)
def is_time_name(name: str) -> bool:
    return name.rpartition(".")[2].lower() in TIME_NAMES


class Schema:
    def __init__(
        self, options: StreamOptions, fields: dict[str, Field], max_fields: int, max_slices: int = 0
    ) -> None:
        self.slices = SliceValues(options.slice, max_slices)
        self.options = options
        self.fields = fields
        self.zone = find_zone(options.timezone)
        self.sentinels = parse_sentinels(options.missing)
        self.named_fields = frozenset(options.target + (options.inputs or ()))
        self._role_fields = (options.time, options.key, options.id)
        self._max_fields = max_fields
        self.is_join_source = False
        """Whether other streams read its fields, whatever its own `--inputs` are."""
        self.future_fields: Collection[str] = ()
        self.joined_inputs: Mapping[str, int | str | None] = _NO_JOINED_INPUTS
        """The columns that joins add, each with the only horizon that reads it, or None for all."""

    def compute_signature(self) -> Hashable:
        """Return a value that is equal for schemas which answer every query alike."""
        fields = [
            (name, f.kind, f.labels, f.only_label, f.unit, f.is_clock, f.step_run is None)
            for name, f in self.fields.items()
        ]
        joins = self.is_join_source, [*self.future_fields], [*self.joined_inputs.items()]
        limits = self._max_fields, self.slices.max_count
        return self.options, _encode_msgpack((fields, joins, limits, self.slices.values))

    def is_target(self, name: str) -> bool:
        if name in self.future_fields or name in self.joined_inputs:
            return False
        if self.options.target:
            return name in self.options.target
        field = self.fields.get(name)
        is_excluded = field is not None and (field.kind == "words" or field.is_clock)
        return not (is_excluded or self._is_reserved(name))

    def is_input(self, name: str) -> bool:
        if name in self.joined_inputs:
            return False
        if self.options.inputs is not None:
            return name in self.options.inputs and not self.is_prediction(name)
        field = self.fields.get(name)
        return not self._is_reserved(name) and not (field and field.kind == "words")

    def is_prediction(self, name: str) -> bool:
        """Return whether `name` is a prediction of the user's, or a probability within one."""
        return self.options.prediction is not None and self.find_predictor(name) is not None

    def find_predictor(self, name: str) -> str | None:
        """Return the `--prediction` field that `name` is or lies in: `guess` for `guess.cat`."""
        fields = (f for f in self.options.prediction_fields if f"{name}.".startswith(f"{f}."))
        return max(fields, key=len, default=None)

    def is_used(self, name: str) -> bool:
        if name in self.joined_inputs:
            return False  # Its own stream monitors it.
        if (self.is_join_source or name in self.future_fields) and not self._is_reserved(name):
            return True
        return self.is_target(name) or self.is_input(name)

    def find_skipped_fields(self, names: Names) -> frozenset[str]:
        """Return those of a record's `names` that are never learned: elements of long arrays."""
        if self.options.target or not (elements := find_long_array_elements(names)):
            return frozenset()
        return elements.difference(self.named_fields, self.options.counter, self.fields)

    def _is_reserved(self, name: str) -> bool:
        # Telegraf's tags describe a series, even where they are digits.
        is_tag = name.startswith(("tags.", SLICE_PREFIX))
        return name in self._role_fields or is_tag or self.is_prediction(name)

    @property
    def is_full(self) -> bool:
        return len(self.fields) >= self._max_fields

    @property
    def evaluated_target(self) -> Field | None:
        """The target of `--prediction`, once its kind is known."""
        return self.fields.get(self.options.target[0]) if self.options.prediction else None

    @property
    def predicted_labels(self) -> list[str]:
        """The classes of `evaluated_target`, if it has any."""
        return target.labels if (target := self.evaluated_target) else []

    @property
    def prediction_columns(self) -> tuple[str, ...]:
        """The `list_prediction_columns` of the first `--prediction` field."""
        if self.evaluated_target is None or (name := self.options.prediction) is None:
            return ()
        return list_prediction_columns(name, self.predicted_labels)

    def is_settled(self, name: str) -> bool:
        """Return whether no value of the field `name` could change the schema."""
        if self.is_prediction(name):
            return name not in self.options.prediction_fields or not (
                self.evaluated_target and self.evaluated_target.is_class
            )
        if (field := self.fields.get(name)) is None:
            return not (self.is_used(name) or self.may_be_time(name))
        if field.step_run is not None:
            return False
        if field.kind == "switch":
            return field.only_label is None and name not in self.named_fields
        return not field.is_class and not (field.kind == "number" and self.may_be_time(name))

    def may_be_time(self, name: str) -> bool:
        return (
            is_time_name(name) and name not in self.named_fields and name not in self._role_fields
        )

    def is_type_ambiguous(self, name: str, value: Any) -> bool:
        """Return whether `value`, a named field's first text, may be a class or a status."""
        undecided = (
            name in self.named_fields and name not in self.fields and self.accepts_categories(name)
        )
        is_declared = self.options.task == "classification" and name in self.options.target
        return undecided and not is_declared and isinstance(parse_value(value, self.sentinels), str)

    def accepts_categories(self, name: str) -> bool:
        is_regression_target = self.options.task == "regression" and name in self.options.target
        return (
            name in self.named_fields
            and not is_regression_target
            and name not in self.options.counter
        )

    def observe_value(self, name: str, value: Any, previous_number: float = 0.0) -> bool:
        """Learn from the `value` of the field `name`. Return whether the schema changed.

        `previous_number` is the magnitude of its last value, if it is named like a time.
        """
        if self.is_prediction(name):
            return self._observe_predicted_class(name, value)
        field = self.fields.get(name)
        if field is None and self.is_full and name not in self.named_fields:
            return False
        if self.may_be_time(name):
            return self._observe_time(name, field, value, previous_number)
        reading = parse_value(value, self.sentinels)
        label = get_class_label(reading)
        if label is None or not self.is_used(name):
            return False
        if field is None:
            return self._infer_kind(name, reading, label, parse_unit(value))
        if field.step_run is not None and type(reading) is float:
            return self._observe_step(name, field, field.step_run, reading)
        if not field.is_class:
            return False
        has_varied = field.only_label is not None and label != field.only_label
        is_new_number = type(reading) is float and label not in field.labels
        if is_new_number and (has_varied or self._is_mostly_numeric(name, field)):
            self.fields[name] = Field("number", unit=parse_unit(value))
            return True
        if has_varied:
            field.only_label = None
        accepts_new_labels = name in self.named_fields or field.kind == "numbered"
        return (accepts_new_labels and _add_label(field, label)) or has_varied

    def detect_clock(self, name: str, number: float, record_time: float) -> None:
        """Decide from its first `number`, at `record_time`, whether `name` is or may be a clock."""
        field = self.fields[name]
        if self.options.target or name in self.options.counter or not field.is_reading:
            return
        if is_time_name(name) or is_clock_or_index(name, number, record_time):
            field.is_clock = True
        elif field.kind == "number" and not is_total_name(name):
            field.step_run = StepRun(number) if _may_count(name, number) else None

    def _observe_step(self, name: str, field: Field, run: StepRun, number: float) -> bool:
        if not (run.add_value(number) and _may_count(name, number)):
            field.step_run = None
        elif run.step_count < MIN_EQUAL_STEPS:
            return False
        elif any(
            other.is_reading and other.step_run is None and self.is_target(other_name)
            for other_name, other in self.fields.items()
        ):
            self.fields[name] = Field("number", unit=field.unit, is_clock=True)
        else:  # The stream measures nothing else, so these are its readings.
            for other in self.fields.values():
                other.step_run = None
        return True

    def _is_mostly_numeric(self, name: str, field: Field) -> bool:
        """Whether one more number among its classes shows that its words were status values."""
        is_declared = self.options.task == "classification" and name in self.options.target
        numbers = sum(type(parse_value(label)) is float for label in field.labels)
        return field.kind == "words" and not is_declared and 2 * numbers >= len(field.labels)

    def _infer_kind(self, name: str, reading: float | bool | str, label: str, unit: str) -> bool:
        task = self.options.task if self.is_target(name) else None
        only_label = None if task == "classification" else label
        if isinstance(reading, str):
            if not self.accepts_categories(name):
                return False
            self.fields[name] = Field("words", [label], only_label)
        elif task == "regression" or name in self.options.counter:
            self.fields[name] = Field("number", unit=unit)
        elif isinstance(reading, bool):
            self.fields[name] = Field("switch", ["0", "1"], only_label)
        elif task == "classification":
            self.fields[name] = Field("numbered", [label])
        else:
            self.fields[name] = Field("number", unit=unit)
        return True

    def _observe_time(self, name: str, field: Field | None, value: Any, previous: float) -> bool:
        if field is not None and field.kind != "number":
            return False
        reading = parse_value(value, self.sentinels)
        number = abs(reading) if type(reading) is float and math.isfinite(reading) else None
        # An uptime grows gradually into the range of epochs; a clock that is set jumps there.
        is_gradual = (
            field is not None and number is not None and number < CLOCK_SET_FACTOR * previous
        )
        if not is_gradual and parse_time(value, self.zone) is not None:
            self.fields[name] = Field("time")
        elif field is None and isinstance(reading, str) and _TIME_OF_DAY.fullmatch(reading):
            self.fields[name] = Field("time_of_day")
        elif field is None and number is not None:
            self.fields[name] = Field("number")
        else:
            return False
        return True

    def _observe_predicted_class(self, name: str, value: Any) -> bool:
        if (target := self.evaluated_target) is None or not target.is_class:
            return False
        if name not in self.options.prediction_fields:
            label = self.get_probability_class(name)
        elif is_probability(reading := parse_value(value, self.sentinels)):
            binary = set(target.labels) <= {"0", "1"}
            return binary and _add_label(target, "0") | _add_label(target, "1")
        else:
            label = get_class_label(reading)
        is_champion = self.find_predictor(name) == self.options.prediction
        is_allowed = is_champion or _accepts_challenger_label(target, label)
        return label is not None and is_allowed and _add_label(target, label)

    def get_probability_class(self, name: str) -> str | None:
        """Return the class whose probability the field `name` holds: `cat` for `guess.cat`."""
        return get_class_label(parse_value(name.removeprefix(f"{self.find_predictor(name)}.")))

    def encode_target(self, name: str, value: Any) -> float:
        """Return the number or class code of `value` for the target `name`, a label that is joined.

        Raises RejectedInputError if it is not a reading.
        """
        reading, field = parse_value(value, self.sentinels), self.fields.get(name)
        if isinstance(reading, float) and not math.isfinite(reading):
            raise RejectedInputError("missing" if math.isnan(reading) else "out_of_range", name)
        if field is not None and field.is_class:
            if (label := get_class_label(reading)) in field.labels:
                return float(field.labels.index(label))
            if len(field.labels) >= MAX_CLASSES:
                raise RejectedInputError("too_many_classes", name)
        elif field is not None and not isinstance(reading, str):
            is_number = type(reading) is float or self.options.task == "regression"
            number = convert_unit(float(reading), parse_unit(value), field.unit)
            if is_number and number is not None:
                return number
        raise RejectedInputError("not_a_number", name)


def list_prediction_columns(name: str, labels: Sequence[str]) -> Names:
    """Return the columns of the predictor `name`: its prediction, then each label's probability."""
    return (name, *(f"{name}.{label}" for label in labels))


def _accepts_challenger_label(target: Field, label: str | None) -> bool:
    """A challenger's nonsense must not use up the classes, or give a binary target a third one."""
    binary = {"0", "1"}
    is_third_class = binary.issuperset(target.labels) and label not in binary
    return len(target.labels) < MAX_CLASSES // 2 and not is_third_class


def _may_count(name: str, number: float) -> bool:
    """A steady ramp of fractions is more often a measurement, such as a kiln's temperature."""
    return number.is_integer() or has_time_word(name)


def is_probability(reading: float | bool | str) -> bool:
    return type(reading) is float and 0 < reading < 1


def _add_label(field: Field, label: str) -> bool:
    if label in field.labels or len(field.labels) >= MAX_CLASSES:
        return False
    field.labels.append(label)
    return True
