"""Estimate the size of a source's loss from the times that its streams carry."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamer.connectors.source import Source
from streamer.pipeline.pipeline import Pipeline

_MIN_INTERVAL_COUNT = 3
_MIN_MISSING_FRACTION = 0.05
"""Of a stream's expected rows. Less can be the error of its mean interval."""
_ESTIMATION_SECONDS = 3600
_MAX_STREAMS_WITHOUT_DELAY = 100
_SCAN_DELAY_SECONDS = 1


class _StreamTimes(NamedTuple):
    latest_time: float
    mean_interval: float
    row_count: int
    receive_time: float


class LossEstimator:
    """Compares each stream's rows across an outage with the number that its rate predicts."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._baselines: dict[str, tuple[int, dict[str, _StreamTimes]]] = {}
        """By source: a connection's number, and the streams as they were before it."""
        self._next_scan_time = 0.0

    def update_estimates(self, pipeline: Pipeline) -> None:
        """Call this before and after `pipeline` processes each journal entry."""
        for source in self._sources:
            losses, loss = source.losses, source.losses.current
            connection_number, baseline = self._baselines.get(source.name, (0, {}))
            if connection_number != losses.connection_count:
                baseline = dict(_read_stream_times(pipeline, source.name))
                self._baselines[source.name] = losses.connection_count, baseline
            elif loss and baseline and not loss.is_counted and self._is_scan_due(loss.time):
                streams = list(_read_stream_times(pipeline, source.name))
                for key, after in streams:
                    if key in baseline and after.receive_time > loss.time:
                        losses.add_size(loss, _count_missing_rows(baseline.pop(key), after))
                if len(streams) > _MAX_STREAMS_WITHOUT_DELAY:
                    self._next_scan_time = time.time() + _SCAN_DELAY_SECONDS

    def _is_scan_due(self, loss_time: float) -> bool:
        return self._next_scan_time <= time.time() < loss_time + _ESTIMATION_SECONDS


def _read_stream_times(pipeline: Pipeline, source: str) -> Iterator[tuple[str, _StreamTimes]]:
    for stream in (group.stream for group in pipeline.get_model_groups()):
        if stream.origin.source != source or stream.options.every:  # Its rows are windows.
            continue
        record = stream.state.record
        times = record["event_time"]
        if stream.state.has_own_times and times["interval_count"] >= _MIN_INTERVAL_COUNT:
            own_times = float(times["latest_time"]), float(times["mean_interval"])
            yield (
                stream.key,
                _StreamTimes(*own_times, int(record["row_count"]), stream.last_arrival),
            )


def _count_missing_rows(before: _StreamTimes, after: _StreamTimes) -> int:
    expected_count = round((after.latest_time - before.latest_time) / before.mean_interval)
    missing_count = expected_count - (after.row_count - before.row_count)
    return missing_count if missing_count > max(1, _MIN_MISSING_FRACTION * expected_count) else 0
