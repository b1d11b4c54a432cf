import numpy as np
import pytest
from numpy.testing import assert_allclose
from riccati import compute_riccati_green
from scipy.special import gamma

import holofermi as hf

RN, FERMION = hf.EinsteinMaxwell(1.0), hf.Fermion(0.25)
T = 0.3
ADS2 = hf.AdS2BlackHole(T, 1.0)


def compute_ads2_green(omega, nu):
    x = omega / (2 * np.pi * T)
    ratio = gamma(0.5 - nu) / gamma(0.5 + nu) * gamma(0.5 + nu - 1j * x) / gamma(0.5 - nu - 1j * x)
    return 1j * (np.pi * T) ** (2 * nu) * ratio


def test_complex_frequencies_match_closed_form():
    omega = np.array([0.7, 2 + 1j, 3j, 1 - 0.5j, -4 - 9j, 0.2 - 14j, -1j * np.pi * T])
    for nu in (0.3, 1.2, 2.8):
        assert_allclose(
            hf.green(ADS2, hf.Fermion(), omega, nu), compute_ads2_green(omega, nu), rtol=1e-8
        )


def test_complex_frequencies_at_zero_temperature():
    omega = np.array([0.3 - 0.1j, -1 - 0.5j, 0.2 + 0.2j])
    G = hf.green(hf.EinsteinMaxwell(T=0), FERMION, omega, 0.7)
    assert_allclose(G, [compute_riccati_green(0.0, w, 0.7, 0.25) for w in omega], rtol=1e-8)


@pytest.mark.parametrize("nu", [0.3, 0.5, 2.2])
def test_ads2_poles_and_residues_match_closed_form(nu):
    poles = hf.poles(ADS2, hf.Fermion(), nu, (-1, 1), (-2 * np.pi * T * 5.2, 0))
    n = np.arange(np.ceil(4.7 - nu))
    assert_allclose(poles.omega, -2j * np.pi * T * (n + 0.5 + nu), rtol=1e-8)
    magnitude = gamma(n + 1 + 2 * nu) / gamma(n + 1) / gamma(0.5 + nu) ** 2
    residue = 4 * np.pi * T * np.sin(np.pi * nu) * (np.pi * T) ** (2 * nu) * magnitude
    assert_allclose(poles.residue, residue, rtol=1e-7)


def test_pole_free_green_gives_empty_dataset():
    assert hf.poles(RN, hf.Fermion(), 0.0, (-3, 3), (-3, 0)).sizes["pole"] == 0


def test_residue_sum_equals_contour_integral():
    poles = hf.poles(RN, FERMION, 0.7, (-3, 3), (-3.7, 0))
    t, weights = np.polynomial.legendre.leggauss(200)
    corners = np.array([-3 - 3.7j, 3 - 3.7j, 3 + 1j, -3 + 1j])
    half_sides = (np.roll(corners, -1) - corners)[:, None] / 2
    integral = (
        hf.green(RN, FERMION, corners[:, None] + half_sides * (1 + t), 0.7) * half_sides
    ) @ weights
    assert poles.sizes["pole"] == 4
    assert integral.sum() / (2j * np.pi) == pytest.approx(poles.residue.sum().item(), rel=1e-7)


@pytest.mark.parametrize(("q", "k"), [(2.0, 2.27), (4.0, 5.36)])
def test_narrow_pole_matches_real_axis_peak(q, k):
    physics = hf.EinsteinMaxwell(T=2e-3), hf.Fermion(0.0, q)
    pole = hf.poles(*physics, k, (-0.1, 0.1), (-0.005, 0)).isel(pole=0)
    centre, width = pole.omega.item().real, -pole.omega.item().imag
    step = max(width, 1e-7)
    side_values = hf.spectral(*physics, centre + step * np.array([-1, 1]), k, tolerance=1e-5)
    assert side_values.mean() == pytest.approx(
        -pole.residue.item().real * width / (step**2 + width**2), rel=1e-3
    )


def test_follow_pole_stays_on_branch_over_long_steps():
    k = np.array([0.7, 2.5, 4.0])
    followed = hf.follow_pole(RN, FERMION, 0.5 - 1.8j, k)
    finely_followed = hf.follow_pole(RN, FERMION, 0.5 - 1.8j, np.linspace(0.7, 4.0, 12))
    assert followed.omega[-1].item() == pytest.approx(finely_followed.omega[-1].item(), rel=1e-8)
    all_poles = hf.poles(RN, FERMION, 4.0, (-1, 5), (-5, 0))
    is_followed_pole = abs(all_poles.omega - followed.omega[-1].item()) < 1e-7
    assert_allclose(all_poles.residue[is_followed_pole].item(), followed.residue[-1], rtol=1e-7)
    ads2_track = hf.follow_pole(ADS2, hf.Fermion(), -1.5j, [0.3, 2.6])
    assert ads2_track.omega[-1].item() == pytest.approx(-2j * np.pi * T * 3.1, rel=1e-8)


def test_trace_merges_poles_of_both_components():
    window = (-1, 1), (-2, 0)
    single, trace = (
        hf.poles(ADS2, hf.Fermion(), 0.3, *window, component=c) for c in ("22", "trace")
    )
    assert_allclose(trace.residue, 2 * single.residue)
    counts = [
        hf.poles(RN, FERMION, 0.7, *window, component=c).omega.size for c in ("22", "11", "trace")
    ]
    assert counts[0] + counts[1] == counts[2] > 2


def test_invalid_windows_raise():
    with pytest.raises(hf.InputError, match="branch cut"):
        hf.poles(hf.EinsteinMaxwell(T=0), FERMION, 1.0, (-1, 1), (-1, 0))
    with pytest.raises(hf.InputError, match="too deep"):
        hf.poles(hf.EinsteinMaxwell(T=1e-4), FERMION, 1.0, (-1, 1), (-1, 0))
    with pytest.raises(hf.InputError, match="Im ω < 0"):
        hf.poles(RN, FERMION, 1.0, (-1, 1), (0, 1))
