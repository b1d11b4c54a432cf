"""The report of a fit."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from holofermi.report import datasets, fit_text
from holofermi.report.action_page import build_action_blocks
from holofermi.report.datasets import Arrays, Summary
from holofermi.report.page import Banner, Block, Heading, Page, Picture, Table
from holofermi.report.symbols import format_page_label, get_unit

_TONES: dict[str, Any] = {"ok": "good", "strained": "doubtful", "failed": "bad"}
_SYMBOLS = {"2 pi": "2π", "nu": "ν", "omega": "ω", "Omega": "Ω", "chi2": "χ²", "h0": "h(0)"}
_SYMBOL_PATTERN = re.compile(rf"(?<![\w-])({'|'.join(_SYMBOLS)})\b(?!\.\w)")
# The number of residual maps that fit on a journal page.
_MAPS_PER_FIGURE = 12


def _replace_symbol_names(rows: Iterable[Iterable[str]]) -> list[list[str]]:
    """Replace spelled-out symbol names in plain-text rows by Greek letters."""
    return [
        [_SYMBOL_PATTERN.sub(lambda word: _SYMBOLS[word[0]], cell) for cell in row] for row in rows
    ]


def build_overview(summary: Summary) -> Iterator[Block]:
    """Yield the status banner and the tables of results, without figures."""
    (reasons,) = _replace_symbol_names([summary["reasons"]])
    yield Banner(fit_text.describe_result(summary), _TONES[summary["status"]], reasons)
    if summary["status"] == "failed":
        yield "What follows is the best attempt. It shows what is wrong, and is not to be quoted."
    yield from (f"Note: {note}" for note in summary.get("notes", ()))
    rows = (
        fit_text.build_parameter_rows(summary)
        + fit_text.build_nuisance_rows(summary)
        + fit_text.build_quality_rows(summary)
    )
    yield Table((), _replace_symbol_names(rows))
    if len(datasets.get_measured_indices(summary)) > 1:
        yield from _build_dataset_tables(summary)
    if "comparison" in summary:
        yield Table(("Model", "By evidence"), fit_text.build_ranking_rows(summary))


def _build_dataset_tables(summary: Summary) -> Iterator[Table]:
    """Yield a table of each dataset's status and physical parameters, then one of nuisances."""
    indices, names = datasets.get_measured_indices(summary), datasets.list_local_parameters(summary)
    entries = [summary["datasets"][index] for index in indices]
    titles = {"Dataset": [datasets.format_dataset_title(summary, index) for index in indices]}
    quality = map(" ".join, _replace_symbol_names(map(fit_text.describe_residuals, entries)))
    physics: dict[str, list[Any]] = {"Status": [entry["status"] for entry in entries]}
    physics["Residuals"] = [text.removeprefix("residuals ") for text in quality]
    nuisances: dict[str, list[Any]] = {}
    for name, label in zip(
        names, _replace_symbol_names([map(fit_text.get_label, names)])[0], strict=True
    ):
        label += (
            f" ({unit_text})"
            if (unit_text := get_unit(name, datasets.is_laboratory(summary)))
            else ""
        )
        cells = [
            fit_text.format_number(e, name) if name in e["intervals"] else None for e in entries
        ]
        (nuisances if name in datasets.NUISANCES else physics)[label] = cells
    for columns in filter(None, (physics, nuisances)):
        yield Table([*titles, *columns], list(zip(*(titles | columns).values(), strict=True)))


def build_geometry_blocks(arrays: Arrays, summary: Summary) -> Iterator[Block]:
    from holofermi.report import field_figures

    frame = summary["frame"].replace("2 pi", "2π")
    caption = (
        f"The fields with their bands ({fit_text.describe_bands(summary)}), in the frame "
        f"{frame}. The boundary is at z = 0, and the "
        f"{'singularity' if fit_text.is_horizonless(summary) else 'horizon'} at z = 1. "
    )
    if summary["geometry"] == "ads2":
        caption += (
            "Dashed: the AdS2 black hole of Eq. 60 that comes nearest, f = (1 − z)(1 − z + 4πT*z), "
            "with h constant and qA proportional to 1 − z. "
        )
    baseline = (
        "the dashed curve" if field_figures.is_constant_h_frame(arrays, summary) else "its curve"
    )
    caption += f"The lower panels show each band as a difference from {baseline}."
    if "measured_z" in summary:
        caption += " Where a panel is hatched, the field follows from smoothness, not from data."
    yield Picture("fields", field_figures.plot_fields(arrays, summary), caption)
    if "state_f" in arrays:
        caption = "Every black hole of the fit, with its bands. The figure above is of the first."
        labels = datasets.list_black_hole_titles(summary)
        yield Picture(
            "black-holes", field_figures.plot_state_fields(arrays, summary, labels), caption
        )
    if "nu_squared" in arrays:
        caption = "The squared exponent of the AdS2 throat. Where it is negative, ν is imaginary."
        yield Picture("throat", field_figures.plot_throat_exponent(arrays), caption)
    if "nu_kF" in summary and datasets.is_laboratory(summary):
        yield (
            "ν at k_F is an extrapolation to the boundary, which holds if the geometry stays "
            "smooth there. What the data measure directly is the exponent across their window."
        )


def _build_spectrum_blocks(arrays: Arrays, summary: Summary) -> Iterator[Block]:
    from holofermi.report import spectrum_figures as figures

    if "model" not in arrays:
        return
    indices, first_points = (
        datasets.get_measured_indices(summary),
        figures.select_points(arrays, summary, 0),
    )
    yield Heading("The data and the model")
    if figures.is_spectrum(first_points):
        caption = "The data, the spectrum of the learned geometry, and what is left"
        caption += (
            f", for {datasets.format_dataset_title(summary, 0)}." if len(indices) > 1 else "."
        )
        yield Picture("spectrum", figures.plot_data_and_model(first_points), caption)
        if len(indices) == 1:
            return
    caption = "The residuals of each dataset. Noise has no pattern; a cross is an outlier."
    for number, start in enumerate(range(0, len(indices), _MAPS_PER_FIGURE), 1):
        figure = figures.plot_residuals(arrays, summary, indices[start : start + _MAPS_PER_FIGURE])
        yield Picture("residuals" if number == 1 else f"residuals{number}", figure, caption)


def _build_method_blocks(summary: Summary) -> Iterator[Block]:
    if checks := summary.get("checks"):
        # For each check name, keep the dataset with the worst outcome and the largest value.
        ranked = sorted(checks, key=lambda c: (list(_TONES).index(c["outcome"]), c["value"] or 0))
        worst = {check["name"]: check for check in (*checks, *ranked)}
        rows = [
            [*_replace_symbol_names([[name]])[0], check["value"], check["limit"], check["outcome"]]
            for name, check in worst.items()
        ]
        yield Heading("Checks")
        remark = (
            " Each row shows the worst dataset."
            if len(datasets.get_measured_indices(summary)) > 1
            else ""
        )
        yield f"The status is the worst outcome.{remark}"
        yield Table(("Check", "Value", "Limit", "Outcome"), rows)
    if stages := summary.get("stages"):
        rows = [[stage["name"], stage.get("steps"), stage.get("residual")] for stage in stages]
        yield Heading("Stages of the fit")
        yield Table(("Stage", "Steps", "Residual after it"), rows)


def build_page(arrays: Arrays, summary: Summary) -> Page:
    """Build the complete report from a result's saved arrays and summary."""
    blocks = [
        *build_overview(summary),
        *(build_action_blocks(arrays, summary) if "phi_max" in summary else ()),
        *_build_spectrum_blocks(arrays, summary),
        Heading("Geometry"),
        *build_geometry_blocks(arrays, summary),
    ]
    if len(arrays.get("loss_history", ())):
        from holofermi.report.paper_figures import plot_loss_history

        history = plot_loss_history(arrays["loss_history"], arrays["stage"])
        blocks += [Heading("Training"), Picture("training", history, "Each candidate's loss.")]
    if outliers := summary.get("outliers"):
        header = [format_page_label(name, datasets.is_laboratory(summary)) for name in outliers[0]]
        rows = [list(outlier.values()) for outlier in outliers]
        blocks += [Heading("Outliers that were left out"), Table(header, rows)]
    blocks += _build_method_blocks(summary)
    count = len(datasets.get_measured_indices(summary))
    subject = f"{count} datasets" if count > 1 else datasets.format_dataset_title(summary, 0)
    return Page(
        f"The black hole{'s' * (datasets.count_black_holes(summary) > 1)} of {subject}", blocks
    )
