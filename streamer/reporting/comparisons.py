"""The challengers and slices of a model, as a snapshot holds them and the page shows them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from engine.limits import SATURATED_LAYER_FRACTION
from streamer.pipeline.comparisons import get_withheld_keys
from streamer.streams.comparison.figures import (
    Figures,
    describe_challengers,
    describe_slices,
    describe_units,
)
from streamer.streams.comparison.scoreboard import Scoreboard
from streamer.streams.model_group import get_model_group
from streamer.streams.target_model import TargetModel

MAX_UNITS_SHOWN = 512
"""Of each layer."""


class ComparisonFigures(NamedTuple):
    models: list[Figures]
    slices: list[Figures]


def capture_comparison(board: Scoreboard) -> ComparisonFigures:
    """Return the figures of `board`, with every withheld verdict undecided."""
    withheld = dict.fromkeys(get_withheld_keys(board), "undecided")
    models = [figures | withheld for figures in describe_challengers(board)]
    return ComparisonFigures(models, describe_slices(board))


def summarize_comparison(figures: ComparisonFigures | None) -> dict[str, list[Figures]]:
    """Return the keys `models` and `slices` of a summary entry, less any that is empty."""
    tables = figures._asdict() if figures else {}
    return {
        key: [{name: row[name] for name in row if name != "totals"} for row in rows]
        for key, rows in tables.items()
        if rows
    }


def list_challenger_concerns(figures: ComparisonFigures) -> Iterator[str]:
    """Yield the concerns that the challengers in `figures` raise, possibly more than once."""
    for model in figures.models:
        if model["verdict_vs_champion"] == "better":
            yield "challenger_wins"
        if any(row["saturation"] >= SATURATED_LAYER_FRACTION for row in model.get("layers", ())):
            yield "saturated"


def render_comparison(target_model: TargetModel) -> dict[str, Any]:
    """Return what the page of `target_model` shows of its challengers and slices."""
    if (comparisons := get_model_group(target_model.stream.state.address).comparisons) is None:
        return {}
    board = comparisons.get_board(target_model)
    view = summarize_comparison(capture_comparison(board))
    layers = {entry.name: entry.status.layers for entry in board.python_challengers}
    for model in view.get("models", ()):
        for figures, layer in zip(
            model.get("layers", ()), layers.get(model["name"], ()), strict=True
        ):
            figures["nodes"] = describe_units(layer)[:MAX_UNITS_SHOWN]
    return view | {"champion": target_model.stream.options.prediction}
