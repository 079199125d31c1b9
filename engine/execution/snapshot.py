"""A snapshot of many models' metrics, cheap enough to take between two batches."""

import math
from collections.abc import Iterable

import numpy as np

from engine.evaluation.best_baseline import RULE_COUNT
from engine.evaluation.metrics import (
    CHALLENGER,
    CONTROL,
    MODEL,
    NO_CHANGE,
    PREDICTOR_COUNT,
)
from engine.execution.inputs import get_drift_mask
from engine.execution.model import Model
from engine.execution.schedule import get_latest_index
from engine.features.exogenous import get_field
from engine.jit.arithmetic import fill_array
from engine.jit.decorators import (
    Integers,
    Record,
    Records,
    define_record,
    jit_entry_point,
    jit_kernel,
)
from engine.jit.state_accessor import State
from engine.limits import MAX_CLASSES, MAX_HIDDEN_LAYERS, MAX_INPUTS
from engine.models.dispatch import count_target_expansions
from engine.monitoring.auc import compute_auc
from engine.network.front_end import STAGE_COUNT
from engine.state.schema import open_state

MODEL_METRICS = define_record(
    cases="i8",
    scored="i8",
    last_time="f8",
    actual="f8",  # of the last case
    # The forecast that was issued at the last case. There is none at horizon 0.
    next_time="f8",
    next_prediction="f8",
    next_lower="f8",
    next_upper="f8",
    next_probability="f8",
    error_sum=("f8", PREDICTOR_COUNT),
    mae=("f8", PREDICTOR_COUNT),
    recent_error=("f8", PREDICTOR_COUNT),
    relative_mae="f8",
    verdict=("i8", 3),  # against no-change, the mean and the best baseline
    best_rule="i8",  # an index into RULE_BASELINES, or -1 before the first scored case
    signed_error_sum="f8",  # of the prediction minus the actual value
    squared_error_sum="f8",
    rmse="f8",
    bias="f8",
    wape="f8",
    log_loss="f8",
    auc="f8",
    # The time at which a condition began is NaN also if the stream has no times.
    is_biased="?",
    bias_since="f8",
    is_saturated="?",
    saturation_since="f8",
    decided_at="i8",
    drift_events="i8",
    reinits="i8",
    rollbacks="i8",
    expansions="i8",
    hidden_layers="i8",
    saturation=("f8", MAX_HIDDEN_LAYERS),
    dead=("i8", MAX_HIDDEN_LAYERS),
    update_ratio=("f8", MAX_HIDDEN_LAYERS + 1),
    is_trained="?",  # its network has taken a training step
    # By `STAGE_NAMES`.
    stage_saturation=("f8", STAGE_COUNT),
    stage_dead=("f8", STAGE_COUNT),
    stage_update_ratio=("f8", STAGE_COUNT),
    coverage="f8",
    brier="f8",
    recall=("f8", MAX_CLASSES),  # by class code
    moved="i8",  # a bit for each input
    spread="f8",
    collapsed="i8",
    leaks="i8",
    importance=("f8", MAX_INPUTS),  # by slot
)


def collect_metrics(models: Iterable[Model]) -> Records:
    """Return one `MODEL_METRICS` record for each of `models`. An undefined value is NaN."""
    retained = list(models)
    table = np.zeros(len(retained), MODEL_METRICS)
    if retained:  # An empty daemon must respond while another thread holds the compiler lock.
        _write_metrics(np.array([model.address for model in retained], np.int64), table)
    return table


@jit_entry_point
def _write_metrics(addresses: Integers, table: Records) -> None:
    for index in range(len(addresses)):
        state = open_state(addresses[index])
        _write_scores(state.core, state.evaluator, table[index])
        _write_latest_forecast(state, table[index])
        _write_error_metrics(state, table[index])
        _write_network_metrics(state, table[index])
        _write_diagnostics(state, table[index])


@jit_kernel
def _write_scores(core: Record, evaluator: Record, row: Record) -> None:
    plan, scores = core.plan, evaluator.scores
    row.cases, row.scored = evaluator.case_count, scores.count
    row.last_time = core.clock.last_time if row.cases else math.nan
    for index in range(PREDICTOR_COUNT):
        is_enabled = plan.control if index == CONTROL else index != CHALLENGER or plan.judge
        scored_count = scores.count - scores.start_counts[index]
        has_errors = is_enabled and scored_count > 0
        row.error_sum[index] = scores.error_sums[index] if is_enabled else math.nan
        row.mae[index] = scores.error_sums[index] / scored_count if has_errors else math.nan
        row.recent_error[index] = scores.recent_errors[index] if has_errors else math.nan
    ratio = scores.recent_errors[MODEL] / scores.recent_errors[NO_CHANGE]
    row.relative_mae = ratio if math.isfinite(ratio) else math.nan
    row.verdict[0], row.verdict[1] = evaluator.tests[0].verdict, evaluator.tests[1].verdict
    row.verdict[2] = evaluator.best_test.verdict
    row.best_rule = min(evaluator.best.rule, RULE_COUNT - 1) if row.scored else -1
    row.decided_at, row.drift_events = evaluator.decided_at, evaluator.drift_event_count
    row.coverage = evaluator.interval.coverage if row.scored > 1 and not plan.classify else math.nan
    row.brier = scores.brier if scores.brier_count else math.nan
    for code in range(MAX_CLASSES):
        count = scores.class_counts[code] if plan.classify else 0
        row.recall[code] = scores.correct_counts[code] / count if count else math.nan


@jit_kernel
def _write_latest_forecast(state: State, row: Record) -> None:
    row.actual = state.trunk.observations.baselines.last_value if row.cases else math.nan
    row.next_time = row.next_prediction = row.next_probability = math.nan
    row.next_lower = row.next_upper = math.nan
    forecast, plan = state.pending_forecasts[get_latest_index(state)], state.core.plan
    if plan.horizon and (state.schedule.has_forecast if plan.duration else forecast.is_issued):
        row.next_time, row.next_prediction = forecast.time, forecast.predictions[MODEL]
        row.next_lower, row.next_upper = forecast.lower, forecast.upper
        row.next_probability = forecast.probability


@jit_kernel
def _write_error_metrics(state: State, row: Record) -> None:
    """A ratio with no cases is 0 / 0, which is NaN."""
    evaluator, moments = state.evaluator, state.evaluator.moments
    classify, condition = evaluator.classify, evaluator.saturation
    row.signed_error_sum = math.nan if classify else moments.error_sum
    row.squared_error_sum = math.nan if classify else moments.squared_error_sum
    row.rmse = math.sqrt(moments.squared_error_sum / moments.count)
    row.bias = moments.error_sum / moments.count
    row.wape = moments.absolute_error_sum / (moments.absolute_actual_sum or math.nan)
    row.log_loss = moments.log_loss_sum / moments.log_loss_count
    is_binary = classify and state.pending_probabilities.shape[1] == 2
    row.auc = compute_auc(state.auc) if is_binary else math.nan
    has_monitor = not (classify or state.core.plan.is_head)
    row.is_biased = has_monitor and state.bias_monitor.fault.is_active
    row.bias_since = state.bias_monitor.fault.start_time if row.is_biased else math.nan
    row.is_saturated = condition.remaining_cases > 0
    row.saturation_since = condition.start_time if row.is_saturated else math.nan


@jit_kernel
def _write_diagnostics(state: State, row: Record) -> None:
    row.spread = math.nan
    if state.core.plan.ensemble > 1 and state.auxiliary[0].spread.count:
        row.spread = state.auxiliary[0].spread.mean
    row.moved = get_drift_mask(state)
    fill_array(row.importance, math.nan)
    for index in range(len(state.slots)):
        slot = state.slots[index]
        row.collapsed += slot.collapse.is_detected
        row.leaks += slot.leak.is_detected
        if slot.importance.trial_count:
            row.importance[index] = slot.importance.mean


@jit_kernel
def _write_network_metrics(state: State, row: Record) -> None:
    monitor, layers = state.learner.monitor, state.layers
    row.reinits, row.rollbacks = monitor.reinitialization_count, monitor.rollback_count
    row.expansions = count_target_expansions(state)
    for index in range(len(state.slots)):
        row.expansions += get_field(state, index).series.bounds.expansions
    row.is_trained = len(layers) > 0 and state.training.steps > 0
    row.hidden_layers = max(len(layers) - 1, 0)
    for index in range(row.hidden_layers):
        row.saturation[index] = monitor.saturation[index]
        row.dead[index] = monitor.dead_counts[index]
    for index in range(len(layers)):
        row.update_ratio[index] = layers[index].update_ratio
    for index in range(STAGE_COUNT):
        row.stage_saturation[index] = row.stage_dead[index] = math.nan
        row.stage_update_ratio[index] = math.nan
        for front_end in state.front_end:
            if front_end.plan.unit_counts[index]:
                row.stage_saturation[index] = front_end.monitors[index].saturation
                row.stage_dead[index] = front_end.monitors[index].dead_count
                row.stage_update_ratio[index] = front_end.plan.stages[index].update_ratio
