"""The linearised posterior, averaged over the hyperparameters and the localised features.

The evidence constrains the smoothness only weakly, and cannot exclude a feature: a step or a bump
too narrow for the data to resolve. Intervals at the best hyperparameters alone would be too narrow.
The posterior is therefore a mixture of Gaussians: over the hyperparameters by importance sampling,
and over the features exactly.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import numpy as np

from holofermi.inference.descent import Solution
from holofermi.inference.linear import AmplitudePosterior, GaussianPosterior, WeightedProblem

# With these counts, the width of a band varies by 3 to 15% between seeds.
_HYPER_DRAW_COUNT = 120
DRAW_COUNT = 2000
# The proposal for the hyperparameters is this factor wider than their Laplace approximation.
_PROPOSAL_SCALE = 1.15
# The prior odds of one feature against none. Its amplitude is usually small, and the data exclude a
# large one wherever they are sensitive to it.
FEATURE_ODDS = 10.0


@dataclasses.dataclass(frozen=True, eq=False)
class Component:
    """The posterior at one value of the hyperparameters, as a mixture over the features."""

    gaussian: GaussianPosterior
    feature_posterior: AmplitudePosterior

    @classmethod
    def from_hyper(cls, weighted: WeightedProblem, hyper: np.ndarray) -> Self:
        gaussian = weighted.compute_posterior(hyper)
        return cls(gaussian, gaussian.infer_amplitudes(weighted.feature_effects))

    @functools.cached_property
    def log_odds(self) -> np.ndarray:
        """(1 + features,): the ln posterior odds of no feature, which is 0, and of each feature."""
        log_bayes_factors = self.feature_posterior.log_odds
        prior_odds = FEATURE_ODDS / max(len(log_bayes_factors), 1)
        return np.append(0.0, log_bayes_factors + np.log(prior_odds))

    @functools.cached_property
    def log_evidence(self) -> float:
        """ln p(data | hyperparameters), summed over the features, up to a constant."""
        return self.gaussian.log_evidence + np.logaddexp.reduce(self.log_odds)

    def draw_centres(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (count, θ): the mode of the smooth parameters, each with a random feature."""
        gaussian, amplitude = self.gaussian, self.feature_posterior
        prior = gaussian.linear.space.prior
        centres = np.tile(gaussian.apply_step(gaussian.step), (count, 1))
        odds = np.exp(self.log_odds - self.log_odds.max())
        choices = rng.choice(len(odds), count, p=odds / odds.sum()) - 1
        if len(indices := choices[choices >= 0]):
            amplitudes = rng.normal(amplitude.mean[indices], amplitude.sigma[indices])
            # The smooth parameters are refitted, to first order, with the feature added.
            shapes = prior.features[indices] * prior.free
            refit = gaussian.solve_rotated(amplitude.response[:, indices])
            shapes[:, gaussian.linear.free] += refit.T * gaussian.widths
            centres[choices >= 0] += amplitudes[:, None] * shapes
        return centres


def compute_hyper_proposal(solution: Solution) -> np.ndarray:
    """Return the matrix that maps a standard normal row to a shift of the hyperparameters."""
    curvature = solution.posterior.compute_hyper_derivatives(solution.hyper_vector)[1]
    return _PROPOSAL_SCALE * np.linalg.inv(np.linalg.cholesky(curvature))


def _draw_components(
    solution: Solution, rng: np.random.Generator
) -> tuple[list[Component], np.ndarray]:
    """Return the posteriors at draws of the hyperparameters, and their importance weights."""
    best = solution.hyper_vector
    normal = np.zeros((1, len(best)))
    if len(best):
        antithetic = rng.normal(size=(_HYPER_DRAW_COUNT // 2, len(best)))
        normal = np.concatenate([antithetic, -antithetic, normal])
    hypers = best + normal @ compute_hyper_proposal(solution)
    allowed = (hypers <= solution.space.prior.hyper_upper).all(axis=1)
    hypers, normal = hypers[allowed], normal[allowed]
    components = [Component.from_hyper(solution.posterior.weighted, hyper) for hyper in hypers]
    log_weights = (normal**2 - hypers**2).sum(axis=1) / 2
    log_weights += [component.log_evidence for component in components]
    weights = np.exp(log_weights - log_weights.max())
    # Truncated importance sampling (Ionides 2008) limits the weight of any single draw.
    weights = np.minimum(weights, weights.mean() * np.sqrt(len(weights)))
    return components, weights / weights.sum()


def draw_deviations(
    gaussian: GaussianPosterior,
    count: int,
    rng: np.random.Generator,
    systematic_errors: Sequence[Sequence[np.ndarray]] = (),
) -> np.ndarray:
    """Return (count, θ) deviations from the mode of `gaussian`.

    Each of the independent `systematic_errors`, which the fit ignores, is one standard deviation of
    every dataset's residuals. The draws include the mode's response to them.

    A draw outside the bounds is projected onto them, as a refit in a parametric bootstrap would be.
    """
    steps = rng.normal(size=(count, len(gaussian.widths))) @ gaussian.covariance_root.T
    for error in systematic_errors:
        response = gaussian.solve(gaussian.weighted.reduce(error), 0 * gaussian.widths)
        steps += np.outer(rng.normal(size=count), response)
    if gaussian.linear.space.prior.has_bounds.any():
        steps = gaussian.project_step(gaussian.step + steps) - gaussian.step
    deviations = np.zeros((count, len(gaussian.linear.theta)))
    deviations[:, gaussian.linear.free] = steps * gaussian.widths
    return deviations


def draw_laplace_samples(
    solution: Solution, rng: np.random.Generator, count: int = DRAW_COUNT
) -> np.ndarray:
    """Return (count, θ) draws within the bounds, in random order and valid to first order."""
    components, weights = _draw_components(solution, rng)
    groups = [
        component.draw_centres(size, rng) + draw_deviations(component.gaussian, size, rng)
        for component, size in zip(components, rng.multinomial(count, weights), strict=True)
        if size
    ]
    return solution.space.prior.clip(rng.permutation(np.concatenate(groups)))
