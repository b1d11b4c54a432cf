"""Read tables of σ or ε against energy and temperature, and of the resistivity."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from holofermi.entry_points import as_entry_point
from holofermi.errors import InputError
from holofermi.io.headings import RESISTIVITY_ALIASES, Columns, Label
from holofermi.io.tables import Floats, Table, parse_table, read_single_sheet, read_table
from holofermi.optics.conductivity import VACUUM_PERMITTIVITY
from holofermi.spectra.units import ENERGY_UNITS, TEMPERATURE_UNITS, get_unit_factor
from holofermi.terms.grid import Complexes

WAVENUMBER = 1.239841984e-4  # eV per 1/cm
_MAX_ENERGY = 50.0  # eV: a column without a unit that exceeds this is in meV or 1/cm
_MAX_TEMPERATURE = 2000.0  # K

# Factors to eV, S/cm and µΩ cm, by the spelling that `_spell_unit` and `normalise_unit` give.
_PHOTON_UNITS = ENERGY_UNITS | {"thz": 4.135667697e-3}
_PHOTON_UNITS |= dict.fromkeys(("1/cm", "/cm", "cm-1", "invcm", "wavenumber"), WAVENUMBER)
_PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "n": 1e-9}
_LENGTHS = {"cm": 1.0, "m": 100.0}
_RESISTIVITY_UNITS = {
    f"{prefix}ohm{length}": 1e6 * size * centimetres
    for prefix, size in _PREFIXES.items()
    for length, centimetres in _LENGTHS.items()
}
_CONDUCTIVITY_UNITS = {
    pattern.format(prefix, length): 1 / (size * centimetres)
    for prefix, size in _PREFIXES.items()
    for length, centimetres in _LENGTHS.items()
    for pattern in ("1/{}ohm{}", "1/{}ohm/{}", "{}ohm{}-1", "{}ohm-1{}-1")
} | {"s/cm": 1.0, "scm-1": 1.0, "ks/cm": 1e3, "s/m": 1e-2, "sm-1": 1e-2}

_ENERGY_NAME = re.compile(
    r"(photon_?)?energy|e|[hħ]?_?(omega|ω|w|nu|ν)|hbar_?omega|freq(uency)?|wave_?numbers?"
)
_TEMPERATURE_NAMES = [name + unit for name in ("temperature", "temp", "t") for unit in ("", "_k")]
_QUANTITY = r"(?P<quantity>sigma|sig|σ|(?:optical)?conductivity|epsilon|eps|ε|ϵ)"
_PARTS = {"1": "1|re|real|'|′", "2": "2|im|imag|''|′′|\""}
_KELVIN = re.compile(r"(?:(?<![a-z])t\s*=?\s*)?(?<![\d.])(\d+(?:[.,]\d+)?)\s*K(?![a-z])", re.I)
_BARE_KELVIN = re.compile(r"(?<=[12])[_ ]T?\d+(?:\.\d+)?$")  # as in sigma1_100
# Between spaces, the temperature in `Eps1 9 K` would be a heading of its own.
_DETACHED_KELVIN = re.compile(r"(?<=[^\s,;|#\"]) +(\d+(?:\.\d+)?) ?K\b")


class Spectrum(NamedTuple):
    """σ in S/cm at one temperature. Its imaginary part is NaN if it was not measured."""

    temperature: float
    energy: Floats
    conductivity: Complexes


class Resistivity(NamedTuple):
    """ρ in µΩ cm, against a rising temperature in K."""

    temperature: Floats
    resistivity: Floats


def _classify_heading(heading: str) -> tuple[str, str]:
    """Return a column's name, as `energy` or `sigma1@100.0`, and its unit; or an empty name."""
    heading = _BARE_KELVIN.sub(r"\g<0>K", heading.lstrip("# "))
    kelvin = _KELVIN.search(heading)
    text = re.sub(r"[(\[]\s*[)\]]|@|\bat\b", "", _KELVIN.sub("", heading)).strip(" _,")
    # The argument in Re(σ) or σ1(ω) is no unit.
    text = re.sub(r"(?i)\((ω|omega|w)\)|^(re|im)\s*[(\[](\w+)[)\]]", _drop_brackets, text)
    label = Label.parse(re.sub(r"(?<=[)\]])_", " ", text).replace("/sigma", "_sigma"))
    if not kelvin and _ENERGY_NAME.fullmatch(label.name):
        return "energy", label.unit or "1/cm" * label.name.startswith("wave")
    if not kelvin and label.name in _TEMPERATURE_NAMES:
        return "temperature", label.unit
    for part, words in _PARTS.items():
        patterns = (f"{_QUANTITY}(?:{words})", f"(?:{words}){_QUANTITY}")
        for match in filter(None, (re.fullmatch(p, label.name.replace("_", "")) for p in patterns)):
            quantity = "epsilon" if match["quantity"][0] in "eεϵ" else "sigma"
            suffix = f"@{float(kelvin[1].replace(',', '.'))}" if kelvin else ""
            return quantity + part + suffix, label.unit
    return "", ""


def _drop_brackets(match: re.Match[str]) -> str:
    return "" if match[1] else f"{match[2]} {match[3]}"


@dataclass(frozen=True)
class _OpticalColumns(Columns):
    """An energy and a dissipative part, each of which may have a temperature in its heading."""

    @property
    def expected(self) -> str:
        return (
            "energy,temperature and sigma1,sigma2 or epsilon1,epsilon2; or energy and a pair "
            "such as 'sigma1 100K','sigma2 100K' for each temperature"
        )

    def find_nearest_layout(self, labels: Sequence[Label]) -> tuple[Sequence[str], list[str]]:
        names = {_classify_heading(label.heading)[0].partition("@")[0] for label in labels}
        layout = ("energy", "epsilon2" if names & {"epsilon1", "epsilon2"} else "sigma1")
        layout = ("energy", "sigma1") if "sigma1" in names else layout
        return layout, [name for name in layout if name not in names]

    def locate_columns(self, labels: Sequence[Label], location: str) -> dict[str, int]:
        indices: dict[str, int] = {}
        for index, label in enumerate(labels):
            if (name := _classify_heading(label.heading)[0]) in indices:
                raise InputError(
                    f"{location}: the columns {labels[indices[name]].heading!r} and "
                    f"{label.heading!r} hold the same quantity. Keep one, or put each one's "
                    "temperature in its heading, as in 'sigma1 100K'."
                )
            if name:
                indices[name] = index
        return indices


def _spell_unit(unit: str) -> str:
    unit = re.sub("[Ωω]|ohms?", "ohm", re.sub("[µμ]|micro", "u", unit.lower()))
    return re.sub(r"[()·⋅×]|-(?=c?m)", "", unit.replace("milli", "m"))


def _convert_column(table: Table, name: str, factors: dict[str, float], expected: str) -> Floats:
    label = table.labels[name]
    stated_name, stated_unit = _classify_heading(label.heading)
    # `label.unit` may come from a row of units, or be a temperature in brackets.
    is_own_unit = not stated_name or not (stated_unit or Label.parse(label.heading).unit)
    unit = label.unit if is_own_unit else stated_unit
    location = f"{table.source}: the column {label.heading!r}"
    if name == "energy" and not unit and (top := np.nanmax(table.columns[name])) > _MAX_ENERGY:
        raise InputError(
            f"{location} reaches {top:g} and has no unit. Write its heading as 'energy (meV)' or "
            "'energy (1/cm)'."
        )
    return table.columns[name] * get_unit_factor(_spell_unit(unit), factors, location, expected)


def _parse_optics(lines: Sequence[str], source: str) -> Table:
    joined = [_DETACHED_KELVIN.sub(r"_\1K", line) if "K" in line else line for line in lines]
    return parse_table(joined, source, _OpticalColumns(()))


def _extract_spectra(table: Table, path: Path) -> Iterator[Spectrum]:
    energy = _convert_column(table, "energy", _PHOTON_UNITS, "eV, meV, 1/cm or THz")
    if (is_negative := energy < 0).any():
        raise InputError(f"{table.locate_row(int(is_negative.argmax()))}: the energy is negative.")
    parts = defaultdict[str, dict[str, Floats]](dict)
    for name in (name for name in table.columns if name not in ("energy", "temperature")):
        quantity, _, kelvin = name.partition("@")
        units = (_CONDUCTIVITY_UNITS, "S/cm") if "sigma" in name else ({"1": 1.0}, "units of ε₀")
        parts[kelvin][quantity] = _convert_column(table, name, *units)
    for kelvin, columns in parts.items():
        sigma, missing = np.empty(energy.size, complex), np.full(energy.size, np.nan)
        if "sigma1" in columns:
            sigma.real, sigma.imag = columns["sigma1"], columns.get("sigma2", missing)
        elif "epsilon2" in columns:
            sigma.real = VACUUM_PERMITTIVITY * energy * columns["epsilon2"]
            sigma.imag = VACUUM_PERMITTIVITY * energy * (1 - columns.get("epsilon1", missing))
        else:
            raise InputError(
                f"{table.source} has no sigma1 or epsilon2{f' at {kelvin} K' * bool(kelvin)}. "
                "Add that column, or remove the other part's."
            )
        temperatures = np.broadcast_to(
            float(kelvin) if kelvin else _read_temperatures(table, path), energy.shape
        )
        if (is_unknown := np.isfinite(sigma.real) & ~np.isfinite(energy + temperatures)).any():
            raise InputError(
                f"{table.locate_row(int(is_unknown.argmax()))}: the energy or the temperature is "
                "not finite. Give both in every row."
            )
        for temperature in np.unique(temperatures[np.isfinite(temperatures)]):
            rows = temperatures == temperature
            yield Spectrum(float(temperature), energy[rows], sigma[rows])


def _read_temperatures(table: Table, path: Path) -> Floats | float:
    if "temperature" in table.columns:
        return _convert_column(table, "temperature", TEMPERATURE_UNITS, "K")
    if len(kelvins := _KELVIN.findall(path.stem)) != 1:
        raise InputError(
            f"{table.source} gives no temperature. Add a column `temperature`, or put it in the "
            "headings as in 'sigma1 100K', or in the file's name as in sample_100K.csv."
        )
    return float(kelvins[0].replace(",", "."))


def _validate_spectrum(spectrum: Spectrum, source: str) -> Spectrum:
    """Return the spectrum's finite points at ω > 0, in rising order."""
    temperature, energy, sigma = spectrum
    if not 0 < temperature <= _MAX_TEMPERATURE:
        raise InputError(
            f"{source} has the temperature {temperature:g}, but it must be in K, above 0 and at "
            f"most {_MAX_TEMPERATURE:g}."
        )
    is_valid = np.isfinite(sigma.real) & (energy > 0) & ~np.isinf(sigma.imag)
    order = np.flatnonzero(is_valid)[np.argsort(energy[is_valid], kind="stable")]
    energy, sigma = energy[order], sigma[order]
    is_repeat = np.diff(energy, prepend=0) == 0
    if (is_conflict := is_repeat & (np.diff(sigma.real, prepend=0) != 0)).any():
        raise InputError(
            f"{source} has two values at {temperature:g} K and {energy[is_conflict][0]:g} eV. "
            "Keep one."
        )
    return Spectrum(temperature, energy[~is_repeat], sigma[~is_repeat])


def _merge_spectra(spectra: Sequence[Spectrum], source: str) -> list[Spectrum]:
    """Return one valid spectrum for each temperature that has data, from cold to warm."""
    parts = defaultdict[float, list[Any]](list)
    for spectrum in spectra:
        parts[spectrum.temperature].append(spectrum[1:])
    merged = [
        _validate_spectrum(Spectrum(kelvin, *map(np.concatenate, zip(*part, strict=True))), source)
        for kelvin, part in sorted(parts.items())
    ]
    if not (merged := [spectrum for spectrum in merged if spectrum.energy.size]):
        raise InputError(f"{source} has no finite value at a positive energy.")
    if np.median(merged[-1].conductivity.real) <= 0:  # a colder one may be a superconductor's
        raise InputError(
            f"{source}: σ₁ or ε₂ is negative at {merged[-1].temperature:g} K. Flip its sign, or "
            "check the order of the columns."
        )
    return merged


@as_entry_point
def read_optics(path: str | Path | Sequence[str | Path]) -> xr.DataArray:
    """Read the optical conductivity or the dielectric function from one table or several.

    A table has `energy,temperature` and `sigma1,sigma2` or `epsilon1,epsilon2`, or a pair of
    columns such as `Eps1 100K`, `Eps2 100K` for each temperature. `sigma1` or `epsilon2` alone is
    enough. A heading may state a unit: eV, meV, 1/cm or THz, and S/cm, S/m or 1/(Ω cm).

    Args:
        path: A text file or a workbook, or a list of them.

    Returns:
        The complex σ = -iε₀ω(ε - 1) in S/cm, against `temperature` in K and `energy` in eV. A
        value or an imaginary part that the files lack is NaN.

    Example:
        >>> data = hf.read_optics("epsilon.txt")
        >>> data.real.sel(temperature=100).plot()
    """
    paths = [Path(p) for p in ([path] if isinstance(path, str | os.PathLike) else path)]
    tables = {file: read_single_sheet(file, _parse_optics) for file in paths}
    source = ", ".join(map(str, paths))
    parts = [part for file, table in tables.items() for part in _extract_spectra(table, file)]
    spectra = _merge_spectra(parts, source)
    energy = np.unique(np.concatenate([spectrum.energy for spectrum in spectra]))
    values = np.full((len(spectra), energy.size), complex(np.nan, np.nan))
    for row, spectrum in zip(values, spectra, strict=True):
        row[np.searchsorted(energy, spectrum.energy)] = spectrum.conductivity
    notes = "\n".join(note for table in tables.values() for note in table.notes)
    temperatures = [spectrum.temperature for spectrum in spectra]
    return build_array(temperatures, energy, values).assign_attrs(source=source, notes=notes)


def build_array(temperature: Sequence[float], energy: Floats, sigma: Complexes) -> xr.DataArray:
    """Return σ as the labelled array that `read_optics` gives."""
    coordinates = {
        "temperature": ("temperature", np.array(temperature, float), {"units": "K"}),
        "energy": ("energy", energy, {"units": "eV"}),
    }
    return xr.DataArray(sigma, coordinates, list(coordinates), "conductivity", {"units": "S/cm"})


def split_array(data: Any) -> list[Spectrum]:
    """Return the spectra of an array like that of `read_optics`. A real array holds σ₁."""
    axes = {"temperature": (TEMPERATURE_UNITS, "K"), "energy": (_PHOTON_UNITS, "eV")}
    if not (isinstance(data, xr.DataArray) and {*data.dims} <= {*axes} <= {*data.coords}):
        raise InputError(
            "Optical data must be σ in S/cm with the coordinates `temperature` and `energy`, as "
            "`read_optics` returns it."
        )
    data = data.expand_dims([axis for axis in axes if axis not in data.dims]).transpose(*axes)
    temperatures, energy = (
        data[axis].values * get_unit_factor(data[axis].attrs.get("units", ""), factors, axis, unit)
        for axis, (factors, unit) in axes.items()
    )
    unit = _spell_unit(data.attrs.get("units", ""))
    sigma = data.values.astype(complex)
    for part in (sigma.real, sigma.imag):
        part *= get_unit_factor(unit, _CONDUCTIVITY_UNITS, "The array", "S/cm")
    if not np.iscomplexobj(data):
        sigma.imag = np.nan
    spectra = [Spectrum(float(t), energy, row) for t, row in zip(temperatures, sigma, strict=True)]
    return _merge_spectra(spectra, data.attrs.get("source", "The array"))


def read_resistivity(source: Any) -> Resistivity:
    """Read a file, or take the columns `temperature` (K) and `resistivity` (µΩ cm) of a table."""
    if isinstance(source, Path):
        aliases = dict.fromkeys(_TEMPERATURE_NAMES, "temperature") | RESISTIVITY_ALIASES
        table = read_table(source, Columns([("temperature", "resistivity")], aliases=aliases))
        temperature = _convert_column(table, "temperature", TEMPERATURE_UNITS, "K")
        resistivity = _convert_column(table, "resistivity", _RESISTIVITY_UNITS, "µΩ cm")
    else:
        try:
            temperature, resistivity = (np.asarray(source[n], float) for n in Resistivity._fields)
        except IndexError, KeyError, TypeError, ValueError:
            raise InputError(
                "`resistivity` must be a file, or a table with the columns `temperature` in K and "
                "`resistivity` in µΩ cm."
            ) from None
    rows = np.flatnonzero(np.isfinite(temperature + resistivity))
    if not np.any(resistivity[rows] > 0) or np.any(temperature[rows] < 0):
        raise InputError("`resistivity` needs positive values, at temperatures in K.")
    rows = rows[np.argsort(temperature[rows], kind="stable")]
    return Resistivity(temperature[rows], resistivity[rows])
