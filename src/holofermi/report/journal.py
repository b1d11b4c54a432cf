"""Create and save figures at the size of a journal's columns."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from holofermi.entry_points import as_entry_point
from holofermi.io.options import Choice, Number, reject_value
from holofermi.io.output import stage_files
from holofermi.io.version import VERSION
from holofermi.report.figure_numbers import get_panels, get_shared_label, write_numbers

# One column and two of the Physical Review, in inches: 8.6 and 17.8 cm.
COLUMN_WIDTH, PAGE_WIDTH = 3.4, 7.0
# Sufficient for a two-column figure at the full width of an HTML report.
_SCREEN_DPI = 220
_NOTEBOOK_DPI = 150
# The resolution of rasterised heat maps inside a PDF or SVG file.
_PRINT_DPI = 600
# In inches: panels side by side need this width, and are stacked in a narrower figure.
_MIN_UNSTACKED_WIDTH = 6.0
# The height of a journal's page less a caption, and the minimum height of a stacked panel.
_PAGE_HEIGHT, _MIN_PANEL_HEIGHT = 8.5, 1.4
# The maximum length of a legend label, in characters, for two to fit across a column.
_MAX_TWO_COLUMN_LABEL_LENGTH = 26
_FIGURE_LABEL = "holofermi"  # the label of a figure from `create_figure`
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.formatter.use_mathtext": True,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "pdf.fonttype": 42,  # TrueType, since journals refuse Type 3 fonts
}
# rcParams, pyplot's registry of figures and the mathtext parser belong to the whole process.
_MATPLOTLIB_LOCK = threading.RLock()


@contextmanager
def lock_matplotlib() -> Iterator[None]:
    """Exclude this package's other threads from Matplotlib. Use it on each public plot function."""
    with _MATPLOTLIB_LOCK:
        yield


@contextmanager
def use_journal_style() -> Iterator[None]:
    """Set the fonts and line widths for print. Use it on each function that creates a figure."""
    with _MATPLOTLIB_LOCK:
        # `rc_context` would restore every key, and so undo what another thread sets meanwhile.
        previous_style: Any = {key: mpl.rcParams[key] for key in _STYLE}
        mpl.rcParams.update(_STYLE)
        try:
            yield
        finally:
            mpl.rcParams.update(previous_style)


def create_figure(
    rows: int = 1, columns: int = 1, height: float | None = None, **subplots: Any
) -> tuple[Figure, Any]:
    """Create a figure and its axes, like `plt.subplots`. `height` is that of one row, in inches.

    One column of panels has the width of a journal's column, and several that of the page.
    """
    height = height or (2.6 if columns < 3 else 2.0)
    size = COLUMN_WIDTH if columns == 1 else PAGE_WIDTH, rows * height
    figure = Figure(size, _NOTEBOOK_DPI, layout="constrained")
    figure.set_label(_FIGURE_LABEL)
    return figure, figure.subplots(rows, columns, **subplots)


def add_top_legend(figure: Figure, entries: Mapping[str, Artist], columns: int = 3) -> None:
    """Add one legend for all panels, above them."""
    if entries:
        figure.legend(entries.values(), entries.keys(), loc="outside upper center", ncols=columns)


def format_tick(value: float, position: float | None = None) -> str:
    """Format a tick label with its exponent, where an offset text would overlap the title."""
    mantissa, power = f"{value:.3e}".split("e")
    if 0 < abs(value) < 1e-3:
        return rf"${float(mantissa):g}{{\times}}10^{{{int(power)}}}$"
    return f"{value:.6g}".replace("-", "−")


def get_numbers_path(path: Path) -> Path | None:
    """Return the path of a vector figure's CSV file: fields-figure.csv for fields.pdf."""
    return None if path.suffix.lower() == ".png" else path.with_name(f"{path.stem}-figure.csv")


@use_journal_style()
def write_figure(figure: Figure, path: Path) -> None:
    """Write a PNG file; or a PDF or SVG file with the plotted numbers beside it as CSV."""
    creator = f"holofermi {VERSION}"
    path.touch(exist_ok=False)  # never replace a file; callers that may do so stage it first
    if numbers_path := get_numbers_path(path):
        # This logger warns about the timestamps in Matplotlib's bundled fonts.
        logging.getLogger("fontTools.ttLib.tables._h_e_a_d").setLevel(logging.ERROR)
        figure.savefig(path, dpi=_PRINT_DPI, metadata={"Creator": creator})
        write_numbers(figure, numbers_path)
    else:
        png_options = {"compress_level": 3}
        figure.savefig(
            path, dpi=_SCREEN_DPI, metadata={"Software": creator}, pil_kwargs=png_options
        )


@lock_matplotlib()
@as_entry_point
def save_figure(
    figure: Figure | Axes, path: str | Path, width: float | None = None, overwrite: bool = False
) -> None:
    """Save a figure for a journal. A PDF or SVG file gets its plotted numbers as NAME-figure.csv.

    Args:
        figure: A figure from a result's `figures()`, or the axes that a plot function returned. It
            is resized in place, and its fonts are reduced to 8 points.
        path: Ends in .pdf, .svg or .png.
        width: In inches. By default 3.4 (one column), or 7 for panels side by side. Below 6, the
            panels of a report's figure are stacked.
        overwrite: Whether to replace existing files.

    Raises:
        InputError: A file exists and `overwrite` is false, or `path` or `width` is invalid.

    Example:
        >>> ax = hf.plot_spectrum(hf.liquid_spectrum("UD32K", temperature=8))
        >>> hf.save_figure(ax, "linewidth.png")
    """
    path = Path(path)
    Choice("", (".pdf", ".svg", ".png")).validate("path", path.suffix or path.name)
    root_figure = figure.get_figure(root=True)
    assert root_figure is not None
    if width is None:
        subplot_specs = (ax.get_subplotspec() for ax in get_panels(root_figure))
        width = (
            PAGE_WIDTH
            if any(p and p.get_topmost_subplotspec().colspan.start for p in subplot_specs)
            else COLUMN_WIDTH
        )
    _scale_to_width(root_figure, Number("", 1, 20, "inches").validate("width", width))
    with stage_files([*filter(None, (path, get_numbers_path(path)))], overwrite) as (file, *_):
        write_figure(root_figure, file)


def _scale_to_width(figure: Figure, width: float) -> None:
    if (
        figure.get_label() == _FIGURE_LABEL
        and width < _MIN_UNSTACKED_WIDTH <= figure.get_figwidth()
    ):
        _stack_panels(figure, width)
    else:
        figure.set_size_inches(figure.get_size_inches() * width / figure.get_figwidth())
    for text in figure.findobj(Text):
        text.set_fontsize(min(text.get_fontsize(), _STYLE["font.size"]))
    for ax in figure.axes:
        ax.tick_params(which="both", labelsize=_STYLE["xtick.labelsize"])
    if figure.get_layout_engine() is None:
        figure.set_layout_engine("tight")


@use_journal_style()
def _stack_panels(figure: Figure, width: float) -> None:
    """Rearrange the panels into one column, since their fonts cannot be scaled down."""
    subplot_specs: dict[Axes, Any] = {ax: ax.get_subplotspec() for ax in get_panels(figure)}
    panels = sorted(
        subplot_specs,
        key=lambda ax: (subplot_specs[ax].colspan.start, subplot_specs[ax].rowspan.start),
    )
    if len(panels) * _MIN_PANEL_HEIGHT > _PAGE_HEIGHT:
        reject_value(
            "width", width, f"at least {_MIN_UNSTACKED_WIDTH:g} inches for {len(panels)} panels"
        )
    grid = figure.add_gridspec(len(panels))
    for row, ax in enumerate(panels):
        ax.set_subplotspec(grid[row])
        ax.set_ylabel(get_shared_label(ax, "y"), visible=True)
        ax.tick_params(labelleft=True)
    for legend in list(figure.legends):
        labels = [text.get_text() for text in legend.texts]
        columns = 2 if max(map(len, labels)) <= _MAX_TWO_COLUMN_LABEL_LENGTH else 1
        handles: list[Any] = legend.legend_handles
        legend.remove()
        add_top_legend(figure, dict(zip(labels, handles, strict=True)), columns)
    figure.set_size_inches(width, min(0.65 * width * len(panels), _PAGE_HEIGHT))
    figure.draw_without_rendering()  # the layout starts from the wide one, and needs a second pass
