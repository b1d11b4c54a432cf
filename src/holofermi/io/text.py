"""Read a text file or a workbook as lines, within a size limit."""

import codecs
import io
import re
import zipfile
from pathlib import Path
from typing import Any

from holofermi.errors import InputError

MAX_BYTES = 2**29  # twice a 2000 × 2000 image written as a long table at full precision
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_MAX_SHEET_ROWS = 2**20  # the limit of the file format
# Instruments write fixed-size C buffers: NUL ends a header's `key=value`, or pads the file's end.
_NUL_PADDING = re.compile(r"^([ -<>-~]+=[^\0\n]*)\0.*|(?<=\n)\0+\s*\Z", re.MULTILINE)
# Binary table formats that are not supported, with their descriptions for the error message.
_UNSUPPORTED_FORMATS = {
    ".xls": "a workbook of Excel 2003",
    ".ods": "an OpenDocument spreadsheet",
    ".numbers": "a Numbers spreadsheet",
    ".opj": "an Origin project",
    ".opju": "an Origin project",
    ".mat": "a MATLAB file",
    ".mx": "a Mathematica dump",
    ".npy": "one NumPy array, with no names or axes",
    ".parquet": "a Parquet file",
    ".pkl": "a Python pickle",
    ".gz": "compressed",
    ".zip": "a ZIP archive",
}


class NotTextError(InputError):
    """A file that was expected to be text is binary."""


def read_bytes(path: str | Path) -> bytes:
    """Read a file of at most `MAX_BYTES`."""
    try:
        if Path(path).stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MB. Save it as NetCDF.")
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def read_archive(path: str | Path) -> io.BytesIO:
    """Read a ZIP archive without decompressing it. Its members must total at most `MAX_BYTES`."""
    content = io.BytesIO(read_bytes(path))
    try:
        with zipfile.ZipFile(content) as archive:
            # zipfile never decompresses a member beyond its declared size.
            expanded_size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile, NotImplementedError, ValueError:
        raise InputError(
            f"{path} is damaged, encrypted, or not in the {Path(path).suffix} format."
        ) from None
    _check_expanded_size(expanded_size, MAX_BYTES, str(path))
    content.seek(0)
    return content


def _check_expanded_size(size: int, max_size: int, source: str) -> None:
    if size > max_size:
        raise InputError(
            f"{source} expands to more than the limit of {MAX_BYTES >> 20} MB. Remove what is not "
            "data, or save the data as NetCDF."
        )


def read_lines(path: str | Path) -> list[str]:
    """Read the lines of a text file in UTF-8, or in UTF-16 with a byte-order mark."""
    content = read_bytes(path)
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf-16" if is_utf16 else "utf-8-sig"
    text = io.TextIOWrapper(io.BytesIO(content), encoding, "replace").read()
    if "\0" in text and "\0" in (text := _NUL_PADDING.sub(r"\1", text)):
        kind = _UNSUPPORTED_FORMATS.get(
            Path(path).suffix.lower(), "not text in UTF-8 or marked UTF-16"
        )
        raise NotTextError(f"{path} is {kind}. Save it as CSV in UTF-8, .xlsx, .npz or NetCDF.")
    if not text or text.isspace():
        raise InputError(f"{path} is empty.")
    return text.split("\n")


def read_sheets(path: str | Path) -> dict[str, list[str]]:
    """Read the lines of each non-empty sheet, by title. A text file has the one title ""."""
    if Path(path).suffix.lower() not in WORKBOOK_SUFFIXES:
        return {"": read_lines(path)}
    import openpyxl

    content = read_archive(path)
    try:
        workbook = openpyxl.load_workbook(content, read_only=True, data_only=True)
        sheets, remaining_bytes = {}, MAX_BYTES
        for sheet in workbook.worksheets:
            if lines := _read_sheet(sheet, path, remaining_bytes):
                sheets[sheet.title] = lines
                remaining_bytes -= sum(map(len, lines))
    except InputError:
        raise
    except Exception as error:  # openpyxl raises arbitrary exceptions for a damaged file
        raise InputError(f"{path} is not an Excel workbook, or it is damaged.") from error
    if not sheets:
        raise InputError(f"{path} is empty.")
    return sheets


def _read_sheet(sheet: Any, path: str | Path, max_bytes: int) -> list[str]:
    """Return the rows of a sheet as lines with semicolons; none if no cell has a value.

    A sheet is stored sparsely, so one distant cell can imply billions of empty ones. Only values
    determine the extent of the table, and the size of its text is checked before it is padded.
    """
    source = f"{path}, sheet {sheet.title},"
    sheet.reset_dimensions()  # some programs declare a wrong size
    rows: dict[int, dict[int, str]] = {}
    cell_count = text_size = 0
    for row_index, row in enumerate(sheet.rows):
        if row_index >= _MAX_SHEET_ROWS:
            raise ValueError("A row lies outside the sheet.")
        cells = {
            cell.column - 1: text
            for cell in row
            if cell.value is not None and (text := _format_cell(cell.value, cell.number_format))
        }
        cell_count += len(row)
        text_size += sum(map(len, cells.values()))
        _check_expanded_size(cell_count + text_size, max_bytes, source)
        if cells:
            rows[row_index] = cells
    width = max((max(cells) + 1 for cells in rows.values()), default=0)
    _check_expanded_size(len(rows) * width + text_size, max_bytes, source)
    lines = [""] * (max(rows, default=-1) + 1)
    for row_index, cells in rows.items():
        lines[row_index] = ";".join([cells.get(column, "") for column in range(width)])
    return lines


def _format_cell(value: object, number_format: str | None) -> str:
    """Format a cell as Excel would write it to CSV, but at full precision."""
    if isinstance(value, int | float):
        return f"{100 * value:g}%" if "%" in (number_format or "") else repr(value)
    text = " ".join(str(value).replace('"', "").split())
    return f'"{text}"' if ";" in text else text
