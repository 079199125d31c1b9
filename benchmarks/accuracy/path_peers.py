"""Forecasters of several horizons from chosen origins: `auto` and its strongest peers.

Each takes a series, its times, origins and horizons, and returns one row for each origin with one
prediction for each of the horizons. It sees only the target, up to the origin.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
lazy import lightgbm
lazy import torch
lazy from chronos import Chronos2Pipeline

from engine.features.calendar import DAY, WEEK
from engine.jit.decorators import Floats, Integers
from streamer import Forecaster

CONTEXT_LENGTH = 1024
RECENT_LAGS = (1, 2, 3, 4, 6, 8, 12, 24, 48)
REFIT_GROWTH = 2.0
"""LightGBM is refitted whenever the data has grown by this factor."""
MIN_TRAINING_ROWS = 30
LIGHTGBM_OPTIONS = {
    "objective": "l1",
    "learning_rate": 0.1,
    "num_leaves": 15,
    "min_data_in_leaf": 10,
    "max_bin": 63,
    "num_threads": 1,
    "seed": 0,
    "verbosity": -1,
}


def predict_auto(y: Floats, times: Floats | None, origins: Integers, horizons: Integers) -> Floats:
    """Return the forecasts of one `auto` model of `y` at `times`, from `origins`."""
    forecaster, rows, start = Forecaster(horizon=horizons.tolist()), [], 0
    for end in origins + 1:
        forecaster.learn_many({}, y[start:end], None if times is None else times[start:end])
        rows.append([forecast.prediction for forecast in forecaster.ahead()])
        start = end
    return np.array(rows)


def list_seasons(times: Floats) -> list[int]:
    """Return 1, and the cases in a day, a week and a year of `times` where they are several."""
    lengths = np.array([DAY, WEEK, 365 * DAY]) / np.median(np.diff(times))
    return [1, *(round(length) for length in lengths if 2 <= length <= 2100)]


def get_seasonal_indices(origins: Integers, horizon: Any, season: int) -> Integers:
    """Return the last case, up to `origins`, at the phase of `season` that is `horizon` ahead."""
    return origins - (-horizon % season)


def predict_seasonal_naive(
    y: Floats, times: Floats, origins: Integers, horizons: Integers
) -> Floats:
    """Repeat the season of `times` that has fitted `y` best before each of `origins`.

    A season of one case, which is no-change, competes too.
    """
    rows = []
    for origin in origins:
        errors = {}
        for season in (season for season in list_seasons(times) if season < origin - horizons[-1]):
            past = np.arange(max(season, origin - CONTEXT_LENGTH), origin + 1 - horizons[-1])[
                :, None
            ]
            forecasts = y[get_seasonal_indices(past, horizons, season)]
            errors[season] = np.abs(y[past + horizons] - forecasts).mean()
        rows.append(
            y[get_seasonal_indices(origin, horizons, min(errors, key=errors.get, default=1))]
        )
    return np.array(rows)


def build_tree_features(y: Floats, times: Floats, horizon: int) -> Floats:
    """Return, for each origin of `y` at `times`, the features for a case `horizon` ahead."""
    origins, padded = np.arange(len(y)), np.r_[y, np.nan]

    def read_values(indices: Integers) -> Floats:
        return padded[np.maximum(indices, -1)]

    due_times = times + horizon * np.median(np.diff(times))
    columns = [y, due_times % DAY, due_times // DAY % 7, due_times % (365.25 * DAY)]
    columns += [read_values(origins - lag) - y for lag in RECENT_LAGS]
    sums = np.r_[0, y.cumsum()]
    for length in (4, 16, 64):
        starts = np.maximum(origins + 1 - length, 0)
        columns.append((sums[1:] - sums[starts]) / (origins + 1 - starts) - y)
    for season in list_seasons(times)[1:]:
        for earlier in (0, season):
            same_phase = get_seasonal_indices(origins, horizon, season) - earlier
            values = read_values(same_phase)
            columns += [values - y, values - read_values(same_phase - horizon)]
    return np.column_stack(columns)


def predict_lightgbm(y: Floats, times: Floats, origins: Integers, horizons: Integers) -> Floats:
    """Predict the change of `y` at `times` from `origins`, with one model for each horizon."""
    predictions = np.repeat(y[origins, None], len(horizons), 1)
    fit_ends = (REFIT_GROWTH ** np.floor(np.emath.logn(REFIT_GROWTH, origins))).astype(int)
    for column, horizon in enumerate(horizons):
        features, changes = build_tree_features(y, times, horizon), y[horizon:] - y[:-horizon]
        for end in np.unique(fit_ends[fit_ends - horizon >= MIN_TRAINING_ROWS]):
            data = lightgbm.Dataset(features[: end - horizon], changes[: end - horizon])
            booster, rows = lightgbm.train(LIGHTGBM_OPTIONS, data, 100), fit_ends == end
            predictions[rows, column] += booster.predict(features[origins[rows]], num_threads=1)
    return predictions


@cache
def load_chronos() -> Any:
    """Return Chronos-2, which is downloaded from Hugging Face on first use."""
    torch.set_num_threads(1)
    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


def predict_chronos(y: Floats, times: Floats, origins: Integers, horizons: Integers) -> Floats:
    """Return the median of Chronos-2 from the `CONTEXT_LENGTH` values of `y` up to `origins`.

    It takes no `times`.
    """
    rows = []
    for origin in origins:
        context = torch.tensor(y[: origin + 1][-CONTEXT_LENGTH:], dtype=torch.float32)
        quantiles, _ = load_chronos().predict_quantiles([context], int(horizons[-1]), [0.5])
        rows.append(quantiles[0].numpy().ravel()[horizons - 1])
    return np.array(rows, float)


FORECASTERS: dict[str, Callable[[Floats, Floats, Integers, Integers], Floats]] = {
    "auto": predict_auto,
    "seasonal naive": predict_seasonal_naive,
    "LightGBM": predict_lightgbm,
    "Chronos-2": predict_chronos,
}
