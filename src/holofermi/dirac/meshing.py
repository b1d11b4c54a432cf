"""The mesh on which a fit repeatedly evaluates ln Im G and its Jacobian."""

import functools
import itertools
import math
import threading
from typing import NamedTuple

import numpy as np

from holofermi.bulk.base import Bulk
from holofermi.bulk.fermion import Fermion
from holofermi.dirac import batch, interpolated
from holofermi.dirac.adiabatic import AdiabaticProbe
from holofermi.dirac.request import DEFAULT_TOLERANCE
from holofermi.dirac.scaling import ScalingProbe
from holofermi.dirac.solver import create_probe
from holofermi.errors import AccuracyError
from holofermi.precision import with_double_precision
from holofermi.radial.mesh import Mesh
from holofermi.radial.refinement import PendingPoints, compute_absolute_error, refine_meshes

# A fit uses a fixed stage count, so that it needs only one compiled Jacobian.
_STAGE_COUNT = 8
# The error is approximately proportional to fineness^-order.
_CONVERGENCE_ORDER = 18
# A coarser mesh saves too little time.
_MIN_FINENESS = 0.6
# An error below this that a finer mesh does not halve is attributed to round-off.
_ROUND_OFF_ERROR = 1e-9


class FitMesh(NamedTuple):
    mesh: Mesh
    finer_values: np.ndarray | None  # ln Im G on the finer mesh of the convergence check


@functools.cache
def prepare_kernels() -> list[threading.Thread]:
    """Start background threads that compile or load a fit's value and Jacobian kernels."""
    mesh = Mesh(np.array([0.0, -1.0]), _STAGE_COUNT, "simple")
    table = np.zeros((mesh.capacity, 5, _STAGE_COUNT))
    tangent = np.zeros((len(table), batch.TANGENT_BATCH_SIZE, *table.shape[1:]))
    point = mesh, np.ones(1), np.ones(1)
    threads = [
        threading.Thread(target=batch.compute_log_spectral, args=(table, *point)),
        threading.Thread(target=batch.linearise_log_spectral, args=(table, tangent, *point)),
    ]
    for thread in threads:
        thread.start()
    return threads


@with_double_precision
def build_fit_mesh(
    bulk: Bulk,
    fermion: Fermion,
    omega: np.ndarray,
    k: np.ndarray,
    tolerance: float,
    *,
    check: bool = True,
    max_panel_count: float = math.inf,
    alternative: bool = False,
) -> FitMesh:
    """Build a mesh on which the error of ln Im G is below `tolerance`, or at the round-off level.

    If `check` is false, the planned mesh is returned without a convergence check.

    Raises:
        InputError: The background is invalid.
        AccuracyError: No mesh with at most `max_panel_count` panels reaches `tolerance`.
    """
    fineness = max((DEFAULT_TOLERANCE / tolerance) ** (1 / _CONVERGENCE_ORDER), _MIN_FINENESS)
    probe = create_probe(bulk, fermion, alternative)
    if isinstance(probe, ScalingProbe):
        probe = AdiabaticProbe(bulk, fermion, probe.profile)
    probe.require_horizon_panel(omega)
    probe.check_points(omega, k, with_response=False)
    meshes = probe.build_grading(omega, k).generate_meshes(fineness, _STAGE_COUNT)

    def solve(mesh: Mesh, pending: PendingPoints) -> np.ndarray:
        table = probe.get_rate_table(mesh)
        arguments = omega[pending], k[pending], alternative, tolerance / 4
        return interpolated.compute_log_spectral(table, mesh, *arguments)[None]

    if (first := next(meshes)).panel_count <= max_panel_count:
        if not check:
            return FitMesh(first, None)
        finer_meshes = itertools.takewhile(
            lambda mesh: mesh.panel_count <= 1.5 * max_panel_count, meshes
        )
        sequence = itertools.chain([first], finer_meshes)
        refined = refine_meshes(
            sequence, solve, tolerance, compute_absolute_error, 1.0, _ROUND_OFF_ERROR
        )
        if refined.error <= max(tolerance, _ROUND_OFF_ERROR):
            return FitMesh(refined.coarse, refined.values[0])
    raise AccuracyError(
        "The fit reached a geometry that varies too steeply for the solver to converge to "
        f"{tolerance:g}."
    )
