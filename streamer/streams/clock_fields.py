"""Recognizes clocks, sequence numbers and row numbers, which are trivial to predict."""

from typing import Final

import msgspec

from streamer.core.field_names import has_time_word, is_index_name, is_sequence_name
from streamer.core.timestamps import parse_time

MIN_EQUAL_STEPS: Final = 50
"""A field that starts with this many equal steps counts messages or time."""
_STEP_TOLERANCE: Final = 0.02
_MAX_CLOCK_OFFSET_SECONDS: Final = 86_400


class StepRun(msgspec.Struct, forbid_unknown_fields=True):
    """The first values of a field, while each exceeds the previous one by the same step."""

    last_value: float
    step: float = 0.0
    step_count: int = 0

    def add_value(self, value: float) -> bool:
        """Return whether `value` continues the run."""
        step, self.last_value = value - self.last_value, value
        self.step = self.step or step
        self.step_count += 1
        return step > 0 and abs(step - self.step) <= _STEP_TOLERANCE * self.step


def is_clock_or_index(name: str, number: float, record_time: float) -> bool:
    """Return whether the field `name`, whose first value is `number`, measures nothing.

    `record_time` is the time of the value's record, or NaN.
    """
    if is_sequence_name(name) or (is_index_name(name) and number.is_integer()):
        return True
    time = parse_time(number)
    return time is not None and (
        has_time_word(name) or abs(time - record_time) < _MAX_CLOCK_OFFSET_SECONDS
    )
