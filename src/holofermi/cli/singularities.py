"""`holofermi fermi`, `holofermi poles` and `holofermi pole-skipping`."""

import cmath
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from holofermi.cli.options import FigureFormat, Format, Overwrite, parse_range
from holofermi.cli.theory_options import Plot, build_model_commands, describe_record, parse_axis
from holofermi.errors import InputError

if TYPE_CHECKING:
    from holofermi.cli.theory import ModelSettings

OutputFile = Annotated[
    Path | None, typer.Option("--output", "-o", help="A .csv or .nc file to write.")
]
_DEFAULT_MOMENTUM_COUNT = 41


def list_fermi_surfaces(
    model: "ModelSettings",
    output: OutputFile = None,
    plot: Plot = True,
    format: FigureFormat = Format.PNG,
    overwrite: Overwrite = False,
) -> None:
    """List every Fermi surface, with its exponent, velocity and residue."""
    from holofermi.cli.destination import Destination
    from holofermi.cli.singularity_files import run_fermi

    solution = run_fermi(model, destination := Destination(output, plot, overwrite, format.value))
    print(describe_record(solution.record), solution.result, sep="\n")
    if solution.record["T"] > 0:
        print("At T > 0, k_F is the zero of Re(1/G) at omega = 0. For T = 0, give --T 0.")
    if output:
        print(f"Wrote {destination}")


def list_poles(
    model: "ModelSettings",
    k: Annotated[
        str, typer.Option(metavar="K|START:STOP[:COUNT]", help="A range follows one pole.")
    ],
    omega: Annotated[str, typer.Option(metavar="START:STOP", help="The window in Re ω.")] = "-3:3",
    imag_omega: Annotated[
        str | None,
        typer.Option(
            metavar="START:STOP", help="The window in Im ω.  [default: -2:0, less at low T]"
        ),
    ] = None,
    near: Annotated[
        str | None,
        typer.Option(
            help="Follow the pole nearest to this ω, like 0.5-1.7i, at the first k.  "
            "[default: the longest-lived in the window]"
        ),
    ] = None,
    output: OutputFile = None,
    plot: Plot = True,
    format: FigureFormat = Format.PNG,
    overwrite: Overwrite = False,
) -> None:
    """List the quasinormal poles in a window, or follow one in k, with residues."""
    from holofermi.cli.destination import Destination
    from holofermi.cli.singularity_files import build_pole_columns, run_poles

    real = parse_range("--omega", omega)[:2]
    imag = None if imag_omega is None else parse_range("--imag-omega", imag_omega)[:2]
    destination = Destination(output, plot, overwrite, format.value)
    start = None if near is None else _parse_complex(near)
    solution = run_poles(
        model, parse_axis("--k", k, _DEFAULT_MOMENTUM_COUNT), real, imag, start, destination
    )
    print(describe_record(solution.record))
    (left, right), (bottom, top) = solution.record["real"], solution.record["imag"]
    print(f"Window: Re omega from {left:g} to {right:g}, Im omega from {bottom:g} to {top:g}")
    print(_format_table(build_pole_columns(solution.result)) or "No pole in this window")
    if output:
        print(f"Wrote {destination}")


def list_pole_skipping_points(
    model: "ModelSettings",
    orders: Annotated[int, typer.Option(help="How many Matsubara frequencies.")] = 3,
    output: OutputFile = None,
    plot: Plot = True,
    format: FigureFormat = Format.PNG,
    overwrite: Overwrite = False,
) -> None:
    """List the complex ω and k at which a pole of G meets a zero."""
    from holofermi.cli.destination import Destination
    from holofermi.cli.singularity_files import build_skipping_columns, run_pole_skipping

    destination = Destination(output, plot, overwrite, format.value)
    solution = run_pole_skipping(model, orders, destination)
    print(
        describe_record(solution.record),
        _format_table(build_skipping_columns(solution.result)),
        sep="\n",
    )
    if output:
        print(f"Wrote {destination}")


def _format_table(columns: Mapping[str, Iterable[float]]) -> str:
    """Format columns with their names; return an empty string if there are no rows."""
    rows = [[f"{value:.9g}" for value in row] for row in zip(*columns.values(), strict=True)]
    lines = ["".join(f"{cell:>17}" for cell in row) for row in [list(columns), *rows]]
    return "\n".join(lines) if rows else ""


def _parse_complex(text: str) -> complex:
    try:
        value = complex(text.replace(" ", "").replace("i", "j"))
    except ValueError:
        value = cmath.nan
    if not cmath.isfinite(value):
        raise InputError(f"--near is {text!r}, but it must be a complex number like 0.5-1.7i.")
    return value


fermi_app, poles_app = build_model_commands(list_fermi_surfaces), build_model_commands(list_poles)
skipping_app = build_model_commands(list_pole_skipping_points)
