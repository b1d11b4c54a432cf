"""The parts of the model of an image, against closed forms and against an independent simulator."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter
from scipy.special import voigt_profile

import holofermi as hf
from holofermi import terms
from holofermi.arpes.analysis.initial import build_panels, fit_initial_model
from holofermi.arpes.calibration.cut import Band, calibrate_cut
from holofermi.arpes.calibration.noise import measure_noise
from holofermi.arpes.model.blur import Blur
from holofermi.arpes.model.discrepancy import Discrepancy, build_discrepancy_images
from holofermi.arpes.model.line import Replica
from holofermi.arpes.model.line_shape import LineShape
from holofermi.arpes.model.pattern import fit_periodic_gain
from holofermi.arpes.model.ridges import find_ridges
from holofermi.arpes.model.specification import ImageModel
from holofermi.spectra.units import BOLTZMANN
from holofermi.terms.laws import FreeWidth, InterpolatedLaw
from holofermi.terms.scatterers import HighEnergyScattering

AUTOMATIC = terms.Impurity() + InterpolatedLaw() + HighEnergyScattering(0.3) + terms.Eliashberg()


def fit_initial(calibration):
    bands = [(1, *find_ridges(calibration.window))]
    panels = build_panels({0: calibration}, 0, bands, 1.0)
    return fit_initial_model(ImageModel(tuple(bands), AUTOMATIC), panels)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    st.floats(0, 0.02).map(lambda sigma: round(sigma, 9)),
    st.floats(0.005, 0.02),
    st.floats(-0.01, 0.01),
)
def test_blurred_lorentzian_is_voigt_profile(sigma, gamma, shift):
    pixels, starts = np.linspace(-0.2, 0.2, 120), np.arange(0, 120, 3)
    blur = Blur.from_pixels(pixels, gamma / 3, sigma + 0.003).bin_pixels(starts)
    line = voigt_profile(blur.grid, 0, gamma)
    exact = voigt_profile(pixels - shift, sigma, gamma).reshape(-1, 3).mean(axis=1)
    assert_allclose(blur.build_matrix(sigma**2, shift) @ line, exact, atol=3e-4 * exact.max())
    by_columns = blur.apply(line[:, None], sigma**2, np.array([shift]))[0][:, 0]
    assert_allclose(by_columns, exact, atol=3e-4 * exact.max())


@pytest.mark.parametrize("gamma", [2e-5, 1e-4, 5e-4])
def test_unresolved_line_and_its_derivatives_match_voigt_profile(gamma):
    pixels, sigma, peaks = np.linspace(-0.1, 0.1, 101), 0.002, np.linspace(0, 6e-4, 7)[:, None]
    blur = Blur.from_pixels(pixels, 6e-4, sigma)
    ones, matrix = np.ones((peaks.size, blur.grid.size)), blur.build_matrix(sigma**2).T
    shape = LineShape(blur.grid * ones, peaks * ones, gamma * ones, ones)

    def compute_voigt(shift=0.0, extra_width=0.0):
        return np.pi * voigt_profile(pixels - peaks - shift, sigma, gamma + extra_width)

    derivatives = [
        (compute_voigt(*step) - compute_voigt(*-step)) / 2e-6 for step in 1e-6 * np.eye(2)
    ]
    actual = [shape.compute_intensity(None), *shape.compute_derivatives(None)[1:]]
    for table, expected in zip(actual, [compute_voigt(), *derivatives], strict=True):
        assert_allclose(table @ matrix, expected, atol=1e-4 * np.abs(expected).max())


def test_line_sharper_than_resolution_keeps_initial_fermi_level():
    resolutions = {"energy_resolution": 0.008, "k_resolution": 0.004}
    cut = hf.simulate_cut("OD0K", 8, hf.Instrument(**resolutions), offset=0.0015)
    calibration = calibrate_cut(hf.as_cut(cut), 8, **resolutions)
    fit = fit_initial(calibration)
    shift = fit.values[fit.main_image.analyser.get_key("E_F")]
    assert calibration.fermi_level + shift == pytest.approx(0, abs=5e-4)


@pytest.fixture(scope="module")
def weighted_fit():
    """An initial fit to a cut against angle, with stripes in its weights."""
    instrument = hf.Instrument(energy_resolution=0.012, gain_scatter=0.02, fermi_kinetic_energy=6)
    cut = hf.as_cut(hf.simulate_cut("OD23K", 40, instrument))
    options = {"normal_emission": 0, "fermi_level": 6, "energy_resolution": 0.012}
    return fit_initial(calibrate_cut(cut, 40, **options)).reweight(0)


def compute_custom_width(energy, k, temperature, slope, skew):
    return slope * np.hypot(energy, np.pi * BOLTZMANN * temperature) * np.exp(skew * energy) * k


def compute_cosine_band(k, hopping, k_fermi):
    return 2 * hopping * (np.cos(2.7 * k_fermi) - np.cos(2.7 * k))


CUSTOM = terms.Custom(compute_custom_width, slope=hf.Parameter(1.0), skew=hf.Parameter(0.2))
GAP = {"gapped_cuts": frozenset([0])}
COSINE_BAND = hf.BareBand(
    compute_cosine_band, hopping=hf.Parameter(1.0, 0.3), k_fermi=hf.Parameter(0.41, 0.02)
)
# Changes to the model. The default priors of the terms are replaced by priors in eV in the last.
VARIANTS = {
    "plain": {},
    "gap": GAP,
    "free width": {"self_energy": terms.Impurity() + FreeWidth(depth=0.3), **GAP},
    "custom": {"self_energy": terms.Impurity() + terms.Einstein() + CUSTOM},
    "bare band": {"self_energy": AUTOMATIC + CUSTOM, "bare_band": COSINE_BAND},
    "bare band and gap": {"bare_band": COSINE_BAND, **GAP},
    "amplitudes in eV": {
        "self_energy": terms.Impurity(0.015)
        + terms.Einstein(0.04, hf.Parameter(0.1))
        + terms.Eliashberg(0.3)
        + terms.BlackHole(0.5)
    },
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_jacobian_of_every_block_matches_differences(weighted_fit, variant):
    (plain,) = weighted_fit.images
    model = replace(
        weighted_fit.model.with_band(1, replace(weighted_fit.model.bands[0][1], k_fermi=0.37)),
        replicas=(Replica(1, 0.15, 1, 0.2), Replica(1, 0.65, -1, 0.2)),
        has_losses=True,
        has_own_exponents=True,
        is_causal=False,
        **VARIANTS[variant],
    )
    image, rng = model.build_image(plain.panel, plain.weights), np.random.default_rng(0)
    space = image.space
    offset = 0.03 * space.prior.base_widths * rng.uniform(size=space.prior.base_widths.size)
    values = space.unpack(space.pack(weighted_fit.values) + offset)
    jacobian = image.linearise(values)[1]
    assert set(jacobian) == {key for key, prior in space.items() if prior.free.any()}
    for key, block in jacobian.items():
        step = 1e-5 * space[key].base_widths * rng.normal(size=block.shape[1])
        after, before = (
            image.compute_residuals(values | {key: values[key] + s.reshape(np.shape(values[key]))})
            for s in (step, -step)
        )
        change = (after - before) / 2
        assert np.linalg.norm(block @ step - change) < 0.02 * np.linalg.norm(change), key


def test_custom_term_has_derivative_by_temperature(weighted_fit):
    (plain,) = weighted_fit.images
    model = replace(weighted_fit.model, self_energy=CUSTOM.to_self_energy())
    image = model.build_image(plain.panel, plain.weights)
    (scattering,), grid, k = image.lines[0].scatterings, image.panel.grid, image.panel.k_nodes
    values = image.space.means
    derivative = scattering.differentiate(values, grid, k, image.space)[scattering.temperature_key]
    width, thermal = -scattering.compute(values, grid, k).imag, np.pi * BOLTZMANN * 40
    expected = width * thermal**2 / (grid.energy[:, None] ** 2 + thermal**2) / 40
    assert_allclose(-derivative[0].imag, expected, atol=1e-4 * expected.max())


@pytest.mark.parametrize("tail", [2e-4, 2e-3])
def test_energy_tail_gives_voigt_profile(weighted_fit, tail):
    image = weighted_fit.main_image
    analyser, panel, sigma, gamma = image.analyser, image.panel, 0.005, 0.008
    values = image.space.means | {
        analyser.get_key("energy variance"): sigma**2,
        analyser.get_key("energy tail"): np.array([tail]),
    }
    # The line lies far below E_F, where the Fermi function is 1.
    line = voigt_profile(panel.grid.energy + 0.15, 0, gamma)[:, None]
    intensity = analyser.compute_intensity(values, panel.pixels, line + 0 * panel.basis[:1])
    rows = panel.band.energy < -0.05
    expected = voigt_profile(panel.band.energy[rows] + 0.15, sigma, gamma + tail)
    assert_allclose(intensity[rows, panel.band.slit.size // 2], expected, atol=3e-4 * max(expected))


@pytest.fixture(scope="module")
def counts():
    """A band on a background, in units of its peak of 20,000 counts."""
    energy, k = np.linspace(-0.3, 0.03, 165)[:, None], np.linspace(0.17, 0.55, 190)
    width = 0.012 - 0.12 * np.minimum(energy, 0)
    line = 0.012 * width / ((k - 0.41 - 0.55 * energy) ** 2 + width**2)
    return (line + 0.03) / (1 + np.exp(energy / 0.003)) + 0.002


@pytest.mark.parametrize("blur_width", [0, 1.2, (1.5, 0)])
def test_correlated_noise_is_measured_despite_stripes(counts, blur_width):
    rng = np.random.default_rng(1)
    noise = gaussian_filter(rng.normal(size=counts.shape) * np.sqrt(counts / 2e4), blur_width)
    residual = noise + 0.03 * counts * rng.normal(size=counts.shape[1])
    estimate = measure_noise(counts, residual)
    assert estimate.compute_variance(0.3) == pytest.approx(0.3 / 2e4, rel=0.2)
    assert estimate.compute_misfit(counts, residual) == pytest.approx(1, abs=0.15)


def test_misfit_is_not_absorbed_as_noise(counts):
    noise = np.random.default_rng(1).normal(size=counts.shape) * np.sqrt(counts / 2e4)
    residual = noise + 0.05 * np.roll(counts, 12, axis=1)
    estimate = measure_noise(counts, residual)
    assert estimate.compute_variance(0.3) < 1.5 * 0.3 / 2e4
    assert estimate.compute_misfit(counts, residual) > 20


def add_noise(counts):
    return counts + np.random.default_rng(2).normal(size=counts.shape) * np.sqrt(counts / 2e4)


@pytest.mark.parametrize("period", [4.3, 11.7])
def test_periodic_gain_of_hexagonal_mesh_is_recovered(counts, period):
    row, column = np.indices(counts.shape) * 2 * np.pi / period
    angles = 0.2 + np.arange(3) * np.pi / 3
    mesh = sum(0.015 * np.cos(np.sin(a) * row + np.cos(a) * column + a) for a in angles)
    gain = fit_periodic_gain(counts, add_noise(counts * (1 + mesh)), counts / 2e4)
    assert np.std(gain - mesh) < 0.1 * np.std(mesh)


@pytest.mark.parametrize("error", ["none", "columns", "rows", "smooth", "shifted line"])
def test_no_periodic_gain_is_found_without_mesh(counts, error):
    rng, (row, column) = np.random.default_rng(3), np.indices(counts.shape)
    relative_error = {
        "none": 0,
        "columns": rng.normal(0, 0.03, counts.shape[1]),
        "rows": rng.normal(0, 0.03, (len(counts), 1)),
        "smooth": 0.05 * np.sin(row / 40) * np.cos(column / 30),
        "shifted line": 0.05 * np.roll(counts, 12, axis=1) / counts,
    }[error]
    measured = add_noise(counts * (1 + relative_error))
    assert not fit_periodic_gain(counts, measured, counts / 2e4).any()


@pytest.mark.parametrize("amplitude", [0.0, 0.01, 0.1])
def test_discrepancy_amplitude_is_recovered(counts, amplitude):
    model, rng = counts[::4, ::4], np.random.default_rng(4)
    inverse_sigma = np.sqrt(16 * 2e4 / model).reshape(-1, 1)
    images = build_discrepancy_images(model).reshape(model.size, -1) * inverse_sigma
    # The residuals include the effect of a parameter, the overall scale, which must not count.
    jacobian = model.reshape(-1, 1) * inverse_sigma
    residuals = amplitude * images @ rng.normal(size=images.shape[1]) + 0.3 * jacobian[:, 0]
    residuals += rng.normal(size=model.size)
    optimum, gain = Discrepancy.from_images(images).optimise(residuals, jacobian, np.zeros(1))
    assert optimum.amplitude == pytest.approx(amplitude, rel=0.3)
    assert gain > 25 if amplitude else gain == 0


@pytest.mark.parametrize("slope", [0.5, -0.3, 2.0])
def test_ridge_has_true_slope(slope):
    energy, k = np.linspace(-0.2, 0, 100), np.linspace(0, 0.8, 300)
    image = 1 / (1 + ((k - 0.4 - slope * energy[:, None]) / 0.02) ** 2)
    image += np.random.default_rng(0).normal(0, 0.2, image.shape)
    (ridge,) = find_ridges(Band(energy, k, image))
    assert (ridge.k_fermi, ridge.slope) == pytest.approx((0.4, slope), rel=0.15, abs=0.01)
