"""Markers, integer overflow, saturation and padding are detected, and clean counts are not."""

import re

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

import holofermi as hf
from holofermi.arpes.calibration.binning import bin_band
from holofermi.arpes.calibration.cut import Band, calibrate_cut
from holofermi.arpes.calibration.defects import repair_cut
from holofermi.arpes.calibration.edge import compute_occupation
from holofermi.arpes.calibration.inspection import inspect_cut

NOISELESS = 1e12
AXES = {"energy": np.linspace(-0.2, 0.04, 121), "k": np.linspace(0.29, 0.49, 101)}


def simulate_mean(sample="OD23K", background=0.02, offset=0.03):
    """Return a cut of expected counts, with a maximum of 1."""
    instrument = hf.Instrument(NOISELESS, background)
    cut = hf.as_cut(hf.simulate_cut(sample, 8, instrument, offset=offset, **AXES))
    return cut.copy(data=cut.values / NOISELESS)


@pytest.fixture(scope="module")
def mean():
    return simulate_mean()


def draw_counts(mean, peak_count, seed=0):
    return np.random.default_rng(seed).poisson(peak_count * mean.values).astype(float)


def repair_image(template, image):
    cut, saturated, notes = repair_cut(template.copy(data=image))
    return np.where(saturated, np.nan, cut.values), " ".join(notes)


@pytest.mark.parametrize(
    "sample, background, offset", [("OD23K", 0.02, 0.03), ("OD0K", 0, 0.002), ("gold", 0, 0)]
)
def test_clean_counts_lose_no_pixel(sample, background, offset):
    mean = simulate_mean(sample, background, offset)
    for seed, peak_count in enumerate(np.geomspace(0.3, 1e7, 60)):
        counts = draw_counts(mean, peak_count, seed)
        repaired, notes = repair_image(mean, counts)
        assert not notes, (peak_count, notes)
        np.testing.assert_array_equal(repaired, counts)


@pytest.mark.parametrize(
    "transform",
    [
        lambda counts: counts - 1,
        lambda counts: 10 * (counts - 2.5),
        lambda counts: (counts + counts[:, ::-1]) / 2,
        lambda counts: counts / counts.max(axis=1, keepdims=True),
    ],
    ids=["offset", "scaled offset", "symmetrised", "normalised"],
)
def test_processed_counts_have_no_marker_or_saturation(mean, transform):
    _, notes = repair_image(mean, transform(draw_counts(mean + 1e-3, 2000)))
    assert "marker" not in notes and "saturated" not in notes and "overflow" not in notes


@pytest.mark.parametrize("peak_count", [5, 5000])
@pytest.mark.parametrize("markers", [[2**32 - 1], [2**16 - 1], [-1], [-1, -2], [-9999], [9.97e36]])
def test_markers_are_masked(mean, markers, peak_count):
    counts = draw_counts(mean, peak_count)
    image, expected = counts.copy(), counts.copy()
    for pixels, marker in zip((np.s_[:, 58:62], np.s_[20:25, 3:9]), 2 * markers, strict=False):
        image[pixels], expected[pixels] = marker, np.nan
    repaired, notes = repair_image(mean, image)
    np.testing.assert_array_equal(repaired, expected)
    assert "514 pixels hold" in notes and "marker" in notes


def test_faint_counts_less_dark_level_have_no_marker(mean):
    for seed, peak_count in enumerate(np.geomspace(0.2, 3, 6)):
        assert "marker" not in repair_image(mean, draw_counts(mean, peak_count, seed) - 1)[1]


def test_noiseless_plateau_is_not_saturation(mean):
    gold = np.outer(compute_occupation(mean.energy.values, 20), np.ones(mean.k.size))
    assert "saturated" not in repair_image(mean, gold)[1]


@pytest.mark.parametrize("spot_size", [0, 0.6])
@pytest.mark.parametrize("background", [0, 0.02])
def test_single_electrons_on_ccd_are_not_spikes(background, spot_size):
    mean, rng = simulate_mean(background=background), np.random.default_rng(0)
    for seed, peak_count in enumerate([0.3, 0.5, 1, 2, 5, 20, 100]):
        electrons = gaussian_filter(rng.gamma(draw_counts(mean, peak_count, seed)), spot_size)
        image = 100 + 40 * electrons + rng.normal(size=mean.shape)
        np.testing.assert_array_equal(repair_image(mean, image)[0], image)
        image[30, 80] += 5000  # a cosmic ray
        assert np.argwhere(np.isnan(repair_image(mean, image)[0])).tolist() == [[30, 80]]


def test_adjacent_spikes_are_masked(mean):
    image, spikes = draw_counts(mean, 2000), ([10, 10, 50], [10, 12, 20])
    image[spikes] = 1e7, 1.1e7, 0.9e7
    assert np.isnan(repair_image(mean, image)[0][spikes]).all()


def test_inspect_describes_repaired_cut(mean, tmp_path):
    counts = draw_counts(mean, 70_000)
    image = counts % 2**16
    image[:, 5:9] = 2**32 - 1
    xr.DataArray(image, mean.coords).to_netcdf(tmp_path / "cut.nc")
    text = inspect_cut(tmp_path / "cut.nc", tmp_path / "cut.png")
    assert "484 pixels hold" in text and "integer overflow" in text
    assert f"to {counts.max():.6g}, 484 blank pixels" in text
    assert float(re.search(r"steps down near (\S+) eV", text)[1]) == pytest.approx(0, abs=0.003)


def test_marker_just_above_valid_range_is_masked(mean):
    image = draw_counts(mean, 50_000)
    image[:, 20:24] = 2**16 - 1
    assert np.isnan(repair_image(mean, image)[0][:, 20:24]).all()


@pytest.mark.parametrize(
    "dtype, peak_count, scale",
    [("uint16", 70_000, 1), ("uint16", 120_000, 0.37), ("int16", 50_000, 1), ("int32", 3e9, 1)],
)
def test_overflow_is_restored(mean, dtype, peak_count, scale):
    counts = draw_counts(mean, peak_count)
    repaired, notes = repair_image(mean, scale * counts.astype(int).astype(dtype).astype(float))
    np.testing.assert_allclose(repaired, scale * counts, rtol=1e-9)
    assert "integer overflow" in notes


def test_ambiguous_overflow_raises_input_error(mean):
    with pytest.raises(hf.InputError, match="integer overflow"):
        repair_image(mean, draw_counts(mean, 600) % 256)


@pytest.mark.parametrize(
    "peak_count, limit, scale", [(20_000, 18_000, 1), (20_000, 8000, 1 / 7.3), (400, 255, 1)]
)
def test_pixels_that_remain_beside_saturation_are_unbiased(mean, peak_count, limit, scale):
    expected, residuals = peak_count * mean.values, []
    for seed in range(10):
        counts = draw_counts(mean, peak_count, seed)
        repaired, notes = repair_image(mean, scale * np.minimum(counts, limit))
        assert np.isnan(repaired[counts >= limit]).all() and "saturated" in notes
        is_near_limit = np.isfinite(repaired) & (expected > 0.7 * limit)
        residuals.extend(((repaired / scale - expected) / np.sqrt(expected + 1))[is_near_limit])
    assert abs(np.mean(residuals)) < 3 / np.sqrt(len(residuals))


def test_saturated_cut_gives_edge_and_widths_within_errors(mean):
    counts = draw_counts(mean, 20_000)
    expected, actual = (
        hf.fit_mdcs(mean.copy(data=image), 8) for image in (counts, np.minimum(counts, 16_000))
    )
    np.testing.assert_array_less(abs(actual.fwhm - expected.fwhm.values), 2 * actual.fwhm_err)
    assert actual.fermi_level == pytest.approx(expected.fermi_level, abs=3e-4)


@pytest.mark.parametrize("limit", [0.8, 0.5, 0.25])
@pytest.mark.parametrize("fault", [np.nan, None], ids=["masked", "saturated"])
def test_missing_peak_does_not_shift_fermi_level(fault, limit):
    mean = simulate_mean(offset=0.01)
    image, limit = draw_counts(mean, 20_000), 20_000 * limit
    image[image > limit] = fault or limit
    assert calibrate_cut(mean.copy(data=image), 8).fermi_level == pytest.approx(0, abs=2.5e-4)


def test_binning_does_not_interpolate_across_masked_peak():
    image = np.ones((4, 12))
    image[0, 4:8] = image[0, 10] = np.nan
    band, _ = bin_band(Band(np.arange(4.0), np.arange(12.0), image), 4, 2)
    np.testing.assert_array_equal(band.intensity, [[1, 1, np.nan, np.nan, 1, 1]])


@pytest.mark.parametrize("rate", [0.6, 2, 8])
def test_padding_beside_low_counts_is_masked(mean, rate):
    row, column = np.indices(mean.shape)
    padding = (column < 20 - row // 8) | (column > 85 + ((row - 60) / 20) ** 2)
    padding |= row < 10 - column // 20
    occupied = (mean.energy < -0.005).values[:, None]
    counts = np.random.default_rng(0).poisson(100 * mean.values + rate * occupied)
    repaired, notes = repair_image(mean, np.where(padding, 0.0, counts))
    assert "padding" in notes
    assert np.isnan(repaired[padding & occupied]).mean() > 0.98
    assert np.isnan(repaired[~padding & occupied]).mean() < 0.06


def test_gold_is_repaired_too(mean):
    gold = simulate_mean("gold", 0, 0)
    image = draw_counts(gold, 70_000) % 2**16
    image[:, 30:34] = -9999
    cut = mean.copy(data=draw_counts(mean, 5000))
    calibration = calibrate_cut(cut, 8, gold=gold.copy(data=image))
    assert calibration.fermi_level == pytest.approx(0, abs=1e-4)
    assert calibration.energy_resolution == pytest.approx(0.006, rel=0.05)
    assert str(calibration.notes).count("In the gold") == 2
    with pytest.raises(hf.InputError, match="saturated at the edge"):
        calibrate_cut(cut, 8, gold=gold.copy(data=np.minimum(draw_counts(gold, 5000), 4095)))


@pytest.mark.parametrize(
    "name, note", [("wrapped.nc", "170 pixels had"), ("sentinel-columns.nxs", "363 pixels hold")]
)
def test_faulty_files_give_true_width(measured, name, note):
    mdcs = hf.fit_mdcs(hf.read_cut(measured.parent / "cases" / name), 8)
    assert mdcs.fwhm.sel(energy=-0.05, method="nearest") == pytest.approx(0.027, abs=5e-4)
    assert note in mdcs.notes


def test_measured_padding_is_masked(measured):
    cut = hf.read_cut(measured / "cu111-laser.nc")
    repaired = repair_cut(cut)[0].sel(energy=slice(None, -0.01))
    assert not (repaired == 0).any()
    assert (repaired > 0).sum() > 0.97 * (cut.sel(energy=slice(None, -0.01)) > 0).sum()
