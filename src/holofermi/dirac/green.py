"""The retarded Green's function and the spectral function, at concrete values."""

import functools
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike

from holofermi.bulk.base import Bulk
from holofermi.bulk.fermion import Fermion
from holofermi.bulk.units import Unit, Units
from holofermi.dirac import solver
from holofermi.dirac.probe import DiracProbe
from holofermi.dirac.request import DEFAULT_TOLERANCE, Component, Quantisation, check_size
from holofermi.entry_points import as_entry_point
from holofermi.errors import InputError
from holofermi.precision import is_traced, with_double_precision

_TRACED_INPUT_MESSAGE = (
    "This function needs concrete values. For jax.grad, jit or vmap, create a holofermi.Solver "
    "outside the transformation and call it inside."
)
# G₁₁(ω, k) = G₂₂(ω, -k) (Eq. 15).
_MOMENTUM_SIGNS = {"22": (1,), "11": (-1,), "trace": (1, -1)}


def flatten_points(
    omega: ArrayLike, k: ArrayLike
) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    """Return validated flat arrays of `omega` and `k`, and their broadcast shape.

    An array has a complex dtype only if one of its values has an imaginary part.
    """
    if isinstance(omega, jax.core.Tracer) or isinstance(k, jax.core.Tracer):
        raise InputError(_TRACED_INPUT_MESSAGE)
    if getattr(omega, "dims", None) and getattr(k, "dims", None):
        omega, k = omega + 0 * k, 0 * omega + k  # labelled arrays broadcast by name
    try:
        omega, k = _to_numeric_array(omega), _to_numeric_array(k)
        shape = omega.shape if omega.shape == k.shape else np.broadcast_shapes(omega.shape, k.shape)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"omega and k must be numbers that broadcast together: {error}. "
            "For a grid, give omega[:, None] and k."
        ) from None
    check_size(shape)
    if not (np.isfinite(omega).all() and np.isfinite(k).all()):
        raise InputError("omega and k must be finite.")
    if omega.shape != k.shape:
        omega, k = np.broadcast_arrays(omega, k)
    return omega.ravel(), k.ravel(), shape


def _to_numeric_array(values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    if np.iscomplexobj(array):
        return array.astype(complex) if array.imag.any() else array.real.astype(float)
    return array.astype(float, casting="same_kind")


def _build_dual_fermion(fermion: Fermion) -> Fermion:
    """Return the fermion whose G(ω, -k) is -1/G(ω, k) of `fermion`, at an AdS boundary."""
    mass = fermion.mass
    if abs(mass(0.0) if callable(mass) else mass) >= 0.5:
        raise InputError("The alternative quantisation needs |m| < 1/2.")

    def negate(value: Any) -> Any:
        return (lambda z: -value(z)) if callable(value) else value and -value

    return Fermion(negate(mass), fermion.charge, dipole=negate(fermion.dipole))


def prepare_probe(
    bulk: Bulk, fermion: Fermion, component: Component, quantisation: Quantisation
) -> tuple[DiracProbe, list[int]]:
    """Return a probe, and signs such that the requested G is the sum of its G₂₂(ω, sign × k)."""
    if not (isinstance(bulk, Bulk) and isinstance(fermion, Fermion)):
        raise InputError(
            "`bulk` and `fermion` must be a background and a Fermion, but their types are "
            f"{type(bulk).__name__} and {type(fermion).__name__}."
        )
    if str(component) not in _MOMENTUM_SIGNS:
        raise InputError(f'`component` is {component!r}, but it must be "22", "11" or "trace".')
    if quantisation not in ("standard", "alternative"):
        raise InputError(f'`quantisation` is {quantisation!r}, not "standard" or "alternative".')
    signs, is_alternative = list(_MOMENTUM_SIGNS[str(component)]), quantisation == "alternative"
    try:
        if (
            is_alternative and not bulk.asymptotics.throat
        ):  # at an AdS boundary, this negates the mass
            return solver.get_probe(bulk, _build_dual_fermion(fermion)), [-sign for sign in signs]
        return solver.get_probe(bulk, fermion, is_alternative), signs
    except jax.errors.TracerArrayConversionError, jax.errors.ConcretizationTypeError:
        if bulk.compilable and not (is_traced((bulk, fermion)) or fermion.running_couplings):
            raise InputError(
                f"{type(bulk).__name__}.fields must be written in jax.numpy, with jnp.where for "
                "branches."
            ) from None
        raise InputError(_TRACED_INPUT_MESSAGE) from None


@with_double_precision
def _evaluate(
    bulk: Bulk,
    fermion: Fermion,
    omega: ArrayLike,
    k: ArrayLike,
    with_response: bool,
    tolerance: float,
    component: Component,
    quantisation: Quantisation,
    units: Units,
) -> Any:
    omega, k, shape = flatten_points(omega, k)
    if not with_response and (np.iscomplexobj(omega) or np.iscomplexobj(k)):
        raise InputError(
            "The spectral function needs real frequencies and momenta; use `green` at complex ones."
        )
    probe, signs = prepare_probe(bulk, fermion, component, quantisation)
    unit = Unit.from_background(probe.bulk, units)
    if not len(k):
        return np.zeros(shape, complex if with_response else float)
    if units != "horizon":
        omega, k = omega * unit.energy, k * unit.momentum

    def solve_component(sign: int) -> np.ndarray:
        values = solver.solve_points(probe, omega, k if sign > 0 else -k, with_response, tolerance)
        flux = abs(values[0])
        flux *= flux / 4
        if not with_response:
            return flux
        np.copyto(values[1].imag, flux, where=np.isreal(omega) & np.isreal(k))
        return values[1].copy()

    total = functools.reduce(np.add, map(solve_component, signs))
    total /= probe.profile.compute_green_unit(unit.energy, k)
    return total.reshape(shape)[()]


@as_entry_point
def green(
    bulk: Bulk,
    fermion: Fermion,
    omega: ArrayLike,
    k: ArrayLike,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    component: Component = "22",
    quantisation: Quantisation = "standard",
    units: Units = "horizon",
) -> Any:
    """Return the retarded Green's function G = R/S, with no radial cutoff.

    S and R are the source and the response of the in-falling solution: Eq. 14 at an AdS boundary,
    and Eq. 28 at an AdS2 boundary.

    Args:
        bulk: The background.
        fermion: The probe fermion.
        omega: Frequencies, real or complex.
        k: Momenta, real or complex, which broadcast with `omega`.
        tolerance: Bound on the relative error of G, and of Im G at real ω and k. At least 1e-12.
        component: "22"; "11", where G₁₁(ω, k) = G₂₂(ω, -k); or "trace", their sum.
        quantisation: "standard", or "alternative", which gives -1/G and needs |m| < 1/2 in AdS,
            or ν < 1/2 in AdS2.
        units: The unit of ω, k and G: "horizon" for the horizon radius, "mu" or "T". At an AdS2
            boundary, k is not rescaled.

    Returns:
        A complex NumPy array with the broadcast shape of `omega` and `k`, or a scalar.

    Raises:
        InputError: The background is invalid, or G is not available at one of the points.
        AccuracyError: The solution does not converge to `tolerance`.

    Example:
        >>> hf.green(hf.EinsteinMaxwell(Q=1.0), hf.Fermion(mass=0.25), omega=0.5, k=0.7).round(6)
        np.complex128(4.6034+2.737416j)
    """
    return _evaluate(bulk, fermion, omega, k, True, tolerance, component, quantisation, units)


@as_entry_point
def spectral(
    bulk: Bulk,
    fermion: Fermion,
    omega: ArrayLike,
    k: ArrayLike,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
    component: Component = "22",
    quantisation: Quantisation = "standard",
    units: Units = "horizon",
) -> Any:
    """Return the spectral function Im G, with no radial cutoff and no factor 1/π.

    It is computed from the conserved flux (Eq. 29), so its relative accuracy does not depend on
    its magnitude.

    Args:
        bulk: The background.
        fermion: The probe fermion.
        omega: Real frequencies.
        k: Real momenta, which broadcast with `omega`.
        tolerance: Bound on the relative error. At least 1e-12.
        component: "22", "11" or "trace", as in `green`.
        quantisation: "standard" or "alternative", as in `green`.
        units: The unit of ω, k and Im G: "horizon", "mu" or "T", as in `green`.

    Returns:
        A real NumPy array with the broadcast shape of `omega` and `k`, or a scalar.

    Raises:
        InputError: The background is invalid, or a point is complex.
        AccuracyError: The solution does not converge to `tolerance`.

    Example:
        >>> bulk = hf.AdS2BlackHole(T_H=0.1, h0=1.0)
        >>> hf.spectral(bulk, hf.Fermion(), omega=1.0, k=0.5).round(6)
        np.float64(1.570939)
    """
    return _evaluate(bulk, fermion, omega, k, False, tolerance, component, quantisation, units)
