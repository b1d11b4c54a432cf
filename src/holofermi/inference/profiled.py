"""A dataset that solves for its private parameters internally (variable projection).

With dozens of nuisance parameters for each dataset, the joint linear algebra would be cubic in the
number of datasets. Eliminating them within each dataset leaves only the shared parameters.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Self

import numpy as np

from holofermi.inference.dataset import Dataset, Jacobian
from holofermi.inference.descent import Solution, descend
from holofermi.inference.space import ParameterSpace, Values

# The line search of the private blocks tries these fractions of a step, until the cost decreases.
_STEP_FRACTIONS = (1.0, 0.3, 0.1)


@dataclasses.dataclass(frozen=True, eq=False)
class _TangentDataset(Dataset):
    """A dataset's linearisation in its private blocks."""

    space: ParameterSpace  # type: ignore[misc]
    fixed_residuals: np.ndarray
    jacobian: Jacobian

    def compute_residuals(self, values: Values) -> np.ndarray:
        return self.fixed_residuals

    def linearise(self, values: Values) -> tuple[np.ndarray, Jacobian]:
        return self.fixed_residuals, self.jacobian


@dataclasses.dataclass(frozen=True, eq=False)
class ProfiledDataset[D: Dataset](Dataset):
    """The `inner` dataset at the best values of its `private` blocks, which must have no bounds.

    Its residuals are those of the data followed by those of the private blocks' prior, after one
    step of those blocks. `values` and `hyper` are their latest values and hyperparameters.
    """

    inner: D
    private: ParameterSpace
    values: Values
    hyper: Mapping[str, np.ndarray]
    _solution: Solution | None = None
    _jacobian: Jacobian = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def space(self) -> ParameterSpace:  # type: ignore[override]
        return ParameterSpace(
            {name: prior for name, prior in self.inner.space.items() if name not in self.private}
        )

    @property
    def solution(self) -> Solution:
        """The solution for the private blocks alone, which exists after `adapt`."""
        assert self._solution is not None
        return self._solution

    def adapt(self, values: Values, noise: float) -> Self:
        private_values = self.solve_private_values(values) if self._solution else self.values
        residuals, jacobian = self.inner.linearise(values | private_values)
        private = {name: block for name, block in jacobian.items() if name in self.private}
        shared = {name: block for name, block in jacobian.items() if name not in private}
        tangent = _TangentDataset(self.private, residuals, private)
        solution = descend([tangent], private_values, self.hyper, max_steps=0)
        return dataclasses.replace(
            self, values=private_values, hyper=solution.hyper, _solution=solution, _jacobian=shared
        )

    def solve_private_values(self, values: Values) -> Values:
        """Return the best private blocks for these `values` of the shared ones."""
        return self._step_private_values(values)[0]

    def _step_private_values(self, values: Values) -> tuple[Values, np.ndarray]:
        """Return the private values and all residuals, after a Gauss-Newton step if that helps."""
        posterior = self.solution.posterior
        before = self.inner.compute_residuals(values | self.values)
        step = posterior.solve(posterior.weighted.reduce([before]), posterior.offset)
        for fraction in _STEP_FRACTIONS:
            trial_values = self.private.unpack(posterior.apply_step(fraction * step))
            after = self.inner.compute_residuals(values | trial_values)
            if posterior.compute_cost([after], fraction * step) < posterior.compute_cost([before]):
                return trial_values, np.concatenate([after, posterior.offset + fraction * step])
        return self.values, np.concatenate([before, posterior.offset])

    @property
    def penalty(self) -> float:
        """The private blocks' contribution to -2 ln(evidence), beyond that of the residuals."""
        solution = self.solution
        count = len(solution.residuals[0]) + len(solution.posterior.widths)
        return -2 * solution.log_evidence - solution.posterior.min_cost - count * np.log(2 * np.pi)

    def compute_residuals(self, values: Values) -> np.ndarray:
        return self._step_private_values(values)[1]

    def linearise(self, values: Values) -> tuple[np.ndarray, Jacobian]:
        """Return the residuals at `values`, and the Jacobian at those of the last `adapt`."""
        count = len(self.solution.residuals[0])
        blocks = [block.reshape(count, -1) for block in self._jacobian.values()]
        ends = np.cumsum([block.shape[1] for block in blocks])[:-1]
        columns = np.split(self.project(np.hstack(blocks)), ends, axis=1)
        return self.compute_residuals(values), dict(zip(self._jacobian, columns, strict=True))

    def project(self, changes: np.ndarray) -> np.ndarray:
        """Return the part of the columns of `changes` that the private blocks cannot absorb."""
        stacked = np.pad(changes, ((0, self._basis.shape[1]), (0, 0)))
        return stacked - self._basis @ (self._basis.T @ stacked)

    @functools.cached_property
    def _basis(self) -> np.ndarray:
        """An orthonormal basis of the private blocks' effects on the (data, prior) residuals."""
        posterior = self.solution.posterior
        (part,), root = posterior.linear.parts, posterior.covariance_root
        return np.vstack([part.jacobian @ (posterior.widths[:, None] * root)[part.columns], root])
