"""Atomic output, which replaces no file without `overwrite`, and never replaces an input."""

import errno
import hashlib
import json
import logging
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from holofermi.errors import InputError, OutputError

PREFIX = ".holofermi-"  # of staging directories, and of the manifest
# Each result directory lists its files with their digests, to distinguish them from the user's.
MANIFEST = f"{PREFIX}files.json"
# A full disk, a limit on the size of a file, and a quota.
_NO_SPACE = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
# A spreadsheet would run such a cell as a formula. A range such as -0.3:-0.01 is harmless.
_FORMULA = re.compile(r"(?![-+\d.:eE]+\Z)\s*[-+=@]")


@contextmanager
def stage_file(path: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds."""
    with stage_files([path], overwrite) as (file,):
        yield file


@contextmanager
def stage_files(
    paths: Sequence[str | Path], overwrite: bool = False, inputs: Sequence[str | Path] = ()
) -> Iterator[list[Path]]:
    """Yield a temporary path for each of `paths`, and publish all the files or none.

    None of `paths` may be one of `inputs`, the files from which the output is computed.
    """
    targets = [Path(path).resolve() for path in paths]

    def check_destination() -> None:
        require_distinct_files(paths, inputs)
        for path, target in zip(paths, targets, strict=True):
            if target.exists() and not target.is_file():
                raise InputError(f"{path} is not a file. Give the name of a file to write.")
            if target.exists() and not overwrite:
                raise InputError(
                    f"{path} exists already. Choose another name, or pass `overwrite=True`."
                )

    with ExitStack() as stack:
        staging_directories = {
            directory: stack.enter_context(_create_staging_directory(directory, paths[0]))
            for directory in {target.parent for target in targets}
        }
        files = [
            staging_directories[t.parent] / Path(path).name
            for path, t in zip(paths, targets, strict=True)
        ]
        check_destination()
        yield files
        check_destination()
        try:
            with _track_renames() as rename:
                for file, target in zip(files[:-1], targets[:-1], strict=True):
                    if target.exists():
                        rename(target, file.parent / "old" / target.name)
                    rename(file, target)
                files[-1].replace(targets[-1])
        except PermissionError as error:
            new_result_paths = [
                f.rename(_find_unused_path(t, "new")) for f, t in zip(files, targets, strict=True)
            ]
            raise _build_in_use_error(error, " and ".join(map(str, new_result_paths))) from None


@contextmanager
def stage_directory(
    path: str | Path, overwrite: bool = False, inputs: Sequence[str | Path] = ()
) -> Iterator[Path]:
    """Yield a temporary directory, whose contents move to `path` if the block succeeds.

    Overwriting removes only the files in the previous result's manifest. A file that the user added
    or edited is preserved, and is renamed if the new result has a file of that name. None of
    `inputs`, the files from which the result is computed, is ever removed or renamed.
    """
    target = Path(path).resolve()

    def check_destination() -> None:
        if target.exists() and not target.is_dir():
            raise InputError(f"{path} is a file. Give the name of a directory to write to.")
        require_inputs_outside_result(path, inputs)
        if target.exists() and not overwrite:
            names = (entry.name for entry in target.iterdir())
            if any(not name.startswith(PREFIX) for name in names):
                raise InputError(
                    f"{path} is not empty. Choose another directory, or pass `overwrite=True`."
                )

    # An existing directory may be a mount point, or have a parent that is not writable.
    with _create_staging_directory(
        target if target.is_dir() else target.parent, path
    ) as staging_directory:
        check_destination()
        staged_directory = staging_directory / "new"
        staged_directory.mkdir()
        yield staged_directory
        check_destination()
        digests = {
            name: compute_digest(staged_directory / name) for name in _list_files(staged_directory)
        }
        (staged_directory / MANIFEST).write_text(json.dumps(digests, indent=1))
        if not target.exists():
            staged_directory.rename(target)
            return
        try:
            # The names of the new files were not known before the computation.
            require_distinct_files([Path(path, name) for name in digests], inputs)
            _replace_result_files(staged_directory, target, staging_directory / "old")
        except InputError as error:
            new_result_path = staged_directory.rename(_find_unused_path(target / "result", "new"))
            raise InputError(f"{error} The new result is in {new_result_path}.") from None
        except PermissionError as error:
            raise _build_in_use_error(
                error, staged_directory.rename(_find_unused_path(target / "result", "new"))
            ) from None


def require_distinct_files(outputs: Iterable[str | Path], inputs: Iterable[str | Path]) -> None:
    """Raise `InputError` if an output is an input, by any path, symbolic link or hard link."""
    input_paths = {_get_file_id(path): path for path in inputs if Path(path).is_file()}
    for output in filter(os.path.isfile, outputs):
        if (input_path := input_paths.get(_get_file_id(output))) is not None:
            raise InputError(
                f"The output would replace {output}, which is the input {input_path}. Choose "
                "another `output`."
            )


def require_inputs_outside_result(directory: str | Path, inputs: Sequence[str | Path]) -> None:
    """Raise `InputError` if overwriting the result in `directory` would remove one of `inputs`."""
    if inputs:
        names = _list_manifest_files(Path(directory))
        require_distinct_files([Path(directory, name) for name in names], inputs)


def _get_file_id(path: str | Path) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_dev, status.st_ino


def remove_result(directory: Path) -> None:
    """Remove the files of the previous result, up to the first that another program has locked."""
    with suppress(PermissionError):
        for name in _list_manifest_files(directory):
            (directory / name).unlink()


@contextmanager
def _create_staging_directory(parent: Path, path: str | Path) -> Iterator[Path]:
    """Yield a hidden directory on the file system of `path`, so that publishing is a rename."""
    staging_directory = parent / f"{PREFIX}{uuid.uuid4().hex[:12]}"
    try:
        staging_directory.mkdir(parents=True)
        yield staging_directory
    except OSError as error:
        # Staging may be nested. Report the outermost path, which is the one that the user gave.
        cause = error.__cause__ if isinstance(error, OutputError) else error
        if isinstance(cause, OSError) and cause.errno in _NO_SPACE:
            raise OutputError(
                f"{path} could not be written: {cause.strerror}. Nothing was changed."
            ) from cause
        if not staging_directory.exists():
            raise InputError(f"{path} cannot be written: {error.strerror}.") from None
        raise
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


@contextmanager
def _track_renames() -> Iterator[Callable[[Path, Path], None]]:
    """Yield a function that renames a file. Every rename is undone if the block raises."""
    moves: list[tuple[Path, Path]] = []

    def rename(origin: Path, destination: Path) -> None:
        destination.parent.mkdir(parents=True, exist_ok=True)
        moves.append((origin, destination))
        origin.rename(destination)

    try:
        yield rename
    except BaseException:
        for origin, destination in reversed(moves):
            if not os.path.lexists(origin):
                destination.rename(origin)
        raise


def _find_unused_path(path: Path, tag: str) -> Path:
    """Return the first of fields.kept-1.csv, fields.kept-2.csv, ... that does not exist."""
    names = (path.with_stem(f"{path.stem}.{tag}-{number}") for number in count(1))
    return next(name for name in names if not name.exists())


def _build_in_use_error(error: PermissionError, new_result_path: str | Path) -> OutputError:
    """Build the error for a file that cannot be replaced, as on Windows while Excel has it open."""
    name = Path(error.filename).name if error.filename else "A file"
    return OutputError(
        f"{name} could not be replaced, perhaps because another program has it open. The earlier "
        f"result is unchanged, and the new one is {new_result_path}."
    )


def _list_files(directory: Path) -> list[str]:
    files = (file for file in directory.rglob("*") if file.is_file())
    return sorted(file.relative_to(directory).as_posix() for file in files)


def compute_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _list_manifest_files(directory: Path) -> list[str]:
    """List the manifest of a result directory, and the files in it whose digests still match."""
    directory = directory.resolve()  # a listed file must resolve to itself, which excludes links
    try:
        digests = dict(json.loads((directory / MANIFEST).read_text()))
    except OSError, ValueError, TypeError:
        digests = {}
    unmodified_names = [
        name
        for name, digest in digests.items()
        if (file := directory / name).is_file()
        and file.resolve() == file
        and file.is_relative_to(directory)
        and compute_digest(file) == digest
    ]
    return [*unmodified_names, MANIFEST] if (directory / MANIFEST).is_file() else unmodified_names


def _replace_result_files(staged_directory: Path, target: Path, backup_directory: Path) -> None:
    """Replace the previous result's files by the staged ones, or roll back on failure."""
    previous_names, renamed_user_files = _list_manifest_files(target), {}
    with _track_renames() as rename:
        for name in previous_names:
            rename(target / name, backup_directory / name)
        for name in _list_files(staged_directory):
            if os.path.lexists(file := target / name):
                renamed_user_files[file] = _find_unused_path(file, "kept")
                rename(file, renamed_user_files[file])
            rename(staged_directory / name, file)
    for file, renamed_path in renamed_user_files.items():
        logging.getLogger(__name__).warning(
            "%s is not from the previous result, and was renamed to %s.", file, renamed_path.name
        )
    parent_directories = {
        target / parent for name in previous_names for parent in Path(name).parents[:-1]
    }
    for directory in sorted(parent_directories, reverse=True):
        if not any(directory.iterdir()):
            directory.rmdir()


def escape_formula(text: str) -> str:
    """Prefix a CSV cell with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(cell: str) -> str:
    """Undo the escaping of a formula. A cell between two apostrophes also loses both."""
    if not cell.startswith("'"):
        return cell  # a trailing apostrophe alone is a prime
    return cell[1:] if _FORMULA.match(cell[1:].removesuffix("'")) else cell.strip("'")
