"""Changes of radial coordinate that preserve the spectrum of a massless fermion.

Each frame is itself a background. The maps are written for the odds σ = (1 - z)/z, in which they
are regular: Eq. 86 reads dσ_u = (h0/h) dσ_z, and Eq. 103 reads σ_v = η σ_u.
"""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.polynomial.chebyshev import chebval

from holofermi.bulk.base import Bulk, Fields, get_magnetic_field
from holofermi.bulk.chebyshev import evaluate_chebyshev
from holofermi.bulk.parameters import require, validate_real
from holofermi.entry_points import as_entry_point
from holofermi.errors import AccuracyError

# Gauss-Legendre nodes on [0, 1], accurate to round-off for features wider than about 0.05.
_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(128)
_ROOTS, _WEIGHTS = (_ROOTS + 1) / 2, _WEIGHTS / 2
# A map is stored as a Chebyshev series in t, where ln σ = 2 sinh(_SINH_RANGE t). Beyond |t| = 1,
# where σ passes 1e±19, the map is a constant factor on σ to round-off.
_SINH_RANGE = 3.8
# Enough terms for fields with no feature narrower than about 0.05.
_TERM_COUNT = 768
_NODES = 2 * np.sinh(_SINH_RANGE * np.cos(np.pi * (np.arange(_TERM_COUNT) + 0.5) / _TERM_COUNT))
# From an interpolated start, each step of the chord method gains two digits or more.
_CHORD_STEP_COUNT = 6
# The last terms of the series must be below this, or the map is not resolved.
_SERIES_TOLERANCE = 1e-9
# T_H* is fitted at this many evenly spaced u, as many as a table of fields has rows.
_FIT_POINT_COUNT = 201


def _interpolate_series(values: np.ndarray) -> np.ndarray:
    """The Chebyshev series in t that has these values at the nodes."""
    from scipy.fft import dct

    series = dct(values) / _TERM_COUNT
    series[0] /= 2
    if not abs(series[-10:]).max() < _SERIES_TOLERANCE:
        raise AccuracyError(
            "The change of frame is unresolved: its Chebyshev series does not converge. h(z) must "
            "be smooth, with no feature narrower than about 0.05."
        )
    return series


def _solve_coordinate_map(invariant: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The series of ln(old σ/new σ), found by matching a quantity that both frames share.

    `invariant` is its value where the old ln σ is at `_NODES`, and `target` where the new one is.
    """
    require(np.isfinite(invariant).all(), "The background is invalid: h must be positive.")
    excess = _interpolate_series(invariant - _NODES)
    s = target + np.interp(-target, -invariant, _NODES - invariant)
    slope = np.interp(-target, -invariant, np.gradient(invariant, _NODES))
    for _ in range(_CHORD_STEP_COUNT):
        t = np.clip(np.arcsinh(s / 2) / _SINH_RANGE, -1, 1)
        s = s - (s + chebval(t, excess) - target) / slope
    return _interpolate_series(s - _NODES)


@jax.jit
def _compute_odds_ratio(series: Array, x: Array, z: Array) -> Array:
    min_odds = math.exp(-2 * math.sinh(_SINH_RANGE))
    t = jnp.arcsinh(jnp.log(jnp.maximum(x, min_odds) / jnp.maximum(z, min_odds)) / 2) / _SINH_RANGE
    return jnp.exp(evaluate_chebyshev(series, t))


class _Frame(Bulk):
    boundary: str = eqx.field(static=True)
    source: Bulk

    @property
    def compilable(self) -> bool:  # type: ignore[override]
        return self.source.compilable

    @property
    def magnetic_field(self) -> Any:
        return get_magnetic_field(self.source)

    def _evaluate_source(self, x: Array, z: Array, ratio: Any) -> tuple[Fields, Array]:
        """Return the source's fields where its σ is `ratio` times this frame's, and z/z_source."""
        stretch = z + ratio * x
        return self.source.fields(ratio * x / stretch, z / stretch), stretch


class _ConstantH(_Frame):
    series: Any
    h0: Any

    def fields(self, x: Array, z: Array) -> Fields:
        source_fields, stretch = self._evaluate_source(x, z, _compute_odds_ratio(self.series, x, z))
        weyl = self.h0 / source_fields.h
        return Fields(
            source_fields.f * weyl * stretch**2,
            self.h0,
            source_fields.A,
            source_fields.Omega / weyl,
        )


class _ExponentialH(_Frame):
    series: Any
    h0: Any
    slope: Any  # of ln h

    def fields(self, x: Array, z: Array) -> Fields:
        source_fields, _ = self._evaluate_source(x, z, _compute_odds_ratio(self.series, x, z))
        h = self.h0 * jnp.exp(self.slope * z)
        return Fields(source_fields.f * h / source_fields.h, h, source_fields.A)


class Rescaled(_Frame):
    """A black hole in another unit of energy: see `rescale_energy_unit`."""

    eta: Any

    @property
    def magnetic_field(self) -> Any:
        return self.eta**2 * get_magnetic_field(self.source)

    def fields(self, x: Array, z: Array) -> Fields:
        source_fields, stretch = self._evaluate_source(x, z, 1 / self.eta)
        weyl = (self.eta * stretch) ** 2
        h = source_fields.h if self.asymptotics.throat else source_fields.h * weyl
        return Fields(source_fields.f * weyl, h, self.eta * source_fields.A, source_fields.Omega)


def rescale_energy_unit(bulk: Bulk, eta: Any) -> Bulk:
    """The same black hole in a unit of energy that is `eta` times smaller; `eta` may be traced.

    T and μ gain the factor η. In AdS, G(ηω, ηk) is η^(2m) times the old G(ω, k). In a throat k
    keeps its unit, and G(ηω, k) is η^(2ν) times the old G (Eqs. 103 and 108).
    """
    return Rescaled(bulk.boundary, bulk, eta)


def _require_boundary(bulk: Bulk, throat: bool, frame: str) -> None:
    require(
        isinstance(bulk, Bulk) and bulk.asymptotics.throat == throat,
        f'The {frame} needs a background {"with" if throat else "without"} boundary="ads2".',
    )


@as_entry_point
def constant_h_frame(bulk: Bulk) -> Bulk:
    """Transform an AdS2 background to the frame in which h is constant (Appendix C, Eq. 86).

        1/u = 1/z + ∫ (h0/h - 1) dz/z²  (from z to 1),    F(u) = (h0/h) (u/z)² f(z)

    Ω absorbs the Weyl factor, so G is unchanged even for a massive fermion. If h'(0) ≠ 0, F
    contains a term u ln u.

    Args:
        bulk: A background with `boundary="ads2"`.

    Returns:
        A background in the coordinate u, with f = F(u), h = h0 = h(0) and A = A(z(u)).

    Example:
        >>> import holofermi as hf
        >>> bulk = hf.Background(lambda z: 1 - z**2, lambda z: 0.8 + z**2, boundary="ads2")
        >>> print(hf.constant_h_frame(bulk).h(0.5))
        0.8
    """
    _require_boundary(bulk, True, "constant-h frame")
    h0 = float(bulk.h(0.0))
    minus_log_z = np.logaddexp(0.0, _NODES)  # -ln z
    z = np.exp(-minus_log_z[:, None] * _ROOTS)
    excess = minus_log_z * (((h0 / bulk.h(z) - 1) / z) @ _WEIGHTS)
    new_log_odds = _NODES + np.log1p(excess * np.exp(-_NODES))
    return _ConstantH(bulk.boundary, bulk, _solve_coordinate_map(new_log_odds, _NODES), h0)


@as_entry_point
def exponential_h_frame(bulk: Bulk) -> Bulk:
    """Transform an AdS background to the frame in which ln h is linear in z.

    A massless fermion depends only on dz/f and dz/h, so its spectrum is the same in both frames.
    This frame fixes the gauge completely.

    Args:
        bulk: A background with any boundary except "ads2".

    Returns:
        A background with h = h(0) exp(c z) for a constant c, and f(0) = 1.

    Example:
        >>> import holofermi as hf
        >>> frame = hf.exponential_h_frame(hf.GubserRocha(3.0))
        >>> print(f"{frame.h(0.5) ** 2 / frame.h(1.0):.6f}")
        1.000000
    """
    from scipy.optimize import brentq
    from scipy.special import expit, exprel

    _require_boundary(bulk, False, "frame with ln h linear in z")
    h0 = float(bulk.h(0.0))
    # The invariant is the ratio of ∫dz/h on the horizon's side to that on the boundary's.
    x, z = expit(_NODES)[:, None], expit(-_NODES)[:, None]
    horizon_side, boundary_side = (
        1 / bulk.h(nodes) @ _WEIGHTS for nodes in (1 - x * _ROOTS, z * _ROOTS)
    )
    log_ratio = _NODES + np.log(horizon_side / boundary_side)
    mean = float(h0 / bulk.h(_ROOTS) @ _WEIGHTS)
    require(0 < mean < math.inf, "The background is invalid: h must be positive and finite.")
    slope = brentq(lambda c: exprel(-c) - mean, -2 * math.log1p(mean) - 2, 1 / mean + 1, xtol=1e-16)
    target = _NODES + np.log(exprel(-slope * expit(_NODES)) / exprel(slope * expit(-_NODES)))
    return _ExponentialH(bulk.boundary, bulk, _solve_coordinate_map(log_ratio, target), h0, slope)


@as_entry_point
def temperature_frame(bulk: Bulk, T_H: float) -> Bulk:
    """Map an AdS2 background to another Hawking temperature (Eq. 103).

    With η the ratio of the new temperature to the original,

        G_new(ηω, k) = η^(2ν) G(ω, k)    (Eq. 108).

    A is in bulk units, so it is multiplied by η, as ω is.

    Args:
        bulk: A background with `boundary="ads2"` and a positive temperature.
        T_H: The new Hawking temperature in bulk units, T_H > 0.

    Returns:
        The transformed background.

    Example:
        >>> import holofermi as hf
        >>> frame = hf.temperature_frame(hf.AdS2BlackHole(T_H=0.3, h0=0.8), T_H=0.05)
        >>> print(f"{frame.temperature:.6f}")
        0.050000
    """
    _require_boundary(bulk, True, "temperature map")
    T_H = validate_real("T_H", T_H)
    require(T_H > 0, f"T_H is {T_H}, but it must be positive.")
    require(bulk.temperature > 0, "The temperature map needs a background with T_H > 0.")
    return rescale_energy_unit(bulk, T_H / float(bulk.temperature))


@as_entry_point
def fitted_temperature(bulk: Bulk) -> float:
    """Fit Eq. 60 to F(u) in the constant-h frame by least squares, and return its temperature.

        F(u) ≈ (1 - u)(1 - u + 4π T_H* u)

    Args:
        bulk: A background with `boundary="ads2"`.

    Returns:
        T_H*, in bulk units.

    Example:
        >>> import holofermi as hf
        >>> print(f"{hf.fitted_temperature(hf.AdS2BlackHole(T_H=0.3, h0=0.8)):.6f}")
        0.300000
    """
    u = np.linspace(0, 1, _FIT_POINT_COUNT)
    frame = bulk if isinstance(bulk, _ConstantH) else constant_h_frame(bulk)
    shape, excess = 4 * math.pi * u * (1 - u), frame.f(u) - (1 - u) ** 2
    return float(shape @ excess / (shape @ shape))
