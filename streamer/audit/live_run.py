"""Runs the daemon's own models over the audited rows, exactly as `replay` would."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from engine import Model
from engine.jit import Floats, Records
from streamer.audit.loading import History
from streamer.config.limits import Limits
from streamer.config.stream import StreamOptions
from streamer.pipeline.events import Event
from streamer.pipeline.executor import Executor
from streamer.pipeline.results import Output, ResultBatch
from streamer.streams.model_group import ModelGroup
from streamer.streams.stream import Stream


@dataclass(frozen=True)
class LiveRun:
    """The result of one pass, in which each row is predicted before it is learned."""

    options: StreamOptions
    models: dict[str, Model]
    """By target, after the last row."""
    predictions: Floats
    """By row of the audited table and target. NaN where no forecast was made."""


class _UnreportedExecutor(Executor):
    """Training on the file is not a run of the daemon, so it has no events to report."""

    def _report_events(self, outcomes: Records) -> list[Event]:
        return []


class _PredictionCollector(Output):
    def __init__(self) -> None:
        self.predictions: defaultdict[int, list[Floats]] = defaultdict(list)
        """By the model's address, in batches."""

    def write_results(self, results: ResultBatch) -> None:
        addresses = results.outcomes["model"]
        for address in np.unique(addresses).tolist():
            self.predictions[address].append(results.outcomes["prediction"][addresses == address])


def run_live_models(history: History, options: StreamOptions, rows: slice = slice(None)) -> LiveRun:
    """Run new models with `options` over the `rows` of the table of `history`."""
    recorded, recording, targets = history.stream, history.recording, history.table.target_names
    fields = {name: history.fields[name] for name in (*targets, *(options.inputs or ()))}
    stream = Stream(
        recorded.key, recorded.name, recorded.origin, options, Limits(fields=len(fields))
    )
    stream.schema.fields, group = fields, ModelGroup(stream)
    columns = [name for name in recording.columns if name in fields]
    stream.state.add_fields(columns)
    field_indices = [stream.state.field_indices[name] for name in columns]
    matrix = np.ascontiguousarray(history.matrix[:, [recording.columns[name] for name in columns]])
    # The table lacks the recorded rows that have only some of the targets. They are cases too.
    start, stop, _ = rows.indices(len(history.table_rows))
    edges = [0, *history.table_rows[1:].tolist(), len(matrix)]
    recorded_rows = slice(edges[start], edges[stop])
    executor, collector = _UnreportedExecutor(), _PredictionCollector()
    executor.outputs.append(collector)
    headers = recording.times[recorded_rows], recording.gaps[recorded_rows]
    for row, time, gap in zip(matrix[recorded_rows], *headers, strict=True):
        while not executor.rows.add_row(stream.state.address, field_indices, row, time, bool(gap)):
            executor.flush_rows()
    executor.run_engine()

    models = {target: group.targets[target].model for target in targets}
    predictions = np.full((len(matrix), len(targets)), np.nan)
    for index, (target, model) in enumerate(models.items()):
        is_case = ~np.isnan(matrix[recorded_rows, columns.index(target)])
        values = np.concatenate(collector.predictions[model.address])
        predictions[recorded_rows][is_case, index] = values
    return LiveRun(options, models, predictions[history.table_rows])
