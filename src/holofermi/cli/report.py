"""`holofermi report`."""

from pathlib import Path
from typing import Annotated

import typer

import holofermi
from holofermi.cli.options import FigureFormat, Format, Overwrite
from holofermi.io.output import stage_directory


def write_report(
    result: Annotated[
        Path, typer.Argument(help="The directory that a fit wrote, or the .nc file in it.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The directory to write.  [default: RESULT/figures]"),
    ] = None,
    format: FigureFormat = Format.PNG,
    overwrite: Overwrite = False,
) -> None:
    """Draw the report of a saved result again, with its figures as PNG, PDF or SVG."""
    saved_result = holofermi.load(result)
    output = output or (result if result.is_dir() else result.parent) / "figures"
    inputs = list(result.glob("*.nc")) if result.is_dir() else [result]
    with stage_directory(output, overwrite, inputs) as directory:
        saved_result.page().write(directory, format)
    print(f"Wrote {output / 'report.html'}, and its figures as {format.upper()}")
