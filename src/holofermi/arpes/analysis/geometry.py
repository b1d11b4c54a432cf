"""A geometry learned from a cut, and the result that `holofermi fit` would give for it."""

import contextlib
from typing import Any

import numpy as np

from holofermi.arpes.analysis.comparison import get_law_parameters
from holofermi.arpes.analysis.fits import ImageFit
from holofermi.fitting.learned import build_learned_result
from holofermi.fitting.result import FitResult
from holofermi.inference.descent import EVALUATION_ERRORS
from holofermi.inference.posterior import Posterior
from holofermi.spectra.liquid import NORMALISATION_ENERGY
from holofermi.spectra.units import BOLTZMANN
from holofermi.terms.green_table import build_tables
from holofermi.terms.learned import LearnedGeometry


def learn_geometry(black_hole: ImageFit) -> ImageFit | None:
    """Return the fit of free fields, from the fit of the analytic black hole.

    It is None if the solver fails, or if no table of the Green's function is accurate enough.
    """
    values, law = black_hole.values, black_hole.model.law
    k_fermi = float(black_hole.main_image.lines[0].dispersion.compute_k_fermi(values))
    holes = [
        2 - image.panel.k_nodes / line.dispersion.compute_k_fermi(values)
        for image in black_hole.images
        for line in image.bands
    ]
    hole_range = max(min(np.min(holes), 0.9), 0.0), max(np.max(holes), 1.1)
    grid = black_hole.main_image.panel.grid
    max_omega = max(grid.cutoff, NORMALISATION_ENERGY) / (2 * np.pi * BOLTZMANN * grid.temperature)
    nu, fit, fields = get_law_parameters(black_hole)["exponent"][0], black_hole, None
    with contextlib.suppress(*EVALUATION_ERRORS):
        for table in build_tables(k_fermi, nu, max_omega, hole_range):
            table = table.with_mesh(fields or table.forward.space.means)
            fit = fit.refit(
                fit.model.with_law(LearnedGeometry(law.coupling if law else None, table=table))
            )
            fields = fit.main_image.lines[0].electrons.get_term_values(fit.values)  # type: ignore[union-attr]
            if table.is_accurate(fields):
                return fit
    return None


def build_geometry_result(
    fit: ImageFit, posterior: Posterior, reasons: list[str], settings: dict[str, Any]
) -> FitResult:
    """Return the learned geometry of `fit`, with the status `ok` only if there are no `reasons`.

    For a series, qA is in eV at the coldest cut's temperature, and grows in proportion to it.
    """
    calibration, electrons = fit.main_image.panel.calibration, fit.main_image.lines[0].electrons
    assert electrons and isinstance(electrons.term, LearnedGeometry)
    return build_learned_result(
        electrons.term.green_table,
        electrons.keys,
        fit.solution,
        posterior,
        calibration.temperature,
        reasons,
        settings,
        {"chi2": float(np.mean(fit.misfits)), "source": calibration.source},
    )
