"""The interface through which a probe reads a static, planar background."""

import abc
import inspect
import math
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from holofermi.bulk.boundary import Boundary, get_boundary
from holofermi.bulk.interior import INTERIOR_X, Interior, classify_interior
from holofermi.precision import is_traced, with_default_settings, with_double_precision

# At this distance from the horizon f/x is -f'(1) to round-off, at any temperature.
_HORIZON_OFFSET = 1e-100


class Fields(NamedTuple):
    """The metric functions and the gauge potential (Eqs. 30 and 35), as `Bulk.fields` returns them.

    Each is a scalar or an array that broadcasts against z, in units of the horizon radius.

    Attributes:
        f: The blackening factor.
        h: The spatial metric.
        A: The gauge potential A_t.
        Omega: The conformal factor Ω. It differs from 1 only for an AdS2 boundary.

    Example:
        >>> import holofermi as hf
        >>> hf.Fields(f=0.875, h=1.0, A=0.0)
        Fields(f=0.875, h=1.0, A=0.0, Omega=1.0)
    """

    f: Any
    h: Any
    A: Any
    Omega: Any = 1.0


class Bulk(eqx.Module):
    """The base class of backgrounds, with the boundary at z = 0 and the horizon at z = 1.

        AdS:        ds² = (-f dt² + dz²/f + h dx²)/z²          (Eq. 30)
        AdS2 × R²:  ds² = Ω [(-f dt² + dz²/f)/z² + h dx²]      (Eq. 35)

    A subclass implements `fields`, and sets `boundary` to a name such as "ads4" or "ads2". Its
    parameters are its pytree leaves. Energies are in units of the horizon radius. At T = 0, z = 1
    may be a scaling interior instead of a horizon.

    Example:
        >>> import holofermi as hf
        >>> class Schwarzschild(hf.Bulk):
        ...     boundary: str = "ads4"
        ...
        ...     def fields(self, x, z):
        ...         return hf.Fields(f=x * (1 + z + z**2), h=1.0, A=0.0)
        >>> print(Schwarzschild().f(0.5))
        0.875
    """

    # Each subclass declares `boundary` as a dataclass field. If it were a field here, mypy would
    # treat it as the first constructor argument of every subclass.
    if TYPE_CHECKING:

        @property
        def boundary(self) -> str: ...

    # False if `fields` calls user-defined functions, whose closure variables may change between
    # calls and therefore must not be compiled.
    compilable: ClassVar[bool] = True
    # Whether the fields are known to be analytic in the complex disc that spans z = 0 to 1.
    analytic: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        # Make the boundary's name static: as a pytree leaf, a string cannot pass through `jax.jit`.
        name = vars(cls).get("boundary")
        if isinstance(name, str) and inspect.get_annotations(cls).get("boundary") in (str, "str"):
            cls.boundary = eqx.field(static=True, default=name)  # type: ignore[method-assign]
        super().__init_subclass__()

    def __check_init__(self) -> None:
        get_boundary(getattr(self, "boundary", None))  # type: ignore[arg-type]

    @property
    def asymptotics(self) -> Boundary:
        """The boundary as an object: its dimension, mass bound, entropy and energy conditions."""
        return get_boundary(self.boundary)

    @property
    def d(self) -> int:
        """The boundary's spacetime dimension."""
        return self.asymptotics.d

    @property
    @with_default_settings
    def interior(self) -> Interior:
        """The type of interior at z = 1, classified from the power laws of f and h there."""
        f, h = (self._evaluate_field(name, INTERIOR_X, 1 - INTERIOR_X) for name in "fh")
        return classify_interior(f, h)

    @abc.abstractmethod
    def fields(self, x: Array, z: Array) -> Fields:
        """Evaluate the fields, using `jax.numpy` operations.

        Args:
            x: 1 - z, passed separately so that f keeps full relative precision near z = 1.
            z: The radial coordinate, with the shape of `x`.

        Returns:
            f, h, A and Ω, each broadcastable to the shape of `z`.
        """

    @with_default_settings
    def _evaluate_field(self, name: str, x: ArrayLike, z: ArrayLike) -> Any:
        def evaluate() -> Array:
            value = getattr(self.fields(jnp.asarray(x, float), jnp.asarray(z, float)), name)
            return jnp.broadcast_to(jnp.asarray(value, float), jnp.shape(z))

        if is_traced((self, z)):
            return evaluate()
        value = with_double_precision(evaluate)()
        return value if is_traced(value) else np.asarray(value)[()]

    def _evaluate_field_at_z(self, name: str, z: ArrayLike) -> Any:
        z = z if isinstance(z, jax.core.Tracer) else np.asarray(z, float)
        return self._evaluate_field(name, 1 - z, z)

    def f(self, z: ArrayLike) -> Any:
        """Return the blackening factor at `z` (0 to 1), with the shape of `z`."""
        return self._evaluate_field_at_z("f", z)

    def h(self, z: ArrayLike) -> Any:
        """Return the spatial metric at `z` (0 to 1), with the shape of `z`."""
        return self._evaluate_field_at_z("h", z)

    def A(self, z: ArrayLike) -> Any:
        """Return the gauge potential A_t at `z` (0 to 1), with the shape of `z`."""
        return self._evaluate_field_at_z("A", z)

    @property
    @with_default_settings
    def temperature(self) -> Any:
        """The Hawking temperature -f'(1)/4π (Eq. 58)."""
        x = _HORIZON_OFFSET * np.array([1.0, 2.0])
        slope, outer_slope = self._evaluate_field("f", x, 1 - x) / x
        # Unless the zero of f is simple, f/x changes between the two points, and T = 0.
        return slope * (abs(outer_slope - slope) <= 1e-6 * abs(slope)) / (4 * math.pi)

    @property
    def chemical_potential(self) -> Any:
        """μ = A_t(0) - A_t(1)."""
        return self.A(0.0) - self.A(1.0)

    @property
    @with_default_settings
    def entropy(self) -> Any:
        """The entropy density 4π (Ω h)^((d-1)/2) at z = 1, with 16πG = 1 (Eqs. 48 and 61)."""
        return self.asymptotics.compute_entropy(
            self.h(1.0), self._evaluate_field_at_z("Omega", 1.0)
        )


def get_magnetic_field(bulk: Bulk) -> Any:
    """Return B, which is 0 for a background without the attribute `magnetic_field`."""
    return getattr(bulk, "magnetic_field", 0.0)
