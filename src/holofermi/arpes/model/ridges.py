"""Where bands cross the Fermi level, found with no starting guess.

The rows just below E_F are sheared along every trial slope and summed (a Radon transform). A band
is a peak of that sum, and its slope is the one at which the peak stands out most.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from holofermi.arpes.calibration.binning import bin_band
from holofermi.arpes.calibration.cut import Band
from holofermi.arpes.calibration.statistics import DETECTION_THRESHOLD
from holofermi.io.tables import Floats

_MAX_DEPTH = 0.12  # eV: a kinked band stays within its own width of a straight line this far down
_IMAGE_SHAPE = (16, 192)  # the image is averaged to about this size
_TRIAL_SLOPES = np.outer((-1, 1), np.geomspace(0.04, 5, 40)).ravel()  # dk/dE: v from 0.2 to 25 eV Å
_MIN_RELATIVE_HEIGHT = 0.15  # of the strongest peak; a fainter band is found in the residuals


@dataclass(frozen=True)
class Ridge:
    """The line k = `k_fermi` + `slope` E, with its `half_width` in 1/Å and its `height`.

    The height is in units of the image's peak.
    """

    k_fermi: float
    slope: float
    half_width: float
    height: float


def find_ridges(band: Band) -> list[Ridge]:
    """Return the clearly visible bands, the strongest first."""
    top = min(band.energy[-1], 0.0)
    band = band.select_pixels((band.energy <= top) & (band.energy >= top - _MAX_DEPTH))
    band, _ = bin_band(
        band, max(band.energy.size // _IMAGE_SHAPE[0], 1), -(-band.slit.size // _IMAGE_SHAPE[1])
    )
    k, step = np.linspace(band.slit[0], band.slit[-1], band.slit.size, retstep=True)
    valid = np.isfinite(band.intensity)
    valid_rows = np.flatnonzero(valid.sum(axis=1) > 1)
    if valid_rows.size < 2:
        return []
    rows = np.array(
        [np.interp(k, band.slit[valid[i]], band.intensity[i, valid[i]]) for i in valid_rows]
    )
    rows /= np.abs(rows).max() or 1.0
    middle = band.energy[valid_rows].mean()
    profiles = _average_sheared_rows(
        rows, np.outer(_TRIAL_SLOPES, band.energy[valid_rows] - middle) / step
    )

    # Minus the second derivative of a Gaussian, scaled so that noise gives the same at any width.
    widths = np.geomspace(1, max(k.size / 8, 2), 6)
    responses = np.array(
        [-(w**2.5) * gaussian_filter1d(profiles, w, order=2, mode="nearest") for w in widths]
    )
    scale, slope, _ = np.unravel_index(responses.argmax(), responses.shape)
    smoothing = max(widths[scale] / 4, 0.7)
    profile = gaussian_filter1d(profiles[slope], smoothing, mode="nearest")
    # Alternating signs cancel the bands between neighbouring rows, and keep the noise.
    alternating = gaussian_filter1d(np.diff(rows, 2, axis=0), smoothing, axis=1)
    noise = 1.48 * np.median(np.abs(alternating)) / np.sqrt(6 * len(rows))
    peaks, shapes = find_peaks(profile, prominence=DETECTION_THRESHOLD * noise, width=0)

    ridges = []
    for peak, height, width in zip(peaks, shapes["prominences"], shapes["widths"], strict=True):
        if height >= _MIN_RELATIVE_HEIGHT * shapes["prominences"].max():
            by_slope = responses[np.abs(np.log(2 * widths / width)).argmin(), :, peak]
            dk_dE = _TRIAL_SLOPES[by_slope.argmax()]
            ridges.append(Ridge(k[peak] - dk_dE * middle, dk_dE, step * width / 2, height))
    return sorted(ridges, key=lambda ridge: -ridge.height)


def _average_sheared_rows(rows: Floats, shifts: Floats) -> Floats:
    """Return the mean of the `rows`, each read `shifts[slope, row]` columns further on."""
    last = rows.shape[1] - 1
    positions = np.clip(np.arange(last + 1) + shifts[..., None], 0, last)
    left, index = np.minimum(positions.astype(int), last - 1), np.arange(len(rows))[:, None]
    fraction = positions - left
    return ((1 - fraction) * rows[index, left] + fraction * rows[index, left + 1]).mean(axis=1)
