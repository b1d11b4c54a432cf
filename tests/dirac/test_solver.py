import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import holofermi as hf

OMEGA, K = np.array([[-0.8], [0.0], [0.5]]), np.array([0.0, 1.3])
POINT = np.array([1.0, 0.25, 1.2])


def build_physics(point):
    return hf.EinsteinMaxwell(point[0]), hf.Fermion(point[1], point[2])


@pytest.fixture
def solver(double):
    return hf.Solver(*build_physics(POINT), OMEGA, K)


def test_gradients_match_finite_differences(solver):
    def compute_loss(green):
        return (green.real + green.imag**2).sum()

    def compute_adaptive_loss(point):
        return compute_loss(hf.green(*build_physics(point), OMEGA, K, tolerance=1e-11))

    gradient = jax.jit(jax.grad(lambda point: compute_loss(solver.green(*build_physics(point)))))(
        POINT
    )
    differences = [
        (compute_adaptive_loss(POINT + h) - compute_adaptive_loss(POINT - h)) / 2e-5
        for h in 1e-5 * np.eye(3)
    ]
    assert_allclose(gradient, differences, rtol=1e-6)


def test_vmap_gives_nan_only_for_invalid_parameters(solver):
    points = np.array([POINT, [0.9, 0.2, 1.0], [1.0, -0.6, 1.0]])
    values = jax.jit(jax.vmap(lambda point: solver(*build_physics(point))))(points)
    for point, value in zip(points[:2], values, strict=False):
        assert_allclose(value, hf.spectral(*build_physics(point), OMEGA, K), rtol=1e-7)
    assert jnp.isnan(values[2]).all()


def test_error_estimate_at_new_parameters(solver):
    distant_physics = hf.EinsteinMaxwell(1.72), hf.Fermion(0.25, 3.0)
    actual = float(
        abs(solver(*distant_physics) / hf.spectral(*distant_physics, OMEGA, K) - 1).max()
    )
    assert solver.error(*build_physics(POINT)) < 1e-8
    assert actual > 1e-6
    assert solver.error(*distant_physics) == pytest.approx(actual, rel=0.3)


def test_frozen_green_at_large_mass(double):
    heavy = hf.EinsteinMaxwell(1.0), hf.Fermion(0.8)
    frozen = hf.Solver(*heavy, OMEGA, K).green(*heavy)
    assert_allclose(frozen, hf.green(*heavy, OMEGA, K), rtol=2e-8)


def test_single_precision_raises():
    with jax.enable_x64(False), pytest.raises(hf.InputError, match="64-bit"):
        hf.Solver(*build_physics(POINT), OMEGA, K)
