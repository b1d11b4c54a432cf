"""The score test of parameters that a model holds fixed, for a violation of unknown size.

A violation that is too small to be significant can still shift a well-determined quantity by
several standard deviations. So the test gives a probability, and draws of that shift.
"""

import dataclasses
import functools
from typing import Self

import numpy as np

from holofermi.inference.linear import GaussianPosterior

# The prior odds of a violation against none, for each factor of e in its size.
_ODDS_PER_LOG_SIZE = 0.03
# A smaller violation than this many standard deviations counts as none.
_MIN_SCORE = 0.1


@dataclasses.dataclass(frozen=True, eq=False)
class Violation:
    """The linearised posterior of the *released* parameters, whose prior has an unknown scale.

    The scale is uniform in its logarithm, up to the prior's own widths. With `prior_odds`, it is
    those widths. Arrays are in the basis in which the data measure the released parameters
    independently, with the others refitted.
    """

    posterior: GaussianPosterior
    released: np.ndarray  # a mask of the free parameters
    scores: np.ndarray  # of each direction, in standard deviations
    sensitivities: np.ndarray  # the prior's width over that standard deviation
    basis: np.ndarray  # (directions, released parameters)
    # (released + 1, other parameters): their step for a unit step of each, and last for none
    response: np.ndarray
    prior_odds: float | None = None

    @classmethod
    def from_posterior(
        cls, posterior: GaussianPosterior, released: np.ndarray, prior_odds: float | None = None
    ) -> Self:
        """Test the `released` mask of θ, from a `posterior` that is linearised at no violation."""
        weighted, released = posterior.weighted, released[posterior.linear.free]
        scaled, count = weighted.triangle * posterior.widths, np.count_nonzero(~released)
        matrix = np.block(
            [
                [scaled[:, ~released], scaled[:, released], weighted.reduced_residuals[:, None]],
                [np.eye(count, len(released)), posterior.offset[~released, None]],
            ]
        )
        triangle = np.linalg.qr(matrix, mode="r")
        left, sensitivities, basis = np.linalg.svd(triangle[count:, count:-1], full_matrices=False)
        response = -np.linalg.solve(triangle[:count, :count], triangle[:count, count:]).T
        return cls(
            posterior,
            released,
            -triangle[count:, -1] @ left,
            sensitivities,
            basis,
            response,
            prior_odds,
        )

    @functools.cached_property
    def _scales(self) -> np.ndarray:
        """(scales, 1): the factors on the prior's widths, from 1 down in steps of e."""
        log_range = np.log(max(self.sensitivities.max() / _MIN_SCORE, 1.0))
        return np.exp(-np.arange(1 if self.prior_odds else 1 + int(log_range)))[:, None]

    @functools.cached_property
    def _log_bayes_factors(self) -> np.ndarray:
        ratio = (self._scales * self.sensitivities) ** 2
        return np.sum(self.scores**2 * ratio / (1 + ratio) - np.log1p(ratio), axis=1) / 2

    @property
    def log_prior_odds(self) -> float:
        """Added to the ln Bayes factor at the prior's own widths, this gives the ln odds."""
        log_factors = self._log_bayes_factors - self._log_bayes_factors[0]
        linear = self.posterior.linear
        # A violation has one sign if it starts at a bound, as α² does. `draw_shifts` maps the other
        # half of its prior to no violation, so the odds are doubled.
        one_sided = linear.space.prior.has_bounds[linear.free][self.released].all()
        odds = self.prior_odds or _ODDS_PER_LOG_SIZE * (1 + one_sided)
        return float(np.logaddexp.reduce(log_factors) + np.log(odds))

    def draw_shifts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (count, θ) shifts from the mode, for a violation of any size."""
        weights = np.exp(self._log_bayes_factors - self._log_bayes_factors.max())
        scales = rng.choice(self._scales, count, p=weights / weights.sum())
        variance = scales**2 / (1 + (scales * self.sensitivities) ** 2)
        amplitudes = rng.normal(variance * self.sensitivities * self.scores, np.sqrt(variance))
        linear, widths = self.posterior.linear, self.posterior.widths
        indices, shifts = np.flatnonzero(linear.free), np.zeros((count, len(linear.theta)))
        released, other = indices[self.released], indices[~self.released]
        shifts[:, released] = amplitudes @ self.basis * widths[self.released]
        shifts = linear.space.prior.clip(linear.theta + shifts) - linear.theta
        steps = shifts[:, released] / widths[self.released] @ self.response[:-1] + self.response[-1]
        shifts[:, other] = steps * widths[~self.released]
        return shifts
