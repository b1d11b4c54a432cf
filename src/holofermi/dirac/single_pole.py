"""Locate one pole of G from an initial guess, and compute its residue."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from holofermi.dirac import solver
from holofermi.dirac.probe import DiracProbe
from holofermi.dirac.propagate import OutputKind
from holofermi.errors import AccuracyError
from holofermi.radial.mesh import Mesh
from holofermi.radial.refinement import PendingPoints, refine_meshes
from holofermi.radial.zeros import ZeroLostError

# The Taylor series of S in ω is computed from its values on this circle. The first point has the
# lowest Im ω, and determines the path in z for all of them.
_CIRCLE = -1j * np.exp(2j * np.pi * np.arange(16) / 16)
# The circle's radius, as a fraction of the distance to the nearest singularity of S.
_RADIUS_FRACTION = 0.1
# A guess that needs more steps than this is not near a pole.
_MAX_NEWTON_STEPS = 6
# A pole that has not converged after this many meshes is limited by round-off.
_MAX_MESH_COUNT = 6
# The finite-difference step for ∂/∂k, which is used only to predict a continuation step.
_K_STEP = 1e-6
# A residue is computed from a derivative, so its tolerance is larger by this factor.
_RESIDUE_TOLERANCE_FACTOR = 10.0
# Below this |Im ω|/radius, the residue is computed from R.
_NEAR_AXIS_FRACTION = 0.03
# Below this |Im ω|/radius, Im ω is computed from the conserved flux, which is more precise than the
# zero of S.
_NARROW_POLE_FRACTION = 1e-7
# Within this distance of a Matsubara frequency, in units of 2πT, S and R vanish together.
_SKIPPING_TOLERANCE = 1e-9


class Pole(NamedTuple):
    """A zero of S, with the data for its continuation in k."""

    omega: complex
    gradient: complex  # ∂S/∂ω
    slope: complex  # dω/dk
    separation: float  # approximate distance to the nearest other pole
    mesh: Mesh  # the mesh on which the zero was located


class ResolvedPole(NamedTuple):
    """A pole of G, near which G = residue/(ω - omega)."""

    omega: complex
    residue: complex


def compute_matsubara_frequency(probe: DiracProbe, index: Any) -> Any:
    """Return the Matsubara frequency of `index`: a pole of S and R from the horizon series."""
    return -probe.profile.potential[0] - 2j * math.pi * probe.profile.temperature * (index + 0.5)


def find_matsubara_index(probe: DiracProbe, omega: complex) -> int:
    """Return the index of the Matsubara frequency nearest to `omega`."""
    spacing = 2 * math.pi * probe.profile.temperature
    return max(round(-omega.imag / spacing - 0.5), 0) if spacing else 0


def is_skipped(probe: DiracProbe, omega: complex) -> bool:
    """Return whether the zero of S at `omega` only cancels a pole of S, so that G has no pole."""
    distance = abs(omega - compute_matsubara_frequency(probe, find_matsubara_index(probe, omega)))
    return bool(distance < _SKIPPING_TOLERANCE * 2 * math.pi * probe.profile.temperature)


def _compute_circle_radius(probe: DiracProbe, omega: complex) -> float:
    """Return the radius of a circle about `omega` that avoids the branch cut or line of poles."""
    offset = omega.real + probe.profile.potential[0]
    clearance = abs(offset) if omega.imag < 0 else math.hypot(offset, omega.imag)
    return _RADIUS_FRACTION * max(2 * math.pi * probe.profile.temperature, min(clearance, 1.0))


def _generate_meshes(
    probe: DiracProbe, k: float, tolerance: float, centre: complex
) -> Iterator[Mesh]:
    circle = centre + _compute_circle_radius(probe, centre) * _CIRCLE
    meshes = probe.generate_meshes(circle, np.full(len(circle), k), False, tolerance)
    return itertools.islice(meshes, _MAX_MESH_COUNT)


def _find_nearest_zero(probe: DiracProbe, mesh: Mesh, k: float, centre: complex) -> Pole | None:
    """Return the zero nearest to `centre`, from the Taylor series of S with one pole removed."""
    radius = _compute_circle_radius(probe, centre)
    singular = compute_matsubara_frequency(probe, find_matsubara_index(probe, centre))
    circle, k_step = centre + radius * _CIRCLE, _K_STEP * max(abs(k), 1.0)
    momenta = np.repeat([k, k + k_step], len(circle))
    source = probe.solve_boundary_values(
        mesh, np.tile(circle, 2), momenta, OutputKind.SOURCE
    ).reshape(2, -1)
    series = source * (circle - singular) @ np.vander(_CIRCLE.conj(), increasing=True) / len(circle)
    if not np.isfinite(series).all():
        return None
    polynomial, shifted_polynomial = map(np.polynomial.Polynomial, series)
    roots: Any = polynomial.cutdeg(len(circle) // 2).roots()
    first, second = roots[abs(roots).argsort()[:2]]
    root = first - polynomial(first) / polynomial.deriv()(first)
    omega, gradient = complex(centre + radius * root), polynomial.deriv()(root) / radius
    slope = (polynomial(root) - shifted_polynomial(root)) / (k_step * gradient)
    return Pole(
        omega, gradient / (omega - singular or 1.0), slope, radius * abs(second - root), mesh
    )


def locate_pole(probe: DiracProbe, k: float, tolerance: float, omega: complex) -> Pole | None:
    """Locate the pole near `omega`, refining until two meshes agree; None if there is none."""
    for _ in range(_MAX_NEWTON_STEPS):
        if (
            pole := _find_nearest_zero(
                probe, next(_generate_meshes(probe, k, tolerance, omega)), k, omega
            )
        ) is None:
            return None
        step, radius = pole.omega - omega, _compute_circle_radius(probe, omega)
        omega += step / max(abs(step) * _RADIUS_FRACTION / radius, 1.0)
        if abs(step) < radius:
            break
    else:
        return None
    estimates: list[Pole] = []

    def solve(mesh: Mesh, _: PendingPoints) -> np.ndarray:
        centre = estimates[-1].omega if estimates else omega
        pole = _find_nearest_zero(probe, mesh, k, centre)
        if pole is None or not abs(pole.omega - centre) < radius:
            raise ZeroLostError
        estimates.append(pole)
        # A zero of S that only cancels one of its poles need not converge.
        return (
            np.zeros((2, 1))
            if is_skipped(probe, pole.omega)
            else np.array([[pole.omega], [pole.gradient]])
        )

    def compute_difference(coarse: np.ndarray, fine: np.ndarray) -> np.ndarray:
        scale = (
            [max(abs(omega), radius)],
            _RESIDUE_TOLERANCE_FACTOR * abs(fine[1]) + np.finfo(float).tiny,
        )
        return abs(coarse - fine) / np.array(scale)

    try:
        if refine_meshes(
            _generate_meshes(probe, k, tolerance, omega), solve, tolerance, compute_difference, 1.0
        ).converged:
            return estimates[-1]
    except ZeroLostError:
        return None
    raise AccuracyError(
        f"The pole near ω = {omega:.6g} cannot be located to {tolerance:g}. Try a larger "
        "tolerance, or a window that excludes it."
    )


def resolve_pole(probe: DiracProbe, k: float, tolerance: float, pole: Pole) -> ResolvedPole:
    """Compute a pole's residue R/S', and a narrow pole's half-width to full relative precision."""
    omega, momentum = np.array([pole.omega]), np.array([k])
    relative_width = abs(pole.omega.imag) / _compute_circle_radius(probe, pole.omega)
    if relative_width > _NEAR_AXIS_FRACTION:
        # R may be below the round-off error of S, so use the analytic continuation of the flux Im G
        # = 1/(4|S|²).
        mirrored = solver.solve_points(probe, omega.conj(), momentum, False, tolerance).item()
        return ResolvedPole(pole.omega, 0.5j * mirrored.conjugate() / pole.gradient)
    response = probe.solve_boundary_values(pole.mesh, omega, momentum, OutputKind.AT_POLE)[1].item()
    residue = response / pole.gradient
    if relative_width > _NARROW_POLE_FRACTION:
        return ResolvedPole(pole.omega, residue)
    # On the real axis, Im(1/G) = -1/(4|R|²).
    return ResolvedPole(complex(pole.omega.real, residue.real / (2 * abs(response)) ** 2), residue)
