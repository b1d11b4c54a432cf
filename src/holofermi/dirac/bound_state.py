"""The expansion of G near a Fermi surface at T = 0, from the norm integrals of its bound state.

With the state normalised as ψ → z^m (0, 1), first-order perturbation theory gives

    1/G = (k - k_F) ∫ (z₋² - y₊²) dz/√(fh) - ω ∫ (z₋² + y₊²) dz/f + O(ω^2ν).

The second integral converges at the horizon only for ν > 1/2. Finite differences of G cannot give
it near ν = 1/2, where ω^2ν is comparable to ω at every floating-point frequency.
"""

import math

import numpy as np
from scipy.integrate import solve_ivp
from scipy.interpolate import make_interp_spline

from holofermi.dirac.ground_state import StaticSolution
from holofermi.dirac.radial_profile import RadialProfile
from holofermi.dirac.rates import MASS
from holofermi.errors import AccuracyError

# The maximum angle between the inner and outer solutions at the matching point. A larger one means
# that the radial profile is sampled too coarsely.
_MAX_MATCHING_ANGLE = 1e-6
# At this s the state is z^m (0, 1) to round-off.
_BOUNDARY_S = 33.0


def compute_norm_integrals(
    profile: RadialProfile, k: float, start: StaticSolution
) -> tuple[float, float]:
    """Return the coefficients of k - k_F and -ω in 1/G. The second is infinite unless ν > 1/2."""
    W, K, M = profile.potential * profile.lapse, k * profile.momentum + profile.dipole, profile.mass
    rates = np.stack([W, K, M, np.log(profile.momentum), np.log(profile.lapse)], axis=1)
    # Deeper rates may be orders of magnitude larger, which would degrade the spline's accuracy.
    fit_range = slice(max(np.searchsorted(profile.samples.s, start.s) - 10, 1), None)
    s, W, K = profile.samples.s[fit_range], W[fit_range], K[fit_range]
    spline = make_interp_spline(s, rates[fit_range], k=9)

    def compute_derivatives(s: float, state: np.ndarray, direction: int) -> list[float]:
        """Return d/ds of θ, g and each integral/(weight × e^2g), for ψ = e^g (sin θ, cos θ)."""
        W, K, M = spline(s)[:3]
        cos, sin = math.cos(2 * state[0]), math.sin(2 * state[0])
        growth = K * sin - M * cos
        integrals = direction * np.array([cos, 1.0]) - (2 * growth + spline(s, 1)[3:]) * state[2:]
        return [K * cos + M * sin - W, growth, *integrals]

    # Integrate from both ends to the maximum of W² - K², the well that binds the state. Beyond the
    # initial points the integrands are power laws, which are integrated analytically.
    inside = (s > start.s) & (s < _BOUNDARY_S)
    matching_s = s[inside][np.argmax((W**2 - K**2)[inside])].clip(max(start.s, -10), 10)

    def integrate_segment(direction: int, state: list[float]) -> np.ndarray:
        # At the boundary θ is tiny, and for m < 0 its error grows: control its relative error.
        absolute_tolerances = [1e-30 if direction < 0 else 1e-12, 1e-12, 1e-12, 1e-12]
        span = start.s if direction > 0 else _BOUNDARY_S, matching_s
        options = {"args": (direction,), "rtol": 1e-11, "atol": absolute_tolerances}
        return solve_ivp(compute_derivatives, span, state, "DOP853", **options).y[:, -1]

    nu, mass = start.nu, profile.boundary_rates[MASS]
    k_norm, omega_norm = 2 * start.growth + spline(start.s, 1)[3:]
    tails = math.cos(2 * start.angle) / k_norm, 1 / omega_norm if nu > 0.5 else 0.0
    inner = integrate_segment(1, [start.angle, 0.0, *tails])
    tail = 1 / (1 + 2 * mass)
    outer = integrate_segment(
        -1, [np.subtract(*spline(_BOUNDARY_S)[:2]) * tail, -mass * _BOUNDARY_S, tail, tail]
    )
    if not abs(math.sin(inner[0] - outer[0])) < _MAX_MATCHING_ANGLE:
        raise AccuracyError(
            f"The velocity and residue at k_F = {k:.9g} cannot be confirmed: the background is "
            "not smooth enough. `fermi_momentum` returns k_F without them."
        )
    k_norm, omega_norm = (inner[2:] + outer[2:]) * np.exp(2 * outer[1] + spline(matching_s)[3:])
    return float(k_norm), float(omega_norm) if nu > 0.5 else math.inf
