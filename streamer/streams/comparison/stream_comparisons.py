"""The scoreboards of one stream, and the index by which a batch's cases find them."""

import weakref
from collections.abc import Mapping
from typing import Final

from engine import ColumnBinding
from engine.comparison import CHALLENGER, SLICE
from streamer.config.horizons import convert_horizon
from streamer.config.stream import StreamOptions
from streamer.core.records import Names
from streamer.streams.comparison.column_map import ColumnMap
from streamer.streams.comparison.scoreboard import SavedScoreboard, Scoreboard
from streamer.streams.schema import Schema
from streamer.streams.slice_values import OTHER_CODE
from streamer.streams.target_model import TargetModel

COLUMN_MAPS: Final[dict[int, ColumnMap]] = {}
"""By `ColumnBinding.address`, for the bindings of all streams that have challengers or slices."""


class StreamComparisons:
    def __init__(self) -> None:
        self._boards: dict[str, list[Scoreboard]] = {}
        """By target, one for each horizon."""
        self._binding_addresses: list[int] = []
        weakref.finalize(self, _remove_column_maps, self._binding_addresses)

    def list_boards(self) -> list[Scoreboard]:
        """Return the scoreboard of each target and horizon."""
        return [board for boards in self._boards.values() for board in boards]

    def get_board(self, target_model: TargetModel) -> Scoreboard:
        """Return the scoreboard of `target_model`, creating it if needed."""
        boards = self._boards.setdefault(target_model.target, [])
        if not boards:
            boards += map(Scoreboard, target_model.siblings)
        return boards[target_model.horizon_index]

    def add_binding(self, binding: ColumnBinding, columns: Names, first: TargetModel) -> None:
        """Compare the cases of `binding`, which reads rows of `columns` for the model `first`."""
        boards = [self.get_board(target_model) for target_model in first.siblings]
        for board in boards:
            board.grow_slices()
        COLUMN_MAPS[binding.address] = ColumnMap(binding, columns, boards)
        self._binding_addresses.append(binding.address)

    def clear_bindings(self) -> None:
        """Forget all bindings."""
        _remove_column_maps(self._binding_addresses)

    def remove_target(self, target: str) -> None:
        """Discard the scoreboards of `target`."""
        self._boards.pop(target, None)

    def save_boards(self) -> list[SavedScoreboard]:
        """Return the saved form of each scoreboard."""
        return [board.save_state() for board in self.list_boards()]

    def restore_boards(
        self, saved: list[SavedScoreboard], targets: Mapping[str, TargetModel]
    ) -> None:
        """Give each model of `targets` its scoreboard from `saved`. Raises ValueError."""
        by_model = {(board.target, repr(board.horizon)): board for board in saved}
        for first in targets.values():
            for target_model in first.siblings:
                board = self.get_board(target_model)
                key = target_model.target, repr(convert_horizon(target_model.horizon))
                if key in by_model:
                    board.restore_state(by_model[key])


def find_removed_comparisons(
    saved: list[SavedScoreboard], options: StreamOptions
) -> dict[str, list[str]]:
    """Return the challengers and slices in `saved` that `options` lack, each with its option."""
    removed = {}
    for board in saved:
        for name in board.challengers:
            if name not in options.challenger_names:
                option = "challenger" if name in board.python_challengers else "prediction"
                removed[f"challenger {name}"] = [option]
        removed |= {
            f"slices of {n}": ["slice"] for n in board.slice_fields if n not in options.slice
        }
    return removed


def estimate_board_bytes(schema: Schema) -> int:
    """Return the size of the scores of one target under `schema`."""
    slice_count = sum(OTHER_CODE + len(values) for values in schema.slices.values.values())
    size = slice_count * SLICE.itemsize + len(schema.options.challenger_names) * CHALLENGER.itemsize
    return size * len(schema.options.horizons) if size else 0


def _remove_column_maps(addresses: list[int]) -> None:
    while addresses:
        del COLUMN_MAPS[addresses.pop()]
