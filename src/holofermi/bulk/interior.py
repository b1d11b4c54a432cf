"""Classification of a background's interior at z = 1. This file does not load JAX."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar

import numpy as np

from holofermi.errors import InputError

# Measured powers of 1 - z that differ by less than this are treated as equal.
POWER_TOLERANCE = 1e-3
# The distances 1 - z at which the powers are measured: below any scale, and a decade apart.
INTERIOR_X = np.array([1e-45, 1e-44])
# A measured power is rounded to a fraction with at most this denominator, if within its error.
_MAX_DENOMINATOR = 24


@dataclass(frozen=True)
class Interior:
    """The geometry near z = 1, where f ~ (1 - z)^f_power and h ~ (1 - z)^h_power."""

    f_power: float
    h_power: float

    name: ClassVar[str]
    # Whether T > 0.
    thermal: ClassVar[bool] = False


@dataclass(frozen=True)
class ThermalHorizon(Interior):
    """A simple zero of f."""

    name = "thermal horizon"
    thermal = True


@dataclass(frozen=True)
class ExtremalHorizon(Interior):
    """A double zero of f at a finite h: an AdS2 throat, at T = 0."""

    name = "extremal horizon"


@dataclass(frozen=True)
class ScalingInterior(Interior):
    """Any other powers at T = 0: AdS, Lifshitz, hyperscaling-violating or conformal to AdS2."""

    name = "scaling interior"


THERMAL, EXTREMAL = ThermalHorizon(1, 0), ExtremalHorizon(2, 0)


def round_power(power: float, error: float) -> float:
    """Round `power` to a simple fraction if one lies within `error`; otherwise return it as is."""
    fraction = float(Fraction(power).limit_denominator(_MAX_DENOMINATOR))
    return fraction if abs(fraction - power) <= error else power


def classify_interior(f: np.ndarray, h: np.ndarray) -> Interior:
    """Classify the interior from f and h at `INTERIOR_X`.

    Raises `InputError` unless an in-falling wave exists. That requires that the tortoise coordinate
    ∫dz/f diverges, and that the local momentum k/√(fh) grows no faster than the local frequency
    ω/f.
    """
    if not all(0 < value < math.inf for value in (*f, *h)):
        raise InputError(
            "The background is invalid: near z = 1, f and h must be positive, and go as powers of "
            "1 - z between -6 and 6."
        )
    f_power, h_power = math.log10(f[1] / f[0]), math.log10(h[1] / h[0])
    for horizon in (THERMAL, EXTREMAL):
        if max(abs(f_power - horizon.f_power), abs(h_power)) < POWER_TOLERANCE:
            return horizon
    if f_power < 1 - POWER_TOLERANCE:
        description = "a naked singularity or a wall, which light reaches in a finite time"
    elif h_power > f_power + POWER_TOLERANCE:
        description = "a repulsive singularity, which reflects every wave with k ≠ 0"
    elif f_power < 1 + POWER_TOLERANCE:
        description = "a singular horizon, of zero or infinite area at T > 0"
    else:
        return ScalingInterior(f_power, h_power)
    raise InputError(
        f"Near z = 1, f goes as (1 - z)^{round(f_power, 3) + 0:g} and h as "
        f"(1 - z)^{round(h_power, 3) + 0:g}. That is {description}: it has no regular in-falling "
        "wave to define the retarded G. f needs a simple zero at a finite h, or a power above 1 "
        "and not below that of h."
    )
