"""The window of recent features that a model's front end reads.

Row 0 of `state.windows` is the current window. Row `1 + index` is that of the pending forecast
`index`, so that training sees what the forecast saw. Without a front end, nothing here runs.
"""

from typing import Final

from engine.jit.arithmetic import copy_array, fill_array
from engine.jit.decorators import jit_kernel
from engine.jit.state_accessor import State
from engine.network.front_end import (
    STAGE_COUNT,
    backward_front_end,
    forward_front_end,
    initialize_stage_unit,
)
from engine.network.mlp import initialize_weights
from engine.network.optimizers import apply_gradient, apply_layer_steps
from engine.network.stage_saturation import accumulate_stage_slopes

WINDOW_GAIN: Final = 3.0
"""Features are scaled for a dense layer. At that scale, an LSTM's gates are nearly linear."""


@jit_kernel
def advance_window(state: State) -> None:
    """Add a step of zeros to the window of `state`. Call it once before each forecast."""
    window, channel_count = state.windows[0], state.front_end[0].plan.channel_count
    copy_array(window, window[channel_count:])
    fill_array(window[len(window) - channel_count :], 0.0)


@jit_kernel
def store_window(state: State, index: int) -> None:
    """Complete the window of `state` with the features of forecast `index`, and store it there."""
    front_end, features = state.front_end[0], state.pending_features[index]
    plan, window = front_end.plan, state.windows[0]
    newest = window[len(window) - plan.channel_count :]
    for channel in range(plan.channel_count):
        newest[channel] = WINDOW_GAIN * features[plan.columns[channel]]
    copy_array(state.windows[1 + index], window)
    if not front_end.is_initialized:
        for stage_index in range(STAGE_COUNT):
            for unit in range(plan.unit_counts[stage_index]):
                initialize_stage_unit(front_end, state.network, stage_index, unit)
        initialize_weights(state.network, 0)  # so that a rollback keeps the new weights
        front_end.is_initialized = True


@jit_kernel
def run_front_end(state: State, index: int) -> None:
    """Run the front end of `state` on the window of forecast `index`."""
    window = state.windows[1 + index]
    forward_front_end(state.front_end[0], state.network, state.front_end_signals, window)


@jit_kernel
def train_front_end(state: State) -> None:
    """After the network's `backward_pass`, take one step for it and the front end of `state`."""
    front_end, network, signals = state.front_end[0], state.network, state.front_end_signals
    backward_front_end(front_end, network, signals)
    apply_gradient(network)
    for stage_index in range(STAGE_COUNT):
        apply_layer_steps(network, front_end.plan.stages[stage_index], 1)
    accumulate_stage_slopes(front_end, signals)
