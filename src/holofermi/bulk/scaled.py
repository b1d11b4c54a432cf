"""A named black hole in the units of a fit's data."""

from typing import Any

from jaxtyping import Array

from holofermi.bulk.base import Fields
from holofermi.bulk.black_holes import ChargedBlackHole
from holofermi.bulk.frames import Rescaled


class ScaledBlackHole(Rescaled):
    """`source` in a unit of energy that is `eta` times smaller, with A multiplied by `charge`.

    B is normalised as this A is, and ρ is conjugate to this μ.
    """

    source: ChargedBlackHole
    charge: Any

    def fields(self, x: Array, z: Array) -> Fields:
        fields = super().fields(x, z)
        return fields._replace(A=self.charge * fields.A)

    @property
    def axion_squared(self) -> Any:
        return self.eta**2 * self.source.axion_squared

    @property
    def axion(self) -> Any:
        """The axions' strength α, in the unit of k."""
        return abs(self.axion_squared) ** 0.5

    @property
    def magnetic_field(self) -> Any:
        return self.charge * super().magnetic_field

    @property
    def charge_density(self) -> Any:
        return self.eta ** (self.d - 1) * self.source.charge_density / self.charge

    @property
    def specific_heat(self) -> Any:
        """T ∂s/∂T at fixed ρ, α and B."""
        return self.eta ** (self.d - 1) * self.source.specific_heat

    @property
    def specific_heat_at_fixed_mu(self) -> Any:
        """T ∂s/∂T at fixed μ, α and B."""
        return self.eta ** (self.d - 1) * self.source.specific_heat_at_fixed_mu
