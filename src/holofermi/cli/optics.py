"""`holofermi optics`, and the optical branch of `holofermi simulate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from holofermi.cli.flags import print_message
from holofermi.cli.options import FigureFormat, Format, OutputDirectory, Overwrite, with_settings
from holofermi.errors import InputError
from holofermi.io.options import Choice
from holofermi.optics.settings import OpticsSettings

# The options of `simulate` that apply to optics alone, and those that apply to cuts as well.
OPTICAL_OPTIONS = ("alpha", "beta", "calibration", "noise", "tc")
_SHARED_OPTIONS = ("temperature", "liquid", "offset", "seed")


@with_settings
def fit_optics(
    files: Annotated[list[Path], typer.Argument(help="Tables of σ or ε, at any temperatures.")],
    output: OutputDirectory,
    settings: OpticsSettings,
    format: FigureFormat = Format.PNG,
    overwrite: Overwrite = False,
) -> None:
    """Fit the self-energy to an optical conductivity, and predict the resistivity."""
    if settings.geometry:  # nothing else needs JAX
        from holofermi.dirac.meshing import prepare_kernels
        from holofermi.io.compilation import use_compile_cache

        use_compile_cache()
        prepare_kernels()  # on a spare core, while the other laws are fitted
    from holofermi.optics.run import run_optics
    from holofermi.report.optics_text import format_summary

    summary = run_optics(files, output, settings, overwrite, progress=True, format=format)
    print_message(format_summary(summary))
    print(f"Wrote {output / 'report.html' if settings.report else output}")


def simulate_spectra(options: dict[str, Any]) -> None:
    """Write a long table of σ, from the `options` that were stated on the command line."""
    import pandas as pd

    from holofermi.io.output import stage_file
    from holofermi.optics.simulation import simulate_optics

    output, overwrite = options.pop("output"), options.pop("overwrite", False)
    Choice("", (".csv",)).validate("output", output.suffix or output.name)
    if misplaced := [name for name in options if name not in OPTICAL_OPTIONS + _SHARED_OPTIONS]:
        raise InputError(f"`{misplaced[0]}` describes a cut, so it cannot go with `optics=True`.")
    with stage_file(output, overwrite) as file:
        sigma = simulate_optics(**options).to_series()
        columns = {
            "energy (eV)": sigma.index.get_level_values("energy"),
            "temperature (K)": sigma.index.get_level_values("temperature"),
            "sigma1 (S/cm)": sigma.values.real,
            "sigma2 (S/cm)": sigma.values.imag,
        }
        pd.DataFrame(columns).to_csv(file, index=False, float_format="%.8g")
    print(f"Wrote {output}")
