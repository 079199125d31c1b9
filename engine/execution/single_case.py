"""One case at a time through the batch kernel, with as little Python as possible."""

import struct
from collections.abc import Sequence
from functools import partial
from typing import Final

import numpy as np

from engine.execution.batch import serve_request
from engine.execution.binding import ColumnBinding
from engine.execution.case_buffer import CASE, CASE_BUFFER
from engine.execution.kernel import CURSOR, run_cases
from engine.execution.outcome import OUTCOME
from engine.jit import get_address

type BriefOutcome = tuple[int, float, float, float, float, int]

_BRIEF_FIELDS: Final = (
    *("case", "next_prediction", "next_lower", "next_upper", "next_probability"),
    "events",
)
_unpack_outcome = struct.Struct(
    "".join(
        OUTCOME[name].char if name in _BRIEF_FIELDS else f"{OUTCOME[name].itemsize}x"
        for name in OUTCOME.names or ()
    )
).unpack
_FLAGS_OFFSET: Final = 8 * (CASE.names or ()).index("flags")


class SingleCase:
    """Runs rows through a `binding` whose target is column 0, and whose one horizon is in cases."""

    def __init__(self, binding: ColumnBinding) -> None:
        self.binding = binding
        self._header, self._cursor = np.zeros(1, CASE_BUFFER), np.zeros(1, CURSOR)
        self._outcome = np.zeros(OUTCOME.itemsize, np.uint8).data
        # The row follows the case, so that one call writes both.
        memory = np.zeros(CASE.itemsize + 8 * binding.row_width, np.uint8)
        case, self._memory = memory[: CASE.itemsize].view(CASE), memory.data
        case["binding"], case["row_address"] = binding.address, get_address(memory) + CASE.itemsize
        self._header["cases_address"] = get_address(memory)
        self._header["case_count"] = self._header["outcome_count"] = 1
        self._cursor["outcomes_address"] = get_address(np.asarray(self._outcome))
        self._request = self._cursor.view(np.int64).data
        arguments = get_address(self._header), get_address(self._cursor), 0, 0, 1
        self._run_cases = partial(run_cases, *arguments)
        self._pack_case = struct.Struct(f"=q8xd8x{binding.row_width}d").pack_into

    def run(self, target: float, inputs: Sequence[float], time: float, flags: int) -> BriefOutcome:
        """Run a case of `target` and `inputs` at `time`, with `flags`.

        Return the outcome's case, its next prediction, bounds and probability, and its events.
        """
        self._pack_case(self._memory, _FLAGS_OFFSET, flags, time, target, *inputs)
        while True:
            is_done = self._run_cases()
            if self._request[1]:
                serve_request(self._request)
            if is_done:
                return _unpack_outcome(self._outcome)
