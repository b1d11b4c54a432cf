"""Create NetCDF files, each with the version of holofermi as an attribute.

A file is built in memory and then copied to disk, because HDF5 crashes if the disk is full.
"""

from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from holofermi.io.version import VERSION_METADATA

if TYPE_CHECKING:
    import xarray as xr


def write_xarray(data: "xr.Dataset | xr.DataArray", path: Path) -> None:
    """Create a NetCDF file with the values as they are in memory."""
    # An encoding describes the file that an array was read from. Its packing into integers would
    # round or overflow any value that has changed since.
    view = data.drop_encoding().assign_attrs(VERSION_METADATA).to_netcdf(engine="h5netcdf")
    # Release the view on a write error too: the traceback would keep it alive, and its BytesIO
    # would print a BufferError when the garbage collector finalises it first.
    with view:
        _create_file(path, view)


def write_variables(
    variables: Mapping[str, tuple[Sequence[str], ArrayLike]],
    attributes: Mapping[str, object],
    path: Path,
) -> None:
    """Write arrays with the names of their dimensions, without the cost of importing xarray."""
    import h5netcdf

    buffer = BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        file.attrs.update({**VERSION_METADATA, **attributes})
        for dimensions, values in variables.values():
            for dimension, size in zip(dimensions, np.shape(values), strict=True):
                file.dimensions.setdefault(dimension, size)
        for name, (dimensions, values) in variables.items():
            file.create_variable(name, dimensions, data=np.asarray(values))
    _create_file(path, buffer.getvalue())


def _create_file(path: Path, content: bytes | memoryview) -> None:
    with path.open("xb") as file:
        file.write(content)
