import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import holofermi as hf

RN = "einstein-maxwell --Q 1 --mass 0.25"


def test_spectrum_is_written_with_figure_and_not_overwritten(holofermi):
    line = f"spectrum {RN} --omega -1:1:8 --k 0:2:5 -o rn.csv"
    assert holofermi(line).status == 0
    actual = hf.read_spectrum("rn.csv")
    values = hf.spectral(
        hf.EinsteinMaxwell(1), hf.Fermion(0.25), actual.omega.values[:, None], actual.k
    )
    assert_allclose(actual, values, rtol=1e-14)
    assert holofermi(line).status == 2
    assert sorted(path.name for path in Path().iterdir()) == ["rn.csv", "rn.png"]


def test_fermion_options_are_passed_to_solver(holofermi):
    options = "--mass-terms 0:0.5 --charge 2 --dipole 0.3 --component 11 --quantisation alternative"
    holofermi(f"spectrum {RN} {options} --omega 0.4 --k 0.9 --imag-omega -0.1 --no-plot -o G.nc")
    fermion = hf.Fermion(lambda z: 0.25 + 0.5 * z**2, 2.0, dipole=0.3)
    expected = -1 / hf.green(hf.EinsteinMaxwell(1), fermion, 0.4 - 0.1j, -0.9)
    actual = xr.load_dataarray("G.nc")
    assert complex(actual.re_G.item(), actual.item()) == pytest.approx(expected, rel=2e-8)


def test_fermi_command_accepts_tabulated_background(holofermi):
    z = np.linspace(0, 1, 41)
    fields = {"z": z, "f(z)": 1 - 4 * z**3 + 3 * z**4, "h": 1, "A_t": 3**0.5 * (1 - z)}
    pd.DataFrame(fields).to_csv("bulk.csv", sep=";", decimal=",", index=False)
    result = holofermi("fermi table bulk.csv --geometry ads4 --charge 2 -o kF.csv")
    assert "T = 0," in result.out and "The table determines" in result.out
    assert_allclose(pd.read_csv("kF.csv").k_F[0], 2.276948787, atol=1e-9)
    assert Path("kF.png").is_file()
    assert "No Fermi surface" in holofermi("fermi einstein-maxwell --T 0 --charge 0").out


def test_poles_are_listed_and_followed(holofermi):
    model = f"poles ads2-black-hole --T-H {1 / (2 * np.pi)}"
    holofermi(f"{model} --k 0.3 -o all.csv")
    assert_allclose(pd.read_csv("all.csv").im_omega, [-0.8, -1.8])
    holofermi(f"{model} --k 0.3:0.7:3 --near=-2i -o one.csv")
    assert_allclose(pd.read_csv("one.csv").im_omega, [-1.8, -2.0, -2.2])
    assert Path("all.png").is_file() and Path("one.png").is_file()


def test_units_dimension_and_complex_momentum_are_passed_to_solver(holofermi):
    actual = holofermi("fermi gubser-rocha --T 0 --charge 2 --units mu").out
    assert "1.26746523" in actual and "in units of mu" in actual
    assert "dimension is 2.2" in holofermi("fermi einstein-maxwell --Q 0 --d 4 --mass 0.2").out
    holofermi("spectrum btz --omega 1 --k 2 --imag-k 0.3 --units T --format svg -o G.csv")
    expected = hf.green(hf.BTZ(), hf.Fermion(), 1, 2 + 0.3j, units="T")
    assert pd.read_csv("G.csv").re_G.item() == pytest.approx(expected.real)
    assert pd.read_csv("G.csv")[["omega_unit", "k_unit"]].values.tolist() == [["T", "T"]]
    assert Path("G.svg").is_file() and Path("G-figure.csv").is_file()
    holofermi("pole-skipping btz --mass 0.3 --orders 1 -o skipped.csv")
    assert pd.read_csv("skipped.csv").im_k.item() == pytest.approx(0.3)


@pytest.mark.parametrize(
    "command",
    ["conductivity einstein-maxwell --Q 1 --omega 1", f"pole-skipping {RN} --orders 1"],
)
def test_tables_record_their_unit(holofermi, command):
    assert holofermi(f"{command} --units mu --no-plot -o out.csv").status == 0
    assert set(pd.read_csv("out.csv").omega_unit) == {"mu"}


def test_invalid_options_are_rejected_before_slow_imports(tmp_path):
    (tmp_path / "qA.csv").write_text("z,f,h,qA\n0,1,1,0\n")
    (tmp_path / "study.toml").write_text('command = "fit"\n[options]\ngeomtry = "ads2"\n')
    lines = [
        "spectrum einstein-maxwell --Q 2 -o a.csv",
        f"spectrum {RN} --omega 1:x -o a.csv",
        f"spectrum {RN} -o a.xlsx",
        f"spectrum {RN} --k 0:1:9000 --omega 0:1:9000 -o a.csv",
        "fermi gubser-rocha --Q 1 --mass -0.6",
        "fermi table qA.csv --geometry ads4 --charge 2",
        f"poles {RN} --k 1 --imag-omega 0:1",
        f"poles {RN} --k 1 --near here",
        f"spectrum {RN} --pauli 1 -o a.csv",
        "sweep study.toml -o out",
    ]
    script = f"""
import sys
from holofermi.cli import main
for line in {lines!r}:
    sys.argv[1:] = line.split()
    try:
        main()
    except SystemExit as ending:
        assert ending.code == 2, line
assert not {{"jax", "pandas", "xarray", "scipy", "dask"}} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count(b"Error: ") == len(result.stderr.splitlines()) == len(lines)
