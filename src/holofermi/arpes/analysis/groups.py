"""Groups of cuts that share one instrument, their bands, and each parameter of the scope "fit".

All groups are fitted together once. Each is then analysed alone, with what the other groups say
about the shared parameters as its prior. The time thus grows linearly with the number of groups.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from holofermi.arpes.analysis.features import BAND
from holofermi.arpes.analysis.fits import MAX_STEPS, ImageFit, fit_images
from holofermi.arpes.analysis.initial import MAX_BAND_COUNT
from holofermi.arpes.analysis.state import Analysis
from holofermi.arpes.model.band_index import is_shared_by_groups
from holofermi.errors import ComputationError
from holofermi.inference.prior import Prior, make_gaussian_prior
from holofermi.inference.selection import DECISIVE_GAIN


def share_bands(analyses: Sequence[Analysis]) -> list[Analysis]:
    """Return the analyses with each further band that the groups' summed evidence demands.

    A band must gain `DECISIVE_GAIN` once, in all groups together. A group then has it if it lowers
    that group's score at all, so a sample that lacks the band does not get it from the others.
    """
    shared = list(analyses)
    for count in range(1, MAX_BAND_COUNT) if len(shared) > 1 else ():
        counts = [len(analysis.selection.fit.model.bands) for analysis in shared]
        trials = {
            group: trial
            for group, analysis in enumerate(shared)
            if counts[group] == count and (trial := _fit_further_band(analysis))
        }
        gains = {group: shared[group].selection.fit.score - t.score for group, t in trials.items()}
        if max(counts) > count or sum(gains.values()) > DECISIVE_GAIN:
            for group, trial in trials.items():
                fit, selection = trial.reweight(), shared[group].selection
                selection = replace(
                    selection, fit=fit, gains=selection.gains | {BAND: gains[group]}
                )
                shared[group] = replace(shared[group], selection=selection, selected=fit)
    return shared


def _fit_further_band(analysis: Analysis) -> ImageFit | None:
    """Return the group's fit with its likeliest further band, if that lowers the score."""
    fit = analysis.selection.fit
    steps = [step for step in analysis.features.propose_lines(fit) if step.name == BAND]
    if step := max(steps, key=lambda step: step.predicted_gain, default=None):
        with suppress(ComputationError):
            return trial if (trial := step.fit()).score < fit.score else None
    return None


def share_instrument(fits: Sequence[ImageFit]) -> list[ImageFit]:
    """Return each group's fit at the joint optimum, with the other groups in its priors."""
    if len(fits) == 1:
        return list(fits)
    images = [image for fit in fits for image in fit.images]
    values = {key: value for fit in reversed(fits) for key, value in fit.values.items()}
    hyper = {key: value for fit in fits for key, value in fit.hyper.items()}
    joint = fit_images(fits[0].model, images, values, hyper, MAX_STEPS)
    # A group that disagrees with the others then has a larger discrepancy, and less say.
    joint = joint.update_discrepancy(MAX_STEPS)
    shared = []
    for fit in fits:
        is_member = [image.panel.index.group == fit.panels[0].index.group for image in images]
        model = replace(fit.model, priors=_build_shared_priors(joint, np.array(is_member)))
        members = [image for image, is_in in zip(joint.images, is_member, strict=True) if is_in]
        shared.append(fit_images(model, members, joint.values, joint.hyper, 0))
    return shared


def _build_shared_priors(joint: ImageFit, is_member: np.ndarray) -> dict[str, Prior]:
    """Return the priors under which the member images alone have the `joint` optimum.

    Their widths are the errors that the other images leave. Their means balance the gradient of
    the members' χ², so that a shared parameter has one value in all groups.
    """
    solution, space = joint.solution, joint.solution.space
    linear = solution.posterior.linear
    others = linear.with_noise(np.where(is_member, 1e9, 1.0)).compute_posterior(
        solution.hyper_vector
    )
    sigma, gradient = (
        np.linalg.norm(others.compute_theta_root(), axis=1),
        np.zeros(len(solution.theta)),
    )
    # The gradient is taken at the linearised minimum: the last step would change it greatly.
    posterior = solution.posterior
    for index in np.flatnonzero(is_member):
        part, residuals = linear.parts[index], posterior.predicted_residuals[index]
        gradient[np.flatnonzero(linear.free)[part.columns]] += residuals @ part.jacobian
    theta = posterior.apply_step(posterior.step)
    means, sigmas = space.unpack(theta + sigma**2 * gradient), space.unpack(sigma)
    return {
        key: make_gaussian_prior(means[key], sigmas[key], prior.lower, prior.upper)
        for key, prior in space.items()
        if is_shared_by_groups(key)
    }
