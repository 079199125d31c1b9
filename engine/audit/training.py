"""Multi-epoch training with the daemon's forward pass, backward pass and optimizer."""

from typing import Final, NamedTuple

import numpy as np

from engine.audit.capacity import Shape
from engine.audit.normalization import normalize_inputs, update_statistics
from engine.audit.scheduler import update_schedule
from engine.jit.arithmetic import argmax, copy_array, fill_array, sample_uniform
from engine.jit.decorators import Floats, Integers, Record, Records, jit_entry_point, jit_kernel
from engine.network.mlp import (
    EMA_WEIGHTS,
    LAST_GOOD,
    WEIGHTS,
    Network,
    backward_pass,
    forward_pass,
    get_outputs,
    initialize_weights,
)
from engine.network.optimizers import apply_gradient

MIN_RECALL: Final = 0.1
MIN_CASES_FOR_RECALL: Final = 10
"""A class with fewer cases than this cannot show a recall of one in ten."""
IGNORED_CLASS_PENALTY: Final = 1e3
"""Added to the loss of weights that ignore a class, so that any other weights rank higher."""


class TrainingData(NamedTuple):
    """Scaled rows, with the indices of the training and validation sets."""

    inputs: Floats
    targets: Floats
    train: Integers
    validation: Integers
    shared_scale: bool
    remove_bias: bool = False
    """Whether validation subtracts the mean error from every error."""


class Workspace(NamedTuple):
    """Preallocated buffers for the compiled functions."""

    features: Floats
    errors: Floats
    offsets: Floats
    cases: Floats
    hits: Floats
    """Validation cases and correct predictions by class. Both are empty for regression."""


def allocate_workspace(shape: Shape, class_count: int) -> Workspace:
    """Return buffers for a network of `shape` with `class_count` classes (0 for regression)."""
    sizes = shape[0], shape[-1], shape[-1], class_count, class_count
    return Workspace(*(np.zeros(size, np.float32) for size in sizes))


@jit_entry_point
def train_network(
    network: Network,
    statistics: Records,
    scheduler: Record,
    data: TrainingData,
    workspace: Workspace,
    loss_curve: Floats,
) -> None:
    """Train `network` and its input `statistics` on `data` until `scheduler` stops it.

    The best weights are left in LAST_GOOD. `loss_curve` receives the validation loss before
    training and after each epoch, and its length limits the epochs. `workspace` is overwritten.
    """
    is_auto = network.training.adam
    buffer_index = EMA_WEIGHTS if is_auto else WEIGHTS
    # `auto` starts with a zero output layer, so its first checkpoint is a constant predictor.
    initialize_weights(network, len(network.layers) - is_auto)
    for epoch in range(len(loss_curve)):
        if epoch:
            if is_auto:
                shuffle_rows(data.train, network.training.random)
            # The statistics have seen every training row after the first epoch.
            run_epoch(network, statistics, data, workspace, is_auto and epoch == 1)
        scheduler.epochs = epoch
        loss = loss_curve[epoch] = compute_validation_loss(
            network, buffer_index, statistics, data, workspace
        )
        if is_auto and has_ignored_class(workspace):
            loss += IGNORED_CLASS_PENALTY
        if not update_schedule(scheduler, network, buffer_index, loss):
            break


@jit_entry_point
def score_best_weights(
    network: Network, statistics: Records, data: TrainingData, workspace: Workspace
) -> float:
    """Return the validation loss on `data` of the best weights of `network`.

    `statistics` normalizes the inputs, and `workspace` is overwritten.
    """
    return compute_validation_loss(network, LAST_GOOD, statistics, data, workspace)


@jit_entry_point
def predict_rows(
    network: Network, statistics: Records, inputs: Floats, features: Floats, outputs: Floats
) -> None:
    """Write the predictions of the best weights of `network` for `inputs` to `outputs`.

    `statistics` normalizes each row into the buffer `features`.
    """
    for row in range(len(inputs)):
        normalize_inputs(statistics, inputs[row], features)
        forward_pass(network, LAST_GOOD, features)
        copy_array(outputs[row], get_outputs(network))


@jit_kernel
def shuffle_rows(rows: Integers, random: Record) -> None:
    """Shuffle `rows` in place by Fisher-Yates, with 53 bits from `random` for each swap."""
    for last in range(len(rows) - 1, 0, -1):
        other = int(sample_uniform(random) * (last + 1))
        rows[last], rows[other] = rows[other], rows[last]


@jit_kernel
def run_epoch(
    network: Network,
    statistics: Records,
    data: TrainingData,
    workspace: Workspace,
    update_normalization: bool,
) -> None:
    """Train `network` once on each training row of `data`, using `workspace` as buffers.

    If `update_normalization`, each row also updates `statistics`.
    """
    outputs = get_outputs(network)
    for row in data.train:
        if update_normalization:
            update_statistics(statistics, data.inputs[row], data.shared_scale)
        normalize_inputs(statistics, data.inputs[row], workspace.features)
        forward_pass(network, WEIGHTS, workspace.features)
        for output in range(len(outputs)):
            workspace.errors[output] = outputs[output] - data.targets[row, output]
        backward_pass(network, workspace.errors)
        if network.training.gathered >= network.training.batch:
            apply_gradient(network)
    apply_gradient(network)  # the partial batch


@jit_kernel
def compute_validation_loss(
    network: Network,
    buffer_index: int,
    statistics: Records,
    data: TrainingData,
    workspace: Workspace,
) -> float:
    """Return the Huber loss on the validation rows of `data`, and count hits in `workspace`.

    The weights are those of `network` at `buffer_index`. `statistics` normalizes the inputs.
    """
    outputs, total = get_outputs(network), 0.0
    fill_array(workspace.cases, 0.0)
    fill_array(workspace.hits, 0.0)
    if data.remove_bias:
        _compute_mean_errors(network, buffer_index, statistics, data, workspace)
    for row in data.validation:
        normalize_inputs(statistics, data.inputs[row], workspace.features)
        forward_pass(network, buffer_index, workspace.features)
        for output in range(len(outputs)):
            error = abs(outputs[output] - data.targets[row, output] - workspace.offsets[output])
            clipped = min(error, network.training.delta_clip)
            total += clipped * (2 * error - clipped)
        if len(workspace.cases):
            label = decode_label(data.targets[row])
            workspace.cases[label] += 1
            workspace.hits[label] += decode_label(outputs) == label
    return total / len(data.validation)


@jit_kernel
def _compute_mean_errors(
    network: Network,
    buffer_index: int,
    statistics: Records,
    data: TrainingData,
    workspace: Workspace,
) -> None:
    """Write each output's mean validation error to `workspace.offsets`."""
    outputs = get_outputs(network)
    fill_array(workspace.offsets, 0.0)
    for row in data.validation:
        normalize_inputs(statistics, data.inputs[row], workspace.features)
        forward_pass(network, buffer_index, workspace.features)
        for output in range(len(outputs)):
            error = outputs[output] - data.targets[row, output]
            workspace.offsets[output] += error / len(data.validation)


@jit_kernel
def decode_label(outputs: Floats) -> int:
    """Return the class code of one row of `outputs`."""
    return int(outputs[0] > 0.5) if len(outputs) == 1 else argmax(outputs)


@jit_kernel
def has_ignored_class(workspace: Workspace) -> bool:
    """Return whether the counts in `workspace` give any class a recall below MIN_RECALL."""
    for label in range(len(workspace.cases)):
        cases = workspace.cases[label]
        if cases >= MIN_CASES_FOR_RECALL and workspace.hits[label] < MIN_RECALL * cases:
            return True
    return False
