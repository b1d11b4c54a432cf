"""One side of Γ of one cut: its pixels, their bins, and the grid on which the model is computed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev

from holofermi.arpes.calibration.binning import bin_band
from holofermi.arpes.calibration.cut import Band, Calibration
from holofermi.arpes.model.band_index import BandIndex
from holofermi.arpes.model.blur import LOG_ACCURACY, Blur, Indices, sum_slices
from holofermi.arpes.model.ridges import Ridge
from holofermi.errors import InputError
from holofermi.io.tables import Floats
from holofermi.spectra.units import BOLTZMANN, FWHM
from holofermi.terms.grid import EnergyGrid
from holofermi.terms.scatterers import MAX_OXIDE_PHONON

K_TERM_COUNT = 8  # Chebyshev terms in k; they follow Eq. 20 to a part in 10⁴
# eV: the grid leaves room for the fit to move E_F this far. A gap moves the edge by about half its
# size, and a cuprate's reaches twice this at the antinode.
MAX_LEVEL_SHIFT = 0.015
_MAX_GRID_SIZE = 600  # along each axis; a finer image is first averaged down to this too
# Binning is part of the model, so it costs only information, and at these sizes very little.
_SHALLOW_BIN_RANGE = (0.003, 0.008)  # eV: a bin's height where the edge and the kinks are
_DEEP_ROW_COUNT = 22  # about this many bins lie below the kinks, and each is at least 9 meV
_COLUMN_COUNT_RANGE = (36, 80)  # a bin in k is about 0.4 of a line's half width
_K_MARGINS = (0.6, 4.0)  # the fit ends 0.6 k_F or 4 half widths beyond k_F, whichever is further

# From values at `Panel.k_nodes`, along the last axis, to their Chebyshev coefficients.
_NODES = chebyshev.chebpts1(K_TERM_COUNT)
TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, K_TERM_COUNT - 1)).T


@dataclass(frozen=True, eq=False)
class View:
    """The detector's rows and columns, as pixels or as bins."""

    rows: Blur
    columns: Blur


@dataclass(frozen=True, eq=False)
class Panel:
    """One side of Γ of one cut.

    Attributes:
        index: That of the panel's strongest band.
        band: The pixels, mirrored to k > 0, in units of `peak`.
        starts: The pixel indices at which the bins begin, in rows and in columns.
        k_nodes: The Chebyshev points in |k| at which self-energies are evaluated.
        k_sigma: The resolution in k as a standard deviation: as given, or the widest possible.
        mode_spacing: Of the Eliashberg function, in eV, which the energy grid resolves.
        periodic_gain: The detector's pattern, by which the pixels have been divided.
    """

    calibration: Calibration
    index: BandIndex
    band: Band
    peak: float
    pixels: View
    starts: tuple[Indices, Indices]
    grid: EnergyGrid
    k_nodes: Floats
    k_sigma: float
    mode_spacing: float
    periodic_gain: Floats | float = 1.0

    def get_key(self, label: str) -> str:
        """Return the key of a block of this panel alone."""
        return self.index.get_side_key(label, "dataset")

    @property
    def energy_step(self) -> float:
        return float(self.grid.energy[1] - self.grid.energy[0])

    @cached_property
    def bins(self) -> View:
        rows, columns = self.starts
        return View(self.pixels.rows.bin_pixels(rows), self.pixels.columns.bin_pixels(columns))

    def sum_bins(self, image: np.ndarray) -> Floats:
        """Return an image of pixels, summed over each bin."""
        return sum_slices(sum_slices(image * 1.0, self.starts[0]), self.starts[1], axis=1)

    def normalise_k(self, k: Floats) -> Floats:
        """Return |k| mapped linearly so that `k_nodes` become the Chebyshev points of [-1, 1]."""
        return _NODES[0] + (k - self.k_nodes[0]) * np.ptp(_NODES) / np.ptp(self.k_nodes)

    def normalise_energy(self, energy: Floats) -> Floats:
        """Return the energy mapped to [-1, 1] over the rows, with a margin for the resolution."""
        margin = self.calibration.energy_resolution + MAX_LEVEL_SHIFT / 2
        return np.interp(energy, self.band.energy[[0, -1]] + [-margin, margin], (-1, 1))

    def build_interpolation(self, k: Floats) -> Floats:
        """Return the matrix from values at `k_nodes` to those at `k`."""
        return chebyshev.chebvander(self.normalise_k(k), K_TERM_COUNT - 1) @ TO_SERIES.T

    def resolve_line(self, k_width: float, energy_width: float) -> Self:
        """Return the panel with a grid for a line of these half widths, unless its own will do."""
        pixels = _build_pixel_view(
            self.calibration, self.band, self.mode_spacing, self.k_sigma, k_width, energy_width
        )
        pairs = ((pixels.rows, self.pixels.rows), (pixels.columns, self.pixels.columns))
        if all(0.6 < new.grid.size / old.grid.size < 1.1 for new, old in pairs):
            return self
        return replace(self, pixels=pixels, grid=replace(self.grid, energy=pixels.rows.grid))

    def remove_gain(self, gain: Floats) -> Self:
        """Return the panel with its raw pixels divided by a periodic `gain`."""
        band = replace(self.band, intensity=self.raw_intensity / gain)
        return replace(self, band=band, periodic_gain=gain)

    @property
    def raw_intensity(self) -> Floats:
        return self.band.intensity * self.periodic_gain

    def select_rows(self, selected: np.ndarray) -> Self:
        """Return the panel with all rows of pixels blank but those `selected`."""
        intensity = np.where(selected[:, None], self.band.intensity, np.nan)
        return replace(self, band=replace(self.band, intensity=intensity))

    @cached_property
    def basis(self) -> Floats:
        """The Chebyshev polynomials along the slit, on the model's grid: shape (terms, slit)."""
        x = self.normalise_k(self.pixels.columns.grid)
        return np.array(chebyshev.chebvander(x, K_TERM_COUNT - 1).T, float, order="C")

    @cached_property
    def to_slit(self) -> Floats:
        """From a Chebyshev series in k to one in the `basis`: shape (energy, terms, terms).

        At each energy k is a multiple of the position along the slit, so a polynomial in one is a
        polynomial of the same degree in the other.
        """
        x = self.normalise_k(self.band.compute_k_scale(self.grid.energy)[:, None] * self.k_nodes)
        return chebyshev.chebvander(x, K_TERM_COUNT - 1).transpose(0, 2, 1) @ TO_SERIES


def select_branch(window: Band, side: int) -> Band:
    """Return the columns on one side of Γ, against |k|."""
    window = window if side > 0 else window.mirror_k()
    return window.select_pixels(slice(None), window.slit >= 0)


def build_panel(
    calibration: Calibration,
    index: BandIndex,
    ridges: list[Ridge],
    mode_spacing: float,
    cutoff: float,
) -> Panel:
    """Return a panel with bins and a grid fine enough for the sharpest of the `ridges`."""
    sigma, k_B_T = calibration.energy_resolution / FWHM, BOLTZMANN * calibration.temperature
    band = select_branch(calibration.window, index.side)
    # Above this the Fermi edge has fallen by e⁻⁶, and there is nothing left to fit but dark counts.
    occupied = band.energy <= 4 * sigma + 6 * k_B_T + 0.005
    band = band.select_pixels(occupied, band.slit <= max(map(_compute_max_k, ridges)))
    band, _ = bin_band(band, *(-(-size // _MAX_GRID_SIZE) for size in band.intensity.shape))
    peak = float(np.nanquantile(np.abs(band.intensity), 0.999))
    band = replace(band, intensity=band.intensity / peak)

    ridge = min(ridges, key=lambda ridge: ridge.half_width)
    _check_resolutions(calibration, ridge)
    k_resolution = calibration.k_resolution
    k_sigma = (ridge.half_width if k_resolution is None else k_resolution) / FWHM
    # A ridge is an average over depth, and the line at E_F is up to twice as sharp.
    k_width = ridge.half_width / 2
    pixels = _build_pixel_view(
        calibration, band, mode_spacing, k_sigma, k_width, k_width / abs(ridge.slope)
    )
    corners = np.outer(
        band.compute_k_scale(pixels.rows.grid[[0, -1]]), pixels.columns.grid[[0, -1]]
    )
    k_nodes = np.interp(_NODES, (-1, 1), (corners.min(), corners.max()))
    grid = EnergyGrid(pixels.rows.grid, calibration.temperature, cutoff)

    column_count = np.clip(2.5 * np.ptp(band.slit) / ridge.half_width, *_COLUMN_COUNT_RANGE)
    columns = np.arange(0, band.slit.size, max(round(band.slit.size / column_count), 1))
    rows = _compute_row_starts(band.energy, np.clip(max(sigma, k_B_T / 2), *_SHALLOW_BIN_RANGE))
    return Panel(
        calibration,
        index,
        band,
        peak,
        pixels,
        (rows, columns),
        grid,
        k_nodes,
        k_sigma,
        mode_spacing,
    )


def _compute_max_k(ridge: Ridge) -> float:
    """Return the largest |k| to fit: further out an electron-like band has only a tail.

    Eq. 21 also ends at 2k_F. A hole-like band has no such limit.
    """
    if ridge.slope < 0:
        return np.inf
    return ridge.k_fermi + max(_K_MARGINS[0] * ridge.k_fermi, _K_MARGINS[1] * ridge.half_width)


def _build_pixel_view(
    calibration: Calibration,
    band: Band,
    mode_spacing: float,
    k_sigma: float,
    k_width: float,
    energy_width: float,
) -> View:
    sigma, k_B_T = calibration.energy_resolution / FWHM, BOLTZMANN * calibration.temperature
    # The Fermi function has its poles at ±iπk_B T. Where the resolution is far wider, the grid
    # need not resolve it, since E_F lies midway between two points.
    edge_step = max(_compute_step(np.pi * k_B_T, sigma), sigma / 3)
    energy_step = min(edge_step, _compute_step(energy_width, sigma), max(mode_spacing / 2, k_B_T))
    k_step = _compute_step(k_width, (calibration.k_resolution or 0.0) / FWHM)
    energy_step, k_step = (
        max(step, np.ptp(axis) / _MAX_GRID_SIZE)
        for step, axis in ((energy_step, band.energy), (k_step, band.slit))
    )
    return View(
        Blur.from_pixels(band.energy, energy_step, 1.2 * sigma, MAX_LEVEL_SHIFT),
        Blur.from_pixels(band.slit, k_step, k_sigma),
    )


def _compute_step(half_width: float, sigma: float) -> float:
    """Return the step h at which a Lorentzian of half width γ, blurred by σ, is accurate.

    With κ = π/h, the series is cut off at exp(-γκ - σ²κ²/2), and aliased at exp(-2γκ).
    """
    kappa = 2 * LOG_ACCURACY / (half_width + np.sqrt(half_width**2 + 2 * LOG_ACCURACY * sigma**2))
    return float(np.pi / max(kappa, LOG_ACCURACY / (2 * half_width)))


def _check_resolutions(calibration: Calibration, ridge: Ridge) -> None:
    """Raise `InputError` if the given resolutions are over twice as wide as the narrowest MDC."""
    k_resolution = calibration.k_resolution or 0.0
    energy_resolution = calibration.energy_resolution * calibration.resolution_given
    mdc_width = 2 * ridge.half_width
    if (blur := np.hypot(k_resolution, energy_resolution * ridge.slope)) > 2 * mdc_width:
        raise InputError(
            f"Resolutions of {calibration.energy_resolution:.3g} eV and {k_resolution:.3g} 1/Å "
            f"would make every MDC {blur:.3g} 1/Å wide, but the narrowest is {mdc_width:.3g}. Give "
            "`energy_resolution`, and that in angle or k, as FWHM in eV, degrees and 1/Å."
        )


def _compute_row_starts(energy: Floats, shallow_height: float) -> Indices:
    deep_height = max(0.009, shallow_height, (-MAX_OXIDE_PHONON - energy[0]) / _DEEP_ROW_COUNT)
    step, starts = np.median(np.diff(energy)), [0]
    while starts[-1] < energy.size:
        is_deep = energy[starts[-1]] < -MAX_OXIDE_PHONON - deep_height
        starts.append(
            starts[-1] + max(round((deep_height if is_deep else shallow_height) / step), 1)
        )
    return np.array(starts[:-1])
