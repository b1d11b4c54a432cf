"""A cut as a table: one row a pixel, or a matrix with its axes in the margins."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from holofermi.arpes.io.formats.stored import (
    TEMPERATURE_NAMES,
    Axis,
    StoredArray,
    check_pixel_count,
)
from holofermi.errors import InputError
from holofermi.io.headings import Columns, Label, describe_ignored_columns
from holofermi.io.tables import Floats, Matrix, Table, parse_table_or_matrix

_COLUMN_ALIASES = {
    "energy": "e ev e_ef e_e_f ef_e e_f_e ekin e_kin ek kinetic kinetic_energy eb e_b binding "
    "binding_energy",
    "k": "kx ky kp k_x k_y kpar k_par k_parallel momentum",
    "angle": "theta θ alpha emission_angle",
    "intensity": "i counts",
    "temperature": " ".join(TEMPERATURE_NAMES),
}
_COLUMNS = Columns(
    (("energy", "k", "intensity"), ("energy", "angle", "intensity")),
    ("temperature",),
    {alias: name for name, aliases in _COLUMN_ALIASES.items() for alias in aliases.split()},
)


def parse_image(lines: Sequence[str], source: str) -> StoredArray:
    parsed = parse_table_or_matrix(lines, source, _COLUMNS)
    if isinstance(parsed, Matrix):
        rows, columns = parsed.headings
        axes = Axis(rows, parsed.row_axis), Axis(columns, parsed.column_axis)
        return StoredArray("intensity", axes, parsed.values)
    return _build_stack(parsed)


def from_columns(arrays: xr.Dataset, source: str) -> list[StoredArray]:
    """Return the cut in arrays that are a table's columns; [] if their names do not match."""
    columns = {str(key): v for key, v in arrays.variables.items() if v.ndim == 1}
    labels = [Label.parse(key) for key in columns]
    if _COLUMNS.find_nearest_layout(labels)[1] or len({v.dims for v in columns.values()}) > 1:
        return []
    indices, keys = _COLUMNS.locate_columns(labels, source), list(columns)
    if any(columns[keys[i]].dtype.kind not in "fiu" for i in indices.values()):
        raise InputError(f"{source}: the columns of a cut must hold real numbers.")
    values = {
        name: labels[i].sign * columns[keys[i]].values.astype(float) for name, i in indices.items()
    }
    notes = describe_ignored_columns(
        [key for i, key in enumerate(keys) if i not in indices.values()], source
    )
    return [
        _build_stack(Table(source, values, {n: labels[i] for n, i in indices.items()}, notes=notes))
    ]


def _build_stack(table: Table) -> StoredArray:
    """Return the cut in a table of pixels, or a stack if it has a temperature column."""
    _check_linear_intensity(table.labels["intensity"], table.source)
    temperature = table.columns.get("temperature", np.array([np.nan]))
    if np.isnan(temperature).all():
        return _build_image(table, np.ones(table.columns["energy"].size, bool))
    if (blank := np.isnan(temperature) & ~np.isnan(table.columns["intensity"])).any():
        raise InputError(
            f"{table.locate_row(int(blank.argmax()))}: temperature is blank. Give it on every row."
        )
    temperatures = np.array(list(dict.fromkeys(temperature[~np.isnan(temperature)])))
    cuts = []
    for value in temperatures:
        cuts.append(cut := _build_image(table, temperature == value))
        pairs = zip(cut.axes, cuts[0].axes, strict=True)
        if not all(np.array_equal(np.asarray(a.values), np.asarray(b.values)) for a, b in pairs):
            raise InputError(
                f"{table.source}: the cuts at the temperatures {temperatures[0]:g} and {value:g} "
                "have different axes. Save each cut as a file, with no column of temperatures."
            )
    axis = Axis("temperature", temperatures, table.labels["temperature"].unit)
    stack = np.array([cut.data for cut in cuts])
    return dataclasses.replace(cuts[0], axes=(axis, *cuts[0].axes), data=stack)


def _check_linear_intensity(label: Label, source: str) -> None:
    """An intensity may have any unit, but it must be linear in the counts."""
    if label.is_nonlinear:
        raise InputError(
            f"{source}: the column {label.heading!r} is not the plain intensity. Save the counts."
        )


def _build_image(table: Table, rows: NDArray[np.bool_]) -> StoredArray:
    names = ("energy", "k" if "k" in table.columns else "angle")
    energy, slit = (table.columns[name] for name in names)
    is_valid = rows & np.isfinite(energy) & np.isfinite(slit)
    intensity = table.columns["intensity"][is_valid]
    energies, row = np.unique(energy[is_valid], return_inverse=True)
    slits, column = np.unique(slit[is_valid], return_inverse=True)
    order = np.lexsort((column, row))
    repeated = (np.diff(row[order]) == 0) & (np.diff(column[order]) == 0)
    if repeated.any():
        first, second = np.flatnonzero(is_valid)[order][np.argmax(repeated) :][:2]
        location = f"{table.locate_row(first)} and {table.locate_row(second).rpartition(', ')[2]}"
        raise InputError(
            f"{location}: the same pixel appears twice. Keep one cut in a table, and write its "
            "axes with enough digits."
        )
    metadata = {"notes": "\n".join(table.notes)}
    if energies.size * slits.size <= 2 * intensity.size:
        image = np.full((energies.size, slits.size), np.nan)
        image[row, column] = intensity
    else:
        slits, image = _resample_rows(
            row[order], slits[column[order]], intensity[order], table.source
        )
        metadata["resampled"] = f"each energy had its own {names[1]} values"
    # The table has applied the sign of a heading, but an axis keeps the file's own values.
    labels = (table.labels[name] for name in names)
    axes = (
        Axis("-" * (label.sign < 0) + label.name, label.sign * values, label.unit)
        for label, values in zip(labels, (energies, slits), strict=True)
    )
    return StoredArray("intensity", tuple(axes), image, metadata)


def _resample_rows(
    row: np.ndarray, slit: Floats, intensity: Floats, source: str
) -> tuple[Floats, Floats]:
    """Interpolate sorted rows, each converted to k at its energy, onto a common axis."""
    counts = np.bincount(row)
    if np.median(counts) < 4:
        raise InputError(f"{source}: the pixels do not lie in rows of equal energy, as a cut's do.")
    check_pixel_count((counts.size, int(counts.max())), source)
    common_axis = np.linspace(slit.min(), slit.max(), counts.max())
    ends = np.cumsum(counts)[:-1]
    rows = zip(np.split(slit, ends), np.split(intensity, ends), strict=True)
    return common_axis, np.array(
        [np.interp(common_axis, x, y, left=np.nan, right=np.nan) for x, y in rows]
    )
