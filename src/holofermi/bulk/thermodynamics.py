"""Entropy and specific heat from the conformal factor at the horizon.

A massless fermion is insensitive to this factor. Units are those of Eq. 48, where 16πG = 1 and the
entropy density is 4π times the horizon's area.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import ArrayLike

from holofermi.entry_points import as_entry_point
from holofermi.errors import AccuracyError, InputError

TemperatureFunction = Callable[[Any], Any] | float

# The first step in ln T of the numerical derivative.
_INITIAL_STEP = 0.05
# The relative tolerance of the numerical derivative.
_TOLERANCE = 1e-6


def _validate_positive(name: str, value: ArrayLike) -> Any:
    value = np.asarray(value, float)
    if (invalid := ~(np.isfinite(value) & (value > 0))).any():
        raise InputError(f"{name} must be positive and finite, not {value[invalid][0]:g}.")
    return value


@as_entry_point
def entropy_density(Omega: ArrayLike, h: ArrayLike) -> Any:
    """Return the entropy density of an AdS2 × R² black hole, s = 4π Ω h (Eq. 61).

    Args:
        Omega: The conformal factor at the horizon, positive.
        h: The spatial metric at the horizon, positive. In the constant-h frame it is h0.

    Returns:
        s with 16πG = 1, in the unit of h, with the broadcast shape of the arguments.

    Example:
        >>> import holofermi as hf
        >>> print(f"{hf.entropy_density(Omega=2.0, h=0.5):.6f}")
        12.566371
    """
    return 4 * math.pi * _validate_positive("Omega", Omega) * _validate_positive("h", h)


@as_entry_point
def horizon_conformal_factor(entropy: ArrayLike, h: ArrayLike) -> Any:
    """Return the conformal factor that gives an entropy density, Ω = s/(4π h) (Eq. 61).

    Args:
        entropy: The entropy density s with 16πG = 1, in the unit of `h`, positive.
        h: The spatial metric at the horizon, positive.

    Returns:
        Ω at the horizon, with the broadcast shape of the arguments.

    Example:
        >>> import holofermi as hf
        >>> print(f"{hf.horizon_conformal_factor(entropy=12.566371, h=0.5):.6f}")
        2.000000
    """
    return _validate_positive("The entropy", entropy) / entropy_density(1.0, h)


@as_entry_point
def specific_heat(
    temperature: ArrayLike, Omega: TemperatureFunction, h: TemperatureFunction
) -> Any:
    """Return the specific heat C = T ∂s/∂T for s = 4π Ω h (Eq. 61), by numerical differentiation.

    Args:
        temperature: The positive temperatures T, in the unit that `Omega` and `h` expect.
        Omega: The conformal factor at the horizon: a NumPy function of T, or a constant.
        h: The spatial metric at the horizon: a NumPy function of T, or a constant.

    Returns:
        C in the unit of `entropy_density`, with the shape of `temperature`.

    Example:
        >>> import holofermi as hf
        >>> print(f"{hf.specific_heat(0.1, Omega=lambda T: T, h=1.0):.6f}")
        1.256637
    """
    from scipy.differentiate import derivative

    def compute_entropy(log_T: np.ndarray) -> np.ndarray:
        at_horizon = (value(np.exp(log_T)) if callable(value) else value for value in (Omega, h))
        return np.broadcast_to(entropy_density(*at_horizon), log_T.shape)

    log_T = np.log(_validate_positive("The temperature", temperature))
    heat = derivative(compute_entropy, log_T, initial_step=_INITIAL_STEP)
    if not np.all(heat.error <= _TOLERANCE * (abs(heat.df) + compute_entropy(np.asarray(log_T)))):
        raise AccuracyError(
            "The derivative of the entropy does not converge at `temperature`: `Omega` and `h` "
            "must be smooth functions of T."
        )
    return heat.df
