"""Laboratory units (eV from the Fermi level, 1/Å, K) and their map to bulk units."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from holofermi.entry_points import as_entry_point, convert_scalar_fields
from holofermi.errors import InputError

# A float, a NumPy array or a JAX array: the formulas of this package use arithmetic alone.
type Numeric = Any

BOLTZMANN = 1.380649e-23 / 1.602176634e-19  # eV/K, exact in the SI
HBAR_C = 1973.269804593025  # eV Å
FWHM = math.sqrt(8 * math.log(2))  # of a Gaussian, in standard deviations
CANONICAL_T_H = 1 / (2 * math.pi)  # normalised spectra do not see T_H (Appendix E)

# Factors to eV, to 1/Å, to K and to bulk units, by the spelling that `normalise_unit` gives.
ENERGY_UNITS = {"ev": 1.0, "electronvolt": 1.0, "mev": 1e-3, "millielectronvolt": 1e-3}
MOMENTUM_UNITS = {
    pattern.format(length): factor
    for lengths, factor in {"a aa ang angstrom": 1.0, "nm nanometer nanometre": 0.1}.items()
    for length in lengths.split()
    for pattern in ("1/{}", "/{}", "{}-1", "inv{}", "inverse{}", "reciprocal{}")
}
TEMPERATURE_UNITS = {"k": 1.0, "kelvin": 1.0, "mk": 1e-3, "millikelvin": 1e-3}
BULK_UNITS = dict.fromkeys(("1", "bulk", "bulkunits", "dimensionless", "au", "arbunits"), 1.0)
# The attributes, and the columns of a table, that say that ω or k is in units of μ or of T.
AXIS_UNIT_NAMES = ("omega_unit", "k_unit")


def get_axis_units(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    """Return those of `omega_unit` and `k_unit` that are among `attributes`."""
    return {name: attributes[name] for name in AXIS_UNIT_NAMES if name in attributes}


def normalise_unit(unit: str) -> str:
    """Return the canonical form of a unit: `Å⁻¹`, `A^-1` and `Å$^{-1}$` all give `a-1`."""
    # In `1/a` and `a^-1` a small a is the lattice constant.
    unit = re.sub(r"(?<=/)\s*a\s*$|^\W*a(?=[\^${\s]*[-−⁻])", "lattice", unit)
    lowercase = unicodedata.normalize("NFKD", unit).lower().replace("−", "-")
    # Å is the one letter of these units that a legacy encoding turns into U+FFFD.
    return re.sub(r"[\s^${}\\._*\u0300-\u036f]", "", lowercase.replace("\ufffd", "a"))


def get_unit_factor(unit: str, factors: Mapping[str, float], location: str, expected: str) -> float:
    """Return the factor that converts `unit` to the `expected` unit; 1 if `unit` is empty."""
    key = normalise_unit(unit)
    if key not in ("", "-", *factors):
        raise InputError(f"{location} is in {unit!r}, but it must be in {expected}. Convert it.")
    return factors.get(key, 1.0)


def require_positive(name: str, value: float, unit: str = "") -> None:
    """Raise `InputError` unless a physical parameter is finite and positive."""
    if not (math.isfinite(value) and value > 0):
        raise InputError(
            f"The {name} is {value:g}{' ' + unit if unit else ''}; it must be above 0."
        )


@dataclass(frozen=True)
class Laboratory:
    """The conversion between laboratory units (eV, 1/Å) and bulk units.

    Args:
        temperature: The sample's temperature in K, above 0.
        k_fermi: The Fermi momentum in 1/Å, above 0.

    Example:
        >>> omega, k = hf.Laboratory(temperature=8, k_fermi=0.455).to_bulk(-0.3, 0.1, T_H=0.25)
        >>> round(omega, 1), round(k, 2)
        (108.8, 0.81)
    """

    temperature: float
    k_fermi: float

    def __post_init__(self) -> None:
        convert_scalar_fields(self)
        require_positive("temperature", self.temperature, "K")
        require_positive("Fermi momentum", self.k_fermi, "1/Å")

    def energy_unit(self, T_H: Numeric) -> Numeric:
        """eV in one bulk unit of ω or qA: E_t = k_B T / T_H (Eq. 92)."""
        return BOLTZMANN * self.temperature / T_H

    @as_entry_point
    def to_bulk(self, energy: Numeric, k: Numeric, T_H: Numeric) -> tuple[Numeric, Numeric]:
        """The (ω, k) of the bulk hole that an electron at (energy, k) couples to (Eqs. 53-59).

        Occupied states, at negative energy, have positive ω.
        """
        return -energy / self.energy_unit(T_H), 2 * self.k_fermi - k

    def horizon_radius(self, T_H: Numeric, ads_radius: Numeric) -> Numeric:
        """r_h in Å for an AdS radius L in Å, from E_t = ħc r_h / L² (Eq. 91)."""
        return self.energy_unit(T_H) * ads_radius**2 / HBAR_C


@as_entry_point
def momentum_scale(ads_radius: Numeric) -> Numeric:
    """Return E_x = ħc / L, the unit of ħck in Eqs. 98-99.

    Args:
        ads_radius: The AdS radius L, in Å.

    Returns:
        E_x, in eV.

    Example:
        >>> round(hf.momentum_scale(10.0), 2)
        197.33
    """
    return HBAR_C / ads_radius
