"""A fast chain on the constrained parameters and the hyperparameters that set their widths.

Each limits the other's steps, so they must alternate hundreds of times for one independent draw.
On the linearised problem, with all other parameters integrated out, that needs small matrices only.
"""

import math

import numpy as np
from scipy.linalg import lapack

from holofermi.inference.prior import Prior
from holofermi.inference.reflection import Constraints, rotate_with_reflections
from holofermi.inference.target import Reference

# The number of rotations in a sweep, and of random-walk steps of each hyperparameter.
_ROUND_COUNT = 10
_STEP_SIZES = (0.4, 1.2)  # of those steps, in standard deviations of the hyperparameter's prior
# A parameter scales with the square root of its prior's width if the data's precision is this many
# times the prior's. Below that it scales with the width, and above it keeps its value.
_CROSSOVER_PRECISION = 4.0


class ConstrainedPosterior:
    """p(hyperparameters, constrained parameters) without a feature, at the other hyperparameters
    of `reference`.
    """

    def __init__(self, reference: Reference) -> None:
        target, gaussian = reference.target, reference.component.gaussian
        prior, mask = target.solution.space.prior, target.constrained
        self._prior = Prior(
            prior.mean[mask],
            prior.base_widths[mask],
            prior.design[mask],
            prior.hyper_upper,
            lower=target.constrained_bounds[0],
            upper=target.constrained_bounds[1],
        )
        # ln(likelihood) = `_gradient` @ y - y @ `_precision` @ y / 2, with y = values - mean.
        whitening = lapack.dtrtri(reference.constrained_root)[0]
        centre = (gaussian.apply_step(gaussian.step) - prior.mean)[mask]
        self._gradient = whitening @ centre @ whitening
        widths = self._prior.compute_widths(reference.hyper)
        self._precision = whitening.T @ whitening - np.diag(widths**-2)
        typical_widths = self._prior.compute_widths(target.solution.hyper_vector)
        relative_precision = np.diag(self._precision) * typical_widths**2
        exponents = 1 / (1 + relative_precision / _CROSSOVER_PRECISION)
        self._scaling = exponents[:, None] * self._prior.design

    def compute_log_density(self, hyper: np.ndarray, values: np.ndarray) -> float:
        prior, y = self._prior, values - self._prior.mean
        if (hyper > prior.hyper_upper).any() or (prior.clip(values) != values).any():
            return -math.inf
        widths = prior.compute_widths(hyper)
        log_prior = -(hyper @ hyper + (y / widths) @ (y / widths)) / 2 - np.log(widths).sum()
        log_likelihood = (self._gradient - self._precision @ y / 2) @ y
        return float(log_likelihood + log_prior - prior.compute_log_mass(hyper))

    def _rotate_values(
        self, hyper: np.ndarray, values: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return `values` after a quarter period of their exact dynamics at fixed `hyper`."""
        prior = self._prior
        triangle = lapack.dpotrf(self._precision + np.diag(prior.compute_widths(hyper) ** -2))[0]
        root = lapack.dtrtri(triangle)[0]
        centre = prior.mean + root @ (self._gradient @ root)
        constraints = Constraints.from_bounds(root, prior.lower - centre, prior.upper - centre)
        u, momentum = triangle @ (values - centre), rng.normal(size=len(values))
        rotated = rotate_with_reflections(u, momentum, math.pi / 2, constraints)
        return prior.clip(centre + root @ rotated[0]) if rotated else values

    def run_sweep(
        self, hyper: np.ndarray, values: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (`hyper`, `values`) after steps whose random order keeps detailed balance."""
        log_density = self.compute_log_density(hyper, values)
        # The index -1 selects a rotation.
        indices = np.append(np.flatnonzero(self._prior.design.any(axis=0)), -1).repeat(_ROUND_COUNT)
        steps = rng.choice(_STEP_SIZES, len(indices)) * rng.normal(size=len(indices))
        for index, step in zip(rng.permutation(indices), steps, strict=True):
            if index < 0:
                values = self._rotate_values(hyper, values, rng)
                log_density = self.compute_log_density(hyper, values)
                continue
            log_scales, new_hyper = step * self._scaling[:, index], hyper.copy()
            new_hyper[index] += step
            new_values = values + np.expm1(log_scales) * (values - self._prior.mean)
            new_log_density = self.compute_log_density(new_hyper, new_values)
            if -rng.exponential() < new_log_density - log_density + log_scales.sum():
                hyper, values, log_density = new_hyper, new_values, new_log_density
        return hyper, values
