"""Bounded least squares against SciPy's, and a profiled dataset against the joint problem."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear, nnls
from toy_datasets import LinearDataset

from holofermi.inference.descent import descend
from holofermi.inference.laplace import draw_deviations, draw_laplace_samples
from holofermi.inference.prior import make_gaussian_prior
from holofermi.inference.profiled import ProfiledDataset
from holofermi.inference.space import ParameterSpace


def draw_problem(rng, space):
    matrices = {name: rng.normal(size=(30, prior.mean.size)) for name, prior in space.items()}
    return LinearDataset(ParameterSpace(space), matrices, 3 * rng.normal(size=30))


@pytest.mark.parametrize("seed", range(5))
def test_a_lower_bound_gives_non_negative_least_squares(seed):
    rng = np.random.default_rng(seed)
    problem = draw_problem(rng, {"x": make_gaussian_prior(np.zeros(8), 2.0, lower=0.0)})
    solution = descend([problem])
    stacked = np.vstack([problem.matrices["x"], np.eye(8) / 2])
    assert_allclose(solution.theta, nnls(stacked, np.pad(problem.target, (0, 8)))[0], atol=1e-9)
    assert (solution.theta + draw_deviations(solution.posterior, 50, rng)).min() > -1e-12


@pytest.mark.parametrize("seed", range(20))
def test_two_sided_bounds_match_scipy(seed):
    rng = np.random.default_rng(seed)
    lower, upper = rng.choice([-np.inf, -0.3, 0.1], 12), rng.choice([np.inf, 0.2, 0.5], 12)
    matrix = rng.normal(size=(30, 4)) @ rng.normal(size=(4, 12)) + 0.1 * rng.normal(size=(30, 12))
    space = ParameterSpace({"x": make_gaussian_prior(np.zeros(12), 2.0, lower, upper)})
    problem = LinearDataset(space, {"x": matrix}, 3 * rng.normal(size=30))
    solution = descend([problem])
    stacked, target = np.vstack([matrix, np.eye(12) / 2]), np.pad(problem.target, (0, 12))
    expected = lsq_linear(stacked, target, (lower, upper), method="bvls").x
    assert_allclose(solution.posterior.apply_step(solution.posterior.step), expected, atol=1e-9)
    draws = draw_laplace_samples(solution, rng, 50)
    assert np.all((lower <= draws) & (draws <= upper))


def test_profiling_keeps_the_mode_the_errors_and_the_evidence():
    rng, private = np.random.default_rng(0), make_gaussian_prior(np.ones(5), 0.7)
    shared = {"x": make_gaussian_prior(np.zeros(3), 2.0)}
    problems = [draw_problem(rng, shared | {f"private {i}": private}) for i in range(3)]
    privates = [ParameterSpace({f"private {i}": private}) for i in range(3)]
    joint = descend(problems)
    profiled = descend(
        [ProfiledDataset(p, s, s.means, {}) for p, s in zip(problems, privates, strict=True)]
    )
    assert_allclose(profiled.values["x"], joint.values["x"])
    assert_allclose(profiled.errors["x"], joint.errors["x"])
    assert_allclose(
        profiled.datasets[2].solve_private_values(profiled.values)["private 2"],
        joint.values["private 2"],
    )
    penalty = sum(dataset.penalty for dataset in profiled.datasets)
    assert profiled.log_evidence - penalty / 2 == pytest.approx(joint.log_evidence)
