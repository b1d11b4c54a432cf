"""Grids of curves and of heat maps, in the style of the paper's figures."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from holofermi.report.journal import add_top_legend, create_figure, format_tick, use_journal_style
from holofermi.report.maps import plot_spectrum

if TYPE_CHECKING:
    import xarray as xr

_STYLES: dict[str, dict[str, Any]] = {
    "candidate": {"color": "0.6", "linewidth": 0.5},
    "learned": {"color": "tab:red", "linestyle": "-."},
    "constant-h": {"color": "tab:blue", "linewidth": 2.2, "alpha": 0.6},
    "mapped": {"color": "tab:green", "linewidth": 2.2, "alpha": 0.6},
    "reference": {"color": "black", "linestyle": "--", "linewidth": 1.0, "zorder": 5},
    "exact": {"color": "black", "linewidth": 1.0},
    "markers": {"color": "tab:red", "linestyle": "", "marker": "o", "markevery": 10, "mfc": "none"},
    "ours": {"color": "tab:red", "marker": "o"},
    "theirs": {"color": "black", "linestyle": "", "marker": "v"},
    "cutoff": {"color": "tab:blue", "linestyle": ":", "marker": "s"},
}
# The heights of a row of curves and of the legend, in inches. Five rows fit on a journal's page.
_ROW_HEIGHT, _LEGEND_HEIGHT = 1.65, 0.4
# The minimum y range as a fraction of the curve's magnitude, so that round-off is not magnified.
_MIN_RELATIVE_SPAN = 0.004


class Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray  # one curve, or a row for each of several
    style: str
    label: str


@dataclasses.dataclass(frozen=True)
class Panel:
    title: str
    xlabel: str
    ylabel: str
    curves: Sequence[Curve]
    band: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None  # x, low and high
    logarithmic: bool = False


@use_journal_style()
def plot_curve_grid(rows: Sequence[Sequence[Panel]]) -> Figure:
    """Panels of curves, with one legend for all."""
    shape, legend = (len(rows), len(rows[0])), {}
    height = (_ROW_HEIGHT if shape[1] > 2 else 1.4 * _ROW_HEIGHT) + _LEGEND_HEIGHT / len(rows)
    figure, axes = create_figure(*shape, height, squeeze=False)
    for ax, panel in zip(axes.flat, (panel for row in rows for panel in row), strict=True):
        for x, y, style, label in panel.curves:
            legend[label] = ax.plot(x, np.transpose(y), label=label, **_STYLES[style])[0]
        bottom, top = ax.get_ylim()
        if panel.band is not None:
            band = ax.fill_between(*panel.band, color="tab:red", alpha=0.15, lw=0, label="95% band")
            legend["95% band"] = band
        ax.set(xlabel=panel.xlabel, ylabel=panel.ylabel, title=panel.title)
        if panel.logarithmic:
            ax.set(xscale="log", yscale="log")
            continue
        # Clip a wide band, so that the curves stay readable.
        magnitude = max(abs(bottom), abs(top))
        low, high = np.clip(ax.get_ylim(), bottom - magnitude, top + magnitude)
        margin = max(_MIN_RELATIVE_SPAN * abs(high) - (high - low), 0) / 2
        ax.set(xlim=(0, 1), ylim=(low - margin, high + margin))
        ax.yaxis.set_major_formatter(format_tick)
    add_top_legend(figure, legend, 3 if shape[1] > 1 else 1)
    return figure


@use_journal_style()
def plot_map_row(spectra: Mapping[str, xr.DataArray], quantity: str | None = None) -> Figure:
    """Heat maps side by side, by title. `quantity` replaces the label of their colour bars."""
    figure, (axes,) = create_figure(1, len(spectra), squeeze=False)
    for ax, (title, spectrum) in zip(axes, spectra.items(), strict=True):
        plot_spectrum(spectrum, ax).set_title(title)
        if quantity:
            figure.axes[-1].set_ylabel(quantity)
    return figure


@use_journal_style()
def plot_loss_history(history: np.ndarray, stage: np.ndarray) -> Figure:
    """The candidates' losses through the protocol, with a colour for each stage."""
    figure, ax = create_figure()
    for index in np.unique(stage):
        rows = np.flatnonzero(stage == index)
        lines = ax.plot(
            rows + 1, history[rows], "-" if len(rows) > 1 else ".", color=f"C{index}", linewidth=0.6
        )
        lines[0].set_label(f"stage {index}")
    ax.set(xlabel="epochs of Adam, then steps of BFGS", ylabel="loss", yscale="log")
    figure.legend(loc="outside upper center", ncols=4, columnspacing=1, handlelength=1)
    return figure
