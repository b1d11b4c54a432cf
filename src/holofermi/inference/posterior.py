"""The best parameters with draws around them, and the interval of any function of them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from holofermi.errors import InputError
from holofermi.inference.dataset import Jacobian
from holofermi.inference.quantity import CONFIDENCE, Quantity
from holofermi.inference.space import ParameterSpace, Values
from holofermi.io.options import Count

DrawKind = Literal["laplace", "posterior", "candidates"]
# A finite difference along a parameter spans this fraction of its posterior deviation.
DIFFERENCE_FRACTION = 0.05
# The number of draws at which a costly function is evaluated. Its interval is accurate to 7%.
PREDICTION_DRAW_COUNT = 200


def _compute_student_quantile(degrees_of_freedom: int) -> float:
    from scipy.special import stdtrit

    return stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2)


@dataclasses.dataclass(frozen=True, eq=False)
class Posterior:
    """The best parameters `theta`, and `draws` of shape (draws, θ) that span their uncertainty.

    Draws of the `kind` "laplace" come from the linearised posterior, so functions of them are
    evaluated to first order only. "posterior" draws are exact samples. "candidates" are a few
    results of an optimiser, whose interval is that of their mean.
    """

    space: ParameterSpace
    theta: np.ndarray
    draws: np.ndarray
    kind: DrawKind = "laplace"

    @functools.cached_property
    def values(self) -> Values:
        return self.space.unpack(self.theta)

    @functools.cached_property
    def block_draws(self) -> Values:
        """Each block, with the draws as its first axis."""
        return self.space.unpack(self.draws)

    def compute_interval(self, value: Any, samples: np.ndarray) -> Quantity:
        """Return a quantity with its 95% interval, from its `value` at θ and its `samples`."""
        count = len(samples)
        if self.kind == "candidates":
            mean, error = samples.mean(0), samples.std(0) / np.sqrt(max(count - 1, 1))
            half_width = _compute_student_quantile(count - 1) * error
            return Quantity(value, mean - half_width, mean + half_width)
        if count / (count + 1) < CONFIDENCE:
            # So few samples have no 95th percentile, so they are taken as Gaussian.
            sigma = np.sqrt(np.mean((samples - value) ** 2, axis=0))
            half_width = _compute_student_quantile(count) * sigma
            return Quantity(value, value - half_width, value + half_width)
        if self.kind == "posterior":
            low, high = np.quantile(samples, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
            return Quantity(value, np.minimum(low, value), np.maximum(high, value))
        return Quantity.from_samples(value, samples)

    def summarise_block(self, name: str) -> Quantity:
        """Return the block `name` with its interval, which lies within the block's bounds."""
        if not (prior := self.space[name]).free.any():
            return Quantity.from_fixed(self.values[name])
        quantity = self.compute_interval(self.values[name], self.block_draws[name])
        low, high = np.maximum(quantity.low, prior.lower), np.minimum(quantity.high, prior.upper)
        return dataclasses.replace(quantity, low=low, high=high)

    def propagate_linearly(
        self, jacobian: Jacobian, shifts: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the first-order change, (draws, ...), at each draw or each row of `shifts` of θ.

        The last axis of each block of `jacobian` runs over the block's parameters.
        """
        shifts = self.draws - self.theta if shifts is None else shifts
        columns = np.concatenate([shifts[:, self.space.slices[name]] for name in jacobian], axis=1)
        slopes = np.concatenate(list(jacobian.values()), axis=-1)
        # The draws are contiguous in memory, which makes their quantiles faster.
        return np.moveaxis(np.tensordot(slopes, columns, (-1, 1)), -1, 0)

    def evaluate_draws(
        self, function: Callable[[Values], Any], count: int
    ) -> tuple[Any, np.ndarray]:
        """Return `function` of the parameters at θ, and at the first `count` draws."""
        fraction = DIFFERENCE_FRACTION if self.kind == "laplace" else 1.0
        value = np.asarray(function(self.values))
        if value.dtype.kind not in "iufc":
            raise InputError("The `function` must return a number, or an array of numbers.")
        shifts, mixing = self.draws[:count] - self.theta, None
        if self.kind == "laplace" and len(shifts) > 2 * len(self.theta):
            # To first order, it is enough to evaluate along the principal axes of the draws.
            mixing = np.linalg.svd(shifts, full_matrices=False)[0] * np.sqrt(len(shifts))
            shifts = mixing.T @ shifts / len(shifts)
        outputs = np.array([function(self.space.unpack(self.theta + fraction * s)) for s in shifts])
        change = (outputs - value) / fraction
        return value[()], value + (change if mixing is None else np.tensordot(mixing, change, 1))

    def summarise_function(
        self, function: Callable[[Values], Any], count: int = PREDICTION_DRAW_COUNT
    ) -> Quantity:
        """Return `function` of the parameters with its interval, from the first `count` draws."""
        Count("", 2).validate("draws", count)
        return self.summarise_samples(*self.evaluate_draws(function, count))

    def summarise_samples(self, value: Any, samples: np.ndarray) -> Quantity:
        """As `compute_interval`. A real and an imaginary part each have their own interval."""
        if not np.iscomplexobj(samples):
            return self.compute_interval(value, samples)
        parts = (self.compute_interval(part(value), part(samples)) for part in (np.real, np.imag))
        return Quantity(*(real + 1j * imag for real, imag in zip(*parts, strict=True)))
