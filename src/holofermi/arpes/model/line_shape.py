"""A band's spectral function A = -Im G on the model's grid, with or without a gap.

    G = u / (w - ε) + (u - 1) / (w + ε),    w = r (E - Σ') + iΣ''

This is the superconductor of Eliashberg's theory with a constant gap Δ and Dynes's pair breaking γ.
With z = E + iγ, r = [√(z² - Δ²) - iγ] / E and u = [1 + z / √(z² - Δ²)] / 2. With no gap both are 1.

Near E_F a clean sample's line may be narrower than a step of the grid in k, so that its samples
would depend on whether it hits a point. Such a row holds the line without the wavenumbers that the
grid cannot carry, which the resolution removes in any case. With d the change of 1/G in one step,

    G → G [1 - exp(iπ / Gd)].

With a gap this is not needed, as the energies near E_F are left out.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from holofermi.arpes.model.blur import LOG_ACCURACY, Indices
from holofermi.io.tables import Floats
from holofermi.terms.grid import Complexes


class Pairing(NamedTuple):
    """The factors r and u of the equation above, each of shape (energy, 1)."""

    r: Complexes
    u: Complexes


def compute_pairing(energy: Floats, gap_squared: float, pair_breaking: float) -> Pairing:
    """Return r and u. No `energy` is 0, since E_F lies between two points of the grid."""
    z = energy[:, None] + 1j * pair_breaking
    root = z * np.sqrt(1 - gap_squared / z**2)
    return Pairing((root - 1j * pair_breaking) / z.real, (1 + z / root) / 2)


@dataclass(frozen=True, eq=False)
class LineShape:
    """ε, E - Σ' and Σ'' in one unit, and the `weight` W: each of shape (energy, slit)."""

    band: Floats
    energy: Floats
    width: Floats
    weight: Floats

    def _compute_branches(self, gap: Pairing) -> tuple[Complexes, Complexes, Complexes]:
        w: Complexes = gap.r * self.energy + 1j * self.width
        return gap.u, np.reciprocal(w - self.band), np.reciprocal(w + self.band)

    @cached_property
    def _detuning(self) -> Floats:
        return self.energy - self.band

    @cached_property
    def _green_squared(self) -> Floats:
        """|G|² without a gap."""
        return 1 / (self._detuning**2 + self.width**2)

    @cached_property
    def _unresolved(self) -> tuple[Indices, Complexes, Complexes, Complexes] | None:
        """The rows with an unresolved line, if any, and in those G, exp(iπ / Gd) and iπ / d."""
        detuning = self._detuning
        rows = np.arange(len(detuning))
        peak = np.abs(detuning[:, :-1]).argmin(axis=1)
        step = detuning[rows, peak + 1] - detuning[rows, peak]
        # The samples of a line of half width γ are aliased at exp(-2πγ / d).
        rows = rows[2 * np.pi * self.width[rows, peak] < LOG_ACCURACY * np.abs(step)]
        if not rows.size:
            return None
        inverse = detuning[rows] + 1j * self.width[rows]
        peak, step = peak[rows, None], step[rows, None]
        # The phase is taken at the peak, and turns by exactly π a step even if the band is curved.
        rate = 1j * np.pi / np.abs(step)
        sign = 1 - 2 * ((np.arange(inverse.shape[1]) - peak) % 2)
        return rows, 1 / inverse, sign * np.exp(rate * np.take_along_axis(inverse, peak, 1)), rate

    def compute_intensity(self, gap: Pairing | None) -> Floats:
        """Return the intensity W A, of shape (energy, slit)."""
        if gap is None:
            spectral = self.width * self._green_squared
            if self._unresolved:
                rows, green, ripple, _ = self._unresolved
                spectral[rows] += (green * ripple).imag
            return self.weight * spectral
        u, particle, hole = self._compute_branches(gap)
        return -self.weight * (u * particle + (u - 1) * hole).imag

    def compute_derivatives(self, gap: Pairing | None) -> tuple[Floats, Floats, Floats]:
        """Return the derivatives of W A by ε, by E - Σ' and by Σ''."""
        if gap is None:
            factor = self.weight * self._green_squared
            cross = 2 * factor * self._green_squared * self.width
            by_band, by_width = cross * self._detuning, factor - cross * self.width
            if self._unresolved:
                rows, green, ripple, rate = self._unresolved
                change = self.weight[rows] * green * ripple * (rate - green)
                by_band[rows] -= change.imag
                by_width[rows] += change.real
            return by_band, -by_band, by_width
        u, particle, hole = self._compute_branches(gap)
        particle, hole = self.weight * u * particle**2, self.weight * (u - 1) * hole**2
        return (hole - particle).imag, (gap.r * (particle + hole)).imag, (particle + hole).real
