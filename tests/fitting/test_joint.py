"""Several spectra in one fit: fermions in one geometry, temperatures, black holes of one model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic import Z, compute_field_errors, draw_random_case

import holofermi as hf

OMEGA, K = np.linspace(-2, 2, 20), np.linspace(0, 3, 10)


def make_spectrum(bulk, fermion, rng=None, noise=0.0, unit=1.0, component="22", **columns):
    values = hf.spectral(bulk, fermion, OMEGA[:, None], K, component=component, tolerance=1e-10)
    values *= 1 + (noise and noise * rng.normal(size=values.shape))
    return hf.gridded(unit * OMEGA, unit * K, values).assign_coords(columns)


def test_a_second_mass_leaves_no_gauge_free(generic):
    both = [make_spectrum(generic.bulk, hf.Fermion(mass), mass=mass) for mass in (0.0, 0.3)]
    result = hf.fit(both, "ads4")
    assert (result.status, result.gauge) == ("ok", [])
    assert max(compute_field_errors(result, generic.fields).values()) < 1e-5
    assert [entry["mass"] for entry in result.datasets] == [0.0, 0.3]
    assert result.background.entropy == pytest.approx(generic.bulk.entropy, rel=1e-5)


def test_charges_and_components_share_a_geometry(generic):
    spectra = [
        make_spectrum(generic.bulk, hf.Fermion(0.1, q), component=part, charge=q).assign_coords(
            component=part
        )
        for q, part in ((2.0, "11"), (-0.5, "trace"))
    ]
    result = hf.fit(spectra, "ads4", mass=0.1, ideal=True)
    assert result.status == "ok"
    assert max(compute_field_errors(result, generic.fields).values()) < 1e-5
    assert result.fermion.charge == 2


def test_a_mass_that_depends_on_z_is_not_ok(generic, rng):
    both = [
        make_spectrum(generic.bulk, hf.Fermion(lambda z, m=m: m + 0.1 * z**2), rng, 1e-3, mass=m)
        for m in (0.0, 0.3)
    ]
    assert hf.fit(both, "ads4").status != "ok"


def make_linewidths(case, temperature, rng, h0_factor=1.0):
    energy, k = np.linspace(-0.3, -0.01, 24), np.linspace(0, 0.7, 8)
    bulk = hf.AdS2BlackHole(1 / (2 * np.pi), h0_factor * case.bulk.h0, 0.5)
    points = hf.Laboratory(temperature, 0.42).to_bulk(energy[:, None], k, bulk.T_H)
    values = hf.spectral(bulk, hf.Fermion(), *points)
    values = 0.2 * values / values[0] * (1 + 0.005 * rng.normal(size=values.shape))
    return hf.gridded(energy, k, values, True).assign_coords(temperature=temperature)


def test_a_temperature_series_flags_only_the_inconsistent_dataset(holofermi, rng):
    case = draw_random_case("laboratory", rng, shape=(2, 2))
    for name, factor in (("same", 1.0), ("odd", 1.02)):
        spectra = [make_linewidths(case, T, rng, factor if T == 90 else 1.0) for T in (10, 40, 90)]
        tables = [spectrum.to_dataframe("linewidth").reset_index() for spectrum in spectra]
        pd.concat(tables).to_csv(f"{name}.csv", index=False)
        line = f"fit {name}.csv --geometry ads2 --k-fermi 0.42 --ideal --no-report -o {name}"
        assert holofermi(line).status == 0
    same, odd = (json.loads(Path(name, "summary.json").read_text()) for name in ("same", "odd"))
    assert same["status"] == "ok"
    assert same["nu_kF"] == pytest.approx(0.42 / case.bulk.h0**0.5, rel=0.01)
    assert [entry["temperature"] for entry in same["datasets"]] == [10, 40, 90]
    assert odd["status"] == "strained"
    assert [entry["status"] for entry in odd["datasets"]] == ["ok", "ok", "strained"]


def test_black_holes_of_one_model_share_the_charge(rng, tmp_path):
    bulks = [hf.EinsteinMaxwell(Q) for Q in (0.6, 1.0, 1.4)]
    spectra = [
        make_spectrum(bulk, hf.Fermion(0.2, 1.3), rng, 1e-3, temperature=bulk.temperature)
        for bulk in bulks
    ]
    hf.fit(spectra, "ads4", mass=0.2, model="einstein-maxwell").save(tmp_path / "fit.nc")
    result = hf.load(tmp_path / "fit.nc")
    assert result.status == "ok"
    assert result.charge == pytest.approx(1.3, abs=2e-3)
    assert_allclose([entry["Q"] for entry in result.datasets[:3]], [0.6, 1.0, 1.4], atol=2e-3)
    for actual, bulk in zip(result.backgrounds, bulks, strict=True):
        assert_allclose(actual.f(Z), bulk.f(Z), atol=2e-3)
    with pytest.raises(hf.InputError, match="several black holes"):
        hf.fit(spectra, "ads4", mass=0.2)


@pytest.mark.parametrize("unit", ["chemical_potential", "temperature"])
def test_a_named_model_holds_in_any_unit(unit, rng):
    bulk = hf.EinsteinMaxwell(1.4)
    radius = 1 / float(getattr(bulk, unit))
    data = make_spectrum(bulk, hf.Fermion(0.2), rng, 1e-3, unit=radius)
    result = hf.fit(data, "ads4", mass=0.2, model="einstein-maxwell")
    assert result.status == "ok"
    assert [result.Q, result.unit] == pytest.approx([1.4, radius], rel=2e-3)
    assert result.scale == pytest.approx(radius**-0.4, rel=2e-3)
    assert result.background.temperature == pytest.approx(radius * bulk.temperature, rel=5e-3)


def test_a_parameter_never_shadows_a_summary_key():
    def build(mass, status):
        return hf.Background(lambda z: (1 - z) * (1 + z + mass * z**2), status, 0.0, "ads4")

    model = hf.Model("gravity", build, {"mass": (0, 2), "status": (0.5, 2)})
    result = hf.fit(make_spectrum(build(0.7, 1.2), hf.Fermion(0.2)), "ads4", mass=0.2, model=model)
    assert (result.status, result.mass, result.fermion.mass) == ("ok", 0.2, 0.2)
    assert [result.parameters[name][0] for name in ("mass", "status")] == pytest.approx([0.7, 1.2])


def test_each_dataset_keeps_its_own_charge(rng):
    spectra = [
        make_spectrum(hf.EinsteinMaxwell(Q), hf.Fermion(0.2, q), rng, 1e-3, state=str(Q), **columns)
        for Q, q, columns in ((1.0, 2.0, {}), (1.0, 1.0, {"charge": 1.0}), (0.5, 2.0, {}))
    ]
    result = hf.fit(spectra, "ads4", mass=0.2, model="einstein-maxwell")
    assert_allclose([entry["charge"] for entry in result.datasets], [2, 1, 2], rtol=2e-3)
    with pytest.raises(hf.InputError, match="`draws` is 0"):
        result.predict(lambda bulk, _: bulk.temperature, draws=0)
    with pytest.raises(hf.InputError, match="must return a number"):
        result.predict(lambda bulk, _: None)


def test_each_state_has_its_potential_in_ev_at_its_own_temperature(rng):
    case = draw_random_case("laboratory", rng, shape=(2, 2))
    spectra = [make_linewidths(case, T, rng).assign_coords(state=str(T)) for T in (40, 90)]
    result = hf.fit(spectra, "ads2", k_fermi=0.42, model="ads2-black-hole", ideal=True)
    for entry, qA in zip(result.datasets, result["state_qA"], strict=True):
        truth = 0.5 * hf.Laboratory(entry["temperature"], 0.42).energy_unit(1 / (2 * np.pi))
        assert [entry["qA0"], qA[0]] == pytest.approx([truth, truth], rel=0.05)
        assert entry["intervals"]["T_H"] == "not determined"


def test_the_throat_is_that_of_the_given_charge_and_dipole():
    bulk, fermion = hf.EinsteinMaxwell(T=0), hf.Fermion(0.0, 2.0, dipole=0.3)
    model = hf.Model("extremal", Extremal, {"h0": (0.5, 2)})
    options = {"mass": 0.0, "charge": 2.0, "dipole": 0.3, "extremal": True, "ideal": True}
    result = hf.fit(make_spectrum(bulk, fermion), "ads4", model=model, **options)
    assert result.qe == pytest.approx(2 / 12**0.5)
    expected = (result["throat_k"] - 0.3 * 3**0.5) ** 2 / 6 - 4 / 12
    assert_allclose(result["nu_squared"], expected, atol=1e-6)
    assert result.nu_kF == pytest.approx(hf.fermi_surfaces(bulk, fermion)[0].nu)


class Extremal(hf.Bulk):
    """Einstein-Maxwell at T = 0, in any unit of k."""

    h0: float
    boundary: str = "ads4"

    def fields(self, x, z):
        return hf.Fields(f=x**2 * (1 + 2 * z + 3 * z**2), h=self.h0, A=3**0.5 * x)


def test_a_gauge_dependent_entropy_raises():
    def build(h):
        return hf.Background(lambda z: 1 - z**2, h, 0.0, "ads2", Omega=lambda z: 1 + z)

    model = hf.Model("dressed", build, {"h": (5, 50)})
    result = hf.fit(make_spectrum(build(20.0), hf.Fermion()), "ads2", model=model, ideal=True)
    assert result.gauge == ["Omega"]
    with pytest.raises(hf.InputError, match="not determined"):
        _ = result.background.entropy


def test_contradictory_options_raise():
    data = make_spectrum(hf.EinsteinMaxwell(1.0), hf.Fermion(0.2))
    with pytest.raises(hf.InputError, match="`offset` is 1000"):
        hf.fit(data, "ads4", offset=1000)
    duplicates = [hf.Model("mine", hf.EinsteinMaxwell, {"Q": (0, upper)}) for upper in (1, 1.7)]
    with pytest.raises(hf.InputError, match="Two models are named 'mine'"):
        hf.fit(data, "ads4", compare=duplicates)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda q: hf.EinsteinMaxwell(q), "must take Q by name"),
        (lambda Q: None, "must build a background"),
        (lambda Q: hf.EinsteinMaxwell(np.sqrt(Q)), "jax.numpy"),
    ],
)
def test_an_invalid_model_raises(build, message):
    data = make_spectrum(hf.EinsteinMaxwell(1.0), hf.Fermion(0.2))
    with pytest.raises(hf.InputError, match=message):
        hf.fit(data, "ads4", model=hf.Model("mine", build, {"Q": (0, 1)}))


def test_a_state_needs_its_temperature_only_once(rng):
    bulk = hf.EinsteinMaxwell(1.0)
    spectra = [make_spectrum(bulk, hf.Fermion(m), rng, 3e-3, mass=m, state="a") for m in (0.0, 0.3)]
    spectra[1] = spectra[1].assign_coords(temperature=bulk.temperature)
    assert {entry["black_hole"] for entry in hf.fit(spectra, "ads4").datasets} == {0}


def test_duplicate_data_count_once(generic, rng):
    once = make_spectrum(generic.bulk, hf.Fermion(0.1), rng, 0.01)
    with pytest.raises(hf.InputError, match="same data"):
        hf.fit([once, once.copy()], "ads4", mass=0.1)
    rows = once.stack(point=once.dims).reset_index("point")
    twice = hf.fit(rows.isel(point=np.tile(np.arange(200), 2)), "ads4", mass=0.1)
    assert (twice.status, twice.points, twice.unused) == ("ok", 200, 200)
