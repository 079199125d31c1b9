"""The state of each field, kept once for all the models of a stream."""

from collections.abc import Collection, Iterable
from typing import Final

import numpy as np
from numpy.typing import NDArray

from engine.features.differencing import DEVIATION, SERIES
from engine.jit.decorators import Records, define_record
from engine.jit.pointers import get_address
from engine.limits import MAX_INPUTS
from engine.monitoring.input_drift import INPUT_DRIFT

FIELD: Final = define_record(
    value="f8", is_category="?", series=SERIES, deviation=DEVIATION, drift=INPUT_DRIFT
)
"""The part of an input's state that depends on the field's values and not on a model."""

ENTRY: Final = define_record(
    field=FIELD,
    # These two matter only within a row, so they are not saved.
    row_number="i8",  # of the last row that advanced the field
    was_drifted="?",  # before that row
)
TABLE_HEADER: Final = define_record(entries_address="i8", entry_count="i8", row_number="i8")

INPUT_MAP: Final = define_record(
    entry_indices=("i4", MAX_INPUTS),  # by slot
    candidate_indices=("i4", MAX_INPUTS),
)
"""What each slot of a model reads. It is derived from names, so no saved index is trusted."""


class FieldTable:
    """Named `FIELD` records. Compiled code reads them through the `TABLE_HEADER` at `address`."""

    __slots__ = ("_entries", "_header", "address", "indices")

    def __init__(self) -> None:
        self.indices: dict[str, int] = {}
        self._header = np.zeros(TABLE_HEADER.itemsize // 8, np.int64)
        self.address = get_address(self._header)
        # Bytes, since numpy copies a structured array one member at a time.
        self._entries = np.zeros((0, ENTRY.itemsize), np.uint8)

    def add_fields(self, names: Iterable[str], source: FieldTable | None = None) -> None:
        """Add those of `names` that are new, with their state in `source` if it has any."""
        if not (new_names := [name for name in names if name not in self.indices]):
            return
        states = np.zeros((len(new_names), FIELD.itemsize), np.uint8)
        if source is not None:
            is_known = [name in source.indices for name in new_names]
            states[is_known] = source.get_states([n for n in new_names if n in source.indices])
        self.append_states(new_names, states)

    def append_states(self, names: Collection[str], states: NDArray[np.uint8]) -> None:
        """Append the new, distinct `names`, each with a row of `states`: the bytes of a `FIELD`."""
        start = len(self._entries)
        entries = np.zeros((start + len(names), ENTRY.itemsize), np.uint8)
        entries[:start], entries[start:, : FIELD.itemsize] = self._entries, states
        self.indices.update(zip(names, range(start, len(entries)), strict=True))
        self._set_entries(entries)

    def get_states(self, names: Iterable[str]) -> NDArray[np.uint8]:
        """Return a copy of the `FIELD` of each of `names`, as a row of bytes."""
        return self._entries[[self.indices[name] for name in names], : FIELD.itemsize]

    def get_fields(self) -> Records:
        """Return a view of all fields, in the order of `indices`, valid until one is added."""
        return self._entries.view(ENTRY)["field"][:, 0]

    def copy_from(self, original: FieldTable) -> None:
        """Overwrite this table with `original`."""
        self.indices, self._header[2] = original.indices.copy(), original._header[2]
        if len(self._entries) == len(original._entries):
            self._entries[:] = original._entries
        else:
            self._set_entries(original._entries.copy())

    def _set_entries(self, entries: NDArray[np.uint8]) -> None:
        self._entries = entries
        self._header[:2] = get_address(entries), len(entries)
