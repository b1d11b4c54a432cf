"""The panels and nodes of a radial mesh.

One panel in x = 1 - z starts at the horizon, one in z starts at the boundary, and those between
are spaced in s = ln(x/z), so that structure very near an end needs few panels. For a frequency
deep in the lower half-plane the path may be an arc, on which s has an imaginary part.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from holofermi.errors import AccuracyError
from holofermi.radial.collocation import build_radau_rule

# The rows of a table of rates; inner panels follow from the horizon outward.
BOUNDARY_POINT, BOUNDARY_PANEL, FIRST_PANEL = range(3)
# Besides z = 0, the first row has a node at this z, where the rate z/f gives f(0).
NEAR_BOUNDARY = 1e-200
# The first row also has a node at this x, to detect a negative f.
_NEAR_HORIZON = 1e-16
# Tables are padded to one of these numbers of rows, so that compiled code serves almost every mesh.
CAPACITIES = (32, 256, 2048, 16384)

# The initial condition. At a "simple" or a "double" zero of f, a horizon panel starts at z = 1. For
# any other value, the probe supplies the solution at the first edge.
StartKind = str


class Layout(NamedTuple):
    """The mesh data that the compiled solver uses."""

    row_count: Any  # rows of the padded tables that are in use
    weight: Any  # d ln z/dt at each node, (rows, stages)
    has_simple_horizon: Any  # whether the first panel starts at a simple zero of f
    log_match: Any  # ln z where the inner panels meet the boundary panel


def compute_coordinates(s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return x and z at `s`, each to full relative precision."""
    z = 1 / (1 + np.exp(s))
    return np.exp(s) * z, z


@dataclasses.dataclass(frozen=True, eq=False)
class Mesh:
    """Panels from the interior to the boundary, each with `stages` nodes at 0 < t ≤ 1."""

    edges: np.ndarray  # in s, from the end of the horizon panel to that of the boundary panel
    stages: int
    start: StartKind
    angle: float = 0.0  # Im s
    boundary_series: bool = False  # whether a power series replaces the boundary panel

    @property
    def has_horizon_panel(self) -> bool:
        """Whether the first panel starts at the horizon."""
        return self.start in ("simple", "double")

    @property
    def panel_count(self) -> int:
        return len(self.edges) + self.has_horizon_panel

    @functools.cached_property
    def capacity(self) -> int:
        """The number of rows to which its tables are padded."""
        if self.panel_count >= CAPACITIES[-1]:
            raise AccuracyError(
                f"The solution varies too fast: it would need more than {CAPACITIES[-1] - 1} "
                "panels. Reduce the largest |ω| or |k|."
            )
        return next(size for size in CAPACITIES if size > self.panel_count)

    @property
    def path(self) -> np.ndarray:
        return self.edges + 1j * self.angle if self.angle else self.edges

    @functools.cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, Layout]:
        row_count = self.panel_count + 1
        t = build_radau_rule(self.stages).nodes
        path = self.path
        x, z, weight = np.full((3, self.capacity, self.stages), 0.5, path.dtype)
        edge_x, edge_z = compute_coordinates(path)

        x[BOUNDARY_POINT, :3], z[BOUNDARY_POINT, :3] = (1, 1, _NEAR_HORIZON), (0, NEAR_BOUNDARY, 1)
        z[BOUNDARY_PANEL] = edge_z[-1] * t
        x[BOUNDARY_PANEL], weight[BOUNDARY_PANEL] = 1 - z[BOUNDARY_PANEL], 1 / t
        if self.has_horizon_panel:
            x[FIRST_PANEL] = edge_x[0] * t
            z[FIRST_PANEL] = 1 - x[FIRST_PANEL]
            weight[FIRST_PANEL] = -edge_x[0] / z[FIRST_PANEL]
        inner_rows = slice(row_count - len(self.edges) + 1, row_count)
        widths = (self.edges[1:] - self.edges[:-1])[:, None]
        x[inner_rows], z[inner_rows] = compute_coordinates(path[:-1, None] + widths * t)
        weight[inner_rows] = -x[inner_rows] * widths
        log_match = np.log(edge_z[-1])
        return (
            x,
            z,
            Layout(np.int64(row_count), weight, np.bool_(self.start == "simple"), log_match),
        )

    @property
    def nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """x and z, each of shape (rows, stages)."""
        return self._arrays[:2]

    @property
    def layout(self) -> Layout:
        return self._arrays[2]
