"""The Fermi edge, the conversion to momentum, and the MDC fits."""

import re

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from scipy.optimize import curve_fit

from holofermi.arpes.analysis.mdc import find_band, fit_dispersion, fit_mdcs
from holofermi.arpes.calibration.cut import Band, calibrate_cut
from holofermi.arpes.calibration.defects import find_defects
from holofermi.arpes.calibration.edge import compute_occupation, fit_edge
from holofermi.arpes.io.reading import as_cut, read_cut
from holofermi.arpes.simulation import Instrument, simulate_cut
from holofermi.errors import InputError
from holofermi.spectra.liquid import lorentzian_mdc
from holofermi.spectra.units import FWHM

LEVEL, NORMAL = 5.0, 3.0


@pytest.fixture(scope="module")
def laser_cut():
    """Both branches of a linear band, at so low a kinetic energy that k depends on it."""
    kinetic, angle = np.arange(4.65, 5.06, 0.002), np.linspace(-32, 38, 500)
    energy = kinetic[:, None] - LEVEL
    k = 0.512317 * np.sqrt(kinetic)[:, None] * np.sin(np.radians(angle - NORMAL))
    mean = 200 * lorentzian_mdc(abs(k), 0.4 + energy / 2.5, 0.03 - 0.1 * energy) + 50
    counts = np.random.default_rng(0).poisson(mean * compute_occupation(energy, 40))
    return as_cut(xr.DataArray(counts, {"kinetic": kinetic, "angle": angle}))


@pytest.mark.parametrize("k_range", [(0.15, 0.55), (-0.55, -0.15)])
def test_either_branch_gives_dispersion_and_widths(laser_cut, k_range):
    calibration = calibrate_cut(laser_cut, 40, k_range=k_range, normal_emission=NORMAL)
    assert calibration.fermi_level == pytest.approx(LEVEL, abs=3e-4)
    assert calibration.branch == np.sign(k_range[0])
    assert not any("symmetric" in note for note in calibration.notes)
    mdcs = fit_mdcs(calibration.band)
    line = fit_dispersion(mdcs.energy, mdcs.k_peak, mdcs.k_peak_err)
    assert (line.k_fermi, line.v_fermi) == pytest.approx((0.4, 2.5), rel=3e-3)
    np.testing.assert_allclose(mdcs.fwhm, 0.03 - 0.1 * mdcs.energy, rtol=0.06)


def test_wrong_normal_emission_is_noted(laser_cut):
    notes = calibrate_cut(laser_cut, 40, k_range=(0.15, 0.55), normal_emission=0).notes
    assert any("symmetric about 3.0" in note or "about 2.9" in note for note in notes)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"normal_emission": None}, "needs `normal_emission`"),
        ({"k_range": (1.0, 1.5)}, "only 0 columns"),
        ({"energy_range": (-2, -1)}, "only 0 rows"),
        ({"fermi_kinetic_energy": 5}, "applies only to"),
    ],
)
def test_missing_or_invalid_options_raise_input_error(laser_cut, options, message):
    with pytest.raises(InputError, match=message):
        calibrate_cut(
            laser_cut, 40, **{"k_range": (0.15, 0.55), "normal_emission": NORMAL} | options
        )


def test_header_photon_energy_is_ignored(laser_cut):
    relative = laser_cut.assign_coords(kinetic_energy=laser_cut.kinetic_energy - LEVEL)
    cut = as_cut(relative.rename(kinetic_energy="eV").assign_attrs(hv=21.2, work_function=4.4))
    options = {"k_range": (0.15, 0.55), "normal_emission": NORMAL}
    with pytest.raises(InputError, match="`fermi_kinetic_energy`"):
        calibrate_cut(cut, 40, **options)
    band = calibrate_cut(cut, 40, fermi_kinetic_energy=LEVEL, **options).band
    np.testing.assert_allclose(
        band.k(), calibrate_cut(laser_cut, 40, **options).band.k(), atol=1e-4
    )


def test_cut_without_edge_requires_fermi_level(laser_cut):
    cropped = laser_cut.sel(kinetic_energy=slice(None, 4.97))
    options = {"k_range": (0.15, 0.55), "normal_emission": NORMAL}
    with pytest.raises(InputError, match="no Fermi edge"):
        calibrate_cut(cropped, 40, **options)
    assert calibrate_cut(cropped, 40, fermi_level=LEVEL, **options).fermi_level == LEVEL


@pytest.mark.parametrize(
    "height, depth", [(0, 0.02), (3, 0.015), (3, 0.03), (10, 0.02), (10, 0.03)]
)
def test_peak_below_edge_does_not_shift_level(height, depth):
    fine = np.linspace(-0.3, 0.1, 4001)
    states = 1 + height / (1 + ((fine + depth) / 0.008) ** 2)
    mean = gaussian_filter1d(states * compute_occupation(fine, 20), 0.01 / FWHM / 1e-4)[::10] + 0.05
    edge = fit_edge(fine[::10], np.random.default_rng(0).poisson(1e5 * mean) * 1.0, 20)
    assert edge.level == pytest.approx(0, abs=1e-3)
    assert edge.resolution == pytest.approx(0.01, rel=0.15)


def test_wrong_temperature_is_noted(laser_cut):
    def get_notes(temperature):
        return " ".join(calibrate_cut(laser_cut, temperature, normal_emission=NORMAL).notes)

    assert "sharper than 313 K" in get_notes(313)
    assert not re.search("straightened|sharper|spikes", get_notes(40))


@pytest.mark.parametrize("counts", [3, 300, 1e7])
def test_spikes_and_dead_columns_are_masked_but_sharp_band_is_not(counts):
    image = simulate_cut("OD0K", 8, Instrument(counts, 0.2), offset=0.001).values
    assert not find_defects(image).any()
    faulty = np.zeros(image.shape, bool)
    faulty[[0, 40, 40, 41, 140], [5, 120, 121, 120, 20]] = True
    image[faulty] += 100 + counts
    image[:, 60], faulty[:, 60] = 0, True
    np.testing.assert_array_equal(find_defects(image), faulty)


def test_slanted_padding_does_not_bias_widths():
    cut = simulate_cut()
    row, column = np.indices(cut.shape)
    padded = (column < 25 - row // 8) | (column > 130 + row // 10)
    clean, masked = (calibrate_cut(as_cut(c), 8).band for c in (cut, cut.where(~padded, 0)))
    assert np.nanmin(masked.intensity) > 0
    widths = [find_band(band, "the cut").fwhm for band in (clean, masked)]
    assert np.median(abs(widths[1] / widths[0] - 1)) < 0.03


@pytest.mark.parametrize("size", ["max", "sum"])
def test_normalised_mdcs_have_no_edge_to_fit(size):
    cut = simulate_cut()
    calibration = calibrate_cut(as_cut(cut / getattr(cut, size)("k").clip(1)), 8)
    assert calibration.fermi_level == 0 and "hides the Fermi edge" in str(calibration.notes)


def simulate_noisy_band(blur=0.0, counts=30):
    k = np.linspace(0.2, 0.6, 160)
    mean = np.tile(counts * (lorentzian_mdc(k, 0.41, 0.05) + 3 * k), (300, 1))
    noise = gaussian_filter(np.random.default_rng(0).poisson(mean) - mean, blur)
    return Band(np.linspace(-0.3, 0, 300), k, mean + noise)


def test_mdc_fits_match_scipy_with_missing_pixels():
    band = simulate_noisy_band()
    band.intensity[:, 70:75] = np.nan
    mdcs = fit_mdcs(band)
    for row in range(0, 300, 50):
        (k_peak, fwhm, *_), _ = curve_fit(
            lambda k, k0, w, a, b, c: lorentzian_mdc(k, k0, w, a) + b + c * k,
            band.slit,
            band.intensity[row],
            (0.4, 0.04, 30, 0, 0),
            nan_policy="omit",
        )
        assert (mdcs.k_peak[row], mdcs.fwhm[row]) == pytest.approx((k_peak, fwhm), rel=1e-4)


@pytest.mark.parametrize("blur", [0.0, 1.0])
def test_mdc_errors_match_scatter(blur):
    mdcs = fit_mdcs(simulate_noisy_band(blur))
    assert np.std((mdcs.k_peak - 0.41) / mdcs.k_peak_err) == pytest.approx(1, abs=0.2)
    assert np.std((mdcs.fwhm - 0.05) / mdcs.fwhm_err) == pytest.approx(1, abs=0.2)


def test_weak_mdcs_are_averaged_and_noise_is_rejected():
    mdcs = find_band(simulate_noisy_band(counts=0.05), "weak")
    assert np.nanmedian(mdcs.fwhm) == pytest.approx(0.05, rel=0.15)
    flat = simulate_noisy_band()
    flat.intensity[:] = np.random.default_rng(0).poisson(100, flat.intensity.shape)
    with pytest.raises(InputError, match="no band was found"):
        find_band(flat, "flat")


def test_graphene_matches_reference(measured):
    cut = read_cut(measured / "graphene_152.ibw")
    calibration = calibrate_cut(cut, 50, k_range=(0.10, 0.55), normal_emission=2.28)
    assert calibration.fermi_level == pytest.approx(32.0154, abs=0.003)
    mdcs = find_band(calibration.band, "graphene")
    line = fit_dispersion(mdcs.energy, mdcs.k_peak, mdcs.k_peak_err)
    assert line.k_fermi == pytest.approx(0.358, abs=0.003)
    energy, *_, fwhm, _ = np.loadtxt(measured / "ref_mdc_graphene.csv", delimiter=",", skiprows=1).T
    np.testing.assert_allclose(np.interp(energy, mdcs.energy, mdcs.fwhm), fwhm, rtol=0.05)
