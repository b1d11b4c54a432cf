"""Plot a study's fitted quantities against its swept parameters."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from holofermi.report.field_figures import fit_analytic_black_hole, is_constant_h_frame
from holofermi.report.journal import create_figure, use_journal_style
from holofermi.report.symbols import escape_mathtext, format_axis_label, format_symbol, get_unit
from holofermi.sweep.results import Row

# A summary's errors are one standard deviation, and its intervals 95%.
_SIGMAS_PER_95_PERCENT = 1.96
_WITHOUT_INTERVAL = ("loss", "chi2")
# The columns of panels, and the total, that fit on a journal's page.
_MAX_COLUMNS = 3
_MAX_PANELS = 12
_MAX_LEGEND_ENTRIES = 10
_MAX_TICKS = 12
_MAX_LABEL_LENGTH = 30  # characters
# The heights of a row of panels and of a line of the legend, in inches.
_ROW_HEIGHT, _LINE_HEIGHT = 1.9, 0.16
# The heights of a row without tick labels, and of one character of a vertical label, in inches.
_UNLABELLED_ROW_HEIGHT, _CHARACTER_WIDTH = 1.5, 0.06
# Runs that differ only in these are replicates, and share a colour.
_REPLICATE_COLUMNS = ("input", "seed")


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def _is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def get_estimate(row: Row, name: str) -> Estimate | None:
    """Return a fitted quantity with its 95% interval; None if this run did not determine it."""
    if row["status"] == "failed" or not _is_number(value := row.get(name)):
        return None
    if _is_number(error := row.get(f"{name}_err")):
        return Estimate(
            value, value - _SIGMAS_PER_95_PERCENT * error, value + _SIGMAS_PER_95_PERCENT * error
        )
    if _is_number(low := row.get(f"{name}_lo")) and _is_number(high := row.get(f"{name}_hi")):
        return Estimate(value, low, high)
    return Estimate(value, value, value) if name in _WITHOUT_INTERVAL else None


def list_fitted_quantities(rows: Sequence[Row]) -> list[str]:
    """List the quantities that some run determined: exponents first, and misfits last."""
    names = dict.fromkeys(name for row in rows for name in row if get_estimate(row, name))
    ranked = sorted(names, key=lambda name: not name.startswith(("alpha", "nu_")))
    return sorted(ranked[:_MAX_PANELS], key=lambda name: name in _WITHOUT_INTERVAL)


def _is_determined_by(rows: Sequence[Row], names: Sequence[str], other: str) -> bool:
    """Return whether rows that agree in the columns `names` always agree in `other`."""

    def count_distinct(columns: Sequence[str]) -> int:
        return len({tuple(row.get(name) for name in columns) for row in rows})

    return count_distinct([*names, other]) == count_distinct(names)


def find_swept_axes(rows: Sequence[Row], study_columns: Sequence[str]) -> list[str]:
    """Return the columns that vary, except those that map one-to-one to an earlier column.

    For example, k_F is dropped if it changes only with the doping.
    """
    axes: list[str] = []
    for name in study_columns:
        equivalences = (
            _is_determined_by(rows, [a], name) and _is_determined_by(rows, [name], a) for a in axes
        )
        if not _is_determined_by(rows, [], name) and not any(equivalences):
            axes.append(name)
    if "input" in axes and _is_determined_by(rows, [a for a in axes if a != "input"], "input"):
        axes.remove("input")
    return axes


def has_laboratory_units(rows: Sequence[Row]) -> bool:
    return all("verdict" in row or row.get("qA_unit") == "eV" for row in rows)


def _format_value(value: Any) -> str:
    text = f"{value:g}" if _is_number(value) else str(value)
    return escape_mathtext(
        text if len(text) <= _MAX_LABEL_LENGTH else f"…{text[1 - _MAX_LABEL_LENGTH :]}"
    )


def _format_title(row: Row, names: Sequence[str]) -> str:
    laboratory = has_laboratory_units([row])
    parts = (
        f"{format_symbol(n)} = {_format_value(row[n])} {get_unit(n, laboratory)}"
        for n in names
        if n in row
    )
    return ", ".join(part.strip() for part in parts)


def _choose_colours(count: int) -> Any:
    if count <= _MAX_LEGEND_ENTRIES:
        return colormaps["tab10"](range(count))
    return colormaps["viridis"](np.linspace(0, 1, count))


def _add_legend(figure: Figure, titles: Sequence[str], colours: Any) -> None:
    if 1 < len(titles) <= _MAX_LEGEND_ENTRIES:
        lines = [figure.axes[0].plot([], [], color=colour)[0] for colour in colours]
        columns = min(len(figure.axes), 2)
        figure.legend(lines, titles, loc="outside lower center", ncols=columns)
        figure.set_figheight(
            figure.get_figheight() + _LINE_HEIGHT * math.ceil(len(titles) / columns)
        )


def _draw_series(
    ax: Axes, points: list[tuple[Any, Estimate, bool]], label: str, colour: Any, join: bool
) -> None:
    """Draw `points`, which hold each run's x value, its estimate, and whether it is ok."""
    x, estimates, ok = map(np.array, zip(*sorted(points, key=lambda point: point[0]), strict=True))
    value, low, high = estimates.T
    line = "-" if join and len(set(x)) == len(x) else ""
    bars = np.maximum([value - low, high - value], 0)
    ax.errorbar(x, value, bars, fmt=f"o{line}", color=colour, linewidth=0.8, label=label)
    ax.plot(x[~ok], value[~ok], "o", color=colour, mfc="white", zorder=3, label="strained")


@use_journal_style()
def plot_against_axis(rows: Sequence[Row], axis: str, axes: Sequence[str]) -> Figure | None:
    """Plot a panel for each fitted quantity, with a colour for each setting of the other axes."""
    rows = [row for row in rows if axis in row]
    if not (names := list_fitted_quantities(rows)):
        return None
    series_axes: list[str] = []
    for name in axes:
        if name not in _REPLICATE_COLUMNS and not _is_determined_by(
            rows, [axis, *series_axes], name
        ):
            series_axes.append(name)
    series: dict[str, list[Row]] = {}
    for row in rows:
        series.setdefault(_format_title(row, series_axes), []).append(row)
    numeric = all(_is_number(row[axis]) for row in rows)
    tick_positions = {value: i for i, value in enumerate(dict.fromkeys(row[axis] for row in rows))}
    has_category_ticks = not numeric and len(tick_positions) <= _MAX_TICKS
    width, colours = min(len(names), _MAX_COLUMNS), _choose_colours(len(series))
    height = math.ceil(len(names) / width)
    figure, panels = create_figure(height, width, _ROW_HEIGHT, squeeze=False)
    laboratory = has_laboratory_units(rows)
    for ax in panels.flat[len(names) :]:
        ax.remove()
    for index, (ax, name) in enumerate(zip(panels.flat, names, strict=False)):
        ax.set(
            xlabel=format_axis_label(axis, laboratory), ylabel=format_axis_label(name, laboratory)
        )
        ax.ticklabel_format(useOffset=False)
        for (title, members), colour in zip(series.items(), colours, strict=True):
            points = [
                (
                    row[axis] if numeric else tick_positions[row[axis]],
                    estimate,
                    row["status"] == "ok",
                )
                for row in members
                if (estimate := get_estimate(row, name))
            ]
            if points:
                _draw_series(ax, points, title, colour, numeric and axis not in _REPLICATE_COLUMNS)
        if name == "loss":
            ax.set_yscale("log", nonpositive="mask")
        if has_category_ticks:
            ax.set_xticks(
                range(len(tick_positions)), map(_format_value, tick_positions), rotation=90
            )
            ax.set_xlim(-0.5, len(tick_positions) - 0.5)
            # Names are long, so only the lowest panel of each column shows them.
            is_bottom_panel = index + width >= len(names)
            ax.tick_params(labelbottom=is_bottom_panel)
            ax.xaxis.label.set_visible(is_bottom_panel)
        elif all(isinstance(value, int) for value in tick_positions):
            ax.locator_params("x", integer=True)
    if has_category_ticks:
        longest = max(len(_format_value(value)) for value in tick_positions)
        figure.set_figheight(
            height * _UNLABELLED_ROW_HEIGHT + _LINE_HEIGHT * 3 + _CHARACTER_WIDTH * longest
        )
    _add_legend(figure, list(series), colours)
    return figure


@use_journal_style()
def plot_geometries(fields: Sequence[tuple[Row, Any]], axes: Sequence[str]) -> Figure:
    """Overlay the runs' fields, from the tables of their `fields.csv`."""
    series_axes = [name for name in axes if name not in _REPLICATE_COLUMNS] or axes
    titles = list(dict.fromkeys(_format_title(row, series_axes) for row, _ in fields))
    colours = _choose_colours(len(titles))
    figure, panels = create_figure(1, 3)
    laboratory = has_laboratory_units([row for row, _ in fields])
    for ax, name in zip(panels, ("f", "h", "qA"), strict=True):
        for row, table in fields:
            colour = colours[titles.index(_format_title(row, series_axes))]
            line = "-" if row["status"] == "ok" else "--"
            label = f"{_format_title(row, series_axes)} ({row['run']})".strip()
            ax.plot(table["z"], table[name], line, color=colour, label=label)
            boundary = {"geometry": "ads2"} if "verdict" in row else row
            if name == "f" and is_constant_h_frame(table, boundary):
                nearest = fit_analytic_black_hole(table).fields["f"]
                ax.plot(table["z"], nearest, ":", color=colour, lw=0.8, label=f"Eq. 60, {label}")
        ax.set(xlabel="$z$", ylabel=format_axis_label(name, laboratory), xlim=(0, 1))
        ax.ticklabel_format(useOffset=False)
    _add_legend(figure, titles, colours)
    return figure
