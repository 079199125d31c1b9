"""Detecting that what the online learners know has stopped applying, and reinitializing in part.

An old model has a small learning rate and a confident linear model, so after a change of regime it
relearns more slowly than a new one.
"""

from typing import Final

from engine.jit.arithmetic import compute_ewma_weight
from engine.jit.decorators import Record, define_record, jit_kernel, jit_leaf
from engine.jit.state_accessor import State
from engine.models.least_squares import shrink_covariance_to_prior
from engine.network.mlp import WEIGHTS

LOST_GAIN: Final = 1
HIGHER_ERROR: Final = 2

MEAN_RATE: Final = 0.001
ERROR_RATE: Final = 0.002
MIN_SLACK: Final = 0.1
"""The slack of a CUSUM is half of its statistic's usual distance below 0, but at least this."""
MIN_THRESHOLD: Final = 4.0
THRESHOLD_MULTIPLE: Final = 10.0
"""Of a CUSUM's usual level, which is high on a feed whose errors or gains come in bursts."""
RETAINED_WEIGHT: Final = 0.5
HIGHER_ERROR_RESET: Final = 0.3
"""The fraction of the covariance that is reset. A higher error is often only more noise."""
RETAINED_GAIN: Final = 0.75
"""Less is expected of learners that have restarted, so that one change gives few restarts."""
RESTART_STEPS: Final = 700
"""Adam continues as after this many steps, at about four times its final learning rate."""
MIN_COUNT: Final = 500
"""Learners that have had fewer cases are still fast."""

CUSUM = define_record(mean="f8", excess="f8", mean_excess="f8")
REGIME_MONITOR = define_record(
    count="i8",
    gain=CUSUM,  # of the learners' error against the gate's
    level=CUSUM,  # of their error against `mean_error`
    mean_error="f8",  # in the target's units, since the last restart
    error_count="i8",
    restart_count="i8",
)


@jit_leaf
def detect_regime_change(
    regime: Record, error: float, gate_error: float, unit: float, overlap: int
) -> int:
    """Add the learners' absolute `error` and the `gate_error` of one case, in `unit`, to `regime`.

    Return LOST_GAIN, HIGHER_ERROR or 0. The errors of forecasts that `overlap` are correlated, so
    they count as one.
    """
    regime.count += 1
    regime.error_count += 1
    usual_error = min(regime.mean_error / unit, 100.0) if regime.error_count > 1 else error
    rate = compute_ewma_weight(regime.error_count, ERROR_RATE)
    regime.mean_error = unit * (usual_error + rate * (min(error, 10.0) - usual_error) + 1e-30)
    rate = compute_ewma_weight(regime.count, MEAN_RATE)
    has_lost_gain = _update_cusum(regime.gain, error, gate_error, rate, overlap)
    has_risen = _update_cusum(regime.level, error, usual_error, rate, overlap)
    if regime.count <= MIN_COUNT:
        return 0
    return LOST_GAIN if has_lost_gain else HIGHER_ERROR * has_risen


@jit_leaf
def _update_cusum(cusum: Record, error: float, reference: float, rate: float, overlap: int) -> bool:
    """Return whether `error` has lately been higher than usual, relative to `reference`."""
    value = (error - reference) / (error + reference + 0.3)
    cusum.mean += rate * (value - cusum.mean) + 1e-30  # never subnormal
    slack = max(MIN_SLACK, -0.5 * cusum.mean)
    cusum.excess = max(cusum.excess + value - cusum.mean - slack, 0.0)
    cusum.mean_excess += rate * (cusum.excess - cusum.mean_excess) + 1e-30
    return bool(cusum.excess > max(MIN_THRESHOLD * overlap, THRESHOLD_MULTIPLE * cusum.mean_excess))


@jit_kernel
def restart_learners(state: State, cause: int) -> None:
    """Speed up the linear model and the network of `state`, after the change `cause`.

    After LOST_GAIN, also shrink their output weights. The hidden layers stay, since their features
    mostly suit the new regime too.
    """
    regime, linear_weights = state.regressor.regime, state.regressor.linear.weights
    regime.level.excess = regime.error_count = 0
    regime.restart_count += 1
    state.training.moment_steps = min(state.training.moment_steps, RESTART_STEPS)
    shrink_covariance_to_prior(state.covariance, 1.0 if cause == LOST_GAIN else HIGHER_ERROR_RESET)
    if cause != LOST_GAIN:
        return
    regime.gain.excess, regime.gain.mean = 0.0, RETAINED_GAIN * regime.gain.mean
    for index in range(len(linear_weights)):
        linear_weights[index] *= RETAINED_WEIGHT
    if len(state.layers):
        layer, weights = state.layers[-1], state.parameters[WEIGHTS]
        for index in range(layer.first_weight, layer.first_weight + layer.stride):
            weights[index] *= RETAINED_WEIGHT
        state.learner.is_cached = False
