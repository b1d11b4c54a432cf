"""Convert a cut's axes to energy from the Fermi level and momentum from Γ."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from holofermi.arpes.calibration.bend import straighten_edge
from holofermi.arpes.calibration.defects import repair_cut
from holofermi.arpes.calibration.edge import Edge
from holofermi.arpes.calibration.fermi_level import (
    FermiLevel,
    estimate_edge_energy,
    find_fermi_level,
    get_energy_sign,
)
from holofermi.arpes.calibration.gold import repair_gold
from holofermi.arpes.calibration.momentum import (
    compute_slit_momenta,
    find_mirror_position,
    resolve_gamma_offset,
)
from holofermi.arpes.calibration.statistics import Z_THRESHOLD
from holofermi.arpes.io.axes import MIN_PIXELS
from holofermi.errors import InputError
from holofermi.io.tables import Floats
from holofermi.spectra.units import Numeric

DEFAULT_MIN_ENERGY = -0.3  # eV: the lower limit of the paper's window
MAX_MDC_ENERGY = -0.01  # eV: its upper limit. Nearer E_F, the resolution distorts an MDC
MIRROR_TOLERANCE = 0.3  # degrees: 0.015 1/Å at 30 eV, which shifts the exponents by 0.02
THERMOMETER_ERROR = 1.0  # K: the typical difference between a sample and its thermometer
THERMOMETER_RELATIVE_ERROR = 0.03  # of the temperature, added to that in quadrature
RESOLUTION_RELATIVE_ERROR = 0.15  # of a resolution that the user states
MIN_K_FERMI = 0.02  # 1/Å: a crossing nearer k = 0 suggests an axis of k - k_F


@dataclass(frozen=True, eq=False)
class Band:
    """A calibrated image: `intensity[i, j]` at `energy[i]` from E_F and momentum `k()[i, j]`.

    `slit` is each column's signed distance from Γ at E_F. `fermi_kinetic` is the kinetic energy
    there, and is infinite if the columns are momenta already.
    """

    energy: Floats
    slit: Floats
    intensity: Floats
    fermi_kinetic: float = np.inf

    def compute_k_scale(self, energy: Numeric) -> Numeric:
        """Return k / `slit` along a line of constant angle."""
        return np.sqrt(1 + energy / self.fermi_kinetic)

    def k(self) -> Floats:
        return self.compute_k_scale(self.energy)[:, None] * self.slit

    def select_pixels(self, rows: Numeric, columns: Numeric = slice(None)) -> "Band":
        image = self.intensity[rows][:, columns]
        return Band(self.energy[rows], self.slit[columns], image, self.fermi_kinetic)

    def mirror_k(self) -> "Band":
        return replace(self, slit=-self.slit[::-1], intensity=self.intensity[:, ::-1])


@dataclass(frozen=True, eq=False)
class Calibration:
    """A straightened cut with its invalid pixels set to NaN, and the priors that it gives the fit.

    Energies are in eV, errors are one standard deviation, and resolutions are FWHM.

    Attributes:
        window: The part to be fitted. It may include both sides of Γ, and rows above E_F.
        fermi_level: On the file's own axis, at the strongest band crossing.
        level_given: False if the level was fitted to the cut's own `edge`.
        edge_shifts: The height of the edge above that level, before straightening, in each column
            of the full cut.
        bend_err: The error of the tilt and of the bend that remain in the edge.
        energy_sign: -1 if the file's axis is binding energy.
        edge: The fit of the cut's own edge, with energies on the ascending axis.
        energy_resolution: As given; else from the gold; else from the cut's own edge.
        resolution_given: False if it is from the cut's own edge. The band distorts that edge, so
            `energy_resolution_err` then equals the resolution.
        k_resolution: In 1/Å; None if it is unknown.
    """

    source: str
    full_cut: Band
    window: Band
    temperature: float
    temperature_err: float
    fermi_level: float
    level_err: float
    level_given: bool
    edge_shifts: Floats
    bend_err: float
    energy_sign: int
    edge: Edge | None
    energy_resolution: float
    energy_resolution_err: float
    resolution_given: bool
    k_resolution: float | None
    notes: tuple[str, ...]

    def select_side(self, sign: int, max_energy: float = MAX_MDC_ENERGY) -> Band:
        """Return the window's MDCs up to `max_energy` on one side of Γ, mirrored to k > 0."""
        window = self.window if sign > 0 else self.window.mirror_k()
        below = window.energy <= max_energy + _compute_energy_tolerance(window)
        return window.select_pixels(
            below if below.sum() >= MIN_PIXELS else slice(None), window.slit >= 0
        )

    def compute_fermi_level(self, k: float) -> float:
        """Return the level on the file's axis at the signed momentum `k`, with the edge's bend."""
        shift = float(np.interp(k, self.full_cut.slit, self.edge_shifts))
        return self.fermi_level + self.energy_sign * shift

    @property
    def branch(self) -> int:
        """The sign of k on the side of Γ that has most of the window's intensity."""
        column_intensity = np.nansum(np.abs(self.window.intensity), axis=0)
        return 1 if column_intensity @ np.sign(self.window.slit) >= 0 else -1

    @property
    def band(self) -> Band:
        return self.select_side(self.branch)


def calibrate_cut(
    cut: xr.DataArray,
    temperature: float,
    *,
    k_range: tuple[float, float] | None = None,
    energy_range: tuple[float, float] | None = None,
    normal_emission: float | None = None,
    tilt: float | None = None,
    gold: xr.DataArray | None = None,
    fermi_level: float | None = None,
    fermi_level_error: float | None = None,
    temperature_error: float | None = None,
    fermi_kinetic_energy: float | None = None,
    energy_resolution: float | None = None,
    angle_resolution: float | None = None,
    k_resolution: float | None = None,
) -> Calibration:
    """Mask invalid pixels, find the Fermi level, convert to momenta and select the window.

    `cut` and `gold` come from `read_cut` or `as_cut`. The options are those of `ArpesSettings`.
    """
    source, notes = cut.attrs["source"], cut.attrs["notes"].splitlines()
    energy, angular = cut[cut.dims[0]].values, cut.dims[1] == "angle"
    _check_options(cut, normal_emission, fermi_kinetic_energy, angle_resolution, tilt)
    if temperature_error is None:
        relative_error = THERMOMETER_RELATIVE_ERROR * temperature
        temperature_error = float(np.hypot(THERMOMETER_ERROR, relative_error))
    cut, saturated, repair_notes = repair_cut(cut)
    cut.values[saturated] = np.nan
    notes += repair_notes
    if gold is not None:
        gold, repair_notes = repair_gold(gold)
        notes += repair_notes
    gamma_offset = resolve_gamma_offset(cut, tilt, notes)

    def build_band(level: float, image: Floats) -> Band:
        if not angular:
            k = cut["k"].values
            return Band(energy - level, np.copysign(np.hypot(k, gamma_offset), k), image)
        kinetic = fermi_kinetic_energy or level
        if kinetic + energy[0] - level <= 0:
            raise InputError(
                f"{source}: a Fermi level at {kinetic:g} eV makes kinetic energies negative."
            )
        slit = compute_slit_momenta(cut, normal_emission or 0.0, kinetic, gamma_offset)
        return Band(energy - level, slit, image, kinetic)

    initial_band = build_band(estimate_edge_energy(cut) or energy[-1], cut.values)
    columns = _select_columns(initial_band, k_range, 0.0, source)
    level_estimate = find_fermi_level(
        cut, columns, temperature, temperature_error, fermi_level, fermi_level_error, gold
    )
    notes += level_estimate.notes
    image = cut.values
    if level_estimate.shifts.any():
        image = straighten_edge(energy, image, level_estimate.shifts)
    full_cut = build_band(level_estimate.level, image)
    rows = _select_rows(full_cut, energy_range, source, notes)
    window = full_cut.select_pixels(
        rows, _select_columns(full_cut, k_range, full_cut.energy[rows][0], source)
    )

    if not angular:
        _check_k_origin(window, source)
    elif normal_emission is not None:
        mirror = find_mirror_position(cut.isel({cut.dims[0]: rows & (full_cut.energy < 0)}))
        if mirror is not None and abs(mirror - normal_emission) > MIRROR_TOLERANCE:
            notes.append(
                f"The cut is symmetric about {mirror:.2f}°, but normal emission was given as "
                f"{normal_emission:g}°. If that is wrong, so are k_F and the exponents."
            )
    if angle_resolution is not None:
        slope = np.gradient(np.abs(full_cut.slit), cut["angle"].values)[columns]
        k_resolution = float(angle_resolution * np.median(np.abs(slope)))
    resolution, resolution_error = _select_resolution(energy_resolution, level_estimate, notes)
    return Calibration(
        source=source,
        full_cut=full_cut,
        window=window,
        temperature=temperature,
        temperature_err=temperature_error,
        fermi_level=get_energy_sign(cut) * level_estimate.level + 0.0,
        level_err=level_estimate.error,
        level_given=level_estimate.given,
        edge_shifts=level_estimate.shifts,
        bend_err=level_estimate.bend_error,
        energy_sign=get_energy_sign(cut),
        edge=level_estimate.edge,
        energy_resolution=resolution,
        energy_resolution_err=resolution_error,
        resolution_given=energy_resolution is not None or level_estimate.gold is not None,
        k_resolution=k_resolution,
        notes=tuple(notes),
    )


def _select_resolution(
    input_resolution: float | None, level_estimate: FermiLevel, notes: list[str]
) -> tuple[float, float]:
    """Return the energy resolution and its error: the user's, else the gold's, else the cut's."""
    gold, edge = level_estimate.gold, level_estimate.edge
    if input_resolution is None:
        if gold is not None:
            return gold.resolution, gold.resolution_err
        return (edge.resolution, edge.resolution) if edge else (0.0, 0.0)
    error = RESOLUTION_RELATIVE_ERROR * input_resolution
    tolerance = Z_THRESHOLD * np.hypot(error, gold.resolution_err if gold else 0.0)
    if gold and abs(gold.resolution - input_resolution) > tolerance:
        notes.append(
            f"The gold's edge gives a resolution of {1e3 * gold.resolution:.1f} ± "
            f"{1e3 * gold.resolution_err:.1f} meV, but `energy_resolution` is "
            f"{1e3 * input_resolution:.1f} meV. The latter was used."
        )
    return input_resolution, error


def _check_options(
    cut: xr.DataArray,
    normal_emission: float | None,
    fermi_kinetic_energy: float | None,
    angle_resolution: float | None,
    tilt: float | None,
) -> None:
    source, angular = cut.attrs["source"], cut.dims[1] == "angle"
    if angular and normal_emission is None:
        raise InputError(
            f"{source} has an angle axis, so k needs `normal_emission`, the angle in degrees at "
            "which k = 0. holofermi inspect draws the cut."
        )
    if not angular and (normal_emission or tilt or angle_resolution is not None):
        raise InputError(
            f"{source} has a k axis already, so `normal_emission`, `tilt` and `angle_resolution` "
            "do not apply. Leave them out; a resolution in 1/Å is `k_resolution`."
        )
    needs_kinetic_energy = angular and cut.dims[0] == "energy"
    if needs_kinetic_energy and fermi_kinetic_energy is None:
        raise InputError(
            f"{source} has angles, and energies from the Fermi level, so k needs "
            "`fermi_kinetic_energy`: the photon energy less the analyser's work function, in eV."
        )
    if fermi_kinetic_energy is not None and not needs_kinetic_energy:
        raise InputError(
            f"{source}: `fermi_kinetic_energy` applies only to angles against E - E_F. "
            "The Fermi level on the file's own axis is `fermi_level`."
        )


def _compute_energy_tolerance(band: Band) -> float:
    """Return just under half a row in eV, so that rounding drops no end row of a window."""
    return 0.49 * float(np.median(np.diff(band.energy)))


def _select_columns(
    full_cut: Band, k_range: tuple[float, float] | None, min_energy: float, source: str
) -> np.ndarray:
    """Return the mask of the columns within `k_range` from E_F down to `min_energy`."""
    low, high = k_range or (-np.inf, np.inf)
    ends = np.array([full_cut.slit, full_cut.slit * full_cut.compute_k_scale(min_energy)])
    inside = (ends.min(axis=0) >= low - 1e-9) & (ends.max(axis=0) <= high + 1e-9)
    if inside.sum() < 2 * MIN_PIXELS:
        raise InputError(
            f"{source}: only {inside.sum()} columns lie in the k window, and {2 * MIN_PIXELS} are "
            f"needed. The cut spans k = {full_cut.slit[0]:.3f} to {full_cut.slit[-1]:.3f} 1/Å. "
            "Check `k_range` and `normal_emission`."
        )
    return inside


def _select_rows(
    full_cut: Band, energy_range: tuple[float, float] | None, source: str, notes: list[str]
) -> np.ndarray:
    low, high = energy_range or (DEFAULT_MIN_ENERGY, full_cut.energy[-1])
    span = f"the cut spans {full_cut.energy[0]:.3f} to {full_cut.energy[-1]:.3f} eV from E_F"
    tolerance = _compute_energy_tolerance(full_cut)
    inside = (full_cut.energy >= low - tolerance) & (full_cut.energy <= high + tolerance)
    if (occupied := np.count_nonzero(inside & (full_cut.energy <= tolerance))) < MIN_PIXELS:
        raise InputError(
            f"{source}: only {occupied} rows below E_F lie in the energy window, and {MIN_PIXELS} "
            f"are needed; {span}. Check `energy_range` and `fermi_level`."
        )
    if energy_range and max(full_cut.energy[0] - low, high - full_cut.energy[-1]) > 2 * tolerance:
        notes.append(f"The energy window was cut to the data: {span}.")
    return inside


def _check_k_origin(window: Band, source: str) -> None:
    rows_near_fermi_level = window.intensity[window.energy <= 0][-MIN_PIXELS // 2 :]
    crossing = window.slit[np.argmax(np.nansum(rows_near_fermi_level, axis=0))]
    if abs(crossing) < MIN_K_FERMI and min(-window.slit[0], window.slit[-1]) > MIN_K_FERMI:
        raise InputError(
            f"{source}: the brightest band crosses the Fermi level at k = {crossing:.3f} 1/Å. k "
            "must be measured from Γ, not from k_F. If it is, choose another band with `k_range`."
        )
