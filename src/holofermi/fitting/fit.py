"""Apply a fitting method to spectra or to prepared datasets, and build the result."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from holofermi.fitting.bayesian import fit_bayesian
from holofermi.fitting.datasets import build_problem
from holofermi.fitting.measurement import Measurement
from holofermi.fitting.result import FitResult
from holofermi.fitting.settings import FitSettings
from holofermi.fitting.summary import FitOutput, summarise_fit
from holofermi.inference.descent import ProgressCallback
from holofermi.models.family import Family
from holofermi.precision import with_default_settings, with_double_precision
from holofermi.spectra.data import as_spectra

if TYPE_CHECKING:
    from holofermi.spectra.data import SpectrumLike

# A method takes the datasets, the families to compare with, the settings and a progress callback.
type FitMethod = Callable[
    [Sequence[Measurement], Sequence[Family], FitSettings, ProgressCallback], FitOutput
]


@with_double_precision
def fit_datasets(
    datasets: Sequence[Measurement],
    settings: FitSettings,
    candidate_families: Sequence[Family] = (),
    progress: ProgressCallback = lambda line: None,
    method: FitMethod = fit_bayesian,
) -> FitResult:
    """Fit `datasets` by `method`. Each dataset's observable holds the family that is learned."""
    # The matrices are small, so BLAS's threads would only busy-wait on the solver's cores.
    with threadpool_limits(1, "blas"):
        return summarise_fit(method(datasets, candidate_families, settings, progress), settings)


@with_default_settings
def fit_spectra(
    spectra: SpectrumLike | Sequence[SpectrumLike],
    settings: FitSettings,
    progress: ProgressCallback = lambda line: None,
    method: FitMethod = fit_bayesian,
) -> FitResult:
    """Validate `spectra` against `settings`, and fit them by `method`."""
    problem = build_problem(as_spectra(spectra), settings)
    return fit_datasets(problem.datasets, settings, problem.candidate_families, progress, method)
