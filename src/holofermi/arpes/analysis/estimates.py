"""Each quantity with an error that spans the noise, the nuisance models and the rival laws.

Each draw is a sample of the fit's posterior plus two shifts: to a variant (another nuisance model)
and to a rival law, each picked in proportion to its evidence.

α²F cannot be negative, so noise can only add weight where there are no phonons. That raises the
best fit's λ and exponent by most of a standard deviation. The default draws are refits to simulated
noise (a parametric bootstrap) and share the bias, so it is measured on them and subtracted.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from holofermi.arpes.analysis.fits import MISFIT_DIMENSION, ImageFit
from holofermi.arpes.analysis.gap import compute_spectral_gaps
from holofermi.arpes.analysis.quantities import BandQuantities
from holofermi.arpes.analysis.state import Analysis
from holofermi.arpes.model.band_index import BandIndex
from holofermi.inference.averaging import MIN_MODEL_WEIGHT, Samples, compute_model_weight
from holofermi.inference.checks import get_worst_outcome
from holofermi.inference.laplace import draw_deviations
from holofermi.inference.posterior import Posterior
from holofermi.inference.space import Values
from holofermi.io.tables import Floats
from holofermi.terms.grid import EnergyGrid
from holofermi.terms.scatterers import Einstein, Eliashberg

# Of a reported fit and of a control. They leave errors uncertain by 4% and 7%.
_DRAW_COUNTS = (400, 100)
_ENERGY_STEP = 0.002  # eV, the spacing of the output curves; `VELOCITY_DEPTH` is a multiple of it
_AXIS_ERROR = 0.1  # of a pixel: no axis is known better, however many counts there are

# A quantity at each row of a fit's parameters: the mode alone, or else the estimate and its draws.
type Reader = Callable[[ImageFit, bool], Floats | None]


class Estimates:
    """The quantities of an `analysis`. It makes no fit."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.get_posterior, self.get_bands = cache(self._draw_posterior), cache(self._build_bands)
        self._get_rows, self._get_grid = cache(self._unpack_rows), cache(self._build_grid)

    def estimate_band(self, name: str, index: BandIndex) -> Samples | None:
        """Return one of a band's `numbers`, `parameters` or `curves`, if the model has it."""

        def read(fit: ImageFit, with_draws: bool) -> Floats | None:
            if band := self.get_bands(fit, with_draws).get(index):
                return (band.numbers | band.parameters | band.curves).get(name)
            return None

        fit = self.analysis.description
        samples = self._average(read, fit, self._rival_laws)
        if name == "k_F" and samples and samples.error:
            pixel = np.mean(np.diff(self.get_bands(fit, True)[index].image.panel.band.slit))
            return samples.scale_variance(1 + float(_AXIS_ERROR * pixel / samples.error) ** 2)
        return samples

    def estimate_fermi_level(self, index: BandIndex) -> Samples:
        """Return the fitted shift of the Fermi level at a band's k_F, with the edge's bend."""

        def read(fit: ImageFit, with_draws: bool) -> Floats:
            band = self.get_bands(fit, with_draws)[index]
            k_fermi = band.line.dispersion.compute_k_fermi(fit.values)
            return band.image.analyser.compute_level(fit.values | band.draws, k_fermi)

        samples = self._average(read, self.analysis.description, self._rival_laws)
        assert samples is not None
        return samples

    def estimate_curve(self, name: str, index: BandIndex) -> Samples:
        """Return one of a band's `curves`, which every model has."""
        samples = self.estimate_band(name, index)
        assert samples is not None
        return samples

    def estimate_block(self, key: str) -> Samples:
        """Return a block of parameters that every law has."""

        def read(fit: ImageFit, with_draws: bool) -> Floats | None:
            return self._get_rows(fit, with_draws).get(key)

        samples = self._average(read, self.analysis.description, self._rival_laws)
        assert samples is not None
        return samples

    def estimate_spectral_gap(self, index: BandIndex) -> Samples:
        """Return the energy of the peak of a gapped cut's EDC, from the fit to all rows."""
        fit = self.analysis.selection.fit
        gaps = compute_spectral_gaps(fit, fit.get_image(index), self._get_rows(fit, True))
        return Samples(gaps[0], gaps[1:]).scale_variance(self.analysis.variance_factor)

    def estimate_law(
        self, name: str, fit: ImageFit, rivals: Sequence[ImageFit] = (), counts_lag: bool = True
    ) -> Samples | None:
        """Return the `exponent`, `beta` or `k_dependence` of a fit, spanning those of its `rivals`.

        With `counts_lag`, the error grows with the χ² by which the law trails the description.
        """

        def read(other: ImageFit, with_draws: bool) -> Floats | None:
            if (electrons := other.main_image.lines[0].electrons) is None:
                return None
            rows = self._get_rows(other, with_draws)
            if name == "exponent":
                return electrons.compute_exponent(rows)
            return rows.get(electrons.keys.get(name, ""))

        lag = (
            max(self.analysis.compute_lead(self.analysis.description, fit), 0) if counts_lag else 0
        )
        return self._average(read, fit, rivals, 1 + lag / MISFIT_DIMENSION)

    def compute_variant_weight(self, name: str) -> float:
        variant = self.analysis.variants[name]
        return compute_model_weight(
            (variant.delta_chi2 + variant.penalty) / self.analysis.variance_factor
        )

    @cached_property
    def energy(self) -> Floats:
        """From the deepest row to the highest of any panel, in eV."""
        ends = np.array([panel.band.energy[[0, -1]] for panel in self.analysis.selected.panels])
        low, high = np.round(np.array([ends.min(), max(ends.max(), 0)]) / _ENERGY_STEP)
        return _ENERGY_STEP * np.arange(low, high + 1)

    @cached_property
    def modes(self) -> Floats:
        """The energies at which α²F is reported: its own modes, extended over any Einstein mode."""
        fit = self.analysis.description
        phonons = fit.model.self_energy.find_term(Eliashberg) or Eliashberg()
        scatterings = fit.main_image.lines[0].scatterings
        energies = [
            fit.values[s.keys["energy"]] for s in scatterings if isinstance(s.term, Einstein)
        ]
        top = max([phonons.modes[-1], *(min(1.3 * energy, 0.99) for energy in energies)])
        return replace(phonons, max_energy=top).modes

    @property
    def _rival_laws(self) -> list[ImageFit]:
        comparison = self.analysis.comparison
        return [*comparison.models.values(), comparison.free_width] if comparison else []

    def _average(
        self, read: Reader, fit: ImageFit, rivals: Sequence[ImageFit], variance_factor: float = 1.0
    ) -> Samples | None:
        if (rows := read(fit, True)) is None:
            return None
        analysis, rng = self.analysis, np.random.default_rng(0)
        samples = Samples(rows[0], rows[1:])
        if not np.ptp(samples.draws):  # a fixed parameter
            return samples
        if self.get_posterior(fit).kind == "laplace":  # the sampler's noise has this factor
            variance_factor *= analysis.variance_factor
        samples = samples.scale_variance(variance_factor)
        variants = {v.fit: self.compute_variant_weight(n) for n, v in analysis.variants.items()}
        laws = {
            r: compute_model_weight(analysis.compute_lead(fit, r)) for r in rivals if r is not fit
        }
        for base, weights in ((analysis.selected, variants), (fit, laws)):
            samples = samples.average_models(*_read_shifts(read, base, weights), rng)
        return samples

    def _draw_posterior(self, fit: ImageFit) -> Posterior:
        """Return the sampled posterior if there is a sound one, and otherwise the bootstrap's."""
        solution, sample = fit.solution, self.analysis.samples.get(fit)
        if sample and get_worst_outcome(sample.checks) == "ok":
            draws = sample.draws[:: max(len(sample.draws) // _DRAW_COUNTS[0], 1)]
            return Posterior(solution.space, draws.mean(axis=0), draws, "posterior")
        rng = np.random.default_rng(self.analysis.settings.seed)
        count = _DRAW_COUNTS[fit not in self.analysis.fits]
        deviations = draw_deviations(solution.posterior, count, rng)
        bias = deviations.mean(axis=0)
        # The bias depends on the true α²F, so it is itself uncertain by its own size.
        deviations += (rng.normal(size=(count, 1)) - 1) * bias
        space, theta = solution.space, fit.mode - bias
        # Without its bias a weight of α²F may be negative, but a named parameter keeps its bounds.
        clipped = space.unpack(space.prior.clip(theta))
        estimate = space.unpack(theta) | {key: clipped[key] for key in space if space[key].scalar}
        return Posterior(space, space.pack(estimate), theta + deviations)

    def _unpack_rows(self, fit: ImageFit, with_draws: bool) -> Values:
        if with_draws:
            posterior = self.get_posterior(fit)
            return posterior.space.unpack(np.vstack([posterior.theta, posterior.draws]))
        return fit.solution.space.unpack(fit.mode[None])

    def _build_bands(self, fit: ImageFit, with_draws: bool) -> dict[BandIndex, BandQuantities]:
        rows = self._get_rows(fit, with_draws)
        is_linear = not with_draws or self.get_posterior(fit).kind == "laplace"
        scale_errors = np.zeros(len(next(iter(rows.values()))))
        if self.analysis.is_cutoff_limited:
            scale_errors[1:] = np.random.default_rng(1).normal(size=scale_errors.size - 1)
        return {
            line.index: BandQuantities(
                image,
                line,
                fit.values,
                rows,
                self._get_grid(line.index.cut),
                self.modes,
                is_linear,
                scale_errors,
            )
            for image in fit.images
            for line in image.bands
        }

    def _build_grid(self, cut: int) -> EnergyGrid:
        analysis = self.analysis
        return EnergyGrid(self.energy, analysis.calibrations[cut].temperature, analysis.cutoff)


def _read_shifts(
    read: Reader, base: ImageFit, weights: Mapping[ImageFit, float]
) -> tuple[list[Floats], list[float]]:
    """Return the quantity's change from `base` to each fit that is not rejected, and its weight."""
    modes = {fit: read(fit, False) for fit, weight in weights.items() if weight > MIN_MODEL_WEIGHT}
    if not modes or (origin := read(base, False)) is None:
        return [], []
    shifts = {fit: mode[0] - origin[0] for fit, mode in modes.items() if mode is not None}
    return list(shifts.values()), [weights[fit] for fit in shifts]
