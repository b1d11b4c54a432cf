"""The base class of every result, and the format of its files."""

import abc
import dataclasses
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np

from holofermi.entry_points import as_entry_point
from holofermi.errors import InputError
from holofermi.io.netcdf import write_xarray
from holofermi.io.version import VERSION_METADATA

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result(abc.ABC):
    """The outcome of an analysis. Each key of `summary` is also an attribute.

    Attributes:
        summary: The contents of `summary.json`.
        settings: The options of the analysis, as plain data.
    """

    summary: dict[str, Any]
    settings: dict[str, Any]

    file_name: ClassVar[str]  # of the NetCDF file in an output directory
    # The NetCDF attribute that identifies the class. Its value is the version of the format.
    format_attribute: ClassVar[str]
    format_version: ClassVar[int]

    def __getattr__(self, name: str) -> Any:
        # `summary` itself is missing while an instance is being unpickled.
        if name == "summary" or name not in self.summary:
            raise AttributeError(f"This {type(self).__name__} has no attribute {name!r}.")
        return self.summary[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.summary]

    @abc.abstractmethod
    def page(self) -> Any:
        """Return the report, as a `holofermi.report.page.Page`."""

    @abc.abstractmethod
    def to_xarray(self) -> xr.Dataset:
        """Return the whole result as its NetCDF file holds it, with `encode_attributes`."""

    @classmethod
    @abc.abstractmethod
    def from_xarray(
        cls, summary: dict[str, Any], settings: dict[str, Any], dataset: xr.Dataset
    ) -> Result:
        """Return the result whose `to_xarray` is `dataset`."""

    @as_entry_point
    def figures(self) -> dict[str, Figure]:
        """Draw the figures of the report.

        Returns:
            Each Matplotlib figure, by the stem of its file name.

        Example:
            >>> for name, figure in result.figures().items():
            ...     hf.save_figure(figure, f"{name}.pdf")
        """
        return self.page().get_figures()

    def encode_attributes(self) -> dict[str, Any]:
        """Return the global attributes of the NetCDF file."""
        return {
            **VERSION_METADATA,
            self.format_attribute: self.format_version,
            "summary": json.dumps(self.summary),
            "settings": json.dumps(self.settings),
        }

    def write_netcdf(self, path: Path) -> None:
        """Create the NetCDF file `path`, which must not exist."""
        write_xarray(self.to_xarray(), path)


def read_result[R: Result](path: Path, classes: list[type[R]]) -> R:
    """Read a result of one of these `classes` from its NetCDF file or its output directory.

    In a directory, the file of the first class that has one is read.
    """
    import xarray as xr

    if path.is_dir():
        files = [path / result_class.file_name for result_class in classes]
        path = next(filter(Path.is_file, files), files[-1])
    if not path.is_file():
        raise InputError(f"{path} cannot be read: there is no such file.")
    try:
        dataset = xr.load_dataset(path, engine="h5netcdf", phony_dims="access")
        attributes = dataset.attrs
        (result_class,) = (item for item in classes if item.format_attribute in attributes)
        if (version := attributes[result_class.format_attribute]) > result_class.format_version:
            raise InputError(f"{path} has format {version}. Upgrade holofermi to open it.")
        # Up to version 0.2, the file of a cut has no settings.
        settings = json.loads(attributes.get("settings", "{}"))
        summary = json.loads(attributes["summary"])
        return cast(R, result_class.from_xarray(summary, settings, dataset))
    except InputError:
        raise
    except OSError, KeyError, ValueError:
        raise InputError(f"{path} is not a result of holofermi, or it is damaged.") from None


def sanitize_summary(value: Any) -> Any:
    """Return `value` as plain JSON data, with None in place of NaN and infinities."""
    match value:
        case np.ndarray() | np.generic():
            return sanitize_summary(value.tolist())
        case Mapping():
            return {key: sanitize_summary(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(sanitize_summary, value))
        case float() if not math.isfinite(value):
            return None
    return value


def serialize_settings(value: Any) -> Any:
    """Return settings as JSON data. A model is recorded by its `name`, and a table by its type."""
    if dataclasses.is_dataclass(value):
        if isinstance(name := getattr(value, "name", None), str):
            return name
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    match value:
        case Mapping():
            return {str(key): serialize_settings(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(serialize_settings, value))
        case None | str() | int() | float():
            return sanitize_summary(value)
    return str(value) if isinstance(value, Path) else type(value).__name__


def write_summary(summary: Mapping[str, Any], directory: Path) -> None:
    """Write `summary.json` into `directory`."""
    text = json.dumps(sanitize_summary(summary), indent=2)
    (directory / "summary.json").write_text(text + "\n", encoding="utf-8")
