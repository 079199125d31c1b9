"""The history in a report: the whole of each page's series, reduced to one limit for them all."""

import base64
import gzip
import math
from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from typing import Final, NamedTuple

import msgspec

from streamer.history.capture import MODEL_WIDTH
from streamer.history.catalog import Catalog
from streamer.history.log import AXIS_COUNT
from streamer.history.query import Points, SeriesReader
from streamer.history.series import FAN_OUT
from streamer.pipeline.pipeline import Pipeline
from streamer.reporting.history_view import (
    HistoryView,
    View,
    render_input_table,
    render_model_table,
)
from streamer.streams.stream import Stream
from streamer.streams.target_model import TargetModel

MAX_VALUES: Final = 3_000_000
"""Compressed, a value takes about 3 bytes."""
_POINTS_PER_CAPACITY: Final = 12
"""Of a trimmed series: its recent entries, those near events, and about two levels of summaries."""
_MIN_POINTS, _MAX_POINTS = FAN_OUT * _POINTS_PER_CAPACITY, 150_000


class _Table(NamedTuple):
    entry_count: int
    width: int
    axis: int
    open_reader: Callable[[int], SeriesReader]
    """Takes the most points that the table may have."""
    render: Callable[[Points, int], View]


class ReportHistory:
    def __init__(self) -> None:
        self._tables: list[_Table] = []
        self._input_indices: dict[tuple[str, int], int] = {}

    def add_page(self, pipeline: Pipeline, stream: Stream, model: TargetModel | None) -> View:
        """Include the history of `stream` and `model`, and return the indices of its tables."""
        view, indices = HistoryView(pipeline, stream, model), {}
        main, catalog = view.main_reader, view.catalog

        def open_reader(series_id: int, catalog: Catalog, count: int, points: int) -> SeriesReader:
            assert pipeline.history
            if count <= points:
                return pipeline.history.open_series(series_id)
            capacity = points // _POINTS_PER_CAPACITY
            return pipeline.history.open_reduced_series(series_id, catalog, capacity)

        if model:
            series_id, indices["model"] = view.model_series_id, len(self._tables)
            open_model = (
                partial(open_reader, series_id, catalog, main.count)
                if catalog and series_id is not None
                else lambda _: main
            )
            table = _Table(main.count, MODEL_WIDTH, main.axis, open_model, render_model_table)
            self._tables.append(table)
        fields = view.list_fields()
        if catalog and set(fields) - {model and model.target}:
            index = self._input_indices.setdefault((stream.key, main.axis), len(self._tables))
            indices["inputs"], count = index, view.input_reader.count
            if index == len(self._tables):
                open_inputs = partial(open_reader, catalog.series_id, catalog, count)
                render = partial(render_input_table, names=catalog.fields, fields=fields)
                width = AXIS_COUNT + len(fields)
                self._tables.append(_Table(count, width, main.axis, open_inputs, render))
        return indices

    def render_tables(self) -> list[str]:
        """Return each table as gzipped JSON in Base64. Short series stay whole."""

        def count_values(max_points: int) -> int:
            return sum(table.width * min(table.entry_count, max_points) for table in self._tables)

        max_points = max(
            bisect_right(range(_MAX_POINTS), MAX_VALUES, key=count_values), _MIN_POINTS
        )
        return [_encode_table(table, max_points) for table in self._tables]


def _encode_table(table: _Table, max_points: int) -> str:
    points = table.open_reader(max_points).read_points(table.axis, -math.inf, math.inf, 1 << 40)
    text = msgspec.json.encode(table.render(points, table.axis))
    return base64.b64encode(gzip.compress(text, compresslevel=4, mtime=0)).decode()
