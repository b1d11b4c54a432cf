"""What the data say row by row, for the figures: the model plus what its residuals add."""

from typing import NamedTuple

import numpy as np

from holofermi.arpes.analysis.fits import ImageFit
from holofermi.arpes.calibration.noise import estimate_stripe_gains
from holofermi.arpes.model.image import Image
from holofermi.io.tables import Floats
from holofermi.spectra.liquid import NORMALISATION_ENERGY
from holofermi.spectra.units import BOLTZMANN
from holofermi.terms.laws import PowerLaw

_EDC_RANGE = 0.1  # eV on either side of E_F


class RowFits(NamedTuple):
    """Least-squares corrections to the strongest band's Σ'/v and Σ''/v in each row of bins.

    Each row also has a free amplitude and a free constant background.

    Attributes:
        energy: From the fitted E_F, (rows,).
        shifts: The two corrections in 1/Å, (2, rows). They are NaN above E_F and in blank rows.
        errors: Their standard deviations.
        sensitivity: The derivative of each bin, in units of its error, by ln Σ''; (rows, columns).
    """

    energy: Floats
    shifts: Floats
    errors: Floats
    sensitivity: Floats


def compute_detected_model(fit: ImageFit, image: Image) -> tuple[Floats, Floats]:
    """Return the model as the detector sees it, stripes included; and the gain of each column."""
    weights, bins = image.weights, image.panel.bins
    model, gains = image.compute_intensity(fit.values, bins), []
    for axis in (0, 1):
        residual = weights.intensity - model
        gains.append(1 + estimate_stripe_gains(model, residual, weights.inverse_sigma**2, axis)[1])
        model = model * np.expand_dims(gains[-1], axis)
    return model, gains[0] * image.analyser.compute_gains(fit.values, bins)


def fit_rows(fit: ImageFit, image: Image) -> RowFits:
    weights, model = image.weights, compute_detected_model(fit, image)[0]
    energy = image.panel.bins.rows.centres - fit.values[image.analyser.get_key("E_F")]
    columns = [*image.differentiate_strongest_line(fit.values), model, np.ones_like(model)]
    design = np.stack(columns, axis=2) * weights.inverse_sigma[..., None]
    inverse = np.linalg.pinv(design)[:, :2]
    shifts = (inverse @ ((weights.intensity - model) * weights.inverse_sigma)[..., None])[..., 0].T
    errors = np.linalg.norm(inverse, axis=2).T
    is_measured = np.where((energy < 0) & errors.all(axis=0), 1.0, np.nan)
    widths = np.interp(
        energy, image.panel.grid.energy, image.compute_peak_widths(image.lines[0], fit.values)
    )
    # The pseudo-inverse's row is the part of the derivative that the other columns cannot imitate.
    sensitivity = inverse[:, 1] * (widths / np.maximum(errors[1], 1e-100) ** 2)[:, None]
    return RowFits(energy, shifts * is_measured, errors * is_measured, sensitivity)


def scale_widths(fit: ImageFit, image: Image) -> dict[str, Floats]:
    """Return the electrons' Σ'' at k_F over λ ħω_N (k_B T/ħω_N)^2α: [(E/k_B T)² + β²]^α."""
    rows, electrons = fit_rows(fit, image), image.lines[0].electrons
    x = model = unit = np.full_like(rows.energy, np.nan)
    if electrons and isinstance(electrons.term, PowerLaw):
        values = electrons.get_term_values(fit.values)
        k_B_T, alpha = BOLTZMANN * values["temperature"], values["alpha"]
        x = np.where(np.isfinite(rows.shifts[1]), -rows.energy / k_B_T, np.nan)
        model = (x**2 + values["beta"] ** 2) ** alpha
        coupling = electrons.compute_scale(fit.values) * values["coupling"] or np.nan
        unit = coupling * NORMALISATION_ENERGY * (k_B_T / NORMALISATION_ENERGY) ** (2 * alpha)
    return {
        "collapse_x": x,
        "collapse_y": model + rows.shifts[1] / unit,
        "collapse_y_err": rows.errors[1] / unit,
        "collapse_model": model,
    }


def symmetrise_edc(fit: ImageFit, image: Image, model: Floats) -> dict[str, Floats]:
    """Return I(E) + I(-E) at the strongest band's k_F, of the data and of the `model`'s pixels."""
    band, dispersion = image.panel.band, image.lines[0].dispersion
    distance = np.abs(band.slit - dispersion.compute_k_fermi(fit.values))
    columns = distance <= max(dispersion.ridge.half_width / 5, 1.01 * distance.min())
    energy = band.energy - fit.values[image.analyser.get_key("E_F")]
    below = energy[(energy > -_EDC_RANGE) & (energy < 0)]
    axis, curves = np.r_[below, -below[::-1]], {}
    is_valid = np.isfinite(band.intensity[:, columns])
    rows = is_valid.any(axis=1)
    for name, pixels in (("edc_intensity", band.intensity), ("edc_model", model)):
        edc = np.sum(pixels[:, columns], axis=1, where=is_valid)[rows] / is_valid.sum(axis=1)[rows]
        curves[name] = np.full(axis.size, np.nan)
        if rows.any() and energy[rows][-1] > 0:
            curves[name][:] = np.interp([axis, -axis], energy[rows], edc).sum(axis=0)
    return {"edc_energy": axis} | {name: image.panel.peak * curve for name, curve in curves.items()}
