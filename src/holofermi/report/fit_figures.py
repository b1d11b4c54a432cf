"""One panel of a fit, drawn on user-supplied axes."""

from matplotlib.axes import Axes

from holofermi.io.options import Count, reject_value
from holofermi.report.datasets import Arrays, Summary, get_datasets
from holofermi.report.field_figures import (
    COLOURS,
    draw_black_hole,
    draw_curve,
    draw_field,
    transform_to_constant_h,
)
from holofermi.report.journal import lock_matplotlib
from holofermi.report.maps import ensure_axes
from holofermi.report.spectrum_figures import MAP_KINDS, draw_map, is_spectrum, select_points


@lock_matplotlib()
def plot_fit_panel(
    arrays: Arrays, summary: Summary, what: str, ax: Axes | None, dataset: int = 0
) -> Axes:
    Count("", 0, len(get_datasets(summary)) - 1).validate("dataset", dataset)
    points = select_points(arrays, summary, dataset) if "model" in arrays else {}
    choices = ("fields", *COLOURS, *(MAP_KINDS if is_spectrum(points) else ()))
    if what not in choices:
        reject_value("what", what, f"one of {', '.join(choices)}")
    ax = ensure_axes(ax)
    if what in MAP_KINDS:
        draw_map(ax, points, what)
        return ax
    if summary["geometry"] == "ads2":
        mapped = transform_to_constant_h(arrays, summary)
        draw_black_hole(ax, arrays, mapped, "f" if what == "fields" else what)
    if what in COLOURS:
        draw_field(ax, arrays, summary, what)
    else:
        for name in COLOURS:
            draw_curve(ax, arrays, summary, name)
    if what == "fields" or summary["geometry"] == "ads2":
        columns = 2 if summary["geometry"] == "ads2" else 3
        ax.legend(frameon=False, ncols=columns, loc="lower center", bbox_to_anchor=(0.5, 1.05))
    return ax
