"""The boundaries that a background can have at z = 0. This file does not load JAX."""

import abc
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from holofermi.errors import InputError

# The maximum d: no supergravity has more than 11 dimensions.
_MAX_DIMENSION = 10


@dataclass(frozen=True)
class Boundary(abc.ABC):
    """The asymptotic form of the metric at z = 0, and the properties that depend only on it."""

    name: str  # as in `boundary="ads4"` and `--geometry ads4`
    d: int  # the dual theory's spacetime dimension: t, and d - 1 directions of x

    # Whether the spatial metric stays finite at z = 0 (AdS2 × R²), so that ν depends on k.
    throat: ClassVar[bool]
    # The exclusive lower bound on the fermion mass at z = 0.
    min_mass: ClassVar[float]

    def __str__(self) -> str:
        return self.name

    @property
    @abc.abstractmethod
    def title(self) -> str:
        """The display name, such as "AdS4"."""

    @abc.abstractmethod
    def compute_operator_dimension[Values](self, exponent: Values) -> Values:
        """Δ of the dual operator, from the signed mass m, or in a throat from ν."""

    def compute_entropy[Values](self, h: Values, Omega: Values | float = 1.0) -> Values:
        """The entropy density 4π (Ω h)^((d-1)/2), from the values at z = 1, with 16πG = 1."""
        return 4 * math.pi * (Omega * h) ** ((self.d - 1) / 2)  # type: ignore[operator]

    def require_unitary(self, mass: float) -> None:
        """Raise `InputError` if the mass at z = 0 violates the unitarity bound."""
        if not mass > self.min_mass:
            raise InputError(
                f"The mass is {mass}, but the unitarity bound is m > -1/2. For the standard "
                "quantisation of a heavy fermion, give m ≥ 1/2."
            )

    def compute_null_energy(self, z: np.ndarray, f: np.ndarray, h: np.ndarray) -> np.ndarray | None:
        """The null energies of fields on a grid of z, or None where f and h do not fix them."""
        return None


@dataclass(frozen=True)
class AntiDeSitter(Boundary):
    """AdS_(d+1): ds² = (-f dt² + dz²/f + h dx²)/z² (Eq. 30)."""

    throat = False
    min_mass = -0.5

    @property
    def title(self) -> str:
        return f"AdS{self.d + 1}"

    def compute_operator_dimension[Values](self, exponent: Values) -> Values:
        return self.d / 2 + exponent  # type: ignore[operator, return-value]

    def compute_null_energy(self, z: np.ndarray, f: np.ndarray, h: np.ndarray) -> np.ndarray:
        """Return the normalised radial and transverse null energies.

        The null energy condition requires both to be non-negative: (√h)'' ≤ 0 and (J/z^(d-1))' ≥ 0,
        where J = h^((d+1)/2) (f/h)'. For f and h of shape (..., n) the result has shape (..., 2, n
        - 4), since finite differences are inaccurate on the two outermost points at each end.
        """

        def differentiate(values: np.ndarray) -> np.ndarray:
            return np.gradient(values, z, axis=-1)

        spatial_dimension = self.d - 1
        area = h ** (spatial_dimension / 2)
        current = area * h * differentiate(f / h)
        radial = -differentiate(differentiate(np.sqrt(h))) / np.sqrt(h)
        transverse = (z * differentiate(current) - spatial_dimension * current) / (
            area + spatial_dimension * abs(current)
        )
        return np.stack([radial, transverse], axis=-2)[..., 2:-2]


@dataclass(frozen=True)
class Throat(Boundary):
    """AdS2 × R²: ds² = Ω [(-f dt² + dz²/f)/z² + h dx²] (Eq. 35)."""

    throat = True
    min_mass = -math.inf

    @property
    def title(self) -> str:
        return "AdS2 x R2"

    def compute_operator_dimension[Values](self, exponent: Values) -> Values:
        return 0.5 + exponent  # type: ignore[operator, return-value]


BOUNDARIES: dict[str, Boundary] = {
    "ads2": Throat("ads2", 3),
    **{f"ads{d + 1}": AntiDeSitter(f"ads{d + 1}", d) for d in range(2, _MAX_DIMENSION + 1)},
}


def get_boundary(name: str | Boundary, argument_name: str = "boundary") -> Boundary:
    """Look up a boundary by name. `argument_name` identifies the argument in the error message."""
    if not isinstance(name, str | Boundary) or str(name) not in BOUNDARIES:
        raise InputError(
            f'`{argument_name}` is {name!r}, but it must be "ads4", "ads2", or for another '
            f'dimension one of "ads3" to "ads{_MAX_DIMENSION + 1}".'
        )
    return BOUNDARIES[str(name)]


def resolve_boundary_name(
    name: str | Boundary | None, d: int | None, has_conformal_factor: bool = False
) -> str:
    """Return the boundary name for a `name`, a dimension `d`, or neither (AdS4).

    `has_conformal_factor` is whether `Omega` was specified, which is valid only for a throat.
    """
    if d is not None and d not in range(2, _MAX_DIMENSION + 1):
        raise InputError(
            f"`d` is {d!r}, but it must be a whole number from 2 to {_MAX_DIMENSION}: the "
            "boundary's spacetime dimension, which is 3 for AdS4."
        )
    boundary = get_boundary(f"ads{int(d or 3) + 1}" if name is None else name)
    if d not in (None, boundary.d):
        raise InputError(f"`d` is {d}, but {boundary.title} has d = {boundary.d}. Give only one.")
    if has_conformal_factor and not boundary.throat:
        raise InputError("Omega belongs to Eq. 35: give it with an AdS2 boundary only.")
    return boundary.name
