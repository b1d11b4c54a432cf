"""Test each assumption of a fit, average over those in doubt, and seek the cause of a misfit.

Each assumption has a score test: the mode's Jacobian, with a column for each parameter that its
relaxed model releases. A refit confirms a probable violation. The fit then adopts the relaxed
model, or is strained.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from holofermi.fitting.mode import (
    MAX_INTERMEDIATE_STEPS,
    MAX_TRIAL_STEPS,
    RESTRAINED_HYPER_UPPER,
    FitContext,
    Mode,
)
from holofermi.fitting.ranking import fit_family, refit_on_reference
from holofermi.fitting.relaxations import Relaxation, propose_relaxations, propose_rivals
from holofermi.fitting.settings import FitSettings
from holofermi.fitting.spectra import Linewidths, Spectral
from holofermi.fitting.stages import (
    COARSE_NOISE,
    MIN_MISFIT_REDUCTION,
    SOLVER_ERROR,
    STAGES,
    search_modes,
)
from holofermi.inference.checks import SIGNIFICANCE, Check
from holofermi.inference.dataset import (
    FixedNoiseDataset,
    Jacobian,
    compute_differences,
    join_spaces,
)
from holofermi.inference.descent import EVALUATION_ERRORS, Solution, descend
from holofermi.inference.posterior import Posterior
from holofermi.inference.quantity import CONFIDENCE
from holofermi.inference.space import ParameterSpace, Values
from holofermi.inference.violation import Violation
from holofermi.models.free import FreeGeometry

# An assumption is rejected above these ln odds of a violation.
_MAX_LOG_ODDS = math.log(CONFIDENCE / (1 - CONFIDENCE))


@dataclasses.dataclass(frozen=True, eq=False)
class _ExtendedDataset(FixedNoiseDataset):
    """A relaxed dataset at the mode, where its Jacobian extends the fitted model's `jacobian`.

    The further columns are forward differences, so that no further Jacobian is compiled.
    """

    jacobian: Jacobian

    def linearise(self, values: Values) -> tuple[np.ndarray, Jacobian]:
        residuals, space = self.compute_residuals(values), self.space
        added = [name for name in space if name not in self.jacobian]
        differences = compute_differences(self.compute_residuals, values, added, space)
        return residuals, self.jacobian | {name: rows.T for name, rows in differences.items()}


@dataclasses.dataclass(frozen=True, eq=False)
class _Test:
    """The test of one assumption. `log_odds` are those of a violation."""

    relaxation: Relaxation
    violation: Violation | None  # None for a free factor, which is no parameter
    log_odds: float
    refit: Mode | None = None

    @classmethod
    def from_score(cls, mode: Mode, jacobians: Sequence[Jacobian], relaxation: Relaxation) -> Self:
        solution, space = mode.solution, join_spaces(relaxation.datasets)
        released = space.prior.free & ~_map_blocks(solution.space.prior.free, solution.space, space)
        datasets = [
            _ExtendedDataset(*parts) if released.any() else FixedNoiseDataset(*parts[:2])
            for parts in zip(relaxation.datasets, solution.noise, jacobians, strict=True)
        ]
        # This also updates the hyperparameters, since rough fields may imitate the violation.
        linearised = descend(
            datasets,
            solution.values | (relaxation.start or {}),
            solution.hyper,
            space=space.limit_hyper(RESTRAINED_HYPER_UPPER) if mode.restrained else space,
            max_steps=0,
        )
        violation = None
        if released.any():
            violation = Violation.from_posterior(
                linearised.posterior, released, relaxation.prior_odds
            )
        return cls(relaxation, violation, _compute_log_odds(mode, linearised, violation))

    def with_refit(self, context: FitContext, mode: Mode) -> Self:
        """Return the test with the odds of a descent of the relaxed model from `mode`."""
        name, datasets, _, start, adopt, _ = self.relaxation
        context.progress(f"testing an alternative: the {name}")
        refit = context.refit(mode, datasets, start, max_steps=MAX_INTERMEDIATE_STEPS)
        log_odds = _compute_log_odds(mode, refit.solution, self.violation)
        if not (mode.misfit or adopt):
            # Within the noise the linear odds hold, while a descent may end before its mode.
            log_odds = max(log_odds, self.log_odds)
        return dataclasses.replace(self, refit=refit, log_odds=log_odds)

    @property
    def probability(self) -> float:
        return (1 + math.tanh(self.log_odds / 2)) / 2

    def describe(self) -> str:
        return f"The data prefer {self.relaxation.describe(self.refit)}." if self.refit else ""

    def build_check(self) -> Check:
        name = self.relaxation.name
        return Check.from_upper_limit(name, self.log_odds, _MAX_LOG_ODDS, self.describe())


def _compute_log_odds(mode: Mode, relaxed: Solution, violation: Violation | None) -> float:
    # The evidence has no Occam penalty for a free factor, so its gain must be significant.
    log_prior_odds = violation.log_prior_odds if violation else _MAX_LOG_ODDS - SIGNIFICANCE**2 / 2
    return relaxed.log_evidence - mode.solution.log_evidence + log_prior_odds


def _map_blocks(rows: np.ndarray, source: ParameterSpace, target: ParameterSpace) -> np.ndarray:
    """Convert the last axis from θ of `source` to θ of `target`, with 0 for any other block."""
    mapped = np.zeros((*rows.shape[:-1], len(target.prior.mean)), rows.dtype)
    for name in target.keys() & source.keys():
        mapped[..., target.slices[name]] = rows[..., source.slices[name]]
    return mapped


class Assessment(NamedTuple):
    """The datasets and the mode after any adopted relaxation, and the checks of assumptions."""

    context: FitContext
    mode: Mode
    checks: Sequence[Check] = ()
    averaged_tests: Sequence[_Test] = ()

    @property
    def notes(self) -> list[str]:
        return [
            f"{test.describe()} The probability of that is only {test.probability:.0%}, so the fit "
            "keeps its assumption, and the intervals allow for the doubt."
            for test in self.averaged_tests
            if test.violation and test.log_odds > 0 and not self.mode.misfit
        ]

    def widen_posterior(self, posterior: Posterior, rng: np.random.Generator) -> Posterior:
        """Shift a fraction of the draws for each assumption: the probability of its violation."""
        space, draws = posterior.space, posterior.draws.copy()
        for test in self.averaged_tests:
            if violation := test.violation:
                rows = rng.choice(len(draws), round(test.probability * len(draws)), replace=False)
                shifts = violation.draw_shifts(len(rows), rng)
                draws[rows] += _map_blocks(shifts, violation.posterior.linear.space, space)
        return dataclasses.replace(posterior, draws=space.prior.clip(draws))


def _removes_misfit(other: Mode, mode: Mode) -> bool:
    return other.misfit < min(mode.misfit / MIN_MISFIT_REDUCTION, COARSE_NOISE)


def _adopt_model(context: FitContext, refit: Mode) -> tuple[FitContext, Mode]:
    """Repeat the stages from `refit`, whose weights and outliers are those of another model."""
    datasets = [dataset.with_model(refit.family) for dataset in context.datasets]
    context = dataclasses.replace(context, datasets=datasets)
    mode = context.descend(
        datasets, refit.solution.values, min_noise=COARSE_NOISE, max_steps=MAX_INTERMEDIATE_STEPS
    )
    for run_stage in STAGES.values():
        mode = run_stage(context, mode)
    return context, mode


def _is_testable(mode: Mode) -> bool:
    """Whether the spectra's residuals exceed a solver's error, and are not a formula's widths."""
    spectra = [each for each in mode.residuals if isinstance(each.dataset.observable, Spectral)]
    floor = max(SOLVER_ERROR, mode.family.misfit_floor)
    if all(residuals.mean < floor for residuals in spectra or mode.residuals):
        return False
    (first, *others), linewidths = (
        mode.residuals,
        isinstance(mode.datasets[0].observable, Linewidths),
    )
    return bool(others) or not (linewidths and first.noiseless)


def _run_tests(
    context: FitContext, mode: Mode, settings: FitSettings
) -> tuple[list[_Test], list[Check]]:
    """Return the tests, and a failed check for each that cannot be computed."""
    tests, errors = list[_Test](), []
    jacobians = [dataset.linearise(mode.solution.values)[1] for dataset in mode.datasets]
    for relaxation in propose_relaxations(mode, settings):
        try:
            tests.append(_Test.from_score(mode, jacobians, relaxation))
        except EVALUATION_ERRORS as error:
            errors.append(Check.from_error(relaxation.name, error))
    tests.sort(key=lambda test: -test.log_odds)
    for index, test in enumerate(tests):
        # One violation raises the other scores too, so the first two are both refitted.
        explained = index > 1 and max(other.log_odds for other in tests[:index]) > _MAX_LOG_ODDS
        if test.log_odds > 0 and not explained:
            try:
                tests[index] = test.with_refit(context, mode)
            except EVALUATION_ERRORS as error:
                errors.append(Check.from_error(test.relaxation.name, error))
    return tests, errors


def assess_assumptions(context: FitContext, mode: Mode, settings: FitSettings) -> Assessment:
    """Test the assumptions of `mode`, and return the result for the model that the data allow."""
    if not _is_testable(mode):
        return Assessment(context, mode)
    reference = mode
    if mode.misfit and len(mode.datasets) > 1:
        # This restores the weight of the inconsistent dataset.
        reference = context.try_refit(mode, min_noise=SOLVER_ERROR, max_steps=MAX_TRIAL_STEPS)
    tests, errors = _run_tests(context, reference, settings)
    best = max((test for test in tests if test.refit), key=lambda test: test.log_odds, default=None)
    if best and best.refit and best.log_odds > _MAX_LOG_ODDS:
        if best.relaxation.adopt:
            return assess_assumptions(*_adopt_model(context, best.refit), settings)
        explained = not mode.misfit or _removes_misfit(best.refit, mode)
        return Assessment(context, mode, [best.build_check()] * explained)
    if errors:
        return Assessment(context, mode, errors)
    checks = [test.build_check() for test in tests] + _check_horizon(context, mode, settings)
    return Assessment(context, mode, checks, tests)


def _check_horizon(context: FitContext, mode: Mode, settings: FitSettings) -> list[Check]:
    """Compare a free geometry that was stated to be extremal with one that need not be."""
    if not (settings.extremal and settings.model == "free") or mode.misfit:
        return []
    family = FreeGeometry(settings.geometry, mode.family.mass)
    try:
        other = fit_family(dataclasses.replace(context, max_attempts=1), mode, family, {})
        reference = refit_on_reference(context, mode, mode)
    except EVALUATION_ERRORS as error:
        return [Check.from_error("horizon", error)]
    log_odds = other.solution.log_evidence - reference.solution.log_evidence
    message = "A horizon at T > 0 fits better. Leave out `extremal`."
    return [Check.from_upper_limit("horizon", log_odds, _MAX_LOG_ODDS, message)]


def find_misfit_cause(context: FitContext, mode: Mode, settings: FitSettings) -> Check:
    """Return the failed check of the first rival that removes the misfit, or else `cause`."""
    names = []
    for rival in propose_rivals(mode, settings):
        context.progress(f"testing an alternative: the {rival.name}")
        datasets = [dataset.replace(fitted_noise_model=None) for dataset in rival.datasets]
        try:
            other = search_modes(FitContext(datasets, context.rng, max_attempts=1))
        except EVALUATION_ERRORS:
            continue
        if other.residuals[0].mean < 0.98 * mode.residuals[0].mean and _removes_misfit(other, mode):
            message = f"Likely cause: the data fit {rival.describe(other)}."
            return Check(rival.name, other.misfit, None, "strained", message)
        names.append(rival.name)
    message = "The cause of the misfit was not found."
    if names:
        message += f" Searches with another {', '.join(dict.fromkeys(names))} did not remove it."
    return Check("cause", None, None, "strained", message)
