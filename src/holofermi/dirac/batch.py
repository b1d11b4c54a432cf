"""Compiled Dirac kernels for flat arrays of concrete points, on a fixed, unchecked mesh."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from holofermi.dirac import propagate
from holofermi.dirac.propagate import OutputKind, Points, Table
from holofermi.radial.chunks import ChunkedKernel
from holofermi.radial.device import get_chunk_size
from holofermi.radial.mesh import Layout, Mesh

# Tangent directions are padded to a multiple of this, so that one compiled Jacobian serves most
# fits.
TANGENT_BATCH_SIZE = 104
# A second thread is faster above this value of panels × points; for a Jacobian, above a fifth of
# it.
_MIN_PARALLEL_PANEL_COUNT = 4000


def _pack_settings(
    mesh: Mesh, sign: float, output_kind: OutputKind = OutputKind.SOURCE, spinor: bool = False
) -> np.ndarray:
    """Return these as one array, since each argument of a program costs as much as 30 panels."""
    row_count, weight, has_simple_horizon, log_match = mesh.layout
    scalars = [row_count, has_simple_horizon, output_kind, spinor, sign, log_match]
    return np.concatenate([weight.ravel(), scalars])


def _unpack_settings(settings: Array, table: Table) -> tuple[Layout, Array, Array, Array]:
    """Return the layout, the sign, the output kind and the spinor flag."""
    row_count, has_simple_horizon, output_kind, spinor, sign = settings[-6:-1].real
    weight = settings[:-6].reshape(len(table), -1)
    layout = Layout(row_count.astype(int), weight, has_simple_horizon > 0, settings[-1])
    return layout, sign, output_kind, spinor > 0


def _solve_chunk(shared: tuple[Table, Table, Array], chunk: Array) -> Array:
    omega, k, real, imag, job_index = chunk
    is_second = job_index[0].real > 0
    first_table, second_table, both_settings = shared
    table = jnp.where(is_second, second_table, first_table)
    settings = jnp.where(is_second, both_settings[1], both_settings[0])
    layout, sign, output_kind, spinor = _unpack_settings(settings, table)
    points = Points(omega, k, real + 1j * imag, sign)
    return jnp.stack(propagate.solve_boundary_values(table, layout, points, output_kind, spinor))


def _compute_value_and_jacobian(shared: tuple[Table, Array, Array], chunk: Array) -> Array:
    table, tangent, settings = shared
    layout, sign, *_ = _unpack_settings(settings, table)
    points = Points(chunk[0], chunk[1], np.zeros(chunk.shape[1], complex), sign)
    direction_count, point_count = tangent.shape[1], len(points.k)

    def accumulate(jacobian: Array, row: Array | int, derivative: Array) -> Array:
        return jacobian + tangent[row].reshape(direction_count, -1) @ derivative.reshape(
            -1, point_count
        )

    value, jacobian = propagate.compute_vjp(
        table,
        layout,
        points,
        propagate.compute_log_spectral,
        accumulate,
        jnp.zeros((direction_count, point_count)),
    )
    return jnp.concatenate([value[None], jacobian])


_boundary_kernel: ChunkedKernel = ChunkedKernel(_solve_chunk)
_jacobian_kernel: ChunkedKernel = ChunkedKernel(_compute_value_and_jacobian)


class Job(NamedTuple):
    """Points to solve on one mesh."""

    table: ArrayLike
    mesh: Mesh
    points: Points


def solve_jobs(jobs: Sequence[Job], output_kind: OutputKind, spinor: bool) -> list[np.ndarray]:
    """Return `solve_boundary_values` of one or two jobs, such as a mesh and its refinement.

    Two jobs share one call of the program, whose overhead equals about 500 panels at one point.
    """
    first, last = jobs[0], jobs[-1]
    if first.mesh.capacity != last.mesh.capacity:
        return [solve_jobs([job], output_kind, spinor)[0] for job in jobs]
    # The second job starts at a new chunk. Until then, the first point is repeated.
    first_count, last_count = len(first.points.k), len(last.points.k)
    offset = first_count + -first_count % get_chunk_size() if len(jobs) > 1 else 0
    ranges = [slice(first_count), slice(offset, None)][: len(jobs)]
    dtype = np.result_type(float, *first.points[:2], *last.points[:2])
    packed = np.empty((5, offset + last_count), dtype)
    for index, (job, columns) in enumerate(zip(jobs, ranges, strict=True)):
        omega, k, ratio, _ = job.points
        packed[:4, columns], packed[4, columns] = (omega, k, ratio.real, ratio.imag), index
    packed[:, first_count:offset] = packed[:, :1]
    tables = [first.table, last.table]
    settings = np.array(
        [_pack_settings(job.mesh, job.points.sign, output_kind, spinor) for job in (first, last)]
    )
    if np.iscomplexobj(packed):
        # One compiled program serves complex ω and k, on straight paths and on arcs.
        tables, settings = [np.asarray(table, complex) for table in tables], settings + 0j
    split_block = packed.shape[1] * last.mesh.panel_count > _MIN_PARALLEL_PANEL_COUNT
    rows = _boundary_kernel((*tables, settings), packed, split_block)
    return [rows[: 1 if output_kind is OutputKind.SOURCE else 2, columns] for columns in ranges]


def solve_boundary_values(
    table: ArrayLike, mesh: Mesh, points: Points, output_kind: OutputKind
) -> np.ndarray:
    """Return rows S, and R if `output_kind` includes it."""
    return solve_jobs([Job(table, mesh, points)], output_kind, spinor=False)[0]


def compute_log_spectral(
    table: ArrayLike, mesh: Mesh, omega: np.ndarray, k: np.ndarray, alternative: bool = False
) -> np.ndarray:
    """Return ln Im G₂₂ at real frequencies, or ln Im(-1/G₂₂) if `alternative`."""
    points = Points.from_arrays(omega, k, alternative)
    (source,) = solve_boundary_values(table, mesh, points, OutputKind.SOURCE)
    with np.errstate(all="ignore"):
        return np.asarray(propagate.compute_log_spectral(source))


def linearise_log_spectral(
    table: ArrayLike,
    tangent: ArrayLike,
    mesh: Mesh,
    omega: np.ndarray,
    k: np.ndarray,
    alternative: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return ln Im G₂₂ and its Jacobian, of shape (points, directions).

    `tangent` is the derivative of the rate table, with shape (rows, directions, 5, stages).
    """
    split_block = 5 * len(k) * mesh.panel_count > _MIN_PARALLEL_PANEL_COUNT
    settings = _pack_settings(mesh, -1.0 if alternative else 1.0)
    output = _jacobian_kernel((table, tangent, settings), np.array([omega, k], float), split_block)
    return output[0], output[1:].T
