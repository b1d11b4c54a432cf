"""`holofermi fit`, its files, and the result in Python."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import holofermi as hf

NOISY, CUPRATE = hf.example("generic-noisy"), hf.example("UD32K-8K")
ADS4 = "--geometry ads4 --mass 0.1"
LABORATORY = "--geometry ads2 --temperature 8 --k-fermi 0.455"


@pytest.fixture(scope="module")
def result():
    return hf.fit(hf.read_spectrum(NOISY), geometry="ads4", mass=0.1)


@pytest.fixture(autouse=True)
def examples(holofermi):
    assert holofermi("examples -o in").status == 0


def test_command_output_matches_python_and_is_not_overwritten(holofermi, result):
    line = f"fit in/generic-noisy.csv {ADS4} -o out"
    assert holofermi(line).out.startswith("AdS4 fit to 800 points: ok")
    fields = np.genfromtxt("out/fields.csv", delimiter=",", names=True)
    assert ",".join(fields.dtype.names) == "z,f,h,qA,f_lo,f_hi,h_lo,h_hi,qA_lo,qA_hi"
    assert_array_equal(fields["z"], np.linspace(0, 1, 201))
    for name in fields.dtype.names:
        assert_array_equal(fields[name], result[name])
    summary = json.loads(Path("out/summary.json").read_text())
    assert summary == hf.load("out").summary
    assert json.dumps(summary) == json.dumps(result.summary).replace(str(NOISY.parent), "in")
    assert Path("out/report.html").read_text().count("data:image/png") == 2
    assert {path.name for path in Path("out").glob("*.png")} == {"fields.png", "spectrum.png"}
    assert holofermi(line).status == 2


def test_linewidth_loss_matches_chi_from_saved_background(holofermi):
    assert holofermi(f"fit in/UD32K-8K.csv {LABORATORY} --ideal --no-report -o out").status == 0
    assert not Path("out/report.html").exists()
    loaded, data = hf.load("out/fit.nc"), hf.read_spectrum(CUPRATE)
    points = hf.Laboratory(8, 0.455).to_bulk(data.energy.values[:, None], data.k.values, loaded.T_H)
    ratio = hf.spectral(loaded.background, loaded.fermion, *points) / data.values
    ratio /= ratio[np.argmin(abs(data.energy.values + 0.01))]
    assert loaded.loss == pytest.approx(np.mean(ratio - 1 - np.log(ratio)) / 2, rel=1e-3)
    assert loaded.mre == pytest.approx(np.mean(abs(ratio - 1)), rel=1e-3)
    unit = 8.617333262e-5 * 8 / loaded.T_H
    assert_allclose(loaded["qA"], unit * loaded.background.A(loaded["z"]), atol=1e-12)
    assert "qA in eV" in holofermi("spectrum table out/fields.csv --geometry ads2 -o a.csv").err


def test_extremal_spectrum_may_contain_zeros_at_omega_0(holofermi):
    holofermi("spectrum einstein-maxwell --T 0 --omega -1:1:9 --k 0:2:7 --no-plot -o cold.csv")
    line = "fit cold.csv --geometry ads4 --mass 0 --no-report -o out"
    assert "Use --extremal" in holofermi(line).err
    assert holofermi(f"{line} --extremal").status == 0
    assert (hf.load("out").status, hf.load("out").unused) == ("ok", 7)


def test_shuffled_rows_blank_cells_and_markup_in_file_name_are_handled(holofermi, result):
    table = pd.read_csv(NOISY, dtype=str).sample(frac=1, random_state=0)
    blanks = pd.DataFrame({"omega": ["5", "6"], "k": "1", "spectral": ["", "NaN"], "sigma": "1"})
    pd.concat([table, blanks]).to_csv("<b>.csv", sep=";", index=False)
    assert "2 points, blank or NaN" in holofermi(f"fit <b>.csv {ADS4} -o out").out
    assert_array_equal(hf.load("out")["f"], result["f"])
    assert "&lt;b&gt;.csv" in Path("out/report.html").read_text()


def test_fit_of_spectrum_in_units_of_mu_reports_results_in_that_unit(holofermi):
    model = "einstein-maxwell --Q 0.5 --mass 0.25"
    holofermi(f"spectrum {model} --units mu --omega -1:1:10 --k 0:2:6 --no-plot -o mu.csv")
    line = "fit mu.csv --geometry ads4 --mass 0.25 --model einstein-maxwell --no-report -o out"
    assert "omega is in units of mu" in holofermi(line).out
    bulk = hf.EinsteinMaxwell(0.5)
    expected = bulk.temperature / bulk.chemical_potential
    assert pytest.approx(expected, rel=1e-6) == hf.load("out").T_H


def test_failed_fit_writes_diagnostics(holofermi):
    line = "fit in/generic-noisy.csv --geometry ads4 --mass 0.4 --model einstein-maxwell -o out"
    completed = holofermi(line)
    assert completed.status == 1
    assert "misses the data" in completed.err
    assert hf.load("out").status == "failed"
    assert Path("out/report.html").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"absent.csv {ADS4}", "absent.csv"),
        ("in/generic-noisy.csv", "--geometry"),
        ("in/generic-noisy.csv --geometry ds4", '"ads4", "ads2"'),
        ("in/generic-noisy.csv --geometry ads4 --mass -0.5", "--mass"),
        ("in/generic-noisy.csv --geometry ads4 --mass nan", "--mass"),
        ("in/generic-noisy.csv --geometry ads2 --extremal", "--extremal"),
        ("in/generic-noisy.csv --geometry ads2 --model gubser-rocha", "--model"),
        (f"in/generic-noisy.csv {ADS4} --seed -1", "--seed"),
        (f"in/generic-noisy.csv {ADS4} --tolerance 5", "--tolerance"),
        (f"in/generic-noisy.csv {LABORATORY}", "bulk units"),
        (f"in/UD32K-8K.csv {ADS4}", "--geometry ads2"),
        ("in/UD32K-8K.csv --geometry ads2 --k-fermi 0.455", "--temperature"),
        ("in/UD32K-8K.csv --geometry ads2 --temperature 8", "--k-fermi"),
        ("in/UD32K-8K.csv --geometry ads2 --temperature 8 --k-fermi 0.2", "2 k_F"),
    ],
)
def test_invalid_input_is_reported_and_writes_nothing(holofermi, line, cause):
    completed = holofermi(f"fit {line} -o out")
    assert completed.status == 2
    assert cause in completed.err
    assert [path.name for path in Path().iterdir()] == ["in"]


@pytest.mark.parametrize(("factor", "cause"), [(1000, "meV"), (-1, "binding energy")])
def test_wrong_energy_convention_is_named_in_error(factor, cause):
    data = hf.read_spectrum(CUPRATE)
    with pytest.raises(hf.InputError, match=cause):
        hf.fit(
            data.assign_coords(energy=data.energy * factor), "ads2", temperature=8, k_fermi=0.455
        )


def test_saved_result_survives_round_trip():
    result = hf.fit(hf.read_spectrum(NOISY), geometry="ads4", mass=0.1, ideal=True)
    result.save("fit.nc")
    loaded = hf.load("fit.nc")
    assert repr(loaded) == repr(result)
    assert loaded.settings == result.settings
    xr.testing.assert_identical(loaded.to_xarray(), result.to_xarray())
    xr.testing.assert_equal(xr.load_dataset("fit.nc"), result.to_xarray())
    predicted = hf.spectral(loaded.background, loaded.fermion, loaded["omega"], loaded["k"])
    assert_allclose(predicted, loaded["model"], rtol=1e-7)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_each_result_format_version_loads(version):
    saved = hf.load(Path(__file__).parents[1] / "reference" / f"format-{version}.nc")
    predicted = hf.spectral(saved.background, saved.fermion, saved["omega"], saved["k"])
    assert_allclose(predicted, saved["model"], rtol=1e-7)
    assert "AdS4 fit to 50 points: ok" in repr(saved)


def test_load_rejects_files_that_are_not_results():
    shutil.copy(NOISY, "text.nc")
    hf.write_spectrum(hf.read_spectrum(NOISY), "spectrum.nc")
    for name in ("text.nc", "spectrum.nc", "absent.nc"):
        with pytest.raises(hf.InputError, match=name):
            hf.load(name)


@pytest.mark.parametrize("what", ["fields", "qA", "data", "residual"])
def test_plot_returns_given_axes(result, what):
    ax = Figure().subplots()
    assert result.plot(ax, what) is ax
    assert ax.has_data()


def test_html_repr_shows_intervals(result):
    assert f"{result.T_H:.4f} ± " in result._repr_html_()
