"""An anytime-valid test, by betting, of whether the model's absolute error is below a baseline's.

One e-process bets on the model and one on the baseline. With equal errors neither grows in
expectation, so the probability that one ever reaches `E_VALUE_THRESHOLD` is at most its reciprocal
(Ville's inequality; Choe and Ramdas, arXiv 2110.00115). Each is a mixture over bet fractions and
over start times, so that old evidence does not outweigh new evidence.
"""

import math
from typing import Final

import numpy as np

from engine.jit.arithmetic import compute_ewma_weight
from engine.jit.decorators import Record, define_record, jit_kernel, jit_leaf

E_VALUE_THRESHOLD: Final = 60.0
BET_FRACTIONS: Final = (0.6, 0.25, 0.12, 0.05, 0.02, 0.006)
"""Fractions of wealth, won or lost on an error difference of mean magnitude."""
PRIOR_WEIGHTS: Final = (0.05, 0.25, 0.4, 0.15, 0.1, 0.05)
"""Of each bet fraction. Most weight is on those that suit gains of 5% to 25%."""
_BETS, _PRIORS = np.array(BET_FRACTIONS), np.array(PRIOR_WEIGHTS)
MODERATE_BET: Final = BET_FRACTIONS.index(0.12)
MAX_RETURN: Final = 0.8
"""The largest fraction of wealth that one round can win or lose."""
RESERVED_WEIGHT: Final = 0.2
"""The prior weight of all start times after the first."""
MAX_E_VALUE: Final = E_VALUE_THRESHOLD * 1e4
"""Wealth above this is discarded, so that a verdict expires soon after its cause."""
WARM_UP: Final = 5
SCALE_WINDOW: Final = 500
MODEL_WINDOW: Final = 100_000
BASELINE_WINDOW: Final = 2_000
"""Rounds for which rare large errors are charged to a side. Longer for the model, on purpose."""
MAX_TIES: Final = 1_000
AUTOCOVARIANCE_WINDOW: Final = 2_000

E_PROCESS: Final = define_record(
    wealth=("f8", len(BET_FRACTIONS)),
    # Losses beyond MAX_RETURN, in the errors' units, and the total scale to amortize them over.
    excess_losses=("f8", len(BET_FRACTIONS)),
    excess_loss_squares=("f8", len(BET_FRACTIONS)),
    scale_sum="f8",
)
AUTOCOVARIANCE: Final = define_record(
    mean="f8",
    lag_sum="f8",
    variance="f8",
    covariance="f8",
    last_deviation="f8",
    lag_1_covariance="f8",
)
SEQUENTIAL_TEST: Final = define_record(
    verdict="i8",
    for_model=E_PROCESS,
    for_baseline=E_PROCESS,
    autocovariance=AUTOCOVARIANCE,
    round_count="i8",
    scale="f8",
    gain="f8",  # the baseline's error minus the model's, over the cases of the current round
    case_count="i8",
    tie_count="i8",
)


@jit_kernel
def update_sequential_test(
    test: Record, model_error: float, baseline_error: float, horizon: int
) -> int:
    """Add to `test` the absolute `model_error` and `baseline_error` of a case at this `horizon`.

    Return the verdict: 1 (better), 0 (undecided) or -1 (worse).
    """
    gain = baseline_error - model_error
    if abs(gain) > 1e-9 * baseline_error:
        test.gain += gain
        test.tie_count = 0
    elif baseline_error > 0.0:
        test.tie_count += 1
        if test.tie_count == MAX_TIES:  # The model has become the baseline.
            reset_verdict(test)
    # Forecasts less than a horizon apart have correlated errors, so they form one round.
    test.case_count += 1
    if test.case_count >= horizon:
        if test.gain != 0.0:
            _close_round(test, horizon > 1)
        test.gain = 0.0
        test.case_count = 0
    return int(test.verdict)


@jit_kernel
def _close_round(test: Record, is_overlapping: bool) -> None:
    gain, scale = test.gain, test.scale
    index = test.round_count - WARM_UP
    if index >= 0:
        excess = _update_autocovariance(
            test.autocovariance, gain / scale, index + 1, is_overlapping
        )
        margin = 1.0 + 25.0 / test.round_count  # A scale from few rounds may be far too small.
        terms = (scale * margin, _get_start_weight(index), excess, is_overlapping)
        better = _update_e_process(test.for_model, gain, 1 / MODEL_WINDOW, terms)
        worse = _update_e_process(test.for_baseline, -gain, 1 / BASELINE_WINDOW, terms)
        evidence = max(better, worse)
        if evidence >= E_VALUE_THRESHOLD and is_conclusive(test, evidence, is_overlapping):
            test.verdict = 1 if better > worse else -1
        elif (better if test.verdict == 1 else worse) < 1.0:
            test.verdict = 0
    test.round_count += 1
    magnitude = abs(gain) if index < 0 else min(abs(gain), 50.0 * scale)
    test.scale += (magnitude - scale) * compute_ewma_weight(test.round_count, 1 / SCALE_WINDOW)


@jit_leaf
def is_conclusive(test: Record, e_value: float, is_overlapping: bool) -> bool:
    """Compare `e_value` with the threshold to the power of 1 plus the autocorrelation in `test`.

    The penalty for autocorrelation applies only once that is measured, so an early streak is free.
    """
    if is_overlapping or e_value >= E_VALUE_THRESHOLD**2:
        return True
    state = test.autocovariance
    correlation = state.lag_1_covariance / state.variance if state.variance > 0.0 else 0.0
    return bool(e_value >= E_VALUE_THRESHOLD ** (1.0 + max(correlation, 0.0)))


@jit_kernel
def _get_start_weight(index: int) -> float:
    """Return the wealth added before round `index`. Its sum over all rounds is at most 1."""
    if index == 0:
        return 1.0 - RESERVED_WEIGHT
    time_constant = 300.0
    age = 1.0 + index / time_constant
    return RESERVED_WEIGHT / (2.0 * time_constant * age * math.sqrt(age))


@jit_kernel
def _update_autocovariance(state: Record, gain: float, count: int, is_overlapping: bool) -> float:
    """Return by how much the long-run variance of gains exceeds what the bets allow for.

    Autocorrelated gains would inflate the e-value unless this is subtracted.
    """
    rate = compute_ewma_weight(count, 1 / AUTOCOVARIANCE_WINDOW)
    gain = min(max(gain, -4.0), 4.0)
    state.mean += (gain - state.mean) * compute_ewma_weight(count, 1 / 200)
    deviation = gain - state.mean
    state.variance += (deviation * deviation - state.variance) * rate
    state.covariance += (deviation * state.lag_sum - state.covariance) * rate
    state.lag_sum = deviation + 0.9 * state.lag_sum
    product, state.last_deviation = deviation * state.last_deviation, deviation
    state.lag_1_covariance += (product - state.lag_1_covariance) * rate
    long_run = state.variance + 2.0 * state.covariance
    allowed = state.variance * (1.0 + 3.0 * math.sqrt(rate))  # with the estimate's own noise
    return float(max((long_run / 2.0 if is_overlapping else long_run) - allowed, 0.0))


@jit_leaf
def _update_e_process(
    process: Record, gain: float, forgetting: float, terms: tuple[float, float, float, bool]
) -> float:
    """Apply one round at every bet fraction, and return the e-value."""
    scale, start_weight, excess_variance, is_overlapping = terms
    process.scale_sum += scale - forgetting * process.scale_sum
    per_scale, per_scale_sum = 1.0 / scale, 1.0 / process.scale_sum
    for index in range(len(BET_FRACTIONS)):
        bet = _BETS[index]
        # Clipped losses would favor a side with rare large errors, so the clipped amount plus two
        # standard errors is charged as a penalty.
        clipped = max(-bet * gain - MAX_RETURN * scale, 1e-12 * scale)  # Subnormals are slow.
        losses = process.excess_losses[index] * (1.0 - forgetting) + clipped
        squares = process.excess_loss_squares[index] * (1.0 - forgetting) ** 2 + clipped * clipped
        process.excess_losses[index], process.excess_loss_squares[index] = losses, squares
        loss_penalty = (losses + 2.0 * math.sqrt(squares)) * per_scale_sum
        penalty = loss_penalty + bet * bet * excess_variance / 2
        factor = 1.0 + max(min(bet * gain * per_scale, MAX_RETURN) - penalty, -MAX_RETURN)
        # Only alternate rounds are independent: the root is the geometric mean of the two series.
        factor = math.sqrt(factor) if is_overlapping else factor
        process.wealth[index] = (process.wealth[index] + start_weight * _PRIORS[index]) * factor
    total = 0.0
    for index in range(len(BET_FRACTIONS)):
        total += process.wealth[index]
    if total > MAX_E_VALUE:
        factor = MAX_E_VALUE / total
        for index in range(len(BET_FRACTIONS)):
            process.wealth[index] *= factor
        # Move half the wealth of each larger bet fraction to the moderate one, so that a short
        # run of losses cannot erase the accumulated e-value.
        for index in range(MODERATE_BET):
            process.wealth[index] /= 2
            process.wealth[MODERATE_BET] += process.wealth[index]
    return total


@jit_kernel
def reset_verdict(test: Record) -> None:
    """Discard the verdict of `test` and its evidence."""
    test.verdict = 0
    for index in range(len(BET_FRACTIONS)):
        test.for_model.wealth[index] = test.for_baseline.wealth[index] = 0.0
