"""The entry points of a fit of spectra, which dispatch to the default method or to the paper's."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from holofermi.entry_points import as_entry_point
from holofermi.errors import ComputationError
from holofermi.fitting.bayesian import fit_bayesian
from holofermi.fitting.datasets import build_problem
from holofermi.fitting.fit import FitMethod, fit_datasets, fit_spectra
from holofermi.fitting.result import FitResult
from holofermi.fitting.settings import FitSettings
from holofermi.inference.descent import ProgressCallback
from holofermi.inference.result import write_summary
from holofermi.io.options import document_options
from holofermi.io.output import stage_directory
from holofermi.io.progress import show_progress
from holofermi.io.version import VERSION, VERSION_METADATA
from holofermi.spectra.data import as_spectra
from holofermi.spectra.files import load_spectra

if TYPE_CHECKING:
    from holofermi.spectra.data import SpectrumLike


def _get_method(settings: FitSettings) -> FitMethod:
    if settings.method != "paper":
        return fit_bayesian
    from holofermi.paper.method import fit_networks  # imports diffrax and optax

    return fit_networks


@document_options(FitSettings, exclude=["report", "axes"])
@as_entry_point
def fit(
    spectrum: "SpectrumLike | Sequence[SpectrumLike]",
    geometry: str,
    *,
    progress: ProgressCallback | bool = True,
    **options: Any,
) -> FitResult:
    """Learn the metric functions f and h and the potential qA from one spectrum or several.

    Args:
        spectrum: The result of `read_spectrum`, or an xarray array, or a list of them. It holds
            Im G against `omega` and `k` in bulk units, or linewidths in eV against `energy` (eV
            from E_F) and `k` (1/Å). An optional coordinate `sigma` is each value's standard
            deviation. The coordinates `mass`, `charge`, `component`, `temperature` and `state`
            distinguish the spectra of a joint fit.
        geometry: The boundary, such as "ads4" or "ads2".
        progress: Whether to show progress on standard error, or a function that takes each line.
        **options: The keywords listed below.

    Returns:
        The geometry with its 95% bands. They hold only if its `status` is "ok"; a fit whose
        status is "strained" or "failed" is returned too, with its `reasons`.

    Raises:
        InputError: A spectrum or an option is invalid.
        ComputationError: No geometry gives a finite spectrum at the data's points.

    Example:
        >>> spectrum = hf.read_spectrum(hf.example("generic-noisy"))
        >>> result = hf.fit(spectrum, "ads4", mass=0.1)
        >>> result.status, result.T_H, result.intervals["T_H"]
    """
    settings = FitSettings(geometry, **options)
    with show_progress(progress) as report_progress:
        return fit_spectra(spectrum, settings, report_progress, _get_method(settings))


def run_fit(
    inputs: Path | Sequence[Path],
    output_directory: Path,
    settings: FitSettings,
    overwrite: bool = False,
    progress: ProgressCallback | bool = False,
) -> dict[str, Any]:
    """Fit the files `inputs`, write `output_directory`, and return the summary, even if failed."""
    paths = [inputs] if isinstance(inputs, Path) else inputs
    spectra = [spectrum for path in paths for spectrum in load_spectra(path, settings.axes)]
    datasets, families = build_problem(as_spectra(spectra), settings)
    input_files = [*paths, *settings.input_files]
    with (
        stage_directory(output_directory, overwrite, input_files) as directory,
        show_progress(progress) as report_progress,
    ):
        try:
            method = _get_method(settings)
            result = fit_datasets(datasets, settings, families, report_progress, method)
        except ComputationError as error:
            summary: dict[str, Any] = {"status": "failed", "reasons": [str(error)]}
            summary |= dict.fromkeys(("loss", "mre", "chi2", "T_H", "h0", "mass"))
            summary |= {"version": VERSION, **VERSION_METADATA}
        else:
            summary = result.summary
            result.write_geometry(directory)
            if settings.report:
                report_progress("report")
                result.page().write(directory)
        write_summary(summary, directory)
    return summary
