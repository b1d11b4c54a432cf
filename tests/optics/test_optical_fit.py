"""Fits of simulated spectra with a known truth, the command, and the measured LSCO."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import holofermi as hf
from holofermi import terms
from holofermi.optics.reading import split_array
from holofermi.optics.superconductivity import find_transition

LSCO = Path(__file__).parents[3] / "shared" / "optics"
TEMPERATURES = (50, 100, 200, 300)


def fit_optics(data, **options):
    return hf.fit_optics(data, 6.605, progress=False, **{"geometry": False} | options)


def assert_covers(result, key, truth, max_error):
    assert abs(result.summary[key] - truth) < 1.96 * result.summary[f"{key}_err"] < 1.96 * max_error


@pytest.fixture(scope="module")
def data():
    return hf.simulate_optics(TEMPERATURES, alpha=0.6, beta=3.8)


def test_power_law_and_its_resistivity_are_recovered(data):
    result = fit_optics(data)
    assert_covers(result, "alpha", 0.6, 0.07)
    assert_covers(result, "beta", 3.8, 0.5)
    assert result.temperatures == list(TEMPERATURES) and result.status == "ok"
    lines = [line["energy"] for line in result.phonon_lines]
    np.testing.assert_allclose(lines, [0.045, 0.085], rtol=0.01)
    table = result.tables()["resistivity"].set_index("temperature").loc[list(TEMPERATURES)]
    assert (table.resistivity_lo < data.resistivity).all()
    assert (data.resistivity < table.resistivity_hi).all()
    assert (table.resistivity_hi < 1.5 * data.resistivity).all()


def test_exact_data_give_the_parameters_and_the_self_energy():
    result = fit_optics(hf.simulate_optics(TEMPERATURES, alpha=0.7, calibration=0, noise=0))
    truth = {"alpha": 0.7, "beta": 3.4, "weight": 0.2, "lambda": 0.5, "G0": 0.01}
    assert {key: result.summary[key] for key in truth} == pytest.approx(truth, rel=0.03)
    assert result.preferred_model == "power-law-liquid" and result.misfit < 2e-3
    table = result.tables()["self_energy"].query("temperature == 100")
    sigma = (terms.Impurity(0.01) + terms.PowerLaw(0.5, 0.7, 3.4)).evaluate(table.energy, 0.4, 100)
    np.testing.assert_allclose(table.real - 1j * table.imag, sigma, rtol=0.05)


def test_fermi_liquid_with_phonons_is_no_strange_metal():
    result = fit_optics(hf.simulate_optics(TEMPERATURES, alpha=1, beta=np.pi, mode=(0.06, 0.5)))
    assert_covers(result, "alpha", 1.0, 0.4)
    assert result.phonon_scattering and not result.needs_geometry


def test_transition_of_a_clean_fermi_liquid_is_recognised():
    options = {"alpha": 1, "beta": np.pi, "offset": 0.005, "tc": 25}
    spectra = split_array(hf.simulate_optics((10, 40, 130, 210, 300), **options))
    assert find_transition(spectra, None)[0] == 10
    assert find_transition(spectra[1:], None)[0] == 0


def test_real_part_alone_is_fitted(data):
    result = fit_optics(data.real)
    assert_covers(result, "alpha", 0.6, 0.15)
    assert result.epsilon_infinity is None
    assert len(result.figures()["conductivity"].axes) == 1


def test_superconducting_temperatures_are_left_out():
    result = fit_optics(hf.simulate_optics((10, 25, *TEMPERATURES), tc=40))
    assert result.superconducting_temperatures == [10, 25]
    assert result.temperatures == list(TEMPERATURES)
    assert "superconductor" in result.notes[0]


def test_spectra_of_two_materials_are_a_misfit(data):
    mixed = data.copy()
    mixed[1] = hf.simulate_optics(100, coupling=2.0, offset=0.1)[0]
    result = fit_optics(mixed, temperature_range=(0, 400))
    assert (result.verdict, result.status) == ("misfit", "strained")
    assert "not to be quoted" in repr(result)


def test_fixed_values_and_a_custom_term(data):
    def compute_width(energy, k, temperature, slope, power):
        return slope * np.hypot(energy, 3.8 * 8.617333e-5 * temperature) ** power

    custom = terms.Custom(compute_width, slope=hf.Parameter(0.4), power=hf.Parameter(1.0, 0.5))
    result = fit_optics(data, self_energy=terms.Impurity() + custom, fixed={"weight": 0.2})
    _, low, high = result.parameters["power"]
    assert 1.0 < low < 1.2 < high < 1.4
    assert (result.weight, result.weight_err, result.alpha) == (0.2, 0, None)


def test_fitted_resistivity_narrows_the_interval(data):
    table = {"temperature": TEMPERATURES, "resistivity": 1.1 * data.resistivity.values}
    law = terms.Impurity() + terms.PowerLaw()
    compared = fit_optics(data, self_energy=law, resistivity=table)
    fitted = fit_optics(data, self_energy=law, resistivity=table, fit_resistivity=True)
    predicted = compared.arrays.resistivity.sel(rho_temperature=list(TEMPERATURES)).values
    assert compared.resistivity_ratio == pytest.approx(np.median(predicted / table["resistivity"]))
    assert fitted.resistivity_ratio == pytest.approx(1, abs=0.02)
    assert fitted["resistivity_hi"][-1] - fitted["resistivity_lo"][-1] < np.ptp(
        [compared["resistivity_hi"][-1], compared["resistivity_lo"][-1]]
    )


def test_sampled_posterior_holds_the_truth(data):
    law = terms.Impurity(0.01) + terms.PowerLaw(0.5, beta=3.8)
    options = {"self_energy": law, "fixed": {"weight": 0.2}, "posterior": "nuts"}
    result = fit_optics(data.sel(temperature=100), **options)
    assert result.intervals_from == "posterior"
    assert_covers(result, "alpha", 0.6, 0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"energy_range": (50, 400)}, "in eV"),
        ({"energy_range": (1, 2)}, "The data span"),
        ({"temperature_range": (400, 500)}, "holds none"),
        ({"fit_resistivity": True}, "give `resistivity`"),
        ({"fixed": {"k_F": 0.4}}, "no parameter"),
    ],
)
def test_invalid_options_are_rejected(options, message, data):
    with pytest.raises(hf.InputError, match=message):
        fit_optics(data, **options)


def test_opposite_sign_convention_is_rejected(data):
    with pytest.raises(hf.InputError, match="flip the sign"):
        fit_optics(data.conj())


def test_cut_shares_its_law_with_optics():
    sample, law = hf.SAMPLES["OD23K"], terms.Impurity() + terms.PowerLaw()
    cut = hf.simulate_cut("OD23K", 8, phonons=[], k_dependence=0)
    optics = hf.simulate_optics(TEMPERATURES, alpha=sample.alpha, beta=sample.beta, offset=0.015)
    options = {"self_energy": law, "bands": 1, "progress": False}
    result = hf.fit_cut(cut, 8, optics=optics, layer_spacing=6.605, **options)
    assert_covers(result, "beta", sample.beta, 0.5)  # which a cut at 8 K alone cannot fix
    assert_covers(result, "rate_ratio", 1.0, 0.1)


def test_commands_learn_the_geometry_of_a_black_hole(holofermi, monkeypatch):
    simulation = "simulate --optics --liquid black-hole --alpha 0.6 --temperature 50,150,300"
    assert holofermi(f"{simulation} -o sigma.csv").status == 0
    assert holofermi(f"{simulation} --gap 0.01 -o other.csv").status == 2
    run = holofermi("optics sigma.csv --layer-spacing 6.605 -o result")
    assert run.status == 0 and "One geometry describes all temperatures" in run.out
    result = hf.load("result")
    assert result.summary == json.loads(Path("result/summary.json").read_text())
    assert result.verdict == "undetermined"
    assert_covers(result, "nu_kF_learned", 0.6, 0.1)
    fields = pd.read_csv("result/fields.csv")
    assert ((fields.f_lo <= 1 - fields.z**2 + 1e-9) & (1 - fields.z**2 <= fields.f_hi + 1e-9)).all()
    figures = {"conductivity", "residuals", "scattering_rate", "resistivity", "geometry"}
    assert {path.stem for path in Path("result").glob("*.png")} == figures

    monkeypatch.setattr("sys.argv", ["optics_overview.py", "result"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/optics_overview.py"))
    assert Path("overview.png").is_file()


@pytest.mark.skipif(not LSCO.is_dir(), reason="The LSCO data are not part of the repository.")
def test_one_geometry_describes_lsco():
    data = hf.read_optics(LSCO / "lsco-p024-epsilon.txt")
    resistivity = LSCO / "lsco-p024-resistivity.txt"
    result = fit_optics(data, temperature_range=(40, 300), resistivity=resistivity, geometry=True)
    misfits = {model["model"]: model["misfit"] for model in result.models}
    assert misfits["learned-geometry"] < 0.028
    assert (result.one_geometry, result.needs_geometry) == (True, False)
    assert result.superconducting_temperatures == [9, 15]
    assert abs(result.alpha - 0.55) < result.alpha_err_within_law < 0.15
    assert result.alpha + 1.96 * result.alpha_err > 1  # the Fermi liquid is not rejected
