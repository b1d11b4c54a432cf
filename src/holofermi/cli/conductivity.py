"""`holofermi conductivity`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from holofermi.bulk.catalogue import BACKGROUNDS
from holofermi.cli.options import FigureFormat, Format, Overwrite
from holofermi.cli.spectrum import RANGE, OutputFile
from holofermi.cli.theory_options import Plot, Units, UnitsOption, describe_record, parse_axis
from holofermi.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

_DEFAULT_POINT_COUNT = 100
_PARAMETER_HELP = {
    parameter.name: parameter.help for parameter in BACKGROUNDS["einstein-maxwell"].parameters
}
_HALL_COLUMNS = ("re_sigma_xy", "im_sigma_xy")


class Model(StrEnum):
    EINSTEIN_MAXWELL = "einstein-maxwell"
    GUBSER_ROCHA = "gubser-rocha"


ModelArgument = Annotated[Model, typer.Argument(case_sensitive=False, help="The black hole.")]


def write_conductivity(
    model: ModelArgument,
    output: OutputFile,
    Q: Annotated[float | None, typer.Option("--Q", help=_PARAMETER_HELP["Q"])] = None,
    T: Annotated[
        float | None, typer.Option("--temperature", "--T", help=_PARAMETER_HELP["T"])
    ] = None,
    ratio: Annotated[
        float | None, typer.Option("--T-over-mu", help=_PARAMETER_HELP["T_over_mu"])
    ] = None,
    axion: Annotated[float | None, typer.Option(help=_PARAMETER_HELP["axion"])] = None,
    axion_over_mu: Annotated[
        float | None, typer.Option(help=_PARAMETER_HELP["axion_over_mu"])
    ] = None,
    magnetic_field: Annotated[
        float | None, typer.Option(help="For einstein-maxwell: B, in units of the horizon radius.")
    ] = None,
    magnetic_field_over_mu2: Annotated[
        float | None, typer.Option(help=_PARAMETER_HELP["magnetic_field_over_mu2"])
    ] = None,
    omega: Annotated[str, typer.Option(metavar=RANGE, help="Frequencies.")] = "0.05:5:100",
    units: UnitsOption = Units.HORIZON,
    plot: Plot = True,
    format: FigureFormat = Format.PNG,
    overwrite: Overwrite = False,
) -> None:
    """Write a black hole's optical conductivity, and print its DC value or Drude weight."""
    from holofermi.cli.destination import Destination

    background, arguments = BACKGROUNDS[model.value], {"Q": Q, "T": T, "T_over_mu": ratio}
    arguments |= {"axion": axion, "axion_over_mu": axion_over_mu}
    if model is Model.EINSTEIN_MAXWELL:
        arguments["magnetic_field"] = magnetic_field
        arguments["magnetic_field_over_mu2"] = magnetic_field_over_mu2
    elif magnetic_field or magnetic_field_over_mu2:
        raise InputError(
            "The Gubser-Rocha black hole has no closed form with a `magnetic_field`. Solve its "
            "`hf.Action` in Python, or use `holofermi transport` for the DC values."
        )
    background.validate_arguments(**arguments)
    frequencies = parse_axis("--omega", omega, _DEFAULT_POINT_COUNT)
    destination = Destination(output, plot, overwrite, format.value)

    def compute_table() -> "xr.Dataset":
        import xarray as xr

        from holofermi.cli.spectrum_files import build_grid
        from holofermi.cli.theory import compute_thermodynamics
        from holofermi.dirac.request import check_size
        from holofermi.io.compilation import use_compile_cache
        from holofermi.maxwell import conductivity as maxwell
        from holofermi.maxwell.dc import compute_dc_conductivity

        use_compile_cache()
        check_size(frequencies[2:])
        bulk: Any = background.background_class(**arguments)
        points = build_grid(frequencies)
        sigma = maxwell.conductivity(bulk, points, units=units.value)
        columns = {"re_sigma": sigma.real, "im_sigma": sigma.imag}
        if bulk.magnetic_field:
            hall = maxwell.conductivity(bulk, points, "xy", units=units.value)
            columns |= zip(_HALL_COLUMNS, (hall.real, hall.imag), strict=True)
        record = {
            "model": model.value,
            **compute_thermodynamics(bulk, units.value),
            "drude_weight": maxwell.drude_weight(bulk, units=units.value),
        }
        if bulk.axion or bulk.magnetic_field:
            record |= zip(
                ("dc_sigma", "dc_sigma_xy"), compute_dc_conductivity(bulk)[0], strict=True
            )
        variables = {name: ("omega", column) for name, column in columns.items()}
        return xr.Dataset(variables, {"omega": points}, record)

    table = destination.compute_and_write(compute_table, write_table, _draw_table)
    print(describe_record(table.attrs))
    if "dc_sigma" in table.attrs:
        print(f"DC sigma_xx = {table.dc_sigma:.10g}, sigma_xy = {table.dc_sigma_xy:.10g}")
    else:
        print(f"Drude weight = {table.drude_weight:.10g}: Im sigma goes as this over omega.")
    print(f"Wrote {table.sizes['omega']} frequencies to {destination}")


def write_table(table: "xr.Dataset", path: Path) -> None:
    """Write a Dataset of one dimension, as text or NetCDF."""
    from holofermi.io.delimited import TEXT_SEPARATORS, write_delimited
    from holofermi.io.netcdf import write_xarray

    if path.suffix.lower() in TEXT_SEPARATORS:
        columns: dict[Any, Any] = {name: table[name] for name in (*table.coords, *table.data_vars)}
        if "omega_unit" in table.attrs:
            columns["omega_unit"] = table.attrs["omega_unit"]
        write_delimited(columns, path)
    else:
        write_xarray(table, path)


def _draw_table(table: "xr.Dataset", ax: Any) -> None:
    from holofermi.report.action_figures import draw_conductivity
    from holofermi.report.symbols import format_scaled_label
    from holofermi.report.transport_figures import add_hall_conductivity

    draw_conductivity(ax, *(table[name].values for name in ("omega", "re_sigma", "im_sigma")))
    if "re_sigma_xy" in table:
        add_hall_conductivity(ax, *(table[name].values for name in ("omega", *_HALL_COLUMNS)))
    ax.set_xlabel(format_scaled_label("omega", table.attrs))
