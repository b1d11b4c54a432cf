"""A bare band of the user's own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from holofermi.arpes.model.components import Dispersion
from holofermi.errors import InputError
from holofermi.inference.parameter import Parameter
from holofermi.inference.prior import Prior, make_gaussian_prior
from holofermi.inference.space import ParameterSpace, Values
from holofermi.io.tables import Floats
from holofermi.terms.function import UserFunction
from holofermi.terms.grid import Complexes, EnergyGrid

_K_STEP = 1e-5  # 1/Å, of the central difference for dε/dk
_NEWTON_STEP_COUNT = 5  # from the ridge to k_F, which is enough for round-off


class BareBand:
    """The bare dispersion ε(k) as your own function. It needs no derivative.

    It describes the band on each side of Γ that lies nearest to its zero. If it has no free scale,
    it fixes the factor in E - ε - Σ that the cutoff otherwise sets.

    Args:
        function: `function(k, **parameters)` returns ε in eV from the Fermi level, for an array of
            distances `k` from Γ in 1/Å. It is written in `jax.numpy` or NumPy.
        **parameters: A number is fixed, and an `hf.Parameter` is fitted. They keep their names in
            the result.

    Example:
        >>> def parabola(k, mass, k_fermi):
        ...     return 3.81 * (k**2 - k_fermi**2) / mass
        >>> band = hf.BareBand(parabola, mass=0.8, k_fermi=hf.Parameter(0.4, sigma=0.05))
    """

    def __init__(self, function: Callable[..., Any], /, **parameters: Parameter | float) -> None:
        self.function = UserFunction(function, ("k",), parameters)

    def __repr__(self) -> str:
        return f"BareBand({self.function!r})"

    def compute_initial_energy(self, k: float) -> float:
        """Return ε(k) in eV at the parameters' starting values."""
        values = {name: block.prior.mean[0] for name, block in self.function.blocks.items()}
        return self.function(values, np.array([k])).item()


@dataclass(frozen=True, eq=False)
class CustomDispersion(Dispersion):
    """A `BareBand` over a constant v, which is then only the unit of the components."""

    bare_band: BareBand

    @cached_property
    def keys(self) -> dict[str, str]:
        blocks = self.bare_band.function.blocks
        return {name: self.index.get_key(f"band.{name}", b.scope) for name, b in blocks.items()}

    @property
    def k_fermi_keys(self) -> list[str]:
        return [*self.keys.values(), self.inverse_velocity_key]

    def declare_blocks(self) -> dict[str, Prior]:
        blocks = {self.keys[name]: b.prior for name, b in self.bare_band.function.blocks.items()}
        unit = make_gaussian_prior(self.typical_inverse_velocity, 0.0)
        return blocks | {self.inverse_velocity_key: unit}

    def compute(self, values: Values, grid: EnergyGrid, k: Floats) -> Complexes:
        band = self._compute_energy(self._get_arguments(values), k)
        return values[self.inverse_velocity_key] * band + np.zeros((grid.energy.size, 1), complex)

    def compute_k_fermi(self, values: Values) -> Floats:
        return self._map_crossings(values)[0]

    def compute_velocity(self, values: Values) -> Floats:
        return np.abs(self._map_crossings(values)[1])

    def get_start(self) -> Values:
        """Return the parameters nearest their prior's mean at which the band crosses the ridge."""
        space, ridge = ParameterSpace(self.declare_blocks()), self.ridge
        prior = space.prior

        def unpack_offset(offset: Floats) -> Values:
            return space.unpack(prior.clip(prior.mean + prior.base_widths * offset))

        def compute_residuals(offset: Floats) -> Floats:
            arguments = self._get_arguments(unpack_offset(offset))
            energy = self._compute_energy(arguments, np.array([ridge.k_fermi]))
            return np.append(offset, energy / 1e-3)

        start = 0 * prior.mean
        if np.isfinite(compute_residuals(start)).all():
            start = least_squares(compute_residuals, start).x
        k_fermi, slope = self._map_crossings(values := unpack_offset(start))
        if not (abs(k_fermi - ridge.k_fermi) < 3 * ridge.half_width and slope * ridge.slope > 0):
            raise InputError(
                f"The measured band crosses the Fermi level at |k| = {ridge.k_fermi:.3f} 1/Å, "
                f"{'upward' if ridge.slope > 0 else 'downward'}, but `bare_band` does not. It must "
                "give ε in eV from the Fermi level. Correct it, or free one of its parameters."
            )
        return values

    def _get_arguments(self, values: Values) -> tuple[float, ...]:
        return tuple(values[key] for key in self.keys.values())

    def _compute_energy(self, arguments: tuple[float, ...], k: Floats) -> Floats:
        return self.bare_band.function(dict(zip(self.keys, arguments, strict=True)), k)

    def _map_crossings(self, values: Values) -> Floats:
        """Return k_F and dε/dk there, for each draw if the values have such an axis."""
        unit, *columns = np.broadcast_arrays(
            values[self.inverse_velocity_key], *self._get_arguments(values)
        )
        rows = (tuple(column[at] for column in columns) for at in np.ndindex(unit.shape))
        return np.array([self._find_crossing(row) for row in rows]).T.reshape(2, *unit.shape)

    @cached_property
    def _crossings(self) -> dict[tuple[float, ...], tuple[float, float]]:
        return {}

    def _find_crossing(self, arguments: tuple[float, ...]) -> tuple[float, float]:
        if arguments not in self._crossings:
            k = self.ridge.k_fermi
            for _ in range(_NEWTON_STEP_COUNT):
                below, energy, above = self._compute_energy(
                    arguments, k + _K_STEP * np.arange(-1, 2)
                )
                slope = (above - below) / (2 * _K_STEP)
                k -= energy / slope
            self._crossings[arguments] = k, slope
        return self._crossings[arguments]
