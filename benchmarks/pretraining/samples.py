"""The gate's inputs and targets, from the engine's own features of a series."""

import math
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.features.base_forecasts import (
    BASE_COUNT,
    STATISTIC_COUNT,
    are_statistics_due,
    get_horizon_unit,
    write_base_forecasts,
    write_recent_statistics,
    write_statistics,
)
from engine.features.calendar import CLOCK, predict_time, update_clock
from engine.features.target_history import HISTORY, update_history
from engine.jit.arithmetic import copy_array
from engine.jit.decorators import Floats, Integers, Records, jit_entry_point
from engine.models.gate_inputs import (
    BASE_ERRORS,
    GATE_INPUT_COUNT,
    RECENT_STATISTICS,
    update_base_errors,
    write_forecast_inputs,
    write_slow_inputs,
)

MAX_CHANGE: Final = 1e3


class Samples(NamedTuple):
    """One row for each origin, and one column for each horizon except in `statistics`."""

    statistics: NDArray[np.float32]
    inputs: NDArray[np.float32]
    forecasts: NDArray[np.float32]
    changes: NDArray[Any]
    """In `units`."""
    units: NDArray[Any]
    """0 where there is no forecast, or no actual value."""


def compute_samples(values: Floats, times: Floats, horizons: Integers, start: int = 0) -> Samples:
    """Return the samples of a series with `values` at `times`, for `horizons` added at `start`."""
    shape = len(values), len(horizons)
    samples = Samples(
        np.zeros((len(values), STATISTIC_COUNT), np.float32),
        np.zeros((*shape, GATE_INPUT_COUNT), np.float32),
        np.zeros((*shape, BASE_COUNT), np.float32),
        np.zeros(shape),
        np.zeros(shape),
    )
    records = np.zeros(1, HISTORY), np.zeros(1, CLOCK), np.zeros(len(horizons), BASE_ERRORS)
    _write_samples(values, times, horizons, start, *records, samples)
    return samples


@jit_entry_point
def _write_samples(
    values: Floats,
    times: Floats,
    horizons: Integers,
    start: int,
    histories: Records,
    clocks: Records,
    errors: Records,
    samples: Samples,
) -> None:
    history, clock, series = histories[0], clocks[0], histories[0].series
    statistics_case = -1
    for case in range(len(values)):
        update_clock(clock, times[case])
        update_history(history, clock, values[case], False, True)
        for column, horizon in enumerate(horizons):
            origin = case - horizon
            if origin >= 0 and samples.units[origin, column]:
                forecasts, change = (
                    samples.forecasts[origin, column],
                    samples.changes[origin, column],
                )
                update_base_errors(errors[column], forecasts, change, horizon)
        if are_statistics_due(history):
            statistics_case = -1
        if case < start or history.outliers.is_withheld or not series.unit > 0:
            continue
        if statistics_case < 0:
            write_statistics(history, samples.statistics[case])
            statistics_case = case
        copy_array(samples.statistics[case], samples.statistics[statistics_case])
        for column, horizon in enumerate(horizons):
            if case + horizon >= len(values):
                continue
            unit = samples.units[case, column] = get_horizon_unit(history, horizon)
            change = (values[case + horizon] - values[case]) / unit
            samples.changes[case, column] = math.copysign(min(abs(change), MAX_CHANGE), change)
            forecasts, inputs = samples.forecasts[case, column], samples.inputs[case, column]
            write_base_forecasts(history, horizon, predict_time(clock, horizon), unit, forecasts)
            write_recent_statistics(history, inputs[RECENT_STATISTICS:])
            write_forecast_inputs(forecasts, inputs)
            write_slow_inputs(errors[column], horizon, unit / series.unit, inputs[BASE_COUNT:])
