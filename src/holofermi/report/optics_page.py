"""The report of an optical analysis."""

from collections.abc import Iterator
from typing import Any

from holofermi.report import optics_figures, optics_text
from holofermi.report.page import Banner, Block, Heading, Page, Picture, Table


def build_page(result: Any) -> Page:
    """Return the report of an `OpticsResult`."""
    source = result.summary["source"]
    return Page("Optical conductivity" + f": {source}" * bool(source), list(_build_blocks(result)))


def _build_blocks(result: Any) -> Iterator[Block]:
    summary, arrays = result.summary, result.arrays
    tone: Any = {"misfit": "bad", "not-supported": "bad"}.get(summary["verdict"], "doubtful")
    yield Banner(f"Verdict: {summary['verdict']}", tone, [summary["verdict_reason"]])
    yield " ".join(optics_text.describe_fit(summary))
    yield from summary["notes"]
    yield Table((), optics_text.build_number_rows(summary))

    yield Heading("The models")
    header, *rows = optics_text.build_model_rows(summary)
    yield Table(header, rows)
    ranking = [model["model"] for model in summary["models"]]
    rivals = [name for name in ranking if name in ("power-law-liquid", "ads2-black-hole")]
    yield Picture(
        "conductivity",
        optics_figures.plot_conductivity(arrays, list(dict.fromkeys([ranking[0], *rivals]))),
        "Points: the data in bins. Lines: the preferred model and its main rivals, each with ε∞, "
        "the interband tail and the infrared phonons.",
    )
    yield Picture(
        "residuals",
        optics_figures.plot_residuals(arrays, summary),
        "The residuals of ε, or of σ₁ if only that was measured, from the best model to the worst. "
        "Their rms is the misfit. The ranking also allows for smooth errors of calibration.",
    )
    yield "The exponent in other windows, which the errors span:"
    windows = [
        ("{:.3g} to {:.3g}".format(*w["energy_range"]), w["exponent"], f"{w['misfit']:.2%}")
        for w in summary["windows"]
    ]
    yield Table(("window (eV)", "exponent", "misfit"), windows)

    yield Heading("Predictions")
    yield Picture(
        "scattering_rate",
        optics_figures.plot_scattering_rate(arrays),
        f"The extended Drude form Φ/σ = ħ/τ − iħω m*/m, at K = {summary['reference_weight']:.3g} "
        "eV. Points: the data less ε∞, the interband tail and the phonon lines. Bands: 95%. The "
        "lower panels collapse onto one curve if ω/T is the only scale and the exponent is ½.",
    )
    yield Picture(
        "resistivity",
        optics_figures.plot_resistivity(arrays, summary["resistivity_factor"] is not None),
        "ρ is the model at ω = 0. Its interval spans the calibration, the window and the laws "
        "that are not rejected. Below T_c it is the normal state's, extrapolated.",
    )
    if geometry := result.geometry:
        yield Heading("The learned geometry")
        yield Picture(
            "geometry",
            optics_figures.plot_blackening_factor(geometry.arrays, geometry.summary),
            "The neutral AdS2 geometry with T_H = T that fits best, in the frame of constant h. "
            "Hatched: where the prior, and not the data, sets F. A geometry that fits is no "
            "evidence that the metal has one.",
        )
