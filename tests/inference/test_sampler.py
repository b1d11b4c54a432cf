"""The sampler against posteriors in closed form."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.stats import kstest, norm, truncnorm
from toy_datasets import LinearDataset, Rosenbrock, make_linear_dataset

from holofermi.inference.chain import Chain
from holofermi.inference.checks import get_worst_outcome
from holofermi.inference.dataset import Dataset
from holofermi.inference.descent import descend
from holofermi.inference.laplace import FEATURE_ODDS, draw_laplace_samples
from holofermi.inference.nuts import compute_convergence, sample_posterior
from holofermi.inference.prior import make_gaussian_prior, make_scalable_prior
from holofermi.inference.reflection import Constraints, rotate_with_reflections
from holofermi.inference.shear import Shear
from holofermi.inference.space import ParameterSpace
from holofermi.inference.target import Target

with_both_chains = pytest.mark.parametrize("implicit", [False, True], ids=["shear", "implicit"])


def draw_samples(*datasets, implicit=False):
    result = sample_posterior(descend(datasets), np.random.default_rng(0), implicit=implicit)
    assert get_worst_outcome(result.checks) == "ok"
    return result.draws


def build_target(dataset):
    solution = descend([dataset])
    laplace_draws = draw_laplace_samples(solution, np.random.default_rng(0))
    return Target.from_solution(solution, laplace_draws), laplace_draws


def test_truncated_gaussians_with_correlated_unbounded_parameters():
    # Each x has a normal likelihood, up to 20σ outside its bounds, and y = 2x ± 0.5.
    means = np.tile([-20.0, -3.0, 0.0, 1.0, 4.0, 8.0], 6)
    lower, upper = np.repeat([0.0, -np.inf, 0.0], 12), np.repeat([np.inf, 0.0, 0.7], 12)
    space = ParameterSpace(
        {
            "x": make_gaussian_prior(np.zeros(36), 1e4, lower, upper),
            "y": make_gaussian_prior(np.zeros(36), 1e4),
        }
    )
    first = LinearDataset(space, {"x": np.eye(36)}, means)
    second = LinearDataset(space, {"x": -4 * np.eye(36), "y": 2 * np.eye(36)}, np.zeros(36))
    x, y = np.split(draw_samples(first, second), 2, axis=1)
    assert np.all((lower < x) & (x < upper))
    quantiles = truncnorm(lower - means, upper - means, means).cdf(x)
    assert kstest(quantiles.ravel(), "uniform").statistic < 0.01
    assert max(kstest(column, "uniform").statistic for column in quantiles.T) < 0.09
    assert kstest((y - 2 * x).ravel(), norm(0, 0.5).cdf).statistic < 0.01


@pytest.mark.parametrize("rho", [-0.95, 0.9])
def test_correlated_pairs_in_the_positive_quadrant(rho):
    whitening = np.linalg.inv(np.linalg.cholesky([[1, rho], [rho, 1]]))
    prior = make_gaussian_prior(np.zeros(30), 1e3, lower=0.0)
    draws = draw_samples(make_linear_dataset(prior, block_diag(*[whitening] * 15), np.zeros(30)))
    mass = 1 / 4 + np.arcsin(rho) / (2 * np.pi)
    assert draws.min() > 0
    assert draws.mean() == pytest.approx((1 + rho) / (2 * np.sqrt(2 * np.pi) * mass), rel=0.02)
    second_moment = 1 + rho * np.sqrt(1 - rho**2) / (2 * np.pi * mass)
    assert np.mean(draws**2) == pytest.approx(second_moment, rel=0.04)


@pytest.mark.parametrize(
    ("lower", "upper", "amplitude"), [(0.0, np.inf, 0.0), (0.0, 4.0, 3.0), (-np.inf, np.inf, 1.0)]
)
@with_both_chains
def test_a_hierarchical_prior_matches_quadrature(lower, upper, amplitude, implicit):
    data = np.random.default_rng(3).normal(size=6) + amplitude * (np.arange(6) % 3 == 0)
    prior = make_scalable_prior(np.ones(6), lower=lower, upper=upper)
    draws = draw_samples(make_linear_dataset(prior, np.eye(6), data), implicit=implicit)

    hyper = np.linspace(-5, 3, 161)[:, None]
    width = np.exp(1.2 * hyper)
    mean, sigma = data * width**2 / (1 + width**2), width / np.hypot(1, width)
    ends = (lower - mean) / sigma, (upper - mean) / sigma
    prior_mass = norm.cdf(upper / width) - norm.cdf(lower / width)
    evidence = norm.pdf(data, 0, np.hypot(1, width)) * np.diff(norm.cdf(ends), axis=0)[0]
    weights = norm.pdf(hyper[:, 0]) * np.prod(evidence / prior_mass, axis=1)
    conditional = truncnorm(*ends, mean, sigma)
    expected = np.average(conditional.var() + conditional.mean() ** 2, 0, weights)
    assert np.all((lower < draws) & (draws < upper))
    assert np.mean(draws**2) == pytest.approx(expected.mean(), rel=0.15)
    expected_mean = np.average(conditional.mean(), 0, weights)
    assert np.all(abs(draws.mean(axis=0) - expected_mean) < 0.2 * draws.std(axis=0))


@with_both_chains
def test_a_feature_is_sampled_with_its_odds(implicit):
    prior = dataclasses.replace(make_gaussian_prior([0.0], 0.1), features=np.array([[5.0]]))
    draws = draw_samples(make_linear_dataset(prior, np.eye(1), [0.0]), implicit=implicit)
    variances = np.array([0.01, 25.01])
    weights = np.array([1, FEATURE_ODDS]) / np.sqrt(1 + variances)
    expected = np.average(variances / (1 + variances), weights=weights)
    assert draws.var() == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("x_upper", [np.inf, 1.1])
@with_both_chains
def test_a_curved_posterior_with_and_without_a_bound(x_upper, implicit):
    x, y = draw_samples(Rosenbrock((1 / 0.3, 2.5), x_upper), implicit=implicit).T
    expected = truncnorm(-np.inf, (x_upper - 1) / 0.4, 1, 0.4)
    assert x.max() < x_upper
    assert [x.std(), np.std(y - x**2)] == pytest.approx([expected.std(), 0.3], rel=0.1)
    # The linearisation, y = 2x - 1, has a mean of 0 here.
    assert np.mean(y - 2 * x + 1) == pytest.approx(
        expected.expect(lambda x: (x - 1) ** 2), abs=0.04
    )


@dataclasses.dataclass(frozen=True)
class Ripple(Dataset):
    """y = 3x² + sin 2x ± 1, whose sine no second-order shear removes."""

    space = ParameterSpace({"x": make_gaussian_prior(0, 1), "y": make_gaussian_prior(0, 1000)})

    def compute_residuals(self, values):
        return np.array([values["y"] - 3 * values["x"] ** 2 - np.sin(2 * values["x"])])

    def linearise(self, values):
        by_x = -6 * values["x"] - 2 * np.cos(2 * values["x"])
        return self.compute_residuals(values), {"x": np.array([by_x]), "y": np.ones(1)}


def test_curvature_beyond_the_shear_is_sampled_exactly():
    x, y = draw_samples(Ripple()).T
    assert [x.std(), np.std(y - 3 * x**2 - np.sin(2 * x))] == pytest.approx([1, 1], rel=0.1)


@dataclasses.dataclass(frozen=True)
class Funnel(Ripple):
    """y exp(x/4) = 100 ± 1. The range of y narrows as x grows, which shifts x by -1/4."""

    def compute_residuals(self, values):
        return np.array([values["y"] * np.exp(values["x"] / 4) - 100])

    def linearise(self, values):
        by_y = np.exp([values["x"] / 4])
        return self.compute_residuals(values), {"x": values["y"] * by_y / 4, "y": by_y}


def test_the_implicit_chain_accounts_for_the_change_of_volume():
    x, y = draw_samples(Funnel(), implicit=True).T
    assert x.mean() == pytest.approx(-0.25, abs=0.1)
    assert [x.std(), np.std(y * np.exp(x / 4))] == pytest.approx([1, 1], rel=0.1)


@with_both_chains
def test_a_sampler_that_cannot_move_stops_after_one_round(implicit):
    class Isolated(Ripple):
        def compute_residuals(self, values):
            return super().compute_residuals(values) * (1 if abs(values["x"]) < 1e-9 else np.nan)

    result = sample_posterior(descend([Isolated()]), np.random.default_rng(0), implicit=implicit)
    assert get_worst_outcome(result.checks) == "strained"
    assert result.diagnostics["divergences"] == result.diagnostics["draws"] < 200


def test_chains_start_as_far_apart_as_the_posterior_is_wide():
    prior = make_gaussian_prior(np.zeros(40), 1.0, lower=np.repeat([-1.0, -np.inf], 20))
    target, laplace_draws = build_target(make_linear_dataset(prior, np.eye(40), np.zeros(40)))
    streams = np.random.default_rng(0).spawn(4)
    chains = map(Chain, [target] * 4, laplace_draws[:4], streams, strict=True)
    starts = np.array([chain.position.theta for chain in chains])
    for columns in np.split(starts, 2, axis=1):
        assert columns.var(axis=0, ddof=1).mean() == pytest.approx(0.5, rel=0.45)


@dataclasses.dataclass(frozen=True)
class Quadratic(Dataset):
    """Four residuals of very different weights, in six parameters."""

    lower: float = -np.inf  # of the first parameter
    slopes = np.random.default_rng(1).normal(size=(4, 6)) * [[300], [60], [10], [3]]
    curvatures = np.random.default_rng(2).normal(size=(4, 6)) * [[10], [3], [1], [0.3]]

    @property
    def space(self):
        lower = np.append(self.lower, np.full(5, -np.inf))
        return ParameterSpace({"x": make_gaussian_prior(0, np.ones(6), lower)})

    def compute_residuals(self, values):
        return self.slopes @ values["x"] + self.curvatures @ values["x"] ** 2

    def linearise(self, values):
        jacobian = {"x": self.slopes + 2 * self.curvatures * values["x"]}
        return self.compute_residuals(values), jacobian


@pytest.mark.parametrize("lower", [-np.inf, -0.1])
def test_the_shear_preserves_volume_and_the_force_is_the_gradient(lower):
    target, rng = build_target(Quadratic(lower))[0], np.random.default_rng(0)
    reference = target.draw_reference(np.zeros(0), rng)
    u, steps = abs(rng.normal(size=6)), 1e-5 * np.eye(6)
    ahead, behind = ([reference.evaluate(u + sign * step) for step in steps] for sign in (1, -1))
    slopes = [(a.theta - b.theta) / 2e-5 for a, b in zip(ahead, behind, strict=True)]
    volume = np.linalg.det(target.solution.posterior.compute_theta_root())
    assert abs(np.linalg.det(slopes)) == pytest.approx(volume, rel=1e-5, abs=0)
    force = [(b.excess - a.excess) / 4e-5 for a, b in zip(ahead, behind, strict=True)]
    assert_allclose(reference.evaluate(u, with_force=True).force, force, atol=1e-6)


def test_the_shear_reduces_the_excess():
    target, rng = build_target(Quadratic())[0], np.random.default_rng(0)
    identity = Shear(target.shear.combinations, 0 * target.shear.curvature)
    points, medians = rng.normal(size=(500, 6)), []
    for variant in (target, dataclasses.replace(target, shear=identity)):
        reference = variant.draw_reference(np.zeros(0), rng)
        medians.append(np.median([abs(reference.evaluate(u).excess) for u in points]))
    assert medians[0] < 1 < 10 < medians[1]


def test_reflections_conserve_energy_and_are_reversible():
    rng = np.random.default_rng(0)
    normals, u, momentum = rng.normal(size=(12, 5)), rng.normal(size=5), rng.normal(size=5)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    constraints = Constraints(normals, 0.5 - normals @ u)
    end = rotate_with_reflections(u, momentum, 1.5, constraints)
    assert np.all(normals @ end[0] + constraints.distances > 0)
    assert np.sum(np.square(end)) == pytest.approx(u @ u + momentum @ momentum)
    assert_allclose(rotate_with_reflections(*end, -1.5, constraints), [u, momentum], atol=1e-9)


def test_the_effective_size_of_an_autoregressive_chain():
    chains = np.random.default_rng(0).normal(size=(4, 10_000, 1))
    for index in range(1, 10_000):
        chains[:, index] += 0.6 * chains[:, index - 1]
    convergence = compute_convergence(chains)
    assert convergence.ess == pytest.approx(40_000 * 0.4 / 1.6, rel=0.1)
    assert convergence.r_hat < 1.01
    assert compute_convergence(chains + np.arange(4)[:, None, None]).r_hat > 1.2


def test_r_hat_detects_chains_that_differ_in_scale_only():
    chains = np.random.default_rng(0).normal(size=(4, 500, 1))
    chains[0] *= 3
    assert compute_convergence(chains).r_hat > 1.1
