"""Figures of ARPES cuts as they were measured and calibrated, and what all ARPES figures share.

A panel is one side of Γ of one cut, binned as it was fitted.
"""

from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from holofermi.entry_points import as_entry_point
from holofermi.report.arpes_migration import Summary
from holofermi.report.arpes_numbers import MEV_PER_EV, is_custom
from holofermi.report.journal import (
    add_top_legend,
    create_figure,
    format_tick,
    lock_matplotlib,
    use_journal_style,
)
from holofermi.report.maps import ensure_axes
from holofermi.report.symbols import format_axis_label

ENERGY_LABEL, MOMENTUM_LABEL = format_axis_label("energy", True), format_axis_label("k", True)
ABS_MOMENTUM_LABEL = MOMENTUM_LABEL.replace("k", "|k|")
K_DEPENDENT_COLOUR, K_INDEPENDENT_COLOUR = "C0", "C3"
MAX_IMAGE_SIZE = 600  # a larger image is binned before it is drawn
MAX_SHOWN_CUTS = 5  # a figure of images shows this many evenly spaced cuts of a longer series
_AXIS_LABELS = {
    "energy": ENERGY_LABEL,
    "kinetic_energy": "kinetic energy (eV)",
    "k": MOMENTUM_LABEL,
    "angle": "angle (°)",
}


class ModelStyle(NamedTuple):
    """How a model is drawn: its `name` in the arrays, its legend `label`, and its keywords."""

    name: str
    label: str
    line_style: dict[str, Any]


@lock_matplotlib()
@as_entry_point
def plot_cut(cut: xr.DataArray, ax: Axes | None = None) -> Axes:
    """Draw an ARPES cut as a heat map, in its stored coordinates.

    Args:
        cut: A cut from `read_cut` or `as_cut`: intensity against energy (eV) and momentum (1/Å) or
            angle (degrees). An axis of over 600 pixels is binned for display.
        ax: The Matplotlib axes to draw on; by default, those of a new figure.

    Returns:
        The axes.

    Example:
        >>> import numpy as np
        >>> import xarray as xr
        >>> import holofermi as hf
        >>> coords = {"energy": np.linspace(-0.2, 0.05, 50), "k": np.linspace(0.3, 0.6, 40)}
        >>> cut = xr.DataArray(np.random.default_rng(0).poisson(9, (50, 40)), coords)
        >>> ax = hf.plot_cut(cut)
    """
    ax = ensure_axes(ax)
    sizes = {dim: -(-size // MAX_IMAGE_SIZE) for dim, size in cut.sizes.items()}
    cut = cut.coarsen(sizes, boundary="trim").mean()
    rows, columns = (str(dim) for dim in cut.dims)
    image = draw_intensity(ax, cut[rows].values, cut[columns].values, cut.values)
    ax.figure.colorbar(image, ax=ax, label="intensity")
    ax.set(xlabel=_AXIS_LABELS[columns], ylabel=_AXIS_LABELS[rows])
    return ax


@use_journal_style()
def plot_cut_overview(cut: xr.DataArray, k: np.ndarray | None = None) -> Figure:
    """Draw the cut and its mean curve. `k` is each column's momentum, for a second scale."""
    figure, (image, curve) = create_figure(1, 2, 4.0, width_ratios=(3, 1), sharey=True)
    plot_cut(cut, image)
    if k is not None:
        rounded = MaxNLocator(10).tick_values(k[0], k[-1])
        ticks = np.array([tick for tick in rounded if k[0] <= tick <= k[-1]])
        scale = image.secondary_xaxis("top", xlabel=f"{MOMENTUM_LABEL} at the Fermi level")
        scale.set_ticks(
            np.interp(ticks, k, cut["angle"]), [format_tick(t + 0) for t in ticks.round(9)]
        )
    curve.plot(cut.mean([cut.dims[1]]), cut[cut.dims[0]], color="black", label="_mean")
    curve.set(xlabel="mean intensity")
    image.set(ylim=cut[cut.dims[0]].values[[0, -1]])
    return figure


@use_journal_style()
def plot_calibration(arrays: xr.Dataset) -> Figure:
    """Draw each cut with the windows that were fitted, and its Fermi edge."""
    cuts = select_shown_cuts(arrays)
    if len(cuts) == 1:
        figure, axes = create_figure(1, 2)
        images, edges = axes[:1], axes[1:]
    else:
        figure, (images, edges) = create_figure(2, len(cuts), 1.9, sharey="row")
    for cut, ax, curve in zip(cuts, images, edges, strict=True):
        cut_arrays = arrays.isel(cut=cut)
        image = draw_intensity(
            ax,
            cut_arrays.cut_energy.values,
            cut_arrays.cut_k.values,
            cut_arrays.cut_intensity.values,
        )
        for index in np.flatnonzero(arrays.panel_cut.values == cut):
            panel = get_panel(arrays, index)
            low, high = (float(end) for end in (panel.k.min(), panel.k.max()))
            corner, height = (low, float(panel.energy.min())), np.ptp(panel.energy.values)
            window = Rectangle(corner, high - low, height, fill=False, color="cyan", lw=0.8)
            ax.add_patch(window).set_label("_fitted window")
        ax.set(xlabel=MOMENTUM_LABEL, title=f"{cut_arrays.temperature.item():g} K")
        _draw_edge(curve, cut_arrays)
    images[0].set(ylabel=ENERGY_LABEL)
    edges[0].set(ylabel="mean intensity (relative)")
    if len(cuts) == 1:
        figure.colorbar(image, ax=images[0]).ax.set_title("intensity")
    return figure


def _draw_edge(ax: Axes, cut: xr.Dataset) -> None:
    ax.set(xlabel=ENERGY_LABEL.replace("eV", "meV"))
    if "edge_intensity" not in cut or cut.edge_intensity.isnull().all():
        ax.text(0.5, 0.5, "no edge\nwas found", ha="center", va="center", transform=ax.transAxes)
        return
    energy, top = MEV_PER_EV * cut.edge_energy, cut.edge_intensity.max()
    ax.plot(energy, cut.edge_intensity / top, ".", color="black", label="_data")
    ax.plot(energy, cut.edge_model / top, color="C3", label="_fit")


@use_journal_style()
def plot_edcs(arrays: xr.Dataset, summary: Summary) -> Figure | None:
    """Draw each cut's symmetrised EDC at k_F with its gap; None if no cut reaches E_F."""
    panels = [select_main_panel(arrays, cut) for cut in select_shown_cuts(arrays)]
    panels = [index for index in panels if arrays.edc_intensity[index].notnull().any()]
    if not panels:
        return None
    figure, axes = create_figure(1, len(panels), 2.3, squeeze=False, sharey=True)
    legend = {}
    for index, ax in zip(panels, axes[0], strict=True):
        panel = arrays.isel(panel=index)
        energy, peak = MEV_PER_EV * panel.edc_energy, panel.edc_model.max()
        (legend["data"],) = ax.plot(
            energy, panel.edc_intensity / peak, "o", c="0.25", ms=1.8, label="_data"
        )
        (legend["fit"],) = ax.plot(energy, panel.edc_model / peak, c="C0", label="_fit")
        cut = summary["datasets"][panel.panel_cut.item()]
        for position in (-cut["gap"], cut["gap"]) if cut["gap"] else ():
            legend["gap"] = ax.axvline(MEV_PER_EV * position, c="C3", ls="--", lw=0.8, label="_gap")
        ax.set(xlabel=ENERGY_LABEL.replace("eV", "meV"), title=format_panel_title(arrays, index))
    axes[0, 0].set(ylabel=r"$I(E) + I(-E)$ at $k_F$ (relative)", ylim=(0, None))
    add_top_legend(figure, legend)
    return figure


def get_model_styles(summary: Summary) -> list[ModelStyle]:
    """Return the best models with and without a dependence on k; or the user's model alone."""
    solid, dashed = {"c": K_DEPENDENT_COLOUR}, {"c": K_INDEPENDENT_COLOUR, "ls": "--"}
    if is_custom(summary):
        return [ModelStyle(summary["described_by"], "the given self-energy", solid)]
    with_k, without_k = summary["k_dependent_model"], summary["rival_model"]
    return [
        ModelStyle(with_k, f"{with_k} (with $k$)", solid),
        ModelStyle(without_k, f"{without_k} (without $k$)", dashed),
    ]


def select_main_panel(arrays: xr.Dataset, cut: int | None = None) -> int:
    """Return the index of the panel with the most signal in `cut`, by default the coldest."""
    cut = select_shown_cuts(arrays)[0] if cut is None else cut
    signal = ((arrays.intensity / arrays.sigma) ** 2).sum(["row", "column"])
    return int(np.argmax(signal.where(arrays.panel_cut == cut, -1).values))


def get_panel(arrays: xr.Dataset, index: int | np.integer) -> xr.Dataset:
    """Return one panel, without the NaN rows and columns that pad it to the size of the largest."""
    panel = arrays.isel(panel=index)
    return panel.isel(row=panel.energy.notnull().values, column=panel.k.notnull().any("row").values)


def format_panel_title(arrays: xr.Dataset, index: int) -> str:
    cut, side = arrays.panel_cut.values[index], arrays.panel_side.values[index]
    title = f"{arrays.temperature.values[cut]:g} K"
    if np.count_nonzero(arrays.panel_cut.values == cut) > 1:
        title += ", $k > 0$" if side > 0 else ", $k < 0$"
    return title


def select_shown_cuts(arrays: xr.Dataset) -> list[int]:
    """Return the indices of at most `MAX_SHOWN_CUTS` cuts, from the coldest to the warmest."""
    order = np.argsort(arrays.temperature.values, kind="stable")
    return order[
        np.unique(np.linspace(0, order.size - 1, MAX_SHOWN_CUTS).round().astype(int))
    ].tolist()


def assign_temperature_colours(arrays: xr.Dataset) -> list[Any]:
    """Return a colour for each cut, from blue for the coldest to orange for the warmest."""
    ranks = np.argsort(np.argsort(arrays.temperature.values, kind="stable"))
    return [mpl.colormaps["plasma"](0.05 + 0.75 * r / max(ranks.size - 1, 1)) for r in ranks]


def draw_map(
    ax: Axes, energy: np.ndarray, k: np.ndarray, values: np.ndarray, **style: Any
) -> QuadMesh:
    """Draw `values` of shape (energy, column). `k` is that of each column or of each pixel."""
    k = np.broadcast_to(k, values.shape)
    rows = np.isfinite(energy)
    columns = np.isfinite(k[rows]).all(axis=0)
    k, values = k[rows][:, columns], values[rows][:, columns]
    energy = np.broadcast_to(energy[rows, None], k.shape)
    return ax.pcolormesh(k, energy, values, rasterized=True, **style)


def draw_intensity(ax: Axes, energy: np.ndarray, k: np.ndarray, values: np.ndarray) -> QuadMesh:
    low, high = np.nanquantile(values, (0.005, 0.999))
    return draw_map(ax, energy, k, values, cmap="magma", vmin=low, vmax=high, label="_intensity")
