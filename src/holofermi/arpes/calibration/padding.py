"""Zeros that pad an image where a correction or a conversion to momentum left no data.

Padding differs from zero counts in that the count rate begins abruptly at a regular boundary. Each
border is treated as the start of the rows of a flipped or transposed view of the image.
"""

import numpy as np
from scipy.ndimage import convolve1d, grey_opening

from holofermi.arpes.calibration.statistics import (
    LOCAL_SAMPLE_SIZE,
    ROUNDING_TOLERANCE,
    compute_detection_limit,
)
from holofermi.io.tables import Floats

STRIP_WIDTH = 8  # pixels inside the boundary, over which the count rate is compared
MIN_ONSET_RATIO = 0.5  # the rate at the boundary over the strip's mean; a flank or edge has less
# At that rate, the zeros before the boundary lack a number of counts, which is -ln(probability). An
# image is padded if this deficit exceeds what the choice of a boundary explains in each row.
MIN_DEFICIT_PER_ROW = 2.0
MAX_COUNTS = 10  # counts are clipped here, so that a band beside the boundary does not hide it


def find_padding(image: Floats) -> np.ndarray:
    """Return the mask of the zeros that pad the borders of an (energy, slit) image."""
    one_count = max(
        np.min(image, where=image > 0, initial=np.inf), ROUNDING_TOLERANCE * np.nanmax(image)
    )
    counts, padding = np.abs(image) / one_count, np.zeros(image.shape, bool)
    views = [(counts, padding), (counts[:, ::-1], padding[:, ::-1]), (counts.T, padding.T)]
    if any(_has_abrupt_onset(view) for view, _ in views):
        for view, mask in views:
            mask |= _find_leading_padding(view)
        # A sharp Fermi edge is abrupt too, so at high energies the boundary must also be dark.
        padding[::-1] |= _find_leading_padding(counts[::-1].T, require_dark=True).T
    return padding & ~np.isnan(image)


def find_padded_rows(image: Floats) -> np.ndarray:
    """Return the mask of the empty rows at the high-energy end, if the counts end abruptly."""
    rows = np.nan_to_num(image[::-1])
    first = np.argmax(rows.any(axis=1))
    strip = rows[first : first + STRIP_WIDTH]
    is_dense = np.count_nonzero(strip[0]) > strip.shape[1] / 2
    is_abrupt = is_dense and strip[0].mean() > MIN_ONSET_RATIO * strip.mean()
    return is_abrupt & (np.arange(len(rows)) < first)[::-1]


def _extract_strips(counts: Floats) -> tuple[np.ndarray, np.ndarray, Floats]:
    """Return the rows that have counts, their boundary column, and the strip that follows it.

    The strip is zero in a row that has no zero before its boundary.
    """
    rows = np.flatnonzero((counts > 0).any(axis=1))
    # The boundary is the lower envelope of the first count. In unpadded data it then lies where a
    # strip's worth of rows holds about one count.
    boundary = grey_opening(np.argmax(counts > 0, axis=1)[rows], STRIP_WIDTH + 1, mode="nearest")
    columns = np.minimum(boundary[:, None] + 1 + np.arange(STRIP_WIDTH), counts.shape[1] - 1)
    follows_zero = (boundary > 0) & (counts[rows, boundary - 1] == 0)
    return rows, boundary, np.nan_to_num(counts[rows[:, None], columns]) * follows_zero[:, None]


def _has_abrupt_onset(counts: Floats) -> bool:
    """Test the count rate in the two pixels after the boundary, summed over all rows."""
    _, boundary, strips = _extract_strips(counts)
    zero_counts, strips = np.minimum(boundary, STRIP_WIDTH), np.minimum(strips, MAX_COUNTS)
    onset = strips[:, :2].mean(axis=1)
    # A narrow band without a background begins abruptly too, but it does not fill the strip.
    deficit = zero_counts @ np.minimum(onset, 1 + 2 * strips.min(axis=1))
    return bool(
        deficit > compute_detection_limit() + MIN_DEFICIT_PER_ROW * np.count_nonzero(boundary)
        and zero_counts @ onset > MIN_ONSET_RATIO * zero_counts @ strips.mean(axis=1)
    )


def _find_leading_padding(counts: Floats, require_dark: bool = False) -> np.ndarray:
    """Return the mask of the padding at the start of each row, with its first pixel of data.

    That pixel may be only partly filled, and it was selected for being nonzero.
    """
    rows, boundary, strips = _extract_strips(counts)

    def pool_rows(values: Floats) -> Floats:
        return np.asarray(convolve1d(values, np.ones(LOCAL_SAMPLE_SIZE), mode="constant"))

    clipped = np.minimum(strips, MAX_COUNTS)
    onset, mean = pool_rows(clipped[:, :2].mean(axis=1)), pool_rows(clipped.mean(axis=1))
    is_padded = (boundary > 0) & (onset > MIN_ONSET_RATIO * mean)
    if require_dark:
        row_medians = np.nanmedian(counts[rows], axis=1) * (boundary > 0)
        is_padded &= pool_rows(strips.mean(axis=1)) < 0.5 * pool_rows(row_medians)
    padding = np.zeros(counts.shape, bool)
    padding[rows] = is_padded[:, None] & (np.arange(counts.shape[1]) <= boundary[:, None])
    return padding
