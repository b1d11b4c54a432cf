"""A heading with a sign, a factor or a unit is applied or rejected. Unused columns are noted."""

import numpy as np
import pytest
import xarray as xr

from holofermi.errors import InputError
from holofermi.io.tables import read_columns
from holofermi.spectra.backgrounds import BackgroundFile
from holofermi.spectra.data import as_spectrum
from holofermi.spectra.files import load_spectrum, read_spectrum

K, OMEGA = (grid.ravel() for grid in np.mgrid[1:6, 1:7] / 8)
VALUE = 2 + OMEGA + K
COLUMNS = np.array([OMEGA, K, VALUE, VALUE / 100, 0 * K + 7])


@pytest.fixture(params=["table", "dataset"])
def read(request, tmp_path):
    """The spectrum under these headings, with each column multiplied by its factor."""

    def read(header, *factors):
        headings = header.split(",")
        factors = [*factors, 1, 1, 1, 1, 1]
        columns = [column * f for column, f, _ in zip(COLUMNS, factors, headings, strict=False)]
        if request.param == "dataset":
            named = zip(headings, columns, strict=True)
            return as_spectrum(xr.Dataset({name: ("row", column) for name, column in named}))
        path = tmp_path / "s.csv"
        np.savetxt(path, np.transpose(columns), "%.17g", ",", header=header, encoding="utf-8")
        return load_spectrum(path)

    return read


def assert_reference_spectrum(spectrum, sigma=False):
    actual = [spectrum.frequency, spectrum.k, spectrum.value, *[spectrum.sigma] * sigma]
    np.testing.assert_allclose(actual, COLUMNS[: len(actual)])


@pytest.mark.parametrize(
    "header, factors",
    [
        ("-omega,k,spectral", [-1]),
        ("omega,−k,-spectral", [1, -1, -1]),
        ("$\\omega$,K,Im G", []),
        ("-Energy (meV),k (1/nm),linewidth (FWHM)", [-1000, 10, 2]),
        ("energy（meV）,ｋ,linewidth", [1000]),
        ("E - E_F / eV,k / (1/Å),linewidth in meV", [1, 1, 1000]),
    ],
)
def test_signs_and_units_are_applied(read, header, factors):
    assert_reference_spectrum(read(header, *factors))


@pytest.mark.parametrize(
    "header",
    [
        *(
            f"{w},k,spectral"
            for w in ("2*omega", "omega/2pi", "omega/mu", "omega^2", "2πω", "1/omega")
        ),
        *(f"omega,{k},spectral" for k in ("k/mu", "k-kF", "|k|", "k²", "k (1/a)", "k x 10")),
        *(
            f"omega,k,{a}"
            for a in ("spectral/pi", "pi*spectral", "log(spectral)", "spectral (log10)")
        ),
        *(
            f"omega,k,{a}"
            for a in ("spectral (x1000)", "spectral [1e-3]", "spectral %", "ln spectral")
        ),
        *(f"energy,{k},linewidth" for k in ("k (1/a)", "k [a^-1]", "k (π/a)", "k (1/m)")),
        *(
            f"energy,k,{w}"
            for w in ("linewidth/2", "2*linewidth", "linewidth (log)", "linewidth (K)")
        ),
        *(f"omega,k,spectral,{s}" for s in ("Σ", "sigma^2", "2 sigma", "1/sigma", "log sigma")),
        *(f"omega,k,spectral,{s}" for s in ("sigma/2", "Sigma''", "err (x100)", "-sigma", "σ²")),
        "omega,k,spectral,err,std",
    ],
)
def test_unsupported_heading_is_rejected(read, header):
    with pytest.raises(InputError):
        read(header)


@pytest.mark.parametrize(
    "heading",
    [
        "error",
        "Err",
        "STD",
        "Std. Dev.",
        "σ",
        "SIGMA",
        "uncertainty",
        "+/-",
        "spectral_err",
        "d_spectral",
        "Δspectral",
        "sigma(spectral)",
        "error bar",
        "1σ",
        "yerr",
        "dA",
    ],
)
def test_error_bar_alias_is_read_as_sigma(read, heading):
    spectrum = read(f"omega,k,spectral,{heading}")
    assert_reference_spectrum(spectrum, sigma=True)
    assert not spectrum.notes


@pytest.mark.parametrize(
    "heading, unit",
    [("sigma %", 100), ("error (%)", 100), ("% error", 100), ("err_percent", 100), ("rel. err", 1)],
)
def test_relative_error_bar_is_converted_to_absolute(read, heading, unit):
    spectrum = read(f"energy,k,linewidth (meV),{heading}", 1, 1, 1000, unit / VALUE)
    assert_reference_spectrum(spectrum, sigma=True)


def test_variance_is_converted_to_sigma(read):
    assert_reference_spectrum(read("omega,k,spectral,variance", 1, 1, 1, VALUE / 100), sigma=True)


def test_ignored_columns_are_listed_in_notes(read):
    spectrum = read("omega,k,spectral,k_err,Re G")
    assert spectrum.sigma is None
    assert "columns 'k_err', 'Re G' were ignored" in spectrum.notes[0]
    assert "column 'error' was ignored" in read("omega,k,spectral,sigma,error").notes[0]


@pytest.mark.parametrize("separator", [",", "\t", " "])
def test_unnamed_column_is_reported_by_number(tmp_path, separator):
    header = separator.join(["omega", "k", "spectral", "sigma %", '""', "run"])
    rows = np.transpose([*COLUMNS[:3], 1 + 0 * K, K, K])
    np.savetxt(tmp_path / "s.txt", rows, delimiter=separator, header=header, comments="")
    spectrum = as_spectrum(read_spectrum(tmp_path / "s.txt"))
    assert_reference_spectrum(spectrum, sigma=True)
    assert "columns 5, 'run' were ignored" in spectrum.notes[0]


def test_read_columns_applies_aliases_and_rejects_units(tmp_path):
    path = tmp_path / "t.csv"

    def read(text):
        path.write_text(text)
        return read_columns(path, ["t", "entropy"], ["sigma", "state"], {"s": "entropy"}, ["state"])

    table = read("State;S;T;err %;who\na b;2,5;1/4;10;me\n")
    assert {name: column.item() for name, column in table.columns.items()} == {
        "t": 0.25,
        "entropy": 2.5,
        "sigma": 0.25,
    }
    assert table.text["state"].item() == "a b" and "'who'" in table.notes[0]
    for text, message in [("T/mu,s\n1,2", "is in 'mu'"), ("t,s\n1,", "line 2: entropy has no")]:
        with pytest.raises(InputError, match=message):
            read(text)


def test_background_headings_are_parsed(tmp_path):
    path = tmp_path / "fields.txt"
    path.write_text("z,f(z),h(z),-A_t(z),phi\n0,1,1,2,0\n1,0,1,0,1\n")
    table = BackgroundFile.read(path)
    assert table.columns["a"][0] == -2 and "'phi'" in table.notes[0]
    for header in ("z,f,h,A/mu", "z,f,h^2,A", "z (nm),f,h,A"):
        path.write_text(f"{header}\n0,1,1,2\n")
        with pytest.raises(InputError):
            BackgroundFile.read(path)
