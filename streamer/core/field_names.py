"""What a field's name tells about its role."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache
from typing import Final

from streamer.core.records import Names

MAX_SHORT_ARRAY: Final = 16

_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|[\s:/-]+")
_BRACKETED_SUFFIX = re.compile(r"\s*[(\[].*")
_SEQUENCE_OR_UPTIME = re.compile(
    r"(?:^|_)(?:seq(?:uence)?_?(?:no|nr|num|number)?|f_?cnt(?:_?(?:up|down))?|millis|micros"
    r"|up_?time(?:_[a-z]+)?|time_?stamp(?:_[a-z]+)?|time_?since_?boot|tick_?count"
    r"|(?:msg|message|frame|packet|pkt|row|record|sample|line)_?(?:no|nr|num|number|index|idx)"
    r"|(?:msg|message|frame)_?(?:id|cnt|count|counter))$"
)
_INDEX = re.compile(r"#|no\.|nr\.?|index|idx|row|record|sample|scan|unnamed_0|ticks?|(?:.*[._])?id")
_TIME_WORD = re.compile(
    r"(?:^|_)(?:t|ts|tst|dt|at|utc|unix|seen|updated|changed|created|received|sent|clock)(?:_|$)"
    r"|time|date|epoch|stamp"
)
_TOTAL_WORD = re.compile(
    r"total|count|energy|k?wh\b|consumption|odometer|pulses|packets|bytes", re.IGNORECASE
)
_ARRAY_INDEX = re.compile(r"(?<![^.])\d+(?![^.])")


def normalize_name(name: str) -> str:
    """Return `name` in snake case, without a unit in brackets.

    >>> normalize_name("UptimeSec"), normalize_name("Sample No (n)")
    ('uptime_sec', 'sample_no')
    """
    return _WORD_BOUNDARY.sub("_", _BRACKETED_SUFFIX.sub("", name).strip()).lower()


def _normalize_leaf(name: str) -> str:
    return normalize_name(name).rstrip(".").rpartition(".")[2]


@lru_cache(maxsize=4096)
def is_sequence_name(name: str) -> bool:
    """Return whether `name` is that of a sequence number, an uptime or a time stamp."""
    return bool(_SEQUENCE_OR_UPTIME.search(_normalize_leaf(name)))


@lru_cache(maxsize=4096)
def is_index_name(name: str) -> bool:
    """Return whether `name` is that of a row number or a numeric id."""
    return bool(_INDEX.fullmatch(normalize_name(name)))


@lru_cache(maxsize=4096)
def has_time_word(name: str) -> bool:
    """Return whether `name` is like `last_seen` or `bootTime`, so that an epoch in it is a time."""
    return bool(_TIME_WORD.search(_normalize_leaf(name)))


def is_total_name(name: str) -> bool:
    """Return whether `name` is like that of a running total."""
    return bool(_TOTAL_WORD.search(name))


@lru_cache(maxsize=64)
def find_long_array_elements(names: Names) -> frozenset[str]:
    """Return those of a record's `names` that are in arrays of over MAX_SHORT_ARRAY elements."""
    elements = defaultdict(list)
    for name in names if len(names) > MAX_SHORT_ARRAY else ():
        elements[_ARRAY_INDEX.sub("0", name)].append(name)
    # Numbered keys that do not start at 0, such as register addresses, are not an array.
    return frozenset(
        name
        for first, array in elements.items()
        if len(array) > MAX_SHORT_ARRAY and first in array
        for name in array
    )


def has_field(field_names: Collection[str], name: str) -> bool:
    """Return whether `name` is among `field_names`, or is an object that holds some of them."""
    return name in field_names or any(field.startswith(f"{name}.") for field in field_names)
