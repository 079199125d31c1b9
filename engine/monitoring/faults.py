"""The kinds of fault, the flags that monitors return, and the record that explains a fault."""

from typing import Final

from engine.jit.decorators import Record, define_record, jit_kernel

ANOMALY: Final = 1
DRIFT: Final = 2
STUCK: Final = 4
MISSING: Final = 8
BIAS: Final = 16
RECOVERED_SHIFT: Final = 8
"""A monitor returns `kind` when a fault is raised, and `kind << RECOVERED_SHIFT` when it ends."""

MAX_MAGNITUDE: Final = 1e100
"""A value of this size, an infinity or NaN is not a reading."""

FAULT: Final = define_record(
    start_index="i8",  # the number of updates of the monitor before the change began
    start_time="f8",  # NaN if the stream has no times
    expected="f8",
    observed="f8",
    statistic="u1",  # what `expected` and `observed` measure: an index into STATISTIC_NAMES
    is_active="?",
    is_new_normal="?",  # the condition ended because it lasted, not because the field returned
)

STATISTIC_NAMES: Final = (
    "value",
    "short_mean",
    "medium_mean",
    "long_mean",
    "change",
    "short_mean_change",
    "medium_mean_change",
    "short_pattern_distance",
    "long_pattern_distance",
    "daily_profile_distance",
    "local_deviation",
    "run_length",
    "new_category",
    "category_frequency",
    "value_given_other_fields",
    "mean_error",
    "log_loss",
)
(
    VALUE,
    SHORT_MEAN,
    MEDIUM_MEAN,
    LONG_MEAN,
    CHANGE,
    SHORT_MEAN_CHANGE,
    MEDIUM_MEAN_CHANGE,
    SHORT_PATTERN_DISTANCE,
    LONG_PATTERN_DISTANCE,
    DAILY_PROFILE_DISTANCE,
    LOCAL_DEVIATION,
    RUN_LENGTH,
    NEW_CATEGORY,
    CATEGORY_FREQUENCY,
    VALUE_GIVEN_OTHER_FIELDS,
    MEAN_ERROR,
    LOG_LOSS,
) = range(len(STATISTIC_NAMES))


@jit_kernel
def mark_onset(fault: Record, index: int, time: float) -> None:
    """Record that the change described by `fault` began at update `index`, at `time`."""
    fault.start_index, fault.start_time = index, time


@jit_kernel
def describe_fault(fault: Record, statistic: int, expected: float, observed: float) -> None:
    """Record the `expected` and `observed` values of `statistic` in `fault`."""
    fault.statistic, fault.expected, fault.observed = statistic, expected, observed


@jit_kernel
def end_condition(fault: Record, kind: int, is_new_normal: bool) -> int:
    """Deactivate `fault`. Return the recovery flag of `kind`, or 0 if it was not active."""
    if not fault.is_active:
        return 0
    fault.is_active, fault.is_new_normal = False, is_new_normal
    return kind << RECOVERED_SHIFT
