"""The summary and the figure of `holofermi inspect`, from which a user chooses the windows."""

import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

from holofermi.arpes.calibration.defects import repair_cut
from holofermi.arpes.calibration.fermi_level import estimate_edge_energy
from holofermi.arpes.calibration.momentum import compute_slit_momenta, find_mirror_position
from holofermi.arpes.io.reading import read_cut
from holofermi.arpes.io.selection import SelectionNeeded
from holofermi.errors import InputError
from holofermi.io.output import stage_files
from holofermi.report.arpes_figures import plot_cut_overview
from holofermi.report.journal import get_numbers_path, write_figure


def inspect_cut(
    path: Path,
    figure_path: Path | None = None,
    select: str | None = None,
    axes: str | None = None,
    normal_emission: float | None = None,
    overwrite: bool = False,
    loader: str | None = None,
) -> str:
    """Draw and describe a cut after `repair_cut`; or list the cuts of a file that has several."""
    try:
        cut = read_cut(path, select, axes, loader)
    except SelectionNeeded as listing:
        return str(listing)
    cut, _, repair_notes = repair_cut(cut)
    cut.attrs["notes"] = "\n".join([*cut.attrs["notes"].splitlines(), *repair_notes])
    edge, k = estimate_edge_energy(cut), None
    if normal_emission is not None:
        if cut.dims != ("kinetic_energy", "angle") or not abs(normal_emission) <= 90:
            raise InputError(
                "Here `normal_emission` is an angle in degrees, between -90 and 90, for a cut of "
                "kinetic energy against angle."
            )
        kinetic_energy = edge or cut["kinetic_energy"].values[-1]
        tilt = float(np.nan_to_num(cut.coords.get("tilt", 0.0)))
        k = compute_slit_momenta(cut, normal_emission, kinetic_energy, tilt)
    figure_path = figure_path or Path(tempfile.mkdtemp(prefix="holofermi-")) / "cut.png"
    outputs = [figure_path, *filter(None, [get_numbers_path(figure_path)])]
    with stage_files(outputs, overwrite, [path]) as (file, *_):
        write_figure(plot_cut_overview(cut, k), file)
    return "\n".join([*_describe_cut(cut, edge, k), f"Drawn in {figure_path}"])


def _describe_cut(cut: xr.DataArray, edge: float | None, k: np.ndarray | None) -> list[str]:
    lines = [cut.attrs["source"]]
    for dim in cut.dims:
        axis = cut[dim].values
        lines.append(
            f"  {dim!s:15} {axis[0]:.6g} to {axis[-1]:.6g} {cut[dim].units}, {axis.size} points"
        )
    for name, coordinate in cut.coords.items():
        if name not in cut.dims:
            value = "not known" if coordinate.isnull() else f"{coordinate:.6g} {coordinate.units}"
            lines.append(f"  {name!s:15} {value}")
    blank_count = int(cut.isnull().sum())
    lines.append(
        f"  {'intensity':15} {cut.min():.6g} to {cut.max():.6g}, {blank_count} blank pixels"
    )
    lines += [f"Note: {note}" for note in cut.attrs["notes"].splitlines()]
    if edge is not None:
        lines.append(f"The intensity steps down near {edge:.3f} eV.")
    if (mirror := find_mirror_position(cut)) is not None:
        lines.append(f"The cut is symmetric about {mirror:.2f} {cut[cut.dims[1]].units}.")
    if k is not None:
        lines.append(f"At the Fermi level it spans k = {k[0]:.3f} to {k[-1]:.3f} 1/Å.")
    elif cut.dims == ("kinetic_energy", "angle"):
        lines.append("With `normal_emission` the picture has a scale in k, to choose `k_range` by.")
    internal_keys = ("source", "notes", "file_energy_sign")
    if metadata := {key: value for key, value in cut.attrs.items() if key not in internal_keys}:
        lines.append("Metadata, of which none is applied to the axes:")
        lines += [f"  {key} = {value[:200]}" for key, value in metadata.items()]
    # Remove control characters, so that a file cannot inject terminal escape sequences.
    return ["".join(c if c.isprintable() else " " for c in line) for line in lines]
