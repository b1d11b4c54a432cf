"""Whether one geometry describes all temperatures, and whether the data need it.

The verdict is a function of fits that were already made. It is never `supported`: that rests on an
exponent that depends on k, and σ sees the Fermi surface alone.
"""

from typing import Literal, NamedTuple

from holofermi.inference.checks import Check, get_worst_outcome
from holofermi.inference.selection import DECISIVE_GAIN, get_best_fit
from holofermi.optics.analysis import CUSTOM, Analysis
from holofermi.optics.fits import OpticalFit
from holofermi.terms.laws import BLACK_HOLE, FERMI_LIQUID, LEARNED, MARGINAL, POWER_LAW

# Calibration explains no larger misfit of ε. An error of ε's phase is about three times as large
# in σ₁, and one temperature may be twice as far off as the rms of all.
_MAX_MISFIT, _REAL_PART_FACTOR, _SINGLE_TEMPERATURE_FACTOR = 0.05, 3.0, 2.0
_DESCRIPTIONS = {
    FERMI_LIQUID: "the Fermi liquid",
    MARGINAL: "the marginal Fermi liquid",
    POWER_LAW: "the power law",
    BLACK_HOLE: "the analytic black hole",
    LEARNED: "the learned geometry",
    CUSTOM: "the given self-energy",
}
_NO_K = "Optics sees no dependence on k, so it cannot confirm a geometry."


class Verdict(NamedTuple):
    verdict: Literal["not-supported", "undetermined", "misfit"]
    reason: str
    one_geometry: bool | None = None
    needs_geometry: bool | None = None


def check_misfit(fit: OpticalFit) -> list[Check]:
    """Check the misfit beyond the noise: of all temperatures together, and of the worst one."""
    measurement = fit.electrons.measurement
    limit = _MAX_MISFIT * (1 if measurement.is_complex else _REAL_PART_FACTOR)
    misfits = {
        measurement.temperatures[index]: fit.compute_systematic_misfit(index)
        for index in fit.dataset.nuisance.bins.probes
    }
    overall, worst = fit.compute_systematic_misfit(), max(misfits, key=misfits.__getitem__)
    subject = f"The {_DESCRIPTIONS[fit.name].removeprefix('the ')} misses"
    return [
        Check.from_upper_limit("misfit", overall, limit, f"{subject} the data by {overall:.1%}."),
        Check.from_upper_limit(
            "misfit of one temperature",
            misfits[worst],
            _SINGLE_TEMPERATURE_FACTOR * limit,
            f"{subject} {worst:g} K by {misfits[worst]:.1%}.",
        ),
    ]


def _describe_fit(fit: OpticalFit) -> str:
    return f"{_DESCRIPTIONS[fit.name]} (misfit {fit.compute_misfit():.1%})"


def _is_adequate(fit: OpticalFit) -> bool:
    return get_worst_outcome(check_misfit(fit)) == "ok"


def compute_verdict(analysis: Analysis) -> Verdict:
    best, models = analysis.best, analysis.models
    if not _is_adequate(best):
        messages = " ".join(filter(None, (check.message for check in check_misfit(best))))
        return Verdict(
            "misfit",
            f"{'No law describes the data. ' * (best.name != CUSTOM)}{messages} Narrow "
            "`energy_range` or `temperature_range` to the normal state below the interband edge.",
        )
    if best.name == CUSTOM:
        return Verdict("undetermined", f"The data agree with {_describe_fit(best)}.")
    geometries = [fit for fit in models.values() if fit.name in (BLACK_HOLE, LEARNED)]
    geometry = get_best_fit(geometries)
    rival = get_best_fit(fit for fit in models.values() if fit not in geometries)
    lead, is_series = rival.score - geometry.score, len(analysis.measurement.temperatures) > 1
    scope = "all temperatures" if is_series else "this spectrum"
    if lead < -DECISIVE_GAIN or not _is_adequate(geometry):
        comparison = f"{_describe_fit(geometry)} fits decisively worse than {_describe_fit(rival)}"
        if LEARNED not in models:
            reason = f"The data do not need a geometry: {comparison}. No free one was fitted."
            return Verdict("undetermined", reason, None, False)
        reason = f"No geometry describes {scope}: {comparison}. The data do not need one."
        return Verdict("not-supported", reason, False, False)
    finding = f"One geometry describes {scope}: {_describe_fit(geometry)}."
    if lead > DECISIVE_GAIN:
        need = f"The data prefer it decisively to every other law, even {_describe_fit(rival)}."
        return Verdict("undetermined", f"{finding} {need} {_NO_K}", is_series or None, True)
    rivals = [fit for fit in models.values() if fit not in geometries]
    peers = [fit for fit in rivals if fit.score - geometry.score < DECISIVE_GAIN]
    names = ", ".join(map(_describe_fit, sorted(peers or [rival], key=lambda fit: fit.score)))
    need = f"The data do not need it, since other laws fit about as well: {names}."
    return Verdict("undetermined", f"{finding} {need} {_NO_K}", is_series or None, False)
