"""The default method: find the mode, then its bands, its checks and the comparison of models."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from holofermi.dirac.meshing import prepare_kernels
from holofermi.dirac.request import DEFAULT_TOLERANCE
from holofermi.fitting import bands, checks
from holofermi.fitting.assumptions import find_misfit_cause
from holofermi.fitting.derived import find_measured_ranges
from holofermi.fitting.interiors import build_rival_readouts
from holofermi.fitting.measurement import FINE_NOISE, Measurement
from holofermi.fitting.mode import FitContext, Mode
from holofermi.fitting.ranking import rank_families
from holofermi.fitting.readout import FieldEstimate
from holofermi.fitting.relaxations import list_untestable_statements
from holofermi.fitting.settings import FitSettings
from holofermi.fitting.stages import find_mode
from holofermi.fitting.stated_mass import assess_with_stated_mass, release_mass
from holofermi.fitting.summary import FitOutput, build_readouts
from holofermi.inference.checks import Check, get_worst_outcome
from holofermi.inference.descent import EVALUATION_ERRORS, ProgressCallback
from holofermi.inference.quantity import Quantity
from holofermi.models.family import Family

# An inferred mass within this of 0 leaves the radial gauge free, so the fit is repeated at m = 0.
_MAX_MASSLESS_ERROR = 1e-4
_NOT_SAMPLED_NOTE = (
    "The posterior was not sampled: the residuals are round-off or a smooth misfit, which define "
    "no likelihood. The bands are those of the Laplace approximation."
)


def fit_bayesian(
    datasets: Sequence[Measurement],
    candidate_families: Sequence[Family],
    settings: FitSettings,
    progress: ProgressCallback,
) -> FitOutput:
    """Fit the family of `datasets`, and with `compare` rank it against `candidate_families`."""
    prepare_kernels()
    context = release_mass(FitContext(datasets, np.random.default_rng(settings.seed), progress))
    (mode, stage_log), numbers = find_mode(context), {}
    if bound := _compute_zero_mass_bound(mode):
        family = datasets[0].family.with_mass(0.0)
        massless = [dataset.with_model(family, mass=0.0, cutoff=0.0) for dataset in datasets]
        context = dataclasses.replace(context, datasets=massless)
        (mode, stage_log), numbers = find_mode(context), {"mass": Quantity(0.0, -bound, bound)}
    assessment = assess_with_stated_mass(context, mode, settings)
    context, mode = assessment.context, assessment.mode

    progress("error bars")
    solution, prior_variants = mode.solution, bands.compute_prior_variants(mode)
    posterior = bands.approximate_posterior(mode, prior_variants, context.rng)
    posterior = assessment.widen_posterior(posterior, context.rng)
    rivals = build_rival_readouts(mode, settings.extremal, context.rng)
    states = build_readouts(posterior, mode.datasets, settings.extremal, rivals)
    dataset_checks = _check_datasets(mode, settings.tolerance)
    all_dataset_checks = list(itertools.chain(*dataset_checks))
    fit_checks = _check_fit(mode, states, prior_variants, all_dataset_checks)
    fit_checks += assessment.checks
    has_warnings = get_worst_outcome(all_dataset_checks + fit_checks) != "ok"
    # Values that were saved with five digits may leave a misfit of ten times `FINE_NOISE`.
    unexplained = mode.misfit > (0 if has_warnings else 10 * FINE_NOISE)
    if unexplained and get_worst_outcome(assessment.checks) == "ok":
        cause = find_misfit_cause(context, mode, settings)
        fit_checks += [cause] * (has_warnings or cause.name != "cause")
    systematic_noise = bands.compute_systematic_noise(mode)
    summary: dict[str, Any] = {
        "directions": solution.posterior.effective_parameter_count,
        "measured_z": find_measured_ranges(states[0], solution, systematic_noise),
        "stages": stage_log,
    }
    if statements := list_untestable_statements(mode):
        summary["assumptions"] = "; and that ".join(statements)
    if settings.compare:
        summary["comparison"] = rank_families(context, mode, candidate_families)
        summary["preferred_model"] = summary["comparison"][0]["model"]
    failed = get_worst_outcome(all_dataset_checks) == "failed"
    should_sample = settings.posterior == "nuts" and not failed
    noiseless = any(residuals.noiseless for residuals in mode.residuals)
    if should_sample and not noiseless:
        monitor = functools.partial(_compute_monitored, states[0])
        posterior, sample = bands.sample_mode(mode, prior_variants, context.rng, monitor, progress)
        if get_worst_outcome(sample.checks) == "ok":
            posterior = assessment.widen_posterior(posterior, context.rng)
            states = build_readouts(posterior, mode.datasets, settings.extremal, rivals)
        summary["sampler"], fit_checks = sample.diagnostics, fit_checks + sample.checks
    return FitOutput(
        datasets=[_refine_mesh(dataset, mode) for dataset in mode.datasets],
        states=states,
        checks=fit_checks,
        dataset_checks=dataset_checks,
        residuals=mode.residuals,
        summary=summary,
        variables={"history": (("step",), np.array(solution.rms_history))},
        numbers=numbers,
        notes=assessment.notes + [_NOT_SAMPLED_NOTE] * (should_sample and noiseless),
    )


def _compute_zero_mass_bound(mode: Mode) -> float | None:
    """Return the 95% bound on |m| if a free geometry's only mass is inferred to be 0, else None."""
    probes = [dataset.observable.forward.probe for dataset in mode.datasets]
    if not mode.family.free_form or "fermion.mass" not in mode.solution.space:
        return None
    if any(probe.mass or probe.dipole != 0 for probe in probes):
        return None
    signed_mass, error = bands.estimate_mass(mode)
    mass, half_width = abs(signed_mass), 2 * error
    massless = mass < 3 * half_width + _MAX_MASSLESS_ERROR**2 and half_width < _MAX_MASSLESS_ERROR
    return mass + half_width if massless else None


def _check_datasets(mode: Mode, tolerance: float) -> list[list[Check]]:
    dataset_checks = [checks.check_residuals(residuals, tolerance) for residuals in mode.residuals]
    for dataset, residual_checks in zip(mode.datasets, dataset_checks, strict=True):
        if get_worst_outcome(residual_checks) != "failed":
            residual_checks += checks.check_nuisances(dataset, mode.solution.values)
    if len(dataset_checks) > 1 and not mode.exact and not mode.misfit:
        for index, residual_checks in enumerate(dataset_checks):
            residual_checks.append(checks.check_tension(mode, index))
    return dataset_checks


def _check_fit(
    mode: Mode,
    states: list[FieldEstimate],
    prior_variants: list[np.ndarray],
    dataset_checks: list[Check],
) -> list[Check]:
    fit_checks = []
    if get_worst_outcome(dataset_checks) != "failed":
        fit_checks += checks.check_descent(mode)
        for state in states:
            fit_checks += checks.check_geometry(mode, state.resolved, prior_variants)
    return fit_checks


def _compute_monitored(readout: FieldEstimate, draws: np.ndarray) -> np.ndarray:
    """Return the quantities that must mix: the fields at 11 values of z, and the couplings."""
    block_draws = readout.posterior.space.unpack(draws)
    fields = readout.propagate_linearly(draws - readout.posterior.theta)[..., ::20]
    couplings = (block_draws[name] for name in readout.forward.fermion_space)
    return np.column_stack([fields.reshape(len(draws), -1), *couplings])


def _refine_mesh(dataset: Measurement, mode: Mode) -> Measurement:
    """Return `dataset` on a mesh of full accuracy, or unchanged if the solver finds none."""
    try:
        tolerance = min(dataset.mesh_tolerance, DEFAULT_TOLERANCE)
        return dataset.with_mesh(mode.solution.values, tolerance)
    except EVALUATION_ERRORS:
        return dataset
