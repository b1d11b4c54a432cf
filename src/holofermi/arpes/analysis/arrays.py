"""The curves and images of an analysis as one xarray Dataset: what `cut.nc` holds.

A `panel` is one side of Γ of one cut. Panels and cuts differ in size, and are padded with NaN.
Energies are in eV from the fitted E_F, and momenta in 1/Å with their sign.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from holofermi.arpes.analysis import data_points
from holofermi.arpes.analysis.estimates import Estimates
from holofermi.arpes.analysis.fits import ImageFit
from holofermi.arpes.analysis.state import Analysis
from holofermi.arpes.analysis.summary import list_bands
from holofermi.arpes.calibration.binning import bin_band
from holofermi.arpes.calibration.cut import Calibration
from holofermi.arpes.model.band_index import BandIndex
from holofermi.arpes.model.image import Image
from holofermi.arpes.tables import MDC_COLUMNS
from holofermi.inference.averaging import Samples
from holofermi.io.tables import Floats
from holofermi.spectra.units import BOLTZMANN

_PICTURE_SIZE = 256  # the saved picture of the whole cut has at most this many pixels on each axis
_MOMENTUM_COUNT = 41  # at which α(k) is saved

type Variables = Iterator[tuple[str, tuple[str, ...], np.ndarray]]


def build_arrays(estimates: Estimates) -> xr.Dataset:
    parts = (
        _list_panel_variables(estimates),
        _list_cut_variables(estimates.analysis),
        _list_self_energy_variables(estimates),
        _list_exponent_variables(estimates),
    )
    return xr.Dataset({name: (dims, array) for part in parts for name, dims, array in part})


def _stack_padded(arrays: Sequence[Floats]) -> Floats:
    shape = np.max([np.shape(array) for array in arrays], axis=0)
    stack = np.full((len(arrays), *shape), np.nan)
    for slot, array in zip(stack, arrays, strict=True):
        slot[tuple(map(slice, np.shape(array)))] = array
    return stack


def _stack_variables(dims: tuple[str, ...], records: Sequence[Mapping[str, Floats]]) -> Variables:
    """Yield for each key the records' arrays padded and stacked, on as many `dims` as they need."""
    for name in records[0]:
        stack = _stack_padded([record[name] for record in records])
        yield name, dims[: stack.ndim], stack


def _list_panel_variables(estimates: Estimates) -> Variables:
    analysis = estimates.analysis
    fits, best, cuts = analysis.fits, analysis.description, list(analysis.calibrations)
    yield "panel_cut", ("panel",), np.array([cuts.index(panel.index.cut) for panel in best.panels])
    bands = list_bands(estimates)
    band_numbers = [bands.index(replace(panel.index, cut=bands[0].cut)) for panel in best.panels]
    yield "panel_band", ("panel",), np.array(band_numbers)
    yield "panel_side", ("panel",), np.array([panel.index.side for panel in best.panels])
    records = [_describe_bins(estimates, image) for image in best.images]
    yield from _stack_variables(("panel", "row", "column"), records)
    gains = [data_points.compute_detected_model(best, image)[1] for image in best.images]
    yield "gain", ("panel", "column"), _stack_padded(gains)
    yield "model", ("model",), np.array([fit.name for fit in fits], object)
    fitted = [_stack_padded([_scale_model(fit, image) for image in fit.images]) for fit in fits]
    yield "fitted", ("model", "panel", "row", "column"), np.array(fitted)
    collapse = [data_points.scale_widths(analysis.power_law, i) for i in analysis.power_law.images]
    yield from _stack_variables(("panel", "row"), collapse)
    full = analysis.selection.fit
    edcs = map(
        data_points.symmetrise_edc, [full] * len(full.images), full.images, full.pixels, strict=True
    )
    yield from _stack_variables(("panel", "edc_point"), list(edcs))
    tables = [analysis.mdc_tables.get(panel.index) for panel in best.panels]
    mdcs = [
        {f"mdc_{name}": table[name].values if table else np.full(1, np.nan) for name in MDC_COLUMNS}
        for table in tables
    ]
    yield from _stack_variables(("panel", "mdc"), mdcs)


def _scale_model(fit: ImageFit, image: Image) -> Floats:
    return image.panel.peak * data_points.compute_detected_model(fit, image)[0]


def _describe_bins(estimates: Estimates, image: Image) -> dict[str, Floats]:
    fit, panel, weights = estimates.analysis.description, image.panel, image.weights
    unit = np.where(weights.inverse_sigma > 0, panel.peak, np.nan)
    k = np.outer(panel.band.compute_k_scale(panel.bins.rows.centres), panel.bins.columns.centres)
    rows = data_points.fit_rows(fit, image)
    curves = estimates.get_bands(fit, False)[panel.index].curves
    energy_unit, points = image.lines[0].dispersion.compute_energy_unit(fit.values), {}
    # The curves are corrected for their bias, which is mostly that of the energy unit.
    unbiased_unit = image.lines[0].dispersion.compute_energy_unit(
        estimates.get_posterior(fit).values
    )
    for part, shift, error in zip(("real", "imag"), rows.shifts, rows.errors, strict=True):
        model = np.interp(rows.energy, estimates.energy, curves[part][0]) / energy_unit
        points[f"point_{part}"] = unbiased_unit * (model + shift)
        points[f"point_{part}_err"] = unbiased_unit * error
    return {
        "energy": rows.energy,
        "k": panel.index.side * k,
        "intensity": unit * weights.intensity,
        "sigma": unit / np.maximum(weights.inverse_sigma, 1e-300),
        "sensitivity": rows.sensitivity,
        **points,
    }


def _list_cut_variables(analysis: Analysis) -> Variables:
    calibrations = list(analysis.calibrations.values())
    yield "temperature", ("cut",), np.array([cut.temperature for cut in calibrations])
    yield from _stack_variables(
        ("cut", "cut_row", "cut_column"), list(map(_bin_picture, calibrations))
    )
    yield from _stack_variables(("cut", "edge_point"), list(map(_describe_edge, calibrations)))


def _bin_picture(calibration: Calibration) -> dict[str, Floats]:
    full_cut = calibration.full_cut
    band, _ = bin_band(full_cut, *(-(-size // _PICTURE_SIZE) for size in full_cut.intensity.shape))
    return {
        "cut_energy": band.energy,
        "cut_k": band.k().astype(np.float32),
        "cut_intensity": band.intensity,
    }


def _describe_edge(calibration: Calibration) -> dict[str, Floats]:
    if (edge := calibration.edge) is None:
        return dict.fromkeys(("edge_energy", "edge_intensity", "edge_model"), np.full(1, np.nan))
    energy = edge.energy - calibration.energy_sign * calibration.fermi_level
    return {"edge_energy": energy, "edge_intensity": edge.intensity, "edge_model": edge.model}


def _list_self_energy_variables(estimates: Estimates) -> Variables:
    bands, modes = list_bands(estimates), estimates.modes
    yield "omega", ("omega",), estimates.energy
    records = [
        _describe_curves(estimates, replace(index, cut=cut))
        for index in bands
        for cut in estimates.analysis.calibrations
    ]
    for name, _, stack in _stack_variables((), records):
        yield name, ("band", "cut", "omega"), stack.reshape(len(bands), -1, stack.shape[-1])
    # Zeros at both ends close the curve of α²F.
    yield "phonon_energy", ("phonon_energy",), np.r_[0, modes, 2 * modes[-1] - modes[-2]]
    a2F = np.array([list(estimates.estimate_curve("a2F", index).interval) for index in bands])
    a2F = np.pad(np.maximum(a2F, 0), ((0, 0), (0, 0), (1, 1)))
    for name, curve in zip(("a2F", "a2F_lo", "a2F_hi"), a2F.swapaxes(0, 1), strict=True):
        yield name, ("band", "phonon_energy"), curve


def _describe_curves(estimates: Estimates, index: BandIndex) -> dict[str, Floats]:
    band, omega = estimates.get_bands(estimates.analysis.description, True)[index], estimates.energy
    pixels = band.image.panel.band
    fitted = pixels.energy[np.isfinite(pixels.intensity).any(axis=1)]
    # The Fermi function leaves nothing to see more than about 4 k_B T above E_F.
    top = min(fitted[-1], 4 * BOLTZMANN * band.grid.temperature)
    visible = np.where((omega > fitted[0] - 1e-3) & (omega < top + 1e-3), 1.0, np.nan)
    curves = {"k_peak": index.side * band.k_peak, "k_bare": index.side * band.k_bare}
    for name, floor in (("real", -np.inf), ("imag", 0.0)):
        interval = np.maximum(list(estimates.estimate_curve(name, index).interval), floor)
        curves |= dict(zip((name, f"{name}_lo", f"{name}_hi"), interval, strict=True))
    for name in ("imag_phonon", "imag_electronic"):
        curves[name] = estimates.estimate_curve(name, index).value
    return {name: curve * visible for name, curve in curves.items()}


def _list_exponent_variables(estimates: Estimates) -> Variables:
    """Yield α(k) with a free slope, and as a geometry requires it; NaN where it has none."""
    analysis, comparison = estimates.analysis, estimates.analysis.comparison
    fit = comparison.free_slope if comparison else analysis.selected
    slit = fit.main_image.panel.band.slit
    k_fermi = fit.main_image.lines[0].dispersion.compute_k_fermi(fit.values)
    k = np.linspace(slit[0], min(slit[-1], 2 * k_fermi), _MOMENTUM_COUNT)
    x, curves = 1 - k / k_fermi, np.full((4, k.size), np.nan)
    alpha, slope = (
        estimates.estimate_law(n, fit, counts_lag=False) for n in ("exponent", "k_dependence")
    )
    if alpha and slope:
        draws = alpha.draws[:, None] * (1 + np.outer(slope.draws, x))
        curves[:3] = list(Samples(alpha.value * (1 + slope.value * x), draws).interval)
    if comparison and (nu := estimates.estimate_law("exponent", comparison.geometry)):
        curves[3] = nu.value * (1 + x)
    yield "momentum", ("momentum",), k
    for suffix, curve in zip(("", "_lo", "_hi", "_geometry"), curves, strict=True):
        yield f"alpha_k{suffix}", ("momentum",), curve
