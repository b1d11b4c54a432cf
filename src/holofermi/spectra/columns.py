"""The columns of a spectrum: their names and units, in a table or in a labelled array."""

import dataclasses
import math
import re
import unicodedata
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from holofermi.errors import InputError
from holofermi.io.headings import Columns, Label, build_error_bar_aliases, describe_ignored_columns
from holofermi.io.tables import Floats, Table, with_absolute_sigma
from holofermi.spectra.units import (
    AXIS_UNIT_NAMES,
    BULK_UNITS,
    ENERGY_UNITS,
    MOMENTUM_UNITS,
    TEMPERATURE_UNITS,
    get_axis_units,
    get_unit_factor,
    normalise_unit,
)

if TYPE_CHECKING:
    import xarray as xr

BULK_COLUMNS = ("omega", "k", "spectral")
LABORATORY_COLUMNS = ("energy", "k", "linewidth")
# Rows that differ in one of these columns belong to different spectra.
CONDITIONS = ("mass", "charge", "component", "temperature", "state")
COMPONENTS = ("22", "11", "trace")
COLUMNS = Columns(
    (BULK_COLUMNS, LABORATORY_COLUMNS),
    ("sigma", *CONDITIONS, *AXIS_UNIT_NAMES),
    build_error_bar_aliases("spectral", "linewidth", "im_g", "img", "g", "a", "width", "gamma")
    | {"ω": "omega", "im_g": "spectral", "img": "spectral", "e_ef": "energy", "e_e_f": "energy"}
    | dict.fromkeys(("t", "temp", "t_h", "t_k", "temp_k", "temperature_k"), "temperature")
    | {"m": "mass", "q": "charge"},
    text=("component", "state", *AXIS_UNIT_NAMES),
)

MAX_POINTS = 2_000_000  # above any detector's image of one band
UNNAMED = "the spectrum"
# The value of an unwritten float in a variable without `_FillValue`. xarray does not mask it.
_NETCDF_DEFAULT_FILL = 9.969209968386869e36

# Brackets after a value's name may hold its arguments, or say that its scale is arbitrary.
_ARBITRARY_UNITS = BULK_UNITS | dict.fromkeys(
    ("arb", "arbu", "arbunit", "arbitraryunits", "omega,k", "k,omega", "ω,k", "k,ω", "e,k"), 1.0
)
# A linewidth is needed only up to a factor, so the width of an MDC serves too.
_LINEWIDTH_UNITS = (
    _ARBITRARY_UNITS
    | dict.fromkeys(MOMENTUM_UNITS, 1.0)
    | ENERGY_UNITS
    | {"hwhm": 1.0, "fwhm": 0.5}
)


def get_column_names(laboratory: bool) -> tuple[str, str, str]:
    return LABORATORY_COLUMNS if laboratory else BULK_COLUMNS


def check_point_count(count: int, source: str) -> None:
    if count > MAX_POINTS:
        raise InputError(f"{source} has {count:,} points; the limit is {MAX_POINTS:,}. Bin them.")


def convert_to_standard_units(table: Table) -> Table:
    """Convert `table` to bulk units, or to eV, 1/Å and K, with `sigma` in the value's unit."""
    laboratory = "linewidth" in table.columns
    value = get_column_names(laboratory)[2]
    table = with_absolute_sigma(table, value)
    bulk = BULK_UNITS, "bulk units (laboratory data have the columns energy,k,linewidth)"
    units: dict[str, tuple[Mapping[str, float], str]] = {
        "omega": bulk,
        "energy": (ENERGY_UNITS, "eV or meV"),
        "k": (MOMENTUM_UNITS, "1/Å or 1/nm") if laboratory else bulk,
        "spectral": (_ARBITRARY_UNITS | {"img": 1.0}, "bulk units, as Im G with no factor"),
        "linewidth": (_LINEWIDTH_UNITS, "eV or meV"),
        "mass": (BULK_UNITS, "bulk units"),
        "charge": (BULK_UNITS, "bulk units"),
        "temperature": (TEMPERATURE_UNITS, "K") if laboratory else bulk,
    }

    def get_factor(name: str) -> float:
        label = table.labels[name]
        return get_unit_factor(
            label.unit, units[name][0], f"{table.source}: {name}", units[name][1]
        )

    # Without a stated unit, sigma has that of the value.
    unit = normalise_unit(table.labels[value].unit)
    value_factors = dict.fromkeys(("", "-", unit, value, "1σ", "1sigma"), get_factor(value))
    units["sigma"] = (
        value_factors | (ENERGY_UNITS if unit in ENERGY_UNITS else {}),
        f"the unit of {value}",
    )
    columns = {name: column * get_factor(name) for name, column in table.columns.items()}
    text = dict(table.text)
    if "component" in text:
        text["component"] = _normalise_components(table)
    if "state" in text:
        text["state"] = _normalise_labels(text["state"])
    return dataclasses.replace(table, columns=columns, text=text)


def parse_axis_units(text: Mapping[str, np.ndarray], source: str, rows: Any) -> dict[str, str]:
    """Return the values of the columns `omega_unit` and `k_unit` in `rows`: "mu" or "T"."""
    units = {}
    for name, column in get_axis_units(text).items():
        cells = np.unique(column[rows]).tolist()
        unit, *others = {cell.lower().replace("μ", "mu") for cell in cells}
        if others or unit not in ("mu", "t", ""):
            raise InputError(
                f"{source}: {name} has the values {cells[:4]}, but it must be mu in every row, or "
                "T in every row. Use one file for each unit."
            )
        if unit:
            units[name] = unit.replace("t", "T")
    return units


def _normalise_labels(labels: np.ndarray) -> np.ndarray:
    """Merge labels that differ only in case or Unicode form, using the first spelling."""
    unique_labels, first, index = np.unique(labels, return_index=True, return_inverse=True)
    keys = [unicodedata.normalize("NFKC", label).casefold() for label in unique_labels]
    spelling = {keys[i]: unique_labels[i] for i in np.argsort(first)[::-1]}
    return np.array([spelling[key] for key in keys])[index]


def _normalise_components(table: Table) -> np.ndarray:
    """Return the column `component`, with `G22`, `22.0` and `Trace` in canonical form."""
    unique_labels, first, index = np.unique(
        table.text["component"], return_index=True, return_inverse=True
    )
    standard = [re.sub(r"^g_?|[.,]0+$", "", cell.lower()) for cell in unique_labels]
    for name, row in zip(standard, first, strict=True):
        if name not in ("", *COMPONENTS):
            raise InputError(
                f"{table.locate_row(int(row))}: component is {name[:40]!r}, but it must be "
                "22, 11 or trace."
            )
    return np.array(standard)[index]


def convert_array_to_table(data: "xr.DataArray | xr.Dataset") -> Table:
    """Flatten a labelled array to one row per point, without converting its units."""
    import xarray as xr

    if not isinstance(data, xr.DataArray | xr.Dataset):
        raise InputError(
            f"A spectrum must be an xarray DataArray or Dataset, not {type(data).__name__}. "
            "holofermi.read_spectrum reads one from a file."
        )
    source = str(data.attrs.get("source", UNNAMED))
    named_variables = _collect_variables(data, source)
    labels = [_parse_variable_label(key, variable) for key, variable in named_variables.items()]
    layout, missing_names = COLUMNS.find_nearest_layout(labels)
    column_indices = COLUMNS.locate_columns(labels, source)
    if missing_names:
        raise InputError(
            f"{source} needs the coordinates omega and k with the values spectral (bulk units), "
            "or energy and k with linewidth (eV, 1/Å), but it has "
            f"{', '.join(named_variables) or 'none'}."
        )
    variables = list(named_variables.values())
    used = {name: variables[index] for name, index in column_indices.items()}
    sizes = {dim: size for variable in used.values() for dim, size in variable.sizes.items()}
    spanned = {
        dim for name in (*layout[:2], *CONDITIONS) if name in used for dim in used[name].dims
    }
    if extra := [str(dim) for dim, size in sizes.items() if size > 1 and dim not in spanned]:
        raise InputError(
            f"{source} has the further dimension {extra[0]}. Select one spectrum, or tell them "
            f"apart by a coordinate: {', '.join(CONDITIONS)}."
        )
    check_point_count(math.prod(sizes.values()), source)
    columns: dict[str, Floats] = {}
    text = {}
    for name, variable in used.items():
        if name in COLUMNS.text:
            text[name] = variable.to_base_variable().astype(str).set_dims(sizes).values.ravel()
        elif variable.dtype.kind in "fiu":
            flat = variable.set_dims(sizes).values.astype(float).ravel()
            flat[flat == _NETCDF_DEFAULT_FILL] = np.nan
            columns[name] = labels[column_indices[name]].sign * flat
        else:
            hint = " Pass its imaginary part." if variable.dtype.kind == "c" else ""
            raise InputError(
                f"{source}: {name} must hold real numbers, not {variable.dtype}.{hint}"
            )
    # A NetCDF file holds the attributes of an array on its variable.
    for name, unit in get_axis_units(data.attrs | used[layout[2]].attrs).items():
        text.setdefault(name, np.broadcast_to(str(unit), math.prod(sizes.values())))
    ignored = [
        key
        for i, (key, variable) in enumerate(named_variables.items())
        if i not in column_indices.values() and variable.ndim and key not in data.dims
    ]
    notes = (
        *str(data.attrs.get("notes", "")).splitlines(),
        *describe_ignored_columns(ignored, source),
    )
    return Table(
        source, columns, {n: labels[i] for n, i in column_indices.items()}, None, text, notes
    )


def _collect_variables(data: "xr.DataArray | xr.Dataset", source: str) -> dict[str, "xr.Variable"]:
    """Return the coordinates and the values by name. A DataArray may have any name."""
    import xarray as xr

    if isinstance(data, xr.Dataset):
        return {str(key): variable for key, variable in data.variables.items()}
    named_variables = {str(key): coordinate.variable for key, coordinate in data.coords.items()}
    frequency, _, value = COLUMNS.find_nearest_layout(
        [Label.parse(key) for key in named_variables]
    )[0]
    stem = Label.parse(str(data.name)).stem
    if stem in {"spectral", "linewidth", "intensity"} - {value}:
        raise InputError(
            f"{source} holds {data.name} against {frequency}, but a fit takes spectral against "
            "omega, or linewidth against energy. An ARPES intensity goes to holofermi arpes."
        )
    return named_variables | {str(data.name) if stem == value else value: data.variable}


def _parse_variable_label(key: str, variable: "xr.Variable") -> Label:
    label = Label.parse(key)
    return dataclasses.replace(label, unit=label.unit or str(variable.attrs.get("units", "")))
