"""The paper's method as a fit: three networks, trained by the protocol of Section 5.3."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from holofermi.dirac.request import DEFAULT_TOLERANCE
from holofermi.errors import InputError
from holofermi.fitting.checks import MAX_DRIFT, MAX_SCATTER
from holofermi.fitting.geometry import get_potential_unit
from holofermi.fitting.measurement import Measurement
from holofermi.fitting.readout import Field, FieldEstimate
from holofermi.fitting.residuals import MAX_MISFIT
from holofermi.fitting.result import Variables
from holofermi.fitting.settings import FitSettings
from holofermi.fitting.summary import FitOutput
from holofermi.inference.checks import Check
from holofermi.inference.descent import ProgressCallback
from holofermi.inference.posterior import Posterior
from holofermi.models.family import Family
from holofermi.models.forward import Probe
from holofermi.models.networks import NeuralGeometry
from holofermi.paper.objective import SOLVERS, Target
from holofermi.paper.protocol import as_protocol
from holofermi.paper.training import train
from holofermi.precision import with_double_precision
from holofermi.spectra.loss import compute_divergence

# Residuals count as noise if their smooth component is below this fraction of their mean size.
_MAX_SMOOTH_FRACTION = 0.5
# The cutoff check fails if removing the paper's cutoffs multiplies the loss by more than this.
_MAX_CUTOFF_LOSS_RATIO = 10.0


def check_residuals(mre: float, smooth: float, tolerance: float) -> Check:
    """Check the mean relative error `mre`; `smooth` is the residuals' smooth component."""
    if smooth > _MAX_SMOOTH_FRACTION * mre:
        failed = mre > MAX_MISFIT
        message = (
            f"The best network misses the data by {mre:.2%} on average, in a smooth pattern; the "
            f"tolerance is {tolerance:.2%}. Check the mass and the geometry, or try another seed. "
            "Eq. 32 cannot make qA negative; the default method can."
        )
    else:
        failed = mre > MAX_SCATTER
        message = (
            f"The data scatter by {mre:.2%}. The paper's method has no prior, so its geometry "
            "bends to follow noise, and the band does not show it. Use the default method."
        )
    return Check.from_upper_limit(
        "misfit", mre, tolerance, message, "failed" if failed else "strained"
    )


def check_cutoffs(training_loss: float, loss: float) -> Check:
    """Compare `training_loss`, with the paper's cutoffs, to `loss`, without them."""
    message = (
        f"The loss is {training_loss:.1e} between the paper's cutoffs and {loss:.1e} without them: "
        "unless the data have the same cutoffs, the geometry has bent to make up for them."
    )
    return Check.from_upper_limit("cutoff", loss, _MAX_CUTOFF_LOSS_RATIO * training_loss, message)


def _check_candidates(readout: FieldEstimate) -> Check:
    """Check the spread of the candidates, in the quantities that the spectrum determines."""
    best, shifts = readout.best, abs(readout.draws - readout.best)
    if len(shifts) < 2:
        message = "There is one candidate only, so nothing shows whether others fit as well."
        return Check("candidates", None, MAX_DRIFT, "strained", message)
    if readout.forward.probe.mass != 0:
        potential_scale = max(abs(best[Field.POTENTIAL]).mean(), np.exp(best[Field.LOG_F, -1]) / 2)
        spread = (shifts.mean(-1) / [1, 1, potential_scale]).max()
    else:
        # At zero mass z is arbitrary, so compare only h(0), and T_H for data in bulk units.
        temperature = 0.0 if readout.forward.thermal else shifts[:, Field.LOG_F, -1].max()
        spread = max(shifts[:, Field.LOG_H, 0].max() / 2, temperature)
    message = f"The final candidates disagree by up to {spread:.1%}."
    return Check.from_upper_limit("candidates", spread, MAX_DRIFT, message)


@with_double_precision
def fit_networks(
    datasets: Sequence[Measurement],
    candidate_families: Sequence[Family],
    settings: FitSettings,
    progress: ProgressCallback,
) -> FitOutput:
    """Train the networks, as a `FitMethod`. The settings allow no `candidate_families`."""
    dataset, probe = datasets[0], datasets[0].observable.forward.probe
    if len(datasets) > 1 or probe != Probe(probe.mass) or probe.mass is None:
        raise InputError('`method="paper"` fits one spectrum of G22, with a given `mass` alone.')
    if isinstance(settings.model, str):
        dataset = dataset.with_model(
            NeuralGeometry(settings.geometry, probe.mass, T_H=settings.T_H)
        )
    forward, space, target = dataset.observable.forward, dataset.space, Target.from_dataset(dataset)
    objective = SOLVERS[settings.solver].from_forward(forward, target)
    training = train(objective, as_protocol(settings.protocol), settings.seed, progress)

    thetas = np.array([space.pack(forward.state.space.unpack(theta)) for theta in training.thetas])
    readout = FieldEstimate(Posterior(space, thetas[0], thetas, "candidates"), forward)
    dataset = dataset.with_mesh(readout.posterior.values, DEFAULT_TOLERANCE / 10)
    exact_log_ratio = target.compute_log_ratio(
        np.log(dataset.predict_signal(readout.posterior.values))
    )
    training_log_ratio = target.compute_log_ratio(objective.solve_all_points(training.thetas[0])[0])
    summary: dict[str, Any] = {"solver": settings.solver, "interrupted": training.interrupted}
    summary["training_loss"] = float(compute_divergence(training_log_ratio).mean())
    summary["training_mre"] = float(abs(np.expm1(training_log_ratio)).mean())

    interrupted_message = "Training was interrupted: these are its best candidates so far."
    checks = [Check.from_upper_limit("interrupted", training.interrupted, 0, interrupted_message)]
    checks.append(_check_candidates(readout))
    if settings.solver == "tsit5":
        checks.append(
            check_cutoffs(
                summary["training_loss"], float(compute_divergence(exact_log_ratio).mean())
            )
        )
    smooth = dataset.noise_model.neighbours.estimate_smooth_rms(training_log_ratio)
    residual_check = check_residuals(summary["training_mre"], smooth, settings.tolerance)

    variables: Variables = {
        "loss_draws": (("draw",), training.losses),
        "loss_history": (("epoch", "rank"), training.history),
        "stage": (("epoch",), training.stage),
    }
    unit = get_potential_unit(getattr(dataset.observable, "laboratory", None))
    for name, values in readout.compute_field_draws(unit).items():
        variables[f"{name}_mean"] = ("z",), values.mean(0)
    outcome = FitOutput([dataset], [readout], checks, [[residual_check]])
    return dataclasses.replace(outcome, summary=summary, variables=variables)
