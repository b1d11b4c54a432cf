import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import quad

import holofermi as hf

Z = np.linspace(0, 1, 21)
OMEGA, K = np.array([[-2.0], [0.3], [9.0]]), np.array([0.2, 0.9])


def make_generic_background(boundary, **options):
    return hf.Background(
        f=lambda z: (1 - z) * (1 + 0.8 * z + 1.5 * z**2 * jnp.cos(1.3 * z)),
        h=lambda z: 0.8 + 0.7 * jnp.tanh(2 * z),
        A=lambda z: (1 - z) * (0.9 - 2 * z**2),
        boundary=boundary,
        **options,
    )


def test_constant_h_frame_matches_eq_86():
    bulk, z, h0 = make_generic_background("ads2"), 0.4, 0.8
    u = 1 / (1 / z + quad(lambda at: (h0 / bulk.h(at) - 1) / at**2, z, 1)[0])
    frame = hf.constant_h_frame(bulk)
    assert frame.f(u) == pytest.approx(h0 / bulk.h(z) * (u / z) ** 2 * bulk.f(z), rel=1e-10)
    assert frame.A(u) == pytest.approx(bulk.A(z), rel=1e-10)
    np.testing.assert_allclose(frame.h(Z), h0, rtol=1e-14)
    assert (frame.f(0.0), frame.f(1.0)) == (pytest.approx(1, rel=1e-14), 0)
    assert frame.temperature == pytest.approx(bulk.temperature, rel=1e-12)
    assert frame.entropy == pytest.approx(bulk.entropy, rel=1e-12)


def test_constant_h_frame_preserves_massive_spectrum():
    bulk, fermion = make_generic_background("ads2", Omega=lambda z: 1 + z), hf.Fermion(0.3)
    actual = hf.spectral(hf.constant_h_frame(bulk), fermion, OMEGA, K, tolerance=1e-6)
    np.testing.assert_allclose(actual, hf.spectral(bulk, fermion, OMEGA, K), rtol=1e-6)


def test_temperature_frame_matches_eqs_102_and_108():
    cold = hf.temperature_frame(hf.AdS2BlackHole(0.3, 0.8), 0.05)
    np.testing.assert_allclose(cold.f(Z), hf.AdS2BlackHole(0.05, 0.8).f(Z), atol=1e-14)
    assert hf.fitted_temperature(cold) == pytest.approx(0.05, rel=1e-12)

    bulk, eta = make_generic_background("ads2"), 2.5
    hot = hf.temperature_frame(bulk, eta * bulk.temperature)
    expected = eta ** (2 * K / np.sqrt(0.8)) * hf.green(bulk, hf.Fermion(), OMEGA, K)
    np.testing.assert_allclose(hf.green(hot, hf.Fermion(), eta * OMEGA, K), expected, rtol=2e-8)


@pytest.mark.parametrize("bulk", [hf.GubserRocha(3.0), hf.EinsteinMaxwell(1.0)])
def test_exponential_h_frame_preserves_massless_spectrum(bulk):
    frame = hf.exponential_h_frame(bulk)
    np.testing.assert_allclose(np.log(frame.h(Z)), Z * np.log(frame.h(1.0)), atol=1e-12)
    fermion = hf.Fermion(0.0, 0.7)
    expected = hf.green(bulk, fermion, OMEGA, K)
    np.testing.assert_allclose(hf.green(frame, fermion, OMEGA, K), expected, rtol=2e-8)


def test_frames_reject_wrong_boundary_and_zero_temperature():
    with pytest.raises(hf.InputError, match="ads2"):
        hf.constant_h_frame(hf.EinsteinMaxwell(1.0))
    with pytest.raises(hf.InputError, match="T_H > 0"):
        hf.temperature_frame(hf.AdS2BlackHole(0.0, 1.0), 0.1)
