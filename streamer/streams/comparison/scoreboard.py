"""The challengers and slices of one stream, target and horizon."""

from typing import Annotated

import msgspec
import numpy as np

from engine.comparison import (
    CHALLENGER,
    SCOREBOARD,
    SLICE,
    SLICE_TABLE,
    decode_tables,
    encode_tables,
)
from engine.jit import Records, get_address
from streamer.challengers.protocol import Features
from streamer.config.horizons import convert_horizon
from streamer.streams.comparison.python_challenger import ChallengerStatus, PythonChallenger
from streamer.streams.slice_values import OTHER_CODE
from streamer.streams.target_model import TargetModel


class PendingCase(msgspec.Struct, array_like=True):
    """What was known when a forecast was issued."""

    features: Features
    values: dict[str, float]
    """Predictions, probabilities and slice codes, by the names of their columns."""


class SavedScoreboard(msgspec.Struct, forbid_unknown_fields=True):
    target: str
    horizon: int | float
    challengers: list[str]
    slice_fields: list[str]
    tables: bytes
    latest_codes: list[float]
    overlap: tuple[float, float, float]
    python_challengers: dict[str, tuple[ChallengerStatus, bytes | None]]
    pending: dict[Annotated[int, msgspec.Meta(ge=0)], PendingCase]
    is_warm: bool


class Scoreboard:
    def __init__(self, target_model: TargetModel) -> None:
        options, config = target_model.stream.options, target_model.model.config
        self.target_model, self.horizon = target_model, target_model.horizon
        self.challengers: Records = np.zeros(len(options.challenger_names), CHALLENGER)
        self.slices: dict[str, Records] = {name: np.zeros(0, SLICE) for name in options.slice}
        """By field, the `SLICE` of each code."""
        self.python_challengers = [PythonChallenger(name) for name in options.challenger]
        self.pending: dict[int, PendingCase] = {}
        """By forecast index."""
        self.is_warm = False
        """Whether the Python challengers have been given a target with its features."""
        self._tables = np.zeros(len(options.slice), SLICE_TABLE)
        self._record = record = np.zeros(1, SCOREBOARD)
        self.address = get_address(record)
        record["classify"], record["duration"] = config.classify, config.duration or 0.0
        record["horizon"] = max(config.horizon, 1)
        record["challengers_address"] = get_address(self.challengers)
        record["challenger_count"] = len(self.challengers)
        record["slice_tables_address"] = get_address(self._tables)
        record["slice_table_count"] = len(self._tables)

    def grow_slices(self) -> None:
        """Give a `SLICE` to each value that the stream has had. Call it before any scoring."""
        values = self.target_model.stream.schema.slices.values
        for entry, (name, table) in zip(self._tables, self.slices.items(), strict=True):
            if (missing_count := OTHER_CODE + len(values[name]) - len(table)) > 0:
                self.slices[name] = np.zeros(len(table) + missing_count, SLICE)
                self.slices[name][: len(table)] = table
            entry["address"], entry["length"] = (
                get_address(self.slices[name]),
                len(self.slices[name]),
            )

    def get_slice_value(self, field: str, code: int) -> str | None:
        """Return the value of `field` that has `code`, or None for the cases without one."""
        values = self.target_model.stream.schema.slices.values[field]
        return values[code - OTHER_CODE] if OTHER_CODE <= code < OTHER_CODE + len(values) else None

    def save_state(self) -> SavedScoreboard:
        """Return its saved form, for which each running Python challenger is asked its state."""
        target_model = self.target_model
        states = {entry.name: entry.save_state() for entry in self.python_challengers}
        return SavedScoreboard(
            target=target_model.target,
            horizon=convert_horizon(self.horizon),
            challengers=list(target_model.stream.options.challenger_names),
            slice_fields=list(self.slices),
            tables=encode_tables(self.challengers, list(self.slices.values())),
            latest_codes=self._tables["latest_code"].tolist(),
            overlap=self._record["overlap"].item(),
            python_challengers={
                e.name: (e.status, states[e.name]) for e in self.python_challengers
            },
            pending=self.pending,
            is_warm=self.is_warm,
        )

    def restore_state(self, saved: SavedScoreboard) -> None:
        """Take from `saved` the challengers and slices that remain. Raises ValueError."""
        stream = self.target_model.stream
        challengers, tables = decode_tables(saved.tables)
        records = dict(zip(saved.challengers, challengers, strict=True))
        for index, name in enumerate(stream.options.challenger_names):
            if name in records:
                self.challengers[index] = records[name]
        for name, table, code in zip(saved.slice_fields, tables, saved.latest_codes, strict=True):
            if name in self.slices:
                if len(table) > OTHER_CODE + len(stream.schema.slices.values[name]):
                    raise ValueError(f"the field {name!r} has more slices than values")
                self.slices[name] = table
                self._tables["latest_code"][stream.options.slice.index(name)] = code
        for index, name in enumerate(stream.options.challenger):
            if name in saved.python_challengers:
                challenger = PythonChallenger(name, *saved.python_challengers[name])
                if challenger.model.state is None:
                    challenger.record_fresh_start(self.target_model.model.case_count)
                self.python_challengers[index] = challenger
        self._record["overlap"] = saved.overlap
        if stream.options.id or self.python_challengers:
            self.pending = saved.pending
        self.is_warm = saved.is_warm and saved.python_challengers.keys() >= {
            *stream.options.challenger
        }
