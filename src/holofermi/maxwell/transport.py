"""DC transport and thermodynamics against temperature, at fixed μ, α and B."""

import math
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from holofermi.bulk.action import Action
from holofermi.bulk.base import Bulk
from holofermi.bulk.black_holes import ChargedBlackHole, GubserRocha
from holofermi.bulk.parameters import MIN_TEMPERATURE, require, validate_real
from holofermi.bulk.scaled import ScaledBlackHole
from holofermi.bulk.units import Unit, Units
from holofermi.entry_points import as_entry_point
from holofermi.errors import InputError
from holofermi.io.programs import Program
from holofermi.maxwell.dc import HorizonTransport
from holofermi.maxwell.medium import build_medium
from holofermi.precision import is_traced, with_double_precision

if TYPE_CHECKING:
    import xarray as xr

_DENSITIES = ("entropy", "charge_density", "specific_heat", "specific_heat_at_fixed_mu")


@Program
def _measure_black_hole(bulk: Any) -> Array:
    """Return the gauge factor, `HorizonTransport` and `_DENSITIES`, in units of μ."""
    medium, area = build_medium(bulk), bulk.chemical_potential**2
    rho, B, Z, M = HorizonTransport.from_medium(medium)
    densities = [getattr(bulk, name) / area for name in _DENSITIES]
    return jnp.array([medium.gauge_factor, rho / area, B / area, Z, M / area**2, *densities])


@Program
def _follow_closed_form(bulk: ChargedBlackHole, T_over_mu: Array, B_over_mu2: Array) -> Array:
    return jax.vmap(lambda t: _measure_black_hole(bulk.with_state(t, B_over_mu2)))(T_over_mu)


def _follow_dyonic_gubser_rocha(
    bulk: GubserRocha, T_over_mu: np.ndarray, B_over_mu2: float
) -> np.ndarray:
    """As `_follow_closed_form`, from the field equations: with B there is no closed form."""
    theory = Action(lambda phi: 6 * jnp.cosh(phi / 3**0.5), lambda phi: jnp.exp(phi / 3**0.5))
    ratios, indices = np.unique(-T_over_mu, return_inverse=True)
    black_holes = theory.follow(
        -ratios,
        boundary_condition=lambda phi_1, phi_2: phi_2 - phi_1**2 / 12**0.5,
        axion_over_mu=math.sqrt(max(bulk.axion_squared, 0.0)) / bulk.chemical_potential,
        magnetic_field_over_mu2=B_over_mu2,
    )
    return np.array([_measure_black_hole(black_hole) for black_hole in black_holes])[indices]


def _validate_temperatures(temperature: ArrayLike, mu: float) -> np.ndarray:
    """Return `temperature` as a flat array of floats. `mu` is in the same unit."""
    try:
        T = np.atleast_1d(temperature).astype(float, casting="same_kind")
    except TypeError, ValueError:
        raise InputError("`temperature` must be real numbers.") from None
    require(T.ndim == 1 and T.size, "`temperature` must be a number, or a flat list of numbers.")
    if (invalid := ~((T / mu >= MIN_TEMPERATURE) & (T / mu <= 1 / MIN_TEMPERATURE))).any():
        raise InputError(
            f"`temperature` has the value {T[invalid][0]:g}, but T/μ must be from "
            f"{MIN_TEMPERATURE:g} to {1 / MIN_TEMPERATURE:g}."
        )
    return T


@with_double_precision
@as_entry_point
def compute_transport(
    bulk: Bulk,
    temperature: ArrayLike,
    *,
    magnetic_field: float | None = None,
    units: Units = "horizon",
) -> "xr.Dataset":
    """Tabulate DC transport and the specific heat against T, at the μ, α and B of `bulk`.

    Resistivities are in the unit in which σ = 1 without charge or dilaton. Densities have
    16πG = 1. B and the charge density are normalised as the A of `bulk` is.

    Args:
        bulk: A charged `EinsteinMaxwell` or `GubserRocha` black hole in AdS4, or the background of
            a fit to one of them.
        temperature: Positive temperatures.
        magnetic_field: B, in place of that of `bulk`. For `GubserRocha` it has no closed form, so
            the field equations are solved, which takes some seconds.
        units: The unit of energy of the arguments and results: that of `bulk` ("horizon"), or its
            "mu" or "T".

    Returns:
        A Dataset over `T` of `resistivity` (ρ_xx), `hall_resistivity` (ρ_yx), `hall_angle` (θ_H in
        radians), `hall_mobility` (tan θ_H/B, or its limit at B = 0), `entropy`, `charge_density`,
        `specific_heat` (at fixed ρ) and `specific_heat_at_fixed_mu`.

    Example:
        >>> bulk = hf.GubserRocha(T_over_mu=0.1, axion_over_mu=0.5)
        >>> hf.compute_transport(bulk, [0.001, 0.002], units="mu").resistivity.values.round(5)
        array([0.00136, 0.00272])
    """
    import xarray as xr

    require(not is_traced(bulk), "`compute_transport` needs concrete values, outside jit or grad.")
    source: Any = bulk
    eta = charge = 1.0
    if isinstance(bulk, ScaledBlackHole):
        source, eta, charge = bulk.source, bulk.eta, bulk.charge
    require(
        isinstance(source, ChargedBlackHole) and source.d == 3 and source.charge_density != 0,
        "`bulk` must be a charged EinsteinMaxwell or GubserRocha black hole in AdS4, or that of a "
        "fit to one. For an Action, apply `compute_dc_conductivity` to each result of `follow`.",
    )
    unit, source_mu = Unit.from_background(bulk, units), abs(float(source.chemical_potential))
    mu = source_mu * eta / unit.energy
    T, B = _validate_temperatures(temperature, mu), source.magnetic_field * (mu / source_mu) ** 2
    if magnetic_field is not None:
        B = validate_real("`magnetic_field`", magnetic_field) / charge
    dyonic = B and isinstance(source, GubserRocha)
    follow: Any = _follow_dyonic_gubser_rocha if dyonic else _follow_closed_form
    gauge_factor, rho, field, Z, M, *densities = np.asarray(follow(source, T / mu, B / mu**2)).T
    horizon = HorizonTransport(rho, field, Z, M)
    resistivity, hall_resistivity = horizon.resistivities
    columns = {
        "resistivity": resistivity,
        "hall_resistivity": hall_resistivity,
        "hall_angle": np.arctan2(hall_resistivity, resistivity),
        "hall_mobility": horizon.hall_mobility * gauge_factor / (charge * mu**2),
    }
    columns |= {name: mu**2 * row for name, row in zip(_DENSITIES, densities, strict=True)}
    columns["charge_density"] /= charge
    attributes = {
        "mu": float(bulk.chemical_potential) / unit.energy,
        "axion": math.sqrt(max(source.axion_squared, 0.0)) * mu / source_mu,
        "magnetic_field": B * charge,
        **unit.axis_attributes,
    }
    return xr.Dataset({name: ("T", row) for name, row in columns.items()}, {"T": T}, attributes)
