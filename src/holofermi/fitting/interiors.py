"""Selection among a thermal horizon, an extremal horizon and an interior with no horizon.

Frequencies far above T depend on the interior only weakly. So every kind that the evidence does not
reject stays a *rival* of the best one, and the intervals of a result span them all. The kind that
was searched always stays: no data exclude its horizon at a greater depth, so it gives upper limits.
"""

import contextlib
import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from holofermi.fitting.bands import approximate_posterior
from holofermi.fitting.measurement import Measurement
from holofermi.fitting.mode import (
    MAX_INTERMEDIATE_STEPS,
    MAX_TRIAL_STEPS,
    SOLVER_ERROR,
    FitContext,
    Mode,
)
from holofermi.fitting.observable import compute_temperature
from holofermi.fitting.readout import FieldEstimate
from holofermi.fitting.residuals import MAX_MISFIT
from holofermi.fitting.spectra import Spectral
from holofermi.inference.averaging import MIN_MODEL_WEIGHT, compute_model_weight
from holofermi.inference.checks import SIGNIFICANCE
from holofermi.inference.descent import EVALUATION_ERRORS
from holofermi.inference.selection import get_best_fit
from holofermi.inference.space import Values
from holofermi.models.family import Family


def _compute_temperature(datasets: Sequence[Measurement], values: Values) -> float:
    return float(datasets[0].observable.forward.state.evaluate(compute_temperature, values)[0])


def _resolves_temperature(datasets: Sequence[Measurement], T: float) -> bool:
    """Return whether the data reach |ω| < T, or include anything but spectra, as T itself."""
    return any(
        not isinstance(observable, Spectral) or abs(observable.points["omega"]).min() < T
        for observable in (dataset.observable for dataset in datasets)
    )


def fix_warm_scales(datasets: Sequence[Measurement], values: Values) -> Sequence[Measurement]:
    """Return `datasets` with the radial variable fixed at `values`, if that black hole is warm.

    With the series' coefficients the variable forms a long, curved valley. So it stays free only
    where it matters: for noisy data, and a horizon far below the window or beyond it.
    """
    state = datasets[0].observable.forward.state
    if not state.family.propose_interiors():
        return datasets
    T = _compute_temperature(datasets, values)
    if 4 * np.pi * T < state.window.radius or not _resolves_temperature(datasets, T):
        return datasets
    family = state.family.with_fixed_scales(values)
    return [dataset.with_model(family) for dataset in datasets]


def _restart_fit(context: FitContext, mode: Mode, datasets: Sequence[Measurement]) -> Mode:
    """Return `mode` on `datasets`, with its radial variable fixed if the data are precise."""
    family = mode.family
    family = family.with_fixed_scales(mode.solution.values) if mode.at_noise_floor else family
    if family is datasets[0].family:
        return mode
    return context.try_refit(mode, [each.with_model(family) for each in datasets], max_steps=0)


def _fit_interior(context: FitContext, modes: Sequence[Mode], family: Family) -> Mode | None:
    """Fit `family` from the nearest of `modes`. Return None if it stays far from the data."""
    # Evidences are comparable only with the same outliers.
    datasets = [
        dataset.with_model(family).with_noise_model(inliers_final=True)
        for dataset in modes[0].datasets
    ]
    starts = (
        context.refit(dataclasses.replace(mode, secondary_modes=()), datasets, max_steps=0)
        for mode in modes
        if mode.family.interior != family.interior
    )
    start = min(starts, key=lambda mode: mode.solution.rms_history[0])
    trial = context.refit(start, max_steps=MAX_TRIAL_STEPS)
    if (trial.solution.noise > SIGNIFICANCE * modes[0].solution.noise).any():
        return None
    if trial.solution.converged:
        return trial
    return context.refit(trial, max_steps=MAX_INTERMEDIATE_STEPS)


def _is_plausible(mode: Mode, best: Mode) -> bool:
    return compute_model_weight(mode.score - best.score) >= MIN_MODEL_WEIGHT


def _attach_rivals(best: Mode, modes: Iterable[Mode]) -> Mode:
    rivals = (mode for mode in modes if mode.family.interior != best.family.interior)
    return dataclasses.replace(
        best, rivals=tuple(dataclasses.replace(rival, rivals=()) for rival in rivals)
    )


def select_interior(context: FitContext, mode: Mode) -> Mode:
    """Fit the interiors at T = 0, unless the data resolve T. Return the best fit."""
    if not (families := mode.family.propose_interiors()) or mode.misfit > MAX_MISFIT:
        return mode
    T = _compute_temperature(mode.datasets, mode.solution.values)
    if _resolves_temperature(mode.datasets, T):
        return _restart_fit(context, mode, mode.datasets)
    fits = {mode.family.interior: mode}
    for family in families:
        if fits.keys() - {family.interior}:
            context.progress(f"fitting another interior: {family.interior}")
            with contextlib.suppress(*EVALUATION_ERRORS):
                if fit := _fit_interior(context, list(fits.values()), family):
                    fits[family.interior] = get_best_fit([fits.get(family.interior, fit), fit])
    best = get_best_fit(fits.values())
    rivals = (
        _restart_fit(context, fit, fit.datasets)
        for interior, fit in fits.items()
        if fit is not best and (interior == mode.family.interior or _is_plausible(fit, best))
    )
    return _attach_rivals(_restart_fit(context, best, mode.datasets), rivals)


def build_rival_readouts(
    mode: Mode, extremal: bool, rng: np.random.Generator
) -> tuple[FieldEstimate, ...]:
    """Return the fields of each rival of `mode`. `extremal` tells whether T = 0 was stated."""
    return tuple(
        FieldEstimate(
            approximate_posterior(rival, [], rng), rival.datasets[0].observable.forward, extremal
        )
        for rival in mode.rivals
    )


def refit_rivals(context: FitContext, mode: Mode) -> Mode:
    """Refit the rivals on the final data and weights, and select among the interiors again.

    The noise is at least `SOLVER_ERROR`, or a more flexible kind would win by fitting that error.
    """
    if not mode.rivals:
        return mode
    previous_fits = {other.family.interior: other for other in (mode, *mode.rivals)}
    refits = {}
    for interior, other in previous_fits.items():
        with contextlib.suppress(*EVALUATION_ERRORS):
            refits[interior] = context.refit(
                dataclasses.replace(other, restrained=mode.restrained),
                [dataset.with_model(other.family) for dataset in mode.datasets],
                min_noise=SOLVER_ERROR,
                max_steps=MAX_INTERMEDIATE_STEPS,
            )
    if mode.family.interior not in refits:
        return mode
    best = get_best_fit(refits.values())
    rivals = []
    for interior, other in previous_fits.items():
        if interior in refits and _is_plausible(refits[interior], best):
            rivals.append(refits[interior])
        elif interior not in refits or interior == context.datasets[0].family.interior:
            # A rejected refit may have chased its misfit with rough fields.
            rivals.append(other)
    return _attach_rivals(mode if best.family is mode.family else best, rivals)
