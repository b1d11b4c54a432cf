"""`holofermi sweep`."""

import importlib.util
from pathlib import Path
from typing import Annotated

import typer

from holofermi.cli.options import FigureFormat, Format, OutputDirectory
from holofermi.errors import ComputationError, InputError


def run_study(
    study: Annotated[Path, typer.Argument(help="A TOML file of options and cases.")],
    output: OutputDirectory,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Local processes.  [default: one for each core]")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Of a running Dask scheduler.")
    ] = None,
    report: Annotated[bool, typer.Option(help="Write the study's report.html.")] = True,
    format: FigureFormat = Format.PNG,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Repeat the runs that are finished, too.")
    ] = False,
) -> None:
    """Run a study of many fits, on this machine or a cluster. Run it again to resume it."""
    from holofermi.sweep.study import read_study

    if workers is not None and scheduler is not None:
        raise InputError("Give --workers or --scheduler, not both.")
    runs = read_study(study)
    if importlib.util.find_spec("distributed") is None:
        raise InputError('A sweep needs Dask: install the extra "cluster" of holofermi.')
    from holofermi.sweep.results import list_failures, summarise_statuses
    from holofermi.sweep.running import run_sweep
    from holofermi.sweep.store import SUPERSEDED

    result = run_sweep(
        runs,
        output,
        study,
        scheduler=scheduler,
        workers=workers,
        overwrite=overwrite,
        report=report,
        format=format,
        progress=True,
    )
    print(
        summarise_statuses(result.rows)
        + (f" ({result.reused_count} finished earlier)" if result.reused_count else "")
    )
    if result.superseded_count:
        print(
            f"Runs of another version, or no longer in the study, moved to {output / SUPERSEDED}: "
            f"{result.superseded_count}"
        )
    print(f"Wrote {output / 'results.csv'}" + (f", and {output / 'report.html'}" if report else ""))
    if failed := list_failures(result.rows):
        raise ComputationError("\n  ".join(["These runs failed:", *failed]))
