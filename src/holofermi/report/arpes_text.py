"""The findings of an ARPES analysis in words, for the terminal and the report."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from holofermi.report import arpes_numbers
from holofermi.report.arpes_migration import Summary, migrate_summary
from holofermi.report.arpes_numbers import NOT_QUOTABLE, Rows, get_geometry_name, is_custom

LINE_WIDTH = 96
_MIN_REPORTED_DIVISOR = 1.1  # a smaller divisor of Δχ² hardly changes a variant's weight
_VERDICT_SENTENCES = {
    "supported": "The linewidth depends on k as an AdS2 geometry requires.",
    "not-supported": "The data do not support a geometry.",
    "undetermined": "The data cannot say whether there is a geometry.",
    "misfit": "No model describes the data.",
}
_K_DEPENDENCE_SENTENCES = {
    True: "The exponent depends on k",
    False: "The exponent shows no dependence on k",
    None: "The data leave open whether the exponent depends on k",
}
_BLACK_HOLE_SENTENCES = {
    True: "The analytic black hole fits as well as any model.",
    False: "The analytic black hole fits decisively worse than another model.",
}


def describe_verdict(summary: Summary) -> str:
    """Return the verdict as one sentence."""
    if not is_custom(summary):
        return _VERDICT_SENTENCES[summary["verdict"]]
    if summary["verdict"] == "misfit":
        return "The given self-energy does not describe the data."
    if summary["reliable"]:
        return "The given self-energy describes the data."
    return "The given self-energy fits only by contradicting the calibration."


def describe_findings(summary: Summary) -> list[str]:
    """Return what the verdict leaves unsaid: the dependence on k, the black hole and a series."""
    if not summary["reliable"]:
        return [f"The numbers below are only the best attempt, and are {NOT_QUOTABLE}."]
    if is_custom(summary):
        return []
    sentences = []
    if (black_hole_fits := summary["black_hole_fits"]) is not None:
        slope = arpes_numbers.format_entry(summary, "k_dependence")
        detail = f": its slope is {slope} times a geometry's" * (
            summary["k_dependence"] is not None
        )
        sentences += [
            f"{_K_DEPENDENCE_SENTENCES[summary['exponent_depends_on_k']]}{detail}.",
            _BLACK_HOLE_SENTENCES[black_hole_fits],
        ]
    return sentences + describe_series(summary)


def describe_series(summary: Summary) -> list[str]:
    """Return for a series whether one geometry holds at all its temperatures."""
    cuts = summary["datasets"]
    if len(cuts) == 1:
        return []
    if summary["one_geometry"]:
        return ["One geometry holds at all temperatures."]
    failing = ", ".join(f"{cut['temperature']:g}" for cut in cuts if not cut["holds"])
    outcome = f"fails at {failing} K" if failing else "passes the test of each cut alone"
    if summary["one_geometry"] is None:
        conclusion = (
            f"but this fit leaves open whether {'another' if failing else 'one'} geometry holds at "
            "all temperatures"
        )
    elif failing:
        conclusion = "so it does not hold at all temperatures"
    else:
        conclusion = "but not that of all together"
    return [f"The {get_geometry_name(summary)} {outcome}, {conclusion}."]


def describe_errors(summary: Summary) -> list[str]:
    """Return what the printed errors mean; nothing if none is printed."""
    if not summary["reliable"]:
        return []
    text = "Errors are one standard deviation"
    text += ", except in the table of parameters." if is_custom(summary) else "."
    if summary["intervals_from"] != "laplace":
        text += " They come from sampling the posterior."
    return [text]


def describe_groups(groups: Sequence[Summary]) -> str:
    """Return how many of the `groups` have each verdict."""
    counts = Counter(group["verdict"] for group in groups)
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    return f"{len(groups)} group{'s' * (len(groups) > 1)} on one instrument: {verdicts}"


def describe_variants(summary: Summary) -> str:
    """Return what the table of variants shows, and why a large Δχ² need not reject one."""
    text = (
        "The fit was repeated with other models of the amplitude, the background and the "
        "detector. The errors above span those that are not rejected, each by its weight beside "
        "the fit's own weight of 1."
    )
    if (divisor := summary.get("variant_divisor", 1)) >= _MIN_REPORTED_DIVISOR:
        text += (
            " This cut shows systematic errors, which can favour a wrong model by far more than "
            f"noise could. So each Δχ² below is divided by {divisor:.3g} before it sets a weight, "
            "and even a variant with a large Δχ² may stay in, and widen the errors."
        )
    return text


def format_summary(summary: Summary) -> str:
    """Return the text that `holofermi arpes` prints."""
    summary = migrate_summary(summary)
    if groups := summary["groups"]:
        table = format_table(arpes_numbers.build_group_table(groups))
        sections = [f"Group {group['group']}\n{format_summary(group)}" for group in groups]
        return "\n\n".join(["\n".join([describe_groups(groups), *table]), *sections])
    if is_custom(summary):
        lines = [f"{describe_verdict(summary)} Verdict: {summary['verdict']}"]
    else:
        lines = [f"Geometry: {summary['verdict']}"]
    for sentence in (get_reason(summary), *describe_findings(summary)):
        lines += textwrap.wrap(sentence, LINE_WIDTH, initial_indent="  ", subsequent_indent="  ")
    lines += format_table(arpes_numbers.build_custom_table(summary))
    lines += [f"  {name:<15}{text}" for name, text in arpes_numbers.build_parameter_rows(summary)]
    lines += format_table(arpes_numbers.build_band_table(summary))
    lines += format_table(arpes_numbers.build_cut_table(summary))
    for note in (*describe_errors(summary), *summary["notes"]):
        lines += textwrap.wrap(note, LINE_WIDTH, initial_indent="Note: ", subsequent_indent=" " * 6)
    return "\n".join(lines)


def get_reason(summary: Summary) -> str:
    """Return the verdict's reason, without a first sentence that repeats `describe_verdict`."""
    return summary["verdict_reason"].removeprefix(describe_verdict(summary)).strip()


def format_table(rows: Rows) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [("  " + "  ".join(map(str.ljust, row, widths, strict=True))).rstrip() for row in rows]
