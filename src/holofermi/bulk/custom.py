"""A background defined by user-supplied functions of z."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from holofermi.bulk.base import Bulk, Fields
from holofermi.bulk.boundary import resolve_boundary_name
from holofermi.bulk.interior import round_power
from holofermi.errors import InputError
from holofermi.precision import is_traced, with_double_precision

Profile = Callable[[Any], Any]

# For x = 1 - z below this, round-off dominates a user-supplied f that has a double zero.
_NEAR_HORIZON_X = 1e-3
# If f(1 - _NEAR_HORIZON_X) exceeds this and f is linear in x, the zero is "steep": T is high enough
# to evaluate the user-supplied f directly.
_MIN_STEEP_F = 1e-4
# For x below this, f/x is treated as constant near a steep zero.
_MIN_DIRECT_X = 1e-8
# Values and slopes at z = 1 that are smaller than this are round-off.
_ROUND_OFF = 1e-13
# Gauss-Legendre nodes for the remainder of a Taylor series.
_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(6)
# To measure a power law, a field is sampled at these z, with x = 1 - z falling by 4 from row to
# row. Each row is a cluster of 7 points, whose scatter about a cubic in ln x shows the round-off.
_SAMPLE_Z = 1 - 0.25 ** np.arange(3, 22)[:, None] * (1 + 0.005 * np.arange(7))
# Round-off dominates a cluster whose scatter exceeds this.
_MAX_CLUSTER_SCATTER = 1e-9
# Reject a local exponent that does not converge and changes by more than this between rows.
_MAX_EXPONENT_DRIFT = 1e-6


def evaluate_profile(name: str, profile: Profile | float, z: Array) -> Array:
    """Evaluate a user-supplied function of z, or a constant, on an array of any shape."""
    try:
        value = jnp.broadcast_to(jnp.asarray(profile(z) if callable(profile) else profile), z.shape)
    except (jax.errors.TracerArrayConversionError, TypeError, ValueError) as error:
        raise InputError(
            f"{name}(z) must work on arrays and be written in jax.numpy, with jnp.where for "
            f"branches. It raised: {str(error).splitlines()[0]}"
        ) from error
    if jnp.iscomplexobj(value) and not jnp.iscomplexobj(z):
        raise InputError(f"{name}(z) is complex, but it must be real.")
    return value.astype(z.dtype)


def differentiate_elementwise(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Return the derivative of an elementwise function."""
    return lambda z: jax.jvp(function, (z,), (jnp.ones_like(z),))[1]


def _expand_about_horizon(function: Callable[[Array], Array], x: Array) -> Array:
    """Evaluate function(1 - x) without cancellation, by Taylor's formula with its remainder."""
    value, gradient = (
        jnp.where(abs(term) < _ROUND_OFF, 0.0, term)
        for term in jax.jvp(function, (jnp.ones(1, x.dtype),), (jnp.ones(1, x.dtype),))
    )
    t = (_ROOTS + 1) / 2
    curvature = differentiate_elementwise(differentiate_elementwise(function))(
        1 - x[..., None] * t
    ) @ (_WEIGHTS * (1 - t) / 2)
    return value[0] - gradient[0] * x + curvature * x**2


def _has_taylor_series(function: Callable[[Array], Array]) -> bool:
    """Whether a function is smooth at z = 1, with a zero there of at most the second order."""
    derivatives = [abs(function(jnp.ones(1)).item())]
    # At a steep zero the third derivative is not tested: a fractional power above 2 is negligible.
    while derivatives[0] < _MIN_STEEP_F and len(derivatives) < (
        3 if max(derivatives[:2]) > _MIN_STEEP_F else 4
    ):
        function = differentiate_elementwise(function)
        try:
            derivatives.append(abs(function(jnp.ones(1)).item()))
        except InputError:  # JAX cannot differentiate it, and a power law needs only its values
            return False
    return bool(np.isfinite(derivatives).all() and max(derivatives[:3]) > _ROUND_OFF)


class _PowerLaw(NamedTuple):
    """For x < min_x, a field scales as x^power exp(correction (x/min_x)^gap)."""

    min_x: float
    power: float = 0.0
    correction: float = 0.0
    gap: float = 1.0


def _measure_power_law(name: str, function: Callable[[Array], Array]) -> _PowerLaw:
    """Measure the power law of function(1 - x) by Aitken extrapolation of its local exponents."""
    with jax.ensure_compile_time_eval():
        values = np.asarray(function(jnp.asarray(_SAMPLE_Z)))
    log_x, log_y = np.log(1 - _SAMPLE_Z), np.log(np.where(values == 0, np.nan, abs(values)))
    row_count = 0
    for x, y in zip(log_x - log_x[:, :1], log_y - log_y[:, :1], strict=True):
        if not (
            np.isfinite(y).all() and np.polyfit(x, y, 3, full=True)[1] < _MAX_CLUSTER_SCATTER**2
        ):
            break
        row_count += 1
    if row_count < 4:  # the field is zero or invalid; direct evaluation will detect that
        return _PowerLaw(1 - _SAMPLE_Z[-1, 0])
    min_x, powers = (
        1 - _SAMPLE_Z[row_count - 1, 0],
        np.diff(log_y[row_count - 4 : row_count, 0]) / math.log(0.25),
    )
    previous_change, last_change = np.diff(powers)
    ratio = last_change / previous_change if abs(previous_change) > 100 * _ROUND_OFF else 0.0
    if 0.05 < ratio < 0.9:
        excess = -last_change * ratio / (1 - ratio)
        power = round_power(powers[-1] - excess, abs(last_change) + _ROUND_OFF)
        correction = (powers[-1] - power) * math.log(4) / (1 / ratio - 1)
        return _PowerLaw(min_x, power, correction, -math.log(ratio, 4))
    if ratio > 0 and abs(last_change) > _MAX_EXPONENT_DRIFT:
        raise InputError(
            f"Near z = 1, {name}(z) must scale as a power of 1 - z, but its local exponent does "
            f"not converge (last value {powers[-1]:.6g}). Check it for a logarithm."
        )
    return _PowerLaw(min_x, round_power(powers[-1], 10 * abs(last_change) + 10 * _ROUND_OFF))


def _extrapolate_power_law(name: str, function: Callable[[Array], Array], x: Array) -> Array:
    """Evaluate function(1 - x), extrapolating by a power law where 1 - x cannot resolve x."""
    min_x, power, correction, gap = _measure_power_law(name, function)
    z = 1 - jnp.maximum(x, min_x)
    log_correction = correction * ((jnp.minimum(x, min_x) / min_x) ** gap - 1)
    return function(z) * (x / (1 - z)) ** power * jnp.exp(log_correction)


def _has_steep_simple_zero(f_inner: float, f_outer: float) -> bool:
    """Return whether f has a steep simple zero, from f at x = _NEAR_HORIZON_X and at twice that."""
    return f_inner > _MIN_STEEP_F and f_outer < 2.2 * f_inner


class Background(Bulk):
    """A background defined by `jax.numpy` functions of z, or constants.

    The metric is Eq. 30, or Eq. 35 for an AdS2 boundary; see `Bulk`. The boundary is at z = 0 and
    the horizon at z = 1, so energies are in units of the horizon radius.

    Args:
        f: The blackening factor, with f(0) = 1. At z = 1 it has a simple zero (T > 0) or a double
            zero (an extremal horizon), or f and h scale as other powers of 1 - z (T = 0: AdS,
            Lifshitz, hyperscaling violation).
        h: The spatial metric.
        A: The gauge potential A_t.
        boundary: "ads4" (the default), "ads2" for a throat, or "ads3" to "ads11".
        Omega: The conformal factor of Eq. 35, for an AdS2 boundary only.
        d: The spacetime dimension of the boundary, as an alternative to `boundary`.

    Example:
        >>> import holofermi as hf
        >>> bulk = hf.Background(f=lambda z: 1 - z**3, h=1.0, A=lambda z: 0.5 * (1 - z))
        >>> print(f"{bulk.temperature:.6f} {bulk.chemical_potential:.6f}")
        0.238732 0.500000
    """

    profiles: tuple[Profile | float, ...]
    boundary: str = eqx.field(static=True)
    # The fields that have no Taylor series at z = 1, and are continued there as powers of 1 - z.
    power_laws: tuple[str, ...] = eqx.field(static=True)
    h_vanishes: bool = eqx.field(static=True)
    compilable: ClassVar[bool] = False

    @with_double_precision
    def __init__(
        self,
        f: Profile,
        h: Profile | float = 1.0,
        A: Profile | float = 0.0,
        boundary: str | None = None,
        Omega: Profile | float | None = None,
        d: int | None = None,
    ) -> None:
        self.profiles = (f, h, A, 1.0 if Omega is None else Omega)
        self.boundary = resolve_boundary_name(boundary, d, Omega is not None)
        horizon_values = [self._get_field_function(name)(jnp.ones(1)) for name in "fhA"]
        is_concrete = not is_traced(horizon_values)
        if is_concrete and _ROUND_OFF <= abs(horizon_values[0].item()) < np.inf:
            raise InputError(
                f"f(1) is {horizon_values[0].item():.6g}, but it must be 0: rescale z so that the "
                "horizon lies at z = 1, and keep the constants of f in double precision."
            )
        self.h_vanishes = is_concrete and callable(h) and abs(horizon_values[1].item()) < _ROUND_OFF
        self.power_laws = tuple(
            name
            for name, profile in zip("fhA", self.profiles, strict=False)
            if is_concrete
            and callable(profile)
            and not _has_taylor_series(self._get_field_function(name))
        )

    def _get_field_function(self, name: str) -> Callable[[Array], Array]:
        profile = self.profiles[Fields._fields.index(name)]
        return lambda z: evaluate_profile(name, profile, z)

    def _evaluate_precisely(self, name: str, x: Array, z: Array) -> Array:
        """Evaluate a field that may vanish at z = 1, to full relative precision at any x."""
        field = self._get_field_function(name)
        clipped_x = jnp.minimum(x, _NEAR_HORIZON_X)
        if name in self.power_laws:
            return jnp.where(
                x < _NEAR_HORIZON_X, _extrapolate_power_law(name, field, clipped_x), field(z)
            )
        # The quadrature of the remainder fails on a feature that is narrower than x.
        expanded, direct = _expand_about_horizon(field, clipped_x), field(z)
        is_valid = (x < _NEAR_HORIZON_X) & ~(abs(expanded - direct) > 100 * _ROUND_OFF)
        return jnp.where(is_valid, expanded, direct)

    def fields(self, x: Array, z: Array) -> Fields:
        f, h, A, Omega = (self._get_field_function(name) for name in Fields._fields)
        if jnp.iscomplexobj(z):
            return Fields(f(z), h(z), A(z), Omega(z))
        spatial = (
            self._evaluate_precisely("h", x, z)
            if self.h_vanishes or "h" in self.power_laws
            else h(z)
        )
        near_horizon_f = f(jnp.asarray(1 - _NEAR_HORIZON_X * np.array([1.0, 2.0])))
        is_steep = not (
            is_traced((near_horizon_f, x)) or self.power_laws
        ) and _has_steep_simple_zero(*np.asarray(near_horizon_f))
        if is_steep and np.asarray(x).min() > 1e-50:  # the temperature needs full precision
            clipped_z = jnp.minimum(z, 1 - _MIN_DIRECT_X)
            return Fields(f(clipped_z) * x / (1 - clipped_z), spatial, A(z), Omega(z))
        return Fields(
            self._evaluate_precisely("f", x, z),
            spatial,
            self._evaluate_precisely("A", x, z),
            Omega(z),
        )
