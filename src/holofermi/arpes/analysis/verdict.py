"""Do the data support a geometry? The answer is a pure function of the fits of an `Analysis`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from holofermi.arpes.analysis.checks import (
    MAX_MISFIT,
    check_calibration,
    check_discrepancy,
    check_misfit,
)
from holofermi.arpes.analysis.comparison import (
    LEARNED,
    MAX_EXPONENT_ERROR,
    SIGNIFICANT_LEAD,
    Comparison,
    has_running_exponent,
)
from holofermi.arpes.analysis.estimates import Estimates
from holofermi.arpes.analysis.fits import ImageFit
from holofermi.inference.averaging import Samples
from holofermi.inference.checks import SIGNIFICANCE, Check
from holofermi.inference.selection import get_best_fit
from holofermi.terms.laws import EXPONENT_RANGE

SUPPORTED, NOT_SUPPORTED = "supported", "not-supported"
UNDETERMINED, MISFIT = "undetermined", "misfit"
_STABILITY = "the exponent is stable"

_SLOPE_TOLERANCE = 0.15  # relative, of dα/dk: the effect of a normal emission that is 1° off
_EXPONENT_TOLERANCE = 0.02  # what an error of 3 meV in E_F would do
_EXPONENT_SIGMAS = 3.0  # by which two estimates of an exponent from shared data may differ


@dataclass(frozen=True)
class Verdict:
    """The conclusions of an analysis. Those that the data leave open are None.

    `line` is the number, from 1, of the check that decided; len(`checks`) + 1 if all passed.
    `is_reliable` says that a model describes the data within their calibration.
    """

    verdict: str
    line: int
    reason: str
    checks: tuple[Check, ...]
    is_reliable: bool
    exponent_depends_on_k: bool | None = None
    black_hole_fits: bool | None = None


def compute_verdict(estimates: Estimates) -> Verdict:
    """Return the verdict of the first check that fails. A misfit or a pull takes precedence."""
    analysis = estimates.analysis
    misfit = check_misfit(analysis.closest_fit or analysis.description)
    if misfit.outcome == "ok":
        discrepancy = check_discrepancy(analysis.description)
        misfit = misfit if discrepancy.outcome == "ok" else discrepancy
    calibration = check_calibration(analysis.selection.fit)
    geometry = _GeometryTests(estimates, analysis.comparison) if analysis.comparison else None
    checks = (misfit, *(geometry.list_checks() if geometry else ()), calibration)
    for check, verdict in ((misfit, MISFIT), (calibration, UNDETERMINED)):
        if check.outcome != "ok":
            return Verdict(verdict, checks.index(check) + 1, check.message, checks, False)
    if geometry is None:
        reason = "The given self-energy describes the data. It was not compared with other laws."
        return Verdict(UNDETERMINED, len(checks) + 1, reason, checks, True)
    # Neither finding means anything while the exponent itself is open.
    findings: tuple[bool | None, bool | None] = None, None
    if geometry.is_exponent_determined:
        findings = geometry.exponent_depends_on_k, geometry.black_hole_fits
    lines = list(enumerate(checks, 1))
    if analysis.selected.model.has_own_exponents:  # this alone rules out one geometry
        lines.sort(key=lambda line: line[1].name != _STABILITY)
    for line, check in lines:
        if check.outcome != "ok":
            # A check that has failed speaks against a geometry, and a strained one leaves it open.
            verdict = NOT_SUPPORTED if check.outcome == "failed" else UNDETERMINED
            return Verdict(verdict, line, check.message, checks, True, *findings)
    lag = analysis.compute_lead(geometry.comparison.power_law, geometry.comparison.geometry)
    reason = "The data are consistent with a geometry, and need its dependence on k. " + (
        f"The extended power law fits them better still, by {lag:.0f} in χ²."
        if lag > SIGNIFICANT_LEAD
        else "The extended power law may fit them equally well."
    )
    return Verdict(SUPPORTED, len(checks) + 1, reason, checks, True, *findings)


def is_at_bound(exponent: Samples) -> bool:
    """Return whether an exponent is not clear of the ends of its default range."""
    low, high = EXPONENT_RANGE
    margin = _compute_tolerance(exponent)
    return not low + margin < exponent.value < high - margin


def assess_cut(estimates: Estimates, comparison: Comparison, cut: int) -> tuple[float, float, bool]:
    """Return the geometry's misfit on one cut, its lead over the rival, and whether it holds."""
    analysis, geometry = estimates.analysis, comparison.geometry
    tests = _GeometryTests(estimates, comparison)
    in_cut = np.array([panel.index.cut == cut for panel in geometry.panels])

    def compute_cut_lead(fit: ImageFit, over: ImageFit) -> float:
        chi2 = [[r @ r for r in f.solution.residuals] for f in (over, fit)]
        return float(np.subtract(*chi2)[in_cut].sum() / analysis.variance_factor)

    misfit = float(np.max(np.array(geometry.misfits)[in_cut]))
    lead, alone = compute_cut_lead(geometry, comparison.rival), analysis.single_cut_fits.get(cut)
    holds = (
        misfit <= MAX_MISFIT
        and (alone is None or _compare_exponents(tests.estimate_exponent(alone[1]), tests.nu) <= 1)
        and lead > -SIGNIFICANT_LEAD
        and compute_cut_lead(get_best_fit(comparison.fits), geometry) <= tests.max_lag
    )
    return misfit, lead, bool(holds)


class _GeometryTests:
    def __init__(self, estimates: Estimates, comparison: Comparison) -> None:
        self.estimates, self.analysis, self.comparison = estimates, estimates.analysis, comparison
        self.nu = self.estimate_exponent(comparison.black_hole)
        self.alpha = self.estimate_exponent(comparison.power_law, comparison.alpha_rivals)
        slope = estimates.estimate_law("k_dependence", comparison.free_slope, counts_lag=False)
        assert slope is not None
        self.slope, self.slope_error = float(slope.value), float(slope.error)
        self.slope_tolerance = max(_SLOPE_TOLERANCE, SIGNIFICANCE * self.slope_error)
        self.top = get_best_fit(comparison.fits)
        # The best fit with a constant exponent, which may have one more feature than the others.
        self.rival = get_best_fit([comparison.rival, *self.analysis.challengers])
        # A geometry may trail the best fit by half of that fit's lead over the rival, and more.
        self.max_lag = SIGNIFICANT_LEAD + self.analysis.compute_lead(self.top, comparison.rival) / 2

    def estimate_exponent(self, fit: ImageFit, rivals: Sequence[ImageFit] = ()) -> Samples:
        exponent = self.estimates.estimate_law("exponent", fit, rivals, counts_lag=False)
        assert exponent is not None
        return exponent

    @property
    def is_exponent_determined(self) -> bool:
        return _get_exponent_error(self.alpha) <= MAX_EXPONENT_ERROR

    @property
    def is_slope_consistent(self) -> bool:
        """Whether dα/dk agrees with that of a geometry."""
        return abs(self.slope - 1) <= self.slope_tolerance

    @property
    def exponent_depends_on_k(self) -> bool | None:
        """Whether dα/dk differs from zero, whichever law describes the thermal shape."""
        running = get_best_fit(filter(has_running_exponent, self.comparison.fits))
        if self.slope > 0 and self.analysis.compute_lead(running, self.rival) > SIGNIFICANT_LEAD:
            return True
        is_zero = abs(self.slope) <= self.slope_tolerance < abs(self.slope - 1)
        return False if is_zero else None

    @property
    def black_hole_fits(self) -> bool:
        """Whether no fit is decisively better than the analytic black hole's."""
        is_common = not self.comparison.black_hole.model.has_own_exponents
        return (
            is_common
            and self.analysis.compute_lead(self.top, self.comparison.black_hole) <= SIGNIFICANT_LEAD
        )

    def list_checks(self) -> Iterator[Check]:
        comparison, compute_lead = self.comparison, self.analysis.compute_lead
        geometry, rival = comparison.geometry, self.rival
        yield self._check_determined()
        lag = compute_lead(self.top, geometry)
        # If the exponent runs as it should, a free geometry may fit where the analytic one fails.
        is_open = (
            LEARNED not in comparison.models
            and self.is_slope_consistent
            and self.slope_tolerance < 1
        )
        yield Check.from_upper_limit(
            "no model is far better than the geometry",
            lag,
            self.max_lag,
            f"Another model, {self.top.name}, fits better than the geometry, by {lag:.0f} in χ²."
            + " No geometry was learned, and a learned one might do better." * is_open,
            "strained" if is_open else "failed",
        )
        yield Check.from_upper_limit(
            "the exponent runs with k as in a geometry",
            abs(self.slope - 1),
            self.slope_tolerance,
            f"The exponent runs with k {self.slope:z.2f} ± {self.slope_error:.2f} times as fast as "
            "a geometry requires.",
            "failed",
        )
        name, lead = (
            "the geometry beats every model with no k dependence",
            compute_lead(geometry, rival),
        )
        message = (
            f"A model whose exponent does not depend on k, {rival.name}, fits about as well: the "
            f"geometry leads it by {lead:z.0f} in χ², and {SIGNIFICANT_LEAD:.0f} is needed."
        )
        is_ahead = lead > SIGNIFICANT_LEAD
        yield Check(
            name,
            lead,
            SIGNIFICANT_LEAD,
            "ok" if is_ahead else "strained",
            "" if is_ahead else message,
        )
        yield self._check_stability()

    def _check_determined(self) -> Check:
        exponents = {"a geometry's ν": self.nu, "the power law's α": self.alpha}
        name = max(exponents, key=lambda name: _get_exponent_error(exponents[name]))
        error = _get_exponent_error(exponents[name])
        cause = f"has an error of {error:.2g}" if error < np.inf else "runs to the end of its range"
        message = f"The exponent is not determined: {name} {cause}."
        return Check.from_upper_limit(
            "the exponent is determined", error, MAX_EXPONENT_ERROR, message
        )

    def _check_stability(self) -> Check:
        """Check that the exponent is the same in each cut, on shallower windows, and if learned."""
        name, comparison = _STABILITY, self.comparison
        if comparison.black_hole.model.has_own_exponents:
            message = (
                "The cuts need different exponents, but a geometry has one at all temperatures."
            )
            return Check(name, None, 1.0, "failed", message)
        pairs = {
            f"only the energies above {-depth:.2f} eV": (self.estimate_exponent(fit), self.alpha)
            for depth, fit in self.analysis.window_fits.items()
        }
        for cut, (_, alone) in self.analysis.single_cut_fits.items():
            kelvin = self.analysis.calibrations[cut].temperature
            pairs[f"only the cut at {kelvin:g} K"] = self.estimate_exponent(alone), self.nu
        if comparison.geometry is not comparison.black_hole:
            pairs["the learned geometry"] = self.estimate_exponent(comparison.geometry), self.nu
        change, (other, base) = max(pairs.items(), key=lambda item: _compare_exponents(*item[1]))
        message = (
            f"The exponent is not stable: it moves from {base.value:.3f} to {other.value:.3f} ± "
            f"{other.error:.3f} with {change}."
        )
        return Check.from_upper_limit(name, _compare_exponents(other, base), 1.0, message)


def _get_exponent_error(exponent: Samples) -> float:
    return np.inf if is_at_bound(exponent) else float(exponent.error)


def _compare_exponents(other: Samples, base: Samples) -> float:
    """Return the difference of two estimates of an exponent, over the tolerance for it."""
    return abs(float(other.value - base.value)) / _compute_tolerance(other)


def _compute_tolerance(exponent: Samples) -> float:
    return max(_EXPONENT_TOLERANCE, _EXPONENT_SIGMAS * float(exponent.error))
