import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import holofermi as hf
from holofermi.dirac import batch, interpolated, solver
from holofermi.radial.interpolation import Variable, interpolate_points

AXIS = np.linspace(-1, 1, 150)
CASES = {
    "sharp": (hf.EinsteinMaxwell(T_over_mu=0.02), hf.Fermion(0.0, 2.0), 1.0, 3.0),
    "extremal": (hf.EinsteinMaxwell(T=0), hf.Fermion(0.1, 1.0), 1.0, 1.5),
    "negative mass": (hf.GubserRocha(3.0), hf.Fermion(-0.49), 2.0, 3.0),
    "throat": (hf.AdS2BlackHole(0.1, 1.0, 0.5), hf.Fermion(), 5.0, 0.3),
}


@pytest.fixture
def solved_counts(monkeypatch):
    counts, solve = [], batch.solve_jobs

    def count_and_solve(jobs, *args, **kwargs):
        counts.extend(len(job.points.k) for job in jobs)
        return solve(jobs, *args, **kwargs)

    monkeypatch.setattr(batch, "solve_jobs", count_and_solve)
    return counts


@pytest.mark.parametrize("name", CASES)
def test_grid_matches_direct_solution_with_few_solves(name, solved_counts):
    bulk, fermion, max_omega, max_k = CASES[name]
    omega, k = np.meshgrid(max_omega * AXIS, max_k * AXIS)
    G = hf.green(bulk, fermion, omega, k).ravel()
    assert sum(solved_counts) < G.size / 2
    ranks = np.r_[:40, 40 : G.size : 150, -40:0]  # too few to be interpolated, and the extremes
    selection = np.argsort(G.imag)[ranks]
    exact = hf.green(bulk, fermion, omega.flat[selection], k.flat[selection], tolerance=1e-9)
    assert_allclose(G[selection], exact, rtol=1e-8)
    assert_allclose(G[selection].imag, exact.imag, rtol=1e-8)


@pytest.mark.parametrize("layout", ["scattered", "shuffled", "masked", "line"])
def test_points_in_any_layout(layout, solved_counts):
    rng, physics = np.random.default_rng(0), (hf.EinsteinMaxwell(1.0), hf.Fermion(0.25))
    grid = rng.permutation(np.reshape(np.meshgrid(AXIS, 2 * AXIS), (2, -1)), axis=1)
    omega, k = {
        "scattered": rng.uniform(-1, 1, (2, 9000)),
        "shuffled": grid,
        "masked": grid[:, :9000],
        "line": (np.linspace(-5, 5, 9000), np.full(9000, 0.7)),
    }[layout]
    values = hf.spectral(*physics, omega, k)
    assert sum(solved_counts) < 1000
    assert_allclose(values[::100], hf.spectral(*physics, omega[::100], k[::100]), rtol=1e-8)


def test_points_near_zero_or_kink_are_left_to_caller():
    def compute(x, y):
        return np.array([(x - AXIS[40] + 1e-9) * np.exp(y) + np.maximum(y - 0.8, 0.0)])

    x, y = np.reshape(np.meshgrid(AXIS, np.linspace(-1, 1, 2000)), (2, -1))
    values, remaining = interpolate_points(
        lambda x, y, _: (compute(x, y), None), x, y, (Variable(), Variable(growth_rate=1.0)), 1e-8
    )
    assert 0 < len(remaining) < len(x) / 2
    assert_allclose(*(np.delete(v, remaining) for v in (values, compute(x, y))), rtol=1e-8)


def test_jacobian_matches_direct_solution():
    omega, k = np.reshape(np.meshgrid(3 * AXIS[::2], 2 * AXIS[::2] + 2), (2, -1))
    with jax.enable_x64(True):
        probe = solver.get_probe(hf.GubserRocha(2.0), hf.Fermion(0.25, 0.7))
        mesh = next(probe.generate_meshes(omega, k, False, 1e-8))
        table = np.asarray(probe.get_rate_table(mesh))
    tangent = np.random.default_rng(0).normal(size=(1, batch.TANGENT_BATCH_SIZE, 5, 1))
    request = table, tangent * table[:, None], mesh, omega, k, False
    log, jacobian = interpolated.linearise_log_spectral(*request, 1e-8)
    exact_log, exact_jacobian = batch.linearise_log_spectral(*request)
    assert_allclose(log, exact_log, atol=1e-8)
    assert_allclose(jacobian, exact_jacobian, atol=1e-5, rtol=1e-5)
