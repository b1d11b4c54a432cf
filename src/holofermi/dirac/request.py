"""Validation of the solver's arguments. It does not import JAX, so that commands fail early."""

import math
from typing import Literal

from holofermi.errors import InputError

Component = Literal["22", "11", "trace"]
Quantisation = Literal["standard", "alternative"]

DEFAULT_TOLERANCE = 1e-8
MIN_TOLERANCE = 1e-12
# This takes about a minute and 5 GB; a larger request is probably a broadcasting mistake.
MAX_POINT_COUNT = 25_000_000
# Above about this order, the roots of the polynomial in k are too ill-conditioned.
MAX_ORDER_COUNT = 12


def check_tolerance(tolerance: float) -> None:
    if not MIN_TOLERANCE <= tolerance < 1:
        raise InputError(
            f"`tolerance` is {tolerance:g}, but it must be at least {MIN_TOLERANCE:g} and below 1."
        )


def check_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_POINT_COUNT:
        size = " × ".join(map(str, shape))
        raise InputError(
            f"{size} points were requested; the limit is {MAX_POINT_COUNT:,} per call."
        )


def check_orders(orders: int) -> None:
    if orders not in range(1, MAX_ORDER_COUNT + 1):
        raise InputError(
            f"`orders` is {orders!r}; it must be an integer from 1 to {MAX_ORDER_COUNT}."
        )


def check_window(real: tuple[float, float], imag: tuple[float, float]) -> tuple[complex, complex]:
    """Validate a window of complex ω, and return its lower left and upper right corners."""
    try:
        (left, right), (bottom, top) = (sorted(map(float, limits)) for limits in (real, imag))
    except TypeError, ValueError:
        raise InputError(
            "`real` and `imag` must each be a pair of bounds, on Re ω and Im ω, but they are "
            f"{real!r} and {imag!r}."
        ) from None
    if not (0 < right - left < math.inf and 0 < top - bottom < math.inf):
        raise InputError(
            f"`real` and `imag` must each have two different, finite bounds, but they are {real!r} "
            f"and {imag!r}."
        )
    if bottom >= 0:
        raise InputError(
            f"The lower bound of `imag` is {bottom:g}, but it must be negative: the poles of a "
            "retarded function have Im ω < 0."
        )
    return complex(left, bottom), complex(right, top)
