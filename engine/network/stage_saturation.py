"""Saturated and dead units of a front end, by the rules of `engine.network.saturation`.

A filter's slope is 1 in a case in which it is active at any position. A cell's is that of its last
output by its state.
"""

from engine.jit.decorators import Floats, Record, jit_kernel
from engine.network.conv import POOL_COUNT, POSITION_COUNT
from engine.network.front_end import CONV, LSTM, STAGE_COUNT, initialize_stage_unit
from engine.network.lstm import compute_cell_slope
from engine.network.mlp import ACTIVATION, Network
from engine.network.saturation import (
    WINDOW_SIZE,
    count_reinitialization,
    disconnect_input,
    inspect_unit,
)
from engine.network.sequences import WINDOW_LENGTH, get_step_units


@jit_kernel
def accumulate_stage_slopes(front_end: Record, signals: Floats) -> None:
    """Add to `front_end` the slopes of its last forward pass, which is in `signals`."""
    plan, activations = front_end.plan, signals[ACTIVATION]
    conv, lstm = plan.stages[CONV], plan.stages[LSTM]
    for unit in range(conv.width):
        for position in range(POSITION_COUNT):
            if get_step_units(activations, conv, position)[unit] > 0:
                front_end.monitors[CONV].slope_sums[unit] += 1
                break
    last_step = (POSITION_COUNT if conv.width else WINDOW_LENGTH) - 1
    for unit in range(plan.unit_counts[LSTM]):
        slope = compute_cell_slope(activations, lstm, last_step, unit)
        front_end.monitors[LSTM].slope_sums[unit] += slope


@jit_kernel
def inspect_stages(front_end: Record, monitor: Record, network: Network) -> bool:
    """End a window of `monitor`: measure the saturation of `front_end`, and replace dead units.

    Return whether any weights in `network` were reinitialized.
    """
    plan, layer = front_end.plan, network.layers[0]
    column, previous_count = 1 + layer.fan_in - plan.output_count, monitor.reinitialization_count
    for stage_index in range(STAGE_COUNT):
        stage, unit_count = front_end.monitors[stage_index], plan.unit_counts[stage_index]
        output_count = POOL_COUNT if stage_index == CONV else 1
        stage.saturation = stage.dead_count = 0
        for index in range(unit_count):
            unit = stage.units[index]
            inspect_unit(monitor, unit, stage.slope_sums[index] / WINDOW_SIZE)
            stage.slope_sums[index] = 0
            stage.saturation += (unit.saturated_windows > 0) / unit_count
            if unit.is_dead:
                stage.dead_count += 1
                initialize_stage_unit(front_end, network, stage_index, index)
                count_reinitialization(monitor, unit)
                for dead in range(column, column + output_count):
                    disconnect_input(network, layer, dead, float(network.signals[ACTIVATION, dead]))
            column += output_count
    return bool(monitor.reinitialization_count > previous_count)
