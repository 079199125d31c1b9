"""The subscriptions of one connection, and the broker's response to each."""

import time
from collections.abc import Sequence

from streamer.connectors.mqtt.connection import Connection
from streamer.connectors.mqtt.negotiation import BrokerLimits
from streamer.core.topics import is_shared

RESPONSE_TIMEOUT_SECONDS = 10
_SUBSCRIBE_OVERHEAD_BYTES = 2 + 1 + 2 + 1
"""A packet id, the length of the properties, the filter's length, and its options."""
_TOPIC_HINT = "name the topics that it allows with --topic"


class Subscriptions:
    def __init__(
        self, connection: Connection, filters: Sequence[str], previous_filters: Sequence[str]
    ) -> None:
        """Subscribe `connection` to `filters`, and unsubscribe it from other `previous_filters`.

        A filter that the CONNACK rules out is not sent, since the broker would disconnect.
        """
        self._connection, limits = connection, connection.limits
        self._unsupported = list(filter(None, (_check_filter(f, limits) for f in filters)))
        self._filters = [f for f in filters if not _check_filter(f, limits)]
        removed = [f for f in previous_filters if f not in filters and not _check_filter(f, limits)]
        connection.update_subscriptions(self._filters, removed)
        self._requested_at = time.monotonic()

    @property
    def is_answered(self) -> bool:
        return len(self._connection.subscription_results) == len(self._filters)

    @property
    def is_limited_to_qos_0(self) -> bool:
        return any(result.value == 0 for result in self._connection.subscription_results.values())

    def check_results(self) -> str | None:
        """Return why some subscription has failed, or None. Repeat a refused one periodically.

        Raises ConnectionError if the broker does not answer.
        """
        results = self._connection.subscription_results
        refused = [pattern for pattern, result in results.items() if result.is_failure]
        if time.monotonic() - self._requested_at > RESPONSE_TIMEOUT_SECONDS:
            if not refused and not self.is_answered:
                raise ConnectionError("the broker did not answer the subscription")
            self._connection.update_subscriptions(refused, ())
            self._requested_at = time.monotonic()
        errors = list(self._unsupported)
        if refused:
            errors.append(
                f"the broker refused the subscription to {', '.join(refused)}: {_TOPIC_HINT}"
            )
        return "; ".join(errors) or None

    def explain_disconnect(self, error: str) -> str:
        """Return `error`, with a hint if the disconnect may be how the broker refuses a filter."""
        if self.is_answered:
            return error
        return f"{error} while subscribing to {', '.join(self._filters)}: {_TOPIC_HINT}"


def _check_filter(pattern: str, limits: BrokerLimits) -> str | None:
    if is_shared(pattern) and not limits.has_shared_subscriptions:
        return f"the broker has no shared subscriptions: give --topic {pattern} without its group"
    if ("+" in pattern or "#" in pattern) and not limits.has_wildcard_subscriptions:
        return f"the broker allows no wildcard, as in {pattern}: name each topic with --topic"
    if reason := limits.check_packet_size(_SUBSCRIBE_OVERHEAD_BYTES + len(pattern.encode())):
        return f"the broker cannot accept --topic {pattern}: {reason}"
    return None
