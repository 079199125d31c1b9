"""Estimate when the broker's in-flight window is full. MQTT does not report the window's size."""

MIN_DEFAULT_WINDOW = 10
"""RabbitMQ's default. Mosquitto's is 20 under MQTT 3.1.1."""
_BURST_SECONDS = 0.1
_TURNAROUND_SECONDS = 0.005


class InFlightWindow:
    """The largest number of unacknowledged messages seen is a lower bound of the window.

    Reaching that bound slowly is not urgent: delaying the acknowledgements then costs little,
    and shows whether the window is larger. Once a burst has stopped at the bound, it is taken for
    the window.
    """

    def __init__(self, round_trip_seconds: float) -> None:
        self._response_seconds = 2 * round_trip_seconds + _TURNAROUND_SECONDS
        self._in_flight_count = 0
        self._max_count = 1
        self._is_window_known = False
        self._first_received_at = self._acknowledged_at = float("-inf")

    def record_received(self, count: int, now: float) -> bool:
        """Count `count` messages as received at `now`. Return whether the broker may be blocked."""
        if not self._in_flight_count:
            self._first_received_at = now
        self._in_flight_count += count
        if not count or self._in_flight_count < self._max_count:
            return False
        is_new_bound, self._max_count = (
            self._in_flight_count > self._max_count,
            self._in_flight_count,
        )
        was_queued = now - self._acknowledged_at < self._response_seconds
        is_burst = now - self._first_received_at < _BURST_SECONDS
        is_large = self._max_count >= MIN_DEFAULT_WINDOW
        self._is_window_known = not is_new_bound and (
            self._is_window_known or (is_burst and is_large)
        )
        return was_queued or (is_burst and is_large) or self._is_window_known

    def record_acknowledged(self, count: int, now: float) -> None:
        """Count `count` messages as acknowledged at `now`."""
        self._in_flight_count -= count
        self._acknowledged_at = now
