"""ln Im 𝒢 of a free AdS2 geometry, solved on a small Chebyshev grid and interpolated.

In (asinh ω, k) it is nearly a polynomial. ω is |E| / 2πk_B T, so one grid serves all temperatures.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev

from holofermi.inference.space import Values
from holofermi.io.tables import Floats
from holofermi.models.family import Window
from holofermi.models.forward import ForwardModel
from holofermi.models.free import FreeGeometry
from holofermi.models.state import State
from holofermi.spectra.units import CANONICAL_T_H

# Points in ω and in k. The first grid serves near the analytic black hole; a geometry far from it
# has structure that needs the second.
_GRID_SHAPES = ((30, 7), (72, 10))
_MAX_OMEGA = 250.0  # 1 eV at 8 K. Beyond it, Im 𝒢 continues as ω^2ν.
_MESH_TOLERANCE = 1e-6  # of the solver, in ln Im 𝒢; the data's noise is 1e-3 at best
_INTERPOLATION_TOLERANCE = 2e-3  # in ln Im 𝒢, checked between the grid's points


@dataclass(frozen=True, eq=False)
class GreenTable:
    """A grid of `shape` = (in ω, in k), for ω up to `max_omega` and k/`k_fermi` in `hole_range`."""

    forward: ForwardModel
    k_fermi: float
    max_omega: float
    hole_range: tuple[float, float]
    shape: tuple[int, int]
    _last_solve: dict[bytes, tuple[Floats, dict[str, Floats]]] = field(default_factory=dict)

    def with_mesh(self, values: Values) -> Self:
        """Return the table with a radial mesh that suits the geometry `values`."""
        points = self._make_points(chebyshev.chebpts1)
        forward = self.forward.with_mesh(values, *points, _MESH_TOLERANCE)
        return replace(self, forward=forward, _last_solve={})

    def is_accurate(self, values: Values) -> bool:
        """Return whether the interpolation agrees with a solve between the grid's points."""
        omega, k = self._make_points(_make_midpoints)
        forward = self.forward.with_mesh(values, omega, k, _MESH_TOLERANCE)
        rows, columns = (_build_barycentric(_make_midpoints(count), count) for count in self.shape)
        interpolated = (rows @ self.solve(values)[0] @ columns.T).ravel()
        error = np.abs(interpolated - forward.compute_log_spectral(values, omega, k)).max()
        return bool(error < _INTERPOLATION_TOLERANCE)

    def solve(
        self, values: Values, with_jacobian: bool = False
    ) -> tuple[Floats, dict[str, Floats]]:
        """Return ln Im 𝒢 on the grid, and on request its derivatives (size, ω, k) by each block."""
        key = np.hstack([values[name] for name in self.forward.space]).tobytes()
        if key not in self._last_solve or (with_jacobian and not self._last_solve[key][1]):
            points = self._make_points(chebyshev.chebpts1)
            jacobian: dict[str, Floats] = {}
            if with_jacobian:
                log_spectral, jacobian, *_ = self.forward.linearise(values, *points)
            else:
                log_spectral = self.forward.compute_log_spectral(values, *points)
            tables = {name: block.T.reshape(-1, *self.shape) for name, block in jacobian.items()}
            self._last_solve.clear()
            self._last_solve[key] = log_spectral.reshape(self.shape), tables
        return self._last_solve[key]

    def build_interpolation(
        self, omega: Floats, hole_momentum: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return matrices with ln Im 𝒢 = rows @ table @ columns, and ln(ω/`max_omega`) or 0."""
        u = np.interp(np.arcsinh(omega), (0.0, np.arcsinh(self.max_omega)), (-1, 1))
        x = 2 * (hole_momentum - self.hole_range[0]) / np.ptp(self.hole_range) - 1
        rows, columns = map(_build_barycentric, (u, x), self.shape, strict=True)
        return rows, columns.T, np.log(np.maximum(omega / self.max_omega, 1))[:, None]

    def _make_points(self, make_nodes: Callable[[int], Floats]) -> tuple[Floats, Floats]:
        spans = (0.0, np.arcsinh(self.max_omega)), self.hole_range
        pairs = zip(self.shape, spans, strict=True)
        axes = (np.interp(make_nodes(count), (-1, 1), span) for count, span in pairs)
        u, hole_momentum = np.meshgrid(*axes, indexing="ij")
        return np.sinh(u).ravel(), self.k_fermi * hole_momentum.ravel()


def build_tables(
    k_fermi: float, nu: float, max_omega: float, hole_range: tuple[float, float]
) -> Iterator[GreenTable]:
    """Yield ever finer tables, without meshes, of a geometry whose exponent at k_F is near `nu`."""
    max_omega, max_hole = min(max_omega, _MAX_OMEGA), hole_range[1]
    family = FreeGeometry(boundary="ads2", mass=0.0, T_H=CANONICAL_T_H, max_nu=nu * max_hole)
    forward = ForwardModel(State(family, Window(max_omega, k_fermi * max_hole)))
    for shape in _GRID_SHAPES:
        yield GreenTable(forward, k_fermi, max_omega, hole_range, shape)


def _make_midpoints(count: int) -> Floats:
    """Return the points midway between `count` Chebyshev points."""
    return chebyshev.chebpts2(count + 1)[1:-1]


def _build_barycentric(x: Floats, count: int) -> Floats:
    """Return the matrix from values at `count` Chebyshev points to those at `x`."""
    angles = np.pi * (np.arange(count) + 0.5) / count
    weights = (-1.0) ** np.arange(count) * np.sin(angles) / (x[:, None] + np.cos(angles) + 1e-300)
    return weights / weights.sum(axis=1, keepdims=True)
