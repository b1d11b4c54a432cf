"""NetCDF files. xarray applies the declared fill value and packing; the rest is applied here."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from holofermi.arpes.io.formats import packing
from holofermi.arpes.io.formats.hdf5_storage import find_unwritten_pixels, translate_read_errors
from holofermi.arpes.io.formats.stored import Index, StoredArray, list_dataset_images
from holofermi.io.arrays import open_netcdf_groups
from holofermi.io.hdf5_files import has_hdf5_signature, open_hdf5_file
from holofermi.io.tables import Floats

# NetCDF's fill values for integer variables that declare none. Bytes have none that readers apply,
# and that of floats exceeds the largest accepted intensity.
_DEFAULT_FILL_VALUES = {
    "i2": -(2**15) + 1,
    "u2": 2**16 - 1,
    "i4": -(2**31) + 1,
    "u4": 2**32 - 1,
    "i8": -(2**63) + 2,
    "u8": 2**64 - 2,
}


def is_netcdf4(path: Path) -> bool:
    """Return whether an HDF5 file is NetCDF-4, which erlab and xarray also save as `.h5`."""
    with open_hdf5_file(path) as file:
        return "_NCProperties" in file.attrs or bool(file.visititems(_is_netcdf_dimension))


def _is_netcdf_dimension(_: str, item: h5py.HLObject) -> bool | None:
    """Detect a file from `invalid_netcdf=True`. None, unlike False, continues the traversal."""
    return "_Netcdf4Dimid" in item.attrs or None


@contextmanager
def open_images(path: Path) -> Iterator[list[StoredArray]]:
    """Yield the file's images, whose data stay on disk until they are indexed."""
    with ExitStack() as stack:
        file = stack.enter_context(open_hdf5_file(path)) if has_hdf5_signature(path) else {}
        groups = stack.enter_context(open_netcdf_groups(path))
        yield [
            replace(image, data=_MaskedVariable(image.data, file.get(image.name)))
            for name, group in groups.items()
            for image in list_dataset_images(group, name)
        ]


@dataclass(frozen=True)
class _MaskedVariable:
    """A decoded variable, with NaN where it is unwritten, default-filled or out of range.

    `dataset` is its storage in a NetCDF-4 file, and None in a NetCDF-3 file.
    """

    variable: xr.Variable
    dataset: h5py.Dataset | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.variable.shape

    @property
    def dtype(self) -> np.dtype:
        return self.variable.dtype

    def __getitem__(self, index: Index) -> Floats:
        with nullcontext() if self.dataset is None else translate_read_errors(self.dataset):
            values = np.array(self.variable[index], dtype=float)
        if self.dataset is not None:
            values[find_unwritten_pixels(self.dataset, index, self.shape)] = np.nan
        encoding, attributes = self.variable.encoding, dict(self.variable.attrs)
        stored_dtype = np.dtype(encoding.get("dtype", self.dtype))
        scale, offset = packing.get_scale_and_offset(encoding)
        stored_values = (values - offset) / scale
        if stored_dtype.kind in "iu":
            stored_values = stored_values.round()
            if "_FillValue" not in encoding:
                attributes["_FillValue"] = _DEFAULT_FILL_VALUES.get(stored_dtype.str[1:], ())
        return np.where(packing.find_invalid_values(stored_values, attributes), np.nan, values)
