"""Heat maps of spectra."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from holofermi.entry_points import as_entry_point
from holofermi.report.journal import lock_matplotlib
from holofermi.report.symbols import format_axis_label, format_scaled_label

if TYPE_CHECKING:
    import xarray as xr

# A colour scale is logarithmic if the values span more than this ratio.
_MIN_LOG_SCALE_RATIO = 100.0
# A logarithmic scale extends at most this many decades below the 99th percentile of the values.
_MAX_DECADES = 6


def ensure_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or if it is None the axes of a new pyplot figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def choose_colour_scale(values: np.ndarray) -> tuple[Normalize, str]:
    positive = values[values > 0]
    if (
        not positive.size
        or (values < 0).any()
        or positive.max() < _MIN_LOG_SCALE_RATIO * positive.min()
    ):
        return Normalize(), "neither"
    floor = max(positive.min(), np.percentile(positive, 99) / 10**_MAX_DECADES)
    return LogNorm(floor, positive.max(), clip=True), "min" if floor > positive.min() else "neither"


@lock_matplotlib()
@as_entry_point
def plot_spectrum(
    spectrum: "xr.DataArray", ax: Axes | None = None, units: str | None = None
) -> Axes:
    """Draw a spectrum against momentum and frequency: a heat map, or a curve for a single cut.

    The scale is logarithmic if the values are non-negative and span more than two decades.

    Args:
        spectrum: Im G against `omega` and `k` in bulk units, or a linewidth against `energy` (eV)
            and `k` (1/Å), as from `gridded` or `read_spectrum`.
        ax: The Matplotlib axes to draw on; by default, those of a new figure.
        units: "mu" or "T" labels the axes of a spectrum that was computed in that unit. It does not
            rescale the values.

    Returns:
        The axes.

    Example:
        >>> import numpy as np
        >>> import holofermi as hf
        >>> omega, k = np.linspace(-1, 1, 20), np.linspace(0, 2, 10)
        >>> values = hf.spectral(hf.EinsteinMaxwell(1.0), hf.Fermion(0.25), omega[:, None], k)
        >>> ax = hf.plot_spectrum(hf.gridded(omega, k, values))
    """
    ax = ensure_axes(ax)
    laboratory = "energy" in spectrum.coords
    frequency = "energy" if laboratory else "omega"
    labels = {name: format_axis_label(name, laboratory) for name in (frequency, "k")}
    if not laboratory:
        unit_attributes = (
            spectrum.attrs if units is None else {"omega_unit": units, "k_unit": units}
        )
        labels = {name: format_scaled_label(name, unit_attributes) for name in labels}
    quantity = format_axis_label("linewidth" if laboratory else "spectral", laboratory)
    norm, extend = choose_colour_scale(spectrum.values)
    if spectrum.ndim == 2 and 1 in spectrum.shape:
        fixed, varying = sorted((frequency, "k"), key=lambda name: spectrum.sizes[name])
        ax.plot(spectrum[varying], spectrum.values.ravel(), ".-" if spectrum.size < 50 else "-")
        ax.set(xlabel=labels[varying], ylabel=quantity)
        ax.set(title=f"{labels[fixed]} = {spectrum[fixed].item():g}")
        ax.set(yscale="log" if isinstance(norm, LogNorm) else "linear")
        return ax
    style = {"norm": norm, "cmap": "magma", "rasterized": True}
    if spectrum.ndim == 2:
        spectrum = spectrum.sortby([frequency, "k"]).transpose(frequency, "k")
        image = ax.pcolormesh(spectrum["k"], spectrum[frequency], spectrum.values, **style)  # type: ignore[arg-type]
    else:
        image = ax.scatter(spectrum["k"], spectrum[frequency], c=spectrum.values, **style)  # type: ignore[arg-type,assignment]
    ax.figure.colorbar(image, ax=ax, label=quantity, extend=extend)
    ax.set(xlabel=labels["k"], ylabel=labels[frequency])
    return ax
