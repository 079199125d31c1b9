"""The settings of a run, merged from flags, variables and the file."""

import msgspec
lazy from paho.mqtt.client import topic_matches_sub

from streamer.config.limits import Limits
from streamer.config.source import SourceOptions
from streamer.config.stream import StreamOptions

DEFAULT_STATE = "streamer-state"


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    defaults: StreamOptions = msgspec.field(default_factory=StreamOptions)
    topics: tuple[tuple[str, StreamOptions], ...] = ()
    """Topic patterns, in MQTT's notation, each with its complete options."""
    sources: tuple[SourceOptions, ...] = ()
    limits: Limits = msgspec.field(default_factory=Limits)
    state: str | None = None
    listen: str = "127.0.0.1:9742"
    publish: str | None = None
    home_assistant: bool = False
    home_assistant_prefix: str = "homeassistant"
    home_assistant_stream: tuple[str, ...] = ()
    predictions: str | None = None
    events: str | None = None
    json: bool = False
    permitted_challengers: tuple[str, ...] | None = None
    """Set in settings that do not come from the user: the only Python challengers to load."""

    def list_challengers(self) -> tuple[str, ...]:
        """Return the `MODULE:FACTORY` of each Python challenger that may be loaded."""
        streams = (self.defaults, *(options for _, options in self.topics))
        names = dict.fromkeys(name for options in streams for name in options.challenger)
        permitted = self.permitted_challengers
        return tuple(name for name in names if permitted is None or name in permitted)

    def get_topic_options(self, topic: str) -> StreamOptions:
        """Return the options of the first pattern that matches `topic`, else the defaults."""
        for pattern, options in self.topics:
            if topic_matches_sub(pattern, topic):
                return options
        return self.defaults
