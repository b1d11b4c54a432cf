"""The analysis of optical spectra, from the top down. Only these stages make fits."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from holofermi.errors import ComputationError
from holofermi.inference.averaging import MIN_MODEL_WEIGHT, compute_model_weight
from holofermi.inference.descent import EVALUATION_ERRORS, ProgressCallback
from holofermi.inference.nuts import SamplerResult, sample_posterior
from holofermi.inference.selection import Candidate, get_best_fit, select_model
from holofermi.inference.stages import Stage, StageLog, run_stages
from holofermi.optics.fits import LAW_LABEL, Fitter, OpticalFit
from holofermi.optics.model import Electrons
from holofermi.optics.preparation import Measurement
from holofermi.spectra.liquid import NORMALISATION_ENERGY
from holofermi.spectra.units import BOLTZMANN
from holofermi.terms import laws
from holofermi.terms.base import SelfEnergy, Term
from holofermi.terms.custom import Custom
from holofermi.terms.learned import LearnedGeometry
from holofermi.terms.scatterers import Eliashberg, Impurity

CUSTOM = "custom"  # the name of a self-energy that the user gave
_PHONON_SCATTERING = Eliashberg(spacing=0.02)  # σ averages Σ over ω, so it resolves no finer α²F
_HOLE_RANGE = (0.95, 1.05)  # of k/k_F in the table of a learned geometry, which is read at k_F


@dataclass(frozen=True, eq=False)
class Analysis:
    """Every fit that was made.

    Attributes:
        models: The fit of each law, by its name.
        phonon_variant: The power law with phonon scattering, if the other laws do without it.
        window_fits: The fits in the other windows, of each law that is reported.
        samples: The sampled posteriors, if they were requested.
    """

    fitter: Fitter
    models: Mapping[str, OpticalFit] = field(default_factory=dict)
    phonon_variant: OpticalFit | None = None
    window_fits: Mapping[OpticalFit, list[OpticalFit]] = field(default_factory=dict)
    samples: Mapping[OpticalFit, SamplerResult] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def measurement(self) -> Measurement:
        return self.fitter.measurement

    @property
    def best(self) -> OpticalFit:
        return get_best_fit(self.models.values())

    @property
    def reported_fits(self) -> list[OpticalFit]:
        """The fits from which a number is read."""
        names = (laws.POWER_LAW, laws.BLACK_HOLE, laws.LEARNED, self.best.name)
        return [fit for name, fit in self.models.items() if name in names]

    def weigh_rivals(self, fit: OpticalFit) -> dict[OpticalFit, float]:
        """Return the weight beside `fit` of each other fit that the evidence does not reject."""
        rivals = [*self.models.values(), *filter(None, [self.phonon_variant])]
        weights = {r: compute_model_weight(r.score - fit.score) for r in rivals if r is not fit}
        return {rival: weight for rival, weight in weights.items() if weight > MIN_MODEL_WEIGHT}


def analyse_measurement(
    measurement: Measurement, progress: ProgressCallback
) -> tuple[Analysis, StageLog]:
    """Fit every law, or else the user's self-energy. Only a learned geometry needs JAX."""
    settings = measurement.settings
    stages = [
        Stage("comparison", _fit_custom if settings.self_energy else _compare_laws, "Fitting"),
        Stage("geometry", _learn_geometry, "Learning the geometry" * settings.geometry),
        Stage("windows", _fit_windows, "Varying the window"),
        Stage("sampling", partial(_sample_posteriors, progress)),
    ]
    try:
        return run_stages(Analysis(Fitter.from_measurement(measurement)), stages, progress)
    except FloatingPointError as error:
        raise ComputationError(
            "The model gave no finite conductivity. Check the data's units and the window."
        ) from error


def _fit_custom(analysis: Analysis) -> Analysis:
    def start_geometry(term: Term) -> Term:
        return laws.BlackHole(term.coupling) if isinstance(term, LearnedGeometry) else term

    fitter, settings = analysis.fitter, analysis.measurement.settings
    self_energy = settings.self_energy.map_terms(start_geometry)
    electrons = Electrons(self_energy, analysis.measurement)
    grid = next(iter(fitter.nuisances[analysis.measurement.window].bins.probes.values())).grid
    for label, term in self_energy.labelled_terms.items():
        if isinstance(term, Custom):
            values = electrons.get_term_values(label, electrons.space.means, grid.temperature)
            term.check_width(values, grid, np.array([settings.k_fermi]))
    fitter = fitter.with_discrepancy([plain_fit := fitter.fit_anew(CUSTOM, self_energy)])
    return replace(analysis, fitter=fitter, models={CUSTOM: fitter.fit_calibration(plain_fit)})


def _compare_laws(analysis: Analysis) -> Analysis:
    """Fit each law. By default a Fermi liquid has phonons; all do if the power law needs them."""
    phonons = _PHONON_SCATTERING
    option = "lambda_phonon" in analysis.fitter.fixed or analysis.measurement.settings.phonon
    others = Impurity() + (phonons if option else SelfEnergy(()))
    liquid = others if option is False else Impurity() + phonons
    self_energies = {
        laws.POWER_LAW: others + laws.PowerLaw(),
        laws.FERMI_LIQUID: liquid + laws.PowerLaw(alpha=1, beta=np.pi),
        laws.MARGINAL: others + laws.PowerLaw(alpha=0.5),
        laws.BLACK_HOLE: others + laws.BlackHole(),
    }
    plain_fits = [analysis.fitter.fit_anew(*pair) for pair in self_energies.items()]
    fitter = analysis.fitter.with_discrepancy(plain_fits)
    first = fitter.fit_calibration(plain_fits[0])
    rivals = (fitter.fit_calibration(fit, first.calibrated) for fit in plain_fits[1:])
    models = {fit.name: fit for fit in (first, *rivals)}

    def add_phonons(fit: OpticalFit) -> OpticalFit:
        if (self_energy := fit.electrons.self_energy).find_term(Eliashberg):
            return fit
        return fitter.refit(fit, self_energy + phonons)

    def propose_phonons(fit: OpticalFit) -> list[Candidate[OpticalFit]]:
        is_decided = option is not None or fit.electrons.self_energy.find_term(Eliashberg)
        return [] if is_decided else [Candidate("phonons", partial(add_phonons, fit))]

    selection = select_model(models[laws.POWER_LAW], propose_phonons)
    if selection.gains:
        models[laws.POWER_LAW] = selection.fit
        models = {name: add_phonons(fit) for name, fit in models.items()}
    return Analysis(fitter, models, selection.rejected.get("phonons"))


def _learn_geometry(analysis: Analysis) -> Analysis:
    measurement, settings = analysis.measurement, analysis.measurement.settings
    is_custom = settings.self_energy is not None
    if not (settings.self_energy.find_term(LearnedGeometry) if is_custom else settings.geometry):
        return analysis
    from holofermi.terms.green_table import build_tables

    name = CUSTOM if is_custom else laws.LEARNED
    fit = analysis.models[CUSTOM if is_custom else laws.BLACK_HOLE]
    nu, law, fields = float(fit.compute_exponent(fit.values) or 0), fit.electrons.law, None
    thermal_scale = 2 * np.pi * BOLTZMANN * measurement.temperatures[0]
    max_omega = max(settings.cutoff, NORMALISATION_ENERGY) / thermal_scale
    with suppress(*EVALUATION_ERRORS):
        for table in build_tables(settings.k_fermi, nu, max_omega, _HOLE_RANGE):
            table = table.with_mesh(fields or table.forward.space.means)
            learned = LearnedGeometry(law.coupling if law else None, table=table)
            # The analytic black hole has h = (k_F/ν)².
            h = table.forward.space.means["h"].copy()
            h[0] = 2 * np.log(settings.k_fermi / nu)
            start = {} if fields else {f"{LAW_LABEL}.h": h}
            fit = analysis.fitter.fit_geometry(fit, name, learned, start)
            fields = fit.electrons.get_term_values(LAW_LABEL, fit.values)
            if table.is_accurate(fields):
                return replace(analysis, models={**analysis.models, name: fit})
    failure = "The solver could not confirm a learned geometry"
    if is_custom:
        raise ComputationError(f"{failure}. Try terms.BlackHole() instead.")
    return replace(analysis, notes=(*analysis.notes, f"{failure}, so none is reported."))


def _fit_windows(analysis: Analysis) -> Analysis:
    windows = analysis.measurement.other_windows
    fits = {
        fit: [analysis.fitter.fit_window(fit, window) for window in windows]
        for fit in analysis.reported_fits
    }
    return replace(analysis, window_fits=fits)


def _sample_posteriors(progress: ProgressCallback, analysis: Analysis) -> Analysis:
    """Sample the fits from which Σ and α are read."""
    settings = analysis.measurement.settings
    if settings.posterior != "nuts":
        return analysis
    rng, samples = np.random.default_rng(settings.seed), {}
    for fit in dict.fromkeys([analysis.best, analysis.models.get(laws.POWER_LAW, analysis.best)]):
        space = fit.calibrated_solution.space
        keys = [k for k in fit.electrons.space if space[k].scalar and space[k].free.all()]
        columns = [space.slices[key].start for key in keys] or np.flatnonzero(space.prior.free)
        monitor = partial(np.take, indices=columns, axis=1)
        samples[fit] = sample_posterior(
            analysis.fitter.fix_prior_widths(fit), rng, monitor, progress
        )
    return replace(analysis, samples=samples)
