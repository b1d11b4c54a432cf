"""Find every zero of an analytic function on an interval, or in a rectangle.

The function is vectorised: a call with many points costs about as much as a call with one.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from holofermi.errors import AccuracyError

Function = Callable[[np.ndarray], np.ndarray]

# Each subinterval is interpolated on these nodes.
_NODES = chebyshev.chebpts1(40)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
# A subinterval is resolved when its last Chebyshev coefficients are below this fraction of the
# function's magnitude, in the quarter where that is smallest.
_TRUNCATION_TOLERANCE = 1e-7
# A root of the interpolant within this many half-widths of a subinterval is a candidate zero. In a
# box, zeros closer than this fraction of its diagonal are duplicates.
_PROXIMITY_TOLERANCE = 1e-3
# The limit on bisections. Reaching it indicates a double zero, or a zero on the contour.
_MAX_BISECTION_DEPTH = 30

# Each side of a contour starts with these samples.
_SIDE_FRACTIONS = np.arange(40) / 40
# The maximum change of ln F between adjacent contour points, so that no winding is missed.
_MAX_LOG_STEP = 0.5
# A contour that needs more samples than this passes through a zero.
_MAX_CONTOUR_SAMPLES = 20_000
# The contour moments give usable initial guesses for up to this many zeros.
_MAX_ZEROS_PER_BOX = 4
# A box is split off centre, since a symmetric window has zeros on its axis.
_SPLIT_FRACTION = 0.4631


class ZeroLostError(Exception):
    """The refinement of a zero has left its search region."""


def find_in_interval(
    function: Function, low: float, high: float, depth: int = 0
) -> Iterator[float]:
    """Yield approximate real zeros of Chebyshev interpolants; some may be duplicate or spurious.

    `function` may include a constant factor that differs between calls.
    """
    centre, half_width = (low + high) / 2, (high - low) / 2
    with np.errstate(all="ignore"):
        values = function(centre + half_width * _NODES)
        series = _TO_SERIES @ values
    threshold = _TRUNCATION_TOLERANCE * abs(values).reshape(4, -1).max(1).min()
    if abs(series[-4:]).max() < threshold:
        roots = chebyshev.chebroots(chebyshev.chebtrim(series, threshold))
        yield from (
            centre
            + half_width * roots[abs(roots - roots.real.clip(-1, 1)) < _PROXIMITY_TOLERANCE].real
        )
    elif depth < _MAX_BISECTION_DEPTH:
        yield from find_in_interval(function, low, centre, depth + 1)
        yield from find_in_interval(function, centre, high, depth + 1)
    else:
        raise AccuracyError("The search for zeros does not converge. Is the background smooth?")


class Box(NamedTuple):
    """A rectangle, by its lower left and upper right corners."""

    low: complex
    high: complex

    def contains(self, point: complex, tolerance: float = 0.0) -> bool:
        margins = point - self.low, self.high - point
        return all(min(margin.real, margin.imag) >= -tolerance for margin in margins)

    def split(self) -> tuple[Box, Box]:
        size = self.high - self.low
        span = size.real if size.real > size.imag else 1j * size.imag
        return Box(self.low, self.high - (1 - _SPLIT_FRACTION) * span), Box(
            self.low + _SPLIT_FRACTION * span, self.high
        )


def _sample_contour(log_function: Function, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """Return the midpoints of short steps around `box`, and the change of ln F along each."""
    width = (box.high - box.low).real
    corners = np.array([box.low, box.low + width, box.high, box.high - width])
    points = (
        corners[:, None] + (np.roll(corners, -1) - corners)[:, None] * _SIDE_FRACTIONS
    ).ravel()
    values = log_function(points)
    for _ in range(_MAX_BISECTION_DEPTH):
        midpoints, steps = (points + np.roll(points, -1)) / 2, np.roll(values, -1) - values
        steps.imag = (steps.imag + np.pi) % (2 * np.pi) - np.pi
        # Two zeros near one step change the phase by 2π, which is visible only in adjacent steps.
        steep = abs(steps) > _MAX_LOG_STEP
        unresolved = np.flatnonzero(steep | np.roll(steep, 1) | np.roll(steep, -1))
        if not len(unresolved):
            return midpoints, steps
        if len(points) > _MAX_CONTOUR_SAMPLES:
            break
        points = np.insert(points, unresolved + 1, midpoints[unresolved])
        values = np.insert(values, unresolved + 1, log_function(midpoints[unresolved]))
    raise AccuracyError(
        "A pole lies on the edge of the window. Shift the window's bounds slightly."
    )


def find_in_box[Zero: tuple](
    log_function: Function, polish: Callable[[complex], Zero | None], box: Box, depth: int = 0
) -> list[Zero]:
    """Find as many zeros in `box` as the argument principle counts.

    `log_function` returns ln F on any branch. `polish` refines a guess, and returns a tuple whose
    first item is the zero, or None.
    """
    midpoints, steps = _sample_contour(log_function, box)
    count = round(steps.imag.sum() / (2 * np.pi))
    centre, size = (box.low + box.high) / 2, abs(box.high - box.low)
    if count == 0:
        return []
    if 0 < count <= _MAX_ZEROS_PER_BOX:
        moments = steps @ np.vander((midpoints - centre) / size, 2 * count, increasing=True)
        hankel = moments[np.add.outer(np.arange(count), np.arange(count + 1))]
        guesses = np.linalg.eigvals(np.linalg.lstsq(hankel[:, :-1], hankel[:, 1:])[0])
        located: list[Zero] = []
        for guess in centre + size * guesses:
            zero = polish(guess) if box.contains(guess) else None
            if zero is None or not box.contains(zero[0]):
                break
            if all(abs(zero[0] - other[0]) > _PROXIMITY_TOLERANCE * size for other in located):
                located.append(zero)
        if len(located) == count:
            return located
    if count < 0 or depth == _MAX_BISECTION_DEPTH:
        raise AccuracyError(
            f"The poles near ω = {centre:.6g} cannot be separated, or cannot be located to the "
            "tolerance. Try a larger tolerance, or a window that excludes them."
        )
    return [
        zero for half in box.split() for zero in find_in_box(log_function, polish, half, depth + 1)
    ]
