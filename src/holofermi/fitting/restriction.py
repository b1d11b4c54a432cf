"""The stage that fixes the optional parameters of a model, if the data do not need them."""

from statistics import NormalDist

import numpy as np

from holofermi.fitting.mode import FitContext, Mode
from holofermi.inference.dataset import join_spaces
from holofermi.inference.quantity import CONFIDENCE


def restrict_model(context: FitContext, mode: Mode) -> Mode:
    """Refit with `Family.propose_restriction`, if the values that it fixes lie in their intervals.

    The search needs these parameters, in case they are large. The restricted family lists them
    among its assumptions, so that the intervals still allow for a small violation.
    """
    if (family := mode.family.propose_restriction()) is None:
        return mode
    solution = mode.solution
    datasets = [dataset.with_model(family) for dataset in mode.datasets]
    space = join_spaces(datasets)
    fixed = {
        name: space.means[name]
        for name in space
        if solution.space[name].free.any() and not space[name].free.any()
    }
    distances = np.hstack(
        [(solution.values[name] - value) / solution.errors[name] for name, value in fixed.items()]
    )
    # The intervals hold jointly (Bonferroni).
    if abs(distances).max() > -NormalDist().inv_cdf((1 - CONFIDENCE) / 2 / len(distances)):
        return mode
    return context.try_refit(mode, datasets, fixed)
