import pytest

from streamer.config.source import SourceOptions
from streamer.core.errors import InputError
from streamer.outputs.destination import parse_destination

SOURCES = [SourceOptions(url="zmq+sub://a:1"), SourceOptions(url="mqtt://b", username="ada")]


@pytest.mark.parametrize(
    ("value", "address", "topic", "username"),
    [
        ("my/out/", "mqtt://b:1883", "my/out", "ada"),
        ("mqtt://b:1883/out", "mqtt://b:1883", "out", "ada"),
        ("mqtt://c", "mqtt://c:1883", "streamer", None),
        ("mqtts://c/out?username=bo&ca_file=ca.pem", "mqtts://c:8883", "out", "bo"),
        ("wss://c/path?topic=out", "wss://c:443/path", "out", None),
        ("zmq+pub://c:5", "zmq+pub://c:5", "streamer", None),
    ],
)
def test_only_a_sources_own_broker_gets_its_credentials(value, address, topic, username):
    destination = parse_destination(value, SOURCES)
    assert (str(destination.address), destination.topic, destination.options.username) == (
        address,
        topic,
        username,
    )


def test_a_zeromq_socket_binds_unless_told_not_to():
    assert parse_destination("zmq+push://c:5", SOURCES).options.bind
    assert not parse_destination("zmq+push://c:5?bind=false", SOURCES).options.bind


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("out/#", "no wildcard"),
        ("/", "no wildcard"),
        ("zmq+sub://c:5", "must start with"),
        ("zmq+pub://c:5?bind=perhaps", "bind"),
        ("mqtt://c?qos=2", "come only"),
    ],
)
def test_a_wrong_destination_is_explained(value, message):
    with pytest.raises(InputError, match=message):
        parse_destination(value, SOURCES)


def test_a_topic_needs_a_broker():
    with pytest.raises(InputError, match="no source is an MQTT or Kafka broker"):
        parse_destination("out", SOURCES[:1])
