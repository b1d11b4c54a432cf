"""The unit of input frequencies and momenta, and of results. This file does not load JAX."""

import math
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from holofermi.errors import InputError

if TYPE_CHECKING:
    from holofermi.bulk.base import Bulk

# "horizon" is the background's native unit, in which its interior ends at z = 1.
Units = Literal["horizon", "mu", "T"]


class Unit(NamedTuple):
    """The requested unit, expressed in the background's native unit."""

    energy: float
    momentum: float  # 1 in a throat, where k does not scale as an energy
    axis_attributes: dict[str, str]  # the array attributes that set a plot's axis labels

    @classmethod
    def from_background(cls, bulk: Bulk, units: Units) -> Unit:
        if units == "horizon":
            return cls(1.0, 1.0, {})
        if units not in get_args(Units):
            raise InputError(f'`units` is {units!r}, but it must be "horizon", "mu" or "T".')
        size = abs(float(bulk.chemical_potential if units == "mu" else bulk.temperature))
        if not 0 < size < math.inf:
            raise InputError(f'`units="{units}"` cannot be used: here {units} = {size:g}.')
        if bulk.asymptotics.throat:
            return cls(size, 1.0, {"omega_unit": units})
        return cls(size, size, {"omega_unit": units, "k_unit": units})
