"""Topic filters, in MQTT's notation, and the subscriptions that cover them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, combinations, repeat, zip_longest

lazy from paho.mqtt.client import topic_matches_sub

from streamer.core.errors import InputError
from streamer.core.object_ids import has_object_id

SPARKPLUG_PREFIX = "spBv1.0/"
_SPARKPLUG_WITH_SLASH = SPARKPLUG_PREFIX.replace(".", "/")
_SHARED_PREFIX = re.compile(r"\A(\$share/[^/]+|\$queue)/")
_VALID_FILTER = re.compile(r"((\+|[^/+#\0]*)/)*(#|\+|[^/+#\0]*)")
TOPIC_CACHE_SIZE = 1 << 16
"""Above the default limit on streams, since topics in rotation defeat a smaller cache."""


class MqttFilters:
    def __init__(self, filters: Sequence[str]) -> None:
        filters = filters or ["#"]
        for pattern in filters:
            check_filter(pattern)
        self.subscriptions = _merge_overlapping(filters)
        self._patterns = [_split_shared_prefix(pattern)[1] for pattern in filters]
        self._subscribed_patterns = [_split_shared_prefix(s)[1] for s in self.subscriptions]
        unshared = [s for s in self.subscriptions if not is_shared(s)]
        self.unshared_filters = [
            f for f in filters if is_shared(f) and any(_merge_filters(f, s) for s in unshared)
        ]
        """Shared filters that overlap one outside their group, and so are subscribed unshared."""
        self.resolve_topic = lru_cache(TOPIC_CACHE_SIZE)(self._resolve_topic)

    def matches_topic(self, topic: str) -> bool:
        """Return whether a filter matches `topic`."""
        return _match_any(self._patterns, topic)

    def _resolve_topic(self, topic: str) -> str | None:
        """Return the topic that was published, if a filter matches the received `topic`.

        RabbitMQ delivers each `.` as `/`, and each `*` as `+`, which no real topic contains.
        A daemon's own Home Assistant topics match no filter.
        """
        if has_object_id(topic):
            return None
        topic = topic.replace("+", "*")
        if topic.startswith(_SPARKPLUG_WITH_SLASH):
            restored = SPARKPLUG_PREFIX + topic.removeprefix(_SPARKPLUG_WITH_SLASH)
            if self.matches_topic(restored):
                return restored
        if self.matches_topic(topic):
            return topic
        if _match_any(self._subscribed_patterns, topic):  # Any broker would have sent it.
            return None
        return next(filter(None, (_restore_dots(p, topic) for p in self._patterns)), None)


class ZeroMqFilters:
    """ZeroMQ matches by prefix, so `kiln` would match `kiln2` too. Here a filter without
    wildcards must end where a word of the topic does, unless it ends in `*`."""

    def __init__(self, filters: Sequence[str]) -> None:
        self._filters = [pattern or "*" for pattern in filters]
        for pattern in self._filters:
            check_filter(pattern)
        self.prefixes = {re.sub(r"/?#|\+.*|\*\Z", "", pattern) for pattern in filters} or {""}

    def matches_topic(self, topic: str) -> bool:
        """Return whether a filter matches `topic`."""
        return any(_match_zeromq_filter(pattern, topic) for pattern in self._filters)


def check_filter(pattern: str) -> None:
    """Raise InputError unless `pattern` is a valid topic filter."""
    if not pattern or not _VALID_FILTER.fullmatch(pattern):
        raise InputError(
            f"{pattern!r} is not a topic filter: "
            "+ and # each stand for whole levels, and # must come last."
        )


def is_shared(pattern: str) -> bool:
    """Return whether `pattern` is a shared subscription."""
    return bool(_SHARED_PREFIX.match(pattern))


def _split_shared_prefix(pattern: str) -> tuple[str, str]:
    remainder = _SHARED_PREFIX.sub("", pattern)
    return pattern.removesuffix(remainder), remainder


def _match_any(patterns: Sequence[str], topic: str) -> bool:
    return any(topic_matches_sub(pattern, topic) for pattern in patterns)


def _restore_dots(pattern: str, topic: str) -> str | None:
    """Return `topic` with the dots of `pattern`, or None if it does not match without them."""
    if not topic_matches_sub(pattern.replace(".", "/"), topic):
        return None
    first_level, *levels = topic.split("/")
    separators = chain(re.findall(r"[./]", pattern), repeat("/"))
    return first_level + "".join(next(separators) + level for level in levels)


def _match_zeromq_filter(pattern: str, topic: str) -> bool:
    if "+" in pattern or "#" in pattern:
        return topic_matches_sub(pattern, topic)
    if pattern.endswith("*"):
        return topic.startswith(pattern[:-1])
    boundary = topic[len(pattern) - 1 : len(pattern) + 1]
    return topic == pattern or (topic.startswith(pattern) and not boundary.isalnum())


def _merge_overlapping(filters: Sequence[str]) -> list[str]:
    """Merge `filters`, since a broker may send a message once for each filter that it matches."""
    for first, second in combinations(filters, 2):
        if merged := _merge_filters(first, second):
            return _merge_overlapping([merged, *(f for f in filters if f not in (first, second))])
    return list(filters)


def _merge_filters(first: str, second: str) -> str | None:
    """The narrowest filter that covers both, or None if no topic matches both.

    It is shared only if both are in the same group: a group could take the other's messages.
    """
    first_prefix, first = _split_shared_prefix(first)
    second_prefix, second = _split_shared_prefix(second)
    if first.startswith("$") != second.startswith("$"):
        return None
    levels = []
    for first_level, second_level in zip_longest(first.split("/"), second.split("/")):
        if "#" in (first_level, second_level):
            levels.append("#")
            break
        if None in (first_level, second_level) or (
            first_level != second_level and "+" not in (first_level, second_level)
        ):
            return None
        levels.append(first_level if first_level == second_level else "+")
    return (first_prefix if first_prefix == second_prefix else "") + "/".join(levels)
