"""The optional parts of a model, as candidates for `inference.selection.select_model`.

The automatic analysis selects them with dα/dk free, which favours neither a geometry nor a rival.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from holofermi.arpes.analysis.extra_band import find_matches, split_strongest_band
from holofermi.arpes.analysis.fits import ImageFit
from holofermi.arpes.analysis.gap import add_gaps, find_needless_gaps
from holofermi.arpes.analysis.initial import MAX_BAND_COUNT, fit_initial_model, restart_fit
from holofermi.arpes.model.line import Line
from holofermi.arpes.model.specification import ImageModel
from holofermi.inference.selection import DECISIVE_GAIN, Candidate, get_best_fit
from holofermi.terms.base import SelfEnergy
from holofermi.terms.scatterers import MAX_OXIDE_PHONON, Eliashberg, Waterfall

BAND, REPLICA, GAP = "further band", "replica", "gap"
LOSSES, HARD_PHONONS, WATERFALL = "inelastic losses", "hard phonons", "waterfall"
FREE_REAL_PART, OWN_EXPONENTS = "free real part", "exponent of each cut"

_MAX_PHONON = 0.23  # eV: above the optical modes of carbon
# A feature joins the initial fit if it removes this fraction of the worst panel's χ². Left for
# later, so large a misfit would distort the noise estimate and every finer test.
_MIN_INITIAL_GAIN = 0.6
# The initial fit's mean square residual below which it lacks nothing large. With its inflated
# errors, the right model of a bright cut leaves about 0.03.
_MIN_INITIAL_MISFIT = 0.1

type Candidates = Iterator[Candidate[ImageFit]]


class Switch(NamedTuple):
    """The `model` with one feature turned on, or turned off if it `is_on` now."""

    model: ImageModel
    is_on: bool


@dataclass(frozen=True, eq=False)
class Features:
    """The features that a search may change.

    Attributes:
        is_automatic: Whether the self-energy is the automatic analysis's, and not the user's.
        finds_bands: Whether the number of bands is left to the search.
        extends_phonons: Whether α²F may extend beyond the range of oxides.
    """

    is_automatic: bool
    finds_bands: bool
    extends_phonons: bool
    _last_tests: dict[ImageFit, dict[str, ImageFit]] = field(default_factory=dict)

    def propose_initial(self, fit: ImageFit) -> Candidates:
        """Yield the steps from an initial fit: features so strong that they distort a finer fit."""

        def build_candidate(name: str, trial: ImageFit, min_gain: float) -> Candidate[ImageFit]:
            return Candidate(name, lambda: trial, fit.score - trial.score, min_gain)

        worst = int(fit.mean_squares.argmax())
        if fit.mean_squares[worst] > _MIN_INITIAL_MISFIT:
            min_gain = _MIN_INITIAL_GAIN * np.sum(fit.solution.residuals[worst] ** 2)
            if gapped := _propose_gaps(fit):
                yield build_candidate(GAP, fit_initial_model(gapped, fit.panels), min_gain)
            if self._can_add_band(fit.model):
                yield build_candidate(BAND, fit_initial_with_band(fit), min_gain)

    def propose_initial_modes(self, fit: ImageFit) -> Candidates:
        """Yield the steps from an initial fit that add scattering above the phonons of oxides."""
        for name, (model, is_on) in self.list_switches(fit).items():
            if name in (HARD_PHONONS, WATERFALL) and not is_on:
                gain = fit.reference_score - fit.refit(model, 0).linear_score
                yield Candidate(name, partial(fit_initial_model, model, fit.panels), gain)

    def propose(self, fit: ImageFit) -> Candidates:
        """Yield the forward and the backward steps from a fit."""
        yield from self._propose_switches(fit)
        yield from self.propose_lines(fit)
        yield from self._propose_line_removals(fit)
        if (
            fit.model.gapped_cuts
            and "pairing_gap" not in fit.model.fixed
            and (needless := find_needless_gaps(fit))
        ):
            model = replace(fit.model, gapped_cuts=fit.model.gapped_cuts - needless)
            name = f"{GAP} in some cuts" if model.gapped_cuts else GAP
            yield Candidate(name, partial(fit.refit, model), 0.0, -DECISIVE_GAIN)
        if gapped := _propose_gaps(fit):
            # The score test understates a gap, which is far from linear, by about half. It misses
            # a gap with strong pair breaking, which leaves a misfit.
            gain = 2 * (fit.reference_score - fit.refit(gapped, 0).linear_score)
            gain = max(gain, _predict_gain_from_misfit(fit))
            yield Candidate(GAP, partial(restart_fit, fit, gapped), gain)

    def propose_lines(self, fit: ImageFit) -> Candidates:
        """Yield the likeliest further band and replica, and a single band split in two."""
        for gain, model, is_replica in find_matches(fit):
            if is_replica and len(model.replicas) <= MAX_BAND_COUNT:
                yield Candidate(REPLICA, partial(fit.refit, model), gain)
            elif not is_replica and self._can_add_band(fit.model):
                yield Candidate(BAND, partial(restart_fit, fit, model), gain)
        if self._can_add_band(fit.model) and all(len(image.bands) == 1 for image in fit.images):
            split = partial(restart_fit, fit, split_strongest_band(fit))
            yield Candidate(BAND, split, _predict_gain_from_misfit(fit))

    def list_switches(self, fit: ImageFit) -> dict[str, Switch]:
        """Return the features that a score test can judge, by name."""
        model = fit.model
        switches = {
            LOSSES: Switch(replace(model, has_losses=not model.has_losses), model.has_losses)
        }
        if self.is_automatic:
            is_free, is_own = not model.is_causal, model.has_own_exponents
            switches[FREE_REAL_PART] = Switch(replace(model, is_causal=is_free), is_free)
            others = SelfEnergy(
                tuple(t for t in model.self_energy.terms if type(t) is not Waterfall)
            )
            is_on = others != model.self_energy
            self_energy = others if is_on else others + Waterfall(fit.depth)
            switches[WATERFALL] = Switch(replace(model, self_energy=self_energy), is_on)
            if len({panel.index.cut for panel in fit.panels}) > 1 and "alpha" not in model.fixed:
                switches[OWN_EXPONENTS] = Switch(
                    replace(model, has_own_exponents=not is_own), is_own
                )
        phonons = model.self_energy.find_term(Eliashberg)
        if phonons and self.extends_phonons and fit.depth > 1.1 * MAX_OXIDE_PHONON:
            is_on = bool(phonons.modes[-1] > 1.05 * MAX_OXIDE_PHONON)
            other = replace(
                phonons, max_energy=MAX_OXIDE_PHONON if is_on else min(fit.depth, _MAX_PHONON)
            )
            self_energy = model.self_energy.map_terms(
                lambda term: other if term is phonons else term
            )
            switches[HARD_PHONONS] = Switch(replace(model, self_energy=self_energy), is_on)
        return switches

    def test_switches(self, fit: ImageFit) -> dict[str, ImageFit]:
        """Return the linearised fit with each switch changed."""
        if fit not in self._last_tests:
            self._last_tests.clear()
            switches = self.list_switches(fit).items()
            self._last_tests[fit] = {name: fit.refit(s.model, 0) for name, s in switches}
        return self._last_tests[fit]

    def _propose_switches(self, fit: ImageFit) -> Candidates:
        tests = self.test_switches(fit)
        for name, (model, is_on) in self.list_switches(fit).items():
            gain, refit = fit.reference_score - tests[name].linear_score, tests[name].refit
            if name == FREE_REAL_PART and not is_on and _is_real_part_cancelled(fit):
                electrons = fit.main_image.lines[0].electrons
                start = {electrons.real_part_keys[-1]: 0.0} if electrons else {}
                yield Candidate(name, partial(restart_fit, fit, model, start))
            else:
                min_gain = -DECISIVE_GAIN if is_on else DECISIVE_GAIN
                yield Candidate(name, refit, gain, min_gain)

    def _propose_line_removals(self, fit: ImageFit) -> Candidates:
        """Yield a step without each secondary line, whose loss is predicted by Wald's test."""
        losses: dict[tuple[int, int], tuple[Line, float]] = {}
        for image in fit.images:
            for position, line in enumerate(image.lines[1:]):
                key, error = (line.index.side, position), fit.solution.errors[line.weight[-1].key]
                losses[key] = line, losses.get(key, (line, 0.0))[1] + error.item() ** -2
        for line, loss in losses.values():
            if line.replica or self.finds_bands:
                refit = partial(restart_fit, fit, _remove_line(fit.model, line))
                yield Candidate(REPLICA if line.replica else BAND, refit, -loss, -DECISIVE_GAIN)

    def _can_add_band(self, model: ImageModel) -> bool:
        return self.finds_bands and len(model.bands) < MAX_BAND_COUNT


def fit_initial_with_band(fit: ImageFit) -> ImageFit:
    """Return the initial fit with one more band: a copy, or the other half of a split one."""
    models = [match.model for match in find_matches(fit) if not match.is_replica]
    best = get_best_fit(
        fit_initial_model(m, fit.panels) for m in (*models, split_strongest_band(fit))
    )
    # The first band on a side gives the headline numbers, so it must be the stronger one.
    bands = list(best.model.bands)
    side = bands[-1][0]
    lines = next(image.bands for image in best.images if image.panel.index.side == side)
    old, new = (best.values[line.weight[-1].key].item() for line in (lines[0], lines[-1]))
    if new <= old or best.model.bare_band:
        return best
    first = [its_side for its_side, _ in bands].index(side)
    bands[first], bands[-1] = bands[-1], bands[first]
    return fit_initial_model(replace(best.model, bands=tuple(bands)), fit.panels)


def _predict_gain_from_misfit(fit: ImageFit) -> float:
    """Return the gain of a step that no linear test predicts, capped so that it is tried last."""
    return min(fit.excess_per_parameter, DECISIVE_GAIN)


def _propose_gaps(fit: ImageFit) -> ImageModel | None:
    if fit.model.gapped_cuts or "pairing_gap" in fit.model.fixed:
        return None
    return gapped if (gapped := add_gaps(fit.model, fit.panels)).gapped_cuts else None


def _remove_line(model: ImageModel, line: Line) -> ImageModel:
    if line.replica:
        return replace(model, replicas=tuple(r for r in model.replicas if r is not line.replica))
    return replace(model, bands=tuple(b for b in model.bands if b[1] is not line.dispersion.ridge))


def _is_real_part_cancelled(fit: ImageFit) -> bool:
    """Return whether the k dependence of the electrons' Σ' is being used to cancel Σ' itself.

    That is a false minimum for a line with no Σ', and no score test would lead out of it. Its sign
    is a parameter of Σ' that lies over 2.5 standard deviations from its prior's mean.
    """
    electrons = fit.main_image.lines[0].electrons
    priors = {key: fit.space[key] for key in electrons.real_part_keys[:-1]} if electrons else {}
    return any(abs(fit.values[k] - p.mean) > 2.5 * p.base_widths for k, p in priors.items())
