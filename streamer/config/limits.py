"""Resource limits. Input that exceeds one is rejected and counted."""

from typing import Annotated

import msgspec

from streamer.core.timestamps import parse_duration

PositiveInt = Annotated[int, msgspec.Meta(ge=1)]


class Limits(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    payload_bytes: PositiveInt = 1 << 20
    queue_bytes: PositiveInt = 64 << 20
    memory_bytes: PositiveInt | None = None
    """For loaded models. None derives it from the memory that the process may use."""
    disk_bytes: PositiveInt | None = None
    history_bytes: Annotated[int, msgspec.Meta(ge=0)] = 1 << 30
    """0 switches the history off."""
    publish_queue: PositiveInt = 100_000
    nesting: Annotated[int, msgspec.Meta(ge=1, le=200)] = 32
    fields: PositiveInt = 1000
    streams: PositiveInt = 50_000
    waiting_predictions: PositiveInt = 100_000
    prediction_wait: str = "7d"
    silent_after: str = "7d"
    slice_values: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 64
    challenger_timeout: str = "3s"

    def __post_init__(self) -> None:
        parse_duration(self.prediction_wait)
        parse_duration(self.silent_after)
        parse_duration(self.challenger_timeout)
