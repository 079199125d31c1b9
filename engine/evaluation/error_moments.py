"""Sums from which RMSE, bias, WAPE and log loss follow.

They keep their own counts, because a model from an earlier release starts them late.
"""

import math
from typing import Final

from engine.jit.decorators import Record, define_record, jit_kernel

MIN_PROBABILITY: Final = 1e-15

ERROR_MOMENTS: Final = define_record(
    count="i8",
    error_sum="f8",  # of the prediction minus the actual value
    absolute_error_sum="f8",
    squared_error_sum="f8",
    absolute_actual_sum="f8",
    log_loss_count="i8",
    log_loss_sum="f8",
)


@jit_kernel
def add_error(moments: Record, prediction: float, actual: float) -> None:
    """Add to `moments` the error of the numeric `prediction` of `actual`."""
    error = prediction - actual
    moments.count += 1
    moments.error_sum += error
    moments.absolute_error_sum += abs(error)
    moments.squared_error_sum += error * error
    moments.absolute_actual_sum += abs(actual)


@jit_kernel
def add_log_loss(moments: Record, actual_probability: float) -> None:
    """Add to `moments` a case whose actual class was predicted with `actual_probability`."""
    moments.log_loss_count += 1
    moments.log_loss_sum -= math.log(min(max(actual_probability, MIN_PROBABILITY), 1.0))
