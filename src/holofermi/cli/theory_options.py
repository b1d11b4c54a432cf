"""The options that name a black hole and a fermion, shared by the commands that solve on one."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from holofermi.bulk.boundary import get_boundary
from holofermi.bulk.catalogue import BACKGROUNDS, NamedBackground
from holofermi.bulk.parameters import PAULI_REMOVED_MESSAGE
from holofermi.cli.flags import format_flag
from holofermi.cli.options import parse_range
from holofermi.errors import InputError

if TYPE_CHECKING:
    from holofermi.cli.theory import BulkSettings, ModelSettings


class Component(StrEnum):
    G22 = "22"
    G11 = "11"
    TRACE = "trace"


class Quantisation(StrEnum):
    STANDARD = "standard"
    ALTERNATIVE = "alternative"


class Units(StrEnum):
    HORIZON = "horizon"
    MU = "mu"
    T = "T"


Plot = Annotated[bool, typer.Option(help="Save a figure beside the file.")]
UnitsOption = Annotated[
    Units,
    typer.Option(case_sensitive=False, help="Of ω, k and results: the horizon radius, μ or T."),
]
# Further flags for a parameter of a background.
_ALIASES = {"T": ["--temperature"], "T_H": ["--temperature"]}


def _build_background_parser(background: NamedBackground) -> Callable[..., "BulkSettings"]:
    """Build a function whose options are the parameters of a built-in background."""

    def parse_options(**arguments: float | None) -> "BulkSettings":
        from holofermi.cli.theory import BulkSettings

        return BulkSettings(background.name, background.boundary, arguments)

    options = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=typer.Option(
                ... if required else default, format_flag(name), *_ALIASES.get(name, ()), help=text
            ),
            annotation=kind | None,
        )
        for name, text, default, required, kind in background.parameters
    ]
    parse_options.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    parse_options.__doc__ = background.summary
    return parse_options


def _parse_table_options(
    path: Annotated[Path, typer.Argument(help="Columns z, f, h, and A or qA.")],
    geometry: Annotated[str, typer.Option(metavar="ads4|ads2|ads3|ads5", help="The boundary.")],
) -> "BulkSettings":
    """A background given as a table of numbers."""
    from holofermi.cli.theory import BulkSettings

    return BulkSettings(path, get_boundary(geometry.lower(), "geometry").name)


def _parse_terms(name: str, text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(":"))) if text else ()
    except ValueError:
        raise InputError(
            f"`{name}` is {text!r}, but it must be numbers between colons, like 0:0.5."
        ) from None


def _parse_model_options(
    bulk: "BulkSettings",
    mass: Annotated[float | None, typer.Option(help="The signed mass.  [default: 0]")] = None,
    mass_terms: Annotated[
        str, typer.Option(metavar="C1:C2:...", help="Add C1 z + C2 z² + ... to the mass.")
    ] = "",
    charge: Annotated[float | None, typer.Option(help="The charge q.  [default: 1]")] = None,
    dipole: Annotated[
        float | None, typer.Option(help="The dipole coupling p; a large positive one opens a gap.")
    ] = None,
    dipole_terms: Annotated[
        str, typer.Option(metavar="C1:C2:...", help="Add C1 z + C2 z² + ... to p.")
    ] = "",
    pauli: Annotated[float | None, typer.Option(hidden=True)] = None,
    component: Annotated[Component, typer.Option(case_sensitive=False)] = Component.G22,
    quantisation: Annotated[
        Quantisation, typer.Option("--quantisation", "--quantization", case_sensitive=False)
    ] = Quantisation.STANDARD,
    units: UnitsOption = Units.HORIZON,
    tolerance: Annotated[
        float | None, typer.Option(help="The relative error.  [default: 1e-8; 1e-10 for k_F]")
    ] = None,
) -> "ModelSettings":
    from holofermi.cli.theory import ModelSettings

    if pauli is not None:
        raise InputError(PAULI_REMOVED_MESSAGE)
    return ModelSettings(
        bulk,
        mass,
        _parse_terms("mass_terms", mass_terms),
        charge,
        dipole,
        _parse_terms("dipole_terms", dipole_terms),
        component.value,
        quantisation.value,
        units.value,
        tolerance,
    )


def build_model_commands(task: Callable[..., None]) -> typer.Typer:
    """Build a subcommand for each model. `task` takes the model, followed by its options."""
    group = typer.Typer(help=task.__doc__, no_args_is_help=True, rich_markup_mode=None)
    backgrounds = {
        name: _build_background_parser(background) for name, background in BACKGROUNDS.items()
    } | {"table": _parse_table_options}
    for name, bulk in backgrounds.items():
        group.command(name, help=bulk.__doc__, short_help=bulk.__doc__)(
            _compose_steps(bulk, _parse_model_options, task)
        )
    return group


def _compose_steps(*steps: Callable[..., Any]) -> Callable[..., None]:
    """Compose `steps` into one function with all their options. Each result feeds the next."""
    options = [
        list(inspect.signature(step).parameters.values())[bool(i) :] for i, step in enumerate(steps)
    ]

    def run_steps(**arguments: Any) -> None:
        result: tuple = ()
        for step, step_options in zip(steps, options, strict=True):
            result = (
                step(*result, **{option.name: arguments[option.name] for option in step_options}),
            )

    run_steps.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            option.replace(kind=option.KEYWORD_ONLY)
            for step_options in options
            for option in step_options
        ]
    )
    return run_steps


def parse_axis(option: str, text: str, default_count: int) -> tuple[float, float, int]:
    """Parse a range, using the default count of points unless `text` has one."""
    start, stop, count = parse_range(option, text)
    return start, stop, 1 if start == stop else count or default_count


def describe_record(record: dict[str, Any]) -> str:
    """Format the black hole's thermodynamics, and the uncertainty due to a tabulated background."""
    text = f"T = {record['T']:.10g}, mu = {record['mu']:.10g}, entropy = {record['entropy']:.10g}"
    for name in ("axion", "magnetic_field"):
        text += f", {name} = {record[name]:.10g}" if record.get(name) else ""
    if "omega_unit" in record:
        text += f", in units of {record['omega_unit']}"
    if "operator_dimension" in record:
        text += f"; the operator's dimension is {record['operator_dimension']:.10g}"
    if (uncertainty := record.get("table_uncertainty")) is None:
        return text
    if uncertainty >= 1:
        return f"{text}\nWarning: the table is too coarse or too noisy to determine the result."
    return f"{text}\nThe table determines the result to about {uncertainty:.0e}, relative."
