"""The fit of an action whose fermion's mass was stated: infer the mass first, and then hold it.

A large dilaton changes the conformal factor near the boundary, and so imitates another mass. With
a wrong mass the fit descends to that distant mode, where a score test sees nothing.
"""

import dataclasses

import numpy as np

from holofermi.fitting.assumptions import Assessment, assess_assumptions
from holofermi.fitting.bands import estimate_mass
from holofermi.fitting.measurement import FINE_NOISE
from holofermi.fitting.mode import FitContext, Mode
from holofermi.fitting.settings import FitSettings
from holofermi.fitting.spectra import Spectral
from holofermi.inference.checks import SIGNIFICANCE, Check


def release_mass(context: FitContext) -> FitContext:
    """Return `context` with an inferred mass, if it learns an action from one stated mass."""
    spectra = [d.observable for d in context.datasets if isinstance(d.observable, Spectral)]
    masses = {spectrum.forward.probe.mass for spectrum in spectra}
    if not context.datasets[0].family.learns_action or len(masses) != 1:
        return context
    (mass,) = masses
    datasets = [dataset.with_model(mass=None, expected_mass=mass) for dataset in context.datasets]
    return dataclasses.replace(context, datasets=datasets)


def _check_mass(mode: Mode, stated_mass: float) -> Check:
    mass, error = estimate_mass(mode)
    message = (
        f"The data prefer a mass of {mass:.4g} to {stated_mass:g}, and the result is for that "
        "mass. Leave out `mass`."
    )
    # The mass may have been stated with six digits.
    score = abs(mass - stated_mass) / np.hypot(error, FINE_NOISE)
    return Check.from_upper_limit("mass", score, SIGNIFICANCE, message)


def assess_with_stated_mass(context: FitContext, mode: Mode, settings: FitSettings) -> Assessment:
    """As `assess_assumptions`, after holding a mass of `release_mass` that the data allow."""
    stated_mass = mode.datasets[0].observable.forward.probe.expected_mass
    if stated_mass is None:
        return assess_assumptions(context, mode, settings)
    if _check_mass(mode, stated_mass).outcome != "ok":
        # The violation of another assumption may have shifted the mass.
        assessment = assess_assumptions(context, mode, settings)
        mode = assessment.mode
        if (check := _check_mass(mode, stated_mass)).outcome != "ok":
            return assessment._replace(checks=[*assessment.checks, check])
    all_datasets, fitted_datasets = (
        [dataset.with_model(mass=stated_mass, expected_mass=None) for dataset in datasets]
        for datasets in (context.datasets, mode.datasets)
    )
    context = dataclasses.replace(context, datasets=all_datasets)
    return assess_assumptions(context, context.refit(mode, fitted_datasets), settings)
