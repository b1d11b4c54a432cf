"""Figures of an optical result: σ, the residuals, 1/τ and m*/m, ρ(T) and the geometry."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from holofermi.report.datasets import Arrays, Summary
from holofermi.report.field_figures import draw_field
from holofermi.report.journal import add_top_legend, create_figure, format_tick, use_journal_style
from holofermi.spectra.units import BOLTZMANN

_ENERGY_LABEL = r"$\hbar\omega$ (eV)"
_MAX_LEGEND_ENTRIES = 12
_POINT_STYLE: dict[str, Any] = {"linestyle": "none", "marker": "o", "markersize": 1.6}
_BAND_STYLE: dict[str, Any] = {"alpha": 0.15, "linewidth": 0}
_RIVAL_STYLES = ("--", ":")


def _split_temperatures(arrays: xr.Dataset) -> list[tuple[float, Any, xr.Dataset]]:
    """Return each temperature with its colour, and the arrays at that temperature alone."""
    temperatures = arrays.temperature.values
    colours = colormaps["plasma"](np.linspace(0, 0.85, temperatures.size))
    return [
        (t, colour, arrays.sel(temperature=t).isel(bin=arrays.bin_temperature.values == t))
        for t, colour in zip(temperatures, colours, strict=True)
    ]


def _add_legend(figure: Figure, arrays: xr.Dataset, extra: dict[str, Artist] | None = None) -> None:
    parts = _split_temperatures(arrays)
    stride = -(-len(parts) // _MAX_LEGEND_ENTRIES)
    entries = {f"{t:g} K": Line2D([], [], color=colour) for t, colour, _ in parts[::stride]}
    add_top_legend(figure, entries | (extra or {}), 6 if extra else 9)


def _use_log_axis(ax: Axes, name: str, label: str) -> None:
    """Make an axis logarithmic, with plain labels that are quick to draw."""
    ax.set(**{f"{name}scale": "log", f"{name}label": label})
    axis, (low, high) = getattr(ax, f"{name}axis"), getattr(ax, f"get_{name}lim")()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
    axis.set_major_formatter(format_tick)
    axis.set_minor_formatter(NullFormatter())
    axis.set_minor_locator(LogLocator(subs=()))


@use_journal_style()
def plot_conductivity(arrays: xr.Dataset, models: list[str]) -> Figure:
    """Plot the binned σ with the first of the `models`, and up to two rivals."""
    parts = ["sigma1", "sigma2"][: 1 + bool(np.isfinite(arrays.sigma2).any())]
    figure, axes = create_figure(1, 2, 2.9)
    styles: dict[str, Any] = dict(zip(models, ("-", *_RIVAL_STYLES), strict=False))
    for ax, part in zip(axes, parts, strict=False):
        for temperature, colour, data in _split_temperatures(arrays):
            energy, label = data.bin_energy.values, f"{temperature:g} K"
            ax.plot(energy, data[part].values, color=colour, label=label, **_POINT_STYLE)
            for model, style in styles.items():
                curve = data[f"model_{part}"].sel(model=model).values
                ax.plot(energy, curve, style, color=colour, lw=0.6, label=f"{label}, {model}")
        _use_log_axis(ax, "x", _ENERGY_LABEL)
        _use_log_axis(ax, "y", rf"$\sigma_{part[-1]}$ (S/cm)")
    if len(parts) == 1:
        axes[0].set_subplotspec(figure.add_gridspec()[0])
        axes[1].remove()
    lines = {name: Line2D([], [], color="0.3", linestyle=style) for name, style in styles.items()}
    _add_legend(figure, arrays, dict(lines))
    return figure


@use_journal_style()
def plot_residuals(arrays: xr.Dataset, summary: Summary) -> Figure:
    """Plot ln(model/data) of every model, in the order of the ranking."""
    parts = ["real", "imag"][: 1 + bool(np.isfinite(arrays.sigma2).any())]
    models, spectra = summary["models"], _split_temperatures(arrays)
    shared: dict[str, Any] = {"sharex": True, "sharey": True, "squeeze": False}
    figure, axes = create_figure(len(parts), len(models), 3.0 / len(parts), **shared)
    for row, part in zip(axes, parts, strict=True):
        for ax, model in zip(row, models, strict=True):
            ax.axhline(0, color="0.6", linewidth=0.6)
            for temperature, colour, data in spectra:
                percent = 100 * data[f"residual_{part}"].sel(model=model["model"]).values
                label = f"{temperature:g} K"
                ax.plot(data.bin_energy.values, percent, color=colour, lw=0.7, label=label)
        row[0].set_ylabel(f"{part[:2].capitalize()} ln(fit/data)\n(%)")
    for top, bottom, model in zip(axes[0], axes[-1], models, strict=True):
        top.set_title(f"{model['model']}\n{model['misfit']:.1%}")
        _use_log_axis(bottom, "x", _ENERGY_LABEL)
    if len(models) > 1:
        _add_legend(figure, arrays)
    return figure


@use_journal_style()
def plot_scattering_rate(arrays: xr.Dataset) -> Figure:
    """Plot 1/τ and m*/m against ω, and below them against ω/T."""
    figure, ((rate, mass), (scaled_rate, scaled_mass)) = create_figure(2, 2, 2.3)
    for temperature, colour, data in _split_temperatures(arrays):
        k_B_T, label = BOLTZMANN * temperature, f"{temperature:g} K"
        # m*/m at one ω/T is subtracted, which removes the term in ln T of a marginal liquid.
        anchor = np.sqrt(arrays.energy.values[[0, -1]].prod() / BOLTZMANN**2)
        anchor /= np.sqrt(arrays.temperature.values[[0, -1]].prod())
        offset = _interpolate_mass(data, anchor * k_B_T)
        panels = (
            (rate, "rate", 1.0, 1.0, 0.0),
            (mass, "mass", 1.0, 1.0, 0.0),
            (scaled_rate, "rate", k_B_T, k_B_T, 0.0),
            (scaled_mass, "mass", k_B_T, 1.0, offset),
        )
        for ax, name, x_unit, y_unit, shift in panels:
            x = data.energy.values / x_unit
            curve, low, high = (
                data[name + end].values / y_unit - shift for end in ("", "_lo", "_hi")
            )
            if x_unit == 1:
                ax.fill_between(x, low, high, color=colour, label=f"{label}, 95%", **_BAND_STYLE)
            ax.plot(x, curve, color=colour, linewidth=0.7, label=f"{label}, model")
            points = data[f"measured_{name}"].values / y_unit - shift
            ax.plot(data.bin_energy.values / x_unit, points, c=colour, label=label, **_POINT_STYLE)
    rate.set(xlabel=_ENERGY_LABEL, ylabel=r"$\hbar/\tau$ (eV)")
    mass.set(xlabel=_ENERGY_LABEL, ylabel="$m^*/m$")
    for ax in (scaled_rate, scaled_mass):
        _use_log_axis(ax, "x", r"$\hbar\omega/k_BT$")
    _use_log_axis(scaled_rate, "y", r"$\hbar/\tau k_BT$")
    scaled_mass.set_ylabel(rf"$m^*/m$, less its value at {anchor:.3g} $k_BT$")
    _add_legend(figure, arrays)
    return figure


def _interpolate_mass(data: xr.Dataset, energy: float) -> float:
    """Return the model's m*/m at `energy`; NaN outside the window."""
    return float(np.interp(energy, data.energy.values, data.mass.values, np.nan, np.nan))


@use_journal_style()
def plot_resistivity(arrays: xr.Dataset, is_fitted: bool) -> Figure:
    figure, ax = create_figure()
    temperature, band = (
        arrays.rho_temperature.values,
        (arrays.resistivity_lo, arrays.resistivity_hi),
    )
    ax.fill_between(temperature, *band, color="tab:blue", alpha=0.25, lw=0, label="95% interval")
    label = "fitted" if is_fitted else "predicted from optics"
    ax.plot(temperature, arrays.resistivity.values, marker="o", color="tab:blue", label=label)
    if "measured_resistivity" in arrays:
        measured = arrays.measured_temperature.values, arrays.measured_resistivity.values
        ax.plot(*measured, color="black", label="measured")
    ax.set(xlabel="$T$ (K)", ylabel=r"$\rho$ (µΩ cm)", xlim=(0, None), ylim=(0, None))
    ax.legend()
    return figure


@use_journal_style()
def plot_blackening_factor(arrays: Arrays, summary: Summary) -> Figure:
    """Plot the learned F(u) beside Eq. 60 with T_H = T, which is 1 - u², and their ratio."""
    figure, (ax, ratio_ax) = create_figure(1, 2)
    u, analytic = arrays["z"], 1 - arrays["z"] ** 2
    draw_field(ax, arrays, summary, "f")
    (reference,) = ax.plot(u, analytic, "k--", linewidth=0.8, label="Eq. 60")
    ax.set(xlabel="$u$", ylabel="$F(u)$")
    curve, low, high = (arrays[f"f{end}"][:-1] / analytic[:-1] for end in ("", "_lo", "_hi"))
    band = ratio_ax.fill_between(u[:-1], low, high, alpha=0.25, linewidth=0, label="95% band")
    (learned,) = ratio_ax.plot(u[:-1], curve, label="learned")
    ratio_ax.axhline(1, color="black", linestyle="--", linewidth=0.8)
    ratio_ax.set(xlabel="$u$", ylabel="$F(u)/(1 - u^2)$", xlim=(0, 1))
    entries = {"learned": learned, "95% band": band, "Eq. 60 with $T_H = T$": reference}
    add_top_legend(figure, entries)
    return figure
