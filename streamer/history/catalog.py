"""What the history knows of a stream beside its entries: its columns, its series and its events."""

from typing import Final

import msgspec
import numpy as np

from streamer.history.series import Count, Positions

MAX_EVENTS: Final = 500
_CAPACITY_PER_EVENT: Final = 4


class StoredEvent(msgspec.Struct, array_like=True):
    event: msgspec.Raw
    """The `Event`, in MessagePack."""
    number: int
    """The number of its row, or under `--id` its case."""
    interval: float
    """The stream's mean seconds between rows at that time, or 0."""
    times: list[float]
    """Its own time, if it has one, and that at which its fault began."""
    is_fault: bool


class Catalog(msgspec.Struct):
    series_id: Count
    """That of the stream's rows."""
    fields: list[str] = []
    """The columns of that series, after the axes."""
    model_series: dict[str, dict[str, Count]] = {}
    """Series ids by target and horizon."""
    events: list[StoredEvent] = []

    def list_series(self) -> list[int]:
        """Return the ids of all the stream's series."""
        return [self.series_id, *(i for ids in self.model_series.values() for i in ids.values())]

    def trim_events(self, capacity: int) -> None:
        """Keep the latest events, as many as suit the `capacity` of a level.

        Changes of verdict and recoveries go first, while they are more than half.
        """
        limit = min(capacity // _CAPACITY_PER_EVENT, MAX_EVENTS)
        if (excess := len(self.events) - limit) > 0:
            others = [index for index, event in enumerate(self.events) if not event.is_fault]
            dropped = set(others[: min(excess, max(len(others) - limit // 2, 0))])
            kept = [event for index, event in enumerate(self.events) if index not in dropped]
            self.events = kept[len(kept) - limit :]

    def get_fault_positions(self) -> Positions:
        """Return where the entries are to stay in full detail."""
        faults = [event for event in self.events if event.is_fault]
        times = [time for event in faults for time in event.times]
        numbers = [event.number for event in faults if not event.times]
        return np.array(times, float), np.array(numbers, float)
