"""The action from spectra, with tables of σ(ω) and of the entropy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from theories import build_gubser_rocha_black_hole, build_theory

import holofermi as hf
from holofermi.fitting.datasets import build_problem
from holofermi.fitting.settings import FitSettings
from holofermi.spectra.data import as_spectra

OMEGA, K = np.linspace(-4, 4, 16), np.linspace(0, 4, 10)
CHARGES = {"cold": 4.0, "=hot": 0.7}
FERMION = hf.Fermion(0.25, 0.8)
OPTIONS = {"geometry": "ads4", "mass": 0.25, "model": "emd", "ideal": True}


def make_spectrum(bulk, fermion=FERMION, **columns):
    return hf.gridded(OMEGA, K, hf.spectral(bulk, fermion, OMEGA[:, None], K)).assign_coords(
        columns
    )


def make_series(fermion=FERMION):
    return [make_spectrum(hf.GubserRocha(Q), fermion, state=state) for state, Q in CHARGES.items()]


def make_conductivity_table(state="cold"):
    omega = np.linspace(0.5, 8, 12)
    sigma = hf.conductivity(hf.GubserRocha(CHARGES["cold"]), omega)
    return {"state": state, "omega": omega, "re_sigma": sigma.real, "im_sigma": sigma.imag}


@pytest.fixture(scope="module")
def exact():
    return hf.fit(make_series(), **OPTIONS, progress=False)


def test_exact_spectra_give_gubser_and_rochas_lagrangian(exact):
    assert exact.status == "ok" and exact.dilaton
    phi, Q = exact["phi"], np.array(list(CHARGES.values()))
    assert_allclose(phi[[0, -1]], [0, 3**0.5 / 2 * np.log(5)], rtol=1e-5)
    assert_allclose([exact["V"], exact.action.V(phi)], [6 * np.cosh(phi / 3**0.5)] * 2, rtol=1e-5)
    assert_allclose([exact["Z"], exact.action.Z(phi)], [np.exp(phi / 3**0.5)] * 2, rtol=1e-5)
    assert_allclose([exact.charge, exact.fermion.charge], 0.8, rtol=1e-6)
    assert_allclose(exact["state_entropy"], 4 * np.pi * (1 + Q) ** 1.5, rtol=1e-6)
    assert_allclose(exact["state_rho"], np.sqrt(3 * Q) * (1 + Q) ** 1.5, rtol=1e-6)
    sigma = hf.conductivity(hf.GubserRocha(4.0), exact["omega_over_T"] * exact["state_T"][0])
    assert_allclose(exact["predicted_re_sigma"][0], sigma.real, rtol=1e-5)
    assert exact.scalar_dimension == 1 and not exact.axions and not exact["state_resistivity"].any()


def test_exact_spectra_give_the_resistivity_of_a_non_analytic_theory():
    theory = build_theory(curvature=1.25, cubic=0.3, slope=0.5, Y=(0.3, -0.2))
    horizons = {"hot": (0.5, 1.2, 0.35, 0.6), "cold": (1.3, 2.5, 0.4, 1.2)}
    black_holes = [theory.black_hole(*data[:3], axion=data[3]) for data in horizons.values()]
    spectra = [
        make_spectrum(bulk, state=state) for state, bulk in zip(horizons, black_holes, strict=True)
    ]
    result = hf.fit(spectra, **OPTIONS, progress=False)
    assert result.status == "ok" and result.axions
    expected = [1 / hf.compute_dc_conductivity(bulk)[0, 0] for bulk in black_holes]
    assert_allclose(result["state_resistivity"], expected, rtol=1e-4)
    assert_allclose(result["state_axion"], [bulk.axion for bulk in black_holes], rtol=1e-4)
    assert_allclose(result.scalar_dimension, 0.5, rtol=1e-3)
    for name in "VZY":
        assert_allclose(result[name], getattr(theory, name)(result["phi"]), rtol=1e-3)
    prediction = result.predict(lambda bulk, _: hf.conductivity(bulk, 0.2), 2, state="cold")
    assert_allclose(prediction.value, hf.conductivity(black_holes[1], 0.2), rtol=1e-4)


def test_a_saved_result_predicts_a_held_out_black_hole(exact, tmp_path):
    exact.save(tmp_path / "fit.nc")
    loaded, truth = hf.load(tmp_path / "fit.nc"), build_gubser_rocha_black_hole(2.0)
    prediction = loaded.predict(
        lambda bulk, fermion: [bulk.entropy, hf.spectral(bulk, fermion, 1.0, 1.0)],
        draws=3,
        T_over_mu=truth.temperature / truth.chemical_potential,
        T=truth.temperature,
        boundary_condition=lambda phi_1, phi_2: phi_2 - phi_1**2 / 12**0.5,
    )
    assert_allclose(
        prediction.value, [truth.entropy, hf.spectral(truth, FERMION, 1.0, 1.0)], rtol=1e-5
    )
    assert prediction.state == "measured"
    beyond = loaded.predict(lambda bulk, _: bulk.entropy, draws=3, phi_H=2.5, rho=1.0)
    assert beyond.state == "not determined"
    assert_allclose(loaded.predict(lambda bulk, _: bulk.phi_H, state="=hot").value, 0.45954, 1e-4)


def test_the_command_joins_a_massless_fermion_with_transport_and_entropy(holofermi, tmp_path):
    rng = np.random.default_rng(0)
    for name, spectrum in zip("ab", make_series(hf.Fermion(0.0, 0.8)), strict=True):
        noisy = spectrum * (1 + 0.01 * rng.normal(size=spectrum.shape))
        hf.write_spectrum(noisy.assign_coords(sigma=0.01 * spectrum), tmp_path / f"{name}.csv")
    pd.DataFrame(make_conductivity_table()).assign(error=0.01).to_csv("sigma.csv", index=False)
    curve = [hf.GubserRocha(Q) for Q in np.geomspace(0.3, 8, 6)]
    rows = [(bulk.temperature, bulk.entropy, 0.005 * bulk.entropy) for bulk in curve]
    pd.DataFrame(rows, columns=["T", "entropy", "error"]).to_csv("s.csv", index=False)
    tables = "--conductivity sigma.csv --entropy s.csv"
    run = holofermi(f"fit a.csv b.csv --geometry ads4 --mass 0 --model emd --ideal {tables} -o out")
    assert run.status == 0 and ": ok" in run.out and "Δ = 1" in run.out
    states, action = pd.read_csv("out/states.csv"), pd.read_csv("out/action.csv")
    assert list(states.state) == ["cold", "'=hot"]
    half = (states.entropy_hi - states.entropy_lo) / 2
    assert all(abs(states.entropy - 4 * np.pi * np.array([5.0, 1.7]) ** 1.5) < 1.5 * half)
    assert all(half < 0.03 * states.entropy)
    assert not states[["axion", "resistivity", "resistivity_lo"]].any(axis=None)
    assert all((states.resistivity_hi > 0) & (states.resistivity_hi < 0.2))
    assert list(action) == ["phi", "V", "Z", "V_lo", "V_hi", "Z_lo", "Z_hi"]
    assert all(abs(action.Z - np.exp(action.phi / 3**0.5)) <= 0.75 * (action.Z_hi - action.Z_lo))
    assert "nothing is determined" in (tmp_path / "out/report.html").read_text()
    assert all((tmp_path / f"out/{name}.png").exists() for name in ("action", "conductivity"))


def test_einstein_maxwell_has_no_dilaton():
    result = hf.fit(make_spectrum(hf.EinsteinMaxwell(1.0)), **OPTIONS, progress=False)
    assert result.status == "ok" and not result.dilaton and result.phi_max < 1e-3
    assert_allclose(result.charge, 0.8 / 2, rtol=1e-6)
    _, low, high = result.predict(lambda bulk, _: bulk.axion, draws=20)
    assert 0 <= low <= high < 0.01


def test_the_free_model_is_preferred_for_a_geometry_without_an_action():
    bulk = hf.Background(lambda z: 1 - z**2, lambda z: 1 + 0.4 * z**2, lambda z: 1 - z)
    result = hf.fit(make_spectrum(bulk), **OPTIONS, compare=["free"], progress=False)
    assert result.status != "ok" and result.preferred_model == "free"


@pytest.mark.parametrize("model", ["emd", "gubser-rocha"])
def test_auxiliary_table_jacobians_match_finite_differences(model, double):
    entropy = {"T": [0.2, 0.3, 0.5], "s": [10.0, 20.0, 70.0]}
    options = OPTIONS | {
        "model": model,
        "conductivity": make_conductivity_table(),
        "entropy": entropy,
    }
    for dataset in build_problem(as_spectra(make_series()), FitSettings(**options)).datasets[3:5]:
        space = dataset.space
        theta, step = (
            space.prior.mean + 0.3 * space.prior.base_widths,
            1e-5 * space.prior.base_widths,
        )
        meshed = dataset.with_mesh(space.unpack(theta), 1e-9)
        jacobian = meshed.linearise(space.unpack(theta))[1]
        change = sum(part @ step[space.slices[name]] for name, part in jacobian.items())
        ahead, behind = (meshed.compute_residuals(space.unpack(theta + s)) for s in (step, -step))
        assert_allclose(change, (ahead - behind) / 2, rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conductivity": {"omega": [1.0], "re_sigma": [1.0]}}, "no single black hole"),
        ({"conductivity": {"omega": [1.0], "re_sigma": [1.0], "state": "warm"}}, "cold, =hot"),
        ({"conductivity": {"omega": [0.0], "re_sigma": [1.0], "state": "cold"}}, "Drude"),
        ({"entropy": {"entropy": [-1.0], "state": "cold"}}, "positive"),
        ({"entropy": {"entropy": [1.0, 2.0], "T": [0.1, 0.1]}}, "repeats"),
    ],
)
def test_an_invalid_auxiliary_table_raises(options, message):
    with pytest.raises(hf.InputError, match=message):
        hf.fit(make_series(), **OPTIONS, **options)
