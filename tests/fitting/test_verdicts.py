"""A wrong model is never `ok`, and the right one is preferred."""

import numpy as np
import pytest
from regression import make_grid_case
from synthetic import draw_random_case

import holofermi as hf
from holofermi.fitting import search
from holofermi.fitting.datasets import build_problem
from holofermi.fitting.settings import FitSettings
from holofermi.spectra.data import as_spectra


def assert_flagged(result, cause):
    assert result.status in ("strained", "failed")
    assert cause in " ".join(result.reasons)


@pytest.mark.parametrize(("ideal", "mass"), [(True, 0.12), (False, 0.16)])
def test_a_slightly_wrong_mass_under_noise(generic, rng, ideal, mass):
    result = hf.fit(generic.add_noise(rng, 0.01), "ads4", mass=mass, ideal=ideal)
    assert_flagged(result, "prefer a mass of 0.")


def test_a_wrong_mass_on_exact_data(generic):
    assert_flagged(hf.fit(generic.spectrum[::3, ::2], "ads4", mass=0), "a mass of 0.1,")


def test_the_wrong_boundary(rng):
    noisy = draw_random_case("ads2", rng, shape=(20, 10)).add_noise(rng, 0.01)
    assert_flagged(hf.fit(noisy, "ads4"), "AdS2 boundary")


def test_a_factor_of_pi(generic, rng):
    noisy = generic.add_noise(rng, 0.01, with_sigma=False)[::2, ::2]
    assert_flagged(hf.fit(noisy / np.pi, **generic.arguments, ideal=True), "times 0.31")


@pytest.fixture(scope="module")
def sharp():
    """Cold and strongly charged, with a potential far outside the window of ω."""
    return make_grid_case(hf.EinsteinMaxwell(T_over_mu=0.015), -0.21, 2.7, 1.5, 3.0)


def test_the_first_attempt_usually_finds_a_large_potential(sharp, double):
    datasets = build_problem(as_spectra(sharp.spectrum), FitSettings(**sharp.arguments)).datasets
    actual = [search.find_minima(datasets, np.random.default_rng(n), print)[0][0] for n in range(5)]
    assert sum(misfit < 0.01 for misfit in actual) >= 4


def test_data_that_are_only_noise(generic, rng):
    noise = generic.spectrum[::3, ::2].copy(data=rng.uniform(0.5, 1.5, (14, 10)))
    assert hf.fit(noise, **generic.arguments).status == "failed"


def test_a_sigma_that_is_too_small(generic, rng):
    noisy = generic.add_noise(rng, 0.01)
    correct, underestimated = (
        hf.fit(noisy.assign_coords(sigma=noisy.sigma * factor), **generic.arguments)
        for factor in (1, 0.3)
    )
    assert_flagged(underestimated, "sigma is too small")
    assert np.ptp(underestimated.intervals["h0"]) == pytest.approx(
        np.ptp(correct.intervals["h0"]), rel=0.2
    )


def test_the_hot_cuprate_is_strained():
    """The test of the paper's Table 2 makes this fit with seed 0."""
    target = hf.liquid_spectrum("UD32K", 100)
    result = hf.fit(target, "ads2", temperature=100, k_fermi=0.455, ideal=True, seed=1)
    assert result.status == "strained"
    assert result.loss < 1.5e-5


def test_the_evidence_picks_gubser_rocha_and_finds_its_charge(reference, rng):
    exact = reference("gubser-rocha-Q3")
    noisy = (exact * (1 + 0.01 * rng.normal(size=exact.shape))).assign_coords(sigma=0.01 * exact)
    best, *others = hf.fit(noisy, "ads4", mass=-0.49, compare=True, ideal=True).comparison
    value, low, high = best["parameters"]["Q"]
    assert best["model"] == "gubser-rocha"
    # The unit of ω and k is free too, which doubles this interval.
    assert abs(value - 3) < high - low < 0.06
    assert best["parameters"]["unit"][0] == pytest.approx(1, abs=0.01)
    assert [entry["verdict"] for entry in others] == ["rejected"] * 2


def test_the_evidence_rejects_both_named_models_for_a_generic_black_hole(generic):
    result = hf.fit(
        hf.read_spectrum(hf.example("generic-noisy")), **generic.arguments, compare=True
    )
    assert result.preferred_model == "free"
    assert [entry["verdict"] for entry in result.comparison[1:]] == ["rejected"] * 2


def test_a_user_defined_model(rng):
    def build(a):
        return hf.Background(lambda z: 1 - z**3, lambda z: 1 + a * z, lambda z: 1 - z, "ads4")

    omega, k = np.linspace(-2, 2, 12), np.linspace(0, 3, 6)
    fermion = hf.Fermion(0.1, 1.3)
    spectrum = hf.gridded(omega, k, hf.spectral(build(0.4), fermion, omega[:, None], k))
    model = hf.Model("mine", build, {"a": (0, 2), "charge": (0, 3)})
    result = hf.fit(spectrum, "ads4", mass=0.1, model=model)
    assert (result.status, result.settings["model"]) == ("ok", "mine")
    assert [result.a, result.charge] == pytest.approx([0.4, 1.3], abs=1e-9)
    predicted = hf.spectral(result.background, result.fermion, 0.3, 4.0)
    assert predicted == pytest.approx(hf.spectral(build(0.4), fermion, 0.3, 4.0), rel=1e-7)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"boundary": "ads2"}, "ads2 boundary"),
        ({"A": lambda z: 2 - z}, r"A\(1\) = 0"),
        ({"f": lambda z: (1 - z) ** 2}, "extremal"),
    ],
)
def test_a_model_that_contradicts_the_options_raises(generic, fields, cause):
    defaults = {"f": lambda z: 1 - z**3, "A": 0.0, "boundary": "ads4"}
    model = hf.Model("mine", lambda h: hf.Background(h=h, **defaults | fields), {"h": (0.5, 2)})
    with pytest.raises(hf.InputError, match=cause):
        hf.fit(generic.spectrum, **generic.arguments, model=model)


def make_noisy_spectrum(Q, charge, omega, rng, noise):
    omega, k = np.linspace(*omega, 40), np.linspace(0, 2, 20)
    values = hf.spectral(hf.EinsteinMaxwell(Q), hf.Fermion(0.2, charge), omega[:, None], k)
    return hf.gridded(omega, k, values * (1 + noise * rng.normal(size=values.shape)))


def test_the_true_model_is_preferred_on_exact_data(rng):
    exact = make_noisy_spectrum(1.0, 1.0, (-1, 1), rng, 0)
    result = hf.fit(exact, "ads4", mass=0.2, compare=["einstein-maxwell"])
    assert result.preferred_model == "einstein-maxwell"


def test_a_parameter_at_the_end_of_its_range(rng):
    noisy = make_noisy_spectrum(0.2, 12.0, (-1, 1), rng, 0.03)
    assert_flagged(
        hf.fit(noisy, "ads4", mass=0.2, model="einstein-maxwell"), "charge reaches the end"
    )


def test_an_uninformative_window_is_flagged(rng):
    assert_flagged(
        hf.fit(make_noisy_spectrum(1.7, 1.0, (2, 4), rng, 0.01), "ads4", mass=0.2), "uncertain by"
    )


def test_thermal_data_fitted_as_extremal_are_flagged(rng):
    noisy = make_noisy_spectrum(1.5, 1.0, (0.2, 1.5), rng, 0.01)
    assert_flagged(hf.fit(noisy, "ads4", mass=0.2, extremal=True), "Leave out `extremal`")


def test_a_factor_near_one(generic, rng):
    noisy = generic.add_noise(rng, 0.01, with_sigma=False)
    assert_flagged(hf.fit(1.03 * noisy, **generic.arguments, scale=1), "times 1.03")
