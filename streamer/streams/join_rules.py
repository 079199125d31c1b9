"""Which streams `--join` selects, and which of their fields `--future-inputs` names."""

from functools import lru_cache

lazy from paho.mqtt.client import topic_matches_sub

from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.records import BARE_NAMES
from streamer.streams.origin import Origin


@lru_cache(4096)  # paho builds a tree for each match.
def matches_stream(pattern: str, origin: Origin) -> bool:
    """Return whether the filter `pattern` selects `origin`, by topic or by stream name."""
    names = (origin.topic, origin.stream_name)
    return any(
        topic_matches_sub(pattern, name) or pattern == name
        for name in (*names, *(f"{origin.source}/{name}" for name in names if origin.source))
    )


def is_joined_by(options: StreamOptions, origin: Origin) -> bool:
    """Return whether a stream with `options` joins the stream of `origin`."""
    return any(matches_stream(pattern, origin) for pattern in options.join)


def find_future_fields(name: str, origin: Origin, targets: tuple[str, ...]) -> set[str]:
    """Return the fields of the stream of `origin` that the future input `name` may denote.

    It is a field, a stream and a field as `STREAM:FIELD`, or the topic of a field named `value`.
    Only a name with its stream can denote one of that stream's named `targets`.
    """
    fields = {name}.difference(targets)
    if name.startswith(prefix := f"{origin.stream_name}:"):
        fields.add(name.removeprefix(prefix))
    if name in (origin.stream_name, origin.topic.rpartition("/")[2]):
        fields.update(BARE_NAMES)
    return fields


def list_joining_options(settings: Settings) -> list[StreamOptions]:
    """Return those of the stream options in `settings` that join streams or name future inputs."""
    candidates = (settings.defaults, *(options for _, options in settings.topics))
    return [options for options in candidates if options.join or options.future_inputs]
