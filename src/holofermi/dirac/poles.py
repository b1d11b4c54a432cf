"""Quasinormal poles: the zeros of the source S in the complex ω plane, and G's residues there."""

import functools
import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import ArrayLike

from holofermi.bulk.base import Bulk
from holofermi.bulk.fermion import Fermion
from holofermi.bulk.parameters import validate_real
from holofermi.bulk.units import Unit, Units
from holofermi.dirac import solver
from holofermi.dirac.green import flatten_points, prepare_probe
from holofermi.dirac.probe import DiracProbe
from holofermi.dirac.request import (
    DEFAULT_TOLERANCE,
    Component,
    Quantisation,
    check_tolerance,
    check_window,
)
from holofermi.dirac.single_pole import (
    Pole,
    ResolvedPole,
    compute_matsubara_frequency,
    find_matsubara_index,
    is_skipped,
    locate_pole,
    resolve_pole,
)
from holofermi.entry_points import as_entry_point
from holofermi.errors import AccuracyError, ComputationError, InputError
from holofermi.precision import with_double_precision
from holofermi.radial import zeros

if TYPE_CHECKING:
    import xarray as xr

# The contour needs only the winding number of the phase, and so few digits.
_CONTOUR_TOLERANCE = 1e-3
# The contour's distance from the window, as a fraction of the window's size. It is not a round
# number, so that the contour is unlikely to pass through a pole.
_CONTOUR_MARGIN = 1.37e-3
# The maximum error of a continuation step's linear prediction, as a fraction of the distance to the
# nearest other pole.
_MAX_PREDICTION_ERROR = 0.05
# The minimum continuation step, relative to max(|k|, 1).
_MIN_RELATIVE_STEP = 1e-7


def _find_poles_in_window(
    probe: DiracProbe, k: float, window: zeros.Box, tolerance: float
) -> list[ResolvedPole]:
    cut, size = -probe.profile.potential[0], window.high - window.low
    low, high = window.low - _CONTOUR_MARGIN * size, window.high + _CONTOUR_MARGIN * size
    if not probe.profile.interior.thermal:
        probe.compute_path_angles(
            np.array([max(window.low.real, window.high.real, key=abs) + 1j * window.low.imag])
        )
        if window.low.real <= cut <= window.high.real:
            raise InputError(
                f"At T = 0, G has a branch cut below ω = {cut + 0.0:g}. Give a window on one "
                "side of it."
            )
        cut_distance = min(abs(window.low.real - cut), abs(window.high.real - cut))
        margin = _CONTOUR_MARGIN * complex(min(size.real, cut_distance), size.imag)
        low, high = window.low - margin, window.high + margin
    # Validate the window's deepest point first, so that an error quotes the user's own bounds.
    probe.compute_path_angles(
        np.clip([cut], window.low.real, window.high.real) + 1j * window.low.imag
    )
    # Divide out the poles of S, so that the winding number of its phase counts its zeros.
    contains_axis = low.real < cut < high.real
    singular = compute_matsubara_frequency(
        probe, np.arange(find_matsubara_index(probe, low) + 2 if contains_axis else 0)
    )

    def compute_log_source(omega: np.ndarray) -> np.ndarray:
        inverse = solver.solve_points(
            probe, omega, np.full(len(omega), k), False, _CONTOUR_TOLERANCE
        )[0]
        return np.log(omega[:, None] - singular).sum(1) - np.log(inverse)

    polish = functools.partial(locate_pole, probe, k, tolerance)
    return [
        resolve_pole(probe, k, tolerance, pole)
        for pole in zeros.find_in_box(compute_log_source, polish, zeros.Box(low, high))
        if window.contains(pole.omega, tolerance * abs(pole.omega))
        and not is_skipped(probe, pole.omega)
    ]


def _continue_pole(
    probe: DiracProbe, pole: Pole, k: float, target_k: float, tolerance: float
) -> Pole:
    """Continue `pole` from `k` to `target_k`, in steps short enough to stay on its branch."""
    step = target_k - k
    while k != target_k:
        next_k = target_k if abs(step) >= abs(target_k - k) else k + step
        try:
            candidate = locate_pole(
                probe, next_k, tolerance, pole.omega + pole.slope * (next_k - k)
            )
        except InputError, AccuracyError:  # the prediction is outside the solver's range
            candidate = None
        if candidate is not None:
            secant_slope = (candidate.omega - pole.omega) / (next_k - k)
            prediction_error = max(
                abs(secant_slope - pole.slope), abs(secant_slope - candidate.slope)
            ) * abs(next_k - k)
            if prediction_error <= _MAX_PREDICTION_ERROR * min(
                pole.separation, candidate.separation
            ):
                pole, step, k = candidate, 2 * (next_k - k), next_k
                continue
        step = (next_k - k) / 2
        if abs(step) < _MIN_RELATIVE_STEP * max(abs(k), 1.0):
            raise ComputationError(
                f"The pole cannot be followed beyond |k| = {abs(k):.6g}, ω = {pole.omega:.6g}: it "
                "meets another pole or the branch cut, or lies too deep in the lower half-plane "
                "to be located to the tolerance. End the range of `k` before that point."
            )
    return pole


def _build_dataset(
    probe: DiracProbe, resolved_poles: list[ResolvedPole], dimension: str, k: Any, units: Units
) -> xr.Dataset:
    """Return the poles as a dataset in `units`. `k` is already in those units."""
    import xarray as xr

    unit = Unit.from_background(probe.bulk, units)
    omega, residue = np.array(resolved_poles, complex).reshape(-1, 2).T / unit.energy
    residue = residue / probe.profile.compute_green_unit(unit.energy, k * unit.momentum)
    columns = {"omega": (dimension, omega), "residue": (dimension, residue)}
    return xr.Dataset(columns, {"k": k}, unit.axis_attributes)


@with_double_precision
@as_entry_point
def poles(
    bulk: Bulk,
    fermion: Fermion,
    k: float,
    real: tuple[float, float],
    imag: tuple[float, float],
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    component: Component = "22",
    quantisation: Quantisation = "standard",
    units: Units = "horizon",
) -> xr.Dataset:
    """Find every pole of G in a window of complex frequencies, at one momentum.

    Near each pole, G = residue/(ω - omega).

    Args:
        bulk: A background with a thermal or an extremal horizon.
        fermion: The probe fermion.
        k: One real momentum.
        real: The two bounds on Re ω. At T = 0 they must exclude the branch cut at Re ω = 0.
        imag: The two bounds on Im ω. The lower one must be negative.
        tolerance: Relative accuracy of the poles. That of the residues is ten times this.
        component: "22", "11" or "trace", as in `green`.
        quantisation: "standard" or "alternative", as in `green`.
        units: The unit of `k`, the window and the results: "horizon", "mu" or "T".

    Returns:
        A dataset with the complex `omega` and `residue` along the dimension `pole`, in order of
        decreasing lifetime.

    Raises:
        InputError: The window extends too deep into the lower half-plane.
        AccuracyError: A pole lies on the window's edge, or does not converge to `tolerance`.

    Example:
        >>> bulk = hf.AdS2BlackHole(T_H=0.1, h0=1.0)
        >>> hf.poles(bulk, hf.Fermion(), k=0.3, real=(-1, 1), imag=(-1, 0)).omega.values.imag
        array([-0.50265482])
    """
    k, window = validate_real("k", k), zeros.Box(*check_window(real, imag))
    check_tolerance(tolerance)
    probe, signs = prepare_probe(bulk, fermion, component, quantisation)
    unit = Unit.from_background(probe.bulk, units)
    window = zeros.Box(*(corner * unit.energy for corner in window))
    # In the trace, both components may have the same pole.
    resolved_poles: list[ResolvedPole] = []
    for sign in signs:
        for pole in _find_poles_in_window(probe, sign * k * unit.momentum, window, tolerance):
            separations = [abs(other.omega / pole.omega - 1) for other in resolved_poles]
            if separations and min(separations) < 10 * tolerance:
                duplicate = resolved_poles.pop(int(np.argmin(separations)))
                pole = pole._replace(residue=pole.residue + duplicate.residue)
            resolved_poles.append(pole)
    resolved_poles.sort(key=lambda pole: (-float(f"{pole.omega.imag:.6g}"), pole.omega.real))
    return _build_dataset(probe, resolved_poles, "pole", k, units)


@with_double_precision
@as_entry_point
def follow_pole(
    bulk: Bulk,
    fermion: Fermion,
    omega: complex,
    k: ArrayLike,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    component: Component = "22",
    quantisation: Quantisation = "standard",
    units: Units = "horizon",
) -> xr.Dataset:
    """Track one pole of G along a sequence of momenta, by continuation with adaptive steps.

    Args:
        bulk: A background with a thermal or an extremal horizon.
        fermion: The probe fermion.
        omega: An estimate of the pole's complex frequency at `k[0]`.
        k: A one-dimensional array of real momenta.
        tolerance: Relative accuracy of the poles. That of the residues is ten times this.
        component: "22" or "11".
        quantisation: "standard" or "alternative", as in `green`.
        units: The unit of `omega`, `k` and the results: "horizon", "mu" or "T".

    Returns:
        A dataset with the complex `omega` and `residue` along the dimension `k`.

    Raises:
        ComputationError: There is no pole near `omega`, or the continuation fails. The message
            gives the momentum.

    Example:
        >>> bulk = hf.AdS2BlackHole(T_H=0.1, h0=1.0)
        >>> hf.follow_pole(bulk, hf.Fermion(), omega=-0.5j, k=[0.3, 0.4]).omega.values.imag
        array([-0.50265482, -0.56548668])
    """
    guess, momenta, shape = flatten_points(omega, k)
    if np.size(omega) != 1 or len(shape) != 1 or not shape[0] or np.iscomplexobj(momenta):
        raise InputError("omega must be one complex number, and k a list of real momenta.")
    check_tolerance(tolerance)
    probe, signs = prepare_probe(bulk, fermion, component, quantisation)
    if len(signs) > 1:
        raise InputError('A pole belongs to one component: follow it in "22" or "11".')
    unit = Unit.from_background(probe.bulk, units)
    path = signs[0] * momenta * unit.momentum
    first = locate_pole(probe, path[0], tolerance, complex(guess[0]) * unit.energy)
    if first is None or is_skipped(probe, first.omega):
        raise ComputationError(
            f"No pole was found near ω = {guess[0]:.6g} at k = {momenta[0]:g}. `poles` lists "
            "those in a window."
        )
    tracked_poles = [first]
    for current_k, target_k in itertools.pairwise(path):
        tracked_poles.append(
            _continue_pole(probe, tracked_poles[-1], current_k, target_k, tolerance)
        )
    resolved = [
        resolve_pole(probe, momentum, tolerance, pole)
        for momentum, pole in zip(path, tracked_poles, strict=True)
    ]
    return _build_dataset(probe, resolved, "k", momenta, units)
