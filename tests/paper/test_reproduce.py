import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import holofermi as hf
from holofermi.models.family import Window
from holofermi.paper import published, questions, reproduce
from holofermi.paper.ansatz import FixedTemperature
from holofermi.paper.csv_table import CsvTable
from holofermi.paper.settings import ITEMS


def test_tables_and_questions_meet_published_accuracy(holofermi, monkeypatch):
    # To keep the test quick, fit only the samples with the least and the largest exponent, and
    # scan fewer points than the defaults.
    for name in ("TABLE_2", "TABLE_3"):
        monkeypatch.setattr(published, name, getattr(published, name).loc[["UD32K", "OD0K"]])
    monkeypatch.setattr(published, "SCAN", published.SCAN.loc[[0.5, 10.0]])
    monkeypatch.setattr(questions, "_FIXED_NU_RATIOS", (0.8, 1.1))
    monkeypatch.setattr(questions, "_STRETCHES", (10.0,))
    items = "Table4 table1 table2 table3 figure4 figure5 figure10 scan hot equal-loss"
    run = holofermi(f"reproduce {items} -o out")
    assert run.status == 0, run.err
    table1, table2, table3, table4 = (
        pd.read_csv(f"out/table{number}.csv") for number in range(1, 5)
    )
    assert list(table1)[:6] == ["model", "Q", "loss", "paper_loss", "f_mre", "paper_f_mre"]
    for name in ("loss", "f_mre", "h_mre", "qA_mre"):
        assert (table1[name] < table1[f"paper_{name}"] / 100).all()
    for table in (table2, table3):
        assert (table.loss <= table.paper_loss / 2).all()
    for table in (table2[table2["T"] == 8], table3):
        np.testing.assert_allclose(table.nu_kF, table.alpha, rtol=0.015)
        assert (table.status == "ok").all()
    assert (table2.status[table2["T"] >= 60] == "strained").all()
    np.testing.assert_allclose(table2.gr_loss, table2.paper_gr_loss, rtol=0.2)
    for name in ("f_mre", "h0_mre", "qA_mre"):
        assert (table4[name].isna() == table4[f"paper_{name}"].isna()).all()
        assert not (table4[name] > table4[f"paper_{name}"] / 10).any()

    fixed_temperature_fit = hf.load("out/fits/OD0K-8K-2piTH0.5.nc")
    assert 2 * math.pi * fixed_temperature_fit.background.temperature == pytest.approx(0.5)
    assert np.ptp(fixed_temperature_fit["h"]) > 0
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert page.index("Table 1") < page.index("Table 4") < page.index("Figure 10")
    assert page.count("<img") == len(list(Path("out").glob("*.png"))) == 5
    assert pd.read_csv("out/table4_generic.csv").f_mre.item() < 1e-4

    scan, hot, equal = (pd.read_csv(f"out/{name}.csv") for name in ("scan", "hot", "equal-loss"))
    assert (scan.loss < 1e-8).all()
    assert scan.cutoff_loss.iloc[-1] == pytest.approx(1.4e-5, rel=0.03)
    high_rows = hot[hot["T"] >= 60]
    assert high_rows.neutral_loss.between(10 * high_rows.loss, 1e-3).all()
    assert hot.odd_fraction[0] < 0.01 < 0.1 < high_rows.odd_fraction.min()
    assert (equal.loss < 2e-8).tolist() == [False, True]
    assert "<p>No. With Eq. 110" in page
    assert "<p>Yes. The default fit" in page


def test_paper_method_writes_candidate_figure(holofermi):
    run = holofermi("reproduce figure6 --method paper --protocol 0.02 -o out")
    assert run.status == 0, run.err
    result = hf.load("out/fits/UD32K-8K-paper.nc")
    assert len(result["f_draws"]) == 5
    assert result.loss < 2e-7
    assert result.nu_kF == pytest.approx(0.51, rel=0.005)
    assert 0 < result.qA0 < 1e-3
    assert Path("out/figure6.png").is_file()


def test_cutoff_inflates_gubser_rocha_spectrum():
    text, table = list(questions.analyse_cutoff(None))[1:3]
    ratios = table.frame.set_index(["model", "z_uv"]).sort_index()
    np.testing.assert_allclose(ratios["median"]["gubser-rocha", 1e-4], 40, rtol=0.03)
    np.testing.assert_allclose(ratios["median"]["einstein-maxwell"], 1, atol=1e-3)
    assert "40 to 41 times" in text


def test_fixed_temperature_ansatz_matches_eq_110():
    family, z = FixedTemperature(T_H=0.3), np.linspace(0, 1, 9)
    values = family.build_space(Window(1.0, 1.5)).means
    values["f"][0], values["h"][:2] = 0.7, (0.2, 0.5)
    bulk = family.build_background(values)
    np.testing.assert_allclose(
        bulk.f(z), (1 - z) * (1 + z * (1.2 * math.pi - 1) + z * (1 - z) * 0.7)
    )
    np.testing.assert_allclose(np.log(bulk.h(z)), 0.2 + 0.5 * z**2 * (2 * z - 1))


@pytest.mark.parametrize("error", [hf.ComputationError("No."), KeyboardInterrupt()])
def test_completed_items_are_written_after_error(holofermi, monkeypatch, error):
    def raise_error(study):
        raise error

    builders = {"table1": lambda study: [CsvTable("table1", published.SCAN)], "table2": raise_error}
    monkeypatch.setattr(reproduce, "ITEM_BUILDERS", builders)
    run = holofermi("reproduce table1 table2 -o out")
    assert run.status == 1
    assert "table2" in run.err
    assert Path("out/table1.csv").is_file()
    assert "Not everything succeeded" in Path("out/report.html").read_text(encoding="utf-8")


def test_every_item_has_builder():
    assert tuple(reproduce.ITEM_BUILDERS) == ITEMS


@pytest.mark.parametrize(
    ("line", "words"),
    [("table5", "no item 'table5'"), ("--solver tsit5", "--method paper"), ("--seed -1", "--seed")],
)
def test_invalid_options_write_no_output(holofermi, line, words):
    run = holofermi(f"reproduce {line} -o out")
    assert (run.status, Path("out").exists()) == (2, False)
    assert words in run.err


def test_banner_describes_items():
    assert (
        reproduce.describe_items(["figure1", "figure3"]) == "recomputes the paper's Figures 1 and 3"
    )
    assert reproduce.describe_items(["table2", "hot"]) == (
        "recomputes the paper's Table 2, and takes up a question that the paper leaves open"
    )
