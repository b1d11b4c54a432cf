"""Figures of an ARPES result against the energy window, the temperature and the group."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from holofermi.report.arpes_figures import assign_temperature_colours, select_shown_cuts
from holofermi.report.arpes_migration import Summary
from holofermi.report.arpes_numbers import MEV_PER_EV
from holofermi.report.journal import add_top_legend, create_figure, use_journal_style
from holofermi.report.symbols import escape_mathtext, format_axis_label

RATE_WINDOW = 0.012  # eV: the rows within this distance give a data point of the scattering rate
_SIGMAS_95 = 1.96  # the half width of a 95% interval, in standard deviations
_MIN_ENERGY_RATIO = 0.2  # of |E| to k_B T: the collapse is level below it
_MAX_RELATIVE_ERROR = 0.3  # a point of the collapse with a larger one is not drawn
_MAX_LEVEL_LABELS_LENGTH = 30  # characters in all: longer tick labels are rotated
_TEMPERATURE_LABEL = format_axis_label("temperature", True)
_POINT_STYLE = {"fmt": "o", "color": "0.15", "capsize": 2, "elinewidth": 0.8}


@use_journal_style()
def plot_windows(summary: Summary) -> Figure | None:
    """Draw the exponent against the depth of the energy window; None without such fits."""
    windows = [window for window in summary["windows"] if None not in window.values()]
    if not windows:
        return None
    figure, ax = create_figure(height=2.3)
    is_geometry = "nu" in summary["models"][summary["alpha_model"]]["parameters"]
    key = "nu_kF" if is_geometry else "alpha"
    _draw_reported_band(ax, summary, key)
    depth, exponent, error = np.transpose(
        [[window[name] for name in ("depth", "alpha", "alpha_err")] for window in windows]
    )
    ax.errorbar(depth, exponent, _SIGMAS_95 * error, label="_each window", **_POINT_STYLE)
    ax.set(xlabel="depth of the energy window (eV)", ylabel=format_axis_label(key))
    _set_margins(ax)
    return figure


@use_journal_style()
def plot_scattering_rate(arrays: xr.Dataset) -> Figure | None:
    """Draw Σ'' against T, at the highest occupied energy that was fitted in two cuts."""
    is_common = (arrays["imag"].isel(band=0).count("cut") > 1) & (arrays.omega < 1e-9)
    if not is_common.any():
        return None
    energy = arrays.omega[is_common].max().item()
    figure, ax = create_figure(height=2.5)
    legend, temperatures = {}, arrays.temperature.values
    for band in range(arrays.sizes["band"]):
        curves = arrays[["imag", "imag_lo", "imag_hi", "temperature"]].isel(band=band)
        level = curves.sel(omega=energy).sortby("temperature").dropna("cut")
        name, colour = f"band {band}" if arrays.sizes["band"] > 1 else "fit", f"C{band}"
        limits = MEV_PER_EV * level.imag_lo, MEV_PER_EV * level.imag_hi
        ax.fill_between(
            level.temperature, *limits, color=colour, alpha=0.2, lw=0, label=f"_{name}, 95%"
        )
        (legend[name],) = ax.plot(
            level.temperature, MEV_PER_EV * level["imag"], color=colour, label=f"_{name}"
        )
        points = []
        for index in np.flatnonzero(arrays.panel_band.values == band):
            panel = arrays.isel(panel=index)
            cut = panel.panel_cut.item()
            if rate := _measure_rate(panel, curves["imag"].isel(cut=cut), energy):
                points.append((temperatures[cut], *rate))
        if points:
            x, rates, errors = np.transpose(points)
            legend["data"] = ax.errorbar(
                x, MEV_PER_EV * rates, MEV_PER_EV * errors, label=f"_data, {name}", **_POINT_STYLE
            )
    offset = f" - {-MEV_PER_EV * energy:.0f}" + r"\,\mathrm{meV}" if energy < -5e-4 else ""
    ax.set(xlabel=_TEMPERATURE_LABEL, ylabel=rf"$\Sigma''(E_F{offset})$ (meV)")
    ax.set(xlim=(0, None), ylim=(0, None))
    add_top_legend(figure, legend)
    return figure


def _measure_rate(
    panel: xr.Dataset, curve: xr.DataArray, energy: float
) -> tuple[float, float] | None:
    """Return the weighted mean and error of Σ'' near `energy`, less the `curve`'s change to it."""
    is_near = (abs(panel.energy - energy) <= RATE_WINDOW) & (panel.point_imag_err > 0)
    if not is_near.any() or curve.sel(omega=energy).isnull():
        return None
    rows, curve = panel.isel(row=is_near.values), curve.dropna("omega")
    weights = rows.point_imag_err.values**-2
    residuals = rows.point_imag.values - np.interp(rows.energy, curve.omega, curve)
    rate = curve.sel(omega=energy).item() + np.average(residuals, weights=weights)
    return rate, weights.sum() ** -0.5


@use_journal_style()
def plot_collapse(arrays: xr.Dataset, summary: Summary) -> Figure | None:
    """Draw the electronic Σ'' against |E|/k_B T, and each cut's exponents; or return None."""
    if arrays.collapse_x.isnull().all():
        return None
    cuts, colours = summary["datasets"], assign_temperature_colours(arrays)
    keys = [key for key in ("nu_kF", "alpha") if any(cut[key] is not None for cut in cuts)]
    ratios = (3, *[2] * len(keys))
    figure, axes = create_figure(1, len(ratios), 2.6, width_ratios=ratios, squeeze=False)
    collapse, *exponent_axes = axes[0]
    shown_cuts, legend = select_shown_cuts(arrays), {}
    for index in np.argsort(arrays.temperature.values[arrays.panel_cut.values]):
        panel = arrays.isel(panel=index)
        cut = panel.panel_cut.item()
        name = f"{arrays.temperature.values[cut]:g} K"
        is_precise = panel.collapse_y_err < _MAX_RELATIVE_ERROR * panel.collapse_y
        rows = panel.isel(row=is_precise.values).sortby("collapse_x")
        points = collapse.errorbar(
            *(rows[f"collapse_{key}"].values for key in ("x", "y", "y_err")),
            fmt="o",
            ms=2,
            elinewidth=0.5,
            color=colours[cut],
            label=f"_{name}",
        )
        (model,) = collapse.plot(
            rows.collapse_x, rows.collapse_model, "k", lw=0.6, zorder=3, label=f"_fit, {name}"
        )
        if cut in shown_cuts:
            legend[name] = points[0]
    collapse.set(
        xscale="log", yscale="log", xlim=(_MIN_ENERGY_RATIO, None), xlabel=r"$|E - E_F| / k_BT$"
    )
    collapse.set(
        ylabel=r"$\Sigma''_\mathrm{el} \,/\, \lambda\hbar\omega_N (k_BT/\hbar\omega_N)^{2\alpha}$"
    )
    for key, ax in zip(keys, exponent_axes, strict=True):
        _draw_reported_band(ax, summary, key)
        for record, colour in zip(cuts, colours, strict=True):
            if record[key] is not None:
                marker = "x" if key == "nu_kF" and not record["holds"] else "o"
                point = record["temperature"], record[key], _SIGMAS_95 * record[f"{key}_err"]
                ax.errorbar(*point, fmt=marker, color=colour, capsize=2, label="_own exponent")
        ax.set(xlabel=_TEMPERATURE_LABEL, ylabel=format_axis_label(key))
        _set_margins(ax)
    add_top_legend(figure, legend | {"joint fit": model}, 6)
    return figure


@use_journal_style()
def plot_groups(groups: Sequence[Summary]) -> Figure:
    """Draw α and the gap against the group. An unreliable value is a cross with no error bar."""
    figure, axes = create_figure(1, 2, 2.5)
    labels = [group["group"] for group in groups]
    is_long = sum(map(len, labels)) > _MAX_LEVEL_LABELS_LENGTH
    quantities = (
        ("alpha", 1.0, format_axis_label("alpha"), "not determined"),
        ("gap", MEV_PER_EV, "gap (meV)", "none found"),
    )
    for ax, (key, scale, axis_label, absence) in zip(axes, quantities, strict=True):
        for position, group in enumerate(groups):
            if group[key] is None:
                transform = ax.get_xaxis_transform()
                ax.text(
                    position,
                    0.04,
                    absence,
                    transform=transform,
                    rotation=90,
                    ha="center",
                    color="0.4",
                    size=7,
                )
            elif group["reliable"]:
                error = scale * _SIGMAS_95 * (group[f"{key}_err"] or 0)
                ax.errorbar(position, scale * group[key], error, label=f"_{key}", **_POINT_STYLE)
            else:
                ax.plot(
                    position, scale * group[key], "x", c="C3", ms=5, label=f"_{key}, unreliable"
                )
        tick_style = {"rotation": 40, "ha": "right"} if is_long else {}
        ax.set_xticks(range(len(groups)), list(map(escape_mathtext, labels)), **tick_style)
        ax.margins(y=0.2)
        ax.set(xlabel="group", ylabel=axis_label, xlim=(-0.5, len(groups) - 0.5))
        if not ax.has_data():
            ax.set_yticks([])
    axes[1].set_ylim(0, 1.1 * axes[1].get_ylim()[1])
    return figure


def _draw_reported_band(ax: Axes, summary: Summary, key: str) -> None:
    if summary[key] is not None and summary["reliable"]:
        value, half_width = summary[key], _SIGMAS_95 * summary[f"{key}_err"]
        limits = value - half_width, value + half_width
        ax.axhspan(*limits, color="0.88", linewidth=0, label="_joint fit, 95%")


def _set_margins(ax: Axes) -> None:
    ax.use_sticky_edges = False
    ax.margins(0.1, 0.4)
