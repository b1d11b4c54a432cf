import mpmath
import numpy as np
import pytest

import holofermi as hf
from holofermi.spectra.units import BOLTZMANN

MODEL = hf.GubserRochaInfrared(q=0.27, mu=0.5, T=0.003)


def test_green_function_matches_eq_74():
    q, mu, T, omega, k = MODEL.q, MODEL.mu, MODEL.T, -0.02, 0.8
    nu, x, gamma = 2 * q * k / mu, omega / (2 * np.pi * T), mpmath.gamma
    printed = 1j * (q / 3**0.75 * 2 * np.pi * T / mu) ** (2 * nu) * (mu / q) ** nu
    printed *= gamma(0.5 - nu) / gamma(0.5 + nu)
    printed *= gamma(0.5 + nu - 1j * x) / gamma(0.5 - nu - 1j * x)
    assert MODEL.green(omega, k) == pytest.approx(complex(printed), rel=1e-12)


def test_solver_on_mapped_geometry_matches_eq_73():
    omega, k, r = np.array([[-0.05], [0.0], [0.2]]), np.array([0.1, 0.7, 1.2]), 0.37
    ratio = hf.green(MODEL.background, hf.Fermion(), omega / (2 * np.pi * MODEL.T), k)
    expected = (r * MODEL.z(r) ** 2) ** MODEL.exponent(k) * ratio
    np.testing.assert_allclose(MODEL.green(omega, k), expected, rtol=1e-8)


def test_imaginary_part_is_regular_at_half_integer_nu():
    omega = np.array([-900.0, -0.3, 1e-3, 2.0, 900.0])
    marginal = np.pi * omega / 2 / np.tanh(omega / 0.2)
    np.testing.assert_allclose(hf.infrared_spectral(omega, 0.5, 0.1), marginal, rtol=1e-11)
    with pytest.raises(hf.InputError, match="half-integer"):
        hf.infrared_green(omega, 1.5, 0.1)


@pytest.mark.parametrize(
    ("sample", "T", "q_over_mu", "loss", "mre"),
    [
        ("UD32K", 8, 0.558, 3.42e-5, 0.0103),
        ("UD32K", 20, 0.544, 9.16e-4, 0.0533),
        ("UD32K", 60, 0.494, 6.70e-3, 0.144),
        ("UD32K", 100, 0.464, 7.64e-3, 0.151),
        ("OD23K", 8, 0.741, 8.22e-5, 0.0160),
        ("OD15K", 8, 0.903, 2.34e-4, 0.0269),
        ("OD3K", 8, 1.013, 4.07e-4, 0.0354),
        ("OD0K", 8, 1.052, 4.61e-4, 0.0376),
    ],
)
def test_one_parameter_fit_reproduces_table_2(sample, T, q_over_mu, loss, mre):
    fit = hf.fit_gubser_rocha_infrared(hf.liquid_spectrum(sample, T), T, hf.SAMPLES[sample].k_fermi)
    # The reference values were rounded to four digits, and then to three.
    assert fit.q_over_mu == pytest.approx(q_over_mu, abs=0.55e-3)
    for actual, reference in ((fit.loss, loss), (fit.mre, mre)):
        assert actual == pytest.approx(reference, abs=0.55e-2 * 10 ** np.floor(np.log10(reference)))


def test_one_parameter_fit_recovers_model_for_any_coupling():
    energy, k = np.linspace(-0.2, 0.05, 9), np.linspace(0.1, 1.0, 5)
    model = hf.GubserRochaInfrared(q=0.7, mu=1.0, T=30 * BOLTZMANN)
    linewidth = np.exp(3 * k) * model.spectral(-energy[:, None], 0.8 - k)
    fit = hf.fit_gubser_rocha_infrared(hf.gridded(energy, k, linewidth, True), 30, 0.4)
    assert (fit.q_over_mu, fit.loss) == pytest.approx((0.7, 0), abs=1e-7)
    with pytest.raises(hf.ComputationError, match="No exponent"):
        hf.fit_gubser_rocha_infrared(hf.gridded(energy, k, 1 / linewidth, True), 30, 0.4)
    with pytest.raises(hf.InputError, match="linewidths"):
        hf.fit_gubser_rocha_infrared(hf.gridded(energy, k, linewidth), 30, 0.4)


def test_loss_matches_eq_47_without_cancellation():
    assert hf.itakura_saito([2.0, 3.0], [1.0, 3.0]) == pytest.approx((1 - np.log(2)) / 4)
    assert hf.itakura_saito(1 + 1e-8, 1.0) == pytest.approx(1e-16 / 4, rel=1e-6, abs=0)
    with pytest.raises(hf.InputError, match="positive"):
        hf.itakura_saito([1.0], [0.0])


def test_normalised_linewidths_match_eq_56():
    chi = hf.normalised(hf.liquid_spectrum("OD3K", 20))
    squared = (chi.energy / (20 * BOLTZMANN)) ** 2 + 4.08**2
    expected = (squared / squared[-1].item()) ** hf.running_exponent(chi.k, 0.82, 0.405)
    np.testing.assert_allclose(chi, expected, rtol=1e-12)
