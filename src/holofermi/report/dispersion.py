"""Plots of Fermi surfaces and of poles."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from holofermi.entry_points import as_entry_point
from holofermi.report.journal import lock_matplotlib
from holofermi.report.maps import ensure_axes
from holofermi.report.symbols import format_scaled_label

if TYPE_CHECKING:
    import xarray as xr

    from holofermi.dirac.fermi import FermiSurface


@lock_matplotlib()
@as_entry_point
def mark_fermi_surfaces(
    surfaces: Sequence["FermiSurface"], ax: Axes | None = None, colour: str = "C3"
) -> Axes:
    """Mark each Fermi momentum by a vertical line, and title the plot with the first k_F and ν.

    Args:
        surfaces: The result of `fermi_surfaces`, in the unit of the plot's k axis.
        ax: Matplotlib axes with k along x; by default, those of a new figure.
        colour: The Matplotlib colour of the lines.

    Returns:
        The axes.

    Example:
        >>> import holofermi as hf
        >>> surfaces = hf.fermi_surfaces(hf.EinsteinMaxwell(T=0), hf.Fermion())
        >>> ax = hf.mark_fermi_surfaces(surfaces)
    """
    ax = ensure_axes(ax)
    for surface in surfaces:
        ax.axvline(surface.k_F, color=colour, linestyle="--", linewidth=0.8, label="_k_F")
    if surfaces:
        outermost = surfaces[0]
        exponent = "" if outermost.nu is None else rf", $\nu$ = {outermost.nu:.4f}"
        ax.set_title(f"$k_F$ = {outermost.k_F:.6f}{exponent}")
    else:
        ax.set_title("No Fermi surface")
    return ax


@lock_matplotlib()
@as_entry_point
def plot_pole_skipping(points: "xr.Dataset", ax: Axes | None = None) -> Axes:
    """Plot Im ω of pole-skipping points against Re k and Im k.

    Args:
        points: The result of `pole_skipping_points`. Its attributes set the units in the labels.
        ax: The Matplotlib axes to draw on; by default, those of a new figure.

    Returns:
        The axes.

    Example:
        >>> import holofermi as hf
        >>> points = hf.pole_skipping_points(hf.BTZ(), hf.Fermion(0.25), orders=2)
        >>> ax = hf.plot_pole_skipping(points)
    """
    ax, omega, k = ensure_axes(ax), points["omega"].values, points["k"].values
    frequency, momentum = (format_scaled_label(name, points.attrs) for name in ("omega", "k"))
    ax.plot(k.imag, omega.imag, "o", label=f"Im {momentum}")
    ax.plot(k.real, omega.imag, "x", label=f"Re {momentum}")
    ax.set(xlabel=momentum, ylabel=f"Im {frequency}")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1.0), ncols=2)
    return ax


@lock_matplotlib()
@as_entry_point
def plot_poles(poles: "xr.Dataset", ax: Axes | None = None) -> Axes:
    """Plot poles in the complex ω plane. A pole followed in k is coloured by k.

    Args:
        poles: The result of `poles` or `follow_pole`. Its attributes set the units in the labels.
        ax: The Matplotlib axes to draw on; by default, those of a new figure.

    Returns:
        The axes.

    Example:
        >>> import holofermi as hf
        >>> poles = hf.poles(hf.BTZ(), hf.Fermion(0.25), k=0.7, real=(-2, 2), imag=(-3, 0))
        >>> ax = hf.plot_poles(poles)
    """
    ax, omega = ensure_axes(ax), poles["omega"].values
    frequency, momentum = (format_scaled_label(name, poles.attrs) for name in ("omega", "k"))
    if "k" in poles.dims:
        ax.plot(omega.real, omega.imag, color="0.7", linewidth=0.8, zorder=1, label="_path")
        ax.figure.colorbar(
            ax.scatter(omega.real, omega.imag, 16, poles["k"]), ax=ax, label=momentum
        )
    else:
        ax.plot(omega.real, omega.imag, "x", label="_poles")
        ax.set_title(f"{momentum} = {poles['k'].item():g}")
    ax.axhline(0.0, color="k", linewidth=0.6)
    # Impose a minimum x range, so that round-off in purely imaginary poles is not magnified.
    min_half_width = 0.05 * np.max(abs(omega.imag), initial=0.0)
    if np.max(abs(omega.real), initial=0.0) < min_half_width:
        ax.set_xlim(-min_half_width, min_half_width)
    ax.set(xlabel=f"Re {frequency}", ylabel=f"Im {frequency}")
    return ax
