"""Parameters, stages, model selection, model averaging and summaries."""

import json
from typing import NamedTuple

import numpy as np
import pytest

import holofermi as hf
from holofermi.inference.averaging import Samples, compute_model_weight
from holofermi.inference.parameter import to_parameter
from holofermi.inference.result import sanitize_summary
from holofermi.inference.selection import DECISIVE_GAIN, Candidate, rank_models, select_model
from holofermi.inference.stages import Stage, run_stages


def test_a_parameter_becomes_a_prior_within_both_ranges():
    prior = hf.Parameter(0.6, bounds=(0.4, 2.0)).build_prior("alpha", upper=1.0)
    assert (prior.mean[0], prior.lower, prior.upper) == (0.6, 0.4, 1.0)
    assert prior.base_widths[0] == pytest.approx(1.6)
    assert not to_parameter("beta", 3.5).build_prior("beta").free.any()


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"bounds": (2, 3)}, "bounds"),
        ({"bounds": 1}, "bounds"),
        ({"sigma": -1}, "sigma"),
        ({"scope": "band"}, "scope"),
    ],
)
def test_an_invalid_parameter_raises(options, name):
    with pytest.raises(hf.InputError, match=name):
        hf.Parameter(1.0, **options)


class Fit(NamedTuple):
    features: frozenset

    @property
    def score(self):
        """The feature "proxy" explains a part of what "true" does, and "noise" nothing."""
        explained = 300 if "true" in self.features else 100 * ("proxy" in self.features)
        return 2 * len(self.features) - explained


def test_selection_removes_a_feature_that_a_later_one_replaces():
    def fit_toggled(fit, name):
        if name == "invalid":
            raise FloatingPointError
        return Fit(fit.features ^ {name})

    def propose(fit):
        for name in ("invalid", "noise", "proxy", "true"):
            min_gain = -DECISIVE_GAIN if name in fit.features else DECISIVE_GAIN
            yield Candidate(name, lambda name=name: fit_toggled(fit, name), min_gain=min_gain)

    selection = select_model(Fit(frozenset()), propose)
    assert selection.fit.features == {"true"}
    assert selection.gains == {"true": 198}
    assert set(selection.rejected) == {"noise", "true"}


def test_models_are_ranked_and_averaged_by_their_scores():
    assert list(rank_models({"a": 7.0, "b": 5.0}).items()) == [("b", 0.0), ("a", 2.0)]
    weight = compute_model_weight(2 * np.log(3))
    samples = Samples(np.array(1.0), np.ones(400))
    averaged = samples.average_models([np.array(2.0)], [weight], np.random.default_rng(0))
    assert np.mean(averaged.draws == 3) == 0.25
    assert averaged.error == pytest.approx(1)


def test_only_stages_that_change_the_state_are_logged():
    stages = [Stage("skip", lambda items: items), Stage("add", lambda items: [*items, 2], "adding")]
    messages = []
    state, log = run_stages([1], stages, messages.append, lambda items: {"count": len(items)})
    assert (state, messages) == ([1, 2], ["adding"])
    assert [(entry["name"], entry["count"]) for entry in log] == [("add", 2)]


def test_a_sanitized_summary_is_strict_json():
    summary = {"a": (np.float32(0.5), np.inf), "b": np.array([1, 2]), "c": {"d": np.bool_(True)}}
    text = json.dumps(sanitize_summary(summary), allow_nan=False)
    assert json.loads(text) == {"a": [0.5, None], "b": [1, 2], "c": {"d": True}}
