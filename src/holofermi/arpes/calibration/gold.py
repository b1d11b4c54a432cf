"""The Fermi level and the energy resolution from a gold reference, with their errors.

The gold's temperature and the resolution both broaden its edge, and only the edge's shape
separates them. The fit is therefore averaged over the temperature, with half of the prior
probability on the sample's.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from holofermi.arpes.calibration.bend import Bend, straighten_edge
from holofermi.arpes.calibration.defects import repair_cut
from holofermi.arpes.calibration.edge import (
    FIT_DEPTH,
    SYSTEMATIC_ERROR,
    EdgeModel,
    compute_edge_width,
    compute_mean_edc,
    compute_variances,
    estimate_noise_variance,
    locate_edge,
)
from holofermi.errors import InputError
from holofermi.io.tables import Floats
from holofermi.spectra.units import FWHM

MAX_EXTRAPOLATION = 0.1  # the gold's bend may be extrapolated by this fraction of its slit range
TEMPERATURES = np.geomspace(4, 330, 23)  # K: the other half of the prior, uniform in ln T
# A resolution with tails, a nonlinear detector and a curved density of states distort the edge.
# These are the relative errors that they cause in its width, and in the T that its shape implies.
WIDTH_ERROR = 0.05
SHAPE_TEMPERATURE_ERROR = 0.2


@dataclass(frozen=True)
class GoldEdge:
    """The Fermi level and the resolution (FWHM) in eV, each with one standard deviation."""

    level: float
    level_err: float
    resolution: float
    resolution_err: float


def repair_gold(gold: xr.DataArray) -> tuple[xr.DataArray, list[str]]:
    """Apply `repair_cut`, and set the columns that are saturated near the edge to NaN."""
    gold, saturated, notes = repair_cut(gold)
    energy = gold[gold.dims[0]].values
    level, width = locate_edge(energy, compute_mean_edc(energy, gold.values)) or (np.inf, 0.0)
    columns = saturated[energy >= level - FIT_DEPTH * width].any(axis=0)
    if columns.mean() > 0.5:
        raise InputError(
            f"`gold` ({gold.attrs['source']}) is saturated at the edge in most columns, which "
            "shifts and sharpens the edge. Give an unsaturated gold, or `fermi_level` instead."
        )
    gold.values[:, columns] = np.nan
    return gold, [f"In the gold, {note}" for note in notes]


def check_gold_axis(gold: xr.DataArray, axis: str, window_slit: Floats) -> None:
    """Raise `InputError` unless `gold` is against `axis` and spans the cut's `window_slit`."""
    source = gold.attrs["source"]
    if gold.dims[1] != axis:
        raise InputError(
            f"`gold` ({source}) is against {gold.dims[1]}, but the cut is against {axis}. Both "
            "must be as the analyser recorded them."
        )
    low, high = gold[axis].values[[0, -1]]
    first, last = window_slit[[0, -1]]
    if max(low - first, last - high) > MAX_EXTRAPOLATION * (high - low):
        raise InputError(
            f"`gold` ({source}) spans {axis} = {low:.3g} to {high:.3g}, but the cut's window spans "
            f"{first:.3g} to {last:.3g}. Both must be on the detector's own axis."
        )


def fit_gold_edge(
    gold: xr.DataArray, bend: Bend | None, anchor: float, temperature: float, temperature_err: float
) -> GoldEdge:
    """Fit the gold's straightened edge. `temperature` ± `temperature_err` is the sample's, in K.

    The level is that at the position `anchor` on the slit, on the gold's ascending energy axis.
    """
    energy, slit = (gold[dim].values for dim in gold.dims)
    image = gold.values
    if bend is not None:
        image = straighten_edge(energy, image, bend.height(slit) - bend.height(anchor))
    edc = compute_mean_edc(energy, image)
    estimate = locate_edge(energy, edc) or locate_edge(energy, edc, TEMPERATURES[-1])
    model = estimate and EdgeModel.from_edc(
        energy, edc, estimate[0], max(estimate[1], bend.width if bend else 0.0)
    )
    no_edge = InputError(f"`gold` ({gold.attrs['source']}) shows no Fermi edge.")
    if model is None:
        raise no_edge

    # The first temperature is the sample's. One whose thermal width alone is twice the edge's is
    # ruled out without a fit.
    is_possible = compute_edge_width(0.0, TEMPERATURES) < 2 * model.width
    temperatures = np.append(temperature, TEMPERATURES[is_possible])
    fits = [model.fit_parameters(value, 0.0, 0.7) for value in temperatures]
    best = min(fits, key=lambda fit: fit.cost)
    if not model.is_valid_fit(best):
        raise no_edge
    chi2 = np.array([2 * (fit.cost - best.cost) for fit in fits]) / estimate_noise_variance(best)
    distortion = np.log(temperatures[:, None] / temperatures) / SHAPE_TEMPERATURE_ERROR
    weights = np.exp(-0.5 * (chi2 + distortion**2).min(axis=1))
    weights[0] *= TEMPERATURES.size

    def average_over_temperature(values: Floats, errors: Floats) -> tuple[float, float]:
        mean = np.average(values, weights=weights)
        variance = np.average((values - mean) ** 2 + errors**2, weights=weights)
        return float(mean), float(np.sqrt(variance))

    level, sigma = model.width * np.transpose([fit.x for fit in fits])
    level_error, sigma_error = model.width * np.sqrt([compute_variances(fit) for fit in fits]).T
    width = compute_edge_width(FWHM * sigma, temperatures)
    level_error = np.sqrt(
        level_error**2 + (SYSTEMATIC_ERROR * width) ** 2 + (bend.error if bend else 0.0) ** 2
    )
    # Errors add in σ², which may be consistent with 0. They are converted to half a range of σ.
    thermal_error = width**2 - sigma**2
    thermal_error *= 2 * temperature_err / temperature * (np.arange(temperatures.size) == 0)
    statistical_error = 2 * sigma * np.minimum(sigma_error, width)
    variance_error = np.linalg.norm(
        [statistical_error, 2 * WIDTH_ERROR * width**2, thermal_error], axis=0
    )
    low, high = (np.sqrt(np.maximum(sigma**2 + sign * variance_error, 0)) for sign in (-1, 1))
    return GoldEdge(
        *average_over_temperature(model.centre + level, level_error),
        *average_over_temperature(FWHM * sigma, FWHM * (high - low) / 2),
    )
