import pytest

from streamer.config.source import SourceOptions
from streamer.connectors.registry import create_source
from streamer.core.addresses import parse_address
from streamer.core.errors import InputError


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("mqtt://broker", "mqtt://broker:1883"),
        ("MQTTS://ada:hunter2@broker/", "mqtts://broker:8883"),
        ("wss://ada:hunter2@broker:9001/feed", "wss://broker:9001/feed"),
        ("zmq+sub://[::1]:5556", "zmq+sub://[::1]:5556"),
    ],
)
def test_an_address_is_shown_in_full_but_for_its_credentials(url, expected):
    options = SourceOptions(url=url, password="hunter2")
    assert options.label == expected
    assert "hunter2" not in repr(options) + repr(parse_address(url))


@pytest.mark.parametrize(
    "url",
    [
        "ada:hunter2@broker",
        "http://ada:hunter2@broker",
        "mqtt://ada:hunter2",
        "mqtt://ada:hunter2/x@broker",
        "ws://ada:12/hunter2@broker",
        "mqtt://ada:hunter2#@broker",
        "mqtt://ada:hunter2@broker:99999",
        "mqtt://ada:hunter2@[broker",
        "mqtt://ada:hunter2@broker/topic",
        "zmq+sub://hunter2",
    ],
)
def test_a_malformed_url_is_rejected_without_being_quoted(url):
    with pytest.raises(InputError) as error:
        parse_address(url)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("mqtt://127.0.0.1:1", {"ca_file": "ca.pem"}, "would not be encrypted"),
        ("mqtts://127.0.0.1:1", {"ca_file": "absent.pem"}, "Cannot load absent.pem"),
        ("mqtt://127.0.0.1:1", {"password": "hunter2"}, "no user name"),
        ("mqtt://ada@127.0.0.1:1", {"password_file": "absent"}, "Cannot read absent"),
    ],
)
def test_security_settings_that_cannot_work_stop_the_start(url, options, message):
    with pytest.raises(InputError, match=message):
        create_source(SourceOptions(url=url, **options))
