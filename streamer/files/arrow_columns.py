"""Convert an Arrow array to a Column, with no Python object for each cell."""

from typing import Any

import numpy as np
import pyarrow as pa

from streamer.core.records import Column, TimeArray
from streamer.files.columns import is_in_exact_range


def get_timestamp_type(has_zone: bool) -> Any:
    """Return the Arrow type of a TimeArray with this `has_zone`."""
    return pa.timestamp("us", "UTC" if has_zone else None)


def convert_number_array(array: Any) -> Column | None:
    """Convert an int64 or float64 `array`. Return None if its nulls would force rounding."""
    values: Any = array.to_numpy(zero_copy_only=False)
    is_widened = array.null_count and pa.types.is_integer(array.type)
    return None if is_widened and not is_in_exact_range(values) else values


def convert_timestamp_array(array: Any) -> TimeArray | None:
    """Convert a timestamp `array` in microseconds. Return None for a null or inexact time."""
    if array.null_count:
        return None
    microseconds = array.to_numpy().view(np.int64)
    has_zone = array.type.tz is not None
    return TimeArray(microseconds, has_zone) if is_in_exact_range(microseconds) else None
