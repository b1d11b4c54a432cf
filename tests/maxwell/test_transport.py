"""Transport with axions and a magnetic field, against reference values and exact limits."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from theories import build_theory

import holofermi as hf


def build_generic_black_hole(magnetic_field=0.0):
    theory = build_theory(slope=0.5, Y=(0.0, -0.25))
    return theory.black_hole(0.8, 1.5, 0.25, axion=1.0, magnetic_field=magnetic_field)


def compute_helical_conductivity(bulk, omega):
    return hf.conductivity(bulk, omega) - 1j * hf.conductivity(bulk, omega, component="xy")


@pytest.mark.parametrize(
    ("build_bulk", "dc_row", "helical_conductivities"),
    [
        (
            lambda: hf.EinsteinMaxwell(0.5, axion=1.0),
            (2, 0),
            {0.5: 0.82713138 + 0.39191150j, 2.0: 1.00353473 - 0.03993631j},
        ),
        (
            lambda: hf.EinsteinMaxwell(0.5, axion=1.0, magnetic_field=0.25),
            (36 / 29, 26 / 29),
            {0.5: 1.33603441 + 0.57300417j, -0.5: 0.59048376 - 0.16527518j},
        ),
        (
            lambda: hf.GubserRocha(1.0, axion=1.0),
            (8.838834765, 0),
            {0.5: 0.85183612 + 1.75868394j, 2.0: 0.76304760 + 0.08646750j},
        ),
        (
            build_generic_black_hole,
            (4.132224157, 0),
            {0.5: 1.09289533 + 1.22408510j, 2.0: 0.88523947 + 0.07117152j},
        ),
        (
            lambda: build_generic_black_hole(0.5),
            (1.684007690, 1.944228522),
            {0.5: 2.82111825 + 1.64645613j},
        ),
    ],
)
def test_reference_values(build_bulk, dc_row, helical_conductivities):
    bulk, (xx, xy) = build_bulk(), dc_row
    assert_allclose(hf.compute_dc_conductivity(bulk), [[xx, xy], [-xy, xx]], rtol=1e-9)
    omega, expected = zip(*helical_conductivities.items(), strict=True)
    assert_allclose(compute_helical_conductivity(bulk, omega), expected, rtol=1e-8)
    assert hf.drude_weight(bulk) == 0


@pytest.mark.parametrize(
    "build_bulk",
    [
        lambda: hf.GubserRocha(T_over_mu=1e-4, axion_over_mu=0.1),
        lambda: hf.GubserRocha(2.0, axion=0.01),
        lambda: hf.EinsteinMaxwell(T_over_mu=1e-4, axion_over_mu=3, magnetic_field_over_mu2=0.5),
        lambda: hf.EinsteinMaxwell(T=0, axion=1.0),
        lambda: hf.EinsteinMaxwell(-1.0, magnetic_field=0.5),
        lambda: build_generic_black_hole(-0.5),
    ],
)
def test_low_frequency_limit_matches_horizon_formulas(build_bulk):
    bulk = build_bulk()
    xx, xy = hf.compute_dc_conductivity(bulk)[0]
    sigma = compute_helical_conductivity(bulk, [0.0, 1e-15, -1e-15, 1e7 * bulk.chemical_potential])
    assert_allclose(sigma[:3], xx - 1j * xy, rtol=1e-8)
    assert_allclose(sigma[3], 1, atol=1e-6)


def test_weak_axions_match_conserved_momentum():
    omega = [-3.0, 0.1, 1.0, 30.0]
    weak, absent = (hf.GubserRocha(300.0, axion=axion) for axion in (1e-9, 0.0))
    assert_allclose(hf.conductivity(weak, omega), hf.conductivity(absent, omega), rtol=1e-9)
    assert hf.compute_dc_conductivity(absent).tolist() == [[np.inf, 0], [0, np.inf]]
    assert hf.compute_dc_conductivity(hf.GubserRocha(0.0)).tolist() == [[1, 0], [0, 1]]


def test_dc_conductivity_is_differentiable():
    def compute_sigma(T_over_mu, ratio):
        bulk = hf.EinsteinMaxwell(T_over_mu=T_over_mu, axion_over_mu=ratio)
        return hf.compute_dc_conductivity(bulk)[0, 0]

    with jax.enable_x64(True):
        gradient = jax.jit(jax.grad(compute_sigma, (0, 1)))(0.1, 0.5)
    assert_allclose(gradient, (0, -8 / 0.5**3), atol=1e-10)  # σ = 1 + 4μ²/α²


def test_gubser_rocha_resistivity_and_hall_cotangent_are_linear():
    bulk, T = hf.GubserRocha(1.0, axion=1.0), np.array([1e-5, 2e-5])
    table = hf.compute_transport(bulk, T, units="mu")
    ratio = 1 / 5.25  # α²/μ²
    b = 3 * ratio / (3 * ratio + 2)
    coupling = (3 - b) / (4 * np.pi * T * np.sqrt(3 - 3 * b))  # Z = √Q
    assert_allclose(table.resistivity, ratio / (1 + ratio) / coupling, rtol=1e-7)
    for name in ("specific_heat", "entropy"):
        assert_allclose(table[name][1] / table[name][0], 2, rtol=1e-6)
    assert_allclose(table.hall_mobility[0] / table.hall_mobility[1], 2, rtol=1e-6)


def test_transport_table_matches_its_black_hole():
    bulk = hf.EinsteinMaxwell(-0.8, axion=0.7, magnetic_field=0.3)
    row = hf.compute_transport(bulk, bulk.temperature).isel(T=0)
    sigma = hf.compute_dc_conductivity(bulk)
    assert_allclose([row.resistivity, row.hall_resistivity], np.linalg.inv(sigma)[:, 0])
    assert_allclose([np.tan(row.hall_angle), 0.3 * row.hall_mobility], sigma[0, 1] / sigma[0, 0])
    for name in ("entropy", "charge_density", "specific_heat", "specific_heat_at_fixed_mu"):
        assert_allclose(row[name], getattr(bulk, name))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hf.conductivity(hf.GubserRocha(1.0), 1.0, component="yx"), "component"),
        (lambda: hf.compute_dc_conductivity(hf.EinsteinMaxwell(0.5, d=4)), "AdS4"),
        (lambda: hf.compute_dc_conductivity(hf.BTZ()), "gauge coupling"),
        (lambda: hf.compute_transport(hf.GubserRocha(1.0), [0.1, 0.0]), "temperature"),
        (lambda: hf.compute_transport(hf.GubserRocha(0.0), 0.1), "charged"),
    ],
)
def test_unsupported_input_raises(call, message):
    with pytest.raises(hf.InputError, match=message):
        call()


def test_commands_write_tables_and_figures(holofermi, tmp_path):
    run = holofermi("transport einstein-maxwell --axion-over-mu 2 -o transport.csv")
    assert run.status == 0 and "Held fixed: mu, axion/mu = 2" in run.out
    table = pd.read_csv(tmp_path / "transport.csv")
    assert_allclose(table["T"].iloc[[0, -1]], [0.001, 1])
    assert_allclose(table["resistivity"], 0.5)
    assert (tmp_path / "transport.png").exists()

    options = "--Q 0.5 --axion 1 --magnetic-field 0.25 --omega 0:0.5:2 -o sigma.csv"
    run = holofermi(f"conductivity einstein-maxwell {options}")
    assert "sigma_xx = 1.24137931, sigma_xy = 0.8965517241" in run.out and "Drude" not in run.out
    table = pd.read_csv(tmp_path / "sigma.csv")
    assert_allclose(table["re_sigma"] + table["im_sigma_xy"], [36 / 29, 1.33603441])
    run = holofermi("spectrum einstein-maxwell --Q 1 --magnetic-field 0.5 -o spectrum.csv")
    assert run.status == 2 and "--magnetic-field" in run.err
    # In the other commands, --axion is in units of the horizon radius.
    run = holofermi("transport gubser-rocha --axion 0.5 -o ambiguous.csv")
    assert run.status == 2 and "--axion-over-mu" in run.err
