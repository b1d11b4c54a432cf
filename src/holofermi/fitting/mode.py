"""A posterior mode of a fit of spectra, and the descents that lead from one mode to the next."""

import contextlib
import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from holofermi.dirac.request import DEFAULT_TOLERANCE
from holofermi.fitting.measurement import Measurement
from holofermi.fitting.residuals import ResidualStatistics
from holofermi.inference.averaging import MIN_MODEL_WEIGHT, compute_model_weight
from holofermi.inference.dataset import join_spaces
from holofermi.inference.descent import EVALUATION_ERRORS, ProgressCallback, Solution, descend
from holofermi.inference.space import Values
from holofermi.models.family import Family

# The step limits of a descent that must converge, of one that a later stage continues, and of one
# that starts near its optimum and only tests a change of the model.
MAX_STEPS = 60
MAX_INTERMEDIATE_STEPS = 14
MAX_TRIAL_STEPS = 4
# The limit on the repetitions of a search, each from the best result so far or from new starts.
MAX_ATTEMPTS = 3
# Maximising the evidence would absorb a systematic misfit by widening the prior, which gives rough
# fields. A *restrained* descent limits each hyperparameter to this many standard deviations.
RESTRAINED_HYPER_UPPER = 1.0
# The relative error that computed data may have.
SOLVER_ERROR = 10 * DEFAULT_TOLERANCE


@dataclasses.dataclass(frozen=True, eq=False)
class Mode:
    """A solution, with the other local minima of comparable evidence.

    `rivals` are the fits with another kind of interior that the intervals must span.
    """

    solution: Solution[Measurement]
    restrained: bool = True
    secondary_modes: tuple[Mode, ...] = ()
    rivals: tuple[Mode, ...] = ()

    @property
    def datasets(self) -> tuple[Measurement, ...]:
        return self.solution.datasets

    @property
    def family(self) -> Family:
        return self.datasets[0].family

    @functools.cached_property
    def residuals(self) -> list[ResidualStatistics]:
        return [ResidualStatistics(self.solution, index) for index in range(len(self.datasets))]

    @property
    def misfit(self) -> float:
        return max(residuals.misfit for residuals in self.residuals)

    @property
    def at_noise_floor(self) -> bool:
        return any(residuals.at_noise_floor for residuals in self.residuals)

    @property
    def exact(self) -> bool:
        """Whether all residuals are as small as the numerical error of computed data."""
        return all(residuals.mean < self.family.misfit_floor for residuals in self.residuals)

    @property
    def has_systematic_error(self) -> bool:
        return any(residuals.systematic for residuals in self.residuals)

    @property
    def score(self) -> float:
        """-2 ln(evidence), including the prior odds of the family's radial coordinate."""
        return -2 * (self.solution.log_evidence + self.family.log_prior_odds)

    def with_secondary_modes(self, modes: Sequence[Mode]) -> Mode:
        """Return this mode with those of `modes` that the evidence does not reject.

        The prior odds of a radial coordinate do not count: they make no geometry less probable.
        """
        log_evidence = self.solution.log_evidence
        plausible = tuple(
            mode
            for mode in modes
            if compute_model_weight(2 * (log_evidence - mode.solution.log_evidence))
            >= MIN_MODEL_WEIGHT
        )
        return dataclasses.replace(self, secondary_modes=plausible)


@dataclasses.dataclass(frozen=True, eq=False)
class FitContext:
    """The inputs that all stages of a fit share."""

    datasets: Sequence[Measurement]
    rng: np.random.Generator
    progress: ProgressCallback = lambda line: None
    max_attempts: int = MAX_ATTEMPTS

    def descend(
        self,
        datasets: Sequence[Measurement],
        start: Values,
        hyper: dict[str, np.ndarray] | None = None,
        *,
        restrained: bool = True,
        min_noise: float | None = None,
        max_steps: int = MAX_STEPS,
    ) -> Mode:
        """Run one descent. `min_noise`, if given, replaces each dataset's relative noise floor."""
        if min_noise:
            datasets = [dataset.replace(min_noise=min_noise) for dataset in datasets]
        space = join_spaces(datasets)
        space = space.limit_hyper(RESTRAINED_HYPER_UPPER) if restrained else space
        solution = descend(
            datasets, start, hyper, space=space, max_steps=max_steps, progress=self.progress
        )
        return Mode(solution, restrained)

    def refit(
        self,
        mode: Mode,
        datasets: Sequence[Measurement] | None = None,
        start: Values | None = None,
        *,
        min_noise: float | None = None,
        max_steps: int = MAX_STEPS,
    ) -> Mode:
        """Descend from `mode`, on other `datasets` if given. `start` overrides the mode's blocks.

        Raises one of `EVALUATION_ERRORS` if the model cannot be computed at the start.
        """
        refitted = self.descend(
            datasets or mode.datasets,
            mode.solution.values | (start or {}),
            mode.solution.hyper,
            restrained=mode.restrained,
            min_noise=min_noise,
            max_steps=max_steps,
        )
        return dataclasses.replace(mode, solution=refitted.solution)

    def try_refit(
        self,
        mode: Mode,
        datasets: Sequence[Measurement] | None = None,
        start: Values | None = None,
        *,
        min_noise: float | None = None,
        max_steps: int = MAX_STEPS,
    ) -> Mode:
        """As `refit`, but return `mode` itself if the model cannot be computed at the start."""
        with contextlib.suppress(*EVALUATION_ERRORS):
            return self.refit(mode, datasets, start, min_noise=min_noise, max_steps=max_steps)
        return mode
