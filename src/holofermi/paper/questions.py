"""Questions that the paper leaves open, answered by computation, each with its table."""

import functools
import math
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array

from holofermi.bulk.base import Bulk, Fields
from holofermi.bulk.black_holes import AdS2BlackHole
from holofermi.dirac.asymmetry import odd_fraction
from holofermi.dirac.green import spectral
from holofermi.dirac.tsit5 import Z_UV, cutoff_spectral
from holofermi.fitting.fit import fit_spectra
from holofermi.fitting.readout import Z
from holofermi.fitting.settings import FitSettings
from holofermi.paper import cases, published
from holofermi.paper.csv_table import Blocks, CsvTable, merge_with_published
from holofermi.paper.minimum_loss import minimise_loss
from holofermi.paper.study import Study
from holofermi.paper.tables import build_liquid_row
from holofermi.report.page import Heading, Picture
from holofermi.report.paper_figures import Curve, Panel, plot_curve_grid, plot_map_row
from holofermi.spectra.liquid import SAMPLES
from holofermi.spectra.loss import itakura_saito, normalised

_CUTOFFS = (Z_UV, 1e-6, 1e-8)
# Tolerances of Tsit5. At the paper's tolerance, its error would add to that of the cutoffs.
_TSIT5_TOLERANCES = {"ads4": 1e-11, "ads2": 1e-8}
# The fixed values of ν/α in the equal-loss scan.
_FIXED_NU_RATIOS = (0.8, 0.85, 0.9, 0.95, 1.0, 1.05, 1.1, 1.2, 1.3, 1.4)
# The scan's values of `stretch`, the factor by which the fields may vary faster near the boundary.
_STRETCHES = (1.0, 10.0)
# The thickness in z of a boundary layer that the data cannot resolve: they probe only z ≳ 1/ω_max =
# 0.014.
_LAYER_THICKNESS = 1e-5


def _compute_loss(model: xr.DataArray, data: xr.DataArray) -> float:
    return itakura_saito(normalised(model), normalised(data))


def analyse_cutoff(study: Study) -> Blocks:
    rows = []
    for model, Q in published.TABLE_1.index:
        case = cases.build_benchmark_case(model, Q)
        exact = case.compute_target_spectrum(spectral)
        for z_uv in _CUTOFFS:
            cutoff_solver = functools.partial(
                cutoff_spectral, tolerance=_TSIT5_TOLERANCES["ads4"], z_uv=z_uv
            )
            ratio = case.compute_target_spectrum(cutoff_solver) / exact
            percentiles = zip(
                ("least", "median", "most"), np.percentile(ratio, [0, 50, 100]), strict=True
            )
            rows.append({"model": model, "Q": Q, "z_uv": z_uv, **dict(percentiles)})
    frame = pd.DataFrame(rows)
    first, last = (frame[frame.z_uv == _CUTOFFS[end]].groupby("model") for end in (0, -1))
    gubser, maxwell = (first.get_group(name) for name in ("gubser-rocha", "einstein-maxwell"))
    case = cases.build_benchmark_case("gubser-rocha", 1.0)
    maps = {"With the paper's cutoffs": case.compute_target_spectrum(cutoff_spectral)}
    yield Heading("How do the Gubser-Rocha spectra change without the cutoff?")
    yield (
        f"With the paper's cutoffs, their Im G is {gubser['median'].min():.0f} to "
        f"{gubser['median'].max():.0f} times the true value in the median. The ratio runs from "
        f"{gubser['least'].min():.2g} to {gubser['most'].max():.0f} across the window, so it is no "
        "common factor. At m = −0.49 the error falls only as z^(1 + 2m) = z^0.02: at a cutoff of "
        f"{_CUTOFFS[-1]:g} the median ratio is still "
        f"{last.get_group('gubser-rocha')['median'].min():.1f} or more. Einstein-Maxwell is off by "
        f"{max(1 - maxwell['least'].min(), maxwell['most'].max() - 1):.1%} at most. The paper's "
        "data and model share the cutoff, so its Table 1 cannot show this. The table gives the "
        "ratio."
    )
    yield CsvTable("cutoff", frame)
    figure = plot_map_row(maps | {"With none": case.compute_target_spectrum(spectral)})
    yield Picture("cutoff", figure, f"{case.title}.")


def scan_hawking_temperature(study: Study) -> Blocks:
    rows, sample = [], SAMPLES["UD32K"]
    cutoff_solver = functools.partial(cutoff_spectral, tolerance=_TSIT5_TOLERANCES["ads2"])
    for two_pi_T_H in published.SCAN.index:
        case = cases.build_cuprate_case("UD32K", 8, two_pi_T_H)
        bulk_and_fermion = (
            AdS2BlackHole(case.T_H, (sample.k_fermi / sample.alpha) ** 2),
            case.fermion,
        )
        cutoff_loss = _compute_loss(
            *(
                case.compute_model_spectrum(*bulk_and_fermion, solver)
                for solver in (cutoff_solver, spectral)
            )
        )
        row = build_liquid_row(study.fit_case(case))
        rows.append({"loss": row["loss"], "cutoff_loss": cutoff_loss} | row)
    frame = merge_with_published(published.SCAN, rows)
    hottest, plateau = frame.iloc[-1], frame.paper_loss.iloc[0]
    answer = "No." if hottest.loss < plateau else "In this run, yes."
    if study.settings.solver == "tsit5":
        answer = "This run keeps the cutoffs, so it cannot tell: leave out `solver`."
    yield Heading("Does the breakdown at 2πT_H = 10 survive without the cutoff?")
    yield (
        f"{answer} With Eq. 110 and a free h, UD32K at 8 K has a loss of {hottest.loss:.1e} there; "
        f"the paper has {hottest.paper_loss:g}, and below {plateau:g} from 0.2 to 2. The column "
        "cutoff_loss compares the black hole of Eq. 60 with itself, with the cutoffs and without: "
        f"at 2πT_H = 10 they alone make a loss of {hottest.cutoff_loss:.1e}."
    )
    yield CsvTable("scan", frame)
    curves = [
        Curve(frame.two_pi_T_H, frame.loss, "ours", "ours"),
        Curve(frame.two_pi_T_H, frame.paper_loss, "theirs", "the paper's (a bound, up to 2)"),
        Curve(frame.two_pi_T_H, frame.cutoff_loss, "cutoff", "the cutoffs alone"),
    ]
    figure = plot_curve_grid(
        [[Panel("UD32K, 8 K", r"$2\pi T_H$", "loss", curves, logarithmic=True)]]
    )
    yield Picture("scan", figure, "Appendix E's scan over the Hawking temperature.")


def _compute_high_temperature_row(
    study: Study, temperature: float, paper_loss: float
) -> dict[str, Any]:
    case = cases.build_cuprate_case("UD32K", temperature)
    assert case.laboratory
    result = study.fit_case(case, force_default_method=True).result
    omega, k = case.laboratory.to_bulk(case.frequency, 0.0, result.T_H)
    study.progress(f"{case.name}: with qA held at zero")
    # A loss L is a root-mean-square misfit of 2√L.
    neutral = minimise_loss(case, 2 * math.sqrt(paper_loss), neutral=True)
    return {
        "loss": result.loss,
        "neutral_loss": neutral.loss,
        "nu_kF": result.nu_kF,
        "least_qA": result["qA"].min(),
        "most_qA": result["qA"].max(),
        "odd_fraction": odd_fraction(result.background, result.fermion, omega, k),
        "status": result.status,
    }


def analyse_high_temperatures(study: Study) -> Blocks:
    paper_values = published.TABLE_2.loc["UD32K", ["loss"]].assign(
        odd_fraction=published.ODD_FRACTION
    )
    frame = merge_with_published(
        paper_values,
        [_compute_high_temperature_row(study, T, loss) for T, loss in paper_values.loss.items()],
    )
    lowest_row, high_rows = frame.iloc[0], frame[frame["T"] >= 60]

    def format_values(values: Any, style: str) -> str:
        return " and ".join(format(value, style) for value in values)

    answer = "Yes." if (high_rows.status != "ok").all() else "Not at both."
    yield Heading("Does the failure at 60 and 100 K survive a signed qA and a better optimiser?")
    yield (
        f"{answer} The default fit has both. Its losses there are "
        f"{format_values(high_rows.loss / high_rows.paper_loss, '.2g')} times the paper's, and "
        f"{format_values(high_rows.loss / lowest_row.loss, '.0f')} times its own at 8 K. Its "
        f"statuses are {format_values(high_rows.status, 's')}: |qA| reaches "
        f"{format_values(np.maximum(-high_rows.least_qA, high_rows.most_qA), '.2g')} eV, the ω-odd "
        "fraction of a target that is even in ω is "
        f"{format_values(high_rows.odd_fraction, '.2f')}, and ν at k_F is "
        f"{format_values(high_rows.nu_kF, '.2f')}, where α is {SAMPLES['UD32K'].alpha}."
    )
    yield (
        f"With qA held at zero, the lowest losses that we find there (neutral_loss) are "
        f"{format_values(high_rows.neutral_loss, '.1e')}, or "
        f"{format_values(high_rows.neutral_loss / high_rows.loss, '.0f')} times those with a "
        f"potential; at 8 K it is {lowest_row.neutral_loss:.1e}. They are upper bounds, from a "
        "descent under a wide prior. In the table qA is in eV."
    )
    yield CsvTable("hot", frame)


def analyse_temperature_series(study: Study) -> Blocks:
    temperatures, sample = list(published.TABLE_2.loc["UD32K"].index), SAMPLES["UD32K"]
    separate_fits = [
        study.fit_case(cases.build_cuprate_case("UD32K", T), force_default_method=True)
        for T in temperatures
    ]
    spectra = [
        case_fit.case.compute_target_spectrum(spectral)
        .assign_coords(temperature=T)
        .assign_attrs(source=case_fit.case.name)
        for case_fit, T in zip(separate_fits, temperatures, strict=True)
    ]
    rows = []
    for count in range(2, len(spectra) + 1):
        study.progress(f"UD32K at {count} temperatures")
        options: Any = {"k_fermi": sample.k_fermi, "ideal": True, "seed": study.settings.seed}
        joint = fit_spectra(spectra[:count], FitSettings("ads2", **options))
        rows += [
            {"up_to_T": temperatures[count - 1], "nu_kF": joint.nu_kF, "T": entry["temperature"]}
            | {"mre": entry["mre"], "mre_alone": case_fit.result.mre, "status": entry["status"]}
            for entry, case_fit in zip(joint.datasets, separate_fits, strict=False)
        ]
    frame = pd.DataFrame(rows)
    pair, full_series = (frame[frame.up_to_T == temperatures[i]] for i in (1, -1))
    failing = ", ".join(f"{T:g}" for T in full_series[full_series.status != "ok"]["T"])
    yield Heading("Does one geometry describe UD32K at all temperatures?")
    yield (
        f"{f'No. It misses the tolerance at {failing} K.' if failing else 'Yes.'} With one F(u), "
        "one h0 and one qA in units of k_B T for all four, the mean relative error runs from "
        f"{full_series.mre.min():.3%} to {full_series.mre.max():.2%}; fitted alone, from "
        f"{full_series.mre_alone.min():.3%} to {full_series.mre_alone.max():.2%}. The two coldest "
        f"together leave {pair.mre.max():.3%} at most. The target depends on ω/T alone, as a black "
        "hole does, but each temperature shows another range of it: what fails is the crossover at "
        "ω ≈ T, which only the hot windows reach."
    )
    yield CsvTable("series", frame)


class _BoundaryLayerBackground(Bulk):
    """A background with h four times larger in a thin boundary layer, which halves ν."""

    bulk: Bulk
    boundary: str = eqx.field(static=True, default="ads2")

    def fields(self, x: Array, z: Array) -> Fields:
        fields = self.bulk.fields(x, z)
        return fields._replace(h=fields.h * (1 + 3 * jnp.exp(-z / _LAYER_THICKNESS)))


def analyse_equal_loss(study: Study) -> Blocks:
    case, alpha = cases.build_cuprate_case("UD32K", 8), SAMPLES["UD32K"].alpha
    paper_loss, result = (
        published.TABLE_2.loss["UD32K", 8],
        study.fit_case(case, force_default_method=True).result,
    )
    rows, accepted_backgrounds = [], []
    for stretch in _STRETCHES:
        for nu_ratio in _FIXED_NU_RATIOS:
            study.progress(f"{case.name}: with ν held at {nu_ratio:g} α")
            loss, bulk = minimise_loss(
                case, 2 * math.sqrt(paper_loss), nu_ratio * alpha, stretch=stretch
            )
            shift = abs(bulk.f(Z) - result["f"]).max()
            rows.append(
                {
                    "stretch": stretch,
                    "nu_kF": round(nu_ratio * alpha, 6),
                    "loss": loss,
                    "F_shift": shift,
                }
            )
            if loss <= paper_loss:
                accepted_backgrounds.append(bulk)
    frame = pd.DataFrame(rows)
    accepted_rows = frame[frame.loss <= paper_loss]
    layered = case.compute_model_spectrum(
        _BoundaryLayerBackground(result.background), result.fermion, spectral
    )
    yield Heading("How far do ν and F(u) move among fits of equal loss?")
    yield (
        f"We fit UD32K at 8 K with ν at k_F held at values from {_FIXED_NU_RATIOS[0]:g} α to "
        f"{_FIXED_NU_RATIOS[-1]:g} α, with h constant and 2πT_H = 1. Of {len(frame)} fits, "
        f"{len(accepted_rows)} reach the paper's loss of {paper_loss:g}. Among them ν runs from "
        f"{accepted_rows.nu_kF.min():.3f} to {accepted_rows.nu_kF.max():.3f}, where α is {alpha}, "
        f"and F(u) lies up to {accepted_rows.F_shift.max():.2f} from the default fit's (F_shift). "
        f"With a stretch of {_STRETCHES[-1]:g}, the fields may vary that much faster near the "
        "boundary."
    )
    yield (
        "That range assumes a smooth geometry, for the data reach only z ≳ 1/ω_max. Multiplying "
        f"the default fit's h by 1 + 3 exp(−z/{_LAYER_THICKNESS:g}) halves ν, and takes its loss "
        f"from {result.loss:.2e} to "
        f"{_compute_loss(layered, case.compute_target_spectrum(spectral)):.2e}."
    )
    yield CsvTable("equal-loss", frame)
    unit = case.compute_potential_unit(result.background)
    panels = [
        Panel(
            case.title,
            "$u$",
            label,
            [
                *(
                    Curve(Z, field(bulk), "candidate", "as good as the paper's")
                    for bulk in accepted_backgrounds
                ),
                Curve(Z, result[name], "learned", "the default fit"),
            ],
        )
        for name, label, field in (
            ("f", "$F$", lambda bulk: bulk.f(Z)),
            ("qA", "$qA_t$ (eV)", lambda bulk: unit * bulk.A(Z)),
        )
    ]
    yield Picture(
        "equal-loss", plot_curve_grid([panels]), "Geometries that the loss cannot tell apart."
    )
