"""Fermi surfaces: the momenta at which G(ω = 0) has a pole, or at T > 0 a resonance."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from holofermi.bulk.base import Bulk
from holofermi.bulk.fermion import Fermion
from holofermi.bulk.units import Unit, Units
from holofermi.dirac.green import prepare_probe
from holofermi.dirac.ground_state import GroundStateProbe, MomentumRange
from holofermi.dirac.probe import DiracProbe
from holofermi.dirac.propagate import OutputKind
from holofermi.dirac.radial_profile import RadialProfile
from holofermi.dirac.request import Component, Quantisation, check_tolerance
from holofermi.entry_points import as_entry_point
from holofermi.errors import AccuracyError, InputError
from holofermi.precision import with_double_precision
from holofermi.radial import zeros
from holofermi.radial.mesh import Mesh
from holofermi.radial.refinement import PendingPoints, compute_absolute_error, refine_meshes

# Fermi momenta are printed to nine digits, and a tenth is cheap.
_TOLERANCE = 1e-10
# The search range exceeds the bound on k_F by this factor, because the bound is sampled, and is
# only approximate at T > 0.
_SEARCH_RANGE_FACTOR = 1.25
# The relative step of a central difference.
_DIFFERENCE_STEP = 1e-5
# The iteration limit of Newton's method on one mesh.
_MAX_NEWTON_STEPS = 8
# A zero of the source with a larger imaginary part is not a bound state.
_MAX_IMAGINARY_PART = 1e-7
# A resonance counts as a Fermi surface if half-width/|k| is below this.
_MAX_RELATIVE_WIDTH = 0.25


@dataclasses.dataclass(frozen=True)
class FermiSurface:
    """One Fermi surface, as returned by `fermi_surfaces`.

    Values are in the `units` of that call. An attribute that is not defined is None.

    Attributes:
        k_F: The signed Fermi momentum: a pole of G(ω = 0) at T = 0, and a zero of Re(1/G) at
            ω = 0 at T > 0.
        nu: At T = 0, the exponent of the self-energy, Σ ∝ ω^2ν. It is infinite if Σ vanishes
            faster than any power, as in a Lifshitz interior.
        velocity: At T = 0 and ν > 1/2, the velocity of the quasiparticle pole,
            G = -residue/(ω - velocity (k - k_F)).
        residue: The weight of that pole.
        h1: At T = 0, the coefficient in G = h1/(k - k_F) at ω = 0.
        width: At T > 0, the half-width in k of the peak at ω = 0.

    Example:
        >>> surface = hf.fermi_surfaces(hf.EinsteinMaxwell(T=0), hf.Fermion(charge=1.0))[0]
        >>> round(surface.nu, 6), surface.velocity
        (0.239337, None)
    """

    k_F: float
    nu: float | None = None
    velocity: float | None = None
    residue: float | None = None
    h1: float | None = None
    width: float | None = None


class FermiSurfaces(tuple[FermiSurface, ...]):
    """A tuple of Fermi surfaces in order of decreasing |k_F|, which prints as a table."""

    def __repr__(self) -> str:
        if not self:
            return "No Fermi surface"
        rows = [vars(surface) for surface in self]
        names = ["k_F", "width"] if self[0].nu is None else list(rows[0])[:-1]
        cells = [["-" if row[n] is None else f"{row[n]:.9g}" for n in names] for row in rows]
        return "\n".join("".join(f"{cell:>16}" for cell in line) for line in [names, *cells])


def compute_momentum_bounds(profile: RadialProfile) -> tuple[float, float]:
    """Return bounds on the Fermi momenta: no state is bound if |K| > |W| at all z."""
    if profile.boundary.throat:
        raise InputError("Fermi surfaces need an AdS boundary, not an AdS2 throat.")
    if profile.potential[0]:
        raise InputError("Fermi surfaces need the gauge A(1) = 0. Subtract A(1) from A.")
    max_rate = _SEARCH_RANGE_FACTOR * abs(profile.potential) * profile.lapse
    low, high = (np.array([-max_rate, max_rate]) - profile.dipole) / profile.momentum
    return float(low.min()), float(high.max())


def _find_branches(probe: DiracProbe) -> list[MomentumRange]:
    low, high = compute_momentum_bounds(probe.profile)
    if isinstance(probe, GroundStateProbe):
        return [
            branch
            for branch in probe.find_branches(low, high)
            if abs(branch.span) > _MAX_IMAGINARY_PART
        ]
    return [MomentumRange(low, high - low)] if high > low else []


def _evaluate_indicator(probe: DiracProbe, mesh: Mesh, k: np.ndarray) -> np.ndarray:
    """Evaluate a function of k whose zeros are the Fermi momenta.

    At T = 0 it is S divided by its exponential growth in the interior; at T > 0, Re(1/G) |R|².
    """
    if isinstance(probe, GroundStateProbe):
        return probe.solve_boundary_values(mesh, 0 * k, k, OutputKind.SOURCE)[0] * np.exp(
            -probe.estimate_log_growth(mesh, k)
        )
    source, response = probe.solve_boundary_values(mesh, 0 * k, k, OutputKind.RESPONSE)
    return (source * response.conj()).real


def _generate_meshes(probe: DiracProbe, k: np.ndarray, tolerance: float) -> Iterator[Mesh]:
    return probe.generate_meshes(0 * k, k, probe.profile.interior.thermal, tolerance)


@np.errstate(invalid="ignore")  # a 0/0 step gives NaN, which raises ZeroLostError
def _refine_momentum(
    probe: DiracProbe, branch: MomentumRange, guess: float, tolerance: float
) -> float | None:
    """Refine the zero near u = `guess` until two meshes agree; None if it leaves the branch."""
    stencil = _DIFFERENCE_STEP * np.array([-1.0, 0.0, 1.0])
    u, step = guess, 0j

    def run_newton(mesh: Mesh, _: PendingPoints) -> np.ndarray:
        nonlocal u, step
        for _step in range(_MAX_NEWTON_STEPS):
            if not u > _DIFFERENCE_STEP:
                raise zeros.ZeroLostError
            before, value, after = _evaluate_indicator(probe, mesh, branch(u + stencil))
            step = 2 * _DIFFERENCE_STEP * value / (after - before)
            u -= step.real
            if abs(step.real) < _DIFFERENCE_STEP**2:
                break
        return branch(np.array([[u]]))

    accuracy = tolerance * max(abs(float(branch(np.array(guess)))), abs(branch.span))
    try:
        meshes = _generate_meshes(probe, branch(guess + stencil), tolerance)
        refined = refine_meshes(meshes, run_newton, accuracy, compute_absolute_error, safety=1.0)
    except zeros.ZeroLostError:
        return None
    if not refined.converged:
        raise AccuracyError(
            f"The Fermi momentum near {refined.values.item():.6g} does not converge to "
            f"{tolerance:g}. The background may not be smooth. Try a larger `tolerance`."
        )
    return refined.values.item() if abs(step) < max(_MAX_IMAGINARY_PART, tolerance) else None


def _find_resonance(probe: DiracProbe, k: float, tolerance: float) -> FermiSurface | None:
    """Return the peak at a zero of Re(1/G) at T > 0; None if it is broad or is a zero of G."""
    step = _DIFFERENCE_STEP * max(abs(k), 1.0)
    stencil_k = k + step * np.array([-1.0, 0.0, 1.0])
    mesh = next(_generate_meshes(probe, stencil_k, tolerance))
    before, _, after = _evaluate_indicator(probe, mesh, stencil_k)
    width = float(step / (2 * abs(after - before)))
    if width >= _MAX_RELATIVE_WIDTH * abs(k):
        return None
    stencil_k = k + max(width, step) * np.array([-1.0, 0.0, 1.0])
    source, response = abs(
        probe.solve_boundary_values(mesh, 0 * stencil_k, stencil_k, OutputKind.RESPONSE)
    )
    is_peak = np.prod(response[::2]) * source[1] ** 2 < np.prod(source[::2]) * response[1] ** 2
    return FermiSurface(k, width=width) if is_peak else None


def _find_surfaces(probe: DiracProbe, tolerance: float) -> list[FermiSurface]:
    """Find the Fermi surfaces of G₂₂. At T = 0 only `k_F` is set."""
    check_tolerance(tolerance)
    branches = _find_branches(probe)
    probe.check_points(np.zeros(1), np.zeros(1), probe.profile.interior.thermal)
    momenta: list[float] = []
    for branch in branches:

        def evaluate_on_branch(u: np.ndarray, k_of: MomentumRange = branch) -> np.ndarray:
            return _evaluate_indicator(
                probe, next(_generate_meshes(probe, k_of(u), tolerance)), k_of(u)
            )

        for guess in zeros.find_in_interval(evaluate_on_branch, 0.0, 1.0):
            k = _refine_momentum(probe, branch, guess, tolerance)
            min_separation = max(_MAX_IMAGINARY_PART, 10 * tolerance) * abs(branch.span)
            if k is not None and all(abs(k - other) > min_separation for other in momenta):
                momenta.append(k)
    if not probe.profile.interior.thermal:
        return [FermiSurface(k) for k in momenta]
    return [surface for k in momenta if (surface := _find_resonance(probe, k, tolerance))]


def _compute_quasiparticle(probe: GroundStateProbe, k: float) -> FermiSurface:
    from holofermi.dirac.bound_state import compute_norm_integrals

    start = probe.compute_bound_state_start(k)
    k_norm, omega_norm = compute_norm_integrals(probe.profile, k, start)
    velocity, residue = (
        (k_norm / omega_norm, 1 / omega_norm) if omega_norm < np.inf else (None, None)
    )
    return FermiSurface(k, start.nu, velocity, residue, 1 / k_norm)


def _convert_units(surface: FermiSurface, probe: DiracProbe, unit: Unit) -> FermiSurface:
    weight = unit.energy * float(probe.profile.compute_green_unit(unit.energy, surface.k_F))
    scales = {"k_F": unit.momentum, "width": unit.momentum, "residue": weight, "h1": weight}
    values = {name: getattr(surface, name) for name in scales}
    return dataclasses.replace(surface, **{n: x / scales[n] for n, x in values.items() if x})


def _combine_components(surfaces: list[FermiSurface], signs: list[int]) -> FermiSurfaces:
    """Return the sorted Fermi surfaces of the sum of G₂₂(ω, sign × k) over `signs`."""

    def mirror_surface(surface: FermiSurface, sign: int) -> FermiSurface:
        odd = {name: getattr(surface, name) for name in ("k_F", "velocity", "h1")}
        return dataclasses.replace(surface, **{n: sign * x for n, x in odd.items() if x})

    all_surfaces = (mirror_surface(surface, sign) for surface in surfaces for sign in signs)
    return FermiSurfaces(
        sorted(all_surfaces, key=lambda surface: (-abs(surface.k_F), -surface.k_F))
    )


@with_double_precision
@as_entry_point
def fermi_surfaces(
    bulk: Bulk,
    fermion: Fermion,
    *,
    tolerance: float = _TOLERANCE,
    component: Component = "22",
    quantisation: Quantisation = "standard",
    units: Units = "horizon",
) -> FermiSurfaces:
    """Find every Fermi surface, at either sign of k.

    At T = 0 these are the poles of G(ω = 0) at real k. At T > 0 they are the zeros of Re(1/G) at
    ω = 0 whose peak has a half-width below |k|/4.

    Args:
        bulk: A background with an AdS boundary, in the gauge A(1) = 0.
        fermion: The probe fermion.
        tolerance: Relative accuracy of each k_F.
        component: "22", "11" or "trace", as in `green`.
        quantisation: "standard" or "alternative", as in `green`.
        units: The unit of the results: "horizon", "mu" or "T".

    Returns:
        A tuple of `FermiSurface` in order of decreasing |k_F|, which prints as a table. It may be
        empty.

    Raises:
        AccuracyError: A Fermi momentum does not converge to `tolerance`.

    Example:
        >>> surfaces = hf.fermi_surfaces(hf.EinsteinMaxwell(T=0), hf.Fermion(charge=2.0))
        >>> round(surfaces[0].nu, 6)
        0.728525
    """
    probe, signs = prepare_probe(bulk, fermion, component, quantisation)
    unit, surfaces = Unit.from_background(probe.bulk, units), _find_surfaces(probe, tolerance)
    if isinstance(probe, GroundStateProbe):
        surfaces = [_compute_quasiparticle(probe, surface.k_F) for surface in surfaces]
    return _combine_components(
        [_convert_units(surface, probe, unit) for surface in surfaces], signs
    )


@with_double_precision
@as_entry_point
def fermi_momentum(
    bulk: Bulk,
    fermion: Fermion,
    *,
    tolerance: float = _TOLERANCE,
    component: Component = "22",
    quantisation: Quantisation = "standard",
    units: Units = "horizon",
) -> float:
    """Return the signed momentum k_F of the outermost Fermi surface.

    At T > 0 it is the zero of Re(1/G) at ω = 0, which approaches the T = 0 value only as T^2ν.

    Args:
        bulk: A background with an AdS boundary, in the gauge A(1) = 0.
        fermion: The probe fermion.
        tolerance: Relative accuracy of k_F.
        component: "22", "11" or "trace", as in `green`.
        quantisation: "standard" or "alternative", as in `green`.
        units: The unit of the result: "horizon", "mu" or "T".

    Raises:
        InputError: There is no Fermi surface.
        AccuracyError: k_F does not converge to `tolerance`.

    Example:
        >>> round(hf.fermi_momentum(hf.EinsteinMaxwell(T=0), hf.Fermion(charge=1.0)), 9)
        0.918528499
    """
    probe, signs = prepare_probe(bulk, fermion, component, quantisation)
    unit = Unit.from_background(probe.bulk, units)
    surfaces = _combine_components(_find_surfaces(probe, tolerance), signs)
    if not surfaces:
        kind = (
            "peak narrower than its momentum"
            if probe.profile.interior.thermal
            else "pole at real k"
        )
        raise InputError(f"There is no Fermi surface: at ω = 0, G has no {kind}.")
    return surfaces[0].k_F / unit.momentum
