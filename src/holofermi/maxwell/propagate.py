"""Integrate the in-falling wave a(z) e^(-iωt) of the gauge field from horizon to boundary.

Without axions or a magnetic field, it obeys an equation of its own:

    (f Z a')' + (Z ω²/f - z² ρ²/h²) a = 0,        σ = f Z a'/(iωa) at z = 0

With the phase factored out, a = e^(iω∫dz/f) u and v = f Z u', this is

    u' = v/(f Z),        v' = (z² ρ²/h² - iω Z') u - 2iω v/f,

whose solution is regular at the horizon, and smooth at any ω. The boundary panel solves for a and
f Z a' themselves, since Z' may be infinite at z = 0.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from holofermi.io.programs import Program
from holofermi.maxwell.medium import Medium, compute_horizon_couplings
from holofermi.radial import collocation
from holofermi.radial.chunks import ChunkedKernel
from holofermi.radial.mesh import BOUNDARY_PANEL, BOUNDARY_POINT, FIRST_PANEL, Mesh

Table = Float[Array, "rows 6 stages"]


@Program
def _compute_rates(medium: Medium, x: Any, z: Any, dz: Any) -> Table:
    """Return 1/fZ, z²ρ²/h², Z', Z/f and 1/f, each times dz/dt; and Z."""
    f, h, *_ = medium.bulk.fields(x, z)
    Z, Z_t = jax.jvp(medium.coupling, (x, z), (-dz, dz))
    return jnp.stack([dz / (f * Z), dz * (z * medium.rho / h) ** 2, Z_t, dz * Z / f, dz / f, Z], 1)


def _solve_boundary_values(shared: tuple[Table, Array], omega: Array) -> Array:
    """Return a and f Z a' at z = 0, for |a| = 1 at the horizon."""
    table, row_count = shared

    def step_panel(row: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        is_boundary_panel = row == row_count
        p, mass, Z_t, inertia, lapse, _ = table[
            jnp.where(is_boundary_panel, BOUNDARY_PANEL, row), ..., None
        ]
        u, v = state
        v += jnp.where(is_boundary_panel, 1j * omega * table[row_count - 1, -1, -1] * u, 0.0)
        r = mass - jnp.where(is_boundary_panel, omega**2 * inertia, 1j * omega * Z_t)
        d = jnp.where(is_boundary_panel, 0.0, 2j * omega * lapse)
        u, stage_v = collocation.solve_panel(p + 0 * d, r, d, u, v)
        return u, stage_v[-1]

    ones = jnp.ones(omega.shape, complex)
    boundary_values = lax.fori_loop(FIRST_PANEL, row_count + 1, step_panel, (ones, 0 * ones))
    return jnp.stack(boundary_values)


_boundary_kernel: ChunkedKernel = ChunkedKernel(_solve_boundary_values)


def build_inward_nodes(mesh: Mesh) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return x, z and dz/dt, with the boundary panel reversed so that it ends at z = 0."""
    x, z = (nodes.copy() for nodes in mesh.nodes)
    dz = mesh.layout.weight * z
    edge = z[BOUNDARY_PANEL, -1]
    z[BOUNDARY_PANEL], dz[BOUNDARY_PANEL] = edge - z[BOUNDARY_PANEL], -edge
    x[BOUNDARY_PANEL] = 1 - z[BOUNDARY_PANEL]
    # No wave crosses this row, whose nodes are singular.
    x[BOUNDARY_POINT] = z[BOUNDARY_POINT] = 0.5
    return x, z, dz


def solve_on_mesh(medium: Medium, mesh: Mesh, omega: np.ndarray) -> np.ndarray:
    """Return σ on one mesh, at real, nonzero `omega`."""
    table = _compute_rates(medium, *build_inward_nodes(mesh))
    a, current = _boundary_kernel((table, mesh.layout.row_count), omega)
    # The conserved flux gives Re σ to full relative precision, however small it is.
    with np.errstate(all="ignore"):
        real = float(compute_horizon_couplings(medium)[0]) / abs(a) ** 2
        return real - 1j * (current / a).real / omega
