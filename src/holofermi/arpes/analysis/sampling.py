"""The exact posterior of the fits that are reported, for `posterior="nuts"`."""

from dataclasses import replace
from functools import partial

import numpy as np

from holofermi.arpes.analysis.fits import MAX_JOINT_PANELS, ImageFit
from holofermi.arpes.analysis.state import Analysis
from holofermi.inference.descent import ProgressCallback
from holofermi.inference.nuts import SamplerResult, sample_posterior

_PROFILED_NOTE = (
    f"The posterior was not sampled, since the fit has more than {MAX_JOINT_PANELS} panels (sides "
    "of a cut). The intervals are those of the Laplace approximation."
)


def sample_posteriors(progress: ProgressCallback, analysis: Analysis) -> Analysis:
    """Sample the fits from which Σ and α are read."""
    if analysis.settings.posterior != "nuts":
        return analysis
    if len(analysis.description.panels) > MAX_JOINT_PANELS:  # a profiled Jacobian is not exact
        return replace(analysis, notes=(*analysis.notes, _PROFILED_NOTE))
    rng = np.random.default_rng(analysis.settings.seed)
    fits = dict.fromkeys([analysis.description, analysis.power_law])
    samples = {fit: _sample_fit(fit, analysis.variance_factor, rng, progress) for fit in fits}
    return replace(analysis, samples=samples)


def _sample_fit(
    fit: ImageFit, variance_factor: float, rng: np.random.Generator, progress: ProgressCallback
) -> SamplerResult:
    """Sample `fit` with its noise variance multiplied by `variance_factor`, for any misfit."""
    solution, line, space = fit.solution, fit.main_image.lines[0], fit.solution.space
    weighted = solution.posterior.linear.with_noise(solution.noise * np.sqrt(variance_factor))
    solution = replace(solution, posterior=weighted.compute_posterior(solution.hyper_vector))
    # The chains must mix in the scalar parameters of the strongest band.
    keys = [key for part in (line.dispersion, *line.scatterings) for key in part.space]
    columns = [space.slices[k].start for k in keys if space[k].scalar and space[k].free.all()]
    monitor = partial(np.take, indices=columns or np.flatnonzero(space.prior.free), axis=1)
    return sample_posterior(solution, rng, monitor, progress, implicit=True)
