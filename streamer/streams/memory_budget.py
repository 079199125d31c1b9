"""Which streams leave memory under `memory_bytes`, and what is kept of them."""

import math
from collections.abc import Container, Iterable
from typing import Any, Final, NamedTuple

from streamer.streams.model_group import ModelGroup

_MAX_EVICTION_BYTES: Final = 32 << 20
"""An eviction frees an eighth of the budget, up to this, so that its fixed cost is shared."""
_MIN_STREAM_LIMIT_BYTES: Final = 128 << 20
_FIGURE_BYTES: Final = 1200
"""Of the last figures of an evicted stream: this for the stream, and this for each model."""


class EvictedFigures(NamedTuple):
    figures: Any
    """What `Pipeline.capture_figures` returned for the stream."""
    size: int


class MemoryBudget:
    def __init__(self, limit: int | None) -> None:
        """`limit` is in bytes. With None, no stream is ever selected for eviction."""
        self.limit = math.inf if limit is None else limit
        self.max_stream_bytes = max(self.limit / 2, _MIN_STREAM_LIMIT_BYTES)
        """A stream cannot be evicted in parts, and is in memory twice while it is saved."""
        self.used_bytes = 0
        self.figures: dict[str, EvictedFigures] = {}
        """By stream key. They may take half of the budget, and streams beyond that have none."""
        self._figure_bytes = 0
        self._sizes: dict[str, int] = {}
        self._max_size = 0
        """At least the largest of `_sizes`."""

    def get_size(self, key: str) -> int:
        """Return the bytes that the stream `key` counts for."""
        return self._sizes.get(key, 0)

    def set_size(self, key: str, size: int) -> None:
        """Count `size` bytes for the stream `key`, which is 0 if it is not in memory."""
        self.used_bytes += size - self._sizes.pop(key, 0)
        if size:
            self._sizes[key] = size
            self._max_size = max(self._max_size, size)

    def select_victims(
        self, groups: Iterable[ModelGroup], pinned_keys: Container[str], extra_bytes: int
    ) -> list[ModelGroup]:
        """Return the least recently used of `groups` that must go for `extra_bytes` to fit."""
        if self._compute_excess(extra_bytes) > 0:
            self._max_size = max(self._sizes.values(), default=0)
        if (excess := self._compute_excess(extra_bytes)) <= 0:
            return []
        excess += min(self.limit / 8, _MAX_EVICTION_BYTES)
        victims = []
        for group in sorted(groups, key=_get_last_use):
            if excess <= 0:
                break
            if group.stream.key not in pinned_keys:
                victims.append(group)
                excess -= self.get_size(group.stream.key)
        return victims

    def _compute_excess(self, extra_bytes: int) -> float:
        """A stream that is being loaded or saved is in memory twice."""
        return self.used_bytes + extra_bytes + max(extra_bytes, self._max_size) - self.limit

    def add_figures(self, group: ModelGroup, figures: Any) -> None:
        """Keep the last `figures` of `group`, if there is room."""
        size = _FIGURE_BYTES * (1 + len(group.targets) * len(group.stream.options.horizons))
        if self._figure_bytes + size <= self.limit / 2:
            self.figures[group.stream.key] = EvictedFigures(figures, size)
            self._figure_bytes += size
            self.used_bytes += size

    def remove_figures(self, key: str) -> None:
        """Discard the figures of the stream `key`, if there are any."""
        if entry := self.figures.pop(key, None):
            self._figure_bytes -= entry.size
            self.used_bytes -= entry.size


def _get_last_use(group: ModelGroup) -> float:
    arrival = group.stream.last_arrival
    return math.inf if math.isnan(arrival) else arrival  # NaN is the table that is being read.
