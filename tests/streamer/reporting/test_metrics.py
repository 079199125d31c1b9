import re
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.health import Health
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.metrics import render_metrics
from streamer.reporting.snapshot import take_snapshot
from streamer.reporting.summary import summarize_pipeline
from tests.support.comparisons import open_compared_pipeline
from tests.support.plant import (
    HEALTHY,
    MARKUP,
    START,
    TOPICS,
    build_plant,
    run_plant,
    send_paused_total,
    send_records,
)
from tests.support.programs import find_program


@pytest.fixture(scope="module")
def pipeline():
    return build_plant()


def scrape_metrics(pipeline, health=HEALTHY):
    return b"".join(render_metrics(take_snapshot(pipeline, scrape_time=0), health)).decode()


def parse_samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def get_sample_values(text, name, by, **labels):
    """The samples of streamer_`name` that have these labels, keyed by the label `by`."""
    return {
        sample.labels.get(by): sample.value
        for sample in parse_samples(text)
        if sample.name == f"streamer_{name}" and labels.items() <= sample.labels.items()
    }


def test_promtool_accepts_a_full_and_an_empty_scrape(pipeline):
    for text in scrape_metrics(pipeline), scrape_metrics(Pipeline(Settings()), Health()):
        subprocess.run(
            [find_program("promtool"), "check", "metrics"], input=text.encode(), check=True
        )


def test_the_reference_lists_every_metric_with_its_labels():
    joined = StreamOptions(target=("y",), prediction="p", id="id")
    pipeline = Pipeline(Settings(topics=(*TOPICS, ("orders", joined))))
    run_plant(pipeline, range(1500))
    send_records(pipeline, "orders", [{"id": n, "p": n} for n in range(5)])
    send_paused_total(pipeline)
    send_records(pipeline, "valve", [{"is_open": n % 2 == 0} for n in range(200)])
    health = Health(
        sources={"plant": True},
        publish_up=True,
        consumer_lags={"0": 0},
        http_responses={"plant": {204: 1}},
    )
    with open_compared_pipeline() as compared:
        texts = scrape_metrics(compared), scrape_metrics(pipeline, health)
    exported = {
        sample.name: set(sample.labels)
        for text in texts
        for sample in parse_samples(text)
        if sample.name.startswith("streamer_")
    }
    page = (Path(__file__).parents[3] / "docs/reference/metrics.md").read_text()
    documented = {
        name: set(re.findall(r"\w+", labels.replace("S", "stream target")))
        for name, labels in re.findall(r"^\| `(streamer_\w+)` \|(.*?)\|", page, re.MULTILINE)
    }
    assert documented == exported
    assert set(re.findall(r"# TYPE (streamer_\w+)", "".join(texts))) == set(documented)


def test_errors_and_times_of_a_known_feed():
    pipeline = Pipeline(Settings())
    send_records(
        pipeline, "tank", [{"level": x, "time": 1e9 + 60 * i} for i, x in enumerate([1, 4, 2, 9])]
    )
    text = scrape_metrics(pipeline)
    errors = get_sample_values(text, "absolute_error_total", "predictor")
    assert set(errors) == {"model", "network", "no_change", "mean"}
    assert errors["no_change"] == 3 + 2 + 7
    assert errors["mean"] == pytest.approx(3 + 0.5 + 9 - 7 / 3)
    assert get_sample_values(text, "scored_cases_total", "target") == {"level": 3}
    assert get_sample_values(text, "messages_total", "source") == {"plant": 4}
    assert get_sample_values(text, "last_case_timestamp_seconds", "stream") == {"tank": 1e9 + 180}
    assert get_sample_values(text, "last_arrival_timestamp_seconds", "stream") == {
        "tank": START + 3
    }
    assert get_sample_values(text, "case_interval_seconds", "stream") == {"tank": 60}


def test_errors_equal_the_summary_to_the_last_bit(pipeline):
    totals = get_sample_values(
        scrape_metrics(pipeline), "absolute_error_total", "stream", predictor="model"
    )
    streams = summarize_pipeline(pipeline)["streams"]
    assert [totals[s["stream"]] / s["scored"] for s in streams] == [s["mae"] for s in streams]
    assert MARKUP in totals


def test_each_kind_of_trouble_shows_on_its_own_stream(pipeline):
    text = scrape_metrics(pipeline)
    verdicts = get_sample_values(text, "verdict", "stream", against="no_change")
    assert (verdicts["kiln"], verdicts["press"]) == (1, -1)
    saturation = get_sample_values(text, "layer_saturation_ratio", "stream")
    assert saturation["kiln"] < 0.5 <= saturation["press"]
    assert get_sample_values(text, "drift_events_total", "stream")["pump"] == 1
    assert get_sample_values(text, "input_moved", "input", stream="pump") == {"load": 1}
    assert set(get_sample_values(text, "class_recall_ratio", "class")) == {"open", "shut", MARKUP}
    assert set(get_sample_values(text, "input_importance", "stream")) == {"kiln"}
    assert get_sample_values(text, "rejected_total", "reason")["unparsable"] == 2


@pytest.mark.parametrize(
    "reading", [lambda case: 100 - case // 700, lambda case: "on line"], ids=["battery", "status"]
)
def test_a_target_that_stands_still_does_not_saturate_the_default_model(reading):
    pipeline = Pipeline(Settings(defaults=StreamOptions(target=("x",))))
    send_records(pipeline, "sensor", [{"x": reading(case)} for case in range(10_000)])
    text = scrape_metrics(pipeline)
    assert get_sample_values(text, "layer_saturation_ratio", "layer")["1"] < 0.5
    assert get_sample_values(text, "node_reinits_total", "stream") == {"sensor": 0}


def test_only_the_layers_that_exist_have_samples():
    pipeline = Pipeline(Settings(defaults=StreamOptions(shape=(8, 4))))
    send_records(pipeline, "tank", [case % 7 for case in range(200)])
    text = scrape_metrics(pipeline)
    assert set(get_sample_values(text, "layer_dead_nodes", "layer")) == {"1", "2"}
    assert set(get_sample_values(text, "layer_update_ratio", "layer")) == {"1", "2", "output"}


def test_relative_mae_is_absent_while_no_change_makes_no_error():
    pipeline = Pipeline(Settings())
    send_records(pipeline, "flat", [5] * 50)
    assert get_sample_values(scrape_metrics(pipeline), "relative_mae", "stream") == {}


def test_a_withheld_verdict_is_zero():
    pipeline = Pipeline(Settings())
    readings = [{"device": "ab"[i % 2], "temp": 50 * (i % 2) + i % 7 / 10} for i in range(2000)]
    send_records(pipeline, "shared", readings)
    text = scrape_metrics(pipeline)
    assert get_sample_values(text, "relative_mae", "target")["temp"] < 0.5
    assert get_sample_values(text, "verdict", "against", target="temp") == {
        "no_change": 0,
        "mean": 0,
        "best": 0,
    }


def test_counters_exist_before_their_first_event():
    text = scrape_metrics(Pipeline(Settings()), Health(sources={"plant": False}))
    assert get_sample_values(text, "source_up", "source") == {"plant": 0}
    assert get_sample_values(text, "messages_total", "source") == {"plant": 0}
    assert get_sample_values(text, "rejected_total", "reason")["unparsable"] == 0


def test_a_snapshot_does_not_see_later_messages():
    pipeline = Pipeline(Settings())
    send_records(pipeline, "tank", [1, 2, 3])
    snapshot = render_metrics(take_snapshot(pipeline), HEALTHY)
    send_records(pipeline, "tank", [4, 5], START + 3)
    text = b"".join(snapshot).decode()
    assert get_sample_values(text, "cases_total", "stream") == {"tank": 3}
    assert get_sample_values(text, "messages_total", "source") == {"plant": 3}
