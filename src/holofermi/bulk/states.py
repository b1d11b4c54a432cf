"""From the arguments that select a charged black hole to the parameters of its closed form.

Commands run this before they load JAX. Each argument may also be a tracer.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from holofermi.bulk.boundary import resolve_boundary_name
from holofermi.bulk.parameters import (
    MIN_TEMPERATURE,
    ROUND_OFF,
    is_tracer,
    require,
    require_temperature,
    validate_real,
)
from holofermi.errors import InputError

# This many bisections of ln x reach round-off from any bracket of positive floats.
_BISECTION_COUNT = 64


def _find_root(function: Callable[[Any], Any], low: Any, high: Any) -> Any:
    """Return the positive x between `low` and `high` at which `function` turns positive."""

    def bisect(bracket: tuple[Any, Any], _: object) -> tuple[Any, Any]:
        low, high = bracket
        middle = low**0.5 * high**0.5
        is_above = 1.0 * (function(middle) > 0)
        return is_above * low + (1 - is_above) * middle, is_above * middle + (1 - is_above) * high

    if not is_tracer(residual := function(high)):
        return functools.reduce(bisect, range(_BISECTION_COUNT), (low, high))[0]
    from jax import lax

    def solve(*_: object) -> Any:
        bracket = low + 0 * residual, high + 0 * residual
        return lax.fori_loop(0, _BISECTION_COUNT, lambda i, ends: bisect(ends, i), bracket)[0]

    return lax.custom_root(function, high + 0 * residual, solve, lambda slope, y: y / slope(1.0))


def _is_zero(value: Any) -> bool:
    return not is_tracer(value) and value == 0


def _select_state_argument(model: str, **options: Any) -> tuple[str, Any]:
    supplied = [(name, value) for name, value in options.items() if value is not None]
    if len(supplied) != 1:
        raise InputError(f"{model} takes exactly one of `Q`, `T` and `T_over_mu`.")
    name, value = supplied[0]
    value = validate_real(name, value)
    return "T_over_mu" if name == "T" and _is_zero(value) else name, value


def _validate_sources(state_name: str, **sources: Any) -> tuple[bool, list[Any]]:
    """Return whether α and B are given as ratios to μ, and their values, which default to 0."""
    supplied = {
        name: validate_real(f"`{name}`", value)
        for name, value in sources.items()
        if value is not None
    }
    supplied = {name: value for name, value in supplied.items() if not _is_zero(value)}
    for name, value in supplied.items():
        limit = MIN_TEMPERATURE**-2
        low = 0.0 if name.startswith("axion") else -limit
        require(
            (value >= low) & (value <= limit),
            f"`{name}` is {value}, but it must be from {low:g} to {limit:g}.",
        )
    ratios = [name for name in supplied if "_over_mu" in name]
    if ratios and state_name != "T_over_mu":
        raise InputError(f"`{ratios[0]}` goes with `T_over_mu`, not with `{state_name}`.")
    if ratios and (absolute := [name for name in supplied if name not in ratios]):
        raise InputError(
            f"`{ratios[0]}` is in units of μ, and `{absolute[0]}` in those of the horizon radius. "
            "Use one of these units."
        )
    names = [name for name in sources if ("_over_mu" in name) == bool(ratios)]
    return bool(ratios), [supplied.get(name, 0.0) for name in names]


def compute_mu_per_charge(d: int) -> float:
    """μ/Q of the Einstein-Maxwell black hole."""
    return math.sqrt((d - 1) / (2 * d - 4))


def resolve_einstein_maxwell(
    Q: Any = None,
    T: Any = None,
    T_over_mu: Any = None,
    d: int = 3,
    axion: Any = None,
    magnetic_field: Any = None,
    axion_over_mu: Any = None,
    magnetic_field_over_mu2: Any = None,
) -> tuple[Any, Any, Any, Any]:
    """Validate the arguments, and return Q, T, α and B. T is None if `Q` was specified."""
    resolve_boundary_name(None, d)
    require(d != 2, "At `d` = 2 a charged black hole has a logarithm. BTZ is the neutral one.")
    name, value = _select_state_argument(
        "The Einstein-Maxwell model", Q=Q, T=T, T_over_mu=T_over_mu
    )
    per_mu, (axion, B) = _validate_sources(
        name,
        axion=axion,
        magnetic_field=magnetic_field,
        axion_over_mu=axion_over_mu,
        magnetic_field_over_mu2=magnetic_field_over_mu2,
    )
    require(d == 3 or _is_zero(B), f"A magnetic field needs `d` = 3, not {d}, to be isotropic.")
    round_off, mu_per_charge = ROUND_OFF * d / 3, compute_mu_per_charge(d)
    # 4πT at Q = 0.
    max_slope = d if per_mu else d - axion * axion / 2 - B * B
    require(
        max_slope > 0,
        f"`axion` is {axion} and `magnetic_field` is {B}, but in units of the horizon radius "
        f"α²/2 + B² must be below {d}: z = 1 would not be the outer horizon. Ratios to μ, "
        "`axion_over_mu` and `magnetic_field_over_mu2`, may have any size.",
    )
    limit = "(3 - α²/2 - B²)".replace("3", str(d)) if is_tracer(max_slope) else f"{max_slope:.4g}"
    if name == "Q":
        # Accept jnp.sqrt(3) in JAX's default single precision as exactly extremal.
        extremal = math.sqrt(d / (d - 2))
        if isinstance(value, float) and abs(value) == float(np.float32(extremal)):
            value = math.copysign(extremal, value)
        require(
            (d - 2) * value * value <= max_slope + round_off,
            f"`Q` is {value}, but |Q| must not exceed √{limit if d == 3 else f'({limit}/{d - 2})'}"
            ": z = 1 would not be the outer horizon. For the extremal black hole, give `T=0`.",
        )
        return value, None, axion, B
    require_temperature(name, value)
    if name == "T":
        require(
            4 * math.pi * value <= max_slope + round_off,
            f"`T` is {value}, but in units of the horizon radius it is at most {limit}/4π, at "
            "Q = 0. For a temperature in units of μ, give `T_over_mu`.",
        )
        return (abs(max_slope - 4 * math.pi * value) / (d - 2)) ** 0.5, value, axion, B
    if per_mu:
        Q = solve_einstein_maxwell_charge(d, value, axion * axion, B)
        return Q, value * mu_per_charge * Q, axion * mu_per_charge * Q, B * Q * Q
    T_over_Q = value * mu_per_charge
    Q = _solve_quadratic(d - 2, 4 * math.pi * T_over_Q, max_slope)
    return Q, T_over_Q * Q, axion, B


def _solve_quadratic(a: Any, b: Any, c: Any) -> Any:
    """Return the positive root of a x² + b x = c."""
    return c / (b / 2 + (b * b / 4 + a * c) ** 0.5)


def solve_einstein_maxwell_charge(d: int, T: Any, axion_squared: Any, B: Any) -> Any:
    """Return Q, for T, α² and B in units of μ."""
    mu_per_charge = compute_mu_per_charge(d)
    a, b = d - 2 + axion_squared * mu_per_charge**2 / 2, 4 * math.pi * T * mu_per_charge
    high = _solve_quadratic(a, b, d)
    low = high / (2 + (B * high * high) ** 2)
    return _find_root(lambda Q: (a * Q + b) * Q + (B * Q * Q) ** 2 - d, low, high)


def _solve_gubser_rocha_temperature(
    T_over_mu: Any, compute_b: Callable[[Any], Any], compute_max_Q: Callable[[Any], Any]
) -> Any:
    """Return the Q at which 4πT/μ = (3 - b)/√(3Q (1 - b)). Each function takes a value of Q."""
    Q_0 = _compute_charge_without_axions(T_over_mu)
    return _find_root(
        lambda Q: Q / Q_0 * (1 - compute_b(Q)) - (1 - compute_b(Q) / 3) ** 2,
        Q_0 / 2,
        compute_max_Q(Q_0),
    )


def _compute_charge_without_axions(T_over_mu: Any) -> Any:
    return 3 / (4 * math.pi) ** 2 / T_over_mu / T_over_mu


def solve_gubser_rocha_charge(T: Any, axion_squared: Any) -> tuple[Any, Any]:
    """Return Q and b = α²/(2 (1 + Q)²), for T and α² in units of μ."""

    def compute_b(Q: Any) -> Any:
        return 3 * axion_squared * Q / (3 * axion_squared * Q + 2 * (1 + Q))

    Q = _solve_gubser_rocha_temperature(T, compute_b, lambda Q_0: 2 * Q_0 * (1 + axion_squared))
    return Q, compute_b(Q)


def resolve_gubser_rocha(
    Q: Any = None,
    T: Any = None,
    T_over_mu: Any = None,
    axion: Any = None,
    axion_over_mu: Any = None,
) -> tuple[Any, Any]:
    """Validate the arguments, and return Q, which is infinite at T = 0, and α."""
    name, value = _select_state_argument("The Gubser-Rocha model", Q=Q, T=T, T_over_mu=T_over_mu)
    per_mu, (axion,) = _validate_sources(name, axion=axion, axion_over_mu=axion_over_mu)

    def compute_b(Q: Any) -> Any:
        return (axion / (1 + Q)) ** 2 / 2

    if name != "Q" and _is_zero(value):
        axion = axion * (3 / (1 + 1.5 * axion**2)) ** 0.5 if per_mu else axion
        require(axion**2 < 2, f"`axion` is {axion}, but at T = 0 it must be below √2.")
        return math.inf, axion
    if name == "T":
        slope = 4 * math.pi * value
        require(
            (slope >= 3 - axion**2 / 2 - ROUND_OFF) & (slope**4 > 8 * axion**2),
            f"`T` is {value}, but in units of the horizon radius it is 0, or at least 3/4π, at "
            "Q = 0; with axions, 4πT must exceed 3 - α²/2 and (8α²)^¼. For a temperature in units "
            "of μ, give `T_over_mu`.",
        )
        root = slope / 3  # √(1 + Q)
        if not _is_zero(axion):
            root = _find_root(lambda y: y * (3 - compute_b(y * y - 1)) - slope, root, slope / 2)
        value = abs(root * root - 1)
    elif name == "T_over_mu":
        require_temperature(name, value)
        if _is_zero(axion):
            value = _compute_charge_without_axions(value)
        elif per_mu:
            value, b = solve_gubser_rocha_charge(value, axion * axion)
            axion = (1 + value) * (2 * b) ** 0.5
        else:
            value = _solve_gubser_rocha_temperature(value, compute_b, lambda Q_0: 2 * Q_0 + axion)
    require(
        (value >= 0) & (value <= MIN_TEMPERATURE**-2),
        f"`Q` is {value}, but it must be from 0 to {MIN_TEMPERATURE**-2:g}. For the limit, give "
        "`T=0`.",
    )
    require(
        compute_b(value) < 1,
        f"`axion` is {axion}, but it must be below √2 (1 + Q), where μ vanishes. Q is {value}.",
    )
    return value, axion
