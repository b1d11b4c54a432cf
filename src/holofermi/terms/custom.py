"""A term of the user's own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from holofermi.errors import InputError
from holofermi.inference.parameter import Parameter
from holofermi.inference.space import Values
from holofermi.io.tables import Floats
from holofermi.terms.base import Block, Term
from holofermi.terms.function import UserFunction
from holofermi.terms.grid import Complexes, EnergyGrid

_RESERVED_NAMES = ("temperature", "k_F")


class Custom(Term):
    """Σ'' as your own function. It needs no derivative, and Σ' follows by Kramers-Kronig.

    Σ'' need not be even in E. Σ'(E = 0) is taken as 0, since it only shifts the bare band.

    Args:
        function: `function(energy, k, temperature, **parameters)` returns Σ'' ≥ 0 in eV. It is
            written in `jax.numpy` or NumPy. `energy` is a column in eV from the Fermi level, `k` a
            row in 1/Å from Γ, and `temperature` a number in K.
        **parameters: A number is fixed, and an `hf.Parameter` is fitted. They keep their names in
            the result.

    Example:
        >>> def marginal(energy, k, temperature, slope):
        ...     return slope * jnp.hypot(energy, jnp.pi * 8.617e-5 * temperature)
        >>> self_energy = terms.Impurity() + terms.Custom(marginal, slope=hf.Parameter(0.5))
    """

    label = "custom"

    def __init__(self, function: Callable[..., Any], /, **parameters: Parameter | float) -> None:
        if reserved := [name for name in parameters if name in _RESERVED_NAMES]:
            raise InputError(f"A fit has its own `{reserved[0]}`. Give the parameter another name.")
        self.function = UserFunction(function, ("energy", "k", "temperature"), parameters)
        self.__post_init__()

    def __repr__(self) -> str:
        return f"Custom({self.function!r})"

    def declare_blocks(self) -> dict[str, Block]:
        return self.function.blocks

    def compute(self, values: Values, grid: EnergyGrid, k: Floats) -> Complexes:
        energy = np.r_[grid.corners, np.clip(grid.energy, -grid.cutoff, grid.cutoff)]
        width = self.function(values, energy[:, None], k[None, :], values["temperature"])
        at_corners, at_energies = np.split(width, [grid.corners.size])
        return grid.compute_real_part(at_corners) - 1j * at_energies

    def check_width(self, values: Values, grid: EnergyGrid, k: Floats) -> None:
        """Raise `InputError` unless Σ'' is finite and not negative at these `values`."""
        width = self.function(values, grid.corners[:, None], k[None, :], values["temperature"])
        if (invalid := ~(np.isfinite(width) & (width >= 0))).any():
            row, column = np.argwhere(invalid)[0]
            raise InputError(
                f"{self.function.name} returns {width[row, column]:.3g} at energy = "
                f"{grid.corners[row]:.3g} eV and k = {k[column]:.3g} 1/Å, but Σ'' is a half "
                "width: it must be finite, and not negative. Energies below E_F are negative."
            )
