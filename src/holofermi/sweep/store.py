"""A study's output directory. Each run's directory is written atomically, and marks it as done."""

import json
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import locket

from holofermi.errors import InputError
from holofermi.io.output import PREFIX, require_inputs_outside_result, stage_directory
from holofermi.io.version import VERSION, VERSION_METADATA
from holofermi.sweep.study import Run
from holofermi.sweep.task import Outcome

_RECORD, _LOCK = "run.json", f"{PREFIX}sweep.lock"
# The directory for runs of other versions, and for those that the study no longer includes.
SUPERSEDED = "superseded"


@contextmanager
def lock_directory(output_directory: Path, overwrite: bool) -> Iterator[None]:
    """Lock the output directory, and remove the staging directories of a killed sweep."""
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        if not (overwrite or (output_directory / _LOCK).exists()) and any(
            output_directory.iterdir()
        ):
            raise InputError(
                f"{output_directory} is not empty, and holds no sweep. Choose another directory, "
                "or pass `overwrite=True`."
            )
        (output_directory / _LOCK).touch()
    except OSError as error:
        raise InputError(f"{output_directory} cannot be written: {error.strerror}.") from None
    lock = locket.lock_file(output_directory / _LOCK, timeout=0)
    try:
        with suppress(OSError):  # some cluster file systems have no locks
            lock.acquire()
    except locket.LockError:
        raise InputError(
            f"Another sweep is writing to {output_directory}. Wait for it, or end it."
        ) from None
    try:
        for pattern in (f"{PREFIX}*/", f"*/{PREFIX}*/"):
            for leftover in list(output_directory.glob(pattern)):
                shutil.rmtree(leftover, ignore_errors=True)
        yield
    finally:
        with suppress(locket.LockError):
            lock.release()


def require_inputs_outside_runs(output_directory: Path, inputs: Sequence[Path]) -> None:
    """Raise `InputError` if the sweep could remove, replace or move one of `inputs`."""
    require_inputs_outside_result(output_directory, inputs)
    run_directories = {record.parent for record in output_directory.resolve().glob(f"*/{_RECORD}")}
    for path in inputs:
        if not run_directories.isdisjoint(path.resolve().parents):
            raise InputError(
                f"The input {path} is in the directory of a run, which this sweep may replace or "
                "move. Copy the file elsewhere, or choose another `output`."
            )


def move_superseded_runs(output_directory: Path, names: Collection[str]) -> int:
    """Move to `superseded` every run that is not in `names` or has another version; count them.

    A run in `names` that is in `superseded` and has this version is moved back.
    """
    superseded_directory = output_directory / SUPERSEDED
    stale = [
        file.parent
        for file in output_directory.glob(f"*/{_RECORD}")
        if file.parent.name not in names or not _is_current(file.parent)
    ]
    for run in stale:
        superseded_directory.mkdir(exist_ok=True)
        candidates = (
            superseded_directory / (f"{run.name}.{n}" if n else run.name) for n in count()
        )
        run.rename(next(candidate for candidate in candidates if not candidate.exists()))
    for name in names:
        if _is_current(superseded_directory / name) and not (output_directory / name).exists():
            (superseded_directory / name).rename(output_directory / name)
    return len(stale)


def _is_current(run: Path) -> bool:
    return _read_json(run / _RECORD).get("holofermi_version") == VERSION


def _read_json(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_text()))
    except OSError, ValueError, TypeError:
        return {}


def read_result(output_directory: Path, run: Run) -> tuple[dict[str, Any], dict[str, Any]]:
    """Read a run's record and its summary. Either may be empty."""
    return _read_json(output_directory / run.name / _RECORD), _read_json(
        output_directory / run.name / "summary.json"
    )


def is_finished(output_directory: Path, run: Run) -> bool:
    record, summary = read_result(output_directory, run)
    is_complete = all(
        (output_directory / run.name / name).is_file() for name in record.get("files", ())
    )
    return bool(record.get("final") and is_complete and (summary or record["error"]))


def save_outcome(output_directory: Path, run: Run, outcome: Outcome) -> None:
    record: dict[str, Any] = {**VERSION_METADATA, "command": run.command, "input": run.input}
    record |= {"sha256": " ".join(file.digest for file in run.files), "options": run.options}
    record |= {**outcome._asdict(), "files": sorted(outcome.files)}
    with stage_directory(output_directory / run.name, overwrite=True) as staged_directory:
        for name, contents in outcome.files.items():
            (staged_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (staged_directory / name).write_bytes(contents)
        (staged_directory / _RECORD).write_text(json.dumps(record, indent=2, default=str) + "\n")
