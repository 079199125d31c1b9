"""The history of a stream and of one of its models, as the page draws it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from typing import Any, Final

import msgspec
import numpy as np
from numpy.typing import NDArray

from engine import get_model_detail
from engine.jit import Floats
from streamer.history.blobs import BlobBuffer, MemoryBlobStore
from streamer.history.capture import MODEL_COLUMNS
from streamer.history.entries import HIGH, LOW, get_means, join_entries
from streamer.history.log import AXIS_COUNT, NUMBER, TIME
from streamer.history.query import Points, SeriesReader
from streamer.history.recorder import get_horizon_name
from streamer.history.series import Series
from streamer.pipeline.events import Event
from streamer.pipeline.pipeline import Pipeline
from streamer.streams.model_group import get_model_group
from streamer.streams.stream import Stream
from streamer.streams.target_model import TargetModel

type View = dict[str, Any]
type Mask = NDArray[np.bool]

MAX_POINTS: Final = 1800
_TRACED_CASES: Final = 128
_READING_DIGITS, _FORECAST_DIGITS, _SCORE_DIGITS, _MAX_DIGITS = 7, 5, 3, 12
_FORECAST_COLUMNS: Final = ("prediction", "lower", "upper")
_MODEL_STATISTICS: Final = {"lower": LOW, "upper": HIGH, "score": HIGH}
"""The statistic of a summary in these columns. In the others it is the mean."""


class HistoryView:
    """Without a history, it shows the latest cases, which the model itself holds."""

    def __init__(self, pipeline: Pipeline, stream: Stream, model: TargetModel | None) -> None:
        """Read from `pipeline` the history of `stream` and of its `model`, if it has one."""
        self._pipeline, self._stream, self._model = pipeline, stream, model
        history = pipeline.history
        self.catalog = history.find_catalog(stream) if history else None
        self.model_series_id = None
        if self.catalog and model:
            series_ids = self.catalog.model_series.get(model.target, {})
            self.model_series_id = series_ids.get(get_horizon_name(model))
        self.main_reader = self._open_series(self.model_series_id) if model else self.input_reader
        # The history may have begun after the model did.
        if model and self.main_reader.count < min(_TRACED_CASES, model.model.case_count):
            trace = _read_trace(model)
            if trace.count > self.main_reader.count and not (
                model.horizon_index and self.main_reader.count
            ):
                self.main_reader, self.model_series_id = trace, None

    def _open_series(self, series_id: int | None) -> SeriesReader:
        if series_id is None or self._pipeline.history is None:
            return _create_reader(np.zeros((0, AXIS_COUNT)))
        return self._pipeline.history.open_series(series_id)

    @cached_property
    def input_reader(self) -> SeriesReader:
        """A reader of the stream's rows."""
        return self._open_series(self.catalog.series_id if self.catalog else None)

    def list_fields(self) -> list[str]:
        """Return the recorded fields that hold readings."""
        schema = self._stream.schema
        return [
            name
            for name in (self.catalog.fields if self.catalog else ())
            if name == schema.options.prediction
            or (name in schema.fields and schema.fields[name].is_reading and schema.is_used(name))
        ]

    def describe_history(self) -> View | None:
        """Return the axis, the extent and the fields, or None if nothing has been recorded."""
        reader, schema = self.main_reader, self._stream.schema
        if (extent := reader.find_extent(reader.axis)) is None:
            return None
        if self._model and self.catalog:  # The inputs go on while the target is missing.
            inputs = self.input_reader.find_extent(reader.axis) or extent
            is_later = inputs.latest > extent.latest and reader.axis == TIME
            extent = extent._replace(
                first=min(extent.first, inputs.first),
                last=max(extent.last, inputs.last),
                latest=inputs.latest if is_later else extent.latest,
            )

        def describe_field(name: str) -> View:
            field = schema.fields.get(name) or schema.evaluated_target
            labels = list(field.labels) if field and field.is_class else None
            return {
                "name": name,
                "labels": labels,
                "unit": field.unit if field else "",
                "is_input": schema.is_input(name),
                "is_prediction": schema.is_prediction(name),
            }

        return {
            "axis": "time" if reader.axis == TIME else "case",
            **extent._asdict(),
            "is_kept": self._pipeline.history is not None,
            "target": self._model and describe_field(self._model.target),
            "fields": list(map(describe_field, self.list_fields())),
        }

    def list_events(self) -> list[View]:
        """Return the stream's events, oldest first, less those of its other models."""
        entries: list[tuple[Event, int | None, float]] = []
        for stored in self.catalog.events if self.catalog else ():
            with suppress(ValueError):
                event = msgspec.msgpack.decode(stored.event, type=Event)
                entries.append((event, stored.number, stored.interval))
        name = self._stream.name
        stored_keys = {(event.kind, event.time, event.case) for event, _, _ in entries}
        own = (event for event in self._pipeline.events if event.stream == name)
        earlier = takewhile(lambda e: (e.kind, e.time, e.case) not in stored_keys, own)
        entries[:0] = [(event, event.case, 0) for event in earlier]
        return [
            msgspec.structs.asdict(event) | {"stream": name, "number": number, "interval": interval}
            for event, number, interval in entries
            if self._is_shown(event)
        ]

    def _is_shown(self, event: Event) -> bool:
        """A monitor's event concerns every target, since each may read that field."""
        if self._model is None or event.target is None or "record_count" in event.detail:
            return True
        horizon = event.detail.get("horizon") if event.kind.startswith("verdict") else None
        return event.target == self._model.target and horizon in (None, self._model.horizon)

    def find_case_times(self, cases: Sequence[int]) -> list[float] | None:
        """Return the approximate time of each of the rising `cases`, if the history has them."""
        if not cases or self.main_reader.axis != TIME:
            return None
        points = self.main_reader.read_points(NUMBER, -math.inf, math.inf, MAX_POINTS // 2)
        axes = join_entries([points.entries, points.summaries])[:, :, :AXIS_COUNT]
        pairs = axes.reshape(-1, AXIS_COUNT)
        pairs = pairs[np.isfinite(pairs[:, TIME])]
        times, numbers = pairs[np.lexsort(pairs.T)].T
        if not len(times) or numbers[0] > cases[0] or (np.diff(times) < -np.ptp(times) / 100).any():
            return None
        return np.interp(cases, numbers, times).tolist()  # type: ignore[no-any-return]

    def read_range(self, start: float, end: float, fields: Sequence[str]) -> View:
        """Return the tables of the model and of the input `fields`, from `start` to `end`."""
        query = self.main_reader.axis, start, end, MAX_POINTS
        tables: View = {"model": None, "inputs": None}
        if self._model:
            tables["model"] = render_model_table(self.main_reader.read_points(*query), query[0])
        if self.catalog and fields:
            points = self.input_reader.read_points(*query)
            tables["inputs"] = render_input_table(points, query[0], self.catalog.fields, fields)
        return tables


def _create_reader(matrix: Floats) -> SeriesReader:
    return SeriesReader(Series(BlobBuffer(MemoryBlobStore()), 0), matrix[:, None])


def _read_trace(model: TargetModel) -> SeriesReader:
    """Only a target's first horizon has a trace, so a further one gets its readings alone."""
    trunk = get_model_group(model.stream.state.address).targets[model.target].model
    trace = {k: np.array(v, float) for k, v in get_model_detail(trunk)["trace"].items()}
    for name in (*_FORECAST_COLUMNS, "baseline") if model.horizon_index else ():
        trace[name][:] = math.nan
    for name, predictor in ("error", "prediction"), ("baseline_error", "baseline"):
        error = abs(trace[predictor] - trace["actual"])
        trace[name] = error if model.labels is None else np.sign(error)
    trace["score"] = np.full(len(trace["case"]), math.nan)
    return _create_reader(np.column_stack([trace[n] for n in ("time", "case", *MODEL_COLUMNS)]))


def render_model_table(points: Points, axis: int) -> View:
    """Return `points` of a model's series as columns, in the order of `axis`."""
    table, entries, is_summary = _render_positions(points, axis, len(MODEL_COLUMNS))
    actual, *others = (entries[:, :, AXIS_COUNT + index] for index in range(len(MODEL_COLUMNS)))
    table["actual"] = _render_readings(actual, is_summary)
    for name, values in zip(MODEL_COLUMNS[1:], others, strict=True):
        column = values[:, _MODEL_STATISTICS.get(name, values.shape[1] // 2)]
        digits = _FORECAST_DIGITS if name in _FORECAST_COLUMNS else _SCORE_DIGITS
        table[name] = _round_values(column, digits).tolist()
    return table


def render_input_table(
    points: Points, axis: int, names: Sequence[str], fields: Sequence[str]
) -> View:
    """Return the columns `fields` of `points`, which are rows of the fields `names`."""
    table, entries, is_summary = _render_positions(points, axis, len(names))
    table["fields"] = [
        {"name": name, **_render_readings(entries[:, :, column], is_summary)}
        for column, name in enumerate(names, AXIS_COUNT)
        if name in fields
    ]
    return table


def _render_positions(points: Points, axis: int, width: int) -> tuple[View, Floats, Mask]:
    """Return a table with the positions and counts, the sorted entries, and which are summaries."""
    parts = [part for part in (points.entries, points.summaries) if len(part)]
    entries = join_entries([np.zeros((0, 1, AXIS_COUNT + width)), *parts])
    counts = np.concatenate([np.ones(len(points.entries)), points.counts])
    order = get_means(entries)[:, axis].argsort(kind="stable")
    positions = get_means(entries)[order, axis].round(1 if axis == NUMBER else 3)
    table = {"position": positions.tolist(), "count": counts[order].astype(int).tolist()}
    return table, entries[order], counts[order] > 1


def _render_readings(values: Floats, is_summary: Mask) -> View:
    """`low` and `high` are null where a point is a single reading, and absent if all are."""
    values = _round_values(values, _READING_DIGITS)
    column = {"value": get_means(values).tolist()}
    if is_summary.any():
        for name, statistic in ("low", LOW), ("high", HIGH):
            column[name] = np.where(is_summary, values[:, statistic], math.nan).tolist()
    return column


def _round_values(values: Floats, digits: int) -> Floats:
    """Round `values` to `digits` significant digits, or more if they differ only in later ones."""
    if not len(finite := values[np.isfinite(values)]):
        return values
    if spread := np.ptp(finite):
        digits = min(
            max(digits, min(digits - 1, 4) + math.ceil(math.log10(abs(finite).max() / spread))),
            _MAX_DIGITS,
        )
    with np.errstate(all="ignore"):
        scales = 10 ** np.clip(digits - 1 - np.floor(np.log10(abs(values))), 0, 300)
        return np.round(values * scales) / scales  # type: ignore[no-any-return]
