"""An array as a file stores it, before its axes are interpreted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from holofermi.errors import InputError
from holofermi.io.headings import Label
from holofermi.io.tables import Floats

if TYPE_CHECKING:
    import xarray as xr

type Index = tuple[int | slice, ...]

MAX_PIXELS = 25_000_000  # 5000 × 5000, beyond any analyser's camera
TEMPERATURE_NAMES = (
    "temperature",
    "temperatures",
    "temp",
    "t",
    "sample_temp",
    "sample_temperature",
    "temperature_sample",
)


@dataclass(frozen=True, eq=False)
class Axis:
    """An axis with the file's name and unit. `values` is None if the file gives no scale."""

    name: str
    values: Floats | None
    unit: str = ""

    @property
    def label(self) -> str:
        return f"{self.name} [{self.unit}]" if self.unit else self.name


@dataclass(frozen=True, eq=False)
class AuxiliaryCoordinate:
    """A coordinate that is not an axis: a scalar, or an array along the dimensions `dims`."""

    name: str
    data: Any
    unit: str = ""
    dims: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class StoredArray:
    """An image or a stack of images.

    `data` has a `shape` and a `dtype`, and is indexed like a NumPy array. It may be on disk.
    """

    name: str
    axes: tuple[Axis, ...]
    data: Any
    metadata: Mapping[str, Any] = field(default_factory=dict)
    coordinates: tuple[AuxiliaryCoordinate, ...] = ()


def is_image(shape: Iterable[int]) -> bool:
    return sum(size > 1 for size in shape) >= 2


def is_temperature(heading: str) -> bool:
    return Label.parse(heading).name in TEMPERATURE_NAMES


def check_pixel_count(shape: Iterable[int], location: str) -> None:
    if np.prod(sizes := list(shape), dtype=float) > MAX_PIXELS:
        raise InputError(
            f"{location} has {' × '.join(map(str, sizes))} pixels; the limit is {MAX_PIXELS:,}. "
            "Crop it or bin it."
        )


def parse_key_values(lines: Iterable[str]) -> dict[str, str]:
    """Return the `key=value` lines of a header as a dictionary."""
    pairs = (line.partition("=") for line in lines)
    return {key.strip(): value.strip() for key, _, value in pairs if key.strip() and value.strip()}


def from_data_array(array: "xr.DataArray", name: str = "") -> StoredArray:
    """Wrap an xarray array without loading it. Attributes and scalar coordinates are metadata."""
    numeric = {
        str(key): AuxiliaryCoordinate(
            str(key),
            coordinate.variable,
            str(coordinate.attrs.get("units", "")),
            tuple(array.dims.index(dim) for dim in coordinate.dims),
        )
        for key, coordinate in array.coords.items()
        if coordinate.dtype.kind in "fiu"
    }
    axes = []
    for dim in array.dims:
        candidates = [key for key in numeric if array[key].dims == (dim,)]
        # The cuts of a series may be numbered, with their temperatures in another coordinate.
        is_scanned = array.ndim > 2 and array.sizes[dim] == min(array.shape)
        is_numbered = dim not in candidates or array[dim].dtype.kind in "iu"
        temperatures = [key for key in candidates if is_temperature(key)]
        keys = temperatures if is_scanned and is_numbered else []
        keys = keys or ([str(dim)] if dim in candidates else candidates)
        if len(keys) == 1:
            scale = numeric.pop(keys[0])
            axes.append(Axis(scale.name, np.array(scale.data, dtype=float), scale.unit))
        else:
            axes.append(Axis(str(dim), None))
    scalars = {key: coord.values for key, coord in array.coords.items() if coord.ndim == 0}
    # A dimension's values override an attribute of the same name.
    metadata = {str(k): v for k, v in (array.attrs | scalars).items() if k not in array.dims}
    name = name or str(array.name or "intensity")
    return StoredArray(name, tuple(axes), array.variable, metadata, tuple(numeric.values()))


def list_dataset_images(dataset: "xr.Dataset", group: str = "") -> list[StoredArray]:
    """Return the images of a dataset, named by their path from the file's root."""
    return [
        from_data_array(
            array.assign_attrs(dataset.attrs | array.attrs), f"{group}/{key}".strip("/")
        )
        for key, array in dataset.data_vars.items()
        if is_image(array.shape)
    ]
