"""From a panel's pixels to independent residuals of unit variance on its bins."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter

from holofermi.arpes.calibration.noise import Noise, estimate_stripe_gains
from holofermi.arpes.calibration.statistics import MEDIAN_CHI2
from holofermi.arpes.model.discrepancy import Discrepancy, build_discrepancy_images
from holofermi.arpes.model.panel import Panel
from holofermi.io.tables import Floats

_INITIAL_ERROR = 0.02  # of the peak: added to the first fit's noise, so that no detail stalls it


@dataclass(frozen=True, eq=False)
class Stripes:
    """Gains of standard deviation s, each constant along `axis`, integrated out of the likelihood.

    Along one stripe the covariance is 1 + s² m mᵀ, where m is the model over its error bar. Its
    inverse square root is 1 - u uᵀ, and `direction` holds u, with |u|² = 1 - 1/√(1 + s² |m|²).
    """

    axis: int
    scatter: float
    direction: Floats

    @classmethod
    def from_residuals(cls, model: Floats, residual: Floats, weight: Floats, axis: int) -> Self:
        scatter = estimate_stripe_gains(model, residual, weight, axis)[0]
        whitened = model * np.sqrt(weight)
        norm = np.sum(whitened**2, axis=axis, keepdims=True) + 1e-300
        removed = 1 - (1 + scatter**2 * norm) ** -0.5
        return cls(axis, scatter, whitened * np.sqrt(removed / norm))

    def whiten(self, images: Floats) -> None:
        """Whiten `images` of shape (rows, columns, n) in place."""
        if self.scatter:
            direction = self.direction.astype(images.dtype)
            overlaps = np.einsum(f"rc,rcn->n{'cr'[self.axis]}", direction, images, order="C")
            images -= np.moveaxis(direction * np.expand_dims(overlaps, self.axis + 1), 0, 2)


@dataclass(frozen=True, eq=False)
class Weights:
    """The binned `intensity`, and 1/σ of each bin, which is 0 where no pixel was measured."""

    noise: Noise
    intensity: Floats
    inverse_sigma: Floats
    stripes: tuple[Stripes, ...] = ()
    discrepancy: Discrepancy | None = None

    @classmethod
    def from_data(cls, panel: Panel) -> Self:
        """Return Poisson-like weights, from the row-to-row scatter plus `_INITIAL_ERROR`."""
        counts = panel.sum_bins(np.isfinite(panel.band.intensity))
        mean = panel.sum_bins(np.nan_to_num(panel.band.intensity)) / np.maximum(counts, 1)
        shape = np.maximum(gaussian_filter(mean, 1.0), 0) + 0.1
        scatter = np.median(np.diff(mean, 2, axis=0) ** 2 / shape[1:-1]) / (6 * MEDIAN_CHI2)
        level = scatter + _INITIAL_ERROR**2
        noise = Noise(level * np.array([0.1, 1, 0]) * counts.mean())
        return cls(noise, mean, (counts > 0) / np.sqrt(level * shape))

    @classmethod
    def from_model(
        cls, panel: Panel, model: Floats, noise: Noise, discrepancy_amplitude: float = 0.0
    ) -> Self:
        """Return the weights for a `model` of the pixels, which also fills in blank pixels."""
        residual = panel.band.intensity - model
        counts = panel.sum_bins(np.isfinite(residual))
        mean = panel.sum_bins(model) / panel.sum_bins(np.ones_like(model))
        residual = panel.sum_bins(np.nan_to_num(residual)) / np.maximum(counts, 1)
        weight = counts / noise.compute_variance(mean)
        stripes = tuple(Stripes.from_residuals(mean, residual, weight, axis) for axis in (0, 1))
        weights = cls(noise, mean + residual, np.sqrt(weight), stripes)
        discrepancy = Discrepancy.from_images(weights.whiten(build_discrepancy_images(mean)))
        return replace(weights, discrepancy=replace(discrepancy, amplitude=discrepancy_amplitude))

    @property
    def discrepancy_amplitude(self) -> float:
        return self.discrepancy.amplitude if self.discrepancy else 0.0

    def whiten(self, images: np.ndarray) -> Floats:
        """Return `images` (rows, columns, n), which are overwritten, whitened as (bins, n).

        The result has their precision and their order in memory.
        """
        images *= self.inverse_sigma[..., None].astype(images.dtype)
        for stripes in self.stripes:
            stripes.whiten(images)
        columns = images.reshape(-1, images.shape[2])
        return self.discrepancy.whiten(columns) if self.discrepancy else columns
