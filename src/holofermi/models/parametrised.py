"""Black holes with a few named parameters."""

import inspect
import math
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from holofermi.bulk.base import Bulk
from holofermi.bulk.frames import rescale_energy_unit
from holofermi.entry_points import as_entry_point
from holofermi.errors import InputError
from holofermi.inference.prior import Range, make_gaussian_prior
from holofermi.inference.space import ParameterSpace, Values
from holofermi.models.family import Family, Window
from holofermi.models.state import State

# The range of the horizon radius in the unit of the data. It is small for a large charge in units
# of μ, and large for a near-extremal horizon in units of T.
_UNIT_RANGE = (1e-6, 1e4)


def _compute_radius(bulk: Bulk) -> Any:
    """Return the radius at which a black hole departs from AdS. It is 1 for Schwarzschild's."""
    return jnp.hypot(bulk.chemical_potential / math.sqrt(3), 4 * math.pi * bulk.temperature / 3)


class Model(Family):
    """A user-defined parametrised background, for `fit(..., model=)` and `fit(..., compare=)`.

    Args:
        name: The model's name in results.
        build: A function that takes the parameters as keyword arguments and returns a background.
            JAX must be able to trace it.
        ranges: The bounds (low, high) of each parameter. The prior is uniform over the range, or
            log-uniform for a positive range wider than a factor of 30. The key "charge" is the
            fermion's charge, which is otherwise 1; it is not passed to `build`.
        mass: The fermion mass. `fit` sets it from its own `mass` argument.
        shared: The parameters that all black holes of a joint fit share. The charge is always
            shared.
        any_unit: If true, ω and k need not be in units of the horizon radius: the additional
            parameter `unit` is that radius in the unit of the data.

    Example:
        >>> import holofermi as hf
        >>> ranges = {"Q": (0, 1.7), "charge": (0, 3)}
        >>> model = hf.Model("charged", lambda Q: hf.EinsteinMaxwell(Q), ranges)
        >>> model.with_mass(0.25).mass
        0.25
    """

    name: str = eqx.field(static=True)
    build: Callable[..., Bulk] = eqx.field(static=True)
    # Not static, so that other ranges need no new compilation.
    limits: dict[str, tuple[float, float]]
    mass: float | None
    shared: tuple[str, ...] = eqx.field(static=True)
    any_unit: bool = eqx.field(static=True)

    @as_entry_point
    def __init__(
        self,
        name: str,
        build: Callable[..., Bulk],
        ranges: Mapping[str, tuple[float, float]],
        mass: float | None = None,
        shared: Iterable[str] = (),
        any_unit: bool = False,
    ) -> None:
        all_ranges = {**({"unit": _UNIT_RANGE} if any_unit else {}), **ranges}
        for key, (low, high) in all_ranges.items():
            if not -math.inf < low < high < math.inf:
                raise InputError(f"The range of {key} is ({low}, {high}); it must be (low, high).")
        self.name, self.build, self.mass, self.any_unit = name, build, mass, any_unit
        self.limits = {key: (float(low), float(high)) for key, (low, high) in all_ranges.items()}
        self.shared = (shared,) if isinstance(shared, str) else tuple(shared)
        if unknown := set(self.shared) - set(all_ranges):
            raise InputError(f"`shared` names {unknown.pop()}, which has no range.")
        if not self.ranges:
            raise InputError(f"The model {name} needs the range of at least one parameter.")
        argument_names = [key for key in self.ranges if not (any_unit and key == "unit")]
        try:
            signature = inspect.signature(build, annotation_format=Format.FORWARDREF)
            signature.bind(**dict.fromkeys(argument_names))
        except TypeError as error:
            raise InputError(
                f"`build` must take {', '.join(argument_names)} by name: {error}."
            ) from None

    @property
    def ranges(self) -> dict[str, Range]:
        return {
            key: Range(*bounds) for key, bounds in sorted(self.limits.items()) if key != "charge"
        }

    @property
    def charge_range(self) -> Range | None:
        return Range(*self.limits["charge"]) if "charge" in self.limits else None

    def with_mass(self, mass: float | None) -> Model:
        """Return a copy with the fermion mass set to `mass`; None lets the fit infer it."""
        return Model(self.name, self.build, self.limits, mass, self.shared, self.any_unit)

    def is_shared(self, block: str) -> bool:
        return block in self.shared

    def build_space(self, window: Window) -> ParameterSpace:
        return ParameterSpace({name: make_gaussian_prior(0.0, 1.0) for name in self.ranges})

    def build_background(self, values: Values) -> Bulk:
        if not self.any_unit:
            return self.build(**values)
        arguments = {name: value for name, value in values.items() if name != "unit"}
        return rescale_energy_unit(self.build(**arguments), values["unit"])

    def draw_starts(self, window: Window, rng: np.random.Generator, count: int) -> list[Values]:
        starts = super().draw_starts(window, rng, count)
        if self.any_unit:
            # Start a third in horizon units, and the rest in a unit that matches the window.
            state, unit_range = State(self, window), self.ranges["unit"]
            for index, start in enumerate(starts):
                start["unit"] = unit_range.invert(1.0)
                if index % 3:
                    radius = state.evaluate(_compute_radius, start) / unit_range(start["unit"])
                    start["unit"] = unit_range.invert(rng.lognormal() * window.radius / radius)
        return starts
