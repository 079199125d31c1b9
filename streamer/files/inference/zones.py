"""Infer a time zone from a column's name, such as `Date Time, GMT-05:00` or `time_utc`."""

import re
from contextlib import suppress

import structlog

from streamer.core.timestamps import find_zone

_OFFSET = re.compile(
    r"(?<![a-z])(?:UTC|GMT)(?![a-z])"
    r"(?: ?(?P<sign>[-+]) ?(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?",
    re.IGNORECASE,
)
_REGION = re.compile(r"[A-Z][a-z]+(?:/[A-Z][\w-]+)+")
_ABBREVIATION = re.compile(r"\b(?:[A-Z]{2,3}T|MES?Z)\b(?:/[A-Z]{3,4})?")
_ZONES_BY_ABBREVIATION = {
    **dict.fromkeys(("CET", "CET/CEST", "MEZ", "MEZ/MESZ"), "Europe/Berlin"),
    "EST/EDT": "America/New_York",
    "CST/CDT": "America/Chicago",
    "MST/MDT": "America/Denver",
    "PST/PDT": "America/Los_Angeles",
    "CEST": "+02:00",
    "MESZ": "+02:00",
    "EDT": "-04:00",
    "EST": "-05:00",
    "CDT": "-05:00",
    "MDT": "-06:00",
    "MST": "-07:00",
    "PDT": "-07:00",
    "PST": "-08:00",
}


def infer_header_zone(name: str) -> str | None:
    """Return the zone in the column name `name`, as `find_zone` takes it, or None."""
    zone = None
    if offset := _OFFSET.search(name.replace("\N{MINUS SIGN}", "-")):
        sign, hours, minutes = offset.groups("")
        zone = f"{sign or '+'}{hours:0>2}:{minutes:0>2}"
    elif region := _REGION.search(name):
        zone = region[0]
    elif abbreviation := _ABBREVIATION.search(name):
        zone = _ZONES_BY_ABBREVIATION.get(abbreviation[0])
        if zone is None:
            structlog.get_logger().warning(
                "if this column's name holds a time zone, give it with --timezone", column=name
            )
    with suppress(ValueError):  # Such as Date/Time.
        return zone if zone and find_zone(zone) else None
    return None
