"""The Fermi level of a cut: given, measured on gold, or fitted to the cut's own edge."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

from holofermi.arpes.calibration.bend import Bend, measure_bend, straighten_edge
from holofermi.arpes.calibration.edge import (
    WEAK_STEP_HEIGHT,
    Edge,
    compute_edge_width,
    compute_mean_edc,
    fit_edge,
    interpolate_missing,
    locate_edge,
)
from holofermi.arpes.calibration.gold import GoldEdge, check_gold_axis, fit_gold_edge
from holofermi.arpes.calibration.statistics import Z_THRESHOLD
from holofermi.errors import InputError
from holofermi.io.tables import Floats
from holofermi.spectra.units import BOLTZMANN

DRIFT_ERROR = 0.001  # eV: the change of the level and of its bend between the gold and the sample
# eV: an offset or a bend of the level that can go unnoticed. It is the error of either where it was
# not measured, and an edge further than this from the stated level gives a note.
LEVEL_TOLERANCE = 0.005
MAX_GAP = 0.05  # eV: the largest shift of the leading edge by a superconducting gap
MIN_EDGE_WIDTH = 0.7  # k_B T: less contradicts the temperature, as the Fermi function has 1.8
# In a sample, the minimum of the linewidth at E_F mimics a bend of up to half the edge's width. So
# a bend is removed only above this fraction of the width; the image fit models smaller ones.
MIN_RELATIVE_BEND = 0.8
MIN_BEND = 0.008  # eV: interpolation broadens a sharp edge more than a smaller bend does
MAX_BEND = 0.08  # eV: a straight slit bends the edge less in any analyser that resolves a kink
MAX_BEND_TEMPERATURE = 100.0  # K: in a warmer cut's wide edge, a band's dispersion mimics a bend
BACKGROUND_STRIP_COUNT = 16  # the background is the median of these strips: a band crosses few


@dataclass(frozen=True, eq=False)
class FermiLevel:
    """`level` ± `error` in eV, on the cut's ascending energy axis.

    `given` is true unless the level comes from the cut's own `edge`. Moving each column down by
    `shifts`, in eV, straightens the edge to within `bend_error`. `gold` is None unless the gold has
    the cut's level, and so its photon energy and resolution.
    """

    level: float
    error: float
    given: bool
    edge: Edge | None
    gold: GoldEdge | None
    shifts: Floats
    bend_error: float
    notes: tuple[str, ...]


def get_energy_sign(cut: xr.DataArray) -> int:
    """Return -1 if the file's axis is binding energy, whose negative is the cut's; otherwise 1."""
    return int(float(cut.attrs.get("file_energy_sign", 1)))


def estimate_edge_energy(cut: xr.DataArray) -> float | None:
    """Estimate the energy of the edge in the cut's mean EDC; return None if there is none."""
    energy = cut[cut.dims[0]].values
    estimate = locate_edge(energy, compute_mean_edc(energy, cut.values))
    return estimate[0] if estimate else None


def find_fermi_level(
    cut: xr.DataArray,
    columns: np.ndarray,
    temperature: float,
    temperature_err: float,
    input_level: float | None = None,
    input_error: float | None = None,
    gold: xr.DataArray | None = None,
) -> FermiLevel:
    """Straighten the edge, and find its level at the strongest band crossing within `columns`.

    `input_level`, on the file's own axis, takes precedence over the gold's level, and that over
    the level of the cut's own edge.
    """
    energy, slit = (cut[dim].values for dim in cut.dims)
    image, sign, notes = cut.values, get_energy_sign(cut), []
    if is_normalised := _is_normalised(image):
        notes.append("Every MDC has been scaled to one height or area, which hides the Fermi edge.")

    bend_error = LEVEL_TOLERANCE
    if gold is not None:
        check_gold_axis(gold, str(cut.dims[1]), slit[columns])
        bend = measure_bend(gold[gold.dims[0]].values, gold[gold.dims[1]].values, gold.values, 0.0)
    else:
        bend = None if is_normalised else _measure_sample_bend(energy, slit, image, temperature)
    anchor = _find_crossing_position(energy, slit[columns], image[:, columns])
    shifts = np.zeros_like(slit)
    if bend is not None and bend.significant:
        shifts = bend.height(slit) - bend.height(anchor)
        image = straighten_edge(energy, image, shifts)
        notes.append(
            f"The edge was straightened from {'the cut itself' if gold is None else 'the gold'}: "
            f"its height varied by {1e3 * np.ptp(shifts):.1f} meV along the slit."
        )
    if bend is not None and gold is not None:
        uncorrected = np.ptp((bend.height(slit) - shifts)[columns])
        bend_error = float(np.linalg.norm([DRIFT_ERROR, bend.error, uncorrected]))

    edge = None
    if not is_normalised:
        edge = _fit_sample_edge(energy, image[:, columns], temperature)
        estimate = locate_edge(energy, compute_mean_edc(energy, image[:, columns]))
        if estimate and estimate[1] < MIN_EDGE_WIDTH * BOLTZMANN * temperature:
            notes.append(
                f"The Fermi edge is sharper than {temperature:g} K allows. Check `temperature`."
            )

    gold_edge = None
    if gold is not None:
        gold_edge = fit_gold_edge(gold, bend, anchor, temperature, temperature_err)
        if not _is_same_level(gold_edge, edge, energy):
            notes.append(
                f"The gold's edge, at {get_energy_sign(gold) * gold_edge.level:.4f} eV, is too far "
                "from the cut's to be its Fermi level, so only its bend was used."
            )
            gold_edge = None

    error = DRIFT_ERROR if input_error is None else input_error
    if input_level is not None:
        level, origin = sign * input_level, "given"
    elif gold_edge is not None:
        level, origin = gold_edge.level, "gold's"
        error = float(np.hypot(error, gold_edge.level_err))
    elif edge is not None:
        level, error, origin = edge.level, edge.level_err, "fitted"
        if edge.has_peak:
            notes.append(
                "A peak or a gap near the Fermi edge shifts it, which increases the error of "
                "E_F. Give `gold` or `fermi_level` if gold was measured."
            )
    elif cut.dims[0] == "energy":
        level, origin = 0.0, "axis's"
        error = LEVEL_TOLERANCE if input_error is None else input_error
    else:
        raise InputError(
            f"{cut.attrs['source']} shows no Fermi edge within the k window. Give `fermi_level` in "
            "eV, on the file's axis; or, if that axis is not kinetic energy, name it with `axes`."
        )

    stated_level = 0.0 if origin == "fitted" and cut.dims[0] == "energy" else level
    if edge is None:
        notes.append(f"No Fermi edge was found: E_F = {sign * level + 0:g} eV was not checked.")
    elif abs(edge.level - stated_level) > max(LEVEL_TOLERANCE, 2 * edge.level_err):
        notes.append(
            f"The edge lies at {sign * edge.level:.4f} eV on the file's axis, not at "
            f"{sign * stated_level + 0:g} eV. The {origin} level was used; `fermi_level` sets it. "
            "A gap would move the edge too."
        )
    is_given = origin != "fitted"
    return FermiLevel(level, error, is_given, edge, gold_edge, shifts, bend_error, tuple(notes))


def _fit_sample_edge(energy: Floats, image: Floats, temperature: float) -> Edge | None:
    """Return the edge of the mean EDC, unless that of the background is more reliable.

    The mean has the better statistics. But a flat band or a gap near E_F lowers its edge, and a
    masked peak raises it, since the interpolation cuts that peak off.
    """
    is_missing, image = np.isnan(image), np.nan_to_num(interpolate_missing(energy, image))
    strips = [strip.mean(axis=1) for strip in np.array_split(image, BACKGROUND_STRIP_COUNT, axis=1)]
    edcs = image.mean(axis=1), np.median(strips, axis=0)
    mean, background = (fit_edge(energy, edc, temperature) for edc in edcs)
    if mean is None or background is None:
        return mean
    # The median of sparse counts has weak steps of its own above the edge.
    if np.ptp(background.model) < WEAK_STEP_HEIGHT * np.ptp(edcs[1][energy >= mean.energy[0]]):
        return mean
    # Lorentzian tails grow with the linewidth below E_F, which shifts their edge by up to half its
    # width.
    width = compute_edge_width(background.resolution, temperature)
    error = float(np.hypot(background.level_err, width / 3))
    rows = np.abs(energy - mean.level + width) < 2 * width
    if _is_peak_masked(image[rows], is_missing[rows]):
        # Tails and a masked peak both raise an edge. A mask across the edge widens it instead.
        is_better = mean.level < background.level and mean.resolution < background.resolution
        mean = replace(mean if is_better else background, level_err=error)
    if max(background.level - mean.level, mean.level_err) < 2 * error:
        return mean
    return replace(background, level_err=error, has_peak=True)


def _is_peak_masked(image: Floats, is_missing: np.ndarray) -> bool:
    """Return whether a column at the peak of the MDC lacks more pixels than most others do."""
    mdc, missing_counts = image.sum(axis=0), is_missing.sum(axis=0)
    at_peak = mdc > (mdc.max() + np.median(mdc)) / 2
    return bool(np.any(missing_counts[at_peak] > np.median(missing_counts) + 1))


def _measure_sample_bend(
    energy: Floats, slit: Floats, image: Floats, temperature: float
) -> Bend | None:
    """Return the bend of the sample's own edge, if the band cannot have mimicked it."""
    if temperature > MAX_BEND_TEMPERATURE:
        return None
    if (bend := measure_bend(energy, slit, image, temperature)) is None:
        return None
    min_bend = max(MIN_RELATIVE_BEND * bend.width, MIN_BEND)
    return bend if min_bend < np.ptp(bend.height(slit)) < MAX_BEND else None


def _find_crossing_position(energy: Floats, slit: Floats, image: Floats) -> float:
    """Return the slit position of the strongest MDC peak, at the leading edge of that peak."""
    image = np.nan_to_num(interpolate_missing(energy, image))
    level, _ = locate_edge(energy, image.mean(axis=1)) or (energy[-1], 0.0)
    rows = gaussian_filter(image, (1, slit.size / 100))[energy >= level - MAX_GAP]
    peak_heights = rows.max(axis=1) - np.median(rows, axis=1)
    leading_row = rows[peak_heights >= peak_heights.max() / 2][-1]
    return float(slit[np.argmax(leading_row)])


def _is_same_level(gold_edge: GoldEdge, sample_edge: Edge | None, energy: Floats) -> bool:
    """Return False for gold measured at another photon energy. A gap only lowers a cut's edge."""
    if sample_edge is None:
        return bool(energy[0] < gold_edge.level < energy[-1] + np.ptp(energy))
    tolerance = max(LEVEL_TOLERANCE, Z_THRESHOLD * sample_edge.level_err)
    return -tolerance < gold_edge.level - sample_edge.level < MAX_GAP + tolerance


def _is_normalised(image: Floats) -> bool:
    """Return whether most rows have the same maximum or the same sum, to 1e-5."""
    image = np.nan_to_num(image)
    return any(
        np.mean(np.abs(norms - np.median(norms)) < 1e-5 * np.median(norms)) > 0.5
        for norms in (image.max(axis=1), image.sum(axis=1))
    )
