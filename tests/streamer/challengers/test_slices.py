"""--slice: scores for each value of a field, and faults that name one."""

import random
from contextlib import closing

import msgspec
import numpy as np
import pytest

from benchmarks.challengers import FAULTS, HEALTHY_FEEDS, find_slice_events
from engine.comparison import decode_tables, encode_tables
from streamer.runtime.pipelines import open_pipeline
from streamer.streams.serialization import read_stream
from tests.streamer.pipeline.test_columnar_path import count_python_calls
from tests.support.comparisons import generate_orders, load_options, run_feed, run_stream
from tests.support.feeds import START, MemoryCheckpointStore, build_envelopes

FLAGS = {"target": "minutes", "prediction": "eta", "slice": "region"}


def get_counts(entry):
    return {row["value"]: row["scored"] for row in entry["slices"]}


def test_each_value_has_its_exact_scores_and_the_other_figures_are_unchanged():
    orders = list(generate_orders(1000))
    entry = run_stream(orders, **FLAGS)
    for row in (slices := entry.pop("slices")):
        own = [order for order in orders[1:] if order["region"] == row["value"]]
        errors = np.array([order["eta"] - order["minutes"] for order in own])
        assert (row["field"], row["scored"], row["share"]) == ("region", len(own), len(own) / 999)
        expected = abs(errors).mean(), errors.mean(), np.sqrt((errors**2).mean())
        assert (row["mae"], row["bias"], row["rmse"]) == pytest.approx(expected)
    assert len(slices) == 4
    assert entry == run_stream(orders, target="minutes", prediction="eta")


def test_a_broken_segment_is_named_until_it_recovers():
    orders = list(generate_orders(8000, broken_from=6000))
    summary, events = run_feed(orders, **FLAGS)
    worst = summary["streams"][0]["slices"][0]
    assert (worst["value"], worst["faults"]) == ("north", ["slice_error", "slice_bias"])
    assert {f["field"] for f in summary["faults"] if "slice" in f["kind"]} == {"region=north"}
    named = [event for event in events if event.kind.startswith("slice_")]
    assert {(event.field, event.detail["value"]) for event in named} == {("region", "north")}
    assert 6000 < named[0].case < 6500
    summary, events = run_feed([*orders, *generate_orders(8000, seed=1)], **FLAGS)
    assert not any(row["faults"] for row in summary["streams"][0]["slices"])
    recovered = {e.detail["kind"] for e in events if e.kind == "recovered" and e.field == "region"}
    assert recovered == {"slice_error", "slice_bias"}


def test_the_condition_of_a_segment_that_stops_coming_ends():
    orders = [*generate_orders(3000, broken_from=0), *generate_orders(2000, broken_region="new")]
    summary, events = run_feed(orders, **FLAGS)
    assert [e.kind for e in events if e.field == "region"] == ["slice_error", "recovered"]
    assert not any(row["faults"] for row in summary["streams"][0]["slices"])


@pytest.mark.parametrize("name", FAULTS)
def test_each_kind_of_fault_in_4_percent_of_the_cases_names_that_segment_alone(name):
    assert {value for _, value in find_slice_events(name, seed=0)} == {"0"}


@pytest.mark.parametrize("name", HEALTHY_FEEDS)
def test_a_feed_without_a_broken_segment_names_none(name):
    assert find_slice_events(name, seed=0) == []


def test_values_are_bounded_and_compared_as_identifiers():
    values = [7, "7", 7.0, None, " ", True, "x" * 300, *(f"user{n}" for n in range(500)), "(other)"]
    records = [{"y": n % 7, "s": value} for n, value in enumerate([7, *values])] + [{"y": 1}]
    entry = run_stream(records, target="y", slice="s", limits={"slice_values": 4})
    assert get_counts(entry) == {"7": 3, None: 4, "True": 1, "user0": 1, "user1": 1, "(other)": 499}


def test_a_slice_field_may_be_an_input_or_the_target():
    rng = random.Random(0)
    records = [{"y": rng.choice(["cat", "dog"]), "shop": rng.choice([1, 2])} for _ in range(200)]
    entry = run_stream(records, target="y", slice=["y", "shop"], horizon=0)
    assert set(get_counts(entry)) == {"cat", "dog", "1", "2"}
    assert entry["mae"] == run_stream(records, target="y", horizon=0)["mae"]


def test_a_window_has_the_latest_value_and_a_duration_the_value_in_force():
    records = [{"time": START + 10 * n, "y": n % 7, "s": "ab"[n >= 50]} for n in range(60)]
    assert get_counts(run_stream(records, target="y", slice="s", every="20s")) == {"a": 24, "b": 4}
    assert get_counts(run_stream(records, target="y", slice="s", horizon="15s")) == {
        "a": 49,
        "b": 9,
    }


def test_prediction_fields_and_slices_run_no_python_for_each_record():
    envelopes = build_envelopes([(f"t{n % 20}", o) for n, o in enumerate(generate_orders(12_000))])
    settings = load_options(**FLAGS | {"prediction": ["eta", "good", "bad"]})
    with closing(open_pipeline(settings)) as pipeline:
        pipeline.process_envelopes(envelopes[:8000])
        assert count_python_calls(pipeline, envelopes[8000:]) < 4000 / 4


def test_a_stored_counter_that_would_be_a_negative_index_is_refused():
    orders, store = list(generate_orders(50)), MemoryCheckpointStore()
    run_feed(orders, store, **FLAGS)
    saved = read_stream(store.blobs["stream/t"])
    challengers, tables = decode_tables(saved.scoreboards[0].tables)
    tables[0]["drift"]["count"] = -5
    saved.scoreboards[0].tables = encode_tables(challengers, tables)
    store.blobs["stream/t"] = msgspec.msgpack.encode(saved)
    assert run_stream(orders[:9], store, **FLAGS)["cases"] == 9
    assert "slices.drift.count must be in" in store.aside[0][2]
