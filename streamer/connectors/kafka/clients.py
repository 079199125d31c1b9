"""What all Kafka clients of one cluster share: their configuration and their errors."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Final

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

from streamer.config.source import SourceOptions
from streamer.connectors.security import create_tls_context, load_credentials
from streamer.core.addresses import Address
from streamer.core.errors import InputError, StreamerError

TIMEOUT_SECONDS: Final = 10
"""For one request."""
_CONNECT_POLL_SECONDS: Final = 0.25
_PRODUCER_CONFIG: Final = {
    "enable.idempotence": True,
    "compression.type": "lz4",
    "queue.buffering.max.kbytes": 32 << 10,
    "delivery.report.only.error": True,
    "topic.metadata.propagation.max.ms": 5000,
    "retry.backoff.ms": 20,
}
_CONSUMER_CONFIG: Final = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "isolation.level": "read_committed",
    "auto.offset.reset": "earliest",
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 20,
}
_RESERVED_PROPERTIES: Final = {
    *("group.id", "transactional.id", "isolation.level", "auto.offset.reset"),
    *("enable.auto.commit", "enable.partition.eof", "enable.idempotence"),
    *("partition.assignment.strategy", "delivery.report.only.error"),
}
"""The delivery guarantees depend on these."""


class BrokerError(StreamerError):
    """A request to Kafka failed."""


class ClientFactory:
    def __init__(self, address: Address, options: SourceOptions) -> None:
        """Raise InputError if the credentials or properties in `options` do not suit `address`."""
        self.address, self.group = address, options.group
        self.last_error: str | None = None
        """The latest connection failure of any client. It explains a request's timeout."""
        self._is_unreachable = False
        self._overrides = _parse_properties(options)
        self._config = {
            "bootstrap.servers": address.host_and_port,
            "client.id": "streamer",
            "log_level": 0,  # librdkafka would write to standard error in its own format.
            "error_cb": self._record_error,
            "socket.keepalive.enable": True,
            "socket.nagle.disable": True,
            "reconnect.backoff.max.ms": 2000,
            **_build_security_config(address, options),
        }

    def create_client[Client](
        self, client_class: Callable[[dict[str, Any]], Client], config: dict[str, Any]
    ) -> Client:
        """Return an instance of `client_class` with `config`, which the user's options override."""
        try:
            return client_class(self._config | config | self._overrides)
        except KafkaException as error:
            raise InputError(f"Invalid Kafka option: {error.args[0].str().rstrip('.')}.") from None

    def create_producer(self, config: dict[str, Any]) -> Producer:
        """Return an idempotent producer with `config`."""
        return self.create_client(Producer, _PRODUCER_CONFIG | config)

    def create_consumer(self, config: dict[str, Any]) -> Consumer:
        """Return a consumer with `config`, which reads only committed records and commits none."""
        return self.create_client(Consumer, _CONSUMER_CONFIG | {"group.id": self.group} | config)

    def wait_for_connection(self, client: Any, timeout_seconds: float) -> str:
        """Return the cluster's id once `client` has connected. Raises BrokerError."""
        deadline, self._is_unreachable = time.monotonic() + timeout_seconds, False
        while time.monotonic() < deadline and not self._is_unreachable:
            try:
                cluster_id: str = client.cluster_id(timeout=_CONNECT_POLL_SECONDS)
            except KafkaException:
                client.poll(0)
            else:
                return cluster_id
        raise BrokerError(self.last_error or "the broker did not answer")

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Raise BrokerError in place of the client's exceptions."""
        try:
            yield
        except KafkaException as error:
            raise BrokerError(self.describe_error(error.args[0])) from None

    def describe_error(self, error: KafkaError) -> str:
        """Return the reason for `error`, without a final period."""
        is_generic = error.code() in (
            *(KafkaError._TIMED_OUT, KafkaError._MSG_TIMED_OUT, KafkaError._TRANSPORT),
            *(KafkaError._TIMED_OUT_QUEUE, KafkaError._ALL_BROKERS_DOWN),
        )
        return ((is_generic and self.last_error) or error.str()).rstrip(".")

    def _record_error(self, error: KafkaError) -> None:
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            self._is_unreachable = True
        elif not error.fatal():
            # The suffix has timings, which would make equal errors differ.
            self.last_error = error.str().partition(" (after ")[0]


def _build_security_config(address: Address, options: SourceOptions) -> dict[str, Any]:
    files = {
        "ssl.ca.location": options.ca_file,
        "ssl.certificate.location": options.cert_file,
        "ssl.key.location": options.key_file or options.cert_file,
    }
    uses_tls = address.uses_tls or any(files.values())
    config: dict[str, Any] = {"security.protocol": "ssl" if uses_tls else "plaintext"}
    if uses_tls:
        create_tls_context(options, replace(address, scheme="kafkas"))  # It validates the files.
        config |= {name: path for name, path in files.items() if path}
    username, password = load_credentials(options, address)
    if username:
        if password is None:
            raise InputError(f"{address} has a user name but no password. Give --password-file.")
        config |= {
            "security.protocol": f"sasl_{config['security.protocol']}",
            "sasl.mechanism": options.sasl_mechanism,
            "sasl.username": username,
            "sasl.password": password,
        }
    return config


def _parse_properties(options: SourceOptions) -> dict[str, str]:
    """No error quotes a value, which may be a secret."""
    properties = {}
    for text in options.kafka_option:
        name, separator, value = text.partition("=")
        if not separator:
            raise InputError("--kafka-option needs NAME=VALUE, such as session.timeout.ms=30000.")
        if name.strip() in _RESERVED_PROPERTIES:
            raise InputError(f"--kafka-option cannot set {name}, which Streamer depends on.")
        properties[name.strip()] = value
    return properties
