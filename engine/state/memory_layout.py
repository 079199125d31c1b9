"""The offset of each of a model's arrays in its single block of memory."""

from functools import lru_cache
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.jit.pointers import get_address
from engine.models.config import ModelConfig
from engine.state.allocation import allocate_arrays
from engine.state.schema import ARRAY_SPECS, Arrays

Size = tuple[int, int, int]
"""The numbers of candidate inputs, of outputs and of pending forecasts."""
Block = NDArray[np.uint8]

ALIGNMENT: Final = 64


class ArraySpan(NamedTuple):
    """The byte range of one array in a block."""

    start: int
    end: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class MemoryLayout:
    """Shared by all models of one `config` and `size`, so that a new one costs a single copy."""

    def __init__(self, config: ModelConfig, size: Size) -> None:
        self.config, self.size = config, size
        self.spans: dict[str, ArraySpan] = {}
        blank = bytearray()
        arrays = allocate_arrays(config, *size)
        for name in ARRAY_SPECS:
            array, start = arrays[name], len(blank)
            self.spans[name] = ArraySpan(start, start + array.nbytes, array.dtype, array.shape)
            blank += array.reshape(-1).view(np.uint8).data
            blank += bytes(-len(blank) % ALIGNMENT)
        self.blank = np.frombuffer(blank, np.uint8)
        """The block of an untrained model."""
        self.array_table = np.array(
            [(span.start, span.shape[0], span.shape[-1]) for span in self.spans.values()]
        ).ravel()

    def allocate_block(self, is_initialized: bool = True) -> Block:
        """Return an aligned block, which is a copy of `blank` if `is_initialized`."""
        buffer = np.empty(len(self.blank) + ALIGNMENT, np.uint8)
        start = -get_address(buffer) % ALIGNMENT
        block = buffer[start : start + len(self.blank)]
        if is_initialized:
            block[:] = self.blank
        return block

    def get_array(self, block: Block, name: str) -> NDArray[Any]:
        """Return a view of the array `name` in `block`."""
        span = self.spans[name]
        return np.ndarray(span.shape, span.dtype, block, span.start)

    def get_arrays(self, block: Block) -> Arrays:
        """Return a view of each array in `block`."""
        return {name: self.get_array(block, name) for name in self.spans}


get_memory_layout = lru_cache(maxsize=1024)(MemoryLayout)
