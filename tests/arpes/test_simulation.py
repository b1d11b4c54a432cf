"""The simulator against closed forms, and against cuts from another program."""

import numpy as np
import pytest
import xarray as xr
from scipy.special import digamma, expit, ndtr, voigt_profile

import holofermi as hf
from holofermi.arpes.simulation import Instrument, Metal, Phonon, measure_cut, simulate_cut
from holofermi.spectra.units import BOLTZMANN, FWHM

NOISELESS = 1e12  # counts at which the noise is a part in a million
ENERGY = np.linspace(-0.3, 0.05, 36)


@pytest.mark.parametrize("field, frequency", [("phonons", 0.07), ("waterfall", 0.38)])
def test_einstein_mode_matches_digamma_form(field, frequency):
    mode = Phonon(frequency, 0.35, 0)
    modes = {field: mode if field == "waterfall" else (mode,)}
    metal = Metal(hf.Sample(0.6, 3, 0.4, 1e-12), 40, offset=0, **modes)
    real, imag = metal.compute_self_energy(ENERGY, np.zeros(1))
    k_B_T = 40 * BOLTZMANN
    up, down = (digamma(0.5 + 1j * (s * frequency - ENERGY) / (2 * np.pi * k_B_T)) for s in (1, -1))
    exact = 0.35 * frequency / 2 * (up - down - 1j * np.pi / np.tanh(frequency / (2 * k_B_T)))
    np.testing.assert_allclose((real - 1j * imag)[:, 0], exact, atol=2e-5)


def test_marginal_liquid_real_part_matches_closed_form():
    real, _ = Metal(hf.Sample(0.5, 3, 0.4), 0.01).compute_self_energy(ENERGY[:25], np.zeros(1))
    e = -ENERGY[:25]
    exact = 0.5 / np.pi * ((1 + e) * np.log(1 + e) - (1 - e) * np.log(1 - e) - 2 * e * np.log(e))
    np.testing.assert_allclose(real[:, 0], exact, atol=1e-5)


def test_black_hole_linewidth_matches_solver():
    x = np.array([-0.1, 0.0, 0.05])
    metal = Metal(hf.SAMPLES["OD23K"], 100, offset=0, liquid="black-hole")
    nu, T_H = 0.61 * (1 - x / 0.41), 100 * BOLTZMANN
    exact = hf.infrared_spectral(ENERGY[:, None], nu, T_H) / hf.infrared_spectral(0.5, nu, T_H)
    np.testing.assert_allclose(metal.compute_self_energy(ENERGY, x)[1], 0.25 * exact, rtol=1e-4)


def test_gap_has_dynes_density_of_states():
    metal = Metal(hf.Sample(0.6, 3, 5.0), 8, k_dependence=0, gap=0.02)
    energy, k = np.linspace(-0.05, 0.05, 20), np.arange(0, 10, 2e-4)
    spectral = metal.compute_spectral_function(energy, k)
    shifted = np.abs(energy) + 0.002j
    exact = (shifted / np.sqrt(shifted**2 - 0.02**2)).real
    assert spectral.min() > 0
    np.testing.assert_allclose(4.0 * 2e-4 * spectral.sum(axis=1), exact, atol=0.005)


@pytest.mark.parametrize("gamma", [2e-5, 1e-4])
def test_unresolved_line_gives_voigt_profile(gamma):
    energy, k = np.linspace(-0.03, -0.02, 21), np.linspace(0.37, 0.42, 26)
    instrument = Instrument(NOISELESS, background=0, energy_resolution=0)

    def compute_line(energy, k, sigma=0.0):
        return voigt_profile(k - 0.41 - 0.57 * energy[:, None], sigma, gamma)

    exact = compute_line(energy, k, instrument.k_resolution / FWHM)
    cut = measure_cut(compute_line, energy, k, 1, instrument)
    np.testing.assert_allclose(cut / NOISELESS, exact / exact.max(), atol=5e-4)


def test_band_has_requested_fermi_velocity():
    instrument = Instrument(NOISELESS, 0, 0, 0)
    cut = simulate_cut(
        "OD15K", 8, instrument, v_fermi=1.7, k_dependence=0, k=np.arange(0.37, 0.43, 1e-4)
    )
    k_peak = cut.sel(energy=-0.02, method="nearest").idxmax().item()
    assert cut.true_v_F == pytest.approx(1.7, rel=1e-3)
    assert 0.02 / (0.41 - k_peak) == pytest.approx(1.7, rel=0.03)


def test_gold_edge_is_shifted_and_bent():
    gold = simulate_cut("gold", 30, Instrument(NOISELESS, edge_bend=-0.008, fermi_level=0.003))
    level = (gold / gold[0]).integrate("energy") + gold.energy[0]
    np.testing.assert_allclose(level, 0.003 - 0.008 * np.linspace(-1, 1, 161) ** 2, atol=2e-5)


def test_series_has_common_gains_and_independent_noise():
    series = simulate_cut("gold", [10, 20], Instrument(1e4, gain_scatter=0.05))
    assert series.dims == ("temperature", "energy", "k")
    occupied = series.sel(energy=slice(None, -0.05))
    gains = occupied.mean("energy")
    assert (gains.std("k") / gains.mean("k")).values == pytest.approx(0.05, rel=0.25)
    assert np.corrcoef(gains)[0, 1] > 0.99
    assert abs(np.corrcoef((occupied - gains).values.reshape(2, -1))[0, 1]) < 0.03


@pytest.mark.parametrize("field", ["coupling_slope", "offset_slope", "phonon_slope"])
def test_coupling_slope_scales_both_parts_of_its_term(field):
    def compute_self_energy(x, factor=1.0, **slopes):
        scale = {field: factor}
        sample = hf.Sample(0.6, 3, 0.4, 0.5 * scale.get("coupling_slope", 1))
        phonons = (Phonon(0.07, 0.35 * scale.get("phonon_slope", 1)),)
        metal = Metal(sample, 20, 4.0, 0.03 * scale.get("offset_slope", 1), phonons, **slopes)
        return metal.compute_self_energy(ENERGY, np.array([x]))

    for x in (-0.15, 0.05):
        expected = compute_self_energy(x, factor=np.exp(4 * x))
        np.testing.assert_allclose(compute_self_energy(x, **{field: 4.0}), expected, atol=1e-9)


def test_drifting_exponent_equals_constant_exponent_at_each_temperature():
    options = {"instrument": Instrument(NOISELESS), "v_bare": 4, "energy": ENERGY}
    series = simulate_cut(hf.Sample(0.66, 3, 0.4), [20, 200], alpha_drift=-5e-4, **options)
    assert series.true_alpha == pytest.approx(0.65)
    expected = simulate_cut(hf.Sample(0.56, 3, 0.4), 200, **options)
    np.testing.assert_allclose(series[1], expected, atol=1e-5 * NOISELESS)


def test_replicas_are_scaled_and_shifted_copies():
    metal = Metal(hf.SAMPLES["OD23K"], 20, replica=0.15, replica_shift=0.2)
    k = np.linspace(0, 0.8, 161)
    band = metal.compute_spectral_function(ENERGY, k)
    expected = band[:, 40:-40] + 0.15 * (band[:, :-80] + band[:, 80:])
    np.testing.assert_allclose(metal.compute_total_spectrum(ENERGY, k[40:-40]), expected, rtol=2e-3)


def test_energy_tail_gives_voigt_edge():
    instrument = Instrument(NOISELESS, 0, energy_resolution=0.01, energy_tail=0.002)
    gold = simulate_cut("gold", 5, instrument, energy=ENERGY, k=[0.3, 0.4])
    states = np.linspace(-50, 0.01, 500_000)
    occupation = expit(-states / (5 * BOLTZMANN))
    expected = [voigt_profile(e - states, 0.01 / FWHM, 0.001) @ occupation for e in ENERGY[[0, -1]]]
    assert gold[-1, 0] / gold[0, 0] == pytest.approx(expected[1] / expected[0], rel=2e-3)


def test_k_tail_adds_to_lorentzian_width():
    def compute_line(energy, k, sigma=0.0, gamma=0.005):
        return np.tile(voigt_profile(k - 0.4, sigma, gamma), (energy.size, 1))

    energy, k = np.array([-0.1, -0.09]), np.linspace(0.3, 0.5, 101)
    cut = measure_cut(compute_line, energy, k, 8, Instrument(NOISELESS, 0, k_tail=0.004))
    expected = compute_line(energy, k, 0.004 / FWHM, 0.007)
    np.testing.assert_allclose(cut / NOISELESS, expected / expected.max(), rtol=2e-3)


def test_shirley_background_is_integral_over_higher_energies():
    def compute_peak(energy, k):
        return np.outer(np.exp(-0.5 * ((energy + 0.1) / 0.01) ** 2), k)

    k = np.array([0.2, 0.4])
    cut = measure_cut(compute_peak, ENERGY, k, 8, Instrument(NOISELESS, 0, 0, 0, shirley=0.03))
    expected = compute_peak(ENERGY, k) + 0.03 * np.outer(ndtr(-(ENERGY + 0.1) / 0.01), k)
    np.testing.assert_allclose(cut / NOISELESS, expected / expected.max(), atol=1e-4)


@pytest.mark.parametrize("shape, fold", [("hexagonal", 6), ("square", 4)])
def test_mesh_has_requested_amplitude_period_and_symmetry(shape, fold):
    instrument = Instrument(NOISELESS, mesh=0.03, mesh_period=5, mesh_shape=shape, mesh_angle=20)
    gold = simulate_cut("gold", 8, instrument).values[:140]
    pattern = gold / gold.mean() - 1
    assert pattern.std() == pytest.approx(0.03, rel=0.02)
    row, column = np.indices(pattern.shape)
    for angle in np.radians(20) + 2 * np.pi * np.arange(fold) / fold:
        wave = np.exp(2j * np.pi * (row * np.sin(angle) + column * np.cos(angle)) / 5)
        assert abs(np.mean(wave * pattern)) ** 2 == pytest.approx(0.03**2 / fold, rel=0.03)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"temperature": [8, 50], "offset": [0.01] * 3}, "3 values, but there are 2"),
        ({"liquid": "fermi"}, "Choose power-law or black-hole"),
        ({"gap": -1}, "at least 0"),
        ({"replica_shift": np.nan}, "`replica_shift` is nan"),
        ({"coupling_slope": 100}, "`coupling_slope` is 100"),
        ({"temperature": 300, "alpha_drift": -0.003}, "must stay positive"),
        ({"instrument": Instrument(fermi_kinetic_energy=1), "k": [0, 1]}, "No electron"),
    ],
)
def test_invalid_arguments_raise_input_error(arguments, message):
    with pytest.raises(hf.InputError, match=message):
        simulate_cut(**arguments)


def test_cut_matches_independent_simulator(measured):
    reference = xr.load_dataarray(measured / "causal/kink.nc").sel(energy=slice(None, -0.025))
    simulated = simulate_cut(
        hf.Sample(0.61, 3.5, 0.41),
        8,
        Instrument(NOISELESS, 0, 0.012, 0.004),
        v_bare=4,
        offset=0.04,
        phonons=[Phonon(0.07, 0.35)],
        energy=reference.energy,
        k=reference.k,
    )
    # The reference's matrix element and background are unknown, so they are fitted.
    terms = xr.broadcast(
        *(simulated / NOISELESS * simulated.k**n for n in range(3)),
        simulated.k**0,
        simulated.energy,
        simulated.k,
    )
    design, counts = np.reshape(terms, (6, -1)).T, reference.values.ravel()
    model = design @ np.linalg.lstsq(design / counts[:, None] ** 0.5, counts**0.5)[0]
    assert np.mean((counts - model) ** 2 / model) == pytest.approx(1, abs=0.05)
