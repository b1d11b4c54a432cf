"""Files of named arrays, NetCDF and NumPy's .npz, as xarray datasets."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from holofermi.errors import InputError
from holofermi.io.headings import Label
from holofermi.io.text import MAX_BYTES, read_archive

if TYPE_CHECKING:
    import xarray as xr

NETCDF_SUFFIXES = (".nc", ".nc4", ".netcdf", ".cdf", ".h5")
# Creating an index reads its coordinate, so that waits until the coordinate's size is checked.
_OPEN_OPTIONS: dict[str, Any] = {
    "decode_times": False,
    "decode_timedelta": False,
    "create_default_indexes": False,
}


@contextmanager
def open_netcdf_groups(path: Path) -> Iterator[dict[str, "xr.Dataset"]]:
    """Open a NetCDF file lazily, and yield its non-empty groups by name. The root is ""."""
    import xarray as xr

    from holofermi.io.hdf5_files import has_hdf5_signature, open_hdf5_file

    if not path.is_file():
        raise InputError(f"{path} cannot be read: there is no such file.")
    if has_hdf5_signature(path):
        with open_hdf5_file(path):  # raises an error that names a lock, which xarray's does not
            pass
    with ExitStack() as stack:
        try:
            with path.open("rb") as file:
                is_classic = file.read(3) == b"CDF"  # NetCDF-3, which has no groups
            if is_classic:
                groups = {"/": xr.open_dataset(path, **_OPEN_OPTIONS)}
            else:
                groups = xr.open_groups(path, engine="h5netcdf", **_OPEN_OPTIONS)
        except OSError, ValueError, TypeError, KeyError, IndexError, RuntimeError:
            raise InputError(f"{path} is not a NetCDF file, or it is damaged.") from None
        for group in groups.values():
            stack.enter_context(group)
        groups = {name: _with_indexes(group, path) for name, group in groups.items()}
        yield {
            name.strip("/"): _with_inherited_coordinates(name, groups)
            for name, group in groups.items()
            if group.data_vars
        } or {"": groups["/"]}


def _with_indexes(group: "xr.Dataset", path: Path) -> "xr.Dataset":
    """Read the dimension coordinates of a group, unless they expand to more than `MAX_BYTES`."""
    axes = {dim: group.variables[dim] for dim in group.dims if dim in group.variables}
    if sum(axis.nbytes for axis in axes.values()) > MAX_BYTES:
        raise InputError(
            f"{path}: its axes expand to more than {MAX_BYTES >> 20} MB. Crop or bin the data."
        )
    return group.assign_coords(axes)


def _with_inherited_coordinates(name: str, groups: dict[str, "xr.Dataset"]) -> "xr.Dataset":
    """Return a group with the dimension coordinates that it inherits from its ancestors."""
    group = groups[name]
    while name != "/":
        name = name.rpartition("/")[0] or "/"
        ancestor_coordinates = groups[name].coords
        missing_dims = [
            dim for dim in group.dims if dim not in group.coords and dim in ancestor_coordinates
        ]
        group = group.assign_coords(
            {
                dim: ancestor_coordinates[dim]
                for dim in missing_dims
                if ancestor_coordinates[dim].size == group.sizes[dim]
            }
        )
    return group


def read_npz(path: Path, axes: str | None = None) -> "xr.Dataset":
    """Read a NumPy archive: columns of equal length, or images with their axes.

    An archive does not record which axis belongs to which dimension, so they are paired by length.
    `axes` lists their names in the order of the image's dimensions, which a square image needs.
    """
    import xarray as xr

    arrays = _load_npz(path)
    shape = max((array.shape for array in arrays.values()), key=math.prod, default=())
    dims = [f"dim_{i}" for i in range(len(shape))]
    axis_names = [Label.parse(name).name for name in (axes or "").split(",")]
    variables = {}
    for name, array in arrays.items():
        if array.shape == shape:
            variables[name] = _reduce_meshgrid_axis(xr.Variable(dims, array))
        elif array.ndim == 1 and shape.count(array.size) == 1:
            variables[name] = xr.Variable(dims[shape.index(array.size)], array)
        elif array.ndim == 1 and array.size in shape:
            # `axes` names the image's dimensions, which are the last of a stack's.
            dim_indices = dict(zip(axis_names[::-1], range(len(shape))[::-1], strict=False))
            if (i := dim_indices.get(Label.parse(name).name)) is None or shape[i] != array.size:
                raise InputError(
                    f"{path}: the image is square, so it is not known which of its dimensions "
                    f"{name} belongs to. List the arrays of the axes in the image's order with "
                    "`axes`, or save them as numpy.meshgrid makes them."
                )
            variables[name] = xr.Variable(dims[i], array)
        else:
            variables[name] = xr.Variable([f"{name}_{i}" for i in range(array.ndim)], array)
    return xr.Dataset(variables).set_coords([n for n, v in variables.items() if v.ndim < 2])


def _reduce_meshgrid_axis(variable: "xr.Variable") -> "xr.Variable":
    """Reduce an axis from `numpy.meshgrid` to a vector. Return any other array unchanged."""
    for dim in variable.dims:
        vector = variable.isel({other: 0 for other in variable.dims if other != dim})
        if (variable == vector).all() and (vector != vector[0]).any():
            return vector
    return variable


def _load_npz(path: Path) -> dict[str, np.ndarray]:
    content = read_archive(path)
    try:
        with np.load(content, allow_pickle=False) as archive:
            # A row or a column of a matrix, as from meshgrid(sparse=True), is a vector.
            return {name: np.squeeze(archive[name]) for name in archive.files}
    except Exception as error:  # NumPy raises arbitrary exceptions for a damaged file
        raise InputError(
            f"{path} is not a NumPy archive of plain arrays: it is damaged, or holds objects."
        ) from error
