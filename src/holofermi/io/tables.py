"""Read tables from text files and workbooks. Every table of the package is read here.

A table has named columns, or it is a matrix with its axes in the margins. Title rows, comments and
empty rows are skipped.
"""

import dataclasses
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holofermi.errors import InputError
from holofermi.io.arrays import NETCDF_SUFFIXES, open_netcdf_groups
from holofermi.io.cells import (
    Floats,
    detect_row_separator,
    detect_separator,
    find_data_rows,
    is_data_line,
    parse_number,
    parse_numbers,
    split_cells,
    split_row,
)
from holofermi.io.headings import Columns, Label, build_error_bar_aliases, describe_ignored_columns
from holofermi.io.text import read_sheets

MAX_TITLE_LINES = 1000  # the number of lines that are searched for a header
MAX_ARRAY_ROWS = 2_000_000  # of a table that is given as a labelled array, whose axes multiply
MIN_MATRIX_COLUMNS = 4  # with fewer, a matrix looks like a table that lacks its header
# The units of an error bar that is a fraction of its value.
RELATIVE_UNITS = {"%": 0.01, "percent": 0.01, "relative": 1.0, "rel": 1.0, "rel.": 1.0}
_NO_UNIT = re.compile(r"|-|1|bulk|bulk units|dimensionless", re.IGNORECASE)

# A file, a dictionary of columns, a pandas DataFrame or an xarray Dataset.
TableLike = str | Path | Any


class HeaderError(InputError):
    """No line of the file names the required columns."""


@dataclass(frozen=True)
class Table:
    """The requested columns, with the signs of their headings applied.

    `columns` holds the numbers and `text` the labels, each of shape (rows,). `lines` has each
    row's line in the file, if it came from one. `notes` name the columns that were ignored.
    """

    source: str
    columns: dict[str, Floats]
    labels: dict[str, Label]
    lines: NDArray[np.int64] | None = None
    text: dict[str, NDArray[np.str_]] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def locate_row(self, row: int) -> str:
        """Return the source and the line number of a row, for an error message."""
        if self.lines is None:
            return f"{self.source}, point {row + 1}"
        return f"{self.source}, line {self.lines[row]}"


@dataclass(frozen=True)
class Matrix:
    """`values[i, j]` at `row_axis[i]` and `column_axis[j]`, from the first column and row."""

    corner: str
    row_axis: Floats
    column_axis: Floats
    values: Floats

    @property
    def headings(self) -> tuple[str, str]:
        r"""The axes' headings, from a corner such as `energy (eV)\k (1/Å)` or `energy/k`."""
        # A slash inside brackets belongs to a unit.
        mark = r"\\" if "\\" in self.corner else r"/(?![^(\[]*[)\]])"
        rows, columns, *_ = *re.split(mark, self.corner.lstrip("$\\"), maxsplit=1), ""
        return rows.strip(), columns.strip()


def read_columns(
    source: TableLike,
    names: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
    text: Sequence[str] = (),
) -> Table:
    """Read a dimensionless table: the columns `names`, and those of `optional` that it has.

    A unit, or a cell that is blank or infinite, is refused. An optional `sigma` is the standard
    deviation of the last of `names`, and is also found as `error`, `std`, `sigma %` and the like.
    """
    aliases = build_error_bar_aliases(names[-1]) | dict(aliases or {})
    column_spec = Columns([names], optional, aliases, text)
    if isinstance(source, str | Path) and Path(source).suffix.lower() not in NETCDF_SUFFIXES:
        table = read_table(source, column_spec)
    else:
        name = str(source) if isinstance(source, str | Path) else f"the table of {names[-1]}"
        table = dataclasses.replace(
            parse_table(_convert_to_lines(source), name, column_spec), lines=None
        )
    return require_dimensionless(with_absolute_sigma(table, names[-1]))


def _convert_to_lines(source: TableLike) -> list[str]:
    import pandas as pd
    import xarray as xr

    if isinstance(source, str | Path):
        with open_netcdf_groups(Path(source)) as groups:
            return _convert_to_lines(next(iter(groups.values())))
    labelled = isinstance(source, xr.Dataset | xr.DataArray)
    if labelled and (row_count := math.prod(source.sizes.values())) > MAX_ARRAY_ROWS:
        raise InputError(f"A table has {row_count:,} rows; the limit is {MAX_ARRAY_ROWS:,}.")
    try:
        frame = source.to_dataframe().reset_index() if labelled else pd.DataFrame(source)
    except (TypeError, ValueError) as error:
        raise InputError(f"A table is a file, or named columns of one length: {error}.") from None
    if labelled and "omega_unit" in source.attrs:
        frame["omega_unit"] = source.attrs["omega_unit"]
    return frame.to_csv(index=False).splitlines()


def require_dimensionless(table: Table) -> Table:
    """Return `table`; raise `InputError` if a column has a unit or a non-finite value."""
    for name, column in table.columns.items():
        if not _NO_UNIT.fullmatch((label := table.labels[name]).unit):
            raise InputError(
                f"{table.source}: the column {label.heading!r} is in {label.unit!r}, but {name} "
                "must be in bulk units. Convert it."
            )
        if (non_finite := ~np.isfinite(column)).any():
            raise InputError(
                f"{table.locate_row(int(non_finite.argmax()))}: {name} has no finite value. "
                "Remove the row."
            )
    return table


def with_absolute_sigma(table: Table, value: str) -> Table:
    """Convert `sigma` to a standard deviation, if it is a variance or relative to `value`."""
    if (label := table.labels.get("sigma")) is None:
        return table
    sigma = table.columns["sigma"]
    if "variance" in label.name and not label.unit:
        sigma = np.sign(sigma) * np.sqrt(np.abs(sigma))  # keep the sign for the later validation
    elif "variance" in label.name:
        raise InputError(f"{table.source}: take the root of {label.heading!r}, and name it sigma.")
    elif label.unit.lower() in RELATIVE_UNITS:
        sigma = sigma * RELATIVE_UNITS[label.unit.lower()] * np.abs(table.columns[value])
        label = dataclasses.replace(label, unit="")
    return dataclasses.replace(
        table, columns=table.columns | {"sigma": sigma}, labels=table.labels | {"sigma": label}
    )


def read_table(path: str | Path, column_spec: Columns) -> Table:
    """Read the specified columns, without converting the units that their labels state."""
    return read_single_sheet(path, lambda lines, source: parse_table(lines, source, column_spec))


def read_single_sheet[Parsed](
    path: str | Path, parse: Callable[[Sequence[str], str], Parsed]
) -> Parsed:
    """Apply `parse(lines, source)` to a text file, or to the only sheet that has a table."""
    parsed_sheets = parse_sheets(path, parse)
    if len(parsed_sheets) > 1:
        raise InputError(
            f"{path} has a table on each of the sheets {', '.join(map(repr, parsed_sheets))}. "
            "Put them on one sheet, or save each as a file."
        )
    return next(iter(parsed_sheets.values()))


def parse_sheets[Parsed](
    path: str | Path, parse: Callable[[Sequence[str], str], Parsed]
) -> dict[str, Parsed]:
    """Return `parse(lines, source)` by sheet title, skipping sheets that raise `HeaderError`."""
    sheets = read_sheets(path)
    parsed_sheets, errors = {}, []
    for title, lines in sheets.items():
        try:
            parsed_sheets[title] = parse(
                lines, f"{path}, sheet {title}" if len(sheets) > 1 else str(path)
            )
        except HeaderError as error:
            errors.append(error)
    if not parsed_sheets:
        raise errors[0]
    return parsed_sheets


def parse_table(lines: Sequence[str], source: str, column_spec: Columns) -> Table:
    """Parse the specified columns from `lines`. `source` names them in error messages."""
    header_index, labels = _find_header(lines, source, column_spec)
    column_indices = column_spec.locate_columns(labels, f"{source}, line {header_index + 1}")
    rows = find_data_rows(lines, header_index + 1)
    numeric = {
        column_index: name
        for name, column_index in column_indices.items()
        if name not in column_spec.text
    }
    units = _parse_unit_row(lines[rows[0]], len(labels)) if rows else None
    # A row with a label and no other cell is data with missing values.
    if units and (any(units[i] for i in numeric) or len(numeric) == len(column_indices)):
        labels = [
            dataclasses.replace(label, unit=label.unit or unit)
            for label, unit in zip(labels, units, strict=True)
        ]
        rows = rows[1:]
    if not rows:
        raise InputError(
            f"{source} has a header, on line {header_index + 1}, but no rows below it."
        )
    values = parse_numbers(lines, rows, source, len(labels), numeric)
    separator = detect_row_separator(lines[rows[0]], len(labels))
    text = {
        name: np.array(
            [split_row(lines[i], separator, len(labels), source)[column_index] for i in rows]
        )
        for name, column_index in column_indices.items()
        if name in column_spec.text
    }
    first_row = split_row(lines[rows[0]], separator, len(labels), source)
    ignored = [
        label.heading or i + 1
        for i, label in enumerate(labels)
        if i not in column_indices.values() and (label.heading or first_row[i])
    ]
    return Table(
        source,
        {name: labels[i].sign * values[:, j] for j, (i, name) in enumerate(numeric.items())},
        {name: labels[column_index] for name, column_index in column_indices.items()},
        np.array(rows) + 1,
        text,
        describe_ignored_columns(ignored, source),
    )


def parse_matrix(lines: Sequence[str], source: str) -> Matrix | None:
    """Parse a table whose first row is a corner cell and an axis; return None for any other."""
    rows = find_data_rows(lines, 0)
    for i, line_index in enumerate(rows[:MAX_TITLE_LINES][:-1]):
        cells = _split_headings(lines[line_index])
        while cells and not cells[-1]:
            cells.pop()
        axis = cells[1:]
        number_count = sum(bool(cell) and parse_number(cell) is not None for cell in axis)
        if number_count < MIN_MATRIX_COLUMNS:
            continue
        corner, next_line = cells[0], lines[rows[i + 1]]
        next_width = len(split_cells(next_line, detect_separator(next_line)))
        if number_count < len(axis):
            if next_width == len(cells):
                return None  # an axis with a faulty cell: the next row must not be used as the axis
            continue
        if parse_number(corner) is not None and corner and next_width == len(cells) + 1:
            corner, axis = "", cells  # the empty corner was left out, or is only white space
        column_axis = np.array([parse_number(cell) for cell in axis], dtype=float)
        if abs(np.sign(np.diff(column_axis)).sum()) != column_axis.size - 1:
            return None  # a row of data, not an axis
        body = parse_numbers(lines, rows[i + 1 :], source, len(axis) + 1)
        return Matrix(corner, body[:, 0], column_axis, body[:, 1:])
    return None


def parse_table_or_matrix(
    lines: Sequence[str], source: str, column_spec: Columns
) -> Table | Matrix:
    try:
        return parse_table(lines, source, column_spec)
    except HeaderError as error:
        if (matrix := parse_matrix(lines, source)) is None:
            raise HeaderError(
                f"{error} If this is a matrix, its first row must be a corner cell and then an "
                "axis: a number in every cell, all rising or all falling."
            ) from None
        return matrix


def _parse_unit_row(line: str, width: int) -> list[str] | None:
    """Parse a row of units below the header, as Origin and Igor write it; None for a data row."""
    cells = split_cells(line, detect_separator(line))
    if len(cells) < width or any(cells[width:]):
        return None
    if any(cell and parse_number(cell) is not None for cell in cells):
        return None
    return [cell.strip("()[]") for cell in cells[:width]]


def _split_headings(line: str) -> list[str]:
    if (separator := detect_separator(line)) is not None:
        return split_cells(line, separator)
    # Between spaces, a unit in brackets or a percent sign belongs to the name before it.
    cells = re.findall(r'"[^"]*"|\S(?:\s*[(\[][^)\]]*[)\]]|\s+%|\S)*', line)
    return [cell.strip('"') for cell in cells]


def _parse_labels(line: str) -> list[Label]:
    cells = _split_headings(line[:10_000].lstrip("#%/ "))
    while cells and not cells[-1]:
        cells.pop()
    return [Label.parse(cell) for cell in cells]


def _find_header(
    lines: Sequence[str], source: str, column_spec: Columns
) -> tuple[int, list[Label]]:
    """Find the first line that names a layout's columns, or else the last comment that does."""
    header = None
    max_match_count, nearest_description = 0, ""
    for line_index, line in enumerate(lines[:MAX_TITLE_LINES]):
        if not re.search(r"[^\W\deE]", line):  # no letters but those of exponents
            if header and is_data_line(line):
                break
            continue
        labels = _parse_labels(line)
        layout, missing_names = column_spec.find_nearest_layout(labels)
        if not missing_names:
            header = line_index, labels
            if is_data_line(line):
                break
        elif len(layout) - len(missing_names) > max_match_count:
            max_match_count = len(layout) - len(missing_names)
            nearest_description = (
                f"line {line_index + 1}: the header {line.strip()[:80]!r} has no column "
                f"{' or '.join(missing_names)}"
            )
    if header:
        return header
    if nearest_description:
        raise HeaderError(
            f"{source}, {nearest_description}. The columns must be {column_spec.expected}."
        )
    raise HeaderError(
        f"{source} has no header. Add a first line that names the columns: {column_spec.expected}."
    )
