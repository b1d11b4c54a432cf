"""Chebyshev series: evaluation in JAX, and least-squares fits to tabulated values."""

import itertools
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.polynomial import Chebyshev, Polynomial, chebyshev

# Every curve is zero-padded to this many terms, so that all curves share one compiled program.
_MAX_TERM_COUNT = 128
# The minimum excess of table rows over series terms, to prevent overfitting.
_MIN_DEGREES_OF_FREEDOM = 3
# Candidate scales a and b of `compute_stretched_coordinate`. A scale is tried only if the table has
# a row within that distance of the corresponding endpoint.
_CANDIDATE_SCALES = (1e-1, 1e-2, 1e-4, 1e-6)
# A logarithmic coordinate, which has more nodes near the ends, must lower the error by this factor.
_MIN_STRETCH_GAIN = 3.0
# Each additional term must lower the error by this factor.
_MIN_TERM_GAIN = 1.02


def _compute_argument(z: Any, scales: Any, xp: Any) -> Any:
    """z on [-1, 1]; with scales (a, b), ln((z + a)/(1 - z + b)) on [-1, 1]."""
    if scales is None:
        return 2 * z - 1
    return compute_stretched_coordinate(1 - z, z, scales, xp)


def compute_stretched_coordinate(x: Any, z: Any, scales: Any, xp: Any) -> Any:
    """ln((z + a)/(x + b)) scaled to [-1, 1]: it moves singularities at z = -a, x = -b far away."""
    a, b = scales
    boundary_span, horizon_span = xp.log1p(1 / a), xp.log1p(1 / b)
    return (2 * (xp.log1p(z / a) - xp.log1p(x / b)) + horizon_span - boundary_span) / (
        boundary_span + horizon_span
    )


@jax.jit
def evaluate_chebyshev(coefficients: Array, t: Array) -> Array:
    """Σ c_j T_j(t) by Clenshaw's recurrence, for a long series of shape (terms,)."""

    def step(sums: tuple[Array, Array], term: Array) -> tuple[tuple[Array, Array], None]:
        return (term + 2 * t * sums[0] - sums[1], sums[0]), None

    (b0, b1), _ = jax.lax.scan(step, (0 * t, 0 * t), coefficients, reverse=True)
    return b0 - t * b1


def compute_chebyshev_basis(t: Array, term_count: int) -> Array:
    """Return T_j(t) along a new last axis, for a series that is differentiated by coefficient."""

    def compute_next_term(terms: tuple[Array, Array], _: None) -> tuple[tuple, Array]:
        return (terms[1], 2 * t * terms[1] - terms[0]), terms[0]

    values = jax.lax.scan(compute_next_term, (jnp.ones_like(t), t), length=term_count)[1]
    return jnp.moveaxis(values, 0, -1)


class ChebyshevCurve(eqx.Module):
    """A Chebyshev series in z, or in a logarithmic coordinate that resolves the ends better."""

    coefficients: Any
    scales: Any = None

    @classmethod
    def from_polynomial(cls, coefficients: Sequence[float]) -> ChebyshevCurve:
        """Convert the polynomial coefficients[0] + coefficients[1] z + ... to a curve."""
        return cls(Polynomial(coefficients).convert(kind=Chebyshev, domain=[0, 1]).coef)

    def compute_argument(self, z: np.ndarray) -> np.ndarray:
        """Return the argument of the Chebyshev polynomials at concrete `z`."""
        return _compute_argument(z, self.scales, np)

    @jax.jit
    def __call__(self, z: Array) -> Array:
        return evaluate_chebyshev(self.coefficients, _compute_argument(z, self.scales, jnp))


def _fit_least_squares(
    z: np.ndarray, y: np.ndarray, factor: Any, scales: Any
) -> tuple[ChebyshevCurve, float]:
    basis = chebyshev.chebvander(
        _compute_argument(z, scales, np), min(len(z) - _MIN_DEGREES_OF_FREEDOM, _MAX_TERM_COUNT) - 1
    )
    q, r = np.linalg.qr(basis * factor[:, None])
    projection = y @ q
    # Leave-one-out residuals, r/(1 - leverage), with column j for the fit of j + 1 terms.
    leverage = np.minimum(np.cumsum(q**2, axis=1), 1 - 1e-12)
    residuals = abs(y[:, None] - np.cumsum(q * projection, axis=1)) + 1e-16 * abs(y).max()
    errors = np.sqrt(np.mean((residuals / (1 - leverage)) ** 2, axis=0))
    term_count = 1 + int(np.argmin(errors * _MIN_TERM_GAIN ** np.arange(len(errors))))
    coefficients = np.linalg.solve(r[:term_count, :term_count], projection[:term_count])
    return ChebyshevCurve(np.pad(coefficients, (0, _MAX_TERM_COUNT - term_count)), scales), float(
        errors[term_count - 1]
    )


def fit_curve(z: np.ndarray, y: np.ndarray, factor: Any = 1.0) -> tuple[ChebyshevCurve, float]:
    """Fit y = factor × curve(z), and return the curve and its rms leave-one-out error.

    The number of terms minimises that error, so the curve reproduces exact values to round-off, and
    smooths rounding errors and noise.
    """
    factor = np.broadcast_to(factor, z.shape)
    z, y, factor = (column[factor != 0] for column in (z, y, factor))
    linear_fit = _fit_least_squares(z, y, factor, None)
    if linear_fit[1] <= 1e-14 * abs(y).max():
        return linear_fit
    candidate_scales = (
        [10.0, *(scale for scale in _CANDIDATE_SCALES if scale >= distance[distance > 0].min())]
        for distance in (z, 1 - z)
    )
    fits = (
        _fit_least_squares(z, y, factor, np.array(pair))
        for pair in itertools.product(*candidate_scales)
    )
    stretched_fit = min(fits, key=lambda fit: fit[1])
    return stretched_fit if _MIN_STRETCH_GAIN * stretched_fit[1] < linear_fit[1] else linear_fit
