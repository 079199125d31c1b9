"""Convert dates and times of day from locale formats to ISO 8601."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    rf"(?P<date>\d{{1,4}} ?[-/.年] ?(?:\d\d?|{_MONTH}) ?[-/.月] ?\d{{1,4}}日?"
    rf"|\d\d?\.? {_MONTH}\.?,? \d{{2,4}}|{_MONTH}\.? +\d\d?,? \d{{4}}"
    rf"|(?:\d{{4}}[-/]\d\d|(?:\d\d?/|{_MONTH}[- ])\d{{4}})$|(?:19|20)\d{{6}})"
    r"(?:\.?[T,_ -] *|(?=\d{4}$|\d{6}$)|\.?$)(?P<rest>.*)",
    re.IGNORECASE | re.ASCII,
)
_TIME_OF_DAY = re.compile(
    r"(?P<hour>\d\d?)(?P<mark>[:.h-]?)(?P<minute>\d\d)"
    r"(?:(?P=mark)(?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<utc>Z|UTC|GMT)?(?P<offset>[-+]\d\d(?::?\d\d)?)?"
    r"(?: (?-i:[A-Z]{2,4}T|MES?Z))?",  # Abbreviations are ambiguous, so --timezone applies.
    re.IGNORECASE,
)
_CTIME = re.compile(rf"\w{{3}} ({_MONTH} +\d\d?) (\d\d:.*) (\d{{4}})", re.IGNORECASE | re.ASCII)
_INTERVAL_END = re.compile(r"(?<=\d:\d\d) +(?:[-\N{EN DASH}]|to) +\d.*")
"""Meters export `00:00 - 00:15`, whose time is taken to be the start."""
_DOTTED_DATE = re.compile(r"\d\d?\.\d\d?\.\d{4}")
_SERIAL_EPOCH = datetime(1899, 12, 30)


def split_date(cell: str) -> tuple[str, str] | None:
    """Return the date with which `cell` starts and the remaining text, or None."""
    if ctime := _CTIME.fullmatch(cell.strip()):
        return f"{ctime[1]} {ctime[3]}", ctime[2]
    parts = _DATE.fullmatch(cell.strip())
    return (parts["date"], parts["rest"]) if parts else None


@lru_cache(maxsize=4096)
def parse_date_candidates(text: str) -> dict[str, date]:
    """Return the date `text` under each valid order, or under "any" if its format fixes one."""
    fields = re.findall(r"\d+|[a-z]+", text.lower())
    if len(fields) == 1:
        fields = [text[:4], text[4:6], text[6:]]
    elif len(fields) == 2:
        fields = [*sorted(fields, key=lambda field: not (field.isdigit() and len(field) == 4)), "1"]
    if fields[0].isalpha():
        orders = {"any": "mdy"}
    elif len(fields[0]) == 4:
        orders = {"any": "ymd"}
    elif fields[1].isalpha():
        orders = {"any": "dmy"}
    else:
        orders = {order: order for order in ("dmy", "mdy", "ymd")}
    candidates = {}
    for name, order in orders.items():
        year, month, day = (fields[order.index(part)] for part in "ymd")
        if len(year) in (2, 4):
            # Two-digit years pivot as they do in POSIX.
            century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
            number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
            with suppress(ValueError):
                candidates[name] = date(century + int(year), number, int(day))
    return candidates


@lru_cache(maxsize=1 << 17)
def parse_time_of_day(text: str) -> tuple[int, str] | None:
    """Return the days to add (1 for 24:00), and `text` as an ISO 8601 time of day, or None."""
    parts = _TIME_OF_DAY.fullmatch(_INTERVAL_END.sub("", text).strip() or "00:00")
    if not parts:
        return None
    hour = int(parts["hour"])
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"].lower() == "p" else 0)
    second = (parts["second"] or "00") + (f".{parts['fraction']}" if parts["fraction"] else "")
    if hour > 24 or parts["minute"] > "59" or second[:2] > "59":
        return None
    zone = parts["offset"] or ("Z" if parts["utc"] else "")
    return hour // 24, f"{hour % 24:02}:{parts['minute']}:{second}{zone}"


def format_iso_datetime(day: date, time_of_day: tuple[int, str]) -> str:
    """Format `day` and `time_of_day`, a result of `parse_time_of_day`, as ISO 8601."""
    extra_days, text = time_of_day
    return f"{day + timedelta(extra_days) if extra_days and day < date.max else day}T{text}"


def convert_to_iso8601(text: str) -> str | None:
    """Return `text` as ISO 8601, or None if it is invalid or, like 01/02/24, ambiguous."""
    if not ((parts := split_date(text)) and (time_of_day := parse_time_of_day(parts[1]))):
        return None
    day = parse_date_candidates(parts[0]).get("dmy" if _DOTTED_DATE.fullmatch(parts[0]) else "any")
    return format_iso_datetime(day, time_of_day) if day else None


def convert_serial_date(days: float) -> str:
    """Return a spreadsheet's `days` as ISO 8601, rounded to the second: its usual precision."""
    return (_SERIAL_EPOCH + timedelta(seconds=round(days * 86400))).isoformat()


def is_time_of_day(cell: str) -> bool:
    """Whether `cell` is unambiguously a time of day, which 12.30 and 1230 are not."""
    has_separator = ":" in cell or "h" in cell or cell.count(".") == 2
    return has_separator and parse_time_of_day(cell) is not None
