"""Read from a source for a limited time, without a journal."""

import asyncio
from contextlib import closing, suppress

from streamer.config.limits import Limits
from streamer.config.source import SourceOptions
from streamer.connectors.ingest_queue import IngestQueue
from streamer.connectors.kafka.extra import require_kafka_extra
from streamer.connectors.registry import create_source
from streamer.core.envelope import Envelope
from streamer.core.errors import StreamerError
lazy from streamer.connectors.kafka.sampling import collect_latest_records


async def collect_messages(
    options: SourceOptions, seconds: float, limits: Limits
) -> list[Envelope]:
    """Return what the source `options` receives in `seconds`, up to `limits.queue_bytes`.

    It creates no persistent session. Raises StreamerError if the source fails with no message.
    From Kafka it returns the latest records, without waiting.
    """
    if options.is_kafka:
        require_kafka_extra()
        return collect_latest_records(options, limits)
    queue, envelopes = IngestQueue(limits.queue_bytes), []

    async def drain_queue() -> None:
        while not queue.is_full and (batches := await queue.take_batches()):
            for batch in batches:
                envelopes.extend(batch.envelopes)
                if batch.acknowledge:
                    batch.acknowledge()

    with closing(create_source(options, limits)) as source:
        source.is_sampled = True
        coroutines = [source.read_messages(queue), drain_queue(), source.failed.wait()]
        tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
        await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
        queue.close()
        await drain_queue()
        if source.error and not envelopes:
            raise StreamerError(f"Cannot listen to {source.name}: {source.error}.")
    return envelopes
