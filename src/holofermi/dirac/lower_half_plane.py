"""The supported range of Im ω < 0, and the integration path in z for such frequencies.

There the out-going wave grows toward the boundary, and amplifies every error. On an arc in
complex z it does not, unless ω is near the imaginary axis, where the horizon's poles lie.
"""

import math

import numpy as np

from holofermi.dirac.radial_profile import RadialProfile
from holofermi.errors import InputError

# The maximum depth -Im ω/2πT for a mesh that starts with a horizon panel. Round-off may limit the
# solver earlier, which the convergence check reports; deeper, two meshes could agree on a wrong
# value.
_MAX_COLLOCATION_DEPTH = 4.0
# The maximum depth for a mesh that starts from the power series at the horizon.
_MAX_SERIES_DEPTH = 25.0
# Above this |Re ω|/T the depth limits do not apply, since the poles on the imaginary axis
# contribute as exp(-|Re ω|/T).
_MIN_AXIS_DISTANCE = 40.0
# The maximum -Im ω away from that axis, in horizon units: the rest of the geometry has poles too.
_MAX_DAMPING = 10.0
# The path is an arc only beyond this depth -Im ω/2πT.
_MIN_ARC_DEPTH = 4.0
# An arc also needs |Re ω/Im ω| to be above this.
_MIN_ARC_SLOPE = 0.15
# Near the imaginary axis and beyond this depth -Im ω/2πT, round-off comes near 1e-8.
_ROUND_OFF_DEPTH = 10.0


def is_near_round_off(profile: RadialProfile, omega: np.ndarray) -> np.ndarray:
    """Return whether each frequency is so deep that round-off may pass the tolerance."""
    depth, spacing = -omega.imag, 2 * math.pi * profile.temperature
    near_axis = abs(omega.real + profile.potential[0]) < _MIN_ARC_SLOPE * depth
    return near_axis & (depth > _ROUND_OFF_DEPTH * spacing) & (spacing > 0)


def compute_path_angles(
    profile: RadialProfile, radius: float, analytic: bool, omega: np.ndarray
) -> np.ndarray:
    """Return Im s of each frequency's path. An arc is used only if the fields are `analytic`.

    `radius` is that of the horizon series, or 0 if there is none. Raises `InputError` for a
    frequency outside the supported range.
    """
    spacing = 2 * math.pi * profile.temperature
    real, depth = omega.real + profile.potential[0], -omega.imag
    limit = spacing * (_MAX_SERIES_DEPTH if radius else _MAX_COLLOCATION_DEPTH)
    margin = _MIN_AXIS_DISTANCE * profile.temperature
    if radius:
        # The charge shifts the horizon's poles along Re ω, by qA at the inner horizon.
        margin += 2 * abs(
            np.interp(radius, profile.samples.x, profile.potential) - profile.potential[0]
        )
    off_axis = analytic & (abs(real) > margin) & (depth <= _MAX_DAMPING)
    if (out_of_range := (depth > limit) & ~off_axis).any():
        valid_range = f"Im ω ≥ {0.0 - limit:.4g}"
        if analytic and limit < _MAX_DAMPING:
            valid_range += f", or Im ω ≥ {-_MAX_DAMPING:g} where |Re ω| > {margin:.4g}"
        cut = "" if profile.interior.thermal else ", which has a branch cut below ω = 0"
        raise InputError(
            f"ω = {omega[out_of_range][0] + 0:.6g} lies too deep in the lower half-plane. At T = "
            f"{profile.temperature:.4g}{cut}, the solver supports {valid_range} on this "
            "background."
        )
    near_axis = abs(real) < _MIN_ARC_SLOPE * depth
    arc = analytic & (depth > _MIN_ARC_DEPTH * spacing) & (~near_axis | (depth > limit) | off_axis)
    return np.where(arc, -np.sign(real) * math.pi / 2, 0.0)
