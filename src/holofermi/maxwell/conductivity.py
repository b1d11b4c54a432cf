"""The optical conductivity σ(ω) of a charged black hole, and its Drude weight."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from holofermi.bulk.base import Bulk
from holofermi.bulk.units import Unit, Units
from holofermi.entry_points import as_entry_point
from holofermi.errors import AccuracyError, InputError
from holofermi.io.programs import Program
from holofermi.maxwell import coupled, propagate
from holofermi.maxwell.dc import HorizonTransport
from holofermi.maxwell.medium import Medium, build_medium
from holofermi.precision import get_call_cache, is_traced, with_double_precision
from holofermi.radial import grading
from holofermi.radial.grading import SPACING, Grading, X, Z
from holofermi.radial.mesh import Mesh
from holofermi.radial.refinement import RefinementResult, refine_meshes

TOLERANCE = 1e-8
# Without axions this takes about a minute; a larger request is probably a mistake.
MAX_FREQUENCY_COUNT = 10_000_000
# Where the phase advances by more than this many radians per unit of ln((1 - z)/z), the wave's
# reflection is below round-off, so the mesh need not resolve it.
_MAX_RESOLVED_RATE = 20.0
# The series at an extremal horizon is asymptotic: it holds while ω (1 - z)/f is above this.
_MIN_ADIABATIC_RATE = 15.0
# Frequencies within this many decades share a mesh. On the mesh that a far lower one needs at an
# extremal horizon, the coupled equations would be singular to round-off.
_MESH_DECADE_COUNT = 5


def _build_checked_medium(bulk: Bulk) -> Medium:
    if is_traced(bulk):
        raise InputError("The conductivity needs concrete values: it cannot be used inside jit.")
    return build_medium(bulk)


@Program
def _sample_fields(medium: Medium) -> tuple[Array, ...]:
    x, z = jnp.asarray(X), jnp.asarray(Z)
    f, h, *_ = medium.bulk.fields(x, z)
    return jnp.broadcast_arrays(f, h, medium.coupling(x, z), medium.axion_coupling(x, z))


def _build_grading(medium: Medium, omega: np.ndarray) -> Grading:
    f, h, coupling, Y = map(np.asarray, _sample_fields(medium))
    extremal = f[0] < X[0] ** 1.5
    smoothness = grading.estimate_smoothness(np.log([f / X ** (1 + extremal), h, coupling, Y]))
    sources = medium.rho**2 / coupling + medium.magnetic_field**2 * coupling
    growth = X * Z * np.sqrt((sources * (Z / h) ** 2 + abs(medium.axion_squared) * Y / h) / f)
    wave = np.minimum(2 * abs(omega).max() * X * Z / f, _MAX_RESOLVED_RATE)
    inner_grading = Grading.from_rate(smoothness, growth + wave)
    # The horizon panel holds the regular solution alone, so it need not resolve the wave.
    load = grading.HORIZON_LENGTH_LOAD * X + np.cumsum(smoothness.change)
    if extremal:
        load += np.maximum.accumulate(_MIN_ADIABATIC_RATE * f / (X * abs(omega).min()))
    else:
        load += np.cumsum(growth * SPACING)
    return dataclasses.replace(inner_grading, horizon_load=load)


def solve_conductivity(
    medium: Medium,
    omega: np.ndarray,
    solve_on_mesh: Callable[[Medium, Mesh, np.ndarray], np.ndarray],
    tolerance: float = TOLERANCE,
) -> RefinementResult:
    """Solve for σ_xx - iσ_xy at nonzero `omega`, refining the mesh until `tolerance` is met.

    The two rows of the values are its real part and the whole.
    """

    def solve_rows(mesh: Mesh, pending: slice | np.ndarray) -> np.ndarray:
        sigma = solve_on_mesh(medium, mesh, omega[pending])
        return np.array([sigma.real, sigma])

    refined = refine_meshes(_build_grading(medium, omega).generate_meshes(), solve_rows, tolerance)
    if not refined.converged:
        raise AccuracyError(
            f"σ does not converge to {tolerance:g}: at ω = {omega[refined.worst_index]:.6g} its "
            f"relative error stays near {refined.error:.0e}."
        )
    return refined


def _solve_component(medium: Medium, omega: np.ndarray, component: str) -> np.ndarray:
    """Return σ_xx or σ_xy at nonzero `omega`."""
    if not medium.magnetic_field:
        if component == "xy":
            return np.zeros(omega.shape, complex)
        # The single equation is a hundred times faster than the coupled ones.
        equations = propagate if medium.conserves_momentum else coupled
        return solve_conductivity(medium, omega, equations.solve_on_mesh).values[1]
    refined = solve_conductivity(medium, np.append(omega, -omega), coupled.solve_on_mesh)
    # σ_xx + iσ_xy is the complex conjugate of σ_xx - iσ_xy at -ω.
    minus, plus = np.split(refined.values[1], 2)
    return (minus + plus.conj()) / 2 if component == "xx" else 1j * (minus - plus.conj()) / 2


def _compute_static_limit(medium: Medium, component: str) -> complex:
    """Return σ as ω → 0. If momentum is conserved, Re σ is Z (sT/w)², without the δ function."""
    horizon = HorizonTransport.from_medium(medium)
    if component == "xy" or not (medium.conserves_momentum and medium.rho):
        return complex(horizon.conductivities[component == "xy"])
    return complex(horizon.Z * (medium.heat_density / medium.enthalpy) ** 2, np.inf)


@with_double_precision
@as_entry_point
def drude_weight(bulk: Bulk, *, units: Units = "horizon") -> float:
    """Return the Drude weight D = ρ²/(sT + μρ) of a charged black hole.

    The conductivity has the pole σ = iD/ω, so Re σ has the term πD δ(ω). Axions broaden that term
    and a magnetic field moves it to the cyclotron frequency, so with either D is 0.

    Args:
        bulk: An `EinsteinMaxwell` or `GubserRocha` black hole in AdS4, or one of an `Action`.
        units: The unit of D, which is an energy: "horizon", "mu" or "T".

    Example:
        >>> round(hf.drude_weight(hf.GubserRocha(Q=1.0)), 6)
        1.0
    """
    medium = _build_checked_medium(bulk)
    weight = medium.rho**2 / medium.enthalpy if medium.conserves_momentum else 0.0
    return float(weight) / Unit.from_background(bulk, units).energy


@with_double_precision
@as_entry_point
def conductivity(
    bulk: Bulk,
    omega: ArrayLike,
    component: Literal["xx", "xy"] = "xx",
    *,
    units: Units = "horizon",
) -> Any:
    """Return the optical conductivity σ(ω) at k = 0, with time dependence e^(-iωt).

    σ is normalised to 1 for a black hole without charge or dilaton.

    Args:
        bulk: An `EinsteinMaxwell` or `GubserRocha` black hole in AdS4, or one of an `Action`.
        omega: Real frequencies.
        component: "xx", or "xy" for the Hall conductivity, which needs a magnetic field.
        units: The unit of `omega`: "horizon", "mu" or "T".

    Returns:
        A complex NumPy array with the shape of `omega`, or a scalar. At ω = 0 it is the DC
        value. But if a charged black hole conserves momentum, the real part there is the limit
        without the δ function, and the imaginary part is infinite.

    Raises:
        AccuracyError: The relative error of σ_xx ± iσ_xy, or of their real parts, does not
            converge to 1e-8.

    Example:
        >>> hf.conductivity(hf.GubserRocha(Q=1.0), omega=1.0).round(6)
        np.complex128(0.455921+0.705242j)
    """
    get_call_cache().clear()  # a user's function under `predict` may have changed its globals
    medium, unit = _build_checked_medium(bulk), Unit.from_background(bulk, units).energy
    if component not in ("xx", "xy"):
        raise InputError(f'`component` is {component!r}, but it must be "xx" or "xy".')
    try:
        omega = np.asarray(omega).astype(float, casting="same_kind") * unit
    except TypeError, ValueError:
        raise InputError("`omega` must be real numbers.") from None
    if omega.size > MAX_FREQUENCY_COUNT or not np.isfinite(omega).all():
        raise InputError(f"`omega` must be finite, and at most {MAX_FREQUENCY_COUNT:,} numbers.")
    sigma, is_nonzero = np.empty(omega.shape, complex), omega != 0
    if not is_nonzero.all():
        sigma[~is_nonzero] = _compute_static_limit(medium, component)
    magnitude = np.log10(abs(omega), where=is_nonzero, out=np.full(omega.shape, np.nan))
    groups = (magnitude - np.fmin.reduce(magnitude, None, initial=np.inf)) // _MESH_DECADE_COUNT
    for group in np.unique(groups[is_nonzero]):
        sigma[groups == group] = _solve_component(medium, omega[groups == group], component)
    return sigma[()]
