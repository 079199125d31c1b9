"""From a record's source, topic, series and key to its stream."""

from collections.abc import Callable, Hashable, Sequence
from itertools import compress, repeat
from operator import contains
from typing import Any, Final, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streamer.config.settings import Settings
from streamer.config.stream import StreamOptions
from streamer.core.record_batch import RecordBatch
from streamer.core.values import format_identifier
from streamer.parsers import Decoder
from streamer.parsers.forecast_lists import unpack_forecast
from streamer.parsers.registry import PARSERS
from streamer.streams.origin import Origin
from streamer.streams.registry import StreamRegistry

MAX_EXTRA_ROUTES: Final = 20_000
"""Beyond two for each active stream."""
MAX_ROUTE_CHARACTERS: Final = 16 << 20
SPARE_ROUTES: Final = 1000

# The bits of a route's flags. Above them is one for each payload format.
IGNORED: Final = 1
KEYED: Final = 2
FORECAST: Final = 4
"""Its messages may supply future inputs."""
FORMAT_FLAGS: Final = {name: 8 << index for index, name in enumerate(PARSERS)}


class Route(NamedTuple):
    origin: Origin
    options: StreamOptions
    stream_key: str


class _IndexCache(dict[Any, int]):
    """Its `__getitem__` can be mapped over a batch, and runs Python only for a new key."""

    def __init__(self, add_route: Callable[[Any], int]) -> None:
        self._add_route = add_route

    def __missing__(self, key: Hashable) -> int:
        index = self[key] = self._add_route(key)
        return index


class RouteTable:
    """A cache of routes. A route's index is valid until the next `prepare_batch`."""

    def __init__(self, settings: Settings, decoder: Decoder, registry: StreamRegistry) -> None:
        self._settings, self._decoder, self._registry = settings, decoder, registry
        self._clear_routes()

    def _clear_routes(self) -> None:
        self.routes: list[Route] = []
        self.stream_addresses = np.zeros(16, np.int64)
        """Of each route's stream, or 0 if the stream has to be looked up."""
        self.flags = np.zeros(16, np.int64)
        self.options = np.empty(16, object)
        self._by_topic: dict[str, _IndexCache] = {}
        self._by_key = _IndexCache(self._add_keyed_route)
        self._character_count = 0

    def prepare_batch(self) -> None:
        """Drop all routes if they take too much memory."""
        max_count = 2 * self._registry.active_count + MAX_EXTRA_ROUTES
        if len(self.routes) > max_count or self._character_count > MAX_ROUTE_CHARACTERS:
            self._clear_routes()

    def clear_addresses(self, addresses: Sequence[int]) -> None:
        """Forget `addresses`, of streams that leave memory. It is safe in the middle of a batch."""
        self.stream_addresses[np.isin(self.stream_addresses, addresses)] = 0

    def drop_stale_routes(self) -> None:
        """Drop all routes if most belong to topics that have no stream."""
        if len(self.routes) > 2 * self._registry.active_count + SPARE_ROUTES:
            self._clear_routes()

    def route_topics(self, source: str, topics: Sequence[str]) -> NDArray[np.int64]:
        """Return the route index of each of `topics` of `source`."""
        if source not in self._by_topic:
            self._by_topic[source] = _IndexCache(lambda topic: self._add_topic_route(source, topic))
        return np.fromiter(map(self._by_topic[source].__getitem__, topics), np.int64, len(topics))

    def route_records(self, batch: RecordBatch, series: dict[int, str]) -> None:
        """Replace each record's topic route with that of its series and its value of `--key`."""
        routes = batch.headers["route_index"]
        if series:
            indices = list(series)
            keys = zip(routes[indices].tolist(), series.values(), repeat(None), repeat(None))
            routes[indices] = list(map(self._by_key.__getitem__, keys))
        keyed = np.flatnonzero(self.flags[routes] & KEYED)
        key_fields = np.array([options.key for options in self.options[routes[keyed]]], object)
        for key_field in set(key_fields):
            candidates = keyed[key_fields == key_field]
            for shape, names in batch.shapes.items():
                if key_field in names:
                    indices = candidates[batch.headers["shape"][candidates] == shape]
                    self._route_by_key(batch, indices, names.index(key_field))

    def unpack_forecasts(self, routes: NDArray[np.int64], payloads: list[bytes]) -> None:
        """Replace those `payloads` that hold a forecast among other data with its records."""
        find_fields, limits = self._registry.joiner.find_future_fields, self._settings.limits
        indices = np.flatnonzero(self.flags[routes] & FORECAST).tolist()
        has_list = map(contains, map(payloads.__getitem__, indices), repeat(b"["))
        for index in compress(indices, has_list):
            origin, options, _ = self.routes[routes[index]]
            if options.format == "auto" and len(payloads[index]) <= limits.payload_bytes:
                names = find_fields(origin)
                payloads[index] = unpack_forecast(payloads[index], names, options, limits)

    def route_origins(self, batch: RecordBatch, origins: Sequence[Origin]) -> None:
        """Replace each record's route index, which is into `origins`, with that of its route."""
        routes = []
        for origin in origins:
            (route,) = self.route_topics(origin.source, [origin.topic]).tolist()
            routes.append(
                self._by_key[route, origin.series, None, None] if origin.series else route
            )
        batch.headers["route_index"] = np.array(routes)[batch.headers["route_index"]]
        self.route_records(batch, {})

    def list_stream_keys(self, batch: RecordBatch) -> list[str]:
        """Return the keys of the streams to which the records of `batch` are routed."""
        return [self.routes[index].stream_key for index in np.unique(batch.headers["route_index"])]

    def _route_by_key(self, batch: RecordBatch, indices: NDArray[np.intp], cell: int) -> None:
        if len(indices):
            routes, values = batch.headers["route_index"], batch.get_column(indices, cell)
            # The type is part of the cache key because True == 1.
            keys = zip(routes[indices].tolist(), repeat(""), values, map(type, values))
            routes[indices] = list(map(self._by_key.__getitem__, keys))

    def _add_topic_route(self, source: str, topic: str) -> int:
        options = self._settings.get_topic_options(topic)
        stream_topic = self._decoder.parsers[options.format].get_stream_topic(topic) or "default"
        return self._add_route(Origin(source, stream_topic), options)

    def _add_keyed_route(self, key: tuple[int, str, Any, type | None]) -> int:
        parent_index, series, value, _ = key
        origin, options, _ = self.routes[parent_index]
        self._character_count += len(str(value))
        if series and self._decoder.parsers[options.format].series_are_topics:
            origin, options = (
                replace(origin, topic=series),
                self._settings.get_topic_options(series),
            )
        elif series:
            origin = replace(origin, series=series)
        elif (identifier := format_identifier(value)) is not None:
            origin = replace(origin, key_field=options.key, key=identifier)
        return self._add_route(origin, options)

    def _add_route(self, origin: Origin, options: StreamOptions) -> int:
        index = len(self.routes)
        if index == len(self.flags):
            self.stream_addresses = np.concatenate([self.stream_addresses, np.zeros(index, int)])
            self.flags, self.options = (np.resize(a, 2 * index) for a in (self.flags, self.options))
        stream_key = self._registry.get_key_prefix(origin.source) + origin.stream_name
        self.routes.append(Route(origin, options, stream_key))
        self.options[index] = options
        is_dropped = options.ignore and not PARSERS[options.format].needs_ignored_topics
        role = IGNORED if is_dropped else KEYED if options.key else 0
        joiner = self._registry.joiner
        if joiner.is_source(origin) and joiner.find_future_fields(origin):
            role |= FORECAST
        self.flags[index] = role | FORMAT_FLAGS[options.format]
        self._character_count += len(stream_key)
        return index
