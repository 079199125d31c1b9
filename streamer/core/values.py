"""Parsing of one value in a record."""

import math
import re
from functools import lru_cache
from typing import Any

from streamer.core.numbers import parse_quantity

MAX_MAGNITUDE = 1e100
"""Beyond this a sum of squares could overflow, so it is not a reading."""
MAX_CATEGORY_LENGTH = 256

_PADDING = " \t\r\n\0"
PLAIN_NUMBER = re.compile(
    r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|inf|infinity|nan)", re.IGNORECASE | re.ASCII
)
_MEANINGS: dict[str, float | bool] = {
    **dict.fromkeys(("on", "true"), True),
    **dict.fromkeys(("off", "false"), False),
    **dict.fromkeys(("", "null", "n/a", "unavailable", "unknown", "undefined"), math.nan),
    **dict.fromkeys(("na", "n.a.", "<na>", "#n/a", "#div/0!", "#value!", "#num!"), math.nan),
}
_STATUS_WORD = re.compile(
    r"\W+|#.*|none|nil|nat|n\.?d\.?|bad.*|err.*|fault|fail.*|invalid|missing|no[ _]?data|timeout"
    r"|(?:off|on)line|(?:dis)?connect.*|init.*|boot.*|start.*|calib.*|warm.*|wait.*|pending",
    re.IGNORECASE,
)


@lru_cache(maxsize=256)
def parse_sentinels(missing: tuple[str, ...]) -> frozenset[float | str]:
    """Return the `--missing` values as `parse_value` compares them: 85 also matches "85.0"."""
    texts = [text.strip() for text in missing]
    numbers = map(_parse_number, texts)
    return frozenset(
        text.lower() if number is None else number
        for text, number in zip(texts, numbers, strict=True)
    )


def parse_value(value: Any, sentinels: frozenset[float | str] = frozenset()) -> float | bool | str:
    """Return `value` as a number, an on/off state or a category.

    The number is NaN for no reading, which includes `sentinels`, and infinite if it is too large.

    >>> parse_value(" 21.5"), parse_value("ON"), parse_value("idle"), parse_value("n/a")
    (21.5, True, 'idle', nan)
    """
    kind = type(value)
    if kind is str:
        text: str = value.strip(_PADDING)
        if (value := _parse_number(text)) is None:
            lowered = text.lower()
            return (
                math.nan
                if lowered in sentinels
                else _MEANINGS.get(lowered, text[:MAX_CATEGORY_LENGTH])
            )
    elif kind is not float and kind is not int:
        return value if kind is bool else math.nan
    if value in sentinels or value != value:
        return math.nan
    return float(value) if -MAX_MAGNITUDE < value < MAX_MAGNITUDE else math.inf


def _parse_number(text: str) -> float | None:
    if PLAIN_NUMBER.fullmatch(text):
        return float(text)
    quantity = None if text[:1].isalpha() else parse_quantity(text)
    return quantity[0] if quantity else None


def parse_unit(value: Any) -> str:
    """Return the unit of `value`, which `parse_value` reads as a number. Empty if it has none."""
    if type(value) is not str or PLAIN_NUMBER.fullmatch(value):
        return ""
    quantity = parse_quantity(value.strip(_PADDING))
    return quantity[1] if quantity else ""


def is_status_word(text: str) -> bool:
    """Return whether `text` is a word that devices and exports write in place of a number."""
    return bool(_STATUS_WORD.fullmatch(text))


def normalize_text(text: str) -> str:
    """Return `text` in the form in which it is compared with sentinels."""
    return text.strip(_PADDING).lower()


def get_class_label(reading: float | bool | str) -> str | None:
    """Return the class that the parsed `reading` names. On and off are 1 and 0."""
    if isinstance(reading, str):
        return reading
    if isinstance(reading, bool):
        return "1" if reading else "0"
    return format_identifier(reading)


def format_identifier(value: Any) -> str | None:
    """Return the key or id `value` as text, equal for 7, 7.0 and "7". None if it is empty."""
    if isinstance(value, float):
        if not math.isfinite(value):
            return None
        return str(int(value)) if value.is_integer() else repr(value)
    return None if value is None else str(value).strip() or None
