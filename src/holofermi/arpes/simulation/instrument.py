"""The response of an analyser and its detector to a spectral function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import convolve1d, gaussian_filter, map_coordinates
from scipy.special import expit

from holofermi.arpes.io.formats.stored import check_pixel_count
from holofermi.entry_points import convert_scalar_fields
from holofermi.errors import InputError
from holofermi.io.tables import Floats
from holofermi.spectra.units import BOLTZMANN, require_positive

if TYPE_CHECKING:
    import xarray as xr

type Spectrum = Callable[[Floats, Floats], Floats]

FINE_STEP = 5e-4  # eV and 1/Å: below the thermal width at 8 K, and a tenth of a typical linewidth
MAX_REFINEMENT_DEPTH = 7  # halvings of the k step: enough for a half width of 5e-6 1/Å
# A row is resolved if its second differences are below this fraction of its maximum. A Lorentzian
# then has a half width of over two steps, and its samples give its area to a part in 10⁵.
MAX_SECOND_DIFFERENCE = 0.3
# Decimation by two with these weights preserves the moments of a line up to the third.
DECIMATION_FILTER = np.array([-1, 0, 9, 16, 9, 0, -1]) / 32
MAX_FINE_POINT_COUNT = 2500  # per axis, which keeps the widest cut within 1 GB
MAX_AXIS_LENGTH = 3.0  # eV or 1/Å
TAIL_MARGIN = 0.1  # eV or 1/Å: for a Lorentzian tail, the grid extends this far beyond the cut
FREE_ELECTRON = 3.80998  # ħ²/2m in eV Å²
GAIN_CORRELATION_LENGTH = 3.0  # channels: half of the gains' variance is correlated over it
MESH_WAVE_COUNTS = {"hexagonal": 3, "square": 2}  # plane waves, at equal angles
_LIMITS = {
    "counts": (0.0, 1e12),  # well inside the range of the Poisson generator
    "background": (0.0, 100.0),
    "energy_resolution": (0.0, 0.2),
    "k_resolution": (0.0, 0.2),
    "pixel_blur": (0.0, 20.0),
    "background_slope": (-20.0, 20.0),
    "background_rise": (0.0, 100.0),
    "dark": (0.0, 1.0),
    "gain_scatter": (0.0, 0.3),
    "nonlinearity": (-0.4, 1.0),
    "edge_bend": (-0.1, 0.1),
    "fermi_level": (-0.2, 0.2),
    "fermi_kinetic_energy": (1.0, 2000.0),
    "energy_tail": (0.0, 0.05),
    "k_tail": (0.0, 0.05),
    "shirley": (0.0, 10.0),
    "mesh": (0.0, 0.3),
    "mesh_period": (2.0, 1000.0),
    "mesh_angle": (-360.0, 360.0),
}


@dataclass(frozen=True)
class Instrument:
    """The counts, backgrounds, analyser and detector of a simulated measurement.

    Args:
        counts: Expected counts in the brightest pixel.
        background: Background in the occupied states, as a fraction of the peak. It varies by the
            factor 1 + `background_slope` (k - k_centre) + `background_rise` × binding energy.
        energy_resolution: FWHM of the Gaussian energy resolution, in eV.
        k_resolution: FWHM of the Gaussian momentum resolution, in 1/Å.
        pixel_blur: Standard deviation, in pixels, over which the detector spreads each count. It
            correlates the noise.
        background_slope: Relative slope of the background along k, in Å.
        background_rise: Relative increase of the background with binding energy, in 1/eV.
        dark: Constant background that continues above E_F, as a fraction of the peak.
        gain_scatter: Relative standard deviation of the gains of the channels along the slit.
        nonlinearity: n in the response I (1 + n I / I_max). A negative value is saturation.
        edge_bend: Energy of the Fermi edge at the ends of the slit less that at its centre, in eV.
        fermi_level: Position of E_F on the energy axis at the centre of the slit, in eV.
        fermi_kinetic_energy: Kinetic energy at E_F, in eV. If it is given, the axes are kinetic
            energy and the angle from normal emission.
        energy_tail: FWHM of a Lorentzian convolved with the energy resolution, in eV.
        k_tail: FWHM of a Lorentzian convolved with the momentum resolution, in 1/Å.
        shirley: Maximum of a Shirley background, as a fraction of the peak. At each k, it is
            proportional to the band's intensity integrated over all higher energies.
        mesh: Relative standard deviation of a periodic gain pattern on the detector.
        mesh_period: Wavelength of the plane waves that form that pattern, in pixels.
        mesh_shape: "hexagonal" (three waves) or "square" (two).
        mesh_angle: Angle between the first wave vector and the slit, in degrees.

    Example:
        >>> instrument = hf.Instrument(counts=5000, energy_resolution=0.012, edge_bend=0.004)
        >>> cut = hf.simulate_cut("OD23K", 20, instrument)
        >>> gold = hf.simulate_cut("gold", 20, instrument)
    """

    counts: float = 20_000
    background: float = 0.005
    energy_resolution: float = 0.006
    k_resolution: float = 0.004
    pixel_blur: float = 0.0
    background_slope: float = 0.0
    background_rise: float = 0.0
    dark: float = 0.0
    gain_scatter: float = 0.0
    nonlinearity: float = 0.0
    edge_bend: float = 0.0
    fermi_level: float = 0.0
    fermi_kinetic_energy: float | None = None
    energy_tail: float = 0.0
    k_tail: float = 0.0
    shirley: float = 0.0
    mesh: float = 0.0
    mesh_period: float = 8.0
    mesh_shape: str = "hexagonal"
    mesh_angle: float = 10.0

    def __post_init__(self) -> None:
        convert_scalar_fields(self)
        for name, (low, high) in _LIMITS.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise InputError(
                    f"`{name}` is {value:g}, but it must lie between {low:g} and {high:g}."
                )
        require_positive("number of counts", self.counts)
        if self.mesh_shape not in MESH_WAVE_COUNTS:
            raise InputError(
                f"`mesh_shape` is {self.mesh_shape!r}. Choose {' or '.join(MESH_WAVE_COUNTS)}."
            )


def measure_cut(
    spectrum: Spectrum,
    energy: ArrayLike,
    k: ArrayLike,
    temperature: float,
    instrument: Instrument,
    seed: int = 0,
    exposure: int = 0,
) -> "xr.DataArray":
    """Return counts from `spectrum(energy, k)`, an (energy, k) array with the matrix element.

    `k` is each channel's momentum at E_F. Cuts with the same `seed` have the same detector gains,
    and each `exposure` has independent noise.
    """
    import xarray as xr

    require_positive("temperature", temperature, "K")
    if seed < 0:
        raise InputError(f"`seed` is {seed}, but it must not be negative.")
    energy, k = _validate_axis(energy), _validate_axis(k)
    check_pixel_count((energy.size, k.size), "The simulated cut")

    along_slit = (2 * k - k.min() - k.max()) / np.ptp(k)  # from -1 to 1
    true_energy = energy[:, None] - instrument.fermi_level - instrument.edge_bend * along_slit**2
    true_k = np.broadcast_to(k, true_energy.shape)
    coords = {"energy": ("energy", energy, {"units": "eV"}), "k": ("k", k, {"units": "1/Å"})}
    if (kinetic := instrument.fermi_kinetic_energy) is not None:
        sine = k * np.sqrt(FREE_ELECTRON / kinetic)
        if np.abs(sine).max() >= 1 or kinetic + true_energy.min() <= 0:
            raise InputError(f"No electron of {kinetic:g} eV reaches the ends of this cut.")
        true_k = k * np.sqrt(1 + true_energy / kinetic)
        coords = {
            "kinetic_energy": ("kinetic_energy", energy + kinetic, {"units": "eV"}),
            "angle": ("angle", np.degrees(np.arcsin(sine)), {"units": "deg"}),
        }

    flux = _compute_flux(spectrum, true_energy, true_k, temperature, instrument)
    flux *= _draw_gains(flux.shape, instrument, seed)
    response = flux * (1 + instrument.nonlinearity * flux / flux.max())
    mean = instrument.counts * response / response.max()
    counts = np.random.default_rng([seed, 1 + exposure]).poisson(mean).astype(float)
    if instrument.pixel_blur:  # only the noise: the resolutions include the blur of the signal
        counts = np.maximum(mean + gaussian_filter(counts - mean, instrument.pixel_blur), 0)
    return xr.DataArray(counts, coords, list(coords), "intensity", {"temperature": temperature})


def _validate_axis(values: ArrayLike) -> Floats:
    axis = np.asarray(values, float)
    if axis.ndim != 1 or axis.size < 2 or not 0 < np.ptp(axis) <= MAX_AXIS_LENGTH:
        raise InputError(
            f"An axis of a simulated cut needs several points, over at most {MAX_AXIS_LENGTH:g} eV "
            "or 1/Å."
        )
    return axis


def _compute_flux(
    spectrum: Spectrum, energy: Floats, k: Floats, temperature: float, instrument: Instrument
) -> Floats:
    """Return the flux in each pixel. `energy` and `k` are the pixels' true coordinates."""
    energy_grid = _FineGrid.build(energy, instrument.energy_resolution, instrument.energy_tail)
    k_grid = _FineGrid.build(k, instrument.k_resolution, instrument.k_tail)
    fine_energy, fine_k = energy_grid.points, k_grid.points
    occupation = expit(-fine_energy / (BOLTZMANN * temperature))[:, None]

    def apply_resolution(image: Floats) -> Floats:
        blurred = k_grid.convolve_axis(energy_grid.convolve_axis(image, 0), 1)
        indices = [energy_grid.pixel_indices, k_grid.pixel_indices]
        return np.maximum(map_coordinates(blurred, indices, order=1), 0)

    emission = occupation * _sample_spectrum(spectrum, fine_energy, fine_k)
    band = apply_resolution(emission)
    if not 0 < band.max() < np.inf:
        raise InputError("These parameters leave no finite band on the axes of the simulated cut.")
    shape = 1 + instrument.background_slope * (fine_k - fine_k.mean())
    shape = shape + instrument.background_rise * np.maximum(-fine_energy, 0)[:, None]
    background = apply_resolution(occupation * np.maximum(shape, 0))
    flux = band / band.max() + instrument.background * background + instrument.dark
    if instrument.shirley:
        losses = apply_resolution(np.cumsum(emission[::-1], axis=0)[::-1] - emission / 2)
        flux += instrument.shirley * losses / losses.max()
    return flux


def _sample_spectrum(
    spectrum: Spectrum, energy: Floats, k: Floats, depth: int = MAX_REFINEMENT_DEPTH
) -> Floats:
    """Evaluate `spectrum` on a grid, with the correct area for a line narrower than the k step.

    Such lines occur near E_F, where aliasing would shift the edge. Their rows are evaluated on a
    finer grid and decimated.
    """
    image = np.array(spectrum(energy, k), float)
    unresolved = np.abs(np.diff(image, 2)).max(axis=1) > MAX_SECOND_DIFFERENCE * image.max(axis=1)
    if depth and unresolved.any():
        refined_k = np.linspace(k[0], k[-1], 2 * k.size - 1)
        refined = _sample_spectrum(spectrum, energy[unresolved], refined_k, depth - 1)
        image[unresolved] = convolve1d(refined, DECIMATION_FILTER, mode="mirror")[:, ::2]
    return image


@dataclass(frozen=True, eq=False)
class _FineGrid:
    """Uniform `points` that extend beyond the pixels, and the resolution on them.

    `pixel_indices` are the pixels' fractional indices into `points`. `tail_matrix` convolves with
    the Lorentzian, taking the image to be constant beyond the grid.
    """

    points: Floats
    pixel_indices: Floats
    gaussian_kernel: Floats
    tail_matrix: Floats | None

    @classmethod
    def build(cls, pixels: Floats, fwhm: float, tail_fwhm: float) -> _FineGrid:
        sigma = fwhm / np.sqrt(8 * np.log(2))
        padding = 5 * sigma + TAIL_MARGIN * (tail_fwhm > 0)
        step = max(FINE_STEP, (np.ptp(pixels) + 2 * padding) / MAX_FINE_POINT_COUNT)
        margin, radius = int(padding / step) + 1, int(5 * sigma / step) + 1
        points = pixels.min() + step * np.arange(-margin, int(np.ptp(pixels) / step) + margin + 2)
        kernel = np.exp(-0.5 * (step * np.arange(-radius, radius + 1) / max(sigma, 1e-9)) ** 2)
        tail_matrix = None
        if tail_fwhm:
            cell_edges = np.r_[-np.inf, points[1:] - step / 2, np.inf]
            tail_matrix = np.diff(np.arctan2(cell_edges - points[:, None], tail_fwhm / 2)) / np.pi
        return cls(points, (pixels - points[0]) / step, kernel / kernel.sum(), tail_matrix)

    def convolve_axis(self, image: Floats, axis: int) -> Floats:
        if self.tail_matrix is not None:
            image = image @ self.tail_matrix.T if axis else self.tail_matrix @ image
        return convolve1d(image, self.gaussian_kernel, axis=axis)


def _draw_gains(shape: tuple[int, ...], instrument: Instrument, seed: int) -> Floats:
    """Return each pixel's gain: that of its channel along the slit, times the mesh pattern."""
    rng = np.random.default_rng([seed, 0])
    independent, correlated = rng.standard_normal((2, shape[1]))
    correlated = gaussian_filter(correlated, GAIN_CORRELATION_LENGTH)
    scatter = (independent + correlated / correlated.std()) / np.sqrt(2)

    wave_count = MESH_WAVE_COUNTS[instrument.mesh_shape]
    angles = np.radians(instrument.mesh_angle) + np.pi * np.arange(wave_count) / wave_count
    row, column = (index / instrument.mesh_period + rng.random() for index in np.indices(shape))
    waves = sum(np.cos(2 * np.pi * (row * np.sin(a) + column * np.cos(a))) for a in angles)
    mesh = 1 + instrument.mesh * np.sqrt(2 / wave_count) * waves
    return np.exp(instrument.gain_scatter * scatter) * mesh
