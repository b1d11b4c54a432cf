"""The physical quantities of one band in eV, at many values of a fit's parameters at once.

Every array has those values along its first axis.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from holofermi.arpes.model.components import Component, Scattering
from holofermi.arpes.model.image import Image
from holofermi.arpes.model.line import Line
from holofermi.arpes.model.specification import SLOPE_KEYS
from holofermi.inference.space import Values
from holofermi.io.tables import Floats
from holofermi.terms.grid import VELOCITY_DEPTH, Complexes, EnergyGrid
from holofermi.terms.scatterers import BosonTerm, Einstein, Eliashberg, Impurity

_SEARCH_POINT_COUNT = 400  # in k, among which the band's peak is first bracketed


@dataclass(frozen=True, eq=False)
class BandQuantities:
    """One `line` of an `image`, at the parameters `draws`, with its curves on `grid` and `modes`.

    If `is_linear`, the curves are expanded to first order about the fit's `values`, as Laplace
    draws require. `scale_errors` are standard normal numbers if the cutoff is only the end of the
    window, and otherwise zeros.
    """

    image: Image
    line: Line
    values: Values
    draws: Values
    grid: EnergyGrid
    modes: Floats
    is_linear: bool
    scale_errors: Floats

    @cached_property
    def numbers(self) -> dict[str, Floats]:
        """By summary key. Those of a term that the model lacks are absent."""
        dispersion, draws = self.line.dispersion, self.draws
        velocity = dispersion.compute_velocity(self._scaled_draws)
        row = np.abs(self.grid.energy + VELOCITY_DEPTH).argmin()
        detuning = self._energy_unit * sum(part[:, row].real for part in self._on_peak.values())
        numbers = {
            "k_F": dispersion.compute_k_fermi(draws),
            "v_F": VELOCITY_DEPTH * velocity / np.abs(detuning),
            "v_bare": velocity,
            "lambda_phonon": 0 * velocity,
        }
        for scattering, physical in self._physical_values.items():
            term = scattering.term
            if isinstance(term, BosonTerm):
                numbers["lambda_phonon"] += term.compute_mass_enhancement(physical)
            elif isinstance(term, Impurity):
                numbers["G0"] = numbers.get("G0", 0) + physical["width"]
            elif scattering is self.line.electrons:
                numbers["lambda"] = physical["coupling"]
            if scattering.label in SLOPE_KEYS:
                numbers.setdefault(SLOPE_KEYS[scattering.label], draws[scattering.slope_keys[0]])
        return numbers

    @cached_property
    def parameters(self) -> dict[str, Floats]:
        """The scalar parameters of the terms and of a user's bare band, as "label.name"."""
        parameters = {
            f"{scattering.label}.{name}": physical[name]
            for scattering, physical in self._physical_values.items()
            for name, block in scattering.term.blocks.items()
            if block.prior.scalar
        }
        band_keys = self.line.dispersion.keys
        return parameters | {f"band.{name}": self.draws[key] for name, key in band_keys.items()}

    @cached_property
    def curves(self) -> dict[str, Floats]:
        """α²F at the `modes`, and the rest along the band's peak at the grid's energies."""
        zero = np.zeros((self._energy_unit.size, self.grid.energy.size), complex)
        phonons = electrons = total = zero
        for scattering in self.line.scatterings:
            sigma = self._energy_unit[:, None] * self._on_peak[scattering]
            total = total + sigma
            if isinstance(scattering.term, BosonTerm):
                phonons = phonons + sigma
            elif not isinstance(scattering.term, Impurity):
                electrons = electrons + sigma
        return {
            "real": total.real,
            "imag": -total.imag,
            "imag_phonon": -phonons.imag,
            "imag_electronic": -electrons.imag,
            "a2F": self._compute_mode_weights() / np.gradient(self.modes),
        }

    @cached_property
    def k_peak(self) -> Floats:
        return self._find_crossings(self.line.dynamic_components)

    @property
    def k_bare(self) -> Floats:
        """NaN beyond the bottom of the bare band."""
        return self._find_crossings(self.line.dynamic_components[:1], beyond=np.nan)

    @cached_property
    def _scaled_draws(self) -> Values:
        """The draws, with the error that the unseen Σ'' below the window puts on 1/v.

        A constant Σ'' beyond a cutoff W adds 2Σ''/πW to the mass enhancement. Where W is only the
        end of the window, that whole term is uncertain.
        """
        key, electrons = self.line.dispersion.inverse_velocity_key, self.line.electrons
        if electrons is None or not self.image.space[key].free.all():
            return self.draws
        width = -electrons.compute(self.values, self.grid, self.k_peak[:1])[0, 0].imag
        shift = 2 * width / (np.pi * self.grid.cutoff) * self.scale_errors
        return self.draws | {key: self.draws[key] + shift}

    @cached_property
    def _energy_unit(self) -> Floats:
        return self.line.dispersion.compute_energy_unit(self._scaled_draws)

    @cached_property
    def _physical_values(self) -> dict[Scattering, Values]:
        return {s: s.compute_physical_values(self._scaled_draws) for s in self.line.scatterings}

    @cached_property
    def _on_peak(self) -> dict[Component, Complexes]:
        """Each dynamic component along the band's peak: (draws, energy)."""
        grid, k, count = self.grid, self.image.panel.k_nodes, self._energy_unit.size
        weights = self.image.panel.build_interpolation(self.k_peak)

        def evaluate_on_peak(component: Component, values: Values) -> Complexes:
            return np.sum(component.compute(values, grid, k) * weights, axis=-1)

        def evaluate_draws(component: Component) -> Complexes:
            if not self.is_linear or count == 1:
                rows = (
                    {key: self.draws[key][n] for key in component.input_keys} for n in range(count)
                )
                return np.array([evaluate_on_peak(component, row) for row in rows])
            total = np.tile(evaluate_on_peak(component, self.values), (count, 1))
            for key, slope in component.differentiate(
                self.values, grid, k, self.image.space
            ).items():
                shifts = np.reshape(self.draws[key] - self.values[key], (count, -1))
                total += shifts @ np.sum(slope * weights, axis=-1)
            return total

        return {component: evaluate_draws(component) for component in self.line.dynamic_components}

    def _compute_mode_weights(self) -> Floats:
        """Return ∫α²F dΩ of each of the `modes`. An Einstein mode is shared by its two nearest."""
        weights, count = np.zeros((self._energy_unit.size, self.modes.size)), self.modes.size
        for scattering, physical in self._physical_values.items():
            if isinstance(term := scattering.term, Eliashberg):
                energies, strengths = term.modes[None], term.compute_weights(physical)
            elif isinstance(term, Einstein):
                energies = physical["energy"][:, None]
                strengths = physical["coupling"][:, None] * energies / 2
            else:
                continue
            position = np.interp(energies, self.modes, np.arange(count), right=2 * count)
            hats = np.maximum(1 - np.abs(position[..., None] - np.arange(count)), 0)
            weights += (strengths[:, None] @ hats)[:, 0]
        return weights

    def _find_crossings(
        self, components: tuple[Component, ...], beyond: float | None = None
    ) -> Floats:
        """Return at each energy the k on the band's own branch at which Re 1/G vanishes."""
        values, dispersion, panel = self.values, self.line.dispersion, self.image.panel
        table = sum(
            c.compute(values, self.grid, panel.k_nodes).real for c in (dispersion, *components)
        )
        k = np.linspace(panel.k_nodes[0], panel.k_nodes[-1], _SEARCH_POINT_COUNT)
        detunings = np.sign(dispersion.ridge.slope) * table @ panel.build_interpolation(k).T
        # The branch is the range around k_F along which the detuning keeps rising.
        start = int(np.clip(np.searchsorted(k, dispersion.compute_k_fermi(values)), 1, k.size - 2))
        index, is_turn = np.arange(k.size - 1), np.diff(detunings) <= 0
        low = np.where(is_turn[:, :start], index[:start], -1).max(axis=1) + 1
        high = np.where(is_turn[:, start:], index[start:], k.size - 1).min(axis=1) + 1
        return np.array(
            [
                np.interp(0.0, detuning[first:end], k[first:end], beyond, beyond)
                for detuning, first, end in zip(detunings, low, high, strict=True)
            ]
        )
