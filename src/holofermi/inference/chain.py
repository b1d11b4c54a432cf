"""One Markov chain of the No-U-Turn sampler (Hoffman and Gelman; multinomial, as Betancourt).

The density is exp(-(u² + excess)/2) within the bounds (see `target`). NUTS updates u. Between its
trajectories, Metropolis steps update the hyperparameters and the feature at fixed u, which avoids
the funnel of a hierarchical prior.

Without the excess, Hamilton's equations rotate (u, momentum) and reflect at the bounds, so times
are angles in radians. Most steps are that exact motion alone, and need no Jacobian. A step whose
energy error is too large is repeated with the force of the excess, in a growing number of substeps
(within-orbit adaptation, Bou-Rabee et al. 2025).
"""

import math
from typing import NamedTuple, Self

import numpy as np

from holofermi.inference.metropolis import MetropolisChain
from holofermi.inference.reflection import rotate_with_reflections
from holofermi.inference.target import Position, Reference, Target

# A trajectory doubles this many times, unless it makes a U-turn first.
_MAX_TREE_DEPTH = 2
# The numbers of substeps with which a step is tried, in order. With 0 it is the rotation alone.
_SUBSTEP_COUNTS = (0, 2, 6, 18)
# The allowed range of the energy within a step. A step diverges if every substep count exceeds it.
# At 4, runs that just reach their effective sample size underestimate a curved tail by 4%.
_MAX_ENERGY_ERROR = 1.5
# Only the force leads a trajectory into a tail that the reference lacks. The odds that a trajectory
# skips the rotation alone are therefore this many times the rate at which that rotation fails.
_FORCE_ODDS_PER_FAILURE_RATE = 20


class _PhasePoint(NamedTuple):
    position: Position
    momentum: np.ndarray

    @property
    def energy(self) -> float:
        u = self.position.u
        return (u @ u + self.momentum @ self.momentum + self.position.excess) / 2


class _Tree(NamedTuple):
    """A segment of a trajectory, from `near` to `far` in the direction in which it grew."""

    near: _PhasePoint
    far: _PhasePoint
    proposal: _PhasePoint
    log_weight: float
    momentum_sum: np.ndarray
    valid: bool

    @classmethod
    def from_point(cls, point: _PhasePoint, valid: bool = True) -> Self:
        return cls(point, point, point, -point.energy, point.momentum, valid)


class Chain(MetropolisChain):
    """A chain on the sheared posterior."""

    max_length = 1500

    def __init__(self, target: Target, laplace_draw: np.ndarray, rng: np.random.Generator) -> None:
        super().__init__(target, laplace_draw, rng)
        self._substep_counts: tuple[int, ...] = _SUBSTEP_COUNTS  # of the current trajectory
        # The initial counts keep an early failure from forcing every trajectory.
        self._rotation_count, self._failure_count = _FORCE_ODDS_PER_FAILURE_RATE, 0

    def _evaluate_position(self, reference: Reference, u: np.ndarray) -> Position:
        return reference.evaluate(u)

    def _apply_force(self, point: _PhasePoint, time: float) -> _PhasePoint:
        position = point.position
        if position.force is None:
            position = self.reference.evaluate(position.u, with_force=True)
        assert position.force is not None
        return _PhasePoint(position, point.momentum + time * position.force)

    def _integrate(self, point: _PhasePoint, step: float, substeps: int) -> _PhasePoint | None:
        """Return the end of a step, or None as soon as the energy error is too large.

        A substep is a rotation between two half kicks (Strang splitting, Shahbaba et al. 2014).
        """
        energies, angle, with_force = [point.energy], step / max(substeps, 1), substeps > 0
        for _ in range(max(substeps, 1)):
            point = self._apply_force(point, angle / 2) if with_force else point
            constraints = self.reference.constraints
            rotated = rotate_with_reflections(point.position.u, point.momentum, angle, constraints)
            if rotated is None:
                return None
            point = _PhasePoint(self.reference.evaluate(rotated[0], with_force), rotated[1])
            point = self._apply_force(point, angle / 2) if with_force else point
            energies.append(point.energy)
            if not max(energies) - min(energies) < _MAX_ENERGY_ERROR or math.isnan(energies[-1]):
                return None
        return point

    def _take_step(self, start: _PhasePoint, step: float) -> _PhasePoint | None:
        """Use the fewest substeps that suffice. Detailed balance requires as many in reverse."""
        for index, substeps in enumerate(self._substep_counts):
            end = self._integrate(start, step, substeps)
            if not substeps:
                self._rotation_count += 1
                self._failure_count += end is None
            if end:
                fewer_counts = self._substep_counts[:index]
                irreversible = any(self._integrate(end, -step, count) for count in fewer_counts)
                return None if irreversible else end
        self.diverged[-1] = True
        return None

    def _build_tree(self, start: _PhasePoint, step: float, depth: int) -> _Tree:
        if depth == 0:
            end = self._take_step(start, step)
            return _Tree.from_point(end or start, valid=end is not None)
        if not (first := self._build_tree(start, step, depth - 1)).valid:
            return first
        return self._merge_trees(first, self._build_tree(first.far, step, depth - 1), biased=False)

    def _merge_trees(self, old: _Tree, new: _Tree, biased: bool) -> _Tree:
        if not new.valid:
            return old._replace(valid=False)
        log_weight = np.logaddexp(old.log_weight, new.log_weight)
        log_odds = new.log_weight - (old.log_weight if biased else log_weight)
        proposal = new.proposal if self._accept(log_odds) else old.proposal
        total = old.momentum_sum + new.momentum_sum
        no_u_turn = total @ old.near.momentum > 0 and total @ new.far.momentum > 0
        return _Tree(old.near, new.far, proposal, log_weight, total, bool(no_u_turn))

    def _run_trajectory(self) -> None:
        forced = self.rng.uniform() < self._force_odds / (1 + self._force_odds)
        self._substep_counts = _SUBSTEP_COUNTS[1:] if forced else _SUBSTEP_COUNTS
        momentum = self.rng.normal(size=len(self.position.u))
        tree = _Tree.from_point(_PhasePoint(self.position, momentum))
        # A draw then lies a quarter period from its start on average, where a Gaussian's is
        # independent of it.
        step = math.pi / 2**_MAX_TREE_DEPTH
        for depth in range(_MAX_TREE_DEPTH):
            if self.rng.uniform() < 0.5:
                tree, step = tree._replace(near=tree.far, far=tree.near), -step
            tree = self._merge_trees(tree, self._build_tree(tree.far, step, depth), biased=True)
            if not tree.valid:
                break
        self.position = tree.proposal.position

    @property
    def _force_odds(self) -> float:
        return _FORCE_ODDS_PER_FAILURE_RATE * self._failure_count / self._rotation_count

    def _advance_state(self) -> None:
        self._run_trajectory()
        prior = self.target.solution.space.prior
        # The more Jacobians a trajectory needs, the more Metropolis steps are cheap beside it.
        for _ in range(2 + round(self._force_odds)):
            if len(prior.hyper_upper) or len(prior.features):
                self._run_linearised_steps(self._hyper_steps)
            if self._failure_count:
                self._update_position()
