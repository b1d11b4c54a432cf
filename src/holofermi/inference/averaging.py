"""Bayesian model averaging: draws of a quantity that span several models of the same data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from holofermi.inference.quantity import Quantity

# A model of less weight than this, relative to the selected one, is rejected.
MIN_MODEL_WEIGHT = 0.01


def compute_model_weight(score_difference: float) -> float:
    """Return the weight, at most 1, of a model this far above the selected one in score."""
    return float(np.exp(-max(score_difference, 0.0) / 2))


@dataclass(frozen=True, eq=False)
class Samples:
    """A number or an array at the best parameters, and its `draws` along their first axis."""

    value: np.ndarray
    draws: np.ndarray

    @property
    def error(self) -> np.ndarray:
        """One standard deviation: the root-mean-square distance of the draws from the value."""
        return np.sqrt(np.mean((self.draws - self.value) ** 2, axis=0))

    @property
    def interval(self) -> Quantity:
        """The value with its 95% interval."""
        return Quantity.from_samples(self.value, self.draws)

    def scale_variance(self, factor: float) -> Self:
        """Return the samples with the variance about the value multiplied by `factor`."""
        return type(self)(self.value, self.value + np.sqrt(factor) * (self.draws - self.value))

    def average_models(
        self, shifts: Sequence[np.ndarray], weights: Sequence[float], rng: np.random.Generator
    ) -> Self:
        """Return the samples with each draw moved to a model that is picked by its weight.

        Args:
            shifts: The quantity's value in each other model, less that in the selected model.
            weights: The other models' weights. The selected model has the weight 1.
            rng: Orders the draws. Each model's number of draws is fixed (systematic sampling).
        """
        cumulative = np.cumsum([1.0, *weights])
        quantiles = (rng.permutation(len(self.draws)) + 0.5) / len(self.draws)
        model_index = np.searchsorted(cumulative, cumulative[-1] * quantiles)
        all_shifts = np.array([np.zeros_like(self.value), *shifts])
        return type(self)(self.value, self.draws + all_shifts[model_index])
