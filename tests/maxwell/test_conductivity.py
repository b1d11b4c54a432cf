"""σ(ω) against reference values, its limits, and an independent integration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from theories import build_gubser_rocha_black_hole, build_theory

import holofermi as hf

GUBSER_ROCHA_Q1 = {
    0.5: 0.379164456 + 1.844438380j,
    1.0: 0.455920879 + 0.705241504j,
    2.0: 0.723377872 + 0.063965190j,
    5.0: 1.011787216 + 0.038367665j,
}


@pytest.mark.parametrize("build_bulk", [hf.GubserRocha, build_gubser_rocha_black_hole])
def test_reference_values(build_bulk):
    omega, sigma = map(np.array, zip(*GUBSER_ROCHA_Q1.items(), strict=True))
    assert_allclose(hf.conductivity(build_bulk(1.0), omega), sigma, rtol=1e-8)
    assert_allclose(hf.conductivity(build_bulk(1.0), -omega), sigma.conj(), rtol=1e-8)


def test_conductivity_in_units_of_mu():
    bulk, mu = hf.GubserRocha(1.0), 6**0.5
    assert_allclose(hf.conductivity(bulk, 2 / mu, units="mu"), GUBSER_ROCHA_Q1[2.0], rtol=1e-8)
    assert_allclose(hf.drude_weight(bulk, units="mu"), 1 / mu)


def test_neutral_conductivity_is_one():
    assert_allclose(hf.conductivity(hf.EinsteinMaxwell(0.0), [0, 1e-6, 1, 30, 1e4]), 1, rtol=1e-9)


@pytest.mark.parametrize(
    "build_bulk",
    [
        lambda: hf.EinsteinMaxwell(1.2),
        lambda: hf.GubserRocha(300.0),
        lambda: build_theory(quartic=0.03, slope=-0.3, bend=0.2).black_hole(1.3, 2.0, 0.4),
        lambda: build_theory(curvature=1.3).black_hole(1.0, 2.0, 0.3),
    ],
)
def test_low_and_high_frequency_limits(build_bulk):
    bulk = build_bulk()
    static, slow, fast = hf.conductivity(bulk, [0.0, 1e-6, 1e9])
    assert static.imag == np.inf
    assert_allclose([slow.real, 1e-6 * slow.imag], [static.real, hf.drude_weight(bulk)], rtol=1e-8)
    assert_allclose(fast, 1, atol=1e-4)


@pytest.mark.parametrize("T", [0.0, 1e-3])
def test_cold_einstein_maxwell_matches_riccati_equation(T):
    """S = f a'/(iωa) is 1 at the horizon, and σ at the boundary."""
    bulk = hf.EinsteinMaxwell(T=T)

    def evaluate_riccati_equation(x, S, omega):
        z = 1 - x
        f = x * (x * (1 + 2 * z + 3 * z**2) + 4 * np.pi * T * z**3)
        return 1j * omega * (S**2 - 1) / f + 4j * (bulk.Q * z) ** 2 / omega

    for omega in (0.3, 4.0):
        # At T = 0 an error in the initial value never decays, so it includes the next order.
        x = 1e-8 if T else 3e-4
        initial_value = np.sqrt(1 - 4 * (bulk.Q * (1 - x) / omega) ** 2 * bulk.f(1 - x) + 0j)
        options = {"method": "DOP853", "args": (omega,), "rtol": 1e-9, "atol": 1e-9}
        expected = solve_ivp(
            evaluate_riccati_equation, (x, 1), [initial_value], first_step=x**2, **options
        ).y[0, -1]
        assert_allclose(hf.conductivity(bulk, omega), expected, rtol=3e-6)


@pytest.mark.parametrize(
    ("bulk", "omega", "message"),
    [
        (hf.Background(lambda z: 1 - z**3), 1.0, "gauge coupling"),
        (hf.AdS2BlackHole(0.1, 1.0), 1.0, "AdS4|gauge coupling"),
        (hf.GubserRocha(1.0), 1j, "real"),
        (hf.GubserRocha(1.0), np.nan, "finite"),
    ],
)
def test_unsupported_input_raises(bulk, omega, message):
    with pytest.raises(hf.InputError, match=message):
        hf.conductivity(bulk, omega)


def test_command_writes_table_and_figure(holofermi, tmp_path):
    run = holofermi("conductivity gubser-rocha --Q 1 --omega 0.5:1:2 -o sigma.csv")
    assert run.status == 0 and "Drude weight = 1:" in run.out  # ρ² = 24, and sT = μρ = 12
    omega, real, imag = np.loadtxt(tmp_path / "sigma.csv", delimiter=",", skiprows=1).T
    assert_allclose(real + 1j * imag, [GUBSER_ROCHA_Q1[w] for w in omega], rtol=1e-8)
    assert (tmp_path / "sigma.png").exists()
