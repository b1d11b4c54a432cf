"""A volume-preserving change of variables that removes the posterior's leading curvature.

The data determine a few *stiff* combinations y = Uᵀ J δθ of the parameters, where J W = U Λ Vᵀ is
the singular value decomposition of the Jacobian in units of the prior's widths W. The other,
*sloppy* directions vary so much that their second-order effect on y is many standard deviations.
The shears

    y_j → y_j - ½ sᵀ H_j s

cancel that effect, from the least stiff y_j to the stiffest. H_j is the Hessian of the residuals
along U_j, and s is δθ without its components along D_1 to D_j, where the direction D_j changes y_j
alone. Since s does not depend on y_j, each shear has a unit Jacobian determinant. An error in H
therefore slows the sampler, but does not bias it.

The D_j leave the parameters near a bound unchanged, so that their bounds stay linear constraints.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np

from holofermi.inference.descent import EVALUATION_ERRORS, Solution
from holofermi.inference.linear import LinearisedDataset
from holofermi.inference.posterior import DIFFERENCE_FRACTION

# This limit on the number of sheared directions bounds the size of H in large joint fits.
_MAX_STIFF_COUNT = 100


def iterate_jacobian_slopes(
    solution: Solution, dataset_index: int, sigma: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the index of each free parameter of a dataset, and the Jacobian's derivative by it.

    Each finite difference steps away from the nearer bound, by a fraction of the parameter's
    `sigma`. A parameter is skipped if the model cannot be computed there.
    """
    prior, part = solution.space.prior, solution.posterior.linear.parts[dataset_index]
    dataset, free = solution.datasets[dataset_index], np.flatnonzero(prior.free)
    signs = np.where(prior.upper - solution.theta < solution.theta - prior.lower, -1, 1)
    steps = DIFFERENCE_FRACTION * sigma * signs[free]
    for column in part.columns:
        theta = solution.theta.copy()
        theta[free[column]] += steps[column]
        with contextlib.suppress(*EVALUATION_ERRORS):
            shifted = LinearisedDataset(dataset, solution.space, prior.clip(theta))
            yield column, (shifted.jacobian - part.jacobian) / steps[column]


class ShearDirections(NamedTuple):
    vectors: np.ndarray  # D, (m, n)
    data_fractions: np.ndarray  # (m,): the fraction of each y_j's precision that is the data's


@dataclasses.dataclass(frozen=True, eq=False)
class Shear:
    """The shears of m stiff directions, the stiffest first, among n free parameters."""

    combinations: np.ndarray  # Uᵀ J, (m, n)
    curvature: np.ndarray  # H, (m, n, n)

    @classmethod
    def from_solution(cls, solution: Solution, sigma: np.ndarray, movable: np.ndarray) -> Self:
        """Expand about the mode, at the cost of one Jacobian for each free parameter.

        Args:
            solution: The posterior mode.
            sigma: The posterior standard deviation of each free parameter.
            movable: A mask of the free parameters that the shears may change.
        """
        posterior = solution.posterior
        widths = posterior.widths * movable
        _, stiffness, axes = np.linalg.svd(posterior.weighted.triangle * widths)
        stiffness = stiffness[stiffness > 1][:_MAX_STIFF_COUNT, None]
        directions = axes[: len(stiffness)] * widths / stiffness
        combinations = np.zeros_like(directions)
        curvature = np.zeros((*directions.shape, len(sigma)))
        for index, part in enumerate(posterior.linear.parts):
            left_vectors = (
                directions[:, part.columns] @ part.jacobian.T / solution.noise[index] ** 2
            )
            combinations[:, part.columns] += left_vectors @ part.jacobian
            for column, slope in iterate_jacobian_slopes(solution, index, sigma):
                curvature[:, column, part.columns] += left_vectors @ slope
        return cls(combinations, (curvature + curvature.mT) / 2)

    def compute_directions(self, root: np.ndarray) -> ShearDirections:
        """Return the shortest D_j under a Gaussian with the covariance `root` @ `root`.T."""
        whitened = np.linalg.pinv(self.combinations @ root).T
        return ShearDirections(whitened @ root.T, 1 / np.sum(whitened**2, axis=1))

    def compute_displacement(
        self, directions: ShearDirections, shift: np.ndarray
    ) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """Return what the shears add to δθ = `shift`, and its vector-Jacobian product.

        Where the prior also constrains y_j, only the data's fraction of the effect is cancelled.
        """
        (vectors, data_fractions), y = directions, self.combinations @ shift
        s, slopes = shift - y @ vectors, np.empty_like(vectors)
        for j in reversed(range(len(y))):
            slopes[j] = data_fractions[j] * (self.curvature[j] @ s)
            s = s + (y[j] - s @ slopes[j] / 2) * vectors[j]

        def compute_vjp(gradient: np.ndarray) -> np.ndarray:
            by_s, by_y = gradient, np.empty_like(y)
            for j, vector in enumerate(vectors):
                by_y[j] = vector @ by_s
                by_s = by_s - by_y[j] * slopes[j]
            return by_s - gradient + (by_y - vectors @ by_s) @ self.combinations

        return s - shift, compute_vjp
