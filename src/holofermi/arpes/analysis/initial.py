"""From calibrated cuts to a first, approximate fit, with no starting guess."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from holofermi.arpes.analysis.fits import (
    MAX_STEPS,
    TRIAL_STEPS,
    ImageFit,
    descend_images,
    fit_images,
)
from holofermi.arpes.calibration.cut import MIN_K_FERMI, Calibration
from holofermi.arpes.io.axes import MIN_PIXELS
from holofermi.arpes.model.band_index import BandIndex, get_label
from holofermi.arpes.model.image import Image
from holofermi.arpes.model.line import Line
from holofermi.arpes.model.panel import Panel, build_panel, select_branch
from holofermi.arpes.model.ridges import Ridge, find_ridges
from holofermi.arpes.model.specification import ImageModel, build_space
from holofermi.arpes.model.weights import Weights
from holofermi.errors import InputError
from holofermi.inference.space import ParameterSpace, Values
from holofermi.io.tables import Floats
from holofermi.spectra.units import BOLTZMANN
from holofermi.terms.custom import Custom
from holofermi.terms.scatterers import MAX_MODE_SPACING

MAX_BAND_COUNT = 6  # on both sides together: a bilayer and one replica on each
_MODE_SPACING_RANGE = (0.003, 0.005)  # eV, as the resolution sets it; a warm cut has wider modes
_INITIAL_TOLERANCE = 10.0  # in χ²
_INITIAL_GAP = 0.008  # eV: the geometric mean of 2 and 30 meV
_RIDGE_DEPTH = 0.1  # eV: starting values are matched to a ridge down to here
_RIDGE_TOLERANCE = 0.3  # of a ridge's position and width, in its half widths
# The endings of the labels of the blocks that `fit_initial_model` first holds at their means.
_DETAIL_LABELS = (
    *(
        "cubic",
        ".slope",
        ".real slope",
        ".bend",
        ".strength",
        ".drift",
        ".running real part",
        ".steps",
    ),
    *(
        ".alpha",
        ".nu",
        ".beta",
        ".k_dependence",
        ".black_hole_fraction",
        "pair breaking",
        "gapped fraction",
    ),
    *("amplitude", "matrix", "matrix slope", "matrix drift", "background in E", "background in k"),
    *(
        "background edge",
        "edge bend",
        "variance",
        "tail",
        "temperature",
        "gain",
        "nonlinearity",
        "shirley",
        "losses",
    ),
)


def fit_initial_model(
    model: ImageModel, panels: Sequence[Panel], start: Values | None = None
) -> ImageFit:
    """Return an approximate fit from the ridges, with inflated errors and fixed prior widths."""
    images = model.build_images(panels, list(map(Weights.from_data, panels)))
    space = build_space(images, model.priors)
    start = dict(pair for image in images for pair in _guess_start(image)) | (start or {})
    space = space.with_widths(space.prior.base_widths)
    values = space.unpack(space.pack(start))
    _check_custom_terms(images[0], values)
    for image in images:
        for line in reversed(image.bands):  # the strongest band sets what the bands share
            values |= _match_ridge(line, space, values)
    details = {key: values[key] for key in space if _is_detail(key)}
    for stage_space, steps in ((space.fix_blocks(details), MAX_STEPS), (space, TRIAL_STEPS)):
        solution = descend_images(images, stage_space, values, {}, steps, _INITIAL_TOLERANCE)
        values = (fit := ImageFit(model, space, solution)).values
    return fit


def _is_detail(key: str) -> bool:
    """Return whether a block is first held fixed. A name that the user chose says nothing."""
    label = get_label(key)
    return label.endswith(_DETAIL_LABELS) and not label.startswith((Custom.label, "band."))


def _match_ridge(line: Line, space: ParameterSpace, values: Values) -> Values:
    """Return the scales nearest their priors' means that give a line its ridge's slope and width.

    The default priors are scaled to the ridge. Values in eV may put the line so far from it that
    the first step of the descent would remove the line from the image.
    """
    dispersion, ridge, panel = line.dispersion, line.dispersion.ridge, line.panel
    velocity_key = dispersion.inverse_velocity_key
    if space[velocity_key].free.all() and all(part.is_scaled for part in line.scatterings):
        return {}
    keys = [velocity_key, *dispersion.keys.values()]
    for part in line.scatterings:
        keys += [key for name, key in part.keys.items() if part.term.amplitude in (name, None)]
    free = {k: space[k] for k in keys if space[k].scalar and space[k].free.all()}
    if velocity_key in free:
        free[velocity_key] = replace(free[velocity_key], lower=1e-2 * abs(ridge.slope))
    if not free:
        return {}
    scales, top = ParameterSpace(free), min(panel.band.energy[-1], 0.0)
    prior, energy = scales.prior, np.linspace(max(top - _RIDGE_DEPTH, panel.band.energy[0]), top, 5)
    grid, k = replace(panel.grid, energy=energy), ridge.k_fermi + ridge.slope * energy

    def compute_residuals(theta: Floats) -> Floats:
        trial = values | scales.unpack(theta)
        parts = [
            c.compute(trial, grid, k).diagonal() for c in (dispersion, *line.dynamic_components)
        ]
        misfit = (np.sum(parts, axis=0) / ridge.half_width + 1j) / _RIDGE_TOLERANCE
        return np.r_[misfit.real, misfit.imag, (theta - prior.mean) / prior.base_widths]

    start, bounds = prior.clip(scales.pack(values)), (prior.lower, prior.upper)
    solution = least_squares(
        compute_residuals, start, bounds=bounds, ftol=1e-3, x_scale=prior.base_widths
    )
    return scales.unpack(solution.x)


def _guess_start(image: Image) -> Iterator[tuple[str, float]]:
    for line in reversed(image.bands):
        yield from line.dispersion.get_start().items()
        for scattering in line.scatterings:
            if scattering.is_scaled and "width" in scattering.keys:
                yield scattering.keys["width"], line.dispersion.ridge.half_width / 2
    if image.gap_keys:
        yield from zip(image.gap_keys, (_INITIAL_GAP**2, _INITIAL_GAP / 2), strict=False)
        if not image.panel.calibration.level_given:  # the edge that was measured lies below E_F
            yield image.analyser.get_key("E_F"), _INITIAL_GAP / 2


def _check_custom_terms(image: Image, values: Values) -> None:
    panel = image.panel
    k = panel.band.slit[[0, panel.band.slit.size // 2, -1]]
    for scattering in image.lines[0].scatterings:
        scattering.term.check_width(scattering.get_term_values(values), panel.grid, k)


def find_visible_bands(calibration: Calibration) -> list[tuple[int, Ridge]]:
    """Return each side's strongest ridge, on the brighter side first, and then the others."""
    ranked = []
    for side in (calibration.branch, -calibration.branch):
        band = select_branch(calibration.window, side)
        if band.slit.size >= 2 * MIN_PIXELS:
            ridges = [ridge for ridge in find_ridges(band) if ridge.k_fermi > MIN_K_FERMI]
            ranked += [(rank, side, ridge) for rank, ridge in enumerate(ridges)]
    if not ranked:
        low, high = calibration.window.slit[[0, -1]]
        raise InputError(
            f"{calibration.source}: no band was found between k = {low:.3f} and {high:.3f} 1/Å. "
            "Choose `k_range` and `energy_range` around one; holofermi inspect draws the cut."
        )
    ranked.sort(key=lambda entry: entry[0])
    return [(side, ridge) for _, side, ridge in ranked[:MAX_BAND_COUNT]]


def build_panels(
    calibrations: Mapping[int, Calibration],
    group: int,
    bands: Sequence[tuple[int, Ridge]],
    cutoff: float,
) -> list[Panel]:
    """Return a panel for each cut, by its index, and for each side of Γ that has `bands`."""
    # The modes of α²F are as close as the sharpest cut resolves.
    mode_spacing = min(
        max(
            np.clip(0.4 * calibration.energy_resolution, *_MODE_SPACING_RANGE),
            min(BOLTZMANN * calibration.temperature / 2, MAX_MODE_SPACING),
        )
        for calibration in calibrations.values()
    )
    panels = []
    for cut, calibration in calibrations.items():
        for side in dict.fromkeys(side for side, _ in bands):
            ridges = [ridge for its_side, ridge in bands if its_side == side]
            branch = select_branch(calibration.window, side)
            if branch.slit.size < 2 * MIN_PIXELS:
                raise InputError(
                    f"{calibration.source} does not reach the band that the coldest cut has at "
                    f"k = {side * ridges[0].k_fermi:.3f} 1/Å. Give a `k_range` that all share."
                )
            # A warmer cut has wider lines, for which coarser bins will do.
            cut_ridges = find_ridges(branch) if len(calibrations) > 1 else []
            if len(cut_ridges) == len(ridges):
                min_width = min(ridge.half_width for ridge in cut_ridges)
                ridges = [replace(r, half_width=max(r.half_width, min_width)) for r in ridges]
            index = BandIndex(group, cut, side)
            panels.append(build_panel(calibration, index, ridges, float(mode_spacing), cutoff))
    return panels


def restart_fit(fit: ImageFit, model: ImageModel, start: Values | None = None) -> ImageFit:
    """Return the fit of another `model`, started afresh on the same bins and weights.

    A fit that lacks a band or a gap is distorted, and would lead its successor to a false minimum.
    """
    initial = fit_initial_model(model, fit.panels, start)
    panels = [image.refine_grid(initial.values, 0.3) for image in initial.images]
    images = initial.model.build_images(panels, [image.weights for image in fit.images])
    return fit_images(initial.model, images, initial.values, {}, MAX_STEPS)
