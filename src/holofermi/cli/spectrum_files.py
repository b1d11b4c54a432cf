"""Write a model's spectrum, with a heat map beside it."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from holofermi.cli.destination import Destination
from holofermi.cli.theory import ModelSettings
from holofermi.dirac.request import check_size
from holofermi.spectra.data import gridded
from holofermi.spectra.files import write_spectrum
from holofermi.spectra.liquid import Sample, liquid_spectrum

if TYPE_CHECKING:
    import xarray as xr

Axis = tuple[float, float, int]  # start, stop and count, ends included


def _draw_heat_map(spectrum: "xr.DataArray", ax: Any) -> None:
    from holofermi.report.maps import plot_spectrum

    plot_spectrum(spectrum, ax)


def compute_model_spectrum(
    model: ModelSettings, omega: np.ndarray, k: np.ndarray, green: bool, imag: tuple[float, float]
) -> "xr.DataArray":
    """Compute Im G on a grid. With `green` or complex arguments, Re G is the coordinate `re_G`.

    `imag` has the imaginary parts of ω and of k.
    """
    physics = model.build()
    from holofermi.dirac import green as solver

    function = solver.green if green or any(imag) else solver.spectral
    values, record = physics.solve(
        functools.partial(function, omega=omega[:, None] + 1j * imag[0], k=k + 1j * imag[1])
    )
    if np.iscomplexobj(values):
        spectrum = gridded(omega, k, values.imag).assign_coords(re_G=(("omega", "k"), values.real))
    else:
        spectrum = gridded(omega, k, values)
    for name, part in zip(("omega", "k"), imag, strict=True):
        if part:
            spectrum.coords[f"im_{name}"] = name, np.full(spectrum.sizes[name], part)
    return spectrum.assign_attrs(record)


def run_spectrum(
    model: ModelSettings,
    omega: Axis,
    k: Axis,
    destination: Destination,
    green: bool = False,
    imag: tuple[float, float] = (0.0, 0.0),
) -> "xr.DataArray":
    check_size((omega[2], k[2]))
    return destination.compute_and_write(
        lambda: compute_model_spectrum(model, build_grid(omega), build_grid(k), green, imag),
        write_spectrum,
        _draw_heat_map,
        model.input_files,
    )


def run_liquid(
    sample: Sample, temperature: float, energy: Axis, k: Axis, destination: Destination
) -> "xr.DataArray":
    check_size((energy[2], k[2]))
    return destination.compute_and_write(
        lambda: liquid_spectrum(sample, temperature, build_grid(energy), build_grid(k)),
        write_spectrum,
        _draw_heat_map,
    )


def build_grid(axis: Axis) -> np.ndarray:
    """Return uniform values. One within round-off of 0 is set to 0, which matters at T = 0."""
    values = np.linspace(*axis)
    inner = values[1:-1]
    inner[abs(inner) < 4 * np.spacing(abs(values).max())] = 0.0
    return values
