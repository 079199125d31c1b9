"""Reads a range of one series, at the finest detail that fits a number of points.

The work is bounded by that number, whatever the length of the series or of the range.
"""

import math
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.jit import Floats, Integers
from streamer.history.entries import (
    HIGH,
    LOW,
    SUMMARY_DEPTH,
    get_means,
    join_entries,
    summarize_entries,
    summarize_runs,
)
from streamer.history.log import NUMBER, TIME
from streamer.history.series import FAN_OUT, Series

_REFINED_FRACTION: Final = 1 / 10
"""A finer level is read while the range has fewer than this fraction of the points."""
_INTERVAL_ENTRIES: Final = 64


class Extent(NamedTuple):
    """Where a series lies on one axis."""

    first: float
    last: float
    latest: float
    """The position of the entry that came last, which is `last` unless a clock was set back."""
    interval: float
    """The typical distance between the latest entries."""


class Points(NamedTuple):
    """Recorded entries, and summaries for the rest of a range."""

    entries: Floats
    summaries: Floats
    counts: Floats
    """How many recorded entries each summary stands for."""


class _Part(NamedTuple):
    entries: Floats
    starts: Integers
    ends: Integers
    """With `starts`, the range of recorded entries that each stands for."""
    counts: Integers
    """How many of those no finer entry stands for."""

    def select_entries(self, selection: NDArray[np.bool]) -> _Part:
        entries, *indices = self
        return _Part(entries[selection], *(array[selection] for array in indices))


class SeriesReader:
    def __init__(self, series: Series, latest: Floats) -> None:
        """Read `series`, followed by the entries `latest` that have not been appended to it."""
        self._series = series
        self.count = series.head.count + len(latest)
        timed_count = series.head.timed_count + int(np.isfinite(latest[:, 0, TIME]).sum())
        self.axis = TIME if 2 * timed_count > self.count else NUMBER
        """`TIME` if most entries have one. The others are then left out."""
        self._tails: list[tuple[int, Floats]] = []
        """By level, what follows its chunks. The last level has no chunks."""
        while True:
            start, stored = series.read_tail(len(self._tails))
            self._tails.append((start, tail := join_entries([stored, latest])))
            if len(self._tails) >= len(series.head.tails) and len(tail) <= FAN_OUT**2:
                break
            latest = summarize_runs(tail, FAN_OUT)

    def find_extent(self, axis: int) -> Extent | None:
        """Return the extent on `axis`, or None if no entry has a position there."""
        top = self._tails[-1][1][:, :, axis]
        if not np.isfinite(top).any():
            return None
        first, last = float(np.nanmin(top)), float(np.nanmax(top))
        recent = self._tails[0][1][-_INTERVAL_ENTRIES:, 0, axis]
        chunks = [chunk for chunk in self._series.head.chunks if not chunk.level]
        if len(recent) < _INTERVAL_ENTRIES and chunks:
            stored = self._series.read_chunk(chunks[-1])[-_INTERVAL_ENTRIES:, 0, axis]
            recent = np.concatenate([stored, recent])
        recent = recent[np.isfinite(recent)]
        # Readings may come in bursts, so steps are measured over several. The median skips gaps.
        lag = max(len(recent) // 8, 1)
        steps = (recent[lag:] - recent[:-lag]) / lag
        interval = np.median(steps[steps > 0]) if (steps > 0).any() else (last - first) / self.count
        return Extent(first, last, float(recent[-1]) if len(recent) else last, float(interval) or 1)

    def read_points(self, axis: int, start: float, end: float, max_points: int) -> Points:
        """Return what lies from `start` to `end` on `axis`, in at most `max_points`.

        A summary counts as three points. Every extreme in the range is in the result.
        """
        parts: list[_Part] = []
        for level in reversed(range(len(self._tails))):
            if sum(len(part.entries) for part in parts) > _REFINED_FRACTION * max_points:
                break
            finer = self._read_level(level, axis, start, end)
            parts = [*(_remove_covered(part, finer, axis) for part in parts), finer]
            parts = [_select_range(part, axis, start, end) for part in parts]
        weights = [part.counts.astype(float) for part in parts]
        if sum(len(part.entries) * part.entries.shape[1] for part in parts) > max_points:
            entries, bin_count = (
                join_entries([p.entries for p in parts]),
                max_points // SUMMARY_DEPTH,
            )
            return _bin_entries(entries, np.concatenate(weights), axis, bin_count)
        empty = parts[-1].entries[:0]
        has_values = parts[-1].entries.shape[1] == 1
        entries = parts.pop().entries if has_values else empty[:, :1]
        summaries = join_entries([empty, *(part.entries for part in parts)])
        return Points(entries, summaries, np.concatenate([np.zeros(0), *weights[: len(parts)]]))

    def _read_level(self, level: int, axis: int, start: float, end: float) -> _Part:
        """Return the entries of `level` in all chunks that overlap the range, and in the tail."""
        runs = [
            (chunk.start, self._series.read_chunk(chunk))
            for chunk in self._series.head.chunks
            if chunk.level == level and chunk.lows[axis] <= end and chunk.highs[axis] >= start
        ]
        runs.append(self._tails[level])
        indices = np.concatenate([first + np.arange(len(entries)) for first, entries in runs])
        starts, length = indices * FAN_OUT**level, FAN_OUT**level
        ends = np.maximum(np.minimum(starts + length, self.count), starts + 1)
        return _Part(join_entries([entries for _, entries in runs]), starts, ends, ends - starts)


def _select_range(part: _Part, axis: int, start: float, end: float) -> _Part:
    positions = part.entries[:, :, axis]
    return part.select_entries((positions[:, LOW] <= end) & (positions[:, HIGH] >= start))


def _remove_covered(coarse: _Part, finer: _Part, axis: int) -> _Part:
    """Return `coarse` less what `finer` replaces.

    A summary that is replaced in part stays, for its extremes, and moves out of that part.
    """
    if not len(finer.starts):
        return coarse
    totals = np.concatenate([[0], (finer.ends - finer.starts).cumsum()])

    def count_covered(starts: Integers, ends: Integers) -> Integers:
        first, end = finer.starts.searchsorted(starts), finer.starts.searchsorted(ends)
        return np.asarray(totals[end] - totals[first])

    covered = count_covered(coarse.starts, coarse.ends)
    is_kept = covered < coarse.ends - coarse.starts
    kept, covered = coarse.select_entries(is_kept), covered[is_kept]
    is_covered_early = 2 * count_covered(kept.starts, (kept.starts + kept.ends) // 2) > covered
    positions = kept.entries[:, :, axis]
    edges = np.where(is_covered_early, positions[:, HIGH], positions[:, LOW])
    get_means(kept.entries)[covered > 0, axis] = edges[covered > 0]
    return kept._replace(counts=np.minimum(kept.counts, kept.ends - kept.starts - covered))


def _bin_entries(entries: Floats, weights: Floats, axis: int, bin_count: int) -> Points:
    """Summarize `entries` in at most `bin_count` equal intervals of `axis`.

    The intervals have round bounds, so that they stay in place while a live range advances.
    """
    positions = get_means(entries)[:, axis]
    order = positions.argsort(kind="stable")
    span = float(positions[order[-1]] - positions[order[0]])
    width = span / max(bin_count - 1, 1)
    width = 2 ** (math.ceil(4 * math.log2(width)) / 4) if 0 < width < 1e300 else math.inf
    starts = np.flatnonzero(np.diff(np.floor(positions[order] / width), prepend=-math.inf))
    summaries = summarize_entries(entries[order], starts, weights[order])
    return Points(entries[:0, :1], summaries, np.add.reduceat(weights[order], starts))
