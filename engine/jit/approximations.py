"""The exponential and the logarithm to about eight digits, in a quarter of the C library's time."""

import math
from typing import Final

import numpy as np

from engine.jit.decorators import jit_leaf

_LOG_2: Final = math.log(2.0)
_MANTISSA_BITS: Final = 52
_SQRT_HALF_BITS: Final = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ROUNDING_OFFSET: Final = 1.5 * 2.0**_MANTISSA_BITS
"""Adding it rounds to an integer, which is left in the low bits."""


@jit_leaf
def approximate_exp(x: float) -> float:
    """Return e to the power of `x`, which must be within 700 of 0, or NaN."""
    shifted = x * (1 / _LOG_2) + _ROUNDING_OFFSET
    r = x - (shifted - _ROUNDING_OFFSET) * _LOG_2
    square = r * r
    low = 1 + r + square * (1 / 2 + r * (1 / 6))
    high = 1 / 24 + r * (1 / 120) + square * (1 / 720 + r * (1 / 5040))
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << _MANTISSA_BITS)
    return float((low + square * square * high) * power.view(np.float64))


@jit_leaf
def approximate_log(x: float) -> float:
    """Return the natural logarithm of `x`, which must be positive, finite and not subnormal."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    square = s * s
    series = 2 + square * (2 / 3) + square * square * (2 / 5 + square * (2 / 7 + square * (2 / 9)))
    return float(exponent * _LOG_2 + s * series)
