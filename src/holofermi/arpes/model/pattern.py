"""A periodic pattern in the detector's gain, as a mesh or a channel plate leaves it.

It shows as isolated peaks in the spectrum of the relative residuals. Noise, stripes and a misfit
spread their power over many neighbouring frequencies.
"""

import numpy as np
from scipy.fft import fft2, fftfreq
from scipy.optimize import minimize

from holofermi.io.tables import Floats

_MAX_WAVE_COUNT = 12  # a hexagonal mesh has 3 fundamentals, and 6 first overtones
# A peak's power over the median of its neighbours. Noise exceeds it once in 2^40 frequencies, if
# the median is exact.
_MIN_PEAK_RATIO = 40.0
_NEIGHBOUR_RANGE = (4, 14)  # in frequency steps: beyond the main lobe of a peak


def fit_periodic_gain(model: Floats, measured: Floats, variance: Floats) -> Floats:
    """Return the relative gain of each pixel, less 1; 0 everywhere if there is no pattern."""
    valid = np.isfinite(measured) & (model > 0)
    relative = np.where(valid, measured / model - 1, 0.0)
    information = np.where(valid, model**2 / variance, 0.0)
    # A narrow band would otherwise have most of the weight, and broaden each peak into a streak.
    taper = np.outer(*(np.hanning(size + 2)[1:-1] for size in model.shape))
    weight = taper * np.minimum(information, np.quantile(information[valid], 0.6))
    phases, gain = list[Floats](), np.zeros_like(model)
    while len(phases) < _MAX_WAVE_COUNT:
        if (phase := _find_wave(weight * (relative - gain))) is None:
            break
        phases.append(phase)
        waves = np.stack([*np.cos(phases), *np.sin(phases)], axis=-1)
        weighted = (waves * information[..., None]).reshape(model.size, -1)
        normal = weighted.T @ waves.reshape(model.size, -1)
        gain = waves @ np.linalg.lstsq(normal, relative.ravel() @ weighted)[0]
    return gain


def _find_wave(image: Floats) -> Floats | None:
    """Return the phase, at each pixel, of the most isolated significant wave in the `image`."""
    power = np.abs(fft2(image)) ** 2
    frequencies = [fftfreq(size) for size in image.shape]
    cycles = np.hypot(*np.meshgrid(*(f * f.size for f in frequencies), indexing="ij"))
    candidates = np.where(cycles > _NEIGHBOUR_RANGE[0], power, 0.0)
    strongest = np.argsort(candidates, axis=None)[-400:]
    row, column = np.unravel_index(strongest, power.shape)
    # A streak has power along one direction, so the background is the largest over all directions.
    angles, distances = np.arange(16) * np.pi / 16, np.arange(*_NEIGHBOUR_RANGE)
    offsets = np.multiply.outer([np.cos(angles), np.sin(angles)], np.r_[-distances, distances])
    down, across = np.round(offsets).astype(int)
    neighbours = power[
        (row[:, None, None] + down) % power.shape[0],
        (column[:, None, None] + across) % power.shape[1],
    ]
    ratios = candidates[row, column] / (np.median(neighbours, axis=2).max(axis=1) + 1e-300)
    if ratios[best := ratios.argmax()] < _MIN_PEAK_RATIO:
        return None

    steps = [2 * np.pi * np.arange(size) / size for size in image.shape]

    def compute_loss(cycle_counts: Floats) -> float:
        left, right = (np.exp(-1j * n * step) for n, step in zip(cycle_counts, steps, strict=True))
        return -np.log(abs(left @ image @ right))

    start = np.array([row[best], column[best]], float)
    bounds = [(count - 1, count + 1) for count in start]
    down_cycles, across_cycles = minimize(compute_loss, start, bounds=bounds).x
    return np.add.outer(down_cycles * steps[0], across_cycles * steps[1])
