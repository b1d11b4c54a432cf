"""Interpolate an analytic function of two real variables from its values at Chebyshev nodes.

The last coefficients of the series bound its error. Where that bound is too large relative to the
function, the degree is raised or the points are bisected, for as long as that costs less than
solving them directly. The points that remain are returned to the caller.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from holofermi.radial.refinement import SAFETY_FACTOR
from holofermi.radial.tiles import GridTile, Tile, build_tile

# `solve(x, y, subset)` returns the function's rows at flat arrays of points, and the change at
# `points[subset]` on a finer mesh, or None for that. It returns None on failure.
type NodeSolver = Callable[
    [np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray | None] | None
]

# Fewer points than this are solved directly.
MIN_POINT_COUNT = 256
# The initial budget of nodes is this fraction of the points, plus the nodes of a typical tile. That
# bounds the cost of a failure, since only an interpolated point adds to the budget.
_BUDGET_FRACTION = 0.2
_TYPICAL_NODE_COUNT = 600
# Above this degree, bisecting the points is cheaper than raising it.
_MAX_DEGREE = 128
# A truncation error below this fraction of the function's maximum may be round-off.
_NOISE_LEVEL = 1e-13
# The positions in a tile of the points that are also solved directly, as a check of the error
# bound. They are a low-discrepancy sequence.
_SPOT_FRACTIONS = np.outer([0.7548776662, 0.5698402910], np.arange(1, 9)) % 1


class Variable(NamedTuple):
    """What is known about the function's dependence on one variable. It affects only the cost.

    The series is in asinh((x - centre)/scale), so a range of many scales needs few terms. It
    interpolates the function times a weight that cancels the poles at centre ± i `pole_distance`.
    """

    centre: float = 0.0
    scale: float = math.inf  # the other singularities lie at centre ± i × (at least this)
    growth_rate: float = 0.0  # the typical |d ln F/dx|
    has_cut: bool = False  # whether the two sides of `centre` are different analytic functions
    pole_distance: float = 0.0  # 0 if there is no such pole

    def compute_coordinate(self, values: np.ndarray) -> np.ndarray:
        offset = values - self.centre
        return np.arcsinh(offset / self.scale) if self.scale < math.inf else offset

    def compute_weight(self, values: np.ndarray) -> np.ndarray:
        if not self.pole_distance:
            return np.ones(len(values))
        square = ((values - self.centre) / self.scale) ** 2
        return (square + (self.pole_distance / self.scale) ** 2) / (square + 1)


class _Axis(NamedTuple):
    """The Chebyshev-Lobatto nodes of one variable, between the coordinates `low` and `high`."""

    variable: Variable
    low: float
    high: float
    degree: int  # even, so that every second node is a node of half the degree

    @classmethod
    def from_bounds(cls, variable: Variable, bounds: np.ndarray, accuracy: float) -> _Axis:
        """Return an axis that spans `bounds`, with a degree that should reach `accuracy`."""
        low, high = variable.compute_coordinate(bounds).tolist()
        if low == high:
            return cls(variable, low, high, 0)
        degree = 2.0
        if variable.scale < math.inf:
            # The series converges within |Im coordinate| < π/2. The constants are empirical.
            degree = -0.7 * math.log(accuracy) / math.asinh(math.pi / (high - low))
            degree += 8 if low < 0 < high else 5
        # exp(growth × t) has coefficients of about (growth/2)^n/n!, and falls to exp(-growth).
        growth = variable.growth_rate * float(bounds[1] - bounds[0]) / 2
        while growth and degree <= _MAX_DEGREE:
            if degree * math.log(growth / 2) - math.lgamma(degree + 1) + growth < math.log(
                accuracy
            ):
                break
            degree += 1
        return cls(variable, low, high, 2 * max(math.ceil(degree / 2), 2))

    def compute_values(self, t: np.ndarray) -> np.ndarray:
        """Return the variable at the series' arguments `t`, from -1 to 1."""
        centre, scale, *_ = self.variable
        coordinate = (self.high + self.low) / 2 + (self.high - self.low) / 2 * t
        return centre + (scale * np.sinh(coordinate) if scale < math.inf else coordinate)

    def compute_basis(self, values: np.ndarray) -> np.ndarray:
        """Return the Chebyshev polynomials over the weight, by T_(n+j) = 2 T_n T_j - T_(n-j)."""
        basis = np.ones((self.degree + 1, len(values)))
        if self.degree:
            coordinate = self.variable.compute_coordinate(values)
            basis[1] = (2 * coordinate - (self.high + self.low)) / (self.high - self.low)
        n = 1
        while (count := min(n, self.degree - n)) > 0:
            higher = np.multiply(2 * basis[n], basis[1 : count + 1], basis[n + 1 : n + count + 1])
            higher -= basis[n - count : n][::-1]
            n += count
        if self.variable.pole_distance:
            basis *= 1 / self.variable.compute_weight(values)
        return basis


@functools.cache
def _build_transform(degree: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the Lobatto nodes, and the matrix from values at them to Chebyshev coefficients."""
    if not degree:
        return np.zeros(1), np.ones((1, 1))
    index = np.arange(degree + 1)
    cosines = np.cos(np.pi * (np.outer(index, index) % (2 * degree)) / degree)
    weights = np.where(index % degree, 1.0, 0.5)
    return cosines[1], 2 / degree * np.outer(weights, weights) * cosines


def _fit_series(values: np.ndarray) -> np.ndarray:
    """Return the coefficients of `values`, of shape (rows, x nodes, y nodes)."""
    x_transform, y_transform = (_build_transform(count - 1)[1] for count in values.shape[1:])
    return x_transform @ values @ y_transform.T


def _estimate_tail(terms: np.ndarray) -> list[float]:
    """Return the error of each row of a series, from the magnitudes of its coefficients.

    Aliasing doubles the sum of the omitted terms, which is extrapolated from the last two pairs.
    If those do not decay, as many terms again as the series has are taken to be omitted.
    """
    tails = []
    for row in terms.tolist():
        last, previous = sum(row[1:][-2:]), sum(row[-4:-2])
        decay = last / previous if last < previous else 1.0
        factor = min(max(4 * decay / (1 - decay + 1e-9), 0.2), len(row))
        tails.append(factor * last + 1e-15 * sum(row))
    return tails


class _Fit(NamedTuple):
    """A series on one tile."""

    axes: list[_Axis]
    series: list[np.ndarray]  # the function, its truncation error, and any error of the mesh
    tails: np.ndarray  # the truncation error in each variable, (2, checked rows)
    magnitudes: np.ndarray  # of the checked rows at the nodes
    spot_values: np.ndarray


class _Interpolator:
    """Fills `values` and `is_accurate`, tile by tile."""

    def __init__(
        self,
        solve: NodeSolver,
        variables: tuple[Variable, Variable],
        tolerance: float,
        checked_rows: slice,
        shape: tuple[int, ...],
    ) -> None:
        self._solve, self._variables = solve, variables
        self._tolerance, self._checked_rows = tolerance, checked_rows
        self._budget = _BUDGET_FRACTION * math.prod(shape) + _TYPICAL_NODE_COUNT
        self.values: np.ndarray | None = None
        self.is_accurate = np.zeros(shape, bool)

    def _fit_nodes(self, tile: Tile, axes: list[_Axis]) -> _Fit | None:
        x, y = (axis.compute_values(_build_transform(axis.degree)[0]) for axis in axes)
        node_count = len(x) * len(y)
        subset = np.arange(node_count).reshape(len(x), len(y))[::2, ::2]
        _, x_spots, y_spots = tile.select_points(_SPOT_FRACTIONS)
        solution = self._solve(
            np.concatenate([x.repeat(len(y)), x_spots]),
            np.concatenate([*[y] * len(x), y_spots]),
            subset.ravel(),
        )
        if solution is None or not np.isfinite(solution[0]).all():
            return None
        values, correction = solution
        weight = self._variables[0].compute_weight(x)[:, None] * self._variables[1].compute_weight(
            y
        )
        node_values = values[:, :node_count].reshape(-1, len(x), len(y)) * weight
        series = [_fit_series(node_values)]
        terms = abs(series[0][self._checked_rows])
        tails = np.array([_estimate_tail(terms.sum(axis)) for axis in (2, 1)])
        series.append(tails.sum(0)[:, None, None])
        if correction is not None:
            terms = _fit_series(correction.reshape(-1, *subset.shape) * weight[::2, ::2])
            series[0][:, : subset.shape[0], : subset.shape[1]] += terms
            series.append(SAFETY_FACTOR * terms)
        magnitudes = abs(node_values[self._checked_rows])
        return _Fit(axes, series, tails, magnitudes, values[self._checked_rows, node_count:])

    def _store_values(self, tile: Tile, fit: _Fit) -> None:
        if self.values is None:
            self.values = np.empty(
                (len(fit.series[0]), *self.is_accurate.shape), fit.series[0].dtype
            )
        bases = (axis.compute_basis for axis in fit.axes)
        indices, accurate_count = [], 0
        for index, (values, bound, *error) in tile.evaluate_series(fit.series, *bases):
            self.values[:, *index] = values
            if error:
                bound += abs(error[0])
            is_accurate = (bound < self._tolerance * abs(values[self._checked_rows])).all(0)
            self.is_accurate[index] = is_accurate
            accurate_count += np.count_nonzero(is_accurate)
            indices.append(index)
        spots = tile.select_points(_SPOT_FRACTIONS)[0]
        spot_error = abs(self.values[self._checked_rows, *spots] / fit.spot_values - 1).max(0)
        if (self.is_accurate[spots] & (spot_error > self._tolerance)).any():
            for index in indices:
                self.is_accurate[index] = False
        else:
            self._budget += accurate_count / 2

    def _fill_halves(self, tile: Tile, index: int, threshold: float) -> None:
        for half in tile.split(index, threshold):
            # A range of a few units in the last place may not be divisible.
            if MIN_POINT_COUNT <= half.point_count < tile.point_count:
                self.fill_tile(half)

    def fill_tile(self, tile: Tile) -> None:
        """Interpolate the points of `tile`, where that is accurate and the budget allows."""
        bounds = [np.array([values.min(), values.max()]) for values in tile.axes]
        max_growth = math.log(max(self._tolerance / _NOISE_LEVEL, 10))
        for index, (variable, (low, high)) in enumerate(zip(self._variables, bounds, strict=True)):
            if variable.has_cut and low < variable.centre <= high:
                return self._fill_halves(tile, index, variable.centre)
            if variable.growth_rate * (high - low) > max_growth:
                return self._fill_halves(tile, index, (low + high) / 2)
        # With more points, more nodes are worthwhile, so that fewer points near a zero remain.
        accuracy = max(self._tolerance * min(0.01, 10 / tile.point_count), _NOISE_LEVEL / 10)
        axes = [
            _Axis.from_bounds(*pair, accuracy) for pair in zip(self._variables, bounds, strict=True)
        ]
        fit = None
        while True:
            split_index = int(axes[1].degree > axes[0].degree)
            if axes[split_index].degree > _MAX_DEGREE:
                break
            node_count = (axes[0].degree + 1) * (axes[1].degree + 1)
            if node_count > min(self._budget, tile.point_count):
                return None if fit is None else self._store_values(tile, fit)
            self._budget -= node_count
            if (fit := self._fit_nodes(tile, axes)) is None:
                return None
            allowed_errors = self._tolerance * fit.magnitudes
            is_failing = (fit.tails.sum(0)[:, None, None] > allowed_errors / 2).any(0)
            if min(is_failing.mean() * tile.point_count, self._budget) < 2 * node_count:
                return self._store_values(tile, fit)
            maxima = fit.magnitudes.max((1, 2))
            relative_tails = (fit.tails / maxima).max(1)
            is_below_noise = allowed_errors < _NOISE_LEVEL * maxima[:, None, None]
            if not relative_tails.max() > _NOISE_LEVEL or is_below_noise.mean() > 0.25:
                # A higher degree would reach round-off first: the magnitudes vary too much.
                logs = np.log(fit.magnitudes)
                split_index = int(np.ptp(logs, 2).mean() > np.ptp(logs, 1).mean())
                break
            axes = [
                axis._replace(degree=2 * math.ceil(0.75 * axis.degree))
                if axis.degree and tail > relative_tails.max() / 30
                else axis
                for axis, tail in zip(axes, relative_tails, strict=True)
            ]
        midpoint = float(axes[split_index].compute_values(np.zeros(())))
        return self._fill_halves(tile, split_index, midpoint)


@np.errstate(all="ignore")
def interpolate_points(
    solve: NodeSolver,
    x: np.ndarray,
    y: np.ndarray,
    variables: tuple[Variable, Variable],
    tolerance: float,
    checked_rows: slice = slice(None),
) -> tuple[np.ndarray, np.ndarray] | None:
    """Interpolate a function at the points (`x`, `y`), wherever that is accurate and saves time.

    Args:
        solve: The function: see `NodeSolver`. Its rows are real or complex.
        x: A flat, real array.
        y: Likewise. If the points are all or most of a rectangular grid, in any order, each costs
            about ten times less than if they are scattered.
        variables: The function's dependence on `x` and on `y`.
        tolerance: The bound on the relative error of the `checked_rows`.
        checked_rows: Other rows, such as derivatives, are interpolated without a check.

    Returns:
        The values, of shape (rows, points), and the indices of the points at which they are
        invalid, which the caller must solve directly. None if that applies to all points.
    """
    if len(x) < MIN_POINT_COUNT:
        return None
    tile, indices = build_tile(x, y)
    shape = tuple(map(len, tile.axes)) if isinstance(tile, GridTile) else (len(x),)
    interpolator = _Interpolator(solve, variables, tolerance, checked_rows, shape)
    interpolator.fill_tile(tile)
    if interpolator.values is None:
        return None
    values = interpolator.values.reshape(len(interpolator.values), -1)
    is_accurate = interpolator.is_accurate.ravel()
    if indices is not None:
        values, is_accurate = values.take(indices, 1), is_accurate[indices]
    return values, np.flatnonzero(~is_accurate)
