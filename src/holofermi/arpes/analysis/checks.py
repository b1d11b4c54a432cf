"""The checks that apply to any model of a cut: its misfit, and its calibration."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter

from holofermi.arpes.analysis.fits import ImageFit
from holofermi.inference.checks import Check, check_pull, compute_pull
from holofermi.spectra.units import FWHM

MAX_MISFIT = 1.5  # of the reduced χ² on blocks; noise alone gives 1.0 ± 0.1
# On coarse pixels a gross misfit inflates the noise, and so hides from χ².
_MAX_DISCREPANCY = 0.05


def check_discrepancy(fit: ImageFit) -> Check:
    amplitude = max(image.weights.discrepancy_amplitude for image in fit.images)
    message = f"The model misses the data by about {amplitude:.0%} of the intensity."
    return Check.from_upper_limit(
        "the discrepancy is small", amplitude, _MAX_DISCREPANCY, message, "failed"
    )


def check_misfit(fit: ImageFit) -> Check:
    misfit, region = max(fit.misfits), locate_misfit(fit)
    where = "E = {:z.3f} to {:z.3f} eV and k = {:z.2f} to {:z.2f} 1/Å".format(
        *region["energy_range"], *region["k_range"]
    )
    cut = f" of {region['source']} at {region['temperature']:g} K" * (len(fit.images) > 1)
    return Check.from_upper_limit(
        "a model describes the data",
        misfit,
        MAX_MISFIT,
        f"No model describes the data: the best one's reduced χ² on blocks is {misfit:.2f}. Most "
        f"of the misfit lies {region['part']}, at {where}{cut}.",
        "failed",
    )


def locate_misfit(fit: ImageFit) -> dict[str, Any]:
    """Return the ranges that hold the central 70% of the worst panel's excess χ² on blocks."""
    worst = int(np.argmax(fit.misfits))
    image, model = fit.images[worst], fit.pixels[worst]
    panel, noise = image.panel, image.weights.noise
    whitened = np.nan_to_num(
        (panel.band.intensity - model) / np.sqrt(noise.compute_variance(model))
    )
    squares = uniform_filter(whitened, noise.block, mode="constant") ** 2 / noise.block_variance
    excess = np.maximum(squares - 4, 0) + 1e-12  # beyond two standard deviations

    def find_range(axis_values: np.ndarray, axis: int) -> list[float]:
        cumulative = np.cumsum(excess.sum(axis=axis))
        return sorted(np.interp([0.15, 0.85], cumulative / cumulative[-1], axis_values).tolist())

    half_height = (model.max(axis=1) + model.min(axis=1))[:, None] / 2
    is_on_peak = excess[model > half_height].sum() > excess.sum() / 2
    return {
        "source": panel.calibration.source,
        "temperature": panel.calibration.temperature,
        "energy_range": find_range(panel.band.energy, 1),
        "k_range": find_range(panel.index.side * panel.band.slit, 0),
        "part": "on the band's peak" if is_on_peak else "in the band's tails or the background",
    }


def check_calibration(fit: ImageFit) -> Check:
    """Check that the fit leaves each calibrated quantity within `MAX_PULL` of its error."""
    return check_pull("the calibration holds", *max(_list_pulls(fit), default=(0.0, "", "")))


def _list_pulls(fit: ImageFit) -> Iterator[tuple[float, str, str]]:
    for image in fit.images:
        calibration = image.panel.calibration
        quantities = {
            "E_F": ("Fermi level", calibration.level_given, "meV", 1e3, "fermi_level_error"),
            "temperature": ("temperature", True, "K", 1.0, "temperature_error"),
            "energy variance": (
                "energy resolution",
                calibration.resolution_given,
                "meV",
                1e3,
                "energy_resolution",
            ),
            "k variance": ("k resolution", calibration.k_resolution, "1/Å", 1.0, "k_resolution"),
        }
        for label, (name, is_calibrated, unit, scale, option) in quantities.items():
            prior = image.space[key := image.analyser.get_key(label)]
            if is_calibrated and prior.free.all():
                values = np.array([prior.mean.item(), fit.values[key]])
                values = FWHM * np.sqrt(values) if label.endswith("variance") else values
                shift = f"{scale * (values[1] - values[0]):+.2g} {unit} from its calibration"
                change = f"the {name} of {calibration.source} ({shift})"
                yield compute_pull(prior, fit.values[key]), change, option
