from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from riccati import compute_riccati_green
from scipy.special import gamma

import holofermi as hf
from holofermi.dirac import solver
from holofermi.precision import with_double_precision

EXTREMAL = hf.EinsteinMaxwell(Q=3**0.5)
CUSTOM_EXTREMAL = hf.Background(lambda z: 1 - 4 * z**3 + 3 * z**4, A=lambda z: 3**0.5 * (1 - z))
OMEGA = np.array([-10.0, -0.3, -1e-6, 0.0, 1e-6, 1e-3, 10.0])


@pytest.mark.parametrize(("name", "q"), [("A", 1.0), ("B", 1.56), ("C", 2.0)])
def test_reference_spectra(name, q):
    rows = pd.read_csv(Path(__file__).parents[1] / "reference" / f"extremal-{name}.csv")
    values = hf.spectral(EXTREMAL, hf.Fermion(0.0, q), rows.omega, rows.k)
    assert_allclose(values, rows.spectral, rtol=2e-8)


@pytest.mark.parametrize(("m", "k"), [(0.0, 0.5), (0.2, -0.3), (0.25, 1.5), (-0.2, -2.5)])
def test_green_matches_riccati_equation_across_oscillatory_region(m, k):
    expected = [compute_riccati_green(0.0, omega, k, m, 1.5) for omega in OMEGA]
    for bulk in (EXTREMAL, CUSTOM_EXTREMAL):
        assert_allclose(hf.green(bulk, hf.Fermion(m, 1.5), OMEGA, k), expected, rtol=1e-8)


def test_small_spectral_weight_has_full_relative_precision():
    omega, nu = np.array([[-1e-6], [1e-3], [10.0]]), np.array([0.1, 0.5, 1.3, 3.0])
    values = hf.spectral(hf.AdS2BlackHole(0.0, 1.0), hf.Fermion(), omega, nu)
    assert_allclose(values, np.pi * abs(omega / 2) ** (2 * nu) / gamma(0.5 + nu) ** 2, rtol=1e-8)


@pytest.mark.parametrize("T", [1e-4, 1e-8])
def test_low_temperature_matches_riccati_equation(T):
    omega = T * np.array([-30.0, 0.0, 4.0])
    for k in (0.4, 1.2):
        G = hf.green(hf.EinsteinMaxwell(T=T), hf.Fermion(0.1), omega, k)
        assert_allclose(G, [compute_riccati_green(T, w, k, 0.1) for w in omega], rtol=1e-8)


def test_zero_temperature_limit_has_logarithmic_cost():
    omega, k, fermion = np.array([-1.0, 0.01, 0.5]), np.full(3, 1.3), hf.Fermion()
    zero_temperature_green = hf.green(EXTREMAL, fermion, omega, k)
    assert_allclose(
        hf.green(hf.EinsteinMaxwell(T=1e-8), fermion, omega, k), zero_temperature_green, rtol=1e-6
    )

    @with_double_precision
    def count_panels(T):
        probe = solver.get_probe(hf.EinsteinMaxwell(T=T), fermion)
        request = omega, k, False, 1e-8
        return solver.refine_to_tolerance(
            probe, probe.generate_meshes(*request), *request
        ).fine.panel_count

    per_decade = np.diff([count_panels(T) for T in (1e-2, 1e-4, 1e-8)]) / [2, 4]
    assert per_decade[1] <= per_decade[0] + 1


def test_thermodynamics():
    for Q in (3**0.5, np.nextafter(3**0.5, 2), np.float32(3**0.5)):
        assert hf.EinsteinMaxwell(Q).temperature == 0
    assert CUSTOM_EXTREMAL.temperature == 0
    assert hf.EinsteinMaxwell(T=1e-12).temperature == pytest.approx(1e-12, rel=1e-14, abs=0)
    for model in (hf.EinsteinMaxwell, hf.GubserRocha):
        bulk = model(T_over_mu=0.2)
        assert bulk.temperature / bulk.chemical_potential == pytest.approx(0.2)
    assert hf.GubserRocha(3.0).entropy == pytest.approx(32 * np.pi)
