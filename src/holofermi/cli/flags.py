"""Show Python's arguments as the flags of the running command.

Messages are written for Python, with each argument in backticks. On the command line `k_fermi`
becomes --k-fermi, `geometry="ads2"` --geometry ads2, `extremal=True` --extremal, and
`report=False` --no-report. A name that is no option of the command stays as it is.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any, TextIO

_ARGUMENT = re.compile(r"`(\w+)(?:=([^`]+))?`")
_current_flags: ContextVar[Mapping[str, str]] = ContextVar("flags of the running command")


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def replace_arguments_with_flags(text: str, flags: Mapping[str, str]) -> str:
    """Replace the arguments in `text`. `flags` maps each Python name to its flag."""

    def format_match(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in flags:
            return match[0]
        if value in (None, "True"):
            return flags[name]
        if value == "False":
            return flags[name].replace("--", "--no-", 1)
        return flags[name] + " " + shlex.quote(value.strip("\"'"))

    return _ARGUMENT.sub(format_match, text)


def register_flags(command: Any, arguments: Sequence[str]) -> None:
    """Find the subcommand that `arguments` select, and record its flags for later messages."""
    for argument in arguments:
        command = getattr(command, "commands", {}).get(argument, command)
    flags: dict[str, str] = {}
    for parameter in command.params:
        if long_flags := [flag for flag in parameter.opts if flag.startswith("--")]:
            flags |= {parameter.name: long_flags[0]} | {
                flag[2:].replace("-", "_"): flag for flag in long_flags
            }
    _current_flags.set(flags)


def print_message(text: str, file: TextIO | None = None) -> None:
    """Print text that may name arguments, such as a result's notes."""
    print(replace_arguments_with_flags(text, _current_flags.get({})), file=file)
