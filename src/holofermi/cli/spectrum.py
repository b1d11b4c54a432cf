"""`holofermi spectrum`."""

import dataclasses
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from holofermi.cli.options import FigureFormat, Format, Overwrite
from holofermi.cli.theory_options import Plot, build_model_commands, describe_record, parse_axis
from holofermi.errors import InputError

if TYPE_CHECKING:
    from holofermi.cli.theory import ModelSettings

OutputFile = Annotated[Path, typer.Option("--output", "-o", help="The .csv or .nc file to write.")]
RANGE = "START:STOP[:COUNT]"
_DEFAULT_POINT_COUNT = 101


def _print_destination(spectrum: Any, destination: Any) -> None:
    print(f"Wrote {spectrum.size} points to {destination}")


def write_model_spectrum(
    model: "ModelSettings",
    output: OutputFile,
    omega: Annotated[str, typer.Option(metavar=RANGE, help="Frequencies.")] = "-1:1:40",
    k: Annotated[str, typer.Option(metavar=RANGE, help="Momenta.")] = "0:2:20",
    green: Annotated[bool, typer.Option("--green", help="Add Re G, as the column re_G.")] = False,
    imag_omega: Annotated[float, typer.Option(help="An imaginary part for every ω.")] = 0.0,
    imag_k: Annotated[float, typer.Option(help="An imaginary part for every k.")] = 0.0,
    plot: Plot = True,
    format: FigureFormat = Format.PNG,
    overwrite: Overwrite = False,
) -> None:
    """Write a model's spectrum as CSV or NetCDF, with a heat map."""
    from holofermi.cli.destination import Destination
    from holofermi.cli.spectrum_files import run_spectrum

    if not math.isfinite(imag_omega + imag_k):
        raise InputError("--imag-omega and --imag-k must be finite.")
    window = (
        parse_axis("--omega", omega, _DEFAULT_POINT_COUNT),
        parse_axis("--k", k, _DEFAULT_POINT_COUNT),
    )
    destination = Destination(output, plot, overwrite, format.value)
    result = run_spectrum(model, *window, destination, green, (imag_omega, imag_k))
    print(describe_record(result.attrs))
    _print_destination(result, destination)


app = build_model_commands(write_model_spectrum)


@app.command("pll", short_help="The extended power-law liquid (Eqs. 20-21).")
def write_liquid_spectrum(
    output: OutputFile,
    temperature: Annotated[float, typer.Option(help="In K.")],
    sample: Annotated[str | None, typer.Option(help="UD32K, OD23K, OD15K, OD3K or OD0K.")] = None,
    alpha: Annotated[float | None, typer.Option(help="The exponent at k_F.")] = None,
    beta: Annotated[float | None, typer.Option(help="The thermal factor.")] = None,
    k_fermi: Annotated[float | None, typer.Option(help="In 1/Å.")] = None,
    coupling: Annotated[float | None, typer.Option(help="λ.  [default: 0.5]")] = None,
    energy: Annotated[
        str | None, typer.Option(metavar=RANGE, help="In eV from E_F.  [default: -0.3:-0.01:40]")
    ] = None,
    k: Annotated[
        str | None, typer.Option(metavar=RANGE, help="In 1/Å.  [default: 0:0.7:20]")
    ] = None,
    plot: Plot = True,
    format: FigureFormat = Format.PNG,
    overwrite: Overwrite = False,
) -> None:
    """The extended power-law liquid (Eqs. 20-21): a sample of Table 2, or your own parameters."""
    from holofermi.cli.destination import Destination
    from holofermi.cli.spectrum_files import run_liquid
    from holofermi.spectra import liquid

    arguments = {"alpha": alpha, "beta": beta, "k_fermi": k_fermi, "coupling": coupling}
    overrides = {name: value for name, value in arguments.items() if value is not None}
    if sample is not None:
        parameters = dataclasses.replace(liquid.as_sample(sample), **overrides)
    elif None in (alpha, beta, k_fermi):
        raise InputError("Give --sample, or all of --alpha, --beta and --k-fermi.")
    else:
        parameters = liquid.Sample(**overrides)
    energies, momenta = liquid.ENERGY_WINDOW, liquid.MOMENTUM_WINDOW
    energies = parse_axis("--energy", energy, energies[2]) if energy else energies
    momenta = parse_axis("--k", k, momenta[2]) if k else momenta
    destination = Destination(output, plot, overwrite, format.value)
    _print_destination(
        run_liquid(parameters, temperature, energies, momenta, destination), destination
    )
