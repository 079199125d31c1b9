"""The state and the training steps that all kinds of model share."""

from engine.features.scaling import BOUNDS
from engine.jit.decorators import Floats, define_record, jit_inline, jit_kernel, jit_leaf
from engine.jit.state_accessor import State
from engine.limits import MAX_CLASSES
from engine.models.window import run_front_end, store_window, train_front_end
from engine.network.factored_optimizer import apply_factored_step
from engine.network.mlp import (
    WEIGHTS,
    backward_pass,
    forward_pass,
    get_outputs,
    initialize_weights,
    is_factored,
    propagate_errors,
)
from engine.network.optimizers import apply_gradient
from engine.network.saturation import NETWORK_MONITOR, REINITIALIZED, monitor_network
from engine.network.stage_saturation import inspect_stages

LEARNER = define_record(
    is_initialized="?",
    # While `is_cached`, the network's activations are those of the forecast `cached_index`.
    is_cached="?",
    cached_index="i8",
    shared_bounds=BOUNDS,
    monitor=NETWORK_MONITOR,
    output_errors=("f4", MAX_CLASSES),  # scratch: the loss's derivative by each output
)


@jit_kernel
def ensure_initialized(state: State, zero_last_layer: bool) -> None:
    """Initialize the weights of `state` at the first forecast, when its inputs are known.

    If `zero_last_layer`, the network's output starts at 0.
    """
    if not state.learner.is_initialized:
        initialize_weights(state.network, len(state.layers) - zero_last_layer)
        state.learner.is_initialized = True


@jit_leaf
def encode_window(state: State, index: int) -> None:
    """Run any front end of `state`. Call it once the features of forecast `index` are written."""
    if len(state.front_end):
        store_window(state, index)
        run_front_end(state, index)


@jit_kernel
def run_network(state: State, index: int) -> float:
    """Run the network of `state` on the features of forecast `index`. Return the first output."""
    state.learner.is_cached, state.learner.cached_index = True, index
    return forward_pass(state.network, WEIGHTS, state.pending_features[index])


@jit_kernel
def is_cached(state: State, index: int) -> bool:
    """Return whether `state` still holds the activations of forecast `index`."""
    return bool(state.learner.is_cached and state.learner.cached_index == index)


@jit_kernel
def restore_activations(state: State, index: int) -> float:
    """Like `run_network` on `state` and `index`, but skip the pass if its result is cached."""
    if is_cached(state, index):
        return float(get_outputs(state.network)[0])
    if len(state.front_end):
        run_front_end(state, index)
    return run_network(state, index)


@jit_inline
def get_output_errors(state: State) -> Floats:
    """Return the buffer of `state` for the loss's derivative by each output."""
    errors: Floats = state.learner.output_errors[: state.layers[-1].width]
    return errors


@jit_kernel
def update_network(state: State, loss: float, baseline_loss: float) -> int:
    """Backpropagate the output errors of `state`, and take one step.

    Pass `loss` and `baseline_loss` to `monitor_network`, and return its result.
    """
    network, monitor = state.network, state.learner.monitor
    state.learner.is_cached = False
    if is_factored(network):
        propagate_errors(network, get_output_errors(state))
        apply_factored_step(network)
    else:
        backward_pass(network, get_output_errors(state))
        if len(state.front_end):
            train_front_end(state)
        else:
            apply_gradient(network)
    action = monitor_network(monitor, state.units, network, loss, baseline_loss)
    ends_window = len(state.front_end) > 0 and monitor.case_count == 0
    if ends_window and inspect_stages(state.front_end[0], monitor, network):
        return action or REINITIALIZED
    return action
