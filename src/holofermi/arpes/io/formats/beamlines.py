"""Beamline-specific formats: recognised for the error message, or read through erlab."""

from pathlib import Path

import xarray as xr

from holofermi.arpes.io.formats.stored import StoredArray, list_dataset_images
from holofermi.errors import InputError
from holofermi.io.text import NotTextError, read_lines

# The format of each suffix, and a loader of erlab that reads such files.
_UNSUPPORTED_FORMATS = {
    ".fits": ("a FITS file, as from the ALS", "hers"),
    ".zip": ("a ZIP archive, as of a Scienta DA30 map", "da30"),
    ".krx": ("a KRX file of MB Scientific", "mbs"),
    ".xy": ("SPECS Prodigy's XY export", None),
    ".sp2": ("a SPECS detector image", None),
    ".sle": ("a SPECS Prodigy experiment", None),
    ".tif": ("a TIFF image, which has no axes", None),
    ".tiff": ("a TIFF image, which has no axes", None),
}
_MBS_KEYS = {"Start K.E.", "DATA:"}
_LOADER_HINT = "If erlab has a loader for it, install erlab and name that with `loader`."


def read_text_lines(path: Path) -> list[str]:
    """Return the lines of a text file. A known beamline format raises an error that names it."""
    if path.suffix.lower() == ".fit":
        raise InputError(
            f"{path} is a FITS file, which holofermi does not read itself. Rename it to .fits, "
            "the only suffix that erlab's FITS loaders accept, and name one with `loader`."
        )
    if unsupported_format := _UNSUPPORTED_FORMATS.get(path.suffix.lower()):
        raise _build_format_error(path, *unsupported_format)
    try:
        lines = read_lines(path)
    except NotTextError as error:
        raise InputError(f"{error} {_LOADER_HINT}") from None
    if {line.partition("\t")[0].strip() for line in lines} >= _MBS_KEYS:
        raise _build_format_error(path, "the text export of MB Scientific", "mbs")
    return lines


def _build_format_error(path: Path, description: str, loader: str | None) -> InputError:
    advice = f'Install erlab and give `loader="{loader}"`.' if loader else _LOADER_HINT
    return InputError(
        f"{path} is {description}, which holofermi does not read itself. {advice} Or export "
        "the cut as an Igor wave, as NetCDF or as a table."
    )


def load_with_erlab(path: Path, loader: str) -> list[StoredArray]:
    try:
        import erlab.io
    except ImportError as error:
        raise InputError(
            f"`loader` needs the package erlab, which cannot be imported ({error}). "
            "Install it with: pip install erlab"
        ) from None
    if loader not in erlab.io.loaders:
        raise InputError(
            f"erlab has no loader {loader!r}. It has {', '.join(sorted(erlab.io.loaders.keys()))}."
        )
    try:
        # Without `single`, a loader may join the other files of a scan to the one that was named.
        loaded = erlab.io.loaders[loader].load(path, single=True)
    except Exception as error:  # a loader raises arbitrary exceptions on another format
        raise InputError(
            f"erlab's loader {loader!r} cannot read {path}: {type(error).__name__}: {error}"
        ) from error
    if isinstance(loaded, xr.DataTree):
        return [
            s for node in loaded.subtree for s in list_dataset_images(node.to_dataset(), node.path)
        ]
    if isinstance(loaded, xr.DataArray):
        loaded = loaded.to_dataset(name=loaded.name or "intensity")
    return list_dataset_images(loaded)
