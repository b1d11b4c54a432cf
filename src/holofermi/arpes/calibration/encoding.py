"""Pixel values that come from the number format: markers, integer overflow and saturation.

A cut holds floats, and may have been rescaled, so each is detected from the values alone.
"""

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import bdtrc

from holofermi.arpes.calibration.statistics import (
    MEDIAN_CHI2,
    NOISE_FLOOR,
    ROUNDING_TOLERANCE,
    Z_THRESHOLD,
    compute_detection_limit,
)
from holofermi.errors import InputError
from holofermi.io.tables import Floats

MAX_MARKER_COUNT = 3  # distinct markers at each end of the range, such as -1 and -2
MIN_MARKER_RATIO = 3.0  # a marker's magnitude over that of the nearest valid value of its sign
MIN_MODULUS = 2**8  # counts: no integer type is smaller, so fainter images are not unwrapped
REFERENCE_LEVEL_COUNT = 10  # distinct values below the maximum, which give its expected frequency


def estimate_quantum(levels: Floats) -> float:
    """Return the value of one count from the sorted distinct values; tiny if they have no grid."""
    steps = np.diff(levels)
    return float(steps[steps < 1.5 * steps.min()].mean()) if steps.size else 1.0


def find_markers(image: Floats) -> np.ndarray:
    """Return the mask of pixels that hold an invalid-pixel marker, such as 2³² - 1 or -9999.

    A marker is an extreme value that is isolated from all others. A marker just above the valid
    range, such as 2¹⁶ - 1, is found by `find_saturation`.
    """
    levels, frequencies = np.unique_counts(image[~np.isnan(image)])
    markers = np.zeros(image.shape, bool)
    for count in range(1, min(MAX_MARKER_COUNT + 1, levels.size - 1)):
        marker, nearest = levels[-count], levels[-count - 1]
        min_gap = compute_detection_limit() * np.median(np.diff(levels[:-count]))
        # A value that occurs once is left to the detection of spikes.
        if frequencies[-count] > 1 and marker > MIN_MARKER_RATIO * abs(nearest) + min_gap:
            markers |= image >= marker

        marker, nearest = levels[count - 1], levels[count]
        if marker < MIN_MARKER_RATIO * min(nearest, 0):
            candidates = image <= marker
            # After subtraction of a dark level, the negative values lie among the next higher ones.
            is_adjacent = maximum_filter(candidates, 3)[image == nearest]
            if (nearest > 0 and marker < -nearest) or is_adjacent.mean() <= 0.5:
                markers |= candidates
    return markers


def find_saturation(image: Floats) -> np.ndarray:
    """Return the mask of pixels clipped at the maximum of `image`.

    Unclipped values become rarer toward the maximum, so a binomial test detects an excess there.
    """
    maximum = np.nanmax(image)
    clipped = image >= maximum - ROUNDING_TOLERANCE * abs(maximum)
    levels, frequencies = np.unique_counts(image[~clipped & ~np.isnan(image)])
    no_pixels, clipped_count = np.zeros_like(clipped), np.count_nonzero(clipped)
    reference = frequencies[-REFERENCE_LEVEL_COUNT:]
    # Symmetrisation and resampling duplicate all values alike.
    if levels.size < REFERENCE_LEVEL_COUNT or clipped_count < 3 * reference.min():
        return no_pixels
    level_count = (maximum - levels[-REFERENCE_LEVEL_COUNT]) / np.median(np.diff(levels))
    tie_count = clipped_count - 1  # every image has one pixel at its maximum
    p_value = bdtrc(tie_count - 1, tie_count + reference.sum(), 1 / (1 + level_count))
    # Normalising each MDC or EDC to its height leaves one pixel per line at the maximum.
    is_normalised = any(np.mean(clipped.sum(axis) == 1) > 0.5 for axis in (0, 1))
    # A plateau of noiseless data is approached smoothly.
    step = maximum - np.nanmedian(image[maximum_filter(clipped, 3) & ~clipped])
    is_smooth = step < NOISE_FLOOR * maximum
    is_chance = p_value > np.exp(-compute_detection_limit())
    return no_pixels if is_chance or is_normalised or is_smooth else clipped


def find_near_saturation(image: Floats, clipped: np.ndarray) -> np.ndarray:
    """Return the mask of unclipped pixels whose expected value is near the saturation limit.

    Only downward fluctuations of such pixels escape clipping, so they are biased. A threshold on
    their own values would be biased in the same way. The expected value is instead the mean of two
    opposite neighbours, in the direction where that is largest.
    """
    limit, padded = np.nanmax(image), np.pad(image, 1, mode="reflect")
    predictions = [
        (np.roll(padded, (i, j), (0, 1)) + np.roll(padded, (-i, -j), (0, 1)))[1:-1, 1:-1] / 2
        for i, j in ((0, 1), (1, 0), (1, 1), (1, -1))
    ]
    # The noise near the limit, from the direction in which the intensity is smoothest.
    is_intense = ~clipped & (image >= np.nanmax(image[~clipped]) / 2)
    squares = np.fmin.reduce([np.nanmedian((image - p)[is_intense] ** 2) for p in predictions])
    sigma = np.sqrt(squares / (1.5 * MEDIAN_CHI2))
    is_near = np.fmax.reduce(predictions) > limit - Z_THRESHOLD * sigma
    return is_near & ~clipped & ~np.isnan(image)


def compute_overflow_correction(image: Floats, source: str) -> Floats:
    """Return what each pixel lost to signed or unsigned integer overflow; zeros if none did.

    The modulus is the next power of two above the range of the counts. The unwrapped image is
    accepted only if it has no discontinuity left at the corrected pixels.

    Raises:
        InputError: The counts overflowed, but cannot be unwrapped unambiguously.
    """
    no_correction = np.zeros_like(image)
    levels = np.unique(image[~np.isnan(image)])
    quantum = estimate_quantum(levels)
    modulus = 2 ** np.ceil(np.log2(np.ptp(levels) / quantum + 0.5))
    # A zero may be a dead pixel, and a repeated maximum a marker.
    phase = np.where((image == 0) | find_saturation(image), np.nan, image) / (modulus * quantum)
    has_jump = any((np.abs(np.diff(phase, axis=axis)) > 0.5).any() for axis in (0, 1))
    if modulus < MIN_MODULUS or not has_jump:
        return no_correction
    wrap_counts = _count_wraps(phase)
    before, after = (
        _count_discontinuities(values, wrap_counts > 0) for values in (phase, phase + wrap_counts)
    )
    per_pixel = 3 * image.ndim  # one wrapped pixel enters three second differences along each axis
    if before >= per_pixel and not after:
        return np.asarray(wrap_counts * modulus * quantum)
    if before >= 3 * per_pixel and after < 2 * before / 3:
        raise InputError(
            f"{source}: the intensity wraps around near {modulus * quantum:.6g}, as after an "
            "integer overflow, and the true counts cannot be recovered. Export the data with a "
            "wider integer type, or set the affected region to NaN."
        )
    return no_correction


def _count_wraps(phase: Floats) -> Floats:
    """Return the integers ≥ 0 that make `phase`, whose period is 1, continuous.

    Differences are summed along the spanning tree of the smallest wrapped differences. It follows
    the contours, so it reaches a narrow peak along the band and not across its steep flanks.
    """
    indices, values = np.arange(phase.size).reshape(phase.shape), phase.ravel()
    start = np.concatenate([indices[:-1].ravel(), indices[:, :-1].ravel()])
    end = np.concatenate([indices[1:].ravel(), indices[:, 1:].ravel()])
    # Weights are positive, and an edge to a missing pixel is used last.
    weights = 1 + np.nan_to_num(np.abs((values[end] - values[start] + 0.5) % 1 - 0.5), nan=1)
    tree = minimum_spanning_tree(coo_array((weights, (start, end)), (phase.size, phase.size)))
    parents = np.maximum(breadth_first_order(tree, 0, directed=False)[1], 0)
    wrap_counts = np.nan_to_num(np.round(values[parents] - values))
    while parents.any():  # pointer jumping sums each path to the root
        wrap_counts, parents = wrap_counts + wrap_counts[parents], parents[parents]
    wrap_counts = np.where(np.isnan(phase), np.nan, wrap_counts.reshape(phase.shape))
    # The highest energies are the darkest, so their median pixel has not overflowed.
    valid_counts = np.isfinite(phase).sum(axis=1)
    last_row = wrap_counts[valid_counts > valid_counts.max() / 2][-1]
    return np.fmax(wrap_counts - np.floor(np.nanmedian(last_row)), 0)


def _count_discontinuities(phase: Floats, region: np.ndarray) -> int:
    """Count the second differences above half a period that involve a pixel of `region`."""
    counts = [
        np.count_nonzero(
            (np.abs(np.diff(values, 2, axis=0)) > 0.5) & (mask[:-2] | mask[1:-1] | mask[2:])
        )
        for values, mask in ((phase, region), (phase.T, region.T))
    ]
    return int(np.sum(counts))
