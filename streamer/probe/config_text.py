"""Generation of the TOML config that a probe suggests."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
lazy from paho.mqtt.client import topic_matches_sub

from streamer.config.source import SourceOptions
from streamer.core.addresses import parse_address
from streamer.probe.hints import Hints
from streamer.probe.survey import TopicSample, is_sparkplug

CONTROL_TOPICS = (
    "homeassistant/+/+/config",
    "homeassistant/+/+/+/config",
    "zigbee2mqtt/bridge/#",
    "zigbee2mqtt/+/availability",
    "zigbee2mqtt/+/set",
    "tasmota/discovery/#",
    "tele/+/LWT",
    "cmnd/#",
    "spBv1.0/STATE/#",
    *(f"spBv1.0/+/{kind}/#" for kind in ("NCMD", "DCMD", "NDEATH", "DDEATH")),
)
"""Well-known discovery, command and presence topics, whose numbers are not measurements."""
_CONTROL_PREFIXES = [(re.split("/[+#]", pattern)[0], pattern) for pattern in CONTROL_TOPICS]
"""Each with its levels before the first wildcard, which are much faster to compare."""
_MIN_SIBLINGS = 3


def find_control_pattern(topic: str) -> str | None:
    """Return the pattern in CONTROL_TOPICS that matches `topic`, or None.

    >>> find_control_pattern("tele/pump/LWT")
    'tele/+/LWT'
    """
    candidates = (pattern for prefix, pattern in _CONTROL_PREFIXES if topic.startswith(prefix))
    return next((pattern for pattern in candidates if topic_matches_sub(pattern, topic)), None)


def format_config(
    source: SourceOptions, findings: list[tuple[TopicSample, Hints]]
) -> Iterator[str]:
    """Yield the lines of a config for `source`, with tables for the topics in `findings`."""
    yield "# Save this as streamer.toml, and start: streamer run --config streamer.toml"
    yield "# A line that is commented out is a guess for you to check."
    yield "# Where `target` is given, it leaves out ids and message counts, and any field not seen."
    yield ""
    yield from _format_source(source)
    for pattern, lines in _build_topic_tables(findings).items():
        yield from ("", f"[topics.{_format_toml(pattern)}]", *lines)


def _format_source(source: SourceOptions) -> Iterator[str]:
    """Yield every setting of `source` that differs from its default, except its secrets."""
    address = parse_address(source.url)
    redacted = msgspec.structs.replace(
        source,
        url=str(address),
        username=address.username or source.username,
        password=None,
        token=None,
        kafka_option=(),  # A value may be a secret.
    )
    yield "[[sources]]"
    for field in msgspec.structs.fields(SourceOptions):
        if (value := getattr(redacted, field.name)) != field.default:
            yield f"{field.name} = {_format_toml(value)}"
    if address.password or source.password:
        yield "# The password is left out: set STREAMER_PASSWORD, or add a password_file."
    if source.token:
        yield "# The token is left out: set STREAMER_TOKEN, or add a token_file."


def _build_topic_tables(findings: list[tuple[TopicSample, Hints]]) -> dict[str, tuple[str, ...]]:
    """Return the lines of each topic table by pattern, most specific first."""
    by_topic: dict[str, tuple[str, ...]] = {}
    ignored: dict[str, tuple[str, ...]] = {}
    general: dict[str, tuple[str, ...]] = {}
    for topic, hints in findings:
        if pattern := find_control_pattern(topic.name):
            ignored[pattern] = ("ignore = true",)
        elif is_sparkplug(topic.name):
            general["spBv1.0/#"] = ('format = "sparkplug"',)
            # Birth and data messages belong to one stream, so one pattern must match both.
            if (hints.settings or hints.suggestions) and not re.search("[+#]", topic.name):
                by_topic[re.sub("/[ND]DATA/", "/+/", topic.name, count=1)] = _format_topic_settings(
                    topic, hints
                )
        elif not re.search("[+#]", topic.name):
            by_topic[topic.name] = _format_topic_settings(topic, hints)
    return _merge_with_wildcards(by_topic) | ignored | general


def _format_topic_settings(topic: TopicSample, hints: Hints) -> tuple[str, ...]:
    settings = {} if topic.options.format == "auto" else {"format": topic.options.format}
    columns = {"columns": topic.options.columns} if topic.options.columns else {}
    return (
        *(
            f"{key} = {_format_toml(value)}"
            for key, value in (settings | columns | hints.settings).items()
        ),
        *(f"# {key} = {_format_toml(value)}" for key, value in hints.suggestions.items()),
    )


def _merge_with_wildcards(by_topic: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """Merge topics that differ in one level into one `+` pattern, if their lines are equal."""
    siblings = defaultdict(list)
    for topic, lines in by_topic.items():
        for pattern in _list_wildcard_patterns(topic):
            siblings[pattern].append(lines)
    mergeable = {
        pattern
        for pattern, sibling_lines in siblings.items()
        if len(sibling_lines) >= _MIN_SIBLINGS and len(set(sibling_lines)) == 1
    }
    return {
        next(
            (pattern for pattern in _list_wildcard_patterns(topic) if pattern in mergeable), topic
        ): lines
        for topic, lines in by_topic.items()
        if lines
    }


def _list_wildcard_patterns(topic: str) -> list[str]:
    levels = topic.split("/")
    return [
        "/".join([*levels[:index], "+", *levels[index + 1 :]]) for index in range(1, len(levels))
    ]


def _format_toml(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_format_toml, value))}]"
    if isinstance(value, str):
        return f'"{"".join(map(_escape_character, value))}"'
    return str(value).lower()


def _escape_character(char: str) -> str:
    if char in '"\\':
        return f"\\{char}"
    return char if char.isprintable() else f"\\U{ord(char):08x}"
