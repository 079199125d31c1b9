"""Records streams' rows instead of training on them, so the audit gets the daemon's inputs."""

from array import array
from collections.abc import Sequence

import numpy as np

from engine import Input
from engine.jit import Floats
from streamer.core.records import Names
from streamer.pipeline.executor import Executor
from streamer.streams.column_roles import find_inputs
from streamer.streams.model_group import ModelGroup


class Recording:
    """The rows of one stream."""

    def __init__(self, group: ModelGroup) -> None:
        self.group = group
        self.columns: dict[str, int] = {}
        self.times = array("d")
        self.gaps = array("b")
        self._layouts: dict[Names, tuple[array[int], array[float]]] = {}
        """Row indices and flattened values, for each tuple of column names."""

    def add_row(self, columns: Names, row: Sequence[float], time: float, after_gap: bool) -> None:
        """Store `row`, whose fields are `columns`, with its `time` and its `after_gap` flag."""
        if columns not in self._layouts:
            self._layouts[columns] = array("q"), array("d")
            for name in columns:
                self.columns.setdefault(name, len(self.columns))
                if self.group.stream.schema.is_target(name):
                    self.group.get_target_model(name)
        indices, values = self._layouts[columns]
        indices.append(len(self.times))
        values.extend(row)
        self.times.append(time)
        self.gaps.append(after_gap)

    def build_matrix(self) -> Floats:
        """Return all rows, indexed by `self.columns`, with NaN for missing values."""
        matrix = np.full((len(self.times), len(self.columns)), np.nan)
        for names, (indices, values) in self._layouts.items():
            cells = np.ix_(indices, [self.columns[name] for name in names])
            matrix[cells] = np.reshape(values, (len(indices), len(names)))
        return matrix

    def get_model_inputs(self, fields: Sequence[str]) -> list[Input]:
        """Return the model inputs for `fields`: one per numeric field, and one per category."""
        columns = {name: self.columns[name] for name in fields}
        return list(find_inputs(self.group.stream.schema, columns).values())


class RecordingExecutor(Executor):
    """An executor that stores every row, and trains no model."""

    def __init__(self) -> None:
        super().__init__()
        self.recordings: dict[str, Recording] = {}
        """By stream name."""

    def _dispatch_rows(self) -> None:
        rows = self.rows.arrays["rows"][: len(self.rows)]
        headers = rows[["time", "after_gap", "is_targetless"]].tolist()
        for index, (time, after_gap, is_targetless) in enumerate(headers):
            if is_targetless:
                continue
            group, columns, values = self.get_row(index)
            recording = self.recordings.get(group.stream.name)
            if recording is None or recording.group is not group:
                recording = self.recordings[group.stream.name] = Recording(group)
            recording.add_row(columns, values, time, after_gap)
