import numpy as np
import pytest

import holofermi as hf


def test_conformal_factor_reproduces_specific_heat():
    T, h0 = np.array([1e-3, 0.02, 0.2]), 0.796

    def compute_conformal_factor(T):
        return hf.horizon_conformal_factor(T * (1 - np.log(T)), h0)

    np.testing.assert_allclose(
        hf.specific_heat(T, compute_conformal_factor, h0) / T, np.log(1 / T), rtol=1e-7
    )
    np.testing.assert_allclose(hf.specific_heat(T, 2.0, h0), 0, atol=1e-10)


def test_entropy_density_matches_background():
    bulk = hf.Background(lambda z: 1 - z**2, 0.8, boundary="ads2", Omega=lambda z: 1 + 2 * z)
    assert hf.entropy_density(3.0, 0.8) == pytest.approx(bulk.entropy)
    with pytest.raises(hf.InputError, match="Omega"):
        hf.entropy_density(-1.0, 0.8)
