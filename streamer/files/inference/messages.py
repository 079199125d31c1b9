"""Recognize a file of messages, and infer its syntax and its order."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import msgspec

from streamer.config.limits import Limits
from streamer.config.stream import StreamOptions
from streamer.core.dates import split_date
from streamer.core.envelope import Envelope
from streamer.core.rejections import RejectedInputError
from streamer.core.timestamps import TIME_NAMES, parse_time
from streamer.files.chunks import Block
from streamer.files.format import FileKind, TimeFormat
from streamer.files.inference.series import find_identities
from streamer.files.inference.times import infer_date_order, infer_time_format, is_newest_first
from streamer.files.messages import IGNORED_LINE, is_captured, parse_captured_line
from streamer.files.metric_lines import METRIC_LINE
from streamer.files.options import FileOptions
from streamer.files.times import AmbiguousDateError, convert_times
lazy from streamer.parsers import Decoder
lazy from streamer.parsers.record_lists import may_hold_records
lazy from streamer.parsers.record_time import get_record_time

_JSON = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*(\[\s*)?(\{|\]|$))')
_OPEN_JSON = re.compile(r"\s*(\[|\{\s*$)")
_LINE_PROTOCOL = re.compile(r"(\\.|[^\s=,;])++(,(\\.|\S)++)? [^\s=,;]+=\S")
_TOPIC_AND_PAYLOAD = re.compile(r"(?P<topic>/?[A-Za-z$][^\s,;]*/[^\s,;]+) (?P<payload>.*)")
_SAMPLE_LINES = 10


def is_message_file(head: str) -> bool:
    """Whether a file that starts with `head` holds messages. Its first line may be truncated."""
    lines = [line for line in head.splitlines() if not IGNORED_LINE.match(line)][:_SAMPLE_LINES]
    if any(map(_JSON.match, lines[:1])) or any(map(parse_captured_line, lines)):
        return True
    if lines and _is_metric_line(lines[0], is_commented=head.startswith("#")):
        return True
    return _match_all(_LINE_PROTOCOL, lines) or _match_all(_TOPIC_AND_PAYLOAD, lines)


def _is_metric_line(line: str, is_commented: bool) -> bool:
    """A sample without labels is like a row of a table, unless a comment gives its type."""
    match = METRIC_LINE.match(line)
    return match is not None and (match["labels"] is not None or is_commented)


def _match_all(pattern: re.Pattern[str], lines: list[str]) -> bool:
    """The last of three or more `lines` is not tested, since it may be truncated."""
    return len(lines) > 1 and all(map(pattern.match, lines[: max(2, len(lines) - 1)]))


def infer_message_kind(text: Iterator[str]) -> tuple[FileKind, list[str]]:
    """Return the kind of the message file `text`, and the lines consumed to infer it."""
    head: list[str] = []
    for line in text:
        head.append(line)
        if not IGNORED_LINE.match(line):
            break
    first = "".join(head[-1:])
    if METRIC_LINE.match(first):
        return FileKind.METRIC_LINES, head
    if _OPEN_JSON.match(first):
        # An array on one line is one payload if other arrays follow, or if it is a SenML pack.
        head += islice((line for line in text if not line.isspace()), 1)
        has_more_arrays = head[-1] is not first and "[" in head[-1]
        if not (first.rstrip().endswith("]") and (has_more_arrays or '"bn"' in first)):
            return FileKind.JSON_ITEMS, head
    has_topics = _TOPIC_AND_PAYLOAD.match(first) and not _LINE_PROTOCOL.match(first)
    return FileKind.TOPIC_LINES if has_topics else FileKind.MESSAGE_LINES, head


def are_records_newest_first(envelopes: list[Envelope], topic: str, time_field: str | None) -> bool:
    """Whether `envelopes` are records of the file's own `topic` whose `time_field` decreases."""
    if any(is_captured(message, topic) for message in envelopes):
        return False
    decoder, options, times = Decoder(Limits()), StreamOptions(), []
    for envelope in envelopes:
        try:
            records = decoder.decode(envelope.topic, envelope.payload, options, math.nan)
        except RejectedInputError:
            continue
        times += [get_record_time(record, time_field) for record in records[:1]]
    return is_newest_first(times)


def infer_record_time(envelopes: list[Envelope], options: FileOptions) -> TimeFormat:
    """Return how to rename or convert the time of `envelopes`, if they are JSON objects.

    Raise InputError if their dates need an order that neither they nor `options` give.
    """
    columns = _collect_columns(envelopes) if math.isnan(envelopes[0].arrival) else {}
    names = [name for name in columns if name.lower() in TIME_NAMES or name == options.time]
    time_columns = {
        name: cells
        for name, cells in columns.items()
        if (name in names if names or options.time else _may_be_time(cells[0]))
    }
    texts = {n: [str(cell or "") for cell in cells] for n, cells in time_columns.items()}
    block = Block(dict(texts), range(1, len(envelopes) + 1))
    needs_order = any(
        type(cells[0]) is str and split_date(cells[0]) and parse_time(cells[0]) is None
        for cells in time_columns.values()
    )
    if not time_columns or (names and not (needs_order or options.dates)):
        return TimeFormat()
    time = infer_time_format(block, options)
    if time.date_order == "serial" and not options.dates:
        time = replace(time, date_order=None, date_column=None)
    if time.date_column and not time.date_order:
        try:
            convert_times(block, time)
        except AmbiguousDateError as error:
            return replace(
                time, date_order=infer_date_order(time.date_column, error, iter([block]))
            )
    return time


def infer_record_key(envelopes: list[Envelope], options: StreamOptions) -> str | None:
    """Return the one field that identifies the series of a file's JSON objects, `envelopes`."""
    if options.key or options.id or not math.isnan(envelopes[0].arrival):
        return None
    columns = _collect_columns(envelopes)
    names = find_identities(dict(columns), options.get_field_names(), options.time)
    return names[0] if len(names) == 1 else None


def _collect_columns(envelopes: list[Envelope]) -> dict[str, list[Any]]:
    """Return the top-level values of most `envelopes` by key, with None where one has none."""
    documents = [_decode_object(envelope.payload) for envelope in envelopes]
    first = next(filter(None, documents), {})
    if may_hold_records(first):
        return {}
    columns = {name: [document.get(name) for document in documents] for name in first}
    return {name: cells for name, cells in columns.items() if 2 * cells.count(None) < len(cells)}


def _decode_object(payload: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(payload, type=dict[str, Any])
    except msgspec.DecodeError, UnicodeError, RecursionError:
        return {}


def _may_be_time(value: Any) -> bool:
    return parse_time(value) is not None or (type(value) is str and bool(split_date(value)))
