"""One row through all the models of a target: its trunk, the trunk's auxiliary models, its heads.

The trunk is the model of the first horizon, and a head is that of a further one.
"""

from engine.execution.case_buffer import GAP, ISSUE, RESOLVE
from engine.execution.diagnostics import report_suspect_inputs
from engine.execution.inputs import (
    get_drift_mask,
    get_previous_drift_mask,
    read_inputs,
    read_prediction,
)
from engine.execution.outcome import DRIFT_EVENT, OUTCOME, reset_outcome, write_next_forecast
from engine.execution.schedule import (
    compute_due_time,
    is_overdue,
    schedule_forecast,
    take_forecast_index,
)
from engine.execution.selection import probe_candidates, review_candidates
from engine.execution.step import issue_forecast, observe_case, score_and_train
from engine.jit.decorators import Floats, Record, Records, jit_kernel
from engine.jit.pointers import view_array
from engine.jit.state_accessor import State
from engine.models.dispatch import observe_inputs
from engine.state.schema import open_state


@jit_kernel
def run_horizons(
    bindings: Records,
    row: Floats,
    case: Record,
    outcomes: Records,
    row_after_gap: bool,
    cursor: Record,
) -> None:
    """Run the `row` of `case` through `bindings`, and complete each horizon's one of `outcomes`.

    Every horizon is scored and trained before any observes the row.
    """
    member_count, after_gap = 1 + bindings[0].auxiliary_count, bool(case.flags & GAP)
    members, heads = bindings[:member_count], bindings[member_count:]
    trunk, outcome = open_state(members[0].model), outcomes[0]
    if trunk.core.plan.duration:
        _score_overdue_forecasts(members, outcome, cursor)
    for number in range(len(heads)):
        state, head_outcome = open_state(heads[number].model), outcomes[1 + number]
        if state.core.plan.duration:
            _score_overdue_forecasts(heads[number : number + 1], head_outcome, cursor)
        reset_outcome(head_outcome, heads[number].model)
        index = head_outcome.next_forecast_index = take_forecast_index(state, case.time)
        score_and_train(state, index, head_outcome, after_gap)
    # Auxiliary models run first, so that their predictions exist when the trunk is scored.
    for member in range(1, member_count + 1):
        binding = members[member % member_count]
        reset_outcome(outcome, binding.model)
        _run_case(open_state(binding.model), binding, row, case, outcome, row_after_gap, cursor)
        if member < member_count:
            trunk.auxiliary[0].predictions[member - 1] = outcome.prediction
    for number in range(len(heads)):
        state, head_outcome = open_state(heads[number].model), outcomes[1 + number]
        index = head_outcome.next_forecast_index
        observe_case(state, head_outcome, after_gap)
        _observe_row(state, index, heads[number], row, row_after_gap, after_gap)
        _issue_next_forecast(state, index, head_outcome)


@jit_kernel
def _score_overdue_forecasts(members: Records, row_outcome: Record, cursor: Record) -> None:
    """Score what fell due before the row of `row_outcome`, against the value of the last row."""
    main, time = open_state(members[0].model), row_outcome.time
    while is_overdue(main, time):
        outcome = view_array(cursor.extra_address, cursor.extra_capacity, OUTCOME)[
            cursor.extra_count
        ]
        cursor.extra_count += 1
        outcome.position, outcome.horizon_index = row_outcome.position, row_outcome.horizon_index
        outcome.time, outcome.is_between_rows = main.schedule.next_due, True
        outcome.actual = main.trunk.observations.baselines.last_value
        for member in range(1, len(members) + 1):
            binding = members[member % len(members)]
            state = open_state(binding.model)
            reset_outcome(outcome, binding.model)
            index = take_forecast_index(state, outcome.time)
            if len(state.candidates) and cursor.candidate < 0:
                review_candidates(state, index, outcome.actual, cursor)
            score_and_train(state, index, outcome, False)
            if member < len(members):
                main.auxiliary[0].predictions[member - 1] = outcome.prediction
        if outcome.events & DRIFT_EVENT:
            outcome.moved = get_previous_drift_mask(main)


@jit_kernel
def _run_case(
    state: State,
    binding: Record,
    row: Floats,
    case: Record,
    outcome: Record,
    row_after_gap: bool,
    cursor: Record,
) -> None:
    """Above horizon 0, the case's forecast was issued `horizon` cases earlier.

    Scoring and training read only what was stored with that forecast, and never a field, which
    another target of the same row may have advanced.
    """
    plan, after_gap = state.core.plan, bool(case.flags & GAP)
    is_joined = case.flags & (ISSUE | RESOLVE) != 0
    index = case.forecast_index if is_joined else take_forecast_index(state, case.time)
    if not 0 <= index < len(state.pending_forecasts):
        raise ValueError("forecast_index must be in [0, len(pending_forecasts))")
    predicts_current_case = plan.horizon == 0 or is_joined

    if not case.flags & RESOLVE:
        if predicts_current_case:
            _observe_row(state, index, binding, row, row_after_gap, after_gap)
            issue_forecast(state, index, outcome.time)
        if plan.judge:
            read_prediction(state, index, binding, row)
    if case.flags & ISSUE:
        write_next_forecast(outcome, state.pending_forecasts[index], index)
        return
    if len(state.candidates) and cursor.candidate < 0:
        review_candidates(state, index, outcome.actual, cursor)
    score_and_train(state, index, outcome, after_gap)
    observe_case(state, outcome, after_gap)
    if not predicts_current_case:
        _observe_row(state, index, binding, row, row_after_gap, after_gap)
        _issue_next_forecast(state, index, outcome)
    if outcome.events & DRIFT_EVENT:
        outcome.moved = (
            get_drift_mask(state) if predicts_current_case else get_previous_drift_mask(state)
        )
    report_suspect_inputs(state, outcome)


@jit_kernel
def _observe_row(
    state: State, index: int, binding: Record, row: Floats, row_after_gap: bool, after_gap: bool
) -> None:
    observe_inputs(state, read_inputs(state, binding, row), row_after_gap, after_gap)
    if len(state.candidates):
        probe_candidates(state, index, binding, row)


@jit_kernel
def _issue_next_forecast(state: State, index: int, outcome: Record) -> None:
    issue_forecast(state, index, compute_due_time(state))
    if state.core.plan.duration:
        schedule_forecast(state, index)
        if not state.schedule.has_forecast:
            outcome.next_forecast_index = -1
            return
    else:
        outcome.next_case = outcome.case + state.core.plan.horizon
    write_next_forecast(outcome, state.pending_forecasts[index], index)
