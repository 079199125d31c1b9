"""A table's rows as a `RecordBatch`, with the series of each row."""

from typing import Any

import numpy as np

from streamer.config.stream import StreamOptions
from streamer.core.record_batch import RecordBatch
from streamer.core.records import Column, TimeArray
from streamer.core.values import format_identifier
from streamer.files.chunks import TableChunk
from streamer.files.inference.series import ColumnRoles


def build_table_batch(
    rows: TableChunk, roles: ColumnRoles, options: StreamOptions
) -> tuple[RecordBatch, dict[int, str]]:
    """Return `rows` without the columns in `roles`, and the series of each row by its index."""
    columns: dict[str, Column] = dict(zip(rows.header, rows.columns, strict=True))
    for name in {options.key, options.id, *options.slice, *options.target, *(options.inputs or ())}:
        if name is not None and isinstance(columns.get(name), TimeArray):
            index = rows.header.index(name)
            columns[name] = [row[index] for row in rows.rows]  # It is needed as text too.
    names = [name for name in roles.series if name in columns]
    identities = list(zip(*(_get_values(columns.pop(name)) for name in names), strict=True))
    series = {identity: _format_series(names, identity) for identity in set(identities)}
    used = {name: column for name, column in columns.items() if name not in roles.unused}
    used = used or {"": [None] * rows.row_count}
    batch = RecordBatch.from_columns(tuple(used), list(used.values()))
    return batch, dict(enumerate(map(series.__getitem__, identities)))


def _get_values(column: Any) -> Any:
    return column.tolist() if isinstance(column, np.ndarray) else column


def _format_series(names: list[str], values: tuple[Any, ...]) -> str:
    labels = zip(names, map(format_identifier, values), strict=True)
    return ",".join(f"{name}={text}" for name, text in labels if text is not None)
