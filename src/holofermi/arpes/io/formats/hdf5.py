"""HDF5 files: NeXus (NXdata and NXmpes), Igor's waves, those of SLS's SIS beamline, or plain."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import ArrayLike

from holofermi.arpes.io.axes import classify_axis
from holofermi.arpes.io.formats import packing
from holofermi.arpes.io.formats.hdf5_storage import (
    check_link_target,
    find_unwritten_pixels,
    translate_read_errors,
)
from holofermi.arpes.io.formats.igor import build_uniform_axis
from holofermi.arpes.io.formats.stored import (
    MAX_PIXELS,
    AuxiliaryCoordinate,
    Axis,
    Index,
    StoredArray,
    is_image,
    is_temperature,
    parse_key_values,
)
from holofermi.errors import InputError
from holofermi.io.hdf5_files import open_hdf5_file
from holofermi.io.tables import Floats


@contextmanager
def open_images(path: Path) -> Iterator[list[StoredArray]]:
    """Yield the file's images, whose data stay on disk until they are indexed."""
    with open_hdf5_file(path) as file:
        groups, link_errors = _list_groups(file)
        metadata = {
            f"{group_path}/{name}".strip("/"): _format_scalar(field)
            for group, group_path in groups.items()
            for name, field in _list_fields(group).items()
            if field.size == 1
        }
        if link_errors:
            metadata["notes"] = "\n".join(link_errors)
        # A linked image is visited twice. Its NXdata group, which has its axes, is sorted last.
        images = {
            field: _build_image(group, groups[group], name, metadata)
            for group in sorted(groups, key=_is_nxdata)
            for name, field in _find_signals(group).items()
        }.values()
        scaled = [image for image in images if any(a.values is not None for a in image.axes)]
        if link_errors and not scaled:
            raise InputError(link_errors[0])
        yield scaled or list(images)


def _list_groups(file: h5py.File) -> tuple[dict[h5py.Group, str], list[str]]:
    """Return the path of each group, following external links, and a message per broken link."""
    groups, roots, link_errors = {file["/"]: ""}, [file["/"]], []
    for root in roots:
        names: list[str] = []
        root.visit_links(names.append)
        for name in names:
            path, link = f"{groups[root]}/{name}".strip("/"), root.get(name, getlink=True)
            if (item := root.get(name)) is None:
                link_errors.append(_describe_broken_link(f"{file.filename}: {path}", root, link))
                parent_path, _, field_name = name.rpartition("/")
                parent = root[parent_path or "."]
                if field_name in (_get_attribute(parent, "signal"), *_list_axis_names(parent)):
                    raise InputError(link_errors[-1])
            elif isinstance(item, h5py.Group) and not isinstance(link, h5py.SoftLink):
                if item not in groups and isinstance(link, h5py.ExternalLink):
                    roots.append(item)
                groups.setdefault(item, path)
    return groups, link_errors


def _describe_broken_link(
    location: str, root: h5py.Group, link: h5py.SoftLink | h5py.ExternalLink
) -> str:
    try:
        check_link_target(location, root.file, getattr(link, "filename", "."), link.path)
    except InputError as error:
        return str(error)
    return f"{location} refers to {link.path}, which cannot be opened."


def _decode_strings(value: ArrayLike) -> list[str]:
    return [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in np.ravel(value)]


def _format_scalar(field: h5py.Dataset) -> str:
    with translate_read_errors(field):
        return f"{','.join(_decode_strings(field[()]))} {_get_attribute(field, 'units')}".strip()


def _get_attribute(item: h5py.HLObject, name: str) -> str:
    return ",".join(_decode_strings(item.attrs.get(name, ""))).strip()


def _is_nxdata(group: h5py.Group) -> bool:
    return _get_attribute(group, "NX_class") == "NXdata"


def _list_axis_names(item: h5py.HLObject) -> list[str]:
    return re.findall(r"[^,:\s](?:[^,:]*[^,:\s])?", _get_attribute(item, "axes"))


def _list_fields(group: h5py.Group) -> dict[str, h5py.Dataset]:
    return {
        name: x for name, x in group.items() if isinstance(x, h5py.Dataset) and x.shape is not None
    }


def _find_signals(group: h5py.Group) -> dict[str, h5py.Dataset]:
    """Return the images that the group marks as its signal; by default, all but error bars."""
    images = {
        name: field
        for name, field in _list_fields(group).items()
        if is_image(field.shape) and not name.endswith("errors")
    }
    signals = {
        name: field
        for name, field in images.items()
        if name == _get_attribute(group, "signal") or _get_attribute(field, "signal") == "1"
    }
    return signals or images


def _build_image(
    group: h5py.Group, group_path: str, name: str, metadata: Mapping[str, str]
) -> StoredArray:
    signal = group[name]
    wave_note = parse_key_values(_get_attribute(signal, "IGORWaveNote").splitlines())
    axis_fields = [_find_axis_field(signal, group, dim) for dim in range(signal.ndim)]
    axes = tuple(
        _read_attribute_axis(signal, dim) or _read_field_axis(signal, group, dim, field_name)
        for dim, field_name in enumerate(axis_fields)
    )
    # In NXdata, a slice of a map keeps its position as a field with one value.
    coordinates = tuple(
        AuxiliaryCoordinate(key, np.squeeze(field[()]), _get_attribute(field, "units"))
        for key, field in _list_fields(group).items()
        if _is_nxdata(group)
        and field.size == 1
        and field.dtype.kind in "fiu"
        and key not in axis_fields
        and not key.endswith(("_offset", "_scaling_factor", "errors"))
        and classify_axis(Axis(key, None)) in ("angle", "k")
    )
    # Older NeXus files correct their signal by fields with no prefix.
    prefixes = (f"{name}_", "") if _is_nxdata(group) else (f"{name}_",)
    data = _DecodedField(signal, group, prefixes)
    path = f"{group_path}/{name}".strip("/")
    return StoredArray(path, axes, data, {**metadata, **wave_note}, coordinates)


@dataclass(frozen=True)
class _DecodedField:
    """A field's physical values, with NaN where it is unwritten or holds a fill value.

    NXdata defines them as (FIELDNAME + FIELDNAME_offset) × FIELDNAME_scaling_factor.
    """

    field: h5py.Dataset
    group: h5py.Group
    prefixes: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.field.shape

    @property
    def dtype(self) -> np.dtype:
        return self.field.dtype

    def __getitem__(self, index: Index) -> Floats:
        is_missing = find_unwritten_pixels(self.field, index, self.shape)
        with translate_read_errors(self.field):
            stored_values = self.field[index]
        if is_image(self.shape) and self.field.fillvalue != 0:  # 0, the default, is a valid count
            is_missing |= stored_values == self.field.fillvalue
        values = np.where(
            is_missing, np.nan, packing.decode_values(stored_values, self.field.attrs)
        )
        offset = self._read_correction("offset", index, default=0)
        return (values + offset) * self._read_correction("scaling_factor", index, default=1)

    def _read_correction(self, suffix: str, index: Index, default: float) -> Floats | float:
        names = [prefix + suffix for prefix in self.prefixes if prefix + suffix in self.group]
        if not names:
            return default
        correction = self.group[names[0]]
        try:
            if correction.shape == self.shape:
                return np.asarray(correction[index], float)
            values = np.asarray(correction, float)
            values = values.squeeze() if values.size == 1 else values
            return np.broadcast_to(values, self.shape)[index]
        except ValueError, TypeError, AttributeError:
            raise InputError(
                f"{self.group.file.filename}: {names[0]} is neither a number nor an array of the "
                f"shape of {self.field.name}."
            ) from None


def _read_attribute_axis(image: h5py.Dataset, dim: int) -> Axis | None:
    """Return the uniform axis whose start and step are in the image's attributes, if any."""
    if (size := image.shape[dim]) > MAX_PIXELS:
        return None
    try:
        if "IGORWaveScaling" in image.attrs:
            # The first entry of each of Igor's attributes is that of the data, not of an axis.
            step, start = np.reshape(image.attrs["IGORWaveScaling"], (-1, 2))[dim + 1]
            units = _decode_strings(image.attrs.get("IGORWaveUnits", ""))
            unit = "".join(units[dim + 1 : dim + 2])
            return build_uniform_axis(unit, float(start), float(step), size)
        if f"Axis{dim}.Scale" in image.attrs:
            start, step = np.ravel(image.attrs[f"Axis{dim}.Scale"]).astype(float)
            name = _get_attribute(image, f"Axis{dim}.Description")
            unit = _get_attribute(image, f"Axis{dim}.Units")
            return build_uniform_axis(unit, start, step, size, name)
    except ValueError, IndexError:
        raise InputError(
            f"{image.file.filename}: the attributes of {image.name} give no start and step for "
            f"its dimension {dim}."
        ) from None
    return None


def _read_field_axis(image: h5py.Dataset, group: h5py.Group, dim: int, name: str | None) -> Axis:
    """Return the axis in the field `name`, which holds the centres or the edges of the bins."""
    if name is None:
        return Axis(f"dim_{dim}", None)
    field = group[name]
    values = np.ravel(_DecodedField(field, group, (f"{name}_",))[(slice(None),) * field.ndim])
    if values.size == image.shape[dim] + 1:
        values = (values[:-1] + values[1:]) / 2
    # NXmpes marks kinetic or binding energy; otherwise `long_name` may identify the axis.
    if (energy_type := _get_attribute(field, "type").lower()) in ("kinetic", "binding"):
        name = f"{energy_type} energy"
    elif not _is_axis_name(name) and _is_axis_name(_get_attribute(field, "long_name")):
        name = _get_attribute(field, "long_name")
    return Axis(name, values, _get_attribute(field, "units"))


def _is_axis_name(name: str) -> bool:
    return classify_axis(Axis(name, None)) is not None or is_temperature(name)


def _get_declared_dims(group: h5py.Group, name: str) -> list[int]:
    """Return the dimensions in `NAME_indices`. Text that is no index, as "None", declares none."""
    return [int(i) for i in re.findall(r"(?<![\d.])\d+", _get_attribute(group, f"{name}_indices"))]


def _find_axis_field(image: h5py.Dataset, group: h5py.Group, dim: int) -> str | None:
    size = image.shape[dim]
    fields = {
        name: field
        for name, field in _list_fields(group).items()
        if field.dtype.kind in "fiu"
        and not is_image(field.shape)
        and field.size in (size, size + 1)
        and field.size <= MAX_PIXELS
        and _get_declared_dims(group, name) in ([], [dim])
    }
    centres = [name for name, field in fields.items() if field.size == size]
    indexed = [name for name in fields if _get_declared_dims(group, name)]
    listed = _list_axis_names(group) or _list_axis_names(image)
    numbered = [name for name in fields if _get_attribute(fields[name], "axis") == str(dim + 1)]
    numbered.sort(key=lambda name: _get_attribute(fields[name], "primary") != "1")
    has_unique_size = size > 1 and image.shape.count(size) == 1
    # In order of reliability: NeXus's three conventions, HDF5's dimension scales, a known name.
    candidates = (
        [name for name in indexed if name in listed],
        [name for name in listed[dim : dim + 1] if name in fields],
        indexed,
        numbered[:1],
        [name for name in centres if fields[name] in image.dims[dim].values()],
        [name for name in centres if has_unique_size and _is_axis_name(name)],
    )
    return next((names[0] for names in candidates if len(names) == 1), None)
