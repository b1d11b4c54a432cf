"""Descent, evidence and posteriors on problems with a closed form."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from toy_datasets import LinearDataset, Rosenbrock, make_linear_dataset

from holofermi.errors import AccuracyError
from holofermi.inference import laplace
from holofermi.inference.checks import Check, get_worst_outcome
from holofermi.inference.dataset import join_spaces
from holofermi.inference.descent import compute_rms, descend
from holofermi.inference.linear import LinearProblem
from holofermi.inference.prior import Range, make_gaussian_prior, make_smooth_prior
from holofermi.inference.space import ParameterSpace


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 30), st.floats(0.01, 3))
def test_linear_datasets_have_their_exact_joint_posterior_and_evidence(seed, points, noise):
    rng = np.random.default_rng(seed)
    shared, private = make_smooth_prior(5, 1.0, 1.0), make_gaussian_prior([0.5, -2.0], [0.0, 3.0])
    first, second = (
        LinearDataset(
            ParameterSpace({"shared": shared, name: private}),
            {name: rng.normal(size=(points, 2)), "shared": rng.normal(size=(points, 5))},
            rng.normal(size=points),
        )
        for name in "ab"
    )
    space, hyper, levels = join_spaces([first, second]), rng.normal(size=2), np.array([noise, 0.5])
    start = space.pack(space.unpack(rng.normal(size=9)))
    posterior = (
        LinearProblem([first, second], space, start).with_noise(levels).compute_posterior(hyper)
    )

    zeros, prior = np.zeros((points, 2)), space.prior
    matrix = np.block(
        [
            [first.matrices["shared"], first.matrices["a"], zeros],
            [second.matrices["shared"], zeros, second.matrices["b"]],
        ]
    )
    target, prior_covariance = (
        np.r_[first.target, second.target],
        np.diag(prior.compute_widths(hyper) ** 2),
    )
    marginal = matrix @ prior_covariance @ matrix.T + np.diag(np.repeat(levels, points) ** 2)
    gain = prior_covariance @ matrix.T @ np.linalg.inv(marginal)
    mode = prior.mean + gain @ (target - matrix @ prior.mean)
    assert_allclose(posterior.apply_step(posterior.step), mode, atol=1e-8)
    assert_allclose(
        posterior.compute_theta_root() @ posterior.compute_theta_root().T,
        prior_covariance - gain @ matrix @ prior_covariance,
        atol=1e-8,
    )
    assert posterior.effective_parameter_count == pytest.approx(np.trace(gain @ matrix))
    exact = multivariate_normal(matrix @ prior.mean, marginal).logpdf(target)
    assert posterior.log_evidence == pytest.approx(exact)


def test_normal_equations_in_single_precision_agree_with_qr_factors():
    rng = np.random.default_rng(0)
    space = ParameterSpace({"x": make_smooth_prior(6, 10.0, 1.0)})
    matrix, target = (1e3 * rng.normal(size=(40, 6))).astype(np.float32), rng.normal(size=40)
    matrix[:, 1], matrix[:, 4] = matrix[:, 0], 0  # only the prior determines these directions
    single, double = (
        descend([LinearDataset(space, {"x": matrix.astype(dtype)}, target)])
        for dtype in (np.float32, float)
    )
    assert type(single.posterior) is not type(double.posterior)
    assert_allclose((single.theta - double.theta) / double.errors["x"], 0, atol=1e-3)
    assert_allclose(single.errors["x"], double.errors["x"], rtol=1e-3)
    assert single.log_evidence == pytest.approx(double.log_evidence, abs=1e-3)


def test_a_feature_is_mixed_in_by_its_exact_odds():
    rng = np.random.default_rng(2)
    shape, matrix = np.array([2.0, -3.0, 1.0]), rng.normal(size=(2, 3))
    prior = dataclasses.replace(make_gaussian_prior(np.zeros(3), 0.5), features=shape[None])
    target = 0.3 * matrix @ shape
    draws = laplace.draw_laplace_samples(
        descend([LinearDataset(ParameterSpace({"x": prior}), {"x": matrix}, target)]), rng, 100_000
    )
    weights, moments = [], []
    for odds, extra in ((1, 0), (laplace.FEATURE_ODDS, np.outer(shape, shape))):
        prior_covariance = 0.25 * np.eye(3) + extra
        marginal = matrix @ prior_covariance @ matrix.T + np.eye(2)
        gain = prior_covariance @ matrix.T @ np.linalg.inv(marginal)
        weights.append(odds * multivariate_normal(np.zeros(2), marginal).pdf(target))
        moments.append(
            prior_covariance
            - gain @ matrix @ prior_covariance
            + np.outer(gain @ target, gain @ target)
        )
    assert_allclose(draws.T @ draws / len(draws), np.average(moments, 0, weights), atol=0.02)


def test_the_evidence_finds_the_decay_of_a_series():
    rng = np.random.default_rng(0)
    prior, truth = make_smooth_prior(40, 0.3, 1.3), 0.7 ** np.arange(40) * rng.normal(size=40)
    dataset = LinearDataset(
        ParameterSpace({"x": prior}), {"x": 1e7 * np.eye(40)}, 1e7 * truth + rng.normal(size=40)
    )
    widths = prior.compute_widths(descend([dataset]).hyper["x"])
    assert widths[1] / widths[0] == pytest.approx(0.7, abs=0.02)


def test_each_dataset_estimates_its_noise_level():
    class UnknownNoise(LinearDataset):
        def estimate_noise(self, residuals, effective_parameter_count):
            return compute_rms(residuals)

    rng, space = np.random.default_rng(1), ParameterSpace({"x": make_gaussian_prior(0, 10)})
    datasets = [
        UnknownNoise(space, {"x": np.ones((500, 1))}, 2 + level * rng.normal(size=500))
        for level in (1e-4, 1.0)
    ]
    solution = descend(datasets)
    assert_allclose(solution.noise, [1e-4, 1], rtol=0.1)
    assert solution.errors["x"] == pytest.approx(1e-4 / 500**0.5, rel=0.1)


def test_descent_reaches_the_minimum_of_rosenbrock():
    solution = descend([Rosenbrock()], {"x": -1.2, "y": 1.0})
    assert solution.converged
    assert_allclose(solution.theta, 1, atol=1e-4)


def test_descent_returns_the_last_computable_step():
    class Restricted(Rosenbrock):
        def adapt(self, values, noise):
            if values["x"] > 0:
                raise AccuracyError
            return self

    solution = descend([Restricted()], {"x": -1.2, "y": 1.0})
    assert not solution.converged
    assert solution.values["x"] <= 0
    assert_allclose(solution.residuals[0], Rosenbrock().compute_residuals(solution.values))


@pytest.mark.parametrize("ends", [(-1.0, 3.0), (0.01, 30.0)])
def test_a_range_its_slope_and_its_inverse(ends):
    value_range = Range(*ends)
    assert [value_range(-9.0), value_range(9.0)] == pytest.approx(ends)
    assert value_range.invert(value_range(0.7)) == pytest.approx(0.7)
    assert value_range.compute_slope(0.7) == pytest.approx(
        (value_range(0.7001) - value_range(0.6999)) / 2e-4
    )


def test_nan_fails_a_check():
    assert (
        get_worst_outcome(
            [Check.from_upper_limit("x", np.nan, 1.0, "no"), Check.from_upper_limit("y", 1, 1, "")]
        )
        == "strained"
    )


@pytest.mark.parametrize("signal_to_noise", [1e3, 1e10])
def test_an_ill_conditioned_posterior_matches_its_singular_values(signal_to_noise):
    # The first case is factored from the normal matrix, whose round-off would spoil the second.
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(count, 40)))[0] for count in (500, 40))
    singular_values = signal_to_noise * np.logspace(0, -14, 40)
    data = rng.normal(size=500)
    prior = make_gaussian_prior(np.zeros(40), 1.0)
    solution = descend([make_linear_dataset(prior, left * singular_values @ right.T, data)])
    variances = 1 / (1 + singular_values**2)
    expected = right @ (variances * singular_values * (data @ left))
    assert_allclose(solution.theta, expected, atol=1e-4)
    assert_allclose(solution.errors["x"], np.sqrt(right**2 @ variances), rtol=1e-5)
