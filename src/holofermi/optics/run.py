"""From optical spectra to a result: in Python, and from files to a directory."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from holofermi.entry_points import as_entry_point
from holofermi.inference.descent import ProgressCallback
from holofermi.inference.result import sanitize_summary, serialize_settings
from holofermi.io.options import document_options
from holofermi.io.output import stage_directory
from holofermi.io.progress import show_progress
from holofermi.io.version import VERSION_METADATA
from holofermi.optics.analysis import analyse_measurement
from holofermi.optics.estimates import Estimates
from holofermi.optics.fits import LAW_LABEL
from holofermi.optics.preparation import prepare_measurement
from holofermi.optics.reading import read_optics, split_array
from holofermi.optics.result import OpticsResult
from holofermi.optics.settings import OpticsSettings
from holofermi.optics.summary import build_arrays, summarise_analysis
from holofermi.terms.learned import LearnedGeometry

if TYPE_CHECKING:
    from holofermi.fitting.result import FitResult


@document_options(OpticsSettings, exclude=["report"])
@as_entry_point
def fit_optics(
    data: xr.DataArray | str | Path,
    layer_spacing: float,
    *,
    progress: ProgressCallback | bool = True,
    **options: Any,
) -> OpticsResult:
    """Fit a causal self-energy to σ(ω, T), rank the laws, and predict the resistivity.

    Args:
        data: From `read_optics` or `simulate_optics`, or the file to read.
        layer_spacing: The distance between the conducting layers, in Å.
        progress: Whether long work is shown on standard error; or a function that takes each line.
        **options: Listed below.

    Returns:
        The result, in eV, K, S/cm and µΩ cm. Check its `verdict` first.

    Example:
        >>> result = hf.fit_optics(hf.simulate_optics(alpha=0.6), 6.605, geometry=False)
        >>> round(result.alpha, 1)
        0.6
    """
    with show_progress(progress) as show:
        return analyse_optics(data, OpticsSettings(layer_spacing, **options), show)[0]


def run_optics(
    inputs: Sequence[Path],
    output_directory: Path,
    settings: OpticsSettings,
    overwrite: bool = False,
    progress: ProgressCallback | bool = False,
    format: str = "png",
) -> dict[str, Any]:
    """Fit the files' spectra, write the directory, and return the summary."""
    staging = stage_directory(output_directory, overwrite, [*inputs, *settings.input_files])
    with staging as directory, show_progress(progress) as show:
        result = analyse_optics(read_optics(inputs), settings, show)[0]
        show("Writing the result")
        result.write(directory, settings.report, format)
    return result.summary


def analyse_optics(
    data: Any, settings: OpticsSettings, progress: ProgressCallback
) -> tuple[OpticsResult, Estimates]:
    """Return the result for an array or a file, and the estimates behind it."""
    data = read_optics(Path(data)) if isinstance(data, str | os.PathLike) else data
    spectra, saved_settings = split_array(data), serialize_settings(settings)
    # The matrices are small, so BLAS's threads would only spin. A trial step may overflow, and is
    # then rejected for its cost.
    with threadpool_limits(1, "blas"), np.errstate(all="ignore"):
        notes = data.attrs.get("notes", "").splitlines()
        analysis, log = analyse_measurement(prepare_measurement(spectra, settings, notes), progress)
        arrays = build_arrays(estimates := Estimates(analysis))
        summary = summarise_analysis(estimates, arrays)
        summary |= {"source": data.attrs.get("source", ""), "stages": log, **VERSION_METADATA}
        geometry = _build_geometry(estimates, summary, saved_settings)
    return OpticsResult(sanitize_summary(summary), saved_settings, arrays, geometry), estimates


def _build_geometry(
    estimates: Estimates, summary: dict[str, Any], settings: dict[str, Any]
) -> FitResult | None:
    for fit in estimates.analysis.models.values():
        if isinstance(law := fit.electrons.law, LearnedGeometry):
            from holofermi.fitting.learned import build_learned_result

            is_rejected = summary["verdict"] != "undetermined"
            geometry = build_learned_result(
                law.green_table,
                fit.electrons.get_keys(LAW_LABEL),
                fit.calibrated_solution,
                estimates.span_windows(fit),
                float(estimates.measurement.temperatures[0]),
                [summary["verdict_reason"]] * is_rejected,
                settings,
                {"chi2": None, "source": summary["source"]},
            )
            geometry.summary["measured_z"]["qA"] = []  # it is held at zero
            return geometry
    return None
