"""The bands hold the truth, and say what is known."""

import calibration
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from synthetic import compute_field_errors, draw_random_case

import holofermi as hf
from holofermi.models.free import FreeGeometry


def compute_coverage(result, case):
    inside = [
        (result[f"{name}_lo"] <= truth) & (truth <= result[f"{name}_hi"])
        for name, truth in case.fields.items()
    ]
    return np.mean(np.array(inside)[:, 1:-1])


def test_a_small_calibration_study():
    rows = calibration.run_trials([name for name in calibration.SCENARIOS if "clean" in name], 3, 0)
    assert rows.ok.all()
    # Fifteen backgrounds leave a sampling error of about 3%.
    assert rows[list(calibration.FIELDS)].to_numpy().mean() > 0.87
    # Wide bands would cover too.
    assert rows[rows.scenario == "clean"][["width of f", "width of h"]].median().max() < 0.03
    assert rows["any wrong"].mean() < 0.13


def test_one_percent_of_noise(generic):
    result = hf.fit(hf.read_spectrum(hf.example("generic-noisy")), **generic.arguments)
    assert result.status == "ok"
    assert result.chi2 == pytest.approx(1, abs=0.15)
    assert max(compute_field_errors(result, generic.fields).values()) < 0.03
    assert compute_coverage(result, generic) > 0.9
    assert 8 < result.directions < 16


def test_the_level_of_noise_is_estimated(generic, rng):
    result = hf.fit(generic.add_noise(rng, 0.02, with_sigma=False), **generic.arguments)
    assert (result.status, result.chi2) == ("ok", None)
    assert result.noise == pytest.approx(0.02, rel=0.1)


def test_with_sigma_negative_values_are_ordinary_data(generic, rng):
    noisy = generic.spectrum + 0.02 * rng.normal(size=generic.spectrum.shape)
    result = hf.fit(noisy.assign_coords(sigma=0.02 + 0 * noisy), **generic.arguments)
    assert noisy.min() < 0
    assert (result.status, result.loss, result.mre, result.outlier_count) == ("ok", None, None, 0)
    assert compute_coverage(result, generic) > 0.9


def test_linewidth_fits_ignore_row_factors_and_one_outlier(rng):
    case = draw_random_case("laboratory", rng)
    noisy = case.add_noise(rng, 0.01, with_sigma=False)
    changed = noisy * rng.uniform(0.5, 2, noisy.shape[1])
    changed[-1, 7] *= 3
    first, second = (hf.fit(data, **case.arguments) for data in (noisy, changed))
    assert first.predict(lambda bulk, _: bulk.temperature, 20).state == "gauge"
    assert first.predict(lambda bulk, _: bulk.h(0.0), 20).state == "measured"
    assert second.outliers == [{"energy": -0.01, "k": noisy.k[7].item()}]
    assert abs(second.nu_kF - first.nu_kF) < 0.1 * np.ptp(first.intervals["nu_kF"])


def test_at_zero_momentum_h_is_not_measured(generic, rng):
    result = hf.fit(generic.add_noise(rng, 0.001).isel(k=[0]), **generic.arguments)
    assert result.measured_z["h"] == []
    assert result.intervals["h0"] == "not determined"


def test_a_violation_of_the_null_energy_condition_is_found():
    # (√h)'' > 0 everywhere.
    bulk = hf.Background(lambda z: 1 - z**3, lambda z: jnp.exp(z), lambda z: 1 - z, "ads4")
    omega, k = np.linspace(-2, 2, 20), np.linspace(0, 3, 10)
    spectrum = hf.gridded(omega, k, hf.spectral(bulk, hf.Fermion(0.2), omega[:, None], k))
    assert not hf.fit(spectrum, "ads4", mass=0.2).null_energy["obeyed"]


def test_the_bands_of_a_misfit_span_fits_of_comparable_loss():
    target, arguments = hf.liquid_spectrum("UD32K", 8), {"temperature": 8, "k_fermi": 0.455}
    arguments["ideal"] = True
    # Series in another variable, and so under another prior.
    stretched = FreeGeometry("ads2", 0.0, T_H=1 / (2 * np.pi), stretch=np.array([2.0, 1.0, 2.0]))
    result, other = (hf.fit(target, "ads2", model=m, **arguments) for m in ("free", stretched))
    assert other.loss < 5 * result.loss
    assert result.intervals["nu_kF"][0] < other.nu_kF < result.intervals["nu_kF"][1]
    assert np.mean((result["f_lo"] <= other["f"]) & (other["f"] <= result["f_hi"])) > 0.9


def test_the_sampled_posterior_confirms_the_default_bands(rng):
    case = draw_random_case("ads2", rng, shape=(10, 4))
    noisy = case.add_noise(rng, 0.002)
    laplace, nuts = (hf.fit(noisy, **case.arguments, posterior=p) for p in ("laplace", "nuts"))
    assert (nuts.status, nuts.bands) == ("ok", "posterior")
    assert nuts.sampler["ess"] >= 400
    for name in ("f", "h", "qA"):
        widths = [np.mean(fit[f"{name}_hi"] - fit[f"{name}_lo"]) for fit in (laplace, nuts)]
        assert_allclose(*widths, rtol=0.3)


def test_exact_data_have_no_posterior_to_sample(generic):
    default, requested = (
        hf.fit(generic.spectrum[::4, ::2], **generic.arguments, posterior=posterior)
        for posterior in ("laplace", "nuts")
    )
    assert requested.status == "ok"
    assert "not sampled" in requested.notes[0]
    assert_allclose(requested["h_hi"] - requested["h_lo"], default["h_hi"] - default["h_lo"])


def test_the_sampler_keeps_a_misfit_in_the_bands(rng):
    case = draw_random_case("ads2", rng)
    rippled = case.add_noise(rng, 0.0002) * (1 + 0.0001 * np.sin(np.linspace(0, 25, 20)))
    laplace, nuts = (
        hf.fit(rippled, **case.arguments, ideal=True, posterior=p) for p in ("laplace", "nuts")
    )
    assert nuts.datasets[0]["misfit"] > 0
    assert (laplace.bands, nuts.bands) == ("laplace", "posterior")
    assert nuts.sampler["ess"] >= 400
    widths = [np.mean(fit["qA_hi"] - fit["qA_lo"]) for fit in (laplace, nuts)]
    assert_allclose(*widths, rtol=0.4)


def test_a_single_point_on_a_sharp_peak_is_an_inlier():
    case = draw_random_case("ads4", np.random.default_rng([1, 60]))
    result = hf.fit(case.add_noise(np.random.default_rng([2, 60, 0]), 0.001), **case.arguments)
    assert result.outliers == []
    assert abs(result["residual"]).max() < 4


def test_error_bars_made_from_few_counts_do_not_bias_the_fit(generic, rng):
    counts = generic.spectrum.copy(data=rng.poisson(100 * generic.spectrum))
    fits = [
        hf.fit((counts / 100).assign_coords(sigma=np.sqrt(mean) / 100), **generic.arguments)
        for mean in (counts.clip(1), (100 * generic.spectrum).clip(1))
    ]
    assert counts.min() == 0
    assert np.all(abs(fits[0]["h"] - fits[1]["h"]) < 0.1 * (fits[1]["h_hi"] - fits[1]["h_lo"]))
