"""A written spectrum reads back unchanged, and replaces no file by accident."""

import csv

import numpy as np
import pytest
import xarray as xr

import holofermi as hf
from holofermi.spectra.files import load_spectrum

OMEGA, K = np.linspace(0.1, 1, 6), np.linspace(0, 0.7, 5)
SPECTRUM = hf.gridded(OMEGA, K, np.random.default_rng(0).uniform(1, 3, (6, 5)))


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_encodings_are_not_inherited(tmp_path, dtype):
    packing = {"dtype": dtype, "scale_factor": 1e-4, "_FillValue": -32768}
    encoding = dict.fromkeys(("spectral", "omega", "k", "sigma"), packing)
    SPECTRUM.assign_coords(sigma=SPECTRUM / 10).to_netcdf(tmp_path / "in.nc", encoding=encoding)
    spectrum = xr.load_dataarray(tmp_path / "in.nc")
    spectrum.values *= np.pi
    spectrum["sigma"].values *= 100 * np.pi
    spectrum["k"] = spectrum["k"].copy(data=10 * np.pi * K)
    assert all(array.encoding["dtype"] == dtype for array in (spectrum, spectrum.k, spectrum.sigma))
    hf.write_spectrum(spectrum, tmp_path / "out.nc")
    xr.testing.assert_equal(xr.load_dataarray(tmp_path / "out.nc"), spectrum)


@pytest.mark.parametrize("name", ["s.csv", "s.nc"])
def test_existing_file_is_replaced_only_with_overwrite(tmp_path, name):
    (path := tmp_path / name).write_text("previous")
    with pytest.raises(hf.InputError, match="`overwrite=True`"):
        hf.write_spectrum(SPECTRUM, path)
    assert path.read_text() == "previous"
    hf.write_spectrum(SPECTRUM, path, overwrite=True)
    xr.testing.assert_equal(hf.read_spectrum(path), SPECTRUM)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
@pytest.mark.parametrize(
    "text", ["=2+2", "+A1", "-A1", "@SUM(A1)", "=A1'", "a;=2+2", 'a\t=2+2,"b"', "run # 3"]
)
def test_formulas_in_headings_and_labels_are_escaped_and_read_back(tmp_path, suffix, text):
    path = tmp_path / f"s{suffix}"
    hf.write_spectrum(SPECTRUM.assign_coords({text: 1.0, "state": text}), path)
    with path.open(newline="") as file:
        header, row, *_ = csv.reader(file, delimiter="," if suffix == ".csv" else "\t")
    assert header[3] == row[4] == ("'" + text if text[0] in "=+-@" else text)
    spectrum = hf.read_spectrum(path)
    xr.testing.assert_equal(spectrum, SPECTRUM.assign_coords(state=text))
    assert repr(" ".join(text.split())) in spectrum.attrs["notes"]


@pytest.mark.parametrize("suffix", [".csv", ".nc"])
@pytest.mark.parametrize("units", [{"omega_unit": "mu", "k_unit": "mu"}, {"omega_unit": "T"}, {}])
def test_axis_units_survive_round_trip(tmp_path, suffix, units):
    hf.write_spectrum(SPECTRUM.assign_attrs(units), path := tmp_path / f"s{suffix}")
    assert hf.read_spectrum(path).attrs == units | {"source": str(path)}
    assert load_spectrum(path).omega_unit == units.get("omega_unit")


def test_mixed_axis_units_in_one_file_are_rejected(tmp_path):
    spectrum = SPECTRUM.assign_coords(omega_unit=("k", ["mu", "mu", "T", "T", "T"]))
    hf.write_spectrum(spectrum, tmp_path / "s.csv")
    with pytest.raises(hf.InputError, match=r"omega_unit has the values \['T', 'mu'\]"):
        hf.read_spectrum(tmp_path / "s.csv")


def test_fit_rejects_different_units_for_one_black_hole():
    in_mu = (2 * SPECTRUM).assign_attrs(omega_unit="mu", k_unit="mu")
    with pytest.raises(hf.InputError, match="omega_unit mu, but spectrum 1"):
        hf.fit([SPECTRUM, in_mu], "ads4", mass=0.1)
    conductivity = {"omega": [1, 2], "re_sigma": [1, 1], "omega_unit": "T"}
    with pytest.raises(hf.InputError, match=r"omega_unit T, but .* has mu"):
        hf.fit(in_mu, "ads4", mass=0.1, model="einstein-maxwell", conductivity=conductivity)
