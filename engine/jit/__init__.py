"""The only package that imports numba or llvmlite. These names are what `streamer` may use."""

lazy from engine.jit.cache import COMPILATION_LISTENERS
lazy from engine.jit.decorators import (
    Floats,
    Integers,
    Record,
    Records,
    define_record,
    jit_entry_point,
    jit_inline,
    jit_kernel,
)
lazy from engine.jit.llvm import bind_external_function
lazy from engine.jit.pointers import get_address, view_array

__all__ = [
    "COMPILATION_LISTENERS",
    "Floats",
    "Integers",
    "Record",
    "Records",
    "bind_external_function",
    "define_record",
    "get_address",
    "jit_entry_point",
    "jit_inline",
    "jit_kernel",
    "view_array",
]
