"""A record's own time, as far as it can be told without its stream's schema."""

import math
from functools import partial

from streamer.core.records import Record
from streamer.core.timestamps import TIME_NAMES, parse_time


def sort_oldest_first(records: list[Record], time_field: str | None) -> list[Record]:
    """Sort the `records` of one message if it lists the newest first, so that none is late."""
    get_time = partial(get_record_time, time_field=time_field)
    series = records[0][2]
    last_of_series = next(record for record in reversed(records) if record[2] == series)
    if get_time(records[0]) > min(get_time(last_of_series), get_time(records[-1])):
        return sorted(records, key=get_time)
    return records


def get_record_time(record: Record, time_field: str | None) -> float:
    """Return the time in `time_field` of `record`, or in a field named like a time, or NaN."""
    fields = dict(zip(record[0], record[1], strict=True))
    names = [time_field] if time_field in fields else [n for n in fields if n.lower() in TIME_NAMES]
    times = (parse_time(fields[name], any_number=name == time_field) for name in names)
    return next((time for time in times if time is not None), math.nan)
