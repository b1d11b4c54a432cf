"""The power-law liquid (Eqs. 17-21) and the Bi2201 samples of Table 2.

Energies are in eV from the Fermi level, momenta in 1/Å and temperatures in K. A linewidth is
Σ'', the half width in energy. The formulas broadcast, and take NumPy or JAX arrays.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from holofermi.entry_points import as_entry_point, convert_scalar_fields
from holofermi.errors import InputError
from holofermi.spectra.units import BOLTZMANN, Numeric, require_positive

if TYPE_CHECKING:
    import xarray as xr

NORMALISATION_ENERGY = 0.5  # ħω_N of Eq. 19
COUPLING = 0.5  # λ of Eq. 19
REFERENCE_ENERGY = -0.01  # ħω_0 of Eq. 56
# The paper's cuprate window, as (start, stop, count) with both ends included.
ENERGY_WINDOW = (-0.3, -0.01, 40)
MOMENTUM_WINDOW = (0.0, 0.7, 20)


@dataclass(frozen=True)
class Sample:
    """The parameters of an extended power-law liquid (Eqs. 20-21). `SAMPLES` has those of Table 2.

    Args:
        alpha: The exponent α at k_F.
        beta: The dimensionless factor β of k_B T.
        k_fermi: The Fermi momentum, in 1/Å.
        coupling: The dimensionless coupling λ.

    Example:
        >>> hf.Sample(alpha=0.61, beta=3.78, k_fermi=0.41) == hf.SAMPLES["OD23K"]
        True
    """

    alpha: float
    beta: float
    k_fermi: float
    coupling: float = COUPLING

    def __post_init__(self) -> None:
        convert_scalar_fields(self)
        require_positive("exponent alpha", self.alpha)
        require_positive("thermal factor beta", self.beta)
        require_positive("Fermi momentum", self.k_fermi, "1/Å")
        require_positive("coupling", self.coupling)


# The Bi2201 samples of Table 2, by name: underdoped (UD) or overdoped (OD), and T_c.
SAMPLES = {
    "UD32K": Sample(0.51, 3.39, 0.455),
    "OD23K": Sample(0.61, 3.78, 0.410),
    "OD15K": Sample(0.74, 3.66, 0.410),
    "OD3K": Sample(0.82, 4.08, 0.405),
    "OD0K": Sample(0.84, 4.14, 0.400),
}


def as_sample(sample: Sample | str) -> Sample:
    """A sample as it is, or Table 2's sample of that name."""
    if isinstance(sample, Sample):
        return sample
    if sample.upper() not in SAMPLES:
        raise InputError(f"There is no sample {sample!r}. Choose one of {', '.join(SAMPLES)}.")
    return SAMPLES[sample.upper()]


@as_entry_point
def lorentzian_mdc(k: Numeric, k_peak: Numeric, fwhm: Numeric, weight: Numeric = 1.0) -> Numeric:
    """Return the Lorentzian momentum distribution curve of Eq. 17.

    Args:
        k: Momenta, in 1/Å.
        k_peak: The peak position, in 1/Å.
        fwhm: The full width at half maximum, 2Σ''/v_F, in 1/Å.
        weight: The area under the curve.

    Returns:
        The intensity, in the unit of `weight` times Å.

    Example:
        >>> round(hf.lorentzian_mdc(0.4, k_peak=0.4, fwhm=0.02), 3)
        31.831
    """
    return weight / math.pi * (fwhm / 2) / ((k - k_peak) ** 2 + (fwhm / 2) ** 2)


@as_entry_point
def power_law_liquid(
    energy: Numeric,
    temperature: Numeric,
    alpha: Numeric,
    beta: Numeric,
    coupling: Numeric = COUPLING,
    offset: Numeric = 0.0,
) -> Numeric:
    """Return the linewidth Σ'' = G_0 + λ [E² + (β k_B T)²]^α / (ħω_N)^(2α - 1) (Eqs. 18-19).

    Args:
        energy: E, in eV from the Fermi level.
        temperature: T, in K.
        alpha: The exponent α: 1/2 for a marginal Fermi liquid, and 1 for a Fermi liquid.
        beta: The dimensionless factor β of k_B T.
        coupling: The dimensionless coupling λ, defined at ħω_N = 0.5 eV.
        offset: The elastic linewidth G_0, in eV.

    Returns:
        The half width Σ'', in eV.

    Example:
        >>> round(hf.power_law_liquid(-0.1, temperature=0, alpha=0.5, beta=3.0), 6)
        0.05
    """
    squared = (energy**2 + (beta * BOLTZMANN * temperature) ** 2) / NORMALISATION_ENERGY**2
    return offset + coupling * NORMALISATION_ENERGY * squared**alpha


@as_entry_point
def running_exponent(k: Numeric, alpha: Numeric, k_fermi: Numeric) -> Numeric:
    """Return α(k) = α [1 - (k - k_F)/k_F] (Eq. 21).

    Args:
        k: Momenta, in 1/Å.
        alpha: The exponent at k_F.
        k_fermi: The Fermi momentum, in 1/Å.

    Returns:
        The dimensionless exponent at each `k`.

    Example:
        >>> round(hf.running_exponent(0.3, alpha=0.6, k_fermi=0.4), 6)
        0.75
    """
    return alpha * (1 - (k - k_fermi) / k_fermi)


@as_entry_point
def extended_power_law_liquid(
    energy: Numeric, k: Numeric, temperature: Numeric, sample: Sample | str
) -> Numeric:
    """Return the interaction part Σ''_E(E, k) of the linewidth (Eq. 20).

    Args:
        energy: E, in eV from the Fermi level.
        k: Momenta in 1/Å, broadcast against `energy`.
        temperature: T, in K.
        sample: A `Sample`, or a name in `SAMPLES`.

    Returns:
        The half width Σ''_E, in eV.

    Example:
        >>> round(hf.extended_power_law_liquid(-0.1, k=0.41, temperature=8, sample="OD23K"), 4)
        0.0351
    """
    sample = as_sample(sample)
    alpha = running_exponent(k, sample.alpha, sample.k_fermi)
    return power_law_liquid(energy, temperature, alpha, sample.beta, sample.coupling)


@as_entry_point
def liquid_spectrum(
    sample: Sample | str,
    temperature: float,
    energy: ArrayLike | None = None,
    k: ArrayLike | None = None,
) -> "xr.DataArray":
    """Evaluate Eq. 20 on a grid, as a spectrum that can be fitted.

    Args:
        sample: A `Sample`, or a name in `SAMPLES`.
        temperature: In K, above 0.
        energy: In eV from the Fermi level. By default the paper's 40 values from -0.3 to -0.01.
        k: In 1/Å. By default the paper's 20 values from 0 to 0.7.

    Returns:
        A DataArray `linewidth`, in eV, on (`energy`, `k`), with the parameters as attributes.

    Example:
        >>> hf.liquid_spectrum("UD32K", temperature=8).shape
        (40, 20)
    """
    from holofermi.spectra.data import gridded

    require_positive("temperature", temperature, "K")
    sample = as_sample(sample)
    energies = np.linspace(*ENERGY_WINDOW) if energy is None else np.ravel(energy).astype(float)
    momenta = np.linspace(*MOMENTUM_WINDOW) if k is None else np.ravel(k).astype(float)
    linewidth = extended_power_law_liquid(energies[:, None], momenta, temperature, sample)
    spectrum = gridded(energies, momenta, linewidth, laboratory=True)
    return spectrum.assign_attrs(temperature=temperature, **vars(sample))
