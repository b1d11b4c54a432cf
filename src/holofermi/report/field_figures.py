"""Figures of the learned fields with their bands, and of the AdS2 black hole of Eq. 60."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from holofermi.report.datasets import Arrays, Summary, is_laboratory
from holofermi.report.journal import add_top_legend, create_figure, use_journal_style
from holofermi.report.symbols import escape_mathtext, format_axis_label

COLOURS = {"f": "tab:blue", "h": "tab:green", "qA": "tab:red"}
_REFERENCE_STYLE: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 0.8}
# The minimum y range as a fraction of the field's magnitude, so that round-off is not magnified.
_MIN_RELATIVE_SPAN = 0.02
# Clip the band of f at this multiple of the curve's maximum, so that the curve stays readable.
_MAX_AXIS_RATIO = 1.5
_HATCH_STYLE: dict[str, Any] = {"fill": False, "hatch": "///", "color": "0.8", "linewidth": 0}
_MAX_SHOWN_CANDIDATES = 5
_MAX_LEGEND_ENTRIES = 12


class AnalyticFit(NamedTuple):
    """The least-squares fit of Eq. 60 to the learned fields."""

    T_star: float
    fields: Arrays


def fit_analytic_black_hole(arrays: Arrays) -> AnalyticFit:
    """The least-squares fit of f = (1 - z)(1 - z + 4πT*z), a constant h, and qA ∝ 1 - z."""
    z, x = arrays["z"], 1 - arrays["z"]
    thermal = 4 * math.pi * z * x
    T_star = float(thermal @ (arrays["f"] - x**2) / (thermal @ thermal))
    h, qA = np.full_like(z, arrays["h"][0]), x * (x @ arrays["qA"]) / (x @ x)
    return AnalyticFit(T_star, {"f": x**2 + T_star * thermal, "h": h, "qA": qA})


def is_constant_h_frame(arrays: Arrays, summary: Summary) -> bool:
    """Whether these are fields of AdS2 in which h is constant."""
    constant = np.allclose(arrays["h"], arrays["h"][0], rtol=1e-9, atol=0)
    return summary.get("geometry") == "ads2" and constant


def transform_to_constant_h(arrays: Arrays, summary: Summary) -> Arrays:
    """The fields of an AdS2 fit in the frame in which Eq. 60 is written (Appendix C)."""
    if is_constant_h_frame(arrays, summary):
        return arrays
    from holofermi.bulk.frames import constant_h_frame
    from holofermi.models.series import ChebyshevBackground

    series = arrays["series"], arrays["stretch"], float(arrays["slope"])
    bulk, u = ChebyshevBackground(*series, summary["geometry"]), arrays["z"]
    mapped, A = constant_h_frame(bulk), bulk.A(u)
    unit = arrays["qA"] @ A / (A @ A) if A.any() else 1.0  # of qA in the arrays, per bulk unit
    return {"z": u, "f": mapped.f(u), "h": mapped.h(u), "qA": unit * mapped.A(u)}


def _format_field_label(name: str, summary: Summary) -> str:
    return format_axis_label(name, is_laboratory(summary))


def draw_curve(ax: Axes, arrays: Arrays, summary: Summary, name: str, baseline: Any = 0.0) -> None:
    """Draw a field with its band, after subtracting `baseline`."""
    z, colour = arrays["z"], COLOURS[name]
    low, high = arrays[f"{name}_lo"] - baseline, arrays[f"{name}_hi"] - baseline
    ax.fill_between(z, low, high, color=colour, alpha=0.25, linewidth=0, label="_95% band")
    if summary["bands"] == "candidates":
        candidates = arrays[f"{name}_draws"][:_MAX_SHOWN_CANDIDATES] - baseline
        ax.plot(z, candidates.T, color="0.5", linewidth=0.4, label="_candidate")
    ax.plot(z, arrays[name] - baseline, color=colour, label=_format_field_label(name, summary))
    ax.set(xlim=(0, 1), xlabel="$z$")


def draw_field(ax: Axes, arrays: Arrays, summary: Summary, name: str) -> None:
    draw_curve(ax, arrays, summary, name)
    low, high = ax.get_ylim()
    margin = max(_MIN_RELATIVE_SPAN * abs(high) - (high - low), 0) / 2
    if margin:
        ax.set_ylim(low - margin, high + margin)
    if name == "f" and high > (top := _MAX_AXIS_RATIO * arrays["f"].max()):
        ax.set_ylim(-0.05 * top, top)
    _format_panel(ax, summary, name, _format_field_label(name, summary))


def _format_panel(ax: Axes, summary: Summary, name: str, label: str) -> None:
    """Label the panel, and hatch the ranges of z that the data do not constrain."""
    ax.set_ylabel(label)
    ax.ticklabel_format(axis="y", useOffset=False, scilimits=(-3, 4), useMathText=True)
    edges = np.ravel(summary.get("measured_z", {}).get(name, [0, 1]))
    for start, stop in np.concatenate([[0], edges, [1]]).reshape(-1, 2):
        if stop > start:
            ax.axvspan(start, stop, zorder=0, label="_not measured", **_HATCH_STYLE)


def draw_black_hole(ax: Axes, arrays: Arrays, mapped: Arrays, name: str) -> dict[str, Artist]:
    """Draw Eq. 60 and return its legend entries. `mapped` is from `transform_to_constant_h`."""
    z, black_hole, lines = arrays["z"], fit_analytic_black_hole(mapped), []
    if mapped is not arrays:
        lines += ax.plot(z, mapped[name], c="tab:purple", label="with $h$ constant (Appendix C)")
    label = rf"Eq. 60, $2\pi T^*$ = {2 * math.pi * black_hole.T_star:.3f}"
    lines += ax.plot(z, black_hole.fields[name], label=label, zorder=3, **_REFERENCE_STYLE)
    return {str(line.get_label()): line for line in lines}


@use_journal_style()
def plot_fields(arrays: Arrays, summary: Summary) -> Figure:
    """Plot each field, and below it its band minus the curve; or, in AdS2, minus Eq. 60."""
    figure, axes = create_figure(2, 3, 1.7, sharex=True, height_ratios=(5, 3))
    mapped = transform_to_constant_h(arrays, summary) if summary["geometry"] == "ads2" else None
    legend: dict[str, Artist] = {"learned": Line2D([], [], color="0.4")}
    legend["its band"] = Patch(color="0.4", alpha=0.25, linewidth=0)
    for (upper, lower), name in zip(axes.T, COLOURS, strict=True):
        baseline = arrays[name]
        if mapped:
            legend |= draw_black_hole(upper, arrays, mapped, name)
        if mapped is arrays:
            baseline = fit_analytic_black_hole(arrays).fields[name]
            lower.axhline(0, **_REFERENCE_STYLE)
        draw_field(upper, arrays, summary, name)
        draw_curve(lower, arrays, summary, name, baseline)
        _format_panel(
            lower, summary, name, _format_field_label(name, summary).replace("$", r"$\Delta ", 1)
        )
        upper.set(xlabel="")
    if any(ax.patches for ax in axes.flat):
        legend["not measured"] = Patch(**_HATCH_STYLE)
    add_top_legend(figure, legend, len(legend))
    return figure


@use_journal_style()
def plot_state_fields(arrays: Arrays, summary: Summary, labels: Sequence[str]) -> Figure:
    """The fields of each black hole of a joint fit, with their bands."""
    figure, axes = create_figure(1, 3, 2.2)
    z, legend = arrays["z"], {}
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(labels)))
    for ax, name in zip(axes, COLOURS, strict=True):
        curves = (arrays[f"state_{name}{suffix}"] for suffix in ("", "_lo", "_hi"))
        for label, colour, curve, *band in zip(
            map(escape_mathtext, labels), colours, *curves, strict=True
        ):
            ax.fill_between(z, *band, color=colour, alpha=0.25, lw=0, label=f"{label}, 95% band")
            (legend[label],) = ax.plot(z, curve, color=colour, label=label)
        ax.set(xlim=(0, 1), xlabel="$z$", ylabel=_format_field_label(name, summary))
        ax.ticklabel_format(axis="y", useOffset=False)
    add_top_legend(figure, legend if len(labels) <= _MAX_LEGEND_ENTRIES else {}, columns=4)
    return figure


@use_journal_style()
def plot_throat_exponent(arrays: Arrays) -> Figure:
    figure, ax = create_figure()
    k, band = arrays["throat_k"], (arrays["nu_squared_lo"], arrays["nu_squared_hi"])
    ax.fill_between(k, *band, alpha=0.25, linewidth=0, label="95% band")
    ax.plot(k, arrays["nu_squared"], label="learned")
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.set(xlabel="$k$", ylabel=r"$\nu_k^2$", xlim=(0, k[-1]))
    return figure
