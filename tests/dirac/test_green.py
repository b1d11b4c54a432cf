from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from riccati import compute_riccati_green
from scipy.special import gamma

import holofermi as hf
from holofermi.radial import chunks, device

REFERENCE = pd.read_csv(Path(__file__).parents[1] / "reference" / "green.csv")
OMEGA, K = np.array([[-1.7], [-0.2], [0.6]]), np.array([-1.1, 0.0, 0.4, 2.0])
RN, FERMION = hf.EinsteinMaxwell(1.0), hf.Fermion(0.25)


@pytest.mark.parametrize("tolerance", [1e-8, 1e-11])
def test_reference_values(tolerance):
    for row in REFERENCE.itertuples():
        if row.geometry == "ads2":
            physics = hf.AdS2BlackHole(row.T_H, row.h0, row.mu0), hf.Fermion(row.m)
        else:
            model = hf.EinsteinMaxwell if row.model == "einstein-maxwell" else hf.GubserRocha
            physics = model(row.Q), hf.Fermion(row.m, row.q)
            value = hf.green(*physics, row.omega, row.k, tolerance=tolerance)
            assert abs(value / complex(row.re_G, row.im_G) - 1) < tolerance, row
        value = hf.spectral(*physics, row.omega, row.k, tolerance=tolerance)
        assert abs(value / row.im_G - 1) < tolerance, row


@pytest.mark.parametrize("seed", range(20))
def test_ads2_black_hole_matches_closed_form(seed):
    rng = np.random.default_rng(seed)
    T, h0 = np.exp(rng.uniform(-3, 1, 2))
    omega, nu = T * 3000 * rng.uniform(-1, 1, 30) ** 3, rng.uniform(0, 3, 30).round(1)
    values = hf.spectral(hf.AdS2BlackHole(T, h0), hf.Fermion(), omega, nu * np.sqrt(h0))
    assert_allclose(values, hf.infrared_spectral(omega, nu, T), rtol=1e-8)


@pytest.mark.parametrize("seed", range(30))
def test_duality_and_charge_conjugation(seed):
    rng = np.random.default_rng(seed)
    bulk = (
        hf.GubserRocha(rng.uniform(0, 20)) if seed % 2 else hf.EinsteinMaxwell(rng.uniform(0, 1.72))
    )
    m, q = rng.uniform(-0.49, 0.49), rng.uniform(-3, 3)
    omega, k = np.array([[100], [60]]) * rng.uniform(-1, 1, (2, 12)) ** 3
    G = hf.green(bulk, hf.Fermion(m, q), omega, k)
    dual = hf.green(bulk, hf.Fermion(-m, q), omega, -k)
    assert_allclose(G * dual, -1, rtol=2e-8)
    assert_allclose(dual.imag, G.imag / abs(G) ** 2, rtol=4e-8)
    assert_allclose(hf.green(bulk, hf.Fermion(m, -q), -omega, -k), -G.conj(), rtol=2e-8)


@pytest.mark.parametrize("mu0", [-250.0, -80.0, 130.0, 250.0])
def test_reflection_at_local_frequency_zero_is_resolved(mu0):
    request = hf.AdS2BlackHole(0.16, 1.0, mu0), hf.Fermion(), -mu0 * np.linspace(-0.1, 1.1, 13), 0.9
    assert_allclose(hf.spectral(*request), hf.spectral(*request, tolerance=1e-11), rtol=1e-8)
    # A single point gets a different mesh from the same point in a batch.
    pointwise_values = [hf.spectral(*request[:2], omega, 0.9) for omega in request[2]]
    assert_allclose(pointwise_values, hf.spectral(*request), rtol=2e-8)


def test_accidental_agreement_of_coarse_meshes_is_rejected():
    rng = np.random.default_rng(0)
    omega, k = np.array([[100.0], [60.0]]) * rng.uniform(-1, 1, (2, 3000)) ** 3
    request = hf.GubserRocha(20.0), hf.Fermion(0.49, -1.6), omega, k
    assert_allclose(hf.green(*request), hf.green(*request, tolerance=2e-10), rtol=1e-8)


def test_closed_forms_without_mass_or_frequency():
    assert_allclose(hf.green(hf.GubserRocha(3.0), hf.Fermion(0.0, 2.0), OMEGA, 0.0), 1j, rtol=1e-9)
    k, neutral = np.linspace(-20, 20, 9), hf.EinsteinMaxwell(0.0)
    angle = 2 * k * gamma(1 / 3) * gamma(1 / 2) / gamma(5 / 6) / 3
    G = hf.green(neutral, hf.Fermion(), 0.0, k)
    assert_allclose(G.real, np.tanh(angle), atol=1e-8)
    assert_allclose(G.imag, 1 / np.cosh(angle), rtol=1e-8)


@pytest.mark.parametrize("m", [-0.49, 0.3, 0.5, 0.75, 1.0, 1.3, 2.5, 2.8])
def test_closed_forms_for_allowed_masses(m):
    physics = hf.EinsteinMaxwell(0.0), hf.Fermion(m)
    assert hf.spectral(*physics, 0.0, 0.0) == pytest.approx(4 ** (-2 * m / 3), rel=1e-8)
    omega, k = 400.0, 80.0
    vacuum = np.pi / 4**m / gamma(0.5 + m) ** 2 * (omega + k) * (omega**2 - k**2) ** (m - 0.5)
    assert hf.spectral(*physics, omega, k) == pytest.approx(vacuum, rel=1e-6)
    if (2 * m) % 1:
        G = hf.green(*physics, omega, k)
        assert G.real == pytest.approx(vacuum * np.tan(np.pi * m), rel=1e-6)
    else:
        with pytest.raises(hf.InputError, match="contact terms"):
            hf.green(*physics, omega, k)


def test_large_mass_response_over_wide_window():
    # G is analytic above the real axis, and its real part there cannot come from the flux.
    physics = hf.GubserRocha(2.0), hf.Fermion(2.3, 1.0, dipole=-0.4)
    circle = 0.5 + 30j + 25 * np.exp(2j * np.pi * np.arange(160) / 160)
    assert_allclose(
        hf.green(*physics, circle, 1.0).mean(), hf.green(*physics, 0.5 + 30j, 1.0), rtol=1e-7
    )
    near_axis = hf.green(*physics, np.array([0.3, 60.0]) + 1e-12j, 1.0)
    assert_allclose(near_axis.imag, hf.spectral(*physics, [0.3, 60.0], 1.0), rtol=1e-7)


def test_dipole_and_running_mass_match_riccati_equation():
    def compute_mass(z):
        return 0.2 + 0.7 * z**2

    G = hf.green(RN, hf.Fermion(compute_mass, 1.3, dipole=-0.8), OMEGA, 0.9).ravel()
    expected = [
        compute_riccati_green(RN.temperature, w, 0.9, compute_mass, 1.3, -0.8)
        for w in OMEGA.ravel()
    ]
    assert_allclose(G, expected, rtol=1e-8)


def test_components_and_alternative_quantisation():
    request = hf.GubserRocha(2.0), hf.Fermion(0.2, 1.0, dipole=0.6), OMEGA
    G22, G11 = hf.green(*request, K), hf.green(*request, -K)
    assert_allclose(hf.green(*request, K, component="11"), G11)
    assert_allclose(hf.spectral(*request, K, component="trace"), (G11 + G22).imag)
    assert_allclose(hf.green(*request, K, quantisation="alternative"), -1 / G22, rtol=2e-8)


def test_custom_background_matches_builtin():
    custom_bulk = hf.Background(f=lambda z: 1 - 2 * z**3 + z**4, h=1.0, A=lambda z: 1 - z)
    assert_allclose(
        hf.green(custom_bulk, FERMION, OMEGA, K), hf.green(RN, FERMION, OMEGA, K), rtol=1e-8
    )


def test_numpy_background_functions_are_supported():
    custom_bulk = hf.Background(f=np.poly1d([1, -2, 0, 0, 1]), A=lambda z: np.subtract(1, z))
    assert_allclose(
        hf.green(custom_bulk, FERMION, OMEGA, K), hf.green(RN, FERMION, OMEGA, K), rtol=1e-8
    )


def test_points_broadcast_and_blocks_preserve_order():
    assert isinstance(hf.spectral(RN, FERMION, 1, 2), np.float64)
    assert hf.green(RN, FERMION, [], 1.0).shape == (0,)
    omega = np.linspace(-1, 1, 1001)[:, None]
    grid_values = hf.spectral(RN, FERMION, omega, K)
    assert_allclose(grid_values[::250], hf.spectral(RN, FERMION, omega[::250], K), rtol=1e-8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hf.EinsteinMaxwell(1.74), "√3"),
        (lambda: hf.EinsteinMaxwell(1.0, T=0.1), "exactly one"),
        (lambda: hf.Fermion(0.0, 1.0, pauli=0.3), "published sign"),
        (lambda: hf.Fermion(0.0, 1.0, 0.3), "published sign"),
        (lambda: hf.EinsteinMaxwell(T_over_mu=1e200), "1e\\+20"),
        (lambda: hf.Background(lambda z: 1 - z, lambda z: np.ones(3)), "work on arrays"),
        (
            lambda: hf.green(
                hf.Background(lambda z: 1 - z, A=lambda z: 1 / (1 - z)), FERMION, 1, 1
            ),
            "diverges",
        ),
        (lambda: hf.GubserRocha(np.nan), "finite"),
        (lambda: hf.Background(lambda z: 1 - z / 2), r"f\(1\)"),
        (lambda: hf.green(hf.Background(lambda z: 2 - 2 * z), FERMION, 1, 1), r"f\(0\) is 2"),
        (
            lambda: hf.green(hf.Background(lambda z: (1 - z) * (1 - 2 * z)), FERMION, 1, 1),
            "invalid",
        ),
        (lambda: hf.green(hf.Background(lambda z: (1 - z) ** 0.5), FERMION, 1, 1), "naked"),
        (lambda: hf.green(RN, hf.Fermion(-0.5), 1, 1), "unitarity"),
        (lambda: hf.green(RN, hf.Fermion(0.7), 1, 1, quantisation="alternative"), "1/2"),
        (lambda: hf.green(RN, FERMION, [1, 2], [1, 2, 3]), "broadcast"),
        (lambda: hf.green(RN, FERMION, np.nan, 1), "finite"),
        (lambda: hf.green(RN, FERMION, np.zeros((9000, 1)), np.zeros(9000)), "limit"),
        (lambda: hf.green(RN, FERMION, 1, 1, tolerance=1e-15), "tolerance"),
        (lambda: hf.spectral(RN, FERMION, 1j, 1), "real frequencies"),
        (lambda: hf.green(RN, FERMION, -40j, 1), "too deep"),
        (lambda: jax.grad(lambda m: hf.spectral(RN, hf.Fermion(m), 1, 1))(0.1), "Solver"),
    ],
)
def test_invalid_or_unsupported_input_raises(call, message):
    with pytest.raises(hf.InputError, match=message):
        call()


def test_unattainable_tolerance_raises():
    stepped = hf.Background(lambda z: 1 - z**3, A=lambda z: jnp.where(z < 0.4, 1.0, 0.0))
    with pytest.raises(hf.AccuracyError):
        hf.spectral(stepped, FERMION, OMEGA, K)


def test_parameter_loop_does_not_recompile_or_change_config():
    settings, events = dict(jax.config.values), []
    hf.spectral(RN, FERMION, OMEGA, K)

    def record_event(event, duration, **_):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(record_event)
    try:
        for Q, m, size in zip((0, 0.7, 1.5), (0, -0.3, np.float32(0.4)), (1, 90, 700), strict=True):
            hf.spectral(hf.EinsteinMaxwell(Q), hf.Fermion(m), np.linspace(-1, 1, size)[:, None], K)
        assert not events
        jax.jit(lambda x: x + 1)(0.0)
        assert any("compile" in event for event in events)
    finally:
        jax.monitoring.unregister_event_duration_listener(record_event)
    assert jax.config.values == settings


def test_mesh_cache_is_not_stale_after_input_changes():
    scale = 1.0
    custom_bulk = hf.Background(lambda z: 1 - z**3, A=lambda z: scale * (1 - z))
    for scale in (1.0, 2.0):
        reference_bulk = hf.Background(lambda z: 1 - z**3, A=lambda z: 1 - z)
        expected = hf.spectral(reference_bulk, hf.Fermion(0.1, scale), 0.3, 0.7)
        assert hf.spectral(custom_bulk, hf.Fermion(0.1), 0.3, 0.7) == pytest.approx(
            expected, rel=1e-8
        )
    k = np.linspace(0, 9, 40)
    pointwise_values = [hf.spectral(RN, hf.Fermion(0.25, 2.0), 0.3, momentum) for momentum in k]
    assert_allclose(pointwise_values, hf.spectral(RN, hf.Fermion(0.25, 2.0), 0.3, k), rtol=2e-8)


def test_accelerator_chunking_gives_same_values(monkeypatch):
    """The accelerator path uses one large chunk per call."""
    monkeypatch.setattr(device, "_ACCELERATOR_CHUNK", 8)
    for module in (device, chunks):
        monkeypatch.setattr(module, "is_cpu_backend", lambda: False)
    doubled = chunks.ChunkedKernel(lambda shared, x: (shared * x)[None])
    points = np.arange(21.0)
    assert_allclose(doubled(2.0, points), [2 * points])


def test_labelled_arrays_broadcast_by_name():
    physics, axis = (hf.EinsteinMaxwell(1.0), hf.Fermion(0.25)), np.array([0.2, 0.7])
    grid = hf.gridded(axis, axis, hf.spectral(*physics, axis[:, None], axis))
    np.testing.assert_array_equal(hf.spectral(*physics, grid.omega, grid.k), grid)
