"""Broadenings in frequency: an instrument's Gaussian, and the Lorentzian of ω + iη.

Both hold for a negative variance or η too, so that the posterior has no bound at 0.
"""

import dataclasses
from typing import Self

import numpy as np
from numpy.polynomial import polynomial
from scipy import sparse

# A point of the data serves as a node if it lies within this fraction of a step from one.
_MAX_NODE_DISTANCE = 0.3


@dataclasses.dataclass(frozen=True, eq=False)
class Stencil:
    """A Gaussian of variance v, as a sum of the model's values with the weights Σ vⁿ wₙ.

    The weights reproduce its moments up to the order 2 × `radius`. On a regular grid the nodes are
    the data's own points, and only the ends of each row add any. The first nodes are the points
    themselves. Node i lies `shift[i]` away from point `origin[i]`.
    """

    origin: np.ndarray
    shift: np.ndarray
    nodes: np.ndarray  # (points, 2 radius + 1): the indices of each point's nodes
    weights: np.ndarray  # (radius + 1, points, 2 radius + 1): w₀, w₁ and so on

    @classmethod
    def from_points(cls, frequency: np.ndarray, k: np.ndarray, width: float, radius: int) -> Self:
        """Build it for points sorted by `k` and `frequency`, and deviations up to about `width`."""
        count, row = len(k), np.unique(k, return_inverse=True)[1]
        gaps = np.diff(frequency)[(np.diff(row) == 0) & (np.diff(frequency) > 0)]
        spacing = np.median(gaps) if len(gaps) > count / 2 else np.inf
        if spacing < 4 * width:
            step = spacing * max(round(width / spacing), 1)
        else:
            # Every node costs a solve. At this step, five nodes give the sixth moment to 10%.
            step, radius = 1.5 * width, min(radius, 2)
        offsets = step * np.delete(np.arange(-radius, radius + 1), radius)
        # The rows are concatenated on one axis, with gaps wider than the stencil.
        position = frequency + row * (np.ptp(frequency) + 4 * radius * step)
        targets = position[:, None] + offsets
        right = np.clip(np.searchsorted(position, targets), 1, count - 1)
        node = right - (targets - position[right - 1] < position[right] - targets)
        new = abs(position[node] - targets) > _MAX_NODE_DISTANCE * step
        cell = np.round((targets[new] - position[0]) / step * 20)
        _, first, inverse = np.unique(cell, return_index=True, return_inverse=True)
        node[new] = count + inverse
        point, side = (index[first] for index in np.nonzero(new))
        # At T = 0 the spectrum is singular at ω = 0, so no new node comes near it.
        shift, target = offsets[side], frequency[point] + offsets[side]
        shift = np.where(abs(target) < step / 8, shift - target + step / 8, shift)
        origin, shift = np.append(np.arange(count), point), np.append(np.zeros(count), shift)

        nodes = np.column_stack([np.arange(count), node])
        distance = (frequency[origin] + shift)[nodes] - frequency[:, None]
        powers = (distance[:, None, :] / step) ** np.arange(2 * radius + 1)[:, None]
        # A Gaussian's moment of order 2n is (2n - 1)!! vⁿ.
        even = np.cumprod([1, *(np.arange(1, 2 * radius, 2) / step**2)])
        moments = np.eye(2 * radius + 1)[:, ::2] * even
        weights = np.moveaxis(np.linalg.solve(powers, moments[None]), -1, 0).copy()
        weights[0] = np.eye(2 * radius + 1)[0]  # exact, or a large neighbour adds round-off
        return cls(origin, shift, nodes, weights)

    def build_matrix(self, variance: float, values: np.ndarray) -> sparse.csr_array:
        """Return the derivatives, (points, nodes), of `apply` by the logarithms of `values`."""
        terms = self._compute_terms(variance, values).ravel()
        starts = np.arange(0, len(terms) + 1, self.nodes.shape[1])
        return sparse.csr_array((terms, self.nodes.ravel(), starts), (len(self.nodes), len(values)))

    def _compute_terms(self, variance: float, values: np.ndarray) -> np.ndarray:
        return polynomial.polyval(variance, self.weights) * values[self.nodes]

    def apply(self, variance: float, values: np.ndarray) -> np.ndarray:
        """Return the broadened value at each point, from the `values` at the nodes."""
        return self._compute_terms(variance, values).sum(axis=1)

    def compute_slope(self, variance: float, values: np.ndarray) -> np.ndarray:
        """Return the derivative of `apply` by `variance`."""
        weights = polynomial.polyval(variance, polynomial.polyder(self.weights))
        return np.sum(weights * values[self.nodes], axis=1)


@dataclasses.dataclass(frozen=True, eq=False)
class Damping:
    """The change of Im G under ω → ω + iη, with G = R/S.

    The source S and the response R are smooth even where G has a sharp peak, so both are
    extrapolated linearly. The arrays hold S and R, each of shape (terms of G, points).
    """

    amplitudes: np.ndarray
    slopes: np.ndarray  # by ω

    def compute_change(self, eta: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the change of Im G, and its derivative by `eta`."""
        (source, response), (source_slope, response_slope) = self.amplitudes, self.slopes
        wronskian = 1j * (response_slope * source - response * source_slope)
        damped = source + 1j * eta * source_slope
        change, slope = eta * wronskian / (source * damped), wronskian / damped**2
        return change.imag.sum(0), slope.imag.sum(0)
