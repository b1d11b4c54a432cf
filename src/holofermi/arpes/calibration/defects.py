"""Pixels that are no measurement: those of `encoding` and `padding`, spikes, and faulty lines."""

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter

from holofermi.arpes.calibration.edge import interpolate_missing
from holofermi.arpes.calibration.encoding import (
    compute_overflow_correction,
    estimate_quantum,
    find_markers,
    find_near_saturation,
    find_saturation,
)
from holofermi.arpes.calibration.padding import find_padded_rows, find_padding
from holofermi.arpes.calibration.statistics import (
    DETECTION_THRESHOLD,
    LOCAL_SAMPLE_SIZE,
    compute_detection_limit,
)
from holofermi.io.tables import Floats

# A pixel is compared with the border of the 5 × 5 square around it. That ring lies outside a
# spike's own spot, but any band through the centre crosses it.
_RING = np.pad(np.zeros((3, 3), bool), 1, constant_values=True)
# A spike lies outside the ring's values by this many times their range (max - min): about 12
# standard deviations of noise.
SPIKE_THRESHOLD = 3.0
MAX_RELATIVE_INTENSITY = 100.0  # of a band, over the 99th percentile of the image
MAX_STRIPE_WIDTH = 8  # rows or columns
FLANK_WIDTH = 3  # lines on each side that a stripe is compared with
# A stripe lies outside its flanks' values by this many times their range. No peak wider than two
# pixels does.
STRIPE_THRESHOLD = 5.0


def repair_cut(cut: xr.DataArray) -> tuple[xr.DataArray, np.ndarray, list[str]]:
    """Undo overflow, and set invalid pixels to NaN.

    Returns:
        The repaired cut, the mask of its saturated region, which keeps its values, and a note on
        each kind of fault.
    """
    image, notes = cut.values.astype(float), []
    if (markers := find_markers(image)).any():
        values = " or ".join(f"{value:.10g}" for value in np.unique(image[markers]))
        notes.append(
            f"{markers.sum()} pixels hold {values}, a marker of invalid pixels, and were left out."
        )
        image[markers] = np.nan
    if (correction := compute_overflow_correction(image, cut.attrs["source"])).any():
        notes.append(
            f"{np.count_nonzero(correction)} pixels had an integer overflow, and were restored by "
            f"adding multiples of {correction[correction > 0].min():.10g}."
        )
        image += correction
    if (saturated := find_saturation(image)).any():
        near_limit = find_near_saturation(image, saturated)
        notes.append(
            f"{saturated.sum()} pixels are saturated at {np.nanmax(image):.10g}. They were left "
            + (
                f"out, with {near_limit.sum()} more near that limit."
                if near_limit.any()
                else "out."
            )
        )
        saturated |= near_limit
    if (defects := find_defects(np.where(saturated, np.nan, image))).any():
        notes.append(f"{defects.sum()} pixels were left out as spikes, faulty lines or padding.")
    image[defects] = np.nan
    return cut.copy(data=image), saturated, notes


def find_defects(image: Floats) -> np.ndarray:
    """Return the mask of the padding, spikes and faulty lines of an (energy, slit) image.

    A single cosmic ray would outweigh the counting noise, and a hot row could pass for the edge.
    """
    valid = ~np.isnan(image)
    nonzero_counts = np.count_nonzero(valid & (image != 0), axis=0)
    is_dead = (nonzero_counts == 0) & (np.median(nonzero_counts) >= LOCAL_SAMPLE_SIZE)
    defects = valid & is_dead | find_padding(image)
    remaining = np.where(defects, np.nan, image)
    min_excess = compute_detection_limit() * _estimate_electron_signal(remaining)
    defects |= _find_spikes(remaining, min_excess)
    for axis in (0, 1):
        # NaN is interpolated across the lines, so that it makes no stripe itself.
        lines = np.moveaxis(np.where(defects, np.nan, image), axis, 0)
        lines = np.nan_to_num(interpolate_missing(np.arange(len(lines), dtype=float), lines))
        # A line's median is its background, against which a weak fault shows even beside a band.
        for profile in (lines.mean(axis=1), np.median(lines, axis=1)):
            is_stripe = _find_stripes(profile, min_excess / lines.shape[1])
            defects |= valid & np.expand_dims(is_stripe, 1 - axis)
    return defects | valid & find_padded_rows(np.where(defects, np.nan, image))[:, None]


def _estimate_electron_signal(image: Floats) -> float:
    """Return the intensity that one electron adds: the ratio of the variance to the mean signal.

    On a CCD it can exceed the read noise by far, so that sparse electrons are outliers to their
    neighbours. The ratio is the median over the blocks with a signal, of which few hold a spike.
    """
    size = len(_RING)
    blocks = sliding_window_view(image, (size, size))[::size, ::size].reshape(-1, size, size)
    blocks = blocks[np.isfinite(blocks).all(axis=(1, 2))]
    quantum = estimate_quantum(np.unique(image[~np.isnan(image)]))
    if len(blocks) < LOCAL_SAMPLE_SIZE:
        return quantum
    # Mixed differences across an electron's spot cancel the slope of a band.
    differences = blocks[:, 2:] - blocks[:, :-2]
    variances = np.mean((differences[..., 2:] - differences[..., :-2]) ** 2, axis=(1, 2)) / 4
    signals = blocks.mean(axis=(1, 2))
    signals -= np.quantile(signals, 0.1)  # the dark level
    has_signal = signals > DETECTION_THRESHOLD * np.sqrt(np.median(variances)) / size
    if np.count_nonzero(has_signal) < LOCAL_SAMPLE_SIZE:
        return quantum
    return max(quantum, float(np.median(variances[has_signal] / signals[has_signal])))


def _find_spikes(image: Floats, min_excess: float) -> np.ndarray:
    def compute_ring_maximum(values: Floats) -> Floats:
        values = np.where(np.isnan(values), -np.inf, values)
        return maximum_filter(values, footprint=_RING, mode="constant", cval=-np.inf)

    high, low = compute_ring_maximum(image), -compute_ring_maximum(-image)
    spikes = _is_outlier(image, image, low, high, SPIKE_THRESHOLD, min_excess)
    if spikes.any():
        # Two spikes in each other's ring mask each other, so flag every pixel that is as intense
        # as the median spike and too intense for a band.
        max_intensity = MAX_RELATIVE_INTENSITY * np.nanquantile(image, 0.99)
        spikes |= image >= max(np.median(image[spikes]), max_intensity, 1e-300)
    return spikes


def _find_stripes(profile: Floats, min_excess: float) -> np.ndarray:
    """Return the mask of the short runs of `profile` that are outliers to both flanks."""
    is_stripe = np.zeros(profile.size, bool)
    padded = np.pad(profile, FLANK_WIDTH, constant_values=np.nan)
    centre = np.s_[FLANK_WIDTH:-FLANK_WIDTH]
    for width in range(1, min(MAX_STRIPE_WIDTH, profile.size // 4) + 1):
        windows = sliding_window_view(padded, width + 2 * FLANK_WIDTH)
        run, flanks = windows[:, centre], np.delete(windows, centre, axis=1)
        low, high = np.nanmin(flanks, axis=1), np.nanmax(flanks, axis=1)
        run_min, run_max = run.min(axis=1), run.max(axis=1)
        # With only one flank, a low run at either end or a high run at the start may be an edge.
        run_min[0], run_max[[0, -1]] = -np.inf, np.inf
        starts = _is_outlier(run_min, run_max, low, high, STRIPE_THRESHOLD, min_excess)
        is_stripe |= np.convolve(starts, np.ones(width)) > 0
    return is_stripe


def _is_outlier(
    minimum: Floats, maximum: Floats, low: Floats, high: Floats, threshold: float, min_excess: float
) -> np.ndarray:
    """Return where [minimum, maximum] is outside [low, high] by a margin.

    The margin is `threshold` × (high - low), and at least `min_excess`.
    """
    span = high - low
    if not (span > 0).any():
        return np.zeros(span.shape, bool)
    # With sparse counts all neighbours may be zero, so the median range is a lower bound.
    margin = np.maximum(threshold * span, max(threshold * np.median(span[span > 0]), min_excess))
    return (span >= 0) & ((minimum > high + margin) | (maximum < low - margin))
