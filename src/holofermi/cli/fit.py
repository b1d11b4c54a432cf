"""`holofermi fit`."""

from pathlib import Path
from typing import Annotated

import typer

from holofermi.cli.flags import print_message
from holofermi.cli.options import OutputDirectory, Overwrite, with_settings
from holofermi.errors import ComputationError
from holofermi.fitting.settings import FitSettings


@with_settings
def fit_spectra(
    spectra: Annotated[
        list[Path], typer.Argument(help="Tables of omega,k,spectral or energy,k,linewidth.")
    ],
    output: OutputDirectory,
    settings: FitSettings,
    overwrite: Overwrite = False,
) -> None:
    """Learn a black hole from its spectra, with 95% bands and a verdict."""
    from holofermi.dirac.meshing import prepare_kernels
    from holofermi.io.compilation import use_compile_cache

    use_compile_cache()
    prepare_kernels()  # before the other imports, so that the two overlap
    from holofermi.dispatch import run_fit
    from holofermi.report.fit_text import format_summary

    summary = run_fit(spectra, output, settings, overwrite, progress=True)
    if summary["status"] == "failed":
        raise ComputationError(
            f"The fit failed. {' '.join(summary['reasons'])} Its diagnostics are in {output}."
        )
    print_message(format_summary(summary))
    print(f"Wrote {output / 'report.html' if settings.report else output}")
