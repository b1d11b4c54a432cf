"""The interface between data and the optimiser: residuals and their Jacobian."""

import abc
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Self

import numpy as np

from holofermi.inference.prior import Prior
from holofermi.inference.space import ParameterSpace, Values

# The derivatives of n residuals by each block: of shape (n, size), or (n,) for a scalar block.
# The residuals do not depend on a block that is omitted.
Jacobian = dict[str, np.ndarray]

_DIFFERENCE_STEP = 1e-7  # of a parameter's magnitude or its prior's width, whichever is larger


def compute_differences(
    function: Callable[[Values], np.ndarray],
    values: Values,
    keys: Iterable[str],
    space: Mapping[str, Prior],
) -> dict[str, np.ndarray]:
    """Return forward differences, of shape (size, ...), by the `keys` that are free in `space`."""
    derivatives, output = {}, None
    for key in keys:
        if key in space and space[key].free.any():
            output, value = function(values) if output is None else output, values[key]
            steps = _DIFFERENCE_STEP * np.maximum(np.abs(value), space[key].base_widths)
            shifts = np.diag(steps) if np.ndim(value) else steps
            derivatives[key] = np.array(
                [
                    (function(values | {key: value + shift}) - output) * (1 / step)
                    for shift, step in zip(shifts, steps, strict=True)
                ]
            )
    return derivatives


def transform_jacobian(
    jacobian: Jacobian, linear_map: Callable[[np.ndarray], np.ndarray]
) -> Jacobian:
    """Return the Jacobian of `linear_map` applied to the residuals.

    `linear_map` receives all blocks as one new matrix, which it may overwrite.
    """
    blocks = [block.reshape(len(block), -1) for block in jacobian.values()]
    ends = np.cumsum([block.shape[1] for block in blocks])
    columns = linear_map(np.concatenate(blocks, axis=1, out=np.empty((len(blocks[0]), ends[-1]))))
    return dict(zip(jacobian, np.split(columns, ends[:-1], axis=1), strict=True))


class Dataset(abc.ABC):
    """Immutable data together with the model that predicts them.

    A subclass defines `space`, which holds every block of parameters that its residuals depend on.
    """

    if TYPE_CHECKING:

        @property
        def space(self) -> ParameterSpace: ...

    @abc.abstractmethod
    def compute_residuals(self, values: Values) -> np.ndarray:
        """Return model minus data, whitened: independent, and in units of the error bars."""

    @abc.abstractmethod
    def linearise(self, values: Values) -> tuple[np.ndarray, Jacobian]:
        """Return the residuals and their Jacobian."""

    def linearise_free(self, values: Values, space: ParameterSpace) -> tuple[np.ndarray, Jacobian]:
        """Return the same as `linearise`, but perhaps without the blocks that `space` fixes."""
        return self.linearise(values)

    def adapt(self, values: Values, noise: float) -> Self:
        """Return the dataset with the mesh and the weights that suit `values`.

        `descend` calls this before each step. `noise` is the previous step's noise level, or
        infinity before the first.
        """
        return self

    def estimate_noise(self, residuals: np.ndarray, effective_parameter_count: float) -> float:
        """Return the noise level: the factor by which the error bars are multiplied.

        `residuals` are those of a fit that used `effective_parameter_count` degrees of freedom.
        """
        return 1.0


@dataclasses.dataclass(frozen=True, eq=False)
class FixedNoiseDataset(Dataset):
    """`dataset` with its current mesh and weights, at the constant noise level `level`."""

    dataset: Dataset
    level: float

    @property
    def space(self) -> ParameterSpace:
        return self.dataset.space

    def compute_residuals(self, values: Values) -> np.ndarray:
        return self.dataset.compute_residuals(values)

    def linearise(self, values: Values) -> tuple[np.ndarray, Jacobian]:
        return self.dataset.linearise(values)

    def estimate_noise(self, residuals: np.ndarray, effective_parameter_count: float) -> float:
        return self.level


def join_spaces(datasets: Iterable[Dataset]) -> ParameterSpace:
    """Return the union of the datasets' spaces. Blocks of the same name are shared."""
    return ParameterSpace(
        {name: prior for dataset in datasets for name, prior in dataset.space.items()}
    )
