"""σ(ω) where axions or a magnetic field couple the gauge field to the momentum.

The perturbations are δA = a, δg_ti = hH/z² and δψ, each as x + iy components. With ' = d/dz,

    a' = (ωE + ρH)/(fZ)                 v' = -ωP/(hYf)
    E' = -Z (ωa + BH)/f                 P' = 2P/z + hY (H + ωv)/f
    H' = (z²ρa - z²BE + α²P)/h²

Here fZa' = ωE + ρH is the current, δψ = -iαv, and P is the axions' radial momentum. No rate
diverges as ω, α or B tends to 0, so none of these limits loses digits. Two solutions fall into the
horizon. Their combination with H + ωv = 0 at z = 0 has no source but the electric field, and

    σ_xx - iσ_xy = (E - ρv)/(i (a - Bv))    at z = 0.

The method is the Radau collocation of `radial`, with the phase e^(iω∫dz/f) factored out. A panel's
system is too large for elimination in JAX to pay, so LAPACK solves it.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from holofermi.io.programs import Program
from holofermi.maxwell.medium import Medium, compute_horizon_couplings
from holofermi.maxwell.propagate import build_inward_nodes
from holofermi.radial.collocation import build_radau_rule
from holofermi.radial.mesh import BOUNDARY_PANEL, FIRST_PANEL, Mesh

_A, _E, _H, _V, _P = range(_FIELD_COUNT := 5)
# For each rate of `compute_rates` but the last: its equation, its field, and its power of ω.
_COUPLINGS = (
    *((_A, _E, 1), (_A, _H, 0), (_E, _A, 1), (_E, _H, 0)),
    *((_H, _A, 0), (_H, _E, 0), (_H, _P, 0)),
    *((_V, _P, 1), (_P, _P, 0), (_P, _H, 0), (_P, _V, 1)),
)
# The systems of this many frequencies are solved together, which keeps them in the CPU's cache.
_BLOCK_SIZE = 32


def _build_basis() -> np.ndarray:
    """Return the matrix that each rate multiplies, of shape (powers of ω, rates, 5, 5)."""
    basis = np.zeros((2, len(_COUPLINGS) + 1, _FIELD_COUNT, _FIELD_COUNT), complex)
    for index, (row, column, power) in enumerate(_COUPLINGS):
        basis[power, index, row, column] = 1
    basis[1, -1] = -1j * np.eye(_FIELD_COUNT)
    return basis


_BASIS = _build_basis()


class _Constants(NamedTuple):
    Z: Any  # at the horizon
    inertia: Any  # 1/hY at the horizon
    rho: Any
    B: Any
    axion_squared: Any


def compute_rates(medium: Medium, x: Array, z: Array, dz: Array) -> Array:
    """Return one vector of `_Constants`, the fields' scales, and each rate times dz/dt.

    On each panel, the fields times their scales are of comparable size. Without them, LAPACK's
    pivots would lose all digits on a cold black hole.
    """
    f, h, *_ = medium.bulk.fields(x, z)
    Z, hY = medium.coupling(x, z), h * medium.axion_coupling(x, z)
    rho, B, axion_squared = medium.rho, medium.magnetic_field, medium.axion_squared
    # At z = 0, any large rate imposes P = 0.
    dilation = 2 / jnp.maximum(z, abs(dz) * np.finfo(float).eps ** 2)
    rates = (
        *(1 / (f * Z), rho / (f * Z), -Z / f, -B * Z / f),
        *(rho * (z / h) ** 2, -B * (z / h) ** 2, axion_squared / h**2),
        *(-1 / (hY * f), dilation, hY / f, hY / f),
        1 / f,
    )
    horizon_Z, horizon_hY = compute_horizon_couplings(medium)
    constants = _Constants(horizon_Z, 1 / horizon_hY, rho, B, axion_squared)
    axion = jnp.sqrt(abs(axion_squared) + np.finfo(float).tiny ** 0.5)
    scales = Z**0.5, Z**-0.5, h / (z * f**0.5), axion * hY**0.5 / z, axion / (z * hY**0.5)
    panel_scales = lax.stop_gradient(jnp.stack(scales, -1)[:, z.shape[1] // 2])
    table = jnp.stack([dz * rate for rate in rates], -1)
    return jnp.concatenate([jnp.array(constants), panel_scales.ravel(), table.ravel()])


_compiled_rates = Program(compute_rates)


class _Solution(NamedTuple):
    """The solution with a - Bv = 1 at z = 0. The first axis of each array is the frequency."""

    sigma: np.ndarray
    amplitudes: np.ndarray  # a and P at the horizon
    stage_values: list[np.ndarray]  # (stages, 5) on each panel, from the boundary inward
    boundary_covector: np.ndarray  # δσ by δ(fields) at z = 0, once H + ωv = 0 is restored


class CoupledSystem:
    """The collocation equations on one mesh, for a vector from `compute_rates`."""

    def __init__(self, rates: np.ndarray, mesh: Mesh) -> None:
        ends = np.cumsum([len(_Constants._fields), mesh.capacity * _FIELD_COUNT])
        constants, scales, table = np.split(rates, ends)
        self._constants, self._scales = _Constants(*constants), scales.reshape(-1, _FIELD_COUNT)
        self._table = table.reshape(mesh.capacity, mesh.stages, -1)
        self._rows = [*range(FIRST_PANEL, mesh.layout.row_count), BOUNDARY_PANEL]
        derivative = build_radau_rule(mesh.stages).derivative
        self._derivative = np.kron(derivative, np.eye(_FIELD_COUNT)).astype(complex)
        self._start_weights = derivative.sum(1)

    def _assemble_matrix(self, row: int, omega: np.ndarray) -> np.ndarray:
        """Return the matrices of a panel's equations, for the scaled fields."""
        stages, scales = len(self._start_weights), self._scales[row]
        basis = _BASIS * scales[:, None] / scales
        constant, slope = np.tensordot(self._table[row], basis, (1, 1)).swapaxes(0, 1)
        matrix = np.tile(self._derivative, (len(omega), 1, 1))
        blocks = matrix.reshape(len(omega), stages, _FIELD_COUNT, stages, _FIELD_COUNT)
        np.einsum("nsisj->nsij", blocks)[...] -= constant + omega[:, None, None, None] * slope
        return matrix

    def _integrate(self, omega: np.ndarray) -> _Solution:
        (Z, inertia, rho, B, _), count = self._constants, len(omega)
        pair = np.zeros((count, _FIELD_COUNT, 2), complex)
        pair[:, [_A, _E], 0], pair[:, [_P, _V], 1] = (1, 1j * Z), (1, 1j * inertia)
        panels = []
        for row in self._rows:
            scales = self._scales[row][:, None]
            start = self._start_weights[:, None, None] * (scales * pair)[:, None]
            matrix = self._assemble_matrix(row, omega)
            scaled = np.linalg.solve(matrix, start.reshape(count, -1, 2)).reshape(start.shape)
            stage_pairs, mixing = scaled / scales, _compute_orthonormal_mixing(scaled[:, -1])
            pair = stage_pairs[:, -1] @ mixing
            panels.append((stage_pairs, mixing))

        a, E, H, v, _ = pair.swapaxes(0, 1)
        source = H + omega[:, None] * v
        weights = source[:, ::-1] * (1, -1)
        # This is the sum of weights × v, without its cancellation.
        shift = H[:, 1] * v[:, 0] - H[:, 0] * v[:, 1]
        field = (weights * a).sum(1) - B * shift
        sigma = ((weights * E).sum(1) - rho * shift) / (1j * field)

        covector = np.zeros((count, _FIELD_COUNT), complex)
        covector[:, _A], covector[:, _E], covector[:, _V] = -sigma, -1j, 1j * rho + B * sigma
        response = np.einsum("ni,nik,nk->n", covector, pair, source.conj())
        multiplier = response / (abs(source) ** 2).sum(1)
        covector[:, _H] -= multiplier
        covector[:, _V] -= multiplier * omega

        amplitudes, stage_values = (weights / field[:, None])[..., None], []
        for stage_pairs, mixing in reversed(panels):
            amplitudes = mixing @ amplitudes
            stage_values.append(np.einsum("nsik,nk->nsi", stage_pairs, amplitudes[..., 0]))
        return _Solution(sigma, amplitudes[..., 0], stage_values, covector)

    def _differentiate(self, omega: np.ndarray, solution: _Solution) -> np.ndarray:
        """Return the derivatives of σ by the vector of rates, by the discrete adjoint."""
        count, covector = len(omega), solution.boundary_covector
        by_table = np.zeros((count, *self._table.shape), complex)
        basis = (_BASIS[0] + omega[:, None, None, None] * _BASIS[1]).reshape(
            count, -1, _FIELD_COUNT**2
        )
        for row, values in zip(reversed(self._rows), solution.stage_values, strict=True):
            end = np.zeros_like(values)
            end[:, -1] = covector / self._scales[row]
            transposed = self._assemble_matrix(row, omega).swapaxes(1, 2)
            multipliers = np.linalg.solve(transposed, end.reshape(count, -1, 1)).reshape(end.shape)
            multipliers *= self._scales[row]
            products = multipliers[..., None] * values[..., None, :]
            by_table[:, row] = products.reshape(count, -1, _FIELD_COUNT**2) @ basis.swapaxes(1, 2)
            covector = self._start_weights @ multipliers
        (a, P), v = solution.amplitudes.T, solution.stage_values[0][:, -1, _V]
        by_constants = _Constants(
            1j * covector[:, _E] * a, 1j * covector[:, _V] * P, 1j * v, solution.sigma * v, 0 * v
        )
        by_scales = np.zeros((count, self._scales.size))
        return np.column_stack([*by_constants, by_scales, by_table.reshape(count, -1)])

    def _integrate_blocks(self, omega: np.ndarray) -> Iterator[tuple[np.ndarray, _Solution]]:
        for first in range(0, len(omega), _BLOCK_SIZE):
            block = omega[first : first + _BLOCK_SIZE]
            yield block, self._integrate(block)

    def _combine_flux(self, solution: _Solution) -> np.ndarray:
        """Return σ with Re σ from the conserved flux, which is accurate however small it is."""
        constants = self._constants
        weights = constants.Z, constants.axion_squared * constants.inertia
        return abs(solution.amplitudes) ** 2 @ weights + 1j * solution.sigma.imag

    @np.errstate(all="ignore")
    def solve(self, omega: np.ndarray) -> np.ndarray:
        """Return σ_xx - iσ_xy at real, nonzero `omega`."""
        blocks = self._integrate_blocks(omega)
        return np.concatenate([self._combine_flux(solution) for _, solution in blocks])

    @np.errstate(all="ignore")
    def linearise(self, omega: np.ndarray, tangents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `solve(omega)`, and its change along each column of `tangents` of the rates."""
        values, changes = [], []
        for block, solution in self._integrate_blocks(omega):
            gradient = self._differentiate(block, solution)
            values.append(self._combine_flux(solution))
            changes.append(gradient.real @ tangents + 1j * (gradient.imag @ tangents))
        return np.concatenate(values), np.concatenate(changes)


def _compute_orthonormal_mixing(pair: np.ndarray) -> np.ndarray:
    """Return the 2 × 2 matrices that make each pair of columns orthonormal (Gram-Schmidt).

    In a long throat one solution outgrows the other. The second column is only scaled, so that it
    stays free of the gauge field as α → 0.
    """
    first, second = np.moveaxis(pair, -1, 0)
    second_scale = 1 / np.linalg.norm(second, axis=1)
    overlap = np.vecdot(second, first) * second_scale**2
    first_scale = 1 / np.linalg.norm(first - overlap[:, None] * second, axis=1)
    rows = [first_scale, 0 * first_scale], [-overlap * first_scale, second_scale]
    return np.moveaxis(np.array(rows), -1, 0)


def solve_on_mesh(medium: Medium, mesh: Mesh, omega: np.ndarray) -> np.ndarray:
    """Return σ_xx - iσ_xy on one mesh, at real, nonzero `omega`; NaN if it is singular."""
    rates = np.asarray(_compiled_rates(medium, *build_inward_nodes(mesh)))
    try:
        return CoupledSystem(rates, mesh).solve(omega)
    except np.linalg.LinAlgError:  # round-off, deep in an extremal throat
        return np.full(omega.shape, complex(np.nan))
