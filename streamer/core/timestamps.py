"""Parsing and formatting of times and durations. A time is seconds since the epoch."""

import math
import operator
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import repeat
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
lazy import numpy as np
lazy from numpy.typing import NDArray

from streamer.core.dates import convert_to_iso8601

TIME_NAMES = ("time", "timestamp", "ts", "datetime", "date")
"""Fields that are taken for a message's own time, in order of preference."""

_EPOCH, _UTC_EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_get_separator = operator.itemgetter(slice(4, 5))
_MIN_TIME, _MAX_TIME = -62_135_000_000.0, 253_402_000_000.0  # the years 1 and 9999
MIN_LIKELY_EPOCH, MAX_LIKELY_EPOCH = 631_152_000, 4_102_444_800  # the years 1990 and 2100
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION_PART = r"(\d+\.?\d*|\.\d+) ?(ms|min|[smhdw]) ?"
_LENIENT_ISO_8601 = re.compile(
    r"""(\d{4}) [-/.] (\d\d?) (?: [-/.] (\d\d?) )?
    (?: [T_\s-]+ (\d\d?) : (\d\d?) (?: : (\d\d?) ([.,]\d+)? )? )?
    \s* (Z|UTC|GMT)? \s* ([+-]\d\d(?::?\d\d)?)? \s* (?: [A-Z]{3,5} | \[[\w/+-]+\] )?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
METER_TIME = re.compile(r"(\d\d[01]\d[0-3]\d)([0-2]\d[0-5]\d[0-5]\d)([SW])", re.ASCII)
"""DSMR's YYMMDDhhmmss, then S in summer time or W in winter time."""
_DIGITS = re.compile(r"-?\d{1,20}(\.\d*)?([eE]\+?\d\d?)?", re.ASCII)


def parse_duration(text: str) -> float:
    """Return the seconds in `text`, such as `30s`, `1h30m` or a bare number. Raises ValueError."""
    normalized = text.strip().lower()
    normalized += "s" if normalized[-1:].isdigit() and not re.search("[a-z]", normalized) else ""
    if re.fullmatch(f"(?:{_DURATION_PART})+", normalized):
        parts = re.findall(_DURATION_PART, normalized)
        if (
            0.001
            <= (seconds := sum(float(size) * _UNITS[unit] for size, unit in parts))
            < _MAX_TIME
        ):
            return seconds
    raise ValueError(f"{text!r} is not a span of time. Write it like 500ms, 30s, 5m, 2h or 7d.")


def find_zone(name: str) -> tzinfo:
    """Return the time zone `name`, such as `Europe/Berlin` or `+02:00`. Raises ValueError."""
    if name.upper() in ("UTC", "Z"):
        return UTC
    try:
        if name.startswith(("+", "-")):
            return datetime.fromisoformat(f"2000-01-01T00:00{name}").tzinfo or UTC
        return ZoneInfo(name)
    except ValueError, KeyError, OSError:
        raise ValueError(
            f"{name!r} is not a time zone. Write it like Europe/Berlin or +02:00."
        ) from None


def parse_time(value: Any, zone: tzinfo = UTC, any_number: bool = False) -> float | None:
    """Return the time that `value` denotes, or None if it is not a time.

    A number is an epoch in any unit from seconds to nanoseconds. Unless `any_number` is set it
    must fall between 1990 and 2100, which distinguishes it from an uptime or a duration. A time
    without a zone is in `zone`; if it occurs twice there, this is its first occurrence.

    >>> parse_time("2027-01-15T08:00:00Z"), parse_time(1_800_000_000_000), parse_time(12)
    (1800000000.0, 1800000000.0, None)
    """
    time = _parse_occurrences(value, zone, any_number)[0]
    return None if math.isnan(time) else time


def parse_times(values: list[Any], zone: tzinfo, any_number: bool) -> NDArray[np.float64]:
    """Apply `parse_time` to all of `values`, with NaN for None.

    Return two rows: each time's first occurrence in `zone`, and its last.
    """
    types, times = set(map(type, values)), None
    if types <= {int, float}:
        unit = _get_epoch_unit(values[0])
        times = np.array(list(map(operator.truediv, values, repeat(unit))))
        if not (times.min() >= MIN_LIKELY_EPOCH and times.max() < MAX_LIKELY_EPOCH):
            times = None
    elif types == {datetime} or (types == {str} and set(map(_get_separator, values)) == {"-"}):
        with suppress(ValueError, TypeError):  # Not all are strict ISO 8601 of one kind.
            parsed = values if datetime in types else list(map(datetime.fromisoformat, values))
            epoch = _EPOCH if zone is UTC and parsed[0].tzinfo is None else _UTC_EPOCH
            offsets = map(operator.sub, parsed, repeat(epoch))
            times = np.array(list(map(timedelta.total_seconds, offsets)))
            times[(times <= _MIN_TIME) | (times >= _MAX_TIME)] = np.nan
    if times is not None:
        return np.broadcast_to(times, (2, len(values)))
    return np.array([_parse_occurrences(value, zone, any_number) for value in values]).T


def _parse_occurrences(value: Any, zone: tzinfo, any_number: bool) -> tuple[float, float]:
    if type(value) is str and (meter_time := METER_TIME.fullmatch(value)):
        value = _parse_meter_time(*meter_time.groups(), zone=zone)
    elif type(value) is str:
        try:
            # An epoch in quotes can look like a date without separators.
            is_strict = _get_separator(value) == "-"
            value = datetime.fromisoformat(value) if is_strict else _parse_lenient(value)
        except ValueError:
            value = _parse_lenient(value)
    if type(value) in (int, float):
        value = _convert_number(value, any_number)
    if type(value) is not datetime:
        return (value, value) if type(value) is float else (math.nan, math.nan)
    if value.tzinfo is None and zone is not UTC:
        first, last = (value.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    else:
        first = last = (value - (_UTC_EPOCH if value.tzinfo else _EPOCH)).total_seconds()
    return (first, max(first, last)) if _MIN_TIME < first < _MAX_TIME else (math.nan, math.nan)


def _parse_meter_time(day: str, time_of_day: str, season: str, *, zone: tzinfo) -> datetime | None:
    """Without a `zone`, the time is Central European, as the standard's is."""
    offset = "+02:00" if season == "S" else "+01:00"
    try:
        time = datetime.fromisoformat(f"20{day}T{time_of_day}{offset}")
    except ValueError:
        return None
    if zone is UTC:
        return time
    time = time.replace(tzinfo=zone, fold=int(season == "W"))
    # Some meters stay on winter time all year.
    return time.astimezone(UTC) + ((season == "W" and time.dst()) or timedelta())


def _get_epoch_unit(number: float) -> int:
    size = abs(number)
    return 1 if size < 1e11 else 10**3 if size < 1e14 else 10**6 if size < 1e17 else 10**9


def _convert_number(number: float, any_number: bool) -> datetime | float | None:
    if not -1e21 < number < 1e21:
        return None
    seconds = number / _get_epoch_unit(number)
    if MIN_LIKELY_EPOCH <= seconds < MAX_LIKELY_EPOCH:
        return seconds
    digits = str(int(number))
    if number == int(number) and len(digits) in (8, 12, 14) and digits.startswith(("19", "20")):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{digits[:8]}T{digits[8:] or '00'}")
    if number == int(number) and len(digits) == 12:  # A meter's YYMMDDhhmmss.
        with suppress(ValueError):
            return datetime.fromisoformat(f"20{digits[:6]}T{digits[6:]}")
    return seconds if any_number and _MIN_TIME < seconds < _MAX_TIME else None


def _parse_lenient(text: str) -> datetime | float | None:
    """Parse a quoted number, or a time in a common deviation from ISO 8601."""
    text = text.strip()
    if len(text) > 80:
        return None
    if _DIGITS.fullmatch(text):
        return int(text) if text.isdigit() else float(text)
    carry_seconds = 0
    if match := _LENIENT_ISO_8601.fullmatch(text):
        year, month, day, hour, minute, second, fraction, utc, offset = match.groups("")
        # The end of a day, 24:00, and a leap second are ISO 8601 too, but not to `datetime`.
        if hour == "24":
            hour, carry_seconds = "23", 3600
        elif second == "60":
            second, carry_seconds = "59", 1
        text = f"{year}-{month:0>2}-{day or '1':0>2}T{hour:0>2}:{minute:0>2}:{second:0>2}"
        text += fraction + (offset or (utc and "Z"))
    else:
        text = convert_to_iso8601(text) or text
    try:
        return datetime.fromisoformat(text) + timedelta(seconds=carry_seconds)
    except ValueError, OverflowError:
        return None


def format_time(seconds: float) -> str | None:
    """Return `seconds` as ISO 8601 in UTC, or None for an unknown time."""
    if not _MIN_TIME < seconds < _MAX_TIME:
        return None
    return str(msgspec.to_builtins(datetime.fromtimestamp(seconds, UTC)))
