"""Figures for print: their size, their numbers, and that no label covers another."""

import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import holofermi as hf
from holofermi.report import fit_text
from holofermi.report.field_figures import fit_analytic_black_hole
from holofermi.report.figure_numbers import get_panels
from holofermi.report.fit_figures import plot_fit_panel
from holofermi.report.fit_page import build_page
from holofermi.report.intervals import format_with_interval
from holofermi.report.journal import create_figure
from holofermi.report.page import Banner, render_fragment

SAVED_FIT_PATH = Path(__file__).parents[1] / "reference" / "format-1.nc"


def test_csv_contains_data_of_every_artist_type(tmp_path):
    figure, x = Figure(), np.array([0.0, 1.0, 2.0])
    curves, image = figure.subplots(1, 2)
    curves.plot(x, x / 3, label="=curve")
    curves.fill_between(x, -x, x + 1, label="_band")
    curves.errorbar(x, x, [0.5, np.nan, 0.25], label="bars")
    curves.errorbar(x, x, xerr=0.25, label="wide")
    curves.axhline(7)
    curves.axvline(1.5, label="_k_F")
    curves.axhspan(2, 3, label="_strip")
    figure.colorbar(image.pcolormesh(x, [5, 7], [x, np.nan * x]), label="map")
    image.imshow([[1], [2]], extent=(0, 2, 0, 4), label="image")
    image.scatter(x, x, c=2 * x, label="dots")
    hf.save_figure(figure, tmp_path / "a.svg")

    assert 'width="504pt"' in (tmp_path / "a.svg").read_text()
    table = pd.read_csv(tmp_path / "a-figure.csv").set_index("series")
    expected = {
        "'=curve": {"x": x, "y": x / 3},
        "band": {"x": x, "low": -x, "high": x + 1},
        "bars": {"y": x, "low": [-0.5, np.nan, 1.75], "high": [0.5, np.nan, 2.25]},
        "wide": {"x_low": x - 0.25, "x_high": x + 0.25, "low": np.nan},
        "k_F": {"x": 1.5, "y": np.nan},
        "strip": {"low": 2, "high": 3, "x_low": np.nan},
        "map": {"x": [*x, *x], "y": [5] * 3 + [7] * 3, "value": [*x, *np.nan * x], "panel": 2},
        "image": {"x": 1, "y": [3, 1], "value": [1, 2]},
        "dots": {"value": 2 * x},
    }
    assert set(table.index) == set(expected)
    for series, columns in expected.items():
        for name, values in columns.items():
            assert_allclose(table.loc[series, name], values, rtol=1e-15)
    with pytest.raises(hf.InputError, match="exists already"):
        hf.save_figure(figure, tmp_path / "a.svg")


def test_csv_contains_bar_categories(tmp_path):
    ax = Figure().subplots()
    ax.barh(["worst", "best"], [1.0, 0.0])
    hf.save_figure(ax, tmp_path / "a.svg")
    table = pd.read_csv(tmp_path / "a-figure.csv")
    assert dict(zip(table.category, table.x, strict=True)) == {"worst": 1, "best": 0}


def test_report_command_writes_journal_figures(holofermi):
    assert holofermi(f"report {SAVED_FIT_PATH} -o out --format pdf").status == 0
    assert re.search(rb"/MediaBox \[ 0 0 504 ", Path("out/fields.pdf").read_bytes())
    table, saved = pd.read_csv("out/fields-figure.csv"), hf.load(SAVED_FIT_PATH)
    first = table[table.panel == 1].set_index("series")
    assert_allclose(first.y["f"], saved["f"], rtol=1e-13)
    assert_allclose(first.high["95% band"], saved["f_hi"], rtol=1e-13)
    assert "black hole describes the 50 points" in Path("out/report.html").read_text("utf-8")


def assert_no_overlap(figure):
    boxes = [part.get_tightbbox().padded(-1) for part in (*figure.axes, *figure.legends)]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*point) for box in boxes for point in box.corners())


def test_panels_do_not_overlap_or_overflow():
    for figure in hf.load(SAVED_FIT_PATH).figures().values():
        figure.draw_without_rendering()
        assert_no_overlap(figure)


def test_wide_figure_is_stacked_at_column_width(tmp_path):
    figure = hf.load(SAVED_FIT_PATH).figures()["spectrum"]
    hf.save_figure(figure, tmp_path / "a.png", width=3.4)
    assert figure.get_figwidth() == 3.4
    assert all(ax.get_position().width > 0.5 and ax.get_ylabel() for ax in get_panels(figure))
    assert_no_overlap(figure)
    with pytest.raises(hf.InputError, match="at least 6 inches for 8 panels"):
        hf.save_figure(create_figure(2, 4)[0], tmp_path / "b.png", width=3.4)


def test_analytic_fit_recovers_eq_60():
    z = np.linspace(0, 1, 201)
    fields = {"f": (1 - z) * (1 + z * (4 * np.pi * 0.1 - 1)), "h": 0.7 + 0 * z, "qA": 0.3 * (1 - z)}
    nearest = fit_analytic_black_hole({"z": z, **fields})
    assert nearest.T_star == pytest.approx(0.1)
    for name, values in fields.items():
        assert_allclose(nearest.fields[name], values, atol=1e-14)


def test_ads2_panel_shows_eq_60_reference():
    saved = hf.load(SAVED_FIT_PATH)
    arrays, summary = (
        {**saved.arrays, "h": 1 + 0 * saved["z"]},
        saved.summary | {"geometry": "ads2"},
    )
    reference, _ = plot_fit_panel(arrays, summary, "f", Figure().subplots()).lines
    assert reference.get_label().startswith("Eq. 60")
    assert_allclose(reference.get_ydata(), fit_analytic_black_hole(arrays).fields["f"])


def test_page_formats_symbols_and_escapes_markup():
    html = render_fragment([Banner("k_F of <i>k_F.csv, `T_H`", "good")])
    assert "k<sub>F</sub> of &lt;i&gt;k_F.csv, <code>T_H</code>" in html


@pytest.mark.parametrize(
    ("value", "interval", "text"),
    [
        (0.17552, (0.1740, 0.1770), "0.1755 ± 0.0015"),
        (-3.2e-7, (-1.42e-6, 0.78e-6), "-0.3e-6 ± 1.1e-6"),
        (0.25, (0.25 - 2e-9, 0.25 + 2e-9), "0.2500000000 ± 2.0e-09"),
        (2.0, (1.5, 4.0), "2.0 (1.5 to 4.0)"),
        (-1e-4, (-0.21, 0.21), "0.00 ± 0.21"),
        (1.0, (1.0, 1.0), "1"),
    ],
)
def test_value_is_rounded_to_interval_precision(value, interval, text):
    assert format_with_interval(value, interval) == text


def test_joint_report_names_failing_dataset_and_plots_all_residuals():
    saved = hf.load(SAVED_FIT_PATH)
    ok_entry = {"kind": "spectral", "source": "a.csv", "status": "ok", "intervals": {}}
    entries = [ok_entry | {"mass": 0.0}, ok_entry | {"mass": 0.25, "status": "strained"}]
    entries.append(ok_entry | {"kind": "entropy", "source": "s.csv"})
    summary = saved.summary | {"status": "strained", "datasets": entries}
    entropy = {"entropy_t": [1.0, 2.0], "entropy_residual": [0.1, -0.1], "entropy_dataset": [2, 2]}
    arrays = {**saved.arrays, "dataset": np.arange(50) // 25}
    report = build_page(arrays | {name: np.array(x) for name, x in entropy.items()}, summary)
    assert report.blocks[0].text.endswith("serve all 3 datasets: it misses a.csv (m = 0.25).")
    first, second, third = get_panels(report.get_figures()["residuals"])
    assert first.get_title().startswith("m = 0: ok")
    drawn = np.ma.compressed(second.collections[0].get_array())
    assert_allclose(np.sort(drawn), np.sort(saved["residual"][25:]))
    assert third.lines[0].get_xydata().tolist() == [[1, 0.1], [2, -0.1]]


def test_damping_is_listed_as_nuisance_parameter():
    summary = hf.load(Path(__file__).parents[1] / "reference" / "format-2.nc").summary
    summary |= {"damping": 0.02, "intervals": summary["intervals"] | {"damping": [0.01, 0.03]}}
    assert "damping" in dict(fit_text.build_nuisance_rows(summary))
    assert "damping" not in dict(fit_text.build_parameter_rows(summary))
