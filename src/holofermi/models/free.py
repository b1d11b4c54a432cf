"""f, h and qA as free, smooth functions of the radius."""

import dataclasses
import functools
import math
from typing import Any, ClassVar, Self

import equinox as eqx
import numpy as np
from numpy.polynomial import chebyshev

from holofermi.bulk.base import Bulk
from holofermi.bulk.boundary import get_boundary
from holofermi.bulk.interior import ExtremalHorizon, ScalingInterior, ThermalHorizon
from holofermi.inference.prior import Prior, join_priors, make_gaussian_prior, make_smooth_prior
from holofermi.inference.space import ParameterSpace, Values
from holofermi.models.family import Family, Window
from holofermi.models.series import ChebyshevBackground, LogarithmicBackground, convert_stretch

FIELDS = ("f", "h", "qA")
# Sufficient for an error of 1e-8 on fields with a singularity within 0.15 of the interval.
TERM_COUNT = 32
# The error bands allow for one localised feature: a step or a bump of this width in z, at one of
# `_FEATURE_POSITION_COUNT` positions.
_FEATURE_WIDTH = 0.05
_FEATURE_POSITION_COUNT = 12
# The standard deviation of its height, in ln f and ln h, and in qA/(1 - z).
_METRIC_FEATURE_SIGMA = 0.18
_POTENTIAL_FEATURE_SIGMA = 0.09
# Candidate changes of the radial variable in AdS2, as the `stretch` of `ChebyshevBackground`.
_CANDIDATE_STRETCHES = 1.5 ** np.arange(-8, 9)
# The selected stretch minimises Σ ln(|coefficient|/resolution) + this × |ln stretch|.
_STRETCH_COST = 2.0
# Noise in the coefficients can mask a better stretch, so also try the current one times this.
_STRETCH_STEP = 2.25
# The prior on the stretch is exp(-this × |ln stretch|), since an unsuitable one costs accuracy.
_STRETCH_LOG_ODDS = 5.0
# The global search varies only this many terms of each field.
_SEARCH_TERM_COUNT = 8
# The search widens the prior of those terms by this factor.
_SEARCH_WIDTH_FACTOR = 6.0
# Initial coefficients are this fraction of a typical black hole's, so that fewer descents diverge.
_START_WIDTH_FACTOR = 0.4
# The prior's standard deviation of ln R around the window's estimate. A wider one lets a scaling
# region above the window imitate another mass.
_LOG_UNIT_SIGMA = 0.7
# That of the block `depth`, whose softplus is ln(1/δ). Gubser-Rocha at T/μ = 0.003 has 7.7.
_DEPTH_SIGMA = 4.0
# The prior of the powers of 1 - z in f and h between the two scales. They are 1.5 and 0.5 for
# Gubser-Rocha, and 2 and 0 for Einstein-Maxwell.
_MEAN_POWERS = np.array([1.75, 0.25])
_POWER_SIGMA = 0.4
# Without a horizon they exceed those of a thermal horizon, 1 and 0, by at least this.
_MIN_POWER_EXCESS = 0.1
# The ln prior odds of such an interior for a massless fermion. Its extremal horizon already
# represents every interior that is conformal to AdS2.
_CONFORMAL_SCALING_LOG_ODDS = -3.0


class FreeGeometry(Family):
    """f, h and a signed qA as Chebyshev series, in a frame that fixes the gauge completely.

    A massless fermion depends only on the conformal class, so h is then constant in AdS2 (Appendix
    C), and ln h is linear in any other AdS. `fix_gauge=False` leaves h free even then. `T_H` fixes
    the temperature of an AdS2 geometry, which normalised spectra do not determine (Appendix E).
    `max_nu` is the prior estimate of ν at the largest k, in AdS2.

    In AdS2 the background is a `ChebyshevBackground` with this `stretch`. Elsewhere it is a
    `LogarithmicBackground`, whose blocks `log_unit` and `depth` are fitted unless `scales` fixes
    them. `extremal` means T = 0: an extremal horizon, or a scaling interior if `horizonless`.
    """

    boundary: str = eqx.field(static=True)
    mass: float | None
    extremal: bool = False
    T_H: float | None = None
    fix_gauge: bool = eqx.field(static=True, default=True)
    stretch: np.ndarray = eqx.field(default_factory=lambda: np.ones(3))
    max_nu: float = 1.5
    name: str = eqx.field(static=True, default="free")
    horizonless: bool = False
    scales: tuple[float, float] | None = None
    free_form: ClassVar[bool] = True

    @property
    def _throat(self) -> bool:
        """Whether the boundary is AdS2, where f is Eq. 60 times a factor that is 1 at both ends."""
        return get_boundary(self.boundary).throat

    @property
    def _h_term_count(self) -> int:
        if self.mass != 0 or not self.fix_gauge:
            return TERM_COUNT
        return 1 if self._throat else 2

    @property
    def frame(self) -> str:
        conditions = {1: ["h constant"], 2: ["ln h linear in z"]}.get(self._h_term_count, [])
        if self._throat and self.mass != 0:
            conditions.append("Omega = 1")
        if self.T_H is not None:
            conditions.append(f"2 pi T_H = {2 * math.pi * self.T_H:g}")
        return ", ".join(conditions) or super().frame

    def compute_series(self, values: Values) -> tuple[Any, Any]:
        """The background's coefficients, and its `slope` in AdS2 or else its `scales`."""
        n_f = values["f"]
        xp: Any = n_f.__array_namespace__()
        if self._throat:
            coefficients = xp.stack([_VANISHING_AT_HORIZON @ n_f, values["h"], values["qA"]])
            return coefficients, xp.exp(values["log_slope"])
        f_power, h_power = values["powers"]
        a = xp.where(self.horizonless, f_power, 1.0 + self.extremal)
        c = xp.where(self.horizonless, h_power, 0.0)
        depth = xp.logaddexp(0.0, values["depth"])
        scales = xp.stack([values["log_unit"], depth, a, f_power - a, c, h_power - c])
        return xp.stack([n_f, values["h"], values["qA"]]), scales

    def build_background(self, values: Values) -> Bulk:
        coefficients, scales = self.compute_series(values)
        if self._throat:
            return ChebyshevBackground(coefficients, self.stretch, scales, self.boundary)
        return LogarithmicBackground(coefficients, scales, self.boundary)

    @property
    def without_prior(self) -> Self:
        return dataclasses.replace(
            self, mass=None, T_H=None, fix_gauge=True, name="free", scales=None
        )

    def build_space(self, window: Window) -> ParameterSpace:
        unit = 1.0 if self._throat else math.exp(self._build_unit_prior(window, None).mean[0])
        potential = max(window.omega / unit, 2.0) * max(float(self.stretch[2]), 1.0)
        # k is in an arbitrary unit, so centre h(0) where the window's exponents are of order 1.
        log_h0 = 2 * math.log(window.k / self.max_nu or 1.0) if self._throat else 0.0
        linear_h = make_gaussian_prior(
            0.0, np.eye(1, TERM_COUNT - 1)[0] * (self._h_term_count == 2)
        )
        blocks = {
            "f": _build_series_prior(make_gaussian_prior(1.0, 2.0), 1.3),
            "h": _build_series_prior(make_gaussian_prior(log_h0, 3.0), 1.3)
            if self._h_term_count == TERM_COUNT
            else join_priors([make_gaussian_prior(log_h0, 3.0), linear_h]),
            "qA": _build_series_prior(
                make_gaussian_prior(0.0, potential), 1.5, _POTENTIAL_FEATURE_SIGMA
            ),
        }
        if self._throat:
            blocks["f"] = _build_series_prior(None, 1.3)
            fixed_prior = self.T_H and make_gaussian_prior(math.log(4 * math.pi * self.T_H), 0.0)
            blocks["log_slope"] = fixed_prior or make_gaussian_prior(0.7, 2.0)  # ln 4πT_H
            return ParameterSpace(blocks)
        log_unit, depth = self.scales or (None, None)
        has_free_h = np.array([True, self._h_term_count == TERM_COUNT])
        min_powers = np.array([1.0, 0.0]) + _MIN_POWER_EXCESS if self.horizonless else -np.inf
        return ParameterSpace(blocks) | {
            "log_unit": self._build_unit_prior(window, log_unit),
            "depth": make_gaussian_prior(depth or 0.0, _DEPTH_SIGMA * (depth is None)),
            "powers": make_gaussian_prior(
                _MEAN_POWERS * has_free_h, _POWER_SIGMA * has_free_h, min_powers
            ),
        }

    def _build_unit_prior(self, window: Window, fixed_value: float | None) -> Prior:
        """Return the prior of ln R. If the gauge fixes the shape of h, R is a part of the gauge."""
        if self._h_term_count < TERM_COUNT:
            return make_gaussian_prior(math.log(window.unit), 0.0)
        if fixed_value is None:
            return make_gaussian_prior(math.log(window.radius), _LOG_UNIT_SIGMA)
        return make_gaussian_prior(fixed_value, 0.0)

    def build_search_space(self, window: Window) -> ParameterSpace:
        def compute_search_widths(prior: Prior) -> np.ndarray:
            leading = np.arange(len(prior.base_widths)) < _SEARCH_TERM_COUNT
            return prior.base_widths * leading * np.where(prior.adaptive, _SEARCH_WIDTH_FACTOR, 1.0)

        space = self.build_space(window)
        return space.with_widths(np.concatenate(list(map(compute_search_widths, space.values()))))

    def draw_starts(self, window: Window, rng: np.random.Generator, count: int) -> list[Values]:
        space, draws = self.build_search_space(window), {}
        for name, prior in space.items():
            decay = 0.5 ** np.maximum(np.arange(len(prior.base_widths)) - 1, 0)
            widths = _START_WIDTH_FACTOR * np.minimum(prior.base_widths, 0.7) * decay
            draws[name] = rng.normal(size=(count, len(decay))) * widths
        draws["h"][:, 0] *= 2.0 if self._throat else 1.0
        # The potential shifts the whole spectrum, so its constant term matters most. It may be as
        # large as the window in ω, or at a large charge twice the Fermi momentum. Sample that range
        # by strata, most densely near 0.
        max_potential = space["qA"].base_widths[0]
        if not self._throat:
            max_potential = max(max_potential, 2 * window.k / math.exp(space["log_unit"].mean[0]))
            draws["depth"] = rng.normal(_DEPTH_SIGMA / 4, _DEPTH_SIGMA / 2, (count, 1))
        quantiles = (np.arange(count) + rng.uniform(size=count)) / count
        draws["qA"][:, 0] = max_potential * (2 * quantiles - 1) ** 3
        return list(map(space.unpack, space.prior.mean + np.hstack(list(draws.values()))))

    def _constrain_stretch(self, stretch: Any) -> np.ndarray:
        """The stretches of f, h and qA, with that of h at 1 if the gauge fixes the shape of h."""
        return np.where([True, self._h_term_count == TERM_COUNT, True], stretch, 1.0)

    def with_fixed_scales(self, values: Values) -> Self:
        if self._throat or self.scales:
            return self
        return dataclasses.replace(self, scales=(float(values["log_unit"]), float(values["depth"])))

    @property
    def interior(self) -> str:
        horizon = ExtremalHorizon if self.extremal else ThermalHorizon
        return (ScalingInterior if self.horizonless else horizon).name

    def propose_interiors(self) -> list[Self]:
        kinds = () if self._throat else (True, False)
        return [dataclasses.replace(self, extremal=True, horizonless=kind) for kind in kinds]

    def propose_variants(self, values: Values, resolution: float) -> list[tuple[Self, Values]]:
        """In AdS2, propose three stretches: that of the fastest decay, a larger one, and 1."""
        if not self._throat:
            return []
        best_stretches = []
        for name, old_stretch in zip(FIELDS, self.stretch, strict=True):
            candidates = np.array(
                [
                    convert_stretch(values[name], old_stretch, new_stretch)
                    for new_stretch in _CANDIDATE_STRETCHES
                ]
            )
            digits = np.log(np.hypot(1, candidates / resolution)).sum(1)
            best_stretches.append(
                _CANDIDATE_STRETCHES[
                    np.argmin(digits + _STRETCH_COST * abs(np.log(_CANDIDATE_STRETCHES)))
                ]
            )
        variants = []
        for new_stretch in map(
            self._constrain_stretch, (best_stretches, _STRETCH_STEP * self.stretch, 1.0)
        ):
            if abs(np.log(new_stretch / self.stretch)).max() > 0.5:
                series = map(
                    convert_stretch,
                    (values[name] for name in FIELDS),
                    self.stretch,
                    new_stretch,
                    strict=True,
                )
                changed = dict(zip(FIELDS, series, strict=True))
                variants.append((dataclasses.replace(self, stretch=new_stretch), values | changed))
        return variants

    @property
    def log_prior_odds(self) -> float:
        if self.horizonless and self._h_term_count < TERM_COUNT:
            return _CONFORMAL_SCALING_LOG_ODDS
        return -_STRETCH_LOG_ODDS * float(abs(np.log(self.stretch)).max())


@functools.cache
def _build_feature_series(term_count: int) -> np.ndarray:
    """Return the series of a unit step and a unit bump at each position: (features, terms)."""
    t = chebyshev.chebpts1(4 * term_count)
    positions = (np.arange(_FEATURE_POSITION_COUNT) + 0.5) / _FEATURE_POSITION_COUNT
    distance = ((1 + t[:, None]) / 2 - positions) / _FEATURE_WIDTH
    shapes = np.hstack([np.tanh(distance) / 2, np.exp(-(distance**2) / 2)])
    return chebyshev.chebfit(t, shapes, term_count - 1).T


def _build_series_prior(
    constant_prior: Prior | None, spread: float, feature_sigma: float = _METRIC_FEATURE_SIGMA
) -> Prior:
    """Build a field's prior: `constant_prior`, then higher terms of size 0.3 e^±spread."""
    prior = join_priors(
        [
            *([constant_prior] if constant_prior else []),
            make_smooth_prior(TERM_COUNT - 1, 0.3, spread),
        ]
    )
    return dataclasses.replace(
        prior, features=feature_sigma * _build_feature_series(len(prior.mean))
    )


# The matrix that multiplies a series by (1 - t)/2.
_VANISHING_AT_HORIZON = np.array(
    [
        np.append(chebyshev.chebmul([0.5, -0.5], row), np.zeros(TERM_COUNT))[:TERM_COUNT]
        for row in np.eye(TERM_COUNT - 1)
    ]
).T
