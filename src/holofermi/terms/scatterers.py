"""Scattering by impurities and by bosons, which does not depend on k."""

import abc
import functools
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from scipy.special import psi

from holofermi.errors import InputError
from holofermi.inference.prior import Prior, make_gaussian_prior, make_scalable_prior
from holofermi.inference.space import Values
from holofermi.io.options import Number
from holofermi.io.tables import Floats
from holofermi.spectra.units import BOLTZMANN
from holofermi.terms.base import Argument, Block, Term, declare_block
from holofermi.terms.grid import Complexes, EnergyGrid

MAX_OXIDE_PHONON = 0.1  # eV: only the lightest atoms vibrate faster
MAX_MODE_SPACING = 0.01  # eV, which is also the spacing above `MAX_OXIDE_PHONON`
_SOFT_PHONON_SCALE = 0.015  # eV: α²F vanishes toward zero, and its prior narrows below this energy
_PHONON_BAND_WIDTH = 0.018  # eV: the range of energy over which the width of α²F's prior can vary
# Each mode of α²F represents a bin. Its step in Σ'' is smoothed by an extra k_B T of this fraction
# of the mode spacing, so that a broad band of phonons shows no ripple.
_MODE_SMOOTHING = 0.15


def _compute_mode_kernel(
    energy: Floats, modes: Floats, temperature: float, smoothing: Floats | float = 0.0
) -> Complexes:
    """Return Σ of shape (energy, modes) for ∫α²F dΩ = 1 in each mode.

    Σ = ψ(½ + i(Ω - E)/2πT) - ψ(½ - i(Ω + E)/2πT) - 2πi [n(Ω) + ½], with `smoothing` in eV added
    to k_B T in quadrature in the two digamma functions.
    """
    k_B_T = BOLTZMANN * temperature
    scale = 2 * np.pi * np.hypot(k_B_T, smoothing)
    emission = psi(0.5 + 1j * (modes - energy[:, None]) / scale)
    absorption = psi(0.5 - 1j * (modes + energy[:, None]) / scale)
    return emission - absorption - 1j * np.pi / np.tanh(modes / (2 * k_B_T))


@dataclass(frozen=True)
class Impurity(Term):
    """Elastic scattering: Σ'' = G₀.

    Args:
        width: G₀ in eV, a half width. By default each dataset has its own.

    Example:
        >>> print(terms.Impurity(0.01).evaluate(-0.1, k=0.4, temperature=10).imag)
        -0.01
    """

    width: Argument = None
    label, amplitude = "impurity", "width"
    summary_keys: ClassVar = {"G0": "width"}

    def declare_blocks(self) -> dict[str, Block]:
        default = Block(make_gaussian_prior(0.03, 0.5, lower=0.0), "dataset")
        return {"width": declare_block("width", self.width, default)}

    def compute(self, values: Values, grid: EnergyGrid, k: Floats) -> Complexes:
        return np.full((grid.energy.size, 1), -1j * values["width"])


class BosonTerm(Term):
    """Scattering by modes of the energies Ω: Σ'' = π Σ w [2n(Ω) + f(Ω + E) + f(Ω - E)]."""

    @abc.abstractmethod
    def compute_mass_enhancement(self, values: Values) -> Floats:
        """Return λ = 2 ∫ α²F dΩ / Ω. The values may have a leading axis of draws."""


@dataclass(frozen=True)
class Einstein(BosonTerm):
    """One bosonic mode, with α²F = ½ λ Ω δ(ω - Ω).

    Args:
        energy: Ω in eV. A fit starts from 60 meV unless a `Parameter` gives another value.
        coupling: The mass enhancement λ.

    Example:
        >>> sigma = terms.Einstein(0.07, 0.5).evaluate(-0.2, k=0.4, temperature=10)
        >>> print(round(sigma.imag, 5))  # -π λ Ω / 2
        -0.05498
    """

    energy: Argument = None
    coupling: Argument = None
    label, amplitude = "einstein", "coupling"
    summary_keys: ClassVar = {"lambda_phonon": "coupling"}

    def declare_blocks(self) -> dict[str, Block]:
        limits = (1e-3, 5.0)
        energy = Block(make_gaussian_prior(0.06, 0.1, *limits))
        coupling = Block(make_gaussian_prior(0.3, 2.0, lower=0.0))
        return {
            "energy": declare_block("energy", self.energy, energy, limits),
            "coupling": declare_block("coupling", self.coupling, coupling),
        }

    def compute(self, values: Values, grid: EnergyGrid, k: Floats) -> Complexes:
        kernel = _compute_mode_kernel(grid.energy, values["energy"], values["temperature"])
        return values["coupling"] * values["energy"] / 2 * kernel

    def compute_mass_enhancement(self, values: Values) -> Floats:
        return values["coupling"]


@dataclass(frozen=True)
class Eliashberg(BosonTerm):
    """A free, non-negative Eliashberg function α²F, as the `weights` ∫α²F dΩ of a set of modes.

    Args:
        coupling: The mass enhancement λ = 2 ∫ α²F dΩ / Ω, to fix it or to give it a prior.
        max_energy: The highest mode, in eV. By default it is 0.1, or 0.23 if the data need that.
        spacing: Between the modes up to 0.1 eV, in eV. By default it follows the resolution.

    Example:
        >>> self_energy = terms.Impurity() + terms.Eliashberg(max_energy=0.2)
    """

    coupling: Argument = None
    max_energy: float | None = field(default=None, kw_only=True)
    spacing: float | None = field(default=None, kw_only=True)
    label = "eliashberg"
    summary_keys: ClassVar = {"lambda_phonon": "coupling"}

    @property
    def amplitude(self) -> str:  # type: ignore[override]
        return "weights" if self.coupling is None else "coupling"

    @functools.cached_property
    def modes(self) -> Floats:
        """The modes' energies in eV."""
        spacing = MAX_MODE_SPACING / 2 if self.spacing is None else self.spacing
        spacing = Number("", 1e-3, 0.05, "eV").validate("spacing", spacing)
        top = MAX_OXIDE_PHONON if self.max_energy is None else self.max_energy
        top = Number("", 0, 1, "eV", open=True).validate("max_energy", top)
        soft = np.linspace(0, MAX_OXIDE_PHONON, round(MAX_OXIDE_PHONON / spacing) + 1)[1:]
        modes = np.r_[soft, np.arange(MAX_OXIDE_PHONON, 1, MAX_MODE_SPACING)[1:]]
        return modes[: max(np.sum(modes < top + 1e-9), 3)]

    def declare_blocks(self) -> dict[str, Block]:
        modes = self.modes
        # An α²F of 0.2 from 0 to 80 meV gives λ of about 1.
        widths = 0.4 * np.tanh(modes / _SOFT_PHONON_SCALE) ** 2 * np.gradient(modes)
        # Hyperparameters scale the prior's width overall and in each range of energy, so that it
        # shrinks where there are no phonons (automatic relevance determination).
        centres = np.arange(modes[0], modes[-1] + _PHONON_BAND_WIDTH / 2, _PHONON_BAND_WIDTH)
        bumps = np.exp(-(((modes[:, None] - centres) / _PHONON_BAND_WIDTH) ** 2))
        design = np.column_stack([np.ones_like(modes), 1.5 * bumps])
        prior = Prior(0 * widths, widths, design, np.full(design.shape[1], 3.0), lower=0.0)
        if self.coupling is None:
            return {"weights": Block(prior)}
        # The weights then give the shape alone, and must not all start at zero.
        shape = Block(replace(prior, mean=widths / 10))
        return {"weights": shape, "coupling": declare_block("coupling", self.coupling, shape)}

    def compute_weights(self, values: Values) -> Floats:
        """Return ∫α²F dΩ of each mode. The values may have a leading axis of draws."""
        weights = values["weights"]
        if self.coupling is None:
            return weights
        return weights * (values["coupling"] / (weights @ (2 / self.modes)))[..., None]

    def compute_mass_enhancement(self, values: Values) -> Floats:
        if self.coupling is None:
            return values["weights"] @ (2 / self.modes)
        return values["coupling"]

    def compute(self, values: Values, grid: EnergyGrid, k: Floats) -> Complexes:
        kernel, by_temperature = _linearise_kernel(grid, tuple(self.modes))
        weights = self.compute_weights(values)[:, None]
        warming = values["temperature"] - grid.temperature
        return kernel @ weights + warming * (by_temperature @ weights)

    def differentiate(self, values: Values, grid: EnergyGrid, k: Floats) -> dict[str, Complexes]:
        if self.coupling is not None:
            return {}
        kernel, by_temperature = _linearise_kernel(grid, tuple(self.modes))
        warming = values["temperature"] - grid.temperature
        return {"weights": (kernel + warming * by_temperature).T[..., None]}

    def get_fixed_values(self) -> Values:
        raise InputError(
            "Eliashberg is a free function, so it can only be fitted. To evaluate a known α²F, "
            "add up Einstein terms."
        )


@functools.lru_cache(maxsize=256)
def _linearise_kernel(grid: EnergyGrid, modes: tuple[float, ...]) -> tuple[Complexes, Complexes]:
    """Return the modes' kernel at the grid's temperature, and its derivative by the temperature."""
    step, smoothing = 0.01 * grid.temperature, _MODE_SMOOTHING * np.gradient(modes)
    kernel, warmer = (
        _compute_mode_kernel(grid.energy, np.array(modes), grid.temperature + change, smoothing)
        for change in (0, step)
    )
    return kernel, (warmer - kernel) / step


@dataclass(frozen=True)
class HighEnergyScattering(Term):
    """A smooth change of Σ'', of either sign, above the energy `onset` in eV.

    Data down to `onset` see it mainly through the curvature of Σ'. Its mass enhancement follows by
    causality, and corrects the bare velocity.
    """

    onset: float
    label, amplitude = "high_energy", "steps"

    @property
    def modes(self) -> Floats:
        """The energies of the steps in Σ'', in eV."""
        return self.onset * np.array([1.1, 1.45])

    def declare_blocks(self) -> dict[str, Block]:
        # A mode at 0.4 eV with λ = 0.3 makes a step of 0.19 eV.
        return {"steps": Block(make_scalable_prior([0.01, 0.1], 0.7))}

    def compute(self, values: Values, grid: EnergyGrid, k: Floats) -> Complexes:
        return _compute_step_kernel(grid, tuple(self.modes)) @ values["steps"][:, None]


@dataclass(frozen=True)
class Waterfall(HighEnergyScattering):
    """A rise of Σ'' that begins inside the window, between half of `onset` and `onset`."""

    label = "waterfall"

    @property
    def modes(self) -> Floats:
        return self.onset * np.geomspace(1.1, 0.55, 10)

    def declare_blocks(self) -> dict[str, Block]:
        # Each step's prior has its own width, which shrinks where Σ'' does not rise.
        count = self.modes.size
        widths, design = np.full(count, 0.01), np.column_stack([np.ones(count), np.eye(count)])
        return {
            "steps": Block(Prior(0 * widths, widths, design, np.full(count + 1, 3.0), lower=0.0))
        }


@functools.lru_cache(maxsize=256)
def _compute_step_kernel(grid: EnergyGrid, modes: tuple[float, ...]) -> Complexes:
    """Return Σ (energy, modes) for a unit step in Σ'' at each of the `modes`.

    By the convention of the cutoff, a step beyond it adds no term that is linear in E.
    """
    energies, probe = np.array(modes), 1e-3 * modes[0]
    kernel = _compute_mode_kernel(np.append(grid.energy, probe), energies, 1.0, 0.04 * energies)
    linear = np.outer(grid.energy / probe, kernel[-1].real * (energies > grid.cutoff))
    return (kernel[:-1] - linear - 1j * kernel[-1].imag) / np.pi
