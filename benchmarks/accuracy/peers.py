"""River and Vowpal Wabbit, with the best configuration that we found.

Like `auto`, each regressor predicts the change in units of the mean absolute change, from lagged
changes, the other fields and the calendar. Each trains on a case only after its value arrives.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import vowpalwabbit
from river import forest, linear_model, preprocessing

from engine.features.calendar import DAY, WEEK
from engine.jit.decorators import Floats

LAGS = 8
CLIP_LIMIT = 8.0


class VowpalWabbitRegressor:
    """Vowpal Wabbit's neural network behind River's interface."""

    def __init__(self) -> None:
        self._workspace = vowpalwabbit.Workspace("--nn 16 --quiet --random_seed 0")

    def predict_one(self, x: dict[int, float]) -> float:
        """Return the prediction for the features `x`."""
        return float(self._workspace.predict(self._format_example(x)))

    def learn_one(self, x: dict[int, float], y: float) -> None:
        """Train on the features `x` and the target `y`."""
        self._workspace.learn(f"{y} {self._format_example(x)}")

    def _format_example(self, x: dict[int, float]) -> str:
        return "| " + " ".join(f"f{name}:{value:.6g}" for name, value in x.items())


REGRESSORS: dict[str, Callable[[], Any]] = {
    "River Bayesian linear": lambda: (
        preprocessing.StandardScaler() | linear_model.BayesianLinearRegression()
    ),
    "River forest": lambda: forest.ARFRegressor(seed=0),
    "Vowpal Wabbit": VowpalWabbitRegressor,
}
CLASSIFIERS: dict[str, Callable[[], Any]] = {
    "River logistic": lambda: preprocessing.StandardScaler() | linear_model.LogisticRegression(),
    "River forest": lambda: forest.ARFClassifier(seed=0),
}


def lag_values(values: Floats, cases: int) -> Floats:
    """Return `values` lagged by `cases`, padded with the first value."""
    return np.r_[np.full(cases, values[0]), values[: len(values) - cases]]


def forward_fill(values: Floats) -> Floats:
    """Return `values` with each NaN replaced by the previous value."""
    last = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))
    return np.nan_to_num(values[last])


def compute_mean_magnitude(changes: Floats) -> Floats:
    """Return the causal exponential moving average of the magnitudes of `changes`."""
    sizes, mean = np.empty(len(changes)), 0.0
    for count, change in enumerate(np.abs(changes).tolist(), 1):
        sizes[count - 1] = mean = mean + max(1 / count, 0.005) * (change - mean)
    return np.where(sizes > 0, sizes, np.inf)


def build_difference_features(values: Floats, lags: int) -> list[Floats]:
    """Return `lags` columns of normalized, clipped differences of `values`."""
    changes = values - lag_values(values, 1)
    unit = compute_mean_magnitude(changes)
    return [
        np.clip(lag_values(changes, lag) / unit, -CLIP_LIMIT, CLIP_LIMIT) for lag in range(lags)
    ]


def build_calendar_features(times: Floats | None) -> list[Floats]:
    """Return the sine and cosine of the daily and weekly phase of `times`, if any."""
    if times is None:
        return []
    return [wave(2 * np.pi * times / cycle) for cycle in (DAY, WEEK) for wave in (np.sin, np.cos)]


def run_prequential(model: Any, features: list[Floats], targets: Any, delay: int) -> Floats:
    """Return the predictions of `model` from `features`.

    It trains on each of `targets` after `delay` cases.
    """
    rows = [dict(enumerate(row)) for row in np.column_stack(features).tolist()]
    predictions = np.zeros(len(rows))
    for case in range(delay, len(rows)):
        if case >= 2 * delay:
            model.learn_one(rows[case - delay], targets[case - delay])
        predictions[case] = model.predict_one(rows[case]) or 0.0
    return predictions


def predict_regression(
    name: str, inputs: dict[str, Floats], y: Floats, times: Any, horizon: int
) -> Floats:
    """Predict `y` at `horizon` from `inputs` and `times`, with the regressor `name`."""
    known = [
        *build_difference_features(y, LAGS),
        *(build_difference_features(forward_fill(column), 1)[0] for column in inputs.values()),
    ]
    features = [lag_values(column, horizon) for column in known] + build_calendar_features(times)
    last = lag_values(y, horizon)
    unit = lag_values(compute_mean_magnitude(y - last), horizon)
    targets = np.clip((y - last) / unit, -5 * CLIP_LIMIT, 5 * CLIP_LIMIT).tolist()
    change = run_prequential(REGRESSORS[name](), features, targets, horizon)
    return last + change * np.where(np.isfinite(unit), unit, 0.0)


def predict_classes(
    name: str, inputs: dict[str, Floats], y: Floats, times: Any, horizon: int
) -> Floats:
    """Predict the 0/1 target `y` at `horizon` from `inputs` and `times`, with model `name`."""
    delay, columns = max(horizon, 1), [forward_fill(column) for column in inputs.values()]
    columns += [build_difference_features(column, 1)[0] for column in columns]
    features = [lag_values(y, delay + lag) for lag in range(LAGS)] + build_calendar_features(times)
    features += [lag_values(column, horizon) for column in columns]
    return run_prequential(CLASSIFIERS[name](), features, (y == 1).tolist(), delay)
