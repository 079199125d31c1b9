"""The evaluator: it scores any predictor's forecasts against actual values and the baselines.

For each case, call `open_forecast`, `set_prediction`, `score_forecast`, `score_against_best`,
`add_observation` and `sync_period`, in order. A target has one `EVALUATOR` for each horizon, and
one `OBSERVATIONS` record.
"""

import math

from engine.evaluation.baselines import predict_baselines, update_baselines
from engine.evaluation.best_baseline import (
    BEST_BASELINE,
    is_warm,
    predict_best_baseline,
    score_best_baseline,
    update_best_baseline,
)
from engine.evaluation.error_moments import ERROR_MOMENTS, add_error, add_log_loss
from engine.evaluation.intervals import INTERVAL, predict_interval, update_interval
from engine.evaluation.metrics import (
    MEAN,
    MODEL,
    NO_CHANGE,
    SCORES,
    compute_error,
    score_classes,
    score_errors,
)
from engine.evaluation.sequential_test import SEQUENTIAL_TEST, update_sequential_test
from engine.evaluation.trace import trace_case
from engine.jit.arithmetic import fill_array
from engine.jit.decorators import Floats, Record, define_record, jit_kernel

CONDITION = define_record(remaining_cases="i8", start_case="i8", start_time="f8")
"""It holds while `remaining_cases`, those until its recovery, is above 0."""

EVALUATOR = define_record(
    classify="?",
    horizon="i8",  # at least 1: how many consecutive scored forecasts overlap
    lead="i8",  # the cases from a forecast's origin to its target
    has_duration="?",
    round_continues="?",  # for a duration: the next forecast overlaps the first of this round
    has_new_predictor="?",  # it took over after a change of options, and has seen no case yet
    case_count="i8",
    scores=SCORES,
    tests=(SEQUENTIAL_TEST, 2),  # against no-change and against the mean
    decided_at="i8",
    drift_event_count="i8",
    interval=INTERVAL,
    best=BEST_BASELINE,
    best_test=SEQUENTIAL_TEST,
    moments=ERROR_MOMENTS,
    saturation=CONDITION,
)


@jit_kernel
def open_forecast(evaluator: Record, observations: Record, forecast: Record, time: float) -> bool:
    """Reset `forecast` for the case at `time`, and enter the baselines of `observations`.

    Return False before the first case of `evaluator`, when there is no baseline to compare with.
    """
    fill_array(forecast.predictions, math.nan)
    forecast.lower = forecast.upper = forecast.probability = math.nan
    forecast.time, forecast.is_untrainable = time, evaluator.has_new_predictor
    forecast.is_issued = evaluator.case_count > 0
    if forecast.is_issued:
        predict_baselines(observations.baselines, evaluator.classify, forecast.predictions)
        predict_best_baseline(evaluator, observations, forecast)
    return bool(forecast.is_issued)


@jit_kernel
def set_prediction(evaluator: Record, forecast: Record, prediction: float) -> None:
    """Enter in `forecast` the evaluated `prediction`, and its interval from `evaluator`."""
    forecast.predictions[MODEL] = prediction
    if not evaluator.classify and not math.isnan(prediction):
        forecast.lower, forecast.upper = predict_interval(
            evaluator.interval, forecast.interval_context, prediction, forecast.time
        )


@jit_kernel
def score_forecast(
    evaluator: Record, forecast: Record, probabilities: Floats, actual: float
) -> bool:
    """Score `forecast`, with its class `probabilities`, against the `actual` value.

    Return whether the verdict of `evaluator` changed.
    """
    errors, tests = evaluator.scores.last_errors, evaluator.tests
    score_errors(evaluator.scores, forecast.predictions, actual, evaluator.classify)
    if evaluator.classify:
        score_classes(evaluator.scores, probabilities, int(actual))
        if not math.isnan(probabilities[0]):
            add_log_loss(evaluator.moments, float(probabilities[int(actual)]))
    else:
        context, prediction = forecast.interval_context, forecast.predictions[MODEL]
        lower, upper = forecast.lower, forecast.upper
        update_interval(evaluator.interval, context, actual, prediction, lower, upper)
        add_error(evaluator.moments, prediction, actual)

    previous_verdict = tests[0].verdict
    _update_test(evaluator, tests[1], errors[MODEL], errors[MEAN])
    verdict = _update_test(evaluator, tests[0], errors[MODEL], errors[NO_CHANGE])
    if verdict != previous_verdict and evaluator.decided_at < 0:
        evaluator.decided_at = evaluator.case_count
    return bool(verdict != previous_verdict)


@jit_kernel
def _update_test(evaluator: Record, test: Record, model_error: float, baseline_error: float) -> int:
    """For a duration, a round holds the forecasts that were issued within that duration."""
    round_length = evaluator.horizon
    if evaluator.has_duration:
        round_length = test.case_count + 1 + evaluator.round_continues
    return update_sequential_test(test, model_error, baseline_error, round_length)


@jit_kernel
def score_against_best(
    evaluator: Record, observations: Record, forecast: Record, actual: float
) -> bool:
    """Score the baselines of `forecast` against `actual`, and test the model against the best.

    Return whether that verdict of `evaluator` changed. `observations` are those of its target.
    """
    test, prediction = evaluator.best_test, forecast.predictions[MODEL]
    previous_verdict = test.verdict
    best_error = score_best_baseline(evaluator, observations, forecast, actual)
    if is_warm(observations.rules) and not math.isnan(prediction):
        model_error = compute_error(prediction, actual, evaluator.classify)
        _update_test(evaluator, test, model_error, best_error)
    return bool(test.verdict != previous_verdict)


@jit_kernel
def add_observation(
    evaluator: Record, observations: Record, outcome: Record, trained_count: int
) -> None:
    """Add `outcome`, the last case that `evaluator` has counted, to `observations`.

    `trained_count` is the number of cases on which the evaluated model has been trained.
    """
    trace_case(observations.trace, outcome)
    actual = outcome.actual
    update_baselines(observations.baselines, evaluator.classify, actual, evaluator.case_count)
    update_best_baseline(evaluator, observations, actual, outcome.time, trained_count)
