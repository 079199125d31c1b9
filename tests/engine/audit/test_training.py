from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from benchmarks import audit_files
from engine.audit.dataset import build_dataset
from engine.audit.fitting import TrainingConfig, create_trainer
from engine.audit.scheduler import PLATEAU_SCHEDULER, update_schedule
from engine.audit.splits import split_walk_forward
from engine.audit.training import shuffle_rows
from engine.jit.arithmetic import RANDOM
from engine.network import mlp as net

SHAPE = (3, 6, 1)
DATASET = build_dataset(audit_files.generate_product(0), 0, differencing=True)
SPLIT = split_walk_forward(len(DATASET), 0)[-1]


def train_network(epochs=400, **training_config):
    return create_trainer(DATASET, SPLIT, TrainingConfig(**training_config)).fit(
        SHAPE, epochs, seed=0
    )


def test_shuffle_is_uniform_for_short_and_long_arrays():
    random, orders = np.zeros(1, RANDOM)[0], Counter()
    for _ in range(6000):
        shuffle_rows(rows := np.arange(3), random)
        orders[tuple(rows)] += 1
    assert len(orders) == 6
    assert all(900 < count < 1100 for count in orders.values())
    shuffle_rows(rows := np.arange(200_000), random)
    assert abs(np.corrcoef(rows, np.arange(len(rows)))[0, 1]) < 0.01


def test_rate_and_plateau_limit_scale_with_sqrt_of_batch_size():
    single, batched = (train_network(1, batch=batch, lr=0.01).scheduler for batch in (1, 16))
    assert (single["base_rate"], batched["base_rate"]) == (0.01, 0.04)
    assert batched["plateau_epoch_limit"] == 4 * single["plateau_epoch_limit"]


def test_partial_batch_is_applied():
    training = train_network(1, batch=100).network.training
    assert len(SPLIT.train) == 220
    assert (training["steps"], training["gathered"]) == (3, 0)


@pytest.mark.parametrize("model", ["auto", "classic"])
def test_the_best_weights_are_kept_and_not_the_last(model):
    trained, rows = train_network(model=model), SPLIT.validation
    assert trained.loss_curve.min() < trained.loss_curve[-1]
    best_loss = trained.compute_loss(DATASET.inputs[rows], DATASET.targets[rows])
    assert best_loss == pytest.approx(trained.loss_curve.min())


def test_auto_keeps_ema_weights_and_reports_update_ratios():
    trained = train_network(3)
    buffers = trained.network.parameters
    assert trained.scheduler["best_epoch"] == 3
    assert np.array_equal(buffers[net.LAST_GOOD], buffers[net.EMA_WEIGHTS])
    assert not np.array_equal(buffers[net.LAST_GOOD], buffers[net.WEIGHTS])
    assert all(0 < ratio < 1 for ratio in trained.network.layers["update_ratio"])


def test_classic_uses_sgd_with_momentum_for_all_epochs():
    trained = train_network(50, model="classic")
    training = trained.network.training
    assert (training["rate"], training["momentum"], training["decay"]) == (0.5, 0.9, 0)
    assert training["steps"] == 50 * len(SPLIT.train)
    assert trained.scheduler["restore_count"] == trained.scheduler["boost_count"] == 0
    assert trained.network.layers["activation"].tolist() == [net.SIGMOID, net.LINEAR]
    assert not trained.statistics["count"].any()


def test_normalization_updates_in_training_and_is_frozen_in_scoring():
    trained, rows = train_network(5), DATASET.inputs[SPLIT.test]
    scaled = trained.scaler.scale_inputs(DATASET.inputs[SPLIT.train])
    assert trained.statistics["mean"] == pytest.approx(scaled.mean(axis=0))
    first = trained.predict(rows)
    trained.predict(100 * rows)
    assert np.array_equal(trained.predict(rows[::-1])[::-1], first)


def build_scheduler():
    """Return a scheduler with best loss 1 at weights of 1, and a network with weights of 2."""
    scheduler = np.zeros(1, PLATEAU_SCHEDULER)[0]
    network = TrainingConfig(lr=0.1).build_network(SHAPE)
    scheduler["plateau_epoch_limit"], scheduler["base_rate"] = 4, 0.1
    scheduler["best_loss"] = scheduler["reference_loss"] = np.inf
    network.parameters[:] = 1
    update_schedule(scheduler, network, net.EMA_WEIGHTS, 1.0)
    network.parameters[[net.WEIGHTS, net.EMA_WEIGHTS]] = 2
    return scheduler, network


def test_regression_restores_weights_clears_moments_and_cuts_rate():
    scheduler, network = build_scheduler()
    assert update_schedule(scheduler, network, net.EMA_WEIGHTS, 2.0)
    assert (network.parameters[net.WEIGHTS] == 1).all()
    assert not network.parameters[[net.VELOCITY, net.VARIANCE]].any()
    assert network.training["rate"] == pytest.approx(0.07)


def test_plateau_causes_two_decaying_boosts_then_stops():
    scheduler, network = build_scheduler()
    rates = []
    while update_schedule(scheduler, network, net.EMA_WEIGHTS, 1.0):
        rates.append(network.training["rate"])
    decaying = [0.5 / 5 ** (epoch / 4) for epoch in range(4)]
    assert rates == pytest.approx([0.1] * 3 + decaying * 2)
    assert not network.parameters[net.VELOCITY].any()


def test_weights_that_ignore_a_class_are_not_kept_while_others_exist():
    a, error, _ = audit_files.generate_noise(0, 1000).inputs.T
    table = replace(audit_files.build_table(a + 1.5 * error > 1.5, a=a), labels=("0", "1"))
    dataset, split = build_dataset(table, 0, differencing=True), split_walk_forward(1000, 0)[-1]
    trained = create_trainer(dataset, split, TrainingConfig(sigmoid_output=True)).fit(
        (1, 4, 1), 400, seed=0
    )
    rare = split.validation[dataset.targets[split.validation, 0] == 1]
    assert trained.scheduler["best_epoch"] != trained.loss_curve.argmin()
    assert np.mean(trained.predict(dataset.inputs[rare]) > 0.5) >= 0.1
