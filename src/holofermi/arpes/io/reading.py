"""From a file or a user's array to labelled cuts."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xarray as xr

from holofermi.arpes.io import selection
from holofermi.arpes.io.axes import build_cut, parse_label
from holofermi.arpes.io.formats import beamlines, delimited, igor, packing, scienta
from holofermi.arpes.io.formats.stored import (
    MAX_PIXELS,
    StoredArray,
    check_pixel_count,
    from_data_array,
    is_image,
    is_temperature,
    list_dataset_images,
)
from holofermi.arpes.io.geometry import attach_geometry
from holofermi.entry_points import as_entry_point
from holofermi.errors import InputError
from holofermi.io.arrays import NETCDF_SUFFIXES, read_npz
from holofermi.io.tables import Floats, parse_sheets
from holofermi.io.text import WORKBOOK_SUFFIXES
from holofermi.spectra.units import TEMPERATURE_UNITS, get_unit_factor

MAX_CUT_COUNT = 64  # in one fit
MAX_INTENSITY = 9e36  # a larger pixel is a fill value: NetCDF's 9.97e36, or the largest float
_HDF5_SUFFIXES = (".nxs", ".nx", ".nx5", ".h5", ".hdf5", ".hdf", ".h5xp")
_ENCODING_ATTRIBUTES = (*packing.FILL_ATTRIBUTES, *packing.PACKING_ATTRIBUTES)


class _EmptyCutError(InputError):
    """Every pixel of a cut is 0 or NaN."""


@dataclass(frozen=True)
class _CutReference:
    """A cut whose pixels are not loaded yet: `array`, at `fixed_indices` by dimension."""

    array: StoredArray
    fixed_indices: dict[int, int]
    source: str
    is_stack_member: bool = False


@as_entry_point
def read_cut(
    path: str | Path, select: str | None = None, axes: str | None = None, loader: str | None = None
) -> xr.DataArray:
    """Read one cut from an Igor, Scienta, NeXus/HDF5, NetCDF, NumPy, Excel or text file.

    Args:
        path: The file. Its suffix decides the format.
        select: One of several cuts, by name or by number from 1, and the nearest value of each
            further dimension in the file's unit: `"2"`, `"temperature=20"` or `"map,beta=0"`.
        axes: The two axes in the file's order, if the file does not identify them, as in
            `"binding (meV),k"`. The kinds are kinetic, binding, energy, angle and k.
        loader: The loader of erlab that is to read the file instead.

    Returns:
        The intensity, with NaN for missing pixels, on the ascending axes `kinetic_energy` or
        `energy` (E - E_F) in eV, and `angle` in degrees or `k` in 1/Å. It may have the scalar
        coordinates `temperature` (K), `tilt` (degrees), `slit_scale` and `k_perpendicular` (1/Å).
        The file's metadata are attributes, and `notes` lists what was inferred.

    Raises:
        InputError: The file cannot be read, is ambiguous, or needs `select`.

    Example:
        >>> cut = hf.read_cut("map.nxs", select="polar=4")
        >>> cut.dims, float(cut.tilt)
        (('kinetic_energy', 'angle'), 4.0)
    """
    with _open_images(Path(path), axes, loader) as arrays:
        return _load_cut(_select_cut(arrays, str(path), select), axes)


@as_entry_point
def read_cuts(
    path: str | Path, select: str | None = None, axes: str | None = None, loader: str | None = None
) -> list[xr.DataArray]:
    """Read every cut of a temperature series, or a file's single cut.

    Args:
        path: The file, in any format of `read_cut`.
        select: As for `read_cut`. `"temperature=20"` (in the file's unit) gives that cut alone.
        axes: The two axes in the file's order, as for `read_cut`.
        loader: The loader of erlab that is to read the file instead.

    Returns:
        The cuts in the file's order, each as from `read_cut`, with the coordinate `temperature`
        in K. The empty cuts of an aborted scan are skipped, and named in the first cut's `notes`.

    Example:
        >>> [float(cut.temperature) for cut in hf.read_cuts("series.nc")]
        [8.0, 50.0, 100.0]
    """
    return read_series([path], select, axes, loader)


def read_series(
    paths: Sequence[str | Path], select: str | None, axes: str | None, loader: str | None
) -> list[xr.DataArray]:
    """Return `read_cuts` of all `paths`, checking the total count before loading any pixels."""
    with ExitStack() as stack:
        references = []
        for path in paths:
            arrays = stack.enter_context(_open_images(Path(path), axes, loader))
            references += _split_stack(_select_cut(arrays, str(path), select))
            _check_cut_count(references)
        return _load_series(references, axes)


@as_entry_point
def as_cut(array: xr.DataArray, select: str | None = None, axes: str | None = None) -> xr.DataArray:
    """Convert an array, such as erlab's, PyARPES's or peaks's, to a cut.

    Args:
        array: Intensity against energy (eV or meV) and angle (degrees or radians) or momentum
            (1/Å or 1/nm). A unit is in a coordinate's attribute `units`, or in its name.
        select: The nearest value of each further dimension in the array's unit, as in `"beta=2"`.
        axes: The two axes in the array's order, as for `read_cut`.

    Returns:
        A new array, as from `read_cut`. Converting a cut again returns an equal cut.

    Example:
        >>> array = xr.DataArray(counts, {"alpha": angles, "eV": kinetic_energies})
        >>> hf.as_cut(array).dims
        ('kinetic_energy', 'angle')
    """
    return _load_cut(_select_array_cut(array, select), axes)


@as_entry_point
def as_cuts(
    arrays: xr.DataArray | Sequence[xr.DataArray],
    select: str | None = None,
    axes: str | None = None,
) -> list[xr.DataArray]:
    """Convert one array or several to a list of cuts, splitting stacks by temperature.

    Args:
        arrays: An array as for `as_cut`, or a list of them. Each may have a temperature
            dimension, in K or mK.
        select: As for `as_cut`, applied to each array.
        axes: The two axes in the arrays' order, as for `read_cut`.

    Returns:
        The cuts in order, as from `read_cuts`.

    Example:
        >>> stack = xr.concat([cold, warm], xr.Variable("temperature", [8.0, 100.0]))
        >>> [float(cut.temperature) for cut in hf.as_cuts(stack)]
        [8.0, 100.0]
    """
    if not isinstance(arrays, list | tuple):
        arrays = [arrays]  # type: ignore[list-item]
    if not arrays:
        raise InputError("There is no cut: the list is empty.")
    references = [
        reference
        for array in arrays
        for reference in _split_stack(_select_array_cut(array, select))
    ]
    _check_cut_count(references)
    return _load_series(references, axes)


@contextmanager
def _open_images(path: Path, axes: str | None, loader: str | None) -> Iterator[list[StoredArray]]:
    """Yield the images in a file, from the reader of its format."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path} cannot be read: there is no such file.")
    if loader is not None:
        yield beamlines.load_with_erlab(path, loader)
    elif suffix in (".ibw", ".pxt", ".pxp"):
        yield igor.read_binary(path)
    elif suffix in (*NETCDF_SUFFIXES, *_HDF5_SUFFIXES):
        from holofermi.arpes.io.formats import hdf5, netcdf

        is_plain_hdf5 = suffix in _HDF5_SUFFIXES and not netcdf.is_netcdf4(path)
        with (hdf5 if is_plain_hdf5 else netcdf).open_images(path) as images:
            yield images
    elif suffix == ".npz":
        dataset = read_npz(path, axes)
        yield list_dataset_images(dataset) or delimited.from_columns(dataset, str(path))
    elif suffix in WORKBOOK_SUFFIXES:
        sheets = parse_sheets(path, delimited.parse_image)
        yield [replace(image, name=title) for title, image in sheets.items()]
    else:
        lines = beamlines.read_text_lines(path)
        if suffix == ".itx" or igor.is_text(lines):
            yield igor.parse_text(lines, str(path))
        elif scienta.is_scienta(lines):
            yield scienta.parse_regions(lines, str(path))
        else:
            yield [delimited.parse_image(lines, str(path))]


def _select_array_cut(array: xr.DataArray, select: str | None) -> _CutReference:
    if not isinstance(array, xr.DataArray):
        raise InputError(f"A cut must be an xarray DataArray, not {type(array).__name__}.")
    if not is_image(array.shape):
        raise InputError(f"A cut needs two dimensions, but this array has {dict(array.sizes)}.")
    return _select_cut([from_data_array(array)], str(array.attrs.get("source", "the cut")), select)


def _select_cut(arrays: Sequence[StoredArray], source: str, select: str | None) -> _CutReference:
    choices = [choice.strip() for choice in (select or "").split(",") if choice.strip()]
    array = selection.select_array(arrays, [c for c in choices if "=" not in c], source)
    fixed_indices = selection.find_fixed_indices(array, [c for c in choices if "=" in c], source)
    return _CutReference(array, fixed_indices, source)


def _split_stack(reference: _CutReference) -> list[_CutReference]:
    """Return one reference per temperature, if the array has a free temperature dimension."""
    array, fixed_indices = reference.array, reference.fixed_indices
    for dim, axis in enumerate(array.axes):
        if dim not in fixed_indices and is_temperature(axis.name) and axis.values is not None:
            return [
                _CutReference(
                    array,
                    fixed_indices | {dim: index},
                    f"{reference.source} ({axis.name} {value:.6g})",
                    is_stack_member=True,
                )
                for index, value in enumerate(axis.values)
            ]
    return [reference]


def _check_cut_count(references: Sequence[_CutReference]) -> None:
    """Reject a series that is too long to fit, unless it is small enough to load and thin out."""
    pixel_count = sum(
        np.delete(reference.array.data.shape, list(reference.fixed_indices)).prod(dtype=float)
        for reference in references
    )
    if len(references) > MAX_CUT_COUNT and pixel_count > MAX_PIXELS:
        raise InputError(
            f"There are {len(references)} cuts, and one fit takes at most {MAX_CUT_COUNT}. Save "
            'fewer, or choose one with `select="temperature=VALUE"`.'
        )


def _load_series(references: Sequence[_CutReference], axes: str | None) -> list[xr.DataArray]:
    cuts, notes = [], []
    for reference in references:
        try:
            cuts.append(_load_cut(reference, axes))
        except _EmptyCutError as error:
            if not reference.is_stack_member or (reference is references[-1] and not cuts):
                raise
            notes.append(f"{error} That cut was skipped.")
    cuts[0].attrs["notes"] = "\n".join(filter(None, (cuts[0].attrs["notes"], *notes)))
    return cuts


def _load_cut(reference: _CutReference, axes: str | None) -> xr.DataArray:
    array, fixed_indices, source = reference.array, reference.fixed_indices, reference.source
    axis_names = None if axes is None else [name.strip() for name in axes.split(",")]
    if axis_names is not None and len(axis_names) != 2:
        raise InputError(f"`axes` takes two names with a comma between them, not {axes!r}.")
    image_dims = selection.find_image_dims(array, fixed_indices, source)
    check_pixel_count((array.data.shape[dim] for dim in image_dims), source)
    image_axes = [array.axes[dim] for dim in image_dims]
    cut, layout = build_cut(image_axes, _load_image(reference), source, axis_names)

    positions = [
        replace(position, values=layout.reorder(position.values))
        if position.values.ndim
        else position
        for position in selection.read_positions(array, fixed_indices)
    ]
    cut = attach_geometry(cut, image_axes[layout.slit_dim], positions, array.metadata)
    fixed_axis_names = [array.axes[dim].name for dim in fixed_indices]
    for position in positions:
        # Other scalars, such as erlab's `sample_temp`, are readings from a header.
        is_declared = position.name in ("temperature", *fixed_axis_names)
        if is_declared and is_temperature(position.name) and not position.values.ndim:
            label, location = parse_label(position.axis), f"{source}: {position.name}"
            factor = get_unit_factor(label.unit, TEMPERATURE_UNITS, location, "K")
            if np.isfinite(temperature := label.sign * factor * float(position.values)):
                cut.coords["temperature"] = (), temperature, {"units": "K"}
    notes = "\n".join(filter(None, (str(array.metadata.get("notes", "")), cut.attrs["notes"])))
    cut.attrs = _format_metadata(reference, cut) | cut.attrs | {"notes": notes}
    return cut


def _load_image(reference: _CutReference) -> Floats:
    array, source = reference.array, reference.source
    if array.data.dtype.kind not in "fiu":
        raise InputError(f"{source}: {array.name} holds {array.data.dtype}, not intensities.")
    index = tuple(reference.fixed_indices.get(dim, slice(None)) for dim in range(len(array.axes)))
    # An array that xarray opened without decoding still has its encoding as attributes.
    attributes = getattr(array.data, "attrs", {})
    encoding = {key: attributes[key] for key in _ENCODING_ATTRIBUTES if key in attributes}
    image = packing.decode_values(array.data[index], encoding)
    image[~(np.abs(image) < MAX_INTENSITY)] = np.nan
    if not np.nan_to_num(image).any():
        raise _EmptyCutError(
            f"{source}: every pixel of {array.name} is 0 or blank, as in an aborted scan."
        )
    return image


def _format_metadata(reference: _CutReference, cut: xr.DataArray) -> dict[str, str]:
    """Return the metadata as text, without the entries that `cut` has already applied."""
    array = reference.array
    metadata = {key: str(value) for key, value in array.metadata.items()}
    for dim, name in enumerate(selection.list_axis_names(array)):
        if dim in reference.fixed_indices and (values := array.axes[dim].values) is not None:
            metadata[name] = f"{values[reference.fixed_indices[dim]]:g}"
    applied_keys = {*cut.coords, "tilt_offset", *_ENCODING_ATTRIBUTES}
    return {key: value for key, value in metadata.items() if key not in applied_keys}
