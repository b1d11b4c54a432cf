"""From datasets to the most probable parameters, in a short list of named stages."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from holofermi.errors import ComputationError
from holofermi.fitting import search
from holofermi.fitting.interiors import fix_warm_scales, refit_rivals, select_interior
from holofermi.fitting.measurement import FINE_NOISE, MIN_NOISE, Measurement
from holofermi.fitting.mode import (
    MAX_ATTEMPTS,
    MAX_INTERMEDIATE_STEPS,
    MAX_STEPS,
    MAX_TRIAL_STEPS,
    SOLVER_ERROR,
    FitContext,
    Mode,
)
from holofermi.fitting.readout import sample_outer_fields
from holofermi.fitting.residuals import MAX_MISFIT, ResidualStatistics
from holofermi.fitting.restriction import restrict_model
from holofermi.fitting.settings import FitSettings
from holofermi.inference.dataset import join_spaces
from holofermi.inference.descent import EVALUATION_ERRORS
from holofermi.inference.selection import Candidate, get_best_fit, select_model
from holofermi.inference.space import ParameterSpace, Values
from holofermi.inference.stages import Stage, StageLog, run_stages
from holofermi.spectra.liquid import REFERENCE_ENERGY

# A larger dataset is first fitted on this many of its points.
MAX_INITIAL_POINTS = 1280
# Noise annealing: along directions that only the prior constrains, a descent is fast only while the
# assumed noise is high. It converges at this relative level first, and then at `FINE_NOISE`.
COARSE_NOISE = 2e-4
# A change of the prior or of an assumption explains a misfit if it divides it by this factor.
MIN_MISFIT_REDUCTION = 30.0
# Two minima of the search are distinct if any parameter or field differs by this much.
_MIN_MODE_DISTANCE = 0.7
# The inconsistent dataset of a joint fit is sought among this many with the largest misfit.
_MAX_LEAVE_ONE_OUT_COUNT = 8


def _compute_signature(datasets: Sequence[Measurement], values: Values) -> np.ndarray:
    """Return the parameters, with the fields in place of the redundant ones of a free geometry."""
    space, state = join_spaces(datasets), datasets[0].observable.forward.state
    if not state.family.free_form:
        return space.pack(values)
    others = ParameterSpace({key: space[key] for key in space if key not in state.space})
    return np.append(others.pack(values), sample_outer_fields(state, values))


def search_modes(context: FitContext) -> Mode:
    """Return the best minimum of a multi-start search, repeated while the misfit is large."""
    datasets = [
        search.subsample_dataset(dataset, MAX_INITIAL_POINTS, context.rng)
        for dataset in context.datasets
    ]
    modes: list[Mode] = []
    for _ in range(context.max_attempts):
        minima = search.find_minima(datasets, context.rng, context.progress)
        visited = list[np.ndarray]()
        for misfit, start in minima:
            signature = _compute_signature(datasets, start)
            comparable = misfit < 1.3 * minima[0][0] + 0.002
            distinct = all(abs(signature - other).max() > _MIN_MODE_DISTANCE for other in visited)
            if not (comparable and distinct and len(visited) < MAX_ATTEMPTS):
                continue
            visited.append(signature)
            with contextlib.suppress(*EVALUATION_ERRORS):
                mode = context.descend(
                    fix_warm_scales(datasets, start),
                    start,
                    min_noise=COARSE_NOISE,
                    max_steps=MAX_INTERMEDIATE_STEPS,
                )
                modes.append(mode)
                # A comparable minimum neither improves on an exact fit nor rescues a failed one.
                if mode.at_noise_floor or mode.misfit > MAX_MISFIT:
                    break
        modes.sort(key=lambda mode: -mode.solution.log_evidence)
        if modes and all(
            residuals.at_noise_floor
            or residuals.misfit < residuals.dataset.observable.max_search_misfit
            for residuals in modes[0].residuals
        ):
            break
    if not modes:
        raise ComputationError(
            "No geometry gave a finite spectrum on these points. Check that omega and k are in "
            "the same unit, with a speed of light of 1."
        )
    return modes[0].with_secondary_modes(modes[1:])


def anneal_noise(context: FitContext, mode: Mode) -> Mode:
    """Lower the noise floor, if the data are more precise than the search assumed."""
    if not mode.at_noise_floor:
        return mode
    return context.try_refit(mode, min_noise=FINE_NOISE, max_steps=MAX_INTERMEDIATE_STEPS)


def release_hyper(context: FitContext, mode: Mode) -> Mode:
    """Refit without the restraint on the hyperparameters, and select the radial coordinate.

    The refit is accepted only if its misfit vanishes, or falls by `MIN_MISFIT_REDUCTION`.
    """
    released = dataclasses.replace(mode, restrained=False)
    released = context.try_refit(released, min_noise=FINE_NOISE, max_steps=MAX_INTERMEDIATE_STEPS)
    released = _select_stretch(context, released)
    if released.at_noise_floor if released.solution.converged else not released.misfit:
        released = context.try_refit(
            released, min_noise=MIN_NOISE, max_steps=MAX_INTERMEDIATE_STEPS
        )
    accepted = released.misfit <= max(mode.misfit / MIN_MISFIT_REDUCTION, SOLVER_ERROR)
    return released if accepted else mode


def _select_stretch(context: FitContext, mode: Mode) -> Mode:
    """Select among the radial coordinates of a single black hole's family, by the evidence."""
    if any(dataset.observable.forward.state.index for dataset in mode.datasets):
        return mode
    rounds = itertools.count()

    def fit_variants(current: Mode, noise: float) -> Mode:
        fits = [current]
        for family, start in current.family.propose_variants(
            current.solution.values, max(noise, FINE_NOISE / 2)
        ):
            datasets = [dataset.with_model(family) for dataset in current.datasets]
            fits.append(context.try_refit(current, datasets, start, max_steps=MAX_TRIAL_STEPS))
        return get_best_fit(fits)

    def propose(current: Mode) -> Iterator[Candidate[Mode]]:
        noise = min(residuals.level for residuals in current.residuals)
        # Noisy data do not tell coordinates apart, but an unsuitable one can imitate noise.
        resolvable = noise <= COARSE_NOISE or current.family.log_prior_odds
        if resolvable and next(rounds) < MAX_ATTEMPTS:
            yield Candidate("stretch", lambda: fit_variants(current, noise), min_gain=0.0)

    return select_model(mode, propose).fit


def extend_to_all_points(context: FitContext, mode: Mode) -> Mode:
    """Refit on all points, if the earlier stages used a subsample."""
    if all(len(dataset.value) <= MAX_INITIAL_POINTS for dataset in context.datasets):
        return mode
    datasets = [dataset.with_model(mode.family) for dataset in context.datasets]
    return context.refit(mode, datasets, max_steps=1 if mode.misfit else MAX_STEPS)


def reweight_data(context: FitContext, mode: Mode) -> Mode:
    """Refit with the noise model estimated from the residuals, on a mesh validated at the mode.

    An optimiser exploits the error of its mesh, which may have been built far from the mode.
    """
    datasets = []
    for residuals in mode.residuals:
        dataset = residuals.reweight_dataset().replace(min_noise=MIN_NOISE)
        with contextlib.suppress(*EVALUATION_ERRORS):
            dataset = dataset.with_mesh(mode.solution.values, dataset.mesh_tolerance)
        datasets.append(dataset)
    if all(residuals.noiseless for residuals in mode.residuals):
        # Further steps would only move within the bands.
        return context.try_refit(mode, datasets, max_steps=1)
    if mode.misfit and len(datasets) > 1:
        # The inconsistent dataset gets the weight of one point, so that it does not bias the rest.
        inconsistent = _find_inconsistent_dataset(mode)
        noise = inconsistent.scatter * len(inconsistent.raw) ** 0.5
        datasets[inconsistent.index] = datasets[inconsistent.index].replace(min_noise=noise)
    max_steps = MAX_INTERMEDIATE_STEPS if mode.misfit else MAX_STEPS
    return context.try_refit(mode, datasets, max_steps=max_steps)


def _find_inconsistent_dataset(mode: Mode) -> ResidualStatistics:
    """Return the dataset without which the others fit best (linearised leave-one-out)."""
    solution = mode.solution
    white_noise = [
        max(r.scatter**2 - r.misfit**2, r.scatter**2 / 100) ** 0.5 for r in mode.residuals
    ]
    noise = np.divide(white_noise, [dataset.precision for dataset in mode.datasets])

    def compute_cost_without(residuals: ResidualStatistics) -> float:
        levels = np.where(np.arange(len(noise)) == residuals.index, 1e9 * noise, noise)
        weighted = solution.posterior.linear.with_noise(levels)
        return weighted.compute_posterior(solution.hyper_vector).min_cost + len(residuals.raw)

    by_misfit = sorted(mode.residuals, key=lambda residuals: -residuals.misfit)
    return min(by_misfit[:_MAX_LEAVE_ONE_OUT_COUNT], key=compute_cost_without)


def normalise_linewidths(context: FitContext, mode: Mode) -> Mode:
    """Refit computed linewidths that have a misfit with the normalisation of Eqs. 56-57.

    Without noise to average, that normalisation loses no information, and minimises Eq. 47. Above
    the default `tolerance`, a further refit without the restraint lowers that loss.
    """
    datasets = []
    for residuals in mode.residuals:
        dataset, energy = residuals.dataset, residuals.dataset.observable.points.get("energy")
        computed = residuals.noiseless and dataset.sigma is None and not dataset.correlated
        if not (mode.misfit and computed and energy is not None and dataset.rows):
            return mode
        distance = np.where(dataset.noise_model.inliers, abs(energy - REFERENCE_ENERGY), np.inf)
        datasets.append(dataset.replace(factor=dataset.rows.with_anchors(distance)))
    large = any(len(dataset.value) > MAX_INITIAL_POINTS for dataset in datasets)
    max_steps = MAX_TRIAL_STEPS if large else MAX_STEPS
    mode = context.try_refit(mode, datasets, min_noise=MIN_NOISE, max_steps=max_steps)
    if max(residuals.mean for residuals in mode.residuals) < FitSettings.tolerance:
        return mode
    return _minimise_loss(context, mode, max_steps)


def _minimise_loss(context: FitContext, mode: Mode, max_steps: int) -> Mode:
    """Descend from `mode` without the restraint, and return the iterate of the least loss.

    Among rough fields, a single step can exploit the error of its mesh. So the descent runs in
    segments, and the end of each is evaluated on a new mesh.
    """
    iterates, history = [mode], mode.solution.rms_history[-1:]
    current = dataclasses.replace(mode, restrained=False, secondary_modes=(mode,))
    with contextlib.suppress(*EVALUATION_ERRORS):
        for first_step in range(0, max_steps, MAX_INTERMEDIATE_STEPS):
            step_count = min(MAX_INTERMEDIATE_STEPS, max_steps - first_step)
            segment = context.refit(current, max_steps=step_count)
            unmeshed = [dataset.with_model() for dataset in segment.datasets]
            current = context.refit(segment, unmeshed, max_steps=0)
            history += segment.solution.rms_history[1:-1] + current.solution.rms_history
            solution = dataclasses.replace(current.solution, rms_history=history)
            iterates.append(dataclasses.replace(current, solution=solution))
            if segment.solution.converged:
                break
    return min(iterates, key=lambda iterate: iterate.solution.rms_history[-1])


def refit_secondary_modes(context: FitContext, mode: Mode) -> Mode:
    """Refit the secondary modes on the final data and weights, and drop those that are rejected.

    They come from the coarse search, so they may also converge to the main mode.
    """
    if mode.misfit or not mode.secondary_modes:
        return mode
    refitted = [
        context.try_refit(
            dataclasses.replace(other, restrained=mode.restrained),
            [dataset.with_model(other.family) for dataset in mode.datasets],
        )
        for other in mode.secondary_modes
    ]
    return mode.with_secondary_modes(refitted)


type FitStage = Callable[[FitContext, Mode], Mode]
# The keys are saved in a result's `stages`.
STAGES: dict[str, FitStage] = {
    "interior": select_interior,
    "anneal": anneal_noise,
    "release": release_hyper,
    "extend": extend_to_all_points,
    "reweight": reweight_data,
    "normalise": normalise_linewidths,
    "restrict": restrict_model,
    "secondary": refit_secondary_modes,
    "rivals": refit_rivals,
}


def _describe_mode(mode: Mode) -> dict[str, Any]:
    residual = max(residuals.scatter for residuals in mode.residuals)
    return {"steps": len(mode.solution.rms_history) - 1, "residual": residual}


def find_mode(
    context: FitContext, stages: Mapping[str, FitStage] = STAGES
) -> tuple[Mode, StageLog]:
    """Run the global search and then `stages`. Return the mode, and the log of those that ran."""
    initial_mode = search_modes(context)
    bound_stages = [Stage(name, functools.partial(run, context)) for name, run in stages.items()]
    mode, log = run_stages(initial_mode, bound_stages, context.progress, _describe_mode)
    # Without the timings, the same seed gives the same summary.
    log = [{key: value for key, value in entry.items() if key != "seconds"} for entry in log]
    return mode, [{"name": "search", **_describe_mode(initial_mode)}, *log]
