import json

from streamer.config.settings import Settings
from streamer.core.envelope import Envelope
from streamer.core.health import Health
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.metrics import render_metrics
from streamer.reporting.pipeline_set import PipelineSet
from streamer.reporting.summary import render_summary, summarize_pipeline


def build_pipeline(*topics):
    pipeline = Pipeline(Settings())
    for topic in topics:
        payloads = [json.dumps({"v": number % (3 + ord(topic) % 4)}) for number in range(40)]
        envelopes = [Envelope("feed", topic, 1e9, 0, text.encode()) for text in [*payloads, "{"]]
        pipeline.process_envelopes(envelopes)
    return pipeline


def build_set(*partitions):
    pipelines = PipelineSet()
    pipelines.partitions |= {n: build_pipeline(*topics) for n, topics in enumerate(partitions)}
    return pipelines


def test_partitions_are_summarized_like_one_pipeline():
    actual = render_summary(build_set("ad", "", "bc").take_snapshot())
    expected = summarize_pipeline(build_pipeline(*"abcd"))
    assert [entry["stream"] for entry in actual["streams"]] == list("abcd")
    for key in ("streams", "rejected", "event_counts", "faults"):
        assert actual[key] == expected[key]


def test_a_stream_is_found_in_its_partition():
    pipelines = build_set("a", "b", "c")
    assert [pipelines.find_pipeline(name) for name in "abc"] == pipelines.list_pipelines()
    assert PipelineSet().find_pipeline("a").find_model_group("a") is None


def test_each_partition_has_its_own_counters_and_lag():
    health = Health(consumer_lags={"0": 7, "1": 0})
    text = b"".join(render_metrics(build_set("ab", "c").take_snapshot(), health)).decode()
    assert 'streamer_messages_total{source="feed",partition="0"} 82' in text
    assert 'streamer_messages_total{source="feed",partition="1"} 41' in text
    assert 'streamer_consumer_lag_records{partition="0"} 7' in text


def test_a_stream_in_two_partitions_is_reported():
    notices = build_set("ab", "a").take_snapshot().notices
    assert any("records of a are in several partitions" in notice for notice in notices)
