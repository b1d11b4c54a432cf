"""Levenberg-Marquardt, with the noise levels and the hyperparameters set by the evidence."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from holofermi.errors import ComputationError, InputError
from holofermi.inference.dataset import Dataset, join_spaces
from holofermi.inference.linear import GaussianPosterior, LinearProblem
from holofermi.inference.space import ParameterSpace, Values

ProgressCallback = Callable[[str], None]
# The errors that a dataset raises where its model cannot be computed.
EVALUATION_ERRORS = (InputError, ComputationError, FloatingPointError)

# Geodesic acceleration takes the residuals' second difference over this fraction of a step.
_PROBE_FRACTION = 0.3
# A step is retried with more damping at most this many times.
_MAX_STEP_ATTEMPTS = 10
# After a successful step the damping is multiplied by at least this factor.
_MIN_DAMPING_FACTOR = 0.1
# Noise annealing: the assumed noise is at most this factor below the current residuals, so that no
# step relies on the linearisation beyond its accuracy.
_MAX_ANNEALING_RATIO = 30.0
# Newton steps of the hyperparameters on one linearisation.
_MAX_HYPER_STEPS = 4
# A descent has converged once an undamped step predicts a smaller decrease of χ² than this, which
# is a third of a standard deviation.
CHI2_TOLERANCE = 0.1


@dataclasses.dataclass(frozen=True, eq=False)
class Solution[D: Dataset]:
    """A mode of the posterior, the Gaussian that approximates it, and the adapted datasets."""

    datasets: tuple[D, ...]
    posterior: GaussianPosterior
    hyper_vector: np.ndarray
    converged: bool
    rms_history: tuple[float, ...]  # the root-mean-square residual at each step

    @property
    def space(self) -> ParameterSpace:
        return self.posterior.linear.space

    @property
    def theta(self) -> np.ndarray:
        return self.posterior.linear.theta

    @functools.cached_property
    def values(self) -> Values:
        return self.space.unpack(self.theta)

    @property
    def hyper(self) -> dict[str, np.ndarray]:
        return self.space.unpack_hyper(self.hyper_vector)

    @property
    def residuals(self) -> list[np.ndarray]:
        """The residuals of each dataset."""
        return self.posterior.linear.residuals

    @property
    def noise(self) -> np.ndarray:
        """The factor on each dataset's error bars."""
        return self.posterior.weighted.noise

    @property
    def errors(self) -> Values:
        """Each parameter's standard deviation at the best hyperparameters, ignoring the bounds."""
        return self.space.unpack(np.linalg.norm(self.posterior.compute_theta_root(), axis=1))

    @property
    def at_hyper_bound(self) -> bool:
        """Whether any hyperparameter is at its upper bound."""
        return bool(np.any(self.hyper_vector >= self.space.prior.hyper_upper))

    @functools.cached_property
    def log_evidence(self) -> float:
        """ln p(data), with the hyperparameters also integrated out by Laplace's method."""
        hyper = self.hyper_vector
        curvature = self.posterior.compute_hyper_derivatives(hyper)[1]
        penalty = hyper @ hyper + np.linalg.slogdet(curvature)[1]
        return float(self.posterior.log_evidence - penalty / 2)


def compute_rms(residuals: np.ndarray) -> float:
    return float(np.sqrt(residuals @ residuals / len(residuals)))


def _take_step(
    datasets: Sequence[Dataset], undamped: GaussianPosterior, damping: float
) -> tuple[np.ndarray | None, float]:
    """Return a θ of lower cost, or None if there is none, and the damping for the next step.

    The step includes geodesic acceleration (Transtrum and Sethna).
    """
    linear = undamped.linear
    cost = undamped.compute_cost(linear.residuals)

    def compute_residuals(theta: np.ndarray) -> list[np.ndarray]:
        values = linear.space.unpack(theta)
        return [dataset.compute_residuals(values) for dataset in datasets]

    def accelerate_step(damped: GaussianPosterior) -> list[np.ndarray]:
        """Return the accelerated step in a list, which is empty if acceleration dominates."""
        step, shift = damped.step, damped.widths * damped.step
        probes = compute_residuals(damped.apply_step(_PROBE_FRACTION * step))
        curvature = [
            ((probe - part.residuals) / _PROBE_FRACTION - part.apply_jacobian(shift))
            / _PROBE_FRACTION
            for part, probe in zip(linear.parts, probes, strict=True)
        ]
        acceleration = damped.solve(undamped.weighted.reduce(curvature), 0 * step)
        if np.isfinite(acceleration).all() and linear.space.prior.has_bounds.any():
            acceleration = damped.project_step(damped.unbounded_step + acceleration) - step
        return [step + acceleration] if acceleration @ acceleration < step @ step else []

    for attempt in range(_MAX_STEP_ATTEMPTS):
        damped = dataclasses.replace(undamped, damping=damping) if damping else undamped
        step, predicted_gain = damped.step, cost - damped.min_cost
        with np.errstate(all="ignore"):
            # Near round-off the second difference is noise, so the plain step is tried as well.
            for trial in (*accelerate_step(damped), step):
                theta = damped.apply_step(trial)
                if (gain := cost - undamped.compute_cost(compute_residuals(theta), trial)) > 0:
                    # The damping falls as the gain approaches its prediction (Nielsen 1999).
                    gain_ratio = min(gain / max(predicted_gain, gain), 1.0)
                    return theta, damping * max(1 - (2 * gain_ratio - 1) ** 3, _MIN_DAMPING_FACTOR)
        # Damping far below predicted_gain/|step|² has no effect, so it rises to 1% of that.
        effective_damping = predicted_gain / (step @ step + np.finfo(float).tiny)
        # Its growth factor increases with `attempt`, so that the last attempts take tiny steps.
        growth = 2 ** max(attempt - 2, 2)
        damping = max(growth * damping, 1.0, min(effective_damping, 1e30) / 100)
    return None, damping


def _update_hyper(
    posterior: GaussianPosterior, hyper: np.ndarray
) -> tuple[GaussianPosterior, np.ndarray, float]:
    """Take a Newton step of `hyper`. Return the new posterior and `hyper`, and the gain in ln p."""
    hyper_upper = posterior.linear.space.prior.hyper_upper
    gradient, curvature = posterior.compute_hyper_derivatives(hyper)
    inactive = (hyper < hyper_upper) | (gradient < 0)
    step = np.zeros_like(hyper)
    step[inactive] = np.linalg.solve(curvature[np.ix_(inactive, inactive)], gradient[inactive])
    step /= max(1.0, abs(step).max())
    for length in (1.0, 0.4, 0.1):
        trial = np.minimum(hyper + length * step, hyper_upper)
        trial_posterior = posterior.weighted.compute_posterior(trial)
        gain = trial_posterior.log_evidence - posterior.log_evidence
        if (gain := gain - (trial @ trial - hyper @ hyper) / 2) > 0:
            return trial_posterior, trial, float(gain)
    return posterior, hyper, 0.0


def _estimate_noise_levels(
    datasets: Sequence[Dataset], residuals: Sequence[np.ndarray], effective_parameter_count: float
) -> np.ndarray:
    """Return each dataset's noise level. The parameters are apportioned by the datasets' sizes."""
    parameters_per_point = effective_parameter_count / sum(map(len, residuals))
    return np.array(
        [
            dataset.estimate_noise(vector, parameters_per_point * len(vector))
            for dataset, vector in zip(datasets, residuals, strict=True)
        ]
    )


def _maximise_evidence(
    datasets: Sequence[Dataset], linear: LinearProblem, hyper: np.ndarray, noise: np.ndarray
) -> tuple[GaussianPosterior, np.ndarray, float]:
    """Update `noise` and `hyper`. Return the posterior, `hyper` and the last gain in ln p."""
    min_noise = np.array(list(map(compute_rms, linear.residuals))) / _MAX_ANNEALING_RATIO
    noise = np.minimum(noise, _estimate_noise_levels(datasets, linear.residuals, 0.0))
    posterior, gain = linear.with_noise(noise).compute_posterior(hyper), 0.0
    for _ in range(_MAX_HYPER_STEPS if len(hyper) else 1):
        estimated_noise = _estimate_noise_levels(
            datasets, posterior.predicted_residuals, posterior.effective_parameter_count
        )
        noise = np.maximum(estimated_noise, min_noise)
        if np.any(abs(noise / posterior.weighted.noise - 1) > 1e-3):
            posterior = linear.with_noise(noise).compute_posterior(hyper)
        if len(hyper):
            posterior, hyper, gain = _update_hyper(posterior, hyper)
        if gain < CHI2_TOLERANCE / 10 and np.all(noise < 1.05 * estimated_noise):
            break
    return posterior, hyper, gain


def descend[D: Dataset](
    datasets: Sequence[D],
    start: Mapping[str, Any] | None = None,
    hyper: Mapping[str, np.ndarray] | None = None,
    *,
    space: ParameterSpace | None = None,
    max_steps: int = 100,
    tolerance: float = CHI2_TOLERANCE,
    progress: ProgressCallback | None = None,
) -> Solution[D]:
    """Find a mode of the posterior, within the bounds.

    Args:
        datasets: The data, with their models.
        start: The initial value of each block. A missing block starts at its prior's mean.
        hyper: The initial hyperparameters of each block; by default 0.
        space: The priors; by default those of the datasets.
        max_steps: The limit on the number of steps.
        tolerance: The descent has converged once a step predicts a smaller decrease of χ².
        progress: Receives a line of text at each step.

    Returns:
        The last step at which the model could be computed. If it cannot be computed at `start`,
        one of `EVALUATION_ERRORS` is raised.
    """
    space = join_spaces(datasets) if space is None else space
    theta, hyper_vector = space.prior.clip(space.pack(start or {})), space.pack_hyper(hyper or {})
    noise, damping, converged = np.full(len(datasets), np.inf), 0.0, False
    rms_history: list[float] = []
    while True:
        try:
            values = space.unpack(theta)
            pairs = zip(datasets, noise, strict=True)
            adapted = [dataset.adapt(values, level) for dataset, level in pairs]
            datasets, linear = adapted, LinearProblem(adapted, space, theta)
        except EVALUATION_ERRORS:
            if not rms_history:
                raise
            break
        rms_history.append(compute_rms(np.concatenate(linear.residuals)))
        if progress:
            progress(f"step {len(rms_history)}, residual {rms_history[-1]:.1e}")
        posterior, hyper_vector, gain = _maximise_evidence(datasets, linear, hyper_vector, noise)
        previous_noise, noise = noise, posterior.weighted.noise
        predicted_gain = posterior.compute_cost(linear.residuals) - posterior.min_cost
        if len(rms_history) == 1:
            previous_noise = _estimate_noise_levels(datasets, linear.residuals, 0.0)
        stationary = np.all(abs(noise / previous_noise - 1) < 0.05) and gain < tolerance
        converged = bool(predicted_gain < tolerance and stationary)
        if converged or len(rms_history) > max_steps:
            break
        next_theta, damping = _take_step(datasets, posterior, damping)
        if next_theta is None and stationary:
            # No step lowers the cost, as at round-off. That counts as convergence if the predicted
            # decrease of χ² is no larger than that of a step within the error bars.
            converged = bool(predicted_gain < len(hyper_vector) + 10)
            break
        theta, damping = (theta, 0.0) if next_theta is None else (next_theta, damping)
    return Solution(tuple(datasets), posterior, hyper_vector, converged, tuple(rms_history))
