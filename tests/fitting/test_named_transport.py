"""Fits of the named models: the axions' strength, the transport that it predicts, and ρ(T) data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import holofermi as hf
from holofermi.fitting.datasets import build_problem
from holofermi.fitting.settings import FitSettings
from holofermi.spectra.data import as_spectra

OMEGA, K, FERMION = np.linspace(-4, 4, 40), np.linspace(0, 4, 20), hf.Fermion(0.25, 0.7)


def simulate_spectrum(bulk, noise=0.01, **coordinates):
    exact = hf.gridded(OMEGA, K, hf.spectral(bulk, FERMION, OMEGA[:, None], K))
    if not noise:
        return exact.assign_coords(coordinates)
    noisy = exact * np.random.default_rng(round(bulk.Q)).normal(1, noise, exact.shape)
    return noisy.assign_coords(sigma=noise * exact, **coordinates)


def fit_named(spectra, model="gubser-rocha", **options):
    return hf.fit(spectra, "ads4", mass=0.25, model=model, progress=False, **options)


def compute_resistivity(bulk, _=None):
    return 1 / hf.compute_dc_conductivity(bulk)[0, 0]


def assert_consistent(result, **truths):
    """Assert that each value is within three standard deviations of its truth."""
    for name, truth in truths.items():
        assert abs(result.summary[name] - truth) < 0.75 * np.ptp(result.intervals[name]), name


def test_andrade_withers_axions_are_fitted():
    bulk = hf.EinsteinMaxwell(1.0, axion=0.3)
    result = fit_named(simulate_spectrum(bulk), "einstein-maxwell")
    assert result.status == "ok" and result.intervals["axion"][0] > 0
    assert_consistent(result, Q=1.0, charge=0.7, axion=0.3, resistivity=compute_resistivity(bulk))


def test_absent_axions_give_upper_limits():
    result = fit_named(simulate_spectrum(hf.GubserRocha(1.0)))
    assert result.status == "ok" and result.axion == result.resistivity == 0
    low, high = result.intervals["resistivity"]
    assert low == 0 and 0.005 < high < 0.05 and "resistivity      below" in str(result)
    assert_allclose(result.predict(compute_resistivity).high, high, rtol=0.2)
    # These three are not differentiable by α² at 0.
    _, lows, highs = result.predict(
        lambda bulk, _: [bulk.axion, hf.compute_dc_conductivity(bulk)[0, 0], hf.drude_weight(bulk)]
    )
    assert_allclose(lows, [0, 1 / high, 0], rtol=0.25, atol=0.05)
    assert_allclose(highs, [result.intervals["axion"][1], np.inf, 1], rtol=0.15)
    assert np.ptp(result.intervals["charge"]) < 0.02  # half of its width with α free
    assert "No axions are detected" in result.notes[0]


def test_saved_result_predicts_transport_of_each_state(tmp_path):
    bulks = [hf.GubserRocha(Q, axion=axion) for Q, axion in ((1.0, 0.5), (3.0, 4.0))]
    spectra = [simulate_spectrum(bulk, 0, state=f"Q={bulk.Q:g}") for bulk in bulks]
    fit_named(spectra, ideal=True).write_geometry(tmp_path)
    result, states = hf.load(tmp_path / "fit.nc"), pd.read_csv(tmp_path / "states.csv")
    assert_allclose(states["axion"], [0.5, 4.0], rtol=1e-6)
    assert_allclose(states["resistivity"], list(map(compute_resistivity, bulks)), rtol=1e-6)

    def measure(bulk, fermion):
        table = hf.compute_transport(bulk, 0.01)
        return [
            hf.spectral(bulk, fermion, 0.5, 1.0),
            hf.conductivity(bulk, 1.0),
            bulk.specific_heat,
            bulk.specific_heat_at_fixed_mu,
            table.resistivity[0],
            table.hall_mobility[0] * bulk.chemical_potential,
            table.charge_density[0] * bulk.chemical_potential,
        ]

    assert_allclose(result.predict(measure, state="Q=3").value, measure(bulks[1], FERMION), 1e-6)
    assert_allclose(measure(result.background, result.fermion), measure(bulks[0], FERMION), 1e-6)
    assert "axion=0.0," not in repr(result.background)
    assert_allclose(result.background.A(result["z"]), result["qA"], atol=1e-12)


def test_resistivity_curve_determines_weak_axions(tmp_path):
    bulk = hf.GubserRocha(1.0, axion=0.1)
    table = hf.compute_transport(bulk, np.linspace(0.2, 0.5, 7))
    path = tmp_path / "resistivity.csv"
    pd.DataFrame({"T": table["T"], "rho": table.resistivity, "error (%)": 2}).to_csv(path)
    result = fit_named(simulate_spectrum(bulk), resistivity=path)
    assert result.status == "ok" and np.ptp(result.intervals["axion"]) < 0.01
    assert_consistent(result, axion=0.1, resistivity=compute_resistivity(bulk))


def test_exact_spectrum_with_noisy_resistivity_is_ok():
    bulk = hf.GubserRocha(1.0, axion=1.0)
    table = hf.compute_transport(bulk, T := np.linspace(0.2, 0.5, 7))
    noisy = {"T": T, "resistivity": table.resistivity.values * 1.005}
    assert fit_named(simulate_spectrum(bulk, noise=0), resistivity=noisy).status == "ok"


def test_resistivity_curve_in_another_unit_fails_a_check():
    table = {"T": [20, 100, 300], "resistivity": [22, 110, 330]}
    result = fit_named(simulate_spectrum(hf.GubserRocha(1.0, axion=1.0)), resistivity=table)
    assert [dataset["status"] for dataset in result.datasets] == ["ok", "strained"]
    assert result.status == "strained" and "from 20 to 300" in result.reasons[0]


@pytest.mark.parametrize(
    ("table", "model", "message"),
    [
        ({"resistivity": [0.1]}, "free", "gauge coupling"),
        ({"T": [0.2, 0.3], "resistivity": [0.1, 0.0]}, "gubser-rocha", "point 2: resistivity is 0"),
        ({"T (K)": [20, 30], "rho": [0.1, 0.2]}, "gubser-rocha", "bulk units"),
        ({"T": [0.2, 0.3], "rho": [0.1, 0.2], "sigma": [10, 5]}, "gubser-rocha", "1/resistivity"),
        ({"T": [0.2, 0.3], "rho": [0.1, 0.2], "omega_unit": "mu"}, "gubser-rocha", "omega_unit"),
    ],
)
def test_invalid_resistivity_table_raises(table, model, message):
    with pytest.raises(hf.InputError, match=message):
        fit_named(simulate_spectrum(hf.GubserRocha(1.0)), model, resistivity=table)


def test_resistivity_table_keeps_its_first_row(tmp_path):
    spectra = [simulate_spectrum(hf.GubserRocha(Q), state=f"state {Q}") for Q in (1, 2)]
    path = tmp_path / "resistivity.csv"
    path.write_text("state,resistivity\nstate 1,0.1\nstate 2,0.2\n")
    settings = FitSettings("ads4", mass=0.25, model="gubser-rocha", resistivity=path)
    datasets = build_problem(as_spectra(spectra), settings).datasets
    assert [dataset.value.tolist() for dataset in datasets[2:]] == [[0.1], [0.2]]
    path.write_text("state,resistivity\nstate 1,\nstate 2,0.2\n")
    with pytest.raises(hf.InputError, match="line 2: resistivity has no finite value"):
        build_problem(as_spectra(spectra), settings)
