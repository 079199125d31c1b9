"""The grammar of `horizon`: cases, durations, ranges of either, and lists of those."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Final

from engine.limits import MAX_HORIZON, MAX_HORIZON_COUNT
from streamer.core.timestamps import parse_duration

type NamedHorizon = int | str
"""A number of cases, or a duration as it was written."""

_CASES: Final = re.compile(r"[+-]?\d{1,18}(\.0*)?", re.ASCII)
_DURATION_STEP: Final = re.compile(r"(\d{1,9})\s*([a-z]+)", re.ASCII | re.IGNORECASE)
_EXAMPLES: Final = "Write it like 6, 1,6,24, 1..24, 15m,1h or 1h..24h."


def parse_horizons(value: Any) -> NamedHorizon | tuple[NamedHorizon, ...]:
    """Return the horizon in `value`, or a tuple if it has several. Raises ValueError.

    The tuple is sorted, with cases before durations, and has no duplicate.
    """
    items = value if isinstance(value, list | tuple | range) else [value]
    horizons: dict[tuple[bool, float], NamedHorizon] = {}
    for text in (part.strip() for item in items for part in str(item).split(",")):
        for horizon in _expand_range(*text.split("..", 1)) if text else ():
            horizons.setdefault((isinstance(horizon, str), convert_horizon(horizon)), horizon)
            if len(horizons) > MAX_HORIZON_COUNT:
                raise ValueError(f"there can be at most {MAX_HORIZON_COUNT} horizons.")
    if not horizons:
        raise ValueError(f"it is empty. {_EXAMPLES}")
    first, *others = (horizons[key] for key in sorted(horizons))
    if first == 0 and others:
        raise ValueError("0 uses a case's own inputs, so it cannot be one of several horizons.")
    return (first, *others) if others else first


def format_horizons(horizons: tuple[NamedHorizon, ...]) -> str:
    """Return `horizons` as a value of `--horizon`, which is a range if they form one."""
    text = f"{horizons[0]}..{horizons[-1]}"
    with suppress(ValueError):
        if len(horizons) > 2 and parse_horizons(text) == horizons:
            return text
    return ",".join(map(str, horizons))


def convert_horizon(horizon: NamedHorizon) -> int | float:
    """Return `horizon` as the engine takes it: cases as an int, or seconds as a float."""
    return parse_duration(horizon) if isinstance(horizon, str) else horizon


def _expand_range(start_text: str, end_text: str | None = None) -> Iterator[NamedHorizon]:
    """A range of durations goes in steps of its start."""
    start = _parse_horizon(start_text.strip())
    if end_text is None:
        yield start
        return
    end, step = _parse_horizon(end_text.strip()), _DURATION_STEP.fullmatch(str(start))
    if isinstance(start, int) and isinstance(end, int) and start <= end:
        yield from range(start, end + 1)
    elif step and isinstance(end, str) and convert_horizon(start) <= convert_horizon(end):
        count = int(convert_horizon(end) / convert_horizon(start) + 1e-9)
        yield from (f"{int(step[1]) * multiple}{step[2]}" for multiple in range(1, count + 1))
    else:
        raise ValueError(f"'{start_text}..{end_text}' is not a range. {_EXAMPLES}")


def _parse_horizon(text: str) -> NamedHorizon:
    if _CASES.fullmatch(text):
        if not 0 <= (count := int(text.partition(".")[0])) <= MAX_HORIZON:
            raise ValueError(
                f"a number of cases must be from 0 to {MAX_HORIZON}, not {count}. "
                "For a longer horizon, write a duration such as 24h."
            )
        return count
    try:
        if text[-1:].isalpha() and parse_duration(text):
            return text
    except ValueError:
        pass
    raise ValueError(f"{text!r} is neither a whole number of cases nor a duration. {_EXAMPLES}")
