"""Events and scores that come from a model's errors, through the whole pipeline."""

import math
from statistics import NormalDist

import numpy as np
import pytest

from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.snapshot import take_snapshot
from tests.support.feeds import START, Replay, build_envelopes, build_settings
from tests.support.models import train_new_model

FAULT_CASE = 3000


def replay_predictions(actual, predicted, **options):
    rows = enumerate(zip(actual.tolist(), predicted.tolist(), strict=True))
    messages = [{"time": START + 3600 * n, "y": y, "guess": guess} for n, (y, guess) in rows]
    return Replay(messages, target=["y"], prediction="guess", **options)


def get_events(replay, *kinds):
    return [event for event in replay.pipeline.events if event.kind in kinds]


def sample_demand(seed, case_count):
    """Return a daily demand, and the forecasts of a least squares fit to its first 1,000 cases."""
    random, hours = np.random.default_rng(seed), np.arange(case_count) % 24
    weather = random.normal(size=case_count)
    actual = (1000 + 300 * np.sin(hours / 3.82) + 80 * weather) * random.normal(1, 0.05, case_count)
    features = np.column_stack([np.eye(24)[hours], weather])
    return actual, features @ np.linalg.lstsq(features[:1000], actual[:1000])[0]


@pytest.mark.parametrize("seed", range(3))
def test_predictions_that_fall_by_a_tenth_give_one_bias_event_and_its_recovery(seed):
    actual, predicted = sample_demand(seed, FAULT_CASE + 1000)
    predicted[FAULT_CASE : FAULT_CASE + 500] *= 0.9
    replay = replay_predictions(actual, predicted)
    events = get_events(replay, "bias", "recovered")
    bias, recovered = (e for e in events if e.detail.get("kind", e.kind) == "bias")
    assert (bias.kind, bias.target, bias.field) == ("bias", "y", "guess")
    assert FAULT_CASE <= bias.case < FAULT_CASE + 100
    assert bias.detail["start_case"] == pytest.approx(FAULT_CASE, abs=30)
    assert bias.detail["start_time"] == START + 3600 * bias.detail["start_case"]
    assert bias.detail["observed"] < -40 < -10 < bias.detail["expected"] < 10
    assert (recovered.field, recovered.detail) == ("guess", {"kind": "bias", "new_normal": False})
    assert recovered.case > FAULT_CASE + 500
    assert not take_snapshot(replay.pipeline).models.metrics["is_biased"][0]


def test_a_bias_that_holds_is_in_the_snapshot():
    actual, predicted = sample_demand(0, 1500)
    predicted[1200:] *= 0.9
    replay = replay_predictions(actual, predicted)
    (bias,), (metrics,) = get_events(replay, "bias"), take_snapshot(replay.pipeline).models.metrics
    assert (metrics["is_biased"], metrics["bias_since"]) == (True, bias.detail["start_time"])


def test_the_summary_has_rmse_bias_and_wape():
    actual, predicted = sample_demand(0, 1200)
    (entry,) = replay_predictions(actual, predicted).summary["streams"]
    errors = (predicted - actual)[1:]
    assert entry["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert entry["bias"] == pytest.approx(errors.mean())
    assert entry["wape"] == pytest.approx(np.abs(errors).sum() / actual[1:].sum())
    assert entry["horizon"] == 0
    assert not entry.keys() & {"log_loss", "auc"}


def sample_rare_class(seed, case_count, inverted_from):
    """Return labels with 2.5% positives, and calibrated probabilities with an AUC of 0.85."""
    random, separation = np.random.default_rng(seed), math.sqrt(2) * NormalDist().inv_cdf(0.85)
    labels = random.random(case_count) < 0.025
    scores = random.normal(size=case_count) + separation * labels
    scores[inverted_from:] *= -1
    log_odds = math.log(0.025 / 0.975) + separation * (scores - separation / 2)
    return labels, 1 / (1 + np.exp(-log_odds))


@pytest.mark.parametrize("seed", [0, 1, 4])
def test_an_inverted_classifier_of_a_rare_class_gives_one_drift_event(seed):
    replay = replay_predictions(*sample_rare_class(seed, 8000, inverted_from=6000))
    (drift,) = get_events(replay, "drift")
    assert (drift.field, drift.detail["statistic"]) == ("guess", "log_loss")
    assert drift.case >= 6000
    assert drift.detail["observed"] > drift.detail["expected"]
    assert replay.summary["streams"][0]["drift_at"] == [drift.case]


def test_the_summary_has_log_loss_and_auc():
    labels, probabilities = sample_rare_class(0, 4000, inverted_from=4000)
    (entry,) = replay_predictions(labels, probabilities).summary["streams"]
    labels, probabilities = labels[1:], probabilities[1:]
    losses = -np.log(np.where(labels, probabilities, 1 - probabilities))
    auc = (probabilities[labels, np.newaxis] > probabilities[~labels]).mean()
    assert entry["log_loss"] == pytest.approx(losses.mean(), rel=1e-4)
    assert entry["auc"] == pytest.approx(auc, abs=0.005)
    assert not entry.keys() & {"rmse", "bias", "wape"}


def test_a_change_of_each_verdict_is_an_event_of_its_own_kind():
    replay = replay_predictions(*sample_demand(0, 1000))
    (verdict,), (best,) = get_events(replay, "verdict"), get_events(replay, "verdict_vs_best")
    assert verdict.detail == {"verdict": "better"}
    assert best.detail == {"verdict": "better", "best_baseline": "seasonal"}
    assert replay.summary["streams"][0]["verdict_vs_best"] == "better"


def test_saturation_gives_one_event_and_its_recovery():
    pipeline = Pipeline(build_settings(model="classic"))
    envelopes = build_envelopes([n % 9 for n in range(700)])

    def process_and_get_events(start, stop):
        pipeline.process_envelopes(envelopes[start:stop])
        pipeline.finish_input()
        return [
            event
            for event in pipeline.events
            if "saturation" in (event.kind, event.detail.get("kind"))
        ]

    assert process_and_get_events(0, 20) == []
    (target_model,) = pipeline.get_target_models()
    target_model.model.arrays["learner"]["monitor"]["saturation"][0, 0] = 0.75
    (event,) = process_and_get_events(20, 30)
    assert event.detail == {"layer": 1, "threshold": 0.7, "observed": 0.75}
    assert take_snapshot(pipeline).models.metrics["is_saturated"][0]
    _, recovered = process_and_get_events(30, 700)
    assert recovered.kind == "recovered"
    assert not take_snapshot(pipeline).models.metrics["is_saturated"][0]


def test_the_built_in_classifier_does_not_drift_on_shuffled_classes():
    for seed in range(10):
        labels = np.random.default_rng(seed).choice(3, 5000, p=(0.4, 0.35, 0.25))
        assert train_new_model(labels, classify=True)[1]["drift_events"] == 0


def test_the_built_in_model_has_no_bias_on_a_noise_free_ramp():
    assert get_events(Replay([str(0.5 * case) for case in range(8000)]), "bias") == []
