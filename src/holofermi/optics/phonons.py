"""Narrow infrared phonon lines, found in the mean over temperatures without a model of the metal.

A line adds ε = S Ω² / (Ω² - ω² - iγω). The metal is any spline that is smooth in ln ω.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline
from scipy.ndimage import median_filter, percentile_filter
from scipy.optimize import least_squares

from holofermi.inference.checks import SIGNIFICANCE
from holofermi.io.tables import Floats
from holofermi.optics.conductivity import VACUUM_PERMITTIVITY
from holofermi.optics.reading import Spectrum
from holofermi.terms.grid import Complexes

_MAX_LINE_ENERGY = 0.2  # eV: only bonds to hydrogen vibrate faster
_MAX_LINE_COUNT = 12
_RELATIVE_WIDTHS = (0.01, 0.025, 0.06)  # γ/Ω of the matched filters
_MAX_RELATIVE_WIDTH = 0.12  # a broader line cannot be told from the electrons
_GRID_STEP = 0.004  # in ln ω
_KNOT_SPACING = 0.35  # of the metal's spline, in ln ω
_MIN_RELATIVE_HEIGHT = 0.004  # of a line, as a fraction of |σ|; a lower one biases nothing


class PhononLine(NamedTuple):
    """Ω and γ in eV, and the strength S."""

    energy: float
    width: float
    strength: float


def compute_line_shapes(energy: Floats, centres: Floats, widths: Floats) -> Complexes:
    """Return σ in S/cm, of shape (energy, lines), for S = 1."""
    omega = energy[:, None]
    response = centres**2 / (centres**2 - omega**2 - 1j * widths * omega)
    return -1j * VACUUM_PERMITTIVITY * omega * response


def find_phonon_lines(
    spectra: Sequence[Spectrum], window: tuple[float, float], is_complex: bool
) -> list[PhononLine]:
    """Return the significant lines within the `window` in eV, in the order of their energies."""
    low = max(window[0], *(spectrum.energy[0] for spectrum in spectra))
    high = min(window[1], 1.3 * _MAX_LINE_ENERGY, *(spectrum.energy[-1] for spectrum in spectra))
    energy = spectra[0].energy[(spectra[0].energy >= low) & (spectra[0].energy <= high)]
    cells = np.unique(np.log(energy) // _GRID_STEP, return_inverse=True)[1]
    counts = np.bincount(cells)
    if high <= low or counts.size < 6 * (knot_count := int(np.log(high / low) / _KNOT_SPACING) + 2):
        return []  # the sampling resolves no narrow line
    parts = (np.real, np.imag)[: 1 + is_complex]
    mean = [
        np.mean([np.interp(energy, s.energy, part(s.conductivity)) for s in spectra], axis=0)
        for part in parts
    ]
    energy, *mean = (np.bincount(cells, column) / counts for column in (energy, *mean))
    size = np.linalg.norm(mean, axis=0)
    size = median_filter(size, 21, mode="nearest")
    knots = np.pad(np.log(np.geomspace(energy[0], energy[-1], knot_count)), 3, mode="edge")
    spline = BSpline.design_matrix(np.log(energy), knots, 3, extrapolate=True).toarray()
    basis = np.linalg.qr(spline / (size * energy)[:, None])[0]

    def remove_metal(columns: Sequence[Floats]) -> Floats:
        weighted = [column / size[:, None] for column in columns]
        return np.vstack([column - basis @ (basis.T @ column) for column in weighted])

    def build_shapes(logarithms: Floats) -> Floats:
        centres, ratios = np.exp(logarithms.reshape(-1, 2).T)
        shapes = compute_line_shapes(energy, centres, centres * ratios)
        return remove_metal([part(shapes) for part in parts])

    def solve_strengths(logarithms: Floats) -> tuple[Floats, Floats]:
        strengths = np.linalg.lstsq(shapes := build_shapes(logarithms), target)[0]
        return strengths, target - shapes @ strengths

    target = remove_metal([column[:, None] for column in mean])[:, 0]
    centres = energy[energy < _MAX_LINE_ENERGY][::2]
    candidates = np.log([(centre, ratio) for ratio in _RELATIVE_WIDTHS for centre in centres])
    if not candidates.size:
        return []
    filters = build_shapes(candidates)
    norms = np.linalg.norm(filters, axis=0).reshape(len(_RELATIVE_WIDTHS), -1)
    heights = VACUUM_PERMITTIVITY * centres / np.interp(centres, energy, size)
    heights = heights / np.array(_RELATIVE_WIDTHS)[:, None]
    spacing = np.median(np.diff(np.log(energy)))
    limits = np.log([(energy[0], spacing / 4), (energy[-1], _MAX_RELATIVE_WIDTH)])

    lines, residuals = np.zeros((0, 2)), target
    for _ in range(_MAX_LINE_COUNT):
        response = (residuals @ filters).reshape(norms.shape) / norms
        # The filter's own scatter covers noise that is correlated or that depends on ω.
        # Its lower tercile, 0.43 standard deviations, is not raised by neighbouring lines.
        scatter = percentile_filter(abs(response), 100 / 3, (1, centres.size // 3 | 1)) / 0.43
        is_new = np.all(abs(np.log(centres)[:, None] - lines[:, 0]) > np.exp(lines[:, 1]), axis=1)
        is_visible = is_new & (response / norms * heights > _MIN_RELATIVE_HEIGHT)
        is_significant = response > SIGNIFICANCE * scatter
        if not (is_visible & is_significant).any():
            break
        best = np.where(is_visible & is_significant, response, 0).argmax()
        start = np.clip(np.vstack([lines, candidates[best]]), *limits)
        lines = least_squares(
            lambda logarithms: solve_strengths(logarithms)[1],
            start.ravel(),
            bounds=np.tile(limits, len(start)),
            x_scale=np.tile([0.01, 1.0], len(start)),
            ftol=1e-3,
            max_nfev=10,
        ).x.reshape(-1, 2)
        residuals = solve_strengths(lines)[1]
    if not lines.size:
        return []
    fitted = zip(np.exp(lines).tolist(), solve_strengths(lines)[0].tolist(), strict=True)
    return sorted(
        PhononLine(e, e * ratio, strength) for (e, ratio), strength in fitted if strength > 0
    )
