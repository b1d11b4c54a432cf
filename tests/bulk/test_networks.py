import numpy as np
import pytest

import holofermi as hf
from holofermi.models.networks import draw_initial_weights

Z = np.linspace(0, 1, 7)
WEIGHTS = draw_initial_weights(np.random.default_rng(1))


def evaluate_network(w):
    hidden = np.tanh(
        np.tanh(np.outer(Z, w[:10]) + w[10:20]) @ w[20:120].reshape(10, 10) + w[120:130]
    )
    return hidden @ w[130:140] + w[140]


def test_initial_weights_respect_fan_in_bounds():
    assert WEIGHTS.shape == (3, 141)
    assert 0.9 < abs(WEIGHTS[:, :20]).max() < 1
    assert 0.9 < abs(WEIGHTS[:, 20:]).max() * np.sqrt(10) < 1


def test_fields_match_eqs_31_32_and_110():
    n_f, n_h, n_a = map(evaluate_network, WEIGHTS)
    bulk = hf.NeuralBackground(WEIGHTS, "ads4")
    np.testing.assert_allclose(bulk.f(Z), (1 - Z) * np.exp(n_f * Z))
    np.testing.assert_allclose(bulk.h(Z), np.exp(n_h))
    np.testing.assert_allclose(bulk.A(Z), (1 - Z) * n_a**2)

    fixed = hf.NeuralBackground(WEIGHTS, "ads2", signed=True, T_H=0.3)
    np.testing.assert_allclose(
        fixed.f(Z), (1 - Z) * (1 + Z * (1.2 * np.pi - 1) + Z * (1 - Z) * n_f)
    )
    np.testing.assert_allclose(fixed.A(Z), (1 - Z) * n_a)
    assert fixed.temperature == pytest.approx(0.3, rel=1e-13)
