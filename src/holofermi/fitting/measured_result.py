"""What the results of ARPES and of optics share: arrays, tables and any learned geometry."""

import abc
import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from holofermi.entry_points import as_entry_point
from holofermi.errors import InputError
from holofermi.inference.result import Result, write_summary
from holofermi.io.output import stage_directory

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from holofermi.fitting.result import FitResult

GEOMETRY_PREFIX = "geometry_"  # of the learned geometry's arrays and attributes in a NetCDF file


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class MeasuredResult(Result):
    """A self-energy fitted to a measurement, with its `arrays` and any learned `geometry`."""

    arrays: xr.Dataset
    geometry: FitResult | None

    def __getattr__(self, name: str) -> Any:
        """Return a key of the summary, or else an attribute of the geometry, as `background`."""
        public = not name.startswith("_") and name not in ("summary", "geometry")
        if public and name not in self.summary and hasattr(self.geometry, name):
            return getattr(self.geometry, name)
        return super().__getattr__(name)

    def __getitem__(self, name: str) -> Any:
        """Return one of the `arrays`, or else one of the learned geometry's."""
        if name in self.arrays.variables or self.geometry is None:
            return self.arrays[name].values
        return self.geometry[name]

    @abc.abstractmethod
    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the table of each CSV file by its name."""

    @as_entry_point
    def plot(self, ax: Axes | None = None, what: str = "fields") -> Axes:
        """Draw the fields of the learned geometry, with their 95% bands.

        Args:
            ax: The Matplotlib axes to draw on; by default those of a new figure.
            what: "fields" for f, h and qA together, or one of "f", "h" and "qA".

        Returns:
            The axes.

        Example:
            >>> ax = result.plot(what="f")
        """
        if self.geometry is None:
            raise InputError("This result has no learned geometry. Use `figures()` for the rest.")
        return self.geometry.plot(ax, what)

    def to_xarray(self) -> xr.Dataset:
        """Return the whole result, as its NetCDF file holds it.

        Example:
            >>> print(result.to_xarray().data_vars)
        """
        attributes, variables = self.encode_attributes(), {}
        if geometry := self.geometry:
            attributes[GEOMETRY_PREFIX + "summary"] = json.dumps(geometry.summary)
            attributes[GEOMETRY_PREFIX + "settings"] = json.dumps(geometry.settings)
            variables = {GEOMETRY_PREFIX + name: part for name, part in geometry.variables.items()}
        return self.arrays.assign(variables).assign_attrs(attributes)

    @as_entry_point
    def save(
        self, folder: str | Path, overwrite: bool = False, report: bool = True, format: str = "png"
    ) -> None:
        """Write the output directory of the command.

        Args:
            folder: The directory to create.
            overwrite: Whether to replace an earlier result there.
            report: Whether to write `report.html` and its figures.
            format: "pdf" or "svg" writes the figures in that format as well as in "png".

        Example:
            >>> result.save("analysis", format="pdf")
        """
        with stage_directory(folder, overwrite) as directory:
            self.write(directory, report, format)

    def write(self, directory: Path, report: bool, format: str = "png") -> None:
        """Write every file into an empty `directory`."""
        write_summary(self.summary, directory)
        self.write_netcdf(directory / self.file_name)
        for name, table in self.tables().items():
            self.write_table(table, directory / f"{name}.csv")
        self.write_fields(directory)
        if report:
            self.page().write(directory, format)

    def write_table(self, table: pd.DataFrame, path: Path) -> None:
        table.to_csv(path, index=False, float_format="%.8g")

    def write_fields(self, directory: Path) -> None:
        if self.geometry:
            self.geometry.write_geometry(directory)


def split_geometry(dataset: xr.Dataset) -> tuple[xr.Dataset, FitResult | None]:
    """Return the `arrays` and the `geometry` of the result whose `to_xarray` is `dataset`."""
    fields, arrays = split_prefix(dataset, GEOMETRY_PREFIX)
    geometry = None
    if fields.variables:
        from holofermi.fitting.result import FitResult

        geometry = FitResult(
            json.loads(fields.attrs["summary"]),
            json.loads(fields.attrs["settings"]),
            {
                str(name): (tuple(map(str, variable.dims)), variable.values)
                for name, variable in fields.variables.items()
            },
        )
    return arrays.drop_attrs(deep=False), geometry


def split_prefix(dataset: xr.Dataset, prefix: str) -> tuple[xr.Dataset, xr.Dataset]:
    """Return the variables and attributes that have this `prefix`, without it; and the rest."""
    names = [name for name in map(str, dataset.variables) if name.startswith(prefix)]
    attributes = {
        name.removeprefix(prefix): value
        for name, value in dataset.attrs.items()
        if name.startswith(prefix)
    }
    variables = {
        name.removeprefix(prefix): (
            [str(dimension).removeprefix(prefix) for dimension in dataset[name].dims],
            dataset[name].values,
        )
        for name in names
    }
    return xr.Dataset(variables, attrs=attributes), dataset.drop_vars(names)
