"""Base-2 logarithms of vectors, which are exact at powers of two and finite at 0."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload
from numpy.polynomial import Chebyshev, Polynomial

from glcmnet.kernels.cpu.compiling import inlined
from glcmnet.kernels.cpu.lanes import Lanes, convert, fma, reinterpret

_LOW = np.sqrt(0.5)
"""A number is split into a power of two and a factor from this to twice this."""


def _series(dtype: str, degree: int) -> Callable[[Lanes], Lanes]:
    fit = Chebyshev.interpolate(lambda x: np.log1p(x) / (x * np.log(2)), degree, [_LOW - 1, 2 * _LOW - 1])
    highest, *rest = fit.convert(kind=Polynomial).coef[::-1].astype(dtype)
    coefficients, mantissa_bits = tuple(rest), np.finfo(dtype).nmant
    low_bits, exponent_mask = int(_LOW.astype(dtype).view(dtype.replace("float", "int"))), -1 << mantissa_bits

    def logarithm(values: Lanes) -> Lanes:
        bits = reinterpret(values)
        exponent = (bits - low_bits) & exponent_mask
        x = reinterpret(bits - exponent) - 1
        series = fma(x, highest, coefficients[0])
        for k in range(1, len(coefficients)):
            series = fma(series, x, coefficients[k])
        return fma(series, x, convert(exponent >> mantissa_bits, values))

    return logarithm


def log2(values: Lanes) -> Lanes:
    """Return logarithms that are as fine as their type. For compiled code."""
    raise TypeError("log2 takes vectors, which exist in compiled code only")


@overload(log2, jit_options={"forceinline": True}, strict=False)
def _log2(values: Any) -> Callable[[Lanes], Lanes]:
    return _series(values.dtype.name, {32: 7, 64: 19}[values.dtype.bitwidth])


quick_log2 = inlined(_series("float32", 5))
"""Of float32, to 5e-6. That is enough for a mean of logarithms, but not for a difference of large sums of them."""
