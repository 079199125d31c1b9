"""The points at which the diagnostics enter the prequential step."""

from engine.diagnostics.control import sample_target
from engine.diagnostics.ensemble import update_spread
from engine.diagnostics.importance import permute_input, restore_input, update_importance
from engine.diagnostics.input_checks import check_inputs
from engine.evaluation.metrics import CHALLENGER, CONTROL, MODEL, compute_error
from engine.execution.outcome import COLLAPSE_EVENT, LEAK_EVENT
from engine.jit.decorators import Record, jit_kernel
from engine.jit.state_accessor import State
from engine.models.dispatch import predict_target


@jit_kernel
def run_trial(state: State, index: int, time: float) -> None:
    """If `state` measures importance, predict the case at `time` with one input permuted.

    The true prediction must follow, to overwrite what this stores under `index`.
    """
    if not len(state.pending_trials):
        return
    trial = state.pending_trials[index]
    trial.slot = -1
    if len(state.slots):
        trial.slot = permute_input(state)
        trial.prediction = predict_target(state, index, time)[0]
        restore_input(state, trial.slot)


@jit_kernel
def score_diagnostics(state: State, index: int, actual: float) -> None:
    """Enter the control's prediction in forecast `index`, and update spread and importance.

    Call it before `state` scores that forecast against `actual`.
    """
    plan, forecast = state.core.plan, state.pending_forecasts[index]
    prediction = forecast.predictions[CHALLENGER if plan.judge else MODEL]
    if plan.control:
        forecast.predictions[CONTROL] = state.auxiliary[0].predictions[0]
    if plan.ensemble > 1:
        members = state.auxiliary[0].predictions[int(plan.control) :][: plan.ensemble]
        members[-1] = prediction
        update_spread(state.auxiliary[0].spread, members, plan.classify)
    if len(state.pending_trials) and 0 <= state.pending_trials[index].slot < len(state.slots):
        trial = state.pending_trials[index]
        permuted_error = compute_error(trial.prediction, actual, plan.classify)
        added_error = permuted_error - compute_error(prediction, actual, plan.classify)
        update_importance(state.slots[trial.slot].importance, added_error)


@jit_kernel
def get_training_target(state: State, actual: float) -> float:
    """Return `actual`, or a random earlier target if `state` is a negative control."""
    if state.core.plan.shuffled:
        return sample_target(state.auxiliary[0].reservoir, state.core.diagnostics_random, actual)
    return actual


@jit_kernel
def report_suspect_inputs(state: State, outcome: Record) -> None:
    """Add the newly collapsed or leaking inputs of `state` to `outcome`."""
    collapsed, leaking = check_inputs(state, outcome.case + 1, outcome.actual)
    outcome.suspects = collapsed | leaking
    if outcome.suspects:
        outcome.events |= COLLAPSE_EVENT if collapsed else LEAK_EVENT
