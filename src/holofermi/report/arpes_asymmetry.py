"""The asymmetry of the MDCs against energy: a dependence on k, as it shows in the data."""

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from holofermi.report.arpes_figures import (
    ENERGY_LABEL,
    format_panel_title,
    get_model_styles,
    get_panel,
    select_main_panel,
)
from holofermi.report.arpes_migration import Summary
from holofermi.report.journal import add_top_legend, create_figure, use_journal_style

# In half widths from the peak. Nearer to it, a fitted shift of the peak absorbs most of a skew.
FLANK_RANGE = (2.0, 12.0)
_MAX_POINT_COUNT = 16  # the occupied rows are averaged into this many points
_PERCENT = 100


def compute_asymmetry(panel: xr.Dataset, reference_model: str) -> xr.Dataset:
    """Return (outer - inner) / (outer + inner) of the mean intensities on the peak's two flanks.

    The outer flank is that of larger |k|. The same bins are averaged in the data and in each
    model; `reference_model` only locates them.

    Returns:
        `measured`, its standard deviation `error`, and `predicted` for each model, along `energy`.
    """
    rows = np.flatnonzero((panel.energy < 0) & panel.intensity.notnull().any("column"))
    panel = panel.isel(row=rows)
    k, reference = abs(panel.k.values), panel.fitted.sel(model=reference_model).values
    is_valid = panel.intensity.notnull().values
    weights = np.stack(
        list(map(_compute_flank_weights, k, reference, is_valid, strict=True)), axis=1
    )
    images = np.nan_to_num(np.concatenate([panel.intensity.values[None], panel.fitted.values]))
    means = np.einsum("frc,irc->rfi", weights, images)
    variances = np.einsum("frc,rc->rf", weights**2, np.nan_to_num(panel.sigma.values) ** 2)

    has_flanks = weights.any(axis=2).all(axis=0)
    point = np.arange(rows.size) * min(_MAX_POINT_COUNT, rows.size) // rows.size
    members = (point == np.unique(point[has_flanks])[:, None]) * has_flanks
    inner, outer = np.einsum("pr,rfi->fip", members, means)
    inner_variance, outer_variance = (members @ variances).T
    total = inner + outer
    asymmetry = (outer - inner) / total
    error = 2 * np.sqrt(inner[0] ** 2 * outer_variance + outer[0] ** 2 * inner_variance)
    return xr.Dataset(
        {
            "measured": ("energy", asymmetry[0]),
            "error": ("energy", error / total[0] ** 2),
            "predicted": (("model", "energy"), asymmetry[1:]),
        },
        {
            "energy": members @ panel.energy.values / members.sum(axis=1),
            "model": panel.model.values,
        },
    )


def _compute_flank_weights(k: np.ndarray, mdc: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """Return each bin's weight in the mean over the inner and the outer flank: (2, bins)."""
    weights, peak = np.zeros((2, k.size)), int(np.argmax(mdc))
    excess = mdc - (mdc[peak] + mdc.min()) / 2
    below = np.flatnonzero(excess < 0)
    if not (below.size and below[0] < peak < below[-1]):
        return weights
    left, right = below[below < peak][-1], below[below > peak][0]
    low, high = (
        np.interp(0, excess[bins], k[bins]) for bins in ([left, left + 1], [right, right - 1])
    )
    distance = (k - (low + high) / 2) / (abs(high - low) / 2)
    # Both flanks shrink to fit the window, so that a symmetric peak still gives zero.
    stop = min(FLANK_RANGE[1], distance.max(), -distance.min())
    start = min(FLANK_RANGE[0], stop / 2)
    half_steps = abs(np.gradient(distance)) / 2
    for flank, offset in zip(weights, (-distance, distance), strict=True):
        ends = np.clip([offset - half_steps, offset + half_steps], start, stop)
        flank[:] = (ends[1] - ends[0]) * is_valid
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-12)


@use_journal_style()
def plot_asymmetry(arrays: xr.Dataset, summary: Summary) -> Figure | None:
    """Draw the asymmetry, and its difference from the last model; None if no MDC has two flanks."""
    index, styles = select_main_panel(arrays), get_model_styles(summary)
    asymmetry = _PERCENT * compute_asymmetry(get_panel(arrays, index), summary["described_by"])
    if not asymmetry.sizes["energy"]:
        return None
    figure, axes = create_figure(1, 2, 2.4)
    (baseline_name, baseline_label, _), legend = styles[-1], dict[str, Artist]()
    baselines = (0, asymmetry.predicted.sel(model=baseline_name))
    for ax, baseline in zip(axes, baselines, strict=True):
        points = asymmetry.energy, asymmetry.measured - baseline, asymmetry.error
        legend["data"] = ax.errorbar(*points, fmt="o", c="0.15", elinewidth=0.7, label="_data")
        for name, label, line_style in styles:
            curve = asymmetry.predicted.sel(model=name) - baseline
            (legend[label],) = ax.plot(asymmetry.energy, curve, label=f"_{name}", **line_style)
        ax.set(xlabel=ENERGY_LABEL)
    axes[0].set(ylabel="MDC asymmetry (%)", title=format_panel_title(arrays, index))
    axes[1].set(ylabel="difference (%)", title=f"minus {baseline_label}")
    add_top_legend(figure, legend)
    return figure
