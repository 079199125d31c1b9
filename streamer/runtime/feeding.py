"""`streamer feed`: a file's chunks as messages, sent to a sink at a limited rate."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Any, NamedTuple

import msgspec

from streamer.connectors.sink import OutgoingMessage, Sink, SinkOptions
from streamer.core.envelope import RETAINED, Envelope
from streamer.core.errors import InputError, StreamerError
from streamer.core.suggestions import suggest_names
from streamer.core.values import format_identifier
from streamer.files.chunks import TableChunk

FEED_SINK_OPTIONS = SinkOptions(
    wait_for_receiver=True, max_in_flight=100, max_queued=1000, timeout_seconds=30
)
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode
_BATCHES_PER_SECOND = 100
_MAX_CATCH_UP_SECONDS = 0.1


class ScheduledBatch(NamedTuple):
    delay_seconds: float
    messages: list[OutgoingMessage]


def build_messages(
    chunk: TableChunk | list[Envelope], default_topic: str, topic: str | None
) -> list[OutgoingMessage]:
    """Return the messages of `chunk`. Table rows get `default_topic`; `topic` overrides any topic.

    Retained messages are omitted: sent live, they would count as cases.
    """
    if isinstance(chunk, TableChunk):
        encode, header = msgspec.json.encode, chunk.header
        row_topic = default_topic if topic is None else topic
        return [(row_topic, encode(dict(zip(header, row, strict=True)))) for row in chunk.rows]
    return [
        (envelope.topic if topic is None else topic, envelope.payload)
        for envelope in chunk
        if not envelope.flags & RETAINED
    ]


def build_keyed_messages(
    chunk: TableChunk | list[Envelope], default_topic: str, topic: str | None, key: str | None
) -> list[OutgoingMessage]:
    """Like `build_messages`, for Kafka, where all levels of a topic but the first are its key.

    The field `key` gives the key. Otherwise, with a `topic`, a capture's own topics do.
    """
    messages = []
    for own_topic, payload in build_messages(chunk, default_topic, None):
        if key is not None:
            own_topic = f"{topic or own_topic}/{_read_key(payload, key)}"
        elif topic is not None:
            own_topic = topic if own_topic == default_topic else f"{topic}/{own_topic}"
        messages.append((own_topic, payload))
    return messages


def _read_key(payload: bytes, field: str) -> str:
    try:
        record = _decode_object(payload)
    except msgspec.DecodeError:
        raise InputError("--key needs a table, or payloads that are JSON objects.") from None
    if field not in record:
        raise InputError(
            f"A record has no field {field!r} for --key. {suggest_names(field, record)}"
        )
    return format_identifier(record[field]) or ""


def limit_rate(
    chunks: Iterable[list[OutgoingMessage]], rate: float | None
) -> Iterator[ScheduledBatch]:
    """Schedule `chunks` at no more than `rate` messages a second. A stall causes no burst."""
    due_time = time.monotonic()
    for messages in chunks:
        if not rate:
            yield ScheduledBatch(0, messages)
            continue
        size = max(1, int(min(rate / _BATCHES_PER_SECOND, len(messages))))
        for start in range(0, len(messages), size):
            batch, now = messages[start : start + size], time.monotonic()
            yield ScheduledBatch(max(0, due_time - now), batch)
            due_time = max(due_time, now - _MAX_CATCH_UP_SECONDS) + len(batch) / rate


def send_batches(batches: Iterable[ScheduledBatch], sink: Sink) -> None:
    """Send `batches` to `sink`, and flush it.

    Raises StreamerError if the connection fails, and after a batch with a refused message.
    """
    with _start_event_loop() as run_coroutine:
        try:
            run_coroutine(sink.open_connection())
            for batch in batches:
                time.sleep(batch.delay_seconds)
                run_coroutine(sink.send_messages(batch.messages))
                if sink.refused_count:
                    break
            run_coroutine(sink.flush_messages())
        except ConnectionError as error:
            count = sink.delivered_count
            progress = f" It took the first {count:,} messages." if count else ""
            progress = _describe_counts(sink) if sink.refused_count else progress
            raise StreamerError(f"Cannot send to {sink.address}: {error}.{progress}") from None
        finally:
            run_coroutine(sink.close_connection())
    if sink.refused_count:
        reason = f"{sink.last_refusal}.{_describe_counts(sink)}"
        raise StreamerError(f"Cannot send to {sink.address}: {reason}")


def _describe_counts(sink: Sink) -> str:
    return f" It accepted {sink.delivered_count:,} and refused {sink.refused_count:,}."


@contextmanager
def _start_event_loop() -> Iterator[Callable[[Coroutine[Any, Any, None]], None]]:
    """Yield a function that runs a coroutine on an event loop in another thread.

    Keepalives must continue while a read from a pipe blocks, and only the main thread's read can
    be interrupted by Ctrl-C.
    """

    def run_coroutine(coroutine: Coroutine[Any, Any, None]) -> None:
        future = asyncio.run_coroutine_threadsafe(coroutine, loop)
        try:
            future.result()
        finally:
            future.cancel()

    with asyncio.Runner() as runner:
        loop = runner.get_loop()
        thread = Thread(target=loop.run_forever)
        thread.start()
        try:
            yield run_coroutine
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
