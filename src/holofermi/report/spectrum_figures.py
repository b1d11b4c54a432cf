"""Figures of a fit's data, model and residuals."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from holofermi.report.datasets import (
    Arrays,
    Summary,
    format_conditions,
    format_dataset_title,
    get_datasets,
)
from holofermi.report.journal import create_figure, format_tick, use_journal_style
from holofermi.report.maps import choose_colour_scale
from holofermi.report.symbols import escape_mathtext, format_axis_label

MAP_KINDS = ("data", "model", "residual")
_SPECTRUM_KEYS = ("spectral", "linewidth")
_FIT_COLUMNS = ("sigma", "model", "residual", "outlier", "dataset")
# Points that fill more than this fraction of their grid are drawn as a heat map with gaps, and
# sparser ones as a scatter plot.
_MIN_GRID_FILL = 0.5
# The colour range of the residuals extends to this percentile of their absolute values.
_COLOUR_PERCENTILE = 99.5
_MAX_COLUMN_COUNT = 3
_MAX_TITLE_LENGTH = 22  # characters that fit above a panel


def select_points(arrays: Arrays, summary: Summary, dataset: int) -> Arrays:
    """One dataset's coordinates, values, model and residuals, under their plain names.

    The arrays of the first kind of data have no prefix, and those of another kind have its name.
    """
    first_kind, kind = (get_datasets(summary)[index].get("kind") for index in (0, dataset))
    names: tuple[str, ...]
    if kind == first_kind:
        names = ("omega", "energy", "k", *_SPECTRUM_KEYS, *_FIT_COLUMNS)
        points = {name: arrays[name] for name in names if name in arrays}
    else:
        names = tuple(name for name in arrays if name == kind or name.startswith(f"{kind}_"))
        points = {name.removeprefix(f"{kind}_"): arrays[name] for name in names}
    mask = points["dataset"] == dataset if "dataset" in points else slice(None)
    size = np.shape(points["residual"])
    points = {name: values[mask] for name, values in points.items() if values.shape == size}
    return {name: values for name, values in points.items() if not np.isnan(values).all()}


def is_spectrum(points: Arrays) -> bool:
    return "k" in points and any(name in points for name in _SPECTRUM_KEYS)


def _get_residual_label(points: Arrays) -> str:
    return "(data − model)/error" if "sigma" in points else "data/model − 1"


def _draw_residuals(ax: Axes, points: Arrays) -> None:
    """Draw the residuals of a non-spectral dataset against its first coordinate."""
    name = next(iter(points))
    x = np.arange(len(points[name])) if name in _FIT_COLUMNS else points[name]
    ax.plot(x, points["residual"], ".", label="_residual")
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.set_xlabel("point" if name in _FIT_COLUMNS else format_axis_label(name))
    ax.set_title(_get_residual_label(points))
    ax.yaxis.set_major_formatter(format_tick)


def draw_map(ax: Axes, points: Arrays, kind: str, colour_bar: bool = True) -> None:
    """Draw one of `MAP_KINDS` against k and frequency. Data and model share a colour scale."""
    laboratory = "energy" in points
    axis, quantity = ("energy", "linewidth") if laboratory else ("omega", "spectral")
    frequency, k, outlier = points[axis], points["k"], points["outlier"] > 0
    values = points[quantity if kind == "data" else kind]
    style: dict[str, Any] = {"rasterized": True, "label": f"_{kind}"}
    if kind == "residual":
        half_range = (
            float(np.percentile(abs(values[~outlier]), _COLOUR_PERCENTILE))
            if not outlier.all()
            else 0
        )
        style |= {"norm": CenteredNorm(halfrange=half_range or 1.0), "cmap": "RdBu_r"}
        title = _get_residual_label(points)
    else:
        style |= {"norm": choose_colour_scale(points["model"])[0], "cmap": "magma"}
        style["norm"].autoscale_None(points["model"])
        title = f"{format_axis_label(quantity, laboratory)}, {kind}"
    (ks, column), (rows, row) = (np.unique(x, return_inverse=True) for x in (k, frequency))
    if min(len(ks), len(rows)) > 1 and len(k) > _MIN_GRID_FILL * len(ks) * len(rows):
        grid = np.full((len(rows), len(ks)), np.nan)
        grid[row, column] = values
        image: Any = ax.pcolormesh(ks, rows, grid, **style)
    else:
        area = np.clip(8e3 / len(k), 0.5, 20)  # of a dot, so that together they cover the panel
        image = ax.scatter(k, frequency, area, values, linewidths=0, **style)
    if kind == "residual":
        ax.plot(k[outlier], frequency[outlier], "kx", label="_left out")
    if colour_bar:
        ticks = FuncFormatter(format_tick) if kind == "residual" else None
        ax.figure.colorbar(image, ax=ax, pad=0.03, format=ticks)
    ax.set(
        xlabel=format_axis_label("k", laboratory),
        ylabel=format_axis_label(axis, laboratory),
        title=title,
    )


@use_journal_style()
def plot_data_and_model(points: Arrays) -> Figure:
    figure, axes = create_figure(1, len(MAP_KINDS), sharey=True)
    for ax, kind in zip(axes, MAP_KINDS, strict=True):
        draw_map(ax, points, kind, colour_bar=kind != "data")
        ax.label_outer()
    # Add space, so that a colour bar's tick labels are not mistaken for the next panel's.
    figure.set_layout_engine("constrained", wspace=0.08)
    return figure


@use_journal_style()
def plot_residuals(arrays: Arrays, summary: Summary, datasets: list[int]) -> Figure:
    """A map of residuals for each of these datasets."""
    columns = 2 if len(datasets) == 4 else min(len(datasets), _MAX_COLUMN_COUNT)
    figure, axes = create_figure(math.ceil(len(datasets) / columns), columns, 2.1, squeeze=False)
    for ax, dataset in zip(axes.flat, datasets, strict=False):
        if is_spectrum(points := select_points(arrays, summary, dataset)):
            draw_map(ax, points, "residual")
        else:
            _draw_residuals(ax, points)
        title = format_conditions(summary, dataset) or format_dataset_title(summary, dataset)
        status = get_datasets(summary)[dataset]["status"]
        ax.set_title(f"{escape_mathtext(title[-_MAX_TITLE_LENGTH:])}: {status}\n{ax.get_title()}")
    for ax in axes.flat[len(datasets) :]:
        ax.remove()
    return figure
