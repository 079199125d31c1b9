"""The fault monitor of a `Forecaster`'s target."""

from typing import Final

import numpy as np

from engine import (
    CLASS_MONITOR,
    NUMERIC_TARGET_MONITOR,
    MonitorSet,
    apply_reading,
    apply_series,
    decode_monitors,
    encode_monitors,
)
from engine.jit import Floats

MAX_WAITING: Final = 256


class TargetMonitor:
    """Readings wait until their score is needed, since one compiled call then serves many."""

    def __init__(self, classify: bool) -> None:
        self._monitors, self._score = MonitorSet(), 0.0
        self._monitors.add_monitors({"": CLASS_MONITOR if classify else NUMERIC_TARGET_MONITOR})
        self._values: list[float] = []
        self._times: list[float] = []

    def add_reading(self, value: float, time: float) -> None:
        """Take the target's `value` at `time`."""
        self._values.append(value)
        self._times.append(time)
        if len(self._values) >= MAX_WAITING:
            self.get_score()

    def get_score(self) -> float:
        """Return the score of the last reading."""
        values, times, self._values, self._times = self._values, self._times, [], []
        if len(values) == 1:
            self._score = apply_reading(self._monitors.address, 0, values[0], times[0])
        elif values:
            self.score_series(np.array(values), np.array(times))
        return self._score

    def score_series(self, values: Floats, times: Floats) -> Floats:
        """Take `values` at `times`, and return the score of each."""
        self.get_score()
        scores = np.empty(len(values))
        apply_series(self._monitors.address, 0, np.array(values, float), np.array(times), scores)
        self._score = float(scores[-1]) if len(scores) else self._score
        return scores

    def dump_state(self) -> tuple[bytes, float]:
        """Return the serialized monitor and the last score."""
        score = self.get_score()
        return encode_monitors(self._monitors), score

    def load_state(self, data: bytes, score: float) -> None:
        """Restore the `data` and the `score` of `dump_state`. Raises ValueError."""
        monitors = decode_monitors(data)
        if monitors.kinds != self._monitors.kinds:
            raise ValueError("its monitor does not suit its task")
        self._monitors, self._score = monitors, score
