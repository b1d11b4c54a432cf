import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import holofermi as hf
from holofermi.bulk.boundary import get_boundary
from holofermi.bulk.frames import rescale_energy_unit


def make_background(name):
    class Neutral(hf.Bulk):
        boundary: str = name

        def fields(self, x, z):
            return hf.Fields(f=x * (1 + z + z**2), h=1.0, A=0.0)

    return Neutral()


def test_subclass_accepts_string_boundary():
    bulk, arguments = make_background("ads4"), (hf.Fermion(0.1), 0.5, 1.0)
    assert (bulk.boundary, bulk.d, bulk.interior.name) == ("ads4", 3, "thermal horizon")
    assert_allclose(hf.spectral(bulk, *arguments), hf.spectral(hf.EinsteinMaxwell(0), *arguments))


@pytest.mark.parametrize("name", ["AdS2", "ads", "ads1", "flat", None, 4])
def test_unknown_boundary_raises(name):
    with pytest.raises(hf.InputError, match="`boundary` is"):
        make_background(name)


@pytest.mark.parametrize("d", [2, 3, 4])
def test_null_energy_has_sign_of_charge_squared(d):
    z, boundary = np.linspace(0, 1, 401), get_boundary(f"ads{d + 1}")
    assert abs(boundary.compute_null_energy(z, 1 - z**d, 1 + 0 * z)).max() < 2e-4
    for sign in (1, -1):
        f = 1 - z**d + sign * 0.3 * (z ** (2 * d) - z**d)
        assert (sign * boundary.compute_null_energy(z, f, 1 + 0 * z)[1, 100:] > 0).all()


def test_energy_unit_rescales_spectrum():
    bulk, fermion = hf.GubserRocha(1.0), hf.Fermion(0.2)
    rescaled_bulk = rescale_energy_unit(bulk, 2.5)
    assert rescaled_bulk.temperature == pytest.approx(2.5 * bulk.temperature)
    expected = 2.5**0.4 * hf.spectral(bulk, fermion, 0.3, 0.7)
    assert hf.spectral(rescaled_bulk, fermion, 0.75, 1.75) == pytest.approx(expected, rel=1e-8)


def test_catalogue_does_not_import_jax():
    code = "import sys; from holofermi.bulk import boundary, catalogue; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_model_accepts_builder_with_unresolved_annotations():
    def build_background(Q) -> ImportedForTypeCheckingOnly:
        return hf.EinsteinMaxwell(Q)

    assert list(hf.Model("charged", build_background, {"Q": (0, 1)}).ranges) == ["Q"]
