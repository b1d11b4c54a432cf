"""The curves of a saved ARPES result as tables, for its CSV files.

`band` counts from 0 along the summary's `bands`. Energies are in eV, and momenta in 1/Å.
"""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr

from holofermi.io.delimited import format_text

if TYPE_CHECKING:
    from holofermi.arpes.result import CutResult

MDC_COLUMNS = ("energy", "k_peak", "k_peak_err", "fwhm", "fwhm_err")
SIGMA_COLUMNS = ("real", "imag", "real_lo", "real_hi", "imag_lo", "imag_hi")
_GROUP_LABELS = ("verdict", "reliable", "exponent_depends_on_k", "black_hole_fits")
_GROUP_NUMBERS = (
    *("alpha", "beta", "nu_kF", "k_dependence", "k_F", "v_F", "v_bare", "G0"),
    *("lambda", "lambda_phonon", "G0_slope", "lambda_slope", "lambda_phonon_slope"),
    *("gap", "pairing_gap", "fermi_level"),
)
_GROUP_COLUMNS = (
    *_GROUP_LABELS,
    *(key + suffix for key in _GROUP_NUMBERS for suffix in ("", "_err")),
    *("temperature", "chi2", "described_by"),
)


def build_tables(arrays: xr.Dataset) -> dict[str, pd.DataFrame]:
    """Return each table by the stem of its file name."""
    bands = (
        arrays.drop_vars("energy")
        .rename(omega="energy")
        .assign_coords(band=range(arrays.sizes["band"]))
    )
    phonons = bands.drop_dims("energy").rename(phonon_energy="energy")
    by_panel = arrays.assign(
        temperature=("panel", arrays.temperature.values[arrays.panel_cut]), side=arrays.panel_side
    )
    models = by_panel.merge(arrays.fitted.to_dataset("model"))
    along_band = ("band", "temperature", "energy")
    parts = ("k_peak", "k_bare", "imag_phonon", "imag_electronic")
    collapse = ("collapse_x", "collapse_y", "collapse_y_err", "collapse_model")
    mdcs = _flatten_arrays(
        by_panel, ("temperature", "side"), [f"mdc_{name}" for name in MDC_COLUMNS]
    )
    mdcs = mdcs.rename(columns=lambda name: name.removeprefix("mdc_"))
    running = ("alpha_k", "alpha_k_lo", "alpha_k_hi", "alpha_k_geometry")
    return {
        "mdc": mdcs[[*MDC_COLUMNS, *(("temperature", "side") * (arrays.sizes["panel"] > 1))]],
        "self_energy": _flatten_arrays(bands, along_band, SIGMA_COLUMNS),
        "dispersion": _flatten_arrays(bands, along_band, parts),
        "eliashberg": _flatten_arrays(phonons, ("band", "energy"), ("a2F", "a2F_lo", "a2F_hi")),
        "exponent": _flatten_arrays(arrays.drop_vars("k").rename(momentum="k"), ("k",), running),
        "scaling": _flatten_arrays(by_panel, ("temperature", "side", "energy"), collapse),
        "image": _flatten_arrays(
            models, ("temperature", "energy", "k"), ("intensity", "sigma", *arrays.model.values)
        ),
    }


def build_group_tables(results: Mapping[str, CutResult]) -> dict[str, pd.DataFrame]:
    """Return the groups' tables joined under a `group` column, and `groups` with a row for each."""
    parts = defaultdict[str, dict[str, pd.DataFrame]](dict)
    for label, result in results.items():
        tables = build_tables(result.arrays)
        if "side" not in tables["mdc"]:
            tables["mdc"] = tables["mdc"].assign(temperature=result.temperature, side=result.branch)
        if geometry := result.geometry:
            from holofermi.fitting.result import FIELD_COLUMNS

            tables["fields"] = pd.DataFrame({name: geometry[name] for name in FIELD_COLUMNS})
        tables["groups"] = pd.DataFrame([{key: result.summary[key] for key in _GROUP_COLUMNS}])
        for name, table in tables.items():
            parts[name][label] = table
    return {
        name: pd.concat(tables, names=["group"])
        .reset_index("group")
        .reset_index(drop=True)
        .astype({key: float for key in _GROUP_COLUMNS[len(_GROUP_LABELS) : -1] if name == "groups"})
        for name, tables in parts.items()
    }


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV file in which no spreadsheet takes a `group` label for a formula."""
    options = {"index": False, "float_format": "%.8g"}
    if "group" not in table:
        table.to_csv(path, **options)
        return
    # pandas would leave a label such as `a;=1+1` unquoted, so the first column is written apart.
    cells = ["group", *map(functools.cache(format_text), table.group)]
    lines = table.drop(columns="group").to_csv(**options).splitlines()
    rows = (f"{cell},{line}\n" for cell, line in zip(cells, lines, strict=True))
    path.write_text("".join(rows), encoding="utf-8")


def _flatten_arrays(
    arrays: xr.Dataset, labels: Sequence[str], columns: Sequence[str]
) -> pd.DataFrame:
    """Return one row for each point at which the first of the `columns` has a value."""
    template = arrays[columns[0]]
    flat = {
        name: arrays[name].broadcast_like(template).transpose(*template.dims).values.ravel()
        for name in (*labels, *columns)
    }
    return pd.DataFrame(flat).dropna(subset=columns[0])
