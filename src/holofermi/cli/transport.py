"""`holofermi transport`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from holofermi.bulk.catalogue import BACKGROUNDS
from holofermi.cli.conductivity import ModelArgument, write_table
from holofermi.cli.options import FigureFormat, Format, Overwrite
from holofermi.cli.spectrum import RANGE, OutputFile
from holofermi.cli.theory_options import Plot, parse_axis
from holofermi.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

_DEFAULT_POINT_COUNT = 31
_MAX_POINT_COUNT = 10_000


def write_transport(
    model: ModelArgument,
    output: OutputFile,
    axion_over_mu: Annotated[float, typer.Option(help="The axions' strength α/μ.")] = 0.0,
    magnetic_field: Annotated[float, typer.Option("--magnetic-field-over-mu2", help="B/μ².")] = 0.0,
    temperature: Annotated[
        str, typer.Option("--T-over-mu", metavar=RANGE, help="T/μ, evenly spaced in ln T.")
    ] = f"0.001:1:{_DEFAULT_POINT_COUNT}",
    plot: Plot = True,
    format: FigureFormat = Format.PNG,
    overwrite: Overwrite = False,
) -> None:
    """Write the resistivity, the Hall angle and the specific heat against T, at fixed μ."""
    from holofermi.bulk.parameters import validate_real
    from holofermi.cli.destination import Destination

    background = BACKGROUNDS[model.value]
    arguments = {"T_over_mu": 1.0, "axion_over_mu": axion_over_mu}
    background.validate_arguments(**arguments)
    validate_real("`magnetic_field`", magnetic_field)
    start, stop, count = parse_axis("--T-over-mu", temperature, _DEFAULT_POINT_COUNT)
    if min(start, stop) <= 0 or count > _MAX_POINT_COUNT:
        raise InputError(
            f"--T-over-mu is {temperature}, but it must be positive, with at most "
            f"{_MAX_POINT_COUNT:,} points."
        )
    destination = Destination(output, plot, overwrite, format.value)

    def compute_table() -> "xr.Dataset":
        import numpy as np

        from holofermi.io.compilation import use_compile_cache
        from holofermi.maxwell.transport import compute_transport

        use_compile_cache()
        bulk, ratios = background.background_class(**arguments), np.geomspace(start, stop, count)
        table = compute_transport(bulk, ratios, magnetic_field=magnetic_field, units="mu")
        return table.assign_attrs(model=model.value)

    destination.compute_and_write(compute_table, write_table, _draw_table, panel_count=3)
    print(
        f"Held fixed: mu, axion/mu = {axion_over_mu:g} and B/mu^2 = {magnetic_field:g}. Energies "
        "are in units of mu, and a neutral black hole has the resistivity 1."
    )
    if not axion_over_mu:
        print("Note: without --axion-over-mu, nothing relaxes momentum, and the resistivity is 0.")
    print(f"Wrote {count} temperatures to {destination}")


def _draw_table(table: "xr.Dataset", axes: Any) -> None:
    from holofermi.report.transport_figures import draw_transport

    draw_transport(table, axes)
