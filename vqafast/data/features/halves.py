"""Rounds float32 to float16 exactly as NumPy does, several times faster on an image's features."""

import numpy as np
from numpy.typing import NDArray

_MAGNITUDE, _EXPONENT, _SIGN = 0x7FFF_FFFF, 0x7F80_0000, 0x8000_0000
# As float32: 2^-14, the least normal float16; 2^-25 and 65,520, which round to 0 and to infinity.
_LEAST_NORMAL, _ROUNDS_TO_ZERO, _OVERFLOW = 0x3880_0000, 0x3300_0000, 0x477F_F000
_DROPPED_BITS = 13
_FEW_VALUES = 4096


def as_halves(values: NDArray[np.floating]) -> NDArray[np.float16] | None:
    """None if a value is not finite in float16, or if all are zero."""
    if values.dtype != np.float32:
        with np.errstate(over="ignore"):
            values = values.astype(np.float32)
    bits = np.ascontiguousarray(values).view(np.uint32)
    magnitude = bits & _MAGNITUDE
    if not _ROUNDS_TO_ZERO < magnitude.max(initial=0) < _OVERFLOW:
        return None
    if values.size <= _FEW_VALUES:
        return values.astype(np.float16, order="C")
    # NumPy's own cast goes a value at a time. Adding 2^13 times a value's power of two has the
    # processor round it to float16's precision, and leaves its significand in the low bits.
    power = np.maximum(magnitude & _EXPONENT, _LEAST_NORMAL)
    offset = power + (_DROPPED_BITS << 23)
    rounded = (magnitude.view(np.float32) + offset.view(np.float32)).view(np.uint32)
    rounded -= offset
    power -= _LEAST_NORMAL
    rounded += power >> _DROPPED_BITS
    if bits.max() >= _SIGN:
        rounded |= (bits & _SIGN) >> 16
    return rounded.astype(np.uint16).view(np.float16)
