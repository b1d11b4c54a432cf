"""The global search: many cheap descents, with few points, few terms and a robust loss.

False minima come from sharp peaks: a misplaced one gives almost no gradient toward its true
position. But 1/Im G = 4|S|² has no sharp features. The search therefore compares
ln(1/Im G + 1/cap), which flattens the peaks and leaves the rest of the spectrum unchanged.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from holofermi.fitting.measurement import MESH_MARGIN, Measurement
from holofermi.fitting.mode import MAX_INTERMEDIATE_STEPS
from holofermi.inference.dataset import Dataset, Jacobian, join_spaces
from holofermi.inference.descent import EVALUATION_ERRORS, ProgressCallback, compute_rms, descend
from holofermi.inference.space import ParameterSpace, Values
from holofermi.models.state import State


class _SearchSize(NamedTuple):
    start_count: int  # random starts that are screened
    descent_count: int  # descents from the best of them


class LocalMinimum(NamedTuple):
    misfit: float  # the root-mean-square of the robust relative residuals
    values: Values


# The search uses at most this many points of each dataset, and datasets of each black hole.
_MAX_POINTS = 160
_MAX_DATASETS = 3
_FULL_SEARCH_SIZE = _SearchSize(50, 5)
# A further black hole needs fewer starts, since it also starts from the earlier black holes.
_WARM_SEARCH_SIZE = _SearchSize(25, 2)
# The percentile of the data at which the peaks are capped.
_CAP_PERCENTILE = 40
# The loss of a relative residual above this grows only logarithmically, which suppresses outliers.
_ROBUST_SCALE = 0.3
# The search's truncated series fit a spectrum to about this relative error, its noise floor.
_MIN_NOISE = 0.02
# A point whose relative error exceeds this is down-weighted.
_MAX_FULL_WEIGHT_ERROR = 0.1


def subsample_dataset(
    dataset: Measurement, max_points: int, rng: np.random.Generator
) -> Measurement:
    """Select at most `max_points` stratified points. A row with a free factor retains several."""
    indices = np.arange(len(dataset.value))
    if len(indices) <= max_points:
        return dataset
    if dataset.rows:
        labels = np.unique(dataset.rows.labels)
        row_count = min(len(labels), int(np.sqrt(max_points) / 1.5))
        selected = labels[np.linspace(0, len(labels) - 1, row_count).round().astype(int)]
        indices = indices[np.isin(dataset.rows.labels, selected)]
    if len(indices) > max_points:
        strata = np.arange(max_points) + rng.uniform(size=max_points)
        indices = indices[(strata * len(indices) / max_points).astype(int)]
    return dataset.select_points(indices)


@dataclasses.dataclass(frozen=True, eq=False)
class _RobustDataset(Dataset):
    """Robust relative residuals of a few points. Peaked data are capped at exp(`log_cap`)."""

    data: Measurement
    log_cap: float | None
    offset_error: float = 0.0

    @classmethod
    def from_measurement(cls, data: Measurement, rng: np.random.Generator) -> Self:
        data = data.replace(observable=data.observable.drop_nuisances(), fitted_noise_model=None)
        if not data.observable.peaked:
            data = subsample_dataset(data, _MAX_POINTS, rng)
            error = 0.0 if data.sigma is None else data.sigma / _MAX_FULL_WEIGHT_ERROR
            return cls(data.with_noise_model(scale=np.hypot(data.value, error)), None)
        # No offset far exceeds the smallest value. The faintest points are those that measure T.
        offset_error = min(data.offset.base_widths[0], abs(data.value.min()))
        significant = data.value > (0 if data.sigma is None else 2 * data.sigma)
        usable = significant if significant.sum() >= 20 else data.value > 0
        data = subsample_dataset(data.select_points(np.flatnonzero(usable)), _MAX_POINTS, rng)
        return cls(data, float(np.log(np.percentile(data.value, _CAP_PERCENTILE))), offset_error)

    @property
    def space(self) -> ParameterSpace:
        return self.data.space

    @property
    def state(self) -> State:
        return self.data.observable.forward.state

    @functools.cached_property
    def _weight(self) -> np.ndarray:
        data = self.data
        error = np.hypot(0.0 if data.sigma is None else data.sigma, self.offset_error)
        return 1 / np.hypot(1, error / data.value / _MAX_FULL_WEIGHT_ERROR)

    def _compare_capped(self, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the difference of the capped logarithms, and its derivative by ln `signal`."""
        assert self.log_cap is not None
        log_data, log_model = np.log(self.data.value), np.log(signal)
        if self.data.rows:
            log_model = log_model + np.average(log_data - log_model, weights=self._weight**2)
        else:
            log_model = log_model + np.log(self.data.factor)  # type: ignore[arg-type]
        model, target = (-np.logaddexp(-log, -self.log_cap) for log in (log_model, log_data))
        return self._weight * (model - target), self._weight * np.exp(model - log_model)

    @np.errstate(all="ignore")
    def compute_residuals(self, values: Values) -> np.ndarray:
        if self.log_cap is None:
            residuals = self.data.compute_residuals(values)
        else:
            residuals = self._compare_capped(self.data.predict_signal(values))[0]
        return _ROBUST_SCALE * np.arcsinh(residuals / _ROBUST_SCALE)

    @np.errstate(all="ignore")
    def linearise(self, values: Values) -> tuple[np.ndarray, Jacobian]:
        if self.log_cap is None:
            residuals, jacobian = self.data.linearise(values)
        else:
            signal, blocks = self.data.observable.linearise(values)
            (residuals, slope), jacobian = self._compare_capped(signal), {}
            factor_weights = self._weight**2 / np.sum(self._weight**2) * bool(self.data.rows)
            for name, block in blocks.items():
                relative = block.reshape(len(signal), -1) / signal[:, None]
                jacobian[name] = slope[:, None] * (relative - factor_weights @ relative)
        robust_slope = 1 / np.hypot(1, residuals / _ROBUST_SCALE)[:, None]
        jacobian = {name: robust_slope * block for name, block in jacobian.items()}
        return _ROBUST_SCALE * np.arcsinh(residuals / _ROBUST_SCALE), jacobian

    def estimate_noise(self, residuals: np.ndarray, effective_parameter_count: float) -> float:
        return max(3 * compute_rms(residuals), _MIN_NOISE)

    def with_mesh(self, values: Values) -> Self:
        data = self.data.with_mesh(values, _MIN_NOISE / MESH_MARGIN, check=False)
        return dataclasses.replace(self, data=data)

    def adapt(self, values: Values, noise: float) -> Self:
        return self.with_mesh(values) if self.data.is_mesh_stale(values) else self


def _compute_misfit(residuals: Sequence[np.ndarray]) -> float:
    return float(np.nan_to_num(compute_rms(np.concatenate(residuals)), nan=np.inf))


def _build_search_space(datasets: Sequence[_RobustDataset]) -> ParameterSpace:
    space = join_spaces(datasets)
    for state in (dataset.state for dataset in datasets):
        space |= state.rename_blocks(state.family.build_search_space(state.window))
    return space.fix_blocks({"fermion.cutoff": 0.0})


def _descend_from_starts(
    datasets: Sequence[_RobustDataset], space: ParameterSpace, starts: Sequence[Values]
) -> list[LocalMinimum]:
    minima = []
    for start in starts:
        try:
            solution = descend(datasets, start, space=space, max_steps=MAX_INTERMEDIATE_STEPS)
        except EVALUATION_ERRORS:
            continue
        minima.append(LocalMinimum(_compute_misfit(solution.residuals), solution.values))
    return sorted(minima, key=lambda minimum: minimum.misfit)


def _search_black_hole(
    datasets: Sequence[_RobustDataset],
    fixed_values: Values,
    warm_starts: Sequence[Values],
    size: _SearchSize,
    rng: np.random.Generator,
) -> list[LocalMinimum]:
    """Minimise over the blocks that are not in `fixed_values`.

    One descent starts from the best of `warm_starts`, and the rest from the best random starts.
    """
    space, state = _build_search_space(datasets).fix_blocks(fixed_values), datasets[0].state
    fermion = datasets[0].data.observable.forward.fermion_space

    def screen_start(start: Values) -> float:
        try:
            return _compute_misfit(
                [dataset.with_mesh(start).compute_residuals(start) for dataset in datasets]
            )
        except EVALUATION_ERRORS:
            return np.inf

    def select_starts(candidates: Sequence[Values], count: int) -> list[Values]:
        starts = []
        for blocks in candidates:
            start = state.rename_blocks(blocks)
            if fermion:
                start |= fermion.unpack(rng.normal(fermion.prior.mean, fermion.prior.base_widths))
            starts.append(space.unpack(space.pack(start)))
        return sorted(starts, key=screen_start)[:count]

    random_starts = state.family.draw_starts(state.window, rng, size.start_count)
    starts = select_starts(warm_starts, 1)
    starts += select_starts(random_starts, size.descent_count - len(starts))
    return _descend_from_starts(datasets, space, starts)


def find_minima(
    datasets: Sequence[Measurement], rng: np.random.Generator, progress: ProgressCallback
) -> list[LocalMinimum]:
    """Return local minima, the best first.

    Black holes are added one at a time, with the shared parameters fixed by the first.
    """
    by_index: dict[int, list[_RobustDataset]] = {}
    for dataset in datasets:
        group = by_index.setdefault(dataset.observable.forward.state.index, [])
        if len(group) < _MAX_DATASETS:
            group.append(_RobustDataset.from_measurement(dataset, rng))
    groups = list(by_index.values())
    progress("searching")
    minima = _search_black_hole(groups[0], {}, [], _FULL_SEARCH_SIZE, rng)
    if not (groups[1:] and minima):
        return minima
    states = [group[0].state for group in groups]
    best_values, misfits = minima[0].values, {0: minima[0].misfit}

    def add_black_hole(index: int, size: _SearchSize) -> None:
        progress(f"searching, black hole {index + 1}")
        state = states[index]
        private_keys = {
            state.get_block_key(block)
            for block in state.select_blocks(state.space.means)
            if not state.family.is_shared(block)
        }
        others = [states[other].select_blocks(best_values) for other in misfits if other != index]
        fixed = {key: value for key, value in best_values.items() if key not in private_keys}
        minima = _search_black_hole(groups[index], fixed, others, size, rng)
        if minima and minima[0].misfit < misfits.get(index, np.inf):
            misfits[index] = minima[0].misfit
            best_values.update(minima[0].values)

    for index in range(1, len(groups)):
        add_black_hole(index, _WARM_SEARCH_SIZE)
    for index in range(len(groups)):
        # A misfit that exceeds the smallest by more than the search's own error is a false minimum.
        if misfits.get(index, np.inf) > min(misfits.values()) + _MIN_NOISE:
            add_black_hole(index, _FULL_SEARCH_SIZE)
    if len(misfits) < len(groups):
        return []
    starts, black_holes = [best_values], [state.select_blocks(best_values) for state in states]
    for restart in states[0].family.propose_restarts(black_holes):
        starts.append(dict(best_values))
        for state, blocks in zip(states, restart, strict=True):
            starts[-1].update(state.rename_blocks(blocks))
    all_datasets = [dataset for group in groups for dataset in group]
    return _descend_from_starts(all_datasets, _build_search_space(all_datasets), starts)
