"""The prequential step: a case is predicted, then scored, and only then trained on."""

import math

from engine.evaluation.best_baseline import sync_period
from engine.evaluation.evaluator import (
    add_observation,
    open_forecast,
    score_forecast,
    set_prediction,
)
from engine.evaluation.metrics import CHALLENGER, NETWORK, NO_CHANGE
from engine.execution.diagnostics import get_training_target, run_trial, score_diagnostics
from engine.execution.model_monitors import monitor_error_drift, monitor_model
from engine.execution.outcome import NETWORK_EVENTS, VERDICT_EVENT, write_forecast
from engine.execution.schedule import update_lead
from engine.features.calendar import update_clock
from engine.jit.decorators import Record, jit_kernel
from engine.jit.state_accessor import State
from engine.models.dispatch import observe_target, predict_target, train_model
from engine.models.window import advance_window


@jit_kernel
def issue_forecast(state: State, index: int, time: float) -> None:
    """Store under `index` a forecast of the case at `time`, from only what `state` has observed."""
    forecast = state.pending_forecasts[index]
    if not open_forecast(state.evaluator, state.trunk.observations, forecast, time):
        return
    prediction = network_prediction = forecast.predictions[NO_CHANGE]
    if not forecast.is_untrainable:
        if len(state.front_end):
            advance_window(state)
        run_trial(state, index, time)
        prediction, network_prediction, forecast.probability = predict_target(state, index, time)
    forecast.predictions[NETWORK] = network_prediction
    if state.core.plan.judge:
        forecast.predictions[CHALLENGER] = prediction
    else:
        set_prediction(state.evaluator, forecast, prediction)


@jit_kernel
def score_and_train(state: State, index: int, outcome: Record, after_gap: bool) -> None:
    """Score the forecast `index` of `state` against `outcome.actual`, then train on it.

    If `after_gap`, the forecasts that span the gap are scored but not trained on, unless they are
    for a duration, which a gap does not lengthen.
    """
    core, evaluator, forecast = state.core, state.evaluator, state.pending_forecasts[index]
    actual, predictions = outcome.actual, forecast.predictions
    outcome.case = evaluator.case_count - outcome.is_between_rows
    if after_gap and not core.plan.duration:
        core.untrainable_count = evaluator.horizon
    if forecast.is_issued:
        write_forecast(outcome, forecast, index)
        if not math.isnan(outcome.prediction):
            _score_case(state, index, outcome)
        if core.untrainable_count == 0 and not forecast.is_untrainable:
            target = get_training_target(state, actual)
            action = train_model(state, index, target, predictions[NO_CHANGE], predictions[NETWORK])
            outcome.events |= NETWORK_EVENTS[action]
    core.untrainable_count = max(core.untrainable_count - 1, 0)
    outcome.verdict = evaluator.tests[0].verdict
    monitor_model(state, index, outcome)
    forecast.is_issued = False


@jit_kernel
def observe_case(state: State, outcome: Record, after_gap: bool) -> None:
    """Add the case of `outcome` to the past of `state`. See `update_series` for `after_gap`."""
    core, evaluator = state.core, state.evaluator
    if core.plan.duration:
        update_lead(state, outcome.time, after_gap)
    evaluator.case_count += 1
    evaluator.has_new_predictor = False
    if not core.plan.is_head:
        add_observation(evaluator, state.observations, outcome, state.training.steps)
    sync_period(evaluator, state.trunk.observations)
    update_clock(core.clock, outcome.time)
    observe_target(state, outcome.actual, after_gap)


@jit_kernel
def _score_case(state: State, index: int, outcome: Record) -> None:
    forecast, probabilities = state.pending_forecasts[index], state.pending_probabilities[index]
    score_diagnostics(state, index, outcome.actual)
    if score_forecast(state.evaluator, forecast, probabilities, outcome.actual):
        outcome.events |= VERDICT_EVENT
    if not state.core.plan.is_head:
        monitor_error_drift(state, outcome)
