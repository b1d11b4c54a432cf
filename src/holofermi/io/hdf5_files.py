"""Opening HDF5 files, NetCDF-4 among them, with every registered compression filter."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  # importing it registers Zstandard, bitshuffle, LZ4 and Blosc

from holofermi.errors import InputError


def has_hdf5_signature(path: Path) -> bool:
    """Return whether a file starts as NetCDF-4 does. Unlike `h5py.is_hdf5`, it takes no lock."""
    try:
        with path.open("rb") as file:
            return file.read(4) == b"\x89HDF"
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


@contextmanager
def open_hdf5_file(path: Path) -> Iterator[h5py.File]:
    """Open a file for reading. An error from HDF5 becomes an InputError that names its cause."""
    try:
        with h5py.File(path, "r") as file:
            yield file
    except (OSError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} {_describe_error(error)}") from None


def _describe_error(error: Exception) -> str:
    error_number, message = getattr(error, "errno", None), str(error)
    if error_number == errno.EAGAIN or "GetLastError() = 33" in message:  # Windows's lock violation
        return "is in use by another program, which has locked it. Close it there, or read a copy."
    if "already open for" in message:
        return (
            "is in use by another program, or its writer stopped without closing it. Wait for the "
            "scan to end; if it has ended, run `h5clear -s` on the file."
        )
    if "unable to lock" in message:
        return "is on a file system without locks. Set HDF5_USE_FILE_LOCKING=FALSE."
    if error_number == errno.EACCES:
        return "cannot be read: permission denied."
    return f"is not an HDF5 file, or it is damaged ({error})."
