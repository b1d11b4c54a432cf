"""Lines of delimited text, split into cells and parsed as numbers.

Cells are separated by commas, semicolons, tabs, bars or spaces. Numbers have a decimal point or a
decimal comma. A blank or NaN cell is NaN; any other text among the numbers is an error that names
its line and column.
"""

import csv
import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from holofermi.errors import InputError
from holofermi.io.output import unescape_formula
from holofermi.io.text import MAX_BYTES

type Floats = NDArray[np.float64]

# Rows are parsed in C, this many cells at a time; a batch that fails there is parsed in Python.
BATCH_CELL_COUNT = 50_000

# A spreadsheet's error value, such as #N/A or #DIV/0!, is a cell and not a comment.
_EMPTY_OR_COMMENT = re.compile(r"""[\s,;|"]*(?:$|%|//|#(?!N/A|[A-Z/0]{3,6}[!?]))""")
# The first alternative skips a quoted cell, in which # is text.
_TRAILING_COMMENT = re.compile(r'("[^"]*")|(?<=\S) +#(?: .*|$)')
_DECIMAL = {mark: re.compile(rf"\b0[{mark}]|[{mark}](?!\d{{3}}\b)") for mark in ".,"}
_TO_ASCII_NUMBER = str.maketrans(
    ",．−–－", "..---"
)  # decimal commas, and typeset or full-width marks
_MISSING_VALUE_TOKENS = {"", "na", "n/a", "#n/a", "null", "none", "<na>"}


def is_data_line(line: str) -> bool:
    """Return whether a line is neither empty nor a comment."""
    return not _EMPTY_OR_COMMENT.match(line)


def find_data_rows(lines: Sequence[str], start: int, stop: int | None = None) -> list[int]:
    """Return the indices of the lines that are neither empty nor comments."""
    return [i for i, line in enumerate(lines[start:stop], start) if is_data_line(line)]


def parse_numbers(
    lines: Sequence[str],
    rows: Sequence[int],
    source: str,
    width: int,
    columns: Mapping[int, str] | None = None,
) -> Floats:
    """Parse the lines at the indices `rows`, each of `width` cells: the `columns`, or all."""
    if width * len(rows) > MAX_BYTES:
        raise InputError(f"{source} cannot hold {len(rows)} rows of {width} numbers each.")
    columns = columns or {i: str(i + 1) for i in range(width)}
    separator = detect_row_separator(lines[rows[0]], width)
    marks: dict[str, int | None] = {}
    values = np.empty((len(rows), len(columns)))
    batch_row_count = max(1, BATCH_CELL_COUNT // width)
    for start in range(0, len(rows), batch_row_count):
        batch = rows[start : start + batch_row_count]
        batch_values = _parse_batch(lines, batch, separator, marks)
        if batch_values is not None and batch_values.shape == (len(batch), width):
            values[start : start + batch_row_count] = batch_values[:, list(columns)]
            continue
        for i, line_index in enumerate(batch, start):
            cells = split_row(
                lines[line_index], separator, width, f"{source}, line {line_index + 1}"
            )
            for j, (column_index, name) in enumerate(columns.items()):
                if (value := parse_number(cells[column_index])) is None:
                    raise InputError(
                        f"{source}, line {line_index + 1}, column {name}: "
                        f"{cells[column_index][:40]!r} is not a number. Correct it, or leave the "
                        "cell blank if the value is missing."
                    )
                values[i, j] = value
                _record_decimal_marks(cells[column_index], ".,", line_index + 1, marks)
    if len(marks) == 2 and (line := marks["."] or marks[","]):
        raise InputError(
            f"{source}, line {line}: the numbers have both points and commas, and one of them may "
            "group thousands. Use one decimal mark throughout, and no thousands separator."
        )
    return values


def _record_decimal_marks(
    text: str, candidates: str, line: int, marks: dict[str, int | None]
) -> None:
    """Record in `marks` the first line with a point or a comma that might group thousands.

    The entry becomes None once a number such as 0,5 proves that mark to be a decimal one.
    """
    for mark in candidates:
        if mark in text and marks.setdefault(mark, line) and _DECIMAL[mark].search(text):
            marks[mark] = None


def _parse_batch(
    lines: Sequence[str], batch: Sequence[int], separator: str | None, marks: dict[str, int | None]
) -> Floats | None:
    texts = [lines[line_index] for line_index in batch]
    normalised_lines = texts if separator == "," else [text.replace(",", ".") for text in texts]
    try:
        values = np.loadtxt(normalised_lines, delimiter=separator, comments=None, ndmin=2)
    except ValueError:
        return None
    for line_index in batch:
        _record_decimal_marks(
            lines[line_index], "." if separator == "," else ".,", line_index + 1, marks
        )
    return values


def split_row(line: str, separator: str | None, width: int, location: str) -> list[str]:
    """Split a row that must have `width` cells, and drop a trailing comment."""
    cells = split_cells(_TRAILING_COMMENT.sub(r"\1", line), separator)
    if len(cells) < width or any(cells[width:]):
        hint = "Write NaN for a missing value."
        if line.count('"') % 2:
            hint = "If a cell has a line break in it, remove that."
        elif len(cells) > width:
            hint = "If the numbers have decimal commas, separate the cells by semicolons."
        raise InputError(
            f"{location}: expected {width} cells but found {len(cells)} in {line[:60]!r}. {hint}"
        )
    return cells


def parse_number(cell: str) -> float | None:
    """Parse a cell. Return NaN if it is blank, and None if it is not a number."""
    try:
        return float(cell)
    except ValueError:
        text = cell.lower()
    if text in _MISSING_VALUE_TOKENS:
        return np.nan
    text = text.translate(_TO_ASCII_NUMBER)
    # Fortran's 1d-3, and Mathematica's 1*^-3, 1*10^-3, 0.1`16. and 1/10.
    text = re.sub(r"\*\^|\*10\^|d", "e", re.sub(r"`+[\d.]*", "", text))
    try:
        if fraction := re.fullmatch(r"([-+]?\d+)/(\d+)", text):
            return float(fraction[1]) / float(fraction[2])
        return float(text)
    except ValueError, ZeroDivisionError:
        return None


def detect_separator(line: str) -> str | None:
    """Return the separator of one line, or None for whitespace."""
    masked_line = re.sub(r'"[^"]*"|\([^()]*\)|\[[^\[\]]*\]|(?<=[,\t])\|[^|,]*\|', "x", line)
    for mark in ";|":
        if mark in masked_line:
            return mark
    if "\t" in masked_line.strip() and not re.search(r",\t|\t\t\t|\d +[-+]?\d", masked_line):
        return "\t"
    # Between spaces, each cell has no comma, or is a number with a decimal comma.
    cell = r"(?:[^\s,]+|[-+−–]?[\d.]*,\d[^\s,.]*)"
    decimal_commas = re.fullmatch(rf"\s*(?:{cell}\s+)+{cell}\s*", masked_line)
    return "," if "," in masked_line and not decimal_commas else None


def detect_row_separator(line: str, width: int) -> str | None:
    """Return the separator that gives `width` cells, although a cell may contain another one."""
    detected_separator = detect_separator(line)
    matching_separators = (
        mark
        for mark in (detected_separator, ",", "\t", None)
        if len(split_cells(line, mark)) == width
    )
    return next(matching_separators, detected_separator)


def split_cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+', line)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell above the field size limit, later reported as non-numeric
        cells = line.split(separator)
    return [unescape_formula(cell.strip()) for cell in cells]
