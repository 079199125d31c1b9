import math
import random

import msgspec
import pytest

from streamer.config.limits import Limits
from streamer.config.settings import Settings
from streamer.config.source import SourceOptions
from streamer.config.stream import StreamOptions as Options
from streamer.core.envelope import BACKLOG
from streamer.core.errors import InputError
from streamer.reporting.summary import summarize_pipeline
from streamer.runtime.pipelines import open_pipeline
from tests.support import sparkplug
from tests.support.feeds import (
    START,
    MemoryCheckpointStore,
    build_envelopes,
    build_message,
    build_settings,
    build_tick,
    read_rows,
)

JOIN = Options(target=("y",), prediction="p", id="n")
EVERYTHING = Settings(
    topics=(
        ("keyed", Options(key="k", horizon=3)),
        ("words", Options(target=("mode",), inputs=("shift", "x"), horizon=0)),
        ("meter", Options(counter=("value",))),
        ("spans/#", Options(every="20s", counter=("n",))),
        ("local", Options(timezone="Europe/Rome")),
        ("join/#", JOIN),
        ("chance", Options(target=("y",), prediction="p")),
        ("spBv1.0/#", Options(format="sparkplug")),
    ),
    limits=Limits(silent_after="100s", waiting_predictions=6, prediction_wait="60s", streams=16),
)


def build_feed_with_every_feature(steps=70):
    rng, feed, total = random.Random(1), [], 0
    for n in range(steps):
        now, x = START + 5 * n, round(rng.gauss(0, 1), 3)
        total = 0 if rng.random() < 0.1 else total + rng.randrange(5)
        erratic_time = now - 10 * (n % 9 == 8) - 500 * (n > 40) + 9000 * (n > 55)
        reading = {"ts": erratic_time, "a": x, "on": x > 0, "b": None if 15 < n < 45 else 2**70 * x}
        spark = sparkplug.encode_metric(x, None if n else "m", 4, sparkplug.DOUBLE)
        sent = [
            ("plain", reading | ({"late_field": n} if n > 30 else {})),
            *[("plain", reading)] * (n % 4 == 0),
            ("keyed", {"k": n % 2, "v": x, "ts": START + n // 6}),
            ("mixed", {"id": n % 3, "v": x + 9 * (n % 3)}),
            ("huge", {"id": n, "v": 2**70 + n}),
            ("spans/huge", {"v": 2**70 + n}),
            (
                "words",
                {
                    "mode": rng.choice("abcdef"[: 2 + n // 9]),
                    "shift": f"s{n // 20}",
                    "x": x,
                    "big": 2**70,
                },
            ),
            ("meter", str(total)),
            ("status", "OFF" if n < 10 else str(x)),
            *[("spans/arrival", {"v": x, "n": total})] * (n % 7 < 2),
            ("spans/own", {"ts": now - 1, "v": x if n % 5 else None}),
            ("local", {"time": f"2026-10-25T02:{n * 2 % 60:02}:00", "v": x}),
            ("join/model", {"n": n, "p": x, "x": x}),
            *[("join/facts", {"n": n - rng.randrange(-1, 5), "y": x})] * (n > 3),
            ("chance", {"y": rng.choice("ab"), "p": {"a": 0.3, "bc"[n > 20]: 0.7}}),
            (f"spBv1.0/g/N{'DATA' if n else 'BIRTH'}/e", sparkplug.encode_payload(now, spark)),
            *[("sleepy", str(x))] * (n < 5 or n > 50),
            *[(f"brief/{n}", "1")] * (n % 10 == 0),
            ("junk", "%%"),
        ]
        flags = BACKLOG * (20 < n < 24)
        feed += [build_message(payload, topic, now, flags) for topic, payload in sent] + [
            build_tick(now + 1)
        ]
    return feed


def get_results(pipeline):
    while pipeline.load_streams(3):
        pass
    summary = summarize_pipeline(pipeline)
    del summary["notices"]
    models = [entry.model.dump() for entry in pipeline.get_target_models()]
    return summary, models, list(pipeline.events), pipeline.message_counts


def add_predictions_path(path, settings=EVERYTHING):
    return msgspec.structs.replace(settings, predictions=str(path))


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    path = tmp_path_factory.mktemp("uninterrupted") / "out.csv"
    pipeline = open_pipeline(add_predictions_path(path), MemoryCheckpointStore())
    pipeline.process_envelopes(build_feed_with_every_feature())
    pipeline.close()
    return get_results(pipeline), path.read_bytes()


def test_the_feed_reaches_every_feature(uninterrupted):
    (summary, *_), _ = uninterrupted
    assert set(summary["rejected"]) >= {
        *("repeat", "late", "counter_reset", "missing", "unparsable", "too_many_streams"),
        *("prediction_expired", "prediction_after_target", "no_prediction"),
    }
    assert any(stream.get("withheld") for stream in summary["streams"])


@pytest.mark.parametrize("stride", [7, 29, 101, 400])
def test_restarts_at_any_point_change_nothing(uninterrupted, tmp_path, stride):
    feed, store, path = (
        build_feed_with_every_feature(),
        MemoryCheckpointStore(),
        tmp_path / "out.csv",
    )
    for start in range(0, len(feed), stride):
        pipeline = open_pipeline(add_predictions_path(path), store)
        pipeline.load_streams(start % 5)
        pipeline.process_envelopes(feed[start : start + stride])
        store.save(pipeline)
        # What follows the checkpoint is lost in the crash, and comes again from the journal.
        pipeline.process_envelopes(feed[start + stride : start + stride + 11])
        pipeline.close()
    assert path.read_bytes() == uninterrupted[1]
    assert get_results(open_pipeline(EVERYTHING, store)) == uninterrupted[0]


def test_checkpoints_and_batch_cuts_change_nothing(uninterrupted):
    store = MemoryCheckpointStore()
    pipeline = open_pipeline(EVERYTHING, store)
    for count, envelope in enumerate(build_feed_with_every_feature()):
        pipeline.process_envelopes([envelope])
        if count % 13 == 0:
            store.save(pipeline)
    assert get_results(pipeline) == uninterrupted[0]


def trained(settings, messages):
    store = MemoryCheckpointStore()
    pipeline = open_pipeline(settings, store)
    pipeline.process_envelopes(build_envelopes(messages))
    store.save(pipeline)
    return pipeline, store


def count_cases(pipeline):
    return {(s["stream"], s["target"]): s["cases"] for s in summarize_pipeline(pipeline)["streams"]}


def list_changed_keys(pipeline):
    return {key for key, _ in pipeline.iterate_changes() if not key.startswith("history/")}


def test_only_streams_that_changed_are_saved():
    pipeline, _ = trained(Settings(), [("a", "1"), ("b", "1"), ("words", "hello")])
    pipeline.process_envelopes([build_message("2", "b")])
    stream_bytes = pipeline.unsaved_bytes - pipeline.history.unsaved_bytes
    assert stream_bytes == pipeline.get_stream_usage().memory_bytes / 2
    assert list_changed_keys(pipeline) == {"stream/b", "pipeline"}


def test_streams_load_in_slices_or_when_a_message_comes():
    _, store = trained(Settings(), [(f"t{n}", "1") for n in range(10)])
    pipeline = open_pipeline(Settings(), store)
    assert pipeline.get_target_models() == []
    pipeline.process_envelopes([build_message("2", "t7")])
    assert count_cases(pipeline) == {("t7", "value"): 2}
    assert (pipeline.load_streams(5), len(pipeline.get_target_models())) == (True, 6)
    assert (pipeline.load_streams(5), len(pipeline.get_target_models())) == (False, 10)
    assert list_changed_keys(pipeline) == {"stream/t7", "pipeline"}


@pytest.mark.parametrize("restart", [False, True])
def test_a_silent_stream_leaves_and_comes_back_with_its_model(restart):
    settings = build_settings(limits={"silent_after": "1h", "streams": 2})
    pipeline, store = trained(settings, [("a", "1"), ("b", "1")])
    pipeline.process_envelopes(
        [build_message("2", "a"), build_message("2", "b", START + 3000), build_tick(START + 4000)]
    )
    if restart:
        store.save(pipeline)
        pipeline = open_pipeline(settings, store)
        pipeline.load_streams()
    assert count_cases(pipeline) == {("b", "value"): 2}
    pipeline.process_envelopes([build_message("3", "a", START + 5000)])
    assert count_cases(pipeline) == {("a", "value"): 3, ("b", "value"): 2}


RECORDS = [{"x": n, "y": n * n, "on": n % 2 == 0} for n in range(3)]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"target": ["x"]}, {"target": ["x", "y"], "missing": ["-1"]}, {"x": 6, "y": 3}),
        ({"target": ["x"]}, {"target": ["x"], "horizon": 1, "key": "absent"}, {"x": 6}),
        ({"target": ["on"]}, {"target": ["on"], "timezone": "Asia/Tokyo"}, {"on": 6}),
    ],
)
def test_models_that_a_new_config_does_not_affect_go_on(before, after, expected):
    _, store = trained(build_settings(**before), RECORDS)
    pipeline = open_pipeline(build_settings(**after), store)
    pipeline.process_envelopes(build_envelopes(RECORDS))
    assert count_cases(pipeline) == {("t", target): count for target, count in expected.items()}
    notices = ["--key names 'absent', which t never sent."] if "key" in after else []
    assert (store.aside, pipeline.get_notices()) == ([], notices)


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ({"target": ["x"]}, {"x": 6}),
        ({"horizon": 2}, {"x": 3, "y": 3, "on": 3}),
        ({"task": "regression"}, {"x": 6, "y": 6, "on": 3}),
        ({"counter": ["x"]}, {"x": 2, "y": 3, "on": 3}),
        ({"inputs": []}, {"x": 3, "y": 3, "on": 3}),
    ],
)
def test_a_model_that_cannot_go_on_is_kept_aside_and_reported(after, expected):
    _, store = trained(Settings(), RECORDS)
    original = store.get("stream/t")
    pipeline = open_pipeline(build_settings(**after), store)
    pipeline.process_envelopes(build_envelopes(RECORDS))
    assert count_cases(pipeline) == {("t", target): count for target, count in expected.items()}
    ((key, data, reason),) = store.aside
    assert (key, data) == ("stream/t", original)
    assert next(iter(after)) in reason
    assert reason in pipeline.get_notices()[0]


def test_a_stream_that_the_config_no_longer_feeds_stays_on_the_shelf():
    _, store = trained(Settings(), ["1"])
    pipeline = open_pipeline(build_settings(ignore=True), store)
    pipeline.load_streams()
    store.save(pipeline)
    assert pipeline.get_target_models() == []
    assert "no longer feeds t" in pipeline.get_notices()[-1]
    pipeline = open_pipeline(Settings(), store)
    pipeline.process_envelopes([build_message("2")])
    assert count_cases(pipeline) == {("t", "value"): 2}


def test_adding_a_source_renames_the_streams_and_keeps_their_models():
    a, b = (SourceOptions(url=f"mqtt://{name}", name=name) for name in "ab")
    _, store = trained(Settings(sources=(a,)), [build_message("1", source="a")])
    pipeline = open_pipeline(Settings(sources=(b, a)), store)
    pipeline.process_envelopes([build_message("2", source="b"), build_message("2", source="a")])
    assert count_cases(pipeline) == {("a/t", "value"): 2, ("b/t", "value"): 1}


def test_a_damaged_stream_is_kept_aside_once_and_starts_again():
    _, store = trained(Settings(), ["1"])
    store.blobs["stream/t"] = store.blobs["stream/t"][:-50]
    pipeline = open_pipeline(Settings(), store)
    pipeline.process_envelopes(build_envelopes(["hello", "hello", "2"]))
    assert (count_cases(pipeline), len(store.aside)) == ({("t", "value"): 1}, 1)


def test_damage_to_the_pipelines_own_state_is_refused():
    store = MemoryCheckpointStore()
    store.blobs["pipeline"] = b"\xc1"
    with pytest.raises(InputError, match="damaged"):
        open_pipeline(Settings(), store)


def test_predictions_are_appended_to_a_file_that_was_cut_short_or_added_to(tmp_path):
    path, store = tmp_path / "out.csv", MemoryCheckpointStore()
    for value in ("1", "2", "3"):
        pipeline = open_pipeline(add_predictions_path(path, Settings()), store)
        pipeline.process_envelopes([build_message(value)])
        store.save(pipeline)
        pipeline.close()
        with path.open("a") as file:
            file.write("a note")
    rows = [row for row in read_rows(path) if row["stream"] == "t"]
    assert [float(row["actual"]) for row in rows] == [1, 2, 3]
    assert math.isfinite(float(rows[-1]["prediction"]))
