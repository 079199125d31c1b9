"""A challenger's scores, on the cases that both it and the champion predicted."""

import math
from typing import Final

from engine.comparison.corrected_test import CORRECTED_TEST, update_corrected_test
from engine.comparison.scores import PAIRED_SCORES, add_paired_errors
from engine.evaluation.error_moments import add_log_loss
from engine.jit.arithmetic import compute_ewma_weight
from engine.jit.decorators import Floats, Record, define_record, jit_kernel
from engine.limits import RECENT_WINDOW
from engine.monitoring.auc import AUC, update_auc

CHALLENGER: Final = define_record(
    scores=PAIRED_SCORES,
    missing_count="i8",  # cases that only the champion predicted
    brier="f8",
    auc=AUC,
    versus_champion=CORRECTED_TEST,
    versus_no_change=CORRECTED_TEST,
    is_verdict_changed="?",  # against the champion, until the caller clears it
)


@jit_kernel
def score_challenger(challenger: Record, board: Record, case: Record, values: Floats) -> bool:
    """Score `challenger` of the `SCOREBOARD` `board` on `case`. Return whether its verdict changed.

    `values` holds its prediction and, for a class, the probability of each class code.
    """
    if math.isnan(values[0]):
        challenger.missing_count += 1
        return False
    errors = add_paired_errors(challenger.scores, values[0], case, board.classify)
    if len(values) > 1 and not math.isnan(values[1]):
        _score_probabilities(challenger, values[1:], int(case.actual))
    error, champion_error, baseline_error = errors
    horizon, count = board.horizon, board.challenger_count
    update_corrected_test(challenger.versus_no_change, error, baseline_error, horizon, count)
    if update_corrected_test(challenger.versus_champion, error, champion_error, horizon, count):
        challenger.is_verdict_changed = True
    return bool(challenger.is_verdict_changed)


@jit_kernel
def _score_probabilities(challenger: Record, probabilities: Floats, actual: int) -> None:
    """A class that was first seen after the prediction has the probability NaN, which means 0."""
    squared_error = actual_probability = 0.0
    for code in range(len(probabilities)):
        probability = 0.0 if math.isnan(probabilities[code]) else probabilities[code]
        squared_error += (probability - (code == actual)) ** 2
        actual_probability += probability * (code == actual)
    moments = challenger.scores.moments
    add_log_loss(moments, actual_probability)
    rate = compute_ewma_weight(moments.log_loss_count, 1 / RECENT_WINDOW)
    challenger.brier += rate * (squared_error - challenger.brier)
    update_auc(challenger.auc, 1.0 - probabilities[0], actual != 0)
