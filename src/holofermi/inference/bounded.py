"""The interval of a function that is not linear in a parameter near its lower bound of 0.

The resistivity is linear in α², but α, σ_DC and the Drude weight are not: at α = 0 their slopes by
α² are infinite.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from holofermi.inference.posterior import Posterior
from holofermi.inference.quantity import CONFIDENCE, Quantity
from holofermi.inference.space import Values
from holofermi.io.options import Count


def summarise_near_bound(
    posterior: Posterior, function: Callable[[Values], Any], count: int, index: int
) -> Quantity:
    """As `Posterior.summarise_function`, but exact in θ[`index`] if its draws reach down to 0.

    The other parameters follow that one by linear regression. `function` is evaluated along that
    line, and is linearised only in the remainder of each draw. The interval also holds the one at
    the best value of that parameter, since 0 is often its true value.
    """
    theta, shifts = posterior.theta, posterior.draws - posterior.theta
    column = shifts[:, index]
    if posterior.kind != "laplace" or theta[index] >= column.std():
        return posterior.summarise_function(function, count)
    Count("", 2).validate("draws", count)
    response = (column - column.mean()) @ shifts
    response /= response[index]
    remainder = dataclasses.replace(posterior, draws=theta + (shifts - np.outer(column, response)))
    with np.errstate(invalid="ignore"):
        value, samples = remainder.evaluate_draws(function, count)
        samples = np.where(np.isinf(value), 0.0, samples - value)
    spread = posterior.summarise_samples(np.zeros_like(value), samples)
    # The parameter's own interval is one-sided, so its last stratum is put at the upper limit.
    stratum_count = min(round(1 / (1 - CONFIDENCE)), len(samples))
    # A linearised draw may lie slightly below 0.
    column = np.minimum(abs(theta[index] + column) - theta[index], np.quantile(column, CONFIDENCE))
    for rows in np.array_split(np.argsort(column[:count]), stratum_count):
        values = posterior.space.unpack(theta + np.median(column[rows]) * response)
        samples[rows] += np.asarray(function(values))
    interval = dataclasses.replace(posterior, kind="posterior").summarise_samples(value, samples)
    return interval.span(Quantity(value, value + spread.low, value + spread.high))
