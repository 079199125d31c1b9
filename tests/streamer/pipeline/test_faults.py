"""Faults in a feed, from messages to events, conditions and metrics."""

import json
import math
import random

import msgspec
import numpy as np
import pytest

from streamer import Forecaster
from streamer.core.errors import InputError
from streamer.reporting.metrics import render_metrics
from streamer.reporting.snapshot import take_snapshot
from streamer.runtime.pipelines import open_pipeline
from tests.support.feeds import (
    START,
    MemoryCheckpointStore,
    Replay,
    build_envelopes,
    build_settings,
    read_rows,
)
from tests.support.plant import HEALTHY

ONSET = 1500
FIELD_KINDS = ("anomaly", "stuck", "missing", "input_drift", "prediction_drift", "recovered")


def get_time(index):
    return START + 10 * index


def build_records(count=ONSET + 200, seed=1):
    rng = random.Random(seed)
    records = []
    for index in range(count):
        x, z = rng.gauss(20, 2), rng.gauss(5, 1)
        records.append({"ts": get_time(index), "y": 3 * x + rng.gauss(0, 1), "x": x, "z": z})
    return records


def change_field(records, name, transform, start=ONSET, end=None):
    for record in records[start:end]:
        record[name] = transform(record[name])
    return records


def get_late_events(replay, kinds=FIELD_KINDS):
    return [e for e in replay.pipeline.events if e.kind in kinds and e.time >= get_time(ONSET)]


def describe_events(replay):
    return [(event.kind, event.field) for event in get_late_events(replay)]


def scrape_metrics(pipeline, now=0.0):
    snapshot = take_snapshot(pipeline, scrape_time=now)
    lines = b"".join(render_metrics(snapshot, HEALTHY)).decode().splitlines()
    samples = (line.rpartition(" ") for line in lines if line.startswith("streamer_"))
    return {name: float(value) for name, _, value in samples}


def split_labels(records, labeled_count):
    """Return a prediction for each of `records`, and a label after the first `labeled_count`."""
    for index, record in enumerate(records):
        inputs = {name: value for name, value in record.items() if name != "y"}
        yield {"id": index, "p": record["y"]} | inputs
        if index < labeled_count:
            yield {"id": index, "ts": record["ts"], "y": record["y"] + math.sin(index * index)}


def test_a_spike_is_one_anomaly_that_explains_itself():
    replay = Replay(
        change_field(build_records(), "y", lambda _: 500.0, end=ONSET + 1), target=["y"]
    )
    (event,) = get_late_events(replay)
    assert (event.kind, event.target, event.field) == ("anomaly", "y", "y")
    assert (event.case, event.time) == (ONSET, get_time(ONSET))
    assert (event.detail["statistic"], event.detail["observed"]) == ("value", 500)
    assert event.detail["expected"] == pytest.approx(60, abs=2)
    assert get_time(ONSET - 20) <= event.detail["start_time"] <= event.time
    scores = list(map(float, replay.get_column("anomaly_score")))
    assert scores[ONSET] > 5 > 1 > np.quantile(scores[:ONSET], 0.99)
    assert replay.summary["faults"] == []


@pytest.mark.parametrize(
    ("transform", "kind"),
    [
        (lambda x: 1.8 * x + 32, "input_drift"),
        (lambda _: 20.0, "stuck"),
        (lambda _: None, "missing"),
        (lambda _: "ERR", "missing"),
    ],
)
def test_an_input_fault_holds_until_the_input_recovers(transform, kind):
    records = change_field(build_records(ONSET + 900), "z", transform, end=ONSET + 300)
    during = Replay(records[: ONSET + 300], target=["y"])
    (event,) = get_late_events(during)
    assert (event.kind, event.field, event.target) == (kind, "z", "y")
    assert event.case < ONSET + 100
    (fault,) = during.summary["streams"][0]["faults"]
    assert fault == {"kind": kind, "field": "z", "since": event.detail["start_time"]}
    series = f'streamer_field_fault{{stream="t",field="z",kind="{kind}"}}'
    assert scrape_metrics(during.pipeline)[series] == 1

    after = Replay(records, target=["y"])
    assert describe_events(after) == [(kind, "z"), ("recovered", "z")]
    assert get_late_events(after)[1].detail["kind"] == kind
    assert series not in scrape_metrics(after.pipeline)


def test_a_moved_input_stays_in_the_metrics_while_its_fault_holds():
    records = change_field(build_records(ONSET + 3000), "z", lambda z: z + 30)
    metrics = scrape_metrics(Replay(records, target=["y"]).pipeline)
    assert metrics['streamer_input_moved{stream="t",target="y",input="z"}'] == 1


def test_a_step_in_a_target_is_one_event_and_a_lasting_condition():
    records = change_field(build_records(), "y", lambda y: y + 100)
    replay = Replay(records, target=["y"], inputs=[])
    assert describe_events(replay) == [("anomaly", "y")]
    assert ("anomaly", "y") in [(f["kind"], f["field"]) for f in replay.summary["faults"]]


def test_a_target_that_vanishes_from_its_messages_is_missing():
    records = build_records()
    for record in records[ONSET:]:
        del record["y"]
    assert describe_events(Replay(records, target=["y"])) == [("missing", "y")]


@pytest.mark.parametrize("payload", ["ERR", "null", "nan"])
def test_a_bare_sensor_that_sends_no_number_is_missing(payload):
    readings = [str(record["x"]) for record in build_records(ONSET)]
    assert describe_events(Replay(readings + [payload] * 100)) == [("missing", "value")]


@pytest.mark.parametrize(
    ("payloads", "options", "field"),
    [
        (("null", "21.5"), {}, "value"),
        (({"temp": None, "rssi": -70}, {"temp": 21.5}), {"target": ["temp"]}, "temp"),
        (("ERR", "21.5"), {"target": ["value"], "task": "regression"}, "value"),
    ],
)
def test_a_sensor_that_never_had_a_reading_is_missing_until_its_first(payloads, options, field):
    failed, working = payloads
    (fault,) = Replay([failed] * 200, **options).summary["faults"]
    assert (fault["kind"], fault["field"]) == ("missing", field)
    replay = Replay([failed] * 200 + [working] * 20, **options)
    assert [e.kind for e in replay.pipeline.events if e.field == field] == ["missing", "recovered"]


def test_a_topic_of_status_words_has_no_fault():
    assert Replay(["online"] * 300).summary["faults"] == []


@pytest.mark.parametrize("labeled_count", [0, ONSET - 300])
def test_inputs_and_predictions_are_monitored_without_labels(labeled_count):
    records = change_field(build_records(), "x", lambda x: 1.8 * x + 32)
    change_field(records, "y", lambda y: 1.8 * y + 96)
    replay = Replay(split_labels(records, labeled_count), target=["y"], prediction="p", id="id")
    events = {event.kind: event for event in get_late_events(replay)}
    assert sorted(describe_events(replay)) == [("input_drift", "x"), ("prediction_drift", "p")]
    assert {"kind": "input_drift", "field": "x"} in events["prediction_drift"].detail["related"]
    metrics = scrape_metrics(replay.pipeline)
    assert metrics['streamer_field_fault{stream="t",field="x",kind="input_drift"}'] == 1
    pending_count = metrics['streamer_pending_predictions{stream="t",target="y"}']
    assert pending_count == len(records) - labeled_count


def test_labels_that_stop_are_missing():
    replay = Replay(split_labels(build_records(), ONSET), target=["y"], prediction="p", id="id")
    assert describe_events(replay) == [("missing", "y")]
    assert replay.summary["streams"][0]["pending_predictions"] == 200


def test_predictions_that_turn_null_are_missing():
    messages = list(split_labels(build_records(), 0))
    change_field(messages, "p", lambda _: None)
    replay = Replay(messages, target=["y"], prediction="p", id="id")
    assert describe_events(replay) == [("missing", "p")]


def test_predicted_classes_are_monitored_before_any_label():
    rng = random.Random(2)
    classes = [rng.choices("ab", (9, 1) if i < ONSET else (1, 9))[0] for i in range(ONSET + 200)]
    messages = [{"id": index, "p": label} for index, label in enumerate(classes)]
    (event,) = get_late_events(Replay(messages, target=["y"], prediction="p", id="id"))
    assert (event.kind, event.field, event.detail["value"]) == ("prediction_drift", "p", "b")


def test_a_new_category_is_an_anomaly():
    rng = random.Random(3)
    records = [record | {"mode": rng.choice(["auto", "manual"])} for record in build_records()]
    records[ONSET]["mode"] = "service"
    (event,) = get_late_events(Replay(records, target=["y"], inputs=["x", "mode"]))
    assert (event.kind, event.field, event.detail["value"]) == ("anomaly", "mode", "service")


def test_a_ramp_in_a_field_that_others_predict_is_found_before_its_end():
    records = build_records(ONSET + 3000)
    for step, record in enumerate(records[ONSET:]):
        record["x"] += 3 * 2 * step / 3000
    assert ("input_drift", "x") in describe_events(Replay(records, target=["y"]))


def test_a_bias_is_a_condition_of_the_prediction():
    records = [
        r | {"p": 3 * r["x"] * (0.9 if r["ts"] >= get_time(ONSET) else 1)} for r in build_records()
    ]
    replay = Replay(records, target=["y"], prediction="p")
    (event,) = get_late_events(replay, ["bias"])
    assert (event.field, event.case < ONSET + 100) == ("p", True)
    assert ("bias", "p") in [(f["kind"], f["field"]) for f in replay.summary["faults"]]


def test_a_peak_between_scrapes_shows_to_every_scraper_for_a_minute():
    records = change_field(build_records(), "y", lambda _: 500.0, end=ONSET + 1)
    pipeline = Replay(records, target=["y"]).pipeline
    series = 'streamer_anomaly_score{stream="t",target="y"}'
    first, second, later = (scrape_metrics(pipeline, now)[series] for now in (0.0, 15.0, 61.0))
    assert first == second > 5
    assert later < 1
    assert scrape_metrics(pipeline)['streamer_events_total{kind="anomaly"}'] >= 1


def build_faulty_envelopes(uses_ids):
    records = change_field(build_records(ONSET + 700), "z", lambda _: None, end=ONSET + 100)
    change_field(records, "x", lambda x: x + 30, ONSET + 50, ONSET + 300)
    change_field(records, "y", lambda _: 500.0, ONSET + 400, ONSET + 401)
    return build_envelopes(split_labels(records, ONSET + 600) if uses_ids else records)


def open_with_events(path, uses_ids, store=None):
    options = {"prediction": "p", "id": "id"} if uses_ids else {}
    settings = msgspec.structs.replace(build_settings(target=["y"], **options), events=str(path))
    return open_pipeline(settings, store)


@pytest.mark.parametrize("uses_ids", [False, True])
def test_events_depend_neither_on_later_data_nor_on_crashes(tmp_path, uses_ids):
    envelopes = build_faulty_envelopes(uses_ids)
    pipeline = open_with_events(tmp_path / "whole.jsonl", uses_ids)
    pipeline.process_envelopes(envelopes)
    pipeline.finish_input()
    expected = (tmp_path / "whole.jsonl").read_bytes()
    kinds = {json.loads(line)["kind"] for line in expected.splitlines()}
    assert kinds >= {"missing", "input_drift", "anomaly", "recovered"}

    store, path, rng, position = (
        MemoryCheckpointStore(),
        tmp_path / "cut.jsonl",
        random.Random(4),
        0,
    )
    store.save(open_with_events(path, uses_ids, store))
    while position < len(envelopes):
        pipeline = open_with_events(path, uses_ids, store)
        checkpoint = position + rng.randrange(1, 300)
        pipeline.process_envelopes(envelopes[position:checkpoint])
        store.save(pipeline)
        pipeline.process_envelopes(envelopes[checkpoint : checkpoint + rng.randrange(200)])
        pipeline.close()
        assert expected.startswith(path.read_bytes())
        position = checkpoint
    assert path.read_bytes() == expected
    assert pipeline.event_counts.total() == len(expected.splitlines())


def test_one_file_cannot_take_both_predictions_and_events(tmp_path):
    path = str(tmp_path / "out")
    with pytest.raises(InputError, match="both name"):
        open_pipeline(msgspec.structs.replace(build_settings(), events=path, predictions=path))


def test_a_predictions_file_of_the_first_release_keeps_its_columns(tmp_path):
    path = tmp_path / "predictions.csv"
    path.write_text("stream,target,case,time,actual,prediction,baseline,lower,upper,probability\n")
    settings = msgspec.structs.replace(build_settings(), predictions=str(path))
    pipeline = open_pipeline(settings, MemoryCheckpointStore())
    pipeline.process_envelopes(build_envelopes(["1", "2", "3"]))
    pipeline.finish_input()
    assert [len(row) for row in read_rows(path)] == [10] * 3


def test_a_forecaster_scores_anomalies_alike_by_case_by_array_and_after_a_dump():
    records = change_field(build_records(), "y", lambda _: 500.0, end=ONSET + 1)
    targets = [record["y"] for record in records]
    expected = Forecaster().learn_many(None, targets).anomaly_score.tolist()
    assert expected[ONSET] > 5 > 1 > np.quantile(expected[:ONSET], 0.99)
    model, scores = Forecaster(), []
    for index, target in enumerate(targets):
        model.learn_one({}, target)
        model = Forecaster.load(model.dump()) if index % 500 == 0 else model
        scores.append(model.anomaly_score)
    assert scores == expected
