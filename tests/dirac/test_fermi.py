import numpy as np
import pytest

import holofermi as hf

EXTREMAL = hf.EinsteinMaxwell(T=0)


@pytest.mark.parametrize(
    ("q", "k_F", "nu"),
    [(1, 0.918528499, 0.239337), (1.56, 1.648625232, 0.500194), (2, 2.276948787, 0.728525)],
)
def test_fermi_momentum_and_exponent_in_three_regimes(q, k_F, nu):
    assert hf.fermi_momentum(EXTREMAL, hf.Fermion(0, q)) == pytest.approx(k_F, abs=1e-9)
    assert hf.fermi_momentum(EXTREMAL, hf.Fermion(0, -q)) == pytest.approx(-k_F, abs=1e-9)
    outermost = hf.fermi_surfaces(EXTREMAL, hf.Fermion(0, q))[0]
    assert outermost.nu == pytest.approx(nu, abs=1e-6)
    assert (outermost.velocity is None) == (outermost.residue is None) == (nu < 0.5)


@pytest.mark.parametrize(("charge_offset", "k_F"), [(1e-2, 0.864155532), (1e-4, 0.914102525)])
def test_near_extremal_fermi_momentum_and_width(charge_offset, k_F):
    physics = hf.EinsteinMaxwell(3**0.5 - charge_offset), hf.Fermion()
    (surface,) = hf.fermi_surfaces(*physics)
    assert surface.k_F == pytest.approx(k_F, abs=1e-9)
    values = hf.spectral(*physics, 0.0, k_F + surface.width * np.array([-1, 0, 1]))
    assert (values[0] + values[2]) / values[1] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    "fermion", [(0.2, 5.0, None), (-0.49, 3.0, None), (0.75, 6.0, None), (0.0, 2.0, -1.5)]
)
def test_surfaces_match_poles_and_slopes_of_inverse_green(fermion):
    physics = EXTREMAL, hf.Fermion(*fermion[:2], dipole=fermion[2])
    surfaces = hf.fermi_surfaces(*physics)
    # A real G changes sign at each zero and pole.
    k = np.linspace(-10, 10, 4001)
    G = hf.green(*physics, 0.0, k, tolerance=1e-4)
    sign_changes = (G[1:].real * G[:-1].real < 0) & (G.imag[1:] + G.imag[:-1] == 0)
    growing = abs(G[1:-1]) > abs(G[:-2])
    for i in np.flatnonzero(sign_changes[1:] & growing):
        assert min(abs(surface.k_F - k[i + 1]) for surface in surfaces) < 0.006
    step = np.array([1e-6, -1e-6])
    for surface in surfaces:
        inverse = 1 / hf.green(*physics, 0.0, surface.k_F + step, tolerance=1e-5)
        assert 2e-6 / np.subtract(*inverse) == pytest.approx(surface.h1, rel=1e-6)
        if surface.nu > 1.2:
            inverse = 1 / hf.green(*physics, step, surface.k_F, tolerance=1e-5)
            assert -2e-6 / np.subtract(*inverse) == pytest.approx(surface.residue, rel=1e-6)
            assert surface.velocity == pytest.approx(surface.residue / surface.h1)
    assert surfaces[0].nu > 1.2


def test_components_mirror_surfaces():
    physics = EXTREMAL, hf.Fermion(0.0, 2.0)
    outer, inner = hf.fermi_surfaces(*physics)
    trace = hf.fermi_surfaces(*physics, component="trace")
    assert [s.k_F for s in trace] == [outer.k_F, -outer.k_F, -inner.k_F, inner.k_F]
    assert trace[1].velocity == -outer.velocity and trace[1].residue == outer.residue
    assert hf.fermi_momentum(*physics, quantisation="alternative") == -outer.k_F


@pytest.mark.parametrize(
    "physics",
    [
        (EXTREMAL, hf.Fermion(0.0, 0.0)),
        (EXTREMAL, hf.Fermion(0.45, 0.5)),
        (hf.EinsteinMaxwell(0.1), hf.Fermion()),
    ],
)
def test_missing_fermi_surface_is_reported(physics):
    assert repr(hf.fermi_surfaces(*physics)) == "No Fermi surface"
    with pytest.raises(hf.InputError, match="no Fermi surface"):
        hf.fermi_momentum(*physics)
