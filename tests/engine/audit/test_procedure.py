from dataclasses import replace

import numpy as np
import pytest

from benchmarks import audit_files
from engine.audit import checks
from engine.audit.capacity import count_weights, generate_candidate_shapes
from engine.audit.dataset import build_dataset
from engine.audit.experiment import Experiment
from engine.audit.fitting import TrainingConfig
from engine.audit.information import estimate_mutual_information
from engine.audit.procedure import AuditConfig, run_audit
from engine.audit.significance import compute_gain_p_value, run_permutation_test

QUICK = AuditConfig(
    training_config=TrainingConfig(), iterations=15, hidden=(6,), members=(), leak_check=False
)
EXPERIMENT = Experiment(TrainingConfig(), iterations=400, seed=0)


def build_ramp():
    first = np.arange(1.0, 36)
    return audit_files.build_table(
        6 * first + 15, **{name: first + n for n, name in enumerate("abcdef")}
    )


def test_ramp_reports_collapsed_inputs_budget_and_shapes():
    result = run_audit(build_ramp(), AuditConfig(training_config=TrainingConfig()))
    assert result.collapsed == dict.fromkeys(range(1, 6), 0)
    assert (result.budget, result.iterations) == (99, 4545)
    assert list(map(count_weights, result.shapes)) == [7, 25, 32, 37, 49, 57, 75, 86, 91, 97]


def test_shared_scale_and_duplicate_columns_are_not_collapse():
    assert not run_audit(
        build_ramp(), replace(QUICK, training_config=TrainingConfig(shared_scale=True))
    ).collapsed
    a = audit_files.generate_noise(0, 40).inputs[:, 0]
    assert not run_audit(
        audit_files.build_table(a**2, a=a, copy=a, flat=0 * a, other=0 * a + 1), QUICK
    ).collapsed


def test_linear_shape_is_included_at_any_budget():
    assert generate_candidate_shapes(20, 3, budget=1) == [(20, 3)]


def test_product_is_signal_and_its_factors_rank_first():
    result = run_audit(
        audit_files.generate_product(0), AuditConfig(training_config=TrainingConfig())
    )
    a, b, c = result.importance
    assert result.signal
    assert min(a, b) > 10 * abs(c)
    assert len(result.trial.fits[0].shape) > 2


@pytest.mark.parametrize("generate", [audit_files.generate_noise, audit_files.generate_walks])
def test_unrelated_columns_have_low_false_positive_rate(generate):
    audits = [run_audit(generate(seed, 150), QUICK) for seed in range(20)]
    assert sum(result.signal for result in audits) <= 1
    assert sum(result.gate.passed for result in audits) <= 3
    assert (
        sum(result.control.passed for result in audits) >= 5
    )  # a single control is not sufficient


def test_no_signal_if_no_change_is_not_beaten():
    walk = audit_files.generate_walks(1).targets[:, 0]
    result = run_audit(
        audit_files.build_table(walk, a=walk + 5 * audit_files.generate_noise(0).inputs[:, 0]),
        QUICK,
    )
    assert result.gate.passed
    assert not result.scores.no_change.beaten
    assert not result.signal


def test_permutation_test_passes_despite_level_shift():
    a, b, error = audit_files.generate_noise(0).inputs.T
    step = 3.0 * (np.arange(300) >= 200)
    dataset = build_dataset(
        audit_files.build_table(a + 0.3 * error - step, a=a + step, b=b), 0, differencing=True
    )
    assert run_permutation_test(
        replace(EXPERIMENT, iterations=10), dataset, [(2, 1), (2, 4, 1)]
    ).passed


def test_each_permutation_uses_minimum_loss_over_shapes():
    dataset = build_dataset(audit_files.generate_product(0, 90), 0, differencing=True)
    experiment = replace(EXPERIMENT, iterations=20)
    one, both = (
        run_permutation_test(experiment, dataset, shapes)
        for shapes in ([(3, 1)], [(3, 1), (3, 6, 1)])
    )
    pairs = list(zip(one.shuffled_losses, both.shuffled_losses, strict=False))
    assert all(family <= alone for alone, family in pairs)
    assert any(family < alone for alone, family in pairs)


def test_gain_p_value_allows_for_autocorrelation_and_outliers():
    noise = np.random.default_rng(0).normal(size=(200, 100))
    assert np.mean([compute_gain_p_value(np.repeat(gains, 4), 4) <= 0.05 for gains in noise]) < 0.1
    assert compute_gain_p_value(np.append(noise[0] + 1, 1e6), 0) < 0.01
    assert compute_gain_p_value(np.append(noise[0] + 1, -1e6), 0) > 0.5
    assert compute_gain_p_value(np.zeros(50), 0) == 1


@pytest.mark.parametrize("horizon", [0, 3])
def test_held_out_rows_do_not_affect_search_or_training(horizon):
    table = audit_files.generate_product(0, 120)
    config = replace(QUICK, hidden=None, iterations=3, horizon=horizon)
    result = run_audit(table, config)
    inputs, targets, scored = table.inputs.copy(), table.targets.copy(), len(result.trial.rows)
    inputs[-scored:], targets[-scored:] = 1e3, -1e3
    other = run_audit(replace(table, inputs=inputs, targets=targets), config)
    assert other.shapes == result.shapes
    before, after = (entry.trial.fits[0] for entry in (result, other))
    assert after.network.parameters.tobytes() == before.network.parameters.tobytes()
    assert after.scaler.input_bounds.tobytes() == before.scaler.input_bounds.tobytes()


def measure_leak_gap(table):
    dataset = build_dataset(table, 0, differencing=False)
    shapes = generate_candidate_shapes(*dataset.outer_widths, budget=825)
    return checks.measure_leakage(EXPERIMENT, dataset, shapes).gap_percent


def test_leak_gap_is_large_for_trend_and_small_for_iid_rows():
    assert min(measure_leak_gap(audit_files.generate_lagged_cycle(seed)) for seed in range(5)) > 15
    assert (
        abs(np.median([measure_leak_gap(audit_files.generate_noise(seed)) for seed in range(15)]))
        < 8
    )


def test_members_with_unequal_errors_are_not_comparable():
    table = audit_files.generate_noise(0)
    a, b, _ = np.sign(table.inputs.T)
    xor_table, config = audit_files.build_table(a * b, a=a, b=b), replace(QUICK, iterations=50)
    similar = run_audit(xor_table, replace(config, members=((12,), (16,)))).ensemble
    mixed = run_audit(xor_table, replace(config, members=((), (16,)))).ensemble
    assert (similar.comparable, mixed.comparable) == (True, False)
    assert mixed.spread > 5 * similar.spread > 0
    assert [member.shape for member in mixed.members] == [(2, 1), (2, 16, 1)]


def test_a_model_that_ignores_a_class_is_no_signal():
    a, b, _ = audit_files.generate_noise(0, 1200).inputs.T
    codes = np.where(b > 1.5, 2, a > 0)
    result = run_audit(
        replace(audit_files.build_table(codes, a=a), labels=("low", "high", "rare")), QUICK
    )
    assert result.gate.passed and result.scores.mean.beaten and result.scores.no_change.beaten
    assert result.scores.ignored_classes == [2]
    assert not result.signal


def test_mutual_information_finds_the_lag_above_its_floor():
    a, noise, _ = audit_files.generate_noise(0, 600).inputs.T
    dataset = build_dataset(
        audit_files.build_table(np.roll(a, 4) ** 2, a=a, noise=noise), 0, differencing=True
    )
    lagged, unrelated = estimate_mutual_information(dataset, np.random.default_rng(0))
    assert np.argmax(lagged.by_lag) == 4
    assert lagged.by_lag[4] > 5 * lagged.floor
    assert 0 < unrelated.bits <= unrelated.floor
