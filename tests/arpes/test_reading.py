import contextlib
import sys
import types

import numpy as np
import openpyxl
import pytest
import xarray as xr
from small_cut import (
    ANGLE,
    ENERGY,
    IMAGE,
    KINETIC,
    K,
    assert_is_the_cut,
    igor_packed,
    igor_text,
    igor_wave,
    joined,
    long_table,
    matrix,
    scienta,
)

from holofermi.arpes.io.reading import as_cut, read_cut
from holofermi.arpes.io.selection import SelectionNeeded
from holofermi.errors import InputError

FILES = {
    "little.ibw": igor_wave("<"),
    "big.IBW": igor_wave(">"),
    "little.pxt": igor_packed("<", igor_wave("<")),
    "big.pxt": igor_packed(">", igor_wave(">")),
    "cut.itx": igor_text(),
    "ses.txt": scienta(IMAGE),
    "ses-comma.txt": scienta(IMAGE).replace(".", ","),
    "ses-nul.txt": scienta(IMAGE).replace("=scan1", "=scan1\0\0old\0\0") + "\r\n\0\0",
    "long.csv": long_table(),
    "unicode-text.csv": long_table().replace(",", "\t").encode("utf-16"),
    "big-endian.csv": ("\ufeff" + matrix()).encode("utf-16-be"),
    "windows-1252.csv": long_table("Ekin,angle (°),counts").encode("cp1252"),
    "itx.txt": igor_text(),
    "matrix.csv": matrix(),
    "matrix-comma.csv": "My cut\n" + matrix("Ekin/theta", ";").replace(".", ","),
}


@pytest.mark.parametrize("name", FILES)
def test_formats_give_equal_cuts(saved, name):
    cut = read_cut(saved(name, FILES[name]))
    assert_is_the_cut(cut)
    assert name.endswith("csv") or cut.attrs["Sample"] == "Bi2201"


ARRAYS = {
    "erlab": xr.DataArray(IMAGE.T, {"kx": K, "eV": ENERGY}, attrs={"hv": 21.2}),
    "descending": xr.DataArray(IMAGE[::-1, ::-1], {"eV": ENERGY[::-1], "kp": K[::-1]}),
    "binding": xr.DataArray(IMAGE, {"binding_energy": -ENERGY, "k": K}),
    "negative binding": xr.DataArray(IMAGE, {"Binding Energy [eV]": ENERGY, "k": K}),
    "meV and nm": xr.DataArray(IMAGE, {"E (meV)": 1e3 * ENERGY, "k (1/nm)": 10 * K}),
    "stale label": xr.DataArray(IMAGE, {"Kinetic Energy [eV]": ENERGY, "k": K}),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_array_conventions(name):
    cut = as_cut(ARRAYS[name])
    assert_is_the_cut(cut, energy=ENERGY, k=K)
    assert bool(cut.attrs["notes"]) == ("binding" in name or "stale" in name)
    xr.testing.assert_identical(as_cut(cut), cut)


def test_pyarpes_angles_are_radians():
    array = xr.DataArray(IMAGE, {"eV": ENERGY, "phi": np.radians(ANGLE)}).assign_coords(alpha=1.57)
    assert as_cut(array).tilt == 0
    assert_is_the_cut(as_cut(array).drop_vars("tilt"), energy=ENERGY, angle=ANGLE)


@pytest.mark.parametrize(
    "coords, message, axes",
    [
        ({"energy": 1e3 * ENERGY, "k": K}, "Is it in meV", "energy (meV),k"),
        ({"energy": -ENERGY, "k": K}, "Is it binding energy", "binding,k"),
        ({"x": ENERGY, "y": K}, "which of", "energy,k"),
        ({"energy": ENERGY, "Y-Scale [mm]": K}, "which of", "energy,k (1/A)"),
    ],
)
def test_ambiguous_axis_requires_axes_option(coords, message, axes):
    array = xr.DataArray(IMAGE, coords)
    with pytest.raises(InputError, match=f"{message}.*`axes="):
        as_cut(array)
    assert_is_the_cut(as_cut(array, axes=axes), energy=ENERGY, k=K)


@pytest.mark.parametrize(
    "energy, k, scale",
    [
        ("-energy", "-k", (-1, -1)),
        ("-Binding Energy (meV)", "k// (Å⁻¹)", (1e3, 1)),
        ("E_F - E (eV)", "$k_{||}$ [nm^-1]", (-1, 10)),
        ("meV", "1/nm", (1e3, 10)),
        ("energy (electron_volt)", "k (1 / angstrom)", (1, 1)),
        ("energy (millielectron_volt)", "k (1 / nanometer)", (1e3, 10)),
        ("y (eV)", "x (1/A)", (1, 1)),
    ],
)
def test_signs_and_units_of_axes_are_applied(energy, k, scale):
    cut = as_cut(xr.DataArray(IMAGE, {energy: scale[0] * ENERGY, k: scale[1] * K}))
    assert_is_the_cut(cut, energy=ENERGY, k=K)
    assert as_cut(cut).attrs.get("file_energy_sign") == ("-1" if scale[0] < 0 else None)


@pytest.mark.parametrize(
    "name",
    ["k (1/a)", "k (π/a)", "k/pi", "k/kF", "k - k_F", "k - 1", "2*k", "2k", "k^2", "k x 10", "|k|"],
)
def test_scaled_or_shifted_axis_is_rejected(saved, name):
    with pytest.raises(InputError):
        as_cut(xr.DataArray(IMAGE, {"energy": ENERGY, name: K}))
    with pytest.raises(InputError):
        read_cut(saved("cut.csv", long_table(f"energy,{name},intensity", ENERGY, K)))


def test_table_records_energy_sign(saved):
    cut = read_cut(saved("cut.csv", long_table("-energy,-k,intensity", -ENERGY, -K)))
    assert_is_the_cut(cut, energy=ENERGY, k=K)
    assert cut.file_energy_sign == "-1"


def test_axis_name_contradicting_unit_is_rejected():
    array = xr.DataArray(IMAGE, {"eV": ENERGY, "deg": ANGLE})
    with pytest.raises(InputError, match=r"by its unit.*cannot be 'k'"):
        as_cut(array, axes="energy,k")


@pytest.mark.parametrize(
    "fault", [np.s_[-2, 3], np.s_[-1], np.s_[:, 2]], ids=["pixel", "row", "column"]
)
@pytest.mark.parametrize("name, sign", [("energy", 1), ("binding", 1), ("binding", -1)])
def test_detector_fault_does_not_flip_energy_axis(fault, name, sign):
    image = IMAGE.copy()
    image[fault] = 1e7
    cut = as_cut(xr.DataArray(image, {name: sign * ENERGY, "k": K}))
    np.testing.assert_array_equal(cut.energy, ENERGY)


@pytest.mark.parametrize("sign", [1, -1])
def test_peak_above_zero_does_not_flip_energy_axis(sign):
    energy = np.linspace(-0.3, 0.03, 12)
    image = np.linspace(100, 160, 12)[:, None] + 0 * K
    cut = as_cut(xr.DataArray(image, {"binding": sign * energy, "k": K}))
    np.testing.assert_array_equal(cut.energy, energy)


def test_ignored_columns_are_noted(saved):
    lines = [f"{line},{'gain' if n == 0 else 1}" for n, line in enumerate(long_table().split("\n"))]
    assert "column 'gain' was ignored" in read_cut(saved("cut.csv", "\n".join(lines))).notes


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("corner", ["", "0", "NaN", None])
def test_matrix_with_blank_corner_requires_axes_option(saved, corner, separator):
    text = matrix("", separator).lstrip(separator) if corner is None else matrix(corner, separator)
    with pytest.raises(InputError, match=r"which of.*`axes="):
        read_cut(saved("cut.txt", text))
    assert_is_the_cut(read_cut(saved("cut.txt", text), axes="kinetic,angle"))


def test_monotonic_data_row_does_not_replace_invalid_axis(saved):
    lines = matrix("").replace(",-3,", ",?,", 1).split("\n")
    lines[1] = joined([16.5, *range(9)], ",")
    with pytest.raises(InputError, match="a number in every cell"):
        read_cut(saved("cut.csv", "\n".join(lines)), axes="kinetic,angle")


def test_workbook_sheets_are_cuts(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Beamtime notes"])
    for title, text in {"matrix": matrix(), "rows": long_table()}.items():
        sheet = workbook.create_sheet(title)
        for line in text.split("\n"):
            sheet.append([c if c[0].isalpha() else float(c) for c in line.split(",")])
    workbook.save(tmp_path / "cuts.xlsx")
    with pytest.raises(SelectionNeeded, match=r"(?s)1  matrix.*2  rows"):
        read_cut(tmp_path / "cuts.xlsx")
    for title in ("matrix", "rows"):
        assert_is_the_cut(read_cut(tmp_path / "cuts.xlsx", title))


def test_numpy_archives(tmp_path):
    path = tmp_path / "cut.npz"
    np.savez(path, data=IMAGE.T, Ekin=KINETIC, angles=ANGLE, hv=21.2, sample="Bi2201")
    assert_is_the_cut(read_cut(path))
    assert read_cut(path).attrs["sample"] == "Bi2201"
    energy, angle = np.meshgrid(KINETIC, ANGLE)
    np.savez(path, Ekin=energy.ravel(), angle=angle.ravel(), counts=IMAGE.T.ravel())
    assert_is_the_cut(read_cut(path))
    square = xr.DataArray(IMAGE[:9], {"kinetic_energy": KINETIC[:9], "angle": ANGLE})
    np.savez(path, data=IMAGE[:9].T, Ekin=KINETIC[:9], angles=ANGLE)
    with pytest.raises(InputError, match=r"square.*`axes`"):
        read_cut(path)
    xr.testing.assert_equal(read_cut(path, axes="angles,Ekin"), square)
    energy, angle = np.meshgrid(KINETIC[:9], ANGLE)
    np.savez(path, data=IMAGE[:9].T, Ekin=energy, angles=angle)
    xr.testing.assert_equal(read_cut(path), square)


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.fits", b"SIMPLE  =  T\0", "FITS"),
        ("a.fit", b"SIMPLE  =  T\0", r"FITS.*Rename it to \.fits"),
        ("a.zip", b"PK\3\4\0", 'Scienta.*loader="da30"'),
        ("a.krx", b"\3\0\0\0", 'MB Scientific.*loader="mbs"'),
        ("a.txt", "Lines\t9\nStart K.E.\t16.5\nDATA:\n1\t2\n", 'MB Scientific.*loader="mbs"'),
        ("a.xy", "# Created by: SpecsLab Prodigy\n1 2\n", "SPECS.*`loader`"),
        ("a.mat", b"MATLAB 5.0\0", "MATLAB.*`loader`"),
        ("a.raw", b"\1\0\2", "not text.*`loader`"),
    ],
)
def test_unsupported_format_error_suggests_loader(saved, name, content, message):
    with pytest.raises(InputError, match=message):
        read_cut(saved(name, content))


def test_loader_delegates_to_erlab(saved, monkeypatch):
    path = saved("a.krx", b"\0")
    monkeypatch.setitem(sys.modules, "erlab.io", None)
    with pytest.raises(InputError, match="pip install erlab"):
        read_cut(path, loader="mbs")
    array = xr.DataArray(IMAGE.T, {"alpha": ANGLE, "eV": KINETIC})
    regions = xr.DataTree.from_dict(
        {"a": (array + 1).to_dataset(name="x"), "b": array.to_dataset(name="x")}
    )
    loaders = {
        "mbs": types.SimpleNamespace(load=lambda file, single: {path: array}[file]),
        "da30": types.SimpleNamespace(load=lambda file, single: regions),
        "i05": types.SimpleNamespace(load=lambda file, single: 1 / 0),
    }
    erlab = types.SimpleNamespace(io=types.SimpleNamespace(loaders=loaders))
    monkeypatch.setitem(sys.modules, "erlab", erlab)
    monkeypatch.setitem(sys.modules, "erlab.io", erlab.io)
    assert_is_the_cut(read_cut(path, loader="mbs"))
    assert_is_the_cut(read_cut(path, "b", loader="da30"))
    with pytest.raises(InputError, match=r"'i05' cannot read.*ZeroDivisionError"):
        read_cut(path, loader="i05")
    with pytest.raises(InputError, match=r"no loader 'x'. It has da30, i05, mbs"):
        read_cut(path, loader="x")


def test_blank_and_absent_pixels_are_nan(saved):
    lines = long_table().split("\n")
    lines[1] = "16.5,-4,"
    cut = read_cut(saved("cut.csv", "\n".join(lines[:-1])))
    assert np.flatnonzero(np.isnan(cut)).tolist() == [0, IMAGE.size - 1]


def test_rows_with_different_momenta_are_resampled(saved):
    rows = (f"{e},{k * (1 + e / 50)},{100 * k * (1 + e / 50) * (e < 0)}" for e in ENERGY for k in K)
    cut = read_cut(saved("cut.csv", "\n".join(["energy,k,intensity", *rows])))
    np.testing.assert_allclose(cut[0, 1:-1], 100 * cut.k[1:-1])


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.ibw", igor_wave("<")[:500], "damaged or truncated"),
        ("a.itx", igor_text().replace("END", ""), "line 3.*truncated"),
        ("a.txt", scienta(IMAGE).rsplit("\n", 1)[0], "12 × 9 points, but 11 rows"),
        ("a.csv", long_table() + "\n16.5,-4,7", "line 2 and line 110: the same pixel"),
        ("a.csv", long_table() + "\n1,x,7", "line 110, column angle"),
        ("a.csv", matrix("energy"), "which of"),
        ("a.csv", matrix().split("\n", 1)[1], "no header"),
        ("a.csv", matrix().replace(",-3,", ",,", 1), "a number in every cell"),
        ("a.ibw", igor_wave("<")[:15] + b"\x7f" + igor_wave("<")[16:], "damaged"),
        ("a.pxt", igor_packed("<", igor_wave("<"))[:-9], "truncated"),
        ("a.nxs", "text", "not an HDF5 file"),
        ("a.nc", "text", "not a NetCDF file"),
    ],
    ids=range(12),
)
def test_malformed_file_error_names_cause(saved, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_cut(saved(name, content))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name", ["cut.itx", "ses.txt", "long.csv", "matrix.csv", "little.ibw", "big.pxt"]
)
def test_fuzzed_file_gives_cut_or_input_error(saved, name):
    rng = np.random.default_rng(1)
    original = FILES[name] if isinstance(FILES[name], bytes) else FILES[name].encode()
    insertions = [
        b"",
        b"\n",
        b",",
        b" ",
        b"-",
        b"[",
        b"=",
        b'"',
        b"nan",
        b"inf",
        b"1e999",
        b"0",
        b"\xff",
        b"9" * 12,
    ]
    success_count = 0
    for _ in range(300):
        content = original
        for _ in range(rng.integers(1, 4)):
            offset = int(len(content) * rng.uniform() ** 2) * rng.choice([-1, 1])
            deleted_length = rng.choice([0, 1, 5, 60, 10_000], p=[0.3, 0.4, 0.15, 0.1, 0.05])
            content = (
                content[:offset]
                + insertions[rng.integers(len(insertions))]
                + content[offset:][deleted_length:]
            )
        with contextlib.suppress(InputError):
            cut = read_cut(saved(name, content))
            assert all((np.diff(cut[dim]) > 0).all() for dim in cut.dims)
            success_count += 1
    assert 0 < success_count < 300


@pytest.mark.parametrize(
    "name, select, energies, angles",
    [
        ("graphene_152.ibw", None, (31.4, 32.1005, 468), (-13.598, 14.179, 383)),
        ("maxiv-bloch-cut.ibw", None, (68.8, 69.8002, 959), (-18.567, 19.089, 795)),
        ("cassiopee-cut1.txt", None, (95.2, 96.5, 131), (-14.583, 15.086, 650)),
        ("bi2212/R99S10042.txt", None, (17, 17.75, 376), (-16.584, 16.911, 240)),
        ("i05-109102.nxs", None, (28.928, 29.79, 863), (-16.034, 16.993, 690)),
        ("example_itx_data.itx", None, (9, 10, 501), (-12.479, 12.479, 600)),
        ("temperature_dependence.nc", "temperature=50", (-1, 0.072, 68), (-15.457, -5.902, 52)),
    ],
)
def test_measured_file_axes(measured, name, select, energies, angles):
    cut = read_cut(measured / name, select)
    assert cut.dims == ("energy" if select else "kinetic_energy", "angle")
    for dim, expected in zip(cut.dims, (energies, angles), strict=True):
        np.testing.assert_allclose(cut[dim], np.linspace(*expected), atol=1e-3)


def test_text_and_packed_exports_agree(measured):
    text, packed = (read_cut(measured / f"cassiopee-cut1.{suffix}") for suffix in ("txt", "pxt"))
    np.testing.assert_array_equal(text, packed)


@pytest.mark.parametrize(
    "name, select, energies, slit",
    [
        ("igor-units.h5", None, (-0.3, 0.04), (0.19, 0.51)),
        ("axis-indices.nxs", None, (-0.3, 0.04), (0.19, 0.51)),
        ("bin-edges.nxs", None, (-0.3, 0.04), (0.19, 0.51)),
        ("type-binding.nxs", None, (-0.3, 0.04), (0.19, 0.51)),
        ("groups.nc", "region2", (-0.3, 0.04), (0.19, 0.51)),
        ("hot-pixel.csv", None, (-0.3, 0.04), (0.19, 0.51)),
        ("indented.itx", None, (16.6, 16.94), (6.9, 15.3)),
        ("non-energy-channel.itx", None, (16.6, 16.94), (6.9, 15.3)),
        ("long-name.pxp", None, (16.7, 17.04), (5, 13.5)),
    ],
)
def test_third_party_file_orientation(measured, name, select, energies, slit):
    cut = read_cut(measured.parent / "cases" / name, select)
    np.testing.assert_allclose([cut[dim][[0, -1]] for dim in cut.dims], [energies, slit], atol=1e-9)
    # Each holds one band of 2 eV Å, whose peak moves an eighth of the way across in these rows.
    peaks = cut.values[[60, 100]].argmax(axis=1) / cut.shape[1]
    assert peaks[1] - peaks[0] == pytest.approx(0.13, abs=0.02)
