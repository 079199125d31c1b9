"""What a `Forecaster` returns."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Forecast(NamedTuple):
    """The forecast of one case."""

    prediction: Any
    """A number, or a class as it was given."""
    lower: float | None
    upper: float | None
    """The 90% interval of a number."""
    probability: float | None
    """Of the predicted class."""


class Forecasts(NamedTuple):
    """One element for each case. Where there is no value yet: NaN, or None for a class.

    With a list of horizons, all but `anomaly_score` have a column for each.
    """

    prediction: NDArray[Any]
    baseline: NDArray[Any]
    """No-change's prediction."""
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]
    probability: NDArray[np.float64]
    anomaly_score: NDArray[np.float64]
