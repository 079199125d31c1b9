"""A caller's inputs, targets and times, as the numbers that the engine takes."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine import Input
from engine.jit import Floats
from engine.limits import MAX_CLASSES
from streamer.core.errors import InputError
from streamer.core.timestamps import parse_time
from streamer.core.values import MAX_MAGNITUDE, parse_value

Layout = tuple[Hashable, ...]
"""The name of each input in a row."""
_NUMBER_TYPES = frozenset({float, int, np.float64})


@dataclass(frozen=True)
class BooleanInput:
    """In a layout, the name of an input that is true or false, and not a number."""

    name: Hashable


def build_inputs(layout: Layout) -> list[Input]:
    """Return the engine's inputs for `layout`. The target is column 0."""
    return [
        Input(str(name.name), column, 1)
        if isinstance(name, BooleanInput)
        else Input(str(name), column)
        for column, name in enumerate(layout, 1)
    ]


def encode_row(x: Mapping[Any, Any] | None) -> tuple[Layout, tuple[float, ...]]:
    """Return the names and values of `x`, read as in a feed. Each category becomes an input."""
    if x is None:
        return (), ()
    if type(x) is not dict:
        x = dict(x.items())
    values = (*x.values(),)
    try:
        if _NUMBER_TYPES.issuperset(map(type, values)) and math.hypot(*values) < MAX_MAGNITUDE:
            return (*x,), values
    except OverflowError:  # An integer is beyond the range of floats.
        pass
    row: dict[Hashable, float] = {}
    for name, value in x.items():
        parsed = _parse_input(value, f"x[{name!r}]")
        if isinstance(parsed, str):
            row[BooleanInput(f"{name}={parsed}")] = 1.0
        else:
            row[BooleanInput(name) if isinstance(parsed, bool) else name] = parsed
    return tuple(row), tuple(row.values())


def encode_number(y: Any) -> float:
    """Return the target `y` as a finite float."""
    parsed = _parse_input(y, "y")
    if type(parsed) is not float:
        raise InputError(f"y must be a number; got {y!r}. For classes, set task='classification'.")
    if not math.isfinite(parsed):
        raise InputError(f"y must be a finite number with abs(y) < {MAX_MAGNITUDE:g}; got {y!r}.")
    return parsed


def _parse_input(value: Any, name: str) -> float | bool | str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Real | Decimal) and not isinstance(value, int):
        value = float(value)
    if not (value is None or isinstance(value, int | float | str)):
        raise InputError(f"{name} is a {type(value).__name__}, not a number, text or None.")
    parsed = parse_value(value)
    return math.nan if parsed == math.inf else parsed


def encode_classes(labels: list[Hashable], values: list[Any]) -> list[int]:
    """Return the index in `labels` of each of `values`. Append new classes, unless it raises."""
    codes = {label: code for code, label in enumerate(labels)}
    encoded = [codes.setdefault(value, len(codes)) for value in values]
    if any(label is None or label != label for label in codes):
        raise InputError("y must be a class; got None or NaN.")
    if len(codes) > MAX_CLASSES:
        raise InputError(f"y has more than {MAX_CLASSES} classes.")
    labels[:] = [label.item() if isinstance(label, np.generic) else label for label in codes]
    return encoded


def encode_time(time: Any) -> float:
    """Return `time` in seconds since the epoch."""
    if isinstance(time, np.datetime64):
        time = time.astype("datetime64[us]")
    if isinstance(time, np.generic):
        time = time.item()
    if isinstance(time, date) and type(time) is not datetime:
        time = time.isoformat()
    if (seconds := parse_time(time, any_number=True)) is None:
        raise InputError(f"{time!r} is not a time. Give a datetime, ISO 8601 text or an epoch.")
    return seconds


def encode_times(times: Any, count: int) -> Floats:
    """Return `times`, which must have `count` elements, in seconds since the epoch."""
    array = _to_column(times, "times", count)
    if array.dtype.kind == "M":
        if np.isnat(array).any():
            raise InputError("times holds NaT, which is not a time.")
        return np.asarray(array.astype("datetime64[us]").astype(np.int64) / 1e6)
    return np.array([encode_time(time) for time in array.tolist()], float)


def encode_targets(y: Any, labels: list[Hashable] | None) -> Floats:
    """Return `y` as numbers, or as class codes if `labels` is given."""
    if labels is not None:
        return np.array(
            encode_classes(labels, _to_column(np.asarray(y, object), "y", len(y)).tolist())
        )
    numbers = _to_numbers(_to_column(y, "y", len(y)), "y")
    if len(empty := np.flatnonzero(np.isnan(numbers))):
        raise InputError(f"y[{empty[0]}] must be a finite number below {MAX_MAGNITUDE:g}.")
    return numbers


def encode_table(table: Any, count: int) -> tuple[Layout, Floats]:
    """Return the layout and matrix of `table`, which must have `count` rows.

    It has named columns, as a dict or a data frame does, or is a 2-D array with names 0, 1, ...
    """
    if table is None:
        table = {}
    elif not hasattr(table, "items"):
        if (matrix := np.asarray(table)).ndim != 2:
            raise InputError("X must have a row for each case and a column for each input.")
        table = dict(enumerate(matrix.T))
    arrays = {name: _to_column(values, f"X[{name!r}]", count) for name, values in table.items()}
    numbers = np.empty((count, len(arrays)))
    for column, (name, array) in enumerate(arrays.items()):
        numbers[:, column] = _to_numbers(array, f"X[{name!r}]")
    return tuple(
        BooleanInput(n) if array.dtype == bool else n for n, array in arrays.items()
    ), numbers


def _to_column(values: Any, name: str, count: int) -> NDArray[Any]:
    if (array := np.asarray(values)).shape != (count,):
        raise InputError(f"{name} has the shape {array.shape}, but there are {count} cases.")
    return array


def _to_numbers(array: NDArray[Any], name: str) -> Floats:
    try:
        numbers = array.astype(float, casting="unsafe" if array.dtype == object else "same_kind")
    except TypeError, ValueError:
        raise InputError(f"{name} must hold numbers. For text, use learn_one.") from None
    return np.where(abs(numbers) < MAX_MAGNITUDE, numbers, np.nan)
