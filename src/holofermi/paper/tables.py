"""Tables 1 to 4."""

import math
from typing import Any

import numpy as np
import pandas as pd

from holofermi.paper import cases, published
from holofermi.paper.csv_table import Blocks, CsvTable, merge_with_published
from holofermi.paper.study import FIELDS, CaseFit, Study
from holofermi.report.page import Heading
from holofermi.spectra.infrared import fit_gubser_rocha_infrared
from holofermi.spectra.liquid import SAMPLES, liquid_spectrum

# Table 3 and Figure 9.
FIXED_TWO_PI_T_H = 0.5


def compute_field_error(fit: np.ndarray, truth: np.ndarray) -> float:
    """Return the MRE over z < 1 of a field of constant sign; NaN if `truth` is all zero."""
    return float(np.mean(abs(fit[:-1] / truth[:-1] - 1))) if truth.any() else math.nan


def build_liquid_row(case_fit: CaseFit) -> dict[str, Any]:
    """Return the table row for a fit to a power-law liquid."""
    result = case_fit.result
    return {
        **case_fit.misfit,
        "nu_kF": result.nu_kF,
        "alpha": SAMPLES[str(case_fit.case.sample)].alpha,
        "largest_qA": abs(result["qA"]).max(),
        "status": result.status,
    }


def _describe_ratios(frame: pd.DataFrame, suffix: str, noun: str) -> str:
    columns = [name for name in frame if name.endswith(suffix) and f"paper_{name}" in frame]
    ratios = pd.concat(frame[name] / frame[f"paper_{name}"] for name in columns).dropna()
    return f"Our {noun} are {ratios.min():.2g} to {ratios.max():.2g} times the paper's."


def _describe_exponents(frame: pd.DataFrame) -> str:
    return f"At 8 K, ν at k_F is within {abs(frame.nu_kF / frame.alpha - 1).max():.1%} of α."


def build_table1(study: Study) -> Blocks:
    rows = []
    for model, Q in published.TABLE_1.index:
        case_fit = study.fit_case(cases.build_benchmark_case(model, Q))
        result, truth = case_fit.result, case_fit.true_fields
        errors = {f"{name}_mre": compute_field_error(result[name], truth[name]) for name in FIELDS}
        rows.append({"loss": case_fit.misfit["loss"], **errors, "status": result.status})
    frame = merge_with_published(published.TABLE_1, rows)
    yield Heading("Table 1: Einstein-Maxwell and Gubser-Rocha")
    yield CsvTable("table1", frame)
    yield (
        f"{_describe_ratios(frame, 'loss', 'losses')} "
        f"{_describe_ratios(frame, '_mre', 'field errors')}"
    )


def build_table2(study: Study) -> Blocks:
    rows = []
    for sample, T in published.TABLE_2.index:
        row = build_liquid_row(study.fit_case(cases.build_cuprate_case(sample, T)))
        infrared_fit = fit_gubser_rocha_infrared(
            liquid_spectrum(sample, T), T, SAMPLES[sample].k_fermi
        )
        analytic = {
            "gr_loss": infrared_fit.loss,
            "gr_mre": infrared_fit.mre,
            "gr_q_over_mu": infrared_fit.q_over_mu,
        }
        rows.append({"loss": row["loss"], "mre": row["mre"]} | analytic | row)
    frame = merge_with_published(published.TABLE_2, rows)
    yield Heading("Table 2: the power-law liquids")
    yield CsvTable("table2", frame)
    yield (
        f"{_describe_ratios(frame[['loss', 'paper_loss']], 'loss', 'losses')} "
        f"{_describe_exponents(frame[frame['T'] == 8])} The gr columns are the one-parameter fit "
        "of Eq. 74, and qA is in eV. A strained fit's geometry is not to be believed, however low "
        "its loss."
    )


def build_table3(study: Study) -> Blocks:
    rows = [
        build_liquid_row(study.fit_case(cases.build_cuprate_case(sample, 8, FIXED_TWO_PI_T_H)))
        for sample in published.TABLE_3.index
    ]
    frame = merge_with_published(published.TABLE_3, rows)
    yield Heading(f"Table 3: Eq. 110 at 2πT_H = {FIXED_TWO_PI_T_H:g}, with a free h")
    yield CsvTable("table3", frame)
    yield f"{_describe_ratios(frame, 'loss', 'losses')} {_describe_exponents(frame)}"


def _build_synthetic_row(case_fit: CaseFit) -> dict[str, Any]:
    fields, truth = case_fit.tabulate_fields(case_fit.canonical), case_fit.true_fields
    f, h0, qA = (compute_field_error(fields[name], truth[name]) for name in FIELDS)
    errors = {"f_mre": f, "h0_mre": h0, "qA_mre": qA}
    return {"loss": case_fit.misfit["loss"], **errors, "status": case_fit.result.status}


def build_table4(study: Study) -> Blocks:
    rows = [
        _build_synthetic_row(study.fit_case(cases.build_black_hole_case(mu0)))
        for mu0 in published.TABLE_4.index
    ]
    frame = merge_with_published(published.TABLE_4, rows)
    yield Heading("Table 4: AdS2 black holes, in the window of UD32K at 8 K")
    yield CsvTable("table4", frame)
    yield (
        f"{_describe_ratios(frame, '_mre', 'field errors')} These black holes lie at the centre of "
        f"the default prior, which flatters it. So here is the same test on {cases.GENERIC_FIELDS}:"
    )
    yield CsvTable(
        "table4_generic",
        pd.DataFrame([_build_synthetic_row(study.fit_case(cases.build_generic_case()))]),
    )
