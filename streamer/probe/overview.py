"""A text summary of the probed topics. Text values may be secrets, so they are only counted."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from streamer.core.formatting import format_count
from streamer.core.logs import escape_control_characters
from streamer.core.rejections import get_remedy
from streamer.core.values import parse_value
from streamer.probe.config_text import find_control_pattern
from streamer.probe.hints import Hints, extract_numbers
from streamer.probe.survey import TopicSample

MAX_TOPICS = 200
MAX_FIELDS = 40


def format_overview(findings: list[tuple[TopicSample, Hints]]) -> Iterator[str]:
    """Yield lines that describe the format, rate and fields of each topic in `findings`."""
    patterns = [find_control_pattern(topic.name) for topic, _ in findings]
    shown = [finding for finding, pattern in zip(findings, patterns, strict=True) if not pattern]
    for topic, hints in shown[:MAX_TOPICS]:
        yield from map(escape_control_characters, _format_topic(topic, hints))
        yield ""
    if len(shown) > MAX_TOPICS:
        yield f"... and {len(shown) - MAX_TOPICS:,} more topics. Narrow the probe with --topic."
    for pattern, count in Counter(filter(None, patterns)).items():
        yield f"{pattern}  (control, {format_count(count, 'topic')})"


def _format_topic(topic: TopicSample, hints: Hints) -> Iterator[str]:
    properties = [
        topic.payload_kind,
        format_count(topic.live_count, "message") if topic.live_count else "only retained",
    ]
    if rate := topic.rate:
        properties.append(
            f"{rate:,.1f} a second" if rate >= 0.95 else f"one every {1 / rate:,.1f} s"
        )
    if len(set(topic.series)) > 1:
        properties.append(f"{len(set(topic.series)):,} series")
    yield f"{topic.name}  ({', '.join(properties)})"
    fields = list(topic.group_by_field().items())
    width = max((len(name) for name, _ in fields[:MAX_FIELDS]), default=0)
    for name, values in fields[:MAX_FIELDS]:
        role = hints.roles.get(name)
        descriptions = (
            [role] if role == "a time" else [*_describe_values(values), *filter(None, [role])]
        )
        yield f"    {name:{min(width, 40)}}  {'; '.join(descriptions)}"
    if len(fields) > MAX_FIELDS:
        yield f"    ... and {format_count(len(fields) - MAX_FIELDS, 'more field')}"
    for (reason, cause), count in topic.rejections.items():
        yield f"    {count:,} {reason}: {get_remedy(reason, cause)}"


def _describe_values(values: list[Any]) -> Iterator[str]:
    readings = [*map(parse_value, values)]
    if numbers := extract_numbers(values):
        low, high = min(numbers), max(numbers)
        yield f"{low:.10g}" if low == high else f"{low:.10g} to {high:.10g}"
    if any(isinstance(reading, bool) for reading in readings):
        yield "on/off"
    if categories := {reading for reading in readings if isinstance(reading, str)}:
        yield f"text, {format_count(len(categories), 'value')}"
    if missing_count := sum(reading != reading for reading in readings):
        yield f"{missing_count:,} without a reading"
