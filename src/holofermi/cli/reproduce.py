"""`holofermi reproduce`."""

from typing import Annotated

import typer

from holofermi.cli.options import FigureFormat, Format, OutputDirectory, Overwrite, build_option
from holofermi.errors import ComputationError
from holofermi.fitting.settings import FitSettings
from holofermi.paper.settings import ReproduceSettings


def reproduce_paper(
    output: OutputDirectory,
    items: Annotated[
        list[str] | None,
        typer.Argument(
            help="table1 to table4, figure1 to figure10, and the questions cutoff, scan, hot and "
            "equal-loss.  [default: all]",
            show_default=False,
        ),
    ] = None,
    method: str = build_option(FitSettings, "method"),
    solver: str = build_option(FitSettings, "solver"),
    protocol: float = build_option(FitSettings, "protocol"),
    seed: Annotated[int, typer.Option(help="Of every fit.")] = 0,
    format: FigureFormat = Format.PNG,
    overwrite: Overwrite = False,
) -> None:
    """Compute the paper's tables and figures, with our values beside the paper's."""
    settings = ReproduceSettings.from_options(items or (), method, solver, protocol, seed)
    from holofermi.io.compilation import use_compile_cache
    from holofermi.paper.reproduce import reproduce_items

    use_compile_cache()
    failures = reproduce_items(output, settings, overwrite, progress=True, format=format)
    if failures:
        raise ComputationError(f"{' '.join(failures)} The rest is in {output / 'report.html'}.")
    print(f"Wrote {output / 'report.html'}")
