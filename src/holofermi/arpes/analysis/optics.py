"""One scattering law for the cuts and the optical conductivity of a sample.

The optical data are fitted first. Their posterior of α and β, or of ν, is the prior of each law of
the cuts. The couplings are not shared, so the ratio of the two rates is free.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from holofermi.arpes.analysis.estimates import Estimates
from holofermi.arpes.analysis.state import Analysis
from holofermi.errors import InputError
from holofermi.inference.averaging import Samples
from holofermi.inference.descent import ProgressCallback
from holofermi.inference.parameter import Parameter
from holofermi.optics.run import analyse_optics
from holofermi.optics.settings import OpticsSettings
from holofermi.terms.laws import EXPONENT_RANGE, BlackHole, PowerLaw

# The keys of the optical summary that are shared, with the law and the parameter of each.
_SHARED_KEYS = {
    "alpha": (PowerLaw, "alpha"),
    "beta": (PowerLaw, "beta"),
    "nu_kF": (BlackHole, "nu"),
}
_RATE_DEPTH_FRACTION = 0.5  # of the depth that both windows cover, at which the rates are compared


def share_law_with_optics(progress: ProgressCallback, analysis: Analysis) -> Analysis:
    settings, fit = analysis.settings, analysis.selected
    if settings.layer_spacing is None:
        return analysis
    optical_settings = OpticsSettings(
        settings.layer_spacing,
        cutoff=analysis.cutoff,
        k_fermi=float(fit.main_image.lines[0].dispersion.compute_k_fermi(fit.values)),
        fixed={key: value for key, value in (settings.fixed or {}).items() if key in _SHARED_KEYS},
        self_energy=settings.self_energy,
        seed=settings.seed,
        geometry=False,
    )
    result, estimates = analyse_optics(settings.optics, optical_settings, progress)
    if result.verdict == "misfit":
        raise InputError(
            f"`optics` cannot share a self-energy with the cuts. {result.verdict_reason} In "
            "Python, select the valid part of the data with `data.sel`."
        )
    priors: dict[tuple[type, str], Parameter] = {}
    for key, (kind, name) in _SHARED_KEYS.items():
        if error := result.summary[f"{key}_err"]:
            value, (low, high) = (
                result.summary[key],
                (0.0, None) if key == "beta" else EXPONENT_RANGE,
            )
            bounds = min(low, value), high and max(high, value)
            priors[kind, name] = Parameter(value, error, bounds)
    selected = fit.refit(replace(fit.model, law_priors=priors)).with_name(fit.name)
    return replace(analysis, selected=selected, optics=(result, estimates))


def _compute_quasiparticle_rate(energy: float, real: Samples, imag: Samples) -> Samples:
    """Return |Σ''| / (1 - Σ'/E), in which the unknown factor on E - Σ cancels."""
    pairs = (real.value, imag.value), (real.draws, imag.draws)
    return Samples(*(abs(width) / (1 - shift / energy) for shift, width in pairs))


def _select_point(samples: Samples, *index: int) -> Samples:
    return Samples(samples.value[index], np.moveaxis(samples.draws, 0, -1)[index])


def summarise_optics(estimates: Estimates, notes: list[str]) -> dict[str, Any]:
    """Return the optical summary, the ratio of the rates, and the `notes` with one on both."""
    assert estimates.analysis.optics is not None
    (result, optical), fit = estimates.analysis.optics, estimates.analysis.description
    depth = _RATE_DEPTH_FRACTION * min(fit.depth, optical.measurement.window[1])
    temperature, band = fit.main_image.panel.calibration.temperature, fit.main_image.lines[0].index
    row = int(abs(estimates.energy + depth).argmin())
    energy = float(estimates.energy[row])
    parts = (_select_point(estimates.estimate_curve(name, band), row) for name in ("real", "imag"))
    single_particle = _compute_quasiparticle_rate(energy, *parts)
    sigma = optical.estimate_self_energy(temperature, np.array([energy]))
    transport = _compute_quasiparticle_rate(energy, *(_select_point(sigma, i, 0) for i in (0, 1)))
    ratio = float(transport.value / single_particle.value)
    error = ratio * float(np.hypot(*(r.error / r.value for r in (transport, single_particle))))
    note = (
        f"The optical data share the law's exponent and β. At {-energy:.3g} eV and "
        f"{temperature:g} K, the transport rate is {ratio:.2f} ± {error:.2f} times the "
        "single-particle one."
    )
    return {
        "optics": result.summary,
        "rate_ratio": ratio,
        "rate_ratio_err": error,
        "notes": [*notes, note, *(f"Optics: {text}" for text in result.notes)],
    }
