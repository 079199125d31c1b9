"""Exponential weights with forgetting over several predictions of the change."""

import math
from typing import Final

from engine.jit.arithmetic import compute_ewma_weight
from engine.jit.decorators import Floats, Record, define_record, jit_kernel, jit_leaf

EXPERTS: Final = ("gate", "linear", "network", "no_change")
"""Each of the first three corrects the one before it."""
GATE_EXPERT, LINEAR_EXPERT, NETWORK_EXPERT, NO_CHANGE_EXPERT = range(len(EXPERTS))
EXPERT_COUNT: Final = len(EXPERTS)

LEARNING_RATE: Final = 0.2
REGRET_DECAY: Final = 0.999
SCALE_RATE: Final = 0.002
INITIAL_REGRETS: Final = (0.0, 0.0, 1.0, 2.0)
MAX_REGRET: Final = 40.0
"""Lets an expert regain weight soon after it improves, however large its past errors."""

EXPERT_WEIGHTS = define_record(
    count="i8", mean_error="f8", regrets=("f8", EXPERT_COUNT), weights=("f8", EXPERT_COUNT)
)


@jit_leaf
def combine_experts(experts: Record, predictions: Floats) -> float:
    """Return the mean of `predictions` under the weights in `experts`."""
    if experts.count == 0:
        return float(predictions[GATE_EXPERT])
    total = 0.0
    for expert in range(NO_CHANGE_EXPERT):
        total += experts.weights[expert] * predictions[expert]
    return total


@jit_kernel
def update_expert_weights(
    experts: Record, context: Record, change: float, mask: int, overlap: int
) -> None:
    """Update `experts` with the error of each prediction in `context` against `change`.

    `mask` has a bit for each enabled expert. The more forecasts `overlap`, the lower the rate.
    """
    regrets, weights, predictions = experts.regrets, experts.weights, context.expert_predictions
    # Errors count in the target's units, as in the score, so a low-variance period counts little.
    error = context.unit * min(abs(change - combine_experts(experts, predictions)) + 0.01, 100.0)
    if experts.count == 0:
        for expert in range(EXPERT_COUNT):
            regrets[expert] = INITIAL_REGRETS[expert]
    experts.count += 1
    rate = compute_ewma_weight(experts.count, SCALE_RATE)
    mean_error = experts.mean_error + rate * (error - experts.mean_error)
    experts.mean_error = min(mean_error, 100 * context.unit)
    root = math.sqrt(overlap)
    rate = LEARNING_RATE * context.unit / (experts.mean_error * root * math.sqrt(root))
    min_regret = math.inf
    for expert in range(EXPERT_COUNT):
        prediction = predictions[expert] if expert < NO_CHANGE_EXPERT else 0.0
        regret = abs(change - prediction) - abs(change)
        regrets[expert] = REGRET_DECAY * regrets[expert] + rate * regret
        if mask >> expert & 1:
            min_regret = min(min_regret, regrets[expert])
    total = 0.0
    for expert in range(EXPERT_COUNT):
        regret = min(regrets[expert] - min_regret, MAX_REGRET)
        regrets[expert] = regret if abs(regret) > 1e-30 else 0.0
        # This is close to exp(-regret), is several times faster, and ends at exactly 0.
        weight = (1 - max(regret, 0.0) / MAX_REGRET) ** 32
        weights[expert] = weight if mask >> expert & 1 and weight > 1e-30 else 0.0
        total += weights[expert]
    for expert in range(EXPERT_COUNT):
        weights[expert] /= total
