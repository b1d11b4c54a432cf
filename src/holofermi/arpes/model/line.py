"""One band of an image: its inverse Green's function and its weight, as series in k."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev

from holofermi.arpes.model.band_index import BandIndex
from holofermi.arpes.model.components import (
    Component,
    Dispersion,
    ElectronScattering,
    KineticEnergy,
    Scattering,
)
from holofermi.arpes.model.panel import K_TERM_COUNT, MAX_LEVEL_SHIFT, TO_SERIES, Panel
from holofermi.inference.prior import Prior, make_gaussian_prior
from holofermi.inference.space import Values
from holofermi.io.tables import Floats
from holofermi.terms.grid import Complexes


@dataclass(frozen=True, eq=False)
class Series:
    """A smooth function Σ c T_n(E) T_m(k) over the `orders` (n, m); `label` names the block c."""

    label: str
    prior: Prior
    orders: tuple[tuple[int, int], ...]
    panel: Panel

    @cached_property
    def key(self) -> str:
        return self.panel.get_key(self.label)

    @cached_property
    def design(self) -> Floats:
        """For each coefficient, the Chebyshev series in k at each energy: (orders, energy, m)."""
        n, m = np.transpose(self.orders)
        energy = self.panel.normalise_energy(self.panel.grid.energy)
        in_energy = chebyshev.chebvander(energy, n.max()).T
        return in_energy[n][..., None] * np.eye(K_TERM_COUNT)[m, None, : m.max() + 1]


class EdgeSeries(Series):
    """A `Series` whose functions of E are peaks at E_F, of widths (n + 1) × `MAX_LEVEL_SHIFT`."""

    @cached_property
    def design(self) -> Floats:
        n, m = np.transpose(self.orders)
        peaks = np.exp(-((self.panel.grid.energy / (MAX_LEVEL_SHIFT * (n[:, None] + 1))) ** 2))
        return peaks[..., None] * np.eye(K_TERM_COUNT)[m, None, : m.max() + 1]


def sum_series(parts: Iterable[Series], values: Values, panel: Panel) -> Floats:
    """Return the sum's Chebyshev coefficients in k, of shape (energy, terms)."""
    total = np.zeros((panel.grid.energy.size, K_TERM_COUNT))
    for series in parts:
        design = series.design
        flat = values[series.key] @ design.reshape(len(design), -1)
        total[:, : design.shape[2]] += flat.reshape(design.shape[1:])
    return total


@dataclass(frozen=True)
class Replica:
    """A copy of the strongest band on a `side` of Γ, with G(E, `direction` × (|k| - `shift`)).

    `height` is its starting intensity over that of the band.
    """

    side: int
    shift: float
    direction: int
    height: float


@dataclass(frozen=True, eq=False)
class Line:
    """One band of a `panel`, or a `replica` of it whose shift is the block `shift_key`.

    -1/G is the `dispersion` plus the `dynamic_components`, and ln W is the sum of `weight`,
    whose last series is the line's constant log intensity.
    """

    panel: Panel
    dispersion: Dispersion
    scatterings: tuple[Scattering, ...]
    weight: tuple[Series, ...]
    replica: Replica | None = None
    shift_key: str = ""

    @property
    def index(self) -> BandIndex:
        return self.dispersion.index

    @cached_property
    def dynamic_components(self) -> tuple[Component, ...]:
        """Those that sum to (Σ - E)/v."""
        return KineticEnergy(self.dispersion), *self.scatterings

    @property
    def electrons(self) -> ElectronScattering | None:
        return next((s for s in self.scatterings if isinstance(s, ElectronScattering)), None)

    def declare_blocks(self) -> dict[str, Prior]:
        blocks = {series.key: series.prior for series in self.weight}
        if self.replica:
            return blocks | {self.shift_key: make_gaussian_prior(self.replica.shift, 0.05)}
        for component in (self.dispersion, *self.scatterings):
            blocks |= component.space
        return blocks

    def compute_series(self, values: Values) -> Floats:
        """Return ε, E - Σ', Σ'' and ln W in the panel's basis: shape (4, energy, terms)."""
        band = self._sum_components([self.dispersion], values).real
        dynamic = self._sum_components(self.dynamic_components, values)
        parts = [band, -dynamic.real, -dynamic.imag, sum_series(self.weight, values, self.panel)]
        return np.swapaxes(np.stack(parts, 1) @ self.panel.to_slit, 0, 1)

    def differentiate(
        self, components: Iterable[Component], values: Values, space: Mapping[str, Prior]
    ) -> list[tuple[str, Complexes]]:
        """Return the `components`' derivatives by key, as series in k: (size, energy, terms)."""
        components, k = list(components), self._get_k_nodes(values)
        derivatives = [
            (key, table @ TO_SERIES)
            for component in components
            for key, table in component.differentiate(values, self.panel.grid, k, space).items()
        ]
        if self.replica:
            step = 1e-8  # 1/Å
            shifted = values | {self.shift_key: values[self.shift_key] + step}
            after, before = (self._sum_components(components, at) for at in (shifted, values))
            derivatives.append((self.shift_key, (after - before)[None] / step))
        return derivatives

    def _get_k_nodes(self, values: Values) -> Floats:
        if not self.replica:
            return self.panel.k_nodes
        return self.replica.direction * (self.panel.k_nodes - values[self.shift_key])

    def _sum_components(self, components: Iterable[Component], values: Values) -> Complexes:
        grid, k = self.panel.grid, self._get_k_nodes(values)
        first, *others = (component.compute(values, grid, k) for component in components)
        return sum(others, first) @ TO_SERIES
