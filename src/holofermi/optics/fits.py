"""One self-energy fitted to optical spectra, and ways to fit another.

Each is fitted twice. The values come from plain least squares, since a fit that may bend the data
smoothly is drawn to whatever the model lacks. The second fit includes the errors of calibration. It
gives their size, which the intervals propagate, and the evidence by which the laws are ranked.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from holofermi.inference.dataset import Dataset
from holofermi.inference.descent import Solution, descend
from holofermi.inference.laplace import draw_deviations
from holofermi.inference.posterior import Posterior
from holofermi.inference.space import Values
from holofermi.io.tables import Floats
from holofermi.optics.model import Electrons, Nuisance, OpticalDataset, ResistivityDataset
from holofermi.optics.preparation import EnergyWindow, Measurement, Probe
from holofermi.terms.base import SelfEnergy, Term
from holofermi.terms.grid import Complexes
from holofermi.terms.laws import ScatteringLaw
from holofermi.terms.learned import LearnedGeometry

LAW_LABEL = ScatteringLaw.label
_MAX_STEPS = 25
_CHI2_TOLERANCE = 0.5
_DRAW_COUNT = 600  # which leaves an error uncertain by 3%


@dataclass(frozen=True, eq=False)
class OpticalFit:
    """The plain `solution` of the law `name`, and any `calibrated` one with the smooth errors."""

    name: str
    dataset: OpticalDataset
    solution: Solution
    calibrated: Solution | None = None

    @property
    def electrons(self) -> Electrons:
        return self.dataset.electrons

    @property
    def values(self) -> Values:
        return self.solution.values

    @property
    def calibrated_solution(self) -> Solution:
        assert self.calibrated is not None
        return self.calibrated

    @cached_property
    def score(self) -> float:
        """-2 ln(evidence), without any gain that the descent predicted but did not reach."""
        solution = self.calibrated_solution
        cost = solution.posterior.compute_cost(solution.residuals)
        return -2 * solution.log_evidence + cost - solution.posterior.min_cost

    @cached_property
    def model(self) -> Complexes:
        return self.dataset.compute_model(self.values)

    def compute_misfit(self, temperature_index: int | None = None) -> float:
        """Return the rms of the real and imaginary parts of ln(model/data)."""
        bins, ratio = self.dataset.nuisance.bins, self.dataset.compute_log_ratio(self.model)
        if temperature_index is not None:
            ratio = ratio[bins.temperature_index == temperature_index]
        return float(np.sqrt(np.mean(abs(ratio) ** 2) / (1 + bins.is_complex)))

    def compute_systematic_misfit(self, temperature_index: int | None = None) -> float:
        """Return the misfit less the part that the noise explains."""
        bins = self.dataset.nuisance.bins
        noise = bins.noise[
            (bins.temperature_index == temperature_index) | (temperature_index is None)
        ]
        return max(self.compute_misfit(temperature_index) ** 2 - np.mean(noise**2), 0.0) ** 0.5

    def compute_exponent(self, values: Values) -> Floats | None:
        """Return α or ν. The values may have a leading axis of draws."""
        if (law := self.electrons.law) is None:
            return None
        return law.compute_exponent(self.electrons.get_term_values(LAW_LABEL, values))

    def draw_posterior(self, rng: np.random.Generator) -> Posterior:
        """Return refits to simulated noise and errors of calibration, to first order."""
        solution, hyper = self.solution, self.calibrated_solution.hyper
        others = [np.zeros_like(residuals) for residuals in solution.residuals[1:]]
        errors = [[error, *others] for error in self.dataset.nuisance.compute_errors(hyper)]
        deviations = draw_deviations(solution.posterior, _DRAW_COUNT, rng, errors)
        return Posterior(solution.space, solution.theta, solution.theta + deviations)


@dataclass(frozen=True, eq=False)
class Fitter:
    """Fits any self-energy to one `measurement`, on the bins that all fits share.

    `calibration` is the main window's `Nuisance` with its smooth errors fitted.
    """

    measurement: Measurement
    nuisances: Mapping[EnergyWindow, Nuisance]
    calibration: Nuisance | None = None

    @classmethod
    def from_measurement(cls, measurement: Measurement) -> Fitter:
        windows = (measurement.window, *measurement.other_windows)
        nuisances = {w: Nuisance(measurement, measurement.build_bins(w)) for w in windows}
        return cls(measurement, nuisances)

    def with_discrepancy(self, fits: Iterable[OpticalFit]) -> Fitter:
        """Return a fitter whose evidence trusts no bin beyond the least misfit of these `fits`.

        Errors of calibration are not exactly the smooth series that stand for them. Without this
        limit, their fine structure would outweigh the shape of the spectra.
        """
        discrepancy = min(fit.compute_systematic_misfit() for fit in fits)
        nuisance = replace(self.nuisances[self.measurement.window], discrepancy=discrepancy)
        return replace(self, calibration=nuisance)

    @property
    def fixed(self) -> Mapping[str, float]:
        return self.measurement.settings.fixed or {}

    @cached_property
    def _static_probes(self) -> list[Probe]:
        settings, temperatures = self.measurement.settings, self.measurement.measured_resistivity
        return [Probe.from_settings(np.zeros(1), kelvin, settings) for kelvin in temperatures]

    def fit_anew(self, name: str, self_energy: SelfEnergy) -> OpticalFit:
        """Make the plain fit, from the priors' means scaled to the data."""
        nuisance = self.nuisances[self.measurement.window]
        electrons = Electrons(self_energy.map_terms(self._fix_parameters), self.measurement)
        if "weight" in self.fixed:
            scale = 1 / self.fixed["weight"]
        else:
            bins, means = nuisance.bins, electrons.space.means
            parts = [electrons.compute_conductivity(means, p) for p in bins.probes.values()]
            model = np.concatenate(parts) if bins.is_complex else np.concatenate(parts).real
            scale = float(np.median(abs(model / bins.conductivity)))
        dataset = OpticalDataset(replace(electrons, scale=scale), nuisance)
        return OpticalFit(name, dataset, self._descend(dataset, {}, {}))

    def refit(self, fit: OpticalFit, self_energy: SelfEnergy) -> OpticalFit:
        """Make both fits of a similar self-energy, from the optimum of `fit`."""
        electrons = replace(fit.electrons, self_energy=self_energy.map_terms(self._fix_parameters))
        dataset = replace(fit.dataset, electrons=electrons)
        solution = self._descend(dataset, fit.values, fit.solution.hyper)
        return self.fit_calibration(OpticalFit(fit.name, dataset, solution), fit.calibrated)

    def fit_geometry(
        self, fit: OpticalFit, name: str, law: LearnedGeometry, start: Values
    ) -> OpticalFit:
        """Make both fits with `law` as the law of `fit`.

        The plain fit would bend F(u) to follow the errors of calibration. So the calibrated fit
        comes first, and limits how rough F may be.
        """
        assert self.calibration is not None
        old, similar = fit.electrons, fit.calibrated_solution
        self_energy = old.self_energy.map_terms(lambda term: law if term is old.law else term)
        electrons = replace(old, self_energy=self_energy, hyper_limits={})
        dataset = OpticalDataset(electrons, self.calibration)
        calibrated = self._descend(dataset, similar.values | start, similar.hyper)
        key = f"{LAW_LABEL}.f"
        electrons = replace(electrons, hyper_limits={key: calibrated.hyper[key]})
        dataset = replace(fit.dataset, electrons=electrons)
        solution = self._descend(dataset, fit.values | start, fit.solution.hyper)
        return OpticalFit(name, dataset, solution, calibrated)

    def fix_prior_widths(self, fit: OpticalFit) -> Solution:
        """Return the calibrated solution without hyperparameters, which would slow a sampler."""
        solution = fit.calibrated_solution
        space = solution.space.with_widths(
            solution.space.prior.compute_widths(solution.hyper_vector)
        )
        return descend(solution.datasets, solution.values, space=space, max_steps=0)

    def fit_calibration(self, fit: OpticalFit, similar: Solution | None = None) -> OpticalFit:
        """Add the second fit. Its errors of calibration start with the sizes of `similar`."""
        assert self.calibration is not None
        dataset = replace(fit.dataset, nuisance=self.calibration)
        hyper = (similar.hyper if similar else {}) | fit.solution.hyper
        return replace(fit, calibrated=self._descend(dataset, fit.values, hyper))

    def fit_window(self, fit: OpticalFit, window: EnergyWindow) -> OpticalFit:
        dataset = replace(fit.dataset, nuisance=self.nuisances[window])
        solution = self._descend(dataset, fit.values, fit.solution.hyper, 4 * _CHI2_TOLERANCE)
        return OpticalFit(fit.name, dataset, solution)

    def _fix_parameters(self, term: Term) -> Term:
        """Apply `fixed`, except to the parameters that define one of the automatic laws."""
        is_custom = self.measurement.settings.self_energy is not None
        keys = [k for k, n in term.summary_keys.items() if is_custom or getattr(term, n) is None]
        return term.fix_parameters({key: self.fixed[key] for key in keys if key in self.fixed})

    def _descend(
        self,
        dataset: OpticalDataset,
        start: Values,
        hyper: Values,
        tolerance: float = _CHI2_TOLERANCE,
    ) -> Solution:
        datasets: list[Dataset] = [dataset]
        if self.measurement.settings.fit_resistivity:
            measured = np.array(list(self.measurement.measured_resistivity.values()))
            datasets.append(ResistivityDataset(dataset.electrons, self._static_probes, measured))
        return descend(datasets, start, hyper, max_steps=_MAX_STEPS, tolerance=tolerance)
