"""Selecting one image from a file of several, or from a stack or a map."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from holofermi.arpes.io.axes import (
    ENERGY_KINDS,
    MIN_PIXELS,
    SCANNED_ANGLE,
    SLIT_ANGLE,
    classify_axis,
    describe_axis,
    parse_label,
)
from holofermi.arpes.io.formats.stored import Axis, StoredArray
from holofermi.errors import InputError
from holofermi.io.tables import Floats


class SelectionNeeded(InputError):
    """The file holds several cuts, which the message lists."""


@dataclass(frozen=True, eq=False)
class Position:
    """A coordinate of an image, other than its axes. `values` is a scalar, or one per pixel.

    `is_selected` is true if `select` fixed it in a stack or a map.
    """

    name: str
    values: Floats
    unit: str = ""
    is_selected: bool = False

    @property
    def axis(self) -> Axis:
        return Axis(self.name, None, self.unit)


def select_array(arrays: Sequence[StoredArray], names: Sequence[str], source: str) -> StoredArray:
    """Return the array that matches all `names`: by its path, a parent group, or its number."""
    if not arrays:
        raise InputError(f"{source} holds no array of two or more dimensions, so no cut.")
    keys = {name.lower().strip("/") for name in names}
    numbered = list(enumerate(arrays, 1))
    matches = [array for n, array in numbered if keys <= {array.name.lower(), str(n)}] or [
        array for array in arrays if keys <= set(array.name.lower().split("/"))
    ]
    if len(matches) == 1:
        return matches[0]
    listing = "".join(
        f"\n  {n}  {array.name}: {' × '.join(map(describe_axis, array.axes))}"
        for n, array in numbered
    )
    if not matches:
        raise InputError(f"{source} has no cut {','.join(names)!r}. It holds:{listing}")
    raise SelectionNeeded(
        f'{source} holds several cuts. Choose one with `select="NUMBER"`:{listing}'
    )


def find_fixed_indices(array: StoredArray, choices: Sequence[str], source: str) -> dict[int, int]:
    """Return the index along each dimension of size 1, or that a choice AXIS=NUMBER fixes."""
    fixed_indices = {dim: 0 for dim, size in enumerate(array.data.shape) if size == 1}
    names = [name.lower() for name in list_axis_names(array)]
    for choice in choices:
        name, _, text = (part.strip() for part in choice.rpartition("="))
        try:
            dim, value = names.index(name.lower()), float(text)
        except ValueError:
            raise InputError(
                f"{source}: {choice!r} is not AXIS=NUMBER.{_describe_axes(array)}"
            ) from None
        scale = array.axes[dim].values
        values = np.arange(array.data.shape[dim]) if scale is None else scale
        fixed_indices[dim] = index = int(np.nan_to_num(np.abs(values - value), nan=np.inf).argmin())
        steps = np.abs(np.diff(values[np.isfinite(values)]))  # an aborted scan ends in NaN
        if not abs(values[index] - value) <= steps.max(initial=1e-3 * abs(values[index])):
            raise InputError(f"{source}: {choice} lies outside the data.{_describe_axes(array)}")
    return fixed_indices


def find_image_dims(array: StoredArray, fixed_indices: Mapping[int, int], source: str) -> list[int]:
    """Return the two free dimensions. If there are more, the error says which to select."""
    free_dims = [dim for dim in range(len(array.axes)) if dim not in fixed_indices]
    if len(free_dims) < 2:
        raise InputError(
            f"{source}: the selection leaves fewer than two axes.{_describe_axes(array)}"
        )
    if len(free_dims) > 2:
        # At equal rank, the scanned axis has the fewer points.
        sizes = array.data.shape
        scanned_dim = min(
            free_dims[::-1], key=lambda dim: (_rank_axis(array.axes[dim], sizes[dim]), sizes[dim])
        )
        raise SelectionNeeded(
            f"{source} holds a stack of cuts. Choose one with "
            f'`select="{list_axis_names(array)[scanned_dim]}=VALUE"`.{_describe_axes(array)}'
        )
    return free_dims


def _rank_axis(axis: Axis, size: int) -> int:
    """Return a rank that rises with the likelihood that the axis is the image's, not the scan's."""
    kind, name = classify_axis(axis), parse_label(axis).name
    if size < MIN_PIXELS:
        return 0
    if kind in ENERGY_KINDS:
        return 5
    if SLIT_ANGLE.fullmatch(name):
        return 4
    if name == "phi":  # the slit only in PyARPES
        return 3
    return 1 if kind is None or (SCANNED_ANGLE.fullmatch(name) and name != "theta") else 2


def list_axis_names(array: StoredArray) -> list[str]:
    """Return the name of each axis in `select`: without its unit, or else `dim_N`."""
    names = [re.sub(r"\s*[(\[].*", "", axis.name) for axis in array.axes]
    return [n if n and names.count(n) == 1 else f"dim_{dim}" for dim, n in enumerate(names)]


def _describe_axes(array: StoredArray) -> str:
    axes = zip(list_axis_names(array), array.axes, array.data.shape, strict=True)
    return " It has:" + "".join(
        f"\n  {name}: {describe_axis(axis)}" for name, axis, size in axes if size > 1
    )


def read_positions(array: StoredArray, fixed_indices: Mapping[int, int]) -> list[Position]:
    """Return the image's coordinates. Those that vary have the image's shape in the file."""
    sizes = array.data.shape
    image_dims = [dim for dim in range(len(sizes)) if dim not in fixed_indices]
    positions = []
    for coordinate in array.coordinates:
        index = tuple(fixed_indices.get(dim, slice(None)) for dim in coordinate.dims)
        values = np.array(coordinate.data[index], dtype=float)
        if dims := [dim for dim in coordinate.dims if dim in image_dims]:
            shape = [sizes[dim] if dim in dims else 1 for dim in image_dims]
            values = values.transpose(*np.argsort(dims)).reshape(shape)
            values = np.broadcast_to(values, [sizes[dim] for dim in image_dims])
        positions.append(Position(coordinate.name, values, coordinate.unit))
    for dim, fixed_index in fixed_indices.items():
        axis = array.axes[dim]
        value = np.nan if axis.values is None else axis.values[fixed_index]
        if axis.values is not None or sizes[dim] > 1:
            positions.append(Position(axis.name, np.array(value), axis.unit, sizes[dim] > 1))
    return positions
