"""The likeliest line that a model lacks: a further band, or a replica of the strongest one.

A copy of a side's strongest band is shifted along k, and correlated with the residuals after all
the fitted parameters have been projected out (a matched filter).
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from holofermi.arpes.analysis.fits import ImageFit
from holofermi.arpes.calibration.cut import MIN_K_FERMI
from holofermi.arpes.model.image import Image
from holofermi.arpes.model.line import Replica
from holofermi.arpes.model.specification import ImageModel
from holofermi.inference.profiled import ProfiledDataset
from holofermi.io.tables import Floats

_MAX_SHIFT_COUNT = 30  # trial shifts on either side of the band, at least half a line width apart
_HEIGHT_RANGE = (0.02, 0.5)  # of the new line's starting intensity, relative to the band's


class Match(NamedTuple):
    """A copy that would gain `gain` in χ², and the `model` that has it.

    A copy that crosses E_F inside the window is a band with parameters of its own. Any other is a
    replica, which shares those of the strongest band.
    """

    gain: float
    model: ImageModel
    is_replica: bool


def find_matches(fit: ImageFit) -> list[Match]:
    """Return the best further band and the best replica, as far as the window has room for them."""
    sides = dict.fromkeys(side for side, _ in fit.model.bands)
    matches = sorted((m for s in sides for m in _match_side(fit, s)), key=lambda m: m.gain)
    return list({match.is_replica: match for match in matches}.values())


def split_strongest_band(fit: ImageFit) -> ImageModel:
    """Return the model with the strongest band of its worst panel split in two.

    A copy cannot find two similar bands that overlap, since each is narrower than the fitted pair.
    """
    side = fit.panels[int(np.argmax(fit.mean_squares))].index.side
    bands = list(fit.model.bands)
    position = next(index for index, (its_side, _) in enumerate(bands) if its_side == side)
    ridge = bands[position][1]
    half = ridge.half_width / 2
    inner, outer = (
        replace(ridge, k_fermi=ridge.k_fermi + s, half_width=half) for s in (-half, half)
    )
    bands[position] = (side, outer)
    return replace(fit.model, bands=(*bands, (side, inner)))


def _match_side(fit: ImageFit, side: int) -> Iterator[Match]:
    image = next(image for image in fit.images if image.panel.index.side == side)
    dispersion, slit = image.lines[0].dispersion, image.panel.band.slit
    ridge, k_fermi = dispersion.ridge, float(dispersion.compute_k_fermi(fit.values))
    step = max(ridge.half_width / 2, np.ptp(slit) / _MAX_SHIFT_COUNT)
    distances = np.r_[
        ridge.half_width / 2, np.arange(step + ridge.half_width / 2, np.ptp(slit), step)
    ]
    for direction in (1, -1):
        # A mirrored copy that crosses E_F near k_F would imitate the back-bent branch of a gap.
        allowed = distances[distances > (2 * ridge.half_width if direction < 0 else 0)]
        crossings = k_fermi + np.r_[-allowed, allowed]
        gains, heights = _apply_filter(fit, side, direction, crossings - direction * k_fermi)
        is_inside = (crossings > max(slit[0], MIN_K_FERMI)) & (crossings < slit[-1])
        for is_replica, selected in ((False, is_inside), (True, ~is_inside)):
            if not selected.any():
                continue
            best = np.flatnonzero(selected)[gains[selected].argmax()]
            height = float(np.clip(heights[best], *_HEIGHT_RANGE))
            if is_replica:
                replica = Replica(side, crossings[best] - direction * k_fermi, direction, height)
                model = replace(fit.model, replicas=(*fit.model.replicas, replica))
            else:
                changes = {"k_fermi": crossings[best], "slope": direction * ridge.slope}
                model = fit.model.with_band(
                    side, replace(ridge, height=height * ridge.height, **changes)
                )
            yield Match(float(gains[best]), model, is_replica)


def _apply_filter(
    fit: ImageFit, side: int, direction: int, shifts: Floats
) -> tuple[Floats, Floats]:
    """Return the gain in χ² and the relative height of the copy at each of the `shifts`."""
    posterior = fit.solution.posterior
    norms, overlaps = np.zeros(shifts.size), np.zeros(shifts.size)
    absorbed = np.zeros((len(posterior.widths), shifts.size))
    linearised = zip(posterior.linear.parts, posterior.predicted_residuals, strict=True)
    for image, dataset, (part, residuals) in zip(
        fit.images, fit.solution.datasets, linearised, strict=True
    ):
        if image.panel.index.side == side and shifts.size:
            copies = image.weights.whiten(_build_copies(fit, image, direction, shifts))
            copies = dataset.project(copies) if isinstance(dataset, ProfiledDataset) else copies
            norms += np.sum(copies**2, axis=0)
            overlaps -= residuals @ copies
            absorbed[part.columns] += part.jacobian.T @ copies
    root = posterior.covariance_root
    norms -= np.sum((root.T @ (posterior.widths[:, None] * absorbed)) ** 2, axis=0)
    # The height has a standard normal prior, so a copy that is hardly in the window gains nothing.
    heights = np.maximum(overlaps, 0) / (np.maximum(norms, 0) + 1)
    return heights * overlaps, heights


def _build_copies(fit: ImageFit, image: Image, direction: int, shifts: Floats) -> Floats:
    """Return the strongest band's image at each shift, of shape (rows, columns, shifts)."""
    analyser, bins, values = image.analyser, image.panel.bins, fit.values
    line = image.compute_line_intensity(image.lines[0], values)
    rows = analyser.build_row_matrices(values, bins)
    line, k = rows[len(rows) // 2][1] @ line, image.panel.pixels.columns.grid
    # Beyond the grid, the line continues with the tail of a Lorentzian at its brightest point.
    source = direction * (k - shifts[:, None])
    inside = np.clip(source, k[0], k[-1])
    peak = k[line.argmax(axis=1), None, None]
    width = image.lines[0].dispersion.ridge.half_width
    decay = ((inside - peak) ** 2 + width**2) / ((source - peak) ** 2 + width**2)
    copies = CubicSpline(k, line, axis=1)(inside) * decay
    return np.ascontiguousarray(
        (copies @ analyser.build_column_matrix(values, bins)).swapaxes(1, 2)
    )
