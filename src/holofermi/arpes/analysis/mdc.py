"""Momentum distribution curves: a Lorentzian (Eq. 17) on a line, fitted at every energy at once."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.ndimage import median_filter, uniform_filter

from holofermi.arpes.calibration.binning import bin_band
from holofermi.arpes.calibration.cut import Band, Calibration
from holofermi.arpes.calibration.edge import compute_occupation
from holofermi.arpes.calibration.statistics import MEDIAN_CHI2, Z_THRESHOLD
from holofermi.arpes.io.axes import MIN_PIXELS
from holofermi.errors import InputError
from holofermi.io.tables import Floats
from holofermi.spectra.units import FWHM
from holofermi.terms.grid import VELOCITY_DEPTH

MAX_MDC_COUNT = 300  # finer rows are averaged: they add noise to each fit, and no information
MAX_ITERATION_COUNT = 40  # of Levenberg-Marquardt
STEP_TOLERANCE = 1e-5  # of the width; far below any standard error
MAX_WIDTH_ERROR = 0.2  # rows are averaged until the widths near E_F have this relative error
# The resolution makes a peak's core broader than its wings imply. A width fitted with all of the
# core missing, as after saturation, has this relative error.
MISSING_CORE_ERROR = 0.15
MAX_VELOCITY_ERROR = 0.06  # v_F's window grows at least until v_F has this relative error
MAX_CHI2 = 2.0  # it then grows until the reduced χ² exceeds this, as it does at a kink,
MIN_VELOCITY_ENERGY = -0.12  # or until it passes this energy in eV


@dataclass(frozen=True, eq=False)
class Mdcs:
    """A fit for each row of `band`, in 1/Å, with the resolution left in; NaN if it has no peak."""

    band: Band
    k_peak: Floats
    k_peak_err: Floats
    fwhm: Floats
    fwhm_err: Floats
    model: Floats

    @property
    def energy(self) -> Floats:
        return self.band.energy

    def interpolate_smoothed(self, values: Floats, energy: Floats) -> Floats:
        """Interpolate `k_peak` or `fwhm` to `energy`, after median and mean filtering."""
        valid = ~np.isnan(values)
        size = 2 * (np.count_nonzero(valid) // 30) + 1
        padded = np.pad(values[valid], 2 * size, mode="reflect", reflect_type="odd")
        smooth = uniform_filter(median_filter(padded, size), size)[2 * size : -2 * size]
        return np.interp(energy, self.energy[valid], smooth)


@dataclass(frozen=True)
class Dispersion:
    """k_F in 1/Å and v_F = dE/d|k| in eV Å, from the peaks over the energies of `window`."""

    k_fermi: float
    k_fermi_err: float
    v_fermi: float
    v_fermi_err: float
    window: tuple[float, float]


def fit_mdcs(band: Band) -> Mdcs:
    """Fit each MDC by unweighted least squares, with errors for correlated counting noise."""
    band, _ = bin_band(band, -(-band.energy.size // MAX_MDC_COUNT), 1)
    valid = ~np.isnan(band.intensity)
    k = band.k()
    scale = np.abs(band.intensity[valid]).max(initial=0) or 1.0
    middle, half = (k[:, -1:] + k[:, :1]) / 2, (k[:, -1:] - k[:, :1]) / 2
    x, y = (k[0] - middle[0]) / half[0], np.where(valid, band.intensity / scale, 0)

    p = _fit_lorentzians(_guess_parameters(x, y, valid), x, y, valid)
    model, jacobian = _evaluate_lorentzian(p, x)
    errors = _compute_standard_errors(model, jacobian * valid[:, None], y, valid)
    width = np.abs(p[:, 1])
    is_core = np.abs(x - p[:, :1]) <= width[:, None]
    missing_fraction = (is_core & ~valid).sum(axis=1) / np.maximum(is_core.sum(axis=1), 1)
    width_error = np.hypot(errors[:, 1], MISSING_CORE_ERROR * missing_fraction * width)
    has_peak = (
        (p[:, 2] > Z_THRESHOLD * errors[:, 2])
        & (width > Z_THRESHOLD * errors[:, 1])
        & (np.abs(p[:, 0]) < 1)
        & (width < 1)
        & (width > 0.25 * np.median(np.diff(x)))
        & (valid.sum(axis=1) >= 10)
    )
    unit = np.where(has_peak, half[:, 0], np.nan)
    return Mdcs(
        band,
        middle[:, 0] + unit * p[:, 0],
        unit * errors[:, 0],
        2 * unit * width,
        2 * unit * width_error,
        np.where(has_peak[:, None], model * scale, np.nan),
    )


def find_band(band: Band, source: str) -> Mdcs:
    """Run `fit_mdcs`, averaging more rows until the counts suffice to show a peak."""
    attempts = []
    for rows in (1, 2, 4, 8, 16, 32, 64):
        if band.energy.size < rows * MIN_PIXELS:
            break
        attempts.append(fit_mdcs(bin_band(band, rows, 1)[0]))
        # Test only the eighth nearest E_F, since a band may end above the window's lower limit.
        errors = (attempts[-1].fwhm_err / attempts[-1].fwhm)[::-1]
        errors = errors[: max(errors.size // 8, MIN_PIXELS)]
        if np.isfinite(errors).mean() > 0.9 and np.nanmedian(errors) < MAX_WIDTH_ERROR:
            return attempts[-1]
    candidates = [mdcs for mdcs in attempts if np.isfinite(mdcs.fwhm).sum() >= MIN_PIXELS]
    if not candidates:
        raise InputError(
            f"{source}: no band was found between |k| = {band.slit[0]:.3f} and {band.slit[-1]:.3f}"
            " 1/Å. Choose `k_range` and `energy_range` around one band; holofermi inspect draws it."
        )
    return max(candidates, key=lambda mdcs: round(np.isfinite(mdcs.fwhm).mean(), 1))


def build_mdc_table(mdcs: Mdcs, branch: int) -> xr.Dataset:
    """Return the fits that found a peak, with `k_peak` on the `branch` that was measured."""
    columns = {
        "k_peak": branch * mdcs.k_peak,
        "k_peak_err": mdcs.k_peak_err,
        "fwhm": mdcs.fwhm,
        "fwhm_err": mdcs.fwhm_err,
    }
    variables = {name: ("energy", values, {"units": "1/Å"}) for name, values in columns.items()}
    energy = ("energy", mdcs.energy, {"units": "eV"})
    return xr.Dataset(variables, {"energy": energy}).dropna("energy")


def fit_fermi_crossing(calibration: Calibration, sign: int) -> Dispersion:
    """Fit k_F and v_F on one side of Γ, from the MDCs up to E_F.

    Within the edge, an MDC is made of the occupied states that the resolution reaches. It is
    placed at their mean energy, which undoes the upturn of the peaks there.
    """
    mdcs = find_band(calibration.select_side(sign, max_energy=0.0), calibration.source)
    offsets = np.linspace(-5, 5, 201)  # in standard deviations of the resolution
    energy = mdcs.energy[:, None] + offsets * calibration.energy_resolution / FWHM
    weights = (
        np.exp(-(offsets**2) / 2) * compute_occupation(energy, calibration.temperature) + 1e-300
    )
    # Near and below a band's bottom, the peak merges with its mirror image about Γ. It is left
    # out, unless fewer than the three peaks that a line with errors needs would remain.
    is_resolved = abs(mdcs.k_peak) > mdcs.fwhm / 2
    k_peak = np.where(is_resolved | (is_resolved.sum() < 3), mdcs.k_peak, np.nan)
    return fit_dispersion(np.average(energy, 1, weights), k_peak, mdcs.k_peak_err)


def fit_dispersion(energy: Floats, k_peak: Floats, k_peak_err: Floats) -> Dispersion:
    """Fit k_F and v_F to the peaks nearest E_F, and to as many deeper ones as are consistent.

    Either k or k² is linear in the energy, whichever fits better. The second is a
    parabola about Γ, and gives a shallow band its tangent at E_F.
    """
    valid = np.isfinite(k_peak) & np.isfinite(k_peak_err)
    energy, k_peak, k_peak_err = (values[valid][::-1] for values in (energy, k_peak, k_peak_err))
    weight = 1 / np.maximum(k_peak_err, np.median(k_peak_err) / 2)
    # The noise of the weighted peaks, from second differences, in which the band's shape cancels.
    second_differences = (np.diff(k_peak, 2) * weight[1:-1])[
        : max(np.sum(energy > MIN_VELOCITY_ENERGY), MIN_PIXELS)
    ]
    noise = np.median(second_differences**2) / (6 * MEDIAN_CHI2)
    size, best = max(int(np.sum(energy >= energy[0] - VELOCITY_DEPTH)), MIN_PIXELS), None
    while True:
        fits = (_fit_line(energy[:size], k_peak[:size], weight[:size], power) for power in (1, 2))
        chi2, line = min(fits, key=lambda fit: fit[0])
        is_curved = chi2 > MAX_CHI2 * noise * (size - 2) or line.window[0] < MIN_VELOCITY_ENERGY
        if best and is_curved and best.v_fermi_err < MAX_VELOCITY_ERROR * abs(best.v_fermi):
            return best
        if size >= energy.size:
            return line
        size, best = size + size // 2, line


def _fit_line(energy: Floats, k: Floats, weight: Floats, power: int) -> tuple[float, Dispersion]:
    """Fit k^power = k_F^power + slope E. Returns χ², and errors that follow from the scatter."""
    weight = weight / (power * k ** (power - 1))
    (slope, at_zero), covariance = np.polyfit(energy, k**power, 1, w=weight, cov="unscaled")
    chi2 = np.sum((weight * (slope * energy + at_zero - k**power)) ** 2)
    # A few peaks do not measure their scatter, so it can only raise their own errors.
    covariance *= max(chi2 / (len(k) - 2), len(k) < MIN_PIXELS)
    k_fermi = at_zero if power == 1 else np.sqrt(max(at_zero, 1e-6))
    per_k = power * k_fermi ** (power - 1)
    slope_err, k_fermi_err = np.sqrt(np.diag(covariance)) / per_k
    slope = np.copysign(max(abs(slope / per_k), 1e-3), slope)  # keeps v_F finite
    numbers = (k_fermi, k_fermi_err, 1 / slope, slope_err / slope**2)
    k_fermi, k_fermi_err, v_fermi, v_fermi_err = map(float, numbers)
    window = float(energy[-1]), float(energy[0])
    return float(chi2), Dispersion(k_fermi, k_fermi_err, v_fermi, v_fermi_err, window)


def _evaluate_lorentzian(p: Floats, x: Floats) -> tuple[Floats, Floats]:
    """Return curves and Jacobians for rows of (centre, half width, height, offset, slope)."""
    centre, width, height, offset, slope = p.T[..., None]
    u = (x - centre) / width
    jacobian = np.empty((len(p), 5, x.size))
    jacobian[:, 2] = peak = 1 / (1 + u * u)
    jacobian[:, 0] = 2 * height / width * u * peak * peak
    jacobian[:, 1] = jacobian[:, 0] * u
    jacobian[:, 3], jacobian[:, 4] = 1, x
    return height * peak + offset + slope * x, jacobian


def _guess_parameters(x: Floats, y: Floats, valid: np.ndarray) -> Floats:
    size = (max(1, len(y) // 40) | 1, max(1, x.size // 50) | 1)
    smooth = uniform_filter(y, size) / np.maximum(uniform_filter(valid * 1.0, size), 1e-9)
    ends = max(2, x.size // 12)
    left, right = smooth[:, :ends].mean(axis=1), smooth[:, -ends:].mean(axis=1)
    offset, slope = (left + right) / 2, (right - left) / 2
    excess = smooth - offset[:, None] - slope[:, None] * x
    height = excess.max(axis=1)
    width = np.maximum((excess > height[:, None] / 2).mean(axis=1), 1 / x.size)
    return np.column_stack([x[excess.argmax(axis=1)], width, height, offset, slope])


def _fit_lorentzians(p: Floats, x: Floats, y: Floats, valid: np.ndarray) -> Floats:
    """Run Levenberg-Marquardt on all rows at once, each with its own damping."""

    def linearise_cost(p: Floats, rows: np.ndarray) -> tuple[Floats, Floats, Floats]:
        model, jacobian = _evaluate_lorentzian(p, x)
        residual = y[rows] - model
        if not complete:
            residual, jacobian = residual * valid[rows], jacobian * valid[rows, None]
        cost = np.einsum("ij,ij->i", residual, residual)
        return cost, jacobian @ residual[..., None], jacobian @ jacobian.transpose(0, 2, 1)

    complete, rows = valid.all(), np.arange(len(p))
    cost, gradient, hessian = linearise_cost(p, rows)
    damping = np.full(len(p), 1e-3)
    for _ in range(MAX_ITERATION_COUNT):
        damped = hessian[rows] * (1 + damping[rows, None, None] * np.eye(5)) + 1e-12 * np.eye(5)
        step = np.linalg.solve(damped, gradient[rows])[..., 0]
        unconverged = np.abs(step[:, :2]).max(axis=1) > STEP_TOLERANCE * np.abs(p[rows, 1])
        rows, trial = rows[unconverged], (p[rows] + step)[unconverged]
        if not rows.size:
            break
        trial[:, 1] = np.clip(np.abs(trial[:, 1]), 1e-6, 10)
        new = linearise_cost(trial, rows)
        improved = new[0] <= cost[rows]
        for old, value in zip((p, cost, gradient, hessian), (trial, *new), strict=True):
            old[rows[improved]] = value[improved]
        factor: Floats = np.where(improved, 0.1, 10)
        damping[rows] = (damping[rows] * factor).clip(min=1e-9)
    return p


def _compute_standard_errors(
    model: Floats, jacobian: Floats, y: Floats, valid: np.ndarray
) -> Floats:
    """Return sandwich errors for correlated noise whose variance is proportional to the model."""
    variance = np.maximum(model, 0.02 * np.abs(model).max(axis=1, keepdims=True) + 1e-12)
    scatter = (y - model) * valid / np.sqrt(variance)
    gain = (scatter**2).sum(axis=1) / np.maximum(valid.sum(axis=1) - 5, 1)
    # Differences between rows cancel a misfit of the line shape, and keep the noise's correlation.
    noise, correlation_length = np.diff(scatter, axis=0), 1.0
    for lag in range(1, y.shape[1] // 8):
        correlation = np.vdot(noise[:, lag:], noise[:, :-lag]) / (np.vdot(noise, noise) + 1e-300)
        if correlation < 0.02:
            break
        correlation_length += 2 * correlation
    transposed = jacobian.transpose(0, 2, 1)
    hessian = jacobian @ transposed
    inverse = np.linalg.inv(hessian * (1 + 1e-10 * np.eye(5)) + 1e-12 * np.eye(5))
    covariance = inverse @ ((jacobian * variance[:, None]) @ transposed) @ inverse
    return np.sqrt(
        np.abs(np.einsum("ijj->ij", covariance)) * (gain * correlation_length)[:, None] + 1e-20
    )
