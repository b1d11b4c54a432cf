"""The text, tables and figures of an ARPES result."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import holofermi as hf
from holofermi import terms
from holofermi.report.arpes_asymmetry import compute_asymmetry
from holofermi.report.arpes_numbers import format_with_error
from holofermi.report.arpes_text import describe_series, describe_variants, format_summary
from holofermi.report.page import render_fragment

RELEASED = Path(__file__).parents[3] / "shared" / "released" / "format-2"
FIT_OPTIONS = {"geometry": False, "progress": False}


@pytest.fixture(scope="module")
def result():
    return hf.fit_cut(hf.simulate_cut("OD23K", 8, phonons=[]), 8, phonon=False, **FIT_OPTIONS)


@pytest.fixture(scope="module")
def custom_result():
    def compute_width(energy, k, temperature, nu, G0):
        return G0 + nu * energy**2

    cut = hf.simulate_cut(hf.Sample(1, 3, 0.41, 0.5), phonons=[], k_dependence=0)
    self_energy = terms.Custom(compute_width, nu=hf.Parameter(1.0, bounds=(0, 10)), G0=0.015)
    return hf.fit_cut(cut, 8, self_energy=self_energy, **FIT_OPTIONS)


def replace_summary(result, **changes):
    return dataclasses.replace(result, summary=result.summary | changes)


def make_misfit(result):
    region = {"source": result.source, "temperature": 8.0}
    region |= {"energy_range": [-0.1, -0.05], "k_range": [0.3, 0.4]}
    return replace_summary(result, verdict="misfit", reliable=False, misfit_region=region)


def format_text(result, **changes):
    return " ".join(format_summary(result.summary | changes).split())


def export_figure(figure, directory):
    hf.save_figure(figure, directory / "a.svg", overwrite=True)
    return pd.read_csv(directory / "a-figure.csv")


def test_a_number_that_is_not_determined_is_not_printed():
    assert format_with_error(None, None, "eV") == "not determined"
    assert format_with_error(0.61234, 0.0123) == "0.612 ± 0.012"
    assert format_with_error(-1e-7, 2e-4, "eV") == "0.00000 ± 0.00020 eV"


@pytest.mark.parametrize(
    ("one_geometry", "holds", "expected"),
    [
        (None, False, "hole fails at 8 K, but this fit leaves open whether another geometry"),
        (None, True, "each cut alone, but this fit leaves open whether one geometry"),
        (False, False, "hole fails at 8 K, so it does not hold"),
        (False, True, "each cut alone, but not that of all together"),
    ],
)
def test_series_description_agrees_with_its_table(one_geometry, holds, expected):
    cuts = [{"temperature": 8, "holds": holds}, {"temperature": 50, "holds": True}]
    summary = {"one_geometry": one_geometry, "geometry_model": "ads2-black-hole", "datasets": cuts}
    assert expected in describe_series(summary)[0]


def test_the_report_says_why_a_large_chi2_may_reject_no_variant():
    assert "divided by 166" in describe_variants({"variant_divisor": 166.2})
    assert "divided" not in describe_variants({"variant_divisor": 1.0})


@pytest.mark.parametrize(
    ("depends_on_k", "black_hole_fits", "expected"),
    [
        (True, False, ("The exponent depends on k", "black hole fits decisively worse")),
        (False, False, ("shows no dependence on k", "black hole fits decisively worse")),
        (None, True, ("leave open whether the exponent", "black hole fits as well as")),
    ],
)
def test_k_dependence_is_stated_apart_from_the_black_hole(
    result, depends_on_k, black_hole_fits, expected
):
    findings = {"exponent_depends_on_k": depends_on_k, "black_hole_fits": black_hole_fits}
    text = format_text(result, k_dependence=0.8, k_dependence_err=0.12, **findings)
    assert all(phrase in text for phrase in (*expected, "0.80 ± 0.12 times a geometry's"))


def test_chi2_is_printed_beside_the_model_that_has_it(result):
    text = format_text(result, preferred_model="best", described_by="free-width", chi2=1.23)
    assert "best model best better control free-width, reduced χ² on blocks 1.23" in text


def test_gap_discrepancy_slopes_and_sampler_are_printed(result):
    text = format_text(
        result,
        datasets=[result.datasets[0] | {"gap": 0.0221, "gap_err": 0.0014}],
        discrepancy=0.018,
        lambda_slope=1.5,
        lambda_slope_err=0.25,
        intervals_from="posterior",
        sampler={"draws": 800, "ess": 412.3, "r_hat": 1.004, "divergences": 0},
    )
    expected = ("gap 22.1 ± 1.4 meV", "discrepancy 1.8%", "lambda 1.50 ± 0.25", "412 effective")
    assert all(phrase in text for phrase in (*expected, "sampling the posterior"))


@pytest.mark.parametrize("fixture_name", ["result", "custom_result"])
def test_a_misfit_has_no_errors_and_marks_its_region(request, fixture_name, tmp_path):
    reliable = request.getfixturevalue(fixture_name)
    misfit = make_misfit(reliable)
    assert "±" in repr(reliable) and "±" not in repr(misfit)
    assert "not to be quoted" in repr(misfit) and "about 0.410" in repr(misfit)
    page = misfit.page()
    tables = [block for block in page.blocks if type(block).__name__ == "Table"]
    assert page.blocks[0].tone == "bad" and "±" not in render_fragment(tables)
    points = export_figure(page.get_figures()["residuals"], tmp_path)
    (region,) = points.query("series == 'misfit region'").itertuples()
    assert (region.x_low, region.x_high, region.low, region.high) == (0.3, 0.4, -0.1, -0.05)
    assert region.title.startswith(misfit.described_by)


def test_a_custom_model_is_reported_without_a_geometry(custom_result, tmp_path):
    custom_result.save(tmp_path / "out")
    text = repr(hf.load(tmp_path / "out"))
    assert text.startswith("The given self-energy describes the data.")
    assert "geometry" not in text.lower() and "0.015 (fixed" in text
    value, low, high = custom_result.parameters["nu"]
    printed = next(line for line in text.splitlines() if line.startswith("  nu ")).split()
    assert (float(printed[1]), float(printed[3])) == pytest.approx((value, (high - low) / 2), 0.05)
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert ">nu</td>" in page and ">G0</td>" in page and "geometry" not in page.split("<h2>")[0]
    names = {path.stem for path in (tmp_path / "out").glob("*.png")}
    assert names == {"asymmetry", "mdc", "self-energy", "edc", "residuals", "cut"}


def test_figures_export_the_data_points(result, tmp_path):
    figures = result.figures()
    points = export_figure(figures["self-energy"], tmp_path).query("series == 'data, 8 K'")
    for panel, part in ((2, "real"), (3, "imag")):
        plotted = points.query(f"panel == {panel}")
        expected = np.interp(plotted.x, result["energy"][0], result[f"point_{part}"][0])
        assert len(plotted) > 30
        np.testing.assert_allclose(plotted.y, 1e3 * expected)

    windows = export_figure(figures["windows"], tmp_path).query("series == 'each window'")
    assert list(windows.y) == pytest.approx([window["alpha"] for window in result.windows])

    difference = export_figure(figures["asymmetry"], tmp_path).query("panel == 2")
    data = difference.query("series == 'data'")
    chi2_with_k, chi2_without_k = (
        (
            ((data.y - difference.y[difference.series == name].values) / (data.high - data.y)) ** 2
        ).sum()
        for name in (result.k_dependent_model, result.rival_model)
    )
    assert chi2_with_k < 2 * len(data) and chi2_with_k < chi2_without_k


def test_asymmetry_has_the_exact_value_and_the_error_of_the_noise():
    k, energy = np.linspace(0.2, 0.6, 401), np.linspace(-0.3, -0.01, 16)
    symmetric = np.tile(1e4 / (1 + ((k - 0.4) / 0.01) ** 2), (energy.size, 1))
    skewed = symmetric * (1 + 0.05 * np.sign(k - 0.4))
    dims, rng = ("row", "column"), np.random.default_rng(0)

    def measure_asymmetry(side):
        variables = {
            "energy": ("row", energy),
            "k": (dims, np.tile(side * k, (energy.size, 1))),
            "intensity": (dims, rng.poisson(skewed) * 1.0),
            "sigma": (dims, np.sqrt(skewed)),
            "fitted": (("model", *dims), [symmetric, skewed]),
        }
        return compute_asymmetry(xr.Dataset(variables, {"model": ["even", "skewed"]}), "even")

    trials = xr.concat([measure_asymmetry(side) for side in (1, -1) * 10], "trial")
    np.testing.assert_allclose(trials.predicted.sel(model="even"), 0, atol=1e-12)
    np.testing.assert_allclose(trials.predicted.sel(model="skewed"), 0.05)
    pulls = (trials.measured - 0.05) / trials.error
    assert abs(pulls.mean()) < 0.2 and pulls.std().item() == pytest.approx(1, abs=0.12)


def test_groups_are_saved_whole_and_their_labels_stay_text(result, custom_result, tmp_path):
    labels = ["=1;$\\x$", "<b>nu", "third"]
    custom_result = dataclasses.replace(custom_result, settings=result.settings)
    members = dict(zip(labels, (result, make_misfit(result), custom_result), strict=True))
    hf.CutResult.from_groups(members).save(tmp_path / "out", report=False)
    grouped = hf.load(tmp_path / "out")
    assert [group["group"] for group in grouped.groups] == labels
    for label, member in members.items():
        xr.testing.assert_identical(grouped.get_group(label).to_xarray(), member.to_xarray())
    with pytest.raises(hf.InputError, match=r"no group 'A'.*'third'"):
        grouped.get_group("A")
    assert grouped.to_xarray().holofermi_cut_format > result.to_xarray().holofermi_cut_format

    for path in (tmp_path / "out").glob("*.csv"):
        assert path.read_text().splitlines()[1].startswith('"\'=1;$\\x$",')
    assert set(grouped.tables()["self_energy"].group) == set(labels)
    assert list(grouped.tables()["groups"].reliable) == [True, False, True]
    first_row, second_row = repr(grouped).splitlines()[2:4]
    assert "±" in first_row and "±" not in second_row and "not to be quoted" in second_row

    html = grouped._repr_html_()
    assert html.count("<img") == 1 and "&lt;b&gt;nu" in html and "<b>" not in html
    figures = grouped.figures()
    assert {"group1-mdc", "group2-mdc", "group3-mdc"} < set(figures) and "mdc" not in figures
    points = export_figure(figures["groups"], tmp_path)
    plotted = dict(zip(points.series, points.category, strict=True))
    assert plotted == {"alpha": f"'{labels[0]}", "alpha, unreliable": labels[1]}


def test_a_notebook_shows_the_findings_and_a_figure(result):
    html = result._repr_html_()
    assert "Verdict:" in html and html.count("data:image/png;base64,iVBOR") == 1


@pytest.mark.skipif(not RELEASED.is_dir(), reason="../shared/released is absent")
def test_a_released_series_is_printed_with_its_own_numbers():
    text = " ".join(repr(hf.load(RELEASED / "arpes-series.nc")).split())
    assert "alpha 0.6103 ± 0.0043" in text and "comes from a fit of all the cuts" in text
    assert "own alpha" not in text and "leave open" not in text
