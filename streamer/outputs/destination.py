"""Parse the value of --publish."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from msgspec.structs import replace

from streamer.config.source import SourceOptions
from streamer.core.addresses import SINK_SCHEMES, Address, parse_address
from streamer.core.errors import InputError

DEFAULT_TOPIC = "streamer"
_QUERY_OPTIONS = (
    *("bind", "protocol", "username", "password_file", "ca_file", "cert_file", "key_file"),
    *("curve_secret_file", "curve_server_file", "curve_clients_dir", "sasl_mechanism"),
    "kafka_option",
)


@dataclass(frozen=True)
class Destination:
    address: Address
    options: SourceOptions
    topic: str


def parse_destination(
    value: str, sources: Sequence[SourceOptions], name: str = "--publish"
) -> Destination:
    """Parse `value`: a topic on the first MQTT or Kafka broker among `sources`, or a URL.

    A URL that names a source's broker gets that source's credentials. Errors call it `name`.
    """
    addresses = [(parse_address(source.url), source) for source in sources]
    # Without its filters, so that a change of them leaves the destination equal.
    brokers = [
        (address, replace(s, topic=()))
        for address, s in addresses
        if address.is_mqtt or address.is_kafka
    ]
    if "://" not in value:
        if not brokers:
            raise InputError(
                "--publish names a topic, but no source is an MQTT or Kafka broker. "
                "Give a URL, such as zmq+pub://127.0.0.1:5557."
            )
        return Destination(*brokers[0], validate_topic(value, name))
    url, _, query = value.partition("?")
    pairs = parse_qsl(query, keep_blank_values=True)
    parameters: dict[str, Any] = dict(pairs)
    if "kafka_option" in parameters:
        parameters["kafka_option"] = [text for key, text in pairs if key == "kafka_option"]
    scheme, _, remainder = url.partition("://")
    authority, _, path = remainder.partition("/")
    if scheme.lower() not in ("ws", "wss") and "@" not in path:
        url, parameters = f"{scheme}://{authority}", {"topic": path or DEFAULT_TOPIC} | parameters
    address = parse_address(url, SINK_SCHEMES)
    topic = validate_topic(parameters.pop("topic", DEFAULT_TOPIC), name)
    options = _parse_options(url, parameters, name)
    for source_address, source in brokers:
        if str(source_address) == str(address) and not parameters:
            return Destination(address if address.username else source_address, source, topic)
    return Destination(address, options, topic)


def _parse_options(url: str, parameters: dict[str, Any], name: str) -> SourceOptions:
    """No message quotes an unknown key, which may be part of a mistyped password."""
    if not parameters.keys() <= set(_QUERY_OPTIONS):
        raise InputError(f"After the ? of {name} come only topic, {', '.join(_QUERY_OPTIONS)}.")
    try:
        return msgspec.convert({"url": url, "bind": True} | parameters, SourceOptions, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"After the ? of {name}: {error}.") from None


def validate_topic(topic: str, name: str) -> str:
    """Return the prefix `topic` without a final slash. An InputError calls it `name`."""
    if not topic.strip("/") or "+" in topic or "#" in topic or not topic.isprintable():
        raise InputError(f"{name} needs a topic with no wildcard, such as streamer/out.")
    return topic.rstrip("/")
