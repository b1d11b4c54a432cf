"""The linearised problem: its posterior and its evidence, for any prior widths and noise levels.

On exact data the Jacobian's singular values span twelve decades, so every solve uses QR factors,
which come from JᵀJ only if the data are noisy. Each dataset is first reduced to one row for each
parameter that it depends on, so that the cost grows only linearly with the number of datasets.

A Jacobian in single precision spans at most seven decades. Its normal equations in double precision
lose nothing, and are several times faster, so they are used if every dataset's Jacobian is such.
"""

import copy
import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from holofermi.inference.dataset import Dataset
from holofermi.inference.space import ParameterSpace

# The fastest block size for about a hundred parameters.
_LAPACK_BLOCK_SIZE = 8
# The round-off of a normal matrix may be this fraction of the prior's precision.
_MAX_RIDGE = 0.1


class _QR:
    """A matrix with any number of rows, as Q times a square `triangle`."""

    def __init__(self, matrix: np.ndarray) -> None:
        rows, count = matrix.shape
        padded = np.zeros((max(rows, count), count), order="F")
        padded[:rows] = matrix
        block_size = min(2 * _LAPACK_BLOCK_SIZE, count)
        self._factors = lapack.dgeqrt(block_size, padded, overwrite_a=True)[:2]
        self.triangle = np.triu(self._factors[0][:count])

    def reduce(self, vector: np.ndarray) -> tuple[np.ndarray, float]:
        """Return Qᵀ `vector`, and the squared norm of its part orthogonal to the columns of Q."""
        padded = np.zeros((len(self._factors[0]), 1))
        padded[: len(vector), 0] = vector
        rotated = lapack.dgemqrt(*self._factors, padded, trans="T")[0][:, 0]
        count = len(self.triangle)
        return rotated[:count], float(rotated[count:] @ rotated[count:])


class _CholeskyQR:
    """As `_QR`, from the normal matrix. It is several times faster if there are many rows."""

    def __init__(self, matrix: np.ndarray, normal_matrix: np.ndarray, ridge: np.ndarray) -> None:
        self._matrix, self.triangle = matrix, _factor_cholesky(normal_matrix + np.diag(ridge))

    def reduce(self, vector: np.ndarray) -> tuple[np.ndarray, float]:
        reduced = lapack.dtrtrs(self.triangle, vector @ self._matrix, trans=1)[0]
        return reduced, float(vector @ vector - reduced @ reduced)


class LinearisedDataset:
    """One dataset's residuals r + J δθ. J has a column for each free parameter of the dataset."""

    def __init__(self, dataset: Dataset, space: ParameterSpace, theta: np.ndarray) -> None:
        self.residuals, blocks = dataset.linearise_free(space.unpack(theta), space)
        free, count = space.prior.free, len(self.residuals)
        index, columns, slopes = np.cumsum(free) - 1, [], []
        for name, block in blocks.items():
            if (block_free := free[block_slice := space.slices[name]]).any():
                columns.append(index[block_slice][block_free])
                matrix = block.reshape(count, -1)
                slopes.append(matrix if block_free.all() else matrix[:, block_free])
        self.columns = np.concatenate(columns or [[0]])  # indices among the free parameters
        self._prior_widths = space.prior.base_widths[free][self.columns] if columns else np.zeros(1)
        self.is_single_precision = {matrix.dtype for matrix in slopes} == {np.dtype(np.float32)}
        self.jacobian = np.concatenate(slopes or [np.zeros((count, 1))], axis=1, dtype=float)
        if not np.isfinite(self.residuals @ self.residuals + self.jacobian.sum()):
            raise FloatingPointError("The residuals or their Jacobian are not finite.")

    @functools.cached_property
    def _householder_factors(self) -> _QR:
        return _QR(self.jacobian)

    @functools.cached_property
    def _ridge(self) -> np.ndarray:
        """The round-off of the normal matrix, which on its diagonal makes it positive definite."""
        precision = np.finfo(float)
        return len(self.columns) * precision.eps * self.normal_matrix.diagonal() + precision.eps**4

    @functools.cached_property
    def _cholesky_factors(self) -> _CholeskyQR:
        return _CholeskyQR(self.jacobian, self.normal_matrix, self._ridge)

    def select_factors(self, noise: float) -> _QR | _CholeskyQR:
        """Return the fastest factors whose round-off, at this `noise`, is far below the prior."""
        if len(self.columns) < 4 * _LAPACK_BLOCK_SIZE:
            return self._householder_factors
        is_accurate = (self._ridge * self._prior_widths**2).max() < _MAX_RIDGE * noise**2
        return self._cholesky_factors if is_accurate else self._householder_factors

    @functools.cached_property
    def normal_matrix(self) -> np.ndarray:
        """JᵀJ."""
        return self.jacobian.T @ self.jacobian

    def apply_jacobian(self, shift: np.ndarray) -> np.ndarray:
        """Return J δθ, for a `shift` of all free parameters."""
        return self.jacobian @ shift[self.columns]


class LinearProblem:
    """All datasets, linearised at `theta`."""

    def __init__(
        self, datasets: Sequence[Dataset], space: ParameterSpace, theta: np.ndarray
    ) -> None:
        self.space, self.theta, self.free = space, theta, space.prior.free
        self.parts = [LinearisedDataset(dataset, space, theta) for dataset in datasets]

    @property
    def residuals(self) -> list[np.ndarray]:
        return [part.residuals for part in self.parts]

    def with_noise(self, noise: np.ndarray) -> WeightedProblem:
        """Return the problem with each dataset's error bars multiplied by its entry of `noise`."""
        is_single_precision = all(part.is_single_precision for part in self.parts)
        return (_NormalProblem if is_single_precision else WeightedProblem)(self, noise)

    def drop_bounds(self) -> Self:
        """Return the same linearisation under a prior without bounds."""
        unbounded = copy.copy(self)
        unbounded.space = ParameterSpace(
            {
                name: dataclasses.replace(prior, lower=-np.inf, upper=np.inf)
                for name, prior in self.space.items()
            }
        )
        return unbounded


class WeightedProblem:
    """χ² = |`reduced_residuals` + `triangle` δθ|² + `irreducible_chi2`, over the free parameters.

    With the weighted Jacobian as Q R, `triangle` is R and `reduced_residuals` is Qᵀr.
    """

    def __init__(self, linear: LinearProblem, noise: np.ndarray) -> None:
        self.linear, self.noise = linear, noise
        pairs = zip(linear.parts, noise, strict=True)
        self._part_factors = [part.select_factors(level) for part, level in pairs]
        stacked = np.zeros((sum(len(part.columns) for part in linear.parts), linear.free.sum()))
        row = 0
        for part, factors, level in zip(linear.parts, self._part_factors, noise, strict=True):
            stacked[row : (row := row + len(part.columns)), part.columns] = factors.triangle / level
        self._factors = _QR(stacked)
        self.triangle = self._factors.triangle
        self.reduced_residuals, self.irreducible_chi2 = self._reduce_with_remainder(
            linear.residuals
        )

    def _reduce_with_remainder(self, vectors: Sequence[np.ndarray]) -> tuple[np.ndarray, float]:
        parts = [
            factors.reduce(vector / level)
            for factors, vector, level in zip(self._part_factors, vectors, self.noise, strict=True)
        ]
        reduced, remainder = self._factors.reduce(np.concatenate([part[0] for part in parts]))
        return reduced, remainder + sum(part[1] for part in parts)

    @functools.cached_property
    def feature_effects(self) -> np.ndarray:
        """(free parameters, features): the change of the reduced residuals by each feature."""
        return self.triangle @ self.linear.space.prior.features[:, self.linear.free].T

    def reduce(self, vectors: Sequence[np.ndarray]) -> np.ndarray:
        """Return Qᵀ times the weighted `vectors`, which hold residuals for each dataset."""
        return self._reduce_with_remainder(vectors)[0]

    def compute_chi2(self, residuals: Sequence[np.ndarray]) -> float:
        pairs = zip(residuals, self.noise, strict=True)
        return sum(float(vector @ vector) / level**2 for vector, level in pairs)

    def compute_posterior(self, hyper: np.ndarray | None) -> GaussianPosterior:
        """Return the posterior under the prior with the hyperparameters `hyper`."""
        linear = self.linear
        return GaussianPosterior(self, linear.space.prior.compute_widths(hyper)[linear.free])


class AmplitudePosterior(NamedTuple):
    """The posterior of one added parameter, the amplitude of a shape, for each of many shapes."""

    log_odds: np.ndarray  # the ln Bayes factor of a standard normal amplitude against none
    mean: np.ndarray
    sigma: np.ndarray
    # Qᵀ times each shape's effect, (free parameters, shapes). `GaussianPosterior.solve_rotated`
    # maps it to the compensating step of the other parameters.
    response: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class GaussianPosterior:
    """The posterior of a linear problem. Steps are in units of the prior's `widths`.

    With `damping` > 0, `step` is a Levenberg-Marquardt step instead of the step to the mode.
    """

    weighted: WeightedProblem
    widths: np.ndarray  # of the free parameters
    damping: float = 0.0

    @property
    def linear(self) -> LinearProblem:
        return self.weighted.linear

    @functools.cached_property
    def _factors(self) -> tuple[np.ndarray, ...]:
        count = len(self.widths)
        ridge = np.eye(count) * np.sqrt(1 + self.damping)
        scaled = self.weighted.triangle * self.widths
        return lapack.dtpqrt(count, min(_LAPACK_BLOCK_SIZE, count), scaled, ridge)[:3]

    @property
    def precision_root(self) -> np.ndarray:
        """The upper triangle R for which Rᵀ R is the inverse covariance of a step."""
        return self._factors[0]

    @functools.cached_property
    def offset(self) -> np.ndarray:
        """(θ - the prior's mean)/widths, at the θ of the linearisation."""
        linear = self.linear
        return (linear.theta - linear.space.prior.mean)[linear.free] / self.widths

    def _rotate(self, reduced: np.ndarray, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return Qᵀ times columns of (data, prior) residuals, and their orthogonal remainder."""
        sides = reduced, offset / np.sqrt(1 + self.damping)
        return lapack.dtpmqrt(len(offset), *self._factors[1:], *sides, trans="T")[:2]

    def solve_rotated(self, rotated: np.ndarray) -> np.ndarray:
        """Return the least-squares steps -R⁻¹(Qᵀr), from the first output of `_rotate`."""
        return -lapack.dtrtrs(self._factors[0], rotated)[0]

    def solve(self, reduced: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Return the least-squares step for `reduced` residuals and an `offset` from the mean."""
        return self.solve_rotated(self._rotate(reduced[:, None], offset[:, None])[0])[:, 0]

    @functools.cached_property
    def unbounded_step(self) -> np.ndarray:
        return self.solve(self.weighted.reduced_residuals, self.offset)

    @functools.cached_property
    def step(self) -> np.ndarray:
        """The step of least cost within the bounds."""
        return self.project_step(self.unbounded_step)

    @functools.cached_property
    def _min_step(self) -> np.ndarray:
        """The step that takes each parameter to its lower bound."""
        linear = self.linear
        return (linear.space.prior.lower - linear.theta)[linear.free] / self.widths

    @functools.cached_property
    def _max_step(self) -> np.ndarray:
        """The step that takes each parameter to its upper bound."""
        linear = self.linear
        return (linear.space.prior.upper - linear.theta)[linear.free] / self.widths

    @functools.cached_property
    def _constraint_factors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mask of the bounded parameters, and the QR factors of R⁻ᵀ times their unit steps."""
        bounded = self.linear.space.prior.has_bounds[self.linear.free]
        unit_steps = np.equal.outer(np.flatnonzero(bounded), np.arange(len(bounded))).T
        return bounded, *np.linalg.qr(lapack.dtrtrs(self.precision_root, unit_steps, trans=1)[0])

    def project_step(self, step: np.ndarray) -> np.ndarray:
        """Return the step within the bounds that is nearest to `step` in the metric of the cost.

        `step` may have a leading axis.

        With one bound for each parameter, the Lagrange multipliers solve a non-negative
        least-squares problem (Lawson and Hanson). If the solution violates a parameter's other
        bound, the first was inactive, and the other replaces it. Each such exchange increases the
        distance from `step`, so that no choice of bounds repeats.
        """
        steps = np.atleast_2d(step)
        pending = np.any((steps < self._min_step) | (steps > self._max_step), axis=1)
        if not pending.any():
            return step
        from scipy.optimize import nnls

        bounded, orthogonal, triangle = self._constraint_factors
        lower, upper = (self._min_step - steps)[:, bounded], (self._max_step - steps)[:, bounded]
        use_upper, correction = (upper < 0) | np.isinf(lower), np.zeros_like(lower)
        for _ in range(len(triangle) + 1):
            limits = np.where(use_upper, upper, lower)[pending]
            violations = lapack.dtrtrs(triangle, limits.T, trans=1)[0].T
            for row, violation in zip(np.flatnonzero(pending), violations, strict=True):
                normals = triangle * np.where(use_upper[row], -1.0, 1.0)
                correction[row] = normals @ nnls(normals, violation, maxiter=30 * len(triangle))[0]
            change = correction @ triangle
            exchange = np.where(use_upper, change < lower, change > upper)
            if not (pending := exchange.any(axis=1)).any():
                break
            use_upper ^= exchange
        shifts = lapack.dtrtrs(self.precision_root, orthogonal @ correction.T)[0].T
        return np.clip(steps + shifts, self._min_step, self._max_step).reshape(step.shape)

    def apply_step(self, step: np.ndarray) -> np.ndarray:
        """Return θ after `step`."""
        theta = self.linear.theta.copy()
        theta[self.linear.free] += self.widths * step
        # A step that ends on a bound may pass it by round-off.
        return self.linear.space.prior.clip(theta)

    def compute_cost(
        self, residuals: Sequence[np.ndarray], step: np.ndarray | float = 0.0
    ) -> float:
        """Return χ² plus the prior's penalty, from the `residuals` after `step`; inf for NaN."""
        with np.errstate(all="ignore"):
            total = self.weighted.compute_chi2(residuals) + np.sum((self.offset + step) ** 2)
        return float(total) if np.isfinite(total) else np.inf

    @property
    def predicted_residuals(self) -> list[np.ndarray]:
        """The linearised residuals of each dataset after `step`."""
        shift = self.widths * self.step
        return [part.residuals + part.apply_jacobian(shift) for part in self.linear.parts]

    @functools.cached_property
    def min_cost(self) -> float:
        """The linearised cost after `step`."""
        weighted, mode = self.weighted, self.offset + self.step
        reduced = weighted.reduced_residuals + weighted.triangle @ (self.widths * self.step)
        return float(reduced @ reduced + weighted.irreducible_chi2 + mode @ mode)

    @functools.cached_property
    def covariance_root(self) -> np.ndarray:
        """The upper triangle L, of positive diagonal, for which L Lᵀ is a step's covariance."""
        inverse = lapack.dtrtri(self.precision_root)[0]
        inverse *= np.sign(np.diag(inverse))
        return inverse

    def compute_theta_root(self) -> np.ndarray:
        """Return the matrix, (θ, free parameters), that maps a standard normal to θ - mode."""
        matrix = np.zeros((len(self.linear.theta), len(self.widths)))
        matrix[self.linear.free] = self.widths[:, None] * self.covariance_root
        return matrix

    @property
    def effective_parameter_count(self) -> float:
        """The trace of the resolution matrix."""
        return float(len(self.widths) - np.linalg.norm(self.covariance_root) ** 2)

    @property
    def log_evidence(self) -> float:
        """ln p(data | hyperparameters), by Laplace's method."""
        volume = np.log(abs(np.diag(self.precision_root))).sum()
        counts = [len(residuals) for residuals in self.linear.residuals]
        normalisation = counts @ np.log(np.sqrt(2 * np.pi) * self.weighted.noise)
        return float(-self.min_cost / 2 - volume - normalisation)

    def compute_hyper_derivatives(self, hyper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient of ln p(hyperparameters | data), and an estimate of -its Hessian."""
        prior = self.linear.space.prior
        adaptive = prior.adaptive[prior.free]
        design, root = prior.design[prior.free & prior.adaptive], self.covariance_root[adaptive]
        resolution = np.eye(len(root)) - root @ root.T
        mode = (self.offset + self.step)[adaptive]
        gradient = design.T @ (mode**2 - np.diag(resolution)) - hyper
        # The mean of the expected and the observed information, which is positive semidefinite.
        curvature = np.outer(mode, mode)
        curvature += resolution
        curvature *= resolution
        return gradient, design.T @ curvature @ design + np.eye(len(hyper))

    def infer_amplitudes(self, effects: np.ndarray) -> AmplitudePosterior:
        """Infer each shape's amplitude, from its column of `effects` on the reduced residuals.

        With the other parameters refitted, an amplitude a adds 2 a overlap + a² precision to the
        cost.
        """
        data = np.column_stack([self.weighted.reduced_residuals, effects])
        prior = np.zeros_like(data)
        prior[:, 0] = self.offset
        rotated, orthogonal = self._rotate(data, prior)
        overlap = orthogonal[:, 0] @ orthogonal[:, 1:]
        precision = 1 + np.sum(orthogonal[:, 1:] ** 2, axis=0)
        log_odds = (overlap**2 / precision - np.log(precision)) / 2
        return AmplitudePosterior(log_odds, -overlap / precision, precision**-0.5, rotated[:, 1:])


class _NormalProblem(WeightedProblem):
    """A `WeightedProblem` whose `triangle` is the Cholesky factor of the normal matrix."""

    def __init__(self, linear: LinearProblem, noise: np.ndarray) -> None:
        self.linear, self.noise = linear, noise
        count = int(linear.free.sum())
        self.normal_matrix = np.zeros((count, count))
        for part, level in zip(linear.parts, noise, strict=True):
            self.normal_matrix[np.ix_(part.columns, part.columns)] += part.normal_matrix / level**2
        # A ridge of the size of the Jacobian's round-off makes the matrix positive definite.
        self.normal_matrix.flat[:: count + 1] *= 1 + count * float(np.finfo(np.float32).eps) ** 2
        self.normal_matrix.flat[:: count + 1] += np.finfo(float).tiny ** 0.5
        self.triangle = _factor_cholesky(self.normal_matrix.copy())
        self.reduced_residuals = reduced = self.reduce(linear.residuals)
        self.irreducible_chi2 = self.compute_chi2(linear.residuals) - reduced @ reduced

    def reduce(self, vectors: Sequence[np.ndarray]) -> np.ndarray:
        gradient = np.zeros(len(self.triangle))
        for part, vector, level in zip(self.linear.parts, vectors, self.noise, strict=True):
            gradient[part.columns] += vector @ part.jacobian / level**2
        return lapack.dtrtrs(self.triangle, gradient, trans=1)[0]

    def compute_posterior(self, hyper: np.ndarray | None) -> GaussianPosterior:
        return _NormalPosterior(self, super().compute_posterior(hyper).widths)


class _NormalPosterior(GaussianPosterior):
    """The posterior of a `_NormalProblem`."""

    weighted: _NormalProblem

    @functools.cached_property
    def precision_root(self) -> np.ndarray:  # type: ignore[override]
        precision = self.weighted.normal_matrix * self.widths
        precision *= self.widths[:, None]
        precision.flat[:: len(precision) + 1] += 1 + self.damping
        return _factor_cholesky(precision)

    def solve(self, reduced: np.ndarray, offset: np.ndarray) -> np.ndarray:
        gradient = self.widths * (reduced @ self.weighted.triangle) + offset
        return -lapack.dpotrs(self.precision_root, gradient)[0]


def _factor_cholesky(matrix: np.ndarray) -> np.ndarray:
    """Overwrite the symmetric `matrix` with the upper triangle R for which it is Rᵀ R."""
    triangle, failure = lapack.dpotrf(matrix.T, overwrite_a=True)
    if failure:
        raise FloatingPointError("The normal matrix is not positive definite.")
    return triangle
