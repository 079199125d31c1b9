"""The points at which input selection enters the prequential step."""

import math
from typing import Final

from engine.evaluation.metrics import CHALLENGER, MODEL, NO_CHANGE
from engine.execution.inputs import read_candidate
from engine.features.exogenous import FEATURES_PER_SLOT
from engine.features.input_selection import (
    encode_class,
    open_probe,
    probe_candidate,
    propose_swap,
    score_probe,
)
from engine.jit.decorators import Floats, Record, jit_kernel
from engine.jit.state_accessor import State
from engine.models.least_squares import MAX_FEATURES
from engine.models.regressor_features import TARGET_FEATURES

LINEAR_SLOTS: Final = (MAX_FEATURES - TARGET_FEATURES) // FEATURES_PER_SLOT
"""The leading slots, whose features all reach the linear model."""


@jit_kernel
def probe_candidates(state: State, index: int, binding: Record, row: Floats) -> None:
    """Store with forecast `index` of `state` the candidates that `binding` finds in `row`."""
    probe, candidates = state.pending_probes[index], state.candidates
    open_probe(probe, len(candidates), state.evaluator.case_count)
    for offset in range(probe.length):
        value = read_candidate(binding, row, probe.start + offset)
        probe_candidate(probe, offset, candidates[probe.start + offset], value)


@jit_kernel
def review_candidates(state: State, index: int, actual: float, cursor: Record) -> None:
    """Score the probe of forecast `index` of `state` against `actual`. Put any swap in `cursor`."""
    plan, forecast = state.core.plan, state.pending_forecasts[index]
    prediction = forecast.predictions[CHALLENGER if plan.judge else MODEL]
    last_value = forecast.predictions[NO_CHANGE]
    if not forecast.is_issued or math.isnan(prediction) or math.isnan(last_value):
        return
    selection, candidates = state.selection[0], state.candidates
    if plan.classify:
        counts = len(candidates), state.pending_probabilities.shape[1]
        actual = encode_class(selection, *counts, int(actual))
        prediction = encode_class(selection, *counts, int(prediction))
        last_value = encode_class(selection, *counts, int(last_value))
    probe = state.pending_probes[index]
    if score_probe(selection, candidates, probe, actual - prediction, actual - last_value):
        linear_count = LINEAR_SLOTS if len(state.covariance) else 0
        cursor.candidate, cursor.slot, cursor.spare_slot = propose_swap(
            candidates, state.input_map.candidate_indices, linear_count, plan.horizon
        )
