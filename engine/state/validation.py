"""Checks of loaded state. Compiled code has no bounds checks, so it trusts what passes here."""

import math
from functools import cache
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from engine.evaluation.hourly_error import HOURS
from engine.evaluation.metrics import MODEL, NETWORK, NO_CHANGE
from engine.evaluation.trace import BLOCK_COUNT
from engine.features.calendar import CLOCK_INTERVALS
from engine.features.level_history import MAX_LAG, MAX_OFFSET
from engine.features.scaling import INITIAL_VALUES
from engine.features.seasonal_profiles import PROFILE_COUNT, TOTAL_BINS
from engine.jit.pointers import get_address
from engine.limits import (
    MAX_CANDIDATES,
    MAX_CLASSES,
    MAX_FRONT_END_ROWS,
    MAX_HIDDEN_LAYERS,
    MAX_HORIZON,
    MAX_INPUTS,
    MAX_MEMBERS,
    MAX_WIDTH,
)
from engine.models.auto_classifier import MARGIN_BINS
from engine.models.config import ModelConfig
from engine.state.conversion import iterate_fields
from engine.state.field_table import FIELD
from engine.state.memory_layout import Block, MemoryLayout, Size
from engine.state.schema import Arrays

_MAX_COUNT: Final = 2**62
"""Leaves room for increments, so that no counter can wrap to a negative index."""
_CONSTANT_PATHS: Final = (
    *("core.plan.", "layers.", "front_end.plan."),
    *("evaluator.classify", "evaluator.has_duration"),
)
"""The integers and flags below these paths are a function of the config and the size."""
_HORIZON_PATHS: Final = ("core.plan.horizon", "evaluator.horizon", "evaluator.lead")
"""They are constant too, unless the horizon is a duration."""
_FIXED_POINT_PATHS: Final = (".swings", ".by_case", ".stored_forecasts", "pending_signals")
"""These integers are measurements, which may have any value."""


def check_range(name: str, value: int, low: int, high: int) -> None:
    """Raise ValueError, naming `name`, unless `low <= value <= high`."""
    if not low <= value <= high:
        raise ValueError(f"the model's {name} must be in [{low}, {high}]; got {value}")


def validate_config(config: ModelConfig) -> None:
    """Raise ValueError if `config` exceeds the engine's limits."""
    check_range("horizon", config.horizon, 0, MAX_HORIZON)
    if not 0 <= config.duration < math.inf or (config.duration and config.horizon != 1):
        raise ValueError(f"the model's duration {config.duration} does not suit its horizon")
    if (config.duration or config.is_head) and (config.judge or not config.horizon):
        raise ValueError("a head or a duration needs a horizon above 0 and no external prediction")
    check_range("ensemble", config.ensemble, 0, MAX_MEMBERS)
    check_range("front_end_rows", config.front_end_rows, 1, MAX_FRONT_END_ROWS)
    check_range("seed", config.seed, 0, 2**64 - 1)
    check_range("hidden layer count", len(config.shape or ()), 0, MAX_HIDDEN_LAYERS)
    for width in config.shape or ():
        check_range("layer width", width, 1, MAX_WIDTH)


def validate_size(config: ModelConfig, size: Size, byte_count: int) -> None:
    """Raise ValueError unless `size` suits `config` and a serialized length of `byte_count`."""
    check_range("input count", size[0], 0, MAX_CANDIDATES)
    check_range("output count", size[1], 1, MAX_CLASSES if config.classify else 1)
    # A pending forecast takes more than 64 bytes, so the input's length bounds the allocation.
    check_range("forecast count", size[2], max(config.horizon, 1), byte_count // 64)


def validate_inputs(inputs: list[str], candidates: list[str]) -> None:
    """Raise ValueError unless `inputs` are a possible choice of slots among `candidates`."""
    if len(set(inputs)) != len(inputs) or len(inputs) > MAX_INPUTS:
        raise ValueError(f"the model's inputs must be at most {MAX_INPUTS} distinct names")
    if len(set(candidates)) != len(candidates) or not set(inputs).issubset(candidates):
        raise ValueError("the model's candidates must be distinct, and include its inputs")
    if len(candidates) > len(inputs) < MAX_INPUTS:
        raise ValueError("the model has a free slot and a candidate without one")


def validate_fields(states: Block) -> None:
    """Raise ValueError if a row of `states`, the bytes of a `FIELD`, holds an invalid integer."""
    if len(states):
        _get_field_validator().check_ranges(states)


@cache
def _get_field_validator() -> _RangeValidator:
    blank = np.zeros(FIELD.itemsize, np.uint8)
    return _RangeValidator({"fields": blank.view(FIELD)}, blank, (0, 1, 1))


class _RangeValidator:
    """The valid range of every signed integer and flag in `arrays`, which are views of `blank`."""

    def __init__(self, arrays: Arrays, blank: Block, size: Size) -> None:
        ranges = _get_ranges(size)
        tables: list[NDArray[np.int64]] = []
        self._paths: list[str] = []
        # Each field is tested in place, as a masked int64, so that one pass covers all dtypes.
        for path, field in iterate_fields(arrays):
            if field.dtype.kind not in "ib" or field.size == 0 or path.endswith(_FIXED_POINT_PATHS):
                continue
            offsets = np.dot(field.strides, np.indices(field.shape).reshape(field.ndim, -1))
            offsets += get_address(field) - get_address(blank)
            low, high = _get_limits(path, field, ranges, len(arrays.get("schedule", ())) > 0)
            mask = -1 if field.itemsize == 8 else 256**field.itemsize - 1
            columns = offsets // 8, offsets % 8 * 8, len(self._paths), mask, low, high
            tables.append(np.array(np.broadcast_arrays(*columns), np.int64))
            self._paths.append(path)
        table = np.hstack(tables)
        self._word_indices, self._shifts, self._path_indices = table[:3]
        self._masks, self._low, self._high = table[3:] << self._shifts

    def check_ranges(self, blocks: Block) -> None:
        """Raise ValueError if a row of `blocks` holds a value outside its range."""
        values = blocks.view(np.int64).take(self._word_indices, 1) & self._masks
        is_invalid = (values < self._low) | (values > self._high)
        row_index, index = divmod(int(is_invalid.argmax()), values.shape[1])
        if is_invalid[row_index, index]:
            rows = values[row_index], self._low, self._high
            limits = (row[index] >> self._shifts[index] for row in rows)
            check_range(self._paths[self._path_indices[index]], *limits)


class StateValidator(_RangeValidator):
    """The checks of the blocks of one `layout`."""

    def __init__(self, layout: MemoryLayout) -> None:
        super().__init__(layout.get_arrays(layout.blank), layout.blank, layout.size)
        self._layout = layout

    def check_block(self, block: Block) -> None:
        """Raise ValueError if `block` holds an index, counter or class code outside its range."""
        self.check_ranges(block[np.newaxis])
        if self._layout.config.classify:
            self._check_class_codes(block)

    def _check_class_codes(self, block: Block) -> None:
        """Check the class codes that are stored as floats."""
        layout = self._layout
        forecasts = layout.get_array(block, "pending_forecasts")
        predictors = [NO_CHANGE, NETWORK] if layout.config.judge else [NO_CHANGE, NETWORK, MODEL]
        codes = (
            forecasts["predictions"][forecasts["is_issued"]].take(predictors, 1).ravel().tolist()
        )
        codes += layout.get_array(block, "observations")["baselines"]["last_value"].tolist()
        if not set(codes).issubset(range(layout.size[1])):
            raise ValueError(f"the model's class codes must be integers in [0, {layout.size[1]})")


def _get_limits(
    path: str, field: NDArray[Any], ranges: dict[str, tuple[int, int]], has_duration: bool
) -> Any:
    if has_duration and path in _HORIZON_PATHS:
        return 1, _MAX_COUNT if path == "evaluator.lead" else MAX_HORIZON
    if path.startswith(_CONSTANT_PATHS + _HORIZON_PATHS):
        return field.ravel(), field.ravel()
    high = 1 if field.dtype == bool else min(_MAX_COUNT, np.iinfo(field.dtype).max)
    return next((limits for suffix, limits in ranges.items() if path.endswith(suffix)), (0, high))


def _get_ranges(size: Size) -> dict[str, tuple[int, int]]:
    """Return inclusive ranges by path suffix. Every other integer is a counter."""
    slot_count, output_count, forecast_count = size
    return {
        "schedule.pending_count": (0, forecast_count),
        "schedule.next_index": (0, forecast_count - 1),
        "schedule.latest_index": (0, forecast_count - 1),
        ".verdict": (-1, 1),
        ".decided_at": (-1, _MAX_COUNT),
        ".reversion_score": (-3, 3),
        ".initial_count": (0, INITIAL_VALUES),
        ".interval_count": (0, CLOCK_INTERVALS),
        ".season": (0, MAX_LAG),
        ".long_season": (0, MAX_LAG),
        "neighbors.lags": (0, MAX_LAG),
        "levels.offset": (0, MAX_OFFSET),
        "cycles.profile": (0, PROFILE_COUNT - 1),
        "open_bins.index": (0, TOTAL_BINS - 1),
        ".block_index": (0, BLOCK_COUNT - 1),
        ".log2_block_size": (0, 62),
        ".hour": (0, HOURS),
        ".margin_bin": (0, MARGIN_BINS - 1),
        "pending_trials.slot": (-1, max(min(slot_count, MAX_INPUTS) - 1, 0)),
        ".last_class": (0, output_count - 1),
        ".previous_class": (0, output_count - 1),
    }
