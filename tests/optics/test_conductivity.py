"""The forward model against closed forms, reference values and the independent simulator."""

import numpy as np
import pytest
from scipy import constants
from scipy.special import zeta

import holofermi as hf
from holofermi import terms

LAYERS = {"weight": 0.2, "layer_spacing": 6.605}
PHI = constants.e**2 / constants.hbar * 0.2 / 6.605e-8
K_B = constants.k / constants.e


@pytest.mark.parametrize("temperature", [5, 600])
def test_impurities_give_the_drude_form(temperature):
    energy = np.array([0, 1e-4, 0.01, 0.4, 2.0])
    sigma = hf.compute_optical_conductivity(terms.Impurity(0.01), energy, temperature, **LAYERS)
    np.testing.assert_allclose(sigma, 1j * PHI / (energy + 0.02j), rtol=1e-6)


def test_marginal_black_hole_has_linear_resistivity():
    temperature = np.array([5, 100, 600])
    sigma = hf.compute_optical_conductivity(terms.BlackHole(0.5, 0.5), 0, temperature, **LAYERS)
    expected = 4 * np.pi**2 * 0.5 * K_B * temperature / (7 * zeta(3) * PHI)
    np.testing.assert_allclose(1 / sigma, expected, rtol=1e-5)


def test_fermi_liquid_has_quadratic_resistivity():
    """∫ -f'(ε) dε / [ε² + (πT)²] is 1/12T²."""
    temperature, law = np.array([5, 600]), terms.PowerLaw(0.5, alpha=1, beta=np.pi)
    sigma = hf.compute_optical_conductivity(law, 0, temperature, **LAYERS)
    np.testing.assert_allclose(1 / sigma, 24 * (K_B * temperature) ** 2 / PHI, rtol=1e-5)


@pytest.mark.parametrize(
    ("law", "expected"),
    [
        (terms.PowerLaw(0.5, 0.6, 3.5), [18736.8, 2421.07 + 5697.46j, 440.431 + 1728.98j]),
        (terms.BlackHole(0.5, 0.6), [22874.0, 2119.05 + 5864.27j, 420.540 + 1727.97j]),
    ],
)
def test_reference_values(law, expected):
    self_energy = terms.Impurity(0.01) + law
    sigma = hf.compute_optical_conductivity(self_energy, [0, 0.05, 0.2], 100, **LAYERS)
    np.testing.assert_allclose(sigma, expected, rtol=1e-5)


@pytest.mark.parametrize("temperature", [5, 600])
@pytest.mark.parametrize("liquid", ["power-law", "black-hole"])
def test_simulator_agrees_with_the_forward_model(liquid, temperature):
    energy, exact = np.array([0.002, 0.03, 0.3]), {"calibration": 0, "noise": 0, "oscillators": ()}
    data = hf.simulate_optics(temperature, energy, liquid=liquid, epsilon_infinity=1, **exact)
    law = terms.PowerLaw(0.5, 0.55, 3.4) if liquid == "power-law" else terms.BlackHole(0.5, 0.55)
    sigma = hf.compute_optical_conductivity(
        terms.Impurity(0.01) + law, [0, *energy], temperature, **LAYERS
    )
    np.testing.assert_allclose(data[0], sigma[1:], rtol=1e-5)
    np.testing.assert_allclose(data.resistivity, 1e6 / sigma[0].real, rtol=1e-5)


def test_sharp_mode_is_resolved_at_low_temperature():
    energy, exact = np.array([0.03, 0.1, 0.3]), {"calibration": 0, "noise": 0, "oscillators": ()}
    data = hf.simulate_optics(5, energy, coupling=0, mode=(0.07, 0.5), epsilon_infinity=1, **exact)
    self_energy = terms.Impurity(0.01) + terms.Einstein(0.07, 0.5)
    sigma = hf.compute_optical_conductivity(self_energy, energy, 5, **LAYERS)
    np.testing.assert_allclose(data[0], sigma, rtol=1e-5)


@pytest.mark.parametrize(
    ("term", "energy", "temperature", "message"),
    [
        (terms.Impurity(0.01), -0.1, 100, "at least 0 eV"),
        (terms.Impurity(0.01), 0.1, 0, "above 0 K"),
        (terms.Impurity(0.0), 0.0, 100, "infinite"),
        (terms.PowerLaw(), 0.1, 100, "free parameter"),
    ],
)
def test_invalid_arguments_are_rejected(term, energy, temperature, message):
    with pytest.raises(hf.InputError, match=message):
        hf.compute_optical_conductivity(term, energy, temperature, **LAYERS)
