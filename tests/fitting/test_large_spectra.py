"""A fit interpolates the model of a large spectrum, which must not change it."""

import numpy as np
import pytest

from holofermi.dirac import interpolated
from holofermi.models.family import Window
from holofermi.models.forward import ForwardModel, Probe
from holofermi.models.free import FreeGeometry
from holofermi.models.state import State


@pytest.mark.parametrize("component", ["22", "trace"])
def test_interpolated_model_matches_direct_solves(component, monkeypatch):
    omega, k = (
        axis.ravel() for axis in np.meshgrid(np.linspace(-2, 2, 150), np.linspace(0, 2, 80))
    )
    state = State(FreeGeometry("ads4", 0.25), Window.from_points(omega, k))
    values = state.space.means | {"qA": 2.5 * np.eye(len(state.space.means["qA"]))[0]}
    forward = ForwardModel(state, Probe(0.25, component=component)).with_mesh(
        values, omega, k, 1e-5
    )

    def evaluate_model():
        log, jacobian, *slopes = forward.linearise(values, omega, k)
        columns = np.column_stack([*jacobian.values(), *slopes])
        return log, columns, forward.linearise_amplitudes(values, omega, k)

    actual = evaluate_model()
    monkeypatch.setattr(interpolated, "_MIN_FIT_POINT_COUNT", np.inf)
    expected = evaluate_model()
    assert not np.array_equal(actual[0], expected[0])
    np.testing.assert_allclose(actual[0], expected[0], atol=1e-6)
    np.testing.assert_allclose(
        actual[1], expected[1], atol=1e-5 * interpolated._DERIVATIVE_TOLERANCE_RATIO
    )
    np.testing.assert_allclose(actual[2], expected[2], atol=1e-5, rtol=1e-5)
