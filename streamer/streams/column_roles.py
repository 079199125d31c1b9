"""What each column of a row is to the models of its stream."""

from typing import NamedTuple

from engine import Input
from streamer.core.records import Names
from streamer.streams.schema import Schema
from streamer.streams.schema_cache import cache_by_schema


class ColumnRoles(NamedTuple):
    indices: dict[str, int]
    is_target: list[bool]
    inputs: list[Input]
    """Those of a trunk. A target's own column is among them."""
    head_inputs: list[list[Input]]
    """By further horizon, those that only it reads."""
    prediction: int
    probabilities: list[int]
    """With `prediction`, the columns of `--prediction`. -1 stands for one that is absent."""


@cache_by_schema
def find_column_roles(schema: Schema, columns: Names) -> ColumnRoles:
    """Return the roles of `columns` under `schema`. Streams share the result."""
    indices = {name: column for column, name in enumerate(columns)}
    prediction, *probabilities = [indices.get(n, -1) for n in schema.prediction_columns] or [-1]
    return ColumnRoles(
        indices,
        list(map(schema.is_target, columns)),
        list(find_inputs(schema, indices).values()),
        [_find_joined_inputs(schema, indices, (h,)) for h in schema.options.horizons[1:]],
        prediction,
        probabilities,
    )


def find_inputs(schema: Schema, columns: dict[str, int]) -> dict[str, Input]:
    """Return the model inputs for the fields in `columns`: one for a number or for a category."""
    inputs = {}
    for name, column in columns.items():
        if (field := schema.fields.get(name)) is None or not schema.is_input(name):
            continue
        if not field.is_class:
            inputs[name] = Input(name, column)
        for code, label in enumerate(field.labels):
            if field.kind != "switch" or label != "0":
                input_name = name if field.kind == "switch" and label == "1" else f"{name}={label}"
                inputs[input_name] = Input(input_name, column, code)
    joined = _find_joined_inputs(schema, columns, (None, schema.options.horizons[0]))
    return inputs | {entry.name: entry for entry in joined}


def _find_joined_inputs(
    schema: Schema, columns: dict[str, int], horizons: tuple[int | str | None, ...]
) -> list[Input]:
    """Return those among `columns` that only one of `horizons` reads, or with None that all do."""
    joined = schema.joined_inputs.items()
    return [Input(n, columns[n]) for n, horizon in joined if horizon in horizons and n in columns]
