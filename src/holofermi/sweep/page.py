"""A study's report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from holofermi.report.intervals import format_with_interval
from holofermi.report.page import Banner, Block, Heading, Picture, Table
from holofermi.report.symbols import format_page_label
from holofermi.sweep import figures
from holofermi.sweep.results import Row, list_failures

# These limits keep the page readable; results.csv has every run.
_MAX_ROWS = 500
_MAX_CURVES = 100
_MAX_QUANTITIES = 5


def _format_estimate(row: Row, name: str) -> str | float | None:
    if (estimate := figures.get_estimate(row, name)) is None:
        return None
    return (
        estimate.value
        if estimate.low == estimate.high
        else format_with_interval(estimate.value, estimate[1:])
    )


def _describe_main_result(rows: Sequence[Row]) -> str:
    """Describe the verdicts, and the range of the first fitted quantity over the ok fits."""
    text, ok_rows = "", [row for row in rows if row["status"] == "ok"]
    if verdicts := [row["verdict"] for row in rows if row.get("verdict")]:
        text += f" The data support a geometry in {verdicts.count('supported')} of {len(verdicts)}."
    for name in figures.list_fitted_quantities(ok_rows)[:1]:
        values = [
            estimate.value for row in ok_rows if (estimate := figures.get_estimate(row, name))
        ]
        extremes = dict.fromkeys(f"{value:.4g}" for value in (min(values), max(values)))
        label = format_page_label(name, figures.has_laboratory_units(ok_rows))
        text += f" Those that passed give {label} = {' to '.join(extremes)}."
    return text


def _build_banner(rows: Sequence[Row]) -> Banner:
    counts = Counter(row["status"] for row in rows)
    text = f"{counts['ok']} of {len(rows)} fits passed every check."
    if counts["strained"]:
        text += f" {counts['strained']} are strained; each one's summary says why."
    text += _describe_main_result(rows)
    if counts["failed"]:
        return Banner(f"{text} {counts['failed']} failed:", "bad", list_failures(rows))
    return Banner(text, "doubtful" if counts["strained"] else "good")


def build_blocks(
    output_directory: Path, rows: Sequence[Row], study_columns: Sequence[str]
) -> Iterator[Block]:
    yield _build_banner(rows)
    fitted_rows = [row for row in rows if row["status"] != "failed"]
    axes = figures.find_swept_axes(fitted_rows, study_columns) if fitted_rows else []
    for number, axis in enumerate(axes, 1):
        if figure := figures.plot_against_axis(fitted_rows, axis, axes):
            yield Heading(f"Against {format_page_label(axis)}")
            yield Picture(
                f"sweep{number}",
                figure,
                "Bars are 95% intervals, and an open marker is a strained fit. Failed runs, and "
                "quantities that a run's data do not determine, are left out.",
            )
    files = ((row, output_directory / row["run"] / "fields.csv") for row in fitted_rows)
    field_files = [(row, file) for row, file in files if file.is_file()]
    if field_files:
        tables = [
            (r, np.genfromtxt(f, delimiter=",", names=True)) for r, f in field_files[:_MAX_CURVES]
        ]
        yield Heading("The geometries")
        yield Picture(
            "fields",
            figures.plot_geometries(tables, axes),
            f"The fields of {len(tables)} runs, each in its own frame; dashed if strained. In "
            "AdS2, a dotted curve is the nearest black hole of Eq. 60. The bands are in the runs' "
            "own reports.",
        )
    yield Heading("The runs")
    text_columns = [*axes, "status", *["verdict"] * any("verdict" in row for row in rows)]
    numeric_columns = figures.list_fitted_quantities(rows)[:_MAX_QUANTITIES]
    cells = [
        [
            row["run"],
            *map(row.get, text_columns),
            *(_format_estimate(row, name) for name in numeric_columns),
        ]
        for row in rows[:_MAX_ROWS]
    ]
    laboratory = figures.has_laboratory_units(fitted_rows)
    yield Table(
        [
            "directory",
            *(format_page_label(name, laboratory) for name in (*text_columns, *numeric_columns)),
        ],
        cells,
    )
    yield f"Intervals are 95%. results.csv has every result of all {len(rows)} runs."
