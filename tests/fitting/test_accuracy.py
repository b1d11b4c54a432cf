"""Spectra of known black holes give those black holes back."""

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from synthetic import KINDS, Case, Z, compute_field_errors, draw_random_case

import holofermi as hf


def compute_max_error(result, bulk, charge=1.0):
    fields = {"f": bulk.f(Z), "h": bulk.h(Z), "qA": charge * bulk.A(Z)}
    return max(compute_field_errors(result, fields).values())


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    ("name", "bulk", "mass", "charge"),
    [
        ("einstein-maxwell-Q1.5", hf.EinsteinMaxwell(1.5), 0.25, 1.0),
        ("gubser-rocha-Q3", hf.GubserRocha(3.0), -0.49, 0.27),
    ],
)
def test_the_hard_cases_of_table_1(reference, name, bulk, mass, charge, seed):
    result = hf.fit(reference(name), "ads4", mass=mass, seed=seed, ideal=bool(seed))
    assert result.status == "ok"
    assert result.loss < 1e-20
    assert compute_max_error(result, bulk, charge) < 1e-6
    assert result.null_energy["obeyed"]


@pytest.mark.parametrize("kind", KINDS)
def test_random_backgrounds(kind):
    case = draw_random_case(kind, np.random.default_rng(5))
    result = hf.fit(case.spectrum, **case.arguments, ideal=kind == "laboratory")
    assert result.status == "ok"
    assert max(compute_field_errors(result, case.fields).values()) < 1e-5


def test_a_potential_far_above_the_frequency_window():
    bulk, omega, k = hf.GubserRocha(2.85), np.linspace(-1, 1, 40), np.linspace(0, 5, 20)
    values = hf.spectral(bulk, hf.Fermion(-0.21, 2.35), omega[:, None], k)
    result = hf.fit(hf.gridded(omega, k, values), "ads4", mass=-0.21)
    assert result.status == "ok"
    assert compute_max_error(result, bulk, 2.35) < 1e-4


@pytest.mark.parametrize(("ideal", "error"), [(True, 1e-7), (False, 1e-5)])
def test_an_unknown_mass(generic, ideal, error):
    result = hf.fit(generic.spectrum, "ads4", ideal=ideal)
    assert result.status == "ok"
    assert result.mass == pytest.approx(0.1, abs=error)
    assert compute_max_error(result, generic.bulk) < 100 * error


def test_an_inferred_zero_mass_fixes_the_gauge(rng):
    case = draw_random_case("ads4-massless", rng)
    result = hf.fit(case.spectrum, "ads4")
    assert (result.status, result.mass, result.frame) == ("ok", 0, "ln h linear in z")
    assert 0 < result.intervals["mass"][1] < 1e-5
    assert compute_max_error(result, case.bulk) < 1e-5


def test_scattered_points_with_holes_and_outliers(generic, rng):
    omega, k = rng.uniform(-2, 2, 900), rng.uniform(0, 3, 900)
    values = hf.spectral(generic.bulk, hf.Fermion(0.1), omega, k)
    values[:5] *= [0.1, 1.2, 3, 30, 1000]
    values[5:][(omega[5:] - 0.5) ** 2 + (k[5:] - 1) ** 2 < 0.3] = np.nan
    points = xr.DataArray(values, {"omega": ("point", omega), "k": ("point", k)}, "point")
    result = hf.fit(points, **generic.arguments)
    assert (result.status, result.missing) == ("ok", np.isnan(values).sum())
    assert {outlier["omega"] for outlier in result.outliers} == set(omega[:5])
    assert compute_max_error(result, generic.bulk) < 1e-5


def test_a_dataset_larger_than_the_initial_subsample(rng):
    case = draw_random_case("ads4", rng, shape=(80, 40))
    result = hf.fit(case.spectrum, **case.arguments)
    assert (result.status, result.points) == ("ok", 3200)
    assert compute_max_error(result, case.bulk) < 1e-5


@pytest.mark.parametrize(
    ("name", "charge", "k_F", "nu"),
    [("A", 1.0, 0.918528499, 0.239337), ("C", 2.0, 2.276948787, 0.728525)],
)
def test_zero_temperature(reference, name, charge, k_F, nu):
    result = hf.fit(reference(f"extremal-{name}"), "ads4", mass=0, extremal=True)
    assert (result.status, result.T_H) == ("ok", 0)
    assert np.mean((result["model"] - result["spectral"]) ** 2) < 1e-15
    assert result.qA0 == pytest.approx(charge * 3**0.5, abs=1e-6)
    assert compute_max_error(result, hf.EinsteinMaxwell(3**0.5), charge) < 2e-4
    assert_allclose([result.k_F, result.nu_kF], [k_F, nu], atol=1e-6)
    assert_allclose(result["nu_squared"], result["throat_k"] ** 2 / 6 - charge**2 / 12, atol=1e-6)


@pytest.mark.parametrize(("name", "loss"), [("UD32K", 4e-9), ("OD0K", 2e-7)])
def test_the_cuprates_at_8_kelvin(name, loss):
    sample = hf.SAMPLES[name]
    target = hf.liquid_spectrum(name, 8)
    result = hf.fit(target, "ads2", temperature=8, k_fermi=sample.k_fermi, ideal=True)
    assert result.status == "ok"
    assert result.loss < loss
    assert result.nu_kF == pytest.approx(sample.alpha, rel=0.01)
    assert abs(result["qA"]).max() < 3e-3
    assert result.intervals["T_H"] == "not determined"
    # The window's exponent is that of the formula, which the temperature lowers.
    ends = hf.liquid_spectrum(name, 8, [-0.3, -0.01], [sample.k_fermi]).values.ravel()
    assert result.nu_effective == pytest.approx(
        np.log(ends[0] / ends[1]) / np.log(30) / 2, abs=3e-4
    )


@pytest.mark.parametrize("noise", [0, 1e-7])
def test_linewidths_with_a_weakly_constrained_correction_to_eq_60(noise, rng):
    T_H, laboratory = 1 / (2 * np.pi), hf.Laboratory(8, 0.455)
    unit = laboratory.energy_unit(T_H)
    bulk = hf.Background(
        f=lambda z: (1 - z) * (1 + z + 0.8 * z * (1 - z)),
        h=lambda z: 0.8 + 0 * z,
        A=lambda z: 0.03 / unit * (1 - z) * jnp.exp(-1.5 * z),
        boundary="ads2",
    )
    energy, k = np.linspace(-0.3, -0.01, 40), np.linspace(0, 0.7, 20)
    values = hf.spectral(bulk, hf.Fermion(), *laboratory.to_bulk(energy[:, None], k, T_H))
    case = Case(bulk, 0.0, hf.gridded(energy, k, values, laboratory=True), {}, unit)
    result = hf.fit(
        case.add_noise(rng, noise, with_sigma=False), "ads2", **vars(laboratory), ideal=True
    )
    assert result.status == "ok"
    assert max(compute_field_errors(result, case.fields).values()) < (3e-3 if noise else 1e-6)


def test_a_massive_fermion_in_ads2_determines_h(rng):
    flat = draw_random_case("ads2", rng)
    bulk = hf.Background(flat.bulk.f, lambda z: 1 + 0.5 * jnp.sin(z), flat.bulk.A, "ads2")
    omega, k = flat.spectrum.omega.values, flat.spectrum.k.values
    spectrum = hf.gridded(omega, k, hf.spectral(bulk, hf.Fermion(0.3), omega[:, None], k))
    result = hf.fit(spectrum, "ads2", mass=0.3)
    assert (result.status, result.frame) == ("ok", "Omega = 1")
    assert compute_max_error(result, bulk) < 1e-5


def test_single_precision_rounding_is_treated_as_noise(generic):
    result = hf.fit(generic.spectrum.astype("float32"), **generic.arguments)
    assert (result.status, result.outliers) == ("ok", [])
    assert compute_max_error(result, generic.bulk) < 1e-4
