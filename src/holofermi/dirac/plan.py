"""The mesh loads (see `radial.grading`) for a window of frequencies and momenta.

The constants were calibrated on random backgrounds and windows, so that eight stages at fineness 1
usually reach 1e-8. They affect only the cost; the accuracy is checked against a finer mesh.
"""

import math
from typing import NamedTuple

import numpy as np

from holofermi.dirac.radial_profile import RadialProfile
from holofermi.radial.grading import BOUNDARY_LENGTH_LOAD, PANEL_GROWTH, PANEL_SPAN, Grading
from holofermi.radial.mesh import CAPACITIES, StartKind, compute_coordinates

# A wave is reflected with an amplitude of about exp(-exponent), where the exponent is 2|W| times
# the distance in s to the nearest singularity. These exponents define three classes of waves.
_REFLECTION_EXPONENTS = np.array([[4.0], [16.0], [34.0]])
# The phase in radians that a panel may span, for each class. The weakest reflections need only be
# detectable by the convergence check.
_MAX_PANEL_PHASES = np.array([[3.0], [5.5], [9.5]])
# The load of a radian of phase on the boundary panel.
_BOUNDARY_PHASE_LOAD = 0.6
# The factor on the roughness at Im ω < 0, where a weak reflection may grow, and an arc passes
# nearer to singularities.
_LOWER_HALF_PLANE_FACTOR = 3.0
# The load on a power series at its full radius. It exceeds 1, so that even the coarsest mesh
# evaluates the series inside that radius.
_SERIES_LOAD = 2.8
# The load is proportional to this power of the distance, so each finer mesh evaluates the series
# only slightly closer to its expansion point.
_SERIES_POWER = 20
# Errors fall as about the 16th power of the panel width.
_CANCELLATION_POWER = 1 / 16


class Window(NamedTuple):
    """The bounds of a set of points (ω, k), which determine their mesh."""

    min_omega: float  # bound on Re ω
    max_omega: float  # bound on Re ω
    max_k: float  # bound on |k|
    max_damping: float = 0.0  # bound on |Im ω|
    in_lower_half_plane: bool = False  # whether any Im ω < 0
    angle: float = 0.0  # Im s of the path
    min_frequency: float = 0.0  # bound on |ω + qA(1)|, used only at an extremal horizon

    @classmethod
    def from_points(cls, omega: np.ndarray, k: np.ndarray, angle: float = 0.0) -> Window:
        low, high, max_k = float(omega.real.min()), float(omega.real.max()), float(abs(k).max())
        if not np.iscomplexobj(omega):
            return cls(low, high, max_k)
        if angle:
            # The arc rotates the frequencies back to the real axis, so the wave does not grow.
            low, high = sorted(-np.sign(angle) * np.array([abs(omega).min(), abs(omega).max()]))
        return cls(low, high, max_k, abs(omega.imag).max(), omega.imag.min() < 0, angle)

    def round_outward(self) -> Window:
        """Return an enclosing real window with bounds at powers of 2, for use as a cache key."""

        def round_up(value: float) -> float:
            return 2.0 ** math.ceil(math.log2(max(value, 1.0)))

        max_omega = round_up(max(-self.min_omega, self.max_omega))
        min_frequency = self.min_frequency and 2.0 ** math.floor(math.log2(self.min_frequency))
        return Window(-max_omega, max_omega, round_up(self.max_k), min_frequency=min_frequency)


def compute_mixing_rate(profile: RadialProfile, window: Window) -> np.ndarray:
    """Return the maximum |c| = |iK - M| per unit of s, which mixes the two waves α and β."""
    return np.sqrt((window.max_k * profile.momentum + abs(profile.dipole)) ** 2 + profile.mass**2)


def compute_series_load(radius_fraction: np.ndarray) -> np.ndarray:
    """Return the load on a power series that is evaluated at this fraction of its radius."""
    return _SERIES_LOAD * np.minimum(radius_fraction, 2.0) ** _SERIES_POWER


def _compute_wave_density(
    profile: RadialProfile, window: Window, mixing: np.ndarray, roughness: np.ndarray
) -> np.ndarray:
    """Return the panels per unit of s for the fastest wave that may be reflected inward of each s.

    An L-stable rule damps an unresolved wave on the finer mesh too, so the convergence check would
    not detect it. Reflection occurs only where |W| is not far above |c| and the roughness.
    """
    # Where ω + qA approaches zero, β = c/2W has a pole at the distance |W/W'|.
    sweep_rate = abs(np.gradient(profile.potential)) / profile.samples.spacing * profile.lapse
    half_width = (
        mixing
        + np.maximum(
            _REFLECTION_EXPONENTS / 2 * roughness, np.sqrt(_REFLECTION_EXPONENTS * sweep_rate)
        )
    ) / profile.lapse
    # At each sample, the frequencies from `lowest` to `highest` are reflected.
    lowest, highest = -profile.potential - half_width, half_width - profile.potential
    # Each range includes the previous sample's, since ω + qA may cross zero between the two.
    lowest[:, 1:] = np.minimum(lowest[:, 1:], lowest[:, :-1])
    highest[:, 1:] = np.maximum(highest[:, 1:], highest[:, :-1])
    outside = (lowest > window.max_omega) | (highest < window.min_omega)
    lowest[outside], highest[outside] = np.inf, -np.inf
    lowest = np.maximum(np.minimum.accumulate(lowest, axis=1), window.min_omega)
    highest = np.minimum(np.maximum.accumulate(highest, axis=1), window.max_omega)
    max_rate = np.maximum(highest + profile.potential, -lowest - profile.potential)
    return 2 * profile.lapse * np.maximum((max_rate / _MAX_PANEL_PHASES).max(0), 0.0)


def compute_panel_density(profile: RadialProfile, window: Window) -> np.ndarray:
    """Return the number of panels per unit of s that resolves α and β."""
    roughness, mixing = profile.smoothness.roughness, compute_mixing_rate(profile, window)
    effective_roughness = (
        roughness * _LOWER_HALF_PLANE_FACTOR if window.in_lower_half_plane else roughness
    )
    density = np.maximum(
        (effective_roughness if window.angle else roughness) / PANEL_SPAN + mixing / PANEL_GROWTH,
        _compute_wave_density(profile, window, mixing, effective_roughness),
    )
    if window.in_lower_half_plane and not window.angle:  # the out-going wave grows
        density += 2 * window.max_damping * profile.lapse / PANEL_GROWTH
    return density


def _compute_boundary_load(profile: RadialProfile, window: Window, radius: float) -> np.ndarray:
    s, spacing, _, z = profile.samples
    frequency = np.maximum(
        window.max_omega + profile.potential, -window.min_omega - profile.potential
    )
    max_rate, change = (frequency + window.max_damping) * profile.lapse, profile.smoothness.change
    if profile.boundary.throat:  # K is singular there, and part of the exponent
        change = change * (1 + profile.compute_exponent(window.max_k) / 3)
    else:
        max_rate += window.max_k * profile.momentum + abs(profile.dipole)
    if not radius:
        steps = change + _BOUNDARY_PHASE_LOAD * max_rate * spacing
        return BOUNDARY_LENGTH_LOAD * z + np.cumsum(steps[::-1])[::-1]
    # The terms of the series grow to the exponential of the phase; the response, as z^2ν.
    phase = np.cumsum((max_rate * spacing)[::-1])[::-1] / (
        2 + 2 * profile.compute_exponent(window.max_k)
    )
    return compute_series_load(
        np.maximum(abs(compute_coordinates(s + 1j * window.angle)[1]) / radius, phase)
    )


def plan_grading(
    profile: RadialProfile,
    window: Window,
    density: np.ndarray,
    start: StartKind,
    horizon_load: np.ndarray,
    boundary_radius: float = 0.0,
    analytic: bool = False,
) -> Grading:
    """Combine the inner panels' `density` and the `horizon_load` with the boundary panel's load.

    If `boundary_radius` is nonzero, the path ends within it, and a power series replaces the
    boundary panel.
    """
    spacing = profile.samples.spacing
    # Toward ν = -1/2 the source is a near cancellation, which magnifies every error.
    margin = 1 + 2 * float(profile.compute_signed_exponent(window.max_k))
    load_factor = min(max(margin, 1e-4), 1.0) ** -_CANCELLATION_POWER
    # Cap each term, or large values deep in the interior would absorb later terms of the sum.
    load = np.cumsum(np.minimum(density * spacing, CAPACITIES[-1])) * load_factor
    return Grading(
        load,
        horizon_load * load_factor**2,
        _compute_boundary_load(profile, window, boundary_radius) * load_factor**2,
        start,
        window.angle,
        bool(boundary_radius),
        analytic,
        profile.fractional,
        profile.samples,
    )
