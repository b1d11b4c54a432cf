"""The known results of docs/theory.md."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import gamma

import holofermi as hf

EXTREMAL = hf.EinsteinMaxwell(T=0)
OMEGA, K = np.random.default_rng(1).uniform(-3, 3, (2, 12))


def compute_btz_green(omega, k, m):
    left, right = -0.5j * (omega - k), -0.5j * (omega + k)
    numerator = gamma(0.5 - m) * gamma(0.25 + m / 2 + left) * gamma(0.75 + m / 2 + right)
    denominator = gamma(0.5 + m) * gamma(0.75 - m / 2 + left) * gamma(0.25 - m / 2 + right)
    return 1j * numerator / denominator


@pytest.mark.parametrize("shift", [(0, 0), (0, 0.6j), (-0.8j, -1.1j)])
def test_btz_at_real_and_complex_points(shift):
    omega, k = OMEGA + shift[0], K + shift[1]
    assert_allclose(
        hf.green(hf.BTZ(), hf.Fermion(0.2), omega, k), compute_btz_green(omega, k, 0.2), rtol=1e-8
    )


def test_btz_pole_skipping_points():
    points = hf.pole_skipping_points(hf.BTZ(), hf.Fermion(0.3), orders=2)
    assert_allclose(points.omega, [-0.5j, -1.5j, -1.5j, -1.5j])
    assert_allclose(points.k, [0.3j, -0.7j, -0.3j, 1.3j], atol=1e-10)


def test_green_at_skipping_point_depends_on_direction():
    physics = hf.GubserRocha(1.0), hf.Fermion(0.3, 1.5, dipole=0.4)
    points = hf.pole_skipping_points(*physics, orders=2, component="11", units="T")
    omega, k = points.omega.values, points.k.values
    assert_allclose(omega, -1j * np.pi * np.array([1, 3, 3, 3]))
    far, near, other = (
        hf.green(*physics, omega + a, k + b, component="11", units="T", tolerance=1e-5)
        for a, b in [(1e-3, 1e-3), (1e-4, 1e-4), (1e-4, -1e-4)]
    )
    assert (abs(far / near - 1) < 0.01).all() and (abs(other / near - 1) > 0.1).all()


def test_gubser_rocha_fermi_surfaces():
    surfaces = hf.fermi_surfaces(hf.GubserRocha(T=0), hf.Fermion(charge=2.0), units="mu")
    assert_allclose([surface.k_F for surface in surfaces], [1.26746523, -0.408931269], atol=5e-9)
    assert_allclose(
        [surface.nu for surface in surfaces], [2 * abs(surface.k_F) for surface in surfaces]
    )
    low_temperature_k_F = hf.fermi_momentum(
        hf.GubserRocha(T_over_mu=1e-5), hf.Fermion(charge=2.0), units="mu"
    )
    assert low_temperature_k_F == pytest.approx(1.26746523, abs=1e-8)


def test_two_charge_ads5_fermi_surfaces():
    mu = np.pi / 2**0.5
    bulk = hf.Background(
        lambda z: 1 - jnp.sin(np.pi * z / 2) ** 4, A=lambda z: mu * jnp.cos(np.pi * z / 2) ** 2, d=4
    )
    surfaces = hf.fermi_surfaces(bulk, hf.Fermion(charge=2.0), units="mu")
    assert_allclose(
        [(surface.k_F, surface.nu) for surface in surfaces], [(1.5, 1.5), (-0.5, 0.5)], rtol=1e-9
    )


def test_extremal_ads5_fermi_surface():
    fermion = hf.Fermion(0.5, 5 / 3**0.5, dipole=0.5 / 3**0.5)
    surface = hf.fermi_surfaces(hf.EinsteinMaxwell(T=0, d=4), fermion)[0]
    assert_allclose([surface.k_F, surface.nu], [2 + 0.5**0.5, 1 / 12], rtol=1e-8)


@pytest.mark.parametrize("d", [3, 4, 6])
def test_einstein_maxwell_first_law_in_any_dimension(d):
    """With the horizon at r, ε = (d - 1)(1 + Q²) r^d, and the ratio Q stays fixed as r scales."""
    Q, z = 0.8, np.linspace(0, 1, 5)
    bulk = hf.EinsteinMaxwell(Q, d=d)
    assert_allclose(bulk.f(z), 1 - (1 + Q**2) * z**d + Q**2 * z ** (2 * d - 2), atol=1e-15)
    rho = 4 * (d - 2) * bulk.chemical_potential  # of the action's -F²
    heat = bulk.temperature * bulk.entropy
    assert d * (1 + Q**2) == pytest.approx(heat + bulk.chemical_potential * rho)
    ratio = bulk.temperature / bulk.chemical_potential
    assert pytest.approx(Q) == hf.EinsteinMaxwell(T_over_mu=ratio, d=d).Q


def test_dipole_coupling_has_published_sign():
    (marginal,) = hf.fermi_surfaces(EXTREMAL, hf.Fermion(dipole=-0.537995))
    assert marginal.nu == pytest.approx(0.5, abs=1e-6)
    k = np.linspace(-3, 3, 121)
    gapless, gapped = (
        hf.spectral(EXTREMAL, hf.Fermion(dipole=p), 0.01, k, component="trace") for p in (0, 4.5)
    )
    assert gapped.max() < 1e-3 * gapless.max() and not hf.fermi_surfaces(
        EXTREMAL, hf.Fermion(dipole=4.5)
    )


def test_varying_dipole_equals_gauge_field_change_at_zero_charge():
    varying = hf.Fermion(0.1, 0.0, dipole=lambda z: 2 * z)
    other = hf.Background(lambda z: 1 - 2 * z**3 + z**4, A=lambda z: 1 - z**2)
    expected = hf.green(other, hf.Fermion(0.1, 0.0, dipole=1.0), OMEGA, K)
    assert_allclose(hf.green(hf.EinsteinMaxwell(1.0), varying, OMEGA, K), expected, rtol=2e-8)


def test_ads2_alternative_quantisation_matches_syk():
    T, request = 0.1, {"quantisation": "alternative"}
    bulk, x = hf.AdS2BlackHole(T, 1.0), OMEGA / (2 * np.pi * T)
    assert hf.scaling_exponent(bulk, hf.Fermion(), 0.25, **request) == -0.25
    G = hf.green(bulk, hf.Fermion(), OMEGA, 0.25, **request)
    shape = np.cosh(np.pi * x) * abs(gamma(0.25 + 1j * x) / gamma(0.25)) ** 2
    assert_allclose(G.imag, shape / np.sqrt(np.pi * T), rtol=1e-8)
    assert_allclose(G, hf.infrared_green(OMEGA, -0.25, T), rtol=1e-8)
    with pytest.raises(hf.InputError, match="ν < 1/2"):
        hf.spectral(bulk, hf.Fermion(), 1.0, 0.6, **request)


def test_metric_conversion_gives_gubser_rocha_ground_state():
    """ds² = r² g (-b dt² + dx²) + dr²/(r² g b), with g = (1 + 1/r)^(3/2) and b = 1 - (1 + r)^-3."""
    r = np.array([0.01, 0.5, 7.0])
    z, g_xx, bulk = 1 / (1 + r), r**2 * (1 + 1 / r) ** 1.5, hf.GubserRocha(T=0)
    assert_allclose([bulk.f(z), bulk.h(z)], [z**2 * g_xx * (1 - (1 + r) ** -3), z**2 * g_xx])


def test_poles_in_temperature_units():
    poles = hf.poles(hf.BTZ(), hf.Fermion(0.2), 1.0, (-3, 3), (-6, 0), units="T")
    assert_allclose(poles.omega, [1 - 1.4j * np.pi])
    near = hf.green(hf.BTZ(), hf.Fermion(0.2), poles.omega.values + 1e-5, 1.0, units="T")
    assert_allclose(near * 1e-5, poles.residue, rtol=1e-4)
