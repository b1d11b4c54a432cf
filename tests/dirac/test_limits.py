"""At the edge of the solver's range, a value is within its tolerance or an error is raised."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import gamma, loggamma

import holofermi as hf


@pytest.mark.parametrize(
    ("centre", "width", "height"),
    [(0.4525, 5e-4, 0.5), (0.61, 3e-5, -0.3), (0.319, 5e-3, 1e-4), (0.9995, 3e-5, 0.3)],
)
@pytest.mark.parametrize("slope", [1.0, 0.01])
def test_narrow_bump_is_resolved(slope, centre, width, height):
    """At ω = qA = m = 0, Im G = 1/cosh(2k ∫dz/√f)."""

    def compute_reduced_f(z, xp):
        return (1 - z + slope * z) * (1 + height * xp.exp(-(((z - centre) / width) ** 2)))

    bulk, k = hf.Background(lambda z: (1 - z) * compute_reduced_f(z, jnp)), 1.5
    length = quad(
        lambda root: 2 / np.sqrt(compute_reduced_f(1 - root**2, np)),
        0,
        1,
        points=np.sqrt(1 - centre + width * np.arange(-6, 7)),
        epsrel=1e-12,
    )[0]
    assert_allclose(hf.spectral(bulk, hf.Fermion(), 0.0, k), 1 / np.cosh(2 * k * length), 1e-8)


def test_small_response_is_accurate_or_refused():
    rng, errors = np.random.default_rng(1), []
    for nu, x, log_size in rng.uniform([0.8, -2, -9], [3, 2, -6], (60, 3)):
        T = 10 ** (log_size / (2 * nu)) / np.pi
        exact = 1j * (np.pi * T) ** (2 * nu) * gamma(0.5 - nu) / gamma(0.5 + nu)
        exact *= np.exp(loggamma(0.5 + nu - 1j * x) - loggamma(0.5 - nu - 1j * x))
        try:
            value = hf.green(hf.AdS2BlackHole(T, 1.0), hf.Fermion(), 2 * np.pi * T * x, nu)
        except hf.AccuracyError:
            continue
        errors.append(abs(value / exact - 1))
    assert len(errors) > 30
    assert max(errors) < 1e-8


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda bulk: hf.scaling_exponent(bulk, hf.Fermion(), np.nan), "finite"),
        (lambda bulk: hf.scaling_exponent(bulk, hf.Fermion(), 1j), "real"),
        (lambda bulk: hf.green(bulk, hf.Fermion(), 1, 0.2, tolerance=1), "is 1, .* below 1"),
        (lambda _: hf.odd_fraction(hf.EinsteinMaxwell(T=0), hf.Fermion(), 0.0, 2.0), "0/0"),
    ],
)
def test_undefined_result_raises(call, message):
    with pytest.raises(hf.InputError, match=message):
        call(hf.AdS2BlackHole(0.1, 1.0))
