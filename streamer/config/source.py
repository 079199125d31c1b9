"""A source's address, subscriptions and authentication."""

from typing import Annotated, Literal

import msgspec

from streamer.core.addresses import parse_address


class SourceOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    url: str
    name: str | None = None
    topic: tuple[str, ...] = ()
    bind: bool = False

    protocol: Literal["auto", "5", "3.1.1"] = "auto"
    client_id: str | None = None
    keepalive: Annotated[int, msgspec.Meta(ge=1, le=65535)] = 30
    username: str | None = None
    password: str | None = None
    password_file: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    group: str = "streamer"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    kafka_option: tuple[str, ...] = ()
    """Properties of librdkafka, each as NAME=VALUE."""

    token: str | None = None
    token_file: str | None = None
    idempotency_keys: Annotated[int, msgspec.Meta(ge=1, le=100_000_000)] = 1_000_000

    curve_secret_file: str | None = None
    curve_server_file: str | None = None
    curve_clients_dir: str | None = None

    def __repr__(self) -> str:
        return f"SourceOptions(name={self.name!r}, topic={self.topic!r}, ...)"

    @property
    def is_kafka(self) -> bool:
        return parse_address(self.url).is_kafka

    @property
    def label(self) -> str:
        """The source's name in metrics, logs and envelopes."""
        return self.name or str(parse_address(self.url))
