"""The exact posterior, in the whitened variables u in which the sampler moves.

For given hyperparameters h and a given feature, the linearised problem without its bounds has a
Gaussian posterior, the *reference*. It whitens the parameters, θ = centre + root u, and `shear`
or `implicit` then adds a displacement that follows the posterior's curvature. Within the bounds,

    p(h, feature, u) ∝ weight(h) p(feature | h) exp(-(u² + excess)/2),

where the excess is the error of those two approximations. It is typically below 1.

The *constrained* parameters are those whose bounds the posterior can reach. They depend linearly on
the last entries of u alone. Any other bound is enforced by an infinite excess.
"""

import dataclasses
import functools
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from holofermi.inference.descent import EVALUATION_ERRORS, Solution
from holofermi.inference.laplace import Component
from holofermi.inference.linear import LinearProblem, WeightedProblem
from holofermi.inference.reflection import Constraints
from holofermi.inference.shear import Shear, ShearDirections


class Position(NamedTuple):
    u: np.ndarray
    theta: np.ndarray
    excess: float  # infinite or NaN where the model cannot be computed
    force: np.ndarray | None = None  # -½ ∂excess/∂u, if it was requested


@dataclasses.dataclass(frozen=True, eq=False)
class Target:
    """The parts of the posterior that all references share."""

    solution: Solution
    unbounded: WeightedProblem  # the linearisation at the mode, without bounds
    shear: Shear | None  # `Reference.evaluate` requires one
    constrained: np.ndarray  # a mask of θ

    @classmethod
    def from_solution(
        cls, solution: Solution, laplace_draws: np.ndarray, with_shear: bool = True
    ) -> Self:
        """`laplace_draws`, of shape (draws, θ), set the scales and tell which bounds are near."""
        posterior, prior = solution.posterior, solution.space.prior
        errors = np.linalg.norm(posterior.compute_theta_root(), axis=1)
        sigma = np.maximum(laplace_draws.std(axis=0), errors)
        clearance = np.minimum(laplace_draws - prior.lower, prior.upper - laplace_draws).min(axis=0)
        constrained = prior.free & (clearance < sigma)
        shear = None
        if with_shear:
            shear = Shear.from_solution(solution, sigma[prior.free], ~constrained[prior.free])
        else:  # `interweaving` requires that no hyperparameter sets widths of both kinds
            for _ in prior.hyper_upper:  # enough passes for the transitive closure
                constrained |= prior.free & prior.design[:, prior.design[constrained].any(0)].any(1)
        unbounded = posterior.linear.drop_bounds().with_noise(solution.noise)
        return cls(solution, unbounded, shear, constrained)

    @functools.cached_property
    def order(self) -> np.ndarray:
        """The permutation of the free parameters that puts the constrained ones last."""
        return np.argsort(self.constrained[self.unbounded.linear.free], stable=True)

    @functools.cached_property
    def unconstrained_count(self) -> int:
        return len(self.order) - int(self.constrained.sum())

    @functools.cached_property
    def constrained_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        prior = self.solution.space.prior
        return np.asarray(prior.lower)[self.constrained], np.asarray(prior.upper)[self.constrained]

    def draw_reference(self, hyper: np.ndarray, rng: np.random.Generator) -> Reference:
        """Return the reference at `hyper`, with a feature drawn from p(feature | h)."""
        component = Component.from_hyper(self.unbounded, hyper)
        return Reference(self, hyper, component, component.draw_centres(1, rng)[0])


@dataclasses.dataclass(frozen=True, eq=False)
class Reference:
    """The posterior as a function of u, for the Gaussian with the mean `centre` (a θ)."""

    target: Target
    hyper: np.ndarray
    component: Component
    centre: np.ndarray

    @functools.cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray]:
        """`root` and its inverse. They are triangular in the target's `order` of the parameters."""
        gaussian, order = self.component.gaussian, self.target.order
        triangle = np.linalg.qr(gaussian.precision_root[:, order], mode="r")
        triangle *= np.sign(np.diag(triangle))[:, None]
        ranks = np.argsort(order)
        root = gaussian.widths[:, None] * lapack.dtrtri(triangle)[0][ranks]
        return root, triangle[:, ranks] / gaussian.widths

    @property
    def root(self) -> np.ndarray:
        return self._factors[0]

    @functools.cached_property
    def _constrained_rows(self) -> np.ndarray:
        return self.root[self.target.order[self.target.unconstrained_count :]]

    @property
    def constrained_root(self) -> np.ndarray:
        """The upper triangle that maps the last entries of u to the constrained parameters."""
        return self._constrained_rows[:, self.target.unconstrained_count :]

    @functools.cached_property
    def _shear_directions(self) -> ShearDirections:
        assert self.target.shear
        return self.target.shear.compute_directions(self.root[:, : self.target.unconstrained_count])

    @functools.cached_property
    def constraints(self) -> Constraints:
        """The bounds of the constrained parameters, in terms of u."""
        rows, centre = self._constrained_rows, self.centre[self.target.constrained]
        lower, upper = self.target.constrained_bounds
        return Constraints.from_bounds(rows, lower - centre, upper - centre)

    def compute_constrained(self, tail: np.ndarray) -> np.ndarray:
        """Return the constrained parameters, from the last entries `tail` of u."""
        shift = self.constrained_root @ tail
        return np.clip(
            self.centre[self.target.constrained] + shift, *self.target.constrained_bounds
        )

    def match_constrained(self, u: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
        """Change the last entries of `u` so that the constrained parameters take these `values`.

        Returns:
            The new u, and ln p(hyperparameters, `values`) for the linearised problem, up to a
            constant.
        """
        target, count = self.target, self.target.unconstrained_count
        log_weight = self.component.log_evidence - self.hyper @ self.hyper / 2
        log_weight -= target.solution.space.prior.compute_log_mass(self.hyper)
        if not len(values):
            return u, log_weight
        triangle = self.constrained_root
        tail = lapack.dtrtrs(triangle, values - self.centre[target.constrained])[0]
        log_density = -tail @ tail / 2 - np.log(np.diag(triangle)).sum()
        return np.append(u[:count], tail), log_weight + log_density

    @np.errstate(all="ignore")
    def evaluate(self, u: np.ndarray, with_force: bool = False) -> Position:
        """Compute the excess at `u`. The force requires each dataset's Jacobian."""
        target, solution, weighted = self.target, self.target.solution, self.target.unbounded
        (root, whitening), free = self._factors, weighted.linear.free
        shift = (self.centre - solution.theta)[free] + root @ u
        assert target.shear
        displacement, compute_vjp = target.shear.compute_displacement(self._shear_directions, shift)
        unclipped = solution.theta.copy()
        unclipped[free] += shift + displacement
        # A constrained parameter can pass its bound by round-off only.
        theta = solution.space.prior.clip(unclipped)
        if np.any((theta != unclipped) & ~target.constrained):
            return Position(u, theta, np.inf, 0 * u)
        try:
            if with_force:
                linear = LinearProblem(solution.datasets, solution.space, theta)
                residuals = linear.residuals
            else:
                values = solution.space.unpack(theta)
                residuals = [dataset.compute_residuals(values) for dataset in solution.datasets]
        except EVALUATION_ERRORS:
            return Position(u, theta, np.inf, 0 * u)
        # At θ the reference is exp(-|u + extra|²/2), which contains the linearised χ².
        extra = whitening @ displacement
        linearised = weighted.reduced_residuals + weighted.triangle @ (shift + displacement)
        linearised_chi2 = linearised @ linearised + weighted.irreducible_chi2
        excess = weighted.compute_chi2(residuals) - linearised_chi2 + extra @ (2 * u + extra)
        if not with_force:
            return Position(u, theta, excess)
        # Half the gradients of the excess, by the chain rule.
        by_theta = -linearised @ weighted.triangle
        for part, noise in zip(linear.parts, solution.noise, strict=True):
            by_theta[part.columns] += part.residuals @ part.jacobian / noise**2
        by_displacement = by_theta + (u + extra) @ whitening
        by_u = (by_theta + compute_vjp(by_displacement)) @ root + extra
        return Position(u, theta, excess, -by_u)
