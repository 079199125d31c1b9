"""The sequential test with a Bonferroni correction, for one of a family of comparisons."""

from typing import Final

from engine.evaluation.sequential_test import (
    E_VALUE_THRESHOLD,
    SEQUENTIAL_TEST,
    is_conclusive,
    reset_verdict,
    update_sequential_test,
)
from engine.jit.decorators import Record, define_record, jit_kernel

FAMILY_THRESHOLD: Final = 30.0
"""Some test of a family gives a false verdict of one sign with at most its reciprocal's chance."""
MAX_FAMILY_SIZE: Final = 300
"""The test's wealth is capped, so a larger correction could not always be overcome."""

CORRECTED_TEST: Final = define_record(test=SEQUENTIAL_TEST, is_positive="?", is_negative="?")


@jit_kernel
def update_corrected_test(
    state: Record, error: float, reference_error: float, horizon: int, family_size: int
) -> bool:
    """Test `error` against `reference_error` at this `horizon`, as one of `family_size` tests.

    Return whether the verdict changed. It is positive if `error` is the lower one.
    """
    test, previous = state.test, int(state.is_positive) - int(state.is_negative)
    verdict = update_sequential_test(test, error, reference_error, horizon)
    if verdict and verdict != previous:
        process, e_value = test.for_model if verdict > 0 else test.for_baseline, 0.0
        for wealth in process.wealth:
            e_value += wealth
        threshold = FAMILY_THRESHOLD * min(family_size, MAX_FAMILY_SIZE)
        e_value /= max(threshold / E_VALUE_THRESHOLD, 1.0)
        if e_value < E_VALUE_THRESHOLD or not is_conclusive(test, e_value, horizon > 1):
            verdict = 0
    state.is_positive, state.is_negative = verdict > 0, verdict < 0
    return verdict != previous


@jit_kernel
def reset_corrected_test(state: Record) -> None:
    """Discard the verdict of `state` and its evidence."""
    state.is_positive = state.is_negative = False
    reset_verdict(state.test)
