"""The first records of streams that may never send more, kept in place of their models."""

from collections import OrderedDict
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Final, NamedTuple

import msgspec

from streamer.config.limits import Limits
from streamer.config.stream import StreamOptions
from streamer.core.records import MAX_NAME_LENGTH, Names, Values
from streamer.core.values import get_class_label, parse_value
from streamer.streams.origin import Origin
from streamer.streams.schema import Schema

MIN_RECORDS: Final = 3
"""A stream is created at this record."""
MAX_BYTES: Final = 20 << 20
"""About 45,000 streams with one record of three fields each."""
_DISK_BYTES_PER_BYTE: Final = 10
_ENTRY_BYTES: Final = 200
"""The memory overhead of a stream beside its key and its data."""
_RETENTION_ODDS: Final = 7
"""The odds that the oldest stream gets another turn, if it has several records."""


class TimedRecord(NamedTuple):
    names: Names
    values: tuple[Any, ...]
    arrival_time: float
    receive_time: float


class DeferredStream(msgspec.Struct, array_like=True, forbid_unknown_fields=True):
    origin: Origin
    records: list[TimedRecord]

    def __post_init__(self) -> None:
        if any(len(record.names) != len(record.values) for record in self.records):
            raise ValueError("a deferred record has different numbers of names and values")


_encode = msgspec.msgpack.Encoder().encode
_decode_stream = msgspec.msgpack.Decoder(DeferredStream).decode


class DeferredStreams:
    """Serialized streams by key, least recently used first, within a size that `limits` gives."""

    def __init__(self, limits: Limits) -> None:
        self.size = 0
        self.is_changed = False
        self._streams: OrderedDict[str, bytes] = OrderedDict()
        self._max_bytes = MAX_BYTES
        if limits.disk_bytes is not None:
            self._max_bytes = min(MAX_BYTES, limits.disk_bytes // _DISK_BYTES_PER_BYTE)

    def __len__(self) -> int:
        return len(self._streams)

    def __iter__(self) -> Iterator[str]:
        return iter(self._streams)

    def pop_stream(self, key: str) -> DeferredStream | None:
        """Remove and return the stream `key`, or return None."""
        if (data := self._streams.pop(key, None)) is None:
            return None
        self.size -= _measure_entry(key, data)
        self.is_changed = True
        return _decode_stream(data)

    def add_stream(self, key: str, stream: DeferredStream) -> list[DeferredStream]:
        """Keep `stream` under the new `key`. Return the streams that are dropped to make room."""
        data = self._streams[key] = _encode(stream)
        self.size += _measure_entry(key, data)
        self.is_changed = True
        dropped, retained = [], set()
        while self.size > self._max_bytes:
            oldest_key, oldest_data = next(iter(self._streams.items()))
            oldest = _decode_stream(oldest_data)
            # Strict LRU order would drop every stream of a feed whose cycle exceeds the size.
            odds = _RETENTION_ODDS if len(oldest.records) > 1 else 1
            digest = blake2b(data + oldest_data, digest_size=1).digest()[0]
            if digest % (odds + 1) and oldest_key not in retained:
                retained.add(oldest_key)
                self._streams.move_to_end(oldest_key)
            else:
                self.size -= _measure_entry(oldest_key, self._streams.pop(oldest_key))
                dropped.append(oldest)
        return dropped

    def dump_state(self) -> bytes:
        """Serialize all streams."""
        self.is_changed = False
        return _encode(list(self._streams.items()))

    def load_state(self, data: bytes) -> None:
        """Restore `data`, a result of `dump_state`. Raises msgspec.DecodeError if it is damaged."""
        self._streams = OrderedDict(msgspec.msgpack.decode(data, type=list[tuple[str, bytes]]))
        self.size = 0
        for key, stream in self._streams.items():
            _decode_stream(stream)
            self.size += _measure_entry(key, stream)


def _measure_entry(key: str, data: bytes) -> int:
    return _ENTRY_BYTES + len(key) + len(data)


def should_defer(names: Names, values: Values, options: StreamOptions, limits: Limits) -> bool:
    """Return whether a stream's first record, of `names` and `values`, is worth deferring.

    Any other record creates no model, so it can be rejected at once.
    """
    if len(names) > limits.fields or max(map(len, names), default=0) > MAX_NAME_LENGTH:
        return False
    schema = _get_empty_schema(options)
    is_kept = schema.is_used if options.every else schema.is_target
    skipped = schema.find_skipped_fields(names)
    return any(
        name not in skipped
        and is_kept(name)
        and not schema.may_be_time(name)
        and get_class_label(reading := parse_value(value, schema.sentinels)) is not None
        and (not isinstance(reading, str) or schema.accepts_categories(name))
        for name, value in zip(names, values, strict=True)
    )


@lru_cache(maxsize=256)
def _get_empty_schema(options: StreamOptions) -> Schema:
    return Schema(options, {}, max_fields=1)
