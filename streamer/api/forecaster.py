"""One model, called directly: a case at a time in River's manner, or whole arrays."""

import math
from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import astuple
from typing import Any, Literal, Self

import msgspec
import numpy as np

from engine import (
    DRIFT_EVENT,
    GAP,
    Model,
    RowBatch,
    collect_metrics,
)
from engine.jit import Records
from engine.limits import FrontEndKind
from streamer.api import cases
from streamer.api.case_runner import CaseRunner
from streamer.api.results import Forecast, Forecasts
from streamer.api.saved_state import (
    FORMAT,
    ForecastValues,
    SavedState,
    decode_state,
    validate_state,
)
from streamer.api.target_monitor import TargetMonitor
from streamer.config.horizons import NamedHorizon
from streamer.config.loading import load_settings
from streamer.core.errors import InputError
from streamer.core.values import MAX_MAGNITUDE
from streamer.reporting.summary import summarize_models
from streamer.streams.event_time import IntervalEstimator
from streamer.streams.target_model import build_model

Inputs = Mapping[Any, Any] | None

CHUNK_SIZE = 4096
_NEXT_FIELDS = [f"next_{name}" for name in Forecast._fields]
_NO_FORECAST = (math.nan, math.nan, math.nan, math.nan)


class Forecaster:
    """The model that the daemon keeps for one stream and target, with its scores.

    >>> model = Forecaster()
    >>> for level in (20.0, 20.5, 21.0):
    ...     model.learn_one({}, level)
    >>> model.predict_one({})
    21.0

    At horizon 0, a case's inputs predict its own target. At horizon H, a case is predicted from
    what was known H cases earlier, so `predict_one` needs neither inputs nor a time.

    With a list of horizons, or a duration such as "1h", which needs the cases' times, `ahead` gives
    a forecast for each, and `learn_many` a column. The `_one` predictions are the first horizon's.

    `horizon`, `task`, `model`, `shape`, `front_end`, `front_end_rows`, `lr`, `momentum`,
    `weight_decay`, `shared_scale` and `seed` mean the same as the stream options of those names.
    """

    _horizons: list[NamedHorizon] | None
    """None for a single number of cases."""

    def __init__(
        self,
        *,
        horizon: int | str | Sequence[int | str] = 0,
        task: Literal["regression", "classification"] = "regression",
        model: Literal["auto", "classic"] = "auto",
        shape: Sequence[int] | None = None,
        front_end: FrontEndKind | None = None,
        front_end_rows: int | None = None,
        lr: float | None = None,
        momentum: float | None = None,
        weight_decay: float | None = None,
        shared_scale: bool = False,
        seed: int = 0,
    ) -> None:
        if model not in ("auto", "classic"):
            raise InputError(f"model must be 'auto' or 'classic', not {model!r}.")
        overrides = {"horizon": horizon, "task": task, "model": model, "shape": shape, "lr": lr}
        overrides |= {"momentum": momentum, "weight_decay": weight_decay}
        overrides |= {"front_end": front_end, "front_end_rows": front_end_rows}
        overrides |= {"shared_scale": shared_scale, "seed": seed}
        options = load_settings(None, overrides, environ={}).defaults
        self._set_model(build_model(options, task == "classification"))
        if not isinstance(options.horizon, int) or not isinstance(
            horizon, int | str | float | np.integer
        ):
            self._horizons = list(options.horizons)

    @classmethod
    def around(cls, model: Model) -> Self:
        """Wrap `model`, whose `ModelConfig` may have options that the constructor lacks."""
        self = cls.__new__(cls)
        self._set_model(model)
        return self

    def _set_model(self, model: Model) -> None:
        self._runner = CaseRunner(model)
        self._classify, self._horizon = model.config.classify, model.config.horizon
        self._horizons = None
        self._batch = RowBatch()
        self._monitor = TargetMonitor(self._classify)
        self._predicted: tuple[Inputs, Inputs, Any] = None, None, cases.encode_row(None)
        self._labels: list[Hashable] = []
        self._drift_at: list[int] = []
        self._ahead: deque[ForecastValues] = deque([_NO_FORECAST] * self._horizon, self._horizon)
        self._intervals, self._time = IntervalEstimator(), math.nan

    @property
    def _model(self) -> Model:
        return self._runner.get_model()

    @property
    def anomaly_score(self) -> float:
        """How unlike its past the last target was. At 1, the daemon would raise an event."""
        return self._monitor.get_score()

    def predict_one(self, x: Inputs = None, time: Any = None) -> Any:
        """Predict the target of the next case, with inputs `x` at `time`, and change nothing.

        Return None while no-change has no value.
        """
        prediction = self._ahead[0][0] if self._horizon else self._predict_next(x, time)[0]
        is_number = prediction == prediction and not self._classify
        return prediction if is_number else self._decode_prediction(prediction)

    def forecast_one(self, x: Inputs = None, time: Any = None) -> Forecast | None:
        """Like `predict_one` on `x` and `time`, with the interval or the class's probability."""
        return self._build_forecast(self._predict_next(x, time))

    def predict_proba_one(self, x: Inputs = None, time: Any = None) -> dict[Hashable, float]:
        """Return each class's probability for the next case, with inputs `x` at `time`."""
        if not self._classify or math.isnan(self._predict_next(x, time)[0]):
            return {}
        index = 0
        if self._horizon and self._model.config.duration:
            index = self._model.arrays["schedule"]["latest_index"][0]
        elif self._horizon:
            index = self._model.case_count % self._horizon
        return dict(zip(self._labels, self._runner.get_probabilities(index), strict=False))

    def ahead(self) -> list[Forecast | None]:
        """Return the forecasts of the next `horizon` cases, nearest first.

        With a list of horizons, return one forecast for each, all made from the latest case.
        """
        if self._horizons is None:
            return list(map(self._build_forecast, self._ahead))
        metrics = collect_metrics([self._model, *self._model.heads])
        return list(map(self._build_forecast, metrics[_NEXT_FIELDS].tolist()))

    def learn_one(self, x: Inputs, y: Any, time: Any = None) -> None:
        """Score the forecast of the case with inputs `x` and target `y` at `time`, then train."""
        seconds = math.nan if time is None else cases.encode_time(time)
        (predicted_x, copy, encoded), is_new_class = self._predicted, False
        # The dict that was just predicted from is not encoded again, unless it has changed.
        layout, row = encoded if x is predicted_x and x == copy else cases.encode_row(x)
        if self._classify:
            class_count = len(self._labels)
            (y,) = cases.encode_classes(self._labels, [y])
            y, is_new_class = float(y), y >= class_count
        elif type(y) is not float or not -MAX_MAGNITUDE < y < MAX_MAGNITUDE:
            y = cases.encode_number(y)
        if time is None:
            flags, self._time = 0, seconds
        else:
            flags = self._advance_clock(seconds)
        if self._horizons is None:
            outcome = self._runner.learn_case((layout, row, seconds, flags), y, is_new_class)
            if self._horizon:
                self._ahead.append(outcome[1:5])
            if outcome[5] & DRIFT_EVENT:
                self._drift_at.append(outcome[0])
        else:
            self._batch.add(self._runner.get_binding(layout), (y, *row), seconds, flags)
            self._record_outcomes(self._batch.run())
        self._monitor.add_reading(y, seconds)

    def learn_many(self, X: Any, y: Any, times: Any = None) -> Forecasts:
        """Predict, score and train on each case in order, as `learn_one` would, at compiled speed.

        `X` holds numbers or booleans: a data frame, a dict of columns, a 2-D array, or None.
        `y` holds the targets, and `times` the time of each case.
        """
        count = len(y)
        layout, table = cases.encode_table(X, count)
        seconds = np.full(count, np.nan) if times is None else cases.encode_times(times, count)
        targets = cases.encode_targets(y, self._labels if self._classify else None)
        binding = self._runner.get_binding(layout)
        columns = np.empty((5, count, binding.horizon_count))
        chunk_size = -(-CHUNK_SIZE // binding.horizon_count)
        for start in range(0, count, chunk_size):
            chunk = slice(start, start + chunk_size)
            flags = 0 if times is None else [*map(self._advance_clock, seconds[chunk].tolist())]
            rows = np.column_stack((targets[chunk], table[chunk]))
            self._batch.add_many(binding, rows, seconds[chunk], np.array(flags))
            outcomes, self._time = self._batch.run(), float(seconds[chunk][-1])
            at_rows = ~outcomes["is_between_rows"]
            for column, name in zip(columns, Forecasts._fields, strict=False):
                column[chunk] = outcomes[name][at_rows].reshape(len(rows), -1)
            self._record_outcomes(outcomes)
        columns = columns[..., 0] if self._horizons is None else columns
        scores = self._monitor.score_series(targets, seconds)
        if self._classify:
            labels = np.fromiter([*self._labels, None], object)
            classes = labels[np.nan_to_num(columns[:2], nan=-1).astype(int)]
            return Forecasts._make([*classes, *columns[2:], scores])
        return Forecasts._make([*columns, scores])

    def summary(self, horizon: int | str | None = None) -> dict[str, Any]:
        """Errors, verdicts and drift so far, under the names that `replay --json` gives them.

        They are those of `horizon`, by default the first.
        """
        horizons: list[NamedHorizon] = self._horizons or [self._horizon]
        if horizon not in (None, *horizons):
            raise InputError(f"horizon must be one of {horizons}; got {horizon!r}.")
        index = 0 if horizon is None else horizons.index(horizon)
        model, drift_at = (self._model, *self._model.heads)[index], [] if index else self._drift_at
        names = {"horizon": [horizons[index]]}
        return summarize_models(names, collect_metrics([model]), [model.inputs], [drift_at])[0]

    def dump(self) -> bytes:
        """Serialize all state. Classes must be text, numbers or booleans."""
        if any(type(label) not in (str, int, float, bool) for label in self._labels):
            raise InputError("Only classes that are text, numbers or booleans can be saved.")
        model, ahead = self._model.dump(), list(self._ahead)
        labels: list[Any] = self._labels
        mean, count = astuple(self._intervals)
        saved = SavedState(FORMAT, model, labels, self._drift_at, ahead, mean, count, self._time)
        saved.monitors, saved.anomaly_score = self._monitor.dump_state()
        saved.horizons = self._horizons
        return msgspec.msgpack.encode(saved)

    @classmethod
    def load(cls, data: bytes) -> Self:
        """Continue, bit for bit, from `data`: a result of `dump` in this or an older release."""
        try:
            saved = decode_state(data)
            model = Model.load(saved.model)
            validate_state(saved, model)
            self = cls.around(model)
            if saved.monitors is not None:
                self._monitor.load_state(saved.monitors, saved.anomaly_score)
        except (ValueError, RecursionError) as error:
            raise InputError(f"This is not a saved Forecaster: {error}.") from None
        self._labels, self._drift_at = list(saved.labels), saved.drift_at
        self._intervals = IntervalEstimator(saved.mean_interval, saved.interval_count)
        self._time, self._horizons = saved.time, saved.horizons
        self._ahead.extend(saved.ahead)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy must not share the addresses that the bindings hold."""
        return self.load, (self.dump(),)

    def _predict_next(self, x: Inputs, time: Any) -> ForecastValues:
        if self._horizon:
            return self._ahead[0]
        seconds, flags = math.nan, 0
        if time is not None:
            interval = (seconds := cases.encode_time(time)) - self._time
            flags = GAP if interval > 0 and self._intervals.would_be_gap(interval) else 0
        layout, row = encoded = cases.encode_row(x)
        if type(x) is dict:
            self._predicted = x, x.copy(), encoded
        return self._runner.issue_forecast((layout, row, seconds, flags))[1:5]

    def _advance_clock(self, seconds: float) -> int:
        """Advance to a case at the time `seconds`, and return the case's flags."""
        interval, self._time = seconds - self._time, seconds
        return GAP if interval > 0 and self._intervals.observe_interval(interval) else 0

    def _record_outcomes(self, outcomes: Records) -> None:
        is_first = outcomes["horizon_index"] == 0
        is_recorded = outcomes["events"] & DRIFT_EVENT != 0
        at_rows = np.flatnonzero(is_first & ~outcomes["is_between_rows"])
        self._drift_at += outcomes["case"][is_recorded].tolist()
        latest = outcomes[at_rows[max(len(at_rows) - self._horizon, 0) :]]
        self._ahead += latest[_NEXT_FIELDS].tolist()

    def _decode_prediction(self, prediction: float) -> Any:
        if prediction != prediction:
            return None
        return self._labels[int(prediction)] if self._classify else prediction

    def _build_forecast(self, values: ForecastValues) -> Forecast | None:
        if (prediction := self._decode_prediction(values[0])) is None:
            return None
        return Forecast(prediction, *(None if math.isnan(x) else x for x in values[1:]))
