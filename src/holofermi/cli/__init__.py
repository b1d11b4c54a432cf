"""The command line: parse, call, print."""

import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import holofermi
from holofermi.cli import (
    arpes,
    conductivity,
    examples,
    fit,
    optics,
    report,
    reproduce,
    singularities,
    spectrum,
    sweep,
    transport,
)
from holofermi.cli.flags import print_message, register_flags
from holofermi.cli.signals import handle_stop_signals
from holofermi.errors import ComputationError, InputError, OutputError
from holofermi.io.console import TRANSLITERATION_HANDLER

app = typer.Typer(
    help="Fermion spectra of holographic black holes, and the black hole back from a spectrum.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(spectrum.app, name="spectrum")
app.add_typer(singularities.fermi_app, name="fermi")
app.add_typer(singularities.poles_app, name="poles")
app.add_typer(singularities.skipping_app, name="pole-skipping")
_COMMANDS: dict[str, Callable[..., None]] = {
    "conductivity": conductivity.write_conductivity,
    "transport": transport.write_transport,
    "fit": fit.fit_spectra,
    "arpes": arpes.arpes,
    "optics": optics.fit_optics,
    "inspect": arpes.inspect,
    "simulate": arpes.simulate,
    "report": report.write_report,
    "sweep": sweep.run_study,
    "reproduce": reproduce.reproduce_paper,
    "examples": examples.copy_examples,
}
for name, command in _COMMANDS.items():
    app.command(name, short_help=command.__doc__)(command)


def _show_version(requested: bool) -> None:
    if requested:
        print(holofermi.__version__)
        raise typer.Exit


_Version = typer.Option("--version", callback=_show_version, help="Print the version.")


@app.callback()
def _parse_global_options(version: Annotated[bool, _Version] = False) -> None:
    pass


def _run_command() -> None:
    command = typer.main.get_command(app)
    register_flags(command, sys.argv[1:])
    try:
        command(prog_name="holofermi")
    finally:
        try:
            sys.stdout.flush()
        except OSError:  # stdout is on a full disk; prevent a second flush at exit
            sys.stdout = io.StringIO()
            raise


def _describe_failure(error: BaseException, signals: list[int]) -> tuple[str, int] | None:
    """Return the message and the exit status for an expected error; None for a bug."""
    if isinstance(error, InputError | ComputationError | OutputError):
        return f"Error: {error}", 2 if isinstance(error, InputError) else 1
    if signals and getattr(error, "code", None) != 0:
        return "Stopped. Nothing is left half-written.", 128 + signals[0]
    if isinstance(error, OSError):
        return f"Error: {error}", 1
    if isinstance(error, MemoryError):
        return "Error: there is not enough memory.", 1
    return None


def main() -> None:
    """Run a command. Exit status 2 means bad input, 1 a failure, and 128 + n a stop by signal n."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=TRANSLITERATION_HANDLER)
    with handle_stop_signals() as signals:
        try:
            _run_command()
        except BaseException as error:
            if not (failure := _describe_failure(error, signals)):
                raise
            print_message(failure[0], file=sys.stderr)
            sys.exit(failure[1])
