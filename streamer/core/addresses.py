"""The URL of a broker or socket. As text it never shows its credentials."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from streamer.core.errors import InputError

MQTT_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
HTTP_SCHEMES = ("http", "https")
SOURCE_SCHEMES = (*MQTT_PORTS, "zmq+sub", "zmq+pull", *HTTP_SCHEMES)
KAFKA_SCHEMES = ("kafka", "kafkas")
"""As a source, Kafka is a worker's journal, and has no `Source` class."""
INPUT_SCHEMES = (*SOURCE_SCHEMES, *KAFKA_SCHEMES)
SINK_SCHEMES = (*MQTT_PORTS, "zmq+pub", "zmq+push", *KAFKA_SCHEMES)
_DEFAULT_PORTS = MQTT_PORTS | dict.fromkeys(KAFKA_SCHEMES, 9092)
# Addresses, and the names that public DNS cannot give to a stranger.
_LOCAL_HOST = re.compile(r"([\d.]+|\[.*\]|(.*\.)?localhost|.*\.internal)(:\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str = ""
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host_and_port}{self.path}"

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_mqtt(self) -> bool:
        return self.scheme in MQTT_PORTS

    @property
    def is_kafka(self) -> bool:
        return self.scheme in KAFKA_SCHEMES

    @property
    def is_http(self) -> bool:
        return self.scheme in HTTP_SCHEMES

    @property
    def uses_tls(self) -> bool:
        return self.scheme in ("mqtts", "wss", "kafkas", "https")

    @property
    def uses_websockets(self) -> bool:
        return self.scheme in ("ws", "wss")

    @property
    def websocket_path(self) -> str:
        return self.path or "/mqtt"


def is_local_host(host: str) -> bool:
    """Return whether `host`, the value of a Host header, cannot come from DNS rebinding."""
    return bool(_LOCAL_HOST.fullmatch(host))


def parse_address(url: str, schemes: Collection[str] = INPUT_SCHEMES) -> Address:
    """Parse `url`, whose scheme must be one of `schemes`.

    No error quotes the URL: when it is malformed, any part may be the password.

    >>> str(parse_address("mqtt://ada:secret@broker"))
    'mqtt://broker:1883'
    """
    if not url.lower().startswith(tuple(f"{scheme}://" for scheme in schemes)):
        prefixes = ", ".join(f"{scheme}://" for scheme in schemes)
        raise InputError(f"The URL must start with one of {prefixes}, followed by HOST:PORT.")
    try:
        parts = urlsplit(url)
        port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
        host = parts.hostname
    except ValueError:
        port = host = None
    if not host or not port or "@" in parts.path + parts.query + parts.fragment:
        raise InputError(
            "The URL needs a host and a port from 1 to 65535, as in mqtt://broker:1883. "
            "In a password, write / ? # as %2F %3F %23, or use --password-file."
        )
    address = Address(
        parts.scheme,
        host,
        port,
        parts.path if parts.path != "/" or parts.scheme.startswith("ws") else "",
        parts.username and unquote(parts.username),
        parts.password and unquote(parts.password),
    )
    if parts.query or "#" in url or (address.path and not address.uses_websockets):
        raise InputError("The URL must end after its port. Topics are given with --topic.")
    return address
