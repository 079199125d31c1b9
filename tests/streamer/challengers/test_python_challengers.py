"""--challenger: what a model is given, and what happens when it fails."""

import json
import math
import random
import re
from contextlib import closing
from itertools import batched
from pathlib import Path
from unittest.mock import Mock

import pytest

from streamer.core.errors import InputError
from streamer.runtime.pipelines import open_pipeline
from tests.support import challengers
from tests.support.comparisons import load_options, run_feed, run_stream
from tests.support.feeds import START, MemoryCheckpointStore, build_envelopes
from tests.support.programs import import_extra


def generate_records(count=300):
    rng = random.Random(0)
    inputs = [(rng.gauss(0, 1), rng.gauss(5, 2)) for _ in range(count)]
    return [{"a": a, "b": b, "y": 2 * a - b + rng.gauss(0, 1)} for a, b in inputs]


@pytest.fixture
def read_calls(tmp_path, monkeypatch):
    monkeypatch.setenv("CHALLENGER_LOG", str(path := tmp_path / "calls.jsonl"))
    return lambda: list(map(json.loads, path.read_text().splitlines()))


@pytest.mark.parametrize("horizon", [0, "1,6,30s"])
def test_repeating_the_last_value_scores_exactly_as_no_change(horizon):
    summary, _ = run_feed(generate_records(), horizon=horizon, challenger=["LastValue"])
    assert len(summary["streams"]) == (9 if horizon else 3)
    for entry in summary["streams"]:
        (model,) = entry["models"]
        assert (model["mae"], model["scored"]) == (entry["baseline_mae"], entry["scored"])
        assert (model["verdict"], model["failures"]) == ("undecided", {})


def test_repeating_the_last_value_scores_as_no_change_with_late_labels_and_classes():
    rng, messages = random.Random(0), []
    for index in range(200):
        messages += [{"n": index, "p": "cat"}, {"n": index - 7, "y": rng.choice(["cat", "dog"])}]
    entry = run_stream(messages, target="y", prediction="p", id="n", challenger=["LastValue"])
    assert entry["models"][0]["mae"] == entry["baseline_mae"] > 0


@pytest.mark.parametrize(
    ("factory", "metric_name", "key"),
    [
        ("build_river_regressor", "MAE", "mae"),
        ("build_river_classifier", "LogLoss", "log_loss"),
        ("build_river_classifier", "Accuracy", "mae"),
    ],
)
def test_a_river_pipeline_scores_as_in_its_own_progressive_validation(factory, metric_name, key):
    evaluate, metrics = import_extra("river.evaluate"), import_extra("river.metrics")
    records = generate_records(500)
    if "classifier" in factory:
        records = [record | {"y": record["y"] > -5} for record in records]
    dataset = [({"a": record["a"], "b": record["b"]}, record["y"]) for record in records]
    model = getattr(challengers, factory)()
    model.learn_one(*dataset[0])  # The first case is not scored, since no-change has no value.
    score = evaluate.progressive_val_score(dataset[1:], model, getattr(metrics, metric_name)())
    expected = 1 - score.get() if isinstance(score, metrics.Accuracy) else score.get()
    (actual,) = run_stream(records, target="y", horizon=0, challenger=[factory])["models"]
    assert (actual["scored"], actual[key]) == (499, pytest.approx(expected, rel=1e-12))


def test_probabilities_of_exactly_0_and_1_are_scored_like_those_in_a_field():
    probabilities = [0.75, 0.0, 1.0, 0.25, 1.0] * 20
    records = [{"y": n % 2 == 0, "p": 0.6, "q": p, "x": p} for n, p in enumerate(probabilities)]
    entry = run_stream(records, target="y", prediction=["p", "q"], challenger=["InputAsPrediction"])
    from_field, from_python = entry["models"]
    for name in ("scored", "mae", "log_loss", "brier", "auc"):
        assert from_python[name] == from_field[name]
    assert from_python["log_loss"] > 2  # The other probabilities alone give 0.84.


def test_a_model_sees_only_what_the_horizon_allows(read_calls):
    records = [{"y": 10.0 * n, "x": n + 0.5} for n in range(4)]
    run_feed(records, target="y", horizon=2, challenger=["Recorder"])
    assert read_calls() == [
        *(["predict", {}], ["learn", {}, 0], ["predict", records[0]]),
        *(["predict", {}], ["learn", {}, 10], ["predict", records[1]]),
        *(["learn", records[0], 20], ["predict", records[2]]),
        *(["learn", records[1], 30], ["predict", records[3]]),
    ]


def test_a_model_sees_neither_the_target_nor_a_prediction_at_horizon_0(read_calls):
    records = [{"y": n, "p": 1, "q": 2, "on": n == 0, "mode": "ab"[n % 2]} for n in range(8)]
    flags = {"prediction": ["p", "q"], "inputs": ["y", "on", "mode", "q"]}
    run_feed(records, target="y", challenger=["Recorder"], **flags)
    features = {"on": True, "mode": "a"}
    assert read_calls()[:2] == [["predict", features], ["learn", features, 0]]


def test_a_model_learns_a_late_label_with_the_features_of_its_prediction(read_calls):
    messages = [{"n": 1, "p": 0, "x": 1.5}, {"n": 2, "p": 0, "x": 2.5}]
    messages += [{"n": 2, "y": 20, "x": 9}, {"n": 1, "y": 10}]
    run_feed(messages, target="y", prediction="p", id="n", challenger=["Recorder"])
    first, second = {"x": 1.5}, {"x": 2.5}
    expected = [
        ["predict", first],
        ["predict", second],
        ["learn", second, 20],
        ["learn", first, 10],
    ]
    assert read_calls() == expected


def test_a_model_gets_joined_inputs_and_the_future_inputs_of_its_own_horizon(read_calls):
    forecast = [{"time": START + 60 * n, "temp": n} for n in range(20)]
    messages = [("weather", forecast), ("door", {"time": START, "gap": 0.5})]
    messages += [("t", {"time": START + 60 * n, "y": n}) for n in range(6)]
    flags = {"join": ["weather", "door"], "future_inputs": "temp", "horizon": "2m,5m"}
    run_feed(messages, target="y", challenger=["Recorder"], **flags)
    latest = [call[1] for call in read_calls() if call[0] == "predict"][-2:]
    assert latest == [
        {"y": 5, "weather:temp": 5, "door:gap": 0.5, "temp[+2m]": 7},
        {"y": 5, "weather:temp": 5, "door:gap": 0.5, "temp[+5m]": 10},
    ]


def test_failures_are_counted_and_affect_no_other_model(capfd):
    failures, results = challengers.FAILURES, [0] * 400
    results[0:110:10] = range(1, len(challengers.RESULTS))
    records = [{"y": math.sin(n), "result": result} for n, result in enumerate(results)]
    flags = {"target": "y", "inputs": ["result"], "horizon": 0}
    limits = {"challenger_timeout": "2s"}
    summary, events = run_feed(records, challenger=["Echo", "LastValue"], limits=limits, **flags)
    echo, last_value = (entry := summary["streams"][0]).pop("models")
    assert echo["failures"] == {reason: len(group) for reason, group in failures.items()}
    assert echo["missing"] == 10 + 100  # The second restart comes after 200 skipped calls.
    assert echo["afresh_at"] == 200
    assert last_value["mae"] == entry["baseline_mae"]
    assert entry == run_stream(records, **flags)
    reported = [e.detail for e in events if e.kind == "challenger_failure"]
    assert [detail["reason"] for detail in reported] == list(failures)
    assert "ZeroDivisionError" in reported[0]["message"]
    assert "2 s in predict_one" in reported[2]["message"]
    assert "text on standard output" in capfd.readouterr().err


def test_a_model_that_always_hangs_is_called_ever_more_rarely():
    flags = {"target": "y", "challenger": ["Hanging"], "limits": {"challenger_timeout": "300ms"}}
    (model,) = (entry := run_stream(generate_records(5000), **flags))["models"]
    assert (entry["scored"], model["scored"], model["failures"]) == (4999, 0, {"timeout": 3})


def test_a_factory_that_fails_is_reported():
    names = ["build_nothing", "builtins:dict"]
    summary, _ = run_feed(generate_records(20), target="y", challenger=names)
    first, second = summary["streams"][0]["models"]
    assert "RuntimeError: no model today (challengers.py, line" in first["last_failure"]
    assert second["last_failure"] == "dict has no method predict_one"
    assert sum("no model today" in notice for notice in summary["notices"]) == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("no_such_module:build", "No module named 'no_such_module'"),
        ("Absent", "has no attribute 'Absent'"),
        ("PREFIX", "must be a function or class"),
    ],
)
def test_a_factory_that_cannot_be_imported_is_refused_at_the_start(name, message):
    with pytest.raises(InputError, match=f"Cannot load --challenger .*{message}"):
        open_pipeline(load_options(challenger=[name]))


@pytest.mark.parametrize("name", ["mine:Model", "./mine.py:Model"])
def test_a_module_is_found_in_the_working_directory_or_by_path(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("from tests.support.challengers import LastValue as Model")
    assert (
        run_stream(generate_records(9), target="y", challenger=[name])["models"][0]["scored"] == 8
    )


def test_results_depend_on_neither_batch_cuts_nor_restarts_nor_evictions():
    records = [r | {"dead": n // 150 % 2, "s": n % 3} for n, r in enumerate(generate_records(450))]
    envelopes = build_envelopes(
        [(t, r) for part in batched(records, 10, strict=True) for t in "tuv" for r in part]
    )
    flags = {"target": "y", "horizon": "3,100s", "challenger": ["Layered"], "slice": "s"}
    expected = run_feed(envelopes, **flags)
    assert run_feed(envelopes, batch_size=7, **flags) == expected
    store = MemoryCheckpointStore()
    run_feed(envelopes[:700], store, **flags)
    store.stage_blobs = Mock(wraps=store.stage_blobs)
    summary, events = run_feed(envelopes[700:], store, limits={"memory_bytes": 450_000}, **flags)
    assert store.stage_blobs.call_count > 10
    assert (summary["streams"], events) == (expected[0]["streams"], expected[1])


def test_a_model_without_a_usable_state_starts_afresh_and_says_so():
    records, store = generate_records(100), MemoryCheckpointStore()
    flags = {
        "target": "y",
        "challenger": ["Stateful", "Stateless", "Unserializable", "Unrestorable"],
    }
    run_feed(records[:60], store, **flags)
    models = run_stream(records[60:], store, **flags)["models"]
    assert [model["afresh_at"] for model in models] == [None, 60, 60, 60]
    assert models[1]["mae"] == models[2]["mae"] == models[3]["mae"] != models[0]["mae"]
    assert "cannot be saved: TypeError" in models[2]["last_failure"]
    assert "cannot be restored: KeyError" in models[3]["last_failure"]


def test_a_crashed_model_continues_from_its_last_checkpoint():
    store, settings = MemoryCheckpointStore(), load_options(target="y", challenger=["Stateful"])
    with closing(open_pipeline(settings, store)) as pipeline:
        pipeline.process_envelopes(build_envelopes(generate_records(50)))
        store.save(pipeline)
        (board,) = pipeline.get_model_groups()[0].comparisons.list_boards()
        (challenger,) = board.python_challengers
        challenger.model.process._connection._process.kill()
        pipeline.process_envelopes(build_envelopes(generate_records(50)))
    assert (challenger.status.failure_counts, challenger.status.afresh_at) == ({"crash": 1}, None)


def test_exposed_layers_are_monitored_and_dead_units_reinitialized():
    records = [{"y": n % 5, "dead": 200 <= n < 400, "time": START + n} for n in range(1000)]
    flags = {"target": "y", "horizon": 0, "challenger": ["Layered"]}
    entry = run_stream(records[:400], **flags)
    assert [layer["saturation"] for layer in entry["models"][0]["layers"]] == [1, 0]
    name = challengers.PREFIX + "Layered"
    assert (name, START + 299) in [(fault["field"], fault["since"]) for fault in entry["faults"]]
    summary, events = run_feed(records, **flags)
    (model,) = summary["streams"][0]["models"]
    assert (model["layers"][0], model["reinits"]) == ({"saturation": 0.25, "dead": 1}, 2)
    assert [(e.kind, e.case) for e in events if e.field == name and "verdict" not in e.kind] == [
        ("saturation", 299),
        ("recovered", 899),
    ]


@pytest.mark.parametrize("library", ["river", "torch"])
def test_the_manuals_example_learns(library, tmp_path):
    import_extra(library)
    page = (Path(__file__).parents[3] / "docs/evaluation.md").read_text()
    (source,) = (s for s in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if library in s)
    (path := tmp_path / "example.py").write_text(source)
    name = f"{path}:{re.search(r'def (\w+)', source)[1]}"
    records = [{"load": math.sin(n), "outside": math.cos(n)} for n in range(400)]
    (model,) = run_stream(records, target="load", challenger=[name])["models"]
    assert (model["failures"], model["verdict"]) == ({}, "better")
