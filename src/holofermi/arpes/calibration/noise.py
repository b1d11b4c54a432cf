"""The noise of an image, estimated in ways that a misfit of the model does not affect.

Nothing is set by forcing χ² to 1. A misfit of the line shape is smooth, so the variance comes from
differences between neighbouring pixels, and the correlation between pixels from the power spectrum
away from its lowest frequencies. Uneven channels make stripes, which are a noise of their own.
"""

from dataclasses import dataclass

import numpy as np
from scipy.fft import fftfreq, rfft2, rfftfreq
from scipy.ndimage import uniform_filter
from scipy.optimize import brentq, nnls
from scipy.signal.windows import tukey
from scipy.special import diric

from holofermi.arpes.calibration.statistics import (
    MEDIAN_CHI2,
    NOISE_FLOOR,
    Z_THRESHOLD,
)
from holofermi.io.tables import Floats

INTENSITY_BIN_COUNT = 12  # for the fit of the variance against the intensity
# Spatial frequencies in cycles per pixel. The power spectrum is averaged in the cells between
# these, and extrapolated to zero frequency.
CELL_EDGES = np.array([0.015, 0.035, 0.065, 0.1, 0.15, 0.22, 0.3])
MIN_CELL_POWER = 0.08  # of the power at zero frequency: weaker cells hardly constrain it
TAPER_FRACTION = 0.15  # of each axis under the Tukey window's taper, against spectral leakage
# Pixels: the size of one electron's spot on the detector. Differences at this lag retain most
# correlated noise, and cancel a misfit. A block is at least two spots wide.
SPOT_SIZE = 3
BLOCK_COUNT_RANGE = (8, 60)  # blocks along an axis
MAX_LOCAL_POWER_RATIO = 7.0  # a block's mean square over the typical one; more is a local misfit


@dataclass(frozen=True, eq=False)
class Noise:
    """A pixel of intensity I has the variance `law` · (1, I, I²), with I in units of the peak.

    This is the zero-frequency noise power: the variance per pixel of a sum over many correlated
    pixels. `block_variance` is the variance of the mean over a `block` of pixels, in units of it.
    """

    law: Floats
    block: tuple[int, int] = (1, 1)
    block_variance: float = 1.0

    def compute_variance(self, intensity: Floats) -> Floats:
        level = np.maximum(intensity, 0)
        return self.law[0] + level * (self.law[1] + level * self.law[2])

    def compute_misfit(self, model: Floats, residual: Floats) -> float:
        """Return the reduced χ² on sliding blocks of pixels, after removing the stripes."""
        valid = np.isfinite(residual)
        weight = valid / self.compute_variance(model)
        residual = np.nan_to_num(_remove_stripes(model, residual, weight, self.block))
        means = uniform_filter(residual * np.sqrt(weight), self.block, mode="constant")
        valid_fraction = uniform_filter(valid * 1.0, self.block, mode="constant")
        return float(np.sum(means**2) / (self.block_variance * valid_fraction.sum()))


def measure_noise(model: Floats, residual: Floats) -> Noise:
    """Estimate the noise from the `residual` about an approximate `model`. NaN is ignored."""
    counting_variance = Noise(_fit_variance_law(model, residual, terms=2)).compute_variance(model)
    residual = _remove_stripes(
        model, residual, np.isfinite(residual) / counting_variance, (SPOT_SIZE, SPOT_SIZE)
    )
    residual = np.where(_find_local_misfit(residual**2 / counting_variance), np.nan, residual)
    law = _fit_variance_law(model, residual)
    white = residual / np.sqrt(Noise(law).compute_variance(model))
    windows = (tukey(size + 2, TAPER_FRACTION)[1:-1] for size in white.shape)  # no zero at the ends
    taper = np.outer(*windows) * np.isfinite(white)
    power = np.abs(rfft2(taper * np.nan_to_num(white))) ** 2 / np.sum(taper**2)
    along, across = np.meshgrid(fftfreq(len(white)), rfftfreq(white.shape[1]), indexing="ij")
    terms = _build_spectrum_design(along, across)
    coefficients = _fit_spectrum(along, across, power)
    gain = np.exp(coefficients[0])

    rows, columns = (
        int(
            np.clip(
                2 * SPOT_SIZE, size // BLOCK_COUNT_RANGE[1], max(size // BLOCK_COUNT_RANGE[0], 1)
            )
        )
        for size in white.shape
    )
    fitted = np.maximum(np.abs(along), across) < CELL_EDGES[-1]
    spectrum = np.where(fitted, np.exp(np.minimum(terms @ coefficients, 50)), power)
    window = (diric(2 * np.pi * along, rows) * diric(2 * np.pi * across, columns)) ** 2
    window[:, 1:] *= 2  # the negative frequencies, which a real transform leaves out
    block_variance = np.sum(window * np.minimum(spectrum, 2 * gain)) / white.size / gain
    return Noise(law * gain + (NOISE_FLOOR**2, 0, 0), (rows, columns), float(block_variance))


def estimate_stripe_gains(
    model: Floats, residual: Floats, weight: Floats, axis: int, lag: int = 1
) -> tuple[float, Floats]:
    """Return the scatter of the gains that are constant along `axis`, and their posterior mode.

    The scatter comes from differences between gains `lag` apart, in which a smooth misfit cancels.
    """
    information = np.sum(weight * model**2, axis=axis) + 1e-300
    gains = np.sum(weight * model * residual, axis=axis) / information
    squares = (gains[lag:] - gains[:-lag]) ** 2
    noise_variance = 1 / information[lag:] + 1 / information[:-lag]
    usable = noise_variance < 1

    def compute_excess(scatter: float) -> float:
        return float(np.median((squares / (2 * scatter**2 + noise_variance))[usable])) - MEDIAN_CHI2

    has_root = usable.any() and compute_excess(0.0) > 0 > compute_excess(1.0)
    scatter = brentq(compute_excess, 0.0, 1.0, xtol=1e-5) if has_root else 0.0
    return scatter, gains * scatter**2 / (scatter**2 + 1 / information)


def _remove_stripes(
    model: Floats, residual: Floats, weight: Floats, lags: tuple[int, int]
) -> Floats:
    for axis in (0, 1):
        gains = estimate_stripe_gains(model, np.nan_to_num(residual), weight, axis, lags[1 - axis])[
            1
        ]
        residual = residual - model * np.expand_dims(gains, axis)
    return residual


def _find_local_misfit(squares: Floats) -> np.ndarray:
    """Return the mask of misfits that are narrow enough to mimic noise, as at a gap's edge."""
    power = uniform_filter(np.nan_to_num(squares), 2 * SPOT_SIZE)
    return power > MAX_LOCAL_POWER_RATIO * np.quantile(power[np.isfinite(squares)], 0.6)


def _fit_variance_law(model: Floats, residual: Floats, terms: int = 3) -> Floats:
    """Fit a, b, c ≥ 0 in variance = a + b I + c I²: dark noise, counts and a fixed pattern.

    They are fitted to mixed differences over `SPOT_SIZE` pixels. Only the first `terms` are free.
    """
    ends = (slice(SPOT_SIZE, None), slice(None, -SPOT_SIZE))
    corners = [(rows, columns) for rows in ends for columns in ends]
    a, b, c, d = (residual[corner] for corner in corners)
    squares = (a - b - c + d).ravel() ** 2 / 4
    level = np.mean([np.maximum(model[corner], 0) for corner in corners], axis=0).ravel()
    level, squares = level[np.isfinite(squares)], squares[np.isfinite(squares)]
    groups = np.minimum(
        INTENSITY_BIN_COUNT * np.sqrt(level / (level.max() + 1e-300)), INTENSITY_BIN_COUNT - 1
    ).astype(int)
    counts = np.bincount(groups)
    variance, *powers = (
        np.bincount(groups, values)[counts > 0] / counts[counts > 0]
        for values in (squares, level**0, level, level**2)
    )
    # A region without counts has zero variance, and must not get all the weight.
    floor = 3e-4 * variance.max() + 1e-16
    weight = np.sqrt(counts[counts > 0]) / (variance + floor)
    law = nnls(np.transpose(powers[:terms]) * weight[:, None], variance * weight)[0]
    return np.maximum(np.pad(law, (0, 3 - terms)), (floor, 0, 0))


def _build_spectrum_design(along: Floats, across: Floats) -> Floats:
    """Return the basis of the logarithm of the power spectrum: a Gaussian spot, and corrections."""
    return np.stack([np.ones_like(along), along**2, across**2, along**4, across**4], axis=-1)


def _fit_spectrum(along: Floats, across: Floats, power: Floats) -> Floats:
    """Fit the coefficients of `_build_spectrum_design`, down-weighting cells with a misfit."""
    size = CELL_EDGES.size - 1
    row, column = (np.digitize(np.abs(f), CELL_EDGES) - 1 for f in (along, across))
    inside = (np.minimum(row, column) >= 0) & (np.maximum(row, column) < size)
    cell = ((row * size + column) * 2 + (along > 0))[inside]
    counts = np.bincount(cell)
    terms = _build_spectrum_design(along[inside], across[inside])
    mean, *columns = (
        np.bincount(cell, values)[counts > 0] / counts[counts > 0]
        for values in (power[inside] + 1e-12, *terms.T)
    )
    design, counts = np.transpose(columns), counts[counts > 0]
    logs = np.log(mean) + 0.5 / counts  # the mean logarithm of n powers is low by 1/2n
    lowest = np.argsort(design[:, 1] + design[:, 2])[:8]
    weight = counts * (mean > MIN_CELL_POWER * np.quantile(mean[lowest], 0.25))
    best, best_cost = np.zeros(design.shape[1]), np.inf
    # White noise, then a Gaussian spot, then all terms: fewer terms extrapolate more reliably.
    for term_count in (1, 3, 5):
        robust = np.ones_like(mean)
        for _ in range(4):
            root = np.sqrt(weight * robust)
            coefficients = np.linalg.lstsq(design[:, :term_count] * root[:, None], logs * root)[0]
            squares = weight * (logs - design[:, :term_count] @ coefficients) ** 2
            robust = 1 / np.maximum(squares / Z_THRESHOLD**2, 1)
        cost = np.sum(squares * robust - Z_THRESHOLD**2 * np.log(robust))
        cost += term_count * np.log(mean.size)  # the Bayesian information criterion
        if cost < best_cost:
            best, best_cost = np.pad(coefficients, (0, design.shape[1] - term_count)), cost
    return best
