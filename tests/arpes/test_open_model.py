"""A user's self-energy, bare band, fixed values and masks, on small simulated cuts."""

import json

import numpy as np
import pytest

import holofermi as hf
from holofermi import Parameter, terms
from holofermi.arpes.analysis.pipeline import select_initial_model
from holofermi.arpes.options import FIXABLE
from holofermi.arpes.preparation import calibrate_cuts
from holofermi.spectra.units import BOLTZMANN

TRUTH = {"v_bare": 4.0, "lambda": 0.5, "lambda_phonon": 0.35, "G0": 0.015, "alpha": 0.61}
TRUE_MODEL = terms.Impurity() + terms.Einstein() + terms.PowerLaw()
RECTANGLE = ((-0.066, -0.034), (0.374, 0.406))


def simulate_small_cut(sample="OD23K", temperature=60, **options):
    axes = {"energy": np.arange(-0.2, 0.06, 0.004), "k": np.arange(0.22, 0.5, 0.004)}
    metal = {"phonons": [hf.Phonon(0.07, 0.35, 0)], "k_dependence": 0, "v_bare": 4.0}
    return hf.simulate_cut(sample, temperature, **axes | metal | options)


def fit_model(cut, self_energy=TRUE_MODEL, temperature=60, **options):
    return hf.fit_cut(cut, temperature, self_energy=self_energy, progress=False, **options)


def compute_power_law(energy, k, temperature, slope, alpha, beta):
    return slope * 0.5 * (np.hypot(energy, beta * BOLTZMANN * temperature) / 0.5) ** (2 * alpha)


def compute_linear_band(k, velocity, crossing):
    return velocity * (k - crossing)


def assert_covers(parameters, expected, max_relative_width=0.7):
    """Assert that each 95% interval is informative, and holds the truth at 3σ."""
    for name, truth in expected.items():
        value, low, high = parameters[name]
        assert abs(value - truth) <= 0.77 * (high - low) + 1e-9, name
        assert high - low < max_relative_width * truth, name


@pytest.fixture(scope="module")
def cut():
    return simulate_small_cut()


@pytest.fixture(scope="module")
def result(cut):
    return fit_model(cut, temperature=cut.temperature)


def test_default_priors_recover_truth(result):
    assert result.status == "ok"
    assert_covers(result.parameters, TRUTH | {"energy": 0.07, "beta": 3.78}, 0.8)
    _, low, high = result.parameters["alpha"]
    assert high - low == pytest.approx(2 * 1.96 * result.alpha_err, rel=0.1)


def test_custom_result_round_trips(result, tmp_path):
    result.save(tmp_path / "result")
    loaded = hf.load(tmp_path / "result")
    assert loaded.summary == result.summary
    assert "Einstein(energy=None" in loaded.settings["self_energy"]
    assert "einstein.coupling" in (tmp_path / "result/report.html").read_text()
    assert (tmp_path / "result/self-energy.png").exists()


def test_fixed_terms_set_bare_velocity(cut):
    fixed = terms.Impurity(0.015) + terms.Einstein(0.07, 0.35) + terms.PowerLaw(0.5, 0.61, 3.78)
    parameters = fit_model(cut, fixed).parameters
    assert_covers(parameters, TRUTH, max_relative_width=0.02)
    assert parameters["beta"] == [3.78] * 3


def test_values_and_intervals_stay_within_bounds(cut):
    bounds = {"G0": (0.016, 0.05), "lambda_phonon": (0.0, 0.33), "alpha": (0.4, 0.58)}
    width, coupling, alpha = (Parameter(np.mean(pair), bounds=pair) for pair in bounds.values())
    bounded = terms.Impurity(width) + terms.Einstein(0.07, coupling) + terms.PowerLaw(alpha=alpha)
    result = fit_model(cut, bounded, bands=1)
    for key, (lower, upper) in bounds.items():
        numbers = [result.summary[key], *result.parameters[key]]
        assert lower <= min(numbers) < max(numbers) <= upper, key
    assert any("alpha ended at its bound 0.58" in note for note in result.notes)


@pytest.mark.parametrize(
    "self_energy",
    [
        terms.Impurity()
        + terms.Einstein()
        + terms.Custom(compute_power_law, slope=Parameter(5), alpha=Parameter(1), beta=3.78),
        terms.Impurity(Parameter(0.1))
        + terms.Einstein(Parameter(0.03), Parameter(2))
        + terms.PowerLaw(Parameter(2), Parameter(1), 3.78),
    ],
    ids=["custom", "built-in"],
)
def test_fit_converges_from_distant_start(cut, self_energy):
    expected = {key: TRUTH[key] for key in ("v_bare", "lambda_phonon", "G0", "alpha")}
    assert_covers(fit_model(cut, self_energy).parameters, expected)


def test_wrong_self_energy_is_misfit(cut):
    result = fit_model(cut, terms.Impurity())
    assert (result.verdict, result.status) == ("misfit", "strained")


def test_bare_band_without_free_scale_sets_couplings(cut):
    band = hf.BareBand(compute_linear_band, velocity=4.0, crossing=Parameter(0.4, 0.05))
    parameters = fit_model(cut, bare_band=band).parameters
    assert parameters["v_bare"] == pytest.approx([4.0] * 3)
    assert_covers(parameters, {"lambda": 0.5, "lambda_phonon": 0.35, "crossing": 0.41}, 0.07)
    assert_covers(parameters, {"G0": 0.015}, 0.4)


def test_bare_band_that_misses_crossing_is_rejected(cut):
    with pytest.raises(hf.InputError, match=r"0\.41.*`bare_band` does not"):
        fit_model(cut, bare_band=hf.BareBand(compute_linear_band, velocity=4.0, crossing=0.2))


def test_dataset_scope_gives_each_cut_its_value():
    series = simulate_small_cut(temperature=[40, 120], offset=[0.015, 0.025], alpha_drift=5e-4)
    alpha = Parameter(0.5, bounds=(0.3, 1), scope="dataset")
    custom = terms.Custom(compute_power_law, slope=Parameter(0.4), alpha=alpha, beta=3.78)
    result = fit_model(series, terms.Impurity() + terms.Einstein(0.07) + custom, None)
    cold, warm = (dataset["parameters"] for dataset in result.datasets)
    assert_covers(cold, {"G0": 0.015, "alpha": 0.63, "slope": 0.5}, 0.2)
    assert_covers(warm, {"G0": 0.025, "alpha": 0.67}, 0.2)
    assert cold["slope"] == warm["slope"]


def test_fit_scope_is_shared_by_groups(cut):
    velocity = Parameter(3, scope="fit")
    band = hf.BareBand(compute_linear_band, velocity=velocity, crossing=Parameter(0.4, 0.1))
    cuts = [cut, simulate_small_cut("OD0K", seed=1)]
    result = fit_model(cuts, bare_band=band, group="A,B")
    first, second = (result.get_group(label).parameters for label in "AB")
    assert_covers(first, {"alpha": 0.61, "crossing": 0.41, "velocity": 4.0}, 0.3)
    assert_covers(second, {"alpha": 0.84, "crossing": 0.40}, 0.35)
    assert first["velocity"] == pytest.approx(second["velocity"], abs=0.1)


@pytest.fixture(scope="module")
def mask(cut):
    (min_energy, max_energy), (min_k, max_k) = RECTANGLE
    return (cut.energy > min_energy) & (cut.energy < max_energy) & (cut.k > min_k) & (cut.k < max_k)


def test_masked_pixels_have_no_effect(cut, mask):
    damaged = cut.where(~mask, 3 * cut)
    expected = fit_model(cut, mask=mask.values).parameters
    assert_covers(expected, TRUTH, 0.8)
    assert fit_model(damaged, mask=[RECTANGLE]).parameters["alpha"] == pytest.approx(
        expected["alpha"], rel=1e-6
    )
    reference = hf.fit_mdcs(cut, 60, mask=mask.values)
    for data, option in [
        (damaged, "-0.066:-0.034,0.374:0.406"),
        (damaged, mask.T),
        (damaged.T, mask.values.T),
        (damaged[::-1], mask.values[::-1]),
    ]:
        assert hf.fit_mdcs(data, 60, mask=option).equals(reference)


def test_mask_along_one_named_axis_removes_rows(cut):
    energy = hf.fit_mdcs(cut, 60, mask=abs(cut.energy + 0.1) < 0.01).energy
    assert abs(energy + 0.1).min() > 0.01


@pytest.mark.parametrize(
    ("build_mask", "message"),
    [
        (lambda mask: mask.values.T, "shape"),
        (lambda mask: mask.values[0], "shape"),
        (lambda mask: mask[1:], "shape"),
        (lambda mask: mask.values * 1.0, "boolean"),
        (lambda mask: mask | True, "true only at the pixels to leave out"),
        (lambda mask: [((-0.1, -0.05), (0.7, 0.8))], "holds no pixel"),
        (lambda mask: "-100:-50,0.3:0.4", "in eV"),
        (lambda mask: (-0.1, -0.05), "a range of energies and one of momenta"),
    ],
)
def test_invalid_mask_is_rejected(cut, mask, build_mask, message):
    with pytest.raises(hf.InputError, match=message):
        fit_model(cut, mask=build_mask(mask))


FIXED_SETS = [
    {"alpha": 0.61, "beta": 3.4, "lambda_phonon": 0.35, "G0_slope": 0.1, "fermi_level": 3e-4},
    {"k_dependence": 0.1, "lambda": 0.5, "G0": 0.015, "lambda_slope": 0.1, "k_resolution": 0.004},
    {"nu_kF": 0.6, "k_F": 0.4101, "v_bare": 4.0, "pairing_gap": 0.002, "lambda_phonon_slope": 0.1},
]


def test_fixed_values_appear_in_summary(cut, holofermi, tmp_path):
    assert {*FIXABLE} == {"energy_resolution"}.union(*FIXED_SETS)
    cut.to_netcdf(tmp_path / "cut.nc")
    options = "--no-geometry --no-report --overwrite --fix energy_resolution=0.0061"
    for fixed in FIXED_SETS:
        pairs = ",".join(f"{key}={value}" for key, value in fixed.items())
        holofermi(f"arpes cut.nc --temperature 60 {options} --fix {pairs} -o result")
        summary = json.loads((tmp_path / "result/summary.json").read_text())
        assert {key: summary[key] for key in fixed} == pytest.approx(fixed, rel=1e-12)
        assert {summary.get(f"{key}_err", 0) for key in fixed} == {0}
        assert summary["energy_resolution"] == pytest.approx(0.0061)


def test_cutoff_rescales_couplings_and_keeps_exponent(cut, result):
    shorter = fit_model(cut, cutoff=0.5)
    assert shorter.cutoff == 0.5
    assert shorter.alpha == pytest.approx(result.alpha, abs=result.alpha_err)
    assert shorter.v_bare < 0.85 * result.v_bare
    assert shorter.lambda_phonon / shorter.v_bare == pytest.approx(0.35 / 4, rel=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"bta": 3.4}}, "bta"),
        ({"fixed": {"G0": 15}}, "in eV"),
        ({"fixed": {"lambda_phonon_slope": 0}, "phonon": False}, "leaves no"),
        ({"fixed": {"k_resolution": 0.004}, "k_resolution": 0.01}, "only one"),
        ({"fixed": {"nu_kF": 0.6}, "self_energy": TRUE_MODEL}, "no term"),
        ({"fixed": {"G0_slope": 0}, "self_energy": terms.PowerLaw()}, "no term"),
        ({"fixed": {"beta": 3.4}, "self_energy": terms.PowerLaw(beta=3)}, "only one"),
        ({"fixed": {"lambda_phonon": 1}, "self_energy": TRUE_MODEL + terms.Einstein()}, "several"),
        ({"fixed": {"v_bare": 4}, "bare_band": hf.BareBand(lambda k: k)}, "`bare_band` sets"),
        ({"self_energy": compute_power_law}, "`self_energy`"),
        ({"bare_band": compute_linear_band}, "hf.BareBand"),
    ],
)
def test_conflicting_options_are_rejected(options, message):
    with pytest.raises(hf.InputError, match=message):
        hf.ArpesSettings(60, **options)


def test_ringing_of_sharp_bands_is_no_periodic_gain():
    """The ridge of two close bands is wide, so the first grid resolves neither."""
    cut = hf.simulate_cut("OD23K", 8, second_band=0.5, k=np.arange(0, 0.51, 0.002))
    settings = hf.ArpesSettings(8, self_energy=TRUE_MODEL, bands=2)
    (calibration,) = calibrate_cuts([hf.as_cut(cut)], settings)
    fit = select_initial_model({0: calibration}, 0, settings)[0].fit
    assert np.ptp(fit.reweight(0).panels[0].periodic_gain) == 0


def test_cutoff_that_leaves_no_bare_velocity_gives_no_amplitude():
    summary = fit_model(simulate_small_cut("OD0K"), cutoff=3).summary
    assert not {"v_bare", "lambda", "G0", "width", "einstein.coupling"} & {*summary["parameters"]}
    assert_covers(summary["parameters"], {"alpha": 0.84})


def test_default_cutoff_is_lowered_until_bare_velocity_is_physical():
    sample = hf.Sample(alpha=0.84, beta=4.14, k_fermi=0.4, coupling=10)
    cut = simulate_small_cut(sample, v_bare=60.0, offset=0.2, phonons=[hf.Phonon(0.07, 3, 0)])
    summary = fit_model(cut).summary
    assert summary["v_F"] < summary["v_bare"] < 10 and "held constant" in str(summary["notes"])
