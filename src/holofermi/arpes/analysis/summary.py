"""The findings of an analysis as plain data: what `summary.json` holds.

Each `_err` is one standard deviation, and `parameters` holds 95% intervals.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.signal import find_peaks

from holofermi.arpes.analysis.checks import locate_misfit
from holofermi.arpes.analysis.comparison import (
    LEARNED,
    MAX_EXPONENT_ERROR,
    get_law_parameters,
    has_running_exponent,
)
from holofermi.arpes.analysis.estimates import Estimates
from holofermi.arpes.analysis.features import GAP
from holofermi.arpes.analysis.fits import ImageFit
from holofermi.arpes.analysis.gap import GAP_SHAPE_ERROR
from holofermi.arpes.analysis.mdc import Dispersion
from holofermi.arpes.analysis.notes import list_notes
from holofermi.arpes.analysis.verdict import (
    MISFIT,
    NOT_SUPPORTED,
    SUPPORTED,
    Verdict,
    assess_cut,
    is_at_bound,
)
from holofermi.arpes.model.band_index import BandIndex
from holofermi.arpes.model.components import MAX_VELOCITY
from holofermi.arpes.model.image import Image
from holofermi.arpes.model.specification import SLOPE_KEYS
from holofermi.inference.averaging import MIN_MODEL_WEIGHT, Samples
from holofermi.inference.selection import get_best_fit, rank_models
from holofermi.io.tables import Floats
from holofermi.spectra.units import FWHM
from holofermi.terms.laws import EXPONENT_RANGE, BlackHole, PowerLaw
from holofermi.terms.learned import LearnedGeometry

type Summary = dict[str, Any]

# (absolute, relative): a number counts as determined if its error is within either limit.
_MAX_ERRORS = {
    "exponent": (MAX_EXPONENT_ERROR, 0.0),
    "beta": (0.6, 0.0),  # Table 2 spans 3.4 to 4.1, and the prior's width is 1.5
    "k_dependence": (0.4, 0.0),
    "slope": (1.0, 0.0),  # the prior's width is 1.5
    "k_F": (0.03, 0.0),
    "v_F": (0.0, 0.5),
    "v_bare": (0.0, 0.5),
    "G0": (0.02, 0.5),
    "lambda": (0.05, 0.5),
    "lambda_phonon": (0.4, 0.6),
}
_BAND_KEYS = ("k_F", "v_F", "v_bare", "G0", "lambda", "lambda_phonon")
_GAP_KEYS = ("gap", "gap_err", "pairing_gap", "pairing_gap_err")
_SLOPE_KEYS = tuple(dict.fromkeys(SLOPE_KEYS.values()))
_MIN_A2F_PROMINENCE = 0.15  # of a peak of α²F, as a fraction of its maximum
_MDC_NOTE = "The image's model leaves k_F or v_F open, so the keys k_F and v_F come from the MDCs."


def summarise_analysis(estimates: Estimates, verdict: Verdict) -> Summary:
    analysis = estimates.analysis
    fit, gains = analysis.description, dict(analysis.selection.gains)
    image, index = fit.main_image, fit.main_image.panel.index
    calibration, band = image.panel.calibration, _summarise_band(estimates, index)
    cuts = {
        cut: _summarise_cut(estimates, dataclasses.replace(index, cut=cut))
        for cut in analysis.calibrations
    }
    # Within a gap, the peaks of the MDCs do not follow the band.
    needs_mdcs = not (band["k_F"] and band["v_F"]) and not image.gap_keys
    from_mdcs = _summarise_mdcs(analysis.mdc_dispersion) if needs_mdcs else {}
    is_ok = verdict.verdict == SUPPORTED if analysis.comparison else verdict.is_reliable
    holds = verdict.verdict == SUPPORTED and all(cut["holds"] for cut in cuts.values())
    if not fit.model.gapped_cuts:
        gains.pop(GAP, None)
    sample, peaks = analysis.samples.get(fit), _find_phonon_peaks(estimates, index)
    return {
        "status": "ok" if is_ok else "strained",
        "verdict": verdict.verdict,
        "verdict_line": verdict.line,
        "verdict_reason": verdict.reason,
        "reliable": verdict.is_reliable,
        "exponent_depends_on_k": verdict.exponent_depends_on_k,
        "black_hole_fits": verdict.black_hole_fits,
        "one_geometry": holds if verdict.verdict in (SUPPORTED, NOT_SUPPORTED) else None,
        "preferred_model": analysis.comparison.best.name if analysis.comparison else fit.name,
        "described_by": fit.name,
        "chi2": max((analysis.closest_fit or fit).misfits),
        "discrepancy": max(image.weights.discrepancy_amplitude for image in fit.images),
        "misfit_region": locate_misfit(analysis.closest_fit or fit)
        if verdict.verdict == MISFIT
        else None,
        **_summarise_laws(estimates),
        **{key + end: band[key + end] for key in _BAND_KEYS + _SLOPE_KEYS for end in ("", "_err")},
        **from_mdcs,
        "phonon_energy": max(peaks, key=peaks.__getitem__, default=None),
        "cutoff": image.panel.grid.cutoff,
        **{
            key: cuts[index.cut][key]
            for key in ("fermi_level", "fermi_level_err", *_GAP_KEYS, "energy_range")
        },
        "edge": calibration.edge and calibration.energy_sign * calibration.edge.level,
        "edge_err": calibration.edge and calibration.edge.level_err,
        "energy_resolution": _get_resolution(fit, image, "energy variance"),
        "k_resolution": _get_resolution(fit, image, "k variance"),
        "temperature": calibration.temperature,
        "branch": index.side,
        "k_range": _get_k_range(fit),
        "noise_gain": image.weights.noise.compute_variance(np.ones(1)).item() * image.panel.peak,
        "parameters": _summarise_parameters(estimates, index)
        | dict(_list_law_intervals(estimates)),
        "bands": [_summarise_band(estimates, other) for other in list_bands(estimates)],
        "datasets": list(cuts.values()),
        **_summarise_ranking(estimates),
        "windows": list(_summarise_windows(estimates)),
        "features": gains,
        "variants": dict(_summarise_variants(estimates, index)),
        "variant_divisor": analysis.variance_factor,
        "intervals_from": estimates.get_posterior(fit).kind,
        **({"sampler": sample.diagnostics} if sample else {}),
        "checks": [dataclasses.asdict(check) for check in verdict.checks],
        "source": calibration.source,
        "notes": list(dict.fromkeys([*list_notes(analysis), *[_MDC_NOTE] * bool(from_mdcs)])),
    }


def list_bands(estimates: Estimates) -> list[BandIndex]:
    """Return the bands of the coldest cut, from the smallest |k_F| up."""
    fit = estimates.analysis.description
    lines = [line for image in fit.images for line in image.bands]
    lines.sort(key=lambda line: float(line.dispersion.compute_k_fermi(fit.values)))
    return [line.index for line in lines if line.index.cut == fit.main_image.panel.index.cut]


def _report_number(
    key: str, samples: Samples | None, kind: str = "", has_default_range: bool = True
) -> Summary:
    """Return a value and its error; both are None if it is not determined."""
    if samples is not None:
        (absolute, relative), value = _MAX_ERRORS[kind or key], float(samples.value)
        error = float(samples.error)
        is_stuck = kind == "exponent" and has_default_range and error and is_at_bound(samples)
        if error <= max(absolute, relative * abs(value)) and not is_stuck:
            # After the bias correction, a quantity that is zero may come out a little negative.
            is_signed = key == "k_dependence" or kind == "slope"
            return {key: value if is_signed else max(value, 0.0), f"{key}_err": error}
    return {key: None, f"{key}_err": None}


def _estimate_laws(estimates: Estimates) -> dict[str, Samples | None]:
    """Return the exponents, β and dα/dk by summary key, each from the fit that reports it."""
    analysis, estimate = estimates.analysis, estimates.estimate_law
    fit, comparison = analysis.power_law, analysis.comparison
    if comparison is None:
        exponent, law = estimate("exponent", fit), fit.model.law
        return {
            "alpha": exponent if isinstance(law, PowerLaw) else None,
            "beta": estimate("beta", fit),
            "nu_kF": exponent if isinstance(law, BlackHole | LearnedGeometry) else None,
            "nu_kF_learned": exponent if isinstance(law, LearnedGeometry) else None,
            "k_dependence": estimate("k_dependence", fit),
        }
    learned, power_laws = comparison.models.get(LEARNED), comparison.power_laws
    return {
        "alpha": estimate("exponent", fit, comparison.alpha_rivals),
        "beta": estimate("beta", fit, power_laws),
        "nu_kF": estimate("exponent", comparison.geometry),
        "nu_kF_learned": estimate("exponent", learned) if learned else None,
        "k_dependence": estimate("k_dependence", comparison.free_slope),
    }


def _summarise_laws(estimates: Estimates) -> Summary:
    analysis, summary = estimates.analysis, dict[str, Any]()
    for key, samples in _estimate_laws(estimates).items():
        summary |= _report_number(
            key, samples, key if key in _MAX_ERRORS else "exponent", bool(analysis.comparison)
        )
    if analysis.comparison and summary["alpha"] is None:  # its relative slope then means nothing
        summary |= _report_number("k_dependence", None)
    geometry = analysis.comparison.geometry if analysis.comparison else analysis.selected
    return summary | {"alpha_model": analysis.power_law.name, "geometry_model": geometry.name}


def _list_law_intervals(estimates: Estimates) -> Iterator[tuple[str, list[float]]]:
    if estimates.analysis.comparison:
        for key, samples in _estimate_laws(estimates).items():
            if samples is not None:
                is_exponent = key not in _MAX_ERRORS and samples.error
                limits = EXPONENT_RANGE if is_exponent else (-np.inf, np.inf)
                interval = np.clip(list(samples.interval), *limits)
                # At a bound the bootstrap's spread is invalid, so it excludes no exponent.
                if is_exponent and is_at_bound(samples):
                    interval[1:] = limits
                yield key, interval.tolist()


def _summarise_parameters(estimates: Estimates, index: BandIndex) -> dict[str, list[float]]:
    """Return [value, low, high] of a band's numbers, and of the parameters of a user's model.

    A parameter has its own name if no other term has one of that name, and else "label.name".
    """
    analysis = estimates.analysis
    fit = analysis.description
    band, is_sampled = (
        estimates.get_bands(fit, True)[index],
        estimates.get_posterior(fit).kind != "laplace",
    )
    line = band.line
    limits = {f"band.{name}": fit.space[key] for name, key in line.dispersion.keys.items()}
    for part in line.scatterings if analysis.comparison is None else ():
        limits |= {
            f"{part.label}.{name}": b.prior
            for name, b in part.term.blocks.items()
            if b.prior.scalar
        }
    counts = Counter(name.partition(".")[2] for name in limits)
    bounds = dict.fromkeys(_BAND_KEYS, (0.0, np.inf))
    if fit.space[line.dispersion.inverse_velocity_key].free.any():
        bounds["v_bare"] = (0.0, MAX_VELOCITY)
    for key in _BAND_KEYS:  # a number that is one term's parameter has that parameter's bounds
        match fit.model.self_energy.select_terms(key):
            case [term] if block := term.blocks.get(term.summary_keys[key]):
                bounds[key] = float(block.prior.lower), float(block.prior.upper)
    parameters = {}
    names = [*band.numbers, *limits]
    if not line.dispersion.has_physical_velocity(fit.values):  # no amplitude has a unit then
        scaled = [part for part in line.scatterings if part.is_scaled]
        unknown = {"v_bare", *(key for part in scaled for key in part.term.summary_keys)}
        unknown &= {*_BAND_KEYS}
        unknown |= {f"{part.label}.{part.term.amplitude}" for part in scaled}
        names = [name for name in names if name not in unknown]
    for name in names:
        samples = estimates.estimate_band(name, index)
        assert samples is not None
        interval = np.array(list(samples.interval))
        if is_sampled:
            interval[1:] = np.quantile(samples.draws, (0.025, 0.975))
        if prior := limits.get(name):
            interval = np.clip(interval, prior.lower, prior.upper)
        elif name in bounds:
            interval = np.clip(interval, *bounds[name])
        short_name = name.partition(".")[2]
        parameters[short_name if counts[short_name] == 1 else name] = interval.tolist()
    return parameters


def _summarise_band(estimates: Estimates, index: BandIndex) -> Summary:
    band: Summary = {"side": index.side}
    for key in _BAND_KEYS + _SLOPE_KEYS:
        kind = "slope" if key in _SLOPE_KEYS else key
        band |= _report_number(key, estimates.estimate_band(key, index), kind)
    # The fit gives G₀ and the couplings divided by v_bare, so they are unknown without it.
    if band["v_bare"] is None or 0 < 2 * band["v_bare_err"] > MAX_VELOCITY - band["v_bare"]:
        unknown = ["v_bare", *(key for key in _BAND_KEYS[3:] if band[f"{key}_err"] != 0)]
        band |= {key + end: None for key in unknown for end in ("", "_err")}
    return band | {"phonon_peaks": sorted(_find_phonon_peaks(estimates, index))}


def _summarise_mdcs(dispersion: Dispersion | None) -> Summary:
    if dispersion is None or not dispersion.v_fermi_err < _MAX_ERRORS["v_F"][1] * abs(
        dispersion.v_fermi
    ):
        return {}
    return {
        "k_F": dispersion.k_fermi,
        "k_F_err": dispersion.k_fermi_err,
        "v_F": abs(dispersion.v_fermi),
        "v_F_err": dispersion.v_fermi_err,
    }


def _find_phonon_peaks(estimates: Estimates, index: BandIndex) -> dict[float, float]:
    """Return the height of each peak of α²F that the data demand, by its energy in eV."""
    a2F, modes = estimates.estimate_curve("a2F", index), estimates.modes
    smoothed = _smooth_modes(a2F.value)
    lower_band = np.quantile(_smooth_modes(a2F.draws), 0.025, axis=0)
    prominence, peaks = _MIN_A2F_PROMINENCE * smoothed.max() + 1e-9, {}
    for peak in find_peaks(np.pad(smoothed, 1), prominence=prominence)[0] - 1:
        if lower_band[peak] > 0.1 * smoothed[peak]:
            near = slice(max(peak - 1, 0), peak + 2)
            weights: Floats = np.maximum(a2F.value[near], 0)
            energy = np.average(modes[near], weights=weights)
            peaks[float(energy)] = float(smoothed[peak])
    return peaks


def _smooth_modes(a2F: Floats) -> Floats:
    """Return α²F smoothed by (1, 2, 1)/4: the data fix only the mean of neighbouring modes."""
    padded = np.pad(a2F, [(0, 0)] * (a2F.ndim - 1) + [(1, 1)])
    return (padded[..., :-2] + 2 * a2F + padded[..., 2:]) / 4


def _summarise_cut(estimates: Estimates, index: BandIndex) -> Summary:
    analysis = estimates.analysis
    fit, comparison, calibration = (
        analysis.description,
        analysis.comparison,
        analysis.calibrations[index.cut],
    )
    image = fit.get_image(index)
    level, pixels = estimates.estimate_fermi_level(index), image.panel.band
    energies = pixels.energy[np.isfinite(pixels.intensity).any(axis=1)] - level.value
    k_fermi = index.side * float(image.lines[0].dispersion.compute_k_fermi(fit.values))
    misfit, lead, holds = fit.misfits[fit.images.index(image)], None, None
    exponents = _estimate_laws(estimates)
    if comparison:
        misfit, lead, holds = assess_cut(estimates, comparison, index.cut)
    for key, alone in zip(
        ("alpha", "nu_kF"), analysis.single_cut_fits.get(index.cut, ()), strict=False
    ):
        exponents[key] = estimates.estimate_law("exponent", alone, counts_lag=False)
    is_unknown = comparison is None and len(analysis.calibrations) > 1  # see its `parameters`
    shift, fixed = calibration.energy_sign * float(level.value), fit.model.fixed
    return {
        "source": calibration.source,
        "temperature": calibration.temperature,
        "fermi_level": fixed.get("fermi_level", calibration.compute_fermi_level(k_fermi) + shift),
        "fermi_level_err": float(level.error) * ("fermi_level" not in fixed),
        **_report_number("G0", estimates.estimate_band("G0", index)),
        **_report_number("k_F", estimates.estimate_band("k_F", index)),
        **_summarise_gap(estimates, index),
        "energy_range": energies[[0, -1]].tolist(),
        "chi2": misfit,
        "lead": lead,
        **_report_number("alpha", None if is_unknown else exponents["alpha"], "exponent"),
        **_report_number("nu_kF", None if is_unknown else exponents["nu_kF"], "exponent"),
        "holds": holds,
        "parameters": _summarise_parameters(estimates, index),
    }


def _summarise_gap(estimates: Estimates, index: BandIndex) -> Summary:
    """Return the `gap`, at which the EDC at k_F peaks, and the BCS parameter `pairing_gap`."""
    analysis = estimates.analysis
    fit = analysis.description
    if not (keys := fit.get_image(index).gap_keys):
        return dict.fromkeys(_GAP_KEYS)
    squared = estimates.estimate_block(keys[0])
    delta = max(float(squared.value), 0.0) ** 0.5
    # Draws that end at Δ = 0 understate the error, so it is at least the unbounded one.
    error = max(squared.error, fit.solution.errors[keys[0]] * analysis.variance_factor**0.5)
    delta_error = float(np.sqrt(delta**2 + error) - delta)
    peak = estimates.estimate_spectral_gap(index)
    # Where the EDC has no dip at E_F, a gap is excluded only as well as Δ is known.
    peak_error = np.hypot(peak.error, GAP_SHAPE_ERROR * peak.value if peak.value else delta_error)
    return dict(
        zip(_GAP_KEYS, (float(peak.value), float(peak_error), delta, delta_error), strict=True)
    )


def _summarise_ranking(estimates: Estimates) -> Summary:
    analysis, comparison = estimates.analysis, estimates.analysis.comparison
    models = comparison.models if comparison else {analysis.selected.name: analysis.selected}
    best, factor = get_best_fit(models.values()), analysis.variance_factor

    def summarise_model(fit: ImageFit) -> Summary:
        """Return the best fit as it stands, with statistical errors alone."""
        fitted = {name: pair for name, pair in get_law_parameters(fit).items() if pair[1]}
        if (exponent := fitted.pop("exponent", None)) and not (
            comparison and fit is comparison.free_width
        ):
            fitted = {"alpha" if isinstance(fit.model.law, PowerLaw) else "nu": exponent} | fitted
        return {
            "delta_chi2": analysis.compute_lead(best, fit),
            "chi2_blocks": float(np.mean(fit.misfits)),
            "k_dependent": has_running_exponent(fit),
            "parameters": {name: value for name, (value, _) in fitted.items()},
            "errors": {name: error * factor**0.5 for name, (_, error) in fitted.items()},
        }

    ranked = [
        models[name] for name in rank_models({name: fit.score for name, fit in models.items()})
    ]
    controls = (comparison.free_width, comparison.free_slope) if comparison else ()
    return {
        "models": {fit.name: summarise_model(fit) for fit in ranked},
        "controls": {fit.name: summarise_model(fit) for fit in controls},
        "k_dependent_model": comparison and next(filter(has_running_exponent, ranked)).name,
        "rival_model": comparison and comparison.rival.name,
    }


def _summarise_windows(estimates: Estimates) -> Iterator[Summary]:
    """Yield the reported law's exponent on each energy window, however large its error."""
    analysis = estimates.analysis
    whole = {analysis.power_law.depth: analysis.power_law} if analysis.window_fits else {}
    for depth, fit in {**analysis.window_fits, **whole}.items():
        if exponent := estimates.estimate_law("exponent", fit, counts_lag=False):
            yield {
                "depth": depth,
                "alpha": float(exponent.value),
                "alpha_err": float(exponent.error),
            }


def _summarise_variants(estimates: Estimates, index: BandIndex) -> Iterator[tuple[str, Summary]]:
    """Yield what each variant that was not rejected gives."""
    for name, (fit, delta_chi2, _) in estimates.analysis.variants.items():
        entry: Summary = dict.fromkeys(("alpha", "v_bare", "lambda_phonon"))
        if (weight := estimates.compute_variant_weight(name)) > MIN_MODEL_WEIGHT:
            band = estimates.get_bands(fit, False)[index]
            entry |= {key: band.numbers[key].item() for key in ("v_bare", "lambda_phonon")}
            if get_law_parameters(fit).get("exponent", (0, np.inf))[1] <= MAX_EXPONENT_ERROR:
                entry["alpha"] = (
                    band.line.electrons and band.line.electrons.compute_exponent(band.draws).item()
                )
        yield (
            name,
            entry
            | {"delta_chi2": delta_chi2, "weight": weight, "rejected": weight <= MIN_MODEL_WEIGHT},
        )


def _get_resolution(fit: ImageFit, image: Image, label: str) -> float:
    return FWHM * float(np.sqrt(max(fit.values[image.analyser.get_key(label)], 0)))


def _get_k_range(fit: ImageFit) -> list[float]:
    ends = [panel.index.side * panel.band.slit[[0, -1]] for panel in fit.panels]
    return [float(np.min(ends)), float(np.max(ends))]
