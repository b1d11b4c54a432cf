"""A smooth relative error of the model, for whatever it lacks (Kennedy and O'Hagan 2001).

    measured = model × (1 + δ) + noise

δ is a Gaussian process over the rows and over a coordinate that follows the bands' line shapes, so
that a wrong line shape is smooth in it. Its amplitude is set by the evidence, from the part of the
residuals that no parameter can produce. The process is stationary, so the same amplitude applies
to the part that the parameters do absorb, and that widens their errors.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from holofermi.io.tables import Floats

_TERM_COUNT = 14  # cosines along each of the two coordinates
_CORNER_ORDER = 3.0  # the process has equal power up to this order, and an exponential covariance
_AMPLITUDES = np.geomspace(1e-3, 1.0, 13)  # the root-mean-square values of δ that are tried
# Added to the score of a model with a discrepancy: prior odds of 1 to 20.
_PRIOR_PENALTY = 6.0


def build_discrepancy_images(model: Floats) -> Floats:
    """Return model × δ for each term of a process of unit variance: (rows, columns, terms)."""
    level = np.maximum(model, 0) + 0.01 * model.max()
    # Equal steps in this coordinate hold equal shares of the signal-to-noise ratio of a row.
    cumulative = np.cumsum(np.sqrt(level), axis=1) - np.sqrt(level) / 2
    across = cumulative / np.sqrt(level).sum(axis=1, keepdims=True)
    down = (np.arange(len(model)) + 0.5) / len(model)
    order = np.arange(_TERM_COUNT)
    variance = (1 + (order[:, None] ** 2 + order**2) / _CORNER_ORDER**2) ** -1.5
    in_rows = np.cos(np.pi * order[:, None] * down)[:, None, :, None]
    in_columns = level * np.cos(np.pi * order[:, None, None] * across)
    images = in_rows * np.sqrt(4 * variance / variance.sum())[..., None, None] * in_columns
    return np.moveaxis(images.reshape(-1, *model.shape), 0, 2)


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """The covariance 1 + a² B Bᵀ of otherwise white residuals.

    `images` is B, of shape (bins, terms), and a is the `amplitude`. Bᵀ B has the eigenvalues
    `powers` and the eigenvectors `axes`.
    """

    images: Floats
    powers: Floats
    axes: Floats
    amplitude: float = 0.0

    @classmethod
    def from_images(cls, whitened_images: Floats) -> Self:
        """Return the process, at zero amplitude, from its terms of shape (bins, terms)."""
        powers, axes = np.linalg.eigh(whitened_images.T @ whitened_images)
        return cls(whitened_images, np.maximum(powers, 0), axes)

    @cached_property
    def _gains(self) -> Floats:
        """The factor by which whitening multiplies the image of each axis."""
        return (1 + self.amplitude**2 * self.powers) ** -0.5

    @cached_property
    def _whitening_factors(self) -> dict[np.dtype, Floats]:
        """V in either precision, for which the covariance's inverse square root is 1 - Vᵀ V."""
        scales = self.amplitude * self._gains / np.sqrt(1 + self._gains)
        factor = (self.axes * scales).T @ self.images.T
        return {np.dtype(float): factor, np.dtype(np.float32): factor.astype(np.float32)}

    def whiten(self, columns: Floats) -> Floats:
        """Return `columns` (bins, n) times the covariance's inverse square root."""
        if not self.amplitude:
            return columns
        factor = self._whitening_factors[columns.dtype]
        return columns - ((columns.T @ factor.T) @ factor).T

    def optimise(self, residuals: Floats, jacobian: Floats, offset: Floats) -> tuple[Self, float]:
        """Return the process at the most probable amplitude, and the decrease in score.

        Args:
            residuals: As whitened at the present amplitude a₀.
            jacobian: Their derivatives by the parameters, in units of the prior's widths.
            offset: The parameters less the prior's mean, in the same units.

        With the parameters integrated out, the residuals have the covariance C + (a² - a₀²) W Wᵀ,
        where C = 1 + J Jᵀ and W is B whitened. The eigenvalues of Wᵀ C⁻¹ W then give every score.
        """
        root = np.linalg.cholesky(jacobian.T @ jacobian + np.eye(len(offset)))
        rotation = self.axes * self._gains  # W = `images` @ `rotation`
        coupling = solve_triangular(root, jacobian.T @ self.images @ rotation, lower=True)
        gradient = solve_triangular(root, residuals @ jacobian + offset, lower=True)
        precisions, axes = np.linalg.eigh(
            np.diag(self.powers * self._gains**2) - coupling.T @ coupling
        )
        overlaps = (residuals @ self.images @ rotation - gradient @ coupling) @ axes
        amplitudes = np.array([self.amplitude, 0.0, *_AMPLITUDES])
        change = amplitudes[:, None] ** 2 - self.amplitude**2
        variances = 1 + change * precisions
        scores = np.sum(np.log(variances) - change * overlaps**2 / variances, axis=1)
        scores += _PRIOR_PENALTY * (amplitudes > 0)
        best = scores.argmin()
        return replace(self, amplitude=float(amplitudes[best])), float(scores[0] - scores[best])
