"""Passes forecasts and events to the publisher, or to the program that runs the daemon."""

from collections.abc import Callable
from typing import Any

import structlog

from streamer.outputs.forecasts import build_forecasts
from streamer.pipeline.events import Event
from streamer.pipeline.results import Output, ResultBatch


class CallbackOutput(Output):
    def __init__(
        self,
        on_forecasts: Callable[[list[dict[str, Any]]], object] | None = None,
        on_events: Callable[[list[Event]], object] | None = None,
    ) -> None:
        """Call `on_forecasts` and `on_events` with each non-empty batch of their items."""
        self._on_forecasts, self._on_events = on_forecasts, on_events

    def write_results(self, results: ResultBatch) -> None:
        if self._on_forecasts and (forecasts := build_forecasts(results)):
            self._on_forecasts(forecasts)
        if self._on_events and results.events:
            self._on_events(results.events)


def call_for_each[Item](
    callback: Callable[[Item], object] | None,
) -> Callable[[list[Item]], None] | None:
    """Adapt a user's `callback` for one item to a batch, and log what it raises."""
    if callback is None:
        return None

    def call_each(items: list[Item]) -> None:
        for item in items:
            try:
                callback(item)
            except Exception:  # Otherwise the daemon would quarantine the message.
                structlog.get_logger().exception("a callback failed")

    return call_each
