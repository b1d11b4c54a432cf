"""The distribution of a mesh's panels, from samples of the background along s = ln((1 - z)/z).

A *load* is a measure of work along s, in units of what one panel of eight stages resolves at an
error of about 1e-8. The constants were calibrated on random backgrounds. They affect only the cost;
the accuracy is checked against a finer mesh.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from holofermi.radial.mesh import CAPACITIES, Mesh, StartKind, compute_coordinates


class Samples(NamedTuple):
    """The points along s at which a background is sampled, from the interior outward."""

    s: np.ndarray
    spacing: np.ndarray
    x: np.ndarray
    z: np.ndarray

    @classmethod
    def from_range(cls, inner: float, outer: float, oversampling: int = 1) -> Samples:
        """Sample s from -`inner` to `outer`: 0.005 apart in z at z = 1/2, sparser at the ends.

        `oversampling` divides each of those intervals.
        """
        step = 0.01
        first, last = (round(math.asinh(limit / 2) / step) for limit in (inner, outer))
        step /= oversampling
        index = np.arange(-first * oversampling, last * oversampling + 1) * step
        return cls(
            2 * np.sinh(index), 2 * np.cosh(index) * step, *compute_coordinates(2 * np.sinh(index))
        )


# The default samples extend to within 1e-20 of z = 0 and of z = 1.
DEFAULT_DEPTH = 47.0
SAMPLES = Samples.from_range(DEFAULT_DEPTH, DEFAULT_DEPTH)
S, SPACING, X, Z = SAMPLES

# Roughness is estimated from finite differences of this order, the highest that round-off allows.
_DIFFERENCE_ORDER = 6
_STENCIL = np.array(
    [(-1.0) ** j * math.comb(_DIFFERENCE_ORDER, j) for j in range(_DIFFERENCE_ORDER + 1)]
)
# z(s) has poles at a distance π from the real s axis, so no background is smoother than this.
MIN_ROUGHNESS = 1 / math.pi
# An inner panel spans this many distances to the nearest singularity.
PANEL_SPAN = 1.4
# An inner panel spans this many e-folds of growth, or radians of phase.
PANEL_GROWTH = 2.3
# The load on the horizon panel for each unit of its length in z.
HORIZON_LENGTH_LOAD = 2.5
# The load on the boundary panel for each unit of its length in z.
BOUNDARY_LENGTH_LOAD = 1.6
# The load on an end panel for each e-fold by which a field changes on it.
_VARIATION_LOAD = 2.1
# The fineness of each mesh relative to the first. Early steps gain about a digit each.
_REFINEMENT_FACTORS = (1.0, 1.2, 1.5, 1.9, 2.5, 3.3, 4.5, 6.0, 8.0, 11.0)
# A finer mesh has narrower inner panels by at least this factor, which gains a digit.
_MIN_REFINEMENT_RATIO = 1.16
# With z^δ in the fields, the error of the boundary panel is only proportional to its load. So the
# load falls as this power of the fineness, which gains about a digit at each step.
_FRACTIONAL_LOAD_POWER = 11


class Smoothness(NamedTuple):
    """Measures of how rapidly a background's fields vary, at each sample."""

    roughness: np.ndarray  # about 1/(the distance in s to the nearest singularity)
    change: np.ndarray  # the load that the step from the previous sample puts on an end panel


def estimate_smoothness(
    fields: np.ndarray, spacing: np.ndarray = SPACING, min_roughness: np.ndarray | float = 0.0
) -> Smoothness:
    """Estimate the smoothness of `fields`, of shape (fields, samples), finite and of order 1."""
    differences = abs(np.convolve(fields.ravel(), _STENCIL, "same")).reshape(fields.shape).max(0)
    differences[:_DIFFERENCE_ORDER] = differences[-_DIFFERENCE_ORDER:] = 0
    # The n-th derivative of ln(s - s0) is (n - 1)!/(s - s0)^n.
    roughness = (differences / math.factorial(_DIFFERENCE_ORDER - 1)) ** (
        1 / _DIFFERENCE_ORDER
    ) / spacing
    roughness = np.maximum(roughness, np.maximum(min_roughness, MIN_ROUGHNESS))
    variation = np.append(0.0, abs(fields[:, 1:] - fields[:, :-1]).max(0))
    return Smoothness(
        roughness, _VARIATION_LOAD * variation + (roughness - MIN_ROUGHNESS) * spacing
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Grading:
    """The loads at each sample, which determine a mesh of any fineness."""

    load: np.ndarray  # of inner panels, accumulated from the horizon
    horizon_load: np.ndarray  # of a horizon panel that ends at each s
    boundary_load: np.ndarray  # of a boundary panel that starts at each s
    start: StartKind = "simple"
    angle: float = 0.0  # Im s of the path
    boundary_series: bool = False
    analytic: bool = False  # whether the fields are known to be analytic at the ends
    fractional: bool = False  # whether they are known to have a fractional power of z
    samples: Samples = SAMPLES
    _mesh_cache: dict[tuple[float, int], Mesh] = dataclasses.field(default_factory=dict, init=False)

    @classmethod
    def from_rate(cls, smoothness: Smoothness, rate: np.ndarray) -> Grading:
        """Build a grading for a simple horizon and a growth or phase `rate` per unit of s."""
        inner = (smoothness.roughness / PANEL_SPAN + rate / PANEL_GROWTH) * SPACING
        outer = smoothness.change + rate * SPACING
        return cls(
            np.cumsum(inner),
            HORIZON_LENGTH_LOAD * X + np.cumsum(outer),
            BOUNDARY_LENGTH_LOAD * Z + np.cumsum(outer[::-1])[::-1],
        )

    def build_mesh(self, fineness: float, stages: int, finer_than: Mesh | None = None) -> Mesh:
        """Build the mesh whose inner panels each have a load of at most 1/`fineness`."""
        # End panels converge more slowly than inner ones, and only as a power where the user's
        # fields are not analytic there. But a short boundary panel magnifies round-off by z^-2|m|.
        end_load = fineness**-2 if fineness < 1 or self.analytic else math.exp(2 * (1 - fineness))
        boundary_load = (
            min(end_load, fineness**-_FRACTIONAL_LOAD_POWER) if self.fractional else end_load
        )
        s = self.samples.s
        first = np.interp(end_load, self.horizon_load, s)
        last = np.interp(boundary_load, self.boundary_load[::-1], s[::-1])
        start, stop = np.interp([min(first, last), last], s, self.load)
        panel_load = 1 / fineness
        if finer_than is not None and len(finer_than.edges) > 1:
            near, far = np.interp(finer_than.edges[:2], s, self.load)
            panel_load = min(panel_load, (far - near) / _MIN_REFINEMENT_RATIO)
        inner_count = min(math.ceil((stop - start) / panel_load), CAPACITIES[-1])
        loads = start + (stop - start) / max(inner_count, 1) * np.arange(inner_count + 1)
        edges = np.interp(loads, self.load, s)
        return Mesh(edges, stages, self.start, self.angle, self.boundary_series)

    def generate_meshes(self, fineness: float = 1.0, stages: int = 8) -> Iterator[Mesh]:
        """Yield successively finer meshes, for `refine_meshes`."""
        mesh = None
        for factor in _REFINEMENT_FACTORS:
            if (key := (fineness * factor, stages)) not in self._mesh_cache:
                self._mesh_cache[key] = self.build_mesh(*key, mesh)
            yield (mesh := self._mesh_cache[key])
