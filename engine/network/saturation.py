"""Detecting saturated and dead units, reinitializing them, and rolling back a divergence."""

from typing import Final

from engine.jit.arithmetic import copy_array, fill_array
from engine.jit.decorators import Record, Records, define_record, jit_kernel
from engine.limits import MAX_HIDDEN_LAYERS
from engine.network.mlp import (
    ACTIVATION,
    ACTIVATION_SUM,
    BIAS,
    LAST_GOOD,
    SIGMOID,
    SLOPE_SUM,
    WEIGHTS,
    Network,
    compute_activation_derivative,
    get_averaged_index,
    get_incoming_weights,
    get_layer_units,
    get_moment_indices,
    initialize_unit,
)
from engine.network.optimizers import restore_weights

# The results of `monitor_network`, other than 0.
REINITIALIZED: Final = 1
ROLLED_BACK: Final = 2

WINDOW_SIZE: Final = 100
"""Trained cases between inspections."""
SATURATION_THRESHOLD: Final = 0.02
"""A unit is saturated when its mean slope over a window is below this fraction of the maximum."""
DIVERGED_LOSS_RATIO: Final = 4.0
ACCEPTABLE_LOSS_RATIO: Final = 1.2
"""The network's loss over a window, as a multiple of no-change's."""
MAX_UNCHANGED_UPDATES: Final = 8

UNIT = define_record(slope="f4", saturated_windows="i4", reinitialization_count="i4", is_dead="?")

NETWORK_MONITOR = define_record(
    dead_window_threshold="i8",  # consecutive saturated windows; 0 disables reinitialization
    preserves_output="?",  # when it reinitializes a unit; also enables rollback
    unchanged_count="i8",  # consecutive cases with an unchanged target
    case_count="i8",
    loss="f8",
    baseline_loss="f8",
    saturation=("f8", MAX_HIDDEN_LAYERS),
    dead_counts=("i8", MAX_HIDDEN_LAYERS),
    reinitialization_count="i8",
    rollback_count="i8",
)


@jit_kernel
def should_skip_update(monitor: Record, is_loss_negligible: bool, baseline_loss: float) -> bool:
    """Return True if `is_loss_negligible` and `monitor` has seen a run of zero `baseline_loss`.

    Adam normalizes the tiny gradients of a constant target to full steps, which kill units.
    """
    monitor.unchanged_count = 0 if baseline_loss else monitor.unchanged_count + 1
    return bool(monitor.unchanged_count > MAX_UNCHANGED_UPDATES and is_loss_negligible)


@jit_kernel
def monitor_network(
    monitor: Record, units: Records, network: Network, loss: float, baseline_loss: float
) -> int:
    """Add the last activations of `network`, `loss` and `baseline_loss` to `monitor`.

    Every WINDOW_SIZE cases, roll back diverged weights or reinitialize the dead among `units`.
    Return ROLLED_BACK, REINITIALIZED or 0.
    """
    signals = network.signals
    for layer in network.layers[:-1]:
        activations = get_layer_units(signals[ACTIVATION], layer)
        slopes = get_layer_units(signals[SLOPE_SUM], layer)
        sums = get_layer_units(signals[ACTIVATION_SUM], layer)
        activation = layer.activation
        for unit in range(layer.width):
            slopes[unit] += compute_activation_derivative(activation, activations[unit])
            sums[unit] += activations[unit]
    monitor.loss += loss
    monitor.baseline_loss += baseline_loss
    monitor.case_count += 1
    if monitor.case_count < WINDOW_SIZE:
        return 0

    _measure_saturation(monitor, units, network)
    action, loss_limit = 0, DIVERGED_LOSS_RATIO * monitor.baseline_loss + 1.0
    if monitor.preserves_output and not monitor.loss <= loss_limit:
        restore_weights(network, LAST_GOOD)
        monitor.rollback_count += 1
        action = ROLLED_BACK
    elif _reinitialize_dead_units(monitor, units, network):
        action = REINITIALIZED
    if monitor.loss <= ACCEPTABLE_LOSS_RATIO * monitor.baseline_loss:
        copy_array(network.parameters[LAST_GOOD], network.parameters[get_averaged_index(network)])
    monitor.case_count = 0
    monitor.loss = monitor.baseline_loss = 0.0
    fill_array(signals[SLOPE_SUM], 0.0)
    fill_array(signals[ACTIVATION_SUM], 0.0)
    return action


@jit_kernel
def inspect_unit(monitor: Record, unit: Record, slope: float) -> None:
    """Record in `unit` its mean `slope` over a window, as a fraction of the maximum.

    `monitor` says how many saturated windows make it dead.
    """
    unit.slope = slope
    unit.saturated_windows = unit.saturated_windows + 1 if unit.slope < SATURATION_THRESHOLD else 0
    unit.is_dead = 0 < monitor.dead_window_threshold <= unit.saturated_windows


@jit_kernel
def count_reinitialization(monitor: Record, unit: Record) -> None:
    """Record in `monitor` and in `unit` that the unit has new weights."""
    unit.saturated_windows = 0
    unit.reinitialization_count += 1
    monitor.reinitialization_count += 1


@jit_kernel
def _measure_saturation(monitor: Record, units: Records, network: Network) -> None:
    """Runs before reinitialization, which would hide the saturation from the metrics."""
    offset = 0
    for layer_index in range(len(network.layers) - 1):
        layer = network.layers[layer_index]
        max_slope = 0.25 if layer.activation == SIGMOID else 1.0
        slopes = get_layer_units(network.signals[SLOPE_SUM], layer)
        saturated_count = dead_count = 0
        for index in range(layer.width):
            unit = units[offset + index]
            inspect_unit(monitor, unit, slopes[index] / (WINDOW_SIZE * max_slope))
            saturated_count += unit.saturated_windows > 0
            dead_count += unit.is_dead
        monitor.saturation[layer_index] = saturated_count / layer.width
        monitor.dead_counts[layer_index] = dead_count
        offset += layer.width


@jit_kernel
def _reinitialize_dead_units(monitor: Record, units: Records, network: Network) -> bool:
    previous_count, offset = monitor.reinitialization_count, 0
    for layer_index in range(len(network.layers) - 1):
        layer = network.layers[layer_index]
        for index in range(layer.width):
            unit = units[offset + index]
            if unit.is_dead:
                initialize_unit(network.parameters[WEIGHTS], layer, index, network.training.random)
                reset_optimizer_row(network, layer, index)
                if monitor.preserves_output:
                    mean = network.signals[ACTIVATION_SUM, layer.first_node + index] / WINDOW_SIZE
                    disconnect_input(network, network.layers[layer_index + 1], index + 1, mean)
                count_reinitialization(monitor, unit)
        offset += layer.width
    return bool(monitor.reinitialization_count > previous_count)


@jit_kernel
def reset_optimizer_row(network: Network, layer: Record, unit: int) -> None:
    """Clear the moments of `unit` in `layer` of `network`, and restart its EMA."""
    parameters = network.parameters
    copy_array(
        get_incoming_weights(parameters[get_averaged_index(network)], layer, unit),
        get_incoming_weights(parameters[WEIGHTS], layer, unit),
    )
    for buffer_index in get_moment_indices(network):
        fill_array(get_incoming_weights(parameters[buffer_index], layer, unit), 0.0)


@jit_kernel
def disconnect_input(network: Network, layer: Record, column: int, mean: float) -> None:
    """Zero the weights in `column` of `layer` in `network`, and move their effect to the biases.

    `mean` is the mean of that input. As in continual backpropagation (Dohare et al., 2024).
    """
    parameters = network.parameters
    for unit in range(layer.width):
        for buffer_index in (WEIGHTS, get_averaged_index(network)):
            row = get_incoming_weights(parameters[buffer_index], layer, unit)
            row[0] += row[column] * mean / BIAS
            row[column] = 0.0
        for buffer_index in get_moment_indices(network):
            get_incoming_weights(parameters[buffer_index], layer, unit)[column] = 0.0
