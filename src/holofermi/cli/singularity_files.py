"""Write a model's Fermi surfaces, poles or pole-skipping points, with a figure."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from holofermi.bulk.units import Unit
from holofermi.cli.destination import Destination
from holofermi.cli.spectrum_files import Axis, build_grid
from holofermi.cli.theory import ModelSettings, Problem
from holofermi.dirac.request import check_orders, check_window
from holofermi.errors import InputError
from holofermi.io.arrays import NETCDF_SUFFIXES
from holofermi.io.delimited import write_delimited
from holofermi.spectra.data import gridded
from holofermi.spectra.units import get_axis_units

if TYPE_CHECKING:
    import xarray as xr

# The plot of the Fermi surfaces extends to this multiple of the largest |k_F|.
_PLOT_RANGE_FACTOR = 1.4
# The default extent of the window in -Im ω.
_DEFAULT_DEPTH = 2.0
# That default is at most this many times 2πT, which any background allows.
_MAX_THERMAL_DEPTH = 3.9
# Each step along a pole takes a few hundredths of a second.
MAX_MOMENTUM_COUNT = 10_000


class Solution(NamedTuple):
    """A search's result, the problem that it solved, and the metadata for the output file."""

    result: Any
    physics: Problem
    record: dict[str, Any]


def _write_columns(columns: dict[str, Any], record: dict[str, Any], path: Path) -> None:
    import xarray as xr

    from holofermi.io.netcdf import write_xarray

    table = xr.Dataset({name: ("row", np.array(x, float)) for name, x in columns.items()})
    if path.suffix.lower() in NETCDF_SUFFIXES:
        write_xarray(table.assign_attrs(record), path)
    else:
        write_delimited({name: table[name] for name in columns} | get_axis_units(record), path)


def run_fermi(model: ModelSettings, destination: Destination) -> Solution:
    """Compute and write the result of `fermi_surfaces`."""

    def compute_solution() -> Solution:
        physics = model.build()
        from holofermi.dirac.fermi import fermi_surfaces

        surfaces, record = physics.solve(
            fermi_surfaces, lambda all: [surface.k_F for surface in all]
        )
        return Solution(surfaces, physics, record)

    def write_solution(solution: Solution, path: Path) -> None:
        names = ("k_F", "nu", "velocity", "residue", "h1", "width")
        _write_columns(
            {n: [getattr(surface, n) for surface in solution.result] for n in names},
            solution.record,
            path,
        )

    return destination.compute_and_write(
        compute_solution, write_solution, _draw_surfaces, model.input_files
    )


def _draw_surfaces(solution: Solution, ax: Any) -> None:
    from holofermi.dirac.green import spectral
    from holofermi.report.dispersion import mark_fermi_surfaces
    from holofermi.report.maps import plot_spectrum

    k_max = _PLOT_RANGE_FACTOR * max([abs(surface.k_F) for surface in solution.result], default=2.0)
    omega, k = np.linspace(-0.25, 0.25, 120) * k_max, np.linspace(-1, 1, 240) * k_max
    model, bulk, fermion = solution.physics
    options: dict[str, Any] = model.options | {"tolerance": 1e-3}
    values = spectral(bulk, fermion, omega[:, None], k, **options)
    mark_fermi_surfaces(
        solution.result, plot_spectrum(gridded(omega, k, values), ax, model.units), "c"
    )


def run_poles(
    model: ModelSettings,
    k: Axis,
    real: tuple[float, float],
    imag: tuple[float, float] | None,
    near: complex | None,
    destination: Destination,
) -> Solution:
    """Find the poles in a window at one k. For several k, or with `near`, follow one pole."""
    check_window(real, imag or (-_DEFAULT_DEPTH, 0.0))
    follow = k[2] > 1 or near is not None
    if k[2] > MAX_MOMENTUM_COUNT:
        raise InputError(f"--k has {k[2]:,} points; a pole is followed to {MAX_MOMENTUM_COUNT:,}.")

    def search_poles(bulk: Any, fermion: Any, imag: Any, **options: Any) -> "xr.Dataset":
        from holofermi.dirac.poles import follow_pole, poles

        window_poles = poles(bulk, fermion, k[0], real, imag, **options)
        if not follow:
            return window_poles
        if not (omega := window_poles["omega"].values).size:
            raise InputError(f"At k = {k[0]:g} the window has no pole to follow. Widen it.")
        first = omega[0 if near is None else abs(omega - near).argmin()]
        return follow_pole(bulk, fermion, first, build_grid(k), **options)

    def compute_solution() -> Solution:
        physics = model.build()
        thermal = _MAX_THERMAL_DEPTH * 2 * np.pi * float(physics.bulk.temperature)
        thermal /= Unit.from_background(physics.bulk, model.units).energy
        # In units of T the first poles lie below the usual depth.
        depth = thermal if model.units == "T" else min(thermal or _DEFAULT_DEPTH, _DEFAULT_DEPTH)
        depths = imag or (-depth, 0.0)
        poles, record = physics.solve(
            functools.partial(search_poles, imag=depths), lambda solution: solution["omega"].values
        )
        return Solution(poles, physics, record | {"real": sorted(real), "imag": sorted(depths)})

    def draw_solution(solution: Solution, ax: Any) -> None:
        from holofermi.report.dispersion import plot_poles

        plot_poles(solution.result, ax)
        if not follow:
            bottom, top = solution.record["imag"]
            ax.set(xlim=solution.record["real"], ylim=(bottom, top - bottom / 20))

    def write_solution(solution: Solution, path: Path) -> None:
        _write_columns(build_pole_columns(solution.result), solution.record, path)

    return destination.compute_and_write(
        compute_solution, write_solution, draw_solution, model.input_files
    )


def run_pole_skipping(model: ModelSettings, orders: int, destination: Destination) -> Solution:
    """Compute and write the result of `pole_skipping_points`."""
    check_orders(orders)

    def compute_solution() -> Solution:
        physics = model.build()
        from holofermi.dirac.pole_skipping import pole_skipping_points

        search = functools.partial(pole_skipping_points, orders=orders)
        points, record = physics.solve(search, lambda solution: solution["k"].values)
        return Solution(points, physics, record)

    def draw_solution(solution: Solution, ax: Any) -> None:
        from holofermi.report.dispersion import plot_pole_skipping

        plot_pole_skipping(solution.result, ax)

    def write_solution(solution: Solution, path: Path) -> None:
        _write_columns(build_skipping_columns(solution.result), solution.record, path)

    return destination.compute_and_write(
        compute_solution, write_solution, draw_solution, model.input_files
    )


def _split_complex_columns(data: "xr.Dataset", *names: str) -> dict[str, np.ndarray]:
    parts = {"re": np.real, "im": np.imag}
    return {f"{p}_{name}": part(data[name].values) for name in names for p, part in parts.items()}


def build_skipping_columns(points: "xr.Dataset") -> dict[str, np.ndarray]:
    """Convert pole-skipping points to real columns."""
    return {"order": points["order"].values, **_split_complex_columns(points, "omega", "k")}


def build_pole_columns(poles: "xr.Dataset") -> dict[str, np.ndarray]:
    """Convert poles to real columns."""
    k = np.broadcast_to(poles["k"].values, poles["omega"].shape)
    return {"k": k, **_split_complex_columns(poles, "omega", "residue")}
