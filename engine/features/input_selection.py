"""Choosing which of more than `MAX_INPUTS` candidates get a slot, from past cases alone.

A rotating window of candidates is probed when a forecast is issued. When its actual value arrives,
three signals of each candidate are correlated with the residual, which shows what the model lacks,
and with the target's change, which shows what a slot is worth. The signals are its level, its
change, and its distance from its mean, for a target that responds to both extremes alike.
"""

import math
from typing import Final

from engine.jit.arithmetic import compute_ewma_weight
from engine.jit.decorators import Integers, Record, Records, define_record, jit_kernel, jit_leaf
from engine.limits import SMALLEST

MAX_PROBED: Final = 64
REVIEW_INTERVAL: Final = 32
"""Cases between rotations of the window, and between chances of a swap."""
AVERAGE_RATE: Final = 0.02
SATURATION_MULTIPLE: Final = 4.0
"""A value saturates at about this multiple of its mean magnitude, so a spike is one vote."""
MEAN_MAGNITUDE: Final = 0.18
"""Of a value after that saturation."""
EVIDENCE_DECAY_RATE: Final = 0.1
CREDIT_DECAY: Final = 0.995
"""Both apply at each review."""
MIN_SCORE: Final = 16.0
"""Four standard errors, squared."""
REPLACEMENT_MARGIN: Final = 2.0
SPLIT_INTERVAL: Final = 128
"""Probes of a candidate between changes of the split that turns classes into a number."""

CORRELATION = define_record(total="f8", square_total="f8")
SIGNAL_COUNT: Final = 3
SCALE = define_record(scale="f8")
CANDIDATE = define_record(
    count="i8",
    last_value="f8",
    mean="f8",
    level=SCALE,
    change=SCALE,
    with_residual=(CORRELATION, SIGNAL_COUNT),
    with_target=(CORRELATION, SIGNAL_COUNT),
    credit="f8",  # the score that won its slot, since the residual no longer shows it
)
# With `scale` first, numba would take it for a subtype of SCALE, and warn.
RESPONSE = define_record(mean="f8", scale="f8")
SELECTION = define_record(scored_count="i8", residual=RESPONSE, target=RESPONSE)
PROBE = define_record(
    start="i8", length="i8", levels=("f4", MAX_PROBED), changes=("f4", MAX_PROBED)
)
"""A window of candidates as they were when a forecast was issued."""


@jit_kernel
def open_probe(probe: Record, candidate_count: int, case_count: int) -> None:
    """Set `probe` to the window of `candidate_count` that is due after `case_count` cases."""
    window_count = _count_windows(candidate_count)
    window = case_count // REVIEW_INTERVAL % window_count
    probe.start = window * candidate_count // window_count
    probe.length = (window + 1) * candidate_count // window_count - probe.start


@jit_leaf
def probe_candidate(probe: Record, offset: int, candidate: Record, value: float) -> None:
    """Add `value`, which may be NaN, to `candidate`, and store it at `offset` in `probe`."""
    probe.levels[offset] = probe.changes[offset] = 0.0
    if math.isnan(value):
        return
    if candidate.count:
        rate = compute_ewma_weight(candidate.count, AVERAGE_RATE)
        level = value - candidate.mean
        probe.levels[offset] = _normalize_value(candidate.level, level, rate)
        change = value - candidate.last_value
        probe.changes[offset] = _normalize_value(candidate.change, change, rate)
        mean = candidate.mean + rate * level
        candidate.mean = mean if abs(mean) >= SMALLEST else 0.0
    else:
        candidate.mean = value
    candidate.count += 1
    candidate.last_value = value


@jit_kernel
def encode_class(selection: Record, candidate_count: int, class_count: int, code: int) -> float:
    """Return 0 or 1 for the class `code`, by the current split of `class_count` classes.

    Codes have no order, and any one split can hide a dependence, so `selection` cycles through
    the parities of the subsets of a code's bits. More of `candidate_count` slow the cycle.
    """
    mask_count = 1
    while mask_count < class_count - 1:
        mask_count = 2 * mask_count + 1
    period = SPLIT_INTERVAL * _count_windows(candidate_count)
    bits, parity = code & (1 + selection.scored_count // period % mask_count), 0
    while bits:
        bits, parity = bits >> 1, parity ^ bits & 1
    return float(parity)


@jit_kernel
def score_probe(
    selection: Record, candidates: Records, probe: Record, residual: float, target_change: float
) -> bool:
    """Correlate the `candidates` in `probe` with its case's `residual` and `target_change`.

    Return whether `selection` is due for `propose_swap`.
    """
    selection.scored_count += 1
    rate = compute_ewma_weight(selection.scored_count, AVERAGE_RATE)
    residual = _center_response(selection.residual, residual, rate)
    target_change = _center_response(selection.target, target_change, rate)
    window = candidates[probe.start :][: min(probe.length, MAX_PROBED)]
    for offset in range(len(window)):
        candidate, level = window[offset], probe.levels[offset]
        distance = abs(level) - MEAN_MAGNITUDE if level else 0.0
        _update_signal(candidate, 0, level, residual, target_change)
        _update_signal(candidate, 1, probe.changes[offset], residual, target_change)
        _update_signal(candidate, 2, distance, residual, target_change)
    return bool(selection.scored_count % REVIEW_INTERVAL == 0)


@jit_kernel
def propose_swap(
    candidates: Records, selected: Integers, linear_count: int, horizon: int
) -> tuple[int, int, int]:
    """Review `candidates`, of which each slot holds the one that `selected` gives.

    The first `linear_count` slots also reach the linear model, so they are filled first. Errors
    overlap at a longer `horizon`, which therefore needs more evidence.
    Return a candidate or -1, its new slot, and the slot to which that one's input moves or -1.
    """
    overlap = math.sqrt(max(horizon, 1))
    decay = 1 - EVIDENCE_DECAY_RATE / (overlap * _count_windows(len(candidates)))
    best, best_slot, best_score = -1, -1, MIN_SCORE * overlap
    for index in range(len(candidates)):
        candidate = candidates[index]
        candidate.credit = candidate.credit * CREDIT_DECAY if candidate.credit > 1 else 0.0
        _decay_correlations(candidate.with_residual, decay)
        _decay_correlations(candidate.with_target, decay)
        score = _compute_score(candidate.with_residual)
        if score > best_score:
            slot = _find_slot(selected, index)
            if slot < 0 or 0 < linear_count <= slot:
                best, best_slot, best_score = index, slot, score
    if best < 0:
        return -1, -1, -1
    slot, usefulness = _find_least_useful(candidates, selected, 0, linear_count)
    spare, spare_usefulness = _find_least_useful(candidates, selected, linear_count, len(selected))
    if best_score > REPLACEMENT_MARGIN * usefulness:
        is_kept = usefulness > max(spare_usefulness, MIN_SCORE)
        spare = best_slot if best_slot >= 0 else spare if is_kept else -1
    elif best_slot < 0 and best_score > REPLACEMENT_MARGIN * spare_usefulness:
        slot, spare = spare, -1
    else:
        return -1, -1, -1
    candidates[best].credit = best_score
    for candidate in candidates:  # The new input may explain what the others would have.
        _decay_correlations(candidate.with_residual, 0.0)
    return best, slot, spare


@jit_kernel
def _count_windows(candidate_count: int) -> int:
    return (candidate_count + MAX_PROBED - 1) // MAX_PROBED


@jit_leaf
def _normalize_value(signal: Record, value: float, rate: float) -> float:
    """Map `value` into (-1, 1) by the scale of `signal`, which stays positive."""
    signal.scale += rate * (abs(value) + SMALLEST - signal.scale)
    return float(value / (abs(value) + SATURATION_MULTIPLE * signal.scale))


@jit_kernel
def _center_response(response: Record, value: float, rate: float) -> float:
    centered: float = _normalize_value(response, value, rate) - response.mean
    response.mean += rate * (centered + SMALLEST)  # which keeps it from becoming subnormal
    return centered


@jit_leaf
def _update_signal(
    candidate: Record, signal: int, value: float, residual: float, target_change: float
) -> None:
    _add_product(candidate.with_residual[signal], value * residual)
    _add_product(candidate.with_target[signal], value * target_change)


@jit_leaf
def _add_product(correlation: Record, product: float) -> None:
    correlation.total += product
    correlation.square_total += product * product


@jit_leaf
def _decay_correlations(correlations: Records, decay: float) -> None:
    for signal in range(SIGNAL_COUNT):
        correlation = correlations[signal]
        factor = decay if correlation.square_total > 1e-30 else 0.0
        correlation.total *= factor
        correlation.square_total *= factor


@jit_leaf
def _compute_score(correlations: Records) -> float:
    """Return the largest squared z statistic of `correlations`. For noise, each is about 1."""
    score = 0.0
    for signal in range(SIGNAL_COUNT):
        correlation = correlations[signal]
        score = max(score, correlation.total**2 / (correlation.square_total + 1e-6))
    return score


@jit_kernel
def _find_slot(selected: Integers, candidate_index: int) -> int:
    for slot in range(len(selected)):
        if selected[slot] == candidate_index:
            return slot
    return -1


@jit_kernel
def _find_least_useful(
    candidates: Records, selected: Integers, start: int, end: int
) -> tuple[int, float]:
    least_slot, least = -1, math.inf
    for slot in range(start, end):
        candidate = candidates[selected[slot]]
        score = _compute_score(candidate.with_target)
        if max(score, candidate.credit) < least:
            least_slot, least = slot, max(score, candidate.credit)
    return least_slot, least
