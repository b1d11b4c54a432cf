"""From ARPES cuts to a result: in Python, and from files to a directory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from holofermi.arpes.analysis.arrays import build_arrays
from holofermi.arpes.analysis.estimates import Estimates
from holofermi.arpes.analysis.mdc import build_mdc_table, find_band, fit_fermi_crossing
from holofermi.arpes.analysis.optics import summarise_optics
from holofermi.arpes.analysis.pipeline import analyse_groups
from holofermi.arpes.analysis.state import Analysis
from holofermi.arpes.analysis.summary import summarise_analysis
from holofermi.arpes.analysis.verdict import UNDETERMINED, compute_verdict
from holofermi.arpes.calibration.cut import Calibration
from holofermi.arpes.calibration.masks import apply_array_mask
from holofermi.arpes.io.reading import as_cut, as_cuts, read_series
from holofermi.arpes.options import is_array_mask
from holofermi.arpes.preparation import calibrate_cuts, group_cuts
from holofermi.arpes.result import CutResult
from holofermi.arpes.settings import ArpesSettings
from holofermi.entry_points import as_entry_point
from holofermi.errors import ComputationError
from holofermi.inference.descent import ProgressCallback
from holofermi.inference.result import sanitize_summary, serialize_settings, write_summary
from holofermi.inference.stages import StageLog
from holofermi.io.options import document_options
from holofermi.io.output import stage_directory
from holofermi.io.progress import show_progress
from holofermi.io.version import VERSION_METADATA
from holofermi.terms.learned import LearnedGeometry

# What the summary of a cut shares with that of `holofermi fit`.
_GEOMETRY_KEYS = ("loss", "mre", "T_H", "h0", "mass", "frame", "qA_unit")


@as_entry_point
def fit_mdcs(cut: xr.DataArray, temperature: float | None = None, **options: Any) -> xr.Dataset:
    """Calibrate a cut, and fit a Lorentzian on a line at each energy.

    Args:
        cut: From `read_cut` or `simulate_cut`, or an array of erlab's or PyARPES's.
        temperature: Of the sample, in K.
        **options: Those of `fit_cut` that concern the calibration, the windows and the mask.

    Returns:
        `k_peak` and `fwhm` in 1/Å with their errors, against the energy in eV. The attributes are
        `fermi_level` in eV, `k_F` in 1/Å, `v_F` and its error `v_F_err` in eV Å, and
        `notes`.

    Example:
        >>> mdcs = hf.fit_mdcs(hf.simulate_cut("OD23K", 8), temperature=8)
        >>> round(mdcs.k_F, 2)
        0.41
    """
    settings = ArpesSettings(temperature, **options)  # type: ignore[arg-type]
    cut = apply_array_mask(cut, settings.mask) if is_array_mask(settings.mask) else cut
    return _measure_mdcs(*calibrate_cuts([as_cut(cut, settings.select, settings.axes)], settings))


@document_options(ArpesSettings, exclude=["report"])
@as_entry_point
def fit_cut(
    cut: xr.DataArray | Sequence[xr.DataArray],
    temperature: float | Sequence[float] | None = None,
    *,
    progress: ProgressCallback | bool = True,
    **options: Any,
) -> CutResult:
    """Fit a causal self-energy to the image, and test whether the data support a geometry.

    Args:
        cut: From `read_cut` or `simulate_cut`, or an array of erlab's or PyARPES's. A list of cuts,
            or a stack with a temperature axis, is fitted as one series.
        temperature: Of the sample in K, or one for each cut.
        progress: Whether long work is shown on standard error; or a function that takes each line.
        **options: Listed below.

    Returns:
        The result, in eV and 1/Å. Check its `verdict` first.

    Example:
        >>> result = hf.fit_cut(hf.simulate_cut("OD23K", 8), temperature=8, geometry=False)
        >>> result.verdict
        'supported'
    """
    settings = ArpesSettings(temperature, **options)  # type: ignore[arg-type]
    cut = apply_array_mask(cut, settings.mask) if is_array_mask(settings.mask) else cut
    calibrations = calibrate_cuts(as_cuts(cut, settings.select, settings.axes), settings)
    with show_progress(progress) as show:
        return _analyse_cuts(calibrations, settings, show)


def run_arpes(
    inputs: Sequence[Path],
    output_directory: Path,
    settings: ArpesSettings,
    overwrite: bool = False,
    progress: ProgressCallback | bool = False,
    format: str = "png",
) -> dict[str, Any]:
    """Fit the files' cuts, write the directory, and return the summary, even if it failed."""
    staging = stage_directory(output_directory, overwrite, [*inputs, *settings.input_files])
    with staging as directory, show_progress(progress) as show:
        cuts = read_series(inputs, settings.select, settings.axes, settings.loader)
        calibrations = calibrate_cuts(cuts, settings)
        try:
            result = _analyse_cuts(calibrations, settings, show)
        except ComputationError as error:
            summary = {"status": "failed", "reasons": [str(error)], "verdict": UNDETERMINED}
            _measure_mdcs(calibrations[0]).to_dataframe().to_csv(directory / "mdc.csv")
            write_summary(summary | VERSION_METADATA, directory)
            return summary | VERSION_METADATA
        show("Writing the result")
        result.write(directory, settings.report, format)
    return result.summary


def _measure_mdcs(calibration: Calibration) -> xr.Dataset:
    mdcs = find_band(calibration.band, calibration.source)
    line = fit_fermi_crossing(calibration, calibration.branch)
    return build_mdc_table(mdcs, calibration.branch).assign_attrs(
        fermi_level=calibration.fermi_level,
        k_F=line.k_fermi,
        v_F=abs(line.v_fermi),
        v_F_err=line.v_fermi_err,
        notes="\n".join(calibration.notes),
    )


def _analyse_cuts(
    calibrations: Sequence[Calibration], settings: ArpesSettings, progress: ProgressCallback
) -> CutResult:
    groups = group_cuts(calibrations, settings.group)
    # The matrices are small, so BLAS's threads would only spin. A trial step may overflow, and is
    # then rejected for its cost.
    with threadpool_limits(1, "blas"), np.errstate(all="ignore"):
        analyses = analyse_groups(list(groups.values()), settings, progress)
        results = [_build_result(analysis, stage_log) for analysis, stage_log in analyses]
    if settings.group is None:
        return results[0]
    return CutResult.from_groups(dict(zip(groups, results, strict=True)))


def _build_result(analysis: Analysis, stage_log: StageLog) -> CutResult:
    estimates, settings, geometry = Estimates(analysis), serialize_settings(analysis.settings), None
    verdict = compute_verdict(estimates)
    summary = summarise_analysis(estimates, verdict)
    for fit in analysis.fits:
        if isinstance(fit.model.law, LearnedGeometry):
            from holofermi.arpes.analysis.geometry import build_geometry_result

            reason = f"The cut's verdict is {verdict.verdict}. {verdict.reason}"
            reasons = [reason] * (summary["status"] != "ok")
            geometry = build_geometry_result(fit, estimates.get_posterior(fit), reasons, settings)
    summary |= {key: geometry and geometry.summary.get(key) for key in _GEOMETRY_KEYS}
    if analysis.optics:
        summary |= summarise_optics(estimates, summary["notes"])
    summary |= {"stages": stage_log, "groups": [], **VERSION_METADATA}
    return CutResult(sanitize_summary(summary), settings, build_arrays(estimates), geometry)
