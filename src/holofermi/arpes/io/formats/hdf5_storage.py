"""The storage of an HDF5 dataset: filters, unwritten chunks and the sources of virtual datasets.

HDF5 returns a fill value, usually 0, for a pixel that has no storage, and reports no error.
"""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from holofermi.arpes.io.formats.stored import Index
from holofermi.errors import InputError
from holofermi.io.hdf5_files import open_hdf5_file

type Mask = NDArray[np.bool_]


@contextmanager
def translate_read_errors(dataset: h5py.Dataset) -> Iterator[None]:
    """Turn an error from reading `dataset` into an InputError that names its cause."""
    try:
        yield
    except OSError as error:
        properties = dataset.id.get_create_plist()
        filter_ids = [properties.get_filter(i)[0] for i in range(properties.get_nfilters())]
        cause = f"it is damaged ({error})"
        if unavailable := [i for i in filter_ids if not h5py.h5z.filter_avail(i)]:
            cause = (
                f"it is compressed with HDF5 filter {unavailable[0]}, which is not installed. "
                "Set HDF5_PLUGIN_PATH to the directory of that plugin"
            )
        elif dataset.external:
            cause = f"its raw data file {dataset.external[0][0]} is missing or truncated"
        raise InputError(f"{_locate_dataset(dataset)} cannot be read: {cause}.") from None


def check_link_target(location: str, parent_file: h5py.File, filename: str, path: str) -> None:
    """Raise an InputError with the cause if the object `path` in `filename` cannot be opened."""
    directory = Path(parent_file.filename).absolute().parent
    # HDF5's search order. An absolute path from the acquisition computer falls back to its name.
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(directory))
    directories = [*map(Path, filter(None, prefixes.split(os.pathsep))), directory, Path()]
    target = Path(filename)
    candidates = [target] if target.is_absolute() else []
    candidates += [d / (target.name if target.is_absolute() else target) for d in directories]
    if filename == ".":
        candidates = [Path(parent_file.filename)]
    if (target_path := next(filter(Path.is_file, candidates), None)) is None:
        raise InputError(f"{location} refers to {filename}, which is missing from {directory}.")
    with open_hdf5_file(target_path) as target_file:
        if target_file.get(path) is None:
            raise InputError(f"{location} refers to {path}, which is missing from {target_path}.")


def find_unwritten_pixels(dataset: h5py.Dataset, index: Index, shape: Sequence[int]) -> Mask:
    """Return a mask of the pixels of `dataset[index]` that have no storage.

    `shape` exceeds the dataset's if a NetCDF variable is shorter than its unlimited dimension.

    Raises:
        InputError: A source of a virtual dataset that `index` selects from is missing.
    """
    indices = [np.atleast_1d(np.arange(size)[i]) for size, i in zip(shape, index, strict=True)]
    if dataset.is_virtual:
        is_written = _find_mapped_pixels(dataset, indices)
    elif dataset.chunks:
        is_written = _find_allocated_pixels(dataset, indices)
    else:
        is_written = np.full([i.size for i in indices], dataset.id.get_storage_size() > 0)
    return ~is_written[tuple(slice(None) if isinstance(i, slice) else 0 for i in index)]


def _find_allocated_pixels(dataset: h5py.Dataset, indices: Sequence[np.ndarray]) -> Mask:
    origins, chunk_indices = zip(
        *(
            np.unique(i - i % chunk_size, return_inverse=True)
            for i, chunk_size in zip(indices, dataset.chunks, strict=True)
        ),
        strict=True,
    )
    is_allocated = [
        np.less(origin, dataset.shape).all()
        and dataset.id.get_chunk_info_by_coord(origin).byte_offset is not None
        for origin in itertools.product(*origins)
    ]
    return np.reshape(is_allocated, [o.size for o in origins])[np.ix_(*chunk_indices)]


def _find_mapped_pixels(dataset: h5py.Dataset, indices: Sequence[np.ndarray]) -> Mask:
    is_mapped = np.zeros([i.size for i in indices], bool)
    properties = dataset.id.get_create_plist()
    for number in range(properties.get_virtual_count()):
        masks = _mask_selected_indices(properties.get_virtual_vspace(number), indices)
        if not all(mask.any() for mask in masks):
            continue
        is_mapped[np.ix_(*masks)] = True
        filename = properties.get_virtual_filename(number)
        path = properties.get_virtual_dsetname(number)
        if "%b" not in filename + path:  # a pattern's extent ends at its first missing source
            check_link_target(_locate_dataset(dataset), dataset.file, filename, path)
    return is_mapped


def _mask_selected_indices(space: h5py.h5s.SpaceID, indices: Sequence[np.ndarray]) -> list[Mask]:
    """Return, for each dimension, a mask of the `indices` that `space` selects."""
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
        bounds = zip(indices, *space.get_select_bounds(), strict=True)
        return [(first <= i) & (i <= last) for i, first, last in bounds]
    masks = []
    for i, start, stride, count, block in zip(indices, *space.get_regular_hyperslab(), strict=True):
        block_index, offset = np.divmod(i - start, stride) if count > 1 else (0, i - start)
        masks.append((i >= start) & (block_index < count) & (offset < block))
    return masks


def _locate_dataset(dataset: h5py.Dataset) -> str:
    return f"{dataset.file.filename}: {dataset.name}"
