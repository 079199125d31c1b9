"""The columns that challengers and slices add to the predictions file."""

import math
from collections.abc import Sequence
from typing import Final

from streamer.config.settings import Settings
from streamer.pipeline.comparisons import ComparedCases
from streamer.streams.comparison.column_map import ColumnMap
from streamer.streams.slice_values import SLICE_PREFIX

CHALLENGER_HEADING: Final = "challenger:"
SLICE_HEADING: Final = "slice:"


def list_comparison_headings(settings: Settings) -> list[str]:
    """Return a heading for each challenger and each slice field of any topic in `settings`."""
    streams = (settings.defaults, *(options for _, options in settings.topics))
    headings = [CHALLENGER_HEADING + n for options in streams for n in options.challenger_names]
    headings += [SLICE_HEADING + name for options in streams for name in options.slice]
    return list(dict.fromkeys(headings))


def list_comparison_cells(
    headings: Sequence[str], compared: ComparedCases | None, outcome_count: int
) -> list[Sequence[float | str]]:
    """Return the cells under `headings` for each of a batch's `outcome_count` outcomes."""
    rows: list[Sequence[float | str]] = [[""] * len(headings)] * outcome_count
    if compared is None:
        return rows
    positions = {m: [_find_position(m, h) for h in headings] for m in set(compared.column_maps)}
    cases = compared.outcome_indices.tolist(), compared.column_maps, compared.values.tolist()
    for index, column_map, values in zip(*cases, strict=True):
        rows[index] = [_format_cell(column_map, p, values) for p in positions[column_map]]
    return rows


def _find_position(column_map: ColumnMap, heading: str) -> int | None:
    is_slice = heading.startswith(SLICE_HEADING)
    name = SLICE_PREFIX * is_slice + heading.partition(":")[2]
    return column_map.names.index(name) if name in column_map.names else None


def _format_cell(column_map: ColumnMap, position: int | None, values: list[float]) -> float | str:
    if position is None or math.isnan(value := values[position]):
        return ""
    if (name := column_map.names[position]).startswith(SLICE_PREFIX):
        field = name.removeprefix(SLICE_PREFIX)
        return column_map.boards[0].get_slice_value(field, int(value)) or ""
    if labels := column_map.labels:
        return labels[int(value)] if 0 <= value < len(labels) else ""
    return value
