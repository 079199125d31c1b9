"""Arrays by address. The caller must keep an array alive while its address is in use."""

from ctypes import c_size_t
from typing import Any

from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from engine.jit.numba_internals import emit_array, emit_stack_memory

_DATA_OFFSET = object.__basicsize__
"""In numpy's C interface, the pointer to the data is the first member after the object's header."""


def get_address(array: NDArray[Any]) -> int:
    """Return the address of the first element of `array`, ten times as fast as `ctypes.data`."""
    return c_size_t.from_address(id(array) + _DATA_OFFSET).value


def _view_array(_: Any, address: Any, length: Any, dtype: Any) -> Any:
    """`numba.carray` for an integer `address`, which also works without reference counting."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return emit_array(context, builder, array_type, arguments[0], arguments[1:2])

    return array_type(types.int64, types.int64, dtype), emit_code


view_array: Any = intrinsic(_view_array)


def _allocate_scratch(_: Any, length: Any, dtype: Any) -> Any:
    """An uninitialized array of a constant `length` on the stack, until the caller returns."""
    if not isinstance(length, types.IntegerLiteral):
        return None
    array_type = types.Array(dtype.dtype, 1, "C")

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = emit_stack_memory(context, builder, dtype.dtype, length.literal_value)
        return emit_array(context, builder, array_type, address, arguments[:1])

    return array_type(length, dtype), emit_code


allocate_scratch: Any = intrinsic(prefer_literal=True)(_allocate_scratch)
