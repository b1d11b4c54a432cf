"""The result of a fit of spectra or linewidths."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from holofermi.bulk.base import Bulk
from holofermi.bulk.fermion import Fermion
from holofermi.bulk.frames import rescale_energy_unit
from holofermi.entry_points import as_entry_point
from holofermi.errors import InputError
from holofermi.inference.checks import Outcome
from holofermi.inference.posterior import PREDICTION_DRAW_COUNT, DrawKind, Posterior
from holofermi.inference.prior import make_gaussian_prior
from holofermi.inference.quantity import Quantity
from holofermi.inference.result import Result
from holofermi.inference.space import ParameterSpace
from holofermi.io.console import make_printable
from holofermi.io.netcdf import write_variables
from holofermi.io.output import stage_file
from holofermi.models.series import ChebyshevBackground, ConformalClass, LogarithmicBackground
from holofermi.precision import with_double_precision
from holofermi.report import fit_text

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

    from holofermi.report.page import Page

FIELD_COLUMNS = ("z", "f", "h", "qA", "f_lo", "f_hi", "h_lo", "h_hi", "qA_lo", "qA_hi")
# Each array with the names of its dimensions.
Variables = dict[str, tuple[tuple[str, ...], Any]]


class SummaryKeys:
    """The keys of `summary.json`, with their types. A result has those that apply to it."""

    status: Outcome
    reasons: list[str]
    checks: list[dict[str, Any]]
    notes: list[str]
    assumptions: str
    T_H: float
    entropy: float
    interiors: list[str]
    upper_limits: list[str]
    h0: float
    qA0: float
    mass: float
    dipole: float
    cutoff: float
    nu: float
    nu_kF: float
    nu_effective: float
    nu_per_k: float
    qe: float
    L2: float
    k_F: float
    scale: float
    offset: float
    energy_resolution: float
    damping: float
    fermi_level: float
    k_fermi: float
    sample_temperature: float
    intervals: dict[str, list[float] | str]
    parameters: dict[str, list[float]]
    datasets: list[dict[str, Any]]
    loss: float | None
    mre: float | None
    chi2: float | None
    noise: float
    misfit: float
    directions: float
    measured_z: dict[str, list[list[float]]]
    null_energy: dict[str, Any]
    points: int
    missing: int
    unused: int
    outlier_count: int
    outliers: list[dict[str, float]]
    geometry: str
    model: str
    frame: str
    gauge: list[str]
    bands: DrawKind
    qA_unit: str
    method: str
    seed: int
    source: str
    version: str
    holofermi_version: str
    stages: list[dict[str, Any]]
    blocks: dict[str, int]
    comparison: list[dict[str, Any]]
    preferred_model: str
    sampler: dict[str, float]
    solver: str
    interrupted: bool
    training_loss: float
    training_mre: float


# The keys that a model's parameter must not shadow, in the summary or in a dataset's entry.
RESERVED_KEYS = {
    *SummaryKeys.__annotations__,
    *("kind", "state", "temperature", "component", "black_hole", "correlation"),
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class FitResult(SummaryKeys, Result):
    """A learned black hole with its 95% bands, the fitted data and the checks of the fit.

    Each key of `summary` is also an attribute, and `result[name]` is one of the arrays. Read
    `status` first: the intervals hold only if it is "ok". All values are in bulk units, with the
    horizon at z = 1, except that a fit of linewidths has qA and its energies in eV.

    Attributes:
        summary: The contents of `summary.json`.
        settings: The options of the fit, as plain data.
        variables: Each array of `fit.nc`, as (dimension names, values).

    Example:
        >>> result = hf.fit(hf.read_spectrum(hf.example("generic-noisy")), "ads4", mass=0.1)
        >>> result.status, result.T_H, result.intervals["T_H"]
        >>> result["z"], result["f"], result["f_lo"], result["f_hi"]
    """

    variables: Variables

    file_name = "fit.nc"
    format_attribute = "holofermi_format"
    format_version = 3

    @classmethod
    def from_xarray(
        cls, summary: dict[str, Any], settings: dict[str, Any], dataset: xr.Dataset
    ) -> FitResult:
        variables = {
            str(name): (tuple(map(str, variable.dims)), variable.values)
            for name, variable in dataset.variables.items()
        }
        return build_result(summary, settings, variables)

    def __getitem__(self, name: str) -> np.ndarray:
        return np.asarray(self.variables[name][1])

    @property
    def arrays(self) -> Mapping[str, np.ndarray]:
        """Every array of `fit.nc`, by name."""
        return {name: self[name] for name in self.variables}

    def _build_background(self, arrays: Mapping[str, Any]) -> Bulk:
        series, boundary = arrays["series"].reshape(3, -1), self.geometry
        bulk = (
            LogarithmicBackground(series, arrays["scales"], boundary)
            if "scales" in arrays
            else ChebyshevBackground(series, arrays["stretch"], float(arrays["slope"]), boundary)
        )
        return ConformalClass(bulk, boundary) if "Omega" in self.gauge else bulk

    def _unstack_arrays(self, dimension: str) -> list[dict[str, np.ndarray]]:
        """Return the arrays whose prefix and first dimension is `dimension`, at each index."""
        names = [name for name in self.variables if name.startswith(f"{dimension}_")]
        return [
            {name.removeprefix(f"{dimension}_"): self[name][index] for name in names}
            for index in range(len(self.arrays.get(f"{dimension}_series", ())))
        ]

    @property
    def background(self) -> Bulk:
        """The best geometry, in bulk units. Its A is the result's qA, for use with `fermion`."""
        return self._build_background(self.arrays)

    @property
    def backgrounds(self) -> list[Bulk]:
        """Every black hole of the fit, in the order of the input."""
        return list(map(self._build_background, self._unstack_arrays("state"))) or [self.background]

    @property
    def fermion(self) -> Fermion:
        """The fermion of the first dataset. Its charge is 1, unless one was given."""
        return build_fermion(
            self["couplings"] if "couplings" in self.variables else (self.mass, 1, 0)
        )

    @with_double_precision
    @as_entry_point
    def predict(
        self, function: Callable[[Bulk, Fermion], Any], draws: int = PREDICTION_DRAW_COUNT
    ) -> Quantity:
        """Evaluate a function of the geometry, with its 95% interval from the posterior.

        Args:
            function: Maps (background, fermion), those of the first dataset in bulk units, to a
                number or an array, which may be complex.
            draws: The number of posterior draws, of the 200 that a result holds. Fewer are faster.

        Returns:
            The value with its interval. Its `state` is "gauge" if the value depends on T_H, and the
            data are linewidths, which do not determine T_H. The interval spans all `interiors`.

        Example:
            >>> result.predict(lambda bulk, fermion: hf.spectral(bulk, fermion, 3.0, 1.0))
        """
        if "series_draws" not in self.variables:
            raise InputError("This result was saved without draws to predict from. Fit it again.")

        def predict_from(arrays: Mapping[str, np.ndarray], kind: DrawKind) -> Quantity:
            names = [name for name in ("series", "slope", "scales", "couplings") if name in arrays]
            space = ParameterSpace({name: make_gaussian_prior(arrays[name], 1.0) for name in names})
            rows = [arrays[f"{name}_draws"].reshape(-1, arrays[name].size) for name in names]
            return Posterior(space, space.prior.mean, np.hstack(rows), kind).summarise_function(
                lambda values: function(
                    self._build_background({**arrays, **values}), build_fermion(values["couplings"])
                ),
                draws,
            )

        prediction = predict_from(self.arrays, self.bands)
        for rival in self._unstack_arrays("rival"):
            # Some quantities, as the conductivity, are not defined in every kind of interior.
            with contextlib.suppress(InputError):
                prediction = prediction.span(predict_from(rival, "laplace"))
        if "T_H" not in self.gauge:
            return prediction
        # The same linewidths come from a horizon of any temperature (Appendix E).
        rescaled_prediction = function(rescale_energy_unit(self.background, 2.0), self.fermion)
        invariant = np.allclose(rescaled_prediction, prediction.value, 1e-6, 0)
        return prediction if invariant else prediction.with_state("gauge")

    def __repr__(self) -> str:
        return make_printable(fit_text.format_summary(self.summary))

    def _repr_html_(self) -> str:
        from holofermi.report import fit_page, page

        return page.render_fragment(fit_page.build_overview(self.summary))

    def to_xarray(self) -> xr.Dataset:
        """Return all arrays as one Dataset, with the summary and the settings as JSON attributes.

        Example:
            >>> result.to_xarray()["f"].sel(z=0.5)
        """
        import xarray as xr

        return xr.Dataset(self.variables, attrs=self.encode_attributes())

    @as_entry_point
    def plot(self, ax: Axes | None = None, what: str = "fields", dataset: int = 0) -> Axes:
        """Draw the learned fields with their 95% bands, or a map of one dataset.

        Args:
            ax: The Matplotlib axes to draw on; by default those of a new figure.
            what: "fields" for f, h and qA together; one of "f", "h" and "qA"; or the dataset's
                "data", "model" or "residual".
            dataset: The index of that dataset in `datasets`.

        Returns:
            The axes.

        Example:
            >>> hf.save_figure(result.plot(what="qA").figure, "potential.pdf")
        """
        from holofermi.report.fit_figures import plot_fit_panel

        return plot_fit_panel(self.arrays, self.summary, what, ax, dataset)

    def page(self) -> Page:
        from holofermi.report.fit_page import build_page

        return build_page(self.arrays, self.summary)

    def write_netcdf(self, path: Path) -> None:
        # Importing xarray would add half a second to `holofermi fit`.
        write_variables(self.variables, self.encode_attributes(), path)

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the whole result as one NetCDF file, for `hf.load` or `xarray.open_dataset`.

        Args:
            path: The file to create.
            overwrite: Whether to replace an existing file, which is otherwise an `InputError`.

        Example:
            >>> result.save("fit.nc")
        """
        with stage_file(path, overwrite) as temporary:
            self.write_netcdf(temporary)

    def write_geometry(self, directory: Path) -> None:
        """Write `fit.nc` and `fields.csv` into a `directory` that has neither."""
        self.save(directory / self.file_name)
        table = np.column_stack([self[name] for name in FIELD_COLUMNS]) + 0.0  # turns -0.0 into 0.0
        header = ",".join(FIELD_COLUMNS)
        np.savetxt(directory / "fields.csv", table, "%.17g", ",", header=header, comments="")


def build_fermion(couplings: Any) -> Fermion:
    mass, charge, dipole = map(float, couplings)
    return Fermion(mass, charge, dipole=dipole or None)


def build_result(
    summary: dict[str, Any], settings: dict[str, Any], variables: Variables
) -> FitResult:
    """Return a `NamedResult` or an `ActionResult` if `variables` hold one, else a `FitResult`."""
    if "closed_form_parameters" in variables:
        from holofermi.fitting.named_result import NamedResult

        return NamedResult(summary, settings, variables)
    if "V_series" not in variables:
        return FitResult(summary, settings, variables)
    from holofermi.fitting.action_result import ActionResult

    return ActionResult(summary, settings, variables)
