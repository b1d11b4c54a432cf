"""S, R and the Jacobian of ln Im G at many real points, interpolated from a few hundred solves.

G has sharp peaks, but its numerator R and its denominator S do not. At an AdS boundary both are
entire in k, and their only singularities in ω are the poles at the Matsubara frequencies.
"""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
from jaxtyping import ArrayLike

from holofermi.dirac import batch
from holofermi.dirac.probe import DiracProbe
from holofermi.dirac.propagate import OutputKind, Points
from holofermi.dirac.rates import LAPSE, MASS, MOMENTUM, POTENTIAL
from holofermi.radial.collocation import build_radau_rule
from holofermi.radial.interpolation import Variable, interpolate_points
from holofermi.radial.mesh import BOUNDARY_PANEL, BOUNDARY_POINT, Mesh
from holofermi.radial.refinement import SAFETY_FACTOR

type _RowSolver = Callable[[np.ndarray, np.ndarray], np.ndarray]

# |S|² needs about 500 nodes, so interpolation saves a fit too little time on fewer points.
_MIN_FIT_POINT_COUNT = 2000
# Round-off limits an interpolant to about this relative error, a tenth of a fit's `misfit_floor`.
_MIN_FIT_TOLERANCE = 1e-10
# A derivative multiplies a step far below 1, so its error may be this many times the value's.
_DERIVATIVE_TOLERANCE_RATIO = 100.0
_FREQUENCY_STEP = 1e-7


def describe_variables(
    table: ArrayLike, mesh: Mesh, omega: np.ndarray, power: int = 1
) -> tuple[Variable, Variable]:
    """Return how S^`power` depends on ω and k, from the rates on a mesh with a horizon panel."""
    rates, (row_count, weight, *_) = np.asarray(table), mesh.layout
    exponent_slope = float(rates[BOUNDARY_POINT, MOMENTUM, 0])  # dν/dk, which is 0 unless in AdS2
    if mesh.start == "simple":
        # The first row has a node at the horizon, to round-off, where x/f = 1/(4πT).
        lapse, potential = rates[BOUNDARY_POINT, [LAPSE, POTENTIAL], 2].tolist()
        lapse = lapse or math.nan  # f overflows at some trial steps of a fit
        pi_T = 1 / (4 * lapse * float(mesh.nodes[0][BOUNDARY_POINT, 2]))
        frequency = Variable(-potential / lapse, 3 * pi_T, pole_distance=pi_T)
    else:
        frequency = Variable(0.0, float(abs(omega).min()) / 4, has_cut=True)
    # The growth of S with k is at most ∫K dz. In a throat the boundary panel's share is z^ν.
    rows = slice(BOUNDARY_PANEL + bool(exponent_slope), row_count)
    growth = abs(rates[rows, MOMENTUM] * weight[rows]) @ build_radau_rule(mesh.stages).integral[-1]
    # There S has branch points at ν = 0, which join in a cut if m = 0, and a pole at ν = -1/2.
    distance = min(abs(float(rates[BOUNDARY_POINT, MASS, 0])) or 0.5, 0.5)
    scale = distance / exponent_slope if exponent_slope else math.inf
    return frequency, Variable(0.0, scale, power * float(growth.sum()), bool(exponent_slope))


def interpolate_boundary_values(
    probe: DiracProbe,
    meshes: Iterator[Mesh],
    omega: np.ndarray,
    k: np.ndarray,
    with_response: bool,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return rows S, and R if `with_response`, and the indices that must be solved directly.

    At the other points, the errors of Im G and G are below `tolerance`. That includes the error of
    the mesh, which is interpolated too: as the difference from a finer mesh, on a quarter of the
    nodes. Returns None if no point can be interpolated.
    """
    coarse, fine = itertools.islice(meshes, 2)
    if not fine.has_horizon_panel:
        return None
    output_kind = OutputKind.RESPONSE if with_response else OutputKind.SOURCE

    def solve(omega: np.ndarray, k: np.ndarray, subset: np.ndarray) -> tuple | None:
        nonlocal coarse, fine
        pair, previous_error = (coarse, fine), math.inf
        while True:
            requests = (pair[0], omega, k), (pair[1], omega[subset], k[subset])
            (values, _), (fine_values, _) = probe.solve_requests(requests, output_kind)
            correction = fine_values - values[:, subset]
            max_error = abs(correction / fine_values).max()
            if max_error < tolerance / (4 * SAFETY_FACTOR):
                coarse, fine = pair
                return values, correction
            if not max_error < previous_error / 2 or (finer := next(meshes, None)) is None:
                return None
            pair, previous_error = (pair[1], finer), max_error

    variables = describe_variables(probe.get_rate_table(fine), fine, omega)
    return interpolate_points(solve, omega, k, variables, tolerance / 2)


def _interpolate_rows(
    solve: _RowSolver,
    variables: tuple[Variable, Variable],
    omega: np.ndarray,
    k: np.ndarray,
    tolerance: float,
    is_logarithm: bool = True,
) -> np.ndarray:
    """Return the rows of `solve`: a value that is accurate to `tolerance`, and further rows.

    If `is_logarithm`, they are ln Im G and its derivatives, and 1/Im G = 4|S|² is interpolated.
    """

    def solve_nodes(omega: np.ndarray, k: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, None]:
        rows = solve(omega, k)
        if is_logarithm:
            inverse = np.exp(-rows[:1])
            rows = np.concatenate([inverse, inverse * rows[1:]])
        # The further rows can need a higher degree, so a combination of them is checked as well.
        weights = np.sin(np.arange(1, len(rows)) ** 2) / _DERIVATIVE_TOLERANCE_RATIO
        return np.concatenate([rows[:1] + weights @ rows[1:], rows]), None

    result = None
    if len(k) >= _MIN_FIT_POINT_COUNT:
        tolerance = max(tolerance, _MIN_FIT_TOLERANCE)
        result = interpolate_points(solve_nodes, omega, k, variables, tolerance, slice(2))
    if result is None:
        return solve(omega, k)
    rows, remaining = result[0][1:], result[1]
    if is_logarithm:
        with np.errstate(all="ignore"):
            rows[1:] *= 1 / rows[0]
            rows[0] = -np.log(rows[0])
    if len(remaining):
        rows[:, remaining] = solve(omega[remaining], k[remaining])
    return rows


def linearise_amplitudes(
    table: ArrayLike, mesh: Mesh, omega: np.ndarray, k: np.ndarray
) -> np.ndarray:
    """Return the rows S, R, ∂S/∂ω and ∂R/∂ω, for |m| < 1/2 outside AdS2.

    They are as accurate as the forward difference in ω, whose error is about its step.
    """

    def solve(omega: np.ndarray, k: np.ndarray) -> np.ndarray:
        points = np.append(omega, omega + _FREQUENCY_STEP), np.tile(k, 2)
        # The source of the other quantisation is the response over i.
        source, other = (
            batch.solve_boundary_values(
                table, mesh, Points.from_arrays(*points, swapped), OutputKind.SOURCE
            )[0]
            for swapped in (False, True)
        )
        amplitudes, shifted = np.split(np.stack([source, 1j * other]), 2, axis=1)
        return np.concatenate([amplitudes, (shifted - amplitudes) / _FREQUENCY_STEP])

    variables = describe_variables(table, mesh, omega)
    return _interpolate_rows(solve, variables, omega, k, _FREQUENCY_STEP, is_logarithm=False)


def compute_log_spectral(
    table: ArrayLike,
    mesh: Mesh,
    omega: np.ndarray,
    k: np.ndarray,
    alternative: bool,
    tolerance: float,
) -> np.ndarray:
    """Return `batch.compute_log_spectral` to within `tolerance`, interpolated where possible."""

    def solve(omega: np.ndarray, k: np.ndarray) -> np.ndarray:
        return batch.compute_log_spectral(table, mesh, omega, k, alternative)[None]

    variables = describe_variables(table, mesh, omega, 2)
    return _interpolate_rows(solve, variables, omega, k, tolerance)[0]


def linearise_log_spectral(
    table: ArrayLike,
    tangent: ArrayLike,
    mesh: Mesh,
    omega: np.ndarray,
    k: np.ndarray,
    alternative: bool,
    tolerance: float,
    direction_count: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `batch.linearise_log_spectral`, interpolated where possible.

    The error of ln Im G is below `tolerance`. The Jacobian has its first `direction_count` columns.
    """

    def solve(omega: np.ndarray, k: np.ndarray) -> np.ndarray:
        log, jacobian = batch.linearise_log_spectral(table, tangent, mesh, omega, k, alternative)
        return np.concatenate([log[None], jacobian.T[:direction_count]])

    variables = describe_variables(table, mesh, omega, 2)
    rows = _interpolate_rows(solve, variables, omega, k, tolerance)
    return rows[0], rows[1:].T
