"""The numbers and the arrays of an optical result."""

from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from holofermi.inference.averaging import Samples
from holofermi.inference.checks import get_worst_outcome
from holofermi.inference.selection import rank_models
from holofermi.inference.space import Values
from holofermi.io.tables import Floats
from holofermi.optics.analysis import CUSTOM
from holofermi.optics.estimates import Estimates, Reader
from holofermi.optics.fits import LAW_LABEL, OpticalFit
from holofermi.optics.model import EPSILON_INFINITY, INVERSE_WEIGHT, RESISTIVITY_FACTOR
from holofermi.optics.verdict import check_misfit, compute_verdict
from holofermi.terms.laws import BLACK_HOLE, FERMI_LIQUID, LEARNED, POWER_LAW, BlackHole, PowerLaw
from holofermi.terms.learned import LearnedGeometry
from holofermi.terms.scatterers import BosonTerm

_EXPONENT_KEYS = {
    "alpha": (POWER_LAW, PowerLaw),
    "nu_kF": (BLACK_HOLE, BlackHole),
    "nu_kF_learned": (LEARNED, LearnedGeometry),
}


def _format_estimate(key: str, samples: Samples | None) -> dict[str, float | None]:
    """Return a value and its error, which is at least 1/1.96 of the 95% half-width."""
    if samples is None:
        return {key: None, f"{key}_err": None}
    # Beside a bound, or with a rival model, the rms of the draws understates their far tail.
    error = max(float(samples.error), float(samples.interval.half_width) / 1.96)
    return {key: float(samples.value), f"{key}_err": error}


def _make_parameter_reader(label: str, name: str, key: str | None = None) -> Reader:
    """Return the reader of one parameter in its own unit: an amplitude is multiplied by K."""

    def read(fit: OpticalFit, values: Values) -> Floats | None:
        electrons, term = fit.electrons, fit.electrons.self_energy.labelled_terms.get(label)
        if term is None or name not in term.blocks:
            return None
        value = values[key or electrons.get_keys(label)[name]]
        is_scaled = name == term.amplitude and electrons.is_scaled(label)
        return value / _get_inverse_weight(fit, values) if is_scaled else value

    return read


def _get_inverse_weight(fit: OpticalFit, values: Values) -> Floats:
    """Return 1/K, kept above a tenth of its prior's mean so that a rare draw cannot diverge."""
    return np.maximum(values[INVERSE_WEIGHT], fit.electrons.scale / 10)


def _read_phonon_coupling(fit: OpticalFit, values: Values) -> Floats | None:
    electrons = fit.electrons
    parts = [
        term.compute_mass_enhancement(electrons.get_term_values(label, values))
        / (_get_inverse_weight(fit, values) if electrons.is_scaled(label) else 1.0)
        for label, term in electrons.self_energy.labelled_terms.items()
        if isinstance(term, BosonTerm)
    ]
    return np.sum(parts, axis=0) if parts else None


def _summarise_exponents(estimates: Estimates) -> dict[str, Any]:
    analysis, summary = estimates.analysis, dict[str, Any]()
    for key, (model, kind) in _EXPONENT_KEYS.items():
        fit = analysis.models.get(model, analysis.best)
        readers: dict[str, Reader] = {key: OpticalFit.compute_exponent}
        readers |= {"beta": _make_parameter_reader(LAW_LABEL, "beta")} if key == "alpha" else {}
        has_law = isinstance(fit.electrons.law, kind) and fit.name in (model, CUSTOM)
        rivals = [analysis.phonon_variant] if key == "alpha" else []
        # A Fermi liquid is a special case of each law, so the errors span it unless it is rejected.
        all_rivals = [*rivals, analysis.models.get(FERMI_LIQUID)]
        for name, read in readers.items():
            within_law, samples = (
                estimates.estimate_number(read, fit, others) if has_law else None
                for others in (rivals, all_rivals)
            )
            summary |= _format_estimate(name, samples)
            summary[f"{name}_err_within_law"] = _format_estimate(name, within_law)[f"{name}_err"]
    return summary


def _summarise_best_fit(estimates: Estimates) -> dict[str, Any]:
    """Return the numbers that are read off the preferred model."""
    fit, summary = estimates.analysis.best, dict[str, Any]()
    proportional_to_weight: dict[str, Reader] = {
        "weight": lambda other, values: 1 / _get_inverse_weight(other, values),
        "lambda": _make_parameter_reader(LAW_LABEL, "coupling"),
        "G0": _make_parameter_reader("impurity", "width"),
        "lambda_phonon": _read_phonon_coupling,
    }
    for key, read in proportional_to_weight.items():
        samples = estimates.estimate_number(read, fit, [])
        is_quoted = samples and (estimates.is_weight_determined or not samples.error)
        summary |= _format_estimate(key, samples if is_quoted else None)
    others: dict[str, Reader] = {
        "epsilon_infinity": lambda _, v: v[EPSILON_INFINITY] + 1 if EPSILON_INFINITY in v else None,
        "resistivity_factor": lambda _, v: (
            np.exp(v[RESISTIVITY_FACTOR]) if RESISTIVITY_FACTOR in v else None
        ),
    }
    for key, read in others.items():
        summary |= _format_estimate(key, estimates.estimate_number(read, fit))
    return summary


def _summarise_parameters(estimates: Estimates) -> dict[str, list[float]]:
    """Return [value, low, high] of each scalar parameter, under its label only if ambiguous."""
    fit, intervals = estimates.analysis.best, {}
    electrons = fit.electrons
    terms = electrons.self_energy.labelled_terms
    names = [name for term in terms.values() for name in term.blocks]
    for label, term in terms.items():
        for temperature in estimates.measurement.temperatures:
            for name, key in electrons.get_keys(label, temperature).items():
                short_key = key if names.count(name) > 1 else key.removeprefix(f"{label}.")
                is_scaled = name == term.amplitude and electrons.is_scaled(label)
                is_quoted = estimates.is_weight_determined or not is_scaled
                if short_key in intervals or not (electrons.space[key].scalar and is_quoted):
                    continue
                if samples := estimates.estimate_number(
                    _make_parameter_reader(label, name, key), fit, []
                ):
                    value, low, high = map(float, samples.interval)
                    prior = term.blocks[name].prior
                    limits = np.clip([low, high], prior.lower, prior.upper).tolist()
                    intervals[short_key] = [value, *limits]
    return intervals


def _compare_resistivity(estimates: Estimates, arrays: xr.Dataset) -> dict[str, Any]:
    if not (measured := estimates.measurement.measured_resistivity):
        return {"resistivity_ratio": None, "resistivity_covered": None}
    predicted, values = arrays.sel(rho_temperature=list(measured)), np.array([*measured.values()])
    is_covered = (predicted.resistivity_lo <= values) & (values <= predicted.resistivity_hi)
    return {
        "resistivity_ratio": float(np.median(predicted.resistivity / values)),
        "resistivity_covered": float(is_covered.mean()),
    }


def summarise_analysis(estimates: Estimates, arrays: xr.Dataset) -> dict[str, Any]:
    """Return the contents of `summary.json`, apart from the stages and the version."""
    analysis, measurement = estimates.analysis, estimates.measurement
    best, verdict = analysis.best, compute_verdict(analysis)
    checks = check_misfit(best)
    notes = [*measurement.notes, *analysis.notes]
    for sample in analysis.samples.values():
        notes += [check.message for check in sample.checks if check.message]
    if not estimates.is_weight_determined:
        notes.append(
            "The data fix ω - Σ only up to a factor, so the weight K and the couplings are not "
            f"quoted. Σ, 1/τ and m*/m refer to K = {estimates.reference_weight:.3g} eV, at which "
            "Σ' vanishes at the top of the window. To set the factor, fix `weight`."
        )
    ranking = rank_models({name: fit.score for name, fit in analysis.models.items()})
    law, exponents = analysis.models.get(POWER_LAW, best), _summarise_exponents(estimates)
    if (exponents["alpha_err"] or 0) > 1.2 * (error := exponents["alpha_err_within_law"] or np.inf):
        notes.append(
            "The Fermi liquid is not rejected, so the exponents' errors span it. Without it, α is "
            f"{exponents['alpha']:.2f} ± {error:.2f}."
        )
    return {
        "status": get_worst_outcome(checks),
        "verdict": verdict.verdict,
        "verdict_reason": verdict.reason,
        "one_geometry": verdict.one_geometry,
        "needs_geometry": verdict.needs_geometry,
        "preferred_model": best.name,
        "misfit": best.compute_misfit(),
        **exponents,
        **_summarise_best_fit(estimates),
        "reference_weight": estimates.reference_weight,
        "phonon_scattering": _read_phonon_coupling(law, law.values) is not None,
        **_compare_resistivity(estimates, arrays),
        "models": [
            {
                "model": name,
                "misfit": (fit := analysis.models[name]).compute_misfit(),
                "delta_chi2": delta,
                "exponent": fit.compute_exponent(fit.values),
            }
            for name, delta in ranking.items()
        ],
        "parameters": _summarise_parameters(estimates),
        "windows": [
            {
                "energy_range": fit.dataset.nuisance.bins.window,
                "exponent": fit.compute_exponent(fit.values),
                "misfit": fit.compute_misfit(),
            }
            for fit in (law, *analysis.window_fits[law])
        ],
        "datasets": [
            {"temperature": measurement.temperatures[index], "misfit": best.compute_misfit(index)}
            for index in best.dataset.nuisance.bins.probes
        ],
        "phonon_lines": [line._asdict() for line in measurement.lines],
        "temperatures": measurement.temperatures,
        "superconducting_temperatures": measurement.superconducting_temperatures,
        "energy_range": measurement.window,
        "layer_spacing": measurement.settings.layer_spacing,
        "cutoff": measurement.settings.cutoff,
        "intervals_from": estimates.get_posterior(best).kind,
        "checks": list(map(asdict, checks)),
        "notes": notes,
    }


def _name_interval(name: str, dimensions: Any, interval: Any) -> dict[str, Any]:
    value, *ends = interval
    parts = {"": value, "_lo": np.minimum(*ends), "_hi": np.maximum(*ends)}
    return {name + suffix: (dimensions, part) for suffix, part in parts.items()}


def build_arrays(estimates: Estimates) -> xr.Dataset:
    """Return the binned data with each model, and every prediction with its 95% interval."""
    analysis, measurement = estimates.analysis, estimates.measurement
    best, temperatures = analysis.best, measurement.temperatures
    nuisance, fits = best.dataset.nuisance, list(analysis.models.values())
    bins, energy = nuisance.bins, estimates.curve_energy
    data = bins.conductivity if bins.is_complex else bins.conductivity + complex(0, np.nan)
    memory = estimates.spectral_weight / (data - nuisance.compute_background(best.values))
    models = np.array([fit.model for fit in fits])
    residuals = np.array([fit.dataset.compute_log_ratio(fit.model) for fit in fits]) + 0j
    variables = {
        "bin_temperature": ("bin", temperatures[bins.temperature_index]),
        "bin_energy": ("bin", bins.energy),
        "sigma1": ("bin", data.real),
        "sigma2": ("bin", data.imag),
        "measured_rate": ("bin", memory.real),
        "measured_mass": ("bin", -memory.imag / bins.energy),
        "model_sigma1": (("model", "bin"), models.real),
        "model_sigma2": (("model", "bin"), models.imag),
        "residual_real": (("model", "bin"), residuals.real),
        "residual_imag": (("model", "bin"), residuals.imag),
    }
    variables |= _name_interval("resistivity", "rho_temperature", estimates.estimate_resistivity())
    curves = np.reshape([*estimates.estimate_memory_function().interval], (3, 2, -1, energy.size))
    variables |= _name_interval("rate", ("temperature", "energy"), curves[:, 0])
    variables |= _name_interval("mass", ("temperature", "energy"), -curves[:, 1] / energy)
    omega = estimates.self_energy_grid
    sigma = np.array([[*estimates.estimate_self_energy(t, omega).interval] for t in temperatures])
    variables |= _name_interval("real", ("temperature", "omega"), sigma[:, :, 0].swapaxes(0, 1))
    widths = np.maximum(-sigma[:, :, 1].swapaxes(0, 1), 0)
    variables |= _name_interval("imag", ("temperature", "omega"), widths)
    if (table := measurement.resistivity) is not None:
        variables["measured_temperature"] = "measured_point", table.temperature
        variables["measured_resistivity"] = "measured_point", table.resistivity
    coordinates = {
        "model": list(analysis.models),
        "temperature": temperatures,
        "energy": energy,
        "omega": omega,
        "rho_temperature": estimates.resistivity_temperatures,
    }
    return xr.Dataset(variables, coordinates)
