"""Solve for the black hole with given horizon data to 1e-8, or diagnose why that fails."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import ArrayLike

from holofermi.bulk import field_equations
from holofermi.bulk.dilatonic import (
    DEFAULT_RESOLUTION,
    FINE_RESOLUTION,
    DilatonBlackHole,
    solve_field_equations,
)
from holofermi.bulk.field_equations import Horizon, Potentials
from holofermi.errors import AccuracyError, InputError
from holofermi.precision import is_traced

TOLERANCE = 1e-8
# A safety factor on the estimated error, which can be ten times too low.
_SAFETY_FACTOR = 30.0
# Where Einstein's constraint is violated by more than this, the solution has become singular.
_MAX_CONSTRAINT_VIOLATION = 1e-3


def get_concrete_value(value: ArrayLike) -> float | None:
    """The value as a float, even under `jax.grad`; None inside `jit` or `vmap`."""
    if not is_traced(value):
        return float(value)  # type: ignore[arg-type]
    value = lax.stop_gradient(value)
    return None if is_traced(value) else float(value)  # type: ignore[arg-type]


def try_solve_black_hole(
    potentials: Potentials, horizon: Horizon, T: ArrayLike | None
) -> DilatonBlackHole | None:
    """Solve on the coarsest grid that reaches `TOLERANCE`; return None if none does.

    Inside `jit` or `vmap` the fine grid is used, and a failure gives NaN.
    """
    # Cast to one dtype, so that all calls share one compiled program.
    arguments = [*horizon, 0.0 if T is None else T]
    *horizon_data, T = (jnp if is_traced(arguments) else np).array(arguments, float)
    horizon = Horizon(*horizon_data)
    for resolution in (DEFAULT_RESOLUTION, FINE_RESOLUTION):
        bulk = solve_field_equations(potentials, horizon, T, resolution)
        error = get_concrete_value(bulk.error)
        if error is None:
            bulk = solve_field_equations(potentials, horizon, T, FINE_RESOLUTION)
            nan_if_failed = jnp.where(_SAFETY_FACTOR * bulk.error < TOLERANCE, 0.0, jnp.nan)
            return jax.tree.map(
                lambda leaf, nan_if_failed=nan_if_failed: leaf + nan_if_failed, bulk
            )
        if _SAFETY_FACTOR * error < TOLERANCE:
            return bulk if is_traced(bulk) else jax.device_get(bulk)
    return None


def solve_black_hole(
    potentials: Potentials, horizon: Horizon, T: ArrayLike | None
) -> DilatonBlackHole:
    """Call `try_solve_black_hole`, and on failure raise an error that names the cause."""
    bulk = try_solve_black_hole(potentials, horizon, T)
    if bulk is None:
        horizon = Horizon(*jnp.array(horizon, float))
        raise _diagnose_failure(*lax.stop_gradient((potentials, horizon)))
    return bulk


def _diagnose_failure(potentials: Potentials, horizon: Horizon) -> Exception:
    phi_H, rho, axion_squared, magnetic_field = horizon
    optional = {"axion": axion_squared**0.5, "magnetic_field": magnetic_field}
    arguments = "".join(f", `{name}` = {value:.6g}" for name, value in optional.items() if value)
    arguments = f"`phi_H` = {phi_H:.6g}{arguments} and `rho` = {rho:.6g}"
    prefix = f"There is no black hole with {arguments}"
    for name in "VZY":
        if not 0 < (value := getattr(potentials, name)(phi_H)) < np.inf:
            return InputError(f"{prefix}: {name} is {value:.6g} there, but it must be positive.")
    if abs(rho) >= (extremal_charge := potentials.compute_extremal_values(phi_H)[0]):
        return InputError(
            f"{prefix}: T > 0 needs |rho| < √(2 Z V) = {extremal_charge:.6g}. `rho` is the charge "
            "per unit of the horizon's area, which is the charge density over h(1)."
        )
    if (slope := field_equations.compute_horizon_slope(potentials, horizon)) <= 0:
        return InputError(
            f"{prefix}: T > 0 needs V - (rho²/Z + magnetic_field² Z)/2 - axion² Y > 0 at the "
            f"horizon, but that is {2 * slope:.6g}. `axion` is α/√h(1), and `magnetic_field` is "
            "B/h(1)."
        )
    solution = field_equations.integrate_from_horizon(
        potentials, horizon, FINE_RESOLUTION.panel_count, FINE_RESOLUTION.min_z
    )[1]
    z, phi, violation, Z, Y = (
        np.ravel(getattr(solution, name)) for name in ("z", "phi", "violation", "Z", "Y")
    )
    if (singular := ~((abs(violation) < _MAX_CONSTRAINT_VIOLATION) & (Z > 0) & (Y > 0))).any():
        last = max(int(singular.argmax()) - 1, 0)
        location = (
            f"φ = {phi[last]:.3g}, Z = {Z[last]:.3g} and Y = {Y[last]:.3g}, at z = {z[last]:.3g}"
        )
        return InputError(
            f"{prefix}: the solution becomes singular before it reaches a boundary, "
            f"{f'beyond {location}' if last else 'close to the horizon'}. V must drive φ to 0, "
            "and Z and Y must stay positive."
        )
    if abs(potentials.V(phi[-1]) / 6 - 1) > TOLERANCE / _SAFETY_FACTOR:
        return InputError(
            f"{prefix} that ends in the AdS4 of φ = 0: φ is still {phi[-1]:.3g} at z = "
            f"{FINE_RESOLUTION.min_z:g}. It tends to another extremum of V, or decays more "
            "slowly than z^0.3."
        )
    return AccuracyError(
        f"The fields of the black hole with {arguments} cannot be confirmed to {TOLERANCE:g}. "
        "T may be too low, or V, Z or Y may not be smooth."
    )
