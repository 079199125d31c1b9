"""Cases of many streams, run through their models in one compiled call."""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Final

import numpy as np

from engine.execution.binding import ColumnBinding
from engine.execution.case_buffer import CASE, CASE_BUFFER
from engine.execution.kernel import CURSOR, run_cases
from engine.execution.model import Model, get_model
from engine.execution.outcome import OUTCOME
from engine.jit import Floats, Integers, Records, get_address

DEFAULT_MAX_OUTCOMES: Final = 8192
_MIN_SORTED_CASES = 128
_EXTRA_COUNT = (CURSOR.names or ()).index("extra_count")
_MAX_OUTCOMES = (CASE_BUFFER.names or ()).index("max_outcomes")
_NO_ORDER = np.zeros(0, np.int64)
_pack_case = struct.Struct("=qqqqqdq").pack_into


@lru_cache(maxsize=256)
def _get_row_format(width: int) -> struct.Struct:
    return struct.Struct(f"={width}d")


class RowBatch:
    """Cases that wait for the engine. Results never depend on where batches are cut.

    Python appends with `add`. Compiled code appends to the `CASE_BUFFER` record at `address`.
    """

    def __init__(self) -> None:
        self._header = np.zeros(1, CASE_BUFFER)
        self._counts = self._header.view(np.int64).data
        """The three counts lead the record, and a memoryview reads them fastest."""
        self._cursor = np.zeros(1, CURSOR)
        self.address, self._cursor_address = get_address(self._header), get_address(self._cursor)
        self._cursor_words = self._cursor.view(np.int64).data
        self._replaced_inputs: dict[int, list[tuple[int, list[str]]]] = {}
        """By model address: its case count at each swap, and its inputs until then."""
        self._retained: list[ColumnBinding] = []
        self._cases, self._values, self._values_address = np.zeros(0, CASE), np.zeros(0), 0
        self._outcomes = self._extra_outcomes = np.zeros(0, OUTCOME)
        self._order, self._position = _NO_ORDER, 0
        self.max_outcomes = DEFAULT_MAX_OUTCOMES
        self.reserve(1, 1)

    def __len__(self) -> int:
        return self._counts[0]

    @property
    def is_full(self) -> bool:
        """Whether it should run before another row is appended."""
        return self.outcome_count >= self.max_outcomes

    @property
    def outcome_count(self) -> int:
        """The number of outcomes that its cases will have at their rows."""
        return self._counts[2]

    @property
    def max_outcomes(self) -> int:
        """The `outcome_count` at which it is full."""
        return self._counts[_MAX_OUTCOMES]

    @max_outcomes.setter
    def max_outcomes(self, count: int) -> None:
        self._counts[_MAX_OUTCOMES] = count

    @property
    def cases(self) -> Records:
        """The `CASE` records, by an outcome's `position`. They are valid as long as it is."""
        return self._cases

    def reserve(self, case_count: int, value_count: int) -> None:
        """Grow the buffers, if needed, to take `case_count` more cases and `value_count` floats."""
        case_count += self._counts[0]
        value_count += self._counts[1]
        if case_count > len(self._cases):
            self._cases = np.resize(self._cases, max(case_count, 2 * len(self._cases)))
            self._header["case_capacity"] = len(self._cases)
            self._header["cases_address"] = get_address(self._cases)
        if value_count > len(self._values):
            self._values = np.resize(self._values, max(value_count, 2 * len(self._values)))
            self._cases["row_address"] += get_address(self._values) - self._values_address
            self._header["value_capacity"] = len(self._values)
            self._header["values_address"] = self._values_address = get_address(self._values)

    def add(
        self,
        binding: ColumnBinding,
        row: Sequence[float],
        time: float,
        flags: int = 0,
        forecast_index: int = 0,
        partition_id: int = 0,
    ) -> None:
        """Append one case. Cases with different `partition_id` values must share no field table."""
        counts, width = self._counts, binding.row_width
        if counts[0] == len(self._cases) or counts[1] + width > len(self._values):
            self.reserve(1, width)
        offset = 8 * counts[1]
        _get_row_format(width).pack_into(self._values, offset, *row)
        case = binding.address, partition_id, self._values_address + offset, flags, forecast_index
        _pack_case(self._cases, counts[0] * CASE.itemsize, *case, time, counts[2])
        counts[0] += 1
        counts[2] += binding.horizon_count
        counts[1] += width
        self._retained.append(binding)

    def add_many(
        self, binding: ColumnBinding, rows: Floats, times: Floats, flags: Integers | int
    ) -> None:
        """Append a case for each of `rows`, with the matching element of `times` and `flags`."""
        counts, width = self._counts, binding.row_width
        self.reserve(len(rows), rows.size)
        self._values[counts[1] :][: rows.size].reshape(len(rows), width)[:] = rows
        cases = self._cases[counts[0] :][: len(rows)]
        cases["binding"], cases["flags"], cases["time"] = binding.address, flags, times
        cases["partition_id"] = cases["forecast_index"] = 0
        cases["row_address"] = self._values_address + 8 * (counts[1] + width * np.arange(len(rows)))
        cases["outcome_index"] = counts[2] + binding.horizon_count * np.arange(len(rows))
        counts[0] += len(rows)
        counts[2] += len(rows) * binding.horizon_count
        counts[1] += rows.size
        self._retained.append(binding)

    def run_until(self, end: int) -> None:
        """Run cases until `end` of them have run. Append no further case before `run`."""
        if not self._position:
            self._prepare_run()
        order_address = get_address(self._order) if len(self._order) else 0
        while self._position < end:
            arguments = self.address, self._cursor_address, order_address, self._position, end
            self._position = run_cases(*arguments)
            if self._cursor_words[1]:
                self._serve_request()
            elif self._position < end:
                self._grow_extra_outcomes()

    def _prepare_run(self) -> None:
        case_count, outcome_count = self._counts[0], self._counts[2]
        if outcome_count > len(self._outcomes):
            self._outcomes = np.zeros(max(outcome_count, 2 * len(self._outcomes)), OUTCOME)
            self._cursor["outcomes_address"] = get_address(self._outcomes)
        self._order = _NO_ORDER
        if case_count >= _MIN_SORTED_CASES:
            # A model that is still in the CPU's cache trains up to three times as fast.
            self._order = self._cases["partition_id"][:case_count].argsort(kind="stable")
        self._cursor_words[_EXTRA_COUNT] = 0
        self._replaced_inputs.clear()

    def run(self) -> Records:
        """Run and remove all cases. Return their outcomes, valid until the next append.

        A case has one `OUTCOME` for each horizon, after any of that horizon between the rows.
        """
        outcome_count = self._counts[2]
        try:
            self.run_until(len(self))
        finally:
            self._position = self._counts[0] = self._counts[1] = self._counts[2] = 0
            self._retained.clear()
        if extra_count := self._cursor_words[_EXTRA_COUNT]:
            return _merge_outcomes(
                self._extra_outcomes[:extra_count], self._outcomes[:outcome_count]
            )
        return self._outcomes[:outcome_count]

    def _grow_extra_outcomes(self) -> None:
        extras = self._extra_outcomes = np.resize(
            self._extra_outcomes, max(2 * len(self._extra_outcomes), 256)
        )
        self._cursor["extra_address"] = get_address(extras)
        self._cursor["extra_capacity"] = len(extras)

    def _serve_request(self) -> None:
        model = get_model(self._cursor_words[1])
        inputs = model.inputs
        serve_request(self._cursor_words)
        if model.inputs is not inputs:
            self._replaced_inputs.setdefault(model.address, []).append((model.case_count, inputs))

    def get_input_names(self, model: Model, case: int) -> list[str]:
        """Return the `inputs` that `model` had at case number `case` of the last `run`."""
        replaced = self._replaced_inputs.get(model.address, ())
        return next((names for end, names in replaced if case < end), model.inputs)


def serve_request(cursor_words: Sequence[int]) -> None:
    """Change a model as the `CURSOR` in `cursor_words` asks, at exactly the case that needs it."""
    address, *size, candidate, slot, spare_slot = cursor_words[1:8]
    if candidate < 0:
        get_model(address).grow(*size)
    else:
        get_model(address).swap_input(candidate, slot, spare_slot)


def _merge_outcomes(between_rows: Records, at_rows: Records) -> Records:
    # As opaque bytes, since numpy copies a structured array one member at a time.
    items = [part.view(f"V{OUTCOME.itemsize}") for part in (between_rows, at_rows)]
    outcomes = np.concatenate(items).view(OUTCOME)
    keys = outcomes["position"].astype(np.int64) << 16 | outcomes["horizon_index"]
    return outcomes.view(items[0].dtype)[keys.argsort(kind="stable")].view(OUTCOME)


def get_owners(outcomes: Records) -> list[Any]:
    """Return the `owner` of the model that produced each of `outcomes`."""
    addresses = outcomes["model"].tolist()
    owners = {address: get_model(address).owner for address in set(addresses)}
    return list(map(owners.__getitem__, addresses))
