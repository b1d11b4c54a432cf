"""The built-in charged black holes as models, with axions of a fitted strength."""

from collections.abc import Callable, Mapping
from typing import Literal

import equinox as eqx
import numpy as np

from holofermi.bulk.base import Bulk
from holofermi.bulk.scaled import ScaledBlackHole
from holofermi.inference.prior import make_gaussian_prior, make_zero_prior
from holofermi.inference.space import ParameterSpace, Values
from holofermi.models.family import Assumption, Window
from holofermi.models.parametrised import Model

# The block of b, which is α² as a fraction of its largest value.
AXION_BLOCK = "axion_fraction"
# In a cold Gubser-Rocha black hole, b = 0.6 is α = μ. At b = 1, μ vanishes.
_AXION_PRIOR = make_gaussian_prior(0.0, 0.5, lower=0.0, upper=0.999)

type AxionStatus = Literal["undecided", "absent", "present"]


class NamedModel(Model):
    """A `Model` in any unit, whose `build` returns a `ChargedBlackHole` without axions.

    A fit starts with b free. It then holds an insignificant b at 0, as an `Assumption`, since a
    free b would make the intervals of Q and of the fermion's charge about three times as wide.
    """

    axions: AxionStatus = eqx.field(static=True)

    def __init__(
        self,
        name: str,
        build: Callable[..., Bulk],
        ranges: Mapping[str, tuple[float, float]],
        mass: float | None,
        axions: AxionStatus = "undecided",
    ) -> None:
        super().__init__(name, build, ranges, mass, any_unit=True)
        self.axions = axions

    def with_axions(self, axions: AxionStatus) -> NamedModel:
        return NamedModel(self.name, self.build, self.limits, self.mass, axions)

    def with_mass(self, mass: float | None) -> NamedModel:
        return NamedModel(self.name, self.build, self.limits, mass, self.axions)

    @property
    def without_prior(self) -> NamedModel:
        return self.with_axions("undecided")

    def propose_restriction(self) -> NamedModel | None:
        return self.with_axions("absent") if self.axions == "undecided" else None

    def list_assumptions(self, values: Values, window: Window) -> list[Assumption]:
        relaxed = self.with_axions("present")
        assumption = Assumption("axions", "momentum is conserved", relaxed, adopt=True)
        return [assumption] * (self.axions == "absent")

    def build_space(self, window: Window) -> ParameterSpace:
        prior = make_zero_prior() if self.axions == "absent" else _AXION_PRIOR
        return super().build_space(window) | {AXION_BLOCK: prior}

    def build_background(self, values: Values) -> Bulk:
        arguments = dict(values)
        unit, fraction = arguments.pop("unit"), arguments.pop(AXION_BLOCK)
        bulk = self.build(**arguments).with_axion_fraction(fraction)  # type: ignore[attr-defined]
        return ScaledBlackHole(bulk.boundary, bulk, unit, 1.0)

    def draw_starts(self, window: Window, rng: np.random.Generator, count: int) -> list[Values]:
        return [
            start | {AXION_BLOCK: np.clip(start[AXION_BLOCK], 0.0, _AXION_PRIOR.upper)}
            for start in super().draw_starts(window, rng, count)
        ]
