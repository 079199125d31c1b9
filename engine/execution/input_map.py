"""The names of a model's inputs, and the field that each slot reads."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from engine.jit.pointers import get_address
from engine.limits import MAX_CANDIDATES, MAX_INPUTS
from engine.state.field_table import INPUT_MAP, FieldTable


class InputMap:
    """Shared by a model and its auxiliary models. It owns the `INPUT_MAP` at `address`."""

    __slots__ = ("_indices", "address", "candidates", "field_table", "names")

    def __init__(self, field_table: FieldTable) -> None:
        self.field_table = field_table
        self.names: list[str] = []
        """By slot. A change replaces the list, so a reader may keep one."""
        self.candidates: dict[str, int] = {}
        """The index of every name that was offered as an input, which never changes."""
        self._indices = np.zeros(1, INPUT_MAP).view(np.int32)
        self.address = get_address(self._indices)

    def add_candidates(self, names: Iterable[str], max_count: int = MAX_CANDIDATES) -> None:
        """Add those of `names` that are new, up to `max_count` in all. Each takes a free slot."""
        candidates = self.candidates
        for name in names:
            if name not in candidates and len(candidates) < max_count:
                candidates[name] = len(candidates)
        if len(self.names) < min(len(candidates), MAX_INPUTS):
            self.assign_slots(list(islice(candidates, MAX_INPUTS)))

    def assign_slots(self, names: list[str], source: FieldTable | None = None) -> None:
        """Give the slots to the candidates `names`. A new field starts as it is in `source`."""
        self.field_table.add_fields(names, source)
        self.names, entry_indices = names, self.field_table.indices
        self._indices[: len(names)] = [entry_indices[name] for name in names]
        self._indices[MAX_INPUTS:][: len(names)] = [self.candidates[name] for name in names]

    def restore_names(
        self, names: list[str], candidates: Iterable[str], source: FieldTable | None
    ) -> None:
        """Set the slots' `names` and all `candidates`. See `assign_slots` for `source`."""
        self.candidates = {name: index for index, name in enumerate(candidates)}
        self.assign_slots(names, source)

    def copy_from(self, original: InputMap) -> None:
        """Overwrite this map and its field table with those of `original`."""
        self.field_table.copy_from(original.field_table)
        self.names, self.candidates = original.names, original.candidates.copy()
        self._indices[:] = original._indices
