"""Integrate the in-falling solution from the horizon, and match it to the boundary solutions.

With y₊ ∓ i z₋ = e^(i∫W) (α, β) and c = iK - M, the equation is α' = cβ, β' = c̄α - 2iWβ. Both
stay smooth however large ω is, until a wave is reflected. The source S and the response R are
Wronskians with the solutions z^(±ν) × (analytic), so there is no cutoff, and Im G = 1/(4|S|²).
"""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from holofermi.dirac.rates import DIPOLE, LAPSE, MASS, MOMENTUM, POTENTIAL
from holofermi.radial import collocation
from holofermi.radial.mesh import BOUNDARY_PANEL, BOUNDARY_POINT, FIRST_PANEL, Layout

Table = Float[Array, "rows 5 stages"]
# W, K and M.
type Terms = tuple[Array, Array, Array]
# ν, cos θ and sin θ at each point: see `compute_boundary_rotation`.
type Rotation = tuple[Array, Array, Array]


class OutputKind(enum.IntEnum):
    """Which boundary values to compute."""

    SOURCE = enum.auto()  # S alone, which gives Im G at real ω and k
    RESPONSE = enum.auto()  # S and R
    # S, and the amplitude of the normalisable solution, which equals R where S = 0 and has no
    # contact terms.
    AT_POLE = enum.auto()


class Points(NamedTuple):
    """Flat arrays with one value for each point, and a scalar `sign`."""

    omega: Any
    k: Any
    initial_ratio: Any  # β/α at the start of a mesh that has no horizon panel, and otherwise 0
    sign: Any  # -1 swaps the source and the response: the alternative quantisation

    @classmethod
    def from_arrays(
        cls, omega: np.ndarray, k: np.ndarray, alternative: bool = False, initial_ratio: Any = None
    ) -> Points:
        initial_ratio = np.zeros(len(k), complex) if initial_ratio is None else initial_ratio
        return cls(omega, k, initial_ratio, -1.0 if alternative else 1.0)


def _compute_terms(rates: Array, points: Points) -> Terms:
    """Return W, K and M, from `rates` whose last axis broadcasts with the points."""
    W = rates[LAPSE] * points.omega + rates[POTENTIAL]
    K = rates[MOMENTUM] * points.k + rates[DIPOLE]
    return W, K, jnp.broadcast_to(rates[MASS], K.shape)


def _compute_rate_derivatives(cotangents: Terms, points: Points) -> Array:
    """Return the derivatives by the five rates, from those by W, K and M."""
    W, K, M = lax.optimization_barrier(cotangents)
    return jnp.stack([W * points.omega, W, K * points.k, K, M])


def compute_boundary_rotation(
    K0: Any, M0: Any, throat: Any, sign: Any, xp: Any
) -> tuple[Any, Any, Any]:
    """Return ν (Eq. 44), and cos θ and sin θ of the spinor rotation β → β e^(iθ) (Eq. 43).

    The rotation turns the singular terms K0/z and M0/z into a mass term ν/z alone. At an AdS
    boundary K0 = 0, and ν = m. `xp` is NumPy or jax.numpy.
    """
    trivial = K0**2 + M0**2 == 0
    norm = xp.sqrt(xp.where(trivial, 1.0, K0**2 + M0**2))
    nu = xp.where(throat, xp.where(trivial, 0.0, norm), M0)
    cos = xp.where(throat, xp.where(trivial, 0.0, M0 / norm), 1.0)
    sin = xp.where(throat, xp.where(trivial, -1.0, -K0 / norm), 0.0)
    return sign * nu, sign * cos, sign * sin


def _compute_rotation(table: Table, boundary_terms: Terms, points: Points) -> Rotation:
    is_throat = table[BOUNDARY_POINT, MOMENTUM, 0] != 0
    return compute_boundary_rotation(*boundary_terms[1:], is_throat, points.sign, jnp)


def _get_row(layout: Layout, step: Array) -> Array:
    return jnp.where(step < layout.row_count, step, BOUNDARY_PANEL)


def _compute_panel_terms(table: Table, layout: Layout, row: Array, points: Points) -> Terms:
    """Return W, K and M per unit of t, with shape (stages, points)."""
    return _compute_terms((table[row] * layout.weight[row])[..., None], points)


def _compute_coefficients(
    terms: Terms, rotation: Rotation, layout: Layout, step: Array, spinor: Any
) -> tuple[Array, ...]:
    """Return the coefficients p, r and d of one step.

    An inner panel solves for u = α and v = gβ. At a simple horizon β ∝ √t, so g = √t makes v
    smooth there; on other panels g = 1. If `spinor`, it solves for (u, v) = (y₊, z₋) e^(∫M).

    Each boundary solution is z^(±ν) times a regular pair, with u = 1 and v = 0 at z = 0. That pair
    obeys the spinor's equation after the `rotation`, with the signs of W and M reversed for z^ν.
    """
    W, K, M = terms
    t = collocation.build_radau_rule(len(W)).nodes[:, None]
    is_horizon_panel = layout.has_simple_horizon & (step == FIRST_PANEL)
    g, inverse = jnp.where(is_horizon_panel, t**0.5, 1.0), jnp.where(is_horizon_panel, t**-0.5, 1.0)
    wave_terms = (
        _combine(-M * inverse, K * inverse),
        _combine(-M * g, -K * g),
        _combine(jnp.where(is_horizon_panel, -0.5 / t, 0.0) + jnp.zeros_like(W), 2 * W),
    )
    is_inner = step < layout.row_count
    cos, sin = jnp.where(is_inner, 1.0, rotation[1]), jnp.where(is_inner, 0.0, rotation[2])
    sign = jnp.where(step == layout.row_count, -1.0, 1.0)
    W, K, M = sign * W, K * cos + M * sin, sign * (M * cos - K * sin)
    is_wave = is_inner & jnp.logical_not(spinor)
    return tuple(
        jnp.where(is_wave, *pair)
        for pair in zip(wave_terms, (W - K, -(W + K), -2 * M), strict=True)
    )


def _combine(a: Array, b: Array) -> Array:
    """Return a + ib."""
    return a + 1j * b if jnp.iscomplexobj(a) else lax.complex(a, b)


def _propagate(
    table: Table,
    layout: Layout,
    points: Points,
    rotation: Rotation,
    step_count: Any,
    spinor: Any,
    history: Array | None = None,
) -> tuple[Array, Array | None]:
    """Return (u, v) at the matching point for the in-falling solution, for z^ν and for z^-ν.

    One loop solves the inner panels, and then the boundary panel once for each boundary solution,
    so that the program holds the linear solver only once. If `history` is given, each step stores
    its initial u and its v at every node in it.
    """

    def solve_step(step: Array, carry: tuple) -> tuple:
        states, history = carry
        solution = jnp.maximum(step + 1 - layout.row_count, 0)
        terms = _compute_panel_terms(table, layout, _get_row(layout, step), points)
        p, r, d = lax.optimization_barrier(
            _compute_coefficients(terms, rotation, layout, step, spinor)
        )
        u, v = lax.dynamic_index_in_dim(states, solution, keepdims=False)
        end_u, stage_v = collocation.solve_panel(p, r, d, u, v)
        if history is not None:
            record = jnp.concatenate([u[None], stage_v])
            history = lax.dynamic_update_index_in_dim(history, record, step - FIRST_PANEL, 0)
        state = jnp.stack([end_u, stage_v[-1]])
        return lax.dynamic_update_index_in_dim(states, state, solution, 0), history

    states = np.array([[1.0], [0.0]]) + np.eye(1, 6, 1).reshape(3, 2, 1) * points.initial_ratio
    return lax.fori_loop(FIRST_PANEL, step_count, solve_step, (jnp.asarray(states), history))


def _get_quadrature(table: Table) -> np.ndarray:
    return collocation.build_radau_rule(table.shape[-1]).integral[-1]


def _integrate_boundary_terms(table: Table, layout: Layout, points: Points) -> Terms:
    """Return the integrals of W, K and M over the boundary panel."""
    rates = table[BOUNDARY_PANEL] * layout.weight[BOUNDARY_PANEL] * _get_quadrature(table)
    return _compute_terms(rates.sum(1)[:, None], points)


def _match_boundary(
    states: Array, rotation: Rotation, integrals: Terms, layout: Layout, spinor: Any
) -> tuple[Array, Array, Array]:
    """Return S, R and the amplitude of the normalisable solution.

    S is the Wronskian of the in-falling solution with z^ν, and R with z^-ν. `integrals` are those
    of `_integrate_boundary_terms`.
    """
    (u, v), (main, minor), (response_main, response_minor) = states
    nu, cos, sin = rotation
    alpha, beta = jnp.where(spinor, u - 1j * v, u), jnp.where(spinor, u + 1j * v, v)
    beta = beta * _combine(cos, sin)
    W, K, M = integrals
    t, integral, _ = collocation.build_radau_rule(layout.weight.shape[1])
    log_length = layout.log_match - integral[-1] @ (1 / t)  # less the quadrature of ∫dz/z
    growth = jnp.exp(nu * log_length + M * cos - K * sin)
    # Include the boundary panel's part of e^(i∫W), so that S does not depend on the mesh.
    phase = _combine(jnp.cos(W), jnp.sin(W))
    y, z = lax.optimization_barrier(((alpha + beta) * 0.5 * phase, (alpha - beta) * 0.5j * phase))
    norm = (minor * minor.conj() + main * main.conj()).real
    return (
        (y * main - z * minor) * growth,
        (z * response_main - y * response_minor) * (1 / growth),
        (y * minor.conj() + z * main.conj()) * (1 / (norm * growth)),
    )


def solve_boundary_values(
    table: Table, layout: Layout, points: Points, output_kind: Any, spinor: Any = False
) -> tuple[Array, Array]:
    """Return the source S and the response R, up to a common phase.

    `output_kind` is an `OutputKind`; if it is `SOURCE`, R has no meaning. It and `spinor` may be
    traced, so that one program serves them all.

    If `spinor`, the panels propagate (y₊, z₋) e^(∫M) from (1, `points.initial_ratio`), instead of
    (α, β). Use that in an interior where K is comparable to W, so that the in-falling wave is not
    e^(i∫W).
    """
    rotation = _compute_rotation(
        table, _compute_terms(table[BOUNDARY_POINT, :, :1], points), points
    )
    step_count = layout.row_count + 1 + (output_kind == OutputKind.RESPONSE.value)
    states, _ = _propagate(table, layout, points, rotation, step_count, spinor)
    integrals = _integrate_boundary_terms(table, layout, points)
    source, response, amplitude = _match_boundary(states, rotation, integrals, layout, spinor)
    return source, jnp.where(output_kind == OutputKind.AT_POLE.value, amplitude, response)


def compute_log_spectral(source: Array) -> Array:
    """Return ln Im G at real frequency, from the conserved flux (Appendix B)."""
    return -2 * source.__array_namespace__().log(2 * abs(source))


def compute_real_green(source: Array, response: Array) -> Array:
    return (response / source).real


def get_output_kind(observable: Callable[..., Array]) -> OutputKind:
    """Return what `observable` needs: only `compute_real_green` takes R besides S."""
    return OutputKind.RESPONSE if observable is compute_real_green else OutputKind.SOURCE


def compute_vjp[Accumulator](
    table: Table,
    layout: Layout,
    points: Points,
    observable: Callable[..., Array],
    accumulate: Callable[[Accumulator, Array | int, Array], Accumulator],
    accumulator: Accumulator,
) -> tuple[Array, Accumulator]:
    """Return a real `observable` at each point, and accumulate its derivatives by every rate.

    One adjoint pass over the panels handles all points. `accumulate(accumulator, row, derivative)`
    is called at least once for each row of `table`, with a term of its derivative, of shape (5,
    stages, points), and returns the updated accumulator.
    """
    (capacity, _, stages), point_count = table.shape, len(points.k)
    solution_count = 1 + (get_output_kind(observable) is OutputKind.RESPONSE)
    step_count = layout.row_count + solution_count
    rotation, rotation_vjp = jax.vjp(
        lambda terms: _compute_rotation(table, terms, points),
        _compute_terms(table[BOUNDARY_POINT, :, :1], points),
    )
    history = lax.empty((capacity, 1 + stages, point_count), points.initial_ratio.dtype)
    states, history = _propagate(table, layout, points, rotation, step_count, False, history)
    value, match_vjp = jax.vjp(
        lambda states, rotation, integrals: observable(
            *_match_boundary(states, rotation, integrals, layout, False)[:solution_count]
        ),
        states,
        rotation,
        _integrate_boundary_terms(table, layout, points),
    )
    state_cotangents, rotation_cotangent, integral_cotangent = match_vjp(jnp.ones_like(value))

    def solve_adjoint_step(index: Array, carry: tuple) -> tuple:
        state_cotangents, rotation_cotangent, accumulator = carry
        step = step_count - 1 - index
        row, solution = _get_row(layout, step), jnp.maximum(step + 1 - layout.row_count, 0)
        coefficients, coefficient_vjp = jax.vjp(
            lambda terms, rotation: _compute_coefficients(terms, rotation, layout, step, False),
            _compute_panel_terms(table, layout, row, points),
            rotation,
        )
        record = lax.dynamic_index_in_dim(history, step - FIRST_PANEL, keepdims=False)
        p, r, d = lax.optimization_barrier(coefficients)
        adjoint = collocation.solve_panel_adjoint(
            p,
            r,
            d,
            record[0],
            record[1:],
            *lax.dynamic_index_in_dim(state_cotangents, solution, keepdims=False),
        )
        by_terms, by_rotation = coefficient_vjp(lax.optimization_barrier(adjoint[:3]))
        quadrature = jnp.where(step == layout.row_count, _get_quadrature(table), 0.0)[:, None]
        by_terms = jax.tree.map(
            lambda direct, integral: (direct + quadrature * integral) * layout.weight[row, :, None],
            by_terms,
            integral_cotangent,
        )
        return (
            lax.dynamic_update_index_in_dim(state_cotangents, jnp.stack(adjoint[3:]), solution, 0),
            jax.tree.map(jnp.add, rotation_cotangent, by_rotation),
            accumulate(accumulator, row, _compute_rate_derivatives(by_terms, points)),
        )

    _, rotation_cotangent, accumulator = lax.fori_loop(
        0,
        step_count - FIRST_PANEL,
        solve_adjoint_step,
        (state_cotangents, rotation_cotangent, accumulator),
    )
    derivative = _compute_rate_derivatives(rotation_vjp(rotation_cotangent)[0], points)
    derivative = lax.optimization_barrier(derivative)[:, None] * np.eye(stages, 1)
    return value, accumulate(accumulator, BOUNDARY_POINT, derivative)
