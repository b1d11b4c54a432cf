"""A probe fermion on a background: mesh generation, and the solution on each mesh.

Each kind of interior has a subclass, in `thermal`, `extremal` and `scaling`.
"""

import abc
import functools
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from jaxtyping import Array, ArrayLike

from holofermi.bulk.base import Bulk
from holofermi.bulk.fermion import Fermion
from holofermi.dirac import batch, boundary_series, taylor
from holofermi.dirac.plan import Window
from holofermi.dirac.propagate import OutputKind, Points
from holofermi.dirac.radial_profile import RadialProfile
from holofermi.dirac.rates import MASS, tabulate_rates
from holofermi.dirac.request import DEFAULT_TOLERANCE, check_tolerance
from holofermi.errors import InputError
from holofermi.radial.collocation import build_radau_rule
from holofermi.radial.grading import Grading
from holofermi.radial.mesh import BOUNDARY_PANEL, FIRST_PANEL, Mesh, compute_coordinates

# Above this exponent, R is too small relative to S for the collocation panel at the boundary.
_LARGE_EXPONENT = 0.75
# Below about this |ω| + |k|, the background rather than the wave limits the boundary panel's
# length.
_MIN_GROUP_RATE = 4.0
# If 2ν is within this distance of an integer, the response is lost to cancellation.
_RESONANCE_TOLERANCE = 1e-6
# Up to this many real points, planning a mesh costs more than solving, so their window is
# widened to one that later calls can share.
_MAX_ROUNDED_POINT_COUNT = 32
# The maximum number of cached gradings for each probe.
_GRADING_CACHE_SIZE = 16
# With z ∝ t^power, z^δ is smooth in t for any δ above 0.1.
_GRADED_POWER = 40
# This many nodes in t integrate z^δ to round-off.
_GRADED_NODE_COUNT = 48


class InfallingSolution(NamedTuple):
    """The in-falling solution at the first edge of a mesh: amplitude × (1, ratio)."""

    ratio: np.ndarray | None = None  # None if the mesh has a horizon panel
    amplitude: np.ndarray | float = 1.0
    flux: np.ndarray | None = None  # relative to a unit wave at a horizon; None means 1


# A mesh, and flat arrays of ω and k.
type Request = tuple[Mesh, np.ndarray, np.ndarray]


class DiracProbe(abc.ABC):
    """A fermion on a validated background."""

    # Whether the panels propagate the spinor itself instead of (α, β).
    spinor: ClassVar[bool] = False

    def __init__(self, bulk: Bulk, fermion: Fermion, profile: RadialProfile) -> None:
        self.bulk, self.fermion, self.profile = bulk, fermion, profile
        self.analytic = bulk.analytic and not fermion.running_couplings
        # True if the meshes are used only by compiled code, which receives nothing but rate tables.
        self.frozen = False
        self._tables: WeakKeyDictionary[Mesh, Array] = WeakKeyDictionary()
        self._grading_cache: dict[Window, Grading] = {}

    @abc.abstractmethod
    def build_grading(
        self, omega: np.ndarray, k: np.ndarray, boundary_radius: float = 0.0
    ) -> Grading:
        """Return the mesh loads for the points of one group."""

    @abc.abstractmethod
    def compute_infalling_solution(
        self, mesh: Mesh, omega: np.ndarray, k: np.ndarray
    ) -> InfallingSolution:
        """Return the in-falling solution at the start of `mesh`."""

    @abc.abstractmethod
    def group_by_interior(self, omega: np.ndarray, k: np.ndarray) -> np.ndarray | None:
        """Return real labels, equal for points that can share a start; None if all can."""

    @abc.abstractmethod
    def compute_path_angles(self, omega: np.ndarray) -> np.ndarray:
        """Return Im s of each frequency's path; raise `InputError` if Im ω is too negative."""

    def require_horizon_panel(self, omega: np.ndarray) -> None:
        """Raise `InputError` if a frequency needs an initial condition besides the rate table."""
        return

    def _get_cached_grading(
        self, window: Window, point_count: int, build: "functools.partial[Grading]"
    ) -> Grading:
        """Return `build(window)`, cached if it is real. For a few points it is rounded outward."""
        if window.max_damping or any(build.keywords.values()):
            return build(window)
        if point_count <= _MAX_ROUNDED_POINT_COUNT:
            window = window.round_outward()
        if (grading := self._grading_cache.get(window)) is None:
            if len(self._grading_cache) >= _GRADING_CACHE_SIZE:
                self._grading_cache = {}
            grading = self._grading_cache[window] = build(window)
        return grading

    def check_points(self, omega: np.ndarray, k: np.ndarray, with_response: bool) -> None:
        """Raise `InputError` where Im G, or G if `with_response`, is not defined."""
        profile = self.profile
        if not (with_response or profile.alternative):
            return
        k = k if profile.boundary.throat else np.zeros(1)
        nu = profile.compute_exponent(k)
        if profile.alternative and (too_large := nu.real >= 0.5).any():
            raise InputError(
                f"ν is {nu[too_large][0]:.6g} at k = {k[too_large][0]:g}, but the alternative "
                "quantisation needs ν < 1/2."
            )
        if (on_cut := (nu.real == 0) & (k != 0)).any():
            raise InputError(f"k = {k[on_cut][0]:g} lies on the branch cut of ν = √(k²/h + m²).")
        resonant = (abs(2 * nu - (2 * nu).real.round()) < _RESONANCE_TOLERANCE) & (nu.real > 0.25)
        if with_response and resonant.any():
            if profile.boundary.throat:
                location = f"2ν is {2 * nu[resonant][0]:g} at k = {k[resonant][0]:g}"
            else:
                location = f"2m is {2 * nu[0]:g}"
            raise InputError(
                f"{location}. At an integer, the boundary expansion has a logarithm, and Re G "
                "depends on a choice of contact terms. Im G does not: use `spectral`."
            )

    def group_points(
        self, omega: np.ndarray, k: np.ndarray, with_response: bool
    ) -> np.ndarray | None:
        """Return labels, equal for points that can share their meshes; None if all can."""
        labels = self.group_by_interior(omega, k)
        if with_response and self.profile.compute_exponent(abs(k).max()) > _LARGE_EXPONENT:
            # Large |ω| + |k| need a short boundary panel, on which R at small |ω| + |k| is lost to
            # round-off.
            rate_class = np.log2(np.maximum(abs(omega) + abs(k), _MIN_GROUP_RATE)) // 1
            return 1j * rate_class + (0.0 if labels is None else labels)
        return labels

    @functools.cached_property
    def _boundary_radius(self) -> float:
        return taylor.find_radius(self.bulk, self.fermion, "boundary")

    def generate_meshes(
        self, omega: np.ndarray, k: np.ndarray, with_response: bool, tolerance: float
    ) -> Iterator[Mesh]:
        """Yield successively finer meshes for one group. The first is planned for `tolerance`."""
        check_tolerance(tolerance)
        exponent = self.profile.compute_exponent(abs(k).max()) if with_response else 0.0
        radius = self._boundary_radius if exponent > _LARGE_EXPONENT and not self.frozen else 0.0
        # More stages are needed if z^2ν suppresses R, or if ω may lie far below the real axis.
        if np.iscomplexobj(omega) or np.iscomplexobj(k) or exponent > 2:
            stages, fineness = 18, 0.6
        elif tolerance < 1e-10 or exponent > _LARGE_EXPONENT:
            stages, fineness = 12, 0.85
        else:
            stages, fineness = 8, max((DEFAULT_TOLERANCE / tolerance) ** (1 / 20), 0.6)
        return self.build_grading(omega, k, radius).generate_meshes(fineness, stages)

    def get_rate_table(self, mesh: Mesh) -> Array:
        """Return the rates at the nodes of `mesh`, cached for the lifetime of the mesh."""
        if (table := self._tables.get(mesh)) is None:
            table = self._tables[mesh] = tabulate_rates(self.bulk, self.fermion, *mesh.nodes)
        return table

    @property
    def _corrects_boundary(self) -> bool:
        return self.profile.fractional and not (self.frozen or self.profile.boundary.throat)

    def _compute_growth_correction(self, mesh: Mesh) -> float:
        """Return the quadrature error of ∫(M - m/z) dz over the boundary panel.

        With z^δ in the fields the integrand is singular, and this is the leading error of S and R.
        """
        m, (t, weights, _) = self.profile.boundary_rates[MASS], build_radau_rule(mesh.stages)
        panel_mass = np.asarray(self.get_rate_table(mesh))[BOUNDARY_PANEL, MASS]
        on_panel = (panel_mass - m) / t @ weights[-1]
        t, weights, _ = build_radau_rule(_GRADED_NODE_COUNT)
        z = compute_coordinates(mesh.path[-1])[1] * t**_GRADED_POWER
        mass = np.asarray(tabulate_rates(self.bulk, self.fermion, 1 - z, z))[MASS]
        return _GRADED_POWER * (mass - m) / t @ weights[-1] - on_panel

    def _build_job(self, request: Request, start: InfallingSolution) -> batch.Job:
        mesh, omega, k = request
        table: ArrayLike = self.get_rate_table(mesh)
        if mesh.boundary_series:
            # With no rates on the boundary panel, S and R are the spinor where the inner ones end.
            table = np.where(np.arange(mesh.capacity)[:, None, None] < FIRST_PANEL, 0.0, table)
        points = Points.from_arrays(omega, k, self.profile.alternative, start.ratio)
        return batch.Job(table, mesh, points)

    def _match_boundary(self, request: Request, rows: np.ndarray) -> np.ndarray:
        mesh, omega, k = request
        if mesh.boundary_series:
            z = compute_coordinates(mesh.path[-1])[1].item()
            return boundary_series.match_boundary(self.bulk, self.fermion, z, omega, k, rows)
        if self._corrects_boundary:
            signs = np.array([[1], [-1]])[: len(rows)]
            rows *= np.exp(self._compute_growth_correction(mesh) * signs)
        return rows

    @np.errstate(all="ignore")
    def solve_requests(
        self, requests: Sequence[Request], output_kind: OutputKind
    ) -> list[tuple[np.ndarray, InfallingSolution]]:
        """Return `solve_boundary_values` and the initial condition, for one or two requests."""
        starts = [self.compute_infalling_solution(*request) for request in requests]
        jobs = [self._build_job(*pair) for pair in zip(requests, starts, strict=True)]
        output_kind = OutputKind.RESPONSE if jobs[0].mesh.boundary_series else output_kind
        results = batch.solve_jobs(jobs, output_kind, self.spinor)
        return [
            (self._match_boundary(request, start.amplitude * rows), start)
            for request, start, rows in zip(requests, starts, results, strict=True)
        ]

    def solve_boundary_values(
        self, mesh: Mesh, omega: np.ndarray, k: np.ndarray, output_kind: OutputKind
    ) -> np.ndarray:
        """Return rows S, and R if `output_kind` includes it.

        If the solution starts at a horizon, their normalisation does not depend on the mesh.
        """
        return self.solve_requests([(mesh, omega, k)], output_kind)[0][0]

    @np.errstate(all="ignore")
    def solve(
        self, meshes: Sequence[Mesh], omega: np.ndarray, k: np.ndarray, with_response: bool
    ) -> list[np.ndarray]:
        """Return rows t = 1/S, with Im G = |t|²/4, and G if `with_response`, on each mesh."""
        output_kind = OutputKind.RESPONSE if with_response else OutputKind.SOURCE
        results = self.solve_requests([(mesh, omega, k) for mesh in meshes], output_kind)
        for rows, start in results:
            convert_boundary_values(rows)
            if start.flux is not None:
                rows[0] = np.sqrt(start.flux) * abs(rows[0])
        return [rows for rows, _ in results]


@np.errstate(all="ignore")
def convert_boundary_values(rows: np.ndarray) -> np.ndarray:
    """Convert rows S, and R if present, to t = 1/S and G = R/S in place, and return them."""
    np.reciprocal(rows[0], out=rows[0])
    rows[1:] *= rows[0]
    return rows
