"""The Taylor expansion of the excess of `implicit`, which costs almost nothing to evaluate.

It screens proposals (delayed acceptance), so an error in it slows the sampler but causes no bias.
"""

import dataclasses
from typing import Self

import numpy as np

from holofermi.inference.shear import iterate_jacobian_slopes
from holofermi.inference.target import Reference

# The expansion is clipped to ± this, so that it cannot attract a chain to where it is invalid.
_MAX_EXCESS = 10.0


@dataclasses.dataclass(frozen=True, eq=False)
class ExcessExpansion:
    """excess ≈ `gradient` @ δθ + δθ @ `curvature` @ δθ, with δθ before its displacement."""

    gradient: np.ndarray  # of 2 ln det(∂g/∂v)
    curvature: np.ndarray  # the residuals that the refit leaves, times their Hessians

    @classmethod
    def from_reference(cls, reference: Reference) -> Self:
        """Expand about the target's linearisation, at one Jacobian for each free parameter."""
        target, solution = reference.target, reference.target.solution
        posterior, weighted = solution.posterior, target.unbounded
        basis = reference.root[:, : target.unconstrained_count]
        covariance = basis @ basis.T
        cost_gradient = weighted.reduced_residuals @ weighted.triangle
        refit = -covariance @ (cost_gradient + posterior.offset / posterior.widths)
        sigma = np.linalg.norm(reference.root, axis=1)
        gradient, curvature = np.zeros_like(refit), np.zeros_like(covariance)
        for index, part in enumerate(posterior.linear.parts):
            variance = solution.noise[index] ** 2
            gain = part.jacobian @ covariance[np.ix_(part.columns, part.columns)] / variance
            residuals = (part.residuals + part.apply_jacobian(refit)) / variance
            for column, slope in iterate_jacobian_slopes(solution, index, sigma):
                gradient[column] += 2 * np.sum(gain * slope)
                curvature[column, part.columns] += residuals @ slope
        return cls(gradient, curvature)

    def compute_excess(self, reference: Reference, u: np.ndarray) -> float:
        solution = reference.target.solution
        shift = (reference.centre - solution.theta)[solution.space.prior.free] + reference.root @ u
        excess = float((self.gradient + self.curvature @ shift) @ shift)
        return min(max(excess, -_MAX_EXCESS), _MAX_EXCESS)
