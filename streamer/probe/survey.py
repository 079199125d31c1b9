"""Decoding of a message sample into each topic's format, rate and field values."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from streamer.config.limits import Limits
from streamer.config.stream import StreamOptions
from streamer.core.envelope import OVERSIZE, RETAINED, UNFRAMED, Envelope
from streamer.core.framing import split_topic
from streamer.core.records import Record, build_rejected_record, get_rejection_reason
from streamer.core.rejections import RejectedInputError
from streamer.core.timestamps import parse_time
from streamer.core.values import parse_value
from streamer.parsers import Decoder
from streamer.parsers.diagnosis import diagnose_rejection
from streamer.parsers.sparkplug import SparkplugParser, get_data_topic
from streamer.parsers.text import PAIRS

MAX_DECODED_MESSAGES = 2000
"""Maximum messages decoded for one topic. Later ones are only counted."""
_JSON_START = re.compile(rb'\s*(?:(\[\s*\{[^}]*"b?n"\s*:)|[\[{])')
"""Its group matches the start of a SenML pack."""
_AUTO = StreamOptions()
_SPARKPLUG = StreamOptions(format="sparkplug")


@dataclass
class TopicSample:
    """The decoded messages of one topic, with counts."""

    name: str
    options: StreamOptions
    """The format, and the columns of CSV lines."""
    payload_kind: str
    live_count: int
    rate: float | None
    """Messages per second."""
    last_arrival: float
    """The arrival time of the last decoded message."""
    records: list[dict[str, Any]] = field(default_factory=list)
    series: list[str] = field(default_factory=list)
    """The series name of each record."""
    rejections: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    """By reason and cause."""

    def group_by_field(self) -> dict[str, list[Any]]:
        """Return the values of `records` by field name."""
        values = defaultdict(list)
        for record in self.records:
            for name, value in record.items():
                values[name].append(value)
        return values


def decode_topics(envelopes: Iterable[Envelope], limits: Limits) -> list[TopicSample]:
    """Group `envelopes` by topic and decode them within `limits`. The result is sorted by name."""
    by_topic: dict[str, list[Envelope]] = defaultdict(list)
    for envelope in envelopes:
        if envelope.flags & UNFRAMED:
            envelope.topic, envelope.payload = split_topic("default", envelope.payload)
        name = envelope.topic or "default"
        by_topic[get_data_topic(name) if is_sparkplug(name) else name].append(envelope)
    return [_decode_topic(name, by_topic[name], limits) for name in sorted(by_topic)]


def is_sparkplug(topic: str) -> bool:
    """Return whether `topic` is in the Sparkplug B namespace."""
    return topic.startswith("spBv1.0/")


def _decode_topic(name: str, messages: list[Envelope], limits: Limits) -> TopicSample:
    arrivals = [message.arrival for message in messages if not message.flags & RETAINED]
    duration = arrivals[-1] - arrivals[0] if arrivals else math.nan
    sample = messages[:MAX_DECODED_MESSAGES]
    options = _SPARKPLUG if is_sparkplug(name) else _detect_format(sample[:20], limits)
    topic = TopicSample(
        name,
        options,
        payload_kind=_describe_payloads(options, sample),
        live_count=len(arrivals),
        rate=(len(arrivals) - 1) / duration if duration > 0.1 else None,
        last_arrival=sample[-1].arrival,
    )
    decoder = Decoder(limits)
    if isinstance(parser := decoder.parsers[options.format], SparkplugParser):
        parser.checks_sequence = False  # A node numbers the messages of all its topics together.
    for message in sample:
        try:
            if message.flags & OVERSIZE:
                raise RejectedInputError("payload_too_large")
            decoded = decoder.decode(message.topic, message.payload, options, message.arrival)
        except RejectedInputError as error:
            decoded = [build_rejected_record(error.reason)]
        if any(map(get_rejection_reason, decoded)):
            for reason, count in Counter(filter(None, map(get_rejection_reason, decoded))).items():
                cause = diagnose_rejection(reason, message.topic, message.payload, options.format)
                topic.rejections[reason, cause] += count
            decoded = [record for record in decoded if not get_rejection_reason(record)]
        # A retained message may be stale, so use it only if no live message arrived.
        if not (message.flags & RETAINED and arrivals):
            topic.records += [dict(zip(names, values, strict=True)) for names, values, _ in decoded]
            topic.series += [series for _, _, series in decoded]
    return topic


def _detect_format(messages: list[Envelope], limits: Limits) -> StreamOptions:
    """Return the default format, unless it decodes no value and another decodes most `messages`."""

    def decodes_reading(options: StreamOptions, message: Envelope) -> bool:
        return any(map(_has_reading, _decode_records(message, options, limits)))

    def decodes_most(options: StreamOptions) -> bool:
        return 2 * sum(decodes_reading(options, message) for message in messages) > len(messages)

    if any(decodes_reading(_AUTO, message) for message in messages):
        return _AUTO
    others = [*_infer_csv_formats(messages)]
    # Most short byte strings are valid MessagePack scalars, so require a map or an array.
    if all(re.match(rb"[\x81-\x9f\xdc-\xdf]", m.payload) for m in messages if m.payload):
        others.append(StreamOptions(format="msgpack"))
    return next(filter(decodes_most, others), _AUTO)


def _decode_records(message: Envelope, options: StreamOptions, limits: Limits) -> Iterator[Record]:
    with suppress(RejectedInputError):
        yield from Decoder(limits).decode(message.topic, message.payload, options, message.arrival)


def _has_reading(record: Record) -> bool:
    return any(map(is_reading, record[1]))


def is_reading(value: Any) -> bool:
    """Return whether `value` parses as a finite number or a boolean."""
    reading = parse_value(value)
    return not isinstance(reading, str) and math.isfinite(reading)


def may_have_decimal_comma(value: Any) -> bool:
    """Return whether `value` could be one number with a decimal comma, or two columns.

    >>> may_have_decimal_comma("21,5")
    True
    """
    return bool(re.fullmatch(r"\s*-?\d+,\d+\s*", str(value)))


def _infer_csv_formats(messages: list[Envelope]) -> Iterator[StreamOptions]:
    """Yield CSV options if `messages` are delimited. Columns use the header, or their index."""
    lines = [line for m in messages for line in m.payload.decode(errors="replace").splitlines()]
    delimiter = next((d for d in ";\t,|" if lines and d in lines[-1]), None)
    if delimiter is None or lines[-1].lstrip().startswith(("{", "[")):
        return
    if all(map(may_have_decimal_comma, lines)):
        return
    cells = [cell.strip(' "\0') for cell in lines[-1].split(delimiter)]
    names = [f"column_{index}" for index in range(1, len(cells) + 1)]
    if parse_time(cells[0]) is not None:
        names[0] = "time"
    first = [cell.strip(' "') for cell in lines[0].split(delimiter)]
    if len(set(first)) == len(cells) and all(name[:1].isalpha() for name in first):
        names = first
    yield StreamOptions(format="csv", columns=tuple(names))


def _describe_payloads(options: StreamOptions, messages: list[Envelope]) -> str:
    format_names = {"msgpack": "MessagePack", "csv": "CSV lines", "sparkplug": "Sparkplug B"}
    kinds = Counter(_classify_payload(message.payload) for message in messages[:20])
    return format_names.get(options.format) or kinds.most_common(1)[0][0]


def _classify_payload(payload: bytes) -> str:
    if start := _JSON_START.match(payload):
        return "SenML" if start[1] else "JSON"
    if PAIRS.fullmatch(payload.decode(errors="replace").strip()):
        return "pairs"
    if re.search(rb"[\x01-\x08\x0e-\x1f]", payload):
        return "binary"
    return "line protocol" if b"=" in payload else "bare value"
