import numpy as np
import pytest
from scipy import constants

from holofermi.errors import InputError
from holofermi.spectra import liquid, semiholography, units
from holofermi.spectra.examples import example
from holofermi.spectra.files import read_spectrum


def test_extended_liquid_matches_reference_target():
    reference = read_spectrum(example("UD32K-8K"))
    actual = liquid.liquid_spectrum("ud32k", 8)
    np.testing.assert_allclose(actual.energy, reference.energy, rtol=1e-14)
    np.testing.assert_allclose(actual, reference, rtol=1e-11)


def test_linewidth_at_normalisation_energy_is_independent_of_k():
    linewidth = liquid.extended_power_law_liquid(-0.5, np.linspace(0, 0.7, 5), 0.0, "OD0K")
    np.testing.assert_allclose(linewidth, 0.25)


def test_constant_self_energy_gives_lorentzian_of_eq_17():
    k, energy, linewidth, v = np.linspace(0.2, 0.6, 9), -0.1, 0.03, 2.0
    expected = liquid.lorentzian_mdc(k, 0.4 + energy / v, 2 * linewidth / v, weight=1 / v)
    green = semiholography.mdc_green(energy, k, linewidth, 0.4, v)
    np.testing.assert_allclose(green.imag / np.pi, expected)
    detuning = v * (k - 0.4) - energy
    np.testing.assert_allclose(
        semiholography.compute_electron_spectral(detuning, linewidth), expected
    )


def test_conjugation_maps_hole_exponent_to_eq_21():
    def compute_hole_green(omega, k):
        return (0.3 + 1j) * omega ** (2 * 0.61 * k / 0.41)

    k = np.linspace(0, 0.7, 4)
    sigma = semiholography.electron_self_energy(compute_hole_green, -0.2, k, 0.41, coupling=2.0)
    np.testing.assert_allclose(-sigma.imag, 4 * 0.2 ** (2 * liquid.running_exponent(k, 0.61, 0.41)))


def test_laboratory_units_convert_to_bulk_units():
    laboratory = units.Laboratory(temperature=8, k_fermi=0.455)
    omega, k = laboratory.to_bulk(-0.3, 0.1, T_H=0.25)
    assert omega / 0.25 == pytest.approx(435.17, abs=0.01)  # the edge of the paper's window
    assert k == pytest.approx(0.81)
    hbar_c = constants.hbar * constants.c / constants.e * 1e10
    assert units.momentum_scale(2.0) == pytest.approx(hbar_c / 2)
    k_B_T = hbar_c * laboratory.horizon_radius(0.25, 2.0) / 2.0**2 * 0.25  # Eq. 91
    assert k_B_T == pytest.approx(8 * constants.k / constants.e)


@pytest.mark.parametrize("temperature", [0, -8, np.nan, np.inf])
def test_unphysical_temperature_is_rejected(temperature):
    with pytest.raises(InputError, match="temperature"):
        units.Laboratory(temperature, 0.4)
    with pytest.raises(InputError, match="temperature"):
        liquid.liquid_spectrum("OD3K", temperature)
