"""The only module that imports llvmlite: types of LLVM's IR, and C functions as symbols."""

from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

INT32: Any = ir.IntType(32)
INT64: Any = ir.IntType(64)
FLOAT32: Any = ir.FloatType()
VectorType: Any = ir.VectorType
FunctionType: Any = ir.FunctionType


def bind_external_function(
    name: str, address: int, return_type: DTypeLike, *argument_types: DTypeLike
) -> Any:
    """Return the C function at `address` as a callable for compiled code.

    `return_type` and `argument_types` are numpy dtypes. Machine code refers to the function by
    `name`, so cached code stays valid when `address` differs in the next process.
    """
    llvmlite.binding.add_symbol(name, address)
    result, *arguments = (numba.from_dtype(np.dtype(t)) for t in (return_type, *argument_types))
    return numba.types.ExternalFunction(name, result(*arguments))
