"""The neighbours of each point, and the tests that distinguish noise from a smooth pattern."""

import dataclasses
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from holofermi.inference.checks import SIGNIFICANCE

# The run test clips residuals at this many times their median size, which is 2σ for noise.
_CLIP_FACTOR = 3.0
# A larger correlation of neighbouring residuals indicates a smooth pattern instead of noise.
_MAX_CORRELATION = 0.75


def _build_chain(along: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the points' order, by rows of equal `across` and then by `along`, and their rows.

    Scattered points are divided into strips, which serve as rows.
    """
    levels, row = np.unique(across, return_inverse=True)
    if len(levels) > len(across) / 3:
        row = row * int(np.sqrt(len(across))) // len(levels)
    order = np.lexsort((along, row))
    return order, row[order]


@dataclasses.dataclass(frozen=True, eq=False)
class Neighbours:
    """Chains of points along ω and along k."""

    chains: tuple[tuple[np.ndarray, np.ndarray], ...]
    _whitenings: dict[tuple[float, ...], sparse.csr_array] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_points(
        cls, omega: np.ndarray, k: np.ndarray | None = None, *_: np.ndarray
    ) -> Neighbours:
        k = np.zeros(len(omega)) if k is None else k
        return cls((_build_chain(omega, k), _build_chain(k, omega)))

    def gather_nearest(self, values: np.ndarray) -> np.ndarray:
        """Return (8, points): the `values` of the nearest points, mirrored at the ends of rows."""
        nearest = np.empty((8, len(values)))
        index = np.arange(len(values))
        for axis, (order, row) in enumerate(self.chains):
            for j, shift in enumerate((-2, -1, 1, 2)):
                other = np.clip(index + shift, 0, len(index) - 1)
                mirror = np.clip(index - shift - 2 * np.sign(shift), 0, len(index) - 1)
                outside = (row[other] != row) | (other != index + shift)
                nearest[4 * axis + j, order] = values[order[np.where(outside, mirror, other)]]
        return nearest

    def _iterate_index_pairs(self, lag: int = 1) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each chain, the indices of all pairs of points that are `lag` apart."""
        for order, row in self.chains:
            same_row = row[lag:] == row[:-lag]
            yield order[:-lag][same_row], order[lag:][same_row]

    def _iterate_pairs(
        self, residuals: np.ndarray, lag: int = 1
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (
            (residuals[first], residuals[second])
            for first, second in self._iterate_index_pairs(lag)
        )

    def estimate_correlation(self, residuals: np.ndarray) -> tuple[float, ...]:
        """Return the ρ of autoregressive noise along each chain, or zeros for a smooth pattern.

        White noise with a smooth misfit also correlates neighbours. The misfit cancels in the
        variogram γ(n) = <(r_i - r_(i+n))²>, for which γ(2)/γ(1) = 1 + ρ. That estimate has the
        larger variance, so it serves only as an upper bound.
        """
        correlations = []
        for (a, b), (c, d) in zip(
            self._iterate_pairs(residuals), self._iterate_pairs(residuals, 2), strict=True
        ):
            if len(c) < 20 or not (variogram := np.mean((a - b) ** 2)):
                correlations.append(0.0)
                continue
            bound = np.mean((c - d) ** 2) / variogram - 1 + 3 / np.sqrt(len(c))
            correlations.append(max(min(2 * (a @ b) / (a @ a + b @ b), bound), 0.0))
        return (
            (0.0, 0.0) if max(correlations) > _MAX_CORRELATION else tuple(map(float, correlations))
        )

    def _build_whitening(self, correlation: tuple[float, ...]) -> sparse.csr_array:
        matrix = sparse.eye_array(count := len(self.chains[0][0]), format="csr")
        for (first, second), rho in zip(self._iterate_index_pairs(), correlation, strict=False):
            scale = np.ones(count)
            scale[second] = 1 / np.sqrt(1 - rho**2)
            lag = sparse.csr_array((np.full(len(first), rho), (second, first)), matrix.shape)
            matrix = sparse.diags_array(scale) @ (matrix - lag @ matrix)
        return matrix.tocsr()

    def whiten(self, vectors: np.ndarray, correlation: tuple[float, ...]) -> np.ndarray:
        """Decorrelate autoregressive noise, at constant variance (Prais-Winsten transform)."""
        if not any(correlation):
            return vectors
        if correlation not in self._whitenings:
            self._whitenings[correlation] = self._build_whitening(correlation)
        return self._whitenings[correlation] @ vectors

    def estimate_smooth_rms(self, residuals: np.ndarray) -> float:
        """Return the root-mean-square of the part of `residuals` that neighbours share."""
        shared = (
            first @ second / max(len(first), 1) for first, second in self._iterate_pairs(residuals)
        )
        return float(np.sqrt(max(0.0, *shared)))

    def estimate_correlation_area(self, residuals: np.ndarray) -> float:
        """Return the number of points for each independent one, which is 1 for white noise."""
        area = 1.0
        for first, second in self._iterate_pairs(residuals):
            power = (first @ first + second @ second) / 2
            # The standard deviation of the sum of products if the signs are random.
            scatter = np.sqrt(first**2 @ second**2)
            excess = (first @ second - SIGNIFICANCE * scatter) / (power or 1.0)
            if excess > 0:
                rho = min(first @ second / power, 4 * excess, 0.999)
                area *= (1 + rho) / (1 - rho)
        return float(area)

    def compute_run_score(self, residuals: np.ndarray) -> float:
        """Return the largest excess of equal signs in runs of residuals, in standard errors."""
        # Without clipping, a few large residuals would dominate the variance of the score.
        scores, limit = [0.0], _CLIP_FACTOR * np.median(abs(residuals))
        residuals = np.clip(residuals, -limit, limit)
        for order, row in self.chains:
            start = np.searchsorted(row, row)
            for length in (2, 4, 8, 16, 64):
                run = start + (np.arange(len(row)) - start) // length
                values = residuals[order]
                sums, squares, fourth = (np.bincount(run, values**p) for p in (1, 2, 4))
                variance = 2 * np.sum(squares**2 - fourth)
                if variance > 0:
                    scores.append(np.sum(sums**2 - squares) / np.sqrt(variance))
        return float(max(scores))
