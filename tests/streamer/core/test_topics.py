import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from streamer.core.errors import InputError
from streamer.core.topics import MqttFilters, ZeroMqFilters

topics = st.lists(st.sampled_from(["a", "b", "$c"]), min_size=1, max_size=3).map("/".join)
filters = st.builds(
    lambda levels, tail: "/".join(levels + tail) or "#",
    st.lists(st.sampled_from(["a", "b", "+", "$c"]), max_size=3),
    st.sampled_from([[], ["#"]]),
)


@given(st.lists(filters, min_size=1, max_size=4), topics)
def test_a_expected_topic_matches_exactly_one_subscription(patterns, topic):
    mqtt = MqttFilters(patterns)
    is_expected = any(topic_matches_sub(pattern, topic) for pattern in patterns)
    assert mqtt.matches_topic(topic) == is_expected
    if is_expected:
        assert sum(topic_matches_sub(pattern, topic) for pattern in mqtt.subscriptions) == 1


def test_filters_that_share_no_topic_are_subscribed_as_given():
    patterns = ["a/+/c", "b/#", "$share/group/d"]
    assert MqttFilters(patterns).subscriptions == patterns
    assert MqttFilters(patterns).matches_topic("d")


@pytest.mark.parametrize("pattern", ["", "a/#/b", "a+", "a/b#"])
def test_a_malformed_filter_is_rejected(pattern):
    with pytest.raises(InputError, match="not a topic filter"):
        MqttFilters([pattern])


@pytest.mark.parametrize(
    ("pattern", "prefix", "matching", "not_matching"),
    [
        ("kiln", "kiln", ["kiln", "kiln/top", "kiln.top"], ["kiln2", "kil"]),
        ("tick.", "tick.", ["tick.EUR"], ["ticker"]),
        ("kiln*", "kiln", ["kiln", "kiln2"], ["oven"]),
        ("site/+/temp", "site/", ["site/a/temp"], ["site/a/door"]),
        ("site/#", "site", ["site", "site/a/b"], ["sites"]),
    ],
)
def test_zeromq_filters(pattern, prefix, matching, not_matching):
    zeromq = ZeroMqFilters([pattern])
    assert zeromq.prefixes == {prefix}
    assert [topic for topic in matching + not_matching if zeromq.matches_topic(topic)] == matching


@given(
    st.lists(st.tuples(st.sampled_from(["", "$share/g/", "$queue/"]), filters), min_size=1), topics
)
def test_shared_filters_merge_too(prefixed_patterns, topic):
    mqtt = MqttFilters([prefix + pattern for prefix, pattern in prefixed_patterns])
    matching = [s for s in mqtt.subscriptions if MqttFilters([s]).matches_topic(topic)]
    assert len(matching) == 1 or not mqtt.matches_topic(topic)
    if any(topic_matches_sub(p, topic) for prefix, p in prefixed_patterns if not prefix):
        assert not matching[0].startswith(("$share/", "$queue/"))


@pytest.mark.parametrize(
    ("patterns", "received", "expected"),
    [
        (["a.b/#"], "a/b/c/d", "a.b/c/d"),
        (["a.b/#"], "a/b", "a.b"),
        (["a.b/#"], "a/c", None),
        (["a.b/#", "a/#"], "a/b/c", "a/b/c"),
        (["a.b/c", "+/x", "k/#"], "a/b/c", None),
        (["spBv1/0/#"], "spBv1/0/g", "spBv1/0/g"),
    ],
)
def test_dots_are_restored_only_where_no_other_broker_would_send_the_topic(
    patterns, received, expected
):
    assert MqttFilters(patterns).resolve_topic(received) == expected
