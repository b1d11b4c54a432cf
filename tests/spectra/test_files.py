import numpy as np
import openpyxl
import pytest
import xarray as xr

from holofermi.errors import InputError
from holofermi.spectra.data import as_spectrum, gridded
from holofermi.spectra.files import load_spectrum, read_spectrum, write_spectrum

RNG = np.random.default_rng(0)
ENERGY, K = np.linspace(-0.3, -0.01, 6), np.linspace(0, 0.7, 5)
VALUES = np.exp(RNG.normal(size=(6, 5)) * 20)
ROWS = [
    [repr(float(x)) for x in (e, k, VALUES[i, j])]
    for i, e in enumerate(ENERGY)
    for j, k in enumerate(K)
]


def format_table(header="energy,k,linewidth", separator=",", cell=str, rows=ROWS, end="\n"):
    return end.join([header, *(separator.join(map(cell, row)) for row in rows)]) + end


def use_decimal_comma(cell):
    return cell.replace(".", ",")


def replace_line(line, row):
    return format_table(rows=[*ROWS[: line - 2], row, *ROWS[line - 1 :]])


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "s.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return tmp_path / "s.csv"

    return save


FORMS = {
    "clean": format_table(),
    "excel": "\ufeff"
    + format_table("Energy;K;Linewidth", ";", use_decimal_comma, end="\r\n")
    + ";;\r\n",
    "tabs": format_table("energy (eV)\tk [Å⁻¹]\tlinewidth / eV", "\t"),
    "spaces": format_table("energy (eV)  k (1/A)  linewidth", "   "),
    "spaces and decimal commas": format_table("energy k linewidth", " ", use_decimal_comma),
    "quoted decimal commas": format_table(cell=lambda c: f'"{use_decimal_comma(c)}"'),
    "savetxt": format_table("# the energy k linewidth of a sample\n# energy k linewidth", ", "),
    "title": format_table("Sample 3, 8 K\n2024,1,1\n\nenergy,k,linewidth\n\n# note"),
    "unit row": format_table("energy,k,linewidth\neV,1/Å,eV"),
    "shuffled": format_table(rows=[ROWS[i] for i in RNG.permutation(30)]),
    "other columns": format_table(
        "note,linewidth,k,energy,", rows=[["a b", *r[::-1], ""] for r in ROWS]
    ),
    "mixed marks": format_table(
        "energy;k;linewidth", ";", rows=[[use_decimal_comma(r[0]), *r[1:]] for r in ROWS]
    ),
    "mathematica": format_table(cell=lambda c: c.replace("e", "*^")),
    "fractions": format_table(cell=lambda c: "{}/{}".format(*float(c).as_integer_ratio())),
    "precision marks": format_table(
        cell=lambda c: c.replace("e", "`16.*^") if "e" in c else c + "`"
    ),
    "unicode text": format_table("energy\tk (1/Å)\tlinewidth", "\t", end="\r\n").encode("utf-16"),
    "matrix": format_table(
        ",".join(["energy\\k", *map(str, K)]), rows=np.column_stack([ENERGY, VALUES])
    ),
    "transposed matrix": format_table(
        " ".join(["k (1/Å)/energy (eV)", *map(str, ENERGY)]),
        " ",
        rows=np.column_stack([K, VALUES.T]),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_table_variants_parse_to_identical_values(saved, form):
    array = read_spectrum(saved(FORMS[form]))
    xr.testing.assert_equal(array, gridded(ENERGY, K, VALUES, laboratory=True))
    assert array.name == "linewidth"


def test_matrix_with_blank_corner_requires_axes(saved):
    path = saved(
        format_table(",".join(["", *map(str, K)]), rows=np.column_stack([-ENERGY, VALUES]))
    )
    with pytest.raises(InputError, match=r"is a matrix.*Write omega\\k"):
        read_spectrum(path)
    xr.testing.assert_equal(read_spectrum(path, axes="-omega,k"), gridded(ENERGY, K, VALUES))


def test_workbook_is_read_from_single_table_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes; on the sample"])
    sheet = book.create_sheet("data")
    for row in [["Sample 3"], [], [None, "energy", "k", "linewidth", "remark; any"]]:
        sheet.append(row)
    for row in ROWS:
        sheet.append([None, *map(float, row)])
    book.save(path := tmp_path / "s.xlsx")
    # openpyxl writes 16 digits.
    xr.testing.assert_allclose(read_spectrum(path), gridded(ENERGY, K, VALUES, True), 1e-15, 0)
    sheet["D6"].number_format = "0%"
    book.save(path)
    with pytest.raises(InputError, match=r"sheet data, line 6, column linewidth: '.*%'"):
        read_spectrum(path)
    sheet["D6"].number_format = "0.00"
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(InputError, match="each of the sheets 'data', 'data Copy'"):
        read_spectrum(path)


def test_numpy_archive_layouts_are_read(tmp_path):
    path, (omega, k) = tmp_path / "s.npz", np.meshgrid(ENERGY, K)
    expected = gridded(ENERGY, K, VALUES).assign_coords(sigma=(("omega", "k"), VALUES / 8))
    for arrays in (
        {"omega": ENERGY, "k": K, "spectral": VALUES},
        {"omega": ENERGY[None], "k": K[:, None], "spectral": VALUES.T},
        {"omega": omega, "k": k, "spectral": VALUES.T},
        {"omega": omega.ravel(), "k": k.ravel(), "spectral": VALUES.T.ravel()},
    ):
        np.savez(path, **arrays, error=arrays["spectral"] / 8, mass=0.25)
        xr.testing.assert_equal(read_spectrum(path), expected.assign_coords(mass=0.25))
    np.savez(path, omega=ENERGY[:5], k=K, spectral=VALUES[:5].T)
    with pytest.raises(InputError, match="square"):
        read_spectrum(path)
    np.testing.assert_array_equal(read_spectrum(path, axes="k,omega"), VALUES[:5])
    np.savez(path, omega=np.array([None]))
    with pytest.raises(InputError, match="holds objects"):
        read_spectrum(path)


@pytest.mark.parametrize(
    "name, message",
    [("s.xls", "Excel 2003"), ("s.mat", "MATLAB"), ("s.xlsx", "damaged"), ("s.npz", "damaged")],
)
def test_unsupported_format_is_named_in_error(tmp_path, name, message):
    (tmp_path / name).write_bytes(b"PK\3\4\0")
    with pytest.raises(InputError, match=message):
        read_spectrum(tmp_path / name)


def test_written_table_preserves_units(tmp_path):
    array = gridded(1000 * ENERGY, K, VALUES, laboratory=True)
    array["energy"].attrs["units"] = "meV"
    write_spectrum(array, tmp_path / "s.csv")
    np.testing.assert_allclose(read_spectrum(tmp_path / "s.csv").energy, ENERGY)


def test_units_are_converted(saved):
    rows = [[*row, "2"] for row in ROWS]
    array = read_spectrum(
        saved(format_table("energy (meV),k (1/nm),linewidth_meV,sigma", rows=rows))
    )
    np.testing.assert_allclose(array.energy, ENERGY / 1000)
    np.testing.assert_allclose(array.k, K / 10)
    np.testing.assert_allclose(array, VALUES / 1000)
    np.testing.assert_allclose(array.sigma, 0.002)


@pytest.mark.parametrize("blank", ["", "NaN", "#N/A"])
def test_blank_values_are_counted_as_missing(saved, blank):
    path = saved(replace_line(5, [*ROWS[3][:2], blank]))
    assert np.isnan(read_spectrum(path)[0, 3])
    for spectrum in (load_spectrum(path), as_spectrum(read_spectrum(path))):
        assert (spectrum.missing, spectrum.value.size, spectrum.laboratory) == (1, 29, True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_netcdf_default_fill_counts_as_missing(tmp_path, dtype):
    array = gridded(ENERGY, K, np.ones((6, 5), dtype))
    array[2, 3] = 9.9692099683868690e36
    array.to_netcdf(tmp_path / "s.nc", encoding={"spectral": {"_FillValue": None}})
    spectrum = load_spectrum(tmp_path / "s.nc")
    assert (spectrum.missing, spectrum.value.max()) == (1, 1)


def test_isolated_blank_coordinate_counts_as_missing(saved):
    assert as_spectrum(read_spectrum(saved(replace_line(5, ["", "1", "1"])))).missing == 1


def test_duplicate_points_are_preserved(saved):
    array = read_spectrum(saved(format_table(rows=ROWS + ROWS[:2])))
    assert array.sizes == {"point": 32}


FAULTS = {
    "line 7, column k: 'oops'": replace_line(7, ["1", "oops", "1"]),
    "line 14: linewidth is -0.2.*flip": replace_line(14, ["1", "1", "-0.2"]),
    "line 3: linewidth is inf": replace_line(3, ["1", "1", "inf"]),
    "line 3: energy is blank": format_table(rows=[[r[0] * (r[1] == "0.0"), *r[1:]] for r in ROWS]),
    "line 4, column energy: '#DIV/0!'": replace_line(4, ["#DIV/0!", "1", "1"]),
    "line 9: expected 3 cells but found 2": replace_line(9, ["1", "1"]),
    "line 2: expected 3 cells but found 6.*semicolons": format_table(cell=use_decimal_comma),
    "line 6: the numbers have both points and commas": replace_line(6, ["1", "1", '"1,234"']),
    "line 2: sigma is 0": format_table("energy,k,linewidth,sigma", rows=[[*r, "0"] for r in ROWS]),
    "energy is in 'K'": format_table("energy (K),k,linewidth"),
    "omega is in 'eV'": format_table("omega (eV),k,spectral"),
    "no column linewidth": format_table("energy,k,width"),
    "two columns are named k": format_table("energy,k,linewidth,K"),
    "no header": format_table(""),
    "no rows": format_table(rows=[]),
    "too few points: 19": format_table(rows=ROWS[:19]),
    "is empty": "\n",
    "not text": "e\0n\0",
}


@pytest.mark.parametrize("message", FAULTS)
def test_error_message_names_cause(saved, message):
    with pytest.raises(InputError, match=f"s.csv.*{message}"):
        read_spectrum(saved(FAULTS[message]))


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".nc"])
@pytest.mark.parametrize("scattered", [False, True])
def test_spectrum_survives_round_trip(tmp_path, suffix, scattered):
    array = gridded(ENERGY, K, VALUES - 1e-9)
    array = array.assign_coords(sigma=array * 0 + 0.1, re_G=-array)
    array[2, 2] = np.nan
    if scattered:
        array = array.stack(point=("omega", "k")).reset_index("point")[1:]
    write_spectrum(array, tmp_path / f"s{suffix}")
    before, after = as_spectrum(array), load_spectrum(tmp_path / f"s{suffix}")
    for name in ("frequency", "k", "value", "sigma", "missing", "laboratory"):
        np.testing.assert_array_equal(getattr(after, name), getattr(before, name))


def test_user_arrays_are_validated():
    array = xr.DataArray(VALUES.T, {"k": K, "omega": ENERGY})
    for data in (array, array[::-1], array.expand_dims(run=1), array.to_dataset(name="spectral")):
        np.testing.assert_array_equal(as_spectrum(data).value, VALUES.T.ravel())
    for data, message in [
        (array.expand_dims(run=2), "further dimension run"),
        (array * 1j, "imaginary part"),
        (array.drop_vars("k"), "needs the coordinates"),
        (array.rename("intensity"), "holofermi arpes"),
        (-array, "at omega = -0.3, k = 0: spectral is -"),
        (VALUES, "not ndarray"),
        (gridded(range(2001), range(1000), np.broadcast_to(1.0, (2001, 1000))), "the limit"),
    ]:
        with pytest.raises(InputError, match=message):
            as_spectrum(data)
