"""Upper limits on axions that a fit holds at 0."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np

from holofermi.inference.dataset import FixedNoiseDataset, join_spaces
from holofermi.inference.descent import descend
from holofermi.inference.laplace import draw_deviations
from holofermi.inference.posterior import Posterior
from holofermi.models.named import AXION_BLOCK

if TYPE_CHECKING:
    from holofermi.fitting.summary import FitOutput


def release_axions(output: FitOutput) -> Posterior:
    """Return the posterior with each α² ≥ 0 free, to first order, if the fit held it at 0.

    The fit's own draws put most of their weight on α = 0. They would understate the upper limits on
    the resistivity and on Re σ, which axions change far more than they change a spectrum.
    """
    posterior, family = output.posterior, output.datasets[0].family
    if getattr(family, "axions", None) != "absent":
        return posterior
    solution = output.residuals[0].solution
    relaxed = family.with_axions("present")  # type: ignore[attr-defined]
    datasets = [
        FixedNoiseDataset(dataset, max(noise, residuals.systematic))
        for dataset, noise, residuals in zip(
            solution.datasets, solution.noise, output.residuals, strict=True
        )
    ]
    space = join_spaces([dataset.with_model(relaxed) for dataset in solution.datasets])
    linearised = descend(datasets, solution.values, solution.hyper, space=space, max_steps=0)
    gaussian = linearised.posterior
    columns = [
        posterior.space.slices[readout.forward.state.get_block_key(AXION_BLOCK)].start
        for readout in output.states
    ]
    deviations = draw_deviations(gaussian, len(posterior.draws), np.random.default_rng(0))
    axions = (gaussian.apply_step(gaussian.step) + deviations)[:, columns]
    # The other parameters follow the axions by linear regression.
    root = gaussian.compute_theta_root()
    response = np.linalg.lstsq(root[columns].T, root.T)[0]
    draws = posterior.draws + (axions - posterior.draws[:, columns]) @ response
    return dataclasses.replace(posterior, draws=draws)
