from itertools import pairwise

import numpy as np
import pytest

from engine.network import mlp as net
from engine.network.optimizers import apply_gradient


def accumulate_gradient(network, inputs, targets):
    net.forward_pass(network, net.WEIGHTS, inputs)
    outputs = network.signals[net.ACTIVATION, network.layers[-1]["first_node"] :]
    net.backward_pass(network, outputs[: len(targets)] - targets)


def build_network(shape, hidden=net.SIGMOID, output=net.LINEAR, **training):
    network = net.build_network(shape, hidden, output)
    for name, value in ({"delta_clip": 1e9, "step_clip": 1e9} | training).items():
        network.training[name] = value
    return network


def get_matrices(network, buffer_index):
    return [
        net.get_weight_matrices(network.parameters[buffer_index], layer) for layer in network.layers
    ]


def compute_reference_loss(weights, kinds, inputs, targets):
    signal = inputs.astype(float)
    for matrix, kind in zip(weights, kinds, strict=True):
        signal = matrix @ np.r_[0.5, signal]
        if kind != net.LINEAR:
            signal = np.maximum(signal, 0) if kind == net.RELU else 1 / (1 + np.exp(-signal))
    return 0.5 * np.sum((signal - targets) ** 2)


@pytest.mark.parametrize("shape", [(4, 1), (5, 7, 1), (9, 8, 3, 2)])
@pytest.mark.parametrize("hidden", [net.SIGMOID, net.RELU])
@pytest.mark.parametrize("output", [net.LINEAR, net.SIGMOID])
def test_gradients_match_finite_differences(shape, hidden, output):
    random = np.random.default_rng(1)
    network = build_network(shape, hidden, output)
    for matrix in get_matrices(network, net.WEIGHTS):
        matrix[:] = random.normal(0.2, 0.6, matrix.shape)
    inputs, targets = (random.normal(size=size).astype("f4") for size in (shape[0], shape[-1]))
    accumulate_gradient(network, inputs, targets)

    weights = [matrix.astype(float) for matrix in get_matrices(network, net.WEIGHTS)]
    for matrix, gradient in zip(weights, get_matrices(network, net.GRADIENT), strict=True):
        numeric = np.zeros_like(matrix)
        for index in np.ndindex(matrix.shape):
            for step in (1e-6, -1e-6):
                matrix[index] += step
                loss = compute_reference_loss(
                    weights, network.layers["activation"], inputs, targets
                )
                numeric[index] += loss / (2 * step)
                matrix[index] -= step
        assert np.abs(numeric).max() > 1e-4
        np.testing.assert_allclose(gradient, numeric, rtol=1e-3, atol=1e-5)


def test_weights_start_within_the_glorot_limit_and_biases_at_zero():
    shape = (40, 30, 20)
    network = build_network(shape)
    net.initialize_weights(network, 2)
    for matrix, sizes in zip(get_matrices(network, net.WEIGHTS), pairwise(shape), strict=True):
        limit = np.sqrt(6 / sum(sizes))
        assert not matrix[:, 0].any()
        assert 0.95 * limit < np.abs(matrix).max() <= limit
        assert matrix[:, 1:].std() == pytest.approx(limit / np.sqrt(3), rel=0.06)


def apply_gradients(gradients, start=0.0, **training):
    network = build_network((7, 1), **training)
    network.parameters[net.WEIGHTS] = start
    for gradient in gradients:
        network.parameters[net.GRADIENT] = gradient
        network.training["gathered"] = 1
        apply_gradient(network)
    return network.parameters[net.WEIGHTS]


GRADIENTS = np.random.default_rng(0).normal(0.5, 1, (50, 8))
ADAM = {"adam": True, "rate": 0.01, "momentum": 0.9}


@pytest.mark.parametrize("scale", [1e-1, 1e-2, 1e-3, 1e-4, 1e-5])
def test_adams_step_does_not_depend_on_the_gradients_scale(scale):
    np.testing.assert_allclose(
        apply_gradients(scale * GRADIENTS, **ADAM), apply_gradients(GRADIENTS, **ADAM), rtol=0.01
    )


def test_adam_follows_its_paper():
    weights = first = second = 0.0
    for count, gradient in enumerate(GRADIENTS, 1):
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        weights -= 0.01 * first / (1 - 0.9**count) / np.sqrt(second / (1 - 0.999**count))
    np.testing.assert_allclose(apply_gradients(GRADIENTS, **ADAM), weights, rtol=1e-3)


def test_decay_is_not_rescaled_by_adam():
    decayed = apply_gradients(np.zeros((100, 8)), start=1.0, decay=0.01, **ADAM)
    np.testing.assert_allclose(decayed, 0.99**100, rtol=1e-4)


@pytest.mark.parametrize("adam", [True, False])
def test_no_step_is_larger_than_the_clip(adam):
    moved = apply_gradients([np.full(8, 1e6)], adam=adam, rate=10.0, step_clip=0.25)
    np.testing.assert_array_equal(moved, -0.25)
