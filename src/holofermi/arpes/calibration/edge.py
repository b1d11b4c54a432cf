"""The Fermi edge of an energy distribution curve (EDC).

The width of an edge is the standard deviation of its derivative, -dI/dE.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.optimize import OptimizeResult, least_squares
from scipy.special import expit

from holofermi.arpes.calibration.statistics import LOCAL_SAMPLE_SIZE, MEDIAN_CHI2, Z_THRESHOLD
from holofermi.io.tables import Floats
from holofermi.spectra.units import BOLTZMANN, FWHM, Numeric

# The baseline above an edge is at most this fraction of the intensity below it, or else is flat to
# the second fraction of the step height, as on a large dark level.
MAX_RELATIVE_BASELINE = 0.75
MAX_BASELINE_VARIATION = 0.1
# A step is a hot stripe if the EDC returns to the baseline within this many eV below it, with the
# tolerance as a fraction of the step height.
MAX_STRIPE_WIDTH = 0.06
BASELINE_TOLERANCE = 0.03
MIN_STEP_HEIGHT = 0.002  # of the EDC's range, for a baseline whose noise is measured as 0
WEAK_STEP_HEIGHT = 0.1  # of the EDC's range: a lower step must pass a further test against noise
MIN_SIGNIFICANCE = 8.0  # of a step, over the smoothed noise; at 6, sparse counts give false edges
FIT_DEPTH = 6.0  # widths below the edge that are fitted; above it, 1.5 times as many
MAX_POINT_COUNT = 90  # in that range; finer pixels are averaged
MIN_PEAK_CHI2_RATIO = 4.0  # a fit with a peak sets the level only if it divides χ² by this
PEAK_ERROR_FRACTION = 0.2  # of the level's shift due to a fitted peak, added to its error
SYSTEMATIC_ERROR = 0.1  # widths: the level's shift due to structure too weak to detect in the EDC
LOGISTIC_SCALE = np.pi / np.sqrt(3)  # the width of the step 1 / (1 + e^x)
_GRID = np.linspace(-2.5 * FIT_DEPTH, 2.5 * FIT_DEPTH, 401)  # of the convolution, in widths
# In widths: the level, the resolution's σ, and a peak's energy and half width.
_BOUNDS = np.array([(-3, FIT_DEPTH), (0.06, 3), (-2 * FIT_DEPTH, 0.5), (0.2, 2 * FIT_DEPTH)])


@dataclass(frozen=True, eq=False)
class Edge:
    """The Fermi level, its error and the resolution (FWHM) in eV, with the fitted curve.

    `level_err` includes the shift that a peak near the edge may cause; `has_peak` is true if this
    shift is significant.
    """

    level: float
    level_err: float
    resolution: float
    has_peak: bool
    energy: Floats
    intensity: Floats
    model: Floats


@dataclass(frozen=True, eq=False)
class EdgeModel:
    """(A line × the Fermi function) ⊗ a Gaussian, plus a constant, for an EDC near its edge.

    The parameters are in units of the estimated `width`, with energies from the estimated `centre`.
    """

    energy: Floats
    intensity: Floats
    centre: float
    width: float

    @classmethod
    def from_edc(
        cls, energy: Floats, intensity: Floats, centre: float, width: float
    ) -> EdgeModel | None:
        """Crop and bin the EDC around the edge; return None if too few points remain."""
        x = (energy - centre) / width
        indices = np.flatnonzero((x >= -FIT_DEPTH) & (x <= 1.5 * FIT_DEPTH))
        if indices.size < 8:
            return None
        bin_size = -(-indices.size // MAX_POINT_COUNT)
        bins = indices[indices.size % bin_size :].reshape(-1, bin_size)
        return cls(energy[bins].mean(axis=1), intensity[bins].mean(axis=1), centre, width)

    @cached_property
    def weights(self) -> Floats:
        """The inverse counting error of each point, up to a common factor."""
        peak = self.intensity.max()
        return 1 / (peak * np.sqrt(np.maximum(gaussian_filter1d(self.intensity / peak, 1.0), 0.05)))

    @cached_property
    def _squared_distances(self) -> Floats:
        """From each point to each of the `_GRID`."""
        return ((self.energy[:, None] - self.centre) / self.width - _GRID) ** 2

    def _compute_states(self, parameters: Floats, temperature: float) -> Floats:
        """Return a constant, a slope and any peak, times the Fermi function: (sets, grid, states).

        `parameters` has a row for each set.
        """
        level, _, *peak = parameters.T[..., None]
        k_B_T = np.hypot(BOLTZMANN * temperature / self.width, 0.04)  # resolved by the grid
        occupation = expit((level - _GRID) / k_B_T)
        peaks = [occupation / (1 + ((_GRID - level - peak[0]) / peak[1]) ** 2)] if peak else []
        return np.stack([occupation, occupation * _GRID, *peaks], axis=2)

    def linearise(self, parameters: Floats, temperature: float) -> tuple[Floats, Floats]:
        """Return the weighted residuals at the best linear coefficients, and their Jacobian.

        The `parameters` are those of `_BOUNDS`. The last two are optional, and add a Lorentzian
        peak to the line. The coefficients are projected out (Golub and Pereyra 1973).
        """
        sigma, step, weights = parameters[1], 1e-7, self.weights
        kernel = np.exp(np.maximum(self._squared_distances / (-2 * sigma**2), -100))
        kernel /= kernel.sum(axis=1, keepdims=True)
        shifts = step * np.eye(parameters.size + 1, parameters.size, -1)
        states = self._compute_states(parameters + shifts, temperature)
        columns = kernel @ states
        changes = (columns[1:] - columns[0]) / step
        moments = kernel * self._squared_distances
        changes[1] = (moments @ states[0] - moments.sum(axis=1)[:, None] * columns[0]) / sigma**3
        changes *= weights[:, None]
        # The last column is the baseline, which no parameter changes.
        design = np.column_stack([columns[0] * weights[:, None], weights])
        inverse, target = np.linalg.pinv(design), self.intensity * weights
        coefficients = inverse @ target
        residuals, direct = design @ coefficients - target, (changes @ coefficients[:-1]).T
        refit = design @ (inverse @ direct) + (residuals @ changes @ inverse[:-1]).T
        return residuals, direct - refit

    def fit_parameters(self, temperature: float, *initial: float) -> OptimizeResult:
        linearise = lru_cache(1)(lambda *values: self.linearise(np.array(values), temperature))
        return least_squares(
            lambda parameters: linearise(*parameters)[0],
            initial,
            lambda parameters: linearise(*parameters)[1],
            bounds=_BOUNDS[: len(initial)].T,
            max_nfev=30,
            ftol=1e-4,
        )

    def is_valid_fit(self, fit: OptimizeResult) -> bool:
        """Return whether the level and the resolution are in bounds, and the EDC spans the edge."""
        is_truncated = self.energy[-1] < self.centre + self.width * (fit.x[0] + 1)
        return not (fit.active_mask[0] or fit.active_mask[1] > 0 or is_truncated)


def compute_occupation(energy: Numeric, temperature: float) -> Numeric:
    """Return the Fermi function at `energy`, in eV from the Fermi level."""
    return expit(-energy / (BOLTZMANN * temperature))


def interpolate_missing(energy: Floats, image: Floats) -> Floats:
    """Return the (energy, column) image with NaN interpolated in each column that has a value."""
    image = image.copy()
    for column in np.flatnonzero(np.isnan(image).any(axis=0)):
        if (valid := ~np.isnan(image[:, column])).any():
            image[:, column] = np.interp(energy, energy[valid], image[valid, column])
    return image


def compute_mean_edc(energy: Floats, image: Floats) -> Floats:
    return np.nan_to_num(interpolate_missing(energy, image)).mean(axis=1)


def locate_edge(
    energy: Floats, intensity: Floats, temperature: float = 0.0
) -> tuple[float, float] | None:
    """Estimate the energy and width of the downward step at the highest energy, or return None."""
    pixel_size = np.ptp(energy) / (energy.size - 1)
    blur = max(1.5, max(BOLTZMANN * temperature, 0.003) / pixel_size)  # in pixels
    smooth = gaussian_filter1d(intensity, blur, mode="nearest")
    # The local noise of the smoothed curve, from second differences.
    squares = median_filter(np.pad(np.diff(intensity, 2) ** 2 / 6, 1, "edge"), LOCAL_SAMPLE_SIZE)
    noise = np.sqrt(squares / MEDIAN_CHI2 / (blur * np.sqrt(np.pi)))
    min_height = np.maximum(MIN_STEP_HEIGHT * np.ptp(smooth), MIN_SIGNIFICANCE * noise)
    descent = -np.gradient(smooth)
    is_maximum = (descent[1:-1] >= descent[:-2]) & (descent[1:-1] > np.maximum(descent[2:], 0))
    # The rows from `stop` on contain a hot stripe, which may extend to the end of the axis.
    minimum_index = int(np.argmin(smooth))
    stripe_threshold = smooth[minimum_index] + min_height.max()
    has_stripe = min(smooth[-1], smooth[: minimum_index + 1].mean()) > stripe_threshold
    stop = minimum_index + 1 if has_stripe else descent.size
    for index in np.flatnonzero(is_maximum)[::-1] + 1:
        if index >= stop - 1:
            continue
        # `low` and `high` bound the full width at half maximum of the descent.
        shallow = np.flatnonzero(descent < descent[index] / 2)
        low = shallow[shallow < index].max(initial=0)
        high = shallow[shallow > index].min(initial=descent.size - 1)
        occupied = smooth[max(2 * low - index, 0)]
        baseline = smooth[min(2 * high - index, stop - 1) : stop]
        height = occupied - baseline.max()
        is_steepest = descent[index] >= descent[low : high + 1].max()
        is_flat = baseline.size > high - low and np.ptp(baseline) < MAX_BASELINE_VARIATION * height
        has_baseline = is_flat or baseline.max() < MAX_RELATIVE_BASELINE * occupied
        if not (is_steepest and height > min_height[low] and has_baseline):
            continue
        # A weak step may be noise in the unoccupied states, unless the EDC stays high below it.
        is_weak = height < WEAK_STEP_HEIGHT * np.ptp(smooth)
        if is_weak and smooth[:low].min(initial=occupied) < occupied - height / 2:
            continue
        in_range = (energy > energy[index] - MAX_STRIPE_WIDTH) & (energy < energy[index])
        at_baseline = in_range & (smooth < np.median(baseline) + BASELINE_TOLERANCE * height)
        if at_baseline.any():  # a hot stripe
            stop = int(np.argmin(np.where(at_baseline, smooth, np.inf))) + 1
            continue
        variance = ((high - low) / FWHM) ** 2 - blur**2
        return float(energy[index]), float(pixel_size * np.sqrt(max(variance, 1.0)))
    return None


def fit_edge(energy: Floats, intensity: Floats, temperature: float) -> Edge | None:
    """Fit `EdgeModel` to a sample's EDC; return None if it has no edge.

    A peak near the edge shifts it, so the fit is repeated with a Lorentzian. That fit sets the
    level if the peak is significant, and increases the error if it is only possible.
    """
    estimate = locate_edge(energy, intensity, temperature)
    if estimate is None or (model := EdgeModel.from_edc(energy, intensity, *estimate)) is None:
        return None
    best, peak_shift = model.fit_parameters(temperature, 0.0, 0.7), 0.0
    if model.energy.size >= 14:
        # The steepest descent may be the peak's flank, with the edge well above it.
        starts = ((0.5, -1.5), (0.5, -4.0), (2.0, -3.0))
        fits = [model.fit_parameters(temperature, level, 0.5, peak, 1.2) for level, peak in starts]
        peak_fit = min(fits, key=lambda fit: fit.cost)
        delta_chi2 = 2 * (best.cost - peak_fit.cost) / estimate_noise_variance(peak_fit)
        # The Bayesian information criterion, for the peak's height, energy and width.
        if delta_chi2 > 3 * np.log(model.energy.size):
            peak_shift = peak_fit.x[0] - best.x[0]
            is_significant = MIN_PEAK_CHI2_RATIO * peak_fit.cost < best.cost
            if is_significant and compute_variances(peak_fit)[0] < 1:
                best = peak_fit
    if not model.is_valid_fit(best):
        return None
    # Even where the peak was fitted, its Lorentzian shape is an assumption.
    peak_error = abs(peak_shift) * (PEAK_ERROR_FRACTION if best.x.size > 2 else 1.0)
    level_variance = compute_variances(best)[0] + peak_error**2 + SYSTEMATIC_ERROR**2
    return Edge(
        float(model.centre + model.width * best.x[0]),
        float(model.width * np.sqrt(level_variance)),
        float(FWHM * model.width * best.x[1]),
        bool(abs(peak_shift) > Z_THRESHOLD * SYSTEMATIC_ERROR),
        model.energy,
        model.intensity,
        model.intensity + best.fun / model.weights,
    )


def compute_edge_width(resolution: Numeric, temperature: Numeric) -> Numeric:
    """Return the width of an edge in eV, for a `resolution` (FWHM) in eV."""
    return np.hypot(resolution / FWHM, LOGISTIC_SCALE * BOLTZMANN * temperature)


def compute_variances(fit: OptimizeResult) -> Floats:
    """Return the statistical variance of each parameter of `EdgeModel.fit_parameters`."""
    return np.diag(np.linalg.pinv(fit.jac.T @ fit.jac)) * estimate_noise_variance(fit)


def estimate_noise_variance(fit: OptimizeResult) -> float:
    """Return one residual's variance, times (1 + ρ)/(1 - ρ) for their lag-1 autocorrelation ρ."""
    square_sum = 2 * fit.cost + 1e-300
    rho = np.clip(fit.fun[1:] @ fit.fun[:-1] / square_sum, 0, 0.9)
    return float(square_sum / (fit.fun.size - fit.x.size - 3) * (1 + rho) / (1 - rho))
