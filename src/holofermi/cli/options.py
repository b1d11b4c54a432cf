"""Options that several commands share."""

import functools
import inspect
import math
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from holofermi.cli.flags import format_flag, replace_arguments_with_flags
from holofermi.errors import InputError
from holofermi.io.options import Settings

OutputDirectory = Annotated[Path, typer.Option("--output", "-o", help="The directory to write.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result.")]


class Format(StrEnum):
    PNG = "png"
    PDF = "pdf"
    SVG = "svg"


FigureFormat = Annotated[
    Format,
    typer.Option(
        case_sensitive=False,
        help="Of the figures. PDF and SVG have a journal's column width, and their numbers as CSV.",
    ),
]


def build_option(settings: type[Settings], name: str) -> Any:
    """Build the Typer option for a field of `settings`, to use as a parameter's default."""
    declared = settings.get_option_fields()
    option, _, default = declared[name]
    flag, text = (
        option.flag or format_flag(name),
        replace_arguments_with_flags(option.description, {n: format_flag(n) for n in declared}),
    )
    if option.cli_type is bool and default is not False:
        flag = f"{flag}/--no-{flag[2:]}"
    return typer.Option(
        ... if default is inspect.Parameter.empty else default,
        flag,
        help=f"{text}  [default: {option.default_description}]"
        if option.default_description
        else text,
        metavar=option.metavar,
        show_default=not option.default_description,
    )


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that the class of its parameter `settings` declares."""
    command_parameters = inspect.signature(command).parameters
    settings = command_parameters["settings"].annotation
    cli_fields = {n: f for n, f in settings.get_option_fields().items() if f.option.cli_type}
    keyword, parameters = inspect.Parameter.KEYWORD_ONLY, []
    for parameter in command_parameters.values():
        if parameter.name != "settings":
            parameters.append(parameter.replace(kind=keyword))
            continue
        for name, (option, _, default) in cli_fields.items():
            kind = option.cli_type | None if default is None else option.cli_type
            parameters.append(
                inspect.Parameter(
                    name, keyword, default=build_option(settings, name), annotation=kind
                )
            )

    @functools.wraps(command, assigned=("__name__", "__doc__"))
    def run_with_settings(**arguments: Any) -> None:
        options = {name: arguments.pop(name) for name in cli_fields}
        command(settings=settings(**options), **arguments)

    run_with_settings.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run_with_settings


class Range(NamedTuple):
    start: float
    stop: float
    point_count: int | None


def parse_range(option: str, text: str) -> Range:
    """Parse `start:stop[:count]`, ends included. One number is a range of one point."""
    parts = text.split(":")
    try:
        if len(parts) == 1:
            parts = [text, text, "1"]
        start, stop, *count = parts
        parsed = Range(float(start), float(stop), int(":".join(count)) if count else None)
    except ValueError:
        raise InputError(
            f"{option} is {text!r}, but it must be start:stop or start:stop:count, like -1:1:40."
        ) from None
    if not math.isfinite(parsed.start - parsed.stop):
        raise InputError(f"{option} is {text!r}, but its ends must be finite.")
    min_count = 1 if parsed.start == parsed.stop else 2
    if parsed.point_count is not None and parsed.point_count < min_count:
        raise InputError(f"{option} is {text!r}, but its count must be at least {min_count}.")
    return parsed
