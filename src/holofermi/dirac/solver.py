"""G and Im G to a tolerance: select the probe class for an interior, and refine its meshes."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator

import jax
import numpy as np

from holofermi.bulk.base import Bulk
from holofermi.bulk.fermion import Fermion
from holofermi.bulk.interior import EXTREMAL
from holofermi.dirac.extremal import THROAT_S, ExtremalProbe
from holofermi.dirac.interpolated import interpolate_boundary_values
from holofermi.dirac.lower_half_plane import is_near_round_off
from holofermi.dirac.probe import DiracProbe, convert_boundary_values
from holofermi.dirac.radial_profile import build_radial_profile
from holofermi.dirac.rates import is_compilable
from holofermi.dirac.scaling import ScalingProbe
from holofermi.dirac.thermal import ThermalProbe
from holofermi.errors import AccuracyError
from holofermi.radial.interpolation import MIN_POINT_COUNT
from holofermi.radial.mesh import Mesh
from holofermi.radial.refinement import (
    PendingPoints,
    RefinementResult,
    compute_relative_error,
    refine_meshes,
)

# Probes are cached with their meshes, for repeated calls such as those of a root finder.
_PROBE_CACHE_SIZE = 4
# An extremal geometry whose fields vary by more than this below `THROAT_S` approaches AdS2 as a
# fractional power, and is solved as a general power law.
_MAX_THROAT_VARIATION = 1e-9
# Where round-off may be near the tolerance, two meshes can agree by chance. The solution is then
# repeated with all edges shifted by each of these in s, which changes only its round-off.
_ROUND_OFF_SHIFTS = (0.001, 0.002, 0.003, 0.004, 0.005)
# All of those must agree to this fraction of the tolerance, since they also share a bias.
_ROUND_OFF_FRACTION = 0.4
# In AdS2, S spans decades, and its interpolant has round-off of 1e-10 instead of 1e-12. A fit of
# such spectra loses up to three digits, so interpolation must save more time there.
_MIN_THROAT_POINT_COUNT = 2000
_FAILURE_CAUSES = (
    "The point may lie on a pole or deep in the lower half-plane, Re G may be lost to round-off at "
    "a large exponent, or the background may not be smooth."
)


def create_probe(bulk: Bulk, fermion: Fermion, alternative: bool = False) -> DiracProbe:
    """Sample and validate a background, and create the probe for its kind of interior."""
    profile = build_radial_profile(bulk, fermion, alternative)
    if profile.interior.thermal:
        return ThermalProbe(bulk, fermion, profile)
    inner = profile.samples.s < THROAT_S
    if (
        profile.interior is EXTREMAL
        and np.ptp(np.log(profile.momentum[inner])) < _MAX_THROAT_VARIATION
    ):
        return ExtremalProbe(bulk, fermion, profile)
    return ScalingProbe(bulk, fermion, profile)


@functools.lru_cache(_PROBE_CACHE_SIZE)
def _create_cached_probe(
    structure: jax.tree_util.PyTreeDef, leaves: tuple[float, ...], alternative: bool
) -> DiracProbe:
    bulk, fermion = jax.tree.unflatten(structure, leaves)
    return create_probe(bulk, fermion, alternative)


def get_probe(bulk: Bulk, fermion: Fermion, alternative: bool = False) -> DiracProbe:
    """Return a probe, from the cache if the inputs depend only on their numeric leaves."""
    leaves, structure = jax.tree.flatten((bulk, fermion))
    if is_compilable(bulk, fermion) and all(isinstance(leaf, float) for leaf in leaves):
        return _create_cached_probe(structure, tuple(leaves), alternative)
    return create_probe(bulk, fermion, alternative)


def compute_relative_errors(coarse: np.ndarray, fine: np.ndarray) -> np.ndarray:
    """Return the relative errors of Im G = |t|²/4 and G, from two `DiracProbe.solve` results."""
    error = compute_relative_error(coarse, fine)
    error[0] *= 2
    return error


@np.errstate(all="ignore")
def _find_round_off_suspects(
    probe: DiracProbe, refined: RefinementResult, omega: np.ndarray, k: np.ndarray, tolerance: float
) -> np.ndarray:
    """Return the indices of the points whose round-off may be above a hundredth of `tolerance`."""
    is_suspect = np.zeros(len(k), bool)
    is_suspect[refined.stalled_indices] = True
    if np.iscomplexobj(omega):
        is_suspect |= is_near_round_off(probe.profile, omega)
    if len(refined.values) > 1:
        # R and S are differences of the spinor's components at the matching point, where their
        # ratio is G z^2ν. The boundary solutions also diverge where 2ν is a positive integer.
        power = 2 * probe.profile.compute_signed_exponent(k).real
        ratio = abs(refined.values[1]) * np.exp(power * refined.fine.layout.log_match.real)
        resonance = 1 + 1 / abs(abs(power) - np.maximum(abs(power).round(), 1))
        is_suspect |= np.finfo(float).eps * (ratio + 1 / ratio) * resonance > tolerance / 100
    return np.flatnonzero(is_suspect)


def _check_round_off(
    probe: DiracProbe, refined: RefinementResult, omega: np.ndarray, k: np.ndarray, tolerance: float
) -> None:
    """Raise `AccuracyError` if the converged values have a round-off error near `tolerance`."""
    indices = _find_round_off_suspects(probe, refined, omega, k, tolerance)
    values, omega, k = refined.values[:, indices], omega[indices], k[indices]
    for shift in _ROUND_OFF_SHIFTS if len(indices) else ():
        mesh = dataclasses.replace(refined.fine, edges=refined.fine.edges + shift)
        error = compute_relative_errors(
            probe.solve([mesh], omega, k, len(values) > 1)[0], values
        ).max(0)
        if not error[worst := error.argmax()] <= _ROUND_OFF_FRACTION * tolerance:
            raise AccuracyError(
                f"The tolerance {tolerance:g} cannot be confirmed at ω = {omega[worst]:.6g}, "
                f"k = {k[worst]:.6g}: equivalent meshes differ by {error[worst]:.0e}. "
                f"{_FAILURE_CAUSES} Try a larger `tolerance`."
            )


def refine_to_tolerance(
    probe: DiracProbe,
    meshes: Iterator[Mesh],
    omega: np.ndarray,
    k: np.ndarray,
    with_response: bool,
    tolerance: float,
) -> RefinementResult:
    """Run `DiracProbe.solve` on successively finer `meshes` until it converges to `tolerance`."""
    first_two = next(meshes), next(meshes)
    precomputed = dict(zip(first_two, probe.solve(first_two, omega, k, with_response), strict=True))

    def solve(mesh: Mesh, pending: PendingPoints) -> np.ndarray:
        if mesh in precomputed:
            return precomputed[mesh]
        return probe.solve([mesh], omega[pending], k[pending], with_response)[0]

    meshes = itertools.chain(first_two, meshes)
    refined = refine_meshes(meshes, solve, tolerance, compute_relative_errors)
    if refined.converged:
        _check_round_off(probe, refined, omega, k, tolerance)
        return refined
    if np.isinf(refined.min_error):
        symptom = "the solution overflows"
    else:
        symptom = f"finer meshes agree to {refined.min_error:.0e} at best, without converging"
    cause = _FAILURE_CAUSES
    if probe.profile.fractional:
        cause = "The fields have a fractional power of z at the boundary, which limits accuracy."
    raise AccuracyError(
        f"The tolerance {tolerance:g} cannot be confirmed at ω = {omega[refined.worst_index]:.6g}, "
        f"k = {k[refined.worst_index]:.6g}: {symptom}. {cause} Try a larger `tolerance`."
    )


def solve_points(
    probe: DiracProbe, omega: np.ndarray, k: np.ndarray, with_response: bool, tolerance: float
) -> np.ndarray:
    """Return rows t = 1/S and, if `with_response`, G, converged to `tolerance` at any points."""

    def solve_group(omega: np.ndarray, k: np.ndarray) -> np.ndarray:
        meshes = probe.generate_meshes(omega, k, with_response, tolerance)
        min_count = _MIN_THROAT_POINT_COUNT if probe.profile.boundary.throat else MIN_POINT_COUNT
        if len(k) >= min_count and np.isrealobj(omega) and np.isrealobj(k):
            meshes, node_meshes = itertools.tee(meshes)
            result = interpolate_boundary_values(
                probe, node_meshes, omega, k, with_response, tolerance
            )
            if result is not None:
                values, remaining = convert_boundary_values(result[0]), result[1]
                if len(remaining):
                    request = omega[remaining], k[remaining], with_response, tolerance
                    values[:, remaining] = refine_to_tolerance(probe, meshes, *request).values
                return values
        return refine_to_tolerance(probe, meshes, omega, k, with_response, tolerance).values

    probe.check_points(omega, k, with_response)
    if (groups := probe.group_points(omega, k, with_response)) is None:
        return solve_group(omega, k)
    values = np.empty((1 + with_response, len(k)), complex)
    for group in np.unique(groups):
        in_group = groups == group
        values[:, in_group] = solve_group(omega[in_group], k[in_group])
    return values
