"""A scattering law from the Dirac equation in a free AdS2 geometry."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from holofermi.errors import InputError
from holofermi.inference.space import Values
from holofermi.io.tables import Floats
from holofermi.spectra.liquid import NORMALISATION_ENERGY
from holofermi.spectra.units import BOLTZMANN
from holofermi.terms.base import Block
from holofermi.terms.grid import Complexes, EnergyGrid
from holofermi.terms.laws import ScatteringLaw, compute_hole_momentum

if TYPE_CHECKING:  # importing the solver starts JAX
    from holofermi.terms.green_table import GreenTable

# Free Chebyshev terms of each field; counting noise lets the data fix only the first few.
_TERM_COUNT = 12
_POTENTIAL_SIGMA = 2.0  # of qA in 2πk_B T: a larger qA puts ω + qA = 0 among the data


@dataclass(frozen=True)
class LearnedGeometry(ScatteringLaw):
    """Im 𝒢(ω, 2k_F - k) / Im 𝒢(ω_N, 2k_F - k) of free fields f, h and qA (Eq. 55), with T_H = T.

    A fit starts from the analytic black hole, and returns the fields as the result's `geometry`.
    The occupied states set Σ''; the few empty ones that a warm cut shows are taken to mirror them.

    Args:
        coupling: λ, with Σ'' = λ ħω_N at ħω_N = 0.5 eV.

    Example:
        >>> self_energy = terms.Impurity() + terms.Eliashberg() + terms.LearnedGeometry()
    """

    table: GreenTable | None = field(default=None, kw_only=True, repr=False)
    exponent_block = "h"
    summary_keys: ClassVar = {"lambda": "coupling"}

    @property
    def has_running_exponent(self) -> bool:
        return True

    @property
    def green_table(self) -> GreenTable:
        if self.table is None:
            raise InputError("LearnedGeometry has free fields, so it can only be fitted.")
        return self.table

    def get_fixed_values(self) -> Values:
        return self.green_table.forward.space.means | super().get_fixed_values()

    def declare_blocks(self) -> dict[str, Block]:
        blocks = super().declare_blocks()
        for name, prior in self.table.forward.space.items() if self.table else ():
            widths = prior.base_widths * (np.arange(prior.base_widths.size) < _TERM_COUNT)
            widths[0] = _POTENTIAL_SIGMA if name == "qA" else widths[0]
            blocks[name] = Block(replace(prior, base_widths=widths))
        return blocks

    def compute_exponent(self, values: Values) -> Floats:
        """Return ν = k_F / √h."""
        return self.green_table.k_fermi * np.exp(-values["h"][..., 0] / 2)

    def compute_shape(self, values: Values, energy: Floats, hole_momentum: Floats) -> Floats:
        rows, columns, log_excess = self._build_interpolation(values, energy, hole_momentum)
        log_shape = rows @ self.green_table.solve(values)[0] @ columns
        log_shape += log_excess * 2 * self.compute_exponent(values) * hole_momentum
        return np.exp(np.minimum(log_shape, 50))

    def differentiate(self, values: Values, grid: EnergyGrid, k: Floats) -> dict[str, Complexes]:
        energy, hole = grid.knots[:, None], compute_hole_momentum(k, values["k_F"])
        rows, columns, log_excess = self._build_interpolation(values, energy, hole)
        jacobian = self.green_table.solve(values, with_jacobian=True)[1]
        log_slopes = {name: rows @ jacobian[name] @ columns for name in ("f", "h", "qA")}
        log_slopes["h"][0] -= log_excess * self.compute_exponent(values) * hole
        width = NORMALISATION_ENERGY * values["coupling"] * self.compute_shape(values, energy, hole)
        return {name: grid.transform_even(width * slope) for name, slope in log_slopes.items()}

    def _build_interpolation(
        self, values: Values, energy: Floats, hole_momentum: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return `GreenTable.build_interpolation`, less its rows at ħω_N, which normalises Σ''."""
        scale = 2 * np.pi * BOLTZMANN * values["temperature"]
        omega = np.append(energy, NORMALISATION_ENERGY) / scale
        rows, columns, log_excess = self.green_table.build_interpolation(omega, hole_momentum)
        return rows[:-1] - rows[-1], columns, log_excess[:-1] - log_excess[-1]
