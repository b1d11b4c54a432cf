"""`posterior="nuts"` on a cut."""

import numpy as np
import pytest

import holofermi as hf
from holofermi import terms
from holofermi.inference import nuts


def test_the_sampled_exponent_respects_an_active_bound(monkeypatch):
    monkeypatch.setattr(nuts, "TARGET_EFFECTIVE_SAMPLES", 80)
    cut = hf.simulate_cut(
        "OD23K",
        30,
        hf.Instrument(counts=50_000, energy_resolution=0.02),
        v_bare=4,
        offset=0.06,
        phonons=(),
        energy=np.linspace(-0.2, 0.04, 41),
        k=np.linspace(0.25, 0.5, 51),
    )

    def fit_with_bound(upper, posterior):
        alpha = hf.Parameter(0.5, bounds=(0.4, upper))
        self_energy = terms.Impurity() + terms.PowerLaw(alpha=alpha, beta=3.5, k_dependence=1)
        return hf.fit_cut(cut, 30, self_energy=self_energy, posterior=posterior, progress=False)

    mode, low, high = fit_with_bound(1.0, "laplace").parameters["alpha"]
    result = fit_with_bound(mode, "nuts")
    sampler = result.summary["sampler"]
    assert result.summary["intervals_from"] == "posterior"
    assert min(sampler["ess"], sampler["ess_tail"]) >= 80
    # A bound at the mode leaves a half-normal distribution, whose mean is 0.80 standard deviations
    # below it, and whose 95% interval spans 0.03 to 2.24.
    distances = (mode - np.array(result.parameters["alpha"])) / ((high - low) / 3.92)
    assert distances[:2] == pytest.approx([0.80, 2.24], rel=0.35)
    assert 0 < distances[2] < 0.15
