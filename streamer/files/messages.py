"""Read files of messages, such as JSON Lines and `mosquitto_sub` captures, as envelopes."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import batched, compress, count, filterfalse, islice, repeat
from operator import lt
from typing import Any

import msgspec
from msgspec.structs import astuple

from streamer.core.envelope import RETAINED, TRUNCATED, Envelope
from streamer.core.errors import InputError
from streamer.files.chunks import Block
from streamer.files.format import FileKind, TimeFormat
from streamer.files.json_documents import LENIENT_DECODER, split_json_items
from streamer.files.metric_lines import convert_metric_line
from streamer.files.spool import reverse_blocks
from streamer.files.times import convert_times
from streamer.files.zones import ZoneConverter

BYTE_PRESERVING_ERRORS = "surrogateescape"
"""The codec error handler for captures, whose payloads need not be text."""
IGNORED_LINE = re.compile(r"\s*(?:$|#|//|```|CREATE DATABASE )")
"""An empty line, a comment, a code fence, or the statement that starts an InfluxDB export."""
_BINARY_CHARACTER = re.compile("[\x00-\x08\x0e-\x1f]|^\ufffd")


class _CapturedMessage(msgspec.Struct, gc=False):
    """The common form of a `mosquitto_sub -F %j` line."""

    tst: str | float
    topic: str
    payload: str
    retain: int = 0
    payloadlen: int = 0


_decode_captured_message = msgspec.json.Decoder(_CapturedMessage).decode


def read_messages(
    lines: Iterator[str], kind: FileKind, topic: str, chunk_size: int
) -> Iterator[list[Envelope]]:
    """Yield the messages in `lines`, a file of this `kind`, in lists of `chunk_size`.

    A record that was not captured has the file's `topic`, and no arrival time.
    """
    if kind is FileKind.JSON_ITEMS:
        for items in batched(split_json_items(lines), chunk_size, strict=False):
            yield _parse_lines(topic, list(items))
        return
    while chunk := _read_lines(lines, chunk_size):
        if kind is FileKind.TOPIC_LINES:
            yield list(map(partial(_parse_topic_line, topic), chunk))
        elif kind is FileKind.METRIC_LINES:
            yield _build_records(topic, list(map(convert_metric_line, chunk)))
        else:
            yield _parse_lines(topic, chunk)


def is_captured(message: Envelope, topic: str) -> bool:
    """Return whether `message` came from a broker, and is not a record of the file `topic`."""
    return message.topic != topic or not math.isnan(message.arrival)


def _read_lines(lines: Iterator[str], line_count: int) -> list[str]:
    """Read the next `line_count` lines that are not ignored."""
    chunk = list(islice(lines, line_count))
    if chunk and not (min(chunk).startswith("{") and max(chunk).startswith("{")):
        chunk = list(filterfalse(IGNORED_LINE.match, chunk))
        chunk += islice(filterfalse(IGNORED_LINE.match, lines), line_count - len(chunk))
    return chunk


def _parse_lines(topic: str, lines: list[str]) -> list[Envelope]:
    if not _has_capture_keys("".join(lines)):
        return _build_records(topic, lines)
    with suppress(msgspec.DecodeError, ValueError, OverflowError, RecursionError):
        return _convert_captured(list(map(_decode_captured_message, lines)))
    return [parse_captured_line(line) or _build_records(topic, [line])[0] for line in lines]


def _convert_captured(messages: list[_CapturedMessage]) -> list[Envelope]:
    """Convert `messages` by field, so that no Python runs for one that has no flag."""
    times, topics, texts, retains, lengths = zip(*map(astuple, messages), strict=True)
    payloads = list(map(str.encode, texts))
    flags = [0] * len(messages)
    for index in compress(count(), retains):
        flags[index] = RETAINED
    for index in compress(count(), map(lt, map(len, payloads), lengths, strict=True)):
        flags[index] |= _flag_truncation(payloads[index])
    return list(map(Envelope, repeat(""), topics, _parse_arrivals(times), flags, payloads))


def _build_records(topic: str, lines: list[str]) -> list[Envelope]:
    texts = map(str.removesuffix, map(str.strip, lines), repeat(","))
    payloads = map(str.encode, texts, repeat("utf-8"), repeat(BYTE_PRESERVING_ERRORS))
    return list(map(Envelope, repeat(""), repeat(topic), repeat(math.nan), repeat(0), payloads))


def _parse_topic_line(default_topic: str, line: str) -> Envelope:
    """Parse a `line` of `mosquitto_sub -v`."""
    topic, space, payload = line.partition(" ")
    topic, payload = (_replace_surrogates(topic), payload) if space else (default_topic, line)
    return Envelope("", topic, math.nan, 0, payload.strip().encode(errors=BYTE_PRESERVING_ERRORS))


def _has_capture_keys(text: str) -> bool:
    return '"tst"' in text or '"payloadlen"' in text


def _replace_surrogates(topic: str) -> str:
    return topic.encode(errors="replace").decode()


def parse_captured_line(line: str) -> Envelope | None:
    """Parse a `line` of `mosquitto_sub -F %j` or `%J`. Return None if it is not one."""
    if not _has_capture_keys(line):
        return None
    try:
        message = LENIENT_DECODER.raw_decode(line.lstrip())[0]
        payload = message["payload"]
        if not isinstance(payload, str):  # %J embeds a JSON payload as it is.
            payload = "" if payload is None else json.dumps(payload)
        data = payload.encode(errors=BYTE_PRESERVING_ERRORS)
        is_text = isinstance(message["payload"], str | None)
        is_short = is_text and len(data) < int(message.get("payloadlen") or 0)
        return Envelope(
            "",
            _replace_surrogates(message["topic"]),
            _parse_arrivals([message.get("tst", math.nan)])[0],
            (RETAINED if int(message.get("retain") or 0) else 0)
            | (_flag_truncation(data) if is_short else 0),
            data,
        )
    except ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError:
        return None


def _flag_truncation(payload: bytes) -> int:
    """Return TRUNCATED, unless `payload` is a complete text that lost only a C string's end."""
    text = payload.decode(errors="replace").strip()
    is_open_json = text.startswith(("{", "[")) and not text.endswith(("}", "]"))
    return TRUNCATED if not text or is_open_json or _BINARY_CHARACTER.search(text) else 0


def _parse_arrivals(timestamps: Sequence[Any]) -> list[float]:
    """Mosquitto 1 writes an epoch. Mosquitto 2 writes local time, a stray Z, then the offset."""
    if str not in map(type, timestamps) or all(map(str.isdigit, map(str, timestamps))):
        return list(map(float, timestamps))
    if set(map(type, timestamps)) != {str} or any(map(str.isdigit, timestamps)):
        raise ValueError("timestamps mixes epochs with dates")
    texts: Iterable[str] = timestamps
    for sign in "+-":
        texts = map(str.replace, texts, repeat(f"Z{sign}"), repeat(sign))
    return list(map(datetime.timestamp, map(datetime.fromisoformat, texts)))


def reverse_records(chunks: Iterable[list[Envelope]], topic: str) -> Iterator[list[Envelope]]:
    """Yield the payloads of `chunks` in reverse order, as records of `topic`."""
    blocks = (Block({"": [e.payload.decode("latin-1") for e in chunk]}, []) for chunk in chunks)
    for block in reverse_blocks(blocks):
        yield [Envelope("", topic, math.nan, 0, t.encode("latin-1")) for t in block.columns[""]]


def convert_record_times(envelopes: list[Envelope], time: TimeFormat) -> list[Envelope]:
    """Rewrite the JSON payloads of `envelopes` so that the pipeline reads their `time`."""
    if time.date_column and time.date_order:
        pattern = re.compile(_build_key_pattern(time.date_column) + rb'\s*:\s*("[^"]*"|[\d.]+)')
        convert_date = partial(_convert_date, time, replace(time, time_of_day_column=None))
        for envelope in envelopes:
            envelope.payload = pattern.sub(convert_date, envelope.payload)
    if time.name and time.is_renamed:
        pattern = re.compile(_build_key_pattern(time.name) + rb"(?=\s*:)")
        for envelope in envelopes:
            envelope.payload = pattern.sub(b'"time"', envelope.payload)
    return envelopes


def _build_key_pattern(name: str) -> bytes:
    keys = {json.dumps(name, ensure_ascii=escapes).encode() for escapes in (True, False)}
    return b"(?:%b)" % b"|".join(map(re.escape, keys))


def _convert_date(time: TimeFormat, date_only: TimeFormat, member: re.Match[bytes]) -> bytes:
    cell = member[1].decode(errors="replace").strip('"').replace("\\/", "/")
    try:
        (converted,) = convert_times(Block({time.date_column or "": [cell]}, [0]), date_only)
    except InputError:  # The pipeline counts it as a bad time.
        return member[0]
    if time.time_of_day_column:
        converted = str(converted).partition("T")[0]
    elif time.zone:
        (converted,) = ZoneConverter(time.zone).add_offsets([converted])
    return member[0].removesuffix(member[1]) + json.dumps(converted).encode()
