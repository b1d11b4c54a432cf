"""Sets of points (x, y) that can be bisected, and on which a double Chebyshev series is evaluated.

On a rectangular grid the evaluation is separable, and costs a few operations for each point.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

# From values of x or y to the Chebyshev polynomials there, with shape (terms, values).
type Basis = Callable[[np.ndarray], np.ndarray]

# Series are evaluated in blocks with about this many values, which stay in the CPU cache.
_BLOCK_SIZE = 32_768
# Points are embedded in a rectangular grid if it has at most this many times as many.
_MAX_GRID_EXCESS = 3


class GridTile(NamedTuple):
    """A rectangle of a grid, whose axes are sorted."""

    axes: tuple[np.ndarray, np.ndarray]
    offsets: tuple[int, int] = (0, 0)  # of its first point in the whole grid

    @property
    def point_count(self) -> int:
        return len(self.axes[0]) * len(self.axes[1])

    def split(self, axis: int, threshold: float) -> list[GridTile]:
        """Return the points below `threshold` on `axis`, and the others."""
        (x, y), (row, column) = self
        index = int(np.searchsorted(self.axes[axis], threshold))
        if axis == 0:
            return [
                GridTile((x[:index], y), (row, column)),
                GridTile((x[index:], y), (row + index, column)),
            ]
        return [
            GridTile((x, y[:index]), (row, column)),
            GridTile((x, y[index:]), (row, column + index)),
        ]

    def select_points(self, fractions: np.ndarray) -> tuple[tuple, np.ndarray, np.ndarray]:
        """Return the index, x and y of the points at `fractions`, of shape (2, points)."""
        rows, columns = (fractions * [[len(axis)] for axis in self.axes]).astype(int)
        index = rows + self.offsets[0], columns + self.offsets[1]
        return index, self.axes[0][rows], self.axes[1][columns]

    def evaluate_series(
        self, series: list[np.ndarray], x_basis: Basis, y_basis: Basis
    ) -> Iterator[tuple[Any, list[np.ndarray]]]:
        """Yield each block's index and the sums of `series`, each (rows, x terms, y terms)."""
        (x, y), (row, column) = self
        width = min(len(y), _BLOCK_SIZE // 16)
        height = max(_BLOCK_SIZE // (width * len(series[0])), 16)
        for left in range(0, len(y), width):
            y_terms = y_basis(y[left : left + width])
            partial_sums = [terms @ y_terms[: terms.shape[2]] for terms in series]
            columns = slice(column + left, column + left + y_terms.shape[1])
            for top in range(0, len(x), 8 * height):
                x_terms = x_basis(x[top : top + 8 * height]).T
                for first in range(0, len(x_terms), height):
                    block = x_terms[first : first + height]
                    rows = slice(row + top + first, row + top + first + len(block))
                    yield (
                        (rows, columns),
                        [
                            (block[:, : sums.shape[1]] @ sums.view(float)).view(sums.dtype)
                            for sums in partial_sums
                        ],
                    )


class ScatteredTile(NamedTuple):
    """Any points, with their indices in the whole set."""

    axes: tuple[np.ndarray, np.ndarray]
    indices: np.ndarray

    @property
    def point_count(self) -> int:
        return len(self.indices)

    def split(self, axis: int, threshold: float) -> list[ScatteredTile]:
        """Return the points below `threshold` on `axis`, and the others."""
        (x, y), is_below = self.axes, self.axes[axis] < threshold
        parts = map(np.flatnonzero, (is_below, ~is_below))
        return [ScatteredTile((x[part], y[part]), self.indices[part]) for part in parts]

    def select_points(self, fractions: np.ndarray) -> tuple[tuple, np.ndarray, np.ndarray]:
        """Return the index, x and y of the points at `fractions`, of shape (2, points)."""
        selection = (fractions[0] * self.point_count).astype(int)
        return (self.indices[selection],), self.axes[0][selection], self.axes[1][selection]

    def evaluate_series(
        self, series: list[np.ndarray], x_basis: Basis, y_basis: Basis
    ) -> Iterator[tuple[Any, list[np.ndarray]]]:
        """Yield each block's index and the sums of `series`, each (rows, x terms, y terms)."""
        size = max(_BLOCK_SIZE // (16 * len(series[0])), 64)
        for first in range(0, self.point_count, size):
            block = slice(first, first + size)
            bases = x_basis(self.axes[0][block]), y_basis(self.axes[1][block])
            yield (self.indices[block],), [_sum_series(terms, *bases) for terms in series]


type Tile = GridTile | ScatteredTile


def _sum_series(terms: np.ndarray, x_terms: np.ndarray, y_terms: np.ndarray) -> np.ndarray:
    if np.iscomplexobj(terms):
        real, imag = (_sum_series(part, x_terms, y_terms) for part in (terms.real, terms.imag))
        return real + 1j * imag
    row_count, x_count, y_count = terms.shape
    partial_sums = terms.swapaxes(1, 2).reshape(-1, x_count) @ x_terms[:x_count]
    return np.einsum("rjp,jp->rp", partial_sums.reshape(row_count, y_count, -1), y_terms[:y_count])


def _reduce_repeats(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return a column and a row that broadcast to `x` and `y`, if they are a flattened grid."""
    width = int((x != x[0]).argmax()) or len(x)
    if width == 1 or len(x) % width:
        return None
    x, y = x.reshape(-1, width), y.reshape(-1, width)
    return (x[:, :1], y[:1]) if (x == x[:, :1]).all() and (y == y[:1]).all() else None


def build_tile(x: np.ndarray, y: np.ndarray) -> tuple[Tile, np.ndarray | None]:
    """Return a tile that includes all points, and their flat indices in it; None if in order."""
    if (reduced := _reduce_repeats(x, y)) is not None:
        coordinates = reduced
    elif (reduced := _reduce_repeats(y, x)) is not None:
        coordinates = reduced[::-1]
    else:
        coordinates = x, y
    x_axis, y_axis = map(np.unique, coordinates)
    if len(x_axis) * len(y_axis) > _MAX_GRID_EXCESS * len(x):
        return ScatteredTile((x, y), np.arange(len(x))), None
    rows, columns = map(np.searchsorted, (x_axis, y_axis), coordinates, strict=True)
    is_in_order = (
        rows.shape == (len(x_axis), 1)
        and columns.shape == (1, len(y_axis))
        and (rows.ravel() == np.arange(rows.size)).all()
        and (columns == np.arange(columns.size)).all()
    )
    indices = None if is_in_order else (rows * len(y_axis) + columns).ravel()
    return GridTile((x_axis, y_axis)), indices
