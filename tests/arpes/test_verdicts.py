"""Whole analyses of cuts whose truth is known. The analytic black hole is the only geometry."""

import numpy as np
import pytest

import holofermi as hf
from holofermi.arpes.analysis import estimates, fits
from holofermi.arpes.analysis.gap import get_pairing_gap
from holofermi.arpes.analysis.pipeline import select_initial_model
from holofermi.arpes.calibration.cut import calibrate_cut
from holofermi.arpes.simulation import Metal
from holofermi.inference.selection import DECISIVE_GAIN

INSTRUMENT = {"energy_resolution": 0.012, "k_resolution": 0.004}
ALPHA = 0.61  # of the sample OD23K, and of every cut in `causal`


def simulate_cuprate(temperature=20, counts=20_000, detector=None, **metal):
    instrument = hf.Instrument(counts, 0.02, **INSTRUMENT, **(detector or {}))
    return hf.simulate_cut("OD23K", temperature, instrument, v_bare=4.0, offset=0.04, **metal)


def fit_without_geometry(cut, temperature=20, **options):
    return hf.fit_cut(cut, temperature, geometry=False, progress=False, **(INSTRUMENT | options))


def is_within_errors(numbers, key, truth, errors=3):
    return abs(numbers[key] - truth) < errors * numbers[f"{key}_err"]


def test_a_geometry_and_its_self_energy_are_found_through_a_real_detector(monkeypatch):
    # The default draws leave an error uncertain by 4%.
    monkeypatch.setattr(estimates, "_DRAW_COUNTS", (4000, 100))
    detector = {"pixel_blur": 1.0, "gain_scatter": 0.02, "nonlinearity": 0.05, "edge_bend": 0.004}
    phonons = (hf.Phonon(0.04, 0.15, 0.01), hf.Phonon(0.07, 0.25, 0.01))
    cut = simulate_cuprate(detector=detector, phonons=phonons, curvature=0.6, matrix_slope=2.0)
    cut.values[np.random.default_rng(0).uniform(size=cut.shape) < 0.02] = np.nan
    result = fit_without_geometry(cut.assign_coords(k=-cut.k))
    assert (result.verdict, result.branch, result.beta) == ("supported", -1, None)
    truth = {"alpha": ALPHA, "nu_kF": ALPHA, "v_bare": 4, "lambda_phonon": 0.4, "G0": 0.04}
    assert all(is_within_errors(result.summary, key, value) for key, value in truth.items())
    assert result.alpha_err < 0.03  # with every coupling free to vary with k
    assert result.bands[0]["phonon_peaks"] == pytest.approx([0.04, 0.07], abs=0.004)

    table = result.tables()["self_energy"]
    metal = Metal(hf.SAMPLES["OD23K"], 20, 4.0, 0.04, phonons, curvature=0.6)
    x = -result.tables()["dispersion"].k_peak.values - 0.41
    real, imag = map(np.diag, metal.compute_self_energy(table.energy.values, x))
    assert np.mean((table.imag_lo <= imag) & (imag <= table.imag_hi)) > 0.9
    assert np.mean((table.real_lo - 1e-4 <= real) & (real <= table.real_hi + 1e-4)) > 0.9
    # Σ in eV is as uncertain as the bare velocity, which sets its scale. Far below E_F, the
    # bare band's curvature adds to that.
    half_widths = (table.imag_hi - table.imag_lo) / (2 * table.imag)
    half_width = half_widths[(table.energy + 0.09).abs().idxmin()]
    assert half_width < half_widths[0]
    assert half_width == pytest.approx(1.96 * result.v_bare_err / result.v_bare, rel=0.3)


@pytest.mark.parametrize("weight, splitting", [(0.1, 0.025), (0.9, -0.03)])
def test_a_second_band_is_found_and_not_taken_for_a_k_dependence(weight, splitting):
    result = fit_without_geometry(
        simulate_cuprate(k_dependence=0, second_band=weight, splitting=splitting)
    )
    assert result.verdict == "not-supported" and is_within_errors(result.summary, "alpha", ALPHA)
    k_fermi = [band["k_F"] for band in result.bands]
    assert k_fermi == pytest.approx(sorted([0.41, 0.41 + splitting]), abs=0.001)
    assert result.k_F == pytest.approx(0.41, abs=0.001)  # that of the stronger band


def test_half_the_dependence_on_k_is_not_supported():
    result = fit_without_geometry(simulate_cuprate(counts=1e5, k_dependence=0.5))
    assert result.verdict == "not-supported" and is_within_errors(
        result.summary, "k_dependence", 0.5
    )


def test_few_counts_determine_no_exponent():
    result = fit_without_geometry(simulate_cuprate(counts=20))
    assert (result.verdict, result.verdict_line, result.alpha) == ("undetermined", 2, None)
    assert result.k_F == pytest.approx(0.41, abs=0.005)


def test_a_gap_is_recognised_and_left_out():
    result = fit_without_geometry(simulate_cuprate(gap=0.012))
    assert result.datasets[0]["gap"] == pytest.approx(0.012, rel=0.2)
    assert result.energy_range[1] < -0.024 and is_within_errors(result.summary, "alpha", ALPHA)
    assert result.tables()["self_energy"].energy.max() < -0.024


@pytest.mark.parametrize(
    "metal", [{"gap": 0.011}, {"second_band": 0.7, "splitting": -0.022}], ids=["gap", "band"]
)
def test_a_strong_gap_or_a_close_band_is_in_the_initial_model(metal):
    cut = simulate_cuprate(
        counts=1e5, k_dependence=0, energy=np.arange(-0.15, 0.03, 0.003), **metal
    )
    calibration = calibrate_cut(hf.as_cut(cut), 20, **INSTRUMENT)
    selection, _ = select_initial_model({0: calibration}, 0, hf.ArpesSettings())
    fit, (image,) = selection.fit, selection.fit.images
    assert len(selection.gains) == 1
    assert get_pairing_gap(fit, image) == pytest.approx(metal.get("gap", 0), abs=0.002)
    k_fermi = sorted(line.dispersion.compute_k_fermi(fit.values) for line in image.lines)
    assert k_fermi == pytest.approx(sorted({0.41, 0.41 + metal.get("splitting", 0)}), abs=0.002)


@pytest.mark.parametrize("joint_panels", [1, 6])
def test_one_black_hole_holds_over_a_series(joint_panels, monkeypatch):
    monkeypatch.setattr(fits, "MAX_JOINT_PANELS", joint_panels)
    result = fit_without_geometry(simulate_cuprate([200, 60], liquid="black-hole"), None)
    assert (result.verdict, result.one_geometry, result.temperature) == ("supported", True, 60)
    assert is_within_errors(result.summary, "nu_kF", ALPHA) and result.nu_kF_err < 0.02
    assert all(is_within_errors(cut, "G0", 0.04) and cut["holds"] for cut in result.datasets)
    assert {"linear detector", "smooth gains", "simple matrix element"} <= set(result.variants)


def test_no_one_geometry_holds_for_two_samples():
    instrument = hf.Instrument(**INSTRUMENT)
    cuts = [
        hf.simulate_cut(sample, temperature, instrument, v_bare=4.0, liquid="black-hole")
        for sample, temperature in (("OD23K", 60), ("OD15K", 120))
    ]
    result = fit_without_geometry(cuts, [60, 120])
    assert result.verdict != "supported" and not result.one_geometry
    assert not all(cut["holds"] for cut in result.datasets)
    for cut, sample in zip(result.datasets, ("OD23K", "OD15K"), strict=True):
        assert is_within_errors(cut, "nu_kF", hf.SAMPLES[sample].alpha)


def test_couplings_that_depend_on_k_are_not_taken_for_a_running_exponent():
    slopes = {"coupling_slope": 4.0, "offset_slope": -3.0, "phonon_slope": 3.0}
    result = fit_without_geometry(simulate_cuprate(k_dependence=0, **slopes))
    assert (result.verdict, result.exponent_depends_on_k) == ("not-supported", False)
    assert is_within_errors(result.summary, "alpha", ALPHA)
    assert is_within_errors(result.summary, "G0_slope", -3.0 * 0.41)


def test_a_slope_of_the_coupling_that_the_real_part_lacks_does_not_bias_k_dependence():
    result = fit_without_geometry(
        simulate_cuprate(counts=1e5, k_dependence=0, coupling_slope=4.5, k_in_real_part=False)
    )
    assert result.verdict == "not-supported" and is_within_errors(result.summary, "k_dependence", 0)


def test_a_waterfall_inside_the_window_is_fitted_and_corrects_the_bare_velocity():
    result = fit_without_geometry(simulate_cuprate(waterfall=hf.Phonon(0.25, 0.3, 0.12)))
    assert result.reliable and "waterfall" in result.features
    for key, truth in {"alpha": ALPHA, "v_bare": 4, "G0": 0.04}.items():
        assert result.parameters[key][1] < truth < result.parameters[key][2]


def test_the_gap_is_the_peak_of_the_edc_under_strong_pair_breaking():
    result = fit_without_geometry(simulate_cuprate(30, gap=0.015, pair_breaking=0.7), 30)
    metal = Metal(
        hf.SAMPLES["OD23K"], 30, 4.0, 0.04, (hf.Phonon(0.07, 0.35),), gap=0.015, pair_breaking=0.7
    )
    depth = np.linspace(0.001, 0.05, 197)
    peak = depth[metal.compute_spectral_function(-depth, np.array([0.41])).argmax()]
    assert peak > 1.1 * 0.015 and result.gap == pytest.approx(peak, abs=0.001)
    assert is_within_errors(result.summary, "pairing_gap", 0.015)


def test_groups_share_a_faint_band_but_not_one_that_a_sample_lacks():
    shallow = {"energy": np.arange(-0.09, 0.03, 0.003), "splitting": -0.04}
    cuts = [
        simulate_cuprate(second_band=weight, seed=seed, **shallow)
        for seed, weight in enumerate((0.2, 0.0016, 0))
    ]
    groups = fit_without_geometry(cuts, group=["strong", "faint", "none"]).groups
    assert [len(group["bands"]) for group in groups] == [2, 2, 1]
    assert groups[1]["features"]["further band"] < DECISIVE_GAIN


def test_an_unforeseen_feature_is_a_misfit_that_is_located_and_widens_the_errors():
    cut = simulate_cuprate()
    bump = np.exp(-(((cut.energy + 0.15) / 0.02) ** 2) - ((cut.k - 0.33) / 0.015) ** 2)
    result = fit_without_geometry(cut.copy(data=cut * (1 + 0.2 * bump)), bands=1)
    assert (result.verdict, result.reliable, result.exponent_depends_on_k) == (
        "misfit",
        False,
        None,
    )
    (low, high), (inner, outer) = (result.misfit_region[key] for key in ("energy_range", "k_range"))
    assert -0.22 < low < -0.15 < high < -0.08 and 0.27 < inner < 0.33 < outer < 0.39
    _, low, high = result.parameters["alpha"]
    assert result.discrepancy > 0 and low < ALPHA < high


def test_a_wrong_temperature_fails_the_check_of_the_calibration():
    result = fit_without_geometry(simulate_cuprate(60), 45, energy_range=(-0.12, 0.05))
    assert not result.reliable and result.verdict != "supported"
    assert "pulls the temperature" in result.checks[-1]["message"]


@pytest.mark.parametrize(
    "name, options, verdict",
    [
        ("coupling-slope", {"energy_range": (-0.2, 0.05)}, "not-supported"),
        ("shirley", {}, "supported"),
        ("waterfall", {}, "supported"),
        ("resolution-tail", {}, "supported"),
        ("mesh", {}, "supported"),
    ],
)
def test_a_systematic_effect_does_not_bias_the_exponent(measured, name, options, verdict):
    cut = hf.read_cut(measured / f"systematics/{name}.nc")
    result = fit_without_geometry(cut, 15, energy_resolution=0.01, k_resolution=0.005, **options)
    assert result.verdict == verdict and is_within_errors(result.summary, "alpha", ALPHA)
    assert len(result.bands) == 1


def test_a_superconducting_cuprate_keeps_the_fermi_level_of_its_gold(measured):
    gold, cut = (hf.read_cut(measured / f"bi2212/R99S100{number}.txt") for number in (40, 50))
    options = {"gold": gold, "normal_emission": 0, "k_range": (0.05, 0.6)}
    result = hf.fit_cut(cut, 70, geometry=False, progress=False, **options)
    assert result.fermi_level == pytest.approx(17.644, abs=0.003)  # the authors' level
    assert 0.015 < result.gap < 0.035 and result.verdict != "supported"


def test_a_series_needs_one_temperature_for_each_cut():
    with pytest.raises(hf.InputError, match="1 value, but there are 2 cuts"):
        fit_without_geometry(simulate_cuprate([20, 100]), 20)


def test_a_cut_with_no_band_is_refused():
    with pytest.raises(hf.InputError, match="no band was found"):
        fit_without_geometry(hf.simulate_cut("gold", 20))


@pytest.mark.parametrize("name, verdict", [("kink", "supported"), ("broad-no-k", "not-supported")])
def test_the_cuts_of_an_independent_simulator(measured, name, verdict):
    result = fit_without_geometry(hf.read_cut(measured / f"causal/{name}.nc"), 8)
    assert result.verdict == verdict and is_within_errors(result.summary, "alpha", ALPHA)
    assert is_within_errors(result.summary, "lambda_phonon", 0.35) and is_within_errors(
        result.summary, "v_bare", 4
    )


def test_a_line_with_no_real_part_gives_its_exponent_and_says_so(measured):
    result = fit_without_geometry(
        hf.read_cut(measured / "simulated-OD23K.csv"), 8, energy_resolution=0.006
    )
    assert is_within_errors(result.summary, "alpha", ALPHA) and result.v_F == pytest.approx(
        2, rel=0.01
    )
    assert any("Kramers-Kronig" in note for note in result.notes)


def test_graphene_has_a_phonon_and_no_geometry(measured):
    options = {"k_range": (0.1, 0.55), "normal_emission": 2.28, "angle_resolution": 0.1}
    cut = hf.read_cut(measured / "graphene_152.ibw")
    result = fit_without_geometry(cut, 50, energy_resolution=0.01, k_resolution=None, **options)
    assert (result.verdict, result.alpha, len(result.bands)) == ("undetermined", None, 1)
    assert (result.models | result.controls)[result.rival_model]["chi2_blocks"] < 1.5
    # The values of xARPES 1.0.2.
    assert result.phonon_energy == pytest.approx(0.166, abs=0.01)
    assert is_within_errors(result.summary, "v_bare", 2.856, 2)
    assert is_within_errors(result.summary, "lambda_phonon", 0.53, 2)


def test_both_phonons_of_the_example_of_xarpes_are_found(measured):
    options = {"k_range": (0.1, 0.48), "normal_emission": 0, "angle_resolution": 0.1}
    cut = hf.read_cut(measured / "xarpes-verification.nc")
    result = fit_without_geometry(cut, 10, energy_resolution=0.0025, k_resolution=None, **options)
    assert result.bands[0]["phonon_peaks"] == pytest.approx([0.022, 0.058], abs=0.002)
    assert is_within_errors(result.summary, "lambda_phonon", 0.30, 2)
    assert is_within_errors(result.summary, "v_bare", 1.192, 2)
