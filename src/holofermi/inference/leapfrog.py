"""Hamiltonian dynamics of the hyperparameters, on the linearised problem.

The unconstrained parameters are integrated out, and the constrained ones keep their values. Only
the hyperparameters that set no constrained parameter's width move. The dynamics is a proposal, so
an error in its force lowers the acceptance rate but causes no bias.
"""

import numpy as np

from holofermi.inference.target import Target

# The range of the step size, in standard deviations of a hyperparameter given the others.
_STEP_SIZE_RANGE = (0.2, 0.5)
_STEP_COUNT = 7


class HyperDynamics:
    """The leapfrog integrator for the hyperparameters of `target`."""

    def __init__(self, target: Target) -> None:
        solution, weighted = target.solution, target.unbounded
        self._prior = prior = solution.space.prior
        self._unconstrained = prior.free & ~target.constrained
        curvature = solution.posterior.compute_hyper_derivatives(solution.hyper_vector)[1]
        self._scales = ~prior.design[target.constrained].any(axis=0) / np.sqrt(np.diag(curvature))
        # Half the gradient of χ² by the unconstrained parameters, at their prior's mean, is
        # `_gradient` + `_coupling` @ (the constrained parameters).
        is_constrained = target.constrained[prior.free]
        columns = weighted.triangle[:, ~is_constrained]
        shift = (np.where(target.constrained, 0.0, prior.mean) - solution.theta)[prior.free]
        self._gradient = (weighted.reduced_residuals + weighted.triangle @ shift) @ columns
        self._coupling = columns.T @ weighted.triangle[:, is_constrained]
        self._precision = columns.T @ columns

    def _compute_force(self, hyper: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Return ∂ ln p/∂`hyper`, in units of `_scales`."""
        widths = self._prior.compute_widths(hyper)[self._unconstrained]
        covariance = np.linalg.inv(self._precision * np.outer(widths, widths) + np.eye(len(widths)))
        second_moments = (covariance @ (widths * gradient)) ** 2 + np.diag(covariance)
        design = self._prior.design[self._unconstrained]
        return ((second_moments - 1) @ design - hyper) * self._scales

    def propose_hyper(
        self, hyper: np.ndarray, values: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """Return the end of a trajectory from `hyper`, and the decrease of its kinetic energy.

        `values` are the constrained parameters. The trajectory reflects at `hyper_upper`.
        """
        gradient, step = self._gradient + self._coupling @ values, rng.uniform(*_STEP_SIZE_RANGE)
        initial_momentum = rng.normal(size=len(hyper))
        momentum = initial_momentum + step / 2 * self._compute_force(hyper, gradient)
        for fraction in [1.0] * (_STEP_COUNT - 1) + [0.5]:
            hyper = hyper + step * self._scales * momentum
            overshoot = np.maximum(hyper - self._prior.hyper_upper, 0)
            hyper, momentum = hyper - 2 * overshoot, np.where(overshoot, -momentum, momentum)
            momentum += fraction * step * self._compute_force(hyper, gradient)
        return hyper, (initial_momentum @ initial_momentum - momentum @ momentum) / 2
