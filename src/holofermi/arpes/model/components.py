"""The components of a band's inverse Green's function, -1/G = ε(k) + Σ(E, k) - E.

An image fixes 1/G only up to a factor, so each component is divided by the bare velocity v, and is
in 1/Å. A term's amplitude is fitted as amplitude / v, unless the user stated its prior in eV. All
these then enter linearly, and v is read off after the fit.
"""

import abc
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from holofermi.arpes.model.band_index import BandIndex
from holofermi.arpes.model.ridges import Ridge
from holofermi.inference.dataset import compute_differences
from holofermi.inference.prior import Prior, make_gaussian_prior, make_scalable_prior
from holofermi.inference.space import ParameterSpace, Values
from holofermi.io.tables import Floats
from holofermi.terms.base import Term
from holofermi.terms.grid import Complexes, EnergyGrid
from holofermi.terms.laws import ScatteringLaw
from holofermi.terms.scatterers import HighEnergyScattering

# A component's derivative by each block of parameters, of shape (the block's size, energy, k).
type Derivatives = dict[str, Complexes]

MAX_VELOCITY = 30.0  # eV Å: a free electron at 4 1/Å, which no band exceeds
# The widths of priors.
_CURVATURE_SIGMA = 3.0  # Å: a parabola has 1/2k_F, which is 3 for a pocket of 0.17 1/Å
_CUBIC_SIGMA = 0.5  # Å²: a cosine band has a²/6 = 1.2 along the node
# Å. With Eq. 21, halving the cutoff changes the slope of Σ' by about this × λ (k - k_F).
_DRIFT_SIGMA = 2.5
_STRENGTH_SIGMA = 0.4  # of ln(a further band's amplitude / the first band's)
# Of a and b in a coupling's factor exp(a x + b x²). A coupling ∝ k² has a = 2 and b = -1.
_COUPLING_SLOPE_SIGMA, _COUPLING_CURVATURE_SIGMA = 1.5, 0.7


class Component(abc.ABC):
    """One part of [ε(k) + Σ(E, k) - E] / v. Its derivatives need no code of their own."""

    @abc.abstractmethod
    def declare_blocks(self) -> dict[str, Prior]:
        """Return the priors of the parameters that this component introduces."""

    @abc.abstractmethod
    def compute(self, values: Values, grid: EnergyGrid, k: Floats) -> Complexes:
        """Return the component in 1/Å, of shape (energy, k)."""

    @cached_property
    def space(self) -> ParameterSpace:
        return ParameterSpace(self.declare_blocks())

    @property
    def input_keys(self) -> list[str]:
        """The keys of all the blocks on which the component depends."""
        return list(self.space)

    def differentiate(
        self, values: Values, grid: EnergyGrid, k: Floats, space: Mapping[str, Prior]
    ) -> Derivatives:
        """Return forward differences by the inputs that are free in `space`."""
        return compute_differences(
            lambda shifted: self.compute(shifted, grid, k), values, self.input_keys, space
        )


@dataclass(frozen=True, eq=False)
class Dispersion(Component):
    """The bare band ε(k)/v, which starts from the `ridge`. `fixed` holds values by summary key."""

    index: BandIndex
    ridge: Ridge
    fixed: Mapping[str, float]

    @cached_property
    def inverse_velocity_key(self) -> str:
        return self.index.get_band_key("inverse velocity")

    @cached_property
    def keys(self) -> dict[str, str]:
        """The key of each parameter that the user named."""
        return {}

    @property
    def typical_inverse_velocity(self) -> float:
        """Half the observed |dk/dE|, which scales the prior of every amplitude / v."""
        return abs(self.ridge.slope) / 2

    @property
    @abc.abstractmethod
    def k_fermi_keys(self) -> list[str]:
        """The keys of the blocks on which k_F depends."""

    @abc.abstractmethod
    def compute_k_fermi(self, values: Values) -> Floats:
        """Return k_F in 1/Å. The values may have a leading axis of draws."""

    def compute_velocity(self, values: Values) -> Floats:
        """Return |dε/dk| at k_F in eV Å. The values may have a leading axis of draws."""
        return self.compute_energy_unit(values)

    def compute_energy_unit(self, values: Values) -> Floats:
        """Return v, which converts a component to eV. A fitted one is at most `MAX_VELOCITY`."""
        key = self.inverse_velocity_key
        return 1 / np.maximum(values[key], self.space[key].free.item() / MAX_VELOCITY)

    def has_physical_velocity(self, values: Values) -> bool:
        """Return False if Σ' up to the cutoff alone exceeds the band's whole mass enhancement.

        1/v then takes up the excess. A bound on it would bias the exponent instead.
        """
        key = self.inverse_velocity_key
        return bool(values[key] > 1 / MAX_VELOCITY or not self.space[key].free.item())

    def get_start(self) -> Values:
        """Return starting values other than the priors' means."""
        return {}


class PolynomialDispersion(Dispersion):
    """ε/v = ±x (1 + c₂x + c₃x²), with x = |k| - k_F."""

    @cached_property
    def k_fermi_keys(self) -> list[str]:
        return [self.index.get_band_key("k_F", "dataset")]

    def declare_blocks(self) -> dict[str, Prior]:
        typical, fixed = self.typical_inverse_velocity, self.fixed
        inverse_velocity = make_gaussian_prior(typical, 2 * typical)
        if "v_bare" in fixed:
            inverse_velocity = make_gaussian_prior(1 / fixed["v_bare"], 0.0)
        k_fermi = (fixed["k_F"], 0) if "k_F" in fixed else (self.ridge.k_fermi, 0.05)
        return {
            self.k_fermi_keys[0]: make_gaussian_prior(*k_fermi),
            self.index.get_band_key("curvature"): make_gaussian_prior(0.0, _CURVATURE_SIGMA),
            self.index.get_band_key("cubic"): make_scalable_prior([_CUBIC_SIGMA], 0.7),
            self.inverse_velocity_key: inverse_velocity,
        }

    def compute_k_fermi(self, values: Values) -> Floats:
        return values[self.k_fermi_keys[0]]

    def compute(self, values: Values, grid: EnergyGrid, k: Floats) -> Complexes:
        x, get_key = k - self.compute_k_fermi(values), self.index.get_band_key
        bend = values[get_key("curvature")] + values[get_key("cubic")] * x
        band = np.sign(self.ridge.slope) * x * (1 + bend * x)
        return band + np.zeros((grid.energy.size, 1), complex)


@dataclass(frozen=True, eq=False)
class KineticEnergy(Component):
    """-E/v."""

    dispersion: Dispersion

    @property
    def input_keys(self) -> list[str]:
        return [self.dispersion.inverse_velocity_key]

    def declare_blocks(self) -> dict[str, Prior]:
        return {}

    def compute(self, values: Values, grid: EnergyGrid, k: Floats) -> Complexes:
        column = -values[self.dispersion.inverse_velocity_key] * grid.energy[:, None]
        return column + np.zeros(k.size, complex)


@dataclass(frozen=True, eq=False)
class Scattering(Component):
    """Σ/v of one `term` of the self-energy, whose blocks have this `label`.

    Holography does not fix the coupling g_k, nor need impurities and phonons scatter equally at
    every k. So the amplitude has the factor exp(a x + b x²), with x = tanh(k/k_F - 1); a is the
    block `slope`. `fixed_slope` holds a at that value, and b at 0.
    """

    label: str
    term: Term
    dispersion: Dispersion
    fixed_slope: float | None = None

    @property
    def index(self) -> BandIndex:
        return self.dispersion.index

    @cached_property
    def is_scaled(self) -> bool:
        """Whether the amplitude is fitted as amplitude / v."""
        return self.term.amplitude is not None and self.term.blocks[self.term.amplitude].is_default

    @cached_property
    def keys(self) -> dict[str, str]:
        """The key of each of the term's parameters. Each side of Γ has its own amplitudes."""
        index, keys = self.index, {}
        for name, block in self.term.blocks.items():
            is_local = self.is_scaled and name == self.term.amplitude
            get_key = index.get_side_key if is_local else index.get_key
            keys[name] = get_key(f"{self.label}.{name}", block.scope)
        return keys

    @cached_property
    def slope_keys(self) -> list[str]:
        if self.term.amplitude is None or isinstance(self.term, HighEnergyScattering):
            return []
        return [self.index.get_side_key(f"{self.label}.{name}") for name in ("slope", "bend")]

    @cached_property
    def strength_key(self) -> str:
        return self.index.get_band_key(f"{self.label}.strength")

    @cached_property
    def temperature_key(self) -> str:
        return self.index.get_key("temperature", "dataset")

    @property
    def input_keys(self) -> list[str]:
        velocity = [] if self.is_scaled else [self.dispersion.inverse_velocity_key]
        return [*self.space, self.temperature_key, *self.dispersion.k_fermi_keys, *velocity]

    def declare_blocks(self) -> dict[str, Prior]:
        blocks = {self.keys[name]: block.prior for name, block in self.term.blocks.items()}
        if self.is_scaled and self.term.amplitude:
            if self.index.band:  # the strongest band declares the amplitude
                blocks[self.strength_key] = make_gaussian_prior(0.0, _STRENGTH_SIGMA)
            key, scale = self.keys[self.term.amplitude], self.dispersion.typical_inverse_velocity
            prior = blocks[key]
            blocks[key] = replace(
                prior, mean=scale * prior.mean, base_widths=scale * prior.base_widths
            )
        is_free = self.fixed_slope is None
        priors = (
            make_gaussian_prior(self.fixed_slope or 0.0, _COUPLING_SLOPE_SIGMA * is_free),
            make_gaussian_prior(0.0, _COUPLING_CURVATURE_SIGMA * is_free),
        )
        return blocks | dict(zip(self.slope_keys, priors, strict=False))

    def get_term_values(self, values: Values) -> Values:
        """Return the arguments of `Term.compute`, with a scaled amplitude as it is fitted."""
        state = {
            "temperature": values[self.temperature_key],
            "k_F": self.dispersion.compute_k_fermi(values),
        }
        return {name: values[key] for name, key in self.keys.items()} | state

    def compute_scale(self, values: Values) -> Floats:
        """Return the factor from `Term.compute` to this component at k_F."""
        if not self.is_scaled:
            return values[self.dispersion.inverse_velocity_key]
        return np.exp(values[self.strength_key]) if self.index.band else np.ones(())

    def compute_physical_values(self, values: Values) -> Values:
        """Return the term's parameters in their own units. `values` may have an axis of draws."""
        physical = self.get_term_values(values)
        if self.is_scaled and (name := self.term.amplitude):
            factor = self.compute_scale(values) * self.dispersion.compute_energy_unit(values)
            physical[name] = (factor * np.transpose(physical[name])).T
        return physical

    def compute(self, values: Values, grid: EnergyGrid, k: Floats) -> Complexes:
        table = self.term.compute(self.get_term_values(values), grid, self._get_term_k(values, k))
        return self._apply_factors(table, values, k) + self._compute_offset(values, grid, k)

    def differentiate(
        self, values: Values, grid: EnergyGrid, k: Floats, space: Mapping[str, Prior]
    ) -> Derivatives:
        """Return the derivatives. The term is computed again only for the keys that it reads."""
        arguments = self.get_term_values(values), grid, self._get_term_k(values, k)
        table = self.term.compute(*arguments)
        exact = {
            self.keys[name]: self._apply_factors(slope, values, k)
            for name, slope in self.term.differentiate(*arguments).items()
        }
        term_keys = [*self.keys.values(), self.temperature_key, *self.dispersion.k_fermi_keys]

        def compute_shifted(shifted: Values) -> Complexes:
            if any(shifted[key] is not values[key] for key in term_keys):
                return self.compute(shifted, grid, k)
            return self._apply_factors(table, shifted, k) + self._compute_offset(shifted, grid, k)

        keys = [key for key in self.input_keys if key not in exact]
        return exact | compute_differences(compute_shifted, values, keys, space)

    def _get_term_k(self, values: Values, k: Floats) -> Floats:
        """Return the momenta at which `_apply_factors` needs the term."""
        return k

    def _apply_factors(self, table: Complexes, values: Values, k: Floats) -> Complexes:
        """Return the part that is linear in the term's `table`, of shape (..., energy, k)."""
        return table * self._compute_coupling(values, k / self.dispersion.compute_k_fermi(values))

    def _compute_offset(self, values: Values, grid: EnergyGrid, k: Floats) -> Floats | float:
        """Return the part of the component that does not depend on the term's table."""
        return 0.0

    def _compute_coupling(self, values: Values, relative_k: Floats) -> Floats:
        slope, bend = [values[key] for key in self.slope_keys] or (0.0, 0.0)
        x = np.tanh(relative_k - 1)
        exponent: Floats = x * (slope + bend * x)
        return self.compute_scale(values) * np.exp(exponent)


@dataclass(frozen=True, eq=False)
class InelasticScattering(Scattering):
    """A term whose Σ' may have another slope in k than its Σ''.

    Causality ties the two, but a test of the exponent should not rest on that tie alone.
    """

    has_real_slope: bool = True

    @cached_property
    def real_slope_key(self) -> str:
        return self.index.get_side_key(f"{self.label}.real slope")

    def declare_blocks(self) -> dict[str, Prior]:
        prior = make_scalable_prior([0.3 * (self.has_real_slope and self.fixed_slope is None)])
        return super().declare_blocks() | {self.real_slope_key: prior}

    def _apply_factors(self, table: Complexes, values: Values, k: Floats) -> Complexes:
        table = super()._apply_factors(table, values, k)
        x = np.tanh(k / self.dispersion.compute_k_fermi(values) - 1)
        table.real *= np.exp(values[self.real_slope_key] * x)
        return table


@dataclass(frozen=True, eq=False)
class ElectronScattering(InelasticScattering):
    """A `ScatteringLaw`, with the freedom that its unseen continuation leaves to Σ'.

    The part of Σ' that comes from the exponent's dependence on k depends on the cutoff, so its size
    is fitted. Every law may also add -drift × λ E (k - k_F) to Σ'. Unless `is_causal`, the overall
    size of Σ' is fitted too. With `has_own_exponent`, each cut of a series has its own α or ν.
    """

    term: ScatteringLaw
    is_causal: bool = True
    has_own_exponent: bool = False

    @cached_property
    def keys(self) -> dict[str, str]:
        name = self.term.exponent_block
        own_key = {name: self.index.get_key(f"{self.label}.{name}", "dataset")}
        return super().keys | (own_key if self.has_own_exponent else {})

    @property
    def exponent_key(self) -> str:
        return self.keys[self.term.exponent_block]

    def compute_exponent(self, values: Values) -> Floats:
        """Return α or ν at k_F. The values may have a leading axis of draws."""
        return self.term.compute_exponent({self.term.exponent_block: values[self.exponent_key]})

    @cached_property
    def real_part_keys(self) -> list[str]:
        names = ("running real part", "drift", "real part")
        return [self.index.get_key(f"{self.label}.{name}", "group") for name in names]

    def declare_blocks(self) -> dict[str, Prior]:
        priors = (
            make_gaussian_prior(0.5, 0.5 * self.term.has_running_exponent),
            make_gaussian_prior(0.0, _DRIFT_SIGMA),
            make_gaussian_prior(1.0, 0.0 if self.is_causal else 1.0),
        )
        return super().declare_blocks() | dict(zip(self.real_part_keys, priors, strict=True))

    def _get_term_k(self, values: Values, k: Floats) -> Floats:
        return np.append(k, self.dispersion.compute_k_fermi(values))

    def _apply_factors(self, table: Complexes, values: Values, k: Floats) -> Complexes:
        running, _, size = (values[key] for key in self.real_part_keys)
        real_at_k_fermi = table.real[..., -1:]
        table = table[..., :-1] if self.term.has_running_exponent else table
        real = real_at_k_fermi + running * (table.real - real_at_k_fermi)
        return super()._apply_factors(size * real + 1j * table.imag, values, k)

    def _compute_offset(self, values: Values, grid: EnergyGrid, k: Floats) -> Floats:
        coupling = self.compute_scale(values) * values[self.keys["coupling"]]
        slope = values[self.real_part_keys[1]] * coupling
        return grid.energy[:, None] * (slope * (self.dispersion.compute_k_fermi(values) - k))
