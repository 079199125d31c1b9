"""Detect where the messages that a broker queued during an outage end, and live ones begin."""

import math
import time

from streamer.connectors.mqtt.connection import Connection
from streamer.connectors.mqtt.window import MIN_DEFAULT_WINDOW

POLL_SECONDS = 0.005
"""The longest wait between reads during a backlog, and so the resolution of the idle time."""
_PERIOD_SECONDS = 0.5
_MAX_IDLE_FRACTION = 0.5


class BacklogDetector:
    """MQTT does not mark queued messages, but a broker keeps its window full while it has more.

    A ping measures the window: when Mosquitto answers it, it has seen exactly the earlier
    acknowledgements. Its backlog has ended once fewer messages are in flight than at an earlier
    ping. RabbitMQ answers before its queue does, so the end must be confirmed by a period in which
    the window never fills, or in which the connection is mostly idle.
    """

    def __init__(self, connection: Connection) -> None:
        self._is_window_drained = False
        self._connection = connection
        self._committed_at_ping: int | None = None
        self._is_ping_pending = False
        self._max_in_flight = 1
        self._round_trip_seconds = math.inf
        self._idle_since: float | None = None
        self._start_period(math.inf)

    def has_ended(self, now: float) -> bool:
        """Call this after each read, with the time `now` at which the read began."""
        connection = self._connection
        if not self._is_window_drained:
            if not self._is_ping_pending and connection.committed_count != self._committed_at_ping:
                self._send_ping()
            return False
        self._max_in_flight = max(self._max_in_flight, connection.in_flight_count)
        self._was_full |= connection.in_flight_count >= max(self._max_in_flight, MIN_DEFAULT_WINDOW)
        if connection.in_flight_count:
            self._idle_since = None
        elif self._idle_since is None:
            self._idle_since = now + self._round_trip_seconds
        elif now > self._idle_since:
            self._idle_seconds += now - self._idle_since
            self._idle_since = now
        if (seconds := now - self._period_start) < _PERIOD_SECONDS + self._round_trip_seconds:
            return False
        has_ended = not self._was_full or self._idle_seconds > _MAX_IDLE_FRACTION * seconds
        self._start_period(now)
        return has_ended

    def _start_period(self, now: float) -> None:
        self._period_start, self._idle_seconds, self._was_full = now, 0.0, False

    def _send_ping(self) -> None:
        committed_count, start_time = self._connection.committed_count, time.monotonic()

        def measure_window(received_count: int) -> None:
            now, self._is_ping_pending = time.monotonic(), False
            self._round_trip_seconds = min(self._round_trip_seconds, now - start_time)
            if (in_flight := received_count - committed_count) < self._max_in_flight:
                self._is_window_drained = True
                self._start_period(now)
            self._max_in_flight = max(self._max_in_flight, in_flight)

        self._committed_at_ping, self._is_ping_pending = committed_count, True
        self._connection.send_ping(measure_window)
