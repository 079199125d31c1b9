"""A bounded queue from the pipeline to a sink. A slow receiver never delays the pipeline."""

import asyncio
import re
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
import structlog

from streamer.config.settings import Settings
from streamer.connectors.polling import Backoff
from streamer.connectors.registry import create_sink
from streamer.connectors.sink import OutgoingMessage, SinkOptions
from streamer.outputs.destination import parse_destination
from streamer.pipeline.events import Event

log = structlog.get_logger()

_BATCH_SIZE = 500
_TIMEOUT_SECONDS = 10
_WILDCARD = re.compile(r"[+#]")
_MAX_TOPIC_LEVELS = 100
"""A broker disconnects on a topic with a wildcard, a control character or too many levels."""


class Publisher:
    def __init__(self, destination: str, settings: Settings) -> None:
        """Publish to `destination`, the value of --publish, under the limits of `settings`."""
        self.destination = parsed = parse_destination(destination, settings.sources)
        self._capacity = settings.limits.publish_queue
        sink_options = SinkOptions(
            wait_for_receiver=False,
            max_in_flight=_BATCH_SIZE,
            max_queued=self._capacity,
            timeout_seconds=_TIMEOUT_SECONDS,
        )
        self._sink = create_sink(parsed.address, parsed.options, sink_options)
        self._name, self._prefix = str(parsed.address), parsed.topic
        self._queue: deque[tuple[str, dict[str, Any]]] = deque(maxlen=self._capacity)
        self._unconfirmed: list[OutgoingMessage] = []
        self._backoff = Backoff()
        self._not_empty, self._drained = asyncio.Event(), asyncio.Event()
        self._drained.set()
        self.connected = False
        self.error: str | None = None
        """The latest failure, rejection or warning of the current connection."""
        self._is_down = False
        self.published_count = self.dropped_count = 0

    def add_forecasts(self, forecasts: Iterable[dict[str, Any]]) -> None:
        """Queue `forecasts` for publishing."""
        self._enqueue_items([("forecast", forecast) for forecast in forecasts])

    def add_events(self, events: Iterable[Event]) -> None:
        """Queue `events` for publishing."""
        self._enqueue_items([("event", msgspec.structs.asdict(event)) for event in events])

    def _enqueue_items(self, items: list[tuple[str, dict[str, Any]]]) -> None:
        """A full queue drops its oldest items, since a late forecast is the least useful."""
        if (excess := len(self._queue) + len(items) - self._capacity) > 0:
            dropped_count = self.dropped_count + excess
            if dropped_count.bit_length() > self.dropped_count.bit_length():
                log.warning("publishing is behind", to=self._name, dropped=dropped_count)
            self.dropped_count = dropped_count
        self._queue.extend(items)
        self._drained.clear()
        self._not_empty.set()

    async def publish_forever(self) -> None:
        """Send the queued items until cancelled, reconnecting as needed."""
        while True:
            try:
                await self._sink.open_connection()
                log.info("publishing", to=self._name, topic=f"{self._prefix}/#")
                self.connected, self._is_down, self.error = True, False, None
                if warning := self._sink.delivery_warning:
                    log.warning("delivery is not guaranteed", to=self._name, reason=warning)
                    self.error = f"Publishing to {self._name}: {warning}."
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._sink.monitor_connection())
                    await self._send_queue()
            except* ConnectionError as errors:
                reason = str(errors.exceptions[0])
                error = f"Cannot publish to {self._name}: {reason}"
                if error != self.error:
                    log.error("cannot publish", to=self._name, reason=reason)
                self.connected, self._is_down, self.error = False, True, error
            finally:
                await self._sink.close_connection()
            await self._backoff.wait_before_retry()

    async def _send_queue(self) -> None:
        """A batch whose connection failed is retried only once: the broker may be rejecting it."""
        if self._unconfirmed:
            batch, self._unconfirmed = self._unconfirmed, []
            try:
                await self._send_batch(batch)
            except BaseException:
                self.dropped_count += len(batch)
                raise
        while True:
            while self._queue and len(self._unconfirmed) < _BATCH_SIZE:
                self._unconfirmed.append(self._build_message(*self._queue.popleft()))
            if self._unconfirmed:
                await self._send_batch(self._unconfirmed)
                self._unconfirmed = []
                self._backoff.reset_delay()
                await asyncio.sleep(0)
            else:
                self._drained.set()
                self._not_empty.clear()
                await self._not_empty.wait()

    async def _send_batch(self, batch: list[OutgoingMessage]) -> None:
        sink, previous_count = self._sink, self._sink.refused_count
        await sink.send_messages(batch)
        await sink.flush_messages()
        refused_count = sink.refused_count - previous_count
        self.published_count += len(batch) - refused_count
        if refused_count:
            self.dropped_count += refused_count
            self.error = f"Cannot publish to {self._name}: {sink.last_refusal}."
            if sink.refused_count.bit_length() > previous_count.bit_length():
                log.error("cannot publish", to=self._name, reason=sink.last_refusal)

    def _build_message(self, kind: str, fields: dict[str, Any]) -> OutgoingMessage:
        subject = fields["target"] or fields["field"]
        topic = f"{self._prefix}/{kind}/{_format_topic(fields['stream'], subject)}"
        return topic, msgspec.json.encode({"streamer": kind} | fields)

    async def flush_queue(self, timeout_seconds: float) -> None:
        """Wait up to `timeout_seconds` for the queue to drain, unless the sink is down."""
        if not self._is_down:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._drained.wait(), timeout_seconds)

    def close(self) -> None:
        self._sink.close()


@lru_cache(1 << 14)
def _format_topic(stream: str, target: str) -> str:
    name = "".join(char if char.isprintable() else "_" for char in f"{stream}/{target}")
    *levels, remainder = _WILDCARD.sub("_", name).split("/", _MAX_TOPIC_LEVELS)
    return "/".join([*levels, remainder.replace("/", "_")])
