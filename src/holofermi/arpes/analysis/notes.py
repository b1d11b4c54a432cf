"""What an analysis assumed or added, in words."""

from collections.abc import Iterator

import numpy as np

from holofermi.arpes.analysis import features
from holofermi.arpes.analysis.state import Analysis
from holofermi.arpes.model.band_index import get_label
from holofermi.arpes.model.panel import select_branch
from holofermi.inference.checks import get_worst_outcome


def list_notes(analysis: Analysis) -> Iterator[str]:
    calibrations, fit = analysis.calibrations.values(), analysis.description
    for calibration in calibrations:
        for note in calibration.notes:
            is_common = all(note in other.notes for other in calibrations)
            yield note if is_common else f"At {calibration.temperature:g} K: {note}"
    for panel in fit.panels:
        max_k, window = (
            panel.band.slit[-1],
            select_branch(panel.calibration.window, panel.index.side),
        )
        if max_k < window.slit[-1] - 0.02:
            yield f"The fit leaves out |k| > {max_k:.2f} 1/Å, which is far outside the band."
    if fit.panels[0].calibration.k_resolution is None and "k_resolution" not in fit.model.fixed:
        yield "No angular or k resolution was given: it was fitted along with each model."
    yield from _describe_features(analysis)
    yield from _describe_bounds(analysis)
    if analysis.is_cutoff_limited:
        yield (
            "The data fix no power law that could be continued to 1 eV, so Σ'' was held constant "
            f"below the window, from {analysis.cutoff:.2f} eV. The bare velocity, λ and G₀ follow "
            "from that convention."
        )
    if not fit.main_image.lines[0].dispersion.has_physical_velocity(fit.values):
        yield (
            f"With Σ'' continued to {analysis.cutoff:.2f} eV, no bare velocity fits the band. It, "
            "λ and G₀ are not reported, and the scale of Σ and α²F is arbitrary. Lower `cutoff`, "
            "or give `bare_band`."
        )
    if analysis.comparison and fit.name not in analysis.comparison.models:
        yield f"No named law fits as well as the control {fit.name}, so Σ is read from that."
    if any(ridge.slope < 0 for _, ridge in fit.model.bands):
        yield (
            "A band is hole-like: |k| grows below E_F. Eq. 21 and the map k → 2k_F - k were "
            "applied as they stand, although they were made for an electron-like branch."
        )
    for sample in analysis.samples.values():
        if get_worst_outcome(sample.checks) != "ok":
            yield from (check.message for check in sample.checks if check.message)
    yield from analysis.notes


def _describe_bounds(analysis: Analysis) -> Iterator[str]:
    """Yield a note on each parameter of a user's model that ended at a bound other than 0."""
    fit = analysis.description
    for line in (line for image in fit.images for line in image.bands):
        scatterings = line.scatterings if analysis.comparison is None else ()
        for keys in (line.dispersion.keys, *(part.keys for part in scatterings)):
            for key in keys.values():
                prior, value = fit.space[key], fit.values[key]
                is_bounded = prior.scalar and prior.has_bounds.all()
                bounds = [bound for bound in (prior.lower, prior.upper) if bound]
                if is_bounded and np.isclose(value, np.array(bounds), atol=0).any():
                    yield (
                        f"{get_label(key)} ended at its bound {value:g}. If the true value lies "
                        "beyond it, the other parameters are biased too."
                    )


def _describe_features(analysis: Analysis) -> Iterator[str]:
    fit = analysis.description
    model, is_series = fit.model, len(analysis.calibrations) > 1
    if features.HARD_PHONONS in analysis.selection.gains:
        yield "The Eliashberg function was extended beyond 0.1 eV, as the data demand."
    if features.WATERFALL in analysis.selection.gains:
        yield "A steep rise of Σ'' inside the window, as at a waterfall, was fitted."
    if model.has_losses:
        yield (
            "Some electrons lose energy on their way out, and their copies of the spectrum were "
            "fitted."
        )
    if not model.is_causal:
        yield (
            "The dispersion is not the Kramers-Kronig partner of the linewidth, so the size of the "
            "electrons' Σ' was fitted. The bare velocity, λ and G₀ depend on that."
        )
    if model.has_own_exponents:
        yield "Each cut has its own exponent. The headline numbers are those of the coldest."
    for line in fit.main_image.lines:
        if line.replica:
            crossing = fit.values[line.shift_key] + line.replica.direction * (
                line.dispersion.compute_k_fermi(fit.values)
            )
            yield f"A replica was fitted, which crosses E_F at |k| = {crossing:.2f} 1/Å."
    if amplitude := max(float(np.std(panel.periodic_gain)) for panel in fit.panels):
        yield f"A periodic pattern of {amplitude:.1%} (rms) on the detector was divided out."
    if amplitude := max(image.weights.discrepancy_amplitude for image in fit.images):
        yield (
            f"The model misses the data by about {amplitude:.1%}, in a smooth way. The errors and "
            "the comparison of models allow for that."
        )
    for image in fit.images:
        if image.gap_keys:
            where = f" at {image.panel.calibration.temperature:g} K" * is_series
            yield (
                f"The band or the background has a gap at E_F{where}. The energies that it affects "
                "were left out."
            )
