"""A source that is limited to some topics also subscribes to those that `--join` selects."""

from msgspec.structs import replace

from streamer.config.settings import Settings
from streamer.config.source import SourceOptions
from streamer.core.topics import MqttFilters


def subscribe_to_joins(settings: Settings) -> Settings:
    """Return `settings`, with the filters of its joins among the topics of their sources."""
    candidates = (settings.defaults, *(options for _, options in settings.topics))
    patterns = [pattern.partition("[")[0] for options in candidates for pattern in options.join]
    is_only = len(settings.sources) == 1
    sources = (_add_filters(source, patterns, is_only) for source in settings.sources)
    return replace(settings, sources=tuple(sources)) if patterns else settings


def _add_filters(source: SourceOptions, patterns: list[str], is_only: bool) -> SourceOptions:
    # A Kafka topic is a name, and each topic of a group must have the same partitions.
    if not source.topic or source.is_kafka:
        return source
    topics, prefix = list(source.topic), f"{source.label}/"
    for pattern in patterns:
        if is_only or pattern.startswith(prefix):
            own = pattern if is_only else pattern.removeprefix(prefix)
            if not _is_covered(own, topics):
                topics.append(own)
    return replace(source, topic=tuple(topics))


def _is_covered(pattern: str, filters: list[str]) -> bool:
    """Return whether one of `filters` matches every topic that `pattern` matches."""
    if pattern.endswith("#"):  # It has any depth, and matches its parent level too.
        filters = [candidate for candidate in filters if candidate.endswith("#")]
        pattern = pattern.removesuffix("#").removesuffix("/")
    return bool(filters) and MqttFilters(filters).matches_topic(pattern)
