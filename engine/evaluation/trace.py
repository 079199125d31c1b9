"""A ring buffer of recent cases, and block means of the errors over a model's lifetime."""

from typing import Final

from engine.evaluation.metrics import MEAN
from engine.jit.decorators import Floats, Record, define_record, jit_kernel, jit_leaf

TRACE_LENGTH: Final = 128
"""A power of two."""
BLOCK_COUNT: Final = 64
TRACE_COLUMNS: Final = ("time", "actual", "prediction", "baseline", "lower", "upper")
TRACED_PREDICTORS: Final = MEAN + 1
"""Errors are traced for the predictors up to the mean."""

TRACE = define_record(
    cases=("f8", (TRACE_LENGTH, len(TRACE_COLUMNS))),
    errors=("f8", (BLOCK_COUNT, TRACED_PREDICTORS)),  # each block's mean
    last_cases=("i8", BLOCK_COUNT),
    log2_block_size="i8",
    block_index="i8",
    block_case_count="i8",
)


@jit_kernel
def trace_case(trace: Record, outcome: Record) -> None:
    """Store the `TRACE_COLUMNS` of `outcome` in `trace`."""
    row = trace.cases[outcome.case % TRACE_LENGTH]
    row[0], row[1], row[2] = outcome.time, outcome.actual, outcome.prediction
    row[3], row[4], row[5] = outcome.baseline, outcome.lower, outcome.upper


@jit_leaf
def get_past_actual(trace: Record, case_count: int, lag: int) -> float:
    """Return the actual value `lag` cases before the last of the `case_count` in `trace`."""
    return float(trace.cases[(case_count - 1 - lag) & (TRACE_LENGTH - 1), 1])


@jit_kernel
def trace_errors(trace: Record, errors: Floats, case: int) -> None:
    """Add the predictors' `errors` on case number `case` to the current block of `trace`."""
    if trace.block_case_count == 1 << trace.log2_block_size:
        trace.block_case_count = 0
        trace.block_index += 1
        if trace.block_index == BLOCK_COUNT:
            _merge_blocks(trace)
    trace.block_case_count += 1
    means, rate = trace.errors[trace.block_index], 1 / trace.block_case_count
    for predictor in range(TRACED_PREDICTORS):
        means[predictor] = (1 - rate) * means[predictor] + rate * errors[predictor]
    trace.last_cases[trace.block_index] = case


@jit_kernel
def _merge_blocks(trace: Record) -> None:
    trace.block_index = BLOCK_COUNT // 2
    trace.log2_block_size += 1
    for block in range(trace.block_index):
        trace.last_cases[block] = trace.last_cases[2 * block + 1]
        for predictor in range(TRACED_PREDICTORS):
            pair = trace.errors[2 * block, predictor] + trace.errors[2 * block + 1, predictor]
            trace.errors[block, predictor] = pair / 2
