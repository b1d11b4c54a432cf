"""Parse a study's TOML file into runs."""

import dataclasses
import difflib
import functools
import hashlib
import itertools
import json
import math
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from holofermi.arpes.settings import ArpesSettings
from holofermi.errors import InputError
from holofermi.fitting.settings import FitSettings
from holofermi.io.options import File
from holofermi.io.output import compute_digest

SETTINGS: dict[str, Any] = {"fit": FitSettings, "arpes": ArpesSettings}
# Each run takes seconds and creates a directory; more runs suggest an error in the lists.
MAX_RUN_COUNT = 100_000


class InputFile(NamedTuple):
    declared_path: str  # as written in the study file
    path: Path
    digest: str  # of its contents


@dataclasses.dataclass(frozen=True)
class Run:
    """One command. Runs that would do the same work have the same `name`."""

    command: str
    inputs: list[str]  # as written in the study file; several are fitted together
    options: dict[str, Any]  # by the names of the settings' fields
    files: list[InputFile]  # the inputs, and the files that options name
    labels: dict[str, Any]
    name: str
    input_error: str | None  # the reason why the run cannot start, if any

    @property
    def input(self) -> str:
        return " + ".join(self.inputs)


@functools.cache
def list_file_options(command: str) -> list[str]:
    declared = SETTINGS[command].get_option_fields()
    return [name for name, field in declared.items() if isinstance(field.option, File)]


def read_study(path: Path) -> list[Run]:
    """Return the runs of a study: each case combined with the options, whose lists are swept.

    A structural error raises `InputError`. An invalid value or a missing input fails only its runs.
    """
    try:
        study = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        hint = " In a Windows path, write / for \\." if "\\" in str(error) else ""
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.{hint}") from None
    _reject_unknown_keys(study, ("command", "options", "case"), str(path))
    if (command := str(study.get("command"))) not in SETTINGS:
        raise InputError(f'{path} must start with command = "fit" or command = "arpes".')
    shared = _parse_options(study.get("options", {}), command, f"{path}, [options]")
    cases = study.get("case") or [{}]
    if not isinstance(cases, list):
        raise InputError(f"{path}: write each case as [[case]], with double brackets.")
    tables = []
    for number, case in enumerate(cases, 1):
        case_options = _parse_options(case, command, location := f"{path}, case {number}")
        tables.append(shared | case_options | {"labels": shared["labels"] | case_options["labels"]})
        _check_case(tables[-1], command, location)
    count = sum(math.prod(len(values) for values in _get_axes(table).values()) for table in tables)
    if count > MAX_RUN_COUNT:
        raise InputError(f"{path} asks for {count:,} runs; the limit is {MAX_RUN_COUNT:,}.")
    get_digest = functools.cache(compute_digest)
    runs = [
        run for table in tables for run in _generate_runs(table, command, path.parent, get_digest)
    ]
    if all(run.input_error for run in runs):
        raise InputError(f"{path}: no run can start. In the first, {runs[0].input_error}")
    return runs


def _reject_unknown_keys(table: Any, known: Any, location: str) -> None:
    for key in table:
        if key not in known:
            close_matches = difflib.get_close_matches(key, known, 1)
            hint = (
                f"Did you mean {close_matches[0]}?"
                if close_matches
                else f"It takes {', '.join(known)}."
            )
            if "labels" in known:
                hint += " A quantity of your own is a label, as in labels = { doping = 0.1 }."
            raise InputError(f"{location}: {key} is not known. {hint}")


def _parse_options(table: Any, command: str, location: str) -> dict[str, Any]:
    """Validate a table of options, and key it by the names of the settings' fields."""
    if not isinstance(table, dict):
        raise InputError(f"{location} must be a table of options.")
    names = [field.name for field in dataclasses.fields(SETTINGS[command])]
    known = {name.replace("_", "-"): name for name in ("input", "labels", *names)}
    fields = SETTINGS[command].get_option_fields().items()
    known |= {field.option.flag.lstrip("-"): name for name, field in fields if field.option.flag}
    options: dict[str, Any] = {}
    for raw_key, value in table.items():
        key = raw_key.lstrip("-").replace("_", "-")
        if key.startswith("no-") and isinstance(value, bool):
            key, value = key.removeprefix("no-"), not value
        _reject_unknown_keys([key], known, location)
        if known[key] in options:
            raise InputError(f"{location}: {key} is given twice.")
        if value == []:
            raise InputError(f"{location}: {key} is an empty list, which leaves nothing to run.")
        options[known[key]] = value
    labels = options.setdefault("labels", {})
    if not isinstance(labels, dict) or any(isinstance(x, list | dict) for x in labels.values()):
        raise InputError(f"{location}: write labels with one value each, like {{ doping = 0.1 }}.")
    return options


def _get_axes(table: dict[str, Any]) -> dict[str, list[Any]]:
    return {name: _as_list(value) for name, value in table.items() if name != "labels"}


def _check_case(table: dict[str, Any], command: str, location: str) -> None:
    fields = dataclasses.fields(SETTINGS[command])
    for name in ("input", *(f.name for f in fields if f.default is dataclasses.MISSING)):
        if name not in table:
            raise InputError(f"{location} has no {name}. Give it there, or under [options].")
    for name in ("input", *list_file_options(command)):
        for value in _get_axes(table).get(name, ()):
            files = _as_list(value) if name == "input" else [value]
            if not files or not all(isinstance(file, str) for file in files):
                raise InputError(
                    f"{location}: {name} must be the name of a file in quotes, or a list of them."
                )


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _generate_runs(
    table: dict[str, Any], command: str, study_directory: Path, get_digest: Callable[[Path], str]
) -> Iterator[Run]:
    axes = _get_axes(table)
    for values in itertools.product(*axes.values()):
        options = dict(zip(axes, values, strict=True))
        inputs, file_option_names = _as_list(options.pop("input")), list_file_options(command)
        declared_paths = [
            *inputs,
            *(options[name] for name in file_option_names if name in options),
        ]
        files, non_default_options, input_error = [], options, None
        try:
            for declared_path in declared_paths:
                path = study_directory / Path(declared_path).expanduser()
                files.append(InputFile(declared_path, path, get_digest(path)))
            settings = SETTINGS[command](**options)
            # Hash only the validated non-default values, so that spelling has no effect.
            non_default_options = {
                field.name: field.name in file_option_names or value
                for field in dataclasses.fields(settings)
                if (value := getattr(settings, field.name)) != field.default
            }
        except OSError as error:
            input_error = f"{path} cannot be read: {error.strerror}."
        except InputError as error:
            input_error = str(error)
        contents = (
            [Path(declared_path).name for declared_path in declared_paths],
            [file.digest for file in files],
        )
        identity = json.dumps(
            [command, contents, non_default_options], sort_keys=True, default=repr
        )
        stem = re.sub(r"[^\w.-]+", "_", Path(inputs[0]).stem).lstrip(".-")[:60]
        name = f"{stem}-{hashlib.sha256(identity.encode()).hexdigest()[:10]}"
        yield Run(command, inputs, options, files, table["labels"], name, input_error)
