"""An electron coupled to a holographic fermion (Eqs. 22-25 and 53-55), with ħ = 1.

Energies are in eV from the Fermi level, momenta in 1/Å and velocities in eV Å. Arguments
broadcast, and may be NumPy or JAX arrays.
"""

import math
from collections.abc import Callable

from holofermi.entry_points import as_entry_point
from holofermi.spectra.units import Numeric


@as_entry_point
def self_energy(ir_green: Numeric, coupling: Numeric = 1.0) -> Numeric:
    """Return the semi-holographic self-energy Σ = -g² 𝒢 (Eq. 24).

    Args:
        ir_green: Values of the holographic Green's function 𝒢.
        coupling: The coupling g, in a unit such that g² 𝒢 is in eV.

    Returns:
        The complex Σ, in eV. Im Σ < 0 where Im 𝒢 > 0.

    Example:
        >>> hf.self_energy(1 + 2j, coupling=0.5)
        (-0.25-0.5j)
    """
    return -(coupling**2) * ir_green


@as_entry_point
def electron_self_energy(
    ir_green: Callable[[Numeric, Numeric], Numeric],
    energy: Numeric,
    k: Numeric,
    k_fermi: Numeric,
    coupling: Numeric = 1.0,
) -> Numeric:
    """Return the electron's self-energy Σ_e(E, k) = g² 𝒢*(-E, 2k_F - k) (Eqs. 53-54).

    Args:
        ir_green: The holes' Green's function, called as `ir_green(energy, k)`.
        energy: E, in eV from the Fermi level.
        k: Momenta, in 1/Å.
        k_fermi: The Fermi momentum, in 1/Å.
        coupling: The coupling g, in a unit such that g² 𝒢 is in eV.

    Returns:
        The complex Σ_e, in eV. -Im Σ_e is the linewidth Σ'' = g² Im 𝒢(-E, 2k_F - k) of Eq. 55.

    Example:
        >>> hf.electron_self_energy(lambda energy, k: 1j * energy, -0.1, k=0.3, k_fermi=0.4).imag
        -0.1
    """
    return -self_energy(ir_green(-energy, 2 * k_fermi - k), coupling).conjugate()


@as_entry_point
def electron_green(energy: Numeric, band: Numeric, sigma: Numeric) -> Numeric:
    """Return the electron's Green's function G = 1 / (-E + ε(k) - μ + Σ) (Eq. 23).

    Args:
        energy: E, in eV from the Fermi level.
        band: The bare dispersion ε(k) - μ, in eV.
        sigma: The complex self-energy Σ, in eV.

    Returns:
        The complex G, in 1/eV. Im G > 0 where Im Σ < 0.

    Example:
        >>> hf.electron_green(-0.1, band=-0.1, sigma=-0.05j).imag
        20.0
    """
    return 1 / (band - energy + sigma)


@as_entry_point
def mdc_green(
    energy: Numeric, k: Numeric, linewidth: Numeric, k_fermi: Numeric, v_fermi: Numeric
) -> Numeric:
    """Return the Green's function of a linear band, with Re Σ absorbed in v_F (Eq. 25).

    Args:
        energy: E, in eV from the Fermi level.
        k: Momenta, in 1/Å.
        linewidth: The half width Σ'', in eV.
        k_fermi: The Fermi momentum, in 1/Å.
        v_fermi: The Fermi velocity, in eV Å.

    Returns:
        The complex G, in 1/eV. Im G / π is the spectral function.

    Example:
        >>> hf.mdc_green(0.0, k=0.4, linewidth=0.05, k_fermi=0.4, v_fermi=2.0).imag
        20.0
    """
    return electron_green(energy, v_fermi * (k - k_fermi), -1j * linewidth)


def compute_electron_spectral(detuning: Numeric, linewidth: Numeric) -> Numeric:
    """Im G / π of Eq. 25 in real arithmetic, where `detuning` is v_F (k - k_F) - E."""
    return linewidth / (math.pi * (detuning**2 + linewidth**2))
