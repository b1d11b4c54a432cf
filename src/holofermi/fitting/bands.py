"""Draws around a mode that span the uncertainty from both noise and systematic misfit."""

from collections.abc import Callable

import numpy as np

from holofermi.fitting.mode import MAX_TRIAL_STEPS, Mode
from holofermi.inference.dataset import FixedNoiseDataset
from holofermi.inference.descent import ProgressCallback, Solution, descend
from holofermi.inference.laplace import draw_deviations, draw_laplace_samples
from holofermi.inference.linear import GaussianPosterior
from holofermi.inference.nuts import SamplerResult, sample_posterior
from holofermi.inference.posterior import Posterior

# The sensitivity to the prior is measured by multiplying and dividing its widths by this factor.
PRIOR_FACTOR = 3.0


def _scale_prior_widths(solution: Solution, factor: float) -> np.ndarray:
    """Return the prior's widths, with those that the evidence sets multiplied by `factor`."""
    prior = solution.space.prior
    return prior.compute_widths(solution.hyper_vector) * np.where(prior.adaptive, factor, 1.0)


def _refit_scaled_prior(solution: Solution, noise: np.ndarray, factor: float) -> Solution:
    """Refit at the fixed levels `noise`, with the prior's adaptive widths scaled by `factor`."""
    datasets = list(map(FixedNoiseDataset, solution.datasets, noise, strict=True))
    space = solution.space.with_widths(_scale_prior_widths(solution, factor))
    return descend(datasets, solution.values, space=space, max_steps=MAX_TRIAL_STEPS)


def compute_prior_variants(mode: Mode) -> list[np.ndarray]:
    """Return θ under a narrower and a wider prior: to first order, unless there is a misfit."""
    solution, variants = mode.solution, []
    for factor in (1 / PRIOR_FACTOR, PRIOR_FACTOR) if len(solution.hyper_vector) else ():
        if mode.misfit:
            variants.append(_refit_scaled_prior(solution, solution.noise, factor).theta)
        else:
            widths = _scale_prior_widths(solution, factor)[solution.space.prior.free]
            gaussian = GaussianPosterior(solution.posterior.weighted, widths)
            variants.append(gaussian.apply_step(gaussian.step))
    return variants


def compute_systematic_noise(mode: Mode) -> np.ndarray:
    """Return each dataset's noise level, raised so that its misfit is one standard deviation."""
    return np.maximum(mode.solution.noise, [residuals.systematic for residuals in mode.residuals])


def estimate_mass(mode: Mode) -> tuple[float, float]:
    """Return an inferred mass and its standard deviation, which includes that of a misfit."""
    solution, block = mode.solution, "fermion.mass"
    inflated = solution.posterior.linear.with_noise(compute_systematic_noise(mode))
    root = inflated.compute_posterior(solution.hyper_vector).compute_theta_root()
    mass = float(np.expm1(solution.values[block]) / 2)  # the block is ln(1 + 2m)
    return mass, (mass + 0.5) * float(np.linalg.norm(root[solution.space.slices[block]]))


def _add_mode_shifts(
    mode: Mode, draws: np.ndarray, prior_variants: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """If `mode` has a misfit, widen `draws` along the shift to each variant and secondary mode."""
    secondary_thetas = [
        mode.solution.space.pack(other.solution.values)
        for other in mode.secondary_modes
        if other.family is mode.family
    ]
    for theta in prior_variants + secondary_thetas if mode.misfit else ():
        shift = (theta - mode.solution.theta) / np.sqrt(2)
        draws = draws + np.outer(rng.normal(size=len(draws)), shift)
    return mode.solution.space.prior.clip(draws)


def approximate_posterior(
    mode: Mode, prior_variants: list[np.ndarray], rng: np.random.Generator
) -> Posterior:
    """Return the Laplace mixture. `prior_variants` are the modes under other priors.

    A smooth misfit does not average out as noise does. If there is one, the draws are widened by
    the shifts to those other modes, and by the spread of all fits of comparable loss.
    """
    solution = mode.solution
    draws = draw_laplace_samples(solution, rng)
    if mode.has_systematic_error:
        widths = _scale_prior_widths(solution, PRIOR_FACTOR)[solution.space.prior.free]
        inflated = solution.posterior.linear.with_noise(compute_systematic_noise(mode))
        draws += draw_deviations(GaussianPosterior(inflated, widths), len(draws), rng)
    draws = _add_mode_shifts(mode, draws, prior_variants, rng)
    return Posterior(solution.space, solution.theta, draws)


def sample_mode(
    mode: Mode,
    prior_variants: list[np.ndarray],
    rng: np.random.Generator,
    monitor: Callable[[np.ndarray], np.ndarray],
    progress: ProgressCallback,
) -> tuple[Posterior, SamplerResult]:
    """As `approximate_posterior`, but with the sampler's draws. A misfit widens them likewise."""
    solution = mode.solution
    target: Solution = solution
    if mode.has_systematic_error:
        target = _refit_scaled_prior(solution, compute_systematic_noise(mode), PRIOR_FACTOR)
    sample = sample_posterior(target, rng, monitor, progress)
    draws = _add_mode_shifts(mode, sample.draws, prior_variants, rng)
    return Posterior(solution.space, solution.theta, draws, "posterior"), sample
