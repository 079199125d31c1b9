from dataclasses import replace

import numpy as np
import pytest

from benchmarks import audit_files
from engine.audit.dataset import build_dataset
from engine.audit.fitting import TrainingConfig, create_trainer
from engine.audit.splits import (
    estimate_correlation_length,
    shuffle_blocks,
    split_interleaved,
    split_walk_forward,
)


def test_folds_cover_last_quarter_and_small_datasets_have_fewer():
    assert [(s.test[0], s.test[-1]) for s in split_walk_forward(100, 0)] == [
        (76, 83),
        (84, 91),
        (92, 99),
    ]
    assert [len(split_walk_forward(rows, 0)) for rows in (7, 8, 12, 16)] == [1, 1, 2, 3]


@pytest.mark.parametrize("horizon", [0, 1, 7])
def test_folds_are_purged_by_the_horizon(horizon):
    for train, validation, test in split_walk_forward(200, horizon):
        assert validation[0] - train[-1] == test[0] - validation[-1] == horizon + 1


def test_the_interleaved_split_holds_out_every_fifth_row():
    split = split_interleaved(20)
    assert split.test.tolist() == [4, 9, 14, 19]
    assert sorted(np.concatenate(split)) == list(range(20))


def test_bounds_come_from_the_training_rows_alone():
    rising = np.arange(100.0)
    dataset = build_dataset(audit_files.build_table(2 * rising, a=rising), 0, differencing=False)
    scaler = create_trainer(
        dataset, split_walk_forward(100, 0)[0], TrainingConfig(model="classic")
    ).scaler
    assert scaler.scale_inputs(np.array([[0], [75], [150]])).ravel().tolist() == [0, 1, 2]
    assert scaler.scale_targets(np.array([[0], [150]])).ravel() == pytest.approx([0.1, 0.9])


@pytest.mark.parametrize("differencing", [False, True])
def test_inputs_exclude_values_within_horizon(differencing):
    table = audit_files.generate_walks(0, 60)
    inputs, targets = table.inputs.copy(), table.targets.copy()
    inputs[-3:] = targets[-3:] = 1e3
    before = build_dataset(table, 3, differencing=differencing)
    after = build_dataset(
        replace(table, inputs=inputs, targets=targets), 3, differencing=differencing
    )
    assert np.array_equal(before.inputs, after.inputs)
    assert before.no_change[-1] == after.no_change[-1] == table.targets[-4]


def test_block_shuffle_preserves_autocorrelation():
    walk, random = audit_files.generate_walks(0).targets, np.random.default_rng(0)
    order = shuffle_blocks(np.arange(300), estimate_correlation_length(walk), random)
    assert sorted(order) == list(range(300)) != order.tolist()
    assert np.mean(np.diff(order) == 1) > 0.95
    assert estimate_correlation_length(audit_files.generate_noise(0).targets) == 1
