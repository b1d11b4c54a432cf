"""A fit whose truth violates an assumption is either right, or not `ok`."""

import dataclasses

import numpy as np
import pytest
import violations
from numpy.testing import assert_allclose

import holofermi as hf
from holofermi.inference.dataset import Dataset
from holofermi.inference.descent import descend
from holofermi.inference.prior import make_gaussian_prior
from holofermi.inference.space import ParameterSpace
from holofermi.inference.violation import Violation

OMEGA, K = np.linspace(-2, 2, 20), np.linspace(0, 3, 10)


def list_failed_checks(result):
    return [check["name"] for check in result.checks if check["outcome"] != "ok"]


@dataclasses.dataclass(frozen=True)
class Line(Dataset):
    x: np.ndarray
    y: np.ndarray
    space = ParameterSpace({name: make_gaussian_prior(0.0, 3.0) for name in ("level", "slope")})

    def compute_residuals(self, values):
        return values["level"] + values["slope"] * self.x - self.y

    def linearise(self, values):
        return self.compute_residuals(values), {"level": 1 + 0 * self.x, "slope": self.x}


def test_a_violation_has_the_odds_and_the_shifts_of_explicit_fits(rng):
    x = np.linspace(2, 3, 200)
    line = Line(x, 1 + 0.8 * x + rng.normal(size=len(x)))

    def fit_line(slope_width):
        return descend([line], space=line.space | {"slope": make_gaussian_prior(0.0, slope_width)})

    linearised = descend([line], fit_line(0.0).values, max_steps=0)
    violation = Violation.from_posterior(linearised.posterior, np.array([False, True]))
    fits = [fit_line(width) for width in 3 * np.exp(-np.arange(5))]
    odds = 0.03 * np.exp([fit.log_evidence - fits[0].log_evidence for fit in fits])
    assert violation.log_prior_odds == pytest.approx(np.log(odds.sum()))
    expected = np.average([fit.theta for fit in fits], axis=0, weights=odds)
    assert_allclose(
        linearised.theta + violation.draw_shifts(20000, rng).mean(0), expected, atol=0.02
    )


@pytest.mark.parametrize(("row", "seed"), [("mass-free", 4), ("andrade-withers", 1), ("syk", 0)])
def test_an_ok_fit_holds_the_truth(row, seed):
    record = violations.run_trial(row, seed)
    assert record["status"] == "ok"
    assert not record["wrong"]


def test_a_wrong_mass_does_not_hide_in_a_large_dilaton(rng):
    spectra = [
        violations.simulate_spectrum(
            hf.GubserRocha(Q), hf.Fermion(0.25, 0.7), rng, 0.003, 2 * OMEGA, K
        ).assign_coords(state=str(Q))
        for Q in (1, 4)
    ]
    result = hf.fit(spectra, "ads4", mass=0.27, model="emd", ideal=True)
    assert list_failed_checks(result) == ["mass"]
    assert result.mass == pytest.approx(0.25, abs=0.003)


@pytest.mark.parametrize(
    ("name", "bulk", "fermion", "options"),
    [
        ("mass", hf.EinsteinMaxwell(1.0), hf.Fermion(0.205), {}),
        ("dipole", hf.EinsteinMaxwell(1.0), hf.Fermion(0.2, dipole=0.02), {}),
        ("charge", hf.EinsteinMaxwell(1.0), hf.Fermion(0.2, 1.02), {"charge": 1.0}),
        ("form", hf.GubserRocha(0.3), hf.Fermion(0.2), {}),
    ],
)
def test_a_named_model_names_the_violated_assumption(name, bulk, fermion, options, rng):
    spectrum = violations.simulate_spectrum(bulk, fermion, rng, 0.001, OMEGA, K)
    result = hf.fit(spectrum, "ads4", mass=0.2, model="einstein-maxwell", **options)
    assert list_failed_checks(result)[-1] == name


def test_the_result_states_that_the_mass_is_constant(generic, rng):
    result = hf.fit(generic.add_noise(rng, 0.01)[::2, ::2], **generic.arguments)
    for text in (result.assumptions, str(result), result._repr_html_()):
        assert "mass does not depend on z" in text


def fit_series(exponents, true_temperatures, rng):
    spectra = violations.simulate_linewidths(exponents, true_temperatures, 0.42, 0.0, rng, 0.01)
    stated = [
        spectrum[::2, ::2].assign_coords(temperature=kelvin)
        for spectrum, kelvin in zip(spectra, (10, 60, 200), strict=True)
    ]
    return hf.fit(stated, "ads2", k_fermi=0.42, model="ads2-black-hole")


def test_the_temperatures_do_not_absorb_a_drifting_exponent(rng):
    assert "exponent" in list_failed_checks(fit_series([0.66, 0.66, 0.72], [10, 60, 200], rng))


def test_a_series_may_share_an_error_of_the_temperature(rng):
    result = fit_series([0.66] * 3, [13, 75, 250], rng)
    assert result.status == "ok"
    assert result.datasets[2]["sample_temperature"] == pytest.approx(250, rel=0.05)


def test_a_pulled_temperature_fails_a_check(rng):
    (spectrum,) = violations.simulate_linewidths([0.66], [130], 0.42, 0.0, rng, 0.002)
    options = {"geometry": "ads2", "k_fermi": 0.42, "temperature": 100, "temperature_error": 5}
    result = hf.fit(spectrum.drop_vars("temperature"), **options, model="ads2-black-hole")
    assert "The fit pulls the temperature" in result.reasons[0]
