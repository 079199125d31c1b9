"""How the engine's functions are compiled, and the types that they share."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from engine.jit.linking import EntryPoint, Kernel
from engine.jit.numba_internals import enable_caching

type Record = Any
"""One element of a structured array. Compiled code gets it by pointer and names its fields."""
type Records = Any
type Floats = NDArray[np.floating[Any]]
type Integers = NDArray[np.integer[Any]]


# Without reference counting an array costs nothing to pass or slice, and none can be allocated.
# numpy's error model avoids a check on every division.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def jit_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`, which works in place, on state that its caller owns."""
    return cast(Function, Kernel(function, **_OPTIONS))


def jit_leaf[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_kernel`, for a short `function` whose call would cost as much as its body."""
    return cast(Function, Kernel(function, forceinline=True, **_OPTIONS))


def jit_vectorized[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_kernel`, for a `function` whose sums may be reordered. NaNs stay NaNs."""
    return cast(Function, Kernel(function, fastmath={"reassoc", "contract"}, **_OPTIONS))


def jit_hot_loop[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_kernel`, but never inlined, so that its loop has every register. It fuses sums."""
    return cast(Function, Kernel(function, may_inline=False, fastmath={"contract"}, **_OPTIONS))


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_kernel`, for a `function` that returns an array view, which needs inlining."""
    return cast(Function, Kernel(function, inline="always", **_OPTIONS))


def jit_entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jit_kernel`, for a `function` that Python calls. Its machine code is cached on disk."""
    dispatcher = EntryPoint(function, nogil=True, **_OPTIONS)
    enable_caching(dispatcher)
    return cast(Function, dispatcher)


def define_record(**fields: Any) -> np.dtype[np.void]:
    """Return an aligned dtype of `fields`, as in `define_record(count="i8", lags=("f8", 8))`."""
    return np.dtype(list(fields.items()), align=True)
