"""What a client and a broker agree on when they connect: version, client id and limits."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Self

import paho.mqtt.client as paho
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

NEVER_EXPIRES = 0xFFFFFFFF
_VERSIONS = {"auto": (paho.MQTTv5, paho.MQTTv311), "5": (paho.MQTTv5,), "3.1.1": (paho.MQTTv311,)}
"""MQTT 5 comes first because it allows more messages in flight, and reports a rejection."""
_FALLBACK_TIMEOUT_SECONDS = 3
_MAX_PACKET_BYTES = 1 + 4 + 0x0FFFFFFF


class AuthenticationError(ConnectionError):
    """The broker rejected the credentials."""


@dataclass(frozen=True)
class BrokerLimits:
    """The properties of a CONNACK. The defaults are what MQTT implies where one is absent."""

    receive_maximum: int = 0xFFFF
    max_qos: int = 1
    """At most 1, which is the highest QoS that Streamer uses."""
    max_packet_bytes: int = _MAX_PACKET_BYTES
    session_expiry_seconds: int = NEVER_EXPIRES
    has_shared_subscriptions: bool = True
    has_wildcard_subscriptions: bool = True

    @classmethod
    def from_properties(cls, properties: Properties | None) -> Self:
        """Read the `properties` of a CONNACK."""
        return cls(
            getattr(properties, "ReceiveMaximum", cls.receive_maximum),
            min(getattr(properties, "MaximumQoS", 1), 1),
            min(getattr(properties, "MaximumPacketSize", cls.max_packet_bytes), _MAX_PACKET_BYTES),
            getattr(properties, "SessionExpiryInterval", cls.session_expiry_seconds),
            bool(getattr(properties, "SharedSubscriptionAvailable", True)),
            bool(getattr(properties, "WildcardSubscriptionAvailable", True)),
        )

    def check_packet_size(self, body_bytes: int) -> str | None:
        """Return why the broker accepts no packet with a body of `body_bytes`, or None."""
        size = 1 + (body_bytes.bit_length() + 6) // 7 + body_bytes
        if size <= self.max_packet_bytes:
            return None
        return f"{size:,} bytes exceed its Maximum Packet Size of {self.max_packet_bytes:,}"


def generate_client_id(prefix: str | None = None) -> str:
    """Return a random client id that starts with `prefix`.

    Without a prefix it has under 24 letters and digits, which every broker must accept.
    """
    return f"{prefix or 'streamer'}{secrets.token_hex(7)}"


def build_refusal_error(reason_code: ReasonCode) -> ConnectionError:
    """Return the error for a CONNACK whose `reason_code` is a failure."""
    if str(reason_code) in ("Not authorized", "Bad user name or password"):
        return AuthenticationError(f"the broker refused the credentials ({reason_code})")
    return ConnectionError(f"the broker refused the connection ({reason_code})")


async def negotiate_version[Result](
    protocol: str,
    connect: Callable[[MQTTProtocolVersion, float], Awaitable[Result]],
    timeout_seconds: float,
) -> Result:
    """Call `connect` with each version of `protocol` and a timeout, until one succeeds.

    Brokers reject MQTT 5 in many ways, including a disconnect or no response, so any
    ConnectionError except an AuthenticationError falls back. The last gets `timeout_seconds`.
    """
    *preferred_versions, last_version = _VERSIONS[protocol]
    for version in preferred_versions:
        try:
            return await connect(version, _FALLBACK_TIMEOUT_SECONDS)
        except AuthenticationError:
            raise
        except ConnectionError:
            continue
    return await connect(last_version, timeout_seconds)
