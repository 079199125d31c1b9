"""The history of a categorical target, and the features derived from it."""

import math
from typing import Final

from engine.features.calendar import CALENDAR_FEATURES, DAY, get_time_bin, write_calendar_features
from engine.jit.arithmetic import compute_ewma_weight, fill_array
from engine.jit.decorators import Floats, Record, define_record, jit_kernel
from engine.limits import MAX_CLASSES

ONE_HOT_WIDTH: Final = 8
"""Features that encode one class. Beyond this many classes, some share a feature."""
DAY_BINS: Final = 48

# The offset of each group of features. The last class is at offset 0.
PREVIOUS_OFFSET: Final = ONE_HOT_WIDTH
RECENT_OFFSET: Final = 2 * ONE_HOT_WIDTH
DAILY_OFFSET: Final = 3 * ONE_HOT_WIDTH
RUN_OFFSET: Final = 4 * ONE_HOT_WIDTH
CALENDAR_OFFSET: Final = RUN_OFFSET + 1
CLASS_FEATURES: Final = CALENDAR_OFFSET + CALENDAR_FEATURES

CLASS_HISTORY = define_record(
    counts=("f8", MAX_CLASSES),
    last_class="i8",
    previous_class="i8",  # of the case before the last
    run_length="i8",  # consecutive cases of `last_class`
    recent_frequencies=("f8", ONE_HOT_WIDTH),
    daily_counts=("i8", DAY_BINS),
    daily_frequencies=("f8", (DAY_BINS, ONE_HOT_WIDTH)),
)


@jit_kernel
def update_class_history(history: Record, label: int, time: float) -> None:
    """Add a case of class `label` at `time`, which may be NaN, to `history`."""
    history.counts[label] += 1
    history.run_length = history.run_length + 1 if label == history.last_class else 1
    history.previous_class, history.last_class = history.last_class, label
    _update_frequencies(history.recent_frequencies, label, 0.1)
    if not math.isnan(time):
        time_bin = get_time_bin(time, DAY, DAY_BINS)
        history.daily_counts[time_bin] += 1
        rate = compute_ewma_weight(history.daily_counts[time_bin], 0.02)
        _update_frequencies(history.daily_frequencies[time_bin], label, rate)


@jit_kernel
def _update_frequencies(frequencies: Floats, label: int, rate: float) -> None:
    for code in range(ONE_HOT_WIDTH):
        value = frequencies[code] + rate * ((code == label % ONE_HOT_WIDTH) - frequencies[code])
        frequencies[code] = value if value > 1e-9 else 0.0


@jit_kernel
def write_class_features(history: Record, time: float, features: Floats) -> None:
    """Write the first `CLASS_FEATURES` of `features` from `history`, for a case at `time`."""
    fill_array(features[:CLASS_FEATURES], 0.0)
    features[history.last_class % ONE_HOT_WIDTH] = 1.0
    features[PREVIOUS_OFFSET + history.previous_class % ONE_HOT_WIDTH] = 1.0
    for code in range(ONE_HOT_WIDTH):
        features[RECENT_OFFSET + code] = history.recent_frequencies[code]
        if not math.isnan(time):
            time_bin = get_time_bin(time, DAY, DAY_BINS)
            features[DAILY_OFFSET + code] = history.daily_frequencies[time_bin, code]
    features[RUN_OFFSET] = 0.3 * math.log(history.run_length)
    write_calendar_features(time, features[CALENDAR_OFFSET:])
