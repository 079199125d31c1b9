"""The errors of a predictor, of the champion and of no-change, over one set of cases."""

from typing import Final

from engine.evaluation.error_moments import ERROR_MOMENTS, add_error
from engine.evaluation.metrics import compute_error
from engine.jit.arithmetic import compute_ewma_weight
from engine.jit.decorators import Record, define_record, jit_kernel
from engine.limits import RECENT_WINDOW

PAIRED_SCORES: Final = define_record(
    count="i8",
    error_sum="f8",
    champion_error_sum="f8",
    baseline_error_sum="f8",
    recent_error="f8",
    recent_champion_error="f8",
    moments=ERROR_MOMENTS,
)


@jit_kernel
def add_paired_errors(
    scores: Record, prediction: float, case: Record, classify: bool
) -> tuple[float, float, float]:
    """Add `prediction` of the `COMPARED_CASE` `case` to `scores`. It is a class if `classify`.

    Return its error, the champion's and no-change's.
    """
    error = compute_error(prediction, case.actual, classify)
    champion_error = compute_error(case.prediction, case.actual, classify)
    baseline_error = compute_error(case.baseline, case.actual, classify)
    scores.count += 1
    scores.error_sum += error
    scores.champion_error_sum += champion_error
    scores.baseline_error_sum += baseline_error
    rate = compute_ewma_weight(scores.count, 1 / RECENT_WINDOW)
    scores.recent_error += rate * (error - scores.recent_error)
    scores.recent_champion_error += rate * (champion_error - scores.recent_champion_error)
    if not classify:
        add_error(scores.moments, prediction, case.actual)
    return error, champion_error, baseline_error
