"""Convert a column of Python values to an array, if no value changes."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import repeat
from operator import floordiv, itemgetter, sub
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.core.records import Column, TimeArray

MAX_EXACT_INTEGER = 2**53
"""float64 holds every integer of a smaller magnitude."""


def is_in_exact_range(values: NDArray[Any]) -> bool:
    """Whether the magnitude of each of `values`, NaN aside, is below MAX_EXACT_INTEGER."""
    return not ((values >= MAX_EXACT_INTEGER) | (values <= -MAX_EXACT_INTEGER)).any()


def build_column(cells: Sequence[Any]) -> Column:
    """Return `cells` as an int64 or float64 array, or unchanged if neither holds them exactly."""
    types = set(map(type, cells))
    with suppress(OverflowError):
        if types == {int}:
            return np.array(cells, np.int64)
        if types <= {int, float, NoneType}:
            values = np.array(cells, np.float64)
            if is_in_exact_range(values) or all(
                abs(cell) < MAX_EXACT_INTEGER for cell in cells if type(cell) is int
            ):
                return values
    return cells


def build_time_column(cells: Sequence[Any]) -> Column:
    """Return `cells` as a TimeArray if all are ISO 8601 times, all with a zone or all without."""
    # As in parse_time, text without the dash is not ISO 8601: it may be an epoch.
    if set(map(type, cells)) != {str} or set(map(itemgetter(slice(4, 5)), cells)) != {"-"}:
        return build_column(cells)
    try:
        times = list(map(datetime.fromisoformat, cells))
        has_zone = times[0].tzinfo is not None
        offsets = map(sub, times, repeat(datetime(1970, 1, 1, tzinfo=UTC if has_zone else None)))
        microseconds = np.fromiter(
            map(floordiv, offsets, repeat(timedelta(microseconds=1))), np.int64, len(times)
        )
    except ValueError, TypeError:  # TypeError: only some of the times have a zone.
        return cells
    return TimeArray(microseconds, has_zone) if is_in_exact_range(microseconds) else cells
