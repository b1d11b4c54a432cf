"""The findings of an optical analysis in words and tables, for the terminal and the report."""

import textwrap

from holofermi.report.arpes_migration import Summary
from holofermi.report.arpes_numbers import NOT_QUOTABLE, Rows, format_with_error
from holofermi.report.arpes_text import LINE_WIDTH, format_table
from holofermi.report.intervals import GIVEN, format_with_interval

# The name and the unit of each number, by its key in the summary.
_NUMBERS = {
    "alpha": ("alpha of the power law", ""),
    "beta": ("beta of the power law", ""),
    "nu_kF": ("nu of the analytic black hole", ""),
    "nu_kF_learned": ("nu of the learned geometry", ""),
    "weight": ("spectral weight K", "eV"),
    "lambda": ("lambda", ""),
    "lambda_phonon": ("lambda of phonon scattering", ""),
    "G0": ("G0", "eV"),
    "epsilon_infinity": ("epsilon at infinity", ""),
    "resistivity_factor": ("factor on the resistivity", ""),
}


def build_number_rows(summary: Summary) -> Rows:
    is_reliable = summary["status"] == "ok"
    return [
        [name, format_with_error(summary[key], summary[f"{key}_err"], unit, is_reliable)]
        for key, (name, unit) in _NUMBERS.items()
        if summary[key] is not None
    ]


def build_model_rows(summary: Summary) -> Rows:
    """Return the ranking with a header; or for a user's self-energy, its parameters."""
    rows: Rows
    if len(models := summary["models"]) == 1:
        rows = [
            [name, format_with_interval(value, GIVEN if low == high else (low, high))]
            for name, (value, low, high) in summary["parameters"].items()
        ]
        return [["parameter", "95% interval"], *rows]
    rows = [
        [m["model"], f"{m['delta_chi2']:.1f}", f"{m['misfit']:.2%}", f"{m['exponent']:.2f}"]
        for m in models
    ]
    return [["model", "-2 ln(odds)", "misfit", "exponent"], *rows]


def describe_fit(summary: Summary) -> list[str]:
    """Return what was fitted, how ρ compares, and what the errors mean."""
    (low, high), temperatures = summary["energy_range"], summary["temperatures"]
    listed = ", ".join(f"{temperature:g}" for temperature in temperatures)
    sentences = [f"Fitted from {low:.3g} to {high:.3g} eV, at {listed} K."]
    if summary["phonon_scattering"] and len(summary["models"]) > 1:
        sentences.append("Every law includes scattering by phonons.")
    if lines := ", ".join(f"{1e3 * line['energy']:.1f}" for line in summary["phonon_lines"]):
        sentences.append(f"Narrow lines at {lines} meV are fitted as infrared phonons.")
    if (ratio := summary["resistivity_ratio"]) is not None:
        kind = "predicted" if summary["resistivity_factor"] is None else "fitted"
        sentences.append(
            f"The {kind} resistivity is {ratio:.2f} times the measured one (median), and its 95% "
            f"interval holds it at {summary['resistivity_covered']:.0%} of the temperatures."
        )
    if summary["status"] != "ok":
        return [*sentences, f"The numbers are only the best attempt, and are {NOT_QUOTABLE}."]
    return [*sentences, "Errors are one standard deviation, and span the calibration and window."]


def format_summary(summary: Summary) -> str:
    """Return the text that `holofermi optics` prints."""
    lines = [f"Verdict: {summary['verdict']}"]
    for paragraph in (summary["verdict_reason"], " ".join(describe_fit(summary))):
        lines += textwrap.wrap(paragraph, LINE_WIDTH, initial_indent="  ", subsequent_indent="  ")
    lines += ["", *format_table(build_model_rows(summary))]
    lines += ["", *format_table(build_number_rows(summary))]
    for note in summary["notes"]:
        lines += textwrap.wrap(note, LINE_WIDTH, initial_indent="Note: ", subsequent_indent=" " * 6)
    return "\n".join(lines)
