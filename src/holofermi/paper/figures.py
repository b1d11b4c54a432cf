"""Figures 1 to 10."""

import math
from collections.abc import Iterable

import numpy as np
from matplotlib.figure import Figure

from holofermi.bulk.black_holes import AdS2BlackHole
from holofermi.bulk.frames import fitted_temperature
from holofermi.fitting.readout import Z
from holofermi.paper import cases, published
from holofermi.paper.cases import Case
from holofermi.paper.csv_table import Blocks
from holofermi.paper.study import FIELDS, CaseFit, Study
from holofermi.paper.tables import FIXED_TWO_PI_T_H
from holofermi.report.page import Heading, Picture
from holofermi.report.paper_figures import Curve, Panel, plot_curve_grid, plot_map_row
from holofermi.report.symbols import format_axis_label
from holofermi.spectra.loss import normalised

_LAYOUT_CAPTION = (
    "The columns are the blackening factor, the spatial metric and the potential. T* is the "
    "temperature of Eq. 60 fitted to F(u). Where the fit itself holds h constant, u is z."
)


def _list_benchmark_cases(model: str) -> list[Case]:
    return [cases.build_benchmark_case(model, Q) for Q in published.TABLE_1.loc[model].index]


def _build_figure_section(number: int, figure: Figure, caption: str) -> Blocks:
    yield Heading(f"Figure {number}")
    yield Picture(f"figure{number}", figure, caption)


def _build_spectra_section(study: Study, number: int, model: str) -> Blocks:
    spectra = {
        case.title: case.compute_target_spectrum(study.spectral)
        for case in _list_benchmark_cases(model)
    }
    cutoff = "between the paper's cutoffs" if study.settings.solver == "tsit5" else "with no cutoff"
    return _build_figure_section(number, plot_map_row(spectra), f"The spectral function, {cutoff}.")


def _build_reconstruction_section(study: Study, number: int, model: str) -> Blocks:
    def build_panel(case_fit: CaseFit, name: str) -> Panel:
        exact = Curve(Z, case_fit.true_fields[name], "exact", "exact")
        fitted = Curve(Z, case_fit.result[name], "markers", "learned")
        return Panel(case_fit.case.title, "$z$", format_axis_label(name), [exact, fitted])

    rows = [
        [build_panel(study.fit_case(case), name) for name in FIELDS]
        for case in _list_benchmark_cases(model)
    ]
    return _build_figure_section(
        number, plot_curve_grid(rows), "The learned fields, and the exact ones."
    )


def _build_ads2_panels(case_fit: CaseFit) -> list[Panel]:
    case, result = case_fit.case, case_fit.result
    is_paper_method = result.method == "paper"
    T_star, gauge_fixed = (
        fitted_temperature(case_fit.constant_h),
        case_fit.tabulate_fields(case_fit.constant_h),
    )
    titles = {
        "f": case.title,
        "h": rf"$2\pi T^*$ = {2 * math.pi * T_star:.3f}, $h_0$ = {gauge_fixed['h'][0]:.4f}",
        "qA": f"status: {result.status}",
    }
    panels = []
    for name in FIELDS:
        curves = (
            [Curve(Z, result[f"{name}_draws"], "candidate", "candidates")]
            if is_paper_method
            else []
        )
        curves += [
            Curve(Z, gauge_fixed[name], "constant-h", "with $h$ constant, against $u$"),
            Curve(Z, result[name + "_mean" * is_paper_method], "learned", "learned, against $z$"),
        ]
        if case.truth is not None:
            mapped = case_fit.tabulate_fields(case_fit.canonical)[name]
            curves.append(Curve(Z, mapped, "mapped", r"and with $2\pi T_H = 1$, against $v$"))
            curves.append(Curve(Z, case_fit.true_fields[name], "reference", "truth"))
        elif name == "f":
            curves.append(Curve(Z, AdS2BlackHole(T_star, 1.0).f(Z), "reference", "Eq. 60 at $T^*$"))
        # With a free h the default fit's band would be mostly gauge.
        band = (
            (Z, result[f"{name}_lo"], result[f"{name}_hi"])
            if is_paper_method or not case.T_H
            else None
        )
        coordinate = "$z$, $u$ or $v$" if case.truth else "$z$ or $u$"
        panels.append(Panel(titles[name], coordinate, format_axis_label(name, True), curves, band))
    return panels


def _build_geometry_section(
    study: Study, number: int, selected_cases: Iterable[Case], caption: str
) -> Blocks:
    rows = [_build_ads2_panels(study.fit_case(case)) for case in selected_cases]
    return _build_figure_section(number, plot_curve_grid(rows), f"{caption} {_LAYOUT_CAPTION}")


def build_figure1(study: Study) -> Blocks:
    return _build_spectra_section(study, 1, "einstein-maxwell")


def build_figure2(study: Study) -> Blocks:
    return _build_reconstruction_section(study, 2, "einstein-maxwell")


def build_figure3(study: Study) -> Blocks:
    return _build_spectra_section(study, 3, "gubser-rocha")


def build_figure4(study: Study) -> Blocks:
    return _build_reconstruction_section(study, 4, "gubser-rocha")


def build_figure5(study: Study) -> Blocks:
    case = cases.build_cuprate_case("UD32K", 8)
    result = study.fit_case(case).result
    data = normalised(case.compute_target_spectrum(study.spectral))
    model = normalised(
        case.compute_model_spectrum(result.background, result.fermion, study.spectral)
    )
    figure = plot_map_row({"Eq. 56, the target": data, "Eq. 57, learned": model}, r"$\chi$")
    max_error = float(np.max(abs(model / data - 1)))
    return _build_figure_section(
        5, figure, f"{case.title}. The two differ by at most {max_error:.3%}."
    )


def build_figure6(study: Study) -> Blocks:
    return _build_geometry_section(
        study, 6, [cases.build_cuprate_case("UD32K", 8)], "Near optimal doping."
    )


def build_figure7(study: Study) -> Blocks:
    overdoped = [
        cases.build_cuprate_case(*row) for row in published.TABLE_2.index if row[0] != "UD32K"
    ]
    return _build_geometry_section(study, 7, overdoped, "The overdoped samples.")


def build_figure8(study: Study) -> Blocks:
    high_temperature_cases = [
        cases.build_cuprate_case(*row) for row in published.TABLE_2.index if row[1] != 8
    ]
    return _build_geometry_section(study, 8, high_temperature_cases, "Higher temperatures.")


def build_figure9(study: Study) -> Blocks:
    fixed_temperature_cases = [
        cases.build_cuprate_case(sample, 8, FIXED_TWO_PI_T_H) for sample in published.TABLE_3.index
    ]
    caption = f"Eq. 110 at 2πT_H = {FIXED_TWO_PI_T_H:g}. The shape of h(z) is pure gauge."
    return _build_geometry_section(study, 9, fixed_temperature_cases, caption)


def build_figure10(study: Study) -> Blocks:
    synthetic_cases = [
        *map(cases.build_black_hole_case, published.TABLE_4.index),
        cases.build_generic_case(),
    ]
    caption = f"Table 4's black holes, and in the last row {cases.GENERIC_FIELDS}."
    return _build_geometry_section(study, 10, synthetic_cases, caption)
