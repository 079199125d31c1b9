"""A head's linear readout of its trunk's hidden activations and input features."""

import math
from typing import Final

import numpy as np

from engine.jit.arithmetic import add_scaled, clip, clip_single, copy_array, dot_product
from engine.jit.decorators import Floats, Integers, Record, define_record, jit_kernel, jit_leaf
from engine.jit.pointers import allocate_scratch
from engine.network.mlp import ACTIVATION, BIAS, Network

# The offsets of the signals that a trunk shares. Signal 0 is the bias.
LEVEL_SIGNAL: Final = 1
HIDDEN_SIGNALS: Final = 2
INPUT_SIGNALS: Final = 18
SIGNAL_COUNT: Final = 48
HIDDEN_GAIN: Final = np.float32(0.5)
RESOLUTION: Final = 32
"""A pending forecast stores each signal in one byte, as this multiple."""
RATE: Final = 0.03
BOOST: Final = 5.0
BOOST_STEPS: Final = 500

READOUT = define_record(weights=("f4", SIGNAL_COUNT), update_count="i8")


@jit_kernel
def write_signals(signals: Floats, network: Network, level: float, inputs: Floats) -> None:
    """Write to `signals` the `level`, the last hidden layer of `network`, and some `inputs`."""
    signals[0], signals[LEVEL_SIGNAL] = BIAS, level
    if len(network.layers) > 1:
        layer = network.layers[-2]
        activations = network.signals[ACTIVATION, layer.first_node :]
        for unit in range(min(layer.width, INPUT_SIGNALS - HIDDEN_SIGNALS)):
            signals[HIDDEN_SIGNALS + unit] = HIDDEN_GAIN * activations[unit]
    copy_array(signals[INPUT_SIGNALS:], inputs[: SIGNAL_COUNT - INPUT_SIGNALS])


@jit_leaf
def run_readout(readout: Record, signals: Floats, stored_signals: Integers) -> float:
    """Return the output of `readout` for `signals`, and copy them to `stored_signals`."""
    for index in range(SIGNAL_COUNT):
        value = clip_single(np.float32(RESOLUTION) * signals[index], np.float32(127))
        stored_signals[index] = np.int32(np.rint(value))
    return dot_product(readout.weights, signals)


@jit_kernel
def train_readout(readout: Record, stored_signals: Integers, target: float, overlap: float) -> None:
    """Move the output of `readout` for `stored_signals` towards `target`, by normalized LMS.

    `target` is a multiple of its mean magnitude, and `overlap` divides the rate.
    """
    signals = allocate_scratch(SIGNAL_COUNT, np.float32)
    for index in range(SIGNAL_COUNT):
        signals[index] = np.float32(stored_signals[index]) * np.float32(1 / RESOLUTION)
    error = clip(target - dot_product(readout.weights, signals), 1.0)
    if not math.isnan(error):
        readout.update_count += 1
        rate = RATE / overlap * (1 + BOOST * BOOST_STEPS / (BOOST_STEPS + readout.update_count))
        add_scaled(readout.weights, signals, rate * error / (dot_product(signals, signals) + 1))
