"""The Metropolis steps of a Markov chain on the density exp(-(u² + excess)/2) of `target`.

A proposal is a sequence of cheap steps that is in detailed balance if the excess is zero. One
evaluation of the excess then accepts or rejects it (surrogate transitions, Liu 2001).
"""

import abc
import functools
import math
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from holofermi.inference.laplace import compute_hyper_proposal
from holofermi.inference.reflection import Constraints, rotate_with_reflections
from holofermi.inference.target import Position, Reference, Target

# Each Metropolis proposal rotates by one of these angles, at random. A right angle proposes an
# independent draw, and a small one a random-walk step (Crank-Nicolson).
PROPOSAL_ANGLES = np.pi / np.array([2, 4, 8])
# A proposal changes this many hyperparameters, so that it is accepted however many there are.
_HYPER_BLOCK_SIZE = 3


class LinearisedState(NamedTuple):
    """A state of the chain on the linearised problem."""

    reference: Reference
    values: np.ndarray  # of the constrained parameters
    u: np.ndarray
    log_density: float  # of the hyperparameters and `values`

    @property
    def hyper(self) -> np.ndarray:
        return self.reference.hyper


type Step = Callable[[LinearisedState], LinearisedState]


class MetropolisChain(abc.ABC):
    """A chain that starts at its own random draw from the Laplace approximation.

    Args:
        target: The posterior.
        laplace_draw: A θ within the bounds, which sets the initial constrained parameters.
        rng: The chain's own random stream.
    """

    max_length: ClassVar[int]  # the number of draws at which an unmixed chain stops

    def __init__(self, target: Target, laplace_draw: np.ndarray, rng: np.random.Generator) -> None:
        self.target, self.rng = target, rng
        self.draws: list[np.ndarray] = []
        self.diverged: list[bool] = []  # for each draw
        self._hyper_root = compute_hyper_proposal(target.solution)
        self._initialise(laplace_draw)

    def _initialise(self, laplace_draw: np.ndarray) -> None:
        """Start at a random point. Where the reference is far off there, move toward the mode."""
        target, solution = self.target, self.target.solution
        hyper_shift = self.rng.normal(size=len(self._hyper_root)) @ self._hyper_root
        u = self.rng.normal(size=len(target.order))
        for fraction in (1.0, 0.5, 0.25, 0.0):
            hyper = solution.hyper_vector + fraction * hyper_shift
            hyper = np.minimum(hyper, solution.space.prior.hyper_upper)
            values = (fraction * laplace_draw + (1 - fraction) * solution.theta)[target.constrained]
            self.reference = target.draw_reference(hyper, self.rng)
            start = self.reference.match_constrained(fraction * u, values)[0]
            self.position = self._evaluate_position(self.reference, start)
            if self.position.excess < len(u):
                break

    @abc.abstractmethod
    def _evaluate_position(self, reference: Reference, u: np.ndarray) -> Position:
        """Return θ and the excess at `u`."""

    @abc.abstractmethod
    def _advance_state(self) -> None:
        """Move `reference` and `position` to the next draw."""

    @np.errstate(invalid="ignore")  # the excess is infinite where the model cannot be computed
    def extend(self, length: int) -> None:
        """Run until the chain has `length` draws."""
        while len(self.draws) < length:
            self.diverged.append(False)
            self._advance_state()
            self.draws.append(self.position.theta)

    def _accept(self, log_ratio: float) -> bool:
        return bool(-self.rng.exponential() < log_ratio)

    def _step_hyper(self, state: LinearisedState, indices: np.ndarray) -> LinearisedState:
        """Take a linearised Metropolis step of the feature and some hyperparameters of `indices`.

        A constrained parameter either keeps its value, which suits one that the data determine, or
        scales with its prior's width (interweaving, Yu and Meng 2011).
        """
        target, solution, rng = self.target, self.target.solution, self.rng
        prior, constrained, old_hyper = solution.space.prior, target.constrained, state.hyper
        old = np.linalg.solve(self._hyper_root.T, old_hyper - solution.hyper_vector)
        angles = np.zeros(len(old))
        angles[rng.permutation(indices)[:_HYPER_BLOCK_SIZE]] = rng.choice(PROPOSAL_ANGLES)
        # Half of the steps are a plain random walk, which cannot stick in a tail that is heavier
        # than the Laplace approximation's.
        if rng.integers(2):
            new, log_correction = old + angles * rng.normal(size=len(old)), 0.0
        else:
            new = np.cos(angles) * old + np.sin(angles) * rng.normal(size=len(old))
            log_correction = (new @ new - old @ old) / 2
        hyper = old_hyper + (new - old) @ self._hyper_root
        log_scales = prior.design[constrained] @ (hyper - old_hyper) * rng.integers(2)
        values = state.values + np.expm1(log_scales) * (state.values - prior.mean[constrained])
        lower, upper = target.constrained_bounds
        if np.any(hyper > prior.hyper_upper) or np.any((values < lower) | (values > upper)):
            return state
        reference = target.draw_reference(hyper, rng)
        proposal = LinearisedState(reference, values, *reference.match_constrained(state.u, values))
        log_ratio = proposal.log_density - state.log_density + log_scales.sum()
        return proposal if self._accept(log_ratio + log_correction) else state

    def _step_rotation(
        self, state: LinearisedState, start_index: int = 0, angle: float = math.pi / 2
    ) -> LinearisedState:
        """Follow the linearised dynamics of u[`start_index`:] for the time `angle`."""
        reference, (normals, distances) = state.reference, state.reference.constraints
        head, tail = np.split(state.u, [start_index])
        constraints = Constraints(normals[:, start_index:], distances)
        momentum = self.rng.normal(size=len(tail))
        if not (rotated := rotate_with_reflections(tail, momentum, angle, constraints)):
            return state
        u = np.append(head, rotated[0])
        values = reference.compute_constrained(u[self.target.unconstrained_count :])
        return LinearisedState(reference, values, *reference.match_constrained(u, values))

    @functools.cached_property
    def _hyper_steps(self) -> list[Step]:
        """The steps of one update of the hyperparameters.

        Constrained parameters and their prior's widths limit each other's steps, so they alternate
        once more for each such parameter.
        """
        design, count = self.target.solution.space.prior.design, self.target.unconstrained_count
        coupling = design[self.target.constrained] != 0
        step_any = functools.partial(self._step_hyper, indices=np.arange(design.shape[1]))
        step_coupled = functools.partial(self._step_hyper, indices=np.flatnonzero(coupling.any(0)))
        step_constrained = functools.partial(self._step_rotation, start_index=count)
        return [
            *[step_any] * (design.shape[1] // _HYPER_BLOCK_SIZE + 2),
            *[step_coupled, step_constrained] * int(coupling.any(1).sum()),
        ]

    def _run_linearised_steps(self, steps: Sequence[Step]) -> None:
        """Take `steps` on the linearised problem, and correct them with one evaluation."""
        values = self.position.theta[self.target.constrained]
        matched = self.reference.match_constrained(self.position.u, values)
        state = LinearisedState(self.reference, values, *matched)
        # In a random order, the sequence of steps is in detailed balance as a whole.
        for index in self.rng.permutation(len(steps)).tolist():
            state = steps[index](state)
        if state.values is not values:
            self._propose(state.reference, state.u)

    def _update_position(self) -> None:
        """Take a Metropolis step along a rotation with a new momentum, at fixed hyperparameters."""
        u, angle = self.position.u, self.rng.choice(PROPOSAL_ANGLES)
        momentum = self.rng.normal(size=len(u))
        if rotated := rotate_with_reflections(u, momentum, angle, self.reference.constraints):
            self._propose(self.reference, rotated[0])

    def _propose(self, reference: Reference, u: np.ndarray) -> None:
        """Accept or reject a move that is in detailed balance if the excess is zero."""
        position = self._evaluate_position(reference, u)
        if self._accept((self.position.excess - position.excess) / 2):
            self.reference, self.position = reference, position
