"""The best simple rule: of all the baselines' variants, the one with the lowest recent error.

The choice is made when a forecast is issued, so one sequential test covers all the rules.
"""

import math
from typing import Final

from engine.evaluation.estimators import (
    LEVEL,
    LINE,
    MEDIAN,
    add_vote,
    get_leading_class,
    update_level,
    update_line,
    update_median,
    update_scale,
)
from engine.evaluation.metrics import MEAN, NO_CHANGE, compute_error
from engine.evaluation.seasonal_baselines import (
    LAST_PERIOD,
    MAX_PERIOD,
    PERIOD_BIN,
    SEASONAL_BASELINES,
    SEASONAL_RULE_COUNT,
    predict_seasonal,
    update_seasonal,
)
from engine.evaluation.trace import get_past_actual
from engine.features.calendar import WEEK
from engine.jit.arithmetic import compute_ewma_weight, fill_array
from engine.jit.decorators import Record, define_record, jit_kernel

SMOOTHING_FACTORS: Final = (0.45, 0.18, 0.06, 0.01)
RULE_BASELINES: Final = (
    *("no_change", "mean", "median", "mean", "trend"),
    *("trend",) * len(SMOOTHING_FACTORS),
    *("seasonal",) * SEASONAL_RULE_COUNT,
)
"""The baseline of which each rule is a variant. A tie goes to the earlier rule."""
RULE_COUNT: Final = len(RULE_BASELINES)
NO_CHANGE_RULE, MEAN_RULE, MEDIAN_RULE, LEVEL_RULE, MEDIAN_CHANGE_RULE, FIRST_LINE_RULE = range(6)
FIRST_SEASONAL_RULE: Final = RULE_COUNT - SEASONAL_RULE_COUNT

REGRET_WINDOW: Final = 256
MAX_REGRET: Final = 10.0
"""In mean changes, so that one outlier cannot disqualify the best rule for long."""
ORIGIN_CASES: Final = 5
"""Cases whose median is the origin of the seasonal profiles."""
WARM_UP_CASES: Final = MAX_PERIOD
"""Until then a short cycle may be unknown to the rules, so the model is not compared."""
CATCH_UP_CASES: Final = 2048
CATCH_UP_SECONDS: Final = 2 * WEEK
"""After both, rules that started later than the model are taken to have caught up with it."""

RULE_ESTIMATORS: Final = define_record(
    count="i8",
    head_start="i8",  # cases that the model had before the rules, until they catch up
    start_time="f8",
    ballot="f8",
    median=MEDIAN,
    level=LEVEL,
    lines=(LINE, len(SMOOTHING_FACTORS)),
    seasonal=SEASONAL_BASELINES,
)
"""The state of the rules, which is the same for every horizon."""
BEST_BASELINE: Final = define_record(
    rule="i8",  # the last one chosen; never used as an index in compiled code
    period="i8",  # to which the regrets of the periodic rules refer
    mean_change="f8",
    regrets=("f8", RULE_COUNT),
    median_change=MEDIAN,
)
RULE_PREDICTIONS: Final = define_record(is_issued="?", best="f8", rules=("f8", RULE_COUNT))


@jit_kernel
def predict_best_baseline(evaluator: Record, observations: Record, forecast: Record) -> None:
    """Enter in `forecast` each rule's prediction from `observations`, and `evaluator`'s best."""
    best, context, estimators = evaluator.best, forecast.rule_predictions, observations.rules
    rules, last = context.rules, forecast.predictions[NO_CHANGE]
    context.is_issued = estimators.count > 0
    fill_array(rules, math.nan)
    rules[NO_CHANGE_RULE], rules[MEAN_RULE] = last, forecast.predictions[MEAN]
    if evaluator.classify:
        rules[MEDIAN_RULE] = get_leading_class(estimators.ballot)
    else:
        rules[MEDIAN_RULE], rules[LEVEL_RULE] = estimators.median.value, estimators.level.mean
        rules[MEDIAN_CHANGE_RULE] = last + best.median_change.value
        for index in range(len(SMOOTHING_FACTORS)):
            line = estimators.lines[index]
            rules[FIRST_LINE_RULE + index] = line.level + evaluator.lead * line.slope
    if estimators.seasonal.count > 0:
        predict_seasonal(evaluator, observations, forecast.time, rules[FIRST_SEASONAL_RULE:])
    chosen, min_regret = NO_CHANGE_RULE, best.regrets[NO_CHANGE_RULE]
    for rule in range(1, RULE_COUNT):
        if best.regrets[rule] < min_regret and math.isfinite(rules[rule]):
            chosen, min_regret = rule, best.regrets[rule]
    best.rule, context.best = chosen, rules[chosen]


@jit_kernel
def score_best_baseline(
    evaluator: Record, observations: Record, forecast: Record, actual: float
) -> float:
    """Score the rules of `evaluator` on `forecast` and `actual`. Return the best one's error.

    If `forecast` precedes the rules in `observations`, no-change stands in for them.
    """
    best, context, classify = evaluator.best, forecast.rule_predictions, evaluator.classify
    if not context.is_issued:
        return compute_error(forecast.predictions[NO_CHANGE], actual, classify)
    change = actual - context.rules[NO_CHANGE_RULE]
    rate = compute_ewma_weight(observations.rules.count, 1 / REGRET_WINDOW)
    best.mean_change = update_scale(best.mean_change, abs(change), rate)
    if not classify:
        update_median(best.median_change, change)
    best_error = compute_error(context.best, actual, classify)
    limit = 1.0 if classify else MAX_REGRET * best.mean_change
    for rule in range(RULE_COUNT):
        # A rule without a prediction ties with the best, so it can lead as soon as it has one.
        prediction = context.rules[rule]
        error = compute_error(prediction, actual, classify)
        regret = min(max(error - best_error, -limit), limit) if math.isfinite(prediction) else 0.0
        best.regrets[rule] += rate * (regret + 1e-290 - best.regrets[rule])  # No subnormals.
    return best_error


@jit_kernel
def is_warm(estimators: Record) -> bool:
    """Return whether the rules of `estimators` have seen enough cases for a fair comparison."""
    return bool(estimators.count >= WARM_UP_CASES and estimators.head_start == 0)


@jit_kernel
def update_best_baseline(
    evaluator: Record, observations: Record, actual: float, time: float, trained_count: int
) -> None:
    """Add the `actual` value at `time`, the last case of `evaluator`, to `observations`.

    `trained_count` is the number of cases on which the evaluated model has been trained.
    """
    estimators, seasonal = observations.rules, observations.rules.seasonal
    if estimators.count == 0:
        # The rules start from the median of three cases, since a first reading is often garbage.
        if evaluator.case_count < 3:
            return
        previous = get_past_actual(observations.trace, evaluator.case_count, 1)
        earliest = get_past_actual(observations.trace, evaluator.case_count, 2)
        actual = max(min(previous, earliest), min(max(previous, earliest), actual))
        estimators.head_start, estimators.start_time = (
            max(evaluator.case_count - 1, trained_count),
            time,
        )
    estimators.count += 1
    has_caught_up = (
        estimators.count >= CATCH_UP_CASES
        and not 0 < time - estimators.start_time < CATCH_UP_SECONDS
    )
    if has_caught_up or estimators.count // 4 >= estimators.head_start:
        estimators.head_start = 0
    if evaluator.classify:
        estimators.ballot, seasonal.unit = add_vote(estimators.ballot, actual), 1.0
    else:
        update_median(estimators.median, actual)
        update_level(estimators.level, actual)
        for index in range(len(SMOOTHING_FACTORS)):
            update_line(estimators.lines[index], actual, estimators.count, SMOOTHING_FACTORS[index])
        if estimators.count == ORIGIN_CASES:
            seasonal.origin = estimators.median.value
            scale = estimators.median.scale or abs(seasonal.origin) or 1.0
            seasonal.unit = 2.0 ** math.floor(math.log2(scale))  # Dividing by it is exact.
    if seasonal.unit > 0.0:
        max_error = MAX_REGRET * evaluator.best.mean_change
        update_seasonal(evaluator, observations, actual, time, max_error)


@jit_kernel
def sync_period(evaluator: Record, observations: Record) -> None:
    """If `observations` have another period, forget the errors that `evaluator` has of the last."""
    best = evaluator.best
    if best.period != observations.rules.seasonal.period:
        best.period = observations.rules.seasonal.period
        best.regrets[FIRST_SEASONAL_RULE + LAST_PERIOD] = 0.0
        best.regrets[FIRST_SEASONAL_RULE + PERIOD_BIN] = 0.0
