"""The area under the ROC curve of a stream of class probabilities, in fixed memory."""

import math
from typing import Final

from engine.jit.decorators import Record, define_record, jit_kernel

BIN_COUNT: Final = 64
MAX_LOG_ODDS: Final = 10.0
"""Bins are equal in log-odds, which separates the small probabilities of a rare class."""

AUC: Final = define_record(positives=("f8", BIN_COUNT), negatives=("f8", BIN_COUNT))


@jit_kernel
def find_probability_bin(probability: float) -> int:
    """Return the index in [0, BIN_COUNT) of the bin of `probability`. NaN gives 0."""
    if not probability > 0.0:
        return 0
    if probability >= 1.0:
        return BIN_COUNT - 1
    position = (math.log(probability / (1.0 - probability)) / MAX_LOG_ODDS + 1.0) / 2.0
    return min(max(int(position * BIN_COUNT), 0), BIN_COUNT - 1)


@jit_kernel
def update_auc(auc: Record, probability: float, is_positive: bool) -> None:
    """Count one case with the predicted `probability` of the positive class. NaN is ignored."""
    if not math.isnan(probability):
        counts = auc.positives if is_positive else auc.negatives
        counts[find_probability_bin(probability)] += 1.0


@jit_kernel
def compute_auc(auc: Record) -> float:
    """Return the AUC of all cases, or NaN without both classes. One bin's pairs count as ties."""
    positive_count = negative_count = ordered_count = 0.0
    for index in range(BIN_COUNT):
        ordered_count += auc.positives[index] * (negative_count + 0.5 * auc.negatives[index])
        positive_count += auc.positives[index]
        negative_count += auc.negatives[index]
    pair_count = positive_count * negative_count
    return ordered_count / pair_count if pair_count else math.nan
