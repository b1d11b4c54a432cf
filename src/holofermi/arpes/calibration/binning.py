"""Averages over neighbouring pixels."""

import numpy as np
from scipy.ndimage import binary_opening

from holofermi.arpes.calibration.cut import Band
from holofermi.arpes.calibration.edge import interpolate_missing
from holofermi.io.tables import Floats

MAX_GAP_WIDTH = 2  # pixels along a row that may be interpolated


def split_into_bins(values: Floats, size: int) -> Floats:
    """Split the first axis into bins of `size`; a remainder is dropped at the start."""
    return values[len(values) % size :].reshape(-1, size, *values.shape[1:])


def bin_band(band: Band, rows: int, columns: int) -> tuple[Band, Floats]:
    """Return the band in bins of `rows` × `columns` pixels, and each bin's valid fraction.

    Narrow gaps are first interpolated along the row, so that they do not shift a bin's centre. A
    bin that overlaps a wider gap is NaN, since interpolation would cut off a peak, and so is one
    in which most pixels were not measured.
    """
    valid = ~np.isnan(band.intensity)
    image = interpolate_missing(band.slit, band.intensity.T).T
    image[binary_opening(~valid, np.ones((1, MAX_GAP_WIDTH + 1)))] = np.nan

    def average_bins(values: Floats) -> Floats:
        return split_into_bins(split_into_bins(values, rows).mean(axis=1).T, columns).mean(axis=1).T

    valid_fraction, image = average_bins(valid), average_bins(image)  # type: ignore[arg-type]
    valid_fraction[(valid_fraction <= 0.5) | np.isnan(image)] = 0
    image[valid_fraction == 0] = np.nan
    energy, slit = split_into_bins(band.energy, rows), split_into_bins(band.slit, columns)
    return Band(energy.mean(axis=1), slit.mean(axis=1), image, band.fermi_kinetic), valid_fraction
