"""Black holes from an action, against closed forms and the first law."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from theories import build_gubser_rocha_black_hole, build_theory

import holofermi as hf

Z = np.linspace(0, 1, 41)[:-1]


@pytest.mark.parametrize("Q", [0.01, 1.0, 30.0, 1e6])
def test_gubser_rocha_matches_closed_form(Q):
    bulk, exact = build_gubser_rocha_black_hole(Q), hf.GubserRocha(Q)
    for name in ("f", "h", "A"):
        assert_allclose(getattr(bulk, name)(Z), getattr(exact, name)(Z), rtol=1e-9)
    assert_allclose(bulk.dilaton(Z), 3**0.5 / 2 * np.log1p(Q * Z), atol=1e-9)
    assert_allclose(bulk.charge_density, (3 * Q) ** 0.5 * (1 + Q) ** 1.5, rtol=1e-9)
    assert_allclose(bulk.entropy, exact.entropy, rtol=1e-9)
    assert_allclose(bulk.butterfly_velocity**2, 3 / (4 + Q), rtol=1e-9)
    assert_allclose([bulk.source, bulk.response], [3**0.5 / 2 * Q, 3**0.5 / 8 * Q**2], rtol=1e-8)


@pytest.mark.parametrize("T", [0.2, 1e-2, 1e-5])
def test_einstein_maxwell_matches_closed_form(T):
    exact = hf.EinsteinMaxwell(T=T)
    bulk = build_theory(slope=0.0).black_hole(phi_H=0.0, rho=2 * exact.Q)
    assert_allclose(bulk.f(Z), exact.f(Z), rtol=1e-9)
    assert_allclose([bulk.h(Z), bulk.A(Z) / exact.A(Z) / 2], 1, rtol=1e-9)
    assert not bulk.dilaton(Z).any()


def test_green_function_matches_closed_form_background():
    pair, fermion = (build_gubser_rocha_black_hole(3.0), hf.GubserRocha(3.0)), hf.Fermion(0.25, 1.5)
    omega = np.array([0.0, 0.7, -2.0])
    assert_allclose(*(hf.green(bulk, fermion, omega, 0.8) for bulk in pair), rtol=1e-8)


def test_first_law_holds_in_generic_theory(double):
    """dε = T ds + μ dρ - φ₂ dφ₁, where 3ε = 2 (Ts + μρ) - φ₁φ₂ for Δ = 1."""

    def compute_state(data):
        bulk = build_theory(quartic=0.03, slope=0.3, bend=0.2).black_hole(*data)
        names = "temperature chemical_potential entropy charge_density source response"
        T, mu, s, rho, phi_1, phi_2 = (getattr(bulk, name) for name in names.split())
        return jnp.array([(2 * (T * s + mu * rho) - phi_1 * phi_2) / 3, s, rho, phi_1]), bulk

    data = jnp.array([1.3, 2.0, 0.4])
    for direction in jnp.eye(3):
        _, (energy, *changes), bulk = jax.jvp(compute_state, (data,), (direction,), has_aux=True)
        forces = bulk.temperature, bulk.chemical_potential, -bulk.response
        assert_allclose(energy, np.dot(forces, changes), rtol=1e-8)


def test_first_law_holds_for_other_operator_dimension():
    """With no source ε = 2p, so that the pressure (Ts + μρ)/3 has the slope s at fixed μ."""
    action, ratios = build_theory(curvature=1.4), 0.1 + 1e-3 * np.array([-2, -1, 0, 1, 2])
    black_holes = action.follow(ratios, source=0.0)
    s, rho = (
        np.array([getattr(bulk, name) / bulk.chemical_potential**2 for bulk in black_holes])
        for name in ("entropy", "charge_density")
    )
    slope = np.array([1, -8, 0, 8, -1]) / 12e-3
    assert black_holes[2].phi_H > 0.05
    assert_allclose(slope @ (ratios * s + rho) / 3, s[2], rtol=1e-7)
    heat = black_holes[2].specific_heat_at_fixed_mu / black_holes[2].chemical_potential ** 2
    assert_allclose(heat, 0.1 * slope @ s, rtol=1e-6)


def test_follow_reproduces_gubser_rocha_branch():
    ratios = [0.3, 0.02, 0.003]
    black_holes = build_theory().follow(
        ratios, boundary_condition=lambda phi_1, phi_2: phi_2 - phi_1**2 / 12**0.5
    )
    for ratio, bulk in zip(ratios, black_holes, strict=True):
        Q = hf.GubserRocha(T_over_mu=ratio).Q
        assert_allclose(bulk.phi_H, 3**0.5 / 2 * np.log1p(Q), rtol=1e-8)
        # s = 4π r^(1/2) (r + Q)^(3/2), T ∝ r^(1/2) (r + Q)^(1/2), μ² = 3Q (r + Q), ρ = μ (r + Q).
        assert_allclose(bulk.specific_heat / bulk.entropy, (2 + 2 * Q) / (1 + 2 * Q), 1e-6)


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (0.0, [1.673808840, 2.801217697, 1.366557158, 0.0, 23.4674265]),
        (0.5, [1.734920842, 3.014930891, 1.417728439, 1.004976964, 25.2578260]),
    ],
)
def test_axions_and_magnetic_field_match_independent_integration(field, expected):
    theory = build_theory(slope=0.5, Y=(0.0, -0.25))
    bulk = theory.black_hole(phi_H=0.8, rho=1.5, T=0.25, axion=1.0, magnetic_field=field)
    names = "chemical_potential", "charge_density", "axion", "magnetic_field", "entropy"
    assert_allclose([getattr(bulk, name) for name in names], expected, rtol=5e-9)


@pytest.mark.parametrize("axion", [0.0, 1.0])
def test_follow_reaches_cold_gubser_rocha_black_hole(axion):
    (bulk,) = build_theory().follow(
        [1e-3],
        boundary_condition=lambda phi_1, phi_2: phi_2 - phi_1**2 / 12**0.5,
        axion_over_mu=axion,
    )

    def compute_state(radius, Q, alpha):
        """Return ln T, ln μ, ln ρ and ln s of the closed form."""
        b = alpha**2 / (2 * (radius + Q) ** 2)
        mu, T = np.sqrt(3 * Q * (radius + Q) * (1 - b)), np.sqrt(radius * (radius + Q)) * (3 - b)
        entropy = 4 * np.pi * radius**0.5 * (radius + Q) ** 1.5
        return np.log([T / (4 * np.pi), mu, mu * (radius + Q), entropy])

    Q = np.expm1(2 * bulk.phi_H / 3**0.5)
    alpha = axion * (1 + Q) / np.sqrt((1 + Q) / (3 * Q) + axion**2 / 2)
    T, mu, _, entropy = np.exp(compute_state(1.0, Q, alpha))
    unit = bulk.chemical_potential / mu
    assert_allclose(
        [T / mu, bulk.axion, bulk.entropy], [1e-3, alpha * unit, entropy * unit**2], 1e-8
    )
    by_radius = compute_state(1 + 1e-20j, Q, alpha).imag
    by_Q = compute_state(1.0, Q + 1e-20j, alpha).imag
    change = by_radius * by_Q[2] - by_Q * by_radius[2]
    assert_allclose(bulk.specific_heat / bulk.entropy, change[3] / change[0], rtol=1e-7)


def test_maxwell_relation_holds_with_logarithm_and_magnetic_field(double):
    """∂s/∂μ = ∂ρ/∂T at fixed α, B and φ₁, in a theory whose Y'(0) puts z² ln z in φ."""
    theory = build_theory(slope=0.3, Y=(0.4, -0.1))

    def compute_densities(T, mu):
        fields = {"axion_over_mu": 0.8 / mu, "magnetic_field_over_mu2": -0.3 / mu**2}
        bulk = theory.black_hole(T_over_mu=T / mu, T=T, source=0.5 / mu, **fields)
        return (bulk.entropy, bulk.charge_density), bulk

    _, by_T, bulk = jax.jvp(compute_densities, (0.5, 1.0), (1.0, 0.0), has_aux=True)
    _, by_mu, _ = jax.jvp(compute_densities, (0.5, 1.0), (0.0, 1.0), has_aux=True)
    assert_allclose([bulk.axion, bulk.magnetic_field, bulk.source], [0.8, -0.3, 0.5], rtol=1e-9)
    assert_allclose(by_mu[0], by_T[1], rtol=1e-7)
    assert_allclose(0.5 * by_T[0], bulk.specific_heat_at_fixed_mu, rtol=1e-7)


def test_closure_variables_are_captured_by_value():
    coupling = 1.0
    action = hf.Action(V=6, Z=lambda phi: 1 + coupling * phi**2)
    coupling = 2.0
    assert_allclose([action.V([0.0, 1.0]), action.Z([0.0, 1.0])], [[6, 6], [1, 2]])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hf.Action(-6, 1), "must be 6"),
        (lambda: hf.Action(6, 4), "rescale the gauge field"),
        (lambda: build_theory().black_hole(0.5, 1.0, axion=3.0), "axion² Y > 0"),
        (
            lambda: build_theory(Y=(0.4, 0.0)).follow(
                [0.1], boundary_condition=min, axion_over_mu=1
            ),
            "Y'",
        ),
        (lambda: build_theory().black_hole(T_over_mu=0.1, source=0, axion=1), "`axion_over_mu`"),
        (lambda: build_theory().black_hole(0.5, 1.0, axion_over_mu=1), "go with `T_over_mu`"),
        (lambda: hf.Action(lambda phi: 6 + 2 * phi**2, 1), "Breitenlohner"),
        (lambda: hf.Action(lambda phi: 6 * np.cosh(phi), 1), "jax.numpy"),
        (lambda: build_theory().black_hole(0.5, 9.0), r"√\(2 Z V\)"),
        (lambda: build_theory().black_hole(0.5, 1.0, T=0), "positive"),
        (lambda: build_theory().black_hole(0.5), "Choose a black hole"),
        (lambda: build_theory().black_hole(T_over_mu=0.1), "boundary condition"),
        (lambda: build_theory().black_hole(0.5, 1.0).specific_heat, "T_over_mu"),
        (lambda: build_theory(quartic=-0.2).black_hole(2.0, 0.1), "singular"),
    ],
)
def test_invalid_input_raises_descriptive_error(make, message):
    with pytest.raises(hf.InputError, match=message):
        make()
