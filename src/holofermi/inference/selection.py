"""Stepwise model selection and model ranking, by the evidence.

A fit's *score* is -2 ln(evidence): χ² plus the Occam penalty of its parameters. Lower is better.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from holofermi.inference.descent import EVALUATION_ERRORS

# A difference of scores, or of χ², that equals five standard deviations.
DECISIVE_GAIN = 25.0
# A candidate is fitted only if its predicted gain is within this of the gain that it needs.
_PREDICTION_MARGIN = 15.0


class ScoredFit(Protocol):
    @property
    def score(self) -> float: ...


@dataclass(frozen=True)
class Candidate[F]:
    """One step from the current model: adding or removing the feature `name`.

    Attributes:
        fit: Fits the changed model. It may raise one of `EVALUATION_ERRORS`.
        predicted_gain: A cheap estimate of the decrease in score, such as a score test's.
        min_gain: The gain that accepts the step. It is negative for a step that removes a feature.
    """

    name: str
    fit: Callable[[], F]
    predicted_gain: float = float("inf")
    min_gain: float = DECISIVE_GAIN


@dataclass(frozen=True)
class Selection[F]:
    """The selected fit, the gain in score of each feature in it, and the last rejected fits."""

    fit: F
    gains: dict[str, float]
    rejected: dict[str, F]


def select_model[F: ScoredFit](
    base_fit: F,
    propose: Callable[[F], Iterable[Candidate[F]]],
    refine: Callable[[F], F] = lambda fit: fit,
    gains: Mapping[str, float] | None = None,
) -> Selection[F]:
    """Add and remove features one at a time, until no candidate gains its `min_gain`.

    Candidates are fitted in the order of their predicted surplus, and the first to succeed is
    accepted. A feature that has been removed is not added again, so the search cannot cycle.

    Args:
        base_fit: The fit from which the search starts.
        propose: Returns the forward and the backward steps from a fit.
        refine: Applied to each accepted fit, for instance to estimate the noise again.
        gains: Those of the features that `base_fit` already has.
    """
    fit, gains, removed = base_fit, dict(gains or {}), set[str]()
    while True:
        rejected: dict[str, F] = {}
        candidates = [step for step in propose(fit) if step.name not in removed]
        for candidate in sorted(candidates, key=lambda step: step.min_gain - step.predicted_gain):
            if candidate.predicted_gain < candidate.min_gain - _PREDICTION_MARGIN:
                continue
            try:
                trial = candidate.fit()
            except EVALUATION_ERRORS:
                continue
            if (gain := fit.score - trial.score) > candidate.min_gain:
                break
            rejected[candidate.name] = trial
        else:
            return Selection(fit, gains, rejected)
        if candidate.min_gain < 0:
            removed.add(candidate.name)
            gains.pop(candidate.name, None)
        else:
            gains[candidate.name] = gain
        fit = refine(trial)


def get_best_fit[F: ScoredFit](fits: Iterable[F]) -> F:
    """Return the fit of the lowest score."""
    return min(fits, key=lambda fit: fit.score)


def rank_models(scores: Mapping[str, float]) -> dict[str, float]:
    """Return each model's score less the best one's, by name and with the best model first."""
    best_score = min(scores.values())
    return {name: scores[name] - best_score for name in sorted(scores, key=scores.__getitem__)}
