"""The paper's training protocol (Section 5.3): three stages of Adam, and then BFGS.

Candidates train in parallel, one per core, in short rounds. Each has a separate mesh.
"""

import dataclasses
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from holofermi.errors import AccuracyError, ComputationError, InputError
from holofermi.inference.descent import ProgressCallback
from holofermi.paper import rounds
from holofermi.paper.objective import Objective
from holofermi.paper.protocol import AdamStage, Protocol
from holofermi.precision import with_double_precision
from holofermi.radial.chunks import count_cores

STAGES = ("seeding", "fine-tuning", "deepening", "BFGS")


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingResult:
    """The final candidates, best first, and the loss history."""

    thetas: np.ndarray
    losses: np.ndarray
    history: np.ndarray  # (epochs and steps, candidates); NaN where a candidate was not training
    stage: np.ndarray  # of each row of the history, as an index of STAGES
    interrupted: bool


@dataclasses.dataclass(frozen=True, eq=False)
class _Candidate:
    theta: np.ndarray
    loss: float
    mesh: Any
    rng: np.random.Generator
    state: Any = None  # the optimiser state
    active: bool = True


# Maps a candidate and a count of epochs or steps to its new parameters, state and losses.
_RoundFunction = Callable[[_Candidate, int], tuple[Any, Any, Any]]


@dataclasses.dataclass(eq=False)
class _Trainer:
    objective: Objective
    pool: ThreadPoolExecutor
    progress: ProgressCallback | None
    candidates: list[_Candidate] = dataclasses.field(default_factory=list)
    best: _Candidate | None = None
    history: list[tuple[int, np.ndarray]] = dataclasses.field(default_factory=list)

    @property
    def round_length(self) -> int:
        epoch_budget = self.objective.points_per_round // len(self.objective.target.k)
        return int(np.clip(epoch_budget, 1, rounds.MAX_ROUND_LENGTH))

    def try_build_candidate(self, theta: np.ndarray, rng: np.random.Generator) -> _Candidate | None:
        try:
            return _Candidate(theta, *self.objective.evaluate_loss(theta), rng)
        except InputError, AccuracyError:
            return None

    def add_candidates(self, thetas: Any, rng: np.random.Generator) -> None:
        for theta, candidate_rng in zip(thetas, rng.spawn(len(thetas)), strict=True):
            if candidate := self.try_build_candidate(theta, candidate_rng):
                self.candidates.append(candidate)

    def rank_candidates(self) -> list[_Candidate]:
        return sorted(self.candidates, key=lambda candidate: candidate.loss)

    def run_stage(
        self, index: int, length: int, init_state: Callable, advance: _RoundFunction
    ) -> None:
        @with_double_precision
        def advance_candidate(candidate: _Candidate, count: int) -> tuple[_Candidate, np.ndarray]:
            if candidate.active:
                theta, state, losses = advance(candidate, count)
                losses = np.asarray(losses)[:count]
                if updated := self.try_build_candidate(np.asarray(theta), candidate.rng):
                    is_active = bool(np.isfinite(losses[-1]))
                    return dataclasses.replace(updated, state=state, active=is_active), losses
            # If the solver fails on a candidate, restore its last valid weights and deactivate it.
            return dataclasses.replace(candidate, active=False), np.full(count, np.nan)

        self.candidates = [
            dataclasses.replace(candidate, state=init_state(candidate.theta), active=True)
            for candidate in self.candidates
        ]
        for completed in range(0, length, self.round_length):
            count = min(self.round_length, length - completed)
            results = list(
                self.pool.map(advance_candidate, self.candidates, [count] * len(self.candidates))
            )
            self.candidates = [candidate for candidate, _ in results]
            self.history.append((index, np.stack([losses for _, losses in results], axis=1)))
            best_candidate = self.rank_candidates()[0]
            if self.best is None or best_candidate.loss <= self.best.loss:
                self.best = best_candidate
            if self.progress:
                self.progress(
                    f"{STAGES[index]}, {completed + count}/{length}, loss {best_candidate.loss:.1e}"
                )
            if not any(candidate.active for candidate in self.candidates):
                break

    def run_adam_stage(self, index: int, stage: AdamStage) -> None:
        point_indices = np.tile(np.arange(len(self.objective.target.k)), (self.round_length, 1))

        def advance(candidate: _Candidate, epochs: int) -> tuple[Any, Any, Any]:
            arguments = self.objective, candidate.theta, candidate.state, candidate.mesh
            orders = candidate.rng.permuted(point_indices, axis=1)
            return rounds.run_adam_round(
                *arguments, orders, epochs, stage.batch_size, stage.learning_rate
            )

        self.run_stage(index, stage.epochs, rounds.init_adam, advance)
        self.candidates = self.rank_candidates()[: stage.survivors]

    def run_bfgs_stage(self, index: int, steps: int, tolerance: float) -> None:
        def advance(candidate: _Candidate, steps: int) -> tuple[Any, Any, Any]:
            arguments = self.objective, candidate.theta, candidate.state, candidate.mesh
            return rounds.run_bfgs_round(*arguments, steps, float(tolerance))

        self.run_stage(index, steps, rounds.init_bfgs, advance)

    def build_result(self, count: int, interrupted: bool) -> TrainingResult:
        candidates = self.rank_candidates()
        if self.best is not None and self.best.loss < candidates[0].loss:
            candidates.insert(0, self.best)
        width = max((losses.shape[1] for _, losses in self.history), default=1)
        blocks = [
            np.pad(losses, ((0, 0), (0, width - losses.shape[1])), constant_values=np.nan)
            for _, losses in self.history
        ]
        return TrainingResult(
            np.array([candidate.theta for candidate in candidates[:count]]),
            np.array([candidate.loss for candidate in candidates[:count]]),
            np.concatenate([np.empty((0, width)), *blocks]),
            np.array([index for index, losses in self.history for _ in losses], int),
            interrupted,
        )


@with_double_precision
def train(
    objective: Objective,
    protocol: Protocol,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> TrainingResult:
    """Run the four stages. On `KeyboardInterrupt`, return the best candidates so far."""
    rng = np.random.default_rng(seed)
    trainer = _Trainer(
        objective, ThreadPoolExecutor(count_cores(), thread_name_prefix="holofermi"), progress
    )
    trainer.add_candidates(objective.draw_starts(rng, protocol.seeds), rng)
    if not trainer.candidates:
        raise ComputationError(
            "The solver fails on every initial network. Check the units of ω and k."
        )
    interrupted = False
    try:
        trainer.run_adam_stage(0, protocol.seeding)
        seeds = np.repeat([seed.theta for seed in trainer.candidates], protocol.variants, axis=0)
        seeds *= 1 + protocol.noise * rng.normal(size=seeds.shape)
        trainer.add_candidates(seeds, rng)
        trainer.run_adam_stage(1, protocol.fine_tuning)
        trainer.run_adam_stage(2, protocol.deepening)
        trainer.run_bfgs_stage(3, protocol.bfgs_steps, protocol.bfgs_tolerance)
    except KeyboardInterrupt:
        interrupted = True
    finally:
        # Do not wait for running rounds.
        trainer.pool.shutdown(wait=False, cancel_futures=True)
    return trainer.build_result(protocol.deepening.survivors, interrupted)
