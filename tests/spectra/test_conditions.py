"""The columns that distinguish several spectra in one table."""

import numpy as np
import pytest
import xarray as xr

from holofermi.errors import InputError
from holofermi.spectra.data import as_spectra, as_spectrum, gridded
from holofermi.spectra.files import load_spectra, read_spectrum, write_spectrum

OMEGA, K = np.linspace(0.1, 1, 6), np.linspace(0, 0.7, 5)
BASE = gridded(OMEGA, K, 1 + np.arange(30.0).reshape(6, 5))
VALUES = {
    "mass": [0.25, 0.0],
    "charge": [2.0, -1.0],
    "component": ["trace", "11"],
    "temperature": [0.3, 0.1],
    "state": ["=hot, dense", "2"],
}


def write_table(path, header, *suffixes):
    """One copy of the spectrum for each suffix, with their rows interleaved."""
    rows = [
        f"{w},{k},{BASE.values[i, j] * n},{suffix}"
        for i, w in enumerate(OMEGA)
        for j, k in enumerate(K)
        for n, suffix in enumerate(suffixes, 1)
    ]
    (path / "s.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return path / "s.csv"


def assert_two_spectra(spectra, name, values):
    assert [getattr(spectrum, name) for spectrum in spectra] == values
    assert spectra[0].source != spectra[1].source
    for n, spectrum in enumerate(spectra, 1):
        np.testing.assert_array_equal(spectrum.value, n * BASE.values.T.ravel())
        assert all(getattr(spectrum, other) is None for other in VALUES if other != name)


@pytest.mark.parametrize("name", VALUES)
def test_condition_column_splits_table_in_order_of_first_appearance(tmp_path, name):
    path = write_table(
        tmp_path, f"omega,k,spectral,{name.title()}", *(f'"{v}"' for v in VALUES[name])
    )
    assert_two_spectra(load_spectra(path), name, VALUES[name])
    assert_two_spectra(as_spectra(read_spectrum(path)), name, VALUES[name])
    with pytest.raises(InputError, match="the first of 2"):
        as_spectrum(read_spectrum(path))


@pytest.mark.parametrize("suffix", [".csv", ".nc"])
@pytest.mark.parametrize("name", VALUES)
def test_coordinates_split_arrays_and_are_written(tmp_path, name, suffix):
    arrays = [(n * BASE).assign_coords({name: v}) for n, v in enumerate(VALUES[name], 1)]
    stack = xr.concat(arrays, name)
    write_spectrum(stack, tmp_path / f"stack{suffix}")
    write_spectrum(read_spectrum(tmp_path / f"stack{suffix}"), tmp_path / f"points{suffix}")
    for n, array in enumerate(arrays):
        write_spectrum(array, tmp_path / f"{n}{suffix}")
    for spectra in (
        as_spectra(arrays),
        as_spectra(stack),
        as_spectra(xr.concat(arrays, "run")),
        load_spectra(tmp_path / f"stack{suffix}"),
        load_spectra(tmp_path / f"points{suffix}"),
        as_spectra([read_spectrum(tmp_path / f"{n}{suffix}") for n in (0, 1)]),
    ):
        assert_two_spectra(spectra, name, VALUES[name])


def test_formula_in_label_is_escaped(tmp_path):
    write_spectrum(BASE.assign_coords(state="=1+1"), tmp_path / "s.csv")
    assert (tmp_path / "s.csv").read_text().splitlines()[1].endswith(",'=1+1")


def test_attributes_are_not_conditions():
    assert as_spectrum(BASE.assign_attrs(mass=0.25, temperature=8)).mass is None


def test_two_condition_columns_split_jointly(tmp_path):
    path = write_table(tmp_path, "omega,k,spectral,m,component", "1,G22", "0,22", "1,11.0")
    actual = [(s.mass, s.component) for s in load_spectra(path)]
    assert actual == [(1, "22"), (0, "22"), (1, "11")]


def test_state_label_is_case_insensitive_and_may_contain_separators(tmp_path):
    path = write_table(tmp_path, "omega,k,spectral,state", "Café; a\tb", "2", "CAFE\u0301; A\tB")
    assert [(s.state, s.value.size) for s in load_spectra(path)] == [("Café; a\tb", 60), ("2", 30)]


def test_laboratory_temperature_is_converted_to_kelvin(tmp_path):
    path = write_table(tmp_path, "energy,k,linewidth,T (mK)", "8000", "300")
    assert [s.temperature for s in load_spectra(path)] == pytest.approx([8, 0.3])


@pytest.mark.parametrize(
    "header, suffixes, message",
    [
        ("omega,k,spectral,mass", ("1", ""), "line 3: mass is blank"),
        ("omega,k,spectral,state", ("a", ""), "line 3: state is blank"),
        ("omega,k,spectral,component", ("22", "12"), "line 3: component is '12'"),
        ("omega,k,spectral,temperature", ("1", "-1"), "line 3: temperature is -1"),
        ("omega,k,spectral,T/mu", ("1",), "temperature is in 'mu'"),
        ("omega,k,spectral,temperature (K)", ("1",), "temperature is in 'K'"),
        ("energy,k,linewidth,temperature (°C)", ("1",), "temperature is in '°C'"),
        ("omega,k,spectral,mass^2", ("1",), "'mass\\^2' is not plainly mass"),
    ],
)
def test_error_message_names_cause(tmp_path, header, suffixes, message):
    with pytest.raises(InputError, match=message):
        load_spectra(write_table(tmp_path, header, *suffixes))
