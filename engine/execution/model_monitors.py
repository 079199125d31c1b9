"""The point at which the monitors of a model's errors and layers enter the prequential step."""

import math
from typing import Final

from engine.evaluation.error_drift import restart_drift_detector, update_drift_detector
from engine.evaluation.evaluator import score_against_best
from engine.evaluation.metrics import MODEL, NO_CHANGE
from engine.evaluation.trace import trace_errors
from engine.execution.outcome import (
    BEST_VERDICT_EVENT,
    BIAS_EVENT,
    BIAS_RECOVERY_EVENT,
    DRIFT_EVENT,
    LOG_LOSS_EVENT,
    SATURATION_EVENT,
    SATURATION_RECOVERY_EVENT,
)
from engine.jit.arithmetic import argmax
from engine.jit.decorators import Record, jit_kernel
from engine.jit.state_accessor import State
from engine.limits import SATURATED_LAYER_FRACTION
from engine.monitoring.auc import update_auc
from engine.monitoring.bias import update_bias_monitor
from engine.monitoring.faults import BIAS, mark_onset
from engine.monitoring.log_loss_drift import update_log_loss_drift

MIN_ESCALATION_CASES: Final = 100
"""A stronger bias that is found sooner after a bias event is the same fault."""
MIN_DRIFT_INTERVAL: Final = 500
"""The same for a rise in log loss after any drift event."""
MIN_ADAPTIVE_LOSS_RISE: Final = 0.5
"""In nats. A model that keeps learning shifts less than this between classes on noise alone."""
NEGLIGIBLE_ERROR_RATIO: Final = 0.05
"""Of no-change's. On a noise-free signal, what is left of a learning model's error wanders."""
SATURATION_RECOVERY_CASES: Final = 500
"""Consecutive cases below the threshold that end saturation, so that it does not flap."""


@jit_kernel
def monitor_model(state: State, index: int, outcome: Record) -> None:
    """Test the forecast `index` of `state` against the best baseline and for faults.

    Call it after the forecast is scored. Changes are reported in `outcome`. A fault in the errors
    would repeat at every horizon, so only the first looks for one.
    """
    evaluator, forecast = state.evaluator, state.pending_forecasts[index]
    observations = state.trunk.observations
    if forecast.is_issued and score_against_best(evaluator, observations, forecast, outcome.actual):
        outcome.events |= BEST_VERDICT_EVENT
    outcome.verdict_vs_best, outcome.best_rule = evaluator.best_test.verdict, evaluator.best.rule
    if not math.isnan(outcome.prediction):
        if evaluator.classify:
            _monitor_probabilities(state, index, outcome)
        elif not state.core.plan.is_head:
            _monitor_bias(state, outcome)
    if not state.core.plan.is_head:
        _monitor_saturation(state, outcome)


@jit_kernel
def monitor_error_drift(state: State, outcome: Record) -> None:
    """Trace the last errors of `state`, and report in `outcome` if the model's has drifted."""
    evaluator, errors = state.evaluator, state.evaluator.scores.last_errors
    trace_errors(state.observations.trace, errors, outcome.case)
    if update_drift_detector(state.error_drift, errors[MODEL], outcome.time, evaluator.horizon):
        evaluator.drift_event_count += 1
        outcome.events |= DRIFT_EVENT


@jit_kernel
def _report_fault(monitor: Record, outcome: Record) -> None:
    fault = monitor.fault
    outcome.start_case = outcome.case - (monitor.count - 1 - fault.start_index)
    outcome.start_time, outcome.is_new_normal = fault.start_time, fault.is_new_normal
    outcome.expected, outcome.observed = fault.expected, fault.observed


@jit_kernel
def _monitor_bias(state: State, outcome: Record) -> None:
    monitor, error = state.bias_monitor, outcome.prediction - outcome.actual
    no_change_error = state.evaluator.scores.recent_errors[NO_CHANGE]
    if not state.core.plan.judge and abs(error) < NEGLIGIBLE_ERROR_RATIO * no_change_error:
        error = 0.0
    fault = monitor.fault
    is_recent = fault.is_active and monitor.fault_length < MIN_ESCALATION_CASES
    start_index, start_time = fault.start_index, fault.start_time
    flags = update_bias_monitor(monitor, error, outcome.time, state.evaluator.horizon)
    if flags == BIAS and is_recent:
        mark_onset(fault, start_index, start_time)
    elif flags:
        _report_fault(monitor, outcome)
        outcome.events |= BIAS_EVENT if flags == BIAS else BIAS_RECOVERY_EVENT


@jit_kernel
def _monitor_probabilities(state: State, index: int, outcome: Record) -> None:
    evaluator, monitor = state.evaluator, state.log_loss_drift
    probabilities, actual = state.pending_probabilities[index], int(outcome.actual)
    if math.isnan(probabilities[0]):
        return
    update_auc(state.auc, 1.0 - probabilities[0], actual != 0)
    if state.core.plan.is_head:
        return
    class_counts = state.observations.baselines.class_counts
    negative_class = argmax(class_counts) if len(probabilities) > 2 else 0
    probability = float(probabilities[actual])
    if not update_log_loss_drift(monitor, probability, actual != negative_class, outcome.time):
        return
    rise = monitor.fault.observed - monitor.fault.expected
    if not state.core.plan.judge and rise < MIN_ADAPTIVE_LOSS_RISE:
        return
    # One rise gives one event, whichever detector finds it first.
    length = max(monitor.count - monitor.fault.start_index, MIN_DRIFT_INTERVAL)
    if evaluator.drift_event_count == 0 or state.error_drift.count > length:
        _report_fault(monitor, outcome)
        outcome.events |= DRIFT_EVENT | LOG_LOSS_EVENT
        evaluator.drift_event_count += 1
        restart_drift_detector(state.error_drift)


@jit_kernel
def _monitor_saturation(state: State, outcome: Record) -> None:
    condition, fractions = state.evaluator.saturation, state.learner.monitor.saturation
    layer = argmax(fractions)
    number, fraction = layer + 1, fractions[layer]
    for front_end in state.front_end:
        for index, stage in enumerate(front_end.monitors):
            if stage.saturation > fraction:
                number, fraction = index - len(front_end.monitors), stage.saturation
    if fraction >= SATURATED_LAYER_FRACTION:
        if condition.remaining_cases == 0:
            condition.start_case, condition.start_time = outcome.case, outcome.time
            outcome.events |= SATURATION_EVENT
        condition.remaining_cases = SATURATION_RECOVERY_CASES
    elif condition.remaining_cases > 0:
        condition.remaining_cases -= 1
        if condition.remaining_cases == 0:
            outcome.events |= SATURATION_RECOVERY_EVENT
    outcome.saturated_layer, outcome.saturation = number, fraction
