"""The compiled loop over a batch of rows, each read by one model or several."""

import math
from typing import Final

import numpy as np

from engine.execution.binding import BINDING
from engine.execution.case_buffer import CASE, CASE_BUFFER, GAP, ISSUE
from engine.execution.horizons import run_horizons
from engine.execution.inputs import read_value
from engine.execution.outcome import OUTCOME
from engine.execution.schedule import lacks_forecast_index
from engine.jit.decorators import Record, Records, define_record, jit_entry_point, jit_kernel
from engine.jit.pointers import view_array
from engine.limits import MAX_CLASSES, MAX_INPUTS
from engine.state.schema import open_state

CURSOR: Final = define_record(
    outcomes_address="i8",
    # Set when `run_cases` stops early: the model that must grow, and the size that it needs.
    model="i8",
    input_count="i8",
    output_count="i8",
    forecast_count="i8",
    # Or, if `candidate` is not -1, the result of `propose_swap` for that model.
    candidate="i8",
    slot="i8",
    spare_slot="i8",
    # The outcomes between rows. `run_cases` also stops when they may exceed their capacity.
    extra_address="i8",
    extra_count="i8",
    extra_capacity="i8",
)


@jit_entry_point
def run_cases(
    buffer_address: int, cursor_address: int, order_address: int, start: int, end: int
) -> int:
    """Run the cases from position `start` to `end`, in the order at `order_address` unless it is 0.

    `buffer_address` is that of a `CASE_BUFFER`, and `cursor_address` that of a `CURSOR`.
    Return `end`, or the position at which to resume after the request in the cursor.
    """
    buffer = view_array(buffer_address, 1, CASE_BUFFER)[0]
    cursor = view_array(cursor_address, 1, CURSOR)[0]
    cases = view_array(buffer.cases_address, buffer.case_count, CASE)
    outcomes = view_array(cursor.outcomes_address, buffer.outcome_count, OUTCOME)
    order = view_array(order_address, len(cases), np.int64)
    cursor.model, cursor.candidate = 0, -1
    for position in range(start, end):
        index = order[position] if order_address else position
        case = cases[index]
        main = view_array(case.binding, 1, BINDING)[0]
        bindings = view_array(case.binding, 1 + main.auxiliary_count + main.head_count, BINDING)
        row = view_array(case.row_address, main.row_width, np.float64)
        actual = math.nan if case.flags & ISSUE else read_value(row, main.target)
        if math.isnan(actual) and not case.flags & ISSUE:
            raise ValueError("the target of a case must not be NaN")
        if not _has_capacity(bindings, actual, cursor):
            return position
        previous = order[position - 1] if order_address and position else position - 1
        if position == 0 or cases[previous].row_address != case.row_address:
            open_state(main.model).table_header.row_number += 1
        own_outcomes = outcomes[case.outcome_index : case.outcome_index + 1 + main.head_count]
        for horizon_index in range(len(own_outcomes)):
            outcome = own_outcomes[horizon_index]
            outcome.position, outcome.horizon_index = index, horizon_index
            outcome.time, outcome.actual, outcome.is_between_rows = case.time, actual, False
        run_horizons(bindings, row, case, own_outcomes, _has_only_gap_cases(cases, index), cursor)
        if cursor.candidate >= 0:
            cursor.model = main.model
            return position + 1
    return end


@jit_kernel
def _has_only_gap_cases(cases: Records, index: int) -> bool:
    """Return whether a gap precedes the whole row of case `index`. Its `GAP` cases come first."""
    for case in cases[index:]:
        if case.row_address != cases[index].row_address:
            break
        if not case.flags & GAP:
            return False
    return True


@jit_kernel
def _has_capacity(bindings: Records, actual: float, cursor: Record) -> bool:
    """If a model of `bindings` must grow before a case with the target `actual`, tell `cursor`."""
    extra_count = cursor.extra_count
    for binding in bindings:
        state, input_count = open_state(binding.model), binding.input_count
        output_count = _get_required_outputs(state.core.plan, binding, actual)
        if binding.model != bindings[0].model:  # Only the trunk selects among its candidates.
            input_count = min(input_count, MAX_INPUTS)
        lacks_inputs = input_count > max(len(state.slots), len(state.candidates))
        lacks_index = lacks_forecast_index(state)
        if lacks_inputs or lacks_index or output_count > state.pending_probabilities.shape[1]:
            cursor.model, cursor.input_count = binding.model, input_count
            cursor.output_count = output_count
            cursor.forecast_count = 2 * len(state.due_times) * lacks_index
            return False
        extra_count += len(state.due_times)
    return bool(extra_count <= cursor.extra_capacity)


@jit_kernel
def _get_required_outputs(plan: Record, binding: Record, actual: float) -> int:
    if not plan.classify:
        return 1
    if math.isnan(actual):
        return int(binding.class_count)
    if not 0 <= actual < MAX_CLASSES:
        raise ValueError("a class code must be in [0, MAX_CLASSES)")
    return int(max(int(actual) + 1, binding.class_count))
