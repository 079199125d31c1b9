"""What every format decodes to."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

lazy import numpy as np
lazy from numpy.typing import NDArray

type Names = tuple[str, ...]
type Values = Sequence[Any]
"""Each is a number, text, a boolean, a datetime or None."""
type Record = tuple[Names, Values, str]
"""Field names, their values, and the series within the topic: line protocol's measurement and
tags, else empty. A plain tuple, because one is made for every message."""


class TimeArray(NamedTuple):
    """A column in which every cell is a date and time."""

    microseconds: NDArray[np.int64]
    """Since 1970-01-01T00:00, in UTC if `has_zone`, else in the stream's own time zone."""
    has_zone: bool


type Column = NDArray[np.float64] | NDArray[np.int64] | TimeArray | Sequence[Any]
"""One column of a table. NaN is an empty cell of a float array, and None one of a sequence."""

INVALID_RECORD: Record = ((), (), "unparsable")
"""Stands for a line that cannot be read, so that the other lines of its message are kept."""
MAX_NAME_LENGTH = 1024
BARE_NAMES: Names = ("value",)
"""The names of a record whose payload is a single value."""


def build_record(fields: dict[str, Any], series: str = "") -> Record:
    """Return the record with `fields`, in the series named `series`."""
    return tuple(fields), tuple(fields.values()), series


def build_rejected_record(reason: str) -> Record:
    """Return a stand-in for a part of a message that is rejected for `reason`."""
    return (), (), reason


def get_rejection_reason(record: Record) -> str:
    """Return the reason of a `record` from `build_rejected_record`, or else an empty string."""
    return "" if record[0] else record[2]


def build_time_field(seconds: float) -> dict[str, Any]:
    """Return the field for a time that the format itself defines, and that is never a reading."""
    return {"time": datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)}


def make_portable(values: Values) -> tuple[Any, ...]:
    """Return `values` in a form that MessagePack can hold: integers past 63 bits become text."""
    return tuple(str(v) if type(v) is int and abs(v) >= 2**63 else v for v in values)
