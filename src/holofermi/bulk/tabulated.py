"""A black hole given as a table of numbers."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike
from numpy.polynomial import chebyshev

from holofermi.bulk.base import Bulk, Fields
from holofermi.bulk.boundary import resolve_boundary_name
from holofermi.bulk.chebyshev import ChebyshevCurve, fit_curve
from holofermi.bulk.interior import round_power
from holofermi.errors import ComputationError, InputError
from holofermi.precision import with_default_settings, with_double_precision

_MIN_ROW_COUNT = 8
# Larger tables are subsampled: more rows do not improve a series of at most 128 terms.
_MAX_ROW_COUNT = 1000
# The maximum gap between the table and z = 0 or z = 1, unless its largest step is larger.
_MAX_END_GAP = 1e-2
# A value below this many times the table's error counts as zero.
_SIGNIFICANCE_FACTOR = 10.0
# The lower bound on the error of a table, from floating-point round-off.
_ROUND_OFF = 1e-15
# Below this |f'(1)|, the rows near the horizon are tested for smaller errors than the others have.
_COLD_SLOPE = 0.1
# The error of f is taken to be proportional to f to one of these powers: 0 for a fixed number of
# decimals, 1 for a fixed number of significant digits, and 1/2 if z is rounded too.
_ERROR_POWERS = (0.0, 0.5, 1.0)
# If the rows bound |f'(1)| below this, they are exact to round-off and T is 0, as in `Background`.
_MIN_SLOPE = 1e-13
# `uncertainty` varies the temperature by this many standard errors.
_TEMPERATURE_SIGMA_COUNT = 2.0
# The number of cross-validation folds in `uncertainty`.
_FOLD_COUNT = 3
# The power p at z = 1 comes from fitting ln|field| = p ln(1 - z) + at most this many Chebyshev
# terms.
_MAX_POWER_TERM_COUNT = 14
# The power is accepted if fits with consecutive term counts agree within this.
_MAX_POWER_ERROR = 2e-3
# Powers within this distance of those of a thermal or an extremal horizon are classified as that
# horizon.
_HORIZON_POWER_TOLERANCE = 0.05


def _validate_rows(z: ArrayLike, fields: dict[str, ArrayLike]) -> np.ndarray:
    """Return the validated columns z, f, h, A and Omega, sorted by z and without duplicates."""
    try:
        rows = np.stack(np.broadcast_arrays(z, *fields.values()), 1).astype(float, casting="safe")
    except TypeError, ValueError:
        rows = np.empty(0)
    if rows.ndim != 2:
        raise InputError("z and the fields must be real columns of one length, or constants.")
    for name, column in zip(("z", *fields), rows.T, strict=True):
        limit = {"f": 1 - _MAX_END_GAP, "h": 1.0, "Omega": np.inf}.get(name, -np.inf)
        positive = rows[:, 0] < limit
        if (invalid := ~np.isfinite(column) | (positive & (column <= 0))).any():
            requirement = "finite" if name in ("z", "A") else "positive and finite"
            raise InputError(
                f"{name} is {column[invalid][0]:g} at z = {rows[invalid][0, 0]:g}, but it must be "
                f"{requirement}."
            )
    rows = np.unique(rows, axis=0)
    steps = np.diff(z := rows[:, 0])
    if len(rows) < _MIN_ROW_COUNT:
        raise InputError(f"The table has {len(rows)} rows, but it needs at least {_MIN_ROW_COUNT}.")
    if not steps.all():
        raise InputError(f"z = {z[steps.argmin()]:g} has two rows with different values.")
    if min(z[0], 1 - z[-1]) < -1e-12 or max(z[0], 1 - z[-1]) > max(_MAX_END_GAP, steps.max()):
        raise InputError(
            f"z runs from {z[0]:g} to {z[-1]:g}, but it must run from the boundary at 0 to the "
            "horizon at 1. Rescale it."
        )
    rows[:, 0] = z.clip(0, 1)
    return rows


def _subsample_rows(rows: np.ndarray) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _MAX_ROW_COUNT)).round().astype(int)]


@with_double_precision
def _evaluate_endpoints(curve: ChebyshevCurve) -> np.ndarray:
    return np.asarray(curve(jnp.array([0.0, 1.0])))


def _is_noise(value: float, error: float) -> bool:
    return bool(abs(value) <= _SIGNIFICANCE_FACTOR * (error + _ROUND_OFF))


class _Blackening(NamedTuple):
    """A fit of f = (1 - z)^power (1 + z curve(z))."""

    curve: ChebyshevCurve
    power: float
    error: float  # the rms leave-one-out error of f, over its weight


class _SlopeChange(NamedTuple):
    """A term size × (1 - z) z^power in f, which raises the temperature by size/4π."""

    size: float = 0.0
    power: int = 1


def _fit_zero(z: np.ndarray, f: np.ndarray, power: int, weight: np.ndarray) -> _Blackening:
    leading = (1 - z) ** power
    curve, error = fit_curve(z, (f - leading) / weight, z * leading / weight)
    return _Blackening(curve, power, error)


def _compute_slope_error(z: np.ndarray, fit: _Blackening, weight: np.ndarray) -> float:
    """Return the standard error of f'(1).

    One more term than the fit has accounts for the error of its truncation.
    """
    term_count = len(np.trim_zeros(fit.curve.coefficients, "b")) + 1
    term_count = min(term_count, len(fit.curve.coefficients), len(z) - 2)
    basis = chebyshev.chebvander(fit.curve.compute_argument(z), term_count - 1)
    triangle = np.linalg.qr(basis * (z * (1 - z) / weight)[:, None], "r")
    direction = np.linalg.solve(triangle.T, np.ones(term_count))  # T_n = 1 at the horizon
    return float(np.linalg.norm(direction)) * fit.error + _ROUND_OFF


def _fit_blackening_factor(z: np.ndarray, f: np.ndarray) -> tuple[_Blackening, list[_SlopeChange]]:
    """Return the fit of f, and its changes to the extreme temperatures that the rows allow."""
    free, free_error = fit_curve(z, f)
    simple = _fit_zero(z, f, 1, weight := np.ones_like(z))
    boundary_value, horizon_value = _evaluate_endpoints(free)
    if not _is_noise(
        min(max(abs(boundary_value - 1), abs(horizon_value)), simple.error), free_error
    ):
        raise InputError(
            f"f runs from {boundary_value:.12g} at z = 0 to {horizon_value:.3g} at z = 1, but it "
            "must run from 1 to 0. Rescale the time coordinate, and put the horizon at z = 1."
        )
    if 1 + _evaluate_endpoints(simple.curve)[1] < _COLD_SLOPE:
        # The weights have a geometric mean of 1, so the smallest error has the largest likelihood.
        log_f = np.log(np.maximum(f, np.sqrt(_ROUND_OFF * simple.error + 1e-300)))
        log_f -= log_f[(z > 0) & (z < 1)].mean()
        weights = (np.exp(power * log_f) for power in _ERROR_POWERS[1:])
        fits = [(simple, weight), *((_fit_zero(z, f, 1, w), w) for w in weights)]
        simple, weight = min(fits, key=lambda pair: pair[0].error)
    slope = 1 + float(_evaluate_endpoints(simple.curve)[1])
    slope_error = _compute_slope_error(z, simple, weight)
    margin = _TEMPERATURE_SIGMA_COUNT * slope_error
    # With this power, a change by `margin` is about as large as the error of a row.
    power = max(round(slope_error / (simple.error + _ROUND_OFF)), 2)
    if slope < _SIGNIFICANCE_FACTOR * slope_error:
        double, max_slope = _fit_zero(z, f, 2, weight), max(slope, 0.0) + margin
        if _is_noise(double.error, simple.error):
            return double, [_SlopeChange(max_slope, power)] if max_slope > _MIN_SLOPE else []
    return simple, [_SlopeChange(margin, power), _SlopeChange(-min(margin, 0.99 * slope), power)]


def _measure_power(z: np.ndarray, y: np.ndarray) -> float | None:
    """Return the p for which y/(1 - z)^p is smooth at z = 1, or None if it is not determined."""
    mask = (z > 0.3) & (z < 1) & (y != 0)
    x, y = 1 - z[mask], abs(y[mask])
    # Each term count gives an estimate of p, and the spread of the estimates gives its error.
    counts = range(2, min(len(x) // 2, _MAX_POWER_TERM_COUNT))
    basis = np.column_stack(
        [np.log(x), chebyshev.chebvander(2 * x / 0.7 - 1, _MAX_POWER_TERM_COUNT)]
    )
    powers = np.array([np.linalg.lstsq(basis[:, : n + 1], np.log(y))[0][0] for n in counts])
    if len(powers) < 3:
        return None
    spreads = np.ptp(np.lib.stride_tricks.sliding_window_view(powers, 3), axis=1)
    power, error = powers[spreads.argmin() + 1], spreads.min()
    return round_power(power, 3 * error + 1e-9) if error < _MAX_POWER_ERROR else None


def _measure_scaling_powers(
    z: np.ndarray, f: np.ndarray, h: np.ndarray
) -> tuple[float, float] | None:
    """Return the powers of f and h at z = 1; None if undetermined or those of a horizon."""
    f_power, h_power = _measure_power(z, f), _measure_power(z, h)
    if f_power is None or h_power is None or f_power < _HORIZON_POWER_TOLERANCE:
        return None
    distance = max(min(abs(f_power - 1), abs(f_power - 2)), abs(h_power))
    return (f_power, h_power) if distance > _HORIZON_POWER_TOLERANCE else None


class TabulatedBackground(Bulk):
    """A background interpolated from tabulated values of f, h and A.

    Each field is fitted by the Chebyshev series with the lowest leave-one-out error, which
    reproduces exact values to round-off and smooths rounded ones. If f'(1) is zero within the
    table's precision, f gets a double zero, and T = 0. Other powers of 1 - z in f and h are
    measured from the rows. `uncertainty` propagates the table's error to a result.

    Args:
        z: At least 8 radial positions, in any order and spacing, from the boundary at 0 to the
            horizon at 1. They may stop just short of either end.
        f: The blackening factor at `z`, with f(0) = 1 and f(1) = 0.
        h: The spatial metric at `z`, or a constant.
        A: The gauge potential A_t at `z` in units of the horizon radius, or a constant.
        boundary: "ads4" (the default), "ads2" for a throat, or "ads3" to "ads11".
        Omega: The conformal factor of Eq. 35, for an AdS2 boundary only.
        d: The spacetime dimension of the boundary, as an alternative to `boundary`.

    Example:
        >>> import numpy as np
        >>> import holofermi as hf
        >>> z = np.linspace(0, 1, 101)
        >>> print(f"{hf.TabulatedBackground(z, f=1 - z**3).temperature:.6f}")
        0.238732
    """

    rows: Any
    curves: tuple[ChebyshevCurve, ...]
    scatter: float  # the rms error of the fields at the rows
    slope_limits: list[_SlopeChange]  # to the extreme temperatures that the rows allow
    slope_change: _SlopeChange  # nonzero only within `uncertainty`
    boundary: str = eqx.field(static=True)
    powers: tuple[float, float, float]  # of 1 - z, factored out of f, h and A
    compilable: ClassVar[bool] = False  # only its curves are compiled: they have a fixed size

    @with_default_settings
    def __init__(
        self,
        z: ArrayLike,
        f: ArrayLike,
        h: ArrayLike = 1.0,
        A: ArrayLike = 0.0,
        boundary: str | None = None,
        Omega: ArrayLike | None = None,
        d: int | None = None,
    ) -> None:
        self.boundary = resolve_boundary_name(boundary, d, Omega is not None)
        fields = {"f": f, "h": h, "A": A, "Omega": 1.0 if Omega is None else Omega}
        all_rows = _validate_rows(z, fields)
        self.rows = _subsample_rows(all_rows)
        self.slope_limits, self.slope_change = [], _SlopeChange()
        nodes, f, h, A, Omega = self.rows.T
        if (powers := _measure_scaling_powers(nodes, f, h)) is None:
            if not (h > 0).all():
                raise InputError("h(1) is 0, but the rows are too few or coarse to show its power.")
            (blackening, order, scatter), self.slope_limits = _fit_blackening_factor(nodes, f)
            potential, error = fit_curve(nodes, A)
            self.powers = order, 0.0, float(_is_noise(_evaluate_endpoints(potential)[1], error))
        else:
            nodes, f, h, A, Omega = self.rows[nodes < 1].T
            self.powers = *powers, _measure_power(nodes, A) or 0.0
            leading = (1 - nodes) ** powers[0]
            blackening, scatter = fit_curve(nodes, f - leading, nodes * leading)
            if not _is_noise(scatter, fit_curve(nodes, f, leading)[1]):
                raise InputError("f(0) must be 1. Rescale the time coordinate.")
        potential = fit_curve(nodes, A, (1 - nodes) ** self.powers[2])[0]
        h = h / (1 - nodes) ** self.powers[1]
        log_h, log_Omega = (fit_curve(nodes, np.log(column))[0] for column in (h, Omega))
        self.curves = blackening, log_h, potential, log_Omega
        self.scatter = max(scatter, self._compute_residual(all_rows[all_rows[:, 0] < 1]))

    def _compute_residual(self, rows: np.ndarray) -> float:
        """Return the largest relative rms residual of a field, as of a smoothed feature."""
        z, *columns = rows.T
        values = (
            chebyshev.chebval(curve.compute_argument(z), curve.coefficients)
            for curve in self.curves
        )
        residuals = np.subtract(self._assemble_fields(1 - z, z, *values, xp=np), columns)
        scales = np.maximum(np.linalg.norm(columns, axis=1), np.finfo(float).tiny)
        return float((np.linalg.norm(residuals, axis=1) / scales).max())

    def _assemble_fields(self, x: Any, z: Any, *curve_values: Any, xp: Any) -> Fields:
        c, log_h, A, log_Omega = curve_values
        f, h, potential = (x ** (int(power) if power % 1 == 0 else power) for power in self.powers)
        f = f * (1 + z * c)
        f += self.slope_change.size * x * z**self.slope_change.power
        return Fields(f, h * xp.exp(log_h), potential * A, xp.exp(log_Omega))

    def fields(self, x: Array, z: Array) -> Fields:
        return self._assemble_fields(x, z, *(curve(z) for curve in self.curves), xp=jnp)

    def _generate_variants(self) -> Iterator[TabulatedBackground]:
        """Yield backgrounds that fit the table about as well as this one."""
        index = np.arange(len(self.rows))
        for fold in range(_FOLD_COUNT):
            is_kept = (index % _FOLD_COUNT != fold) | (index % index[-1] == 0)
            z, f, h, A, Omega = self.rows[is_kept].T
            conformal = Omega if self.asymptotics.throat else None
            yield TabulatedBackground(z, f, h, A, self.boundary, conformal)
        for limit in self.slope_limits:
            yield eqx.tree_at(lambda table: table.slope_change, self, limit)

    def uncertainty(self, compute: Callable[[Bulk], ArrayLike]) -> float:
        """Estimate the relative error that the table causes in a result.

        Args:
            compute: A function from a background to a number or an array.

        Returns:
            The largest relative change in `compute(background)` when a third of the rows is
            omitted, or the temperature is varied as far as the rows allow, also up from T = 0. It
            is at least the rms error of the fields. It is infinite if one of those backgrounds
            gives no result, a result of another shape, or a nonzero value in place of 0.

        Example:
            >>> import numpy as np
            >>> import holofermi as hf
            >>> z = np.linspace(0, 1, 101)
            >>> table = hf.TabulatedBackground(z, f=(1 - z**3).round(6))
            >>> table.uncertainty(lambda bulk: bulk.temperature) < 1e-4
            True
        """
        value, changes = np.asarray(compute(self)), [self.scatter]
        try:
            for variant in self._generate_variants():
                other = np.asarray(compute(variant))
                is_warmer = variant.slope_change.size > 0
                if is_warmer and other.ndim == value.ndim == 1 and len(other) > len(value):
                    # T > 0 adds peaks and poles to a list, so compare each entry with its nearest.
                    other = other[abs(value[:, None] - other).argmin(1)]
                if other.shape != value.shape:
                    return np.inf
                with np.errstate(all="ignore"):
                    change = abs(other - value) / np.minimum(abs(value), abs(other))
                changes.append(np.max(change, where=other != value, initial=0.0))
        except InputError, ComputationError:
            return np.inf
        return float(max(changes))
