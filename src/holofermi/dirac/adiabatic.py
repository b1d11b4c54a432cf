"""One mesh for all points with ω ≠ 0 in a scaling interior, as a fit needs.

Deep in the interior |W| exceeds every other rate, so each wave falls in without reflection. A
horizon panel then selects the in-falling solution, as it does at an extremal horizon.
"""

import numpy as np

from holofermi.dirac.extremal import ExtremalProbe
from holofermi.dirac.plan import Window, compute_mixing_rate, compute_panel_density, plan_grading
from holofermi.radial.grading import PANEL_GROWTH, PANEL_SPAN, Grading

# No wave is reflected where |W| exceeds the other rates per unit of s by this factor.
_MIN_ADIABATIC_RATIO = 8.0
# The horizon panel is a polynomial in 1 - z, but the solution has fractional powers. So it ends
# where that ratio is this large.
_START_RATIO = 300.0
# The in-falling wave gains at most this phase on it, in radians.
_MAX_START_PHASE = 0.03


class AdiabaticProbe(ExtremalProbe):
    """Meshes start with a horizon panel, in an interior with any powers of 1 - z."""

    def _plan_window(self, window: Window, boundary_radius: float) -> Grading:
        profile = self.profile
        mixing, min_rate = (
            compute_mixing_rate(profile, window),
            window.min_frequency * profile.lapse,
        )
        roughness = np.maximum(profile.smoothness.roughness, profile.interior.f_power / 2)
        other_rates = mixing + roughness + abs(profile.potential) * profile.lapse
        inverse_ratio = np.maximum.accumulate(other_rates / min_rate)
        # The frequencies between the two half windows would be reflected at any depth.
        half_windows = (
            window._replace(min_omega=window.min_frequency),
            window._replace(max_omega=-window.min_frequency),
        )
        phase_rate = mixing**2 / min_rate
        density = np.where(
            inverse_ratio < 1 / _MIN_ADIABATIC_RATIO,
            roughness / PANEL_SPAN + phase_rate / PANEL_GROWTH,
            np.maximum(*(compute_panel_density(profile, half) for half in half_windows)),
        )
        phase = np.cumsum(phase_rate * profile.samples.spacing)
        load = np.maximum(_START_RATIO * inverse_ratio, (phase / _MAX_START_PHASE) ** 2)
        return plan_grading(profile, window, density, "double", load, boundary_radius)
