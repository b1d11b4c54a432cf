"""The closed-form black holes with axions and a magnetic field."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import holofermi as hf


def test_reference_values():
    dyonic = hf.EinsteinMaxwell(0.5, axion=1.0, magnetic_field=0.25)
    assert_allclose(dyonic.temperature, 0.174075719, rtol=1e-8)
    bulk = hf.GubserRocha(1.0, axion=1.0)
    state = bulk.temperature, bulk.chemical_potential, bulk.charge_density, bulk.entropy
    assert_allclose(state, (0.323551176, 2.291287847, 4.582575695, 35.5430635), rtol=1e-8)
    assert_allclose(hf.green(bulk, hf.Fermion(0.25), 0.5, 0.7), 4.845292451 + 2.888558830j, 1e-8)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (hf.GubserRocha, {}),
        (hf.EinsteinMaxwell, {"d": 5}),
        (hf.EinsteinMaxwell, {"magnetic_field": 0.4}),
    ],
)
def test_every_state_argument_selects_the_same_black_hole(kind, options):
    bulk = kind(0.7, axion=1.3, **options)
    T, mu = bulk.temperature, bulk.chemical_potential
    ratios = {"T_over_mu": T / mu, "axion_over_mu": 1.3 / mu, **options}
    if "magnetic_field" in options:
        ratios["magnetic_field_over_mu2"] = ratios.pop("magnetic_field") / mu**2
    others = kind(T=T, axion=1.3, **options), kind(T_over_mu=T / mu, axion=1.3, **options)
    for other in (*others, kind(**ratios)):
        actual = other.Q, other.axion, other.magnetic_field, other.f(0.0), other.f(0.6)
        assert_allclose(actual, (0.7, 1.3, bulk.magnetic_field, 1, bulk.f(0.6)), rtol=1e-12)


def test_ground_state_is_the_cold_limit():
    cold, ground = (hf.GubserRocha(T_over_mu=T, axion_over_mu=0.8) for T in (1e-7, 0))
    values = [hf.spectral(bulk, hf.Fermion(), 0.5, 0.3, units="mu") for bulk in (cold, ground)]
    assert_allclose(*values, rtol=1e-7)


@pytest.mark.parametrize(
    "build",
    [
        lambda Q, radius: hf.GubserRocha(Q, axion=1.5 / radius),
        lambda Q, radius: hf.EinsteinMaxwell(Q, axion=1 / radius, magnetic_field=0.4 / radius**2),
        lambda Q, radius: hf.EinsteinMaxwell(Q, axion=1 / radius, d=4),
    ],
)
def test_thermodynamics_matches_differences(build):
    def compute_state(Q, radius):
        bulk = build(Q, radius)
        area = radius ** (bulk.d - 1)
        intensive = radius * bulk.temperature, radius * bulk.chemical_potential
        return np.array([*intensive, area * bulk.entropy, area * bulk.charge_density])

    point, steps = np.array([0.8, 1.0]), 1e-5 * np.eye(2)
    bulk = build(*point)
    differences = [compute_state(*point + h) - compute_state(*point - h) for h in steps]
    dT, dmu, ds, drho = np.transpose(differences)

    def wedge(first, second):
        return np.linalg.det([first, second])

    heats = [bulk.temperature * wedge(ds, held) / wedge(dT, held) for held in (drho, dmu)]
    assert_allclose((bulk.specific_heat, bulk.specific_heat_at_fixed_mu), heats, rtol=1e-8)
    assert_allclose(wedge(dT, ds), wedge(drho, dmu), rtol=1e-8)  # the Maxwell relation


def test_state_is_differentiable_by_its_arguments():
    def compute_charge(T_over_mu, axion):
        return hf.GubserRocha(T_over_mu=T_over_mu, axion=axion).Q

    with jax.enable_x64(True):
        gradient = jax.jit(jax.grad(compute_charge, (0, 1)))(0.1, 1.0)
    point, steps = np.array([0.1, 1.0]), 1e-6 * np.eye(2)
    differences = [compute_charge(*point + h) - compute_charge(*point - h) for h in steps]
    assert_allclose(gradient, np.divide(differences, 2e-6), rtol=1e-7)


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (hf.GubserRocha, {"Q": 1, "axion": 3}, "μ vanishes"),
        (hf.GubserRocha, {"Q": 1, "axion": -1}, "`axion` is -1"),
        (hf.GubserRocha, {"Q": 1, "axion_over_mu": 1}, "goes with `T_over_mu`"),
        (hf.GubserRocha, {"T": 0.25, "axion": 4}, "with axions"),
        (hf.EinsteinMaxwell, {"Q": 1.7, "axion": 1}, "outer horizon"),
        (hf.EinsteinMaxwell, {"T_over_mu": 1, "magnetic_field": 2}, "outer horizon"),
        (hf.EinsteinMaxwell, {"T_over_mu": 1, "axion_over_mu": 1, "magnetic_field": 1}, "one of"),
        (hf.EinsteinMaxwell, {"Q": 0.5, "magnetic_field": 1, "d": 4}, "isotropic"),
    ],
)
def test_invalid_arguments_raise(kind, arguments, message):
    with pytest.raises(hf.InputError, match=message):
        kind(**arguments)


def test_fermion_in_magnetic_field_raises():
    bulk, fermion = hf.EinsteinMaxwell(1.0, magnetic_field=0.3), hf.Fermion()
    omega, k = np.linspace(-1, 1, 6), np.linspace(0, 1, 5)
    spectrum = hf.gridded(omega, k, np.ones((6, 5)))
    model = hf.Model("dyonic", lambda B: hf.EinsteinMaxwell(1, magnetic_field=B), {"B": (-1, 1)})
    calls = [
        lambda: hf.green(bulk, fermion, 0.5, 1.0),
        lambda: hf.spectral(hf.exponential_h_frame(bulk), fermion, 0.5, 1.0),
        lambda: hf.cutoff_spectral(bulk, fermion, 0.5, 1.0),
        lambda: hf.fermi_surfaces(hf.EinsteinMaxwell(T=0, magnetic_field=0.3), fermion),
        lambda: hf.pole_skipping_points(bulk, fermion),
        lambda: hf.poles(bulk, fermion, 1.0, (-1, 1), (-1, 0)),
        lambda: hf.Solver(bulk, fermion, 0.5, 1.0),
        lambda: hf.fit(spectrum, "ads4", mass=0, model=model),
    ]
    for call in calls:
        with pytest.raises(hf.InputError, match="magnetic_field"), jax.enable_x64(True):
            call()
