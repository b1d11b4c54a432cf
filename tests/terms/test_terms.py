"""The terms of a self-energy, against closed forms and reference values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad

import holofermi as hf
from holofermi import terms
from holofermi.spectra.units import BOLTZMANN
from holofermi.terms.grid import EnergyGrid

ENERGY = np.linspace(-0.4, 0.1, 41)


def compute_power_law(energy, k, temperature, coupling, alpha, beta):
    squared = energy**2 + (beta * BOLTZMANN * temperature) ** 2
    return coupling * 0.5 * (squared / 0.25) ** alpha


@pytest.mark.parametrize("cutoff", [1.0, 0.6])
def test_fermi_liquid_real_part_matches_closed_form(cutoff):
    x = ENERGY / cutoff
    real = cutoff**2 * ((x**2 - 1) * np.log((1 + x) / (1 - x)) - 2 * x) / np.pi
    expected = real - 1j * ENERGY**2
    grid = EnergyGrid(ENERGY, 20.0, cutoff)  # as coarse as in a fit
    assert_allclose(grid.transform_even(grid.knots[:, None] ** 2)[:, 0], expected, atol=5e-5)
    law = terms.PowerLaw(0.5, alpha=1, beta=0)
    assert_allclose(law.evaluate(ENERGY, 0.4, 20, cutoff=cutoff), expected, atol=2e-6)


@pytest.mark.parametrize(
    ("law", "expected"),
    [
        (terms.PowerLaw(0.5, alpha=0.6, beta=3.5), -0.105565 - 0.0481824j),
        (terms.BlackHole(0.5, nu=0.6), -0.107034 - 0.0464797j),
    ],
)
def test_law_matches_reference_value(law, expected):
    sigma = (terms.Impurity(0.01) + law).evaluate(0.1, 0.4, 100)
    assert sigma == pytest.approx(expected, rel=2e-5)


def test_marginal_black_hole_width_matches_closed_form():
    energy = ENERGY + 1e-3
    sigma = terms.BlackHole(0.5, nu=0.5).evaluate(energy, 0.4, 100)
    assert_allclose(-sigma.imag, 0.5 * energy / np.tanh(energy / (200 * BOLTZMANN)), rtol=1e-5)


def test_black_hole_equals_extended_power_law_at_zero_temperature():
    arguments = (np.array([[-0.3], [-0.05]]), [0.3, 0.4, 0.45], 0)
    black_hole, power_law = (
        law.evaluate(*arguments, k_fermi=0.4)
        for law in (terms.BlackHole(0.5, 0.6), terms.PowerLaw(0.5, 0.6, 3.5, k_dependence=1))
    )
    assert_allclose(black_hole, power_law, rtol=1e-5)
    exponent = 2 * 0.6 * (2 - np.array(arguments[1]) / 0.4)
    assert_allclose(-power_law.imag, 0.25 * (-2 * arguments[0]) ** exponent, rtol=1e-4)


def test_einstein_mode_has_thermal_width_and_mass_enhancement():
    mode = terms.Einstein(0.06, 0.5)
    x, y = 0.06 / (BOLTZMANN * 150), ENERGY / (BOLTZMANN * 150)
    occupation = 2 / np.expm1(x) + 1 / (np.exp(x + y) + 1) + 1 / (np.exp(x - y) + 1)
    assert_allclose(-mode.evaluate(ENERGY, 0.4, 150).imag, np.pi * 0.015 * occupation, rtol=1e-9)
    assert mode.evaluate(-1e-4, 0.4, 1).real / 1e-4 == pytest.approx(0.5, rel=1e-4)


def test_eliashberg_equals_sum_of_einstein_modes():
    phonons, grid = terms.Eliashberg(), EnergyGrid(ENERGY, 150.0)
    weights = np.random.default_rng(0).uniform(0, 1e-3, phonons.modes.size)
    modes = sum(
        terms.Einstein(energy, 2 * weight / energy)
        for energy, weight in zip(phonons.modes, weights, strict=True)
    )
    sigma = phonons.compute({"weights": weights, "temperature": 150.0}, grid, np.ones(1))[:, 0]
    assert_allclose(sigma, modes.evaluate(ENERGY, 0.4, 150), rtol=2e-3)


@pytest.mark.parametrize("temperature", [8, 300])
def test_custom_equals_power_law(temperature):
    custom = terms.Custom(compute_power_law, coupling=0.5, alpha=0.6, beta=3.5)
    expected = terms.PowerLaw(0.5, 0.6, 3.5).evaluate(ENERGY, 0.4, temperature)
    assert_allclose(custom.evaluate(ENERGY, 0.4, temperature), expected, rtol=1e-5, atol=1e-9)


def test_custom_in_jax_has_double_precision():
    import jax.numpy as jnp

    in_jax, in_numpy = (
        terms.Custom(lambda e, k, t, slope, xp=xp: slope * xp.hypot(e, 1e-4 * t) * k, slope=0.5)
        for xp in (jnp, np)
    )
    assert_allclose(in_jax.evaluate(ENERGY, 0.4, 50), in_numpy.evaluate(ENERGY, 0.4, 50), 1e-10)


def test_asymmetric_custom_matches_principal_value():
    def compute_width(energy, k=0, temperature=0):
        return 0.05 * np.exp(-(((energy + 0.1) / 0.05) ** 2))

    def integrate_real_part(energy):
        return -quad(compute_width, -1, 1, weight="cauchy", wvar=energy)[0] / np.pi

    energy = np.array([-0.3, -0.12, -0.05, 0.1])
    real = np.array(list(map(integrate_real_part, energy))) - integrate_real_part(0.0)
    sigma = terms.Custom(compute_width).evaluate(energy, 0.4, 20)
    assert_allclose(sigma, real - 1j * compute_width(energy), atol=2e-6)


@pytest.fixture(scope="module")
def self_energy():
    return terms.Impurity(0.01) + terms.Einstein(0.07, 0.4) + terms.BlackHole(0.5, 0.6)


def test_arguments_broadcast(self_energy):
    energy, k, temperature = ENERGY[::10, None, None], np.array([[0.3], [-0.45]]), [10, 90, 10]
    sigma = self_energy.evaluate(energy, k, temperature, k_fermi=0.4)
    points = np.broadcast(energy, k, temperature)
    assert sigma.shape == points.shape
    assert_allclose(sigma.ravel(), [self_energy.evaluate(*p, k_fermi=0.4) for p in points], 1e-9)


def test_many_energies_keep_their_order():
    energy = np.random.default_rng(0).uniform(-0.5, 0.5, 300)
    sigma = terms.PowerLaw(0.5, 0.6, 3.5).evaluate(energy, 0.4, 50)
    assert_allclose(-sigma.imag, compute_power_law(energy, 0, 50, 0.5, 0.6, 3.5), rtol=1e-5)


def test_self_energy_is_symmetric_and_constant_beyond_cutoff(self_energy):
    sigma = self_energy.evaluate(ENERGY, 0.4, 40)
    assert_allclose(self_energy.evaluate(-ENERGY, -0.4, 40), -sigma.conj(), atol=1e-9)
    assert (sigma.imag < 0).all()
    assert np.ptp(self_energy.evaluate([1.0, 1.5, -3.0], 0.4, 40).imag) < 1e-9


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: terms.Impurity(-0.01), "`width` is -0.01"),
        (lambda: terms.Einstein(70), "`energy` is 70"),
        (lambda: terms.PowerLaw(alpha="0.6"), "`alpha`"),
        (lambda: terms.PowerLaw(alpha=np.nan), "`alpha`"),
        (lambda: terms.Eliashberg(max_energy=100), "`max_energy`"),
        (lambda: terms.Impurity() + 0.01, "no term"),
        (lambda: 0.01 + terms.Impurity(), "no term"),
        (lambda: terms.Impurity() + compute_power_law, "terms.Custom"),
        (lambda: terms.Custom(compute_power_law, coupling=1), "missing a required argument"),
        (lambda: terms.Custom(lambda e, k, t, k_F: e, k_F=0.4), "another name"),
        (lambda: terms.Custom(0.01), "cannot be called"),
        (lambda: terms.Custom(lambda e, k, t, a: e, a=None).evaluate(0, 0, 1), "`a`"),
        (lambda: terms.Custom(lambda e, k, t: e).evaluate(0.1, 0.4, 10), "not negative"),
        (lambda: terms.Custom(lambda e, k, t: 1j * e).evaluate(0.1, 0.4, 10), "real numbers"),
        (lambda: terms.Custom(lambda e, k, t: np.ones(7)).evaluate(0.1, 0.4, 10), "shape"),
        (lambda: terms.PowerLaw(0.5, 0.6).evaluate(0.1, 0.4, 10), "free parameter `beta`"),
        (lambda: terms.Eliashberg(0.3).evaluate(0.1, 0.4, 10), "only be fitted"),
        (lambda: terms.LearnedGeometry(0.3).evaluate(0.1, 0.4, 10), "only be fitted"),
        (lambda: terms.BlackHole(0.5, 0.6).evaluate(0.1, [0.3, 0.4], 10), "`k_fermi`"),
        (lambda: terms.Impurity(0.01).evaluate(0.1, 0.4, -1), "`temperature`"),
        (lambda: terms.Impurity(0.01).evaluate(0.1, 0.4, np.inf), "finite"),
        (lambda: terms.Impurity(0.01).evaluate([0.1, 0.2], [0.3, 0.4, 0.5], 10), "broadcast"),
        (lambda: hf.Parameter(0.3, bounds=(0.4, 1.0)), "`bounds`"),
        (lambda: hf.Parameter(0.3, bounds=0.4), "`bounds`"),
        (lambda: hf.Parameter(0.3, sigma=-1), "`sigma`"),
        (lambda: hf.Parameter(0.3, scope="cut"), "`scope`"),
    ],
)
def test_invalid_input_raises_clear_error(build, message):
    with pytest.raises(hf.InputError, match=message):
        build()
