"""What a measurement adds is found and carried; what the user assumed wrongly is named."""

import dataclasses

import calibration
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scenarios import SCENARIOS, simulate_measurement
from synthetic import compute_field_errors, draw_random_case

import holofermi as hf
from holofermi.fitting.broadening import Stencil
from holofermi.fitting.datasets import build_problem
from holofermi.fitting.neighbours import Neighbours
from holofermi.fitting.settings import FitSettings
from holofermi.spectra.data import as_spectra

OMEGA, K = np.linspace(-2, 2, 20), np.linspace(0, 3, 10)


def is_consistent(result, name, truth):
    """Within four standard deviations."""
    return abs(getattr(result, name) - truth) <= np.ptp(result.intervals[name])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("all faults of linewidths", {}),
        ("rounded, uneven grid", {"mass": None, "component": "trace"}),
    ],
)
def test_every_jacobian_block_matches_finite_differences(name, options, rng):
    _, spectrum, arguments = simulate_measurement(SCENARIOS[name], [0, 0])
    (dataset,) = build_problem(
        as_spectra(spectrum[::3, ::4]), FitSettings(**arguments | options)
    ).datasets
    dataset = dataset.replace(factor=1.0).with_noise_model(
        correlation=(0.3, 0.2), inliers_final=True
    )
    space = dataset.space
    theta = space.prior.mean + 0.1 * space.prior.base_widths * rng.normal(
        size=len(space.prior.mean)
    )
    dataset = dataset.with_mesh(space.unpack(theta), 1e-10)
    for block, slopes in dataset.linearise(space.unpack(theta))[1].items():
        step = np.zeros(len(theta))
        step[space.slices[block]] = (
            1e-5 * space[block].base_widths * rng.normal(size=slopes.shape[1])
        )
        above, below = (
            dataset.compute_residuals(space.unpack(theta + side * step)) for side in (1, -1)
        )
        change = slopes @ step[space.slices[block]]
        assert_allclose((above - below) / 2, change, atol=1e-4 * abs(change).max(), err_msg=block)


@pytest.mark.parametrize("reach", [1, 2])
@pytest.mark.parametrize("grid", ["even", "uneven", "scattered"])
def test_the_stencil_broadens_a_polynomial_exactly(grid, reach, rng):
    x = np.tile(np.linspace(-1, 1, 30) if grid == "even" else np.geomspace(0.01, 1, 30), 3)
    k = np.sort(rng.uniform(size=90)) if grid == "scattered" else np.repeat([0.0, 1, 2], 30)
    stencil, v = Stencil.from_points(x, k, 0.05, reach), 0.002
    broadened = stencil.apply(v, (x[stencil.origin] + stencil.shift) ** (2 * reach))
    assert_allclose(
        broadened, x**2 + v if reach == 1 else x**4 + 6 * v * x**2 + 3 * v**2, atol=1e-12
    )
    assert len(stencil.origin) == 90 + 6 * reach or grid != "even"


@pytest.mark.parametrize("scattered", [False, True])
def test_the_run_score_detects_a_pattern_despite_outliers(scattered):
    rng = np.random.default_rng(1)
    points = rng.uniform(size=(2, 800)) if scattered else np.mgrid[0:1:40j, 0:1:20j].reshape(2, -1)
    neighbours, noise = Neighbours.from_points(*points), rng.normal(size=800)
    patterned = noise + np.sin(5 * points[0] + 3 * points[1])
    assert (
        neighbours.compute_run_score(
            neighbours.whiten(patterned, neighbours.estimate_correlation(patterned))
        )
        > 6
    )
    patterned[::100] = 300
    assert neighbours.compute_run_score(noise) < 3
    assert neighbours.estimate_correlation_area(noise) == 1
    assert neighbours.compute_run_score(patterned) > 10


def test_a_factor_a_background_and_both_broadenings_are_measured(generic, rng):
    nodes, weights = np.polynomial.hermite_e.hermegauss(9)
    omega, k = np.linspace(-2, 2, 40), K
    shifted = omega[:, None, None] + 0.06 * nodes + 0.004j
    values = hf.green(generic.bulk, hf.Fermion(0.1), shifted, k[:, None], tolerance=1e-6).imag
    values = 250 * (values @ weights / weights.sum() + 0.01)
    noisy = hf.gridded(omega, k, values * (1 + 1e-3 * rng.normal(size=values.shape)))
    result = hf.fit(noisy, **generic.arguments)
    assert result.status == "ok"
    truth = {"scale": 250, "offset": 2.5, "damping": 0.004, "energy_resolution": 0.06 * 2.3548}
    for name, value in (truth | generic.numbers).items():
        assert name == "mass" or is_consistent(result, name, value), name
    assert np.ptp(result.intervals["scale"]) < 5


def test_widths_with_nothing_subtracted_give_the_exponent_and_the_calibration():
    scenario = dataclasses.replace(SCENARIOS["all faults of linewidths"], noise=0.002)
    case, spectrum, arguments = simulate_measurement(scenario, [0, 1])
    result = hf.fit(spectrum, **arguments)
    assert result.status == "ok"
    assert is_consistent(result, "nu_kF", case.numbers["nu_kF"])
    assert is_consistent(result, "k_fermi", case.arguments["k_fermi"])
    assert result.datasets[0]["correlation"] == pytest.approx([0.3, 0.3], abs=0.12)


@pytest.mark.parametrize("name", ["cutoffs, mass inferred", "rounded, uneven grid", "step in h"])
def test_a_modelled_systematic_effect_is_ok(name):
    row = calibration.run_trial(name, 0, 0)
    assert row["ok"]
    assert min(row["f"], row["h"]) > 0.6


def test_coordinates_saved_with_four_digits(generic, rng):
    omega, k = np.sort(rng.uniform(-2, 2, 24)), np.linspace(0, 3, 14)
    values = hf.spectral(generic.bulk, hf.Fermion(0.1), omega[:, None], k)
    result = hf.fit(hf.gridded(omega.round(3), k.round(3), values), **generic.arguments, ideal=True)
    assert result.status == "ok"
    assert max(compute_field_errors(result, generic.fields).values()) < 1e-3


def test_a_masked_point_is_not_an_outlier(generic, rng):
    noisy = generic.add_noise(rng, 0.01)
    noisy = noisy.assign_coords(sigma=0.01 * noisy.drop_vars("sigma"))
    masked = rng.uniform(size=noisy.shape) < 0.1
    noisy = noisy.where(~masked, 0.0).assign_coords(sigma=noisy.sigma.where(~masked, 1e10))
    result = hf.fit(noisy, **generic.arguments)
    assert (result.status, result.outlier_count) == ("ok", 0)
    assert is_consistent(result, "T_H", generic.numbers["T_H"])


@pytest.mark.parametrize("cause", ["cutoff", "G11", "trace", "dipole"])
def test_the_cause_of_a_misfit_is_reported(cause, generic, rng):
    fermion = hf.Fermion(-0.4, dipole=2.0 if cause == "dipole" else None)
    if cause == "cutoff":
        values = hf.cutoff_spectral(hf.EinsteinMaxwell(1.0), fermion, OMEGA[:, None], K)
    else:
        component = {"G11": "11", "dipole": "22"}.get(cause, cause)
        values = hf.spectral(generic.bulk, fermion, OMEGA[:, None], K, component=component)
    noisy = hf.gridded(OMEGA, K, values * (1 + 1e-3 * rng.normal(size=values.shape)))
    result = hf.fit(noisy, "ads4", mass=-0.4)
    assert result.status != "ok"
    assert cause in " ".join(result.reasons)


@pytest.mark.parametrize("mass", [0.1, 0.0])
def test_a_dipole_coupling_is_inferred(generic, mass):
    values = hf.spectral(generic.bulk, hf.Fermion(mass, dipole=-0.8), OMEGA[:, None], K)
    result = hf.fit(hf.gridded(OMEGA, K, values), "ads4", mass=mass, dipole="fit", ideal=True)
    assert (result.status, result.dipole) == ("ok", pytest.approx(-0.8, abs=1e-5))
    recomputed = hf.spectral(result.background, result.fermion, OMEGA[:, None], K)
    assert_allclose(recomputed, values, rtol=1e-6)


@pytest.mark.parametrize("k", [0.0, 1.0])
def test_the_spectrum_of_syk_has_the_exponent_minus_a_quarter(k):
    from scipy.special import gamma

    omega, T = np.linspace(-6, 6, 60), 0.2
    x = omega / (2 * np.pi * T)
    values = np.cosh(np.pi * x) * abs(gamma(0.25 + 1j * x)) ** 2
    result = hf.fit(hf.gridded(omega, [k], values[:, None]), "ads2", quantisation="alternative")
    assert result.nu == pytest.approx(-0.25, abs=1e-4)


def test_another_dimension():
    bulk = hf.EinsteinMaxwell(0.9, d=4)
    data = hf.gridded(OMEGA, K, hf.spectral(bulk, hf.Fermion(0.3), OMEGA[:, None], K))
    result = hf.fit(data, "ads5", mass=0.3, ideal=True, compare=True)
    assert (result.status, result.preferred_model) == ("ok", "einstein-maxwell")
    assert result.background.entropy == pytest.approx(bulk.entropy, rel=1e-5)
    assert result.null_energy["obeyed"]


def test_a_prediction_has_an_interval_and_a_gauge_quantity_has_no_number(rng, tmp_path):
    case = draw_random_case("ads4-massless", rng, shape=(20, 10))
    hf.fit(case.add_noise(rng, 0.01), **case.arguments).save(tmp_path / "fit.nc")
    result = hf.load(tmp_path / "fit.nc")
    temperature = result.predict(lambda bulk, fermion: bulk.temperature)
    assert temperature.half_width == pytest.approx(np.ptp(result.intervals["T_H"]) / 2, rel=0.25)
    value, low, high = result.predict(lambda *physics: hf.spectral(*physics, 5.0, [1.0, 2.0]), 50)
    assert np.all(abs(value - hf.spectral(case.bulk, hf.Fermion(), 5.0, [1.0, 2.0])) < high - low)
    with pytest.raises(hf.InputError, match="not determined"):
        result.predict(lambda bulk, fermion: bulk.entropy)


def test_a_stated_resolution_may_be_wide(rng):
    bulk, k, fine = hf.EinsteinMaxwell(1.0), np.linspace(0, 3, 8), np.linspace(-3, 3, 301)
    omega, deviation = np.linspace(-2, 2, 41), 0.4 / np.sqrt(8 * np.log(2))
    kernel = np.exp(-(((omega[:, None] - fine) / deviation) ** 2) / 2)
    values = kernel @ hf.spectral(bulk, hf.Fermion(0.25), fine[:, None], k)
    values *= rng.normal(1, 0.003, values.shape) / kernel.sum(1, keepdims=True)
    result = hf.fit(hf.gridded(omega, k, values), "ads4", mass=0.25, energy_resolution=0.4)
    assert result.status == "ok"
    assert abs(result.T_H / bulk.temperature - 1) < 0.01
