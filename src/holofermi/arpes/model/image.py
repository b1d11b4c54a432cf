"""The measured image as a dataset.

    spectrum(E, k) = Σ_bands W(E, k) A(E, k) + background(E, k)

A is a band's spectral function, and W its amplitude and matrix element. The `Analyser` takes the
spectrum to the detector, and the `Weights` take the bins to residuals of unit variance.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from holofermi.arpes.model.analyser import Analyser
from holofermi.arpes.model.chain import Chain
from holofermi.arpes.model.discrepancy import Discrepancy
from holofermi.arpes.model.line import Line, Series, sum_series
from holofermi.arpes.model.line_shape import LineShape, Pairing, compute_pairing
from holofermi.arpes.model.panel import MAX_LEVEL_SHIFT, Panel, View
from holofermi.arpes.model.weights import Weights
from holofermi.inference.dataset import Dataset, Jacobian
from holofermi.inference.prior import Prior, make_gaussian_prior
from holofermi.inference.space import ParameterSpace, Values
from holofermi.io.tables import Floats
from holofermi.spectra.units import BOLTZMANN

_MIN_COHERENCE_WIDTH = 0.002  # eV: the half width of a coherence peak that the grid resolves
_MIN_WIDTH = 1e-5  # 1/Å: a half width that keeps a trial step's line shape finite
_CHUNK_POINT_COUNT = 12_000  # points of the grid that are computed at once, for the CPU's cache


@dataclass(frozen=True, eq=False)
class Image(Dataset):
    """A `panel`'s bins, with the model that predicts them in units of the panel's peak."""

    panel: Panel
    lines: tuple[Line, ...]
    background: tuple[Series, ...]
    analyser: Analyser
    weights: Weights

    @property
    def bands(self) -> list[Line]:
        """The lines that are no replicas."""
        return [line for line in self.lines if not line.replica]

    @cached_property
    def gap_keys(self) -> tuple[str, ...]:
        """The keys of Δ², of the pair breaking γ, and of the background's gapped fraction."""
        labels = (
            ("gap squared", "pair breaking", "gapped fraction") if self.analyser.has_gap else ()
        )
        return tuple(self.panel.index.get_key(label, "dataset") for label in labels)

    @cached_property
    def space(self) -> ParameterSpace:  # type: ignore[override]
        blocks = self.analyser.declare_blocks() | {s.key: s.prior for s in self.background}
        for line in reversed(self.lines):  # the strongest band sets the priors that bands share
            blocks |= line.declare_blocks()
        return ParameterSpace(blocks | dict(zip(self.gap_keys, self._declare_gap(), strict=False)))

    def _declare_gap(self) -> tuple[Prior, ...]:
        gap, width = self.analyser.fixed.get("pairing_gap"), _MIN_COHERENCE_WIDTH
        scale = 2 * MAX_LEVEL_SHIFT  # the largest gap
        squared = (0.0, scale**2) if gap is None else (gap**2, 0.0)
        pair_breaking = make_gaussian_prior(scale / 3, scale / 2, lower=width / 4)
        fraction = make_gaussian_prior(0.5, 0.5, 0.0, 1.0)
        return make_gaussian_prior(*squared, lower=0.0), pair_breaking, fraction

    @property
    def private_keys(self) -> list[str]:
        """The keys of the unbounded nuisance blocks that belong to this panel alone."""
        series = [*self.background, *(series for line in self.lines for series in line.weight[:-1])]
        labels = ("edge bend", "dark", "gain", "nonlinearity")
        return [*dict.fromkeys(s.key for s in series), *map(self.analyser.get_key, labels)]

    def with_discrepancy(self, discrepancy: Discrepancy | None) -> Image:
        if discrepancy is None or discrepancy.amplitude == self.weights.discrepancy_amplitude:
            return self
        return replace(self, weights=replace(self.weights, discrepancy=discrepancy))

    def compute_intensity(self, values: Values, view: View) -> Floats:
        """Return the model on the rows and columns of a `view`, without the gains of `Stripes`."""
        return self.analyser.compute_intensity(values, view, self.compute_spectrum(values))

    def compute_spectrum(self, values: Values) -> Floats:
        lines = (self.compute_line_intensity(line, values) for line in self.lines)
        return sum(lines, self._compute_background(values))

    def compute_line_intensity(self, line: Line, values: Values) -> Floats:
        """Return one band's W A on the grid (energy, slit)."""
        chunks = self._iterate_chunks(line, values)
        return np.concatenate([shape.compute_intensity(pairing) for _, shape, pairing in chunks])

    def compute_residuals(self, values: Values) -> Floats:
        return self._whiten_misfit(self.compute_intensity(values, self.panel.bins))

    def _whiten_misfit(self, intensity: Floats) -> Floats:
        return self.weights.whiten((intensity - self.weights.intensity)[..., None])[:, 0]

    def compute_peak_widths(self, line: Line, values: Values) -> Floats:
        """Return Σ''/v at the band's peak, at each energy of the grid."""
        shape = self._expand_series(line.compute_series(values))
        peak_column = np.abs(shape.energy - shape.band).argmin(axis=1)[:, None]
        return np.take_along_axis(shape.width, peak_column, axis=1)[:, 0]

    def differentiate_strongest_line(self, values: Values) -> tuple[Floats, Floats]:
        """Return the bins' derivatives by Σ'/v and by Σ''/v of the strongest band."""
        spectrum, bins, step = self.compute_spectrum(values), self.panel.bins, 1e-7
        chunks = self._iterate_chunks(self.lines[0], values)
        _, by_energy, by_width = np.hstack([shape.compute_derivatives(p) for _, shape, p in chunks])
        base, real, imag = (
            self.analyser.compute_intensity(values, bins, spectrum + step * change)
            for change in (0, -by_energy, by_width)
        )
        return (real - base) / step, (imag - base) / step

    def refine_grid(self, values: Values, min_relative_width: float = 0.1) -> Panel:
        """Return the panel with a grid for the narrowest line that these values give.

        A width below `min_relative_width` times its ridge's signals a failed fit, and is raised.
        """
        energy, widths = self.panel.grid.energy, []
        rows = (energy > self.panel.band.energy[0]) & (energy < 0)
        for line in self.bands:
            ridge, width = line.dispersion.ridge, self.compute_peak_widths(line, values)[rows].min()
            width = max(width, min_relative_width * ridge.half_width)
            # A kink makes the band about 1.5 times as flat at E_F as along its ridge.
            widths.append((width, width / (1.5 * abs(ridge.slope))))
        k_width, energy_width = np.min(widths, axis=0)
        if self.gap_keys:
            energy_width = min(energy_width, _MIN_COHERENCE_WIDTH)
        return self.panel.resolve_line(k_width, energy_width)

    def linearise(self, values: Values) -> tuple[Floats, Jacobian]:
        return self.linearise_free(values, self.space)

    def linearise_free(self, values: Values, space: ParameterSpace) -> tuple[Floats, Jacobian]:
        free = {key: p for key, p in self.space.items() if p.free.any() and space[key].free.any()}
        point = np.concatenate([values[key] for key in self.space], axis=None).tobytes(), *free
        if point not in self._last_linearisation:
            self._last_linearisation.clear()
            self._last_linearisation[point] = self._compute_linearisation(values, free)
        return self._last_linearisation[point]

    @cached_property
    def _last_linearisation(self) -> dict[tuple[bytes | str, ...], tuple[Floats, Jacobian]]:
        """Refits under other priors start where the last fit ended, and share its Jacobian."""
        return {}

    def _compute_linearisation(
        self, values: Values, free: Mapping[str, Prior]
    ) -> tuple[Floats, Jacobian]:
        view, analyser = self.panel.bins, self.analyser
        columns = analyser.build_column_matrix(values, view)
        chain = Chain(self.panel, columns, free)
        spectrum = self._compute_background(values)
        density = self._compute_density_of_states(values) * np.ones_like(spectrum[:1])
        chain.add_fields([density], [(s.key, s.design) for s in self.background])
        for line in self.lines:
            spectrum += self._add_line(chain, line, values, free)
        for key in self.gap_keys:
            if key in free:
                step = 1e-4 * free[key].base_widths.item()
                moved = self.compute_spectrum(values | {key: values[key] + step})
                chain.add_fields([(moved - spectrum) / step], [(key, np.ones((1, len(moved), 1)))])
        # d ln f / dT of the Fermi function.
        key, energy = analyser.get_key("temperature"), self.panel.grid.energy
        warming = (
            (1 - analyser.compute_occupation(values)) * energy / (BOLTZMANN * values[key] ** 2)
        )
        chain.add_fields([spectrum], [(key, warming[None, :, None])])

        intensity, by_signal, direct, rows = analyser.linearise(values, spectrum, columns, free)
        sizes = chain.sizes | {key: len(block) for key, block in direct.items()}
        # Each parameter's image is contiguous, so that blocks of the Jacobian are quick to join.
        images = np.empty((sum(sizes.values()), *intensity.shape), np.float32)
        indirect_count = sum(chain.sizes.values())
        chain.compute_jacobian(rows, out=images[:indirect_count])
        np.concatenate([images[:0], *direct.values()], out=images[indirect_count:])
        images *= by_signal.astype(np.float32)
        jacobian = self.weights.whiten(np.moveaxis(images, 0, 2))
        blocks = np.split(jacobian, np.cumsum([*sizes.values()])[:-1], axis=1)
        return self._whiten_misfit(intensity), dict(zip(sizes, blocks, strict=True))

    def _add_line(
        self, chain: Chain, line: Line, values: Values, free: Mapping[str, Prior]
    ) -> Floats:
        """Add the derivatives of one band's W A to the `chain`, and return W A."""
        intensity = np.empty((self.panel.grid.energy.size, self.panel.basis.shape[1]))
        by_band, by_energy, by_width = fields = np.empty((3, *intensity.shape), np.float32)
        for rows, shape, pairing in self._iterate_chunks(line, values):
            intensity[rows] = shape.compute_intensity(pairing)
            fields[:, rows] = shape.compute_derivatives(pairing)
        chain.add_fields([intensity], [(series.key, series.design) for series in line.weight])

        components = line.dynamic_components
        if self.gap_keys:
            derivatives = line.differentiate([line.dispersion], values, free)
            chain.add_fields([by_band], [(key, table.real) for key, table in derivatives])
        else:  # only ε + Σ' matters, so the band needs no field of its own
            components = (line.dispersion, *components)
        derivatives = line.differentiate(components, values, free)
        # Viewed as floats, the real and the imaginary parts alternate.
        floats = [(key, np.ascontiguousarray(table).view(float)) for key, table in derivatives]
        chain.add_fields([-by_energy, -by_width], floats)
        return intensity

    def _expand_series(self, series: Floats) -> LineShape:
        band, energy, width, log_weight = series @ self.panel.basis
        return LineShape(band, energy, np.maximum(width, _MIN_WIDTH), np.exp(log_weight))

    def _iterate_chunks(
        self, line: Line, values: Values
    ) -> Iterator[tuple[slice, LineShape, Pairing | None]]:
        """Yield the line's shape and the gap's factors on a few rows of the grid at a time."""
        series, gap = line.compute_series(values), self._compute_pairing(values)
        row_count = -(-_CHUNK_POINT_COUNT // self.panel.basis.shape[1])
        for start in range(0, series.shape[1], row_count):
            rows = slice(start, start + row_count)
            yield (
                rows,
                self._expand_series(series[:, rows]),
                gap and Pairing(gap.r[rows], gap.u[rows]),
            )

    def _compute_background(self, values: Values) -> Floats:
        series = sum_series(self.background, values, self.panel)[:, None] @ self.panel.to_slit
        return series[:, 0] @ self.panel.basis * self._compute_density_of_states(values)

    def _compute_pairing(self, values: Values) -> Pairing | None:
        if not self.gap_keys:
            return None
        return compute_pairing(self.panel.grid.energy, *(values[key] for key in self.gap_keys[:2]))

    def _compute_density_of_states(self, values: Values) -> Floats:
        """Return the factor (energy, 1) that a gap puts on the background."""
        if (gap := self._compute_pairing(values)) is None:
            return np.ones((1, 1))
        return 1 + values[self.gap_keys[2]] * 2 * (gap.u.real - 1)
