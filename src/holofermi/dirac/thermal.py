"""The in-falling solution at a thermal horizon, where it is a power series in 1 - z."""

import functools

import numpy as np

from holofermi.dirac import horizon_series, lower_half_plane, taylor
from holofermi.dirac.plan import (
    Window,
    compute_mixing_rate,
    compute_panel_density,
    compute_series_load,
    plan_grading,
)
from holofermi.dirac.probe import DiracProbe, InfallingSolution
from holofermi.radial.grading import HORIZON_LENGTH_LOAD, Grading
from holofermi.radial.mesh import Mesh, compute_coordinates

# The load on the horizon panel of an e-fold of growth.
_GROWTH_LOAD = 0.4
# The load on the horizon panel of a radian of the phase from qA.
_PHASE_LOAD = 1.1


class ThermalProbe(DiracProbe):
    """Meshes start with a horizon panel, or from the horizon series if Im ω < 0."""

    @functools.cached_property
    def series_radius(self) -> float:
        """The maximum 1 - z for the horizon series; 0 if the fields are not analytic."""
        return taylor.find_radius(self.bulk, self.fermion, "horizon")

    def compute_path_angles(self, omega: np.ndarray) -> np.ndarray:
        analytic = self.analytic and self.series_radius > 0
        return lower_half_plane.compute_path_angles(
            self.profile, self.series_radius, analytic, omega
        )

    def group_by_interior(self, omega: np.ndarray, k: np.ndarray) -> np.ndarray | None:
        if not (np.iscomplexobj(omega) and (below := omega.imag < 0).any()):
            return None
        return np.where(below, self.compute_path_angles(omega), np.inf)

    def build_grading(
        self, omega: np.ndarray, k: np.ndarray, boundary_radius: float = 0.0
    ) -> Grading:
        below = np.iscomplexobj(omega) and omega.imag.min() < 0
        window = Window.from_points(omega, k, self.compute_path_angles(omega)[0] if below else 0.0)
        build = functools.partial(self._plan_window, boundary_radius=boundary_radius)
        return self._get_cached_grading(window, len(k), build)

    def _plan_window(self, window: Window, boundary_radius: float) -> Grading:
        profile, (s, spacing, x, _) = self.profile, self.profile.samples
        if window.in_lower_half_plane and self.series_radius:
            distance = abs(compute_coordinates(s + 1j * window.angle)[0])
            start, load = "series", compute_series_load(distance / self.series_radius)
        else:
            phase = abs(profile.potential - profile.potential[0]) * profile.lapse
            steps = (
                _GROWTH_LOAD * compute_mixing_rate(profile, window) + _PHASE_LOAD * phase
            ) * spacing
            start = "simple"
            load = HORIZON_LENGTH_LOAD * x + np.cumsum(profile.smoothness.change + steps)
        density = compute_panel_density(profile, window)
        return plan_grading(profile, window, density, start, load, boundary_radius, self.analytic)

    def compute_infalling_solution(
        self, mesh: Mesh, omega: np.ndarray, k: np.ndarray
    ) -> InfallingSolution:
        if mesh.has_horizon_panel:
            return InfallingSolution()
        x = compute_coordinates(mesh.path[0])[0].item()
        alpha, beta = horizon_series.compute_infalling_solution(
            self.bulk, self.fermion, x, omega, k
        )
        return InfallingSolution(beta / alpha, alpha)
