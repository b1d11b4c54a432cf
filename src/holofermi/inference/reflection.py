"""Hamiltonian dynamics of a standard normal distribution that is truncated by linear constraints.

The exact solution is a rotation of (u, momentum) with a specular reflection at each constraint
(Pakman and Paninski 2014). It conserves energy and volume, and it is reversible.
"""

import cmath
from typing import NamedTuple, Self

import numpy as np

# A parameter whose unconstrained mode lies n standard deviations outside its bound reflects about
# n times per radian. This limit keeps one rotation below a second.
_MAX_REFLECTIONS = 20_000


class Constraints(NamedTuple):
    """The region `normals` @ u + `distances` ≥ 0. Each row of `normals` has unit length."""

    normals: np.ndarray
    distances: np.ndarray

    @classmethod
    def from_bounds(cls, rows: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Self:
        """Return the region `lower` ≤ `rows` @ u ≤ `upper`. A bound may be infinite."""
        normals, distances = np.vstack([rows, -rows]), np.append(-lower, upper)
        lengths, finite = np.linalg.norm(normals, axis=1), np.isfinite(distances)
        return cls((normals / lengths[:, None])[finite], (distances / lengths)[finite])


def rotate_with_reflections(
    u: np.ndarray, momentum: np.ndarray, angle: float, constraints: Constraints
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return (u, momentum) after the time `angle`, in radians, which may be negative.

    Returns None if that takes more than `_MAX_REFLECTIONS` reflections.
    """
    normals, distances = constraints
    direction, remaining = np.sign(angle), abs(angle)
    state, complex_normals = u + 1j * direction * momentum, normals.astype(complex)
    for _ in range(_MAX_REFLECTIONS):
        # Along each normal, the position at time t is amplitude × cos(t - phase).
        projections = complex_normals @ state
        amplitudes = abs(projections)
        (reachable,) = np.nonzero(amplitudes > distances)
        cosines = np.minimum(-distances[reachable] / amplitudes[reachable], 1.0)
        times = np.angle(projections[reachable]) + np.arccos(cosines)
        if not len(times) or times[first := times.argmin()] >= remaining:
            state = state * cmath.exp(-1j * remaining)
            return state.real.copy(), direction * state.imag
        # Round-off can put the state just outside a constraint, which gives a negative time.
        time, normal = max(times[first], 0.0), normals[reachable[first]]
        state, remaining = state * cmath.exp(-1j * time), remaining - time
        state -= 2j * min(normal @ state.imag, 0.0) * normal
    return None
