"""exp and log as polynomials. Unlike calls of the C library, they let a loop vectorise.

Their relative errors are a few units of rounding, times the magnitude of the argument for exp.
"""

import math

import numpy as np

from sepset.runtime.jit import kernel

MIN_EXPONENT = -690.0  # its exponential is about 1e-300

_LOG_2, _LOG2_E = math.log(2.0), math.log2(math.e)
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_COEFFICIENTS = np.array([1 / math.factorial(power) for power in range(12, -1, -1)])
_ATANH_COEFFICIENTS = np.array([1 / power for power in range(19, 0, -2)])


@kernel(inline=True)
def clamp_exponent(exponent: float) -> float:
    """Return at least MIN_EXPONENT. So does NaN, which is the logarithm of 0 / 0."""
    return exponent if exponent > MIN_EXPONENT else MIN_EXPONENT


@kernel(inline=True, reorders_sums=True)
def compute_exp(exponent: float) -> float:
    """Return the exponential of `clamp_exponent(exponent)`, which must be below 700."""
    binary_exponent = clamp_exponent(exponent) * _LOG2_E
    rounded = np.floor(binary_exponent + 0.5)
    remainder, total = (binary_exponent - rounded) * _LOG_2, 0.0
    for index in range(13):
        total = total * remainder + _EXP_COEFFICIENTS[index]
    bits = (np.int64(np.int32(rounded)) + _EXPONENT_BIAS) << _MANTISSA_BITS
    return float(total * np.int64(bits).view(np.float64))


@kernel(inline=True, reorders_sums=True)
def compute_log(value: float) -> float:
    """Return the logarithm of a positive, normal and finite `value`."""
    bits = np.float64(value).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = np.int64(bits - (exponent << _MANTISSA_BITS)).view(np.float64)
    ratio, total = (mantissa - 1.0) / (mantissa + 1.0), 0.0
    for index in range(10):
        total = total * (ratio * ratio) + _ATANH_COEFFICIENTS[index]
    return float(2.0 * ratio * total + np.int32(exponent) * _LOG_2)
