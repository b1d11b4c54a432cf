"""Statistics of one dataset's residuals, and the noise model that they imply."""

import dataclasses
import functools
from statistics import NormalDist

import numpy as np

from holofermi.fitting.measurement import OUTLIER_THRESHOLD, Measurement
from holofermi.inference.checks import SIGNIFICANCE
from holofermi.inference.descent import Solution, compute_rms

# A fit fails above this smooth relative misfit.
MAX_MISFIT = 0.05
# sigma was computed from the values if a quadratic in them gives sigma² to this relative error.
_VARIANCE_LAW_TOLERANCE = 0.02


@dataclasses.dataclass(frozen=True, eq=False)
class ResidualStatistics:
    """The residuals of dataset number `index` at a solution.

    `scatter` (root-mean-square), `mean`, `level` and `misfit` are fractions of the data's values.
    """

    solution: Solution[Measurement]
    index: int

    @property
    def dataset(self) -> Measurement:
        return self.solution.datasets[self.index]

    @functools.cached_property
    def raw(self) -> np.ndarray:
        """The residuals before whitening, with 0 at outliers."""
        if not any(self.dataset.noise_model.correlation):
            return self.solution.residuals[self.index]
        return (
            self.dataset.compute_deviations(self.solution.values) * self.dataset.noise_model.inliers
        )

    @functools.cached_property
    def degrees_of_freedom(self) -> float:
        fraction = len(self.raw) / sum(map(len, self.solution.residuals))
        return self.dataset.count_degrees_of_freedom(
            fraction * self.solution.posterior.effective_parameter_count
        )

    @property
    def chi2(self) -> float:
        """The reduced χ², without the outliers."""
        return float(self.raw @ self.raw / self.degrees_of_freedom)

    @property
    def scatter(self) -> float:
        return float(np.sqrt(self.chi2) * self.dataset.precision)

    @property
    def mean(self) -> float:
        return float(np.mean(abs(self.raw)) * self.dataset.precision)

    @property
    def level(self) -> float:
        """The relative noise that the fit assumed."""
        return float(self.solution.noise[self.index] * self.dataset.precision)

    @property
    def at_noise_floor(self) -> bool:
        """Whether the data are more precise than the dataset's `min_noise`."""
        return self.level < 1.05 * self.dataset.min_noise

    @functools.cached_property
    def correlation(self) -> tuple[float, ...]:
        return (
            self.dataset.noise_model.neighbours.estimate_correlation(self.raw)
            * self.dataset.correlated
        )

    @functools.cached_property
    def misfit(self) -> float:
        """The size of the smooth pattern in the residuals; 0 if they are noise or round-off."""
        dataset, neighbours = self.dataset, self.dataset.noise_model.neighbours
        within_sigma = dataset.sigma is not None and self.chi2 < 0.25
        if within_sigma or compute_rms(self.raw) * dataset.precision < dataset.family.misfit_floor:
            return 0.0
        whitened, cdf = neighbours.whiten(self.raw, self.correlation), NormalDist().cdf
        # The score is the largest of ten, which multiplies its p-value by that.
        if 10 * cdf(-neighbours.compute_run_score(whitened)) > cdf(-SIGNIFICANCE):
            return 0.0
        smooth_rms = max(neighbours.estimate_smooth_rms(self.raw), compute_rms(self.raw) / 10)
        return smooth_rms * dataset.precision

    @property
    def noiseless(self) -> bool:
        """Whether the residuals are round-off or mostly misfit, as those of computed data are."""
        return self.mean < self.dataset.family.misfit_floor or self.misfit > self.mean / 2

    @property
    def systematic(self) -> float:
        """The noise level at which a misfit is one standard deviation; 0 if there is only noise.

        A misfit does not average out over the points: all of it may lie along any one direction.
        The residual of exact data is some solver's error, and is treated in the same way.
        """
        size = self.misfit or self.scatter * (self.scatter < self.dataset.family.misfit_floor)
        return size / self.dataset.precision * len(self.raw) ** 0.5

    def reweight_dataset(self) -> Measurement:
        """Return the dataset with the noise model of these residuals (feasible least squares)."""
        dataset, inliers = self.dataset, self._find_inliers()
        if self.noiseless:
            return dataset.with_noise_model(inliers=inliers, inliers_final=True)
        scale = self._estimate_error_bars()
        raw = self.raw * dataset.noise_model.scale / scale
        correlation = dataset.noise_model.neighbours.estimate_correlation(raw) * dataset.correlated
        return dataset.with_noise_model(
            inliers=inliers, scale=scale, correlation=correlation, inliers_final=True
        )

    def _find_inliers(self) -> np.ndarray:
        """Return the mask of inliers, by the test of studentised deleted residuals.

        The test restores a point that the others predict poorly, such as one on a sharp peak.
        """
        dataset, solution, noise_model = self.dataset, self.solution, self.dataset.noise_model
        if noise_model.inliers.all():
            return noise_model.inliers
        theta_root, excluded = solution.posterior.compute_theta_root(), ~noise_model.inliers
        deviations, blocks = dataset.linearise_deviations(solution.values)
        rows = np.vstack([theta_root[solution.space.slices[name]] for name in blocks])
        prediction_root = np.hstack([block[excluded] for block in blocks.values()]) @ rows
        error = np.hypot(solution.noise[self.index], np.linalg.norm(prediction_root, axis=1))
        inliers = noise_model.inliers.copy()
        inliers[excluded] = abs(deviations[excluded]) < OUTLIER_THRESHOLD * error
        return inliers

    def _estimate_error_bars(self) -> np.ndarray:
        """Return error bars computed from the model. Those from noisy data would bias the fit.

        Without `sigma`, they are a power of the model: 1, unless the residuals exclude that.
        """
        value, sigma, scale = self.dataset.value, self.dataset.sigma, self.dataset.noise_model.scale
        model = self.dataset.predict_data(self.solution.values)
        if len(value) < 10 or not np.ptp(model) > 0 or (sigma is None and model.min() <= 0):
            return scale
        if sigma is None:
            size = np.log(abs(model - value) + np.spacing(model))
            line, covariance = np.polyfit(np.log(model), size, 1, cov=True)
            is_significant = abs(line[0] - 1) > SIGNIFICANCE * np.sqrt(covariance[0, 0])
            return model ** (np.clip(line[0], 0.0, 1.0) if is_significant else 1.0)
        # If sigma² is a quadratic in the value, as for √N, it is evaluated at the model instead.
        # The smallest sigma may be a floor, as for no counts, and is left out of that fit.
        above_floor = (sigma > sigma.min()) & (value > 0)
        terms = np.vander(value[above_floor], 3) / sigma[above_floor, None] ** 2
        coefficients = np.linalg.lstsq(terms, np.ones(len(terms)))[0]
        if (
            len(terms) < len(value) / 4
            or abs(terms @ coefficients - 1).max() > _VARIANCE_LAW_TOLERANCE
        ):
            return scale
        variance = np.maximum(np.polyval(coefficients, np.maximum(model, 0)), sigma.min() ** 2)
        # A point with the value 0 and a huge sigma was masked by the user, and keeps that sigma.
        return np.where(above_floor | (sigma == sigma.min()), np.sqrt(variance), sigma)
