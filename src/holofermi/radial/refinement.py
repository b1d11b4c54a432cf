"""Solve on successively finer meshes until two agree."""

import sys
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from holofermi.radial.mesh import Mesh

# The points that have not converged yet: a slice of all, or their indices.
type PendingPoints = slice | np.ndarray

# The finer mesh's error is usually a tenth of the difference between two meshes, and at worst a few
# times that difference.
SAFETY_FACTOR = 6.0
# While some points have not converged, a small difference at another may be accidental. It is
# accepted only below tolerance/margin, where margin is max_error/tolerance, clipped to this range.
_MARGIN_RANGE = 20.0, 3000.0


class RefinementResult(NamedTuple):
    """The result of `refine_meshes`."""

    converged: bool
    values: np.ndarray  # (rows, points), each point from the finest mesh that it was solved on
    error: float  # the largest difference between the last two meshes
    min_error: float  # the minimum of `error` over all refinements
    worst_index: int  # the point with the largest difference between the last two meshes
    coarse: Mesh  # the second-to-last mesh
    fine: Mesh  # the last mesh
    # The indices solved on it, if the errors had stopped decreasing; they may agree by chance.
    stalled_indices: np.ndarray


def compute_relative_error(coarse: np.ndarray, fine: np.ndarray) -> np.ndarray:
    """Return the elementwise relative difference."""
    return abs(coarse - fine) / (abs(fine) + sys.float_info.min)


def compute_absolute_error(coarse: np.ndarray, fine: np.ndarray) -> np.ndarray:
    """Return the elementwise absolute difference."""
    return abs(coarse - fine)


def refine_meshes(
    meshes: Iterable[Mesh],
    solve: Callable[[Mesh, PendingPoints], np.ndarray],
    tolerance: float,
    difference: Callable[[np.ndarray, np.ndarray], np.ndarray] = compute_relative_error,
    safety: float = SAFETY_FACTOR,
    round_off: float = 0.0,
) -> RefinementResult:
    """Refine until every point agrees between two meshes, or `meshes` is exhausted.

    `solve(mesh, pending)` gives values of shape (rows, points) at `points[pending]`. A point that
    has converged is not solved again. The first agreement must be `safety` times better than the
    tolerance. A difference below `round_off` that a finer mesh does not halve is accepted.
    """
    sequence = iter(meshes)
    coarse = fine = next(sequence)
    values = np.array(solve(coarse, slice(None)))
    pending = np.arange(values.shape[1])
    max_error, min_error, worst_index, is_converging = np.inf, np.inf, 0, True
    for mesh in sequence:
        coarse, fine, previous_error = fine, mesh, max_error
        selection = slice(None) if len(pending) == values.shape[1] else pending
        fine_values = solve(fine, selection)
        with np.errstate(all="ignore"):
            error = np.fmin(difference(values[:, selection], fine_values).max(0), np.inf)
        values[:, selection] = fine_values
        max_error, worst_index = float(error.max()), int(pending[error.argmax()])
        min_error = min(min_error, max_error)
        # Errors that stop decreasing are round-off, so a single small difference may be accidental.
        if (
            (is_converging and max_error <= tolerance / safety)
            or max(max_error, previous_error) <= tolerance
            or previous_error / 2 < max_error < round_off
        ):
            is_stalled = not (is_converging and max_error < previous_error / 2)
            stalled = pending if is_stalled else pending[:0]
            return RefinementResult(
                True, values, max_error, min_error, worst_index, coarse, fine, stalled
            )
        is_converging = is_converging and max_error < previous_error / 2
        margin = np.clip(max_error / tolerance, *_MARGIN_RANGE)
        pending = pending[(error > tolerance / margin) | (pending == worst_index)]
    return RefinementResult(False, values, max_error, min_error, worst_index, coarse, fine, pending)
