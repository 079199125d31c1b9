"""The log: entries of many series and widths, in one array of floats.

An entry is its series id, its width, and that many values. A log may come from the store, so every
loop here stops at the first header that is invalid.
"""

from typing import Final

import numpy as np

from engine.jit import Floats, Integers, jit_entry_point, jit_kernel

HEADER_LENGTH: Final = 2
TIME, NUMBER = 0, 1
"""The first columns of every series: the time or NaN, and the case or row number."""
AXIS_COUNT: Final = 2
MAX_FIELDS: Final = 128
GROUP_SIZE: Final = 64
"""This many consecutive series share the log segments that wait in the store."""


def partition_log(log: Floats, group_count: int) -> dict[int, Floats]:
    """Return the entries of `log` as one log for each group that has any."""
    if group_count == 1:
        return {0: log}
    lengths = np.zeros(group_count, np.int64)
    _measure_groups(log, lengths)
    if len(groups := np.flatnonzero(lengths).tolist()) == 1:
        return {groups[0]: log}
    ends, output = lengths.cumsum() - lengths, np.empty(len(log))
    _copy_groups(log, ends, output)
    return {group: output[ends[group] - lengths[group] : ends[group]] for group in groups}


def gather_series(logs: list[Floats], first_id: int, id_count: int) -> dict[int, Floats]:
    """Return the entries in `logs` of `id_count` series from `first_id`, by series id.

    Each has the shape (entries, 1, columns), and NaN where an entry is narrower than the widest.
    """
    counts, widths = np.zeros((2, id_count), np.int64)
    for log in logs:
        _measure_series(log, first_id, counts, widths)
    lengths = counts * widths
    ends, output = lengths.cumsum() - lengths, np.empty(lengths.sum())
    for log in logs:
        _copy_series(log, first_id, widths, ends, output)
    rows = enumerate(zip(ends.tolist(), counts.tolist(), widths.tolist(), strict=True), first_id)
    return {
        series_id: output[end - count * width : end].reshape(count, 1, width)
        for series_id, (end, count, width) in rows
        if count
    }


@jit_kernel
def _has_entry(log: Floats, start: int) -> bool:
    """Return whether a valid entry begins at `start` of `log`."""
    if start + HEADER_LENGTH > len(log):
        return False
    max_width = min(AXIS_COUNT + MAX_FIELDS, len(log) - start - HEADER_LENGTH)
    return bool(AXIS_COUNT <= log[start + 1] <= max_width and 0 <= log[start] < 2.0**53)


@jit_entry_point
def _measure_groups(log: Floats, lengths: Integers) -> None:
    start = 0
    while _has_entry(log, start):
        width = int(log[start + 1])
        lengths[int(log[start]) // GROUP_SIZE] += HEADER_LENGTH + width
        start += HEADER_LENGTH + width


@jit_entry_point
def _copy_groups(log: Floats, offsets: Integers, output: Floats) -> None:
    start = 0
    while _has_entry(log, start):
        width = int(log[start + 1])
        group, length = int(log[start]) // GROUP_SIZE, HEADER_LENGTH + width
        source, destination = log[start:], output[offsets[group] :]
        for index in range(length):
            destination[index] = source[index]
        offsets[group] += length
        start += length


@jit_entry_point
def _measure_series(log: Floats, first_id: int, counts: Integers, widths: Integers) -> None:
    start = 0
    while _has_entry(log, start):
        index, width = int(log[start]) - first_id, int(log[start + 1])
        if 0 <= index < len(counts):
            counts[index] += 1
            widths[index] = max(widths[index], width)
        start += HEADER_LENGTH + width


@jit_entry_point
def _copy_series(
    log: Floats, first_id: int, widths: Integers, offsets: Integers, output: Floats
) -> None:
    start = 0
    while _has_entry(log, start):
        index, width = int(log[start]) - first_id, int(log[start + 1])
        if 0 <= index < len(widths):
            source, destination = log[start + HEADER_LENGTH :], output[offsets[index] :]
            for column in range(width):
                destination[column] = source[column]
            for column in range(width, widths[index]):
                destination[column] = np.nan
            offsets[index] += widths[index]
        start += HEADER_LENGTH + width
