"""The clock as a source. Its ticks go through the journal, so a replay sees them too."""

import asyncio
import time
from collections.abc import Sequence

from streamer.config.settings import Settings
from streamer.connectors.ingest_queue import ENVELOPE_BYTES, IngestQueue
from streamer.connectors.source import Source
from streamer.core.envelope import BACKLOG, TICK, Envelope
from streamer.core.message_batch import MessageBatch
from streamer.core.timestamps import parse_duration

_MIN_PERIOD_SECONDS, _MAX_PERIOD_SECONDS = 1, 60
_TICKS_PER_DURATION = 60
"""Each tick is a disk write, so the period follows the shortest duration in the settings."""


async def emit_ticks(settings: Settings, sources: Sequence[Source], queue: IngestQueue) -> None:
    """Put ticks on `queue` while one of `sources` is up, as often as `settings` require."""
    period = min(compute_tick_period(settings), _MAX_PERIOD_SECONDS)
    while True:
        await asyncio.sleep(period)
        if all(source.error for source in sources):
            continue
        # While messages are delayed upstream, a tick must not close a window.
        is_delayed = queue.is_full or any(source.has_backlog for source in sources)
        tick = Envelope("", "", time.time(), TICK | BACKLOG if is_delayed else TICK, b"")
        queue.put_batch(MessageBatch("", [tick], ENVELOPE_BYTES))


def compute_tick_period(settings: Settings) -> float:
    """Return the longest time between ticks that suits the durations in `settings`."""
    durations = [settings.limits.silent_after, settings.limits.prediction_wait]
    stream_options = [settings.defaults, *(options for _, options in settings.topics)]
    durations += [options.every for options in stream_options if options.every]
    period = min(map(parse_duration, durations)) / _TICKS_PER_DURATION
    return max(_MIN_PERIOD_SECONDS, period)
