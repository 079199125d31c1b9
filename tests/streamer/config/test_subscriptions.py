import pytest

from streamer.config.loading import load_settings


def get_topics(source, topic, join):
    flags = {"source": source, "topic": (topic,), "join": (join,)}
    return load_settings(None, flags, {}).sources[0].topic


@pytest.mark.parametrize(
    ("topic", "join"), [("w/+/+", "w/#"), ("w/+/#", "w/#"), ("+/+", "#"), ("w/a", "w/+")]
)
def test_a_join_that_is_only_partly_covered_is_subscribed(topic, join):
    assert get_topics("mqtt://localhost", topic, join) == (topic, join)


@pytest.mark.parametrize(("topic", "join"), [("#", "#"), ("+/#", "w/#"), ("w/#", "w/+/#")])
def test_a_covered_join_is_not_subscribed_again(topic, join):
    assert get_topics("mqtt://localhost", topic, join) == (topic,)


@pytest.mark.parametrize("scheme", ["kafka", "KAFKA"])
def test_a_join_adds_no_kafka_topic(scheme):
    assert get_topics(f"{scheme}://localhost:9092", "plant", "w/#") == ("plant",)
