"""Spectrum files: tables, matrices, NetCDF and NumPy archives."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from holofermi.entry_points import as_entry_point
from holofermi.errors import InputError
from holofermi.io.arrays import NETCDF_SUFFIXES, open_netcdf_groups, read_npz
from holofermi.io.delimited import TEXT_SEPARATORS, write_delimited
from holofermi.io.headings import Label
from holofermi.io.netcdf import write_xarray
from holofermi.io.output import stage_file
from holofermi.io.tables import Matrix, Table, parse_table_or_matrix, read_single_sheet
from holofermi.spectra.columns import (
    COLUMNS,
    check_point_count,
    convert_array_to_table,
    get_column_names,
)
from holofermi.spectra.data import Spectrum, as_array, as_spectra, as_spectrum, split_table
from holofermi.spectra.units import get_axis_units

if TYPE_CHECKING:
    import xarray as xr

_STANDARD_UNITS = ("", "eV", "1/Å", "K", "deg")  # those that a heading need not state


@as_entry_point
def read_spectrum(path: str | Path, axes: str | None = None) -> "xr.DataArray":
    """Read `omega,k,spectral[,sigma]` or `energy,k,linewidth[,sigma]` from a file.

    Args:
        path: A table or a matrix, as text or in a workbook; a NetCDF file; or a NumPy archive.
        axes: The names of the rows and the columns, like "omega,k", for a matrix or a square image
            that does not state them.

    Returns:
        A DataArray named `spectral` (bulk units) or `linewidth` (eV, with k in 1/Å). Its dimensions
        are (`omega` or `energy`, `k`) if the points fill a grid, and `point` otherwise. `sigma` is
        a coordinate, and so are the columns `mass`, `charge`, `component`, `temperature` and
        `state`. `omega_unit` and `k_unit` are attributes. Missing points are NaN.

    Raises:
        InputError: The file is unreadable, ambiguous, or has an invalid value.

    Example:
        >>> dict(hf.read_spectrum(hf.example("UD32K-8K")).sizes)
        {'energy': 40, 'k': 20}
    """
    return as_array(*split_table(_read_table(Path(path), axes))).assign_attrs(source=str(path))


def load_spectra(path: str | Path, axes: str | None = None) -> list[Spectrum]:
    """`as_spectra(read_spectrum(path))`, without the cost of importing xarray for a table."""
    return as_spectra(split_table(_read_table(Path(path), axes)))


def load_spectrum(path: str | Path) -> Spectrum:
    """Like `load_spectra`, but require exactly one spectrum."""
    return as_spectrum(load_spectra(path))


@as_entry_point
def write_spectrum(spectrum: "xr.DataArray", path: str | Path, overwrite: bool = False) -> None:
    """Write a spectrum at full precision.

    Args:
        spectrum: An array as from `gridded` or `read_spectrum`. In a table, further coordinates
            such as `sigma`, `re_G` or `mass` become columns, as do the attributes `omega_unit` and
            `k_unit`.
        path: Its suffix selects the format: .csv, .tsv, .txt or .dat for a table, .nc for NetCDF.
        overwrite: Whether to replace an existing file.

    Raises:
        InputError: `path` exists and `overwrite` is false, or its suffix is not supported.

    Example:
        >>> hf.write_spectrum(hf.liquid_spectrum("OD23K", temperature=8), "od23k.csv")
        >>> hf.read_spectrum("od23k.csv").shape
        (40, 20)
    """
    check_spectrum_suffix(Path(path))
    with stage_file(path, overwrite) as file:
        write_points(spectrum, get_column_names("omega" not in spectrum.coords), file)


def write_points(spectrum: "xr.DataArray", names: tuple[str, str, str], path: Path) -> None:
    """Create a file from an array whose two coordinates and values have these `names`."""
    spectrum = spectrum.rename(names[2])
    if path.suffix.lower() in NETCDF_SUFFIXES:
        write_xarray(spectrum, path)
        return
    extra = [str(name) for name in spectrum.coords if name not in names]
    frame = spectrum.to_dataframe(dim_order=spectrum.dims[::-1]).reset_index()[[*names, *extra]]
    columns = {}
    for name in frame:
        unit = (spectrum if name == names[2] else spectrum[name]).attrs.get("units", "")
        columns[name if unit in _STANDARD_UNITS else f"{name} ({unit})"] = frame[name].to_numpy()
    write_delimited(columns | get_axis_units(spectrum.attrs), path)


def check_spectrum_suffix(path: Path) -> None:
    """Raise `InputError` unless the suffix of `path` is that of a supported output format."""
    if path.suffix.lower() not in (*NETCDF_SUFFIXES, *TEXT_SEPARATORS):
        raise InputError(
            f"A spectrum is written as .csv or .nc, not as {path.suffix or path.name!r}."
        )


def _read_table(path: Path, axes: str | None) -> Table:
    suffix = path.suffix.lower()
    if suffix in NETCDF_SUFFIXES:
        with open_netcdf_groups(path) as groups:
            if len(groups) > 1:
                raise InputError(
                    f"{path} has data in the groups {', '.join(groups)}. Save one spectrum in a "
                    "file, or open a group with xarray and pass that."
                )
            return convert_array_to_table(
                next(iter(groups.values())).assign_attrs(source=str(path))
            )
    if suffix == ".npz":
        return convert_array_to_table(read_npz(path, axes).assign_attrs(source=str(path)))

    def parse_lines(lines: Sequence[str], source: str) -> Table:
        parsed = parse_table_or_matrix(lines, source, COLUMNS)
        return (
            parsed if isinstance(parsed, Table) else _convert_matrix_to_table(parsed, source, axes)
        )

    return read_single_sheet(path, parse_lines)


def _convert_matrix_to_table(matrix: Matrix, source: str, axes: str | None) -> Table:
    labels = [Label.parse(name) for name in (axes.split(",") if axes else matrix.headings)]
    (*names, value), missing_names = COLUMNS.find_nearest_layout(labels)
    if len(labels) != 2 or missing_names != [value]:
        raise InputError(
            f"{source} is a matrix, but {axes or matrix.corner!r} does not name its axes. Write "
            "omega\\k, k\\omega or energy\\k in its first cell: the rows, then the columns."
        )
    axis_indices = dataclasses.replace(COLUMNS, optional=()).locate_columns(labels, source)
    check_point_count(matrix.values.size, source)
    grid = np.meshgrid(matrix.row_axis, matrix.column_axis, indexing="ij")
    columns = {
        name: labels[axis_indices[name]].sign * grid[axis_indices[name]].ravel() for name in names
    }
    return Table(
        source,
        columns | {value: matrix.values.ravel()},
        {name: labels[axis_indices[name]] for name in names} | {value: Label(value)},
    )
