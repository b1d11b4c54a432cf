"""The paper's measures of misfit: χ of Eqs. 56-57, the loss of Eq. 47, and the MRE."""

import dataclasses
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from holofermi.entry_points import as_entry_point
from holofermi.errors import InputError
from holofermi.spectra.data import Spectrum, as_array, as_spectrum
from holofermi.spectra.liquid import REFERENCE_ENERGY
from holofermi.spectra.units import Numeric

if TYPE_CHECKING:
    import xarray as xr


class Misfit(NamedTuple):
    loss: float
    mre: float


def compute_divergence(log_ratio: Numeric) -> Numeric:
    """Compute each point's term of Eq. 47 from ln(model/data), in NumPy or JAX."""
    # expm1 keeps the digits that r - 1 - ln r loses near r = 1.
    return (log_ratio.__array_namespace__().expm1(log_ratio) - log_ratio) / 2


@as_entry_point
def itakura_saito(model: ArrayLike, data: ArrayLike) -> float:
    """Return half the mean of r - 1 - ln r, with r = model/data: Eq. 47 as the paper tabulates it.

    Args:
        model: Positive predictions.
        data: Positive observations in the same unit, broadcast against `model`.

    Returns:
        The dimensionless loss, which is 0 only if the two are equal.

    Example:
        >>> round(hf.itakura_saito([1.0, 2.0], [1.0, 1.0]), 6)
        0.076713
    """
    model, data = np.asarray(model, float), np.asarray(data, float)
    if not ((model > 0).all() and (data > 0).all()):
        raise InputError("The loss of Eq. 47 is defined for positive values only.")
    return float(np.mean(compute_divergence(np.log(model / data))))


def find_reference_indices(spectrum: Spectrum) -> np.ndarray:
    """Return, for each point, the index of the point at the same k that is nearest to -0.01 eV."""
    order = np.lexsort((abs(spectrum.frequency - REFERENCE_ENERGY), spectrum.k))
    momenta, first = np.unique(spectrum.k[order], return_index=True)
    return order[first][np.searchsorted(momenta, spectrum.k)]


def require_positive_linewidths(spectrum: "xr.DataArray") -> Spectrum:
    points = as_spectrum(spectrum)
    if not points.laboratory or (points.value <= 0).any():
        raise InputError(f"{points.source} must hold positive linewidths against energy and k.")
    return points


@as_entry_point
def normalised(spectrum: "xr.DataArray") -> "xr.DataArray":
    """Return χ of Eqs. 56-57: each linewidth over that of the same k at the reference energy.

    Args:
        spectrum: Positive linewidths against `energy` (eV from E_F) and `k` (1/Å). At each k, the
            reference energy is the one nearest to -0.01 eV.

    Returns:
        The dimensionless χ at the same points, without `sigma`.

    Example:
        >>> chi = hf.normalised(hf.liquid_spectrum("UD32K", temperature=8))
        >>> float(chi.isel(energy=-1).max())
        1.0
    """
    points = require_positive_linewidths(spectrum)
    chi = points.value / points.value[find_reference_indices(points)]
    return as_array(dataclasses.replace(points, value=chi, sigma=None))


def compute_log_ratio(spectrum: Spectrum, log_model: np.ndarray) -> np.ndarray:
    """Compute ln(model/data) at each point; for laboratory data, the log ratio of χ."""
    ratio = log_model - np.log(spectrum.value)
    return ratio - ratio[find_reference_indices(spectrum)] if spectrum.laboratory else ratio


def compute_misfit(spectrum: Spectrum, log_model: np.ndarray) -> Misfit:
    """Compute the loss and the mean relative error of a model."""
    ratio = compute_log_ratio(spectrum, log_model)
    return Misfit(float(np.mean(compute_divergence(ratio))), float(np.mean(abs(np.expm1(ratio)))))
