"""Eight single-precision numbers as one value, for loops over rows of weights.

LLVM vectorizes loops for long arrays. On rows of a few dozen numbers, its checks and remainder
loops cost more than the arithmetic, so these rows are padded and vectorized explicitly.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Final

from numba import types
from numba.extending import intrinsic, models, register_model

from engine.jit.llvm import FLOAT32, INT32, FunctionType, VectorType
from engine.jit.numba_internals import emit_call, emit_data_pointer

VECTOR_WIDTH: Final = 8

_IR_VECTOR = VectorType(FLOAT32, VECTOR_WIDTH)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


register_model(_VectorType)(partial(models.PrimitiveModel, be_type=_IR_VECTOR))
_VECTOR = _VectorType()


def _emit_pointer(context: Any, builder: Any, row_type: Any, row: Any, offset: Any) -> Any:
    if (row_type.dtype, row_type.layout) != (types.float32, "C"):
        raise TypeError(f"row must be a contiguous float32 array; got {row_type}")
    data = emit_data_pointer(context, builder, row_type, row)
    return builder.bitcast(builder.gep(data, [offset]), _IR_VECTOR.as_pointer())


def _emit_shuffle(builder: Any, left: Any, right: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(left, right, VectorType(INT32, VECTOR_WIDTH)(lanes))


def _emit_intrinsic(builder: Any, name: str, *vectors: Any) -> Any:
    function_type = FunctionType(_IR_VECTOR, [_IR_VECTOR] * len(vectors))
    return emit_call(builder, f"llvm.{name}.v{VECTOR_WIDTH}f32", function_type, vectors)


def _make_signature(result_type: Any, argument_types: Any, emit: Callable[..., Any]) -> Any:
    """Return what `intrinsic` expects, for `emit`, which takes the builder and the arguments."""
    return result_type(*argument_types), lambda _, builder, __, arguments: emit(builder, *arguments)


def _load_vector(_: Any, row: Any, offset: Any) -> Any:
    """`row[offset : offset + VECTOR_WIDTH]`, with no bounds check."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_emit_pointer(context, builder, row, *arguments), align=4)

    return _VECTOR(row, types.intp), emit_code


def _store_vector(_: Any, row: Any, offset: Any, vector: Any) -> Any:
    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _emit_pointer(context, builder, row, *arguments[:2]), align=4)

    return types.void(row, types.intp, _VECTOR), emit_code


def _broadcast_scalar(_: Any, number: Any) -> Any:
    def emit_code(builder: Any, number: Any) -> Any:
        first = builder.insert_element(_IR_VECTOR(None), number, INT32(0))
        return _emit_shuffle(builder, first, first, [0] * VECTOR_WIDTH)

    return _make_signature(_VECTOR, [types.float32], emit_code)


def _multiply_add(_: Any, total: Any, left: Any, right: Any) -> Any:
    """`total + left * right`, fused if the CPU can."""

    def emit_code(builder: Any, total: Any, left: Any, right: Any) -> Any:
        return _emit_intrinsic(builder, "fmuladd", left, right, total)

    return _make_signature(_VECTOR, [_VECTOR] * 3, emit_code)


def _reduce_sum(_: Any, vector: Any) -> Any:
    def emit_code(builder: Any, vector: Any) -> Any:
        for distance in (4, 2, 1):
            lanes = [lane ^ distance for lane in range(VECTOR_WIDTH)]
            vector = builder.fadd(vector, _emit_shuffle(builder, vector, vector, lanes))
        return builder.extract_element(vector, INT32(0))

    return _make_signature(types.float32, [_VECTOR], emit_code)


def _reduce_sums(_: Any, vectors: Any) -> Any:
    """The `reduce_sum` of each of a tuple of eight `vectors`, with the same rounding."""

    def emit_code(builder: Any, packed: Any) -> Any:
        parts = [builder.extract_value(packed, index) for index in range(VECTOR_WIDTH)]
        # Each round adds the lanes `distance` apart, and packs two vectors' sums into one.
        for distance in (4, 2, 1):
            low = [i - distance + VECTOR_WIDTH if i & distance else i for i in range(VECTOR_WIDTH)]
            high = [lane + distance for lane in low]
            parts = [
                builder.fadd(*(_emit_shuffle(builder, left, right, lanes) for lanes in (low, high)))
                for left, right in zip(parts[:distance], parts[distance:], strict=True)
            ]
        return parts[0]

    return _make_signature(_VECTOR, [types.UniTuple(_VECTOR, VECTOR_WIDTH)], emit_code)


load_vector: Any = intrinsic(_load_vector)
store_vector: Any = intrinsic(_store_vector)
broadcast_scalar: Any = intrinsic(_broadcast_scalar)
multiply_add: Any = intrinsic(_multiply_add)
reduce_sum: Any = intrinsic(_reduce_sum)
reduce_sums: Any = intrinsic(_reduce_sums)
