"""A gap at the Fermi level: recognised by fitting one, and then left out.

The fit's gap is that of a BCS superconductor, which a pseudogap only resembles. So the fit is used
only for the gap's size, E_F and the gap's faint tail. The energies near the gap are then masked.
The size is read as in an experiment, from the peak of the symmetrised EDC at k_F, which the data
determine even where Δ trades against the pair breaking γ, or the band against the background.
The background has a gap too, which may be there even where the band's own gap vanishes.
"""

from dataclasses import replace

import numpy as np
from scipy.interpolate import CubicSpline

from holofermi.arpes.analysis.fits import ImageFit
from holofermi.arpes.calibration.edge import compute_occupation
from holofermi.arpes.model.image import Image
from holofermi.arpes.model.panel import Panel
from holofermi.arpes.model.specification import ImageModel
from holofermi.inference.selection import DECISIVE_GAIN
from holofermi.inference.space import Values
from holofermi.io.tables import Floats
from holofermi.spectra.units import FWHM

# In units of |Δ + iγ|: beyond it, the back-bent branch has under 5% of the weight.
_EXCLUDED_RANGE = 2.5
GAP_SHAPE_ERROR = 0.2  # of the gap and of E_F, from the gap's unknown shape, as a fraction of it


def add_gaps(model: ImageModel, panels: list[Panel]) -> ImageModel:
    """Return the model with a gap in each cut that reaches E_F."""
    cuts = frozenset(panel.index.cut for panel in panels if panel.band.energy[-1] > 0)
    return replace(model, gapped_cuts=cuts)


def get_pairing_gap(fit: ImageFit, image: Image) -> float:
    """Return Δ in eV; 0 if the image has no gap."""
    return float(np.sqrt(max(fit.values[image.gap_keys[0]], 0))) if image.gap_keys else 0.0


def compute_spectral_gaps(fit: ImageFit, image: Image, draws: Values) -> Floats:
    """Return for each of the `draws` the |E| in eV at which the symmetrised EDC at k_F peaks.

    The EDC is that of all bands and the background, before the resolutions are applied.
    """
    panel, dispersion = image.panel, image.lines[0].dispersion
    energy, slit = panel.grid.energy, panel.pixels.columns.grid
    depth = np.linspace(0, min(_compute_gap_range(fit, image), -energy[0]), energy.size)
    points = np.clip([-depth, depth], energy[0], energy[-1])
    occupation = compute_occupation(np.array([-depth, depth]), panel.grid.temperature)
    at_k = CubicSpline(slit, np.eye(slit.size))

    def find_peak(index: int) -> float:
        values = fit.values | {key: block[index] for key, block in draws.items()}
        edc = image.compute_spectrum(values) @ at_k(dispersion.compute_k_fermi(values))
        return float(depth[np.sum(occupation * CubicSpline(energy, edc)(points), axis=0).argmax()])

    return np.array([find_peak(index) for index in range(len(draws[image.gap_keys[0]]))])


def _compute_gap_range(fit: ImageFit, image: Image) -> float:
    """Return the energy in eV up to which the gap affects the line shape."""
    pair_breaking = fit.values[image.gap_keys[1]]
    return _EXCLUDED_RANGE * float(np.hypot(get_pairing_gap(fit, image), pair_breaking))


def find_needless_gaps(fit: ImageFit) -> frozenset[int]:
    """Return the cuts whose χ² would not rise decisively without a gap, by a linearised fit."""
    test = fit.refit(replace(fit.model, gapped_cuts=frozenset()), 0).solution.posterior
    losses = dict.fromkeys((panel.index.cut for panel in fit.panels), 0.0)
    for panel, without, actual in zip(
        fit.panels, test.predicted_residuals, fit.solution.residuals, strict=True
    ):
        losses[panel.index.cut] += without @ without - actual @ actual
    return frozenset(cut for cut in fit.model.gapped_cuts if losses[cut] < 2 * DECISIVE_GAIN)


def exclude_gaps(fit: ImageFit) -> ImageFit:
    """Refit without the rows near each gap. The fitted gap and E_F become priors."""
    if not fit.model.gapped_cuts:
        return fit
    max_energies, priors, errors = {}, dict(fit.model.priors), fit.solution.errors
    for image in fit.images:
        if not image.gap_keys:
            continue
        panel, gap, level_key = (
            image.panel,
            get_pairing_gap(fit, image),
            image.analyser.get_key("E_F"),
        )
        top = (
            fit.values[level_key]
            - _compute_gap_range(fit, image)
            - panel.calibration.energy_resolution / FWHM
        )
        max_energies[panel.index] = max(top, panel.band.energy[0] / 2)
        shape_errors = {key: 2 * GAP_SHAPE_ERROR * fit.values[key] for key in image.gap_keys}
        shape_errors[level_key] = 0.0 if panel.calibration.level_given else GAP_SHAPE_ERROR * gap
        for key, shape_error in shape_errors.items():
            prior = fit.space[key]
            widths = np.hypot(errors[key], shape_error) * prior.free
            priors[key] = replace(prior, mean=np.array([fit.values[key]]), base_widths=widths)
    return fit.restrict_rows(
        lambda panel: panel.band.energy <= max_energies.get(panel.index, np.inf),
        replace(fit.model, priors=priors),
    )
