"""The DC conductivity, from the horizon alone. With M = α² Y h and Z both at z = 1,

σ_xx = M (ρ² + B²Z² + ZM)/N,    σ_xy = Bρ (ρ² + B²Z² + 2ZM)/N,    N = B²ρ² + (B²Z + M)².
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from holofermi.bulk.base import Bulk
from holofermi.maxwell.medium import Medium, build_medium, compute_horizon_couplings
from holofermi.precision import is_traced, with_default_settings, with_double_precision


def _divide(numerator: Any, denominator: Any, limit: Any) -> Any:
    """Return the quotient, or `limit` where `denominator` is 0, with finite derivatives."""
    xp = jnp if is_traced((numerator, denominator)) else np
    return xp.where(denominator == 0, limit, numerator / xp.where(denominator == 0, 1, denominator))


class HorizonTransport(NamedTuple):
    """The horizon data that determine DC transport, for the A of -¼F². They may be traced."""

    rho: Any
    B: Any
    Z: Any
    M: Any

    @classmethod
    def from_medium(cls, medium: Medium) -> Self:
        if is_traced(medium):
            Z, weight = compute_horizon_couplings(medium)
        else:
            with jax.ensure_compile_time_eval():
                Z, weight = jax.device_get(with_double_precision(compute_horizon_couplings)(medium))
        return cls(medium.rho, medium.magnetic_field, Z, medium.axion_squared * weight)

    @property
    def _longitudinal_factor(self) -> Any:
        return self.rho**2 + (self.B * self.Z) ** 2 + self.Z * self.M

    @property
    def _hall_factor(self) -> Any:
        return self.rho * (self._longitudinal_factor + self.Z * self.M)

    @property
    def conductivities(self) -> tuple[Any, Any]:
        """σ_xx and σ_xy. If momentum is conserved, σ_xx is infinite, or Z without charge."""
        rho, B, Z, M = self
        N = (B * rho) ** 2 + (B * B * Z + M) ** 2
        limit = _divide(Z, 1.0 * (rho == 0), np.inf)
        return _divide(M * self._longitudinal_factor, N, limit), _divide(
            B * self._hall_factor, N, 0
        )

    @property
    def resistivities(self) -> tuple[Any, Any]:
        """ρ_xx and ρ_yx, of the inverse matrix. At small α, ρ_xx is linear in α²."""
        rho, B, Z, M = self
        D = (rho**2 + Z * M) ** 2 + (B * Z * rho) ** 2
        limit = _divide(1 / Z, 1.0 * (B == 0), np.inf)
        return _divide(M * self._longitudinal_factor, D, limit), _divide(
            B * self._hall_factor, D, 0
        )

    @property
    def hall_mobility(self) -> Any:
        """tan θ_H over B, which has a limit at B = 0. It needs concrete values."""
        limit = np.copysign(np.where(self.rho, np.inf, 0.0), self.rho)
        return _divide(self._hall_factor, self.M * self._longitudinal_factor, limit)


def compute_resistivity(bulk: Bulk) -> Array:
    """Return ρ_xx of a black hole, which may be traced."""
    return HorizonTransport.from_medium(build_medium(bulk)).resistivities[0]


@with_default_settings
def compute_dc_conductivity(bulk: Bulk) -> Any:
    """Return the DC conductivity matrix [[σ_xx, σ_xy], [-σ_xy, σ_xx]], from the horizon.

    It is the limit ω → 0 of `conductivity`, with the same normalisation. At B = 0,
    σ_xx = Z + ρ²/(α² Y h) at z = 1. Without axions or a magnetic field, momentum is conserved and
    σ_xx of a charged black hole is infinite. JAX can differentiate and compile this function.

    Args:
        bulk: An `EinsteinMaxwell` or `GubserRocha` black hole in AdS4, or one of an `Action`.

    Returns:
        A real array of shape (2, 2). Its inverse is the resistivity.

    Example:
        >>> hf.compute_dc_conductivity(hf.EinsteinMaxwell(Q=0.5, axion=1.0))[0]
        array([2., 0.])
    """
    xx, xy = HorizonTransport.from_medium(build_medium(bulk)).conductivities
    return (jnp if is_traced(xx) else np).array([[xx, xy], [0 - xy, xx]])
