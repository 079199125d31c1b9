"""The memory format of a `RowBatch`, which compiled code both writes and reads.

A row is a run of floats in the value buffer. A case refers to a row and to the `ColumnBinding`
through which one model reads it, so a row with several targets is stored once.
"""

from typing import Final

from engine.execution.binding import BINDING
from engine.jit import Record, define_record, jit_kernel, view_array

# The bits of a case's `flags`.
GAP: Final = 1
"""A gap in the feed precedes the case, so its change is scored but not learned."""
ISSUE: Final = 2
"""Only issue a forecast, under `forecast_index`."""
RESOLVE: Final = 4
"""Only score and train on the forecast that is pending under `forecast_index`."""

CASE: Final = define_record(
    binding="i8",  # `ColumnBinding.address`
    partition_id="i8",
    row_address="i8",
    flags="i8",
    forecast_index="i8",
    time="f8",
    outcome_index="i8",  # of the first of its outcomes, one for each horizon
)

CASE_BUFFER: Final = define_record(
    case_count="i8",
    value_count="i8",
    outcome_count="i8",
    case_capacity="i8",
    value_capacity="i8",
    cases_address="i8",
    values_address="i8",
    max_outcomes="i8",  # it takes no further row once it has this many, which bounds its memory
)


@jit_kernel
def has_capacity(buffer: Record, case_count: int, value_count: int) -> bool:
    """Return whether `buffer` can take `case_count` more cases and `value_count` more floats."""
    return bool(
        buffer.case_count + case_count <= buffer.case_capacity
        and buffer.value_count + value_count <= buffer.value_capacity
        and buffer.outcome_count < buffer.max_outcomes
    )


@jit_kernel
def allocate_row(buffer: Record, width: int) -> int:
    """Reserve `width` floats in `buffer` and return their address. Check `has_capacity` first."""
    address: int = buffer.values_address + 8 * buffer.value_count
    buffer.value_count += width
    return address


@jit_kernel
def append_case(
    buffer: Record, binding: int, partition_id: int, row_address: int, flags: int, time: float
) -> None:
    """Append a case that the binding at address `binding` reads from the row at `row_address`."""
    case = view_array(buffer.cases_address, buffer.case_capacity, CASE)[buffer.case_count]
    case.binding, case.partition_id, case.row_address = binding, partition_id, row_address
    case.flags, case.forecast_index, case.time = flags, 0, time
    case.outcome_index = buffer.outcome_count
    buffer.case_count += 1
    buffer.outcome_count += 1 + view_array(binding, 1, BINDING)[0].head_count
