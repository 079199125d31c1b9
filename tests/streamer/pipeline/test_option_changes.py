"""What a change of options keeps. A restart and a reload both load the streams in this way."""

import math
import random

import pytest

from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.summary import summarize_pipeline
from tests.support.feeds import MemoryCheckpointStore, build_envelopes, build_settings

DIAGNOSTICS = {"control": True, "importance": True, "ensemble": 3}
DIAGNOSTIC_KEYS = ("control_mae", "importance", "ensemble_spread")
BUILT_IN_KEYS = ("network_mae", "challenger_mae", "reinits", "scaler_expansions", *DIAGNOSTIC_KEYS)
JUDGED = {"target": ["y"], "prediction": "p"}
JOINED = JUDGED | {"id": "id"}
LABEL_DELAY = 40


def build_records(is_class=False, is_joined=False):
    noise, records = random.Random(0).gauss, []
    for n in range(900):
        x, y = math.sin(n / 5), 50 + 10 * math.sin((n - 1) / 5) + noise(0, 1)
        p = y + noise(0, 2)
        records.append({"x": x, "z": noise(0, 1), "y": y, "p": p})
        if is_class:
            records[-1] |= {"y": y > 50, "p": p > 50}
    if not is_joined:
        return records
    labels = [[{"id": n, "y": record.pop("y")}] for n, record in enumerate(records)]
    # Each pair of labels is swapped, so they do not come in the order of their predictions.
    labels = [[]] * LABEL_DELAY + [labels[n ^ 1] for n in range(len(labels))]
    return [m for n, record in enumerate(records) for m in (record | {"id": n}, *labels[n])]


def run_phases(records, *phases):
    """Restart with the options of each of `phases`, which get equal shares of `records`."""
    store, envelopes = MemoryCheckpointStore(), build_envelopes(records)
    share = -(-len(envelopes) // len(phases))
    for index, options in enumerate(phases):
        pipeline = Pipeline(build_settings(**options), store)
        pipeline.process_envelopes(envelopes[index * share : (index + 1) * share])
        store.save(pipeline)
    return summarize_pipeline(pipeline), store


def drop_keys(summary, keys):
    return [{k: v for k, v in entry.items() if k not in keys} for entry in summary["streams"]]


@pytest.mark.parametrize("is_class", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"horizon": 0, "target": ["y"], "inputs": ["x", "z"]},
        {"horizon": [3, 7], "model": "classic"},
        {"horizon": "35s"},
        {"front_end": "conv", "target": ["y"]},
        JUDGED,
        JOINED,
    ],
    ids=str,
)
def test_diagnostics_change_no_model(options, is_class):
    records, enabled = build_records(is_class, "id" in options), options | DIAGNOSTICS
    expected, _ = run_phases(records, options)
    phases = options, enabled, enabled | {"ensemble": 2}, options, enabled, enabled
    summary, store = run_phases(records, *phases)
    assert drop_keys(summary, DIAGNOSTIC_KEYS) == expected["streams"]
    assert (summary["rejected"], store.aside) == (expected["rejected"], [])
    assert summary["streams"][0].keys() >= set(DIAGNOSTIC_KEYS)
    assert run_phases(records, enabled, options)[0]["streams"] == expected["streams"]


@pytest.mark.parametrize("options", [{"target": ["y"], "inputs": ["x"]}, JOINED])
def test_a_control_that_is_added_late_is_scored_only_on_its_own_cases(options):
    records = build_records(is_joined="id" in options)
    summary, _ = run_phases(records, *[options] * 5, options | {"control": True})
    (entry,) = summary["streams"]
    assert entry["control_mae"] > 0.8 * entry["baseline_mae"]


@pytest.mark.parametrize("is_class", [False, True])
@pytest.mark.parametrize("options", [JUDGED, JUDGED | {"horizon": 2}, JOINED], ids=str)
@pytest.mark.parametrize(
    "change",
    [
        {"lr": 0.01, "seed": 3},
        {"model": "classic"},
        {"front_end": "lstm"},
        {"inputs": ["x"], "shape": [4]} | DIAGNOSTICS,
    ],
    ids=str,
)
def test_a_change_of_the_built_in_model_keeps_the_users_scores(options, change, is_class):
    records = build_records(is_class, "id" in options)
    expected, _ = run_phases(records, options)
    summary, store = run_phases(records, options, options | change, options | change)
    ignored_keys = (*BUILT_IN_KEYS, "faults")  # The new network may saturate.
    assert drop_keys(summary, ignored_keys) == drop_keys(expected, ignored_keys)
    assert summary["rejected"] == expected["rejected"]
    (entry,), ((_, _, reason),) = summary["streams"], store.aside
    assert entry.get("pending_predictions") == (LABEL_DELAY if "id" in options else None)
    assert reason.endswith("ends its built-in model of y")
    (fresh_entry,) = run_phases(records[len(records) // 3 :], options | change)[0]["streams"]
    assert entry["challenger_mae"] == pytest.approx(fresh_entry["challenger_mae"], 0.35, 0.04)


@pytest.mark.parametrize("change", [{"prediction": "x"}, {"horizon": 1}, {"counter": ["y"]}])
def test_a_change_that_redefines_the_users_scores_restarts_them(change):
    summary, _ = run_phases(build_records(), JUDGED, JUDGED | change)
    assert summary["streams"][0]["cases"] <= 450


def test_another_spelling_of_a_span_changes_nothing():
    _, store = run_phases(build_records(), {"every": "1m"}, {"every": "60s"})
    assert store.aside == []


def test_a_late_input_may_shrink_an_lstm_front_end():
    records = build_records()[:100]
    records[:50] = [{"y": record["y"]} for record in records[:50]]
    summary, _ = run_phases(records, {"target": ["y"], "front_end": "lstm"})
    assert summary["streams"][0]["scored"] == 99
