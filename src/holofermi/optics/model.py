"""The datasets of an optical fit: the electrons, what a measurement adds, and the resistivity.

σ fixes g = (ε - Σ)/K only as a whole. So the fit varies 1/K, and each term's amplitude / K unless
the user stated its prior in eV. All these enter g linearly, and K is read off after the fit.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from holofermi.inference.dataset import Dataset, Jacobian, compute_differences
from holofermi.inference.prior import (
    Prior,
    make_gaussian_prior,
    make_scalable_prior,
    make_smooth_prior,
)
from holofermi.inference.space import ParameterSpace, Values
from holofermi.io.tables import Floats
from holofermi.optics.conductivity import CONDUCTANCE_UNIT, VACUUM_PERMITTIVITY
from holofermi.optics.preparation import Bins, Measurement, Probe
from holofermi.terms.base import SelfEnergy
from holofermi.terms.grid import Complexes, EnergyGrid
from holofermi.terms.laws import ScatteringLaw

INVERSE_WEIGHT = "inverse weight"
EPSILON_INFINITY = "epsilon infinity"
RESISTIVITY_FACTOR = "resistivity factor"

_MAX_EXPONENT = 2.0  # a tighter limit would cut off the wide errors of a Fermi liquid's exponent
_SCALE_SIGMA = 0.02  # of the absolute scale of σ, which no fit can tell from K
_CONTACT_SIGMA = 0.1  # of the absolute scale of ρ, from the size of the sample and its contacts
_RESISTIVITY_NOISE = 0.01  # of ln ρ, at least
_LINE_STRENGTH_SIGMA = 0.2  # relative to the strength with which a phonon line was found
# Of ε's terms in iω, ω², iω³ and ω⁴, in eV: about those of an oscillator with S = 2 at 1.5 eV.
_INTERBAND_SIGMAS = (0.7, 1.0, 1.0, 1.0)
# Smooth errors, as Chebyshev series in ln ω. A gain multiplies ε, and an error of the reflection
# amplitude is amplified by √ε. Each temperature has its own drift, whose size the data show. They
# can hardly tell an error of all temperatures from a wrong model, so its size stays near typical.
_CALIBRATION_PRIORS = {
    "gain": make_scalable_prior(1.5e-2 * 0.6 ** np.arange(5), 0.3),
    "reflectivity": make_scalable_prior(7e-4 * 0.6 ** np.arange(5), 0.3),
    "gain drift": make_smooth_prior(3, 2e-3, 1.0),
    "reflectivity drift": make_smooth_prior(3, 2e-4, 1.0),
}


@dataclass(frozen=True, eq=False)
class Electrons:
    """The conductivity of a `self_energy`. `scale` is a typical 1/K, which scales the priors.

    `hyper_limits` holds upper limits of the hyperparameters of some blocks, by key.
    """

    self_energy: SelfEnergy
    measurement: Measurement
    scale: float = 1.0
    hyper_limits: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def law(self) -> ScatteringLaw | None:
        return self.self_energy.find_term(ScatteringLaw)  # type: ignore[type-abstract]

    def is_scaled(self, label: str) -> bool:
        """Return whether the amplitude of the term with this `label` is fitted as amplitude / K."""
        term = self.self_energy.labelled_terms[label]
        return term.amplitude is not None and term.blocks[term.amplitude].is_default

    def get_keys(self, label: str, temperature: float = 0.0) -> dict[str, str]:
        """Return each parameter's key. One of the scope "dataset" takes the nearest spectrum's."""
        temperatures = self.measurement.temperatures
        nearest = f"@{temperatures[abs(temperatures - temperature).argmin()]:g}"
        return {
            name: f"{label}.{name}" + nearest * (block.scope == "dataset" and not block.is_default)
            for name, block in self.self_energy.labelled_terms[label].blocks.items()
        }

    @cached_property
    def space(self) -> ParameterSpace:
        terms, scale = self.self_energy.labelled_terms, self.scale
        # A cutoff that is too high overstates Σ', which only a negative 1/K can compensate.
        lower = -np.inf if all(map(self.is_scaled, terms)) else 1e-3 * scale
        weight = (self.measurement.settings.fixed or {}).get("weight")
        moments = (1 / weight, 0.0) if weight else (scale, 4 * scale)
        blocks = {INVERSE_WEIGHT: make_gaussian_prior(*moments, lower)}
        for label, term in terms.items():
            for temperature in self.measurement.temperatures:
                for name, key in self.get_keys(label, temperature).items():
                    prior = term.blocks[name].prior
                    if name == term.amplitude and self.is_scaled(label):
                        mean, widths = scale * prior.mean, scale * prior.base_widths
                        prior = replace(prior, mean=mean, base_widths=widths)
                    elif name in ("alpha", "nu") and term.blocks[name].is_default:
                        prior = replace(prior, upper=_MAX_EXPONENT)
                    elif name == "qA":  # σ is even in ω, so it cannot tell the sign of a charge
                        prior = make_gaussian_prior(0 * prior.mean, 0.0)
                    limits = self.hyper_limits.get(key, prior.hyper_upper)
                    blocks[key] = replace(prior, hyper_upper=limits)
        return ParameterSpace(blocks)

    def get_term_values(self, label: str, values: Values, temperature: float = 0.0) -> Values:
        """Return the arguments of `Term.compute`, with a scaled amplitude as it is fitted."""
        state = {"temperature": temperature, "k_F": self.measurement.settings.k_fermi}
        return {n: values[key] for n, key in self.get_keys(label, temperature).items()} | state

    def _compute_term(self, label: str, grid: EnergyGrid, values: Values) -> Complexes:
        term_values = self.get_term_values(label, values, grid.temperature)
        term, k = self.self_energy.labelled_terms[label], np.array([term_values["k_F"]])
        return -self._get_factor(label, values) * term.compute(term_values, grid, k)[:, 0]

    def _get_factor(self, label: str, values: Values) -> float:
        return 1.0 if self.is_scaled(label) else values[INVERSE_WEIGHT]

    def compute_table(self, values: Values, grid: EnergyGrid) -> Complexes:
        """Return (ε - Σ)/K at the grid's energies."""
        terms = (
            self._compute_term(label, grid, values) for label in self.self_energy.labelled_terms
        )
        return values[INVERSE_WEIGHT] * grid.energy + sum(terms)

    def differentiate_table(self, values: Values, grid: EnergyGrid) -> Jacobian:
        """Return the derivatives of `compute_table`, of shape (energy, size)."""
        slopes = {INVERSE_WEIGHT: grid.energy[:, None] + 0j}
        for label, term in self.self_energy.labelled_terms.items():
            keys = self.get_keys(label, grid.temperature)
            term_values = self.get_term_values(label, values, grid.temperature)
            exact = term.differentiate(term_values, grid, np.array([term_values["k_F"]]))
            factor = -self._get_factor(label, values)
            slopes |= {keys[name]: factor * table[..., 0].T for name, table in exact.items()}
            inputs = [key for name, key in keys.items() if name not in exact]
            inputs += [INVERSE_WEIGHT] * (not self.is_scaled(label))
            compute = partial(self._compute_term, label, grid)
            for key, table in compute_differences(compute, values, inputs, self.space).items():
                slopes[key] = slopes.get(key, 0) + table.T
        return slopes

    @property
    def _unit(self) -> float:
        return CONDUCTANCE_UNIT / self.measurement.settings.layer_spacing

    def compute_conductivity(self, values: Values, probe: Probe) -> Complexes:
        return self._unit * probe.kernel.integrate(self.compute_table(values, probe.grid))

    def linearise_conductivity(
        self, values: Values, probes: list[Probe]
    ) -> tuple[Complexes, Jacobian]:
        """Return σ in S/cm at the energies of one probe after another, and its Jacobian."""
        parts, rows = [], []
        for probe in probes:
            slopes = self.differentiate_table(values, probe.grid)
            table = self.compute_table(values, probe.grid)
            sigma, columns = probe.kernel.linearise(table, np.hstack(list(slopes.values())))
            parts.append(sigma)
            rows.append(np.zeros((sigma.size, len(self.space.prior.mean)), complex))
            indices = np.arange(rows[-1].shape[1])
            rows[-1][:, np.hstack([indices[self.space.slices[key]] for key in slopes])] = columns
        matrix = self._unit * np.vstack(rows)
        jacobian = {key: matrix[:, columns] for key, columns in self.space.slices.items()}
        return self._unit * np.concatenate(parts), jacobian


@dataclass(frozen=True, eq=False)
class Nuisance:
    """The linear blocks of one set of `bins`: terms that add to σ, and errors that add to ln ε.

    Only with a `discrepancy`, which is added to each bin's noise in quadrature, are the errors of
    calibration fitted.
    """

    measurement: Measurement
    bins: Bins
    discrepancy: float | None = None

    @cached_property
    def background(self) -> dict[str, tuple[Prior, Complexes]]:
        """Each block's prior and its columns of σ: ε∞, the interband tail and the phonons."""
        energy, fixed = self.bins.energy[:, None], self.measurement.settings.fixed or {}
        unit = -1j * VACUUM_PERMITTIVITY * energy
        tail = unit * energy ** np.arange(1, 5) * np.array([1j, 1, 1j, 1])
        blocks = {"interband": (make_scalable_prior(_INTERBAND_SIGMAS, 0.4), tail)}
        if self.bins.is_complex:
            # The block is ε∞ - 1, since the σ of `read_optics` excludes the vacuum.
            value = fixed.get("epsilon_infinity")
            moments = (3.0, 10.0) if value is None else (value - 1, 0.0)
            blocks[EPSILON_INFINITY] = make_gaussian_prior(*moments), unit
        if strengths := np.array([line.strength for line in self.measurement.lines]).tolist():
            prior = make_gaussian_prior(strengths, np.multiply(_LINE_STRENGTH_SIGMA, strengths))
            blocks["phonon lines"] = prior, self.bins.line_shapes
        return blocks

    @cached_property
    def calibration(self) -> dict[str, tuple[Prior, Complexes]]:
        """Each block's prior, and its columns of ln(model/data)."""
        bins, count = self.bins, len(self.measurement.temperatures)
        x = np.interp(np.log(bins.energy), np.log(bins.window), (-1, 1))
        membership = bins.temperature_index[:, None] == np.arange(count)
        amplification = 2 / bins.energy  # without σ₂, |√ε| is that of a plasma edge at 2 eV
        if bins.is_complex:
            # √ε is smoothed, or else a fit could use it to reproduce the noise of the data.
            epsilon = 1j * bins.to_observable(bins.conductivity) / VACUUM_PERMITTIVITY / bins.energy
            design = (membership[:, :, None] * chebvander(x, 2)[:, None]).reshape(x.size, -1)
            logarithm = np.log(-1j * epsilon) + 0.5j * np.pi  # its branch cut avoids ε₂ ≈ 0
            root = np.exp(design @ np.linalg.lstsq(design, logarithm)[0] / 2)
            amplification = root - 1 / root
        blocks = {"scale": (make_gaussian_prior(0.0, _SCALE_SIGMA), np.ones((x.size, 1), complex))}
        for key, prior in _CALIBRATION_PRIORS.items():
            term_count = len(prior.mean)
            series = chebvander(x, term_count - 1) * np.ones((x.size, 1), complex)
            series *= amplification[:, None] if key.startswith("reflectivity") else 1
            series = np.hstack([series, 1j * series]) if bins.is_complex else series
            if key.endswith("drift"):
                series = (membership[:, :, None] * series[:, None]).reshape(x.size, -1)
            # All copies of the series share its hyperparameters.
            rows = np.arange(series.shape[1]) % term_count
            tiled = Prior(
                prior.mean[rows], prior.base_widths[rows], prior.design[rows], prior.hyper_upper
            )
            blocks[key] = tiled, series
        return blocks

    @cached_property
    def calibration_jacobian(self) -> Jacobian:
        """The derivatives of the residuals by those blocks of `calibration` that are fitted."""
        blocks = {} if self.discrepancy is None else self.calibration
        return {key: self.whiten(columns) for key, (_, columns) in blocks.items()}

    def compute_errors(self, hyper: Mapping[str, Floats]) -> Floats:
        """Return (errors, residuals): the effect of one standard deviation of each smooth error."""
        columns = []
        for key, (prior, series) in self.calibration.items():
            # A model absorbs much of a shared error, so a good fit does not show it to be small.
            lower = -np.inf if key.endswith("drift") else 0.0
            columns.append(series * prior.compute_widths(np.maximum(hyper[key], lower)))
        return self.whiten(np.hstack(columns)).T

    def whiten(self, logarithms: Complexes) -> Floats:
        """Return real residuals in units of the noise, from rows of ln(model/data)."""
        scaled = (logarithms.T / np.hypot(self.bins.noise, self.discrepancy or 0.0)).T
        return np.concatenate([scaled.real, scaled.imag]) if self.bins.is_complex else scaled.real

    def compute_background(self, values: Values) -> Complexes:
        return _combine_columns({key: part[1] for key, part in self.background.items()}, values)


def _combine_columns(columns: Mapping[str, np.ndarray], values: Values) -> np.ndarray:
    return np.sum([block @ np.atleast_1d(values[key]) for key, block in columns.items()], axis=0)


class _ScatterDataset(Dataset):
    """A dataset whose error bars are lower limits, which the residuals may raise."""

    def estimate_noise(self, residuals: Floats, effective_parameter_count: float) -> float:
        degrees_of_freedom = max(len(residuals) - effective_parameter_count, 1.0)
        return max(float(np.sqrt(residuals @ residuals / degrees_of_freedom)), 1.0)


@dataclass(frozen=True, eq=False)
class OpticalDataset(_ScatterDataset):
    """ln ε, or ln σ₁, at all temperatures."""

    electrons: Electrons
    nuisance: Nuisance

    @cached_property
    def space(self) -> ParameterSpace:  # type: ignore[override]
        nuisance = self.nuisance
        fitted = {key: nuisance.calibration[key] for key in nuisance.calibration_jacobian}
        blocks = nuisance.background | fitted
        return self.electrons.space | {key: prior for key, (prior, _) in blocks.items()}

    def compute_model(self, values: Values) -> Complexes:
        """Return the total σ in each bin, without the errors of calibration."""
        probes = self.nuisance.bins.probes.values()
        sigma = np.concatenate([self.electrons.compute_conductivity(values, p) for p in probes])
        return sigma + self.nuisance.compute_background(values)

    def compute_log_ratio(self, model: Complexes) -> Complexes:
        """Return ln(model/data), from a `model` of σ."""
        bins = self.nuisance.bins
        return np.log(bins.to_observable(model) / bins.to_observable(bins.conductivity))

    def _whiten_model(self, model: Complexes, values: Values) -> Floats:
        calibration = _combine_columns(self.nuisance.calibration_jacobian, values)
        return self.nuisance.whiten(self.compute_log_ratio(model)) + calibration

    def compute_residuals(self, values: Values) -> Floats:
        return self._whiten_model(self.compute_model(values), values)

    def linearise(self, values: Values) -> tuple[Floats, Jacobian]:
        nuisance, bins = self.nuisance, self.nuisance.bins
        sigma, slopes = self.electrons.linearise_conductivity(values, list(bins.probes.values()))
        model = sigma + nuisance.compute_background(values)
        slopes |= {key: columns for key, (_, columns) in nuisance.background.items()}
        observable = bins.to_observable(model)[:, None]
        jacobian = {key: nuisance.whiten(block / observable) for key, block in slopes.items()}
        return self._whiten_model(model, values), jacobian | nuisance.calibration_jacobian


@dataclass(frozen=True, eq=False)
class ResistivityDataset(_ScatterDataset):
    """ln ρ at the temperatures of `probes`, up to a factor from the sample's dimensions."""

    electrons: Electrons
    probes: list[Probe]
    resistivity: Floats  # in µΩ cm

    @cached_property
    def space(self) -> ParameterSpace:  # type: ignore[override]
        factor = make_gaussian_prior(0.0, _CONTACT_SIGMA)
        return self.electrons.space | {RESISTIVITY_FACTOR: factor}

    def _whiten_model(self, sigma: Complexes, values: Values) -> Floats:
        log_ratio = np.log(1e6 / sigma.real / self.resistivity) + values[RESISTIVITY_FACTOR]
        return log_ratio / _RESISTIVITY_NOISE

    def compute_residuals(self, values: Values) -> Floats:
        sigma = [self.electrons.compute_conductivity(values, probe) for probe in self.probes]
        return self._whiten_model(np.concatenate(sigma), values)

    def linearise(self, values: Values) -> tuple[Floats, Jacobian]:
        sigma, slopes = self.electrons.linearise_conductivity(values, self.probes)
        jacobian = {key: -(block / sigma[:, None]).real for key, block in slopes.items()}
        jacobian[RESISTIVITY_FACTOR] = np.ones(sigma.size)
        scaled = {key: block / _RESISTIVITY_NOISE for key, block in jacobian.items()}
        return self._whiten_model(sigma, values), scaled
