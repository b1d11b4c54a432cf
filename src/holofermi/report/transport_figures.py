"""Figures of transport: against temperature, and the Hall conductivity against frequency."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

if TYPE_CHECKING:
    import xarray as xr


def _draw_curve(ax: Axes, T: np.ndarray, values: np.ndarray, label: str, name: str) -> None:
    """Draw `values`, on a logarithmic axis if they are positive and span a decade."""
    ax.plot(T, values, "-" if len(T) > 1 else "o", label=name)
    ax.set(xscale="log", xlabel=r"$T/\mu$", ylabel=label)
    if 0 < 10 * values.min() < values.max():
        ax.set_yscale("log")
    elif ax.get_yscale() == "linear" and values.min() > 0:
        # Otherwise a constant's round-off would fill the axis.
        ax.set_ylim(0, 1.1 * values.max())


def draw_transport(table: xr.Dataset, axes: np.ndarray) -> None:
    """Draw a table of `compute_transport`, in units of μ, on three axes."""
    T = table["T"].values
    _draw_curve(axes[0], T, table["resistivity"].values, r"$\rho_{xx}$", "_resistivity")
    field = table.attrs["magnetic_field"]
    label = r"$\cot\theta_H$" if field else r"$(B/\mu^2)\,\cot\theta_H$ as $B \to 0$"
    cotangent = 1 / (table["hall_mobility"].values * (field or 1.0))
    _draw_curve(axes[1], T, cotangent, label, "_Hall angle")
    for name, held in (("specific_heat", "density"), ("specific_heat_at_fixed_mu", r"$\mu$")):
        _draw_curve(axes[2], T, table[name].values, r"$C/\mu^2$", f"at fixed {held}")
    axes[2].legend()


def add_hall_conductivity(ax: Axes, omega: np.ndarray, real: np.ndarray, imag: np.ndarray) -> None:
    """Add σ_xy to axes that show the real and imaginary part of σ_xx, and show all four whole."""
    for line, values, part in zip(ax.lines[:2], (real, imag), ("Re", "Im"), strict=True):
        label = rf"$\mathrm{{{part}}}\,\sigma"
        line.set_label(f"{label}_{{xx}}$")
        style = "--" if len(omega) > 1 else "s"
        ax.plot(omega, values, style, color=line.get_color(), label=f"{label}_{{xy}}$")
    ax.autoscale()
    ax.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
