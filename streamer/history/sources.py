"""The table by which compiled code finds the series of a stream or a model in memory."""

from collections.abc import Sequence
from typing import Any
from weakref import KeyedRef

import numpy as np
from numpy.typing import NDArray

from engine.jit import Record, get_address
from streamer.history.capture import SOURCE, find_slot

_MIN_SLOTS = 64


class SourceTable:
    def __init__(self) -> None:
        self._slots = np.zeros(_MIN_SLOTS, SOURCE)
        self._used_count = 0
        self._retained: dict[int, tuple[KeyedRef[int, Any], NDArray[np.int64]]] = {}
        self._freed: list[KeyedRef[int, Any]] = []

    def __len__(self) -> int:
        return len(self._retained)

    def get_slots(self) -> NDArray[np.void]:
        """Return the `SOURCE` records, less those of freed owners, whose addresses are reused."""
        while self._freed:
            del self._retained[address := self._freed.pop().key]
            self._slots["is_registered"][find_slot(self._slots, address)] = False
        return self._slots

    def get_source(self, address: int) -> Record | None:
        """Return the `SOURCE` of `address`, if it is registered."""
        slots = self.get_slots()
        return slots[find_slot(slots, address)] if address in self._retained else None

    def get_columns(self, address: int) -> list[int]:
        """Return the `columns` with which `address` was registered."""
        return self._retained[address][1].tolist()  # type: ignore[no-any-return]

    def add_source(self, owner: object, address: int, columns: Sequence[int] = ()) -> Record:
        """Return the `SOURCE` of `address` with `columns`, registered until `owner` is freed."""
        self.get_slots()
        if 2 * self._used_count >= len(self._slots):
            self._rebuild_slots()
        source, array = self._slots[find_slot(self._slots, address)], np.array(columns, np.int64)
        self._used_count += not source["address"]
        source["address"], source["is_registered"] = address, True
        source["columns"] = get_address(array), len(array)
        self._retained[address] = KeyedRef(owner, self._freed.append, address), array
        return source

    def _rebuild_slots(self) -> None:
        sources = self._slots[self._slots["is_registered"]]
        self._slots = np.zeros(max(_MIN_SLOTS, 1 << (3 * len(sources)).bit_length()), SOURCE)
        self._used_count = len(sources)
        for address, source in zip(sources["address"].tolist(), sources, strict=True):
            self._slots[find_slot(self._slots, address)] = source
