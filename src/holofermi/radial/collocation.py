"""One panel of Radau IIA collocation for the system u' = p v, v' = r u - d v on 0 ≤ t ≤ 1.

The rule is L-stable, and has no node at t = 0, so a panel may start at a singular point.
Eliminating u leaves one small linear system for each point; the points are the last axis.

Each result that is read many times passes through `lax.optimization_barrier`. Otherwise XLA
recomputes it in every consumer, and the time grows exponentially with the stage count.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array
from numpy.polynomial import legendre


class RadauRule(NamedTuple):
    """The nodes of a panel, and two matrices of shape (stages, stages)."""

    nodes: np.ndarray
    integral: np.ndarray  # from values at the nodes to their integrals from t = 0
    derivative: np.ndarray  # its inverse


@functools.cache
def build_radau_rule(stages: int) -> RadauRule:
    """Return the Radau IIA rule of order 2 × `stages` - 1."""
    polynomial = legendre.Legendre([0] * (stages - 1) + [-1, 1])
    roots = np.sort(polynomial.roots().real)
    roots -= polynomial(roots) / polynomial.deriv()(roots)
    integrals = legendre.legval(roots, legendre.legint(np.eye(stages), lbnd=-1)).T / 2
    integral = integrals @ np.linalg.inv(legendre.legvander(roots, stages - 1))
    return RadauRule((roots + 1) / 2, integral, np.linalg.inv(integral))


def sum_stages(terms: Array) -> Array:
    """Sum over a short first axis, as elementwise additions that XLA fuses with their producer."""
    return functools.reduce(lax.add, jnp.unstack(terms))


def _apply_matrix(matrix: np.ndarray, vectors: Array) -> Array:
    return lax.optimization_barrier(sum_stages(matrix.T[:, :, None] * vectors[:, None]))


def _multiply(a: Array, b: Array) -> Array:
    """Multiply complex arrays whose first axis holds the real and the imaginary part."""
    return a[0] * b + a[1] * (b[::-1] * np.reshape([-1.0, 1.0], (2, *[1] * (b.ndim - 1))))


def _eliminate_two_columns(system: Array) -> Array:
    """Eliminate the last two unknowns of `system`, of shape (2, stages, 1 + unknowns, points)."""
    first = system.shape[2] - 3
    pivot_rows = system[:, first : first + 2]
    # Multiply the two pivot rows by the inverse of their last 2 × 2 block [[a, b], [c, e]].
    a, b, c, e = (pivot_rows[:, row, column] for row in (0, 1) for column in (-2, -1))
    determinant = _multiply(a, e) - _multiply(b, c)
    scale = determinant * np.array([[1.0], [-1.0]]) / sum_stages(determinant**2)
    scale = lax.optimization_barrier(scale)[:, None, None]
    is_upper = np.array([True, False])[:, None, None]
    diagonal, off_diagonal = (
        jnp.where(is_upper, upper[:, None, None], lower[:, None, None])
        for upper, lower in ((e, a), (b, c))
    )
    rows = pivot_rows[:, :, :-2]
    rows = _multiply(diagonal, rows) - _multiply(off_diagonal, rows[:, ::-1])
    rows = lax.optimization_barrier(_multiply(scale, rows))
    upper, lower = rows[:, :1], rows[:, 1:]
    cleared = system[:, :, :-2] - _multiply(system[:, :, -2:-1], upper)
    cleared -= _multiply(system[:, :, -1:], lower)
    # Copy the pivot rows directly: computing them by subtraction would lose digits.
    row = np.arange(system.shape[1])[:, None, None]
    return lax.optimization_barrier(
        jnp.where(row // 2 != first // 2, cleared, jnp.where(row == first, upper, lower))
    )


@functools.partial(jax.jit, static_argnames="transpose")
def _solve_stage_system(
    left: Array, right: Array, d: Array, rhs: Array, transpose: bool = False
) -> Array:
    """Solve (D + diag(d) - diag(left) A diag(right)) v = rhs at each point.

    This is Gauss-Jordan elimination in plain array operations, which is faster than batched LAPACK
    and, unlike it, cannot deadlock. Eliminating from the last node to the first keeps the pivots
    away from zero for any d = γ/t with Re γ > -1, so no pivoting is needed. Two columns are
    eliminated at a time, which halves the passes over memory and requires an even stage count.
    The real and the imaginary parts are stored apart, so that the loops over points vectorise.
    """
    stages = len(rhs)
    _, A, D = build_radau_rule(stages)
    # Column 0 of the system is the right-hand side.
    A, D = (np.pad(m.T if transpose else m, ((0, 0), (1, 0)))[..., None] for m in (A, D))
    unit, first = np.eye(stages, stages + 1, 1)[..., None], np.eye(1, stages + 1)[..., None]
    right = jnp.pad(right, ((1, 0), (0, 0)))
    left, right, d, rhs = lax.optimization_barrier(
        [jnp.stack([term.real, term.imag]) for term in (left, right, d, rhs)]
    )
    system = np.stack([D, 0 * D]) + unit * d[:, :, None] + first * rhs[:, :, None]
    system = lax.optimization_barrier(system - A * _multiply(left[:, :, None], right[:, None]))
    for _ in range(stages // 2):
        system = _eliminate_two_columns(system)
    return lax.complex(*system[:, :, 0])


def solve_panel(p: Array, r: Array, d: Array, u: Array, v: Array) -> tuple[Array, Array]:
    """Return u at t = 1 and v at every node, from `u` and `v` at t = 0. The last node is t = 1.

    p, r and d have shape (stages, points), and u and v are complex, with shape (points,).
    """
    _, A, D = build_radau_rule(len(p))
    stage_v = _solve_stage_system(r, p, d, D.sum(1)[:, None] * v + r * u)
    return u + sum_stages(A[-1][:, None] * p * stage_v), stage_v


def solve_panel_adjoint(
    p: Array, r: Array, d: Array, u: Array, stage_v: Array, u_cotangent: Array, v_cotangent: Array
) -> tuple[Array, ...]:
    """Return the cotangents of p, r, d, u and v in `solve_panel`, from those of u(1) and v(1)."""
    _, A, D = build_radau_rule(len(p))
    weighted = A[-1][:, None] * u_cotangent
    last = np.eye(len(p))[-1][:, None]
    multiplier = _solve_stage_system(p, r, d, weighted * p + last * v_cotangent, transpose=True)
    return (
        stage_v * (weighted + _apply_matrix(A.T, multiplier * r)),
        multiplier * (u + _apply_matrix(A, p * stage_v)),
        -multiplier * stage_v,
        u_cotangent + sum_stages(multiplier * r),
        sum_stages(D.sum(1)[:, None] * multiplier),
    )
