"""A study's results as one table."""

import csv
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from holofermi.io.output import escape_formula
from holofermi.io.version import VERSION_METADATA
from holofermi.sweep.store import read_result
from holofermi.sweep.study import Run

Row = dict[str, Any]

# A longer list or table stays in its run's summary.json.
_MAX_CELL_LENGTH = 1000
_MAX_LISTED_FAILURES = 20


def _format_cell(value: Any) -> Any:
    if not isinstance(value, list | dict):
        return value
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        return " ".join(value)
    text = json.dumps(value, default=str)
    return text if len(text) <= _MAX_CELL_LENGTH else "see summary.json"


def _read_result_row(output_directory: Path, run: Run) -> Row:
    """Read a run's summary as a row, with each 95% interval as `<name>_lo` and `<name>_hi`."""
    record, summary = read_result(output_directory, run)
    row = {"status": "failed", "error": record.get("error"), **VERSION_METADATA}
    intervals = summary.pop("intervals", {})
    for name, value in summary.items():
        row[name] = _format_cell(value)
        if isinstance(intervals.get(name), list):
            row[f"{name}_lo"], row[f"{name}_hi"] = intervals[name]
    return row


def collect_rows(output_directory: Path, runs: Sequence[Run]) -> tuple[list[Row], list[str]]:
    """Return a row for each run, and the columns that the study sets: labels, options, input."""
    rows = [
        {"run": run.name, "input": run.input} | _read_result_row(output_directory, run)
        for run in runs
    ]
    # Prefix an option such as dipole = "fit", or a label such as alpha, that would overwrite a
    # result.
    fitted = {name.removesuffix("_lo") for row in rows for name in row if name.endswith("_lo")}
    dashed = {name: name.replace("_", "-") for run in runs for name in run.options}
    option = {name: f"option_{x}" if x in fitted else x for name, x in dashed.items()}
    used_names = {*option.values(), *(name for row in rows for name in row)}
    label = {x: f"label_{x}" if x in used_names else x for run in runs for x in run.labels}
    for run, row in zip(runs, rows, strict=True):
        row |= {option[name]: _format_cell(value) for name, value in run.options.items()}
        row |= {label[name]: value for name, value in run.labels.items()}
    option_columns = sorted([*option.values(), "input"], key=lambda name: name == "seed")
    return rows, [*label.values(), *option_columns]


def write_table(rows: Sequence[Row], leading_columns: Sequence[str], path: Path) -> None:
    def as_text(value: Any) -> Any:
        return escape_formula(value) if isinstance(value, str) else value

    names = list(dict.fromkeys([*leading_columns, *(name for row in rows for name in row)]))
    with path.open("w", newline="", encoding="utf-8") as file:
        lines: list[Any] = [names, *([row.get(name) for name in names] for row in rows)]
        csv.writer(file, lineterminator="\n").writerows(map(as_text, line) for line in lines)


def summarise_statuses(rows: Sequence[Row]) -> str:
    counts = Counter(row["status"] for row in rows)
    parts = ", ".join(f"{counts[key]} {key}" for key in ("ok", "strained", "failed") if counts[key])
    return f"{len(rows)} run{'s' * (len(rows) != 1)}: {parts}"


def list_failures(rows: Sequence[Row]) -> list[str]:
    lines = [f"{row['run']}: {row['error']}" for row in rows if row["status"] == "failed"]
    if len(lines) > _MAX_LISTED_FAILURES:
        return [*lines[:_MAX_LISTED_FAILURES], f"and {len(lines) - _MAX_LISTED_FAILURES} more"]
    return lines
