"""Figures of a learned action: V, Z and Y, its black holes, and its predicted conductivity."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from holofermi.report.datasets import Arrays
from holofermi.report.journal import add_top_legend, create_figure, use_journal_style
from holofermi.report.symbols import escape_mathtext

_LINE_COLOUR = "tab:blue"
_BAND_OPACITY = 0.25
# With more states than this, a legend of them would be larger than the figure.
_MAX_LEGEND_ENTRIES = 12
_STATE_LABELS = {
    "entropy_over_mu2": r"$s/\mu^2$",
    "rho_over_mu2": r"$\rho/\mu^2$",
    "phi_H": r"$\phi_H$",
    "axion_over_mu": r"$\alpha/\mu$",
    "resistivity": r"$1/\sigma_\mathrm{DC}$",
}


def _stack_with_band(arrays: Arrays, name: str) -> np.ndarray:
    return np.array([arrays[name + suffix] for suffix in ("", "_lo", "_hi")])


def _draw_with_band(
    ax: Axes, x: np.ndarray, curve: np.ndarray, label: str, colour: object = _LINE_COLOUR
) -> None:
    """Draw a curve with its band. The rows of `curve` are the value and its two bounds."""
    ax.fill_between(
        x, *curve[1:], color=colour, alpha=_BAND_OPACITY, lw=0, label=f"_{label}, 95% band"
    )
    ax.plot(x, curve[0], color=colour, label=f"_{label}")


@use_journal_style()
def plot_action(arrays: Arrays) -> Figure:
    names = [name for name in "VZY" if name in arrays]
    figure, axes = create_figure(2, len(names), height=1.7, sharex=True, height_ratios=(2, 1))
    phi = np.asarray(arrays["phi"])
    for name, (top, bottom) in zip(names, axes.T, strict=True):
        curve = _stack_with_band(arrays, name)
        _draw_with_band(top, phi, curve, name)
        horizons = np.asarray(arrays["state_phi_H"])
        marks = top.plot(horizons, np.interp(horizons, phi, curve[0]), "ko", label="_horizons")
        _draw_with_band(bottom, phi, 100 * (curve / curve[0] - 1), name)
        top.set(ylabel=rf"${name}(\phi)$")
        bottom.set(xlabel=r"$\phi$", ylabel=rf"$\Delta {name}/{name}$ (%)")
    add_top_legend(figure, {"horizons": marks[0]})
    return figure


@use_journal_style()
def plot_states(arrays: Arrays, names: tuple[str, ...]) -> Figure:
    """Plot the quantities `names` against T/μ, since the black holes' units may differ."""
    figure, axes = create_figure(1, len(names))
    x = _stack_with_band(arrays, "state_T_over_mu")
    for ax, name in zip(axes, names, strict=True):
        y = _stack_with_band(arrays, f"state_{name}")
        errors = abs(y[1:] - y[0]), abs(x[1:] - x[0])
        ax.errorbar(x[0], y[0], *errors, "o", color=_LINE_COLOUR, label="_black holes")
        ax.set(xlabel=r"$T/\mu$", ylabel=_STATE_LABELS[name])
    return figure


@use_journal_style()
def plot_conductivities(arrays: Arrays, states: list[str]) -> Figure:
    figure, axes = create_figure(1, 2, sharex=True)
    labels, x = list(map(escape_mathtext, states)), np.asarray(arrays["omega_over_T"])
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(labels)))
    for ax, name, part in zip(axes, ("re_sigma", "im_sigma"), ("Re", "Im"), strict=True):
        curves = _stack_with_band(arrays, f"predicted_{name}")
        for index, (label, colour) in enumerate(zip(labels, colours, strict=True)):
            _draw_with_band(ax, x, curves[:, index], label, colour)
        ax.set(xlabel=r"$\omega/T$", ylabel=rf"$\mathrm{{{part}}}\,\sigma$", xlim=(0, x[-1]))
    if not ("state_axion" in arrays and np.all(arrays["state_axion"])):
        # Clip the Drude pole, and the upper limit on the tail of an undetected Drude peak.
        axes[0].set_ylim(0, 1.3 * np.nanmax(arrays["predicted_re_sigma"], initial=1.0))
        axes[1].set_ylim(_compute_imag_limits(np.asarray(arrays["predicted_im_sigma"])))
    if 1 < len(labels) <= _MAX_LEGEND_ENTRIES:
        add_top_legend(figure, dict(zip(labels, axes[0].lines, strict=True)), columns=6)
    return figure


def _compute_imag_limits(imag: np.ndarray) -> tuple[float, float]:
    """Return axis limits that show Im σ and clip its Drude pole."""
    low, high = (
        np.percentile(imag[np.isfinite(imag)], [0, 90]) if np.isfinite(imag).any() else (0, 0)
    )
    return min(low, 0.0) - 0.1, max(high, 1.0) + 0.3


def draw_conductivity(ax: Axes, omega: np.ndarray, real: np.ndarray, imag: np.ndarray) -> None:
    """Draw Re σ and Im σ of one black hole, without a band."""
    style = "-" if len(omega) > 1 else "o"
    ax.plot(omega, real, style, label=r"$\mathrm{Re}\,\sigma$")
    ax.plot(omega, imag, style, label=r"$\mathrm{Im}\,\sigma$")
    low, high = _compute_imag_limits(imag)
    low = max(low, -high) if omega.min() < 0 else low
    ax.set(xlabel=r"$\omega$", ylabel=r"$\sigma$", ylim=(low, max(high, 1.1 * real.max())))
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
