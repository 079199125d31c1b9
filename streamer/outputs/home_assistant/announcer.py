"""Keeps a broker's retained discovery and state messages equal to the latest snapshot.

It polls, so a fast feed costs no more than a slow one, and any lost message is simply sent again.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import msgspec
import structlog
lazy from paho.mqtt.client import topic_matches_sub

from streamer.config.settings import Settings
from streamer.connectors.polling import Backoff
from streamer.connectors.sink import SinkOptions
from streamer.core.addresses import parse_address
from streamer.core.errors import InputError
from streamer.core.object_ids import build_object_id, has_object_id
from streamer.core.topics import check_filter
from streamer.outputs.destination import Destination, parse_destination, validate_topic
from streamer.outputs.home_assistant.entities import NODE_ID, EntityRenderer
from streamer.reporting.snapshot import Snapshot
lazy from streamer.connectors.mqtt.retaining_sink import RetainingMqttSink

log = structlog.get_logger()

POLL_SECONDS = 1.0
_POLL_SECONDS_PER_WORK_SECOND = 20
"""With many streams, polling slows down to this bound on its share of the time."""
_OFFLINE_TIMEOUT_SECONDS = 2
_ONLINE, _OFFLINE = b"online", b"offline"
_SINK_OPTIONS = SinkOptions(
    wait_for_receiver=False, max_in_flight=500, max_queued=0, timeout_seconds=10
)


class DiscoveryOptions(NamedTuple):
    destination: Destination
    discovery_prefix: str
    stream_filters: tuple[str, ...]


class _AnnouncedConfig(msgspec.Struct):
    state_topic: str
    availability_topic: str


def parse_discovery_options(settings: Settings) -> DiscoveryOptions | None:
    """Return the options of --home-assistant in `settings`, or None if it is off."""
    if not settings.home_assistant:
        return None
    if any(parse_address(source.url).is_kafka for source in settings.sources):
        raise InputError("--home-assistant cannot follow streams that move between Kafka workers.")
    destination = settings.publish and parse_destination(settings.publish, settings.sources)
    if not (destination and destination.address.is_mqtt):
        raise InputError(
            "--home-assistant needs --publish to an MQTT broker, such as --publish streamer."
        )
    for pattern in settings.home_assistant_stream:
        check_filter(pattern)
    prefix = validate_topic(settings.home_assistant_prefix, "--home-assistant-prefix")
    return DiscoveryOptions(destination, prefix, settings.home_assistant_stream)


class Announcer:
    def __init__(
        self, options: DiscoveryOptions, identity: str, take_snapshot: Callable[[], Snapshot | None]
    ) -> None:
        """`identity` is that of the state directory. `take_snapshot` gives None during a start."""
        self.options, self._take_snapshot = options, take_snapshot
        destination = options.destination
        self._daemon_id = build_object_id("status", "", identity)
        self._availability_topic = topic = f"{destination.topic}/status/{self._daemon_id}"
        self._birth_topic = f"{options.discovery_prefix}/status"
        self._renderer = EntityRenderer(options.discovery_prefix, destination.topic, topic)
        self._sink = RetainingMqttSink(
            destination.address, destination.options, _SINK_OPTIONS, will=(topic, _OFFLINE)
        )
        self._is_selected = lru_cache(1 << 14)(self._match_stream)
        self._retained: dict[str, bytes | None] = {}
        """Each topic on which the broker holds a message of ours. None is to be sent again."""
        self.error: str | None = None

    def _match_stream(self, stream: str) -> bool:
        filters = self.options.stream_filters
        return not filters or any(f == stream or topic_matches_sub(f, stream) for f in filters)

    async def announce_forever(self) -> None:
        """Run until cancelled, reconnecting as needed. Then mark the entities as unavailable."""
        backoff, prefix = Backoff(), self.options.discovery_prefix
        filters = self._birth_topic, f"{prefix}/+/{NODE_ID}/+/config"
        while True:
            try:
                await self._sink.open_connection()
                log.info("announcing to Home Assistant", topic=f"{prefix}/#")
                self._retained, self.error = dict.fromkeys(self._retained), None
                try:
                    async with asyncio.TaskGroup() as tasks:
                        tasks.create_task(self._sink.receive_messages(filters, self._read_message))
                        await self._poll_snapshots(backoff)
                finally:
                    await self._send_offline()
            except* ConnectionError as errors:
                self._report_error(str(errors.exceptions[0]))
            finally:
                await self._sink.close_connection()
            await backoff.wait_before_retry()

    async def _send_offline(self) -> None:
        """A broker discards the last will at a clean disconnect."""
        with suppress(ConnectionError, TimeoutError):
            async with asyncio.timeout(_OFFLINE_TIMEOUT_SECONDS):
                await self._sink.send_messages([(self._availability_topic, _OFFLINE)])
                await self._sink.flush_messages()

    def _report_error(self, reason: str) -> None:
        error = f"Cannot announce to Home Assistant: {reason.rstrip('.')}."
        if error != self.error:
            log.error("cannot announce to Home Assistant", reason=reason)
        self.error = error

    def _read_message(self, topic: str, payload: bytes, is_retained: bool) -> None:
        if topic == self._birth_topic:
            if payload == _ONLINE and not is_retained:
                self._retained = dict.fromkeys(self._retained)
        elif is_retained:  # An earlier run may have announced an entity that no longer exists.
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                config = msgspec.json.decode(payload, type=_AnnouncedConfig)
                if config.availability_topic.endswith(self._daemon_id):
                    for own_topic in filter(has_object_id, (topic, config.state_topic)):
                        self._retained.setdefault(own_topic)

    async def _poll_snapshots(self, backoff: Backoff) -> None:
        while True:
            start_time = time.perf_counter()
            changes = self._collect_changes()
            work_seconds = time.perf_counter() - start_time
            previous_count = self._sink.refused_count
            await self._sink.send_messages(changes)
            await self._sink.flush_messages()
            for topic, payload in changes:
                if not payload:
                    self._retained.pop(topic, None)
            if self._sink.refused_count > previous_count and not self.error:
                self._report_error(self._sink.last_refusal or "")
            await asyncio.sleep(max(POLL_SECONDS, _POLL_SECONDS_PER_WORK_SECOND * work_seconds))
            backoff.reset_delay()

    def _collect_changes(self) -> list[tuple[str, bytes]]:
        """Return the messages to send. An empty payload deletes a retained message."""
        if (snapshot := self._take_snapshot()) is None:
            return []
        messages = self._renderer.render_messages(snapshot, time.time(), self._is_selected)
        messages[self._availability_topic] = _ONLINE
        changes = [(topic, b"") for topic in self._retained if topic not in messages]
        changes += [item for item in messages.items() if self._retained.get(item[0]) != item[1]]
        self._retained |= messages
        return changes
