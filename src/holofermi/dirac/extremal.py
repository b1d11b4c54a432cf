"""The in-falling solution at an extremal horizon, whose near-horizon region is an AdS2 throat."""

import functools
import math

import numpy as np

from holofermi.dirac import lower_half_plane
from holofermi.dirac.ground_state import GroundStateProbe, MomentumRange, StaticSolution
from holofermi.dirac.plan import Window, compute_mixing_rate, compute_panel_density, plan_grading
from holofermi.dirac.probe import InfallingSolution
from holofermi.errors import InputError
from holofermi.radial.grading import HORIZON_LENGTH_LOAD, Grading
from holofermi.radial.mesh import Mesh

# At this s, an extremal geometry is AdS2 to round-off.
THROAT_S = -33.0
# The series at a double zero of f is asymptotic: it needs at least this |W| per unit of s.
_MIN_ADIABATIC_RATE = 6.0
# The minimum |W| increases by this factor times the other rates.
_ADIABATIC_RATE_FACTOR = 3.0
# At ω = 0 a mesh starts at s = -depth/(1 + 2ν), where the AdS2 solution has an error of about
# exp(-depth).
_STATIC_START_DEPTH = 28.0


class ExtremalProbe(GroundStateProbe):
    """Meshes start with a horizon panel, except at ω = 0, where the solution is (1 - z)^ν."""

    @functools.cached_property
    def _throat_index(self) -> int:
        return int(np.searchsorted(self.profile.samples.s, THROAT_S))

    def _compute_throat_terms(self, k: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return W, M + iK and ν = √(M² + K² - W²) per unit of s, at ω = 0 in the throat."""
        profile, index = self.profile, self._throat_index
        W = (profile.potential[index] - profile.potential[0]) * profile.lapse[index]
        K, M = k * profile.momentum[index] + profile.dipole[index], profile.mass[index]
        return W, M + 1j * K, np.sqrt(M**2 + K**2 - W**2 + 0j)

    def _compute_static_solution(self, k: np.ndarray) -> InfallingSolution:
        W, mixing, nu = self._compute_throat_terms(k)
        # In the oscillatory region, the in-falling wave has ν = -i|ν| sign(W).
        denominator = np.where(nu.real > 0, nu, -1j * np.sign(W) * abs(nu)) - 1j * W
        ratio = mixing / np.where(denominator == 0, 1.0, denominator)
        return InfallingSolution(ratio, flux=np.where(nu.real > 0, 0.0, 1 - abs(ratio) ** 2))

    def compute_infalling_solution(
        self, mesh: Mesh, omega: np.ndarray, k: np.ndarray
    ) -> InfallingSolution:
        return InfallingSolution() if mesh.has_horizon_panel else self._compute_static_solution(k)

    def compute_path_angles(self, omega: np.ndarray) -> np.ndarray:
        return lower_half_plane.compute_path_angles(self.profile, 0.0, self.analytic, omega)

    def require_horizon_panel(self, omega: np.ndarray) -> None:
        if (omega + self.profile.potential[0] == 0).any():
            raise InputError("At T = 0 a fit or a Solver needs ω ≠ 0; `green` takes ω = 0 too.")

    def group_by_interior(self, omega: np.ndarray, k: np.ndarray) -> np.ndarray | None:
        below, is_static = omega.imag < 0, omega + self.profile.potential[0] == 0
        if not (below.any() or is_static.any()):
            return None
        # Points are grouped by path angle, and those at ω = 0 by the magnitude of ν.
        rank = np.log2(1 + 2 * self._compute_throat_terms(k)[2].real) // 2
        return np.where(is_static, rank, np.where(below, self.compute_path_angles(omega) - 10, -1))

    def build_grading(
        self, omega: np.ndarray, k: np.ndarray, boundary_radius: float = 0.0
    ) -> Grading:
        profile = self.profile
        window = Window.from_points(
            omega, k, self.compute_path_angles(omega)[0] if omega.imag.min() < 0 else 0.0
        )
        if min_frequency := float(abs(omega + profile.potential[0]).min()):
            build = functools.partial(self._plan_window, boundary_radius=boundary_radius)
            return self._get_cached_grading(
                window._replace(min_frequency=min_frequency), len(k), build
            )
        depth = _STATIC_START_DEPTH / (1 + 2 * self._compute_throat_terms(k)[2].real.min())
        load = np.exp((profile.samples.s + depth) / 2)
        density = compute_panel_density(profile, window)
        return plan_grading(
            profile, window, density, "resting", load, boundary_radius, self.analytic
        )

    def _plan_window(self, window: Window, boundary_radius: float) -> Grading:
        profile = self.profile
        phase = abs(profile.potential - profile.potential[0]) * profile.lapse
        min_rate = _MIN_ADIABATIC_RATE + _ADIABATIC_RATE_FACTOR * (
            compute_mixing_rate(profile, window) + phase
        )
        load = HORIZON_LENGTH_LOAD * profile.samples.x + np.cumsum(profile.smoothness.change)
        load += np.maximum.accumulate(min_rate / (profile.lapse * window.min_frequency))
        density = compute_panel_density(profile, window)
        return plan_grading(
            profile, window, density, "double", load, boundary_radius, self.analytic
        )

    def find_branches(self, low: float, high: float) -> list[MomentumRange]:
        # ν is proportional to the square root of the distance from the oscillatory region.
        left, right = self.find_oscillatory_range(self._throat_index)
        return [
            MomentumRange(left, min(low - left, 0.0), 2),
            MomentumRange(right, max(high - right, 0.0), 2),
        ]

    def estimate_log_growth(self, mesh: Mesh, k: np.ndarray) -> np.ndarray:
        return -self._compute_throat_terms(k)[2].real * mesh.edges[0]

    def compute_bound_state_start(self, k: float) -> StaticSolution:
        nu = float(self._compute_throat_terms(np.array(k))[2].real)
        ratio = self._compute_static_solution(np.array(k)).ratio
        return StaticSolution(THROAT_S, (math.pi - float(np.angle(np.asarray(ratio)))) / 2, nu, nu)
