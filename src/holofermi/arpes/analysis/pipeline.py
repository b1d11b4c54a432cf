"""The analysis of calibrated cuts, from the top down. Only these stages make fits."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from holofermi.arpes.analysis.comparison import (
    LEARNED,
    SIGNIFICANT_LEAD,
    Comparison,
    can_extrapolate,
    compare_laws,
    compute_tolerance,
    has_running_exponent,
    limit_cutoff,
)
from holofermi.arpes.analysis.extra_band import find_matches
from holofermi.arpes.analysis.features import BAND, REPLICA, Features, fit_initial_with_band
from holofermi.arpes.analysis.fits import TRIAL_STEPS, ImageFit
from holofermi.arpes.analysis.gap import add_gaps, exclude_gaps
from holofermi.arpes.analysis.groups import share_bands, share_instrument
from holofermi.arpes.analysis.initial import build_panels, find_visible_bands, fit_initial_model
from holofermi.arpes.analysis.mdc import build_mdc_table, find_band, fit_fermi_crossing
from holofermi.arpes.analysis.optics import share_law_with_optics
from holofermi.arpes.analysis.sampling import sample_posteriors
from holofermi.arpes.analysis.state import Analysis, Variant
from holofermi.arpes.calibration.cut import Calibration
from holofermi.arpes.model.band_index import get_label
from holofermi.arpes.model.panel import Panel
from holofermi.arpes.model.specification import SLOPE_KEYS, ImageModel
from holofermi.arpes.settings import ArpesSettings
from holofermi.errors import ComputationError, InputError
from holofermi.inference.descent import ProgressCallback
from holofermi.inference.selection import Selection, get_best_fit, select_model
from holofermi.inference.stages import Stage, StageLog, run_stages
from holofermi.terms.base import SelfEnergy, Term
from holofermi.terms.grid import DEFAULT_CUTOFF
from holofermi.terms.laws import POWER_LAW, BlackHole, InterpolatedLaw
from holofermi.terms.learned import LearnedGeometry
from holofermi.terms.scatterers import MAX_OXIDE_PHONON, Eliashberg, HighEnergyScattering, Impurity

CUSTOM = "custom"  # the name of a self-energy that the user gave
WINDOW_FRACTIONS = (1 / 2, 2 / 3, 5 / 6)  # of the energy window, on which α is fitted again
# Added to the score of a feature that the search rejected: prior odds of 1 to 20.
_REJECTED_FEATURE_PENALTY = 6.0
# Simpler nuisance models, by the labels of the blocks that each does without.
_SIMPLER_MODELS = {
    "linear detector": ("nonlinearity",),
    "smooth gains": ("gain",),
    "simple matrix element": ("matrix", "matrix drift"),
    "constant couplings": tuple(
        f"{term}.{name}" for term in SLOPE_KEYS for name in ("slope", "bend", "real slope")
    ),
}


def analyse_groups(
    groups: Sequence[Mapping[int, Calibration]], settings: ArpesSettings, progress: ProgressCallback
) -> list[tuple[Analysis, StageLog]]:
    """Return the analysis of each group of cuts. Only a learned geometry needs JAX."""
    search = Stage(
        "search", partial(_search_groups, groups, settings), "Finding the bands and the self-energy"
    )
    analyses, search_log = run_stages(list[Analysis](), [search], progress)
    stages = [
        Stage("optics", partial(share_law_with_optics, progress)),
        Stage("comparison", _compare_models, "Comparing the models"),
        Stage("geometry", _learn_geometry, "Learning the geometry" * settings.geometry),
        Stage("checks", _fit_controls, "Testing the model"),
        Stage("mdcs", _fit_mdcs),
        Stage("sampling", partial(sample_posteriors, progress)),
    ]
    results = (run_stages(analysis, stages, progress) for analysis in analyses)
    return [(analysis, search_log + log) for analysis, log in results]


def _search_groups(
    groups: Sequence[Mapping[int, Calibration]], settings: ArpesSettings, _: list[Analysis]
) -> list[Analysis]:
    analyses = [_select_features(cuts, group, settings) for group, cuts in enumerate(groups)]
    analyses = share_bands(analyses)
    fits = share_instrument([analysis.selection.fit for analysis in analyses])
    name = CUSTOM if settings.self_energy else ""
    return [
        replace(
            analysis,
            selection=replace(analysis.selection, fit=fit),
            selected=exclude_gaps(fit).with_name(name),
        )
        for analysis, fit in zip(analyses, fits, strict=True)
    ]


def _select_features(
    calibrations: Mapping[int, Calibration], group: int, settings: ArpesSettings
) -> Analysis:
    """Select the bands and the features: first on approximate fits, then with the true noise."""
    initial, features = select_initial_model(calibrations, group, settings)
    # The initial fit's residuals are not noise alone, so the noise is measured twice.
    fit = initial.fit.reweight(TRIAL_STEPS).reweight()
    selection = select_model(fit, features.propose, ImageFit.reweight, initial.gains)
    return Analysis(settings, calibrations, features, selection, selection.fit)


def select_initial_model(
    calibrations: Mapping[int, Calibration], group: int, settings: ArpesSettings
) -> tuple[Selection[ImageFit], Features]:
    """Return an approximate fit with the strongest features, and the features that may change."""
    bands = find_visible_bands(min(calibrations.values(), key=lambda cut: cut.temperature))
    if bare_band := settings.bare_band:  # it describes the first band on each side
        bands.sort(key=lambda band: abs(bare_band.compute_initial_energy(band[1].k_fermi)))
    bands = bands[: settings.bands]
    panels = build_panels(calibrations, group, bands, settings.cutoff or DEFAULT_CUTOFF)
    self_energy, fixed = _build_self_energy(settings, panels), settings.fixed or {}
    is_automatic = settings.self_energy is None
    model = ImageModel(
        tuple(bands), self_energy, settings.bare_band, has_real_slope=is_automatic, fixed=fixed
    )
    phonons = settings.self_energy and settings.self_energy.find_term(Eliashberg)
    features = Features(
        is_automatic=is_automatic,
        finds_bands=settings.bands is None,
        extends_phonons=not phonons or phonons.max_energy is None,
    )

    fit, gains = (
        fit_initial_model(add_gaps(model, panels) if fixed.get("pairing_gap") else model, panels),
        {},
    )
    while len(fit.model.bands) < (settings.bands or 0):
        previous, fit = fit, fit_initial_with_band(fit)
        gains[BAND] = previous.score - fit.score
    lines = select_model(fit, features.propose_initial, gains=gains)
    return select_model(lines.fit, features.propose_initial_modes, gains=lines.gains), features


def _build_self_energy(settings: ArpesSettings, panels: Sequence[Panel]) -> SelfEnergy:
    """Return the self-energy with which the search is made, adapted to the window."""
    depth = -max(float(panel.band.energy[0]) for panel in panels)
    if (self_energy := settings.self_energy) is None:
        self_energy = Impurity() + InterpolatedLaw() + HighEnergyScattering(depth)
        self_energy += Eliashberg() if settings.phonon is not False else SelfEnergy(())

    def adapt_term(term: Term) -> Term:
        if isinstance(term, LearnedGeometry):  # it starts from the analytic black hole
            term = BlackHole(term.coupling)
        if isinstance(term, Eliashberg):
            top = term.max_energy or min(MAX_OXIDE_PHONON, depth)
            term = replace(term, max_energy=top, spacing=term.spacing or panels[0].mode_spacing)
        return term.fix_parameters(settings.fixed or {})

    return self_energy.map_terms(adapt_term)


def _compare_models(analysis: Analysis) -> Analysis:
    """Fit the rival laws, and the other nuisance models that the errors span."""
    fit, features, comparison = analysis.selected, analysis.features, None
    is_convention = analysis.settings.cutoff is None and analysis.settings.bare_band is None
    if features.is_automatic:
        comparison = compare_laws(fit) if can_extrapolate(fit) or not is_convention else None
        if comparison is None or (
            is_convention and comparison.description is comparison.free_width
        ):
            comparison = compare_laws(fit := limit_cutoff(fit))
    elif is_convention and not fit.main_image.lines[0].dispersion.has_physical_velocity(fit.values):
        fit = limit_cutoff(fit).with_name(fit.name)
    labels = set(map(get_label, fit.space))
    others = {
        name: (fit.hold_blocks(held), 0.0)
        for name, held in _SIMPLER_MODELS.items()
        if labels & {*held}
    }
    is_current = fit.solution is analysis.selection.fit.solution
    tests = features.test_switches(analysis.selection.fit if is_current else fit)
    for name, switch in features.list_switches(fit).items():
        penalty = 0.0 if switch.is_on else _REJECTED_FEATURE_PENALTY
        others["no " * switch.is_on + name] = tests[name], penalty
    variants = {
        name: Variant(other, other.linear_score - fit.reference_score, penalty)
        for name, (other, penalty) in others.items()
    }
    return replace(analysis, selected=fit, variants=variants, comparison=comparison)


def _learn_geometry(analysis: Analysis) -> Analysis:
    settings, comparison = analysis.settings, analysis.comparison
    is_requested = settings.self_energy and settings.self_energy.find_term(LearnedGeometry)
    if not (is_requested or (comparison and settings.geometry)):
        return analysis
    if analysis.selected.model.has_own_exponents:
        note = "No geometry was learned, since the cuts do not share one exponent."
        return replace(analysis, notes=(*analysis.notes, note))
    from holofermi.arpes.analysis.geometry import learn_geometry

    learned = learn_geometry(comparison.black_hole if comparison else analysis.selected)
    failure = "The solver could not confirm a learned geometry"
    if comparison and learned:
        return replace(analysis, comparison=comparison.with_model(learned.with_name(LEARNED)))
    if comparison:
        return replace(analysis, notes=(*analysis.notes, f"{failure}, so none is reported."))
    if learned:
        return replace(analysis, selected=learned.with_name(CUSTOM), variants={})
    raise ComputationError(f"{failure}. Try terms.BlackHole() in its place.")


def _fit_controls(analysis: Analysis) -> Analysis:
    """Make the further fits that the checks and the figures need."""
    fit, comparison = analysis.power_law, analysis.comparison
    if any(image.weights.discrepancy_amplitude for image in fit.images):
        analysis = replace(analysis, closest_fit=analysis.description.remove_discrepancy())
    if fit.model.law and not isinstance(fit.model.law, LearnedGeometry):
        depths = [fraction * fit.depth for fraction in WINDOW_FRACTIONS]
        windows = {depth: _fit_window(fit, depth) for depth in depths}
        analysis = replace(analysis, window_fits=windows)
    if comparison is None:
        return analysis
    if len(analysis.calibrations) > 1:
        pair = (comparison.power_law, comparison.black_hole)
        alone = {
            cut: (pair[0].select_cut(cut), pair[1].select_cut(cut)) for cut in analysis.calibrations
        }
        analysis = replace(analysis, single_cut_fits=alone)
    return replace(analysis, challengers=tuple(_fit_challengers(analysis, comparison)))


def _fit_challengers(analysis: Analysis, comparison: Comparison) -> Iterator[ImageFit]:
    """Yield the plain power law with each further line that might close the geometry's lead.

    The search gave dα/dk the first chance to explain such a line, which is therefore faint.
    """
    running = get_best_fit(filter(has_running_exponent, comparison.fits))
    if (margin := analysis.compute_lead(running, comparison.plain) - SIGNIFICANT_LEAD) <= 0:
        return
    tolerance = compute_tolerance(margin)
    for gain, model, is_replica in find_matches(comparison.plain):
        # The matched filter understates the gain of a line, but not by a factor of four.
        if gain > margin / 4:
            with suppress(ComputationError):
                fit = comparison.plain.refit(model, TRIAL_STEPS, tolerance=tolerance)
                yield fit.with_name(f"{POWER_LAW} with a {REPLICA if is_replica else BAND}")


def _fit_window(fit: ImageFit, depth: float) -> ImageFit:
    return fit.restrict_rows(lambda panel: panel.band.energy >= -depth, steps=0)


def _fit_mdcs(analysis: Analysis) -> Analysis:
    """Fit plain Lorentzians. The whole image may show a band that is too faint for any one MDC."""
    tables, dispersion = {}, None
    for panel in analysis.selected.panels:
        calibration, side = panel.calibration, panel.index.side
        with suppress(InputError):
            mdcs = find_band(calibration.select_side(side), calibration.source)
            tables[panel.index] = build_mdc_table(mdcs, side)
            if panel is analysis.selected.main_image.panel:
                dispersion = fit_fermi_crossing(calibration, side)
    return replace(analysis, mdc_tables=tables, mdc_dispersion=dispersion)
