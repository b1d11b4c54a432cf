"""The text summary of a fit, for the terminal, the notebook and the report."""

import math
import textwrap
from collections.abc import Sequence
from decimal import ROUND_UP, Context

from holofermi.bulk.interior import ExtremalHorizon, ScalingInterior, ThermalHorizon
from holofermi.report.datasets import (
    NUISANCES,
    Summary,
    count_black_holes,
    describe_agreement,
    format_dataset_count,
    format_dataset_title,
    get_datasets,
    get_measured_indices,
    get_shared_intervals,
    is_laboratory,
    list_local_parameters,
)
from holofermi.report.intervals import GIVEN, NOT_DETERMINED, format_with_interval
from holofermi.report.symbols import get_unit

Rows = list[tuple[str, str]]

_LABELS = {
    "nu_kF": "nu(k_F)",
    "nu": "nu at largest k",
    "nu_effective": "window exponent",
    "qA0": "qA(0)",
    "nu_per_k": "throat nu/k",
    "qe": "throat q e",
    "L2": "throat L2",
    "energy_resolution": "broadening FWHM",
    "fermi_level": "shift of E_F",
    "k_fermi": "true k_F",
    "sample_temperature": "true T",
}
_REMARKS = {
    "nu_effective": "(1/2 dln Im G/dln omega across the window, at k_F)",
    "nu_per_k": "(nu^2 = (m L2)^2 + (k nu/k)^2 - (q e)^2)",
}
_INTERIOR_LABELS = {
    ThermalHorizon.name: "a horizon at T > 0",
    ExtremalHorizon.name: "an extremal horizon",
    ScalingInterior.name: "no horizon (T = 0)",
}
_EXPONENTS = ("k_F", "nu_kF", "nu_effective")
_BAND_DESCRIPTIONS = {
    "laplace": "95%, from the Laplace approximation",
    "posterior": "95%, from the sampled posterior",
    "candidates": "95% of the mean of the candidates: the optimiser's scatter, and no error bar",
}
# The report's banner quotes the first of these parameters that the data determine.
_HEADLINE_NUMBERS = {
    "nu_kF": "Its scaling exponent at the Fermi momentum is ν",
    "T_H": "Its Hawking temperature is T_H",
}
_MAX_LISTED_OUTLIERS = 5
_LINE_WIDTH = 96  # of a line in the terminal


def format_boundary_name(summary: Summary) -> str:
    name = summary["geometry"].replace("ads", "AdS")
    return f"{name} x R2" if name == "AdS2" else name


def format_headline(summary: Summary) -> str:
    model = "" if summary["model"] == "free" else f" ({summary['model']})"
    points = f" to {summary['points']} points" if "points" in summary else ""
    return f"{format_boundary_name(summary)} fit{model}{points}: {summary['status']}"


def is_horizonless(summary: Summary) -> bool:
    return summary.get("interiors", [None])[0] == ScalingInterior.name


def _format_limit(limit: float) -> str:
    """Round an upper limit up to two digits."""
    return f"{float(Context(2, ROUND_UP).create_decimal(limit)):g}"


def describe_result(summary: Summary) -> str:
    """Return the sentences that summarise the fit's status and main result."""
    kind = f"{'extremal ' * (summary['T_H'] == 0)}{format_boundary_name(summary)} black hole"
    if is_horizonless(summary):
        kind = f"horizonless {format_boundary_name(summary)} geometry"
    kind = "theory" if count_black_holes(summary) > 1 else kind.replace("x R2", "× R²")
    if summary["model"] == "emd":
        kind = "Einstein-Maxwell-dilaton theory"
    elif summary["model"] != "free":
        kind += f" ({summary['model']})"
    data = f"the {summary['points']:,} points" if "points" in summary else "the data"
    joint = f" {describe_agreement(summary)}" if len(get_measured_indices(summary)) > 1 else ""
    if summary["status"] == "failed":
        return f"The fit failed: no {kind} was found that describes {data}.{joint}"
    if summary["status"] == "strained":
        return f"The best {kind} is in doubt (strained): read why before you quote it.{joint}"
    if summary.get("chi2") is not None:
        data += f", with a reduced χ² of {summary['chi2']:.2f}"
    elif summary.get("mre") is not None:
        data += f", with a mean relative error of {summary['mre']:.2g}"
    subject = f"One {kind} serves {format_dataset_count(summary)}. It" if joint else f"One {kind}"
    text = f"{subject} describes {data}, and passes every check (ok)."
    if limits := summary.get("upper_limits"):
        bounds = (f"{name} < {_format_limit(summary['intervals'][name][1])}" for name in limits)
        return f"{text} The data give only upper limits on its interior: {' and '.join(bounds)}."
    for name, lead_in in _HEADLINE_NUMBERS.items():
        if isinstance(interval := get_shared_intervals(summary).get(name), list):
            return f"{text} {lead_in} = {format_with_interval(summary[name], interval)}."
    return text


def get_label(name: str) -> str:
    return _LABELS.get(name, name)


def format_number(entry: Summary, name: str, laboratory: bool = False) -> str:
    """Format the parameter `name` of a summary or a dataset entry, with its interval and unit."""
    value, interval = entry[name], entry["intervals"][name]
    if interval == NOT_DETERMINED:
        return interval
    symbol = get_unit(name, laboratory).replace("Å⁻¹", "1/Å").replace("Å⁻²", "1/Å²")
    if interval == GIVEN:
        return " ".join(filter(None, (f"{value:g}", symbol, f"({GIVEN})")))
    if name in entry.get("upper_limits", ()):
        return f"below {_format_limit(interval[1])} (upper limit)"
    if name in ("energy_resolution", "axion", "resistivity") and interval[0] == 0:
        return f"below {interval[1]:.2g} {symbol}".strip() if interval[1] else "none"
    return f"{format_with_interval(value, interval)} {symbol}".strip()


def _format_ranges(ranges: list[list[float]]) -> str:
    return ", ".join(f"{low:g} to {high:g}" for low, high in ranges)


def _build_rows(summary: Summary, names: Sequence[str]) -> Rows:
    rows = []
    for name in names:
        text = format_number(summary, name, is_laboratory(summary))
        if name in summary["gauge"]:
            text += f" by normalised spectra (here 2 pi T_H = {2 * math.pi * summary[name]:.4g})"
        rows.append((get_label(name), f"{text} {_REMARKS.get(name, '')}".removesuffix(" ")))
    return rows


def build_parameter_rows(summary: Summary) -> Rows:
    """Return the rows for the parameters of the black hole and the fermion."""
    names = [name for name in get_shared_intervals(summary) if name not in NUISANCES]
    rows = _build_rows(summary, sorted(names, key=lambda name: name not in _EXPONENTS))
    # A model parameter may share its name with a key of the result, such as "mass".
    for name, (value, *interval_bounds) in summary.get("parameters", {}).items():
        if name not in summary["intervals"] or summary[name] != value:
            rows.append((f"model's {name}", format_with_interval(value, interval_bounds)))
    if len(interiors := summary.get("interiors", ())) > 1:
        best, *others = (_INTERIOR_LABELS[name] for name in interiors)
        rows.append(("interior", f"{best} fits best; intervals also allow {' or '.join(others)}"))
    if energy := summary.get("null_energy"):
        violated = f"violated at z = {_format_ranges(energy['violated_at'])}"
        rows.append(("null energy", "no violation is detected" if energy["obeyed"] else violated))
    if statements := summary.get("assumptions"):
        rows.append(("assumed", f"that {statements}"))
    return rows


def build_nuisance_rows(summary: Summary) -> Rows:
    """Return the rows for the shared nuisance parameters."""
    return _build_rows(
        summary, [name for name in get_shared_intervals(summary) if name in NUISANCES]
    )


def describe_bands(summary: Summary) -> str:
    """Describe the statistical meaning of the bands and intervals."""
    misfit = summary.get("misfit") and summary["bands"] == "laplace"
    return (
        "the spread of smooth fits of comparable loss"
        if misfit
        else _BAND_DESCRIPTIONS[summary["bands"]]
    )


def describe_residuals(entry: Summary) -> tuple[str, str]:
    """Return the label and the text for the goodness of fit of a summary or a dataset entry."""
    if entry.get("chi2") is not None:
        return "reduced chi2", f"{entry['chi2']:#.3g}".removesuffix(".")
    if entry.get("noise") is None:
        return "residuals", ""
    kind = "a smooth misfit" if entry["misfit"] else "noise"
    return "residuals", f"{entry['noise']:.2g} of the value, {kind}"


def build_quality_rows(summary: Summary) -> Rows:
    """Return the rows for the frame, the goodness of fit and the diagnostics."""
    rows = [("frame", summary["frame"]), ("intervals", describe_bands(summary))]
    if "Omega" in summary["gauge"]:
        rows.append(
            ("gauge", "Omega is not determined: a massless fermion sees no conformal factor")
        )
    if summary.get("loss") is not None:
        rows.append(("loss", f"{summary['loss']:.2g}, mean relative error {summary['mre']:.2g}"))
    rows.append(describe_residuals(summary))
    if "directions" in summary:
        rows.append(("directions", f"{summary['directions']:.1f} constrained by the data"))
    for name, ranges in summary.get("measured_z", {}).items():
        rows.append(
            (f"{name} measured", f"at z = {_format_ranges(ranges)}" if ranges else "nowhere")
        )
    for name, reason in (
        ("missing", "blank or NaN"),
        ("unused", "repeated, alone at their k, or at ω = T = 0"),
    ):
        if summary.get(name):
            rows.append((name, f"{summary[name]} points, {reason}"))
    if count := summary.get("outlier_count"):
        coordinates = [
            f"({', '.join(f'{v:g}' for v in outlier.values())})" for outlier in summary["outliers"]
        ]
        ellipsis = ["..."] * (count > _MAX_LISTED_OUTLIERS)
        rows.append(
            (
                "outliers",
                f"{count} left out: {' '.join(coordinates[:_MAX_LISTED_OUTLIERS] + ellipsis)}",
            )
        )
    if sampler := summary.get("sampler"):
        text = "{draws} draws, {ess:.0f} effective, R-hat {r_hat:.3f}, {divergences} divergences"
        rows.append(("sampler", text.format(**sampler)))
    return [row for row in rows if row[1]]


def build_ranking_rows(summary: Summary) -> Rows:
    """The models that were compared, the most probable first."""
    rows = []
    for entry in summary.get("comparison", ()):
        parts = [entry["verdict"]]
        if entry["log_odds"]:
            parts.append(f"ln odds {entry['log_odds']:.1f}")
        if entry["verdict"] != "rejected":
            parts += [
                f"{name} = {format_with_interval(value, interval_bounds)}"
                for name, (value, *interval_bounds) in entry["parameters"].items()
            ]
        rows.append((entry["model"], ", ".join(parts)))
    return rows


def _wrap_text(text: str, prefix: str = "") -> list[str]:
    indent = " " * max(len(prefix), 2)
    return textwrap.wrap(text, _LINE_WIDTH, initial_indent=prefix, subsequent_indent=indent)


def _format_dataset_lines(summary: Summary) -> list[str]:
    lines, names = _wrap_text(describe_agreement(summary)), list_local_parameters(summary)
    for index in get_measured_indices(summary):
        entry = get_datasets(summary)[index]
        title = f"{format_dataset_title(summary, index)}: {entry['status']}"
        lines.append(f"  {title}, {' '.join(describe_residuals(entry))}")
        lines += [
            f"    {get_label(name):<14} {format_number(entry, name, is_laboratory(summary))}"
            for name in names
            if entry["intervals"].get(name, GIVEN) != GIVEN and name not in NUISANCES
        ]
    return lines


def describe_phi_range(summary: Summary) -> str:
    """Describe the range of φ over which the action is determined."""
    if not summary["dilaton"]:
        return (
            "No dilaton is detected: no horizon differs significantly from the φ = 0 of "
            "Einstein-Maxwell theory. So V and Z are not determined away from φ = 0."
        )
    text = (
        f"The horizons reach φ = {summary['phi_max']:.3g}. Beyond that, and at φ < 0, nothing is "
        "determined."
    )
    if interval := summary["intervals"].get("scalar_dimension"):
        dimension = format_with_interval(summary["scalar_dimension"], interval)
        text += f" At the boundary φ falls as z^Δ, with Δ = {dimension}."
    return text


def _format_action_lines(summary: Summary) -> list[str]:
    lines = _wrap_text(describe_phi_range(summary))
    for state in summary["states"]:
        names = ["T", "mu", "entropy", "phi_H"] + ["axion", "resistivity"] * summary.get(
            "axions", 0
        )
        parts = (f"{n} = {format_with_interval(state[n], state['intervals'][n])}" for n in names)
        lines.append(f"  {state['state']}: {', '.join(parts)}")
    return lines


def format_summary(summary: Summary) -> str:
    lines = [format_headline(summary)]
    lines += [line for reason in summary["reasons"] for line in _wrap_text(reason, "  ! ")]
    rows = (
        build_parameter_rows(summary)
        + build_nuisance_rows(summary)
        + build_quality_rows(summary)
        + build_ranking_rows(summary)
    )
    for name, text in rows:
        prefix = f"  {name:<16} "
        lines += _wrap_text(text, prefix) if name == "assumed" else [prefix + text]
    lines += _format_dataset_lines(summary) if len(get_measured_indices(summary)) > 1 else []
    lines += _format_action_lines(summary) if "phi_max" in summary else []
    lines += [line for note in summary.get("notes", ()) for line in _wrap_text(f"Note: {note}")]
    return "\n".join(lines)
