from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import holofermi as hf

REFERENCE = pd.read_csv(Path(__file__).parents[1] / "reference" / "green.csv")
MODELS = {
    "einstein-maxwell": lambda row: (hf.EinsteinMaxwell(row.Q), hf.Fermion(row.m, row.q)),
    "gubser-rocha": lambda row: (hf.GubserRocha(row.Q), hf.Fermion(row.m, row.q)),
    "ads2-black-hole": lambda row: (hf.AdS2BlackHole(row.T_H, row.h0, row.mu0), hf.Fermion(row.m)),
}
OMEGA, K = np.array([[-1.5], [0.4]]), np.array([-0.8, 0.0, 0.5])


def test_default_cutoffs_match_reference_values():
    rows = list(REFERENCE.dropna(subset="im_G_cutoff").itertuples())
    values = [
        hf.cutoff_spectral(*MODELS[row.model](row), row.omega, row.k, tolerance=1e-13)
        for row in rows
    ]
    np.testing.assert_allclose(values, [row.im_G_cutoff for row in rows], rtol=1e-7)


def build_conformal_background(Omega):
    return hf.Background(
        lambda z: (1 - z) * jnp.exp(z), lambda z: 1 + z, lambda z: 1 - z, "ads2", Omega
    )


def test_solvers_agree_with_mass_and_conformal_factor():
    physics = build_conformal_background(lambda z: 2 + jnp.sin(3 * z)), hf.Fermion(-0.3, 0.8)
    cutoff_values = hf.cutoff_spectral(
        *physics, OMEGA, K, tolerance=1e-11, z_ir=1 - 1e-11, z_uv=1e-9
    )
    np.testing.assert_allclose(cutoff_values, hf.spectral(*physics, OMEGA, K), rtol=2e-5)


def test_conformal_factor_affects_only_massive_fermions():
    constant_factor = build_conformal_background(1.0)
    varying_factor = build_conformal_background(lambda z: 1 + 5 * z**2)
    for mass, low, high in ((0.0, 0.0, 1e-8), (0.3, 0.05, np.inf)):
        ratio = np.divide(
            *(hf.spectral(b, hf.Fermion(mass), OMEGA, K) for b in (constant_factor, varying_factor))
        )
        assert low <= abs(ratio - 1).max() < high


def test_ads2_odd_fraction_comes_from_potential():
    omega, fermion = np.linspace(0.5, 9, 12), hf.Fermion()
    assert hf.odd_fraction(hf.AdS2BlackHole(0.2, 0.8), fermion, omega, 0.9) < 1e-8
    # At ν = 1 and ω far above qA and T, Im G goes as (ω + qA(0))², of which 2 ω qA(0) is odd.
    odd = hf.odd_fraction(hf.AdS2BlackHole(0.2, 1.0, 0.5), fermion, 300.0, 1.0)
    assert odd == pytest.approx(2 * 0.5 / 300, rel=1e-2)


def test_invalid_cutoffs_and_backgrounds_raise():
    with pytest.raises(hf.InputError, match="cutoffs"):
        hf.cutoff_spectral(hf.EinsteinMaxwell(1.0), hf.Fermion(), 0.1, 0.1, z_uv=0.0)
    with pytest.raises(hf.InputError, match="invalid"):
        hf.cutoff_spectral(hf.Background(lambda z: (1 - z) * (1 - 2 * z)), hf.Fermion(), 0.1, 0.1)


def test_scaling_exponent_matches_high_frequency_power():
    physics = build_conformal_background(lambda z: 2 + z), hf.Fermion(0.3, 0.0)
    nu = hf.scaling_exponent(*physics, K)
    np.testing.assert_allclose(nu, np.sqrt(K**2 + 2 * 0.3**2))
    low, high = hf.spectral(*physics, np.array([[1e4], [1e5]]), K)
    np.testing.assert_allclose(np.log10(high / low) / 2, nu, rtol=1e-3)
