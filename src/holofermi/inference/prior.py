"""Gaussian priors, whose widths may depend on a few hyperparameters that the evidence sets."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# The typical ratio of successive Chebyshev coefficients of a function analytic around [0, 1].
DECAY = 0.45
# The standard deviation of the logarithm of that ratio.
LOG_DECAY_SIGMA = 0.4
# A series with a larger ratio than this describes no smooth function.
MAX_DECAY = 0.9
# A positive `Range` whose ends have a larger ratio than this is uniform in the logarithm.
_MAX_LINEAR_RATIO = 30.0


@dataclasses.dataclass(frozen=True, eq=False)
class Prior:
    """n independent normal parameters, with the widths `base_widths` × exp(`design` @ hyper).

    A width of 0 fixes a parameter at its mean. A free parameter is truncated to the range from
    `lower` to `upper`. The m hyperparameters have a standard normal prior, truncated above
    `hyper_upper`. Each row of `features` is a localised step or bump. The draws may include one of
    them, with a standard normal amplitude; the mode includes none.
    """

    mean: np.ndarray  # (n,)
    base_widths: np.ndarray  # (n,)
    design: np.ndarray  # (n, m)
    hyper_upper: np.ndarray  # (m,)
    features: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 0)))
    scalar: bool = False  # whether the block's value is a number instead of an array
    lower: float | np.ndarray = -np.inf
    upper: float | np.ndarray = np.inf

    def compute_widths(self, hyper: np.ndarray | None = None) -> np.ndarray:
        return self.base_widths if hyper is None else self.base_widths * np.exp(self.design @ hyper)

    @functools.cached_property
    def free(self) -> np.ndarray:
        return self.base_widths > 0

    @functools.cached_property
    def adaptive(self) -> np.ndarray:
        """A mask of the parameters whose width the evidence sets."""
        return np.count_nonzero(self.design, axis=1) > 0

    @functools.cached_property
    def has_bounds(self) -> np.ndarray:
        """A mask of the free parameters that have a lower or an upper bound."""
        return self.free & (np.isfinite(self.lower) | np.isfinite(self.upper))

    def clip(self, theta: np.ndarray) -> np.ndarray:
        """Return `theta`, of shape (..., n), with each free parameter within its bounds."""
        if not self.has_bounds.any():
            return theta
        return np.where(self.free, np.clip(theta, self.lower, self.upper), theta)

    def compute_log_mass(self, hyper: np.ndarray) -> float:
        """Return the ln probability of the bounded region under the untruncated prior."""
        from scipy.special import ndtr

        widths = self.compute_widths(hyper)[self.has_bounds]
        low, high = (
            (end - self.mean)[self.has_bounds] / widths for end in (self.lower, self.upper)
        )
        # The normal distribution function is accurate in its lower tail only.
        sign = np.where(low > 0, -1.0, 1.0)
        return float(np.log(abs(ndtr(sign * high) - ndtr(sign * low))).sum())


def make_gaussian_prior(
    mean: ArrayLike,
    width: ArrayLike,
    lower: float | np.ndarray = -np.inf,
    upper: float | np.ndarray = np.inf,
) -> Prior:
    """Return a prior without hyperparameters. It is scalar if both `mean` and `width` are."""
    mean, width = np.broadcast_arrays(np.asarray(mean, float), np.asarray(width, float))
    design, scalar = np.zeros((mean.size, 0)), mean.ndim == 0
    return Prior(
        mean.flatten(),
        width.flatten(),
        design,
        np.zeros(0),
        scalar=scalar,
        lower=lower,
        upper=upper,
    )


def make_zero_prior() -> Prior:
    """Return the prior of a scalar that is fixed at 0."""
    return make_gaussian_prior(0.0, 0.0)


def make_scalable_prior(
    widths: ArrayLike, log_sigma: float = 1.2, lower: float = -np.inf, upper: float = np.inf
) -> Prior:
    """Return a zero-mean prior whose `widths` share a factor with the logarithm 0 ± `log_sigma`."""
    base = np.array(widths, float)
    design = np.full((base.size, 1), log_sigma)
    return Prior(0 * base, base, design, np.array([3.0]), lower=lower, upper=upper)


def make_smooth_prior(term_count: int, scale: float, log_sigma: float) -> Prior:
    """Return a series' prior, with the widths s ρ^j, where ln s = ln `scale` ± `log_sigma`."""
    order = np.arange(term_count)
    design = np.stack([np.full(term_count, log_sigma), LOG_DECAY_SIGMA * order], axis=1)
    hyper_upper = np.array([3.0, np.log(MAX_DECAY / DECAY) / LOG_DECAY_SIGMA])
    return Prior(np.zeros(term_count), scale * DECAY**order, design, hyper_upper)


def _stack_diagonally(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """Return a block-diagonal matrix, 30 times faster than SciPy does."""
    ends = np.cumsum([block.shape for block in blocks], axis=0)
    matrix = np.zeros(ends[-1])
    for block, (row, column) in zip(blocks, ends, strict=True):
        matrix[row - block.shape[0] : row, column - block.shape[1] : column] = block
    return matrix


def join_priors(priors: Sequence[Prior]) -> Prior:
    """Return the joint prior of independent blocks of parameters, concatenated in order."""
    features = [prior.features.reshape(len(prior.features), len(prior.mean)) for prior in priors]
    return Prior(
        mean=np.concatenate([prior.mean for prior in priors]),
        base_widths=np.concatenate([prior.base_widths for prior in priors]),
        design=_stack_diagonally([prior.design for prior in priors]),
        hyper_upper=np.concatenate([prior.hyper_upper for prior in priors]),
        features=_stack_diagonally(features),
        lower=np.concatenate([np.full(prior.mean.shape, prior.lower, float) for prior in priors]),
        upper=np.concatenate([np.full(prior.mean.shape, prior.upper, float) for prior in priors]),
    )


@dataclasses.dataclass(frozen=True)
class Range:
    """The map from a standard normal parameter u to a number uniform from `low` to `high`.

    The number is uniform in the logarithm if the range is positive and wider than a factor of 30.
    """

    low: float
    high: float

    @property
    def logarithmic(self) -> bool:
        return 0 < _MAX_LINEAR_RATIO * self.low < self.high

    def __call__(self, u: Any) -> Any:
        """Return the number at `u`, which is a float or an array of NumPy or JAX."""
        if isinstance(u, float | np.ndarray):
            erf: Any = np.vectorize(math.erf, otypes=[float])
        else:
            from jax.lax import erf
        fraction = (1 + erf(u / math.sqrt(2))) / 2
        if self.logarithmic:
            return self.low * (self.high / self.low) ** fraction
        return self.low + (self.high - self.low) * fraction

    def compute_slope(self, u: Any) -> Any:
        """Return the derivative of the number by `u`."""
        density = np.exp(-(u**2) / 2) / math.sqrt(2 * math.pi)
        if self.logarithmic:
            return self(u) * math.log(self.high / self.low) * density
        return (self.high - self.low) * density

    def invert(self, value: float) -> float:
        """Return the u of `value`, which is first clipped to just inside the range."""
        from statistics import NormalDist

        scale = math.log if self.logarithmic else float
        clipped = min(max(value, self.low), self.high)
        low, high, position = map(scale, (self.low, self.high, clipped))
        return NormalDist().inv_cdf(min(max((position - low) / (high - low), 1e-4), 1 - 1e-4))
