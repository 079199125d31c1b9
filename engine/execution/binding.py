"""Which columns of a row a model reads."""

from collections.abc import Sequence
from itertools import chain
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.execution.model import Model
from engine.jit import define_record, get_address
from engine.limits import MAX_CANDIDATES, MAX_CLASSES, MAX_INPUTS
from engine.models.dispatch import reads_trunk

SOURCE: Final = define_record(
    column="i4",  # -1 where the row lacks the input
    code="i4",  # -1 for a number
)
BINDING: Final = define_record(
    model="i8",  # `Model.address`
    sources_address="i8",  # a `SOURCE` for each of `input_count` candidates
    row_width="i4",
    auxiliary_count="i4",  # the auxiliary models' bindings follow this one in memory
    head_count="i4",  # and those of the heads follow them
    target="i4",
    prediction="i4",
    input_count="i4",
    class_count="i4",
    probabilities=("i4", MAX_CLASSES),
    padding="i4",
)


class Input(NamedTuple):
    """A column that a model reads. With `code` >= 0, it reads whether the column holds `code`."""

    name: str
    column: int
    code: int = -1


class ColumnBinding:
    """The columns that one model reads. It must outlive the cases that refer to its address."""

    __slots__ = ("_sources", "_table", "address", "horizon_count", "model", "row_width")

    def __init__(
        self,
        model: Model,
        row_width: int,
        target: int,
        inputs: Sequence[Input] = (),
        prediction: int = -1,
        probabilities: Sequence[int] = (),
        head_inputs: Sequence[Sequence[Input]] = (),
    ) -> None:
        """Bind `model` to rows of `row_width` floats, and make each of `inputs` a candidate.

        `target`, `prediction` and `probabilities` are column indices, with -1 for none.
        `head_inputs` holds, for each of `model.heads`, the inputs that only it reads.
        """
        entries = chain(inputs, *head_inputs)
        used_columns = (target, prediction, *probabilities, *(entry.column for entry in entries))
        if max(used_columns) >= row_width:
            raise ValueError(f"column {max(used_columns)} is outside a row of width {row_width}")
        members, heads = (model, *model.auxiliary_models), model.heads
        self._sources = [_bind_inputs(model, inputs)] * len(members)
        for head, own_inputs in zip(heads, head_inputs or [()] * len(heads), strict=True):
            shared_inputs = () if reads_trunk(head.config) else inputs
            self._sources.append(_bind_inputs(head, [*own_inputs, *shared_inputs], MAX_INPUTS))
        words: list[int] = []
        for sources in self._sources:
            words += (0, 0, 0, 0, row_width, len(members) - 1, len(heads), target, prediction)
            words += (len(sources) // 2, len(probabilities), *probabilities)
            words += [-1] * (1 + MAX_CLASSES - len(probabilities))
        self._table = np.array(words, np.int32).view(BINDING)
        self._table["model"] = [member.address for member in (*members, *heads)]
        self._table["sources_address"] = list(map(get_address, self._sources))
        self.model, self.row_width, self.address = model, row_width, get_address(self._table)
        self.horizon_count = 1 + len(heads)


def _bind_inputs(
    model: Model, inputs: Sequence[Input], max_count: int = MAX_CANDIDATES
) -> NDArray[np.int32]:
    """Make up to `max_count` of `inputs` candidates of `model`, and return their `SOURCE`s."""
    model.input_map.add_candidates((entry.name for entry in inputs), max_count)
    candidates = model.input_map.candidates
    sources = [-1, -1] * len(candidates)
    for name, column, code in inputs:
        if (index := candidates.get(name)) is not None:
            sources[2 * index], sources[2 * index + 1] = column, code
    return np.array(sources, np.int32)
