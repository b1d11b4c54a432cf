"""A model's prediction at the points of a table. A new kind of data subclasses `Observable`."""

import abc
import dataclasses
from typing import Any, ClassVar, Self

import numpy as np

from holofermi.bulk.base import Bulk
from holofermi.inference.dataset import Jacobian
from holofermi.inference.posterior import Posterior
from holofermi.inference.quantity import Quantity
from holofermi.inference.space import ParameterSpace, Values
from holofermi.models.forward import ForwardModel

# The step of an observable's forward differences. On a fixed mesh, a solution is smooth to 1e-14,
# so the derivatives are accurate to 1e-7.
DIFFERENCE_STEP = 1e-7


@dataclasses.dataclass(frozen=True, eq=False)
class Observable(abc.ABC):
    """A number at each point, as a function of the parameters.

    `points` maps each coordinate's name to a flat array. The first two define the neighbours that
    distinguish noise from a pattern. `forward` holds the black hole and its fermion.
    """

    forward: ForwardModel
    points: dict[str, np.ndarray]

    # The name of the values in a result.
    name: ClassVar[str]
    # Whether the values have sharp, positive peaks, which the global search then caps.
    peaked: ClassVar[bool] = False
    # The search is repeated while it leaves a relative misfit above this. In all measured cases,
    # the false minima of Im G were above 1e-4 and the true one was below.
    max_search_misfit: ClassVar[float] = 1e-4

    @property
    def space(self) -> ParameterSpace:
        return self.forward.space

    @abc.abstractmethod
    def linearise(self, values: Values) -> tuple[np.ndarray, Jacobian]:
        """Return the prediction at each point, and its derivatives by each block."""

    def predict(self, values: Values) -> np.ndarray:
        return self.linearise(values)[0]

    def with_mesh(self, values: Values, tolerance: float, check: bool = True) -> Self:
        """Return a copy accurate to `tolerance` near `values`. `check` verifies that error."""
        return self

    def update_fixed_terms(self, values: Values) -> Self:
        """Recompute, before each step of a descent, any term that is constant within a step."""
        return self

    def select_points(self, indices: np.ndarray) -> Self:
        """Return the observable at the points with these `indices`."""
        return dataclasses.replace(self, points={n: x[indices] for n, x in self.points.items()})

    def drop_nuisances(self) -> Self:
        """Return a copy without the small effects that the global search ignores."""
        return self

    def summarise_parameters(self, posterior: Posterior) -> dict[str, Quantity]:
        """Return the observable's own parameters, by their keys in the summary."""
        return {}


def compute_temperature(bulk: Bulk) -> Any:
    return bulk.temperature[None]


class HawkingTemperature(Observable):
    """T_H, for a black hole whose temperature is given."""

    name = "given_temperature"

    @property
    def space(self) -> ParameterSpace:
        return self.forward.state.space

    def linearise(self, values: Values) -> tuple[np.ndarray, Jacobian]:
        return self.forward.state.linearise(compute_temperature, values)
