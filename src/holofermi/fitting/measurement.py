"""The likelihood of tabulated data: an observable, the measured values, and their noise.

    value = factor × observable + offset + trend + noise

A free factor is set to its best value at every step (variable projection). The noise may be
correlated between neighbours. Its size is `sigma`, or else is estimated from the residuals.
"""

import dataclasses
import functools
import math
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from holofermi.fitting.neighbours import Neighbours
from holofermi.fitting.observable import Observable
from holofermi.inference.dataset import Dataset, Jacobian, transform_jacobian
from holofermi.inference.descent import compute_rms
from holofermi.inference.prior import Prior, make_gaussian_prior, make_zero_prior
from holofermi.inference.space import ParameterSpace, Values
from holofermi.models.family import Family

# Below this relative noise level, the data and the solver are both at round-off.
MIN_NOISE = 5e-13
# Correlated residuals count as at least this many independent points: a few for each parameter.
_MIN_INDEPENDENT_POINTS = 100.0
# The solver's error stays this factor below the noise, whose estimate may fall within one step.
MESH_MARGIN = 300.0
# A mesh is rebuilt once a parameter has moved this far, or the optimiser would exploit its error.
_MAX_MESH_DISTANCE = 0.5
# An outlier deviates by this many times both the noise and the typical neighbouring residual.
# Gaussian noise gives one in two million points.
OUTLIER_THRESHOLD = 5.0
# The relative noise of values with six digits. A smaller deviation is never an outlier.
FINE_NOISE = 2e-6


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """Groups of consecutive points, each with its own unknown factor."""

    labels: np.ndarray  # sorted
    anchor: np.ndarray | float = 1.0  # each point's weight in the fit of its row's factor

    @functools.cached_property
    def runs(self) -> tuple[np.ndarray, np.ndarray]:
        """The start index and the length of each row."""
        return np.unique(self.labels, return_index=True, return_counts=True)[1:]

    def fit_factors(self, shape: np.ndarray, vectors: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return, at each point, the multiple of `shape` that best fits `vectors` in its row.

        The fit is by least squares, with the error bars 1/`weight`.
        """
        (starts, counts), weighted = self.runs, self.anchor * (shape * weight) * weight
        overlap = np.add.reduceat(weighted * vectors.T, starts, axis=-1)
        norm = np.add.reduceat(weighted * shape, starts)
        return np.repeat((overlap / np.where(norm == 0, 1.0, norm)).T, counts, axis=0)

    def with_anchors(self, distance: np.ndarray) -> Rows:
        """Return rows that are each normalised at the point of least `distance` (Eqs. 56-57)."""
        starts, counts = self.runs
        return Rows(
            self.labels, distance == np.repeat(np.minimum.reduceat(distance, starts), counts)
        )


@dataclasses.dataclass(frozen=True, eq=False)
class NoiseModel:
    """A dataset's error bars, outliers and correlations."""

    scale: np.ndarray  # each point's error bar, up to a common level
    inliers: np.ndarray  # False for an outlier
    neighbours: Neighbours
    correlation: tuple[float, ...] = ()  # of neighbours along each axis
    inliers_final: bool = False  # whether `adapt` must leave `inliers` unchanged


@dataclasses.dataclass(frozen=True, eq=False)
class Measurement(Dataset):
    """Measured values of an observable. Without `sigma`, the noise is initially relative."""

    observable: Observable
    value: np.ndarray
    sigma: np.ndarray | None = None
    _: dataclasses.KW_ONLY
    factor: float | Rows = 1.0
    offset: Prior = dataclasses.field(default_factory=make_zero_prior)
    # (points, shapes): slow changes of the offset, each with a standard normal amplitude.
    trend: np.ndarray | None = None
    correlated: bool = False  # whether the noise of neighbours may be correlated
    tag: str = ""  # the suffix that distinguishes this dataset's blocks
    metadata: dict[str, Any] = dataclasses.field(default_factory=dict)  # copied into the summary
    min_noise: float = MIN_NOISE  # relative to the values
    fitted_noise_model: NoiseModel | None = None
    mesh_tolerance: float = math.inf  # of the observable's mesh; infinite if there is none
    mesh_theta: np.ndarray | None = None  # the forward model's parameters when the mesh was built
    _signal_cache: dict[bytes, np.ndarray] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def space(self) -> ParameterSpace:
        space = self.observable.space | {self.offset_block: self.offset}
        if self.trend is None:
            return space
        return space | {self._trend_block: make_gaussian_prior(0.0, np.ones(self.trend.shape[1]))}

    @property
    def _trend_block(self) -> str:
        return f"data.trend{self.tag}"

    def _compute_background(self, values: Values) -> Any:
        trend = 0.0 if self.trend is None else self.trend @ values[self._trend_block]
        return values[self.offset_block] + trend

    @property
    def offset_block(self) -> str:
        return f"data.offset{self.tag}"

    @property
    def family(self) -> Family:
        return self.observable.forward.state.family

    @property
    def rows(self) -> Rows | None:
        return self.factor if isinstance(self.factor, Rows) else None

    @functools.cached_property
    def noise_model(self) -> NoiseModel:
        return self.fitted_noise_model or NoiseModel(
            abs(self.value) if self.sigma is None else self.sigma,
            np.ones(len(self.value), bool),
            Neighbours.from_points(*self.observable.points.values()),
        )

    @functools.cached_property
    def weight(self) -> np.ndarray:
        return self.noise_model.inliers / self.noise_model.scale

    @functools.cached_property
    def precision(self) -> float:
        """The relative error of the most precise points, at a noise level of 1."""
        return 1 / compute_rms(self.value * self.weight)

    def count_degrees_of_freedom(self, effective_parameter_count: float) -> float:
        """Return the degrees of freedom after `effective_parameter_count` and the free factors."""
        factors = len(self.rows.runs[0]) if self.rows else 0
        return max(
            np.count_nonzero(self.noise_model.inliers) - factors - effective_parameter_count, 1.0
        )

    def replace(self, **fields: Any) -> Self:
        """Return a copy with other `fields`. A new observable has no mesh or cached signal."""
        if "observable" in fields:
            fields = {"mesh_tolerance": math.inf, "_signal_cache": {}} | fields
        return dataclasses.replace(self, **fields)

    def with_noise_model(self, **fields: Any) -> Self:
        return self.replace(fitted_noise_model=dataclasses.replace(self.noise_model, **fields))

    def with_model(self, family: Family | None = None, **probe: Any) -> Self:
        """Return the same data and noise model, for another `family` or other `probe` fields."""
        forward = self.observable.forward.with_model(family, **probe)
        return self.replace(observable=dataclasses.replace(self.observable, forward=forward))

    def select_points(self, indices: np.ndarray) -> Self:
        """Return the points at `indices`, with the initial noise model."""
        return self.replace(
            observable=self.observable.select_points(indices),
            value=self.value[indices],
            sigma=None if self.sigma is None else self.sigma[indices],
            factor=Rows(self.rows.labels[indices]) if self.rows else self.factor,
            trend=None if self.trend is None else self.trend[indices],
            fitted_noise_model=None,
        )

    def with_mesh(self, values: Values, tolerance: float, check: bool = True) -> Self:
        """Return the dataset with a mesh of this relative `tolerance` near `values`."""
        meshed = self._with_observable(
            self.observable.with_mesh(values, tolerance, check), tolerance
        )
        return meshed.replace(mesh_theta=self._pack_forward(values))

    def is_mesh_stale(self, values: Values) -> bool:
        """Return whether there is no mesh, or it was built far from `values`."""
        if self.mesh_tolerance == math.inf:
            return True
        return abs(self._pack_forward(values) - self.mesh_theta).max() > _MAX_MESH_DISTANCE

    def _pack_forward(self, values: Values) -> np.ndarray:
        return self.observable.forward.space.pack(values)

    def _with_observable(self, observable: Observable, mesh_tolerance: float) -> Self:
        # Passing the noise model on saves recomputing the neighbours.
        return self.replace(
            observable=observable,
            mesh_tolerance=mesh_tolerance,
            fitted_noise_model=self.noise_model,
        )

    def predict_signal(self, values: Values) -> np.ndarray:
        """Return the observable. It is cached, since a descent evaluates each accepted θ twice."""
        key = b"".join(np.asarray(values[name]).tobytes() for name in self.observable.space)
        if (signal := self._signal_cache.get(key)) is None:
            with np.errstate(all="ignore"):
                signal = self.observable.predict(values)
            self._signal_cache.clear()
            self._signal_cache[key] = signal
        return signal

    def fit_factors(self, values: Values, signal: np.ndarray) -> Any:
        """Return the factor at each point: the fixed one, or the best for `signal`."""
        if not self.rows:
            return self.factor
        return self.rows.fit_factors(
            signal, self.value - self._compute_background(values), self.weight
        )

    @np.errstate(all="ignore")
    def predict_data(self, values: Values, signal: np.ndarray | None = None) -> np.ndarray:
        """Return factor × signal + offset + trend."""
        signal = self.predict_signal(values) if signal is None else signal
        return self.fit_factors(values, signal) * signal + self._compute_background(values)

    def compute_deviations(self, values: Values, signal: np.ndarray | None = None) -> np.ndarray:
        """Return (model - data)/error bar at all points, with the outliers and not whitened."""
        return (self.predict_data(values, signal) - self.value) / self.noise_model.scale

    def _whiten(self, deviations: np.ndarray) -> np.ndarray:
        """Zero the outliers in `deviations`, a vector or columns, and decorrelate the rest."""
        inliers, correlation = self.noise_model.inliers, self.noise_model.correlation
        whiten = self.noise_model.neighbours.whiten
        if inliers.all():
            return whiten(deviations, correlation)
        return (whiten((deviations.T * inliers).T, correlation).T * inliers).T

    def compute_residuals(self, values: Values) -> np.ndarray:
        return self._whiten(self.compute_deviations(values))

    @np.errstate(all="ignore")
    def linearise_deviations(
        self, values: Values, refit: bool = True
    ) -> tuple[np.ndarray, Jacobian]:
        """Return the deviations and their Jacobian. Without `refit`, free factors are held."""
        signal, blocks = self.observable.linearise(values)
        signal_column_count = sum(np.size(part) for part in blocks.values()) // len(signal)
        background = {self.offset_block: np.ones(len(signal))}
        background |= {} if self.trend is None else {self._trend_block: self.trend}

        def to_deviations(columns: np.ndarray) -> np.ndarray:
            # In place, since allocating memory would take longer than the arithmetic.
            columns[:, :signal_column_count] *= np.reshape(
                self.fit_factors(values, signal), (-1, 1)
            )
            if self.rows and refit:
                absorbed = self.rows.fit_factors(signal, columns, self.weight)
                absorbed *= signal[:, None]
                columns -= absorbed
            return np.divide(columns, self.noise_model.scale[:, None], out=columns)

        jacobian = transform_jacobian(blocks | background, to_deviations)
        return self.compute_deviations(values, signal), jacobian

    @np.errstate(all="ignore")
    def linearise(self, values: Values) -> tuple[np.ndarray, Jacobian]:
        deviations, jacobian = self.linearise_deviations(values)
        if self.noise_model.inliers.all() and not any(self.noise_model.correlation):
            return deviations, jacobian
        return self._whiten(deviations), transform_jacobian(jacobian, self._whiten)

    def adapt(self, values: Values, noise: float) -> Self:
        """Refine the mesh until its error is far below `noise`, and mask isolated outliers."""
        tolerance = float(np.clip(noise * self.precision / MESH_MARGIN, MIN_NOISE, 1e-5))
        adapted = self
        if tolerance < self.mesh_tolerance / 10 or tolerance == MIN_NOISE < self.mesh_tolerance:
            adapted = self.with_mesh(values, tolerance)
        elif self.is_mesh_stale(values):
            adapted = self.with_mesh(values, self.mesh_tolerance)
        if (observable := adapted.observable.update_fixed_terms(values)) is not adapted.observable:
            adapted = adapted._with_observable(observable, adapted.mesh_tolerance)
        if self.noise_model.inliers_final or len(self.value) < 10:
            return adapted
        inliers = adapted._find_inliers(values, noise)
        unchanged = np.array_equal(inliers, self.noise_model.inliers)
        return adapted if unchanged else adapted.with_noise_model(inliers=inliers)

    def _find_inliers(self, values: Values, noise: float) -> np.ndarray:
        """Return the mask of the points that are consistent with the noise or their neighbours."""
        sizes = abs(self.compute_deviations(values))
        robust_sigma = np.median(sizes) / NormalDist().inv_cdf(0.75)
        level = max(robust_sigma, self._noise_floor, noise if noise < np.inf else 0)
        # The sixth smallest of eight, so that two neighbouring outliers do not hide each other.
        local_level = np.partition(self.noise_model.neighbours.gather_nearest(sizes), 5, axis=0)[5]
        above_rounding = sizes * self.noise_model.scale > FINE_NOISE * abs(self.value)
        return ~(above_rounding & (sizes > OUTLIER_THRESHOLD * np.maximum(level, local_level)))

    @property
    def _noise_floor(self) -> float:
        return max(float(self.sigma is not None), self.min_noise / self.precision)

    def estimate_noise(self, residuals: np.ndarray, effective_parameter_count: float) -> float:
        """Return the scatter, inflated if residuals are correlated, as those of a misfit are."""
        freedom = self.count_degrees_of_freedom(effective_parameter_count)
        variance = residuals @ residuals / freedom
        max_area = max(np.count_nonzero(self.noise_model.inliers) / _MIN_INDEPENDENT_POINTS, 1)
        area = min(self.noise_model.neighbours.estimate_correlation_area(residuals), max_area)
        if self.sigma is not None and area == 1 and variance < 1 + 3 * np.sqrt(2 / freedom):
            variance = 1.0
        return max(float(np.sqrt(variance * area)), self._noise_floor)
