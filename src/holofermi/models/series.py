"""Backgrounds whose fields are Chebyshev series, as fits learn them and results store them."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.polynomial import chebyshev

from holofermi.bulk.base import Bulk, Fields
from holofermi.bulk.chebyshev import compute_chebyshev_basis
from holofermi.errors import InputError

# This term count represents any built-in black hole to round-off, with a suitable stretch.
_TERM_COUNT = 128
# The stretches that `select_stretch` tries, in order.
_CANDIDATE_STRETCHES = 3.0 ** np.array(sorted(range(-30, 31), key=abs))


def _compute_argument(x: Any, z: Any, stretch: Any) -> Any:
    return (stretch * z - x) / (stretch * z + x)


def convert_stretch(series: np.ndarray, old_stretch: float, new_stretch: float) -> np.ndarray:
    """Re-expand `series` from `old_stretch` to `new_stretch`, with the same term count."""
    return chebyshev.chebinterpolate(
        lambda t: chebyshev.chebval(
            _compute_argument(1 - t, 1 + t, old_stretch / new_stretch), series
        ),
        len(series) - 1,
    )


class ChebyshevBackground(Bulk):
    """f = x (x + slope z) exp(z n_f), h = exp(n_h) and A = x n_a, where x = 1 - z.

    The rows of `coefficients` are n_f, n_h and n_a, as series in T_j(t). A slope of 1 gives
    Eq. 31, a slope of 4πT_H gives Eq. 60 times a correction, and 0 gives an extremal horizon.
    Each row has its own variable t = (s z - x)/(s z + x), where s is its `stretch`: above 1 it
    resolves the boundary better, and below 1 the horizon.
    """

    coefficients: Any
    stretch: Any
    slope: Any
    boundary: str = eqx.field(static=True)

    def evaluate_series(self, x: Array, z: Array) -> tuple[Array, ...]:
        """n_f, n_h and n_a."""
        t = _compute_argument(x[..., None], z[..., None], self.stretch)
        series = (compute_chebyshev_basis(t, self.coefficients.shape[-1]) * self.coefficients).sum(
            -1
        )
        return jnp.unstack(series, axis=-1)

    def fields(self, x: Array, z: Array) -> Fields:
        n_f, n_h, n_a = self.evaluate_series(x, z)
        return Fields(f=x * (x + self.slope * z) * jnp.exp(z * n_f), h=jnp.exp(n_h), A=x * n_a)


class LogarithmicBackground(Bulk):
    """Series in ln(x + δz), which spans the decades of r between a cold interior and the boundary.

    In a unit of energy R times larger, with x = 1 - z and y = x + δz,

        f = x^a y^b exp(z n_f),    h = x^c y^d exp(n_h),    A = x n_a.

    `scales` holds ln R, ln(1/δ), a, b, c and d. The rows of `coefficients` are n_f, n_h and n_a, as
    series in T_j(t) with t = 2 ln y/ln δ - 1. For δ → 1 that is 2z - 1. The linear term of n_h is
    always 2z - 1, since y^d is already linear in t.
    """

    coefficients: Any
    scales: Any
    boundary: str = eqx.field(static=True)

    def fields(self, x: Array, z: Array) -> Fields:
        log_unit, depth, a, b, c, d = self.scales
        unit = jnp.exp(log_unit)
        weyl_root = x + unit * z
        x, z = x / weyl_root, unit * z / weyl_root
        # Each form keeps the relative precision of ln y at its end of the interval.
        is_outer = z.real < 0.5
        log_y = jnp.where(
            is_outer,
            jnp.log1p(jnp.where(is_outer, z, 0.0) * jnp.expm1(-depth)),
            jnp.log(x + jnp.exp(-depth) * z),
        )
        t = -2 * log_y / depth - 1
        basis = compute_chebyshev_basis(t[..., None], self.coefficients.shape[-1])
        n_f, n_h, n_a = jnp.unstack((basis * self.coefficients).sum(-1), axis=-1)
        n_h += self.coefficients[1, 1] * (z - x - t)
        return Fields(
            f=weyl_root**2 * x**a * jnp.exp(b * log_y + z * n_f),
            h=weyl_root**2 * x**c * jnp.exp(d * log_y + n_h),
            A=unit * x * n_a,
        )


class ConformalClass(Bulk):
    """A geometry known only up to its conformal factor, as a massless fermion determines it."""

    source: Bulk
    boundary: str = eqx.field(static=True)

    def fields(self, x: Array, z: Array) -> Fields:
        return self.source.fields(x, z)

    @property
    def entropy(self) -> Any:
        raise InputError(
            "The entropy is not determined: a massless fermion does not see the conformal factor "
            'of the horizon. Add the spectrum of a massive fermion, or fit `model="emd"`.'
        )


def compute_nodes(stretch: float) -> tuple[np.ndarray, np.ndarray]:
    """Return x and z at the nodes of `interpolate_series`."""
    t = chebyshev.chebpts1(_TERM_COUNT)
    total = stretch * (1 - t) + 1 + t
    return stretch * (1 - t) / total, (1 + t) / total


def interpolate_series(values: np.ndarray) -> np.ndarray:
    """Return the series through `values` at `compute_nodes`, both along the last axis."""
    basis = chebyshev.chebvander(chebyshev.chebpts1(_TERM_COUNT), _TERM_COUNT - 1)
    return values @ basis * np.append(1, np.full(_TERM_COUNT - 1, 2)) / _TERM_COUNT


def compute_exponents(fields: Fields, slope: Any, x: Any, z: Any) -> Array:
    """n_f, n_h and n_a of any background with Ω = 1 and A(1) = 0."""
    f, h, A, _ = jnp.broadcast_arrays(*fields)
    return jnp.stack([jnp.log(f / (x * (x + slope * z))) / z, jnp.log(h), A / x])


def select_stretch(sample: Any) -> float:
    """Return the stretch whose series decay fastest; `sample(x, z)` gives n_f, n_h and n_a."""
    tails = []
    for stretch in _CANDIDATE_STRETCHES:
        series = interpolate_series(sample(*compute_nodes(stretch)))
        tails.append(abs(series[:, -8:]).max() / abs(series).max())
        if tails[-1] < 1e-12:
            break
    return float(_CANDIDATE_STRETCHES[np.argmin(tails)])
