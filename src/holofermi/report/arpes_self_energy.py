"""The figure of the self-energy that was fitted to ARPES cuts."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from holofermi.report.arpes_figures import (
    ABS_MOMENTUM_LABEL,
    ENERGY_LABEL,
    assign_temperature_colours,
    select_shown_cuts,
)
from holofermi.report.arpes_migration import Summary
from holofermi.report.arpes_numbers import MEV_PER_EV
from holofermi.report.journal import add_top_legend, create_figure, use_journal_style

_MAX_POINT_ERROR = 0.15  # of the largest |Σ| of a curve: a point with a larger error is not drawn


@use_journal_style()
def plot_self_energy(arrays: xr.Dataset, summary: Summary) -> Figure:
    """Draw for each band the dispersion, Σ', Σ'' and any α²F, with their 95% bands."""
    band_count, colours = arrays.sizes["band"], assign_temperature_colours(arrays)
    has_phonons = bool((arrays.a2F_hi > 0).any())
    figure, axes = create_figure(band_count, 3 + has_phonons, 2.3, squeeze=False)
    legend: dict[str, Artist] = {}
    for index, (peaks, real, imag, *phonon_axes) in enumerate(axes):
        band, side = arrays.isel(band=index), summary["bands"][index]["side"]
        for cut in select_shown_cuts(arrays)[::-1]:  # the sharpest on top
            cut_arrays, colour = band.isel(cut=cut), colours[cut]
            name = f"{cut_arrays.temperature.item():g} K"
            for panel_index in np.flatnonzero(
                (arrays.panel_cut == cut) & (arrays.panel_side == side)
            ):
                panel = arrays.isel(panel=panel_index)
                dots = {"ls": "", "marker": ".", "ms": 1.5, "color": "0.6", "zorder": 1}
                peaks.plot(abs(panel.mdc_k_peak), panel.mdc_energy, label=f"_MDCs, {name}", **dots)
                legend["MDC peaks"] = Line2D([], [], **dots | {"ms": 4})  # type: ignore[arg-type]
                if panel.panel_band == index:
                    for part, ax in (("real", real), ("imag", imag)):
                        legend |= _draw_points(ax, panel, cut_arrays[part], colour, name)
            (legend[name],) = peaks.plot(
                abs(cut_arrays.k_peak), cut_arrays.omega, color=colour, label=f"_{name}"
            )
            _draw_with_band(real, cut_arrays, "omega", "real", MEV_PER_EV, colour, name)
            _draw_with_band(imag, cut_arrays, "omega", "imag", MEV_PER_EV, colour, name)
        coldest = band.isel(cut=select_shown_cuts(arrays)[0])
        (legend["bare band"],) = peaks.plot(
            abs(coldest.k_bare), coldest.omega, "k--", lw=0.8, label="_bare band"
        )
        for part, style in (("phonon", ":"), ("electronic", "-.")) if has_phonons else ():
            (legend[f"{part} part"],) = imag.plot(
                coldest.omega,
                MEV_PER_EV * coldest[f"imag_{part}"],
                style,
                c="0.3",
                lw=0.8,
                label=f"_{part}",
            )
        for ax in phonon_axes:
            _draw_with_band(ax, band, "phonon_energy", "a2F", 1, "black", "a2F", x_unit=MEV_PER_EV)
            ax.set(xlabel=r"$\hbar\Omega$ (meV)", ylabel=r"$\alpha^2F$", ylim=(0, None))
        peaks.locator_params(axis="y", nbins=4)  # or the layout changes the tick labels' width
        peaks.set(xlabel=ABS_MOMENTUM_LABEL, ylabel=ENERGY_LABEL)
        real.set(xlabel=ENERGY_LABEL, ylabel=r"$\Sigma'$ (meV)")
        imag.set(xlabel=ENERGY_LABEL, ylabel=r"$\Sigma''$ (meV)", ylim=(0, None))
        if band_count > 1:
            peaks.set_title(f"band {index}, $k {'>' if side > 0 else '<'} 0$")
    add_top_legend(figure, legend, len(legend) if len(legend) < 8 else 5)
    return figure


def _draw_points(
    ax: Axes, panel: xr.Dataset, curve: xr.DataArray, colour: Any, name: str
) -> dict[str, Artist]:
    """Draw the `panel`'s data points of the part of Σ that `curve` is; return a legend entry."""
    values, errors = (panel[f"point_{curve.name}{suffix}"].values for suffix in ("", "_err"))
    is_shown = errors < _MAX_POINT_ERROR * abs(curve).max().item()
    if not is_shown.any():
        return {}
    style: dict[str, Any] = {"marker": "o", "ls": "", "ms": 2.0, "mfc": "white", "mew": 0.4}
    ax.errorbar(
        panel.energy.values[is_shown],
        MEV_PER_EV * values[is_shown],
        MEV_PER_EV * errors[is_shown],
        color=colour,
        elinewidth=0.4,
        zorder=3,
        label=f"_data, {name}",
        **style,
    )
    return {r"$\Sigma$ of each row": Line2D([], [], color="0.2", **style)}


def _draw_with_band(
    ax: Axes,
    data: xr.Dataset,
    x: str,
    y: str,
    unit: float,
    colour: object,
    name: str,
    x_unit: float = 1,
) -> None:
    abscissa, value, low, high = (
        x_unit * data[x],
        *(unit * data[y + suffix] for suffix in ("", "_lo", "_hi")),
    )
    ax.fill_between(
        abscissa, low, high, color=colour, alpha=0.2, linewidth=0, label=f"_{name}, 95%"
    )
    ax.plot(abscissa, value, color=colour, label=f"_{name}")
