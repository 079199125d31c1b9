"""The last figures of evicted streams, which a snapshot reports in place of their models."""

from collections.abc import Sequence
from dataclasses import fields
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

type StreamFigures = tuple[list[Any] | bytes, ...]
"""One stream's slice of each column of a table. An array's slice is bytes, which join fastest."""


def split_columns(table: Any, row_counts: Sequence[int]) -> list[StreamFigures]:
    """Split the dataclass `table`, whose fields are columns, into consecutive `row_counts`."""
    columns = [getattr(table, field.name) for field in fields(table)]
    return [
        tuple(
            column[start:end].tobytes() if isinstance(column, np.ndarray) else column[start:end]
            for column in columns
        )
        for start, end in pairwise(accumulate(row_counts, initial=0))
    ]


def merge_columns[Table](table: Table, parts: Sequence[StreamFigures], sort_field: str) -> Table:
    """Return `table` with the rows of `parts`, results of `split_columns`, sorted by a column."""
    columns: dict[str, Any] = {}
    for field, slices in zip(fields(table), zip(*parts, strict=True), strict=True):  # type: ignore[arg-type]
        column = getattr(table, field.name)
        if isinstance(column, np.ndarray):
            merged = np.frombuffer(b"".join((column.tobytes(), *slices)), column.dtype)
            columns[field.name] = merged.reshape(-1, *column.shape[1:])
        else:
            columns[field.name] = list(chain(column, *slices))
    order = sorted(range(len(columns[sort_field])), key=columns[sort_field].__getitem__)
    for name, column in columns.items():
        is_array = isinstance(column, np.ndarray)
        columns[name] = column.take(order, axis=0) if is_array else [column[i] for i in order]
    return type(table)(**columns)
