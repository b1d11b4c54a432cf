"""The in-falling solution in an interior where the rates are powers of 1 - z.

Per unit of s, the ratio ξ = z₋/y₊ obeys the Riccati equation

    dξ/ds = F(ξ) = (W + K) - 2Mξ + (W - K) ξ²,

whose local root ξ = (W + K)/(M + κ), with κ² = M² + K² - W², belongs to the solution e^(∫κ ds).
That solution decays into the interior if Re κ > 0, and falls in if κ = -i|κ| sign(W). The
asymptotic behaviour of κ determines where a mesh starts, and its initial condition (`_StartKind`).
"""

import enum
import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from holofermi.bulk.interior import POWER_TOLERANCE
from holofermi.dirac.ground_state import GroundStateProbe, MomentumRange, StaticSolution
from holofermi.dirac.plan import Window, plan_grading
from holofermi.dirac.probe import InfallingSolution
from holofermi.dirac.rates import tabulate_rates
from holofermi.errors import AccuracyError, InputError
from holofermi.radial.collocation import build_radau_rule
from holofermi.radial.grading import PANEL_GROWTH, PANEL_SPAN, Grading
from holofermi.radial.mesh import FIRST_PANEL, Mesh, compute_coordinates


class _StartKind(enum.IntEnum):
    """The initial condition of the solution in the interior."""

    # κ vanishes at depth, and nothing is reflected: ξ = i.
    FREE = 0
    # κ tends to a constant, as in an AdS2 throat: the local root.
    THROAT = 1
    # κ grows: the local root with its WKB series, where |κ| is large and no turning point is near.
    WAVE = 2
    # The solution crosses a barrier that is infinite, or so high that Im G underflows: the local
    # root, deep enough in the barrier for its error to decay.
    BARRIER = 3


# The WKB series reaches round-off where |κ| exceeds its logarithmic rate of change by this factor.
_MIN_ADIABATIC_RATIO = 22.0
# The number of terms of the WKB series.
_WKB_TERM_COUNT = 14
# The Chebyshev nodes on which the WKB series is differentiated.
_NODES = chebyshev.chebpts1(15)
# The nodes span at most this many e-folds of κ each way.
_HALF_WIDTH = 0.4
_VANDERMONDE = chebyshev.chebvander(_NODES, 14)
_DERIVATIVE = _VANDERMONDE[:, :-1] @ chebyshev.chebder(np.eye(15)) @ np.linalg.inv(_VANDERMONDE)
# Behind a barrier of this many e-folds, Im G is below 1e-286, and is returned as 0.
_UNDERFLOW_DEPTH = 330.0
# A BARRIER start lies this many e-folds inside the barrier, so its error decays by exp(-2 depth).
_BARRIER_START_DEPTH = 18.0
# The maximum remaining error of a FREE or a THROAT start.
_MAX_START_ERROR = 1e-12
# At complex k the in-falling solution may decay outward while the other one grows. After more
# e-folds than this, the two cannot be separated.
_MAX_LOG_DECAY = 4.0
# At a turning point κ = 0, but the solution, an Airy function, varies at this factor times
# |dκ²/ds|^(1/3).
_AIRY_RATE_FACTOR = 1.6
# Points share a mesh if their starts are within this many e-folds of κ.
_GROUP_WIDTH = 0.7
# Within this relative distance of the interior's light cone, round-off determines on which side a
# point lies.
_LIGHT_CONE_TOLERANCE = 1e-13
# The starts are found for this many points at a time, which bounds the memory.
_BATCH_SIZE = 256
# G(ω = 0) is singular at the edge of the oscillatory region, so the Fermi-surface search approaches
# it in subintervals, each shorter than the previous one by this factor.
_SUBINTERVAL_RATIO = 3.0
# The last of these subintervals is 2e-6 of the range of k.
_SUBINTERVAL_COUNT = 12
# A bound state in a throat starts at this s, where even corrections of order (1 - z)^(1/4) are
# negligible.
_BOUND_STATE_S = -100.0


class _Starts(NamedTuple):
    """The `_StartKind` and the starting s of each point's mesh."""

    kind: np.ndarray
    s: np.ndarray


def _compute_eigenvalue(W: np.ndarray, K: np.ndarray, M: np.ndarray) -> np.ndarray:
    """Return κ of the decaying solution inside a barrier, and of the in-falling one outside."""
    square = M**2 - (W - K) * (W + K) + 0j
    wave = -1j * W * np.sqrt(-square / W**2)
    return np.where((square.real >= 0) | (W == 0), np.sqrt(square), wave)


def _compute_local_solution(
    W: np.ndarray, K: np.ndarray, M: np.ndarray, kappa: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (y₊, z₋) of the local root, in the form that avoids cancellation for the sign of M."""
    has_positive_mass = np.real(M) >= 0
    return np.where(has_positive_mass, M + kappa, W - K) / kappa, np.where(
        has_positive_mass, W + K, M - kappa
    ) / kappa


def _split_batches(point_count: int) -> list[slice]:
    return [slice(first, first + _BATCH_SIZE) for first in range(0, point_count, _BATCH_SIZE)]


def _sum_suffixes(steps: np.ndarray) -> np.ndarray:
    """Return the exclusive suffix sums along each row."""
    return np.pad(np.cumsum(steps[:, :0:-1], axis=1)[:, ::-1], ((0, 0), (0, 1)))


def _find_prefix_end(mask: np.ndarray) -> np.ndarray:
    """Return the last index of each row's leading run of True; -1 if the row starts with False."""
    return np.logical_and.accumulate(mask, axis=1).sum(1) - 1


def _find_asymptotic_start(
    free: np.ndarray,
    W: np.ndarray,
    K: np.ndarray,
    M: np.ndarray,
    kappa: np.ndarray,
    step: np.ndarray,
    remaining_growth: np.ndarray,
) -> np.ndarray:
    """Return the outermost sample at which a FREE or a THROAT start meets `_MAX_START_ERROR`.

    The error is accumulated over all deeper samples: the mixing of the two waves, or the rotation
    of the local root. `remaining_growth` holds the e-folds of growth from each sample to s = 0.
    """
    y, z = _compute_local_solution(W, K, M, kappa)
    rotation = abs(y[:, 1:] * z[:, :-1] - z[:, 1:] * y[:, :-1]) / (abs(y) ** 2 + abs(z) ** 2)[:, 1:]
    mixing = ((abs(K) + abs(M)) * step)[:, 1:]
    error = np.cumsum(np.where(free[:, None], mixing, rotation), axis=1)
    # A barrier damps the error of ξ, but not that of the flux of a wave.
    decays = ~free & (kappa[:, 0].real > 0)
    return _find_prefix_end(
        error * np.exp(-2 * remaining_growth[:, 1:] * decays[:, None]) < _MAX_START_ERROR
    )


class ScalingProbe(GroundStateProbe):
    """Meshes start from an asymptotic solution, at a depth that depends on the point."""

    spinor = True

    @property
    def _power(self) -> float:
        """The exponent in W ∝ e^(-power × s) in the interior. No other rate grows faster."""
        return self.profile.interior.f_power - 1

    @functools.cached_property
    def _inner_samples(self) -> slice:
        """Every second sample at s ≤ 0, without the first one, whose qA was rounded to 0."""
        return slice(1, int(np.searchsorted(self.profile.samples.s, 0.0)) + 1, 2)

    def _compute_terms(
        self, omega: np.ndarray, k: np.ndarray, sample_range: slice
    ) -> tuple[np.ndarray, ...]:
        """Return W, K and M per unit of s, with shape (points, samples)."""
        profile = self.profile
        W = (omega[:, None] + profile.potential[sample_range]) * profile.lapse[sample_range]
        return (
            W,
            k[:, None] * profile.momentum[sample_range] + profile.dipole[sample_range],
            profile.mass[sample_range],
        )

    def _find_starts(self, omega: np.ndarray, k: np.ndarray) -> _Starts:
        batch_starts = [
            self._find_batch_starts(omega[batch], k[batch]) for batch in _split_batches(len(k))
        ]
        return _Starts(*map(np.concatenate, zip(*batch_starts, strict=True)))

    @np.errstate(all="ignore")
    def _find_batch_starts(self, omega: np.ndarray, k: np.ndarray) -> _Starts:
        s, points = self.profile.samples.s[self._inner_samples], np.arange(len(k))
        step = np.gradient(s)
        W, K, M = self._compute_terms(omega, k, self._inner_samples)
        kappa = _compute_eigenvalue(W, K, M)
        magnitude = abs(kappa)
        # The inward growth rate of ln|κ|, and the solution's e-folds of growth from each s to 0.
        log_slope = -np.diff(np.log(magnitude + 1e-300)) / np.diff(s)
        remaining_growth = _sum_suffixes(np.maximum(kappa.real, 0.0) * step)

        on_cone = abs(W[:, 0] ** 2 - K[:, 0] ** 2) < _LIGHT_CONE_TOLERANCE * abs(W[:, 0]) ** 2
        if (on_cone := on_cone & (abs(W[:, 0]) > _UNDERFLOW_DEPTH)).any():
            raise InputError(
                f"ω = {omega[on_cone][0]:.6g}, k = {k[on_cone][0]:.6g} lies on the interior's "
                "light cone, where G has a branch point. Shift the points off it, or give ω an "
                "imaginary part."
            )
        kind = np.select(
            [
                remaining_growth[:, 0] > _UNDERFLOW_DEPTH,
                log_slope[:, 0] > POWER_TOLERANCE,
                (log_slope[:, 0] < -POWER_TOLERANCE) | (magnitude[:, 0] == 0),
            ],
            [_StartKind.BARRIER, _StartKind.WAVE, _StartKind.FREE],
            _StartKind.THROAT,
        )

        # A turning point at the distance Δ adds 1/(2Δ) to `log_slope`.
        scale = np.maximum(
            self.profile.smoothness.roughness[self._inner_samples], max(self._power, 1.0)
        )
        is_smooth = abs(log_slope) <= self._power + scale[1:] / 2
        is_smooth &= (kappa[:, 1:] * kappa[:, :-1].conj()).real > 0.9 * magnitude[
            :, 1:
        ] * magnitude[:, :-1]
        wave_index = _find_prefix_end(
            is_smooth & (magnitude >= _MIN_ADIABATIC_RATIO * scale)[:, :-1]
        )
        index = np.where(
            kind == _StartKind.BARRIER,
            _find_prefix_end(remaining_growth >= _BARRIER_START_DEPTH),
            wave_index,
        )
        if (is_bounded := kind <= _StartKind.THROAT).any():
            terms = W[is_bounded], K[is_bounded], M, kappa[is_bounded]
            index[is_bounded] = _find_asymptotic_start(
                kind[is_bounded] == _StartKind.FREE, *terms, step, remaining_growth[is_bounded]
            )

        log_decay = _sum_suffixes(np.maximum(-kappa.real, 0.0) * step)
        if (failed := (index < 2) | (log_decay[points, index] > _MAX_LOG_DECAY)).any():
            raise AccuracyError(
                f"At ω = {omega[failed][0]:.6g}, k = {k[failed][0]:.6g} the in-falling wave cannot "
                "be separated from the out-going one: the interior approaches its power laws too "
                "slowly, |ω| or |k| is too small, or Im k is too large."
            )
        return _Starts(kind, s[index])

    def compute_path_angles(self, omega: np.ndarray) -> np.ndarray:
        if (below := omega.imag < 0).any():
            raise InputError(
                f"ω = {omega[below][0] + 0:.6g} lies in the lower half-plane. In this interior G "
                "has branch cuts there, and the solver supports only Im ω ≥ 0."
            )
        return np.zeros(len(omega))

    def require_horizon_panel(self, omega: np.ndarray) -> None:
        raise InputError(
            "A fit or a Solver needs a thermal or an extremal horizon. In any other interior each "
            "point needs a separate mesh: use `green` or `spectral`."
        )

    def group_by_interior(self, omega: np.ndarray, k: np.ndarray) -> np.ndarray:
        self.compute_path_angles(omega)
        kind, s = self._find_starts(omega, k)
        # Where κ does not grow, a deeper start is cheap, so points are grouped by |k| alone.
        rank = np.where(
            kind >= _StartKind.WAVE, s * self._power // _GROUP_WIDTH, np.log2(1 + abs(k)) // 1
        )
        return len(_StartKind) * rank + kind

    def _compute_max_rate(self, omega: np.ndarray, k: np.ndarray) -> np.ndarray:
        """Return the solution's rate of variation per unit of s, maximised over the points."""
        square, slope = np.zeros((2, len(self.profile.samples.s)))
        for batch in _split_batches(len(k)):
            W, K, M = self._compute_terms(omega[batch], k[batch], slice(None))
            kappa_squared = M**2 - (W - K) * (W + K)
            square = np.maximum(square, abs(kappa_squared).max(0))
            slope[1:] = np.maximum(slope[1:], abs(np.diff(kappa_squared)).max(0))
        return np.maximum(
            np.sqrt(square), _AIRY_RATE_FACTOR * np.cbrt(slope / self.profile.samples.spacing)
        )

    def build_grading(
        self, omega: np.ndarray, k: np.ndarray, boundary_radius: float = 0.0
    ) -> Grading:
        profile, starts = self.profile, self._find_starts(omega, k)
        kind, offset = _StartKind(starts.kind.max()), profile.samples.s - starts.s.min()
        # Each finer mesh starts deeper, which also checks the start; κ there at most doubles.
        if kind >= _StartKind.WAVE:
            load = np.maximum(1 + offset * max(self._power, 1.0) / _GROUP_WIDTH, 0.0)
        else:
            load = np.exp(np.minimum(offset, 0.0) / 2)
        load = np.where(offset > 0, 1e3 + offset, load)
        rate = self._compute_max_rate(omega, k) + abs(profile.mass)
        density = (
            np.maximum(profile.smoothness.roughness, self._power / 2) / PANEL_SPAN
            + rate / PANEL_GROWTH
        )
        return plan_grading(
            profile, Window.from_points(omega, k), density, kind.name, load, boundary_radius
        )

    def _compute_local_terms(
        self, s: float, omega: np.ndarray, k: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Return W, K and M per unit of s at the Chebyshev nodes about `s`, and the matrix d/ds."""
        half_width = _HALF_WIDTH / max(self._power, 1.0)
        x, z = compute_coordinates(s + half_width * _NODES)
        lapse, potential, momentum, dipole, M = (
            np.asarray(tabulate_rates(self.bulk, self.fermion, x, z)) * x
        )
        W, K = omega[:, None] * lapse + potential, k[:, None] * momentum + dipole
        return W, K, M, _DERIVATIVE.T / half_width

    def compute_infalling_solution(
        self, mesh: Mesh, omega: np.ndarray, k: np.ndarray
    ) -> InfallingSolution:
        kind, middle = _StartKind[mesh.start], len(_NODES) // 2
        W, K, M, derivative = self._compute_local_terms(mesh.edges[0], omega, k)
        y, z = _compute_local_solution(W, K, M, _compute_eigenvalue(W, K, M))
        if kind is _StartKind.FREE:
            y, z = np.ones_like(y), np.full_like(y, 1j)
        xi = z / y
        if kind is _StartKind.WAVE:
            # Each step of Newton's method, with dξ/ds held fixed, adds a term of the WKB series.
            for _ in range(_WKB_TERM_COUNT):
                defect = xi @ derivative - (W + K - 2 * M * xi + (W - K) * xi**2)
                xi = xi + defect / (2 * ((W - K) * xi - M))
        y, xi = y[:, middle], xi[:, middle]
        real = (omega.imag == 0) & (k.imag == 0) & (kind is not _StartKind.BARRIER)
        # The panels propagate the spinor times e^(∫M).
        rows = slice(FIRST_PANEL, mesh.layout.row_count)
        mass = np.asarray(self.get_rate_table(mesh))[rows, -1] * mesh.layout.weight[rows]
        amplitude = y * np.exp(-(mass @ build_radau_rule(mesh.stages).integral[-1]).sum())
        return InfallingSolution(xi, amplitude, np.where(real, 4 * abs(y) ** 2 * abs(xi.imag), 0.0))

    def find_branches(self, low: float, high: float) -> list[MomentumRange]:
        left, right = self.find_oscillatory_range(1)
        branches = []
        for edge, span in ((left, min(low - left, 0.0)), (right, max(high - right, 0.0))):
            if span and self._has_real_green(edge + span):
                # Adjacent subintervals overlap by 2%, so that no zero lies at an end of both.
                spans = span / _SUBINTERVAL_RATIO ** np.arange(_SUBINTERVAL_COUNT)
                branches += [
                    MomentumRange(
                        edge + 0.98 * length / _SUBINTERVAL_RATIO,
                        length * (1 - 0.98 / _SUBINTERVAL_RATIO),
                    )
                    for length in spans
                ]
        return branches

    def _has_real_green(self, k: float) -> bool:
        """Return whether the solution at ω = 0 decays into the interior instead of falling in."""
        W, K, M = self._compute_terms(np.zeros(1), np.array([k]), slice(1, 3))
        square = (M**2 + K**2 - W**2)[0]
        return bool(square[0] > (1 - POWER_TOLERANCE) * square[1] > 0)

    def estimate_log_growth(self, mesh: Mesh, k: np.ndarray) -> np.ndarray:
        s, spacing, *_ = self.profile.samples
        growth_per_k = (self.profile.momentum * spacing)[(s > mesh.edges[0]) & (s < 0)].sum()
        return (k - k[0]) * np.sign(k[0] - self.find_oscillatory_range(1)[0]) * growth_per_k

    def compute_bound_state_start(self, k: float) -> StaticSolution:
        omega, momentum = np.zeros(1), np.array([k])
        inner_kappa = _compute_eigenvalue(*self._compute_terms(omega, momentum, slice(1, 3)))[
            0
        ].real
        if inner_kappa[0] > (1 + POWER_TOLERANCE) * inner_kappa[1]:
            s, nu = float(self._find_starts(omega, momentum).s[0]), math.inf
        else:
            s, nu = max(_BOUND_STATE_S, self.profile.samples.s[10]), inner_kappa[0] / self._power
        W, K, M = (
            term[..., len(_NODES) // 2]
            for term in self._compute_local_terms(s, omega, momentum)[:3]
        )
        kappa = _compute_eigenvalue(W, K, M)
        y, z = _compute_local_solution(W, K, M, kappa)
        return StaticSolution(s, math.atan2(y[0].real, z[0].real), float(kappa[0].real), float(nu))
