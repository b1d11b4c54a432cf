"""Size limits apply to the expanded data, before a compressed file is expanded."""

import tracemalloc
import zipfile

import h5netcdf
import numpy as np
import openpyxl
import pytest
from openpyxl.styles import Font

import holofermi as hf
from holofermi.io.tables import read_columns

OMEGA, K = np.linspace(0.1, 1, 6), np.linspace(0, 1, 5)


@pytest.fixture
def workbook():
    workbook = openpyxl.Workbook()
    workbook.active.append(["omega", "k", "spectral"])
    for omega in OMEGA:
        for k in K:
            workbook.active.append([omega, k, 1 + omega + k])
    return workbook


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr("holofermi.io.text.MAX_BYTES", 2**18)


@pytest.mark.parametrize("cell", ["XFD1048576", "XFD2", "A100000"])
def test_formatted_empty_cell_does_not_extend_sheet(tmp_path, workbook, cell):
    workbook.active[cell].font = Font(bold=True)
    workbook.save(path := tmp_path / "s.xlsx")
    np.testing.assert_allclose(hf.read_spectrum(path), 1 + OMEGA[:, None] + K)


def test_distant_value_is_reported_with_its_row(tmp_path, workbook):
    workbook.active["XFD100000"] = "stray"
    workbook.save(path := tmp_path / "s.xlsx")
    with pytest.raises(hf.InputError, match="line 100000"):
        hf.read_spectrum(path)


def test_limit_applies_to_padded_rows(tmp_path, workbook, small_limit):
    workbook.active["XFD1"] = "remark"
    workbook.save(path := tmp_path / "s.xlsx")
    with pytest.raises(hf.InputError, match="sheet Sheet, expands to more than"):
        hf.read_spectrum(path)


@pytest.mark.parametrize("suffix", [".xlsx", ".xlsm", ".npz"])
def test_limit_applies_to_expanded_archive(tmp_path, small_limit, suffix):
    with zipfile.ZipFile(path := tmp_path / f"s{suffix}", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("member", bytes(2**20))
    assert path.stat().st_size < 2**12
    with pytest.raises(hf.InputError, match="expands to more than"):
        hf.read_spectrum(path)


@pytest.mark.parametrize("shape", [(10**8, 5), (10**4, 10**4)], ids=["axis", "values"])
@pytest.mark.parametrize(
    "read", [hf.read_spectrum, lambda path: read_columns(path, ["omega", "spectral"])]
)
def test_oversized_netcdf_is_rejected_before_it_is_read(tmp_path, shape, read):
    import pandas  # noqa: F401  (so that the peak below excludes the imports)
    import xarray  # noqa: F401

    with h5netcdf.File(path := tmp_path / "s.nc", "w") as file:
        file.dimensions = dict(zip(("omega", "k"), shape, strict=True))
        for name, dims in {"omega": ["omega"], "k": ["k"], "spectral": ["omega", "k"]}.items():
            file.create_variable(name, dims, float, compression="gzip")
    tracemalloc.start()
    try:
        with pytest.raises(hf.InputError, match=r"the limit is 2,000,000|more than 512 MB"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 10**8
    finally:
        tracemalloc.stop()
