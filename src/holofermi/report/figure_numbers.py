"""Export of a figure's plotted data, extracted from its artists, as one CSV table.

Each row is a point, with the columns that docs/figures.md lists. A series is named by its
Matplotlib label; a label that starts with an underscore names a series without entering the legend.
A line or a strip that spans a panel is exported only if it has a label.
"""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.category import StrCategoryLocator
from matplotlib.collections import (
    FillBetweenPolyCollection,
    LineCollection,
    PathCollection,
    QuadMesh,
)
from matplotlib.container import BarContainer, ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import Transform

from holofermi.io.output import escape_formula

_NUMERIC_COLUMNS = ("x", "y", "low", "high", "value", "x_low", "x_high")
Columns = dict[str, Any]  # a subset of _NUMERIC_COLUMNS, as arrays of equal size


def get_panels(figure: Figure) -> list[Axes]:
    return [ax for ax in figure.axes if ax.get_label() != "<colorbar>" and ax.get_visible()]


def write_numbers(figure: Figure, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        table = csv.writer(stream)
        table.writerow(
            ("panel", "title", "series", "x_label", "y_label", *_NUMERIC_COLUMNS, "category")
        )
        for number, ax in enumerate(get_panels(figure), 1):
            title = ax.get_title() or ax.get_title("left")
            x_categories, y_categories = _get_categories(ax.xaxis), _get_categories(ax.yaxis)
            for series, columns in _iter_series(ax):
                names = (title, series, get_shared_label(ax, "x"), get_shared_label(ax, "y"))
                labels = list(map(_format_cell, names))
                blank = np.full(np.size(next(iter(columns.values()))), np.nan)
                values = [
                    np.ma.filled(np.ma.ravel(columns.get(n, blank)) * 1.0, np.nan)
                    for n in _NUMERIC_COLUMNS
                ]
                for point in np.column_stack(values).tolist():
                    category = x_categories.get(point[0]) or y_categories.get(point[1])
                    table.writerow(
                        (number, *labels, *("" if x != x else x for x in point), category)
                    )


def _format_cell(label: str) -> str:
    """Return `label` without its mathtext delimiters; an escaped dollar sign stays."""
    return escape_formula(re.sub(r"\\(\$)|\$", r"\1", label).replace("\n", ", "))


def _get_categories(axis: Axis) -> dict[float, str]:
    """Return the tick labels of a categorical axis by position; empty for a numeric axis."""
    if not isinstance(axis.get_major_locator(), FixedLocator | StrCategoryLocator):
        return {}
    positions = list(axis.get_majorticklocs())
    return dict(
        zip(
            positions,
            map(_format_cell, axis.get_major_formatter().format_ticks(positions)),
            strict=True,
        )
    )


def get_shared_label(ax: Axes, axis: str) -> str:
    """Return the label of `axis`, which on a shared axis only the outer panel carries."""
    siblings = getattr(ax, f"get_shared_{axis}_axes")().get_siblings(ax)
    labels = (getattr(other, f"get_{axis}label")() for other in (ax, *siblings))
    return next(filter(None, labels), "")


def _iter_series(ax: Axes) -> Iterator[tuple[str, Columns]]:
    grouped = {id(part) for group in ax.containers for part in group.get_children()}
    artists: tuple[Any, ...] = (*ax.containers, *ax.lines, *ax.collections, *ax.images)
    artists += tuple(patch for patch in ax.patches if _get_series_name(patch))
    extracted = ((item, _extract_columns(ax, item)) for item in artists if id(item) not in grouped)
    for number, (item, columns) in enumerate(((i, c) for i, c in extracted if c), 1):
        yield _get_series_name(item) or str(number), columns


def _get_series_name(item: Any) -> str:
    """Return the artist's label, or else that of its colour bar."""
    label = str(item.get_label() or "")
    if not re.fullmatch(r"(_(child|container)\d+|_nolegend_)?", label):
        return label.lstrip("_")
    bar = getattr(item, "colorbar", None)
    return bar.long_axis.get_label_text() if bar else ""


def _extract_columns(ax: Axes, item: Artist | tuple) -> Columns:
    """Return the artist's data; empty for an unlabelled guide, such as a line at zero."""
    match item:
        case Line2D() if item.get_transform() == ax.transData:
            return dict(zip("xy", np.transpose(item.get_xydata()), strict=True))
        case Line2D() if _get_series_name(item):
            x, y = np.transpose(item.get_xydata())[:, :1]
            return _select_data_columns(ax, item.get_transform(), {"x": x}, {"y": y})
        case Rectangle():
            (left, bottom), (right, top) = item.get_bbox().get_points()
            x_columns, y_columns = {"x_low": left, "x_high": right}, {"low": bottom, "high": top}
            return _select_data_columns(ax, item.get_data_transform(), x_columns, y_columns)
        case ErrorbarContainer():
            return _extract_error_bars(ax, item)
        case BarContainer():
            if item.orientation == "horizontal":
                return {"x": item.datavalues, "y": [bar.get_center()[1] for bar in item]}
            return {"x": [bar.get_center()[0] for bar in item], "y": item.datavalues}
        case FillBetweenPolyCollection() if item.get_paths():
            # The outline of a band visits each x on its lower edge, and again on its upper one.
            x, y = np.concatenate([path.vertices for path in item.get_paths()]).T
            positions, index = np.unique(x, return_inverse=True)
            low, high = np.full(positions.size, np.inf), np.full(positions.size, -np.inf)
            np.minimum.at(low, index, y)
            np.maximum.at(high, index, y)
            return {"x": positions, "low": low, "high": high}
        case QuadMesh():
            values: Any = item.get_array()
            points = np.asarray(item.get_coordinates())
            if points.shape[:2] != np.shape(values):
                points = (points[1:, 1:] + points[:-1, :-1]) / 2
            return {"x": points[..., 0], "y": points[..., 1], "value": values}
        case PathCollection():
            colours = {} if item.get_array() is None else {"value": item.get_array()}
            return dict(zip("xy", np.transpose(item.get_offsets()), strict=True)) | colours
        case AxesImage():
            left, right, bottom, top = item.get_extent()
            first, last = (bottom, top) if item.origin == "lower" else (top, bottom)
            rows, columns = item.get_size()
            x, y = np.meshgrid(
                _compute_pixel_centres(left, right, columns),
                _compute_pixel_centres(first, last, rows),
            )
            return {"x": x, "y": y, "value": item.get_array()}
    return {}


def _select_data_columns(
    ax: Axes, transform: Transform, x_columns: Columns, y_columns: Columns
) -> Columns:
    """Drop the columns of the direction in which a line or a strip spans the whole panel."""
    if transform == ax.transData:
        return x_columns | y_columns
    if transform == ax.get_xaxis_transform():
        return x_columns
    return y_columns if transform == ax.get_yaxis_transform() else {}


def _compute_pixel_centres(start: float, stop: float, pixels: int) -> np.ndarray:
    return start + (stop - start) * (np.arange(pixels) + 0.5) / pixels


def _extract_error_bars(ax: Axes, item: ErrorbarContainer) -> Columns:
    line, _, bars = item.lines
    columns = _extract_columns(ax, line) if line else {}
    if item.has_yerr:
        (x, low), (_, high) = _get_segment_endpoints(bars[-1])
        columns = {"x": x, "low": low, "high": high} | columns
    if item.has_xerr:
        (left, y), (right, _) = _get_segment_endpoints(bars[0])
        columns = {"y": y, "x_low": left, "x_high": right} | columns
    return columns


def _get_segment_endpoints(bars: LineCollection) -> np.ndarray:
    """Return an array of shape (end, coordinate, bar). A bar with a NaN error gives NaN."""
    ends = [bar if len(bar) == 2 else np.full((2, 2), np.nan) for bar in bars.get_segments()]
    return np.reshape(ends, (-1, 2, 2)).transpose(1, 2, 0)
