"""The Einstein-Maxwell-dilaton equations, integrated from the horizon to the boundary.

The Lagrangian is L = R - ½(∂φ)² + V(φ) - ¼ Z(φ) F² - ½ Y(φ) Σ (∂ψ_I)², with the axions ψ_I = α x_I
and the magnetic field F_xy = B. In the metric of Eq. 30, with s = √h, x = 1 - z and ' = d/dx:

    s'' = -¼ φ'² s
    A' = ρ/(Z h)
    (h² (f/h)'/z²)' = α² Y/z² + (ρ²/Z + B² Z)/h
    (f h φ'/z²)' = -h V_φ/z⁴ - (ρ²/Z² - B²) Z_φ/2h + α² Y_φ/z²

Here the horizon has h = 1 and h' = 0, which fixes the units of k and of ω, and then
8πT = V - (ρ²/Z + B² Z)/2 - α² Y there. The method is Gauss collocation on panels of equal width in
ln((x + b)/z), where b is about the distance to the inner horizon.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float
from numpy.polynomial import legendre

Function = Callable[[Array], Array]

_NODES_PER_PANEL = 16
_ROOTS, _WEIGHTS = legendre.leggauss(_NODES_PER_PANEL)
_TO_LEGENDRE = np.linalg.inv(legendre.legvander(_ROOTS, _NODES_PER_PANEL - 1))
# From values at the nodes of a panel of width 1 to integrals up to each node, and to its end.
_ANTIDERIVATIVES = legendre.legint(_TO_LEGENDRE, lbnd=-1, scl=0.5)
_INTEGRATION_MATRIX = legendre.legval(np.append(_ROOTS, 1.0), _ANTIDERIVATIVES).T
_BARYCENTRIC_WEIGHTS = (-1.0) ** np.arange(_NODES_PER_PANEL) * np.sqrt((1 - _ROOTS**2) * _WEIGHTS)
# The equations are of Volterra type, so the error of the n-th iteration on a panel falls as
# 1/(2n)!, and about ten iterations reach round-off. This limit only stops a divergent solution.
_MAX_ITERATIONS = 31
_ITERATION_TOLERANCE = 1e-14
# The grid's scale b, in units of 8πT/V. The inner horizon of a near-extremal Einstein-Maxwell black
# hole lies at twice this.
_GRID_SCALE = 0.25


class Potentials(eqx.Module):
    """V, Z and Y as scalar functions. Their parameters are their pytree leaves."""

    V: Function
    Z: Function
    Y: Function

    @property
    def exponent(self) -> Array:
        """The smaller root Δ of Δ (3 - Δ) = V''(0): φ goes as z^Δ at the boundary."""
        return 1.5 - jnp.sqrt(2.25 - jax.grad(jax.grad(self.V))(0.0))

    def compute_extremal_values(self, phi_H: Array) -> Array:
        """Return the ρ, α and B at each of which, without the others, a horizon has T = 0."""
        V, Z = self.V(phi_H), self.Z(phi_H)
        return jnp.sqrt(V * jnp.array([2 * Z, 1 / self.Y(phi_H), 2 / Z]))


class Horizon(NamedTuple):
    """The data that determine a black hole, in the unit of x in which h(1) = 1."""

    phi: Any
    rho: Any
    axion_squared: Any = 0.0
    magnetic_field: Any = 0.0

    def compute_energy_density(self, Z: Array, Y: Array, inverse_area: Any = 1.0) -> Array:
        """Return twice the energy density of F and the axions, where z²/h is `inverse_area`."""
        gauge_field = (self.rho**2 / Z + self.magnetic_field**2 * Z) / 2
        return inverse_area * (inverse_area * gauge_field + self.axion_squared * Y)


class _State(NamedTuple):
    phi: Array
    flux: Array  # f h φ'/z²
    s: Array
    s_slope: Array
    A: Array  # per unit of ρ
    heat: Array  # h² (f/h)'/z², which is 4πT at the horizon
    f_over_h: Array


class Profiles(NamedTuple):
    """The solution at the nodes, each of shape (panels, nodes)."""

    x: Array
    z: Array
    phi: Array
    phi_slope: Array  # dφ/d ln r, where r = √h/z
    Z: Array
    Y: Array
    f: Array
    h: Array
    A: Array  # per unit of ρ
    violation: Array  # of Einstein's radial constraint, which is imposed at the horizon alone


class Grid(NamedTuple):
    """Panels of equal width in τ = ln((1 + x/b)/z), which is 0 at the horizon."""

    b: Array
    width: Array

    def compute_position(self, tau: Array) -> tuple[Array, Array]:
        """Return x and z at the grid coordinate `tau`."""
        denominator = 1 + self.b * jnp.exp(tau)
        return self.b * jnp.expm1(tau) / denominator, (1 + self.b) / denominator

    def interpolate(
        self, values: Float[Array, "panels nodes n"], x: Array, z: Array
    ) -> Float[Array, "points n"]:
        """Interpolate node `values` to (x, z). Points beyond the last panel are clamped to it."""
        panel_coordinate = jnp.minimum(
            jnp.log((1 + x / self.b) / z) / self.width, len(values) - 1e-9
        )
        panel = panel_coordinate.astype(int)
        distance = 2 * (panel_coordinate - panel)[:, None] - 1 - _ROOTS
        weights = _BARYCENTRIC_WEIGHTS / jnp.where(distance == 0, 1e-30, distance)
        weights /= weights.sum(1, keepdims=True)
        # One dense matrix is faster than a gather, since all tangents then share its product.
        matrix = (panel[:, None] == np.arange(len(values)))[..., None] * weights[:, None]
        return jnp.dot(matrix.reshape(len(x), -1), values.reshape(-1, values.shape[-1]))


def _evaluate_with_derivative(function: Function, phi: Array) -> tuple[Array, Array]:
    return jax.jvp(jax.vmap(function), (phi,), (jnp.ones_like(phi),))


def _solve_fixed_point(update: Function, guess: Float[Array, "2 nodes"]) -> Array:
    """The root of y = update(y), differentiated by the implicit function theorem."""

    def iterate(residual: Function, initial: Array) -> Array:
        def should_continue(carry: tuple[Array, Array, int]) -> Array:
            y, change, count = carry
            return (abs(change) > _ITERATION_TOLERANCE * abs(y).max(1, keepdims=True)).any() & (
                count < _MAX_ITERATIONS
            )

        def step(carry: tuple[Array, Array, int]) -> tuple[Array, Array, int]:
            change = residual(carry[0])
            return carry[0] - change, change, carry[2] + 1

        return lax.while_loop(should_continue, step, (initial, jnp.full_like(initial, jnp.inf), 0))[
            0
        ]

    def solve_linear(linear: Function, rhs: Array) -> Array:
        # The iteration converges, so 1/(1 - K) = (1 + K)(1 + K²)(1 + K⁴)... All tangents share one
        # matrix, and this avoids LAPACK, which can deadlock under vmap.
        inverse = jnp.eye(rhs.size)
        power = inverse - jax.vmap(linear)(inverse.reshape(-1, *rhs.shape)).reshape(rhs.size, -1).T
        for _ in range(_MAX_ITERATIONS.bit_length()):
            inverse, power = inverse + power @ inverse, power @ power
        return (inverse @ rhs.ravel()).reshape(rhs.shape)

    return lax.custom_root(lambda y: y - update(y), guess, iterate, solve_linear)


def compute_horizon_slope(potentials: Potentials, horizon: Horizon) -> Array:
    """4πT, where h'(1) = 0. It is positive for an outer horizon."""
    V, Z, Y = (function(horizon.phi) for function in (potentials.V, potentials.Z, potentials.Y))
    return (V - horizon.compute_energy_density(Z, Y)) / 2


def integrate_from_horizon(
    potentials: Potentials, horizon: Horizon, panel_count: int, min_z: ArrayLike
) -> tuple[Grid, Profiles]:
    """Integrate the field equations from the horizon data at z = 1 to z = `min_z`."""
    phi_H, rho, axion_squared, magnetic_field = horizon
    slope = compute_horizon_slope(potentials, horizon)
    b = lax.stop_gradient(_GRID_SCALE * 2 * slope / potentials.V(phi_H))
    grid = Grid(b, jnp.log((1 + 1 / b) / min_z) / panel_count)
    x, z = grid.compute_position(grid.width * (np.arange(panel_count)[:, None] + (_ROOTS + 1) / 2))

    def solve_panel(start: _State, nodes: tuple[Array, Array]) -> tuple[_State, Profiles]:
        x, z = nodes
        dx = grid.width * z * (x + b) / (1 + b)

        def integrate_fields(guess: Array, rows: slice) -> tuple[_State, Array, Array]:
            """Integrate all fields and evaluate Z and Y, given φ' and s at the nodes."""

            def integrate_rate(initial: Array, rate: Array) -> Array:
                return initial + jnp.dot(_INTEGRATION_MATRIX[rows], rate[:_NODES_PER_PANEL] * dx)

            phi_x, s = guess
            h, node_rows = s * s, slice(_NODES_PER_PANEL)
            phi = integrate_rate(start.phi, phi_x)
            V_phi = _evaluate_with_derivative(potentials.V, phi[node_rows])[1]
            Z, Z_phi = _evaluate_with_derivative(potentials.Z, phi[node_rows])
            Y, Y_phi = _evaluate_with_derivative(potentials.Y, phi[node_rows])
            electric, magnetic, axionic = (
                (rho / Z) ** 2 / h,
                magnetic_field**2 / h,
                axion_squared / z**2,
            )
            flux = integrate_rate(
                start.flux, -h * V_phi / z**4 - (electric - magnetic) * Z_phi / 2 + axionic * Y_phi
            )
            s_slope = integrate_rate(start.s_slope, -(phi_x**2) * s / 4)
            A = integrate_rate(start.A, 1 / (Z * h))
            heat = integrate_rate(start.heat, (electric + magnetic) * Z + axionic * Y)
            f_over_h = integrate_rate(start.f_over_h, z * z * heat[node_rows] / (h * h))
            s = integrate_rate(start.s, s_slope)
            return _State(phi, flux, s, s_slope, A, heat, f_over_h), Z, Y

        def update(guess: Array) -> Array:
            state = integrate_fields(guess, slice(-1))[0]
            return jnp.stack([z * z * state.flux / (state.f_over_h * state.s**4), state.s])

        guess = jnp.stack([jnp.zeros_like(z), jnp.full_like(z, start.s)])
        phi_x, s = root = _solve_fixed_point(update, guess)
        state, Z, Y = integrate_fields(root, slice(None))
        phi, _, _, s_slope, A, heat, f_over_h = (field[:-1] for field in state)
        h = s * s
        f, expansion = f_over_h * h, 1 + z * s_slope / s
        f_x = z * z * heat / h + 2 * f * s_slope / s
        gravity = 2 * expansion * (f * expansion + 2 * f + z * f_x)
        matter = jax.vmap(potentials.V)(phi) + f * (z * phi_x) ** 2 / 2
        violation = (gravity + horizon.compute_energy_density(Z, Y, z * z / h)) / matter - 1
        profiles = Profiles(x, z, phi, z * phi_x / expansion, Z, Y, f, h, A, violation)
        return _State(*(field[-1] for field in state)), profiles

    zero = jnp.zeros_like(phi_H)
    start = _State(phi_H, flux=zero, s=zero + 1, s_slope=zero, A=zero, heat=slope, f_over_h=zero)
    return grid, lax.scan(solve_panel, start, (x, z))[1]
