"""Datasets whose posteriors have a closed form."""

import dataclasses

import numpy as np

from holofermi.inference.dataset import Dataset
from holofermi.inference.prior import make_gaussian_prior
from holofermi.inference.space import ParameterSpace


@dataclasses.dataclass(frozen=True)
class LinearDataset(Dataset):
    """The residuals Σ matrices[name] @ values[name] - target."""

    space: ParameterSpace
    matrices: dict
    target: np.ndarray

    def compute_residuals(self, values):
        return sum(m @ np.ravel(values[name]) for name, m in self.matrices.items()) - self.target

    def linearise(self, values):
        return self.compute_residuals(values), self.matrices


def make_linear_dataset(prior, matrix, target):
    return LinearDataset(ParameterSpace({"x": prior}), {"x": matrix}, np.asarray(target, float))


@dataclasses.dataclass(frozen=True)
class Rosenbrock(Dataset):
    """y = x² ± 1/weights[0], and x = 1 ± 1/weights[1]."""

    weights: tuple = (1e5, 1e4)
    x_upper: float = np.inf

    @property
    def space(self):
        x_prior = make_gaussian_prior(0, 10, upper=self.x_upper)
        return ParameterSpace({"x": x_prior, "y": make_gaussian_prior(0, 10)})

    def compute_residuals(self, values):
        return self.weights * np.array([values["y"] - values["x"] ** 2, 1 - values["x"]])

    def linearise(self, values):
        slopes = {"x": [-2 * values["x"], -1], "y": [1, 0]}
        jacobian = {name: self.weights * np.array(slope) for name, slope in slopes.items()}
        return self.compute_residuals(values), jacobian
