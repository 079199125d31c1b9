"""The tables by which compiled code turns the records of one shape into rows of numbers."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Final, NamedTuple

import numpy as np

from engine.jit import define_record
from engine.limits import MAX_CLASSES
from streamer.core.records import BARE_NAMES, Names
from streamer.core.timestamps import TIME_NAMES
from streamer.core.values import parse_value
from streamer.streams.key_detection import MAX_WATCHED, is_identity_name, may_identify_device
from streamer.streams.native import ARRAY_REFERENCE, NativeRecord, build_template
from streamer.streams.readings import compute_identifier_key, compute_value_key, encode_unit
from streamer.streams.schema import Field, Schema, list_prediction_columns
from streamer.streams.schema_cache import cache_by_schema
from streamer.streams.slice_values import SLICE_PREFIX
from streamer.streams.state import StreamState

# Which values of a field may change the schema, so that Python must see the record.
ON_NUMBER: Final = 0
ON_READING: Final = 1
ON_NEW_LABEL: Final = 2
ON_NEW_PREDICTED_LABEL: Final = 3
"""As `ON_NEW_LABEL`, except for a probability."""
ON_POSSIBLE_TIME: Final = 4
ON_NEW_SLICE: Final = 5

# `cell` is a field's index within the record, or -1. Labels are a slice of `label_keys`.
COLUMN: Final = define_record(
    cell="i8", label_start="i8", label_end="i8", unit_key="i8", unit_scale="f8"
)
TRIGGER: Final = define_record(
    cell="i8", label_start="i8", label_end="i8", condition="i8", field_index="i8"
)
TARGET_COLUMN: Final = define_record(cell="i8", column="i8", has_max_classes="?")
TARGET_FIELD: Final = define_record(column="i8", field="i8")
PROBABILITY_CELL: Final = define_record(cell="i8", code="i8")
PREDICTOR: Final = define_record(column=COLUMN, probability_start="i8", probability_end="i8")
KEY_CANDIDATE: Final = define_record(
    cell="i8", column="i8", interleaving="i8", has_identity_name="?"
)

ROW_ENCODER: Final = define_record(
    states_are_numbers="?",
    has_too_many_fields="?",
    time_is_named="?",
    time_zone_is_utc="?",
    time_cell="i8",
    time_of_day_cell="i8",
    time_format="i8",  # equal for encoders that parse a shape's time alike
    prediction_column="i8",
    class_count="i8",  # of the predicted target
    negative_code="i8",  # of the class "0", if the predicted classes are exactly "0" and "1"
    columns=ARRAY_REFERENCE,  # COLUMN, up to `prediction_column`
    predictors=ARRAY_REFERENCE,  # PREDICTOR, each with 1 + `class_count` columns
    slice_columns=ARRAY_REFERENCE,  # COLUMN, the last ones; their labels are identifier keys
    field_indices=ARRAY_REFERENCE,  # of every column
    parsed_cells=ARRAY_REFERENCE,
    triggers=ARRAY_REFERENCE,
    target_columns=ARRAY_REFERENCE,  # TARGET_COLUMN; `column` is -1 until the kind is known
    target_fields=ARRAY_REFERENCE,  # TARGET_FIELD
    counter_columns=ARRAY_REFERENCE,  # TARGET_COLUMN
    probability_cells=ARRAY_REFERENCE,
    key_candidates=ARRAY_REFERENCE,  # KEY_CANDIDATE, grouped by target column
    label_keys=ARRAY_REFERENCE,
    sentinel_keys=ARRAY_REFERENCE,
    no_sentinel_keys=ARRAY_REFERENCE,  # always empty: `--missing` does not apply to the time
)
_TEMPLATE: Final = build_template(ROW_ENCODER)
_DTYPES: Final = {
    "columns": COLUMN,
    "predictors": PREDICTOR,
    "slice_columns": COLUMN,
    "triggers": TRIGGER,
    "target_columns": TARGET_COLUMN,
    "target_fields": TARGET_FIELD,
    "counter_columns": TARGET_COLUMN,
    "probability_cells": PROBABILITY_CELL,
    "key_candidates": KEY_CANDIDATE,
}


type _Interleavings = tuple[tuple[str, str], ...]


class RowEncoder(NamedTuple):
    """A function of the field names and the schema, so it can be discarded and built again."""

    field_names: Names
    columns: Names
    native: NativeRecord
    state_fields: Names
    interleavings: _Interleavings
    """With `state_fields`, what its indices refer to in the `StreamState`."""


def create_row_encoder(names: Names, schema: Schema, state: StreamState) -> RowEncoder:
    """Describe records with the fields `names` under `schema`, adding them to `state` if needed."""
    interleavings = tuple(state.interleaving_indices) if state.record["detects_key"] else None
    encoder = _build_row_encoder(schema, names, tuple(state.field_names), interleavings)
    state.add_fields(encoder.state_fields)
    for target, candidate in encoder.interleavings:
        state.add_interleaving(target, candidate)
    return encoder


@cache_by_schema
def _build_row_encoder(
    schema: Schema, names: Names, state_fields: Names, interleavings: _Interleavings | None
) -> RowEncoder:
    builder = _EncoderBuilder(names, schema, state_fields, interleavings)
    native = _build_native_encoder(*builder.build_tables())
    return RowEncoder(
        names, builder.columns, native, tuple(builder.field_indices), tuple(builder.interleavings)
    )


@lru_cache(maxsize=256)
def _build_native_encoder(
    scalars: tuple[tuple[str, Any], ...], tables: tuple[tuple[str, tuple[Any, ...]], ...]
) -> NativeRecord:
    """Similar streams share one encoder, which saves memory and CPU cache misses."""
    arrays = {name: np.array(list(rows), _DTYPES.get(name, np.int64)) for name, rows in tables}
    encoder = NativeRecord(_TEMPLATE, **arrays)
    for name, value in scalars:
        encoder.record[name] = value
    return encoder


class _EncoderBuilder:
    def __init__(
        self,
        names: Names,
        schema: Schema,
        state_fields: Names,
        interleavings: _Interleavings | None,
    ) -> None:
        """`interleavings` is None if the stream has stopped detecting a key."""
        self._names, self._schema, self._detects_key = names, schema, interleavings is not None
        self.interleavings = {pair: index for index, pair in enumerate(interleavings or ())}
        self._cells = {name: index for index, name in enumerate(names)}
        if schema.options.id:  # A prediction's row has a column for the target that comes later.
            self._cells.setdefault(schema.options.target[0], -1)
        fields = schema.fields
        used = [
            n for n in self._cells if n in fields and fields[n].is_reading and schema.is_used(n)
        ]
        self._readings = sorted(used, key=lambda name: fields[name].is_class)
        self._targets = {n: c for c, n in enumerate(self._readings) if schema.is_target(n)}
        self._skipped = schema.find_skipped_fields(names)
        self._label_keys: list[int] = []
        self._predictors = schema.options.prediction_fields if schema.evaluated_target else ()
        self._slice_fields = [name for name in schema.options.slice if name in names]
        labels = schema.predicted_labels
        self.columns: Names = (
            *self._readings,
            *(column for n in self._predictors for column in list_prediction_columns(n, labels)),
            *(SLICE_PREFIX + name for name in self._slice_fields),
        )
        all_fields = dict.fromkeys((*state_fields, *self.columns))
        self.field_indices = {name: index for index, name in enumerate(all_fields)}

    def build_tables(self) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Return the scalar fields and the arrays of a `ROW_ENCODER`, in hashable form."""
        schema, cells, indices = self._schema, self._cells, self.field_indices
        options, labels = schema.options, schema.predicted_labels
        predictors, probability_cells = self._describe_predictors()
        slice_columns = [(cells[n], *self._add_slice_keys(n), 0, 1.0) for n in self._slice_fields]
        slice_triggers = [
            (*column[:3], ON_NEW_SLICE, -1)
            for name, column in zip(self._slice_fields, slice_columns, strict=True)
            if not schema.slices.is_full(name)
        ]
        tables: dict[str, list[Any]] = {
            "columns": [self._describe_column(cells[n], schema.fields[n]) for n in self._readings],
            "triggers": [*self._find_triggers(), *slice_triggers],
            "slice_columns": slice_columns,
            "target_columns": list(self._find_target_columns()),
            "probability_cells": probability_cells,
            "key_candidates": list(self._find_key_candidates()),
        }
        parsed = {row[0] for rows in tables.values() for row in rows}
        counters = [n for n in dict.fromkeys(options.counter) if n in self.columns]
        tables |= {
            "parsed_cells": sorted(parsed.union(column[0] for column, *_ in predictors) - {-1}),
            "predictors": predictors,
            "field_indices": [indices[name] for name in self.columns],
            "target_fields": [(column, indices[name]) for name, column in self._targets.items()],
            "counter_columns": [(cells.get(n, -1), self.columns.index(n), False) for n in counters],
            "label_keys": self._label_keys,
            "sentinel_keys": list(map(compute_value_key, schema.sentinels)),
        }
        time_cells = self._find_time_cells()
        time_is_named = options.time in cells
        unlisted = (
            name not in schema.fields and name not in self._skipped and schema.is_target(name)
            for name in self._names
        )
        scalars = {
            "states_are_numbers": options.task == "regression",
            "has_too_many_fields": schema.is_full and any(unlisted),
            "time_is_named": time_is_named,
            "time_zone_is_utc": options.timezone.upper() in ("UTC", "Z"),
            "time_cell": time_cells[0],
            "time_of_day_cell": time_cells[1],
            "time_format": hash((time_cells, options.timezone, time_is_named)) | 1,
            "prediction_column": len(self._readings) if schema.prediction_columns else -1,
            "class_count": len(labels),
            "negative_code": labels.index("0") if sorted(labels) == ["0", "1"] else -1,
        }
        return tuple(scalars.items()), tuple((name, tuple(rows)) for name, rows in tables.items())

    def _describe_predictors(self) -> tuple[list[tuple[Any, int, int]], list[tuple[int, int]]]:
        """Return a `PREDICTOR` for each `--prediction` field, and their `PROBABILITY_CELL`s."""
        schema, labels = self._schema, self._schema.predicted_labels
        predictors = []
        probability_cells: list[tuple[int, int]] = []
        for field in self._predictors:
            cells = {
                schema.get_probability_class(name): cell
                for name, cell in self._cells.items()
                if name != field and schema.find_predictor(name) == field
            }
            start = len(probability_cells)
            for label, cell in cells.items():
                probability_cells.append((cell, labels.index(label) if label in labels else -1))
            target = schema.fields[schema.options.target[0]]
            column = self._describe_column(self._cells.get(field, -1), target)
            predictors.append((column, start, len(probability_cells)))
        return predictors, probability_cells

    def _add_slice_keys(self, name: str) -> tuple[int, int]:
        start = len(self._label_keys)
        self._label_keys += map(compute_identifier_key, self._schema.slices.values[name])
        return start, len(self._label_keys)

    def _describe_column(self, cell: int, field: Field) -> tuple[int, int, int, int, float]:
        return cell, *self._add_labels(field.labels), *encode_unit(field.unit)

    def _add_labels(self, labels: list[str]) -> tuple[int, int]:
        start = len(self._label_keys)
        self._label_keys += (compute_value_key(parse_value(label)) for label in labels)
        return start, len(self._label_keys)

    def _find_triggers(self) -> Iterator[tuple[int, ...]]:
        schema = self._schema
        for cell, name in enumerate(self._names):
            if name in self._skipped or schema.is_settled(name):
                continue
            field, labels, field_index = schema.fields.get(name), [], -1
            if schema.is_prediction(name):
                labels = schema.predicted_labels
                may_become_binary = set(labels) < {"0", "1"}
                condition = ON_NEW_LABEL if may_become_binary else ON_NEW_PREDICTED_LABEL
            elif field is None and schema.is_full and name not in schema.named_fields:
                continue
            elif schema.may_be_time(name):
                condition = ON_POSSIBLE_TIME
                if field is not None:
                    field_index = self.field_indices.setdefault(name, len(self.field_indices))
            elif field is None:
                condition = ON_READING if schema.accepts_categories(name) else ON_NUMBER
            elif field.step_run is not None:
                condition = ON_NUMBER
            else:
                labels = field.labels if field.only_label is None else [field.only_label]
                condition = ON_NEW_LABEL
            yield cell, *self._add_labels(labels), condition, field_index

    def _find_target_columns(self) -> Iterator[tuple[int, int, bool]]:
        fields = self._schema.fields
        expected = self._schema.options.target or (BARE_NAMES if self._names == BARE_NAMES else ())
        undecided = [name for name in expected if name in self._cells and name not in self.columns]
        for name in (*undecided, *self._targets):
            has_max_classes = name in fields and len(fields[name].labels) >= MAX_CLASSES
            yield self._cells[name], self._targets.get(name, -1), has_max_classes

    def _find_key_candidates(self) -> Iterator[tuple[int, int, int, bool]]:
        watched = self.interleavings
        candidates = [
            name
            for name in self._names
            if name not in self._skipped and may_identify_device(name, self._schema)
        ]
        if not (candidates and self._detects_key):
            return
        for target in [name for name in self._targets if name not in candidates][:MAX_WATCHED]:
            watched_targets = {name for name, _ in watched}
            if target not in watched_targets and len(watched_targets) >= MAX_WATCHED:
                continue
            for name in candidates:
                count = sum(other == target for other, _ in watched)
                if (target, name) in watched or count < MAX_WATCHED:
                    index = watched.setdefault((target, name), len(watched))
                    yield self._cells[name], self._targets[target], index, is_identity_name(name)

    def _find_time_cells(self) -> tuple[int, int]:
        """Return the cell with the time, and the cell with its time of day if that is separate."""
        schema, cells = self._schema, self._cells
        if schema.options.time in cells:
            return cells[schema.options.time], -1
        kinds = {name: schema.fields[name].kind for name in cells if name in schema.fields}
        times = [n for n, kind in kinds.items() if kind == "time" and n.lower() in TIME_NAMES]
        if not times:
            return -1, -1
        name = min(times, key=lambda name: TIME_NAMES.index(name.lower()))
        clocks = [n for n, kind in kinds.items() if kind == "time_of_day" and "." not in n]
        return cells[name], cells[clocks[0]] if clocks and name.lower() == "date" else -1
