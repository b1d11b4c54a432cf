"""Validation of the built-in backgrounds' parameters, which commands run before loading JAX."""

import math
from typing import Any

import numpy as np

from holofermi.errors import InputError

# 3 - Q² is no larger than this when Q is within a few units in the last place of √3.
ROUND_OFF = 4e-15
# The minimum nonzero temperature, and the inverse of the maximum. The solver is tested over this
# range.
MIN_TEMPERATURE = 1e-20
PAULI_REMOVED_MESSAGE = (
    "`pauli` has been replaced by `dipole`, which is given by name and has the published sign. "
    "That is the opposite one: for what was `pauli` = p, give `dipole` = -p."
)
MAGNETIC_FIELD_MESSAGE = (
    "This black hole has a `magnetic_field`, in which a fermion has Landau levels instead of a "
    "momentum k. The Dirac equation is solved for `magnetic_field=0` only."
)


def is_tracer(value: Any) -> bool:
    if isinstance(value, int | float):
        return False
    from holofermi.precision import is_traced

    return is_traced(value)


def validate_real(name: str, value: Any) -> Any:
    """Convert a finite real `value` to float, to avoid recompilation. Tracers pass unchanged."""
    if is_tracer(value):
        return value
    try:
        number = float(None if np.iscomplexobj(value) else value)  # type: ignore[arg-type]
    except TypeError, ValueError:
        raise InputError(f"{name} must be one real number, not {value!r}.") from None
    if not math.isfinite(number):
        raise InputError(f"{name} is {number}, but it must be finite.")
    return number


def require(condition: Any, message: str) -> None:
    """Raise `InputError(message)` if `condition` is false. A traced condition is not checked."""
    if not is_tracer(condition) and not condition:
        raise InputError(message)


def require_temperature(name: str, value: Any) -> None:
    require(
        (value == 0) | ((value >= MIN_TEMPERATURE) & (value <= 1 / MIN_TEMPERATURE)),
        f"`{name}` is {value}, but it must be 0, or from {MIN_TEMPERATURE:g} to "
        f"{1 / MIN_TEMPERATURE:g}.",
    )


def validate_ads2_black_hole(T_H: Any, h0: Any, mu0: Any = 0.0) -> tuple[Any, Any, Any]:
    """Validate and return T_H, h0 and mu0."""
    T_H, h0 = validate_real("T_H", T_H), validate_real("h0", h0)
    require_temperature("T_H", T_H)
    require(h0 > 0, f"`h0` is {h0}, but it must be positive.")
    return T_H, h0, validate_real("mu0", mu0)
