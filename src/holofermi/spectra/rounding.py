"""Detect how coarsely a file rounded its coordinates, and restore an evenly spaced axis."""

from typing import NamedTuple

import numpy as np

from holofermi.io.tables import Floats

MAX_DIGITS = 13  # with more digits, rounding is indistinguishable from a unit change's round-off
MAX_SINGLE_DIGITS = 6  # the decimal digits that always survive single precision
ROUND_OFF_ULPS = 8  # in units of the last bit: what parsing, a change of unit and a test each add
# Values of so few digits, such as 0.1, 0.25 and 2, count as exact, unless they are a uniform axis
# rounded.
MAX_TYPED_DIGITS = 2
MIN_AXIS_LENGTH = 5  # fewer distinct values can fit a uniform axis by chance
MAX_AXIS_LENGTH = 10_000  # more distinct values are taken as scattered points, and not restored


class RestoredAxis(NamedTuple):
    """Coordinates, with the full width of the interval in which each may still lie."""

    values: Floats
    rounding: Floats


def infer_rounding(values: Floats) -> Floats:
    """Infer the step of the last saved digit of each value, or 0 if the value is exact.

    The values may have a fixed number of decimals or of significant digits, or single precision.
    Short values that are evenly spaced to the last bit, such as 0.1, 0.2, 0.3, are exact.

    >>> infer_rounding(np.array([0.0123, 0.457, 1.79]))
    array([0.0001, 0.001 , 0.01  ])
    """
    distinct, index = np.unique(values, return_inverse=True)
    return _infer_steps(distinct)[index]


def restore_axis(values: Floats) -> RestoredAxis:
    """Return the axis, uniform in x or ln x, that rounds to `values`; else `values` unchanged.

    >>> restore_axis(np.linspace(0, 1, 7).round(3)).values[1:3]
    array([0.16666667, 0.33333333])
    """
    distinct, index = np.unique(values, return_inverse=True)
    steps = _infer_steps(distinct)
    axis = (_fit_uniform_axis(distinct, steps) if steps.any() else None) or RestoredAxis(
        distinct, steps
    )
    return RestoredAxis(axis.values[index], axis.rounding[index])


def _infer_steps(x: Floats) -> Floats:
    """Infer the rounding step of values that are unique and increasing."""
    with np.errstate(over="ignore"):
        single = x.astype(np.float32)
    is_single = np.array_equal(single, x)
    precision = np.finfo(np.float32).eps if is_single else ROUND_OFF_ULPS * np.finfo(float).eps
    size = np.where(x == 0, np.abs(x[x != 0]).min(initial=1.0), np.abs(x))
    leading = 10 ** np.floor(np.log10(size * (1 + precision)))  # the step of the first digit

    def find_coarsest_step(first_digit: Floats) -> Floats:
        for digits in range(MAX_SINGLE_DIGITS if is_single else MAX_DIGITS):
            step = first_digit / 10**digits
            if (np.abs(np.round(x / step) * step - x) <= precision * np.abs(x)).all():
                return step
        return np.zeros_like(x)

    # Try fixed significant digits, and fixed decimals. The wrong format fits only with a finer
    # step.
    steps = np.maximum(
        find_coarsest_step(leading), find_coarsest_step(np.full_like(x, leading.max()))
    )
    if steps.any():
        decimal = np.round(x / steps) * steps
        short = (steps * 10 ** (MAX_TYPED_DIGITS - 1) >= leading * 0.99).all()
        if _is_uniform(decimal, steps) or (short and _fit_uniform_axis(decimal, steps) is None):
            steps = np.zeros_like(x)
    # Single precision may also have been printed, with more digits than it holds.
    printed = steps.any() and np.array_equal(
        single[:MAX_AXIS_LENGTH].astype(str).astype(float), x[:MAX_AXIS_LENGTH]
    )
    is_dyadic = not (x * 2**10 % 1).any()  # such as 0.125, which any precision holds exactly
    if (is_single and not is_dyadic) or printed:
        return np.maximum(steps, np.spacing(np.abs(single)))
    return steps


def _compute_grid_indices(x: Floats) -> Floats:
    """Return the index of each value on a uniform axis that may have gaps."""
    gaps = np.diff(x)
    return np.cumsum([0.0, *np.maximum(np.round(gaps / np.quantile(gaps, 0.5, method="lower")), 1)])


def _is_uniform(x: Floats, steps: Floats) -> bool:
    """Return whether increasing values are uniformly spaced to within round-off."""
    if x.size < 3:
        return True
    i = _compute_grid_indices(x)
    # Any rounded values lie on the lattice of their last digit, but they leave most of it empty.
    line = x[0] + (x[-1] - x[0]) * i / i[-1]
    return bool(i[-1] < 2 * x.size and (np.abs(line - x) < 1e-3 * steps).all())


def _fit_uniform_axis(x: Floats, steps: Floats) -> RestoredAxis | None:
    """Fit an axis, uniform in x or in ln |x|, that rounds to these increasing values."""
    if not MIN_AXIS_LENGTH <= x.size <= MAX_AXIS_LENGTH:
        return None
    # Most axes start and end at round numbers. So ends whose last saved digit is 0 count as exact.
    exact_ends = not (np.round(x / steps)[[0, -1]] % 10).any()
    if line := _fit_linear_axis(x, x - steps / 2, x + steps / 2, exact_ends):
        return line
    if x[0] > steps[0] / 2 or x[-1] < -steps[-1] / 2:
        sign = int(np.sign(x[0]))
        size, half = np.abs(x[::sign]), steps[::sign] / 2
        if line := _fit_linear_axis(
            np.log(size), np.log(size - half), np.log(size + half), exact_ends
        ):
            size = np.exp(line.values)[::sign]
            return RestoredAxis(sign * size, size * line.rounding[::sign])
    return None


def _fit_linear_axis(x: Floats, low: Floats, high: Floats, exact_ends: bool) -> RestoredAxis | None:
    """Fit an axis first (1 - t) + last t between `low` and `high`; None if it is infeasible."""
    i = _compute_grid_indices(x)
    width = high - low
    # Intervals as wide as the spacing admit a uniform axis whatever the values are.
    if i[-1] >= 2 * x.size or np.median(width) > 0.5 * (x[-1] - x[0]) / i[-1]:
        return None
    weights = np.column_stack([1 - i / i[-1], i / i[-1]])
    through_ends = weights @ x[[0, -1]]
    # In units of the widest interval, with a margin for a value that was rounded from halfway.
    unit = width.max()
    below, above = (low - through_ends) / unit - 1e-6, (high - through_ends) / unit + 1e-6
    if exact_ends and (below <= 0).all() and (above >= 0).all():
        return RestoredAxis(through_ends, np.zeros_like(x))
    if below.max() > 1 or above.min() < -1:
        return None
    from scipy.optimize import linprog

    # The minimum and the maximum shift of each end that keep every value in its interval.
    constraints = np.vstack([weights, -weights]), np.concatenate([above, -below])
    objectives = (1, 0), (-1, 0), (0, 1), (0, -1)
    solutions = [linprog(objective, *constraints, bounds=(None, None)) for objective in objectives]
    if not all(solution.success for solution in solutions):
        return None
    shifts = unit * np.array([solution.x for solution in solutions])
    return RestoredAxis(through_ends + weights @ shifts.mean(0), weights @ np.ptp(shifts, axis=0))
