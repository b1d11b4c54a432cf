"""The result of an optical analysis, and its files."""

import dataclasses
from typing import TYPE_CHECKING, Any, Literal, Self

import pandas as pd
import xarray as xr

from holofermi.fitting.measured_result import MeasuredResult, split_geometry
from holofermi.io.console import make_printable
from holofermi.report.optics_text import format_summary

if TYPE_CHECKING:
    from holofermi.report.page import Page


class OpticsKeys:
    """The main keys of `summary.json`. A number that is not determined is None."""

    verdict: Literal["not-supported", "undetermined", "misfit"]
    verdict_reason: str
    status: Literal["ok", "strained"]
    one_geometry: bool | None
    needs_geometry: bool | None
    preferred_model: str
    misfit: float
    alpha: float | None
    alpha_err: float | None
    beta: float | None
    beta_err: float | None
    nu_kF: float | None
    nu_kF_err: float | None
    nu_kF_learned: float | None
    nu_kF_learned_err: float | None
    weight: float | None
    weight_err: float | None
    models: list[dict[str, Any]]
    parameters: dict[str, list[float]]
    temperatures: list[float]
    notes: list[str]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class OpticsResult(OpticsKeys, MeasuredResult):
    """The self-energy fitted to optical spectra, its predictions, and any learned geometry.

    Each key of `summary` is also an attribute, and `result[name]` is one of the arrays. Other names
    are looked up in `geometry`. The units are eV, K, S/cm and µΩ cm.

    Attributes:
        summary: The contents of `summary.json`.
        settings: The options of the analysis, as plain data.
        arrays: Every curve.
        geometry: The learned black hole with its bands, as `fit` returns it; or None.

    Example:
        >>> result = hf.fit_optics(data, layer_spacing=6.605)
        >>> result.verdict, result.alpha, result.tables()["resistivity"]
    """

    file_name = "optics.nc"
    format_attribute = "holofermi_optics_format"
    format_version = 1

    @classmethod
    def from_xarray(
        cls, summary: dict[str, Any], settings: dict[str, Any], dataset: xr.Dataset
    ) -> Self:
        return cls(summary, settings, *split_geometry(dataset))

    def __repr__(self) -> str:
        return make_printable(format_summary(self.summary))

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return `resistivity`, `scattering_rate`, `self_energy` and `conductivity`, as saved.

        Example:
            >>> result.tables()["resistivity"].plot(x="temperature", y="resistivity")
        """
        arrays = self.arrays

        def tabulate_intervals(*names: str) -> pd.DataFrame:
            columns = [*names, *(name + end for name in names for end in ("_lo", "_hi"))]
            table = arrays[columns].to_dataframe(arrays[names[0]].dims).reset_index()
            return table.rename(columns={"rho_temperature": "temperature", "omega": "energy"})

        binned = {"temperature": arrays.bin_temperature, "energy": arrays.bin_energy}
        binned |= {part: arrays[part] for part in ("sigma1", "sigma2")}
        for model in arrays.model.values:
            for part in ("sigma1", "sigma2"):
                binned[f"{model}_{part}"] = arrays[f"model_{part}"].sel(model=model)
        self_energy = tabulate_intervals("real", "imag")
        self_energy.insert(0, "band", 0)
        return {
            "resistivity": tabulate_intervals("resistivity"),
            "scattering_rate": tabulate_intervals("rate", "mass"),
            "self_energy": self_energy,
            "conductivity": pd.DataFrame({name: array.values for name, array in binned.items()}),
        }

    def page(self) -> Page:
        from holofermi.report.optics_page import build_page

        return build_page(self)
