"""Calibration of cuts that are shifted, flipped, tilted, bent, or have faulty lines."""

import numpy as np
import pytest
import xarray as xr

import holofermi as hf
from holofermi.arpes.analysis.mdc import fit_fermi_crossing
from holofermi.arpes.calibration.cut import calibrate_cut
from holofermi.arpes.calibration.defects import find_defects
from holofermi.arpes.calibration.edge import compute_occupation, locate_edge
from holofermi.arpes.simulation import Instrument, measure_cut, simulate_cut

ENERGY = np.arange(-0.2, 0.06, 0.002)


def simulate_linear_band(**instrument):
    """k_F = 0.41 and v_F = 2, with no real part, so that the velocity has one value."""

    def compute_spectrum(energy, k):
        width = 0.015 + energy[:, None] ** 2
        return width / ((energy[:, None] - 2 * (k - 0.41)) ** 2 + width**2)

    axes = np.linspace(-0.3, 0.04, 171).round(6), np.linspace(0.19, 0.51, 161)
    return measure_cut(compute_spectrum, *axes, 8, Instrument(5000, 0.02, **instrument))


@pytest.fixture(scope="module")
def clean_cut():
    return simulate_linear_band()


def fit_crossing(cut, temperature=8, **options):
    calibration = calibrate_cut(hf.as_cut(cut), temperature, **options)
    line = fit_fermi_crossing(calibration, calibration.branch)
    return calibration.fermi_level, line.k_fermi, line.v_fermi


def assert_crossing(actual, level=0.0):
    assert actual[:2] == pytest.approx((level, 0.41), abs=4e-4)
    assert actual[2] == pytest.approx(2.0, rel=0.02)


@pytest.mark.parametrize("level", [-0.6, -0.05, 0.1])
def test_edge_is_found_at_any_offset(clean_cut, level):
    assert_crossing(fit_crossing(clean_cut.assign_coords(energy=clean_cut.energy + level)), level)


@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.parametrize("level", [0.002, 0.05, -0.01])
def test_fermi_level_is_reported_on_binding_axis(clean_cut, level, is_given):
    cut = clean_cut.rename(energy="binding").assign_coords(binding=level - clean_cut.energy.values)
    assert_crossing(fit_crossing(hf.as_cut(cut), fermi_level=level if is_given else None), level)


@pytest.mark.parametrize("max_energy", [-0.03, -0.004, 0.0])
def test_truncated_edge_keeps_axis_zero(clean_cut, max_energy):
    calibration = calibrate_cut(hf.as_cut(clean_cut.sel(energy=slice(None, max_energy))), 8)
    assert calibration.fermi_level == 0 and "was not checked" in str(calibration.notes)


@pytest.mark.parametrize(
    "rows, columns, counts",
    [
        (np.s_[165], np.s_[:], 4000),
        (np.s_[165], np.s_[:], 30),
        (np.s_[160:165], np.s_[:], 500),
        (np.s_[170], np.s_[:], 4000),
        (np.s_[162], np.s_[20:70], 4000),
        (np.s_[150], np.s_[:], 1000),
        (np.s_[60], np.s_[:], 300),
        (np.s_[160], np.s_[80], 1e7),
        (np.s_[158:163], np.s_[80:85], 1e5),
        (np.s_[:], np.s_[105], 3000),
        (np.s_[:], np.s_[140:145], 3000),
    ],
)
def test_hot_rows_and_pixels_are_masked(clean_cut, rows, columns, counts):
    cut = clean_cut.copy()
    cut[rows, columns] += counts
    assert find_defects(cut.values)[rows, columns].all()
    assert_crossing(fit_crossing(cut))


@pytest.mark.parametrize("fault", ["thick stripe", "soft stripe", "padding", "dark", "hot pixels"])
def test_edge_is_found_despite_defects_above_it(fault):
    dark = {"padding": 0.05, "dark": 1.0}.get(fault, 0.0)
    cut = simulate_cut(instrument=Instrument(dark=dark), energy=np.arange(-0.2, 0.1, 0.002))
    if fault == "thick stripe":
        cut[125:140] += 2000
    elif fault == "soft stripe":
        cut += 3000 * np.exp(-(((cut.energy - 0.06) / 0.004) ** 2))
    elif fault == "padding":
        cut[-15:] = 0
    elif fault == "hot pixels":
        cut.values[tuple(np.random.default_rng(0).integers(0, 150, (2, 80)))] = 1e6
    calibration = calibrate_cut(hf.as_cut(cut, axes="energy,k"), 8)
    assert calibration.edge.level == pytest.approx(0, abs=5e-4)


def test_weak_edge_is_found_above_intense_valence_band():
    def compute_spectrum(energy, k):
        return np.outer(1 + 200 / (1 + ((energy + 1.2) / 0.05) ** 4), np.ones_like(k))

    axes = np.arange(-1.5, 0.2, 0.004), np.linspace(0.1, 0.5, 100)
    cut = measure_cut(compute_spectrum, *axes, 30, Instrument(1e4, 0, 0.02, fermi_level=0.03))
    assert calibrate_cut(hf.as_cut(cut), 30).fermi_level == pytest.approx(0.03, abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_sparse_counts_above_edge_are_not_an_edge(seed):
    energy = np.arange(-0.3, 0.3, 0.0005)
    edc = np.random.default_rng(seed).poisson(1e4 * compute_occupation(energy, 100))
    assert locate_edge(energy, edc * 1.0)[0] == pytest.approx(0, abs=0.005)


def test_dead_row_is_not_an_edge(clean_cut):
    cut = clean_cut.sel(energy=slice(None, -0.02)).copy()
    cut[-20:-17] = 0
    assert calibrate_cut(hf.as_cut(cut), 8).edge is None


def simulate_parabolic_band(bottom, temperature, instrument, k):
    def compute_spectrum(energy, k):
        return 0.008 / ((energy[:, None] - 2 * k**2 - bottom) ** 2 + 0.008**2)

    return measure_cut(compute_spectrum, ENERGY, k, temperature, instrument)


@pytest.mark.parametrize("resolution, counts", [(0.006, 20_000), (0.014, 3000), (0.014, 300)])
@pytest.mark.parametrize("bottom", [-0.05, -0.08])
def test_shallow_band_gives_tangent_velocity(bottom, resolution, counts):
    cut = simulate_parabolic_band(
        bottom, 8, Instrument(counts, 0.02, resolution), np.arange(0, 0.32, 0.002)
    )
    level, k_fermi, v_fermi = fit_crossing(cut)
    assert (level, k_fermi) == pytest.approx((0, np.sqrt(-bottom / 2)), abs=0.003)
    assert v_fermi == pytest.approx(4 * np.sqrt(-bottom / 2), rel=0.05)


def test_peaks_below_the_band_bottom_do_not_lower_the_velocity():
    cut = simulate_parabolic_band(-0.03, 8, Instrument(3000, 0.02, 0.01), np.arange(0, 0.32, 0.002))
    result = hf.fit_mdcs(cut, 8, energy_resolution=0.01)
    assert abs(result.v_F - 4 * np.sqrt(0.015)) < 2 * result.v_F_err


@pytest.mark.parametrize("mode, resolution", [(0.07, 0.006), (0.045, 0.014)])
def test_velocity_is_fitted_above_kink(mode, resolution):
    instrument, phonons = Instrument(energy_resolution=resolution), [hf.Phonon(mode, 1.0, 0.006)]
    cut = simulate_cut("OD0K", 8, instrument, phonons=phonons, v_fermi=1.2)
    _, k_fermi, v_fermi = fit_crossing(cut)
    assert k_fermi == pytest.approx(0.4, abs=1e-3) and v_fermi == pytest.approx(1.2, rel=0.04)


@pytest.mark.parametrize("tilt_source", ["option", "map", "k map"])
def test_tilted_cut_gives_distance_from_gamma(clean_cut, tilt_source):
    root, beta = 0.512317 * np.sqrt(17), np.radians(4)
    if tilt_source == "k map":
        coords = {"eV": clean_cut.energy.values, "kx": np.sqrt(clean_cut.k.values**2 - 0.15**2)}
        cut = xr.DataArray(clean_cut.values, coords).expand_dims(ky=[0.15, 0.3])
        assert_crossing(fit_crossing(hf.as_cut(cut, "ky=0.15")))
        return
    cut = simulate_linear_band(fermi_kinetic_energy=17)
    alpha = np.degrees(np.arccos(np.sqrt(1 - (clean_cut.k.values / root) ** 2) / np.cos(beta)))
    cut = xr.DataArray(cut.values, {"eV": cut.kinetic_energy.values, "alpha": alpha + 1.5})
    if tilt_source == "map":
        cut = hf.as_cut(cut.expand_dims(beta=[0.0, 4.0]), "beta=4")
    assert_crossing(
        fit_crossing(cut, normal_emission=1.5, tilt=4 if tilt_source == "option" else None), 17
    )


def compute_edge_heights(calibration):
    """The edge's height in each of the outer, background columns."""
    band = calibration.full_cut.select_pixels(
        np.abs(calibration.full_cut.energy) < 0.021, [2, 3, 4, -4, -3, -2]
    )
    return band.energy[0] + np.trapezoid(
        band.intensity / band.intensity[:4].mean(0), band.energy, axis=0
    )


@pytest.mark.parametrize("bend", [-0.02, 0.012])
def test_bent_edge_is_straightened_without_gold(bend):
    cut = simulate_cut(instrument=Instrument(1e6, 0.1, edge_bend=bend), energy=ENERGY)
    calibration = calibrate_cut(hf.as_cut(cut), 8)
    assert "straightened from the cut itself" in str(calibration.notes)
    np.testing.assert_allclose(compute_edge_heights(calibration), 0, atol=1e-3)
    assert calibration.energy_resolution == pytest.approx(0.006, rel=0.1)
    assert fit_fermi_crossing(calibration, 1).v_fermi == pytest.approx(2, rel=0.04)


@pytest.mark.parametrize("temperature", [20, 90, 230])
def test_straight_edge_is_not_interpolated(temperature):
    cut = hf.as_cut(simulate_cut("UD32K", temperature, offset=0.03))
    calibration = calibrate_cut(cut, temperature)
    np.testing.assert_array_equal(calibration.full_cut.intensity, cut.values)
    assert abs(calibration.fermi_level) < calibration.level_err


def test_gold_calibrates_gapped_cut():
    instrument = Instrument(1e6, 0.1, edge_bend=0.003, fermi_level=0.007)
    cut = hf.as_cut(simulate_cut(instrument=instrument, gap=0.015))
    gold = simulate_cut("gold", 8, instrument)
    calibration = calibrate_cut(cut, 8, gold=hf.as_cut(gold))
    assert calibration.level_given and calibration.level_err < 0.0012
    assert calibration.fermi_level == pytest.approx(0.0073, abs=3e-4)  # at k_F
    assert "from the gold: its height varied by 3.0 meV" in str(calibration.notes)

    shifted_gold = hf.as_cut(gold.assign_coords(energy=gold.energy - 0.3))
    assert "only its bend was used" in str(calibrate_cut(cut, 8, gold=shifted_gold).notes)
    with pytest.raises(hf.InputError, match="detector's own axis"):
        calibrate_cut(cut, 8, gold=hf.as_cut(gold.assign_coords(k=gold.k - 0.2)))


@pytest.mark.parametrize(
    "temperature, gold_temperature, resolution, max_error",
    [(10, 10, 0.006, 1e-3), (70, 70, 0.02, 0.004), (150, 10, 0.012, 0.002), (15, 300, 0.03, 0.04)],
)
def test_gold_gives_resolution_at_any_temperature(
    temperature, gold_temperature, resolution, max_error
):
    instrument = Instrument(3000, 0.05, resolution, edge_bend=0.01, fermi_level=0.004)
    axes = {"energy": np.arange(-0.25, 0.2, 0.002), "k": np.linspace(0.3, 0.46, 81)}
    cut = hf.as_cut(simulate_cut("OD23K", temperature, instrument, **axes))
    gold = hf.as_cut(simulate_cut("gold", gold_temperature, instrument, **axes))
    calibration = calibrate_cut(cut, temperature, gold=gold)
    assert calibration.resolution_given
    assert abs(calibration.energy_resolution - resolution) < 2 * calibration.energy_resolution_err
    assert calibration.energy_resolution_err < max_error
    for k in (0.38, 0.41):
        expected = 0.004 + 0.01 * ((k - 0.38) / 0.08) ** 2
        assert calibration.compute_fermi_level(k) == pytest.approx(expected, abs=1e-3)


def test_stated_resolution_that_contradicts_gold_is_noted():
    cut, gold = (hf.as_cut(simulate_cut(sample)) for sample in ("OD23K", "gold"))
    calibration = calibrate_cut(cut, 8, gold=gold, energy_resolution=0.015)
    assert calibration.energy_resolution == 0.015
    assert "gives a resolution of 6.0 ±" in str(calibration.notes)


def test_measured_gold_matches_published_calibration(measured):
    gold, cut = (hf.read_cut(measured / f"bi2212/R99S100{number}.txt") for number in (40, 50))
    calibration = calibrate_cut(cut, 70, normal_emission=0, gold=gold)
    assert abs(calibration.fermi_level - 17.644) < calibration.level_err < 0.0025
    assert (
        abs(calibration.energy_resolution - 0.019) < 2 * calibration.energy_resolution_err < 0.012
    )
    assert calibration.bend_err < 0.0015


@pytest.mark.parametrize("depth, width", [(0.002, 0.004), (0.006, 0.004), (0.012, 0.01)])
def test_level_error_covers_shift_by_flat_band(depth, width):
    def compute_spectrum(energy, k):
        peak = 1 / (1 + ((energy[:, None] + depth) / width) ** 2)
        return 1 + 8 * peak * np.exp(-(((k - 0.3) / 0.1) ** 2))

    cut = measure_cut(
        compute_spectrum, ENERGY, np.arange(0.1, 0.5, 0.004), 15, Instrument(5000, 0, 0.012)
    )
    calibration = calibrate_cut(hf.as_cut(cut), 15)
    assert abs(calibration.fermi_level) < 2 * calibration.level_err < 0.01


def test_both_branches_are_fitted_and_relative_k_is_rejected(clean_cut):
    calibration = calibrate_cut(
        hf.as_cut(simulate_cut(both_branches=True)), 8, fermi_level_error=0.002
    )
    assert calibration.window.slit[[0, -1]] == pytest.approx((-0.51, 0.51))
    for sign in (1, -1):
        assert fit_fermi_crossing(calibration, sign).k_fermi == pytest.approx(0.41, abs=1e-3)
    with pytest.raises(hf.InputError, match="not from k_F"):
        calibrate_cut(hf.as_cut(clean_cut.assign_coords(k=clean_cut.k - 0.41)), 8)
