"""New streams, `memory_bytes` and `disk_bytes`: none of them may change a stream's results."""

import math
import random
import tracemalloc
from collections import Counter

import pytest
from msgspec.structs import replace

from streamer.config.settings import Settings
from streamer.core.message_batch import MessageBatch
from streamer.reporting.metrics import render_metrics
from streamer.reporting.snapshot import take_snapshot
from streamer.reporting.summary import summarize_pipeline
from streamer.reporting.views import build_stream_view
from streamer.runtime.journal_consumer import JournalConsumer
from streamer.runtime.pipelines import open_pipeline
from streamer.runtime.state_format import open_state_directory
from tests.streamer.pipeline.test_checkpoints import EVERYTHING, build_feed_with_every_feature
from tests.streamer.reporting.test_metrics import HEALTHY
from tests.support.feeds import (
    START,
    MemoryCheckpointStore,
    Replay,
    build_envelopes,
    build_message,
    build_settings,
    build_tick,
    read_rows,
)


def open_live_pipeline(settings, store=None):
    pipeline = open_pipeline(settings, store or MemoryCheckpointStore())
    pipeline.defer_new_streams(True)
    return pipeline


def get_case_counts(pipeline):
    return {row["stream"]: row["cases"] for row in summarize_pipeline(pipeline)["streams"]}


def set_limits(settings, **limits):
    return replace(settings, limits=replace(settings.limits, **limits))


def run_with_restarts(settings, feed, stride):
    """Return the pipeline after `feed`, with a checkpoint and a crash at each `stride`."""
    store = MemoryCheckpointStore()
    for start in range(0, len(feed), stride):
        pipeline = open_live_pipeline(settings, store)
        pipeline.load_streams(start % 5)
        pipeline.process_envelopes(feed[start : start + stride])
        store.save(pipeline)
        pipeline.process_envelopes(feed[start + stride : start + stride + 11])
        pipeline.close()
    pipeline = open_live_pipeline(settings, store)
    while pipeline.load_streams():
        pass
    return pipeline


def build_rounds(stream_count, round_count, prefix="s"):
    return [
        build_message({"v": (n * n + stream) % 17}, f"{prefix}{stream}", START + 10 * n)
        for n in range(round_count)
        for stream in range(stream_count)
    ]


def test_a_stream_gets_its_models_at_its_third_record():
    pipeline = open_live_pipeline(Settings())
    pipeline.process_envelopes(build_envelopes(["1", "2", ("status", "hello")]))
    assert get_case_counts(pipeline) == {}
    assert sum(pipeline.rejections.counts.values()) == 1
    assert "once it has sent 3 records" in pipeline.get_notices()[0]
    pipeline.process_envelopes([build_message("3", at=START + 20)])
    assert get_case_counts(pipeline) == {"t": 3}


@pytest.mark.parametrize("stride", [23, 10_000])
def test_deferral_changes_no_case_or_prediction(tmp_path, stride):
    feed = [message for message in build_feed_with_every_feature(30) if message.topic]
    settings = set_limits(EVERYTHING, streams=100)
    path = tmp_path / "out.csv"
    pipeline = run_with_restarts(replace(settings, predictions=str(path)), feed, stride)
    assert pipeline.get_stream_usage().deferred_count == 3
    pipeline.finish_input()
    expected = Replay(feed, settings)

    def group_by_stream(rows):
        return sorted(rows, key=lambda row: row["stream"])

    assert group_by_stream(read_rows(path)) == group_by_stream(expected.rows)
    summary = summarize_pipeline(pipeline)
    assert (summary["streams"], summary["rejected"]) == (
        expected.summary["streams"],
        expected.rejected,
    )


def test_one_off_topics_are_bounded_and_counted_and_leave_room_for_streams(monkeypatch):
    monkeypatch.setattr("streamer.streams.deferred_streams.MAX_BYTES", 30_000)
    feed = build_rounds(1000, 1, "once/") + build_rounds(2, 5)
    pipelines = [run_with_restarts(build_settings({"streams": 2}), feed, n) for n in (97, 10_000)]
    assert summarize_pipeline(pipelines[0]) == summarize_pipeline(pipelines[1])
    assert get_case_counts(pipelines[0]) == {"s0": 5, "s1": 5}
    deferred_count = pipelines[0].get_stream_usage().deferred_count
    assert 50 < deferred_count < 150
    assert pipelines[0].rejections.counts == {"too_few_readings": 1000 - deferred_count}


def test_more_new_streams_than_fit_all_get_models_in_the_end(monkeypatch):
    monkeypatch.setattr("streamer.streams.deferred_streams.MAX_BYTES", 15_000)
    pipeline = open_live_pipeline(Settings())
    pipeline.process_envelopes(build_rounds(100, 40))
    case_counts = get_case_counts(pipeline)
    assert len(case_counts) == 100
    assert sum(case_counts.values()) + pipeline.rejections.counts["too_few_readings"] == 4000


def test_the_stream_limit_applies_to_deferred_streams_and_counts_their_records():
    pipeline = open_live_pipeline(build_settings({"streams": 2}))
    pipeline.process_envelopes(build_rounds(5, 6))
    assert get_case_counts(pipeline) == {"s0": 6, "s1": 6}
    assert pipeline.rejections.counts == {"too_many_streams": 18}


@pytest.fixture(scope="module")
def unlimited(tmp_path_factory):
    path = tmp_path_factory.mktemp("unlimited") / "out.csv"
    settings = replace(EVERYTHING, predictions=str(path))
    return run_with_restarts(settings, build_feed_with_every_feature(), 10_000), path.read_bytes()


@pytest.mark.parametrize(
    ("memory_bytes", "stride"), [(1, 10_000), (600_000, 10_000), (600_000, 29)]
)
def test_evictions_change_nothing(unlimited, tmp_path, memory_bytes, stride):
    expected, expected_predictions = unlimited
    path = tmp_path / "out.csv"
    settings = replace(set_limits(EVERYTHING, memory_bytes=memory_bytes), predictions=str(path))
    pipeline = run_with_restarts(settings, build_feed_with_every_feature(), stride)
    assert pipeline.get_stream_usage().evicted_count > 5
    assert path.read_bytes() == expected_predictions
    assert list(pipeline.events) == list(expected.events)
    assert pipeline.rejections.get_recent() == expected.rejections.get_recent()
    for group in expected.get_model_groups():
        copy = pipeline.find_model_group(group.stream.name)
        assert [entry.model.dump() for entry in copy.targets.values()] == [
            entry.model.dump() for entry in group.targets.values()
        ]


def test_evicted_streams_stay_in_the_metrics_the_summary_and_the_page():
    def report(**limits):
        pipeline = open_live_pipeline(build_settings(limits))
        pipeline.process_envelopes(build_rounds(30, 12))
        text = b"".join(render_metrics(take_snapshot(pipeline), HEALTHY))
        group = pipeline.find_model_group("s0")
        view = repr(build_stream_view(pipeline, group.targets["v"], START))
        lines = text[text.index(b"streamer_source_up") :]
        return pipeline.get_stream_usage().evicted_count, summarize_pipeline(pipeline), lines, view

    evicted_count, *actual = report(memory_bytes=500_000)
    assert evicted_count > 20
    assert (0, *actual) == report()


def test_the_anomaly_peak_of_an_evicted_stream_shows_for_a_while():
    rng, pipeline = random.Random(0), open_live_pipeline(build_settings({"memory_bytes": 500_000}))
    values = [*(rng.gauss(0, 1) for _ in range(600)), 1000.5, 0.5]
    feed = [build_message(value, "a", START - 700 + n) for n, value in enumerate(values)]
    pipeline.process_envelopes(feed + build_rounds(10, 3))
    assert "a" not in {group.stream.name for group in pipeline.get_model_groups()}
    early, late = (take_snapshot(pipeline, scrape_time=START + n).models for n in (0, 60))
    assert early.anomaly_scores[0] > 1
    assert math.isnan(late.anomaly_scores[0])


def test_a_record_that_would_outgrow_memory_is_rejected_and_its_stream_goes_on():
    wide = {f"sensor_{n}": 0.5 for n in range(900)}
    pipeline = open_live_pipeline(build_settings({"memory_bytes": 100_000_000}))
    messages = [*[{"v": 0.5}] * 3, {"v": 1.5} | wide, {"v": 2.5}, *[("wide", wide)] * 3]
    pipeline.process_envelopes(build_envelopes(messages))
    assert get_case_counts(pipeline) == {"t": 4}
    assert pipeline.rejections.counts == {"stream_too_large": 4}
    assert pipeline.get_stream_usage().memory_bytes < 200_000


def test_the_least_recently_used_streams_are_evicted():
    pipeline = open_live_pipeline(build_settings({"memory_bytes": 1_000_000}))
    for n in range(100):
        messages = [(f"cold{n}", "1")] * 3 + [("hot", "1")]
        pipeline.process_envelopes([build_message(p, topic, START + n) for topic, p in messages])
        assert {"hot", f"cold{n}"} <= {g.stream.name for g in pipeline.get_model_groups()} or n < 2
        assert pipeline.get_stream_usage().memory_bytes <= 1_000_000


def test_an_evicted_stream_closes_its_windows_and_falls_silent():
    def run_feed(**limits):
        limits |= {"silent_after": "10m"}
        pipeline = open_live_pipeline(build_settings(limits, every="1m"))
        pipeline.process_envelopes(build_rounds(20, 3))
        for second in range(30, 700, 10):
            pipeline.process_envelopes([build_tick(START + second)])
            yield get_case_counts(pipeline)

    case_counts = list(run_feed(memory_bytes=300_000))
    assert case_counts == list(run_feed())
    assert (case_counts[-20]["s0"], case_counts[-1]) == (8, {})


def test_memory_is_bounded_within_one_entry_of_a_replayed_journal():
    rng, settings = random.Random(0), build_settings({"memory_bytes": 4_000_000})
    feed = [
        build_message({f"f{n}": rng.random() for n in range(8)}, f"s{stream}")
        for _ in range(4)
        for stream in range(80)
    ]
    with open_state_directory(None) as store:
        consumer = JournalConsumer(settings, store)
        consumer.pipeline.process_envelopes(build_rounds(1, 3, "warm"))
        store.journal.append_batches([MessageBatch("s", feed)])
        tracemalloc.start()
        try:
            list(consumer.replay_journal(1))
            peak_bytes = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert Counter(get_case_counts(consumer.pipeline).values()) == {4: 80, 3: 1}
        for write in consumer.generate_checkpoint_writes():
            write()
        assert peak_bytes < 12_000_000 < store.checkpoints.measure_size() / 2


@pytest.mark.parametrize(("memory_bytes", "stride"), [(None, 10_000), (300_000, 31)])
def test_past_disk_bytes_new_streams_are_refused_and_old_ones_go_on(memory_bytes, stride):
    feed = build_rounds(40, 6)
    settings = build_settings({"disk_bytes": 2_000_000})
    expected = summarize_pipeline(run_with_restarts(settings, feed, 10_000))
    pipeline = run_with_restarts(set_limits(settings, memory_bytes=memory_bytes), feed, stride)
    assert summarize_pipeline(pipeline) == expected
    case_counts = get_case_counts(pipeline)
    assert 5 < len(case_counts) < 30
    assert set(case_counts.values()) == {6}
    assert expected["rejected"] == {"disk_limit": 6 * (40 - len(case_counts))}
    assert "disk_bytes" in expected["notices"][0]


def test_an_idle_stream_returns_past_disk_bytes():
    settings = Settings()
    pipeline = open_live_pipeline(set_limits(settings, disk_bytes=50_000, silent_after="1m"))
    pipeline.process_envelopes([*build_rounds(2, 3), build_tick(START + 600)])
    assert get_case_counts(pipeline) == {}
    pipeline.process_envelopes([build_message({"v": 1}, f"s{n}", START + 700) for n in range(2)])
    assert get_case_counts(pipeline) == {"s0": 4}
