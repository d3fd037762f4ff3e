"""Tells a wrong number from the noise of arithmetic and from a rounding."""

import math
import struct
from decimal import Decimal


def compare_numbers(native: float, twin: float, scale: float) -> str | None:
    """Return None if two numbers agree, `unparsed` if they may, and else `wrong_value`.

    `scale` is the size of the largest number in the same vector.
    """
    if native == twin or (native != native and twin != twin):
        return None
    is_whole = isinstance(native, int) and (isinstance(twin, int) or abs(native) > 1e6)
    if is_whole or not all(abs(number) < 1e300 for number in (native, twin, scale)):
        return "wrong_value"
    error = abs(native - twin)
    if error <= min(1e-9 * abs(native), max(1e-3, 1e-14 * abs(native))):
        return None
    if not (native and twin) and error < 1e-12:
        return None
    if _decimals(native) >= 5 and _is_single_precision(native):
        # Such numbers keep seven digits, and lose some of those in a few sums.
        if error <= 1e-6 * abs(scale):
            return None
        if error <= 1e-4 * abs(scale):
            return "unparsed"
    coarse, fine = sorted((_decimals(native), _decimals(twin)))
    unit = 10.0**-coarse
    is_rounded = 0 < coarse < fine and error <= (unit if coarse > 2 else unit * 0.500001)
    return "unparsed" if is_rounded else "wrong_value"


def _decimals(number: float) -> int:
    """How many decimals a number has, apart from the noise in its last digits."""
    return max(0, -int(Decimal(f"{number:.13g}").as_tuple().exponent))


def _is_single_precision(number: float) -> bool:
    """Return whether a number is a float32, written in full or to nine digits at most."""
    if abs(number) > 1e38:
        return False
    (single,) = struct.unpack("f", struct.pack("f", number))
    return single == number or math.isclose(float(f"{number:.9g}"), number, rel_tol=1e-15)
