"""From the spectrum inside the sample to what the detector counts.

    signal = resolutions ⊗ (1 + inelastic losses) ⊗ f(E) spectrum + dark
    intensity = gain(k) × response(signal)

f is the Fermi function, and E_F may bend along the slit. Each resolution is a Gaussian convolved
with a Lorentzian tail. The losses are a Shirley background, and on request a free loss function.
"""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from scipy.linalg import toeplitz
from scipy.special import exprel

from holofermi.arpes.calibration.cut import RESOLUTION_RELATIVE_ERROR
from holofermi.arpes.calibration.edge import compute_occupation
from holofermi.arpes.model.panel import MAX_LEVEL_SHIFT, Panel, View
from holofermi.inference.checks import MAX_PULL
from holofermi.inference.prior import Prior, make_gaussian_prior, make_scalable_prior
from holofermi.inference.space import Values
from holofermi.io.tables import Floats
from holofermi.spectra.units import FWHM

# The blocks that all cuts share, since they describe the instrument.
_INSTRUMENT_LABELS = ("energy variance", "energy tail", "k variance", "k tail")
_TAIL_FRACTION = 0.03  # a Lorentzian tail's typical half width, over the resolution's FWHM
_DARK_TERM_COUNT = 4  # Chebyshev terms along the slit, for the dark counts that persist above E_F
_GAIN_TERM_COUNT = 14  # cosines along the slit; finer unevenness is treated as noise (`Stripes`)
_LINEAR_RESPONSE_LEVEL = 0.03  # of the peak: below it, the detector's power law turns linear
_LOSS_SPACING = 0.02  # eV, between the energies that an electron may lose on its way out
_MAX_LOSS = 0.3  # eV: larger ones only add a smooth background
_STRIP_COUNT = 6  # the Jacobian takes a bent Fermi edge as flat within each group of columns


class Linearisation(NamedTuple):
    """An image and the derivatives of its signal. The arrays end with the axes (rows, columns)."""

    intensity: Floats
    by_signal: Floats  # d(intensity) / d(signal)
    # d(signal) / d(block) by key, with the block along the first axis. A change of the gain counts
    # as the change of the signal that would have the same effect.
    by_block: dict[str, Floats]
    row_matrices: list[tuple[slice, Floats]]  # as from `Analyser.build_row_matrices`


@dataclass(frozen=True, eq=False)
class Analyser:
    """The instrument model of one `panel`, whose block `E_F` is the level at `k_reference`.

    `has_gap` widens the prior of an E_F that was fitted to the cut's own edge. `fixed` holds values
    by summary key.
    """

    panel: Panel
    k_reference: float
    has_losses: bool
    has_gap: bool
    fixed: Mapping[str, float]

    def get_key(self, label: str) -> str:
        if label == "temperature":
            return self.panel.index.get_key(label, "dataset")
        if label not in _INSTRUMENT_LABELS:
            return self.panel.get_key(label)
        # One angular resolution is another resolution in k at another photon energy.
        given = self.panel.calibration.k_resolution if label.startswith("k") else None
        return f"fit, {given:.1e}: {label}" if given else f"fit: {label}"

    def declare_blocks(self) -> dict[str, Prior]:
        """Return the priors. The widths of the scalable ones are then set by the evidence."""
        calibration = self.panel.calibration
        kelvin, dark_orders = calibration.temperature, np.arange(_DARK_TERM_COUNT)
        priors = {
            **self._declare_edge(),
            **self._declare_resolutions(),
            "temperature": make_gaussian_prior(kelvin, calibration.temperature_err, kelvin / 3),
            "dark": make_gaussian_prior(0.0, 0.1**dark_orders + 0.003),
            # The amplitude of each cosine in ln(gain).
            "gain": make_scalable_prior(np.full(_GAIN_TERM_COUNT, 0.002), 0.8),
            # The change of the gain from the faintest to the brightest pixel.
            "nonlinearity": make_scalable_prior([0.02, 0.02], 0.4),
            # In 1/eV: the background is this times the integral of the spectrum above each energy.
            "shirley": make_scalable_prior([0.3], 0.8, lower=0.0),
        }
        if self.has_losses:  # the fraction of electrons that lose each energy
            priors["losses"] = make_scalable_prior([0.01] * len(self._loss_kernels), lower=0.0)
        return {self.get_key(label): prior for label, prior in priors.items()}

    def _declare_edge(self) -> dict[str, Prior]:
        calibration = self.panel.calibration
        sigma, limit = calibration.level_err, np.inf
        if calibration.level_given:
            limit = MAX_PULL * sigma
        elif self.panel.band.energy[-1] > 0:  # the edge is used twice, so its error is doubled
            sigma = max(2 * sigma, MAX_LEVEL_SHIFT * self.has_gap)
        return {
            "E_F": make_gaussian_prior(0.0, sigma, -limit, limit),
            "edge bend": make_gaussian_prior(0.0, np.full(2, calibration.bend_err)),
        }

    def _declare_resolutions(self) -> dict[str, Prior]:
        """Return the priors. A resolution is fitted as a variance σ², so that it may reach zero."""
        calibration, k_sigma = self.panel.calibration, self.panel.k_sigma
        resolution, error = calibration.energy_resolution, calibration.energy_resolution_err
        variance_sigma = 2 * resolution * error / FWHM**2 + self.panel.energy_step**2 / 16
        is_given = calibration.k_resolution is not None
        k_mean, k_error = (1.0, 2 * RESOLUTION_RELATIVE_ERROR) if is_given else (0.1, 0.5)
        # A Lorentzian tail in k only adds to the width of each MDC, as impurities do.
        k_tail = _TAIL_FRACTION * FWHM * k_sigma * k_mean**0.5
        priors = {
            "energy variance": make_gaussian_prior((resolution / FWHM) ** 2, variance_sigma, 0.0),
            "energy tail": make_scalable_prior(
                [_TAIL_FRACTION * resolution + 1e-4], 0.8, lower=0.0
            ),
            "k variance": make_gaussian_prior(k_mean * k_sigma**2, k_error * k_sigma**2, 0.0),
            "k tail": make_gaussian_prior(k_tail, k_tail, 0.0),
        }
        for axis in ("energy", "k"):
            if (width := self.fixed.get(f"{axis}_resolution")) is not None:
                priors[f"{axis} variance"] = make_gaussian_prior((width / FWHM) ** 2, 0.0)
        return priors

    def build_column_matrix(self, values: Values, view: View, order: int = 0) -> Floats:
        """Return the resolution and the bins in k, of shape (slit, columns)."""
        variance, tail = (values[self.get_key(label)] for label in ("k variance", "k tail"))
        return view.columns.build_matrix(variance, order=order, tail=tail).T

    def build_row_matrices(self, values: Values, view: View) -> list[tuple[slice, Floats]]:
        """Return for each strip of columns the matrix (rows, energy) from spectrum to signal."""
        scattering = self._build_scattering(values) * self.compute_occupation(values)
        return [(strip, blur @ scattering) for strip, blur in self._build_row_blurs(values, view)]

    def _build_row_blurs(self, values: Values, view: View) -> list[tuple[slice, Floats]]:
        """Return for each strip of columns the Gaussian resolution, in single precision."""
        levels, variance = self._compute_levels(values, view), self._get_variance(values)
        strips = np.array_split(np.arange(levels.size), _STRIP_COUNT)
        blurs = view.rows.build_matrices(variance, np.array([levels[s].mean() for s in strips]))
        return [(slice(s[0], s[-1] + 1), blur) for s, blur in zip(strips, blurs, strict=True)]

    def compute_occupation(self, values: Values) -> Floats:
        return compute_occupation(self.panel.grid.energy, values[self.get_key("temperature")])

    def compute_intensity(self, values: Values, view: View, spectrum: Floats) -> Floats:
        """Return the image on a `view`, from a `spectrum` on the grid (energy, slit)."""
        emitted = self._compute_emission(values, spectrum, self.build_column_matrix(values, view))
        (signal,) = self._blur_rows(values, view, self._build_scattering(values) @ emitted)
        signal += self._build_dark_basis(view) @ values[self.get_key("dark")]
        return signal * self._compute_response(values, view, signal)[0]

    def linearise(
        self, values: Values, spectrum: Floats, columns: Floats, free: Container[str]
    ) -> Linearisation:
        """Return the intensity of the bins, with its derivatives by the `free` blocks.

        `columns` is the result of `build_column_matrix`.
        """
        view, scattering = self.panel.bins, self._build_scattering(values)
        emitted = self._compute_emission(values, spectrum, columns)
        signal, by_level, by_level_twice = self._blur_rows(values, view, scattering @ emitted, 2)
        dark_basis = self._build_dark_basis(view)
        signal += dark_basis @ values[self.get_key("dark")]
        gain, log_slope, shapes = self._compute_response(values, view, signal)

        blurs, by_gain = self._build_row_blurs(values, view), signal / log_slope
        transfer = (scattering * self.compute_occupation(values)).astype(np.float32)
        spectrum, emitted = spectrum.astype(np.float32), emitted.astype(np.float32)

        def blur_strips(changes: Floats) -> Floats:
            """Return `changes` of shape (size, energy, columns) on the rows of the bins."""
            return np.concatenate([blur @ changes[..., strip] for strip, blur in blurs], axis=2)

        def change_columns(change: Floats) -> Floats:
            return blur_strips((transfer @ (spectrum @ change.astype(np.float32)))[None])

        def differentiate(label: str, build: Callable[[Values], Floats], base: Floats) -> Floats:
            key, step = self.get_key(label), 1e-8  # in eV and in 1/Å
            return ((build(values | {key: values[key] + step}) - base) / step).astype(np.float32)

        build_columns = partial(self.build_column_matrix, view=view)
        changes: dict[str, Callable[[], Floats]] = {
            "E_F": lambda: by_level[None],
            "edge bend": lambda: by_level * self._build_bend_basis(view.columns.centres).T[:, None],
            "energy variance": lambda: by_level_twice[None] / 2,
            "energy tail": lambda: blur_strips(
                (differentiate("energy tail", self._build_scattering, scattering) @ emitted)[None]
            ),
            "k variance": lambda: change_columns(build_columns(values, order=2) / 2),
            "k tail": lambda: change_columns(differentiate("k tail", build_columns, columns)),
            "dark": lambda: np.repeat(dark_basis.T[:, None], len(gain), axis=1),
            "gain": lambda: by_gain * self._build_gain_basis(view).T[:, None],
            "nonlinearity": lambda: by_gain * shapes,
            "shirley": lambda: blur_strips(_apply_losses(self._shirley_kernel, emitted)),
            "losses": lambda: blur_strips(_apply_losses(self._loss_kernels, emitted)),
        }
        return Linearisation(
            signal * gain,
            gain * log_slope,
            {key: get() for label, get in changes.items() if (key := self.get_key(label)) in free},
            [(strip, blur @ transfer) for strip, blur in blurs],
        )

    def compute_level(self, values: Values, k: Floats) -> Floats:
        """Return the Fermi level at `k` on the slit. Either argument may have a leading axis."""
        bend = np.vecdot(self._build_bend_basis(k), values[self.get_key("edge bend")])
        return values[self.get_key("E_F")] + bend

    def compute_gains(self, values: Values, view: View) -> Floats:
        """Return the smooth part of each column's gain."""
        return np.exp(self._build_gain_basis(view) @ values[self.get_key("gain")])

    def _get_variance(self, values: Values) -> float:
        return values[self.get_key("energy variance")]

    def _compute_emission(self, values: Values, spectrum: Floats, columns: Floats) -> Floats:
        return spectrum @ columns * self.compute_occupation(values)[:, None]

    def _blur_rows(
        self, values: Values, view: View, emitted: Floats, max_order: int = 0
    ) -> list[Floats]:
        """Return `emitted` on the rows of the `view`, and its derivatives by E_F to `max_order`."""
        levels = self._compute_levels(values, view)
        return view.rows.apply(emitted, self._get_variance(values), levels, max_order)

    @cached_property
    def _shirley_kernel(self) -> Floats:
        return self.panel.energy_step * np.r_[0.5, np.ones(self.panel.grid.energy.size - 1)][None]

    @cached_property
    def _loss_kernels(self) -> Floats:
        """For each loss, the fraction that moves down by 0, 1, 2, ... steps: (losses, energy)."""
        energy = self.panel.grid.energy
        max_loss = np.clip(-self.panel.band.energy[0], 3 * _LOSS_SPACING, _MAX_LOSS)
        losses = np.arange(2 * _LOSS_SPACING, max_loss, _LOSS_SPACING)[:, None]
        distance = np.abs(energy - energy[0] - losses) / _LOSS_SPACING
        return np.maximum(1 - distance, 0) * self.panel.energy_step / _LOSS_SPACING

    def _build_scattering(self, values: Values) -> Floats:
        """Return the matrix (energy, energy) of the resolution's tail and the inelastic losses."""
        lost = values[self.get_key("shirley")] @ self._shirley_kernel
        if self.has_losses:
            lost = lost + values[self.get_key("losses")] @ self._loss_kernels
        # A Lorentzian of half width g steps, without the wavenumbers that the grid cannot carry.
        g, n = (
            values[self.get_key("energy tail")].item() / self.panel.energy_step,
            np.arange(lost.size),
        )
        tail = g * (1 - (-1.0) ** n * np.exp(-np.pi * g)) / (np.pi * (g**2 + np.maximum(n, 1) ** 2))
        tail[0] = exprel(-np.pi * g)
        matrix = toeplitz(tail + lost * (n == 0), tail + lost)
        # Below the grid, the spectrum is taken to continue at its last value.
        matrix[:, 0] += 0.5 + tail[0] / 2 - np.cumsum(tail)
        return matrix

    def _compute_levels(self, values: Values, view: View) -> Floats:
        """Return the Fermi level in each column."""
        return self.compute_level(values, view.columns.centres)

    def _build_bend_basis(self, k: Floats) -> Floats:
        x = np.asarray(k - self.k_reference)
        return (2 * x[..., None] / np.ptp(self.panel.band.slit)) ** np.array([1, 2])

    def _build_dark_basis(self, view: View) -> Floats:
        x = self.panel.normalise_k(view.columns.centres)
        return np.asarray(chebyshev.chebvander(x, _DARK_TERM_COUNT - 1), float)

    def _build_gain_basis(self, view: View) -> Floats:
        slit = self.panel.band.slit
        phase = np.pi * (view.columns.centres - slit[0]) / np.ptp(slit)
        return np.cos(np.outer(phase, np.arange(1, _GAIN_TERM_COUNT + 1)))

    def _compute_response(
        self, values: Values, view: View, signal: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Return each bin's gain, d ln(intensity) / d ln(signal), and the nonlinearity's shapes.

        ln(gain) changes with the signal linearly, as with a dead time, and as its logarithm, as
        with a threshold. The shapes are (2, rows, columns).
        """
        linear, power = values[self.get_key("nonlinearity")]
        level = np.maximum(signal, 0)
        shapes = np.stack([level, np.log(level + _LINEAR_RESPONSE_LEVEL)])
        gain = self.compute_gains(values, view) * np.exp(linear * shapes[0] + power * shapes[1])
        return gain, 1 + level * (linear + power / (level + _LINEAR_RESPONSE_LEVEL)), shapes


def _apply_losses(kernels: Floats, emitted: Floats) -> Floats:
    """Return for each kernel `emitted` with its fractions moved down by 0, 1, 2, ... steps."""
    rows = kernels.astype(emitted.dtype)
    return np.array([toeplitz(row * (np.arange(row.size) == 0), row) @ emitted for row in rows])
