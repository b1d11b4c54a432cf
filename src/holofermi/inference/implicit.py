"""A chain for a thin, curved posterior, whose curvature no second-order shear removes.

The displacement of θ = centre + root (u + v) is defined implicitly, by

    g(v) = v + Aᵀ e(θ) = 0,    A = J root,

where e is the nonlinear part of the residuals and J their Jacobian at the centre. So v refits the
unconstrained parameters to e, to all orders (randomise-then-optimise, Bardsley et al. 2014). The
excess is the χ² that this refit leaves, plus 2 ln det(∂g/∂v) for the change of volume.

One position costs several evaluations of the residuals and a Jacobian, and its force would need
second derivatives. Trajectories therefore follow the exact motion without the excess, for at most
the quarter period after which their end is independent of their start. A Taylor `expansion` of the
excess screens each of them, and only the end of several is evaluated.

The draws follow the exact posterior, up to `_TOLERANCE`, on the branch of g = 0 that contains the
centre. A proposal for which the iteration does not converge counts as a divergence.
"""

import contextlib
import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from holofermi.inference.descent import EVALUATION_ERRORS
from holofermi.inference.expansion import ExcessExpansion
from holofermi.inference.interweaving import ConstrainedPosterior
from holofermi.inference.leapfrog import HyperDynamics
from holofermi.inference.linear import LinearProblem
from holofermi.inference.metropolis import PROPOSAL_ANGLES, LinearisedState, MetropolisChain, Step
from holofermi.inference.target import Position, Reference, Target

_TOLERANCE = 0.1  # of |g|, in posterior standard deviations
# Most positions converge within 7 iterations.
_MAX_ITERATIONS = 20
# ∂g/∂v starts as the identity, and is recomputed if two iterations multiply |g| by more than this.
_MAX_CONTRACTION = 0.5
_MAX_GROWTH = 5.0  # of |g| over its minimum, beyond which the iteration has diverged
_MAX_SECANT_ERROR = 10.0  # above this |g|, a secant is too long to improve ∂g/∂v
# If the direct iteration diverges, the root is followed through these fractions of the shift.
_CONTINUATION_SCHEDULES = ((1.0,), (0.3, 0.5, 0.7, 0.85, 1.0))
# Each draw repeats the linearised steps this many times, which costs as much as one position.
_STEP_REPEAT_COUNT = 2
_PILOT_LENGTH = 60  # draws, which locate the mean to a third of a standard deviation


def _compute_slope(target: Target, basis: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """Return ∂g/∂v at `theta`. `basis` holds the columns of the root that v multiplies."""
    solution, slope = target.solution, np.eye(basis.shape[1])
    linear = LinearProblem(solution.datasets, solution.space, theta)
    parts = zip(solution.posterior.linear.parts, linear.parts, solution.noise, strict=True)
    for at_mode, part, noise in parts:
        change = at_mode.jacobian.T @ (part.jacobian - at_mode.jacobian) / noise**2
        slope += basis[part.columns].T @ change @ basis[part.columns]
    return slope


def _compute_nonlinearity(target: Target, theta: np.ndarray) -> tuple[np.ndarray, float]:
    """Return Jᵀe at `theta`, and χ² less its linearisation."""
    solution = target.solution
    values, shift = (
        solution.space.unpack(theta),
        (theta - solution.theta)[solution.space.prior.free],
    )
    gradient, chi2_change = np.zeros_like(shift), 0.0
    parts = zip(solution.datasets, solution.posterior.linear.parts, solution.noise, strict=True)
    for dataset, part, noise in parts:
        residuals = dataset.compute_residuals(values)
        linearised = part.residuals + part.apply_jacobian(shift)
        gradient[part.columns] += (residuals - linearised) @ part.jacobian / noise**2
        chi2_change += (residuals - linearised) @ (residuals + linearised) / noise**2
    return gradient, chi2_change


class _Refit(NamedTuple):
    """A root of g, within `_TOLERANCE`."""

    v: np.ndarray
    g: np.ndarray
    theta: np.ndarray  # not clipped to the bounds
    chi2_change: float
    slope: np.ndarray  # ∂g/∂v


def _solve_refit(
    target: Target, basis: np.ndarray, shift: np.ndarray, v: np.ndarray, slope: np.ndarray
) -> _Refit | None:
    """Solve g(v) = 0 at the undisplaced δθ = `shift`, by Broyden's method from `v` and `slope`."""
    prior, errors = target.solution.space.prior, [math.inf, math.inf]
    step = np.zeros_like(v)
    with contextlib.suppress(*EVALUATION_ERRORS, np.linalg.LinAlgError):
        for _ in range(_MAX_ITERATIONS):
            theta = target.solution.theta.copy()
            theta[prior.free] += shift + basis @ v
            gradient, chi2_change = _compute_nonlinearity(target, prior.clip(theta))
            g = v + gradient @ basis
            if (error := float(np.linalg.norm(g))) <= _TOLERANCE:
                slope = _compute_slope(target, basis, prior.clip(theta))
                return _Refit(v, g, theta, chi2_change, slope)
            if not error < _MAX_GROWTH * max(min(errors), _MAX_SECANT_ERROR):
                break
            if error > _MAX_CONTRACTION * errors[-2]:
                slope = _compute_slope(target, basis, prior.clip(theta))
                errors.append(math.inf)
            elif step.any() and error < _MAX_SECANT_ERROR:
                slope = slope + np.outer(g, step) / (step @ step)
            errors.append(error)
            step = -np.linalg.solve(slope, g)
            v = v + step
    return None


@np.errstate(all="ignore")
def solve_position(reference: Reference, u: np.ndarray) -> Position:
    """Return θ and the excess, which is infinite outside the bounds and NaN if g has no root."""
    target, solution = reference.target, reference.target.solution
    head, basis = u[: target.unconstrained_count], reference.root[:, : target.unconstrained_count]
    shift = (reference.centre - solution.theta)[solution.space.prior.free] + reference.root @ u
    for fractions in _CONTINUATION_SCHEDULES:
        v, slope = np.zeros_like(head), np.eye(len(head))
        for previous, fraction in zip((1.0, *fractions), fractions, strict=False):
            # To leading order, v is quadratic in the shift.
            start = v * (fraction / previous) ** 2
            if not (refit := _solve_refit(target, basis, fraction * shift, start, slope)):
                break
            v, slope = refit.v, refit.slope
        sign, log_volume = np.linalg.slogdet(slope)
        if not (refit and sign > 0):
            continue
        # A constrained parameter can pass its bound by round-off only.
        theta = solution.space.prior.clip(refit.theta)
        if np.any((theta != refit.theta) & ~target.constrained):
            return Position(u, theta, math.inf)
        # θ is the exact image of u + g, so the excess is taken there.
        excess = refit.chi2_change + np.sum((head + v) ** 2 - (head + refit.g) ** 2)
        return Position(u, theta, excess + 2 * log_volume)
    return Position(u, solution.theta, math.nan)


class ImplicitChain(MetropolisChain):
    """A chain whose positions are those of `solve_position`.

    `expansion` screens each linearised step, so `position.excess` is only what it omits.
    """

    max_length = 500

    def __init__(
        self,
        target: Target,
        laplace_draw: np.ndarray,
        rng: np.random.Generator,
        expansion: ExcessExpansion,
    ) -> None:
        self._expansion = expansion
        super().__init__(target, laplace_draw, rng)

    def _evaluate_position(self, reference: Reference, u: np.ndarray) -> Position:
        position = solve_position(reference, u)
        if self.diverged and math.isnan(position.excess):
            self.diverged[-1] = True
        expanded_excess = self._expansion.compute_excess(reference, u)
        return position._replace(excess=position.excess - expanded_excess)

    @functools.cached_property
    def _dynamics(self) -> HyperDynamics:
        return HyperDynamics(self.target)

    def _propose_hyper(
        self, state: LinearisedState, hyper: np.ndarray, values: np.ndarray, log_correction: float
    ) -> LinearisedState:
        """Accept or reject `hyper`, the constrained `values` and a new feature.

        `log_correction` is ln(density of the reverse proposal / density of this proposal).
        """
        reference = self.target.draw_reference(hyper, self.rng)
        proposal = LinearisedState(reference, values, *reference.match_constrained(state.u, values))
        log_ratio = proposal.log_density - state.log_density + log_correction
        return proposal if self._accept(log_ratio) else state

    def _step_leapfrog(self, state: LinearisedState) -> LinearisedState:
        hyper, log_correction = self._dynamics.propose_hyper(state.hyper, state.values, self.rng)
        return self._propose_hyper(state, hyper, state.values, log_correction)

    def _step_interweaving(self, state: LinearisedState) -> LinearisedState:
        if not self.target.solution.space.prior.adaptive[self.target.constrained].any():
            return state
        posterior, start = ConstrainedPosterior(state.reference), (state.hyper, state.values)
        end = posterior.run_sweep(*start, self.rng)
        log_correction = posterior.compute_log_density(*start) - posterior.compute_log_density(*end)
        return self._propose_hyper(state, *end, log_correction)

    def _screen_step(self, step: Step, state: LinearisedState) -> LinearisedState:
        """Accept or reject `step` by the expansion of the excess."""
        proposal = step(state)
        old, new = (self._expansion.compute_excess(s.reference, s.u) for s in (state, proposal))
        return proposal if self._accept((old - new) / 2) else state

    def _advance_state(self) -> None:
        rotations = [functools.partial(self._step_rotation, angle=a) for a in PROPOSAL_ANGLES]
        steps: list[Step] = [*rotations, self._step_leapfrog, self._step_interweaving]
        steps *= _STEP_REPEAT_COUNT
        self._run_linearised_steps([functools.partial(self._screen_step, step) for step in steps])


class _LinearisedChain(ImplicitChain):
    """The same chain on the linearised problem, which needs no evaluation of the model."""

    def _evaluate_position(self, reference: Reference, u: np.ndarray) -> Position:
        theta = reference.centre.copy()
        theta[self.target.unbounded.linear.free] += reference.root @ u
        return Position(u, theta, 0.0)


def recentre_target(target: Target, laplace_draw: np.ndarray, rng: np.random.Generator) -> Target:
    """Return `target` linearised at the posterior's mean instead of its mode.

    With many active bounds, the two differ by several standard deviations. The posterior is the
    same, but its excess varies less. `laplace_draw` starts the chain that estimates the mean.
    """
    solution, count = target.solution, len(target.order)
    zero_expansion = ExcessExpansion(np.zeros(count), np.zeros((count, count)))
    pilot = _LinearisedChain(target, laplace_draw, rng, zero_expansion)
    pilot.extend(_PILOT_LENGTH)
    reference = target.draw_reference(solution.hyper_vector, rng)
    shift = (np.mean(pilot.draws, axis=0) - reference.centre)[solution.space.prior.free]
    centre = solve_position(reference, np.linalg.solve(reference.root, shift))
    if not math.isfinite(centre.excess):
        return target
    linear = LinearProblem(solution.datasets, solution.space, centre.theta)
    posterior = linear.with_noise(solution.noise).compute_posterior(solution.hyper_vector)
    return dataclasses.replace(
        target,
        solution=dataclasses.replace(solution, posterior=posterior),
        unbounded=linear.drop_bounds().with_noise(solution.noise),
    )
