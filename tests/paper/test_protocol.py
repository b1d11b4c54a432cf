import functools

import jax
import numpy as np
import pytest
from scipy import stats

import holofermi as hf
from holofermi.dirac import tsit5
from holofermi.fitting.datasets import build_problem
from holofermi.fitting.settings import FitSettings
from holofermi.paper import objective as losses
from holofermi.paper.method import check_cutoffs, check_residuals
from holofermi.spectra.data import as_spectrum

BULK, FERMION = hf.EinsteinMaxwell(1.0), hf.Fermion(0.25)
Z = np.linspace(0, 1, 201)


@pytest.fixture(scope="module")
def spectrum():
    omega, k = np.linspace(-1, 1, 40), np.linspace(0, 2, 20)
    return hf.gridded(omega, k, hf.spectral(BULK, FERMION, omega[:, None], k))


def fit_by_paper_method(spectrum, **options):
    options = {"mass": 0.25, "protocol": 0.1, "progress": False} | options
    return hf.fit(spectrum, "ads4", method="paper", **options)


@pytest.fixture(scope="module")
def result(spectrum):
    return fit_by_paper_method(spectrum)


def test_shortened_protocol_recovers_einstein_maxwell(result, spectrum):
    assert result.status == "ok"
    assert result.loss < 1e-9
    for name, truth in (("f", BULK.f), ("h", BULK.h), ("qA", BULK.A)):
        assert np.mean(abs(result[name][:-1] / truth(Z[:-1]) - 1)) < 0.01
    model = hf.spectral(result.background, result.fermion, result["omega"], result["k"])
    assert hf.itakura_saito(model, result["spectral"]) == pytest.approx(result.loss, 1e-3, 0)


def test_stage_lengths_and_candidate_counts(result):
    history, stage = result["loss_history"], result["stage"]
    assert np.bincount(stage).tolist() == [50, 10, 40, 200]
    assert [np.isfinite(history[stage == i][0]).sum() for i in range(4)] == [10, 20, 10, 5]
    assert np.nanmin(history) == pytest.approx(result.loss, 1e-2, 0)


def test_saved_result_has_candidates_mean_and_interval(result, tmp_path):
    result.save(tmp_path / "fit.nc")
    saved = hf.load(tmp_path / "fit.nc")
    draws = saved["qA_draws"][:, :-1]
    assert saved["theta_draws"].shape == (5, saved.blocks["weights"] + 3)
    assert saved.blocks["weights"] == 3 * 141
    assert (np.diff(saved["loss_draws"]) > 0).all()
    np.testing.assert_array_equal(saved["qA"][:-1], draws[0])
    np.testing.assert_allclose(saved["qA_mean"][:-1], draws.mean(0))
    interval = stats.t.interval(0.95, 4, draws.mean(0), stats.sem(draws))
    np.testing.assert_allclose([saved["qA_lo"][:-1], saved["qA_hi"][:-1]], interval)


def test_interrupted_run_is_reproducible_and_returns_best_candidate(result, spectrum):
    def raise_interrupt(line):
        if line.startswith("fine-tuning"):
            raise KeyboardInterrupt

    partial_result = fit_by_paper_method(spectrum, progress=raise_interrupt)
    assert (partial_result.status, partial_result.interrupted) == ("strained", True)
    assert "Training was interrupted" in " ".join(partial_result.reasons)
    np.testing.assert_array_equal(partial_result["loss_history"], result["loss_history"][:60])
    assert partial_result.loss < 1.2 * np.nanmin(partial_result["loss_history"])


@pytest.mark.parametrize("boundary", ["ads4", "ads2"])
def test_solvers_agree_on_loss_and_gradient(boundary, double, monkeypatch):
    # With the cutoffs moved out of the way, the two must solve the same problem.
    tight = functools.partial(tsit5.compute_cutoff_log_spectral, cutoffs=(1 - 1e-10, 1e-8))
    monkeypatch.setattr(tsit5, "compute_cutoff_log_spectral", tight)
    monkeypatch.setattr(losses, "TOLERANCE", 1e-8)
    laboratory, rng = boundary == "ads2", np.random.default_rng(3)
    values = rng.uniform(0.5, 2, (5, 4))
    points = as_spectrum(hf.gridded(np.linspace(-2, 1, 5), [0.1, 0.4, 0.6, 1], values, laboratory))
    # At this temperature one eV is one bulk unit.
    options = {"temperature": 1846.9, "k_fermi": 0.5} if laboratory else {"mass": 0.1}
    settings = FitSettings(boundary, model=hf.NeuralGeometry(boundary), ideal=True, **options)
    (dataset,) = build_problem([points], settings).datasets
    arguments = dataset.observable.forward, losses.Target.from_dataset(dataset)
    theta, outputs = losses.Collocation.from_forward(*arguments).draw_starts(rng, 1)[0], []
    unoptimised = {"xla_backend_optimization_level": 0}  # each program runs once
    for solver in losses.SOLVERS.values():
        objective = solver.from_forward(*arguments)
        loss, mesh = objective.evaluate_loss(theta)
        total, gradient = jax.jit(solver.compute_value_and_grad, compiler_options=unoptimised)(
            objective, theta, mesh, np.arange(20), 0, 20
        )
        assert total / 20 == pytest.approx(loss, rel=1e-9)
        outputs.append((loss, gradient))
    (collocation_loss, collocation_gradient), (tsit5_loss, tsit5_gradient) = outputs
    assert collocation_loss == pytest.approx(tsit5_loss, rel=5e-5)
    assert np.linalg.norm(collocation_gradient - tsit5_gradient) < 1e-4 * np.linalg.norm(
        collocation_gradient
    )


def test_default_optimiser_fits_mlp_model():
    omega, k, z = np.linspace(-1, 1, 10), np.linspace(0, 2, 8), Z[:-1]
    values = hf.spectral(BULK, hf.Fermion(0.25, -1.0), omega[:, None], k)
    fit = hf.fit(hf.gridded(omega, k, values), "ads4", mass=0.25, model="mlp", ideal=True)
    assert (fit.status, fit.model) == ("ok", "mlp")
    for name, truth in (("f", BULK.f(z)), ("h", 1.0), ("qA", -BULK.A(z))):
        assert np.mean(abs(fit[name][:-1] / truth - 1)) < 1e-3


@pytest.mark.parametrize(
    ("mre", "smooth", "status", "words"),
    [
        (1e-4, 1e-4, "ok", ""),
        (0.01, 0.01, "strained", "smooth pattern"),
        (0.1, 0.1, "failed", "smooth pattern"),
        (0.01, 0.0, "strained", "no prior"),
        (0.5, 0.0, "failed", "scatter"),
    ],
)
def test_residual_check_flags_misfit_and_noise(mre, smooth, status, words):
    check = check_residuals(mre, smooth, tolerance=1e-3)
    assert check.outcome == status
    assert words in check.message


def test_tsit5_cutoffs_affect_only_training_loss(spectrum):
    empty_stage = hf.AdamStage(1e-3, 64, epochs=0, survivors=2)
    empty_protocol = hf.Protocol(
        2, empty_stage, variants=0, fine_tuning=empty_stage, deepening=empty_stage, bfgs_steps=0
    )
    subsample = spectrum[::8, ::5]
    fit = fit_by_paper_method(subsample, solver="tsit5", protocol=empty_protocol, mass=-0.49)
    points = fit.background, fit.fermion, fit["omega"], fit["k"]
    for loss, solver in ((fit.loss, hf.spectral), (fit.training_loss, hf.cutoff_spectral)):
        assert loss == pytest.approx(hf.itakura_saito(solver(*points), fit["spectral"]), rel=1e-3)
    assert fit.status == "failed"


def test_cutoff_dependent_fit_is_strained():
    assert check_cutoffs(training_loss=1e-10, loss=1e-6).outcome == "strained"
    assert check_cutoffs(training_loss=1e-6, loss=2e-6).outcome == "ok"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mass": None}, "needs `mass`"),
        ({"extremal": True}, "`extremal`"),
        ({"model": "gubser-rocha"}, "`model`"),
        ({"posterior": "nuts"}, "no posterior"),
        ({"solver": "euler"}, "collocation or tsit5"),
        ({"protocol": 0}, "`protocol`"),
        ({"protocol": "short"}, "`protocol`"),
        ({"T_H": -1}, "`T_H`"),
    ],
)
def test_invalid_options_raise(spectrum, options, words):
    with pytest.raises(hf.InputError, match=words):
        fit_by_paper_method(spectrum, **options)


def test_incompatible_options_and_data_raise(spectrum):
    with pytest.raises(hf.InputError, match='require `method="paper"`'):
        hf.fit(spectrum, "ads4", solver="tsit5")
    with pytest.raises(hf.InputError, match="drop `fermi_level_error`"):
        FitSettings("ads2", method="paper", k_fermi=0.455, fermi_level_error=0.01)
    with pytest.raises(hf.InputError, match="not positive"):
        fit_by_paper_method((spectrum - 0.05).assign_coords(sigma=0.1 + 0 * spectrum))
