"""The checks `second minimum` and `tension`, and checks that cannot be computed."""

from types import SimpleNamespace

import numpy as np
import pytest

import holofermi as hf
from holofermi.fitting import assumptions, checks
from holofermi.fitting.datasets import build_problem
from holofermi.fitting.mode import FitContext, Mode
from holofermi.fitting.settings import FitSettings
from holofermi.fitting.stages import find_mode
from holofermi.inference.checks import get_worst_outcome
from holofermi.spectra.data import as_spectra

OMEGA, K = np.linspace(-2, 2, 20), np.linspace(0, 3, 10)


def simulate_spectrum(bulk, mass, rng, k=K):
    values = hf.spectral(bulk, hf.Fermion(mass), OMEGA[:, None], k)
    spectrum = hf.gridded(OMEGA, k, values * rng.normal(1, 0.003, values.shape))
    return spectrum.assign_coords(sigma=(spectrum.dims, 0.003 * values), mass=mass)


def get_outcomes(result, name):
    return [check["outcome"] for check in result.checks if check["name"] == name]


def build_symmetric_background(a):
    """At k = 0 the spectrum does not depend on h, and so not on the sign of a."""
    return hf.Background(
        lambda z: (1 - z) * (1 + z + a**2 * z**2), lambda z: 1 + a * z / 2, lambda z: 1 - z, "ads4"
    )


@pytest.mark.parametrize(("k", "outcome"), [(np.zeros(1), "strained"), (K, "ok")])
def test_a_second_geometry_with_the_same_spectrum_is_flagged(k, outcome, rng):
    model = hf.Model("symmetric", build_symmetric_background, {"a": (-1.5, 1.5)})
    spectrum = simulate_spectrum(build_symmetric_background(0.9), 0.2, rng, k)
    result = hf.fit(spectrum, "ads4", model=model, ideal=True)
    assert abs(result.a) == pytest.approx(0.9, abs=0.03)
    assert get_outcomes(result, "second minimum") == [outcome]
    assert result.status == outcome


def test_a_secondary_mode_is_retained_whatever_its_radial_coordinate():
    def make_mode(log_evidence, log_prior_odds):
        dataset = SimpleNamespace(family=SimpleNamespace(log_prior_odds=log_prior_odds))
        return Mode(SimpleNamespace(log_evidence=log_evidence, datasets=[dataset]))

    comparable, rejected = make_mode(99.0, -7.0), make_mode(90.0, 0.0)
    best = make_mode(100.0, 0.0).with_secondary_modes([comparable, rejected])
    assert best.secondary_modes == (comparable,)


@pytest.mark.parametrize(("second_Q", "outcome"), [(1.0, "ok"), (1.003, "strained")])
def test_datasets_of_different_geometries_are_in_tension(second_Q, outcome, rng, double):
    spectra = [
        simulate_spectrum(hf.EinsteinMaxwell(Q), mass, rng)
        for Q, mass in ((1.0, 0.1), (second_Q, 0.2))
    ]
    settings = FitSettings("ads4", model="einstein-maxwell", ideal=True)
    mode = find_mode(FitContext(build_problem(as_spectra(spectra), settings).datasets, rng), {})[0]
    assert get_worst_outcome(checks.check_tension(mode, index) for index in range(2)) == outcome


def raise_accuracy_error(*arguments, **options):
    raise hf.AccuracyError("no mesh")


def test_a_tension_that_cannot_be_computed_is_not_ok(rng, monkeypatch):
    spectra = [simulate_spectrum(hf.EinsteinMaxwell(1.0), mass, rng) for mass in (0.1, 0.2)]
    options = {"model": "einstein-maxwell", "ideal": True}
    assert get_outcomes(hf.fit(spectra, "ads4", **options), "tension") == ["ok"] * 2
    monkeypatch.setattr(checks, "descend", raise_accuracy_error)
    result = hf.fit(spectra, "ads4", **options)
    assert get_outcomes(result, "tension") == ["strained"] * 2
    assert "could not be computed: no mesh" in result.reasons[0]


def test_an_alternative_that_cannot_be_computed_is_not_ok(rng, monkeypatch):
    monkeypatch.setattr(assumptions, "compute_differences", raise_accuracy_error)
    result = hf.fit(simulate_spectrum(hf.EinsteinMaxwell(1.0), 0.2, rng), "ads4")
    assert (result.status, get_outcomes(result, "mass")) == ("strained", ["strained"])
