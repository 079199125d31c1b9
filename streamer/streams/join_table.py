"""`--join`: the series of all joined fields. They stay in memory when their streams leave it."""

import math
from collections.abc import Callable
from typing import Any, Final

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamer.core.errors import InputError
from streamer.streams.join_series import SAMPLE, SERIES
from streamer.streams.native import NativeRecord, build_template
from streamer.streams.origin import Origin

MAX_SERIES: Final = 256
CAPACITY: Final = 1024
"""The samples of a series. At least half of them are kept when it is full."""
MAX_FUTURE_CAPACITY: Final = 1 << 16
MAX_TOTAL_SAMPLES: Final = 1 << 19
_TEMPLATE: Final = build_template(SERIES, last_index=-1, last_origin=math.nan)
_SAVED_SCALARS: Final = ("last_index", "was_read", "was_found", "last_origin")

type SeriesKey = tuple[str, str]
"""A stream's key and a field."""


class SavedSeries(msgspec.Struct, forbid_unknown_fields=True):
    stream_key: str
    field: str
    origin: Origin
    capacity: int
    scalars: dict[str, bool | int | float]
    columns: dict[str, bytes]
    """Each field of `SAMPLE`, as little-endian doubles."""


class JoinSeries(NativeRecord):
    """A `SERIES` record."""

    __slots__ = ("field", "origin", "stream_key")

    def __init__(self, stream_key: str, field: str, origin: Origin) -> None:
        super().__init__(_TEMPLATE, samples=np.zeros(CAPACITY, SAMPLE))
        self.stream_key, self.field, self.origin = stream_key, field, origin

    @property
    def input_name(self) -> str:
        """Its name among a model's inputs."""
        return f"{self.stream_key}:{self.field}"

    @property
    def samples(self) -> NDArray[Any]:
        """A view of the samples in use."""
        return self.arrays["samples"][: self.record["count"]]

    @property
    def capacity(self) -> int:
        return len(self.arrays["samples"])

    def replace_samples(self, samples: NDArray[Any], capacity: int) -> None:
        """Keep only `samples`, with room for `capacity`."""
        array = np.zeros(capacity, SAMPLE)
        array[: len(samples)] = samples
        self.attach_array("samples", array)
        self.record["count"], self.record["is_changed"] = len(samples), True


class JoinTable:
    def __init__(self) -> None:
        self.series: dict[SeriesKey, JoinSeries] = {}
        """In order of creation, which is the order of a row's joined columns."""
        self._has_lost_series = False

    @property
    def is_changed(self) -> bool:
        """Whether it differs from its last checkpoint."""
        return self._has_lost_series or any(s.record["is_changed"] for s in self.series.values())

    def remove_series(self, should_remove: Callable[[JoinSeries], bool]) -> None:
        """Remove the series for which `should_remove` is true. No stream may refer to one."""
        kept = {key: series for key, series in self.series.items() if not should_remove(series)}
        self._has_lost_series |= len(kept) < len(self.series)
        self.series = kept

    def trim_series(self, series: JoinSeries) -> int:
        """Make room in the full `series`. Return how many samples were lost before their time."""
        samples, capacity = series.samples, series.capacity
        if not series.record["is_future"]:
            # The latest by arrival, since a clock that was set back leaves later times behind.
            start = max(int(series.record["last_index"]) + 1 - CAPACITY // 2, 0)
            series.replace_samples(samples[start : start + 3 * CAPACITY // 4], CAPACITY)
            return 0
        origin = series.record["last_origin"]
        samples = _drop_samples_before(_drop_revised_samples(samples, origin), origin)
        total = sum(other.capacity for other in self.series.values()) + capacity
        if len(samples) > capacity // 2:
            if capacity < MAX_FUTURE_CAPACITY and total <= MAX_TOTAL_SAMPLES:
                capacity *= 2
            else:
                samples = _drop_revised_samples(samples, math.inf)
                samples = _drop_samples_before(samples, np.fmax.reduce(samples["arrival_time"]))
        series.replace_samples(samples[: 7 * capacity // 8], capacity)
        return len(samples) - len(series.samples)

    def dump_state(self) -> bytes:
        """Serialize all series."""
        self._has_lost_series = False
        return msgspec.msgpack.encode(list(map(_save_series, self.series.values())))

    def load_state(self, data: bytes) -> None:
        """Restore `data`, a result of `dump_state`. Raises InputError if it is damaged."""
        try:
            self.series = {
                (saved.stream_key, saved.field): _restore_series(saved)
                for saved in msgspec.msgpack.decode(data, type=list[SavedSeries])
            }
        except (msgspec.DecodeError, ValueError, OverflowError, KeyError) as error:
            raise InputError(
                f"The saved values of the joined fields are damaged: {error}."
            ) from None


def _drop_revised_samples(samples: NDArray[Any], time: float) -> NDArray[Any]:
    """Remove those whose revision arrived before `time`."""
    times, revisions = samples["time"][:-1], samples[1:]
    is_revised = (revisions["time"] == times) & (revisions["arrival_time"] < time)
    return np.delete(samples, np.flatnonzero(is_revised))


def _drop_samples_before(samples: NDArray[Any], time: float) -> NDArray[Any]:
    """Keep some of those before `time`, for streams that are behind. NaN keeps all."""
    return samples[max(np.count_nonzero(samples["time"] <= time) - CAPACITY // 4, 0) :]


def _save_series(series: JoinSeries) -> SavedSeries:
    series.record["is_changed"] = False
    scalars = {name: series.record[name].item() for name in _SAVED_SCALARS}
    columns = {name: series.samples[name].astype("<f8").tobytes() for name in SAMPLE.names or ()}
    return SavedSeries(
        series.stream_key, series.field, series.origin, series.capacity, scalars, columns
    )


def _restore_series(saved: SavedSeries) -> JoinSeries:
    series = JoinSeries(saved.stream_key, saved.field, saved.origin)
    samples = np.zeros(len(saved.columns["time"]) // 8, SAMPLE)
    if not max(len(samples), CAPACITY) <= saved.capacity <= MAX_FUTURE_CAPACITY:
        raise ValueError(f"its capacity is {saved.capacity}")
    for name, data in saved.columns.items():
        samples[name] = np.frombuffer(data, "<f8")
    series.replace_samples(samples, saved.capacity)
    for name in _SAVED_SCALARS:
        series.record[name] = saved.scalars[name]
    series.record["is_changed"] = False
    return series
