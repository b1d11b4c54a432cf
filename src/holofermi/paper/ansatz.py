"""Eq. 110 with a free h, as series that the default method can fit."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array

from holofermi.bulk.base import Bulk, Fields
from holofermi.inference.space import Values
from holofermi.models.free import FreeGeometry
from holofermi.models.series import ChebyshevBackground


class _Eq110Background(Bulk):
    series: ChebyshevBackground  # whose n_f vanishes at the horizon
    boundary: str = eqx.field(static=True, default="ads2")

    def fields(self, x: Array, z: Array) -> Fields:
        n_f, n_h, n_a = self.series.evaluate_series(x, z)
        log_h0 = self.series.coefficients[1, 0]
        h = jnp.exp(log_h0 + z**2 * (n_h - log_h0))
        return Fields(f=x * (x + z * (self.series.slope + n_f)), h=h, A=x * n_a)


class FixedTemperature(FreeGeometry):
    """Eq. 110 at `T_H`, with a signed qA and any h that has h'(0) = 0.

    A nonzero h'(0) would add a term u ln u to F(u), whereas ν is an extrapolation that assumes a
    smooth F.
    """

    boundary: str = eqx.field(static=True, default="ads2")
    mass: float | None = 0.0
    fix_gauge: bool = eqx.field(static=True, default=False)

    def build_background(self, values: Values) -> Bulk:
        return _Eq110Background(super().build_background(values))  # type: ignore[arg-type]
