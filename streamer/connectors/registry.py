"""The source and sink classes by URL scheme. Each is imported only when a URL needs it."""

from collections.abc import Callable

from streamer.config.limits import Limits
from streamer.config.source import SourceOptions
from streamer.connectors.kafka.extra import require_kafka_extra
from streamer.connectors.sink import Sink, SinkOptions
from streamer.connectors.source import Source
from streamer.core.addresses import HTTP_SCHEMES, KAFKA_SCHEMES, MQTT_PORTS, Address, parse_address
lazy from streamer.connectors.http.source import HttpSource
lazy from streamer.connectors.kafka.sink import KafkaSink
lazy from streamer.connectors.mqtt.sink import MqttSink
lazy from streamer.connectors.mqtt.source import MqttSource
lazy from streamer.connectors.zeromq.sink import ZeroMqSink
lazy from streamer.connectors.zeromq.source import ZeroMqSource

# A lambda defers the lazy import until it is called.
SOURCES: dict[str, Callable[[], type[Source]]] = {
    **dict.fromkeys(MQTT_PORTS, lambda: MqttSource),
    **dict.fromkeys(("zmq+sub", "zmq+pull"), lambda: ZeroMqSource),
    **dict.fromkeys(HTTP_SCHEMES, lambda: HttpSource),
}
SINKS: dict[str, Callable[[], type[Sink]]] = {
    **dict.fromkeys(MQTT_PORTS, lambda: MqttSink),
    **dict.fromkeys(("zmq+pub", "zmq+push"), lambda: ZeroMqSink),
    **dict.fromkeys(KAFKA_SCHEMES, lambda: KafkaSink),
}

_DEFAULT_LIMITS = Limits()


def create_source(options: SourceOptions, limits: Limits = _DEFAULT_LIMITS) -> Source:
    """Return a source for `options.url` that enforces `limits`."""
    source_class = SOURCES[parse_address(options.url, SOURCES).scheme]()
    return source_class(options, limits)


def create_sink(address: Address, options: SourceOptions, sink_options: SinkOptions) -> Sink:
    """Return a sink for `address`, which connects by `options` and delivers by `sink_options`."""
    if address.is_kafka:
        require_kafka_extra()
    sink_class = SINKS[address.scheme]()
    return sink_class(address, options, sink_options)
