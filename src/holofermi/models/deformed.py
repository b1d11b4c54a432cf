"""A family of black holes plus free, smooth changes of f, h and A, which test its form."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from holofermi.bulk.base import Bulk, Fields
from holofermi.bulk.chebyshev import compute_chebyshev_basis
from holofermi.inference.prior import DECAY, Range, make_gaussian_prior
from holofermi.inference.space import ParameterSpace, Values
from holofermi.models.family import Family, Window

_BLOCK = "deformation.series"
# Spectra with 1% noise determine about five terms of each field.
_TERM_COUNT = 8


class _DeformedBackground(Bulk):
    """f exp(z n_f), h exp(n_h) and A + x n_a, with each n a Chebyshev series in z.

    In these factors, z is that of an energy `unit` times as large (see `rescale_energy_unit`).
    """

    boundary: str = eqx.field(static=True)
    source: Bulk
    coefficients: Any
    unit: Any

    @property
    def compilable(self) -> bool:  # type: ignore[override]
        return self.source.compilable

    def fields(self, x: Array, z: Array) -> Fields:
        f, h, A, Omega = self.source.fields(x, z)
        x, z = x / (x + self.unit * z), self.unit * z / (x + self.unit * z)
        basis = compute_chebyshev_basis(z - x, _TERM_COUNT)
        n_f, n_h, n_a = ((basis * row).sum(-1) for row in self.coefficients)
        return Fields(f * jnp.exp(z * n_f), h * jnp.exp(n_h), A + x * n_a, Omega)


class DeformedFamily(Family):
    """The black holes of `base`, which all share one deformation."""

    base: Any  # a `Family`, or its surrogate from `expand_at`
    unit: float  # the energy that lies in the middle of the series' range

    @property
    def name(self) -> str:
        return self.base.name

    @property
    def mass(self) -> float | None:
        return self.base.mass

    @property
    def ranges(self) -> dict[str, Range]:
        return self.base.ranges

    @property
    def charge_range(self) -> Range | None:
        return self.base.charge_range

    @property
    def without_prior(self) -> Family:
        return dataclasses.replace(self, base=self.base.without_prior)

    def is_shared(self, block: str) -> bool:
        return block == _BLOCK or self.base.is_shared(block)

    def build_space(self, window: Window) -> ParameterSpace:
        # The window in ω may be in units of 2πT_H, and is then far wider than any potential.
        sizes = [1.0, 1.0, window.k or window.omega]
        widths = np.outer(sizes, DECAY ** np.arange(_TERM_COUNT)).ravel()
        return self.base.build_space(window) | {_BLOCK: make_gaussian_prior(0.0, widths)}

    def expand_at(self, local_values: Values, with_jacobian: bool) -> Family:
        surrogate = self.base.expand_at(_drop_deformation(local_values), with_jacobian)
        return DeformedFamily(surrogate, self.unit)

    def build_background(self, values: Values) -> Bulk:
        source = self.base.build_background(_drop_deformation(values))
        return _DeformedBackground(
            source.boundary, source, values[_BLOCK].reshape(3, -1), self.unit
        )


def _drop_deformation(values: Values) -> Values:
    return {block: value for block, value in values.items() if block != _BLOCK}
