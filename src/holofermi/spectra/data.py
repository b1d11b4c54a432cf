"""A spectrum that is ready to be fitted, and its conversion to and from labelled arrays."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from holofermi.entry_points import as_entry_point
from holofermi.errors import InputError
from holofermi.io.tables import Floats, Table
from holofermi.spectra.columns import (
    CONDITIONS,
    UNNAMED,
    check_point_count,
    convert_array_to_table,
    convert_to_standard_units,
    get_column_names,
    parse_axis_units,
)
from holofermi.spectra.rounding import infer_rounding
from holofermi.spectra.units import AXIS_UNIT_NAMES

if TYPE_CHECKING:
    import xarray as xr

MIN_POINTS = 20  # fewer cannot constrain three functions of z

type SpectrumLike = "Spectrum | xr.DataArray | xr.Dataset"


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Valid points, as flat arrays sorted by k and then by frequency. Made by `as_spectra`.

    In bulk units `frequency` is ω and `value` is Im G. If `laboratory`, they are the energy from
    the Fermi level and the linewidth Σ'', in eV, and k is in 1/Å. `missing` counts the blank or
    NaN points that were dropped. A repeated point is a repeated measurement.

    `mass`, `charge`, `component` ("22", "11" or "trace"), `temperature` (in K if `laboratory`) and
    `state` come from the columns of those names, and are None without them. `notes` name the
    columns that were ignored. `omega_unit` and `k_unit` are "mu" or "T" if that axis is in units
    of the chemical potential or of the temperature.
    """

    frequency: Floats
    k: Floats
    value: Floats
    sigma: Floats | None = None
    laboratory: bool = False
    missing: int = 0
    source: str = UNNAMED
    mass: float | None = None
    charge: float | None = None
    component: str | None = None
    temperature: float | None = None
    state: str | None = None
    notes: tuple[str, ...] = ()
    omega_unit: str | None = None
    k_unit: str | None = None

    @property
    def names(self) -> tuple[str, str, str]:
        """The column names of the frequency, the momentum and the value."""
        return get_column_names(self.laboratory)

    @cached_property
    def frequency_rounding(self) -> Floats:
        """The step of the last saved digit of each frequency; 0 where it is exact."""
        return infer_rounding(self.frequency)

    @cached_property
    def k_rounding(self) -> Floats:
        """The step of the last saved digit of each momentum; 0 where it is exact."""
        return infer_rounding(self.k)

    def take_points(self, points: NDArray[np.bool_] | NDArray[np.intp]) -> "Spectrum":
        """Return the spectrum restricted to `points`, a boolean mask or an array of indices."""
        return dataclasses.replace(
            self,
            frequency=self.frequency[points],
            k=self.k[points],
            value=self.value[points],
            sigma=None if self.sigma is None else self.sigma[points],
        )


def as_spectra(data: "SpectrumLike | Iterable[SpectrumLike]") -> list[Spectrum]:
    """Check spectra, drop their missing points and put the rest in a canonical order.

    An array has the coordinates `omega` (bulk units) or `energy` (eV), `k` and optionally `sigma`,
    on a grid or along one dimension of points. A dataset holds `spectral` or `linewidth`. Each is
    split by its coordinates `mass`, `charge`, `component`, `temperature` and `state`, in the order
    in which their values first appear. No two of the spectra have the same `source`.
    """
    spectra = [_drop_missing_points(spectrum) for spectrum in _collect_spectra(data)]
    if not spectra:
        raise InputError("There is no spectrum: the list is empty.")
    counts = Counter(spectrum.source for spectrum in spectra)
    for i, spectrum in enumerate(spectra):
        source = spectrum.source
        if len(spectra) > 1 and (source == UNNAMED or counts[source] > 1):
            source = f"spectrum {i + 1}" + ("" if source == UNNAMED else f" ({source})")
            spectra[i] = dataclasses.replace(spectrum, source=source)
    return spectra


def as_spectrum(data: "SpectrumLike | Iterable[SpectrumLike]") -> Spectrum:
    """Like `as_spectra`, but require exactly one spectrum."""
    first, *others = as_spectra(data)
    if others:
        raise InputError(
            f"One spectrum is needed here, but {first.source} is the first of {len(others) + 1}. "
            "Select one."
        )
    return first


def require_common_axis_units(spectra: Sequence[Spectrum], state_indices: Sequence[int]) -> None:
    """Raise `InputError` if two spectra of one black hole have ω or k in different units."""
    first_spectra: dict[int, Spectrum] = {}
    for spectrum, state_index in zip(spectra, state_indices, strict=True):
        first = first_spectra.setdefault(state_index, spectrum)
        for name in AXIS_UNIT_NAMES:
            if (unit := getattr(spectrum, name)) != (first_unit := getattr(first, name)):
                raise InputError(
                    f"{spectrum.source} has {name} {unit or 'unset'}, but {first.source}, of the "
                    f"same black hole, has {first_unit or 'none'}. Give both in the same `units`, "
                    f"and state it in the column or attribute {name} of each."
                )


def describe_axis_units(spectrum: Spectrum) -> list[str]:
    """Return the note that gives the unit of a fit's results, if the spectrum states one."""
    if spectrum.omega_unit is None:
        return []
    return [
        f"In {spectrum.source}, omega is in units of {spectrum.omega_unit}. So are the fitted "
        "temperature, qA and every other energy of its black hole."
    ]


def _collect_spectra(data: Any) -> list[Spectrum]:
    if isinstance(data, Spectrum):
        return [_validate_and_sort(data)]
    if isinstance(data, list | tuple):
        return [spectrum for item in data for spectrum in _collect_spectra(item)]
    return split_table(convert_array_to_table(data))


def _drop_missing_points(spectrum: Spectrum) -> Spectrum:
    blank = np.isnan(spectrum.value)
    return dataclasses.replace(
        spectrum.take_points(~blank), missing=spectrum.missing + int(blank.sum())
    )


def split_table(table: Table) -> list[Spectrum]:
    """Split a table into validated, sorted spectra. Missing points remain, as NaN."""
    table = convert_to_standard_units(table)
    laboratory = "linewidth" in table.columns
    frequency, k, value = (table.columns[name] for name in get_column_names(laboratory))
    check_point_count(value.size, table.source)
    conditions, rows = _extract_conditions(table, value)
    varying = [name for name, column in conditions.items() if np.unique(column[rows]).size > 1]
    points = Spectrum(frequency, k, value, table.columns.get("sigma"), laboratory)
    units = parse_axis_units(table.text, table.source, slice(None))
    points = dataclasses.replace(
        points, omega_unit=units.get("omega_unit"), k_unit=units.get("k_unit")
    )
    spectra: list[Spectrum] = []
    for group in _group_rows([conditions[name] for name in varying], rows):
        group_conditions = {name: column[group[0]].item() for name, column in conditions.items()}
        description = ", ".join(
            f"{name} {_format_condition(group_conditions[name])}" for name in varying
        )
        source = f"{table.source} ({description})" if varying else table.source
        # The notes belong to the file, so only its first spectrum carries them.
        notes = () if spectra else table.notes
        spectrum = dataclasses.replace(
            points.take_points(group), source=source, notes=notes, **group_conditions
        )
        spectra.append(
            _validate_and_sort(spectrum, None if table.lines is None else table.lines[group])
        )
    return spectra


def _format_condition(condition: float | str) -> str:
    return repr(condition) if isinstance(condition, str) else f"{condition:.12g}"


def _extract_conditions(
    table: Table, value: Floats
) -> tuple[dict[str, np.ndarray], NDArray[np.intp]]:
    """Return the columns that distinguish spectra, and the rows in which none is blank."""
    conditions = {}
    assigned = np.ones(value.size, bool)
    for name in CONDITIONS:
        column: np.ndarray | None = table.text.get(name, table.columns.get(name))
        if column is None:
            continue
        blank = np.isin(column, ("", "nan")) if name in table.text else np.isnan(column)
        if blank.all():
            continue
        invalid = blank if name in table.text else ~np.isfinite(column)
        if name == "temperature":
            invalid = invalid | (column < 0)
        if (invalid := invalid & ~np.isnan(value)).any():
            row = int(invalid.argmax())
            formatted_value = "blank" if blank[row] else _format_condition(column[row])
            raise InputError(
                f"{table.locate_row(row)}: {name} is {formatted_value}. Give it on every row."
            )
        conditions[name] = column
        assigned &= ~blank
    return conditions, np.flatnonzero(assigned)


def _group_rows(columns: Sequence[np.ndarray], rows: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """Group `rows` by their values in `columns`, in the order of first appearance."""
    group = np.zeros(rows.size, int)
    for column in columns:
        distinct, index = np.unique(column[rows], return_inverse=True)
        _, first, index = np.unique(
            group * distinct.size + index, return_index=True, return_inverse=True
        )
        group = first[index]  # each group is numbered by its first row
    order = np.argsort(group, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(group[order])) + 1)


def _validate_and_sort(points: Spectrum, lines: ArrayLike | None = None) -> Spectrum:
    """Sort the points; raise `InputError` with the line of an invalid one. NaN values remain."""
    source, (frequency_name, _, value_name) = points.source, points.names
    frequency, k, value = (np.asarray(a, float) for a in (points.frequency, points.k, points.value))
    sigma = None if points.sigma is None else np.asarray(points.sigma, float)
    check_point_count(value.size, source)

    def reject_points(invalid: Any, name: str, column: Floats, rule: str) -> None:
        if invalid.any():
            i = int(np.argmax(invalid))
            location = f"at {frequency_name} = {frequency[i]:g}, k = {k[i]:g}"
            if lines is not None:
                location = f"line {np.asarray(lines)[i]}"
            formatted_value = "blank" if np.isnan(column[i]) else f"{column[i]:g}"
            raise InputError(f"{source}, {location}: {name} is {formatted_value}, but {rule}")

    if sigma is not None and np.isnan(sigma).all():
        sigma = None  # an empty column
    if sigma is not None:
        value = np.where(np.isnan(sigma), np.nan, value)
    # A few blank coordinates are missing points. Many suggest merged cells, and are refused below.
    missing_coordinate = np.isnan(frequency) | np.isnan(k)
    if np.count_nonzero(missing_coordinate & ~np.isnan(value)) < value.size / 4:
        value = np.where(missing_coordinate, np.nan, value)
    present = ~np.isnan(value)
    for name, column in ((frequency_name, frequency), ("k", k), (value_name, value)):
        reject_points(present & ~np.isfinite(column), name, column, "it must be a finite number.")
    if sigma is None:
        negated_quantity = "Im Σ" if points.laboratory else "-Im G"
        rule = (
            f"it must be positive. If this column is {negated_quantity}, flip its sign; "
            "if it is noisy, add a column sigma."
        )
        # At T = 0, Im G vanishes at ω = 0.
        is_zero_at_origin = (value == 0) & (frequency == 0) & (not points.laboratory)
        reject_points((value <= 0) & ~is_zero_at_origin, value_name, value, rule)
    else:
        invalid = present & ~(np.isfinite(sigma) & (sigma > 0))
        reject_points(invalid, "sigma", sigma, "a standard deviation must be positive and finite.")
        if np.count_nonzero(value < -3 * sigma) > np.count_nonzero(present) / 2:
            reject_points(
                value < -3 * sigma, value_name, value, "it must be positive. Flip its sign."
            )
    if (count := np.count_nonzero(present)) < MIN_POINTS:
        raise InputError(
            f"{source} has too few points: {count} with a value and {value.size - count} missing. "
            f"A fit needs at least {MIN_POINTS}."
        )
    # Adding 0 turns -0.0 into 0.0, so that both are one point.
    points = dataclasses.replace(
        points, frequency=frequency + 0.0, k=k + 0.0, value=value, sigma=sigma
    )
    keys = (value, frequency, k) if sigma is None else (sigma, value, frequency, k)
    return points.take_points(np.lexsort(keys))


@as_entry_point
def gridded(
    frequency: ArrayLike, k: ArrayLike, values: ArrayLike, laboratory: bool = False
) -> "xr.DataArray":
    """Label values on a grid as a spectrum, which can be fitted, plotted and written.

    Args:
        frequency: The n frequencies ω in bulk units; if `laboratory`, energies in eV from E_F.
        k: The m momenta, in bulk units; if `laboratory`, in 1/Å.
        values: Shape (n, m). Im G; if `laboratory`, the linewidth Σ'' in eV.
        laboratory: Whether the data are linewidths in laboratory units.

    Returns:
        A DataArray `spectral` on (`omega`, `k`), or `linewidth` on (`energy`, `k`).

    Example:
        >>> spectrum = hf.gridded([0.5, 1.0], [0.0, 1.0, 2.0], np.ones((2, 3)))
        >>> spectrum.name, spectrum.dims
        ('spectral', ('omega', 'k'))
    """
    axis = get_column_names(laboratory)[0]
    return _build_array(values, (axis, "k"), {axis: frequency, "k": k}, laboratory)


def as_array(*spectra: Spectrum) -> "xr.DataArray":
    """Convert spectra to an array on (frequency, k) if one fills a grid, else on `point`.

    The conditions of the spectra are coordinates, which are scalar if all agree.
    """
    first = spectra[0]
    frequency, k, value = (
        np.concatenate([getattr(spectrum, name) for spectrum in spectra])
        for name in ("frequency", "k", "value")
    )
    frequencies, momenta = np.unique(frequency), np.unique(k)
    if (
        len(spectra) == 1
        and frequencies.size * momenta.size == value.size
        and np.array_equal(frequency, np.tile(frequencies, momenta.size))
        and np.array_equal(k, np.repeat(momenta, frequencies.size))
    ):
        array = gridded(frequencies, momenta, value.reshape(momenta.size, -1).T, first.laboratory)
    else:
        coords = {first.names[0]: ("point", frequency), "k": ("point", k)}
        array = _build_array(value, ("point",), coords, first.laboratory)
    if any(spectrum.sigma is not None for spectrum in spectra):
        sigma = np.concatenate([s.value * np.nan if s.sigma is None else s.sigma for s in spectra])
        array.coords["sigma"] = array.dims, sigma.reshape(array.shape[::-1]).T
    sizes = [spectrum.value.size for spectrum in spectra]
    for name in CONDITIONS:
        values = [getattr(spectrum, name) for spectrum in spectra]
        if len(set(values)) > 1:
            array.coords[name] = "point", np.repeat(values, sizes)
        elif values[0] is not None:
            array.coords[name] = values[0]
    array.attrs |= {name: unit for name in AXIS_UNIT_NAMES if (unit := getattr(first, name))}
    if first.notes:
        array.attrs["notes"] = "\n".join(first.notes)
    return array.assign_attrs(source=first.source)


def _build_array(
    values: ArrayLike, dims: tuple[str, ...], coords: dict[str, Any], laboratory: bool
) -> "xr.DataArray":
    import xarray as xr

    array = xr.DataArray(values, coords, dims, name=get_column_names(laboratory)[2])
    if laboratory:
        array["energy"].attrs["units"] = "eV"
        array["k"].attrs["units"] = "1/Å"
    return array
