"""Each quantity with an error that spans the noise, the calibration, the window and rival laws."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property

import numpy as np

from holofermi.inference.averaging import Samples
from holofermi.inference.checks import get_worst_outcome
from holofermi.inference.dataset import Jacobian
from holofermi.inference.posterior import Posterior
from holofermi.inference.space import Values
from holofermi.io.tables import Floats
from holofermi.optics.analysis import Analysis
from holofermi.optics.conductivity import CONDUCTANCE_UNIT
from holofermi.optics.fits import OpticalFit
from holofermi.optics.model import INVERSE_WEIGHT, RESISTIVITY_FACTOR
from holofermi.optics.preparation import Probe
from holofermi.terms.grid import Complexes, EnergyGrid

_CURVE_POINT_COUNT = 25  # of 1/τ and m*/m across the window
_SELF_ENERGY_POINT_COUNT = 81
_TEMPERATURE_COUNT = 8  # of ρ(T), besides the data's own
_MAX_SAMPLE_COUNT = 200  # of a sampled posterior, at each of which a curve is computed anew
_MIN_WEIGHT_SIGNIFICANCE = 2.0  # K is quoted if 1/K exceeds this many standard deviations

# A quantity at a fit's `values`, which may have a leading axis of draws; None if it has none.
type Reader = Callable[[OpticalFit, Values], Floats | None]
# A complex curve at a fit's `values`, with its Jacobian.
type Curve = Callable[[OpticalFit, Values], tuple[Complexes, Jacobian]]


class Estimates:
    """The quantities of an `analysis`. It makes no fit."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.measurement = analysis, analysis.measurement
        self.get_posterior = cache(self._draw_posterior)

    def _draw_posterior(self, fit: OpticalFit) -> Posterior:
        """Return the sampled posterior if there is a sound one, and otherwise the bootstrap's."""
        sample = self.analysis.samples.get(fit)
        if sample and get_worst_outcome(sample.checks) == "ok":
            space, draws = fit.calibrated_solution.space, sample.draws[:_MAX_SAMPLE_COUNT]
            return Posterior(space, sample.draws.mean(axis=0), draws, "posterior")
        return fit.draw_posterior(np.random.default_rng(self.measurement.settings.seed))

    def span_windows(self, fit: OpticalFit) -> Posterior:
        """Return the posterior of `fit` spanning the windows, in the calibrated fit's space."""
        posterior, space = self.get_posterior(fit), fit.calibrated_solution.space
        draws = np.array([space.pack(posterior.space.unpack(row)) for row in posterior.draws])
        samples = Samples(space.pack(posterior.values), draws)
        samples = self._average(samples, fit, lambda other: space.pack(other.values), {})
        return Posterior(space, samples.value, samples.draws, posterior.kind)

    def estimate_number(
        self, read: Reader, fit: OpticalFit, rivals: Iterable[OpticalFit | None] | None = None
    ) -> Samples | None:
        """Return a function of the parameters of `fit`, spanning these `rivals` or else all."""
        posterior = self.get_posterior(fit)
        if (value := read(fit, posterior.values)) is None:
            return None
        samples = Samples(value, np.asarray(read(fit, posterior.block_draws)))
        weights = self.analysis.weigh_rivals(fit)
        if rivals is not None:
            weights = {rival: weights[rival] for rival in rivals if rival in weights}
        return self._average(samples, fit, lambda other: read(other, other.values), weights)

    def _estimate_curve(self, linearise: Curve) -> Samples:
        """Return the real and the imaginary part of a curve, along the second to last axis."""
        fit = self.analysis.best
        posterior = self.get_posterior(fit)
        value, jacobian = linearise(fit, posterior.values)
        if posterior.kind == "laplace":
            draws = value + posterior.propagate_linearly(jacobian)
        else:
            draws = np.array(
                [linearise(fit, posterior.space.unpack(t))[0] for t in posterior.draws]
            )

        def split(curve: Complexes) -> Floats:
            return np.stack([curve.real, curve.imag], axis=-2)

        return self._average(
            Samples(split(value), split(draws)),
            fit,
            lambda other: split(linearise(other, other.values)[0]),
            self.analysis.weigh_rivals(fit),
        )

    def _average(
        self,
        samples: Samples,
        fit: OpticalFit,
        read: Callable[[OpticalFit], Floats | None],
        rivals: Mapping[OpticalFit, float],
    ) -> Samples:
        if not np.ptp(samples.draws):  # a fixed parameter
            return samples
        rng, origin = np.random.default_rng(0), read(fit)
        for weights in (dict.fromkeys(self.analysis.window_fits[fit], 1.0), rivals):
            values = {other: value for other in weights if (value := read(other)) is not None}
            shifts = [value - origin for value in values.values()]  # type: ignore[operator]
            samples = samples.average_models(shifts, [weights[other] for other in values], rng)
        return samples

    @cached_property
    def resistivity_temperatures(self) -> Floats:
        fitted = self.measurement.temperatures
        between = np.linspace(fitted[0], fitted[-1], _TEMPERATURE_COUNT + 2)[1:-1].round()
        return np.unique([*self.measurement.all_temperatures, *between[between > fitted[0]]])

    def estimate_resistivity(self) -> tuple[Floats, Floats, Floats]:
        """Return ρ in µΩ cm at `resistivity_temperatures`, and the ends of its 95% interval."""
        settings, temperatures = self.measurement.settings, self.resistivity_temperatures
        probes = [Probe.from_settings(np.zeros(1), kelvin, settings) for kelvin in temperatures]

        def linearise(fit: OpticalFit, values: Values) -> tuple[Complexes, Jacobian]:
            sigma, slopes = fit.electrons.linearise_conductivity(values, probes)
            rho = 1e6 * np.exp(values.get(RESISTIVITY_FACTOR, 0.0)) / sigma
            jacobian = {key: -(rho / sigma)[:, None] * block for key, block in slopes.items()}
            factor = {RESISTIVITY_FACTOR: rho[:, None]} if RESISTIVITY_FACTOR in values else {}
            return rho, jacobian | factor

        value, low, high = (part[0] for part in self._estimate_curve(linearise).interval)
        return value, np.maximum(low, 0.0), high

    @cached_property
    def inverse_weight(self) -> Samples:
        samples = self.estimate_number(lambda _, values: values[INVERSE_WEIGHT], self.analysis.best)
        assert samples is not None
        return samples

    @property
    def is_weight_determined(self) -> bool:
        samples = self.inverse_weight
        return bool(samples.value > _MIN_WEIGHT_SIGNIFICANCE * samples.error)

    @cached_property
    def reference_weight(self) -> float:
        """The K in eV to which Σ, 1/τ and m*/m refer; if undetermined, m* = m at the top energy."""
        if self.is_weight_determined:
            return 1 / float(self.inverse_weight.value)
        fit, top = self.analysis.best, self.measurement.window[1]
        grid = EnergyGrid(np.array([top]), *self._coldest_state)
        return top / abs(fit.electrons.compute_table(fit.values, grid)[0].real)

    @property
    def _coldest_state(self) -> tuple[float, float]:
        return self.measurement.temperatures[0], self.measurement.settings.cutoff

    @property
    def spectral_weight(self) -> float:
        """Φ of `reference_weight`, in eV S/cm."""
        return CONDUCTANCE_UNIT * self.reference_weight / self.measurement.settings.layer_spacing

    @cached_property
    def curve_energy(self) -> Floats:
        return np.geomspace(*self.measurement.window, _CURVE_POINT_COUNT)

    def estimate_memory_function(self) -> Samples:
        """Return Φ/σ = ħ/τ - iħω m*/m in eV, at each temperature's `curve_energy` in turn."""
        settings, temperatures = self.measurement.settings, self.measurement.temperatures
        probes = [Probe.from_settings(self.curve_energy, t, settings) for t in temperatures]

        def linearise(fit: OpticalFit, values: Values) -> tuple[Complexes, Jacobian]:
            sigma, slopes = fit.electrons.linearise_conductivity(values, probes)
            slope = -self.spectral_weight / sigma[:, None] ** 2
            return self.spectral_weight / sigma, {k: slope * b for k, b in slopes.items()}

        return self._estimate_curve(linearise)

    @cached_property
    def self_energy_grid(self) -> Floats:
        return np.linspace(-self.measurement.window[1], 0, _SELF_ENERGY_POINT_COUNT)

    def estimate_self_energy(self, temperature: float, energy: Floats) -> Samples:
        """Return Σ in eV, at the `energy` from the Fermi level."""
        grid = EnergyGrid(energy, temperature, self.measurement.settings.cutoff)

        def linearise(fit: OpticalFit, values: Values) -> tuple[Complexes, Jacobian]:
            electrons, weight = fit.electrons, self.reference_weight
            slopes = electrons.differentiate_table(values, grid)
            sigma = grid.energy - weight * electrons.compute_table(values, grid)
            return sigma, {key: -weight * block for key, block in slopes.items()}

        return self._estimate_curve(linearise)
