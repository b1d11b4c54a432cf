"""Interiors with no thermal horizon, and fields with fractional powers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.special import gamma

import holofermi as hf

OMEGA, K = np.random.default_rng(0).uniform(-3, 3, (2, 24))
OMEGA[:3], K[3:5], OMEGA[5] = 0.0, 0.0, 1e-5
GROUND_STATE = hf.GubserRocha(T=0)


def compute_vacuum_green(omega, k, m):
    left, right = (-0.5j * (omega + 1e-300j + sign * k) for sign in (-1, 1))
    return 1j * gamma(0.5 - m) / gamma(0.5 + m) * left ** (m - 0.5) * right ** (m + 0.5)


def integrate_reference_green(a, b, omega, k, m):
    """For f = x^a, h = x^b and qA = x², by DOP853 on a path in complex s that damps the start."""
    contour_shift = -1j * np.sign(omega) * min(1.0, 0.7 / (a - 1))

    def compute_derivative(s, scaled):
        log_z = -np.log1p(np.exp(s + contour_shift))
        z, power = np.exp(log_z), np.exp(-2 * m * log_z)

        def compute_x_power(p):
            return np.exp(p * (s + contour_shift + log_z))

        W = z * (omega + compute_x_power(2)) * compute_x_power(1 - a)
        K = z * k * compute_x_power(1 - (a + b) / 2)
        drift = m * (compute_x_power(1 - a / 2) - compute_x_power(1))
        return (W + K) * power - 2 * drift * scaled + (W - K) * scaled**2 / power

    start = np.log(abs(omega) / 100) / (a - 1)
    return solve_ivp(compute_derivative, (start, 60), [1j], "DOP853", rtol=1e-12, atol=1e-13).y[
        0, -1
    ]


@pytest.mark.parametrize("m", [-0.45, 0.0, 0.3])
def test_pure_ads_matches_closed_form_across_light_cone(m):
    omega, k = np.append(OMEGA, [1 + 1e-6, 1 - 1e-6, -30]), np.append(K, [1, 1, 2])
    G, exact = hf.green(hf.PureAdS(), hf.Fermion(m), omega, k), compute_vacuum_green(omega, k, m)
    assert_allclose(G, exact, rtol=1e-8)
    assert_allclose(G.imag, np.where(abs(omega) > abs(k), exact.imag, 0.0), rtol=1e-8)


@pytest.mark.parametrize("T_over_mu", [1e-7, 1e-15])
def test_gubser_rocha_ground_state_is_low_temperature_limit(T_over_mu):
    request = hf.Fermion(0.25, 2.0), OMEGA[6:], K[6:]
    low_temperature_green = hf.green(hf.GubserRocha(T_over_mu=T_over_mu), *request, units="mu")
    assert_allclose(hf.green(GROUND_STATE, *request, units="mu"), low_temperature_green, rtol=1e-8)
    assert GROUND_STATE.temperature == GROUND_STATE.entropy == 0


def test_gubser_rocha_spectrum_matches_fermi_surface_parameters():
    fermion = hf.Fermion(-0.3, 2.0)
    surface = hf.fermi_surfaces(GROUND_STATE, fermion, units="mu")[0]
    assert surface.nu == pytest.approx(2 * surface.k_F)
    infrared = hf.GubserRochaInfrared.of(GROUND_STATE, hf.Fermion(charge=0.27))
    assert infrared.exponent(0.4 * GROUND_STATE.chemical_potential) == pytest.approx(0.8)
    omega, k = np.array([[1e-6, -1e-6, 0, 0], surface.k_F + np.array([0, 0, 1e-6, -1e-6])])
    inverse = 1 / hf.green(GROUND_STATE, fermion, omega, k, tolerance=1e-4, units="mu")
    slopes = np.diff(inverse.real)[::2] / 2e-6
    assert_allclose(slopes, [1 / surface.residue, -1 / surface.h1], rtol=1e-5)
    weight = hf.spectral(GROUND_STATE, fermion, [1e-8, 1e-7], 0.4, units="mu")
    assert np.diff(np.log10(weight)) == pytest.approx(2 * 0.8, rel=1e-3)


@pytest.mark.parametrize(("a", "b"), [(2.0, 1.0), (2.0, 2 / 1.2), (2.6, 0.7), (1.5, 0.0)])
def test_scaling_interiors_match_riccati_equation(a, b):
    bulk = hf.Background(lambda z: (1 - z) ** a, lambda z: (1 - z) ** b, lambda z: (1 - z) ** 2)
    assert bulk.interior.name == "scaling interior" and bulk.temperature == 0
    omega, k = np.array([0.6, -1.1]), np.array([1.3, 0.4])
    expected = [
        integrate_reference_green(a, b, *point, 0.2) for point in zip(omega, k, strict=True)
    ]
    assert_allclose(hf.green(bulk, hf.Fermion(0.2), omega, k), expected, rtol=1e-8)
    G, dual = (hf.green(bulk, hf.Fermion(s * 0.2), OMEGA[:6], s * K[:6]) for s in (1, -1))
    assert_allclose(G * dual, -1, rtol=2e-8)


def test_interior_powers_are_detected_for_custom_and_tabulated_backgrounds():
    custom_bulk = hf.Background(
        lambda z: jnp.sqrt(1 - z) * (1 - z**3),
        lambda z: jnp.sqrt(1 - z),
        lambda z: 3**0.5 * (1 - z),
    )
    z, request = np.linspace(0, 1, 61), (hf.Fermion(0.25, 2.0), OMEGA[:8], K[:8])
    table = hf.TabulatedBackground(z, GROUND_STATE.f(z), GROUND_STATE.h(z), GROUND_STATE.A(z))
    for bulk in (custom_bulk, table):
        assert_allclose(hf.green(bulk, *request), hf.green(GROUND_STATE, *request), rtol=1e-8)


@pytest.mark.parametrize(
    ("f", "h", "name"),
    [
        (lambda z: jnp.sqrt(1 - z), 1.0, "naked singularity"),
        (lambda z: (1 - z) ** 1.5, lambda z: (1 - z) ** 2, "repulsive singularity"),
        (lambda z: 1 - z, lambda z: jnp.sqrt(1 - z), "singular horizon"),
        (lambda z: (1 - z) ** 2 * (1 - jnp.log(1 - z)), 1.0, "logarithm"),
    ],
)
def test_interior_without_infalling_solution_raises(f, h, name):
    with pytest.raises(hf.InputError, match=name):
        hf.spectral(hf.Background(f, h), hf.Fermion(), 0.5, 0.7)


@pytest.mark.parametrize(("omega", "message"), [(0.7, "light cone"), (0.5 - 0.1j, "lower half")])
def test_undefined_frequency_in_scaling_interior_raises(omega, message):
    with pytest.raises(hf.InputError, match=message):
        hf.green(hf.PureAdS(), hf.Fermion(), omega, 0.7)


def test_temperature_with_slowly_decaying_correction():
    bulk = hf.Background(lambda z: (1 - z) * (1 + z * jnp.sqrt(1 - z)))
    assert bulk.temperature == pytest.approx(1 / (4 * np.pi), rel=1e-10)


def test_fractional_powers_at_boundary():
    """The factor w in f and h is a change of z and of the conformal factor, which m(z) undoes."""

    def w(z):
        return 1 - 0.3 * z**0.6

    def u(z):
        return (z - 0.3 * z**1.6 / 1.6) / norm

    norm, reference_bulk = 1 - 0.3 / 1.6, hf.EinsteinMaxwell(0.0)
    bulk = hf.Background(lambda z: (1 - u(z) ** 3) / w(z), lambda z: 1 / w(z))
    for m in (0.25, -0.25):
        fermion = hf.Fermion(lambda z, m=m: m * jnp.sqrt(w(z)) / (1 - 0.3 * z**0.6 / 1.6))
        expected = hf.green(reference_bulk, hf.Fermion(m), 0.5 * norm, 0.7 * norm) / norm ** (2 * m)
        assert hf.green(bulk, fermion, 0.5, 0.7) == pytest.approx(expected, rel=1e-8)
    # A Solver has a very short boundary panel, where `spectral` corrects a longer one.
    bulk, request = hf.Background(lambda z: (1 - z**3) * w(z), w), (hf.Fermion(0.25), 0.5, 0.7)
    with jax.enable_x64(True):
        frozen = hf.Solver(bulk, *request)(bulk, request[0])
    assert hf.spectral(bulk, *request) == pytest.approx(float(frozen), rel=2e-8)
    with pytest.raises(hf.AccuracyError, match="fractional power"):
        hf.spectral(bulk, hf.Fermion(-0.49), 0.5, 0.7)
