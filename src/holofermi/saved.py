"""Open a saved result of any kind."""

from pathlib import Path

from holofermi.arpes.result import CutResult
from holofermi.entry_points import as_entry_point
from holofermi.fitting.result import FitResult
from holofermi.inference.result import read_result
from holofermi.optics.result import OpticsResult


@as_entry_point
def load(path: str | Path) -> FitResult | CutResult | OpticsResult:
    """Open a result that this version or an earlier one saved.

    Args:
        path: The output directory of `holofermi fit`, `arpes` or `optics`, or a NetCDF file such as
            the `fit.nc`, `cut.nc` or `optics.nc` in it.

    Returns:
        The result that was saved. A directory with `fit.nc` and another file gives the latter's.

    Raises:
        InputError: The file is missing or damaged, or has a newer format.

    Example:
        >>> result = hf.load("generic/fit.nc")
        >>> hf.spectral(result.background, result.fermion, omega=3.0, k=1.0)
    """
    classes: list[type[FitResult | CutResult | OpticsResult]] = [CutResult, OpticsResult, FitResult]
    return read_result(Path(path), classes)
