"""Families of geometries ranked by their evidence, on the same data, weights and outliers."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any

from holofermi.fitting.mode import MAX_INTERMEDIATE_STEPS, FitContext, Mode
from holofermi.fitting.stages import SOLVER_ERROR, STAGES, FitStage, find_mode
from holofermi.inference.averaging import MIN_MODEL_WEIGHT, compute_model_weight
from holofermi.inference.descent import EVALUATION_ERRORS
from holofermi.inference.quantity import CONFIDENCE
from holofermi.inference.selection import rank_models
from holofermi.models.family import Family


def refit_on_reference(context: FitContext, mode: Mode, reference: Mode) -> Mode:
    """Refit `mode` with the weights and outliers of `reference`, so that evidences are comparable.

    The noise is at least `SOLVER_ERROR`. Below that, a flexible family would win on exact data by
    fitting the error of the solver that computed them.
    """
    datasets = [dataset.with_model(mode.family) for dataset in reference.datasets]
    max_steps = 2 * MAX_INTERMEDIATE_STEPS
    return context.refit(mode, datasets, min_noise=SOLVER_ERROR, max_steps=max_steps)


def fit_family(
    context: FitContext, reference: Mode, family: Family, stages: Mapping[str, FitStage] = STAGES
) -> Mode:
    """Fit `family` to the data of `reference`. May raise one of `EVALUATION_ERRORS`."""
    family_context = dataclasses.replace(
        context,
        datasets=[dataset.with_model(family) for dataset in context.datasets],
        progress=lambda line: context.progress(f"{family.name}: {line}"),
    )
    return refit_on_reference(family_context, find_mode(family_context, stages)[0], reference)


def _summarise_parameters(mode: Mode) -> dict[str, list[float]]:
    """Return [value, low, high] for each named parameter of the first black hole."""
    forward, solution = mode.datasets[0].observable.forward, mode.solution
    blocks = {name: (name, value_range) for name, value_range in mode.family.ranges.items()}
    if mode.family.charge_range and "fermion.charge" in forward.fermion_space:
        blocks["charge"] = "fermion.charge", mode.family.charge_range
    quantile = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    return {
        name: [
            float(value_range(solution.values[block] + shift * solution.errors[block]))
            for shift in (0, -quantile, quantile)
        ]
        for name, (block, value_range) in sorted(blocks.items())
    }


def rank_families(
    context: FitContext, mode: Mode, families: Sequence[Family]
) -> list[dict[str, Any]]:
    """Return the summary's `comparison` of the fitted family and `families`, the best first."""
    modes = {mode.family.name: refit_on_reference(context, mode, mode)}
    scores = {mode.family.name: -2 * modes[mode.family.name].solution.log_evidence}
    for family in families:
        if family.name not in scores:
            scores[family.name] = math.inf
            with contextlib.suppress(*EVALUATION_ERRORS):
                modes[family.name] = fit_family(context, mode, family)
                scores[family.name] = -2 * modes[family.name].solution.log_evidence
    entries = []
    for name, difference in rank_models(scores).items():
        fitted, rejected = modes.get(name), compute_model_weight(difference) < MIN_MODEL_WEIGHT
        verdict = "rejected" if rejected else "possible" if difference else "preferred"
        entries.append(
            {
                "model": name,
                "verdict": verdict if fitted else "not fitted",
                "log_odds": 0.0 - difference / 2,
                "log_evidence": -scores[name] / 2,
                "residual": max(r.scatter for r in fitted.residuals) if fitted else None,
                "parameters": _summarise_parameters(fitted) if fitted else {},
            }
        )
    return entries
