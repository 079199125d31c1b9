"""The plateau scheduler: checkpoint the best weights, undo regressions, and boost the rate."""

from typing import Final

from engine.jit.arithmetic import copy_array
from engine.jit.decorators import Record, define_record, jit_kernel
from engine.network.mlp import LAST_GOOD, WEIGHTS, Network
from engine.network.optimizers import restore_weights

RATE_DECAY: Final = 0.7
MAX_RATE_REDUCTION: Final = 30.0
REGRESSION_RATIO: Final = 1.25
"""Restore the best weights at this multiple of the best loss. Smaller increases are noise."""
PROGRESS_RATIO: Final = 0.995
"""A plateau ends when the loss falls below this fraction of `reference_loss`."""
BOOST_FACTOR: Final = 5.0
MAX_BOOSTS: Final = 2

PLATEAU_SCHEDULER = define_record(
    plateau_epoch_limit="i8",  # epochs between boosts; 0 only checkpoints the best weights
    base_rate="f8",  # the learning rate without boosts or cuts
    best_loss="f8",
    best_epoch="i8",
    reference_loss="f8",
    epochs="i8",
    stale_epochs="i8",  # epochs since the last progress
    restore_count="i8",
    boost_count="i8",
)


@jit_kernel
def update_schedule(scheduler: Record, network: Network, buffer_index: int, loss: float) -> bool:
    """Update `scheduler` and the learning rate of `network` after one epoch.

    `loss` is the validation loss of the weights at `buffer_index`. Return False to stop training.
    """
    training = network.training
    if loss < scheduler.best_loss:
        scheduler.best_loss, scheduler.best_epoch = loss, scheduler.epochs
        copy_array(network.parameters[LAST_GOOD], network.parameters[buffer_index])
    if scheduler.plateau_epoch_limit == 0:
        return True
    if loss < PROGRESS_RATIO * scheduler.reference_loss:
        scheduler.reference_loss, scheduler.stale_epochs = loss, 0
        training.rate = min(training.rate / RATE_DECAY, scheduler.base_rate)
        return True

    scheduler.stale_epochs += 1
    if scheduler.stale_epochs == (MAX_BOOSTS + 1) * scheduler.plateau_epoch_limit:
        return False
    if scheduler.stale_epochs % scheduler.plateau_epoch_limit == 0:
        # Reset the optimizer's moments and raise the rate, to leave the current local minimum.
        restore_weights(network, WEIGHTS)
        training.rate = BOOST_FACTOR * scheduler.base_rate
        scheduler.boost_count += 1
    elif training.rate > scheduler.base_rate:
        training.rate = max(
            training.rate / BOOST_FACTOR ** (1 / scheduler.plateau_epoch_limit), scheduler.base_rate
        )
    elif not loss < REGRESSION_RATIO * scheduler.best_loss:
        restore_weights(network, LAST_GOOD)
        training.rate = max(training.rate * RATE_DECAY, scheduler.base_rate / MAX_RATE_REDUCTION)
        scheduler.restore_count += 1
    return True
