"""A black hole of an Einstein-Maxwell-dilaton theory, with its fields as Chebyshev series."""

import functools
import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike
from numpy.polynomial import chebyshev

from holofermi.bulk import field_equations
from holofermi.bulk.base import Bulk, Fields
from holofermi.bulk.chebyshev import compute_stretched_coordinate, evaluate_chebyshev
from holofermi.bulk.field_equations import Grid, Horizon, Potentials, Profiles
from holofermi.errors import InputError
from holofermi.precision import is_traced, with_default_settings, with_double_precision

# The rows of `series`. They are in the radial coordinate that has h'(1) = 0, with T in its units:
# f = x (x + 4πT z) exp(row), h = exp(row), A = ρ x exp(row), φ = row, and Z, Y = exp(row).
_F, _H, _A, _PHI, _Z, _Y = range(6)
# Coefficients below this are round-off. They are dropped, since derivatives would magnify them.
_ROUND_OFF = 2e-15
# The number of trailing coefficients from which the truncation error of a series is estimated.
_TAIL_TERM_COUNT = 6
# The minimum ratio of the stretch scale a to the smallest z of the integration, so that the
# Chebyshev node nearest to the boundary lies within the solution's domain.
_MIN_SCALE_RATIO = 1e4
# A slowly decaying φ extends the range of ln z by at most this factor, since wider panels lose more
# accuracy than the range gains.
_MAX_RANGE_FACTOR = 2.5
# If the series with the milder stretch has an error below this, the stronger one is not used.
_SERIES_TOLERANCE = 1e-11
# Points z, in units of the scale of the fields, and the weights that extrapolate them to z = 0.
_EXTRAPOLATION_Z = 0.03 * (1 + chebyshev.chebpts1(7))
_EXTRAPOLATION_WEIGHTS = np.linalg.inv(np.vander(_EXTRAPOLATION_Z / 0.03, increasing=True))[0]


class Resolution(NamedTuple):
    panel_count: int  # of the collocation
    term_count: int  # of each Chebyshev series
    min_z: float  # the smallest z of the integration, if Δ ≥ 1

    def compute_min_z(self, exponent: Array) -> Array:
        """Return the z at which z^Δ has fallen to `min_z`, as far as the panels can reach."""
        power = jnp.clip(jnp.where(exponent > 0, 1 / exponent, 1.0), 1.0, _MAX_RANGE_FACTOR)
        return jnp.maximum(self.min_z**power, FINE_RESOLUTION.min_z)


# Down to T/μ of about 1e-3, this gives 1e-12 for analytic fields, and 1e-7 for any Δ above 0.3.
DEFAULT_RESOLUTION = Resolution(panel_count=16, term_count=64, min_z=1e-8)
# For lower temperatures, and for φ ~ z^Δ with any Δ above 0.3.
FINE_RESOLUTION = Resolution(panel_count=64, term_count=384, min_z=1e-30)


def _invert_stretched_coordinate(argument: np.ndarray, scales: Array) -> tuple[Array, Array]:
    """Return x and z at which `compute_stretched_coordinate` equals `argument`."""
    a, b = scales
    span = jnp.log1p(1 / scales).sum()
    x_part = b * jnp.expm1(span * (1 - argument) / 2)
    z_part = a * jnp.expm1(span * (1 + argument) / 2)
    x = (1 + a) * x_part / (1 + a + b + x_part)
    return x, (1 + b) * z_part / (1 + a + b + z_part)


_evaluate_clenshaw = jax.vmap(evaluate_chebyshev, (0, None))
_evaluate_series = jax.custom_jvp(_evaluate_clenshaw)


@_evaluate_series.defjvp
@with_default_settings
def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """Propagate all tangents by one matrix product, instead of one Clenshaw recurrence each."""
    (series, t), (series_tangent, t_tangent) = primals, tangents
    sums, slopes = jax.jvp(functools.partial(_evaluate_clenshaw, series), (t,), (jnp.ones_like(t),))

    def step_recurrence(pair: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        return (pair[1], 2 * t * pair[1] - pair[0]), pair[0]

    basis = lax.scan(step_recurrence, (jnp.ones_like(t), t), length=series.shape[1])[1]
    return sums, slopes * t_tangent + jnp.tensordot(series_tangent, basis, 1)


class DilatonBlackHole(Bulk):
    """A solution of the field equations of an `Action`, with h(0) = 1 and 16πG = 1.

    Create one with `Action.black_hole` or `Action.follow`. Near the boundary,

        φ = φ₁ r^-Δ + φ₂ r^(Δ - 3) + ...,    r = √h/z,

    where Δ is the smaller root of Δ (3 - Δ) = V''(0). The argument `T` of those methods sets the
    unit of energy.

    Attributes:
        exponent: Δ.
        source: φ₁.
        response: φ₂. It is NaN unless Δ = 1 and the fields are analytic at the boundary.
        horizon: φ, ρ, α² and B at the horizon, the last three per unit of its area.
        error: The estimated relative error of the fields.

    Example:
        >>> import holofermi as hf
        >>> bulk = hf.Action(V=6, Z=1).black_hole(phi_H=0.0, rho=2.0)
        >>> print(f"{bulk.charge_density:.6f} {bulk.phi_H:.6f}")
        2.000000 0.000000
    """

    series: Any  # (6, terms)
    scales: Any  # a and b of `compute_stretched_coordinate`
    slope: Any  # 4πT in the coordinate of the series
    unit: Any  # the ratio of T to that in the coordinate of the series
    horizon: Horizon
    exponent: Any
    source: Any
    response: Any
    error: Any  # the estimated relative error of the fields
    specific_heats: Any = (math.nan, math.nan)  # T ∂s/∂T at fixed ρ and at fixed μ
    boundary: str = eqx.field(static=True, default="ads4")

    def _evaluate_rows(self, x: Array, z: Array) -> tuple[Array, Array, Array, Array]:
        """Return the series' values, x and z in their coordinate, and the factor 1 + (unit - 1) z.

        A change of units shifts 1/z, and multiplies f and h by the square of that factor.
        """
        factor = x + self.unit * z
        x, z = x / factor, self.unit * z / factor
        return (
            _evaluate_series(self.series, compute_stretched_coordinate(x, z, self.scales, jnp)),
            x,
            z,
            factor,
        )

    @jax.jit
    def fields(self, x: Array, z: Array) -> Fields:
        rows, x, z, factor = self._evaluate_rows(x, z)
        f = factor**2 * x * (x + self.slope * z) * jnp.exp(rows[_F])
        A = self.unit * self.rho_H * x * jnp.exp(rows[_A])
        return Fields(f=f, h=factor**2 * jnp.exp(rows[_H]), A=A)

    @jax.jit
    def evaluate_coupling(self, x: Array, z: Array) -> Array:
        """Z(φ(z))."""
        return jnp.exp(self._evaluate_rows(x, z)[0][_Z])

    @jax.jit
    def evaluate_axion_coupling(self, x: Array, z: Array) -> Array:
        """Y(φ(z))."""
        return jnp.exp(self._evaluate_rows(x, z)[0][_Y])

    @jax.jit
    def _evaluate_dilaton(self, z: Array) -> Array:
        return self._evaluate_rows(1 - z, z)[0][_PHI]

    @with_default_settings
    def dilaton(self, z: ArrayLike) -> Any:
        """Return the dilaton φ at `z` (0 to 1), with the shape of `z`."""

        def evaluate() -> Array:
            return self._evaluate_dilaton(jnp.asarray(z, float))

        return (
            evaluate()
            if is_traced((self, z))
            else np.asarray(with_double_precision(evaluate)())[()]
        )

    @property
    def phi_H(self) -> Any:
        """φ at the horizon."""
        return self.horizon.phi

    @property
    def rho_H(self) -> Any:
        """The charge per unit horizon area."""
        return self.horizon.rho

    @property
    def horizon_area(self) -> Any:
        """h(1). Every Chebyshev polynomial is 1 at the horizon."""
        xp = jnp if is_traced(self) else np
        return self.unit**2 * xp.exp(xp.asarray(self.series)[_H].sum())

    @property
    def charge_density(self) -> Any:
        """ρ = -Z h A'."""
        return self.horizon.rho * self.horizon_area

    @property
    def axion_squared(self) -> Any:
        """α², by which the fields are differentiable also at α = 0."""
        return self.horizon.axion_squared * self.horizon_area

    @property
    def axion(self) -> Any:
        """The axions' strength |α|, in the unit of k."""
        return abs(self.axion_squared) ** 0.5

    @property
    def magnetic_field(self) -> Any:
        """B = F_xy."""
        return self.horizon.magnetic_field * self.horizon_area

    @property
    def butterfly_velocity(self) -> Any:
        """v_B, with v_B² = 2πT/(2h - h') at the horizon."""
        return (self.slope * self.unit**2 / (4 * self.horizon_area)) ** 0.5

    def _get_specific_heat(self, index: int) -> Any:
        if not is_traced(self.specific_heats) and math.isnan(self.specific_heats[index]):
            raise InputError(
                "The specific heat depends on the boundary condition on φ. Choose the black "
                "hole by `T_over_mu`, with `source` or `boundary_condition`."
            )
        return self.specific_heats[index]

    @property
    def specific_heat(self) -> Any:
        """T ∂s/∂T at fixed ρ, α and B, under the boundary condition that chose the black hole."""
        return self._get_specific_heat(0)

    @property
    def specific_heat_at_fixed_mu(self) -> Any:
        """T ∂s/∂T at fixed μ, α and B."""
        return self._get_specific_heat(1)

    def __repr__(self) -> str:
        if is_traced(self):
            return "DilatonBlackHole(traced)"
        optional = {"axion": self.axion, "magnetic_field": self.magnetic_field}
        suffix = "".join(f", {name}={value:.6g}" for name, value in optional.items() if value)
        return (
            f"DilatonBlackHole(phi_H={self.phi_H:.6g}, T={self.temperature:.6g}, "
            f"mu={self.chemical_potential:.6g}, charge_density={self.charge_density:.6g}, "
            f"entropy={self.entropy:.6g}{suffix})"
        )


def _fit_series(grid: Grid, rows: Array, scales: Array, term_count: int) -> tuple[Array, Array]:
    """The Chebyshev series of rows at the grid's nodes, and its estimated error."""
    nodes = chebyshev.chebpts1(term_count)
    transform = chebyshev.chebvander(nodes, term_count - 1).T * (2 / term_count)
    transform[0] /= 2
    series = (
        jnp.asarray(transform)
        @ grid.interpolate(rows, *_invert_stretched_coordinate(nodes, scales))
    ).T
    size = lax.stop_gradient(abs(series) / (1 + abs(series).max(1, keepdims=True)))
    negligible = lax.cummax(size, axis=1, reverse=True) < _ROUND_OFF * math.sqrt(term_count)
    return series - lax.stop_gradient(series * negligible), size[:, -_TAIL_TERM_COUNT:].sum(1).max()


@functools.partial(jax.jit, static_argnames="resolution")
def solve_field_equations(
    potentials: Potentials,
    horizon: Horizon,
    T: Array,
    resolution: Resolution = DEFAULT_RESOLUTION,
) -> DilatonBlackHole:
    """Solve for the black hole with these horizon data.

    If none exists, the result's `error` is large or NaN. `T` = 0 selects the units in which h'(1) =
    0.
    """
    panel_count, term_count, _ = resolution
    min_z = resolution.compute_min_z(lax.stop_gradient(potentials.exponent))
    grid, solution = field_equations.integrate_from_horizon(potentials, horizon, panel_count, min_z)
    x, z, phi, phi_slope, Z, Y, f, h, A, violation = solution
    slope = field_equations.compute_horizon_slope(potentials, horizon)
    rows = [jnp.log(f / (x * (x + slope * z))), jnp.log(h), jnp.log(A / x)]
    rows += [phi, jnp.log(Z), jnp.log(Y)]

    # Analytic fields vary on the scale 1/φ' near the boundary. A power of z varies on every scale.
    smooth_scale = jnp.maximum(1 / (1 + abs(phi_slope / z).max()), _MIN_SCALE_RATIO * min_z)
    candidates = lax.stop_gradient(
        jnp.array([[smooth_scale, grid.b], [_MIN_SCALE_RATIO * min_z, grid.b]])
    )
    fitted, tails = jax.vmap(_fit_series, (None, None, 0, None))(
        grid, jnp.stack(rows, -1), candidates, term_count
    )
    best = (tails[0] > jnp.maximum(tails[1], _SERIES_TOLERANCE)).astype(int)
    series, scales = fitted[best], candidates[best]

    # h(0) = 1 is a choice of the unit of x. f(0) = 1 is not imposed, and so checks the solution.
    at_boundary = series @ (-1.0) ** np.arange(term_count)
    series = series.at[np.array([_F, _H]), 0].add(-at_boundary[np.array([_F, _H])])
    error = jnp.max(jnp.array([tails[best], abs(at_boundary[_F]), abs(violation).max()]))

    unit = jnp.where(T == 0, 1.0, 4 * math.pi * T / slope)
    radius = unit * jnp.sqrt(h * jnp.exp(-at_boundary[_H])) / z
    source, response = _extract_falloff(potentials, grid, solution, radius, candidates[0, 0])
    response = jnp.where(is_analytic(potentials, horizon.axion_squared), response, jnp.nan)
    return DilatonBlackHole(
        series, scales, slope, unit, horizon, potentials.exponent, source, response, error
    )


def is_analytic(potentials: Potentials, axion_squared: ArrayLike) -> Array:
    """Whether φ is a power series in z: Δ = 1, and neither V'''(0) nor α² Y'(0) adds z² ln z."""
    cubic = jax.grad(jax.grad(jax.grad(potentials.V)))(0.0)
    axionic = axion_squared * jax.grad(potentials.Y)(0.0)
    return abs(potentials.exponent - 1) + abs(cubic) + abs(axionic) < 1e-9


def _extract_falloff(
    potentials: Potentials, grid: Grid, solution: Profiles, radius: Array, smooth_scale: Array
) -> tuple[Array, Array]:
    """Return φ₁ and φ₂, for fields that vary on the scale `smooth_scale` near the boundary."""
    delta, phi, phi_slope = potentials.exponent, solution.phi, solution.phi_slope
    source = (((3 - delta) * phi + phi_slope) / (3 - 2 * delta) * radius**delta)[-1, -1]
    # For Δ = 1, -r² (φ + dφ/d ln r) is φ₂ + O(z). It is a near cancellation, so it is taken at
    # moderate z and extrapolated.
    z = smooth_scale * _EXTRAPOLATION_Z
    samples = grid.interpolate(-(radius**2 * (phi + phi_slope))[..., None], 1 - z, z)[:, 0]
    return source, _EXTRAPOLATION_WEIGHTS @ samples
