"""Results follow the variables that a user's classes and functions read."""

import pickle
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

import holofermi as hf

FERMION = hf.Fermion(0.1)
beta = 1.0


def blackening_factor(x, z, beta):
    return x * (1 + z + (1 - beta**2 / 2) * z**2)


class Axion(hf.Bulk):
    beta: float
    boundary: str = "ads4"

    def fields(self, x, z):
        return hf.Fields(blackening_factor(x, z, self.beta), 1.0, 0.0)


class GlobalAxion(hf.Bulk):
    boundary: str = "ads4"

    def fields(self, x, z):
        return hf.Fields(blackening_factor(x, z, beta), 1.0, 0.0)


@pytest.fixture(params=["global", "closure", "class attribute", "array", "background"])
def mutable_axion(request, monkeypatch):
    """A background with no parameters, and a function that changes its β."""
    cell, array = 1.0, np.ones(100)

    class LocalAxion(hf.Bulk):
        boundary: str = "ads4"
        beta: ClassVar[float] = 1.0

        def fields(self, x, z):
            values = {"closure": cell, "class attribute": self.beta, "array": jnp.mean(array)}
            return hf.Fields(blackening_factor(x, z, values[request.param]), 1.0, 0.0)

    def set_beta(value):
        nonlocal cell
        cell = array[:] = LocalAxion.beta = value
        monkeypatch.setitem(globals(), "beta", value)

    if request.param == "background":
        return hf.Background(lambda z: blackening_factor(1 - z, z, beta)), set_beta
    return GlobalAxion() if request.param == "global" else LocalAxion(), set_beta


@pytest.fixture
def compilations():
    """The durations of XLA's compilations, including those answered by the persistent cache."""
    durations = []

    def record(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            durations.append(duration)

    jax.monitoring.register_event_duration_secs_listener(record)
    yield durations
    jax.monitoring.unregister_event_duration_listener(record)


def test_spectra_follow_changed_variable(mutable_axion, double):
    bulk, set_beta = mutable_axion
    solver = hf.Solver(bulk, FERMION, 0.5, 1.0)
    for value, expected in ((1.0, 0.40984), (2.0, 0.54658)):
        set_beta(value)
        assert hf.spectral(bulk, FERMION, 0.5, 1.0) == pytest.approx(expected, abs=1e-5)
        assert hf.green(bulk, FERMION, 0.5, 1.0).imag == pytest.approx(expected, abs=1e-5)
        assert solver(bulk, FERMION) == pytest.approx(expected, abs=1e-4)


def test_cutoff_spectral_follows_changed_global(monkeypatch):
    for value, expected in ((1.0, 0.40984), (2.0, 0.54658)):
        monkeypatch.setitem(globals(), "beta", value)
        spectral = hf.cutoff_spectral(GlobalAxion(), FERMION, 0.5, 1.0)
        assert spectral == pytest.approx(expected, rel=0.01)


def test_loop_over_subclass_parameter_compiles_nothing(compilations):
    hf.spectral(Axion(1.0), FERMION, 0.5, 1.0)
    compilations.clear()
    values = [hf.spectral(Axion(beta), FERMION, 0.5, 1.0) for beta in (1.1, 1.2, 1.3)]
    assert len(set(values)) == 3 and not compilations


def test_conductivity_follows_changed_closure(compilations):
    factor = 1.0

    class Deformed(hf.EinsteinMaxwell):
        def fields(self, x, z):
            fields = super().fields(x, z)
            return fields._replace(f=fields.f * (1 + (factor - 1) * z))

    expected = hf.conductivity(hf.EinsteinMaxwell(1.0), 1.0)
    assert hf.conductivity(Deformed(1.0), 1.0) == pytest.approx(expected)
    compilations.clear()
    assert hf.conductivity(Deformed(1.1), 1.0) != pytest.approx(expected, rel=0.01)
    assert not compilations
    factor = 1.5
    assert hf.conductivity(Deformed(1.0), 1.0) != pytest.approx(expected, rel=0.01)


def gauge_coupling(slope, phi):
    return jnp.exp(beta * slope * phi)


def test_action_reads_global_when_it_is_made(monkeypatch, compilations):
    def compute_mu(action):
        return action.black_hole(0.5, 1.0).chemical_potential

    first = hf.Action(6, Partial(gauge_coupling, 0.2))
    initial_mu = compute_mu(first)
    compilations.clear()
    expected = compute_mu(hf.Action(6, Partial(gauge_coupling, 0.4)))
    assert not compilations and expected != pytest.approx(initial_mu, rel=0.01)
    assert compute_mu(pickle.loads(pickle.dumps(first))) == initial_mu
    monkeypatch.setitem(globals(), "beta", 2.0)
    assert compute_mu(hf.Action(6, Partial(gauge_coupling, 0.2))) == pytest.approx(expected)
    assert compute_mu(first) == initial_mu


@pytest.mark.parametrize("transform", [lambda function: function, jax.jit], ids=["plain", "jit"])
def test_actions_with_different_arrays_differ(transform):
    def make_action(slopes):
        return hf.Action(6, transform(lambda phi: jnp.exp(jnp.mean(slopes * phi))))

    first, second = (make_action(np.full(1000, slope)) for slope in (0.2, 0.4))
    evaluate = jax.jit(hf.Action.Z)
    with jax.enable_x64(True):
        values = [evaluate(action, 1.0) for action in (first, second)]
    np.testing.assert_allclose(values, np.exp([0.2, 0.4]))


def test_fit_of_model_follows_changed_closure():
    omega, k = np.linspace(-2, 2, 8), np.linspace(0, 2, 5)
    values = hf.spectral(hf.EinsteinMaxwell(1.2), FERMION, omega[:, None], k)
    factor = 1.0
    model = hf.Model("scaled", lambda x: hf.EinsteinMaxwell(factor * x), {"x": (0.1, 0.8)})
    for factor in (2.0, 1.6):
        result = hf.fit(hf.gridded(omega, k, values), "ads4", mass=0.1, model=model, ideal=True)
        assert result.x == pytest.approx(1.2 / factor, rel=1e-4)
