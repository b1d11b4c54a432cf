"""Figures of the evidence for a dependence on k. Models are drawn as the detector sees them."""

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import uniform_filter

from holofermi.report.arpes_figures import (
    ABS_MOMENTUM_LABEL,
    ENERGY_LABEL,
    K_DEPENDENT_COLOUR,
    K_INDEPENDENT_COLOUR,
    MOMENTUM_LABEL,
    draw_map,
    format_panel_title,
    get_model_styles,
    get_panel,
    select_main_panel,
    select_shown_cuts,
)
from holofermi.report.arpes_migration import Summary
from holofermi.report.arpes_numbers import MEV_PER_EV, is_custom
from holofermi.report.journal import add_top_legend, create_figure, format_tick, use_journal_style

MDC_ROW_FRACTION = 0.1  # of the occupied rows, which is averaged into one MDC
BLOCK_SIZE = 3  # bins along each axis, over which the residual maps are averaged
PATCH_SIZE = 0.02  # eV and 1/Å: the patch for which the constraint on Σ'' is shown
MAX_CONSTRAINED_ERROR = 0.1  # the relative error of Σ'' within which a patch counts as constrained
_RESIDUAL_LABEL = r"(data − model) / $\sigma$"


@use_journal_style()
def plot_mdcs(arrays: xr.Dataset, summary: Summary) -> Figure:
    """Draw three MDCs with the compared models, above the residuals of each."""
    index = select_main_panel(arrays)
    panel = get_panel(arrays, index)
    figure, (curves, residuals) = create_figure(2, 3, 1.8, sharex="col", height_ratios=(3, 2))
    legend = {}
    for rows, top, bottom in zip(
        _select_discriminating_rows(panel, summary), curves, residuals, strict=True
    ):
        measured = rows.intensity.notnull()
        k, data = abs(rows.k.mean("row")), rows.intensity.mean("row")
        error = np.sqrt((rows.sigma**2).where(measured).mean("row") / measured.sum("row"))
        (legend["data"],) = top.plot(k, data, "o", color="0.25", ms=1.8, label="_data")
        bottom.axhspan(-2, 2, color="0.9", linewidth=0)
        for name, label, line_style in get_model_styles(summary):
            model = rows.fitted.sel(model=name).where(measured).mean("row")
            (legend[label],) = top.plot(k, model, label=f"_{name}", **line_style)
            bottom.plot(k, (data - model) / error, lw=0.8, label=f"_{name}", **line_style)
        energy = f"{MEV_PER_EV * rows.energy.mean().item():.0f} meV".replace("-", "−")
        top.set_title(f"{energy}, {format_panel_title(arrays, index)}")
        bottom.set(xlabel=ABS_MOMENTUM_LABEL)
        top.set_ylabel("intensity", visible=top is curves[0])
        bottom.set_ylabel(_RESIDUAL_LABEL, visible=top is curves[0])
    limit_size = max(abs(limit) for ax in residuals for limit in ax.get_ylim())
    for ax in residuals:
        ax.set_ylim(-limit_size, limit_size)
    add_top_legend(figure, legend)
    return figure


def _select_discriminating_rows(panel: xr.Dataset, summary: Summary) -> list[xr.Dataset]:
    """Return from each third of the occupied rows those in which the compared models differ most.

    The choice does not depend on the data, so it does not select their noise.
    """
    styles = get_model_styles(summary)
    with_k, without_k = (panel.fitted.sel(model=styles[index].name) for index in (0, -1))
    contrast = ((with_k - without_k) / panel.sigma).fillna(0).values
    occupied = np.flatnonzero((panel.energy < 0) & panel.intensity.notnull().any("column"))
    size, selected = max(round(MDC_ROW_FRACTION * occupied.size), 1), []
    for third in np.array_split(occupied[::-1], 3):
        groups = sliding_window_view(third, size)
        best = np.argmax((contrast[groups].sum(axis=1) ** 2).sum(axis=1))
        selected.append(panel.isel(row=groups[best]))
    return selected


@use_journal_style()
def plot_exponent(arrays: xr.Dataset, summary: Summary) -> Figure | None:
    """Draw α(k) with a free slope beside Eq. 21, and the ranking of the models.

    A user's model has only its α(k), and no figure if that is level or absent.
    """
    if is_custom(summary):
        if not np.ptp(arrays.alpha_k.values) > 0:
            return None
        figure, exponent = create_figure()
        _draw_exponent(exponent, arrays)
        return figure
    figure, (exponent, ranking) = create_figure(1, 2)
    legend = _draw_exponent(exponent, arrays)
    (legend["a geometry (Eq. 21)"],) = exponent.plot(
        arrays.momentum, arrays.alpha_k_geometry, "--", color=K_DEPENDENT_COLOUR, label="_Eq. 21"
    )

    models = summary["models"] | summary["controls"]
    names = sorted(models, key=lambda name: -models[name]["delta_chi2"])
    bars = ranking.barh(
        names,
        [models[name]["delta_chi2"] for name in names],
        color=[
            K_DEPENDENT_COLOUR if models[name]["k_dependent"] else K_INDEPENDENT_COLOUR
            for name in names
        ],
        label="_models",
    )
    # A control may lead the best model. Its number stays on the right, clear of the names.
    for row, value in enumerate(bars.datavalues):
        text, position = format_tick(round(value)), (max(value, 0), row)
        ranking.annotate(text, position, (2, 0), textcoords="offset points", size=7, va="center")
    legend |= {
        "with $k$": Patch(color=K_DEPENDENT_COLOUR),
        "without $k$": Patch(color=K_INDEPENDENT_COLOUR),
    }
    add_top_legend(figure, legend, len(legend))
    ranking.set_xscale("symlog", linthresh=10)
    max_delta_chi2 = max(models[names[0]]["delta_chi2"], 30)
    ranking.set(xlabel=r"$\Delta\chi^2$", xlim=(None, 4 * max_delta_chi2))
    return figure


def _draw_exponent(ax: Axes, arrays: xr.Dataset) -> dict[str, Artist]:
    """Draw α(k) with its band, and return the legend's entries."""
    k, limits = arrays.momentum, (arrays.alpha_k_lo, arrays.alpha_k_hi)
    band = ax.fill_between(k, *limits, color="0.8", linewidth=0, label="_free slope, 95%")
    (line,) = ax.plot(k, arrays.alpha_k, color="black", label="_free slope")
    ax.set(xlabel=ABS_MOMENTUM_LABEL, ylabel=r"$\alpha(k)$")
    return {"free slope": line, "its 95% band": band}


@use_journal_style()
def plot_residuals(arrays: xr.Dataset, summary: Summary) -> Figure:
    """Draw for each cut the compared models' residuals, and where the data constrain Σ''."""
    cuts, names = select_shown_cuts(arrays), [style.name for style in get_model_styles(summary)]
    misfit_cut = None
    if region := summary["misfit_region"]:
        keys = [(cut["source"], cut["temperature"]) for cut in summary["datasets"]]
        misfit_cut = keys.index((region["source"], region["temperature"]))
        cuts = list(dict.fromkeys([*cuts, misfit_cut]))
        names = list(dict.fromkeys([*names, summary["described_by"]]))
    figure, axes = create_figure(
        len(cuts), len(names) + 1, 1.3 + 0.9 / len(cuts), sharex=True, sharey=True, squeeze=False
    )
    for cut, (*maps, constraint) in zip(cuts, axes, strict=True):
        for index in np.flatnonzero(arrays.panel_cut.values == cut):
            panel = get_panel(arrays, index)
            coordinates = panel.energy.values, panel.k.values
            for name, ax in zip(names, maps, strict=True):
                residual = ((panel.intensity - panel.fitted.sel(model=name)) / panel.sigma).values
                means = BLOCK_SIZE * uniform_filter(
                    np.nan_to_num(residual), BLOCK_SIZE, mode="constant"
                )
                means[np.isnan(residual)] = np.nan
                residual_image = draw_map(
                    ax, *coordinates, means, cmap="RdBu_r", vmin=-6, vmax=6, label="_residual"
                )
                ax.set_title(f"{name}, {arrays.temperature.values[cut]:g} K", size=7)
            error = _compute_local_error(panel)
            error_image = draw_map(
                constraint, *coordinates, error, cmap="viridis_r", norm=LogNorm(1e-3, 1)
            )
            error_image.set_label("_relative error")
            if error.min() < MAX_CONSTRAINED_ERROR < error.max():
                energy = np.broadcast_to(coordinates[0][:, None], error.shape)
                constraint.contour(
                    coordinates[1],
                    energy,
                    error,
                    [MAX_CONSTRAINED_ERROR],
                    colors="w",
                    linewidths=0.6,
                )
        if cut == misfit_cut:
            _draw_region(maps[names.index(summary["described_by"])], region)
        maps[0].set(ylabel=ENERGY_LABEL)
    axes[0, -1].set_title(r"where $\Sigma''$ is constrained", size=7)
    for ax in axes[-1]:
        ax.set(xlabel=MOMENTUM_LABEL)
    colorbar_options = {"aspect": 20 * len(cuts) ** 0.7, "extend": "both"}
    figure.colorbar(residual_image, ax=axes[:, :-1], label=_RESIDUAL_LABEL, **colorbar_options)
    figure.colorbar(error_image, ax=axes[:, -1], label="relative error", **colorbar_options)
    return figure


def _draw_region(ax: Axes, region: Summary) -> None:
    (left, right), (bottom, top) = region["k_range"], region["energy_range"]
    outline = Rectangle((left, bottom), right - left, top - bottom, fill=False, lw=1.2, zorder=3)
    ax.add_patch(outline).set_label("_misfit region")


def _compute_local_error(panel: xr.Dataset) -> np.ndarray:
    """Return the relative error of Σ'' that a patch around each bin would give alone."""
    steps = np.array([np.median(np.diff(panel.energy)), np.median(abs(np.diff(panel.k)))])
    cell = np.maximum(np.rint(PATCH_SIZE / steps).astype(int), 1)
    information = uniform_filter(np.nan_to_num(panel.sensitivity.values) ** 2, cell) * cell.prod()
    return 1 / np.sqrt(np.maximum(information, 1e-12))
