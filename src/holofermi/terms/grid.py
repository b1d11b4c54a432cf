"""The energies at which a self-energy is evaluated, and the Kramers-Kronig transform onto them.

A retarded self-energy is Σ = Σ' - iΣ'' with Σ'' ≥ 0, and Σ'(E) = (1/π) P∫ Σ''(x) dx / (E - x).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.special import xlogy

from holofermi.io.tables import Floats
from holofermi.spectra.units import BOLTZMANN

type Complexes = NDArray[np.complex128]

DEFAULT_CUTOFF = 1.0  # eV: Σ'' is constant beyond it. A convention, which sets the bare velocity.
VELOCITY_DEPTH = 0.02  # eV: by convention, v_F is a band's mean slope from E_F to this depth
_KNOT_COUNT = 36  # of the spline through a smooth Σ''; it follows a thermal power law to 1e-4
_SEGMENT_COUNT = 400  # linear segments on each side of E = 0, whose transform is analytic


@dataclass(frozen=True, eq=False)
class EnergyGrid:
    """`energy` in eV from the Fermi level, for self-energies near `temperature` in K.

    `refinement` multiplies the numbers of knots and segments; the error falls as its square.
    """

    energy: Floats
    temperature: float
    cutoff: float = DEFAULT_CUTOFF
    refinement: int = 1

    def _make_nodes(self, count: int) -> Floats:
        """Return energies from 0 to the cutoff: uniform below 3 k_B T, and logarithmic above."""
        scale = 3 * BOLTZMANN * self.temperature
        span = np.arcsinh(self.cutoff / scale)
        return scale * np.sinh(np.linspace(0, span, count * self.refinement))

    @cached_property
    def knots(self) -> Floats:
        """The |E| at which `transform_even` takes Σ''."""
        return self._make_nodes(_KNOT_COUNT)

    @cached_property
    def corners(self) -> Floats:
        """The energies, from -cutoff to cutoff, at which `compute_real_part` takes Σ''."""
        positive = self._make_nodes(_SEGMENT_COUNT)
        return np.r_[-positive[:0:-1], positive]

    @cached_property
    def _hilbert_matrix(self) -> Floats:
        # A corner at x, where the slope jumps by c, adds (c/π)(E - x) ln|E - x| to Σ'.
        distance = np.append(self.energy, 0.0)[:, None] - self.corners
        by_jump = xlogy(distance, np.abs(distance)) / np.pi
        by_slope = -np.diff(by_jump[:-1] - by_jump[-1], axis=1) / np.diff(self.corners)
        return -np.diff(by_slope, axis=1, prepend=0, append=0)

    def compute_real_part(self, width: Floats) -> Floats:
        """Return Σ'(E) - Σ'(0), of shape (energy, n), from any Σ'' of shape (corners, n)."""
        return self._hilbert_matrix @ width

    @cached_property
    def _even_transform(self) -> Complexes:
        spline = CubicSpline(self.knots, np.eye(self.knots.size), bc_type=("clamped", "not-a-knot"))
        real = self.compute_real_part(spline(np.abs(self.corners)))
        return real - 1j * spline(np.minimum(np.abs(self.energy), self.cutoff))

    def transform_even(self, width: Floats) -> Complexes:
        """Return Σ (..., energy, n) from a smooth Σ'' (..., knots, n) that is even in E."""
        return self._even_transform @ width
