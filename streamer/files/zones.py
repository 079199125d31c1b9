"""Add the UTC offset of a table's time zone to the times that name none."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import groupby, islice, repeat
from operator import add, attrgetter, methodcaller
from typing import Any

from streamer.core.timestamps import find_zone
from streamer.files.chunks import Cell


class ZoneConverter:
    """Converts the blocks of one column. They must come oldest first."""

    def __init__(self, zone_name: str) -> None:
        self._zone = find_zone(zone_name)
        self._last_time = self._earlier_time = -math.inf
        """The last two distinct times, in epoch seconds."""
        self._last_row_count = self._earlier_row_count = 0
        """The consecutive rows at each: a table of several series has a row for each series."""

    def add_offsets(self, cells: Sequence[Cell]) -> list[Cell]:
        """Return `cells` with an offset on each ISO 8601 time. Other cells are unchanged."""
        with suppress(TypeError, ValueError):  # A cell is not a time.
            if converted := self._add_constant_offset(cells):
                return converted
        return list(map(self._add_offset, cells))

    def _add_constant_offset(self, cells: Sequence[Any]) -> list[Cell] | None:
        """Return None unless all of `cells` are unambiguous local times with the same offset."""
        times = list(map(datetime.fromisoformat, cells))
        offsets = set(map(self._zone.utcoffset, times))
        if self._zone.utcoffset(None) is None:  # The zone's offset varies.
            offsets.update(map(self._zone.utcoffset, map(methodcaller("replace", fold=1), times)))
        if len(offsets) != 1 or any(map(attrgetter("tzinfo"), times)):
            return None
        runs = [(time, len(list(run))) for time, run in islice(groupby(reversed(times)), 2)]
        for time, row_count in reversed(runs):
            self._record_time(time.replace(tzinfo=self._zone).timestamp(), row_count)
        suffix = times[0].replace(tzinfo=self._zone).isoformat().removeprefix(times[0].isoformat())
        return list(map(add, map(datetime.isoformat, times), repeat(suffix)))

    def _add_offset(self, cell: Cell) -> Cell:
        try:
            time = datetime.fromisoformat(str(cell))
        except ValueError:
            return cell
        if time.tzinfo is None:
            time = time.replace(tzinfo=self._zone)
            time = time.replace(fold=int(self._is_second_occurrence(time)))
        self._record_time(time.timestamp(), 1)
        return time.isoformat()

    def _is_second_occurrence(self, time: datetime) -> bool:
        """Return whether the local `time` is in the hour that repeats, and follows the shift."""
        first, second = time.timestamp(), time.replace(fold=1).timestamp()
        if first != self._last_time:
            return first < min(self._last_time, second)
        # An equal time belongs to another series, unless the rows are a whole shift apart.
        is_complete = self._last_row_count >= self._earlier_row_count
        return is_complete and self._last_time - self._earlier_time >= second - first > 0

    def _record_time(self, time: float, row_count: int) -> None:
        if time != self._last_time:
            self._earlier_time, self._earlier_row_count = self._last_time, self._last_row_count
            self._last_time, self._last_row_count = time, 0
        self._last_row_count += row_count
