"""From measured spectra to bins: the window, the normal-state temperatures and the noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from holofermi.errors import InputError
from holofermi.io.tables import Floats
from holofermi.optics.conductivity import VACUUM_PERMITTIVITY, KuboKernel
from holofermi.optics.phonons import PhononLine, compute_line_shapes, find_phonon_lines
from holofermi.optics.reading import Resistivity, Spectrum, read_resistivity
from holofermi.optics.settings import OpticsSettings
from holofermi.optics.superconductivity import find_transition
from holofermi.terms.grid import Complexes, EnergyGrid

type EnergyWindow = tuple[float, float]

_BIN_COUNT = 30
_MIN_POINT_COUNT = 6  # of a spectrum within the window
_MAX_DEFAULT_ENERGY = 0.4  # eV: transitions between bands set in above it in the oxides
_DEFAULT_WINDOW_RATIO = 8.0
# The errors span these other windows, as factors on the two ends of the chosen one.
_WINDOW_FACTORS = ((0.4, 1.0), (1.6, 1.0), (1.0, 0.7))
_MIN_NOISE = 1e-3  # of ln ε: the accuracy of the binning and of the phonons' line shapes


@dataclass(frozen=True, eq=False)
class Probe:
    """The quadrature at one temperature, and the grid on which it takes the self-energy."""

    kernel: KuboKernel
    grid: EnergyGrid

    @classmethod
    def from_settings(cls, energy: Floats, temperature: float, settings: OpticsSettings) -> Probe:
        # The automatic laws are smooth, but a user's terms may have sharp modes.
        kernel = KuboKernel(energy, temperature, 3 if settings.self_energy else 1)
        return cls(kernel, EnergyGrid(kernel.nodes, temperature, settings.cutoff))


@dataclass(frozen=True, eq=False)
class Bins:
    """The spectra in logarithmic bins of one `window`, with one row for each bin that has data.

    Attributes:
        temperature_index: Into `Measurement.temperatures`, and rising.
        conductivity: In S/cm, with the phonon lines. It is real if σ₂ was not measured.
        line_shapes: σ of each phonon line at S = 1, of shape (rows, lines).
        noise: The standard deviation of the logarithm of `to_observable`, from the scatter.
    """

    window: EnergyWindow
    temperature_index: np.ndarray
    energy: Floats
    conductivity: Complexes
    line_shapes: Complexes
    noise: Floats
    probes: dict[int, Probe]

    @property
    def is_complex(self) -> bool:
        return np.iscomplexobj(self.conductivity)

    def to_observable(self, sigma: Complexes) -> np.ndarray:
        """Return what is fitted: σ₁, or else -iε₀ωε, which has no zero at the plasma edge."""
        return sigma - 1j * VACUUM_PERMITTIVITY * self.energy if self.is_complex else sigma.real


@dataclass(frozen=True, eq=False)
class Measurement:
    """The spectra that are fitted, and what is known about them before any fit."""

    settings: OpticsSettings
    spectra: list[Spectrum]
    window: EnergyWindow
    is_complex: bool
    resistivity: Resistivity | None
    all_temperatures: list[float]
    superconducting_temperatures: list[float]
    notes: list[str]

    @cached_property
    def temperatures(self) -> Floats:
        return np.array([spectrum.temperature for spectrum in self.spectra])

    @cached_property
    def measured_resistivity(self) -> dict[float, float]:
        """ρ at those of the fitted temperatures that its table covers."""
        if (table := self.resistivity) is None:
            return {}
        low, high = 0.98 * table.temperature[0], 1.02 * table.temperature[-1]
        values = np.interp(self.temperatures, *table).tolist()
        pairs = zip(self.temperatures.tolist(), values, strict=True)
        return {kelvin: rho for kelvin, rho in pairs if low <= kelvin <= high and rho > 0}

    @cached_property
    def lines(self) -> list[PhononLine]:
        low = min(window[0] for window in (self.window, *self.other_windows))
        return find_phonon_lines(self.spectra, (low / 1.5, 1.2 * self.window[1]), self.is_complex)

    @cached_property
    def other_windows(self) -> list[EnergyWindow]:
        """Those of the alternative windows that the data cover, and that hold other points."""

        def count_points(window: EnergyWindow) -> list[int]:
            return [int(_select_window(s.energy, window).sum()) for s in self.spectra]

        (low, high), min_energy = self.window, min(s.energy[0] for s in self.spectra)
        windows = [(max(a * low, min_energy), b * high) for a, b in _WINDOW_FACTORS]
        return [
            window
            for window in windows
            if max(count_points(window)) >= _MIN_POINT_COUNT
            and count_points(window) != count_points(self.window)
        ]

    def build_bins(self, window: EnergyWindow) -> Bins:
        edges, columns, probes = np.geomspace(*window, _BIN_COUNT + 1), [], {}
        for index, spectrum in enumerate(self.spectra):
            if (column := self._bin_spectrum(spectrum, edges))[0].size:
                columns.append((np.full(column[0].size, index), *column))
                probes[index] = Probe.from_settings(column[0], spectrum.temperature, self.settings)
        indices, energy, sigma, shapes, variance = map(np.concatenate, zip(*columns, strict=True))
        # A bin's own variance is uncertain, so it is pooled with that of its neighbours.
        is_near = abs(np.log(energy / energy[:, None])) < 2.5 * np.log(edges[1] / edges[0])
        pooled = np.array([np.median(variance[row]) for row in is_near])
        noise = np.sqrt(pooled + variance / 2 + _MIN_NOISE**2)
        return Bins(window, indices, energy, sigma, shapes, noise, probes)

    def _bin_spectrum(self, spectrum: Spectrum, edges: Floats) -> tuple[np.ndarray, ...]:
        """Return each bin's energy, σ, line shapes and relative variance."""
        energy = spectrum.energy
        take_part: Any = np.asarray if self.is_complex else np.real
        sigma: np.ndarray = take_part(spectrum.conductivity)
        centres, widths, strengths = np.reshape(self.lines, (-1, 3)).T
        shapes: np.ndarray = take_part(compute_line_shapes(energy, centres, widths))
        # ωσ is nearly linear in ω at all energies, so its mean belongs to the bin's mean energy.
        smooth = energy * (sigma - shapes @ strengths)
        fraction = np.diff(energy)[:-1] / (energy[2:] - energy[:-2])
        scatter = smooth[1:-1] - (1 - fraction) * smooth[:-2] - fraction * smooth[2:]
        variances = np.pad(abs(scatter) ** 2, 1, mode="edge") / (1.5 * (1 + self.is_complex))

        is_inside = _select_window(energy, (edges[0], edges[-1]))
        index = np.where(is_inside, np.searchsorted(edges[1:-1], energy), -1)
        members = index == np.unique(index[is_inside])[:, None]
        counts = members.sum(axis=1)
        mean_energy = members @ energy / counts
        averaging = members * energy / (counts * mean_energy)[:, None]
        mean = averaging @ sigma
        size = abs(mean - 1j * VACUUM_PERMITTIVITY * mean_energy * self.is_complex)
        variance = members @ variances / (counts * mean_energy * size) ** 2
        is_valid = self.is_complex | (mean.real > 0)
        return tuple(x[is_valid] for x in (mean_energy, mean, averaging @ shapes, variance))


def _select_window(values: Floats, window: tuple[float, float]) -> np.ndarray:
    return (values >= window[0] * (1 - 1e-6)) & (values <= window[1] * (1 + 1e-6))


def _format_temperatures(temperatures: Sequence[float]) -> str:
    return ", ".join(f"{temperature:g}" for temperature in temperatures) + " K"


def _choose_window(spectra: Sequence[Spectrum], requested: EnergyWindow | None) -> EnergyWindow:
    bottom, top = min(s.energy[0] for s in spectra), max(s.energy[-1] for s in spectra)
    high = min(top, requested[1] if requested else _MAX_DEFAULT_ENERGY)
    low = max(bottom, requested[0] if requested else high / _DEFAULT_WINDOW_RATIO)
    if not any(_select_window(s.energy, (low, high)).sum() >= _MIN_POINT_COUNT for s in spectra):
        start, stop = requested or (0, _MAX_DEFAULT_ENERGY)
        raise InputError(
            f"The data span {bottom:g} to {top:g} eV, and no spectrum has {_MIN_POINT_COUNT} "
            f"points from {start:g} to {stop:g} eV. Check the energy's unit, or give another "
            "`energy_range` in eV."
        )
    return float(low), float(high)


def prepare_measurement(
    spectra: list[Spectrum], settings: OpticsSettings, notes: Sequence[str] = ()
) -> Measurement:
    """Choose the window and the temperatures to fit, with a note on each that is left out."""
    notes, all_temperatures = list(notes), [spectrum.temperature for spectrum in spectra]
    table = None if settings.resistivity is None else read_resistivity(settings.resistivity)
    window = _choose_window(spectra, settings.energy_range)
    is_dense = [_select_window(s.energy, window).sum() >= _MIN_POINT_COUNT for s in spectra]
    if not all(is_dense):
        sparse = _format_temperatures(
            np.compress(np.logical_not(is_dense), all_temperatures).tolist()
        )
        notes.append(f"{sparse}: too few points lie in the window, so they were left out.")
    spectra = [spectrum for spectrum, is_used in zip(spectra, is_dense, strict=True) if is_used]
    is_complex = all(np.isfinite(s.conductivity.imag).mean() > 0.5 for s in spectra)
    if is_complex:
        finite = [np.isfinite(spectrum.conductivity) for spectrum in spectra]
        pairs = zip(spectra, finite, strict=True)
        spectra = [Spectrum(s.temperature, s.energy[f], s.conductivity[f]) for s, f in pairs]
        _require_metallic_sign(spectra[0], window)
    else:
        notes.append(
            "Without σ₂ or ε₁ at every temperature, σ₁ alone was fitted. It cannot show "
            "superconductivity, so `temperature_range` or `resistivity` must exclude that."
        )

    transition, evidence = find_transition(spectra, table)
    superconducting = [s.temperature for s in spectra if s.temperature <= transition]
    finding = f"At {_format_temperatures(superconducting)} {evidence}, as in a superconductor."
    if limits := settings.temperature_range:
        spectra = [s for s in spectra if limits[0] <= s.temperature <= limits[1]]
        if not spectra:
            raise InputError(
                f"`temperature_range` holds none of {_format_temperatures(all_temperatures)}."
            )
        if spectra[0].temperature <= transition:
            notes.append(
                f"{finding} Those within `temperature_range` were fitted, which is valid only "
                "if they lie above T_c."
            )
    elif superconducting:
        if not (spectra := spectra[len(superconducting) :]):
            raise InputError(f"{finding} If they are normal, give `temperature_range`.")
        notes.append(f"{finding} They were left out; `temperature_range` overrides this.")
    measurement = Measurement(
        settings, spectra, window, is_complex, table, all_temperatures, superconducting, notes
    )
    if table is not None and not measurement.measured_resistivity:
        raise InputError(
            f"`resistivity` spans {table.temperature[0]:g} to {table.temperature[-1]:g} K, which "
            f"holds none of the fitted {_format_temperatures(measurement.temperatures.tolist())}."
        )
    return measurement


def _require_metallic_sign(spectrum: Spectrum, window: EnergyWindow) -> None:
    if np.median(spectrum.conductivity.imag[_select_window(spectrum.energy, window)]) < 0:
        raise InputError(
            f"From {window[0]:g} to {window[1]:g} eV, σ₂ is mostly negative (ε₁ > 1), which no "
            "metal's is. If the data use the convention exp(+iωt), flip the sign of σ₂; "
            "otherwise give an `energy_range` below the plasma edge."
        )
