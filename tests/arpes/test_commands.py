"""`simulate`, `inspect` and `arpes`, from a file to a report."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import holofermi as hf
from holofermi.arpes.model.line_shape import LineShape
from holofermi.cli import main


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("holofermi.io.compilation.use_compile_cache", lambda: None)

    def run_line(line):
        monkeypatch.setattr(sys, "argv", ["holofermi", *line.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, "".join(capsys.readouterr())

    return run_line


def test_arpes_recovers_a_simulated_file_and_writes_its_report(run_command, tmp_path):
    assert run_command("simulate --sample OD15K -o <b>.csv")[0] == 0
    line = "arpes <b>.csv --temperature 8 --energy-range -0.3:-0.01 --k-resolution 0.004 -o out"
    status, text = run_command(line)
    assert status == 0 and "Geometry: supported" in text

    summary = json.loads((tmp_path / "out/summary.json").read_text())
    expected = {
        "k_F": 0.41,
        "alpha": 0.74,
        "nu_kF": 0.74,
        "v_F": 2,
        "G0": 0.015,
        "lambda_phonon": 0.35,
    }
    for key, value in expected.items():
        assert summary[key] == pytest.approx(value, abs=3 * summary[f"{key}_err"] + 1e-4)
        assert summary[f"{key}_err"] < 0.25 * value
    assert len(summary["models"]) == 6 and summary["preferred_model"] in summary["models"]
    for name in ("linear detector", "smooth gains"):
        variant = summary["variants"][name]
        tempered = max(variant["delta_chi2"], 0) / summary["variant_divisor"]
        assert variant["weight"] == pytest.approx(np.exp(-tempered / 2))
    assert summary["energy_resolution"] == pytest.approx(0.006, rel=0.1)

    mdcs = pd.read_csv(tmp_path / "out/mdc.csv")
    assert list(mdcs) == ["energy", "k_peak", "k_peak_err", "fwhm", "fwhm_err"]
    fields = pd.read_csv(tmp_path / "out/fields.csv")
    assert (fields.f_lo <= 1 - fields.z**2).all() and (1 - fields.z**2 <= fields.f_hi).all()
    assert fields.h_lo[0] < (0.41 / 0.74) ** 2 < fields.h_hi[0]
    geometry = hf.load(tmp_path / "out").geometry
    assert geometry.status == summary["status"] == "ok"
    assert geometry.measured_z == {"f": [], "h": [[0, 1]], "qA": []}
    assert geometry.nu_kF == pytest.approx(summary["nu_kF_learned"])

    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == 8 and "<b>" not in page and "&lt;b&gt;.csv" in page
    assert not (tmp_path / "out/edc.png").exists()  # the window ends below E_F
    assert page.index("The linewidth depends on k as") < page.index("<table")
    status, text = run_command(line)
    assert status == 2 and "--overwrite" in text


def test_arpes_fits_a_series_with_gold_and_redraws_it(run_command, tmp_path):
    analyser = "--fermi-kinetic-energy 17 --edge-bend 0.004 --offset 0.04 --liquid black-hole"
    for name, options in {"a": "8", "b": "100 --seed 1", "gold": "8 --sample gold"}.items():
        assert run_command(f"simulate {analyser} --temperature {options} -o {name}.nc")[0] == 0
    options = "--normal-emission 0 --gold gold.nc --no-geometry --no-report -o out"
    assert "but there are 2 cuts" in run_command(f"arpes a.nc b.nc --temperature 8 {options}")[1]
    status, text = run_command(f"arpes a.nc b.nc --temperature 8,100 {options}")
    assert status == 0 and "One geometry holds at all temperatures." in " ".join(text.split())

    result = hf.load(tmp_path / "out")
    assert result.nu_kF == pytest.approx(0.61, abs=3 * result.nu_kF_err)
    figures = result.figures()
    assert set(figures) == {
        *("asymmetry", "mdc", "models", "self-energy", "windows"),
        *("scattering-rate", "collapse", "edc", "residuals", "cut"),
    }
    hf.save_figure(figures["self-energy"], tmp_path / "sigma.svg")
    plotted = pd.read_csv(tmp_path / "sigma-figure.csv").query("panel == 3 and series == '100 K'")
    table = pd.read_csv(tmp_path / "out/self_energy.csv").query("temperature == 100")
    np.testing.assert_allclose(plotted.y.dropna(), 1e3 * table.imag, rtol=1e-4)

    hf.save_figure(figures["scattering-rate"], tmp_path / "rate.svg")
    rates = pd.read_csv(tmp_path / "rate-figure.csv").set_index("series")
    assert list(rates.x["data, fit"]) == [8, 100]
    np.testing.assert_allclose(rates.y["data, fit"], rates.y["fit"], rtol=0.05)
    assert 37 < rates.y["fit"].iloc[0] < 43 < rates.y["fit"].iloc[1]  # G0 is 40 meV
    assert "own alpha" in text and "own nu(k_F)" in text


def test_arpes_fits_groups_with_a_fixed_parameter_and_a_mask(run_command, tmp_path):
    for name, sample in {"a": "OD23K", "b": "OD15K --gap 0.02 --seed 1"}.items():
        assert run_command(f"simulate --sample {sample} --phonons none -o {name}.nc")[0] == 0
    line = "arpes a.nc b.nc --temperature 8,8 --no-geometry --no-report --no-phonon -o out"
    status, text = run_command(f"{line} --group A")
    assert status == 2 and "--group has 1 labels, but there are 2 cuts" in text
    options = "--group OD23K,=OD15K --fix beta=3.75 --mask=-0.2:-0.15,0.25:0.3"
    status, text = run_command(f"{line} {options}")
    assert status == 0 and "2 groups on one instrument" in text and "Group =OD15K" in text

    groups = pd.read_csv(tmp_path / "out/groups.csv")
    assert list(groups.group) == ["OD23K", "'=OD15K"]
    assert (abs(groups.alpha - [0.61, 0.74]) < 3 * groups.alpha_err).all()
    assert (groups.alpha_err < 0.04).all() and list(groups.beta) == [3.75, 3.75]
    assert np.isnan(groups.gap[0]) and groups.gap[1] == pytest.approx(0.02, abs=0.002)
    assert f"{1e3 * groups.gap[1]:.1f}"[:3] in text.split("Group")[0]
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert [group["alpha"] for group in summary["groups"]] == pytest.approx(list(groups.alpha))

    image = pd.read_csv(tmp_path / "out/image.csv")
    assert set(image.group) == set(groups.group)
    assert image.query("-0.19 < energy < -0.16 and 0.26 < k < 0.29").empty
    assert not image.query("-0.19 < energy < -0.16 and 0.31 < k < 0.34").empty

    hf.save_figure(hf.load(tmp_path / "out").figures()["group2-edc"], tmp_path / "edc.svg")
    edc = pd.read_csv(tmp_path / "edc-figure.csv").set_index("series")
    np.testing.assert_allclose(edc.x["gap"], [-20, 20], atol=2)
    assert abs(edc.x["data"].iloc[edc.y["data"].argmax()]) == pytest.approx(20, abs=4)


def test_a_failed_fit_keeps_the_mdcs(run_command, tmp_path, monkeypatch):
    compute = LineShape.compute_intensity
    monkeypatch.setattr(LineShape, "compute_intensity", lambda *args: compute(*args) * np.nan)
    hf.simulate_cut().to_netcdf(tmp_path / "cut.nc")
    status, text = run_command("arpes cut.nc --temperature 8 -o out")
    assert status == 1 and "The MDC fits are in out" in text
    assert len(pd.read_csv(tmp_path / "out/mdc.csv")) == 146


def test_simulate_writes_a_series_and_names_bad_phonons(run_command, tmp_path):
    assert (
        run_command("simulate --temperature 8,100 --phonons 0.04:0.2,0.07:0.2:0.01 -o s.csv")[0]
        == 0
    )
    assert hf.read_cut(tmp_path / "s.csv", "temperature=100").temperature == 100
    status, text = run_command("simulate --phonons 70meV -o t.csv")
    assert status == 2 and "--phonons is '70meV'" in text


def test_inspect_describes_and_draws_a_cut_and_lists_a_stack(run_command, tmp_path):
    cut = hf.simulate_cut()
    angle = np.degrees(np.arcsin(cut.k.values / (0.512317 * np.sqrt(20)))) + 3
    coords = {"delay": [0.0, 1.0], "eV": cut.energy.values + 20, "alpha": angle}
    xr.DataArray([cut, cut], coords, attrs={"sample": "Bi\x1b[2J"}).to_netcdf(tmp_path / "a.nc")
    assert "--select delay=VALUE" in run_command("inspect a.nc")[1]
    status, text = run_command("inspect a.nc --select delay=1 --normal-emission 3 -o a.png")
    assert status == 0 and (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "19.7 to 20.04 eV" in text and "k = 0.190 to 0.510" in text
    assert "sample = Bi" in text and "\x1b" not in text


@pytest.mark.parametrize(
    "options, message",
    [
        ("--temperature -265", "--temperature is -265.0, but it must be in K"),
        ("--temperature 8 --energy-resolution 6", "it must be in eV"),
        ("--temperature 8 --energy-range 0.01:0.3", "occupied states are negative"),
        ("--temperature 8 --k-range 0.1:0.5:20", "with no count"),
        ("--temperature 8 --k-resolution 0.01 --angle-resolution 0.1", "not both"),
        ("--temperature 8 --energy-resolution 0.1", "but the narrowest is 0.02"),
        ("--temperature 8 --normal-emission 2", "has a k axis already"),
        ("--temperature 8 --k-range 0.8:0.9", "spans k = 0.190 to 0.510"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(run_command, tmp_path, options, message):
    hf.simulate_cut().to_netcdf(tmp_path / "cut.nc")
    status, text = run_command(f"arpes cut.nc {options} -o out")
    assert status == 2 and message in text
    assert [path.name for path in tmp_path.iterdir()] == ["cut.nc"]


def test_the_mdcs_of_an_erlab_array_on_the_negative_branch():
    cut = hf.simulate_cut(hf.Sample(1, 3, 0.41, 0.02), phonons=[], k_dependence=0)
    array = xr.DataArray(cut.values.T, {"kx": -cut.k.values, "eV": cut.energy.values})
    mdcs = hf.fit_mdcs(array, 8, energy_range=(-0.1, -0.01))
    assert (mdcs.k_F, mdcs.v_F) == pytest.approx((0.41, 2.0), rel=0.01)
    np.testing.assert_allclose(mdcs.k_peak, -0.41 - mdcs.energy / 2, atol=0.001)
