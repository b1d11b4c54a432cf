"""Compute the chosen items, and write their tables, figures and fits with one report."""

from collections.abc import Callable, Sequence
from pathlib import Path

from holofermi.errors import ComputationError
from holofermi.inference.descent import ProgressCallback
from holofermi.io.output import stage_directory
from holofermi.io.progress import show_progress
from holofermi.paper import figures, questions, tables
from holofermi.paper.csv_table import Blocks, CsvTable
from holofermi.paper.protocol import Protocol
from holofermi.paper.settings import ReproduceSettings
from holofermi.paper.study import Study
from holofermi.report.page import Banner, Block, Heading, Page, Table

_TITLE = "Holographic Learning from Fermionic Spectra, reproduced"
# The function that computes each of `settings.ITEMS`.
ITEM_BUILDERS: dict[str, Callable[[Study], Blocks]] = {
    "table1": tables.build_table1,
    "table2": tables.build_table2,
    "table3": tables.build_table3,
    "table4": tables.build_table4,
    "cutoff": questions.analyse_cutoff,
    "scan": questions.scan_hawking_temperature,
    "hot": questions.analyse_high_temperatures,
    "series": questions.analyse_temperature_series,
    "equal-loss": questions.analyse_equal_loss,
    "figure1": figures.build_figure1,
    "figure2": figures.build_figure2,
    "figure3": figures.build_figure3,
    "figure4": figures.build_figure4,
    "figure5": figures.build_figure5,
    "figure6": figures.build_figure6,
    "figure7": figures.build_figure7,
    "figure8": figures.build_figure8,
    "figure9": figures.build_figure9,
    "figure10": figures.build_figure10,
}


def _format_introduction(settings: ReproduceSettings) -> str:
    method = "holofermi's default method, with no cutoff"
    if settings.method == "paper":
        protocol = "its protocol" if settings.protocol == Protocol() else "a changed protocol"
        solver = "Tsit5 between its cutoffs" if settings.solver == "tsit5" else "no cutoff"
        method = f"the paper's networks, with {protocol} and {solver}"
    return (
        f"The fits use {method}, and seed {settings.seed}. Columns that begin with paper_ hold the "
        "paper's values. A loss is Eq. 47 as a mean over the points, and a mean relative error "
        "(mre) is a fraction. Each table is also a CSV file, and each fit a file in fits/."
    )


def _join_words(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def describe_items(items: Sequence[str]) -> str:
    """Describe the items, as in "recomputes the paper's Figures 1 and 3"."""
    groups, question_count = [], len(items)
    for kind in ("table", "figure"):
        if numbers := [name.removeprefix(kind) for name in items if name.startswith(kind)]:
            groups.append(f"{kind.title()}{'s' * (len(numbers) > 1)} {_join_words(numbers)}")
            question_count -= len(numbers)
    parts = [f"recomputes the paper's {' and '.join(groups)}"] if groups else []
    if question_count:
        count = "a question" if question_count == 1 else f"{question_count} questions"
        parts.append(f"takes up {count} that the paper leaves open")
    return ", and ".join(parts)


def _build_banner(study: Study, failures: list[str]) -> Banner:
    if failures:
        return Banner("Not everything succeeded.", "bad", failures)
    ok_count = sum(case_fit.result.status == "ok" for case_fit in study.fits.values())
    text = f"This report {describe_items(study.settings.items)}."
    if study.fits:
        text += f" {ok_count} of the {len(study.fits)} fits behind them pass every check."
    return Banner(text, "good" if ok_count == len(study.fits) else "doubtful")


def reproduce_items(
    output_directory: Path,
    settings: ReproduceSettings,
    overwrite: bool = False,
    progress: ProgressCallback | bool = False,
    format: str = "png",
) -> list[str]:
    """Write `output_directory`, and return the failure messages.

    After an interrupt, the completed items are still written.
    """
    blocks: list[Block | CsvTable] = []
    failures = []
    with (
        stage_directory(output_directory, overwrite) as directory,
        show_progress(progress) as report_progress,
    ):
        study = Study(settings, report_progress)
        for name in settings.items:
            report_progress(name)
            try:
                blocks += list(ITEM_BUILDERS[name](study))
            except ComputationError as error:
                failures.append(f"The item {name} could not be computed: {error}")
            except KeyboardInterrupt:
                failures.append(f"The run was interrupted in {name}.")
                break
        flagged_fits = []
        for name, case_fit in study.fits.items():
            case_fit.result.save(directory / "fits" / f"{name}.nc")
            if case_fit.result.status == "failed":
                failures.append(f"The fit {name} failed.")
            if case_fit.result.status != "ok":
                flagged_fits.append(
                    (name, case_fit.result.status, " ".join(case_fit.result.reasons))
                )
        for block in blocks:
            if isinstance(block, CsvTable):
                block.frame.to_csv(directory / f"{block.name}.csv", index=False)
        page: list[Block] = [_build_banner(study, failures), _format_introduction(settings)]
        page += [block.table if isinstance(block, CsvTable) else block for block in blocks]
        if flagged_fits:
            page += [
                Heading("The fits that are not ok"),
                Table(("Fit", "Status", "Why"), flagged_fits),
            ]
        report_progress("report")
        Page(_TITLE, page).write(directory, format)
    return failures
