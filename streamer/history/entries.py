"""Arrays of entries, and their summaries.

The shape is (entries, statistics, columns). A recorded entry has one statistic, its value. A
summary has the minimum, the mean and the maximum. So `LOW`, `HIGH` and `get_means` apply to both.
"""

import math
from collections.abc import Sequence
from typing import Final

import numpy as np

from engine.jit import Floats, Integers, jit_entry_point

LOW, HIGH = 0, -1
SUMMARY_DEPTH: Final = 3
_NO_WEIGHTS: Final = np.zeros(0)


def get_means(entries: Floats) -> Floats:
    """Return the value or the mean of each of `entries`."""
    return entries[:, entries.shape[1] // 2]


def join_entries(parts: Sequence[Floats]) -> Floats:
    """Concatenate `parts`. Missing columns become NaN, and values become summaries if any is."""
    depth, width = (max(part.shape[axis] for part in parts) for axis in (1, 2))
    joined, start = np.empty((sum(map(len, parts)), depth, width)), 0
    for part in parts:
        destination = joined[start : start + len(part)]
        destination[:, :, : part.shape[2]], destination[:, :, part.shape[2] :] = part, math.nan
        start += len(part)
    return joined


def summarize_runs(entries: Floats, run_length: int) -> Floats:
    """Return a summary of each `run_length` of `entries`. The last run may be shorter."""
    return summarize_entries(entries, np.arange(0, len(entries), run_length))


def summarize_entries(entries: Floats, starts: Integers, weights: Floats = _NO_WEIGHTS) -> Floats:
    """Return a summary of `entries` from each of `starts` to the next, with means by `weights`."""
    summaries = np.empty((len(starts), SUMMARY_DEPTH, entries.shape[2]))
    totals = np.empty(entries.shape[2])
    _summarize_entries(np.ascontiguousarray(entries), starts, weights, totals, summaries)
    return summaries


@jit_entry_point
def _summarize_entries(
    entries: Floats, starts: Integers, weights: Floats, totals: Floats, summaries: Floats
) -> None:
    count, depth, width = entries.shape
    for run in range(len(starts)):
        lows, means, highs = summaries[run, 0], summaries[run, 1], summaries[run, 2]
        for column in range(width):
            lows[column], highs[column] = math.inf, -math.inf
            means[column] = totals[column] = 0.0
        for index in range(starts[run], starts[run + 1] if run + 1 < len(starts) else count):
            weight, entry = weights[index] if len(weights) else 1.0, entries[index]
            for column in range(width):
                low, mean = entry[0, column], entry[depth // 2, column]
                high, is_present = entry[depth - 1, column], mean == mean
                lows[column] = low if low < lows[column] else lows[column]
                highs[column] = high if high > highs[column] else highs[column]
                means[column] += weight * mean if is_present else 0.0
                totals[column] += weight if is_present else 0.0
        for column in range(width):
            means[column] /= totals[column]
            if not totals[column]:
                lows[column] = highs[column] = math.nan
