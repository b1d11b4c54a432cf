"""Diagnostic checks of a fit, and their outcomes."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np

from holofermi.inference.prior import Prior

Outcome = Literal["ok", "strained", "failed"]

# A test statistic is significant at this many standard deviations. A fit makes dozens of tests, of
# which noise then triggers one in about a thousand fits.
SIGNIFICANCE = 4.0
# A fit may move a calibrated quantity by less than this many standard deviations of its prior.
MAX_PULL = 3.0


@dataclasses.dataclass(frozen=True)
class Check:
    """One test of a fit. `message` explains an outcome other than "ok", and is otherwise empty."""

    name: str
    value: float | None
    limit: float | None
    outcome: Outcome
    message: str = ""

    @classmethod
    def from_upper_limit(
        cls,
        name: str,
        value: float,
        limit: float,
        message: str,
        failure_outcome: Outcome = "strained",
    ) -> Self:
        """Check that `value` is at most `limit`. NaN fails the check."""
        passed = bool(value <= limit)
        reported_value = float(value) if math.isfinite(value) else None
        outcome = "ok" if passed else failure_outcome
        return cls(name, reported_value, float(limit), outcome, "" if passed else message)

    @classmethod
    def from_error(cls, name: str, error: Exception) -> Self:
        """Return the failed check `name`, whose computation raised `error`."""
        return cls(
            name, None, None, "strained", f"The check {name!r} could not be computed: {error}"
        )


def compute_pull(prior: Prior, value: Any) -> float:
    """Return the largest distance of a free parameter from its prior's mean, in prior widths."""
    distances = abs(np.ravel(value) - prior.mean)[prior.free] / prior.base_widths[prior.free]
    return float(distances.max(initial=0.0))


def check_pull(name: str, pull: float, change: str, option: str, limit: float = MAX_PULL) -> Check:
    """Check that `pull` is below `limit`. `change` says what moved, and `option` states it."""
    message = (
        f"The fit pulls {change} by {pull:.1f} standard deviations. Either `{option}` needs "
        "another value, or the model lacks something that this shift imitates."
    )
    # A parameter that has reached a bound at `limit` fails.
    return Check.from_upper_limit(name, round(pull, 2), limit - 0.01, message)


def get_worst_outcome(checks: Iterable[Check]) -> Outcome:
    """Return "failed" if any check failed, else "strained" if any is strained, else "ok"."""
    outcomes = {check.outcome for check in checks}
    return "failed" if "failed" in outcomes else "strained" if "strained" in outcomes else "ok"
