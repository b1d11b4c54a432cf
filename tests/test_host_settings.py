"""The public API works under a program's strict settings, in any thread, and with any scalar."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import holofermi as hf

STRICT_TRACING = {"jax_numpy_rank_promotion": "raise", "jax_numpy_dtype_promotion": "strict"}
STRICT_EXECUTION = {
    "jax_debug_nans": True,
    "jax_debug_infs": True,
    "jax_transfer_guard": "disallow",
}
BULK, FERMION = hf.EinsteinMaxwell(1.0), hf.Fermion(0.25)
OMEGA, K = np.linspace(-2, 2, 8), np.linspace(0, 2, 5)


@pytest.fixture
def set_jax_config():
    """Change JAX's settings for all threads, as its environment variables do."""
    original = jax.config.values

    def update(settings):
        for name, value in settings.items():
            jax.config.update(name, value)

    yield update
    update({name: value for name, value in original.items() if jax.config.values[name] != value})


def make_throat():
    return hf.Background(lambda z: (1 - z) * (1 + z), lambda z: 1 + z**2, boundary="ads2")


def make_table():
    z = np.linspace(0, 1, 30)
    return hf.TabulatedBackground(z, 1 - z**3, 1.0, 1 - z)


def use_action():
    action = hf.Action(lambda phi: 6 + phi**2, 1)
    bulk = action.follow([0.5], source=0.1)[0]
    return action.V(OMEGA), bulk.phi_H, bulk.specific_heat, hf.conductivity(bulk, 1.0)


def use_fit():
    spectrum = hf.gridded(OMEGA, K, hf.spectral(BULK, FERMION, OMEGA[:, None], K))
    result = hf.fit(spectrum, "ads4", mass=0.25, model="einstein-maxwell", progress=False)
    result.plot(Figure().subplots(), "f")
    result.figures()
    return result.Q, result.predict(lambda bulk, _: bulk.temperature, 5).value


def use_cut():
    cut = hf.simulate_cut(hf.SAMPLES["OD23K"], 2.0)
    hf.plot_cut(cut, Figure().subplots())
    cut = cut.assign_coords(temperature=2.0)
    return hf.fit_mdcs(cut, cut.temperature).k_F


CALLS = {
    "green": lambda: hf.green(BULK, FERMION, 0.5 - 0.1j, K),
    "spectral": lambda: hf.spectral(hf.EinsteinMaxwell(T=0), FERMION, 1e-3, 3.0),
    "odd_fraction": lambda: hf.odd_fraction(BULK, FERMION, OMEGA, 1.0),
    "poles": lambda: hf.poles(BULK, FERMION, 1.0, (-2, 2), (-2, 0)).omega.values,
    "fermi_momentum": lambda: hf.fermi_momentum(hf.EinsteinMaxwell(T=0), hf.Fermion(0.0)),
    "table": lambda: make_table().uncertainty(lambda bulk: bulk.temperature),
    "fields": lambda: (make_throat().f(K / 2), make_throat().temperature, BULK.entropy),
    "constant_h_frame": lambda: hf.fitted_temperature(make_throat()),
    "exponential_h_frame": lambda: hf.exponential_h_frame(hf.GubserRocha(1.0)).f(0.5),
    "temperature_frame": lambda: hf.temperature_frame(make_throat(), 0.1).f(0.5),
    "specific_heat": lambda: hf.specific_heat(0.1, lambda T: T + np.exp(-100 / T), 1.0),
    "infrared": lambda: (
        hf.infrared_green(OMEGA, 0.7, 1e-4),
        hf.infrared_spectral(OMEGA, 0.7, 1e-4),
    ),
    "liquid": lambda: hf.liquid_spectrum(hf.SAMPLES["UD32K"], 1.0).values,
    "action": use_action,
    "fit": use_fit,
    "cut": use_cut,
}


@pytest.mark.parametrize("name", CALLS)
def test_strict_settings_change_no_result(name, set_jax_config):
    def call_strictly():
        with np.errstate(all="raise"):
            return CALLS[name](), np.geterr(), jax.numpy_rank_promotion.value

    set_jax_config(STRICT_TRACING | STRICT_EXECUTION)
    with ThreadPoolExecutor(1) as pool:
        result, error_modes, rank_promotion = pool.submit(call_strictly).result()
    assert (set(error_modes.values()), rank_promotion) == ({"raise"}, "raise")
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result))


def test_strict_settings_in_green_give_reference_value(set_jax_config):
    set_jax_config(STRICT_TRACING | STRICT_EXECUTION)
    assert hf.green(BULK, FERMION, 0.5, 0.7) == pytest.approx(4.6034 + 2.737416j, abs=1e-5)


def test_solver_differentiates_under_strict_promotion(set_jax_config, double):
    set_jax_config(STRICT_TRACING)
    solver = hf.Solver(hf.EinsteinMaxwell(1.0), FERMION, 0.5, 0.7)

    def compute(Q):
        return solver.green(hf.EinsteinMaxwell(Q), FERMION).imag * hf.EinsteinMaxwell(Q).temperature

    expected = float(compute(1.0 + 1e-5) - compute(1.0 - 1e-5)) / 2e-5
    assert jax.grad(jax.jit(compute))(1.0) == pytest.approx(expected, rel=1e-6)


def test_action_differentiates_under_strict_promotion(set_jax_config, double):
    set_jax_config(STRICT_TRACING)
    action = hf.Action(lambda phi: 6 + phi**2, 1)

    def compute(phi_H):
        return action.black_hole(phi_H, 1.0).chemical_potential

    expected = float(compute(0.5 + 1e-4) - compute(0.5 - 1e-4)) / 2e-4
    assert jax.jacfwd(jax.jit(compute))(0.5) == pytest.approx(expected, rel=1e-5)


SCALAR_CALLS = {
    "backgrounds": lambda s: hf.EinsteinMaxwell(s(1.0), d=s(4)).temperature,
    "green": lambda s: hf.green(BULK, hf.Fermion(s(0.25)), s(0.5), s(1), tolerance=s(2.0**-20)),
    "pole_skipping": lambda s: len(hf.pole_skipping_points(BULK, FERMION, s(2))),
    "poles": lambda s: hf.poles(BULK, FERMION, s(1.0), (s(-2), s(2)), (s(-2), s(0))).to_dict(),
    "conductivity": lambda s: hf.conductivity(BULK, s(1.0)),
    "protocol": lambda s: hf.Protocol(seeds=s(3), noise=s(0.25)).shortened(s(0.5)),
    "adam": lambda s: repr(hf.AdamStage(s(0.5), s(8), s(2), s(1))),
    "model": lambda s: repr(
        hf.Model("m", hf.GubserRocha, {"Q": (s(0), s(2))}, s(0.25), any_unit=s(True))
    ),
    "infrared": lambda s: hf.infrared_spectral(s(0.5), s(0.75), s(0.125)),
    "liquid": lambda s: hf.liquid_spectrum(hf.SAMPLES["UD32K"], s(8.0)).to_dict(),
    "power_law": lambda s: hf.power_law_liquid(K, s(8.0), s(0.5), s(3.0), s(0.5), s(0.0)).tolist(),
    "simulate_cut": lambda s: hf.simulate_cut(hf.SAMPLES["UD32K"], s(8.0), seed=s(1)).to_dict(),
    "arpes": lambda s: repr(hf.ArpesSettings(s(8.0), geometry=s(False), k_range=(s(0), s(1)))),
}


@pytest.mark.parametrize("name", SCALAR_CALLS)
@pytest.mark.parametrize("make_scalar", [np.array, jnp.array, xr.DataArray])
def test_array_scalars_equal_python_scalars(name, make_scalar):
    assert SCALAR_CALLS[name](make_scalar) == SCALAR_CALLS[name](lambda value: value)
