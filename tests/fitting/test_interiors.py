"""Cold black holes and ground states, in any unit of energy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import holofermi as hf
from holofermi.bulk.frames import rescale_energy_unit
from holofermi.dirac.meshing import build_fit_mesh
from holofermi.models.series import LogarithmicBackground

FERMION = hf.Fermion(0.25, 0.7)


def simulate_spectrum(bulk, rng, min_frequency, noise=0.01, extent=1.0):
    """Return 200 points with |ω|/μ from `min_frequency` to `extent`, and k/μ up to `extent`."""
    mu = float(bulk.chemical_potential)
    frequencies = mu * np.linspace(min_frequency, extent, 10)
    omega, k = np.r_[-frequencies[::-1], frequencies], mu * np.linspace(0, extent, 10)
    exact = hf.gridded(omega, k, hf.spectral(bulk, FERMION, omega[:, None], k))
    return (exact * (1 + noise * rng.normal(size=exact.shape))).assign_coords(sigma=noise * exact)


@pytest.mark.parametrize(
    ("model", "bulk"),
    [
        ("free", hf.GubserRocha(T_over_mu=0.003)),
        ("gubser-rocha", rescale_energy_unit(hf.GubserRocha(T_over_mu=0.003), 1e-6)),
        ("einstein-maxwell", rescale_energy_unit(hf.EinsteinMaxwell(T_over_mu=0.002), 1e3)),
    ],
)
def test_a_cold_temperature_is_measured_in_any_unit(model, bulk, rng):
    result = hf.fit(simulate_spectrum(bulk, rng, 0.001), "ads4", mass=0.25, model=model)
    assert (result.status, result.interiors, result.upper_limits) == ("ok", ["thermal horizon"], [])
    for name, truth in (("T_H", bulk.temperature), ("entropy", bulk.entropy)):
        assert abs(result.summary[name] - truth) < np.ptp(result.intervals[name]) < 0.7 * truth
    assert result.background.temperature == pytest.approx(result.T_H, rel=1e-6)


def test_a_ground_state_has_upper_limits(rng, tmp_path):
    spectrum = simulate_spectrum(hf.GubserRocha(T=0), rng, 0.1, extent=2.3)
    assert spectrum.min() < 1e-12 * spectrum.max()
    hf.fit(spectrum, "ads4", mass=0.25).save(tmp_path / "fit.nc")
    result = hf.load(tmp_path / "fit.nc")
    assert (result.status, result.interiors[0]) == ("ok", "scaling interior")
    assert (result.T_H, result.entropy, result.upper_limits) == (0, 0, ["T_H", "entropy"])
    assert 0 == result.intervals["T_H"][0] < result.intervals["T_H"][1] < 0.05
    assert str(result).count("(upper limit)") == 2
    assert result["h_lo"][-1] == 0 < result["h_hi"][-1]
    entropy = result.predict(lambda bulk, _: bulk.entropy, draws=20)
    assert entropy.low <= 0 < entropy.high < 4 * np.pi * result.h0 / 4


def test_a_cold_horizon_that_the_window_misses_lies_below_the_limits(rng):
    bulk = hf.GubserRocha(T_over_mu=0.004)
    result = hf.fit(simulate_spectrum(bulk, rng, 0.2), "ads4", mass=0.25)
    assert result.upper_limits == ["T_H", "entropy"]
    assert bulk.temperature < result.intervals["T_H"][1] < 0.1 * bulk.chemical_potential
    assert bulk.entropy < result.intervals["entropy"][1]


def test_a_stated_zero_temperature_does_not_imply_an_entropy(rng):
    spectrum = simulate_spectrum(hf.GubserRocha(T=0), rng, 0.12)
    result = hf.fit(spectrum, "ads4", mass=0.25, extremal=True)
    assert (result.intervals["T_H"], result.upper_limits) == ("given", ["entropy"])


def test_an_extremal_horizon_is_selected_without_the_option(reference):
    result = hf.fit(reference("extremal-A")[::2], "ads4", mass=0)
    assert (result.status, result.interiors[0], result.T_H) == ("ok", "extremal horizon", 0)
    assert result.k_F == pytest.approx(0.918528499, abs=1e-4)
    assert result.intervals["T_H"][1] < 0.01


@pytest.mark.parametrize(("f_power", "h_power"), [(1.2, 0.2), (2.1, 0.6)])
def test_the_fit_mesh_of_a_scaling_interior_matches_the_solver(f_power, h_power):
    coefficients = np.outer([1.0, 0.0, 1.7], np.eye(32)[0])
    bulk = LogarithmicBackground(coefficients, np.array([0, 2, f_power, 0, h_power, 0]), "ads4")
    omega, k = np.array([-1.5, -0.1, 0.1, 1.5]), np.array([0.0, 1.5, 0.7, 1.5])
    actual = build_fit_mesh(bulk, FERMION, omega, k, 1e-7).finer_values
    assert_allclose(actual, np.log(hf.spectral(bulk, FERMION, omega, k)), rtol=0, atol=1e-7)
