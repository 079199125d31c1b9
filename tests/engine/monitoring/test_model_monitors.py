"""The monitors of a model's errors: bias, drift of the log loss, and AUC."""

import numpy as np
import pytest

from engine.jit import jit_kernel
from engine.monitoring.auc import AUC, compute_auc, update_auc
from engine.monitoring.bias import BIAS_MONITOR, update_bias_monitor
from engine.monitoring.faults import BIAS, RECOVERED_SHIFT
from engine.monitoring.log_loss_drift import LOG_LOSS_DRIFT, update_log_loss_drift

SEPARATION = 1.466
"""The distance between the classes' mean scores, in standard deviations, for an AUC of 0.85."""


@jit_kernel
def update_bias(monitors, errors, horizon, flags):
    for index in range(len(errors)):
        flags[index] = update_bias_monitor(monitors[0], errors[index], float(index), horizon)


@jit_kernel
def update_classifier_monitors(monitors, aucs, probabilities, labels, flags):
    for index in range(len(labels)):
        probability, label = probabilities[index], labels[index]
        update_auc(aucs[0], probability, label)
        actual_probability = probability if label else 1 - probability
        flags[index] = update_log_loss_drift(monitors[0], actual_probability, label, float(index))


def run_bias(errors, horizon=1):
    monitors, flags = np.zeros(1, BIAS_MONITOR), np.zeros(len(errors), np.int64)
    update_bias(monitors, errors, horizon, flags)
    return monitors[0], flags


def run_classifier_monitors(probabilities, labels):
    monitors, aucs = np.zeros(1, LOG_LOSS_DRIFT), np.zeros(1, AUC)
    flags = np.zeros(len(labels), bool)
    update_classifier_monitors(monitors, aucs, probabilities, labels, flags)
    return monitors[0], compute_auc(aucs[0]), np.flatnonzero(flags)


def generate_predictions(length, positive_rate, inversion_index, seed):
    random = np.random.default_rng(seed)
    labels = random.random(length) < positive_rate
    scores = random.standard_normal(length) + SEPARATION * labels
    scores[inversion_index:] *= -1
    log_odds = SEPARATION * (scores - SEPARATION / 2) + np.log(positive_rate / (1 - positive_rate))
    return 1 / (1 + np.exp(-log_odds)), labels


@pytest.mark.parametrize("offset", [-2.3, 1.0])
@pytest.mark.parametrize("start", [2000, 15_000])
def test_offset_is_one_bias_that_holds_until_recovery(start, offset):
    errors = np.random.default_rng(1).standard_normal(start + 4000)
    errors[start : start + 3000] += offset
    monitor, flags = run_bias(errors)
    bias_index, recovery_index = np.flatnonzero(flags)
    assert flags[[bias_index, recovery_index]].tolist() == [BIAS, BIAS << RECOVERED_SHIFT]
    assert start < bias_index < start + 100
    assert start + 3000 < recovery_index < start + 3300
    assert monitor["fault"]["start_index"] == pytest.approx(start, abs=30)
    onset_errors = errors[monitor["fault"]["start_index"] : bias_index + 1]
    assert monitor["fault"]["observed"] == pytest.approx(onset_errors.mean())
    assert monitor["fault"]["expected"] == pytest.approx(0, abs=0.1)


def test_mild_bias_does_not_hide_a_later_gross_one():
    errors = np.random.default_rng(1).standard_normal(4000)
    errors[2000:] += 0.8
    errors[3000:] += 5
    mild_index, gross_index = np.flatnonzero(run_bias(errors)[1])
    assert 2000 < mild_index < 2100
    assert 3000 < gross_index < 3100


def test_lasting_bias_becomes_the_new_normal():
    errors = np.random.default_rng(1).standard_normal(20_000)
    errors[2000:] += 1
    monitor, flags = run_bias(errors)
    assert flags[flags != 0].tolist() == [BIAS, BIAS << RECOVERED_SHIFT]
    assert monitor["fault"]["is_new_normal"]


@pytest.mark.parametrize("kind", ["gaussian", "skewed", "mostly_zero", "horizon", "noisier"])
def test_stationary_errors_are_quiet(kind):
    random, length = np.random.default_rng(0), 210_000
    errors = {
        "gaussian": random.standard_normal(length),
        "skewed": random.lognormal(size=length) - 1.65,
        "mostly_zero": (random.random(length) < 0.05) - 0.05,
        "noisier": random.standard_normal(length) * (1 + 4 * (np.arange(length) > 20_000)),
        "horizon": np.convolve(random.standard_normal(length), np.ones(24))[:length],
    }[kind]
    _, flags = run_bias(errors, 24 if kind == "horizon" else 1)
    assert np.count_nonzero(flags[10_000:] == BIAS) <= 3


@pytest.mark.parametrize("seed", range(5))
def test_inverted_rare_class_classifier_is_one_drift_within_2000_cases(seed):
    monitor, _, indices = run_classifier_monitors(*generate_predictions(15_000, 0.025, 5000, seed))
    assert len(indices) == 1
    assert 5000 < indices[0] < 7000
    assert monitor["fault"]["observed"] > monitor["fault"]["expected"]


@pytest.mark.parametrize("positive_rate", [0.025, 0.5])
def test_stable_classifier_is_quiet_and_has_its_auc(positive_rate):
    _, auc, indices = run_classifier_monitors(
        *generate_predictions(200_000, positive_rate, 200_000, seed=0)
    )
    assert len(indices) == 0
    assert auc == pytest.approx(0.85, abs=0.01)


@pytest.mark.parametrize(
    ("probabilities", "labels", "expected"),
    [
        ([0.0, 1.0, np.nan], [False, True, False], 1.0),
        ([0.9, 0.1], [False, True], 0.0),
        ([0.3, 0.3], [False, True], 0.5),
        ([0.3, 0.6], [True, True], np.nan),
    ],
)
def test_auc_of_edge_cases(probabilities, labels, expected):
    _, auc, _ = run_classifier_monitors(np.array(probabilities), np.array(labels))
    assert auc == pytest.approx(expected, nan_ok=True)
