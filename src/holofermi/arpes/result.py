"""The result of an ARPES analysis, and its files."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import pandas as pd
import xarray as xr

from holofermi.arpes.tables import build_group_tables, build_tables, write_table
from holofermi.errors import InputError
from holofermi.fitting.measured_result import (
    GEOMETRY_PREFIX,
    MeasuredResult,
    split_geometry,
    split_prefix,
)
from holofermi.io.console import make_printable
from holofermi.report import arpes_text

if TYPE_CHECKING:
    from holofermi.report.page import Page

_GROUP_PREFIX = "group{}_"  # of the arrays, dimensions and attributes of each group after the first


class CutKeys:
    """The keys of `summary.json`, with their types. A number that is not determined is None."""

    verdict: Literal["supported", "not-supported", "undetermined", "misfit"]
    verdict_line: int
    verdict_reason: str
    status: Literal["ok", "strained"]
    reliable: bool
    exponent_depends_on_k: bool | None
    black_hole_fits: bool | None
    misfit_region: dict[str, Any] | None
    one_geometry: bool | None
    checks: list[dict[str, Any]]
    notes: list[str]
    alpha: float | None
    alpha_err: float | None
    alpha_model: str
    beta: float | None
    beta_err: float | None
    k_dependence: float | None
    k_dependence_err: float | None
    nu_kF: float | None
    nu_kF_err: float | None
    nu_kF_learned: float | None
    nu_kF_learned_err: float | None
    geometry_model: str
    k_F: float | None
    k_F_err: float | None
    v_F: float | None
    v_F_err: float | None
    v_bare: float | None
    v_bare_err: float | None
    G0: float | None
    G0_err: float | None
    lambda_err: float | None
    lambda_phonon: float | None
    lambda_phonon_err: float | None
    G0_slope: float | None
    G0_slope_err: float | None
    lambda_slope: float | None
    lambda_slope_err: float | None
    lambda_phonon_slope: float | None
    lambda_phonon_slope_err: float | None
    phonon_energy: float | None
    cutoff: float
    fermi_level: float
    fermi_level_err: float
    gap: float | None
    gap_err: float | None
    pairing_gap: float | None
    pairing_gap_err: float | None
    edge: float | None
    edge_err: float | None
    energy_resolution: float
    k_resolution: float
    temperature: float
    branch: int
    k_range: list[float]
    energy_range: list[float]
    chi2: float
    described_by: str
    discrepancy: float
    noise_gain: float
    preferred_model: str
    k_dependent_model: str | None
    rival_model: str | None
    parameters: dict[str, list[float]]
    intervals_from: str
    windows: list[dict[str, float]]
    groups: list[dict[str, Any]]
    bands: list[dict[str, Any]]
    datasets: list[dict[str, Any]]
    models: dict[str, dict[str, Any]]
    controls: dict[str, dict[str, Any]]
    variants: dict[str, dict[str, Any]]
    variant_divisor: float
    features: dict[str, float]
    stages: list[dict[str, Any]]
    h0: float | None
    T_H: float | None
    source: str
    holofermi_version: str


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class CutResult(CutKeys, MeasuredResult):
    """The self-energy fitted to a cut or a series, the verdict, and any learned geometry.

    Each key of `summary` is also an attribute, and `result[name]` is one of the arrays. Other names
    are looked up in `geometry`. Energies are in eV, momenta in 1/Å and temperatures in K.

    After a fit with `group`, the keys, the arrays and the geometry are those of the first group.
    `groups` lists each group's summary, and `get_group` returns its whole result.

    Attributes:
        summary: The contents of `summary.json`.
        settings: The options of the analysis, as plain data.
        arrays: Every curve and image.
        geometry: The learned black hole with its bands, as `fit` returns it; or None.
        group_results: Each group's result by its label; empty if the fit had no groups.

    Example:
        >>> result = hf.fit_cut(cut, temperature=15)
        >>> result.verdict, result.alpha, result.alpha_err
    """

    group_results: dict[str, CutResult] = dataclasses.field(default_factory=dict)

    file_name = "cut.nc"
    format_attribute = "holofermi_cut_format"
    format_version = 2  # which only a result with groups needs

    @classmethod
    def from_groups(cls, results: Mapping[str, CutResult]) -> Self:
        """Combine the `results` of the groups of one fit, which are keyed by their labels."""
        first = next(iter(results.values()))
        groups = [{"group": label, **result.summary} for label, result in results.items()]
        summary = first.summary | {"groups": groups}
        return cls(summary, first.settings, first.arrays, first.geometry, dict(results))

    @classmethod
    def from_xarray(
        cls, summary: dict[str, Any], settings: dict[str, Any], dataset: xr.Dataset
    ) -> Self:
        if groups := summary.get("groups"):
            results = {}
            for index, group in reversed(list(enumerate(groups))):
                part = dataset
                if index:
                    part, dataset = split_prefix(dataset, _GROUP_PREFIX.format(index))
                results[group.pop("group")] = cls.from_xarray(group, settings, part)
            return cls.from_groups(dict(reversed(results.items())))
        return cls(summary, settings, *split_geometry(dataset))

    def get_group(self, label: str) -> CutResult:
        """Return the result of the group with this `label`, as if it were the only one.

        Example:
            >>> result = hf.fit_cut(cuts, temperature=[15, 15], group=["OD", "UD"])
            >>> result.get_group("UD").alpha
        """
        if label not in self.group_results:
            labels = ", ".join(map(repr, self.group_results)) or "none; fit with `group`"
            raise InputError(f"This result has no group {label!r}. Its groups: {labels}.")
        return self.group_results[label]

    def __repr__(self) -> str:
        return make_printable(arpes_text.format_summary(self.summary))

    def _repr_html_(self) -> str:
        from holofermi.report import arpes_page, page

        return page.render_fragment(arpes_page.build_notebook_blocks(self))

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the table of each CSV file by its name: `self_energy`, `eliashberg` and so on.

        With groups, each table has a `group` column, and `groups` has one row for each.

        Example:
            >>> result.tables()["self_energy"].plot(x="energy", y="imag")
        """
        if self.group_results:
            return build_group_tables(self.group_results)
        return build_tables(self.arrays)

    @property
    def mdcs(self) -> xr.Dataset:
        """The columns of `mdc.csv`: for several cuts or sides, those of the summary's band."""
        table = build_tables(self.arrays)["mdc"]
        if "side" in table:
            table = table[
                (table.pop("side") == self.branch) & (table.pop("temperature") == self.temperature)
            ]
        return table.set_index("energy").to_xarray()

    def page(self) -> Page:
        from holofermi.report.arpes_page import build_page

        return build_page(self)

    def to_xarray(self) -> xr.Dataset:
        """Return the whole result, as `cut.nc` holds it.

        Example:
            >>> print(result.to_xarray().data_vars)
        """
        dataset, attributes = super().to_xarray(), dict[str, Any]()
        for index, result in list(enumerate(self.group_results.values()))[1:]:
            part, prefix = result.to_xarray(), _GROUP_PREFIX.format(index)
            attributes |= {
                prefix + name: value
                for name, value in part.attrs.items()
                if name.startswith(GEOMETRY_PREFIX)
            }
            names = {*part.variables, *part.dims}
            dataset = dataset.merge(part.rename({name: f"{prefix}{name}" for name in names}))
        # A reader of format 1 would take the first group for the whole result.
        attributes[self.format_attribute] = self.format_version if self.group_results else 1
        return dataset.assign_attrs(attributes)

    def write_table(self, table: pd.DataFrame, path: Path) -> None:
        write_table(table, path)

    def write_fields(self, directory: Path) -> None:
        """With groups, there is no `fit.nc`, and `fields.csv` is one of the tables."""
        if not self.group_results:
            super().write_fields(directory)
