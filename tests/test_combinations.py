"""Every kind of outcome against every interface: it gives the right answer, or says why not."""

import pickle
from functools import cache

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

from pycox_isf import (
    ISF,
    EvalCompeting,
    EvalSurv,
    ISFEstimator,
    competing_risks,
    diagnostics,
    plots,
    right_censored,
    study,
)
from pycox_isf.simulate import Weibull, censor

from .helpers import converge, split_rows

TRUTH, GROUPS, TIMES = Weibull(0.15, 1.3, 0.7), np.array([[0.0], [1.0]]), np.array([1.0, 2.5, 4.0])
KINDS = "right", "interval", "entry", "weights", "competing", "start-stop"
REASONS = {
    "interval": "lies in an interval",
    "entry": "Entry is delayed",
    "competing": "competing event",
    "start-stop": "Entry is delayed",
}


def observed(kind, n=4000):
    """Features, outcomes and weights that all stem from TRUTH."""
    x, rng = GROUPS[np.arange(n) % 2], np.random.default_rng(0)
    times = TRUTH.sample(x, seed=0)
    durations, events = times.clip(max=5), times < 5
    if kind == "interval":
        return x, censor(times, end=6, visit_gap=1, seed=0), None
    if kind == "entry":
        entry = rng.uniform(-2, 3, n).clip(0)
        seen = times > entry
        return x[seen], right_censored(durations[seen], events[seen], entry[seen]), None
    if kind == "competing":
        return x, competing_risks(durations, events * rng.integers(1, 3, n)), None
    if kind == "start-stop":
        subjects, y = split_rows(durations, events, 2)
        return x[subjects], y, None
    y = right_censored(durations, events)
    if kind == "weights":  # A case-control sample: a third of the censored stand for all.
        kept = events | (rng.random(n) < 1 / 3)
        return x[kept], y[kept], np.where(events, 1, 3)[kept]
    return x, y, None


@cache
def fitted(kind, interface):
    torch.manual_seed(0)
    x, y, weights = observed(kind)
    if interface is ISF:
        return converge(x, y, weights=weights, steps=150)
    return ISFEstimator(n_splits=1, random_state=0, verbose=False).fit(x, y, weights)


@pytest.mark.parametrize("interface", [ISF, ISFEstimator])
@pytest.mark.parametrize("kind", KINDS)
def test_models_find_the_truth_and_keep_it(kind, interface):
    model, (x, y, _) = fitted(kind, interface), observed(kind)
    surv = model.predict_surv(GROUPS, times=TIMES)
    np.testing.assert_allclose(surv, TRUTH.survival(GROUPS, TIMES), atol=0.035)
    median = (np.log(2) / (0.15 * np.exp(0.7))) ** (1 / 1.3)
    assert model.predict_quantile(GROUPS)[1] == pytest.approx(median, rel=0.08)
    own, swapped = (model.log_likelihood(features, y).mean() for features in (x, 1 - x))
    assert own > swapped + 0.05
    ratio = diagnostics.hazard_ratio(model, GROUPS, 0, (0, 1), [0, 4])
    assert np.log(ratio.estimate.item()) == pytest.approx(0.7, abs=0.12)
    model.save("model")
    for twin in interface.load("model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(twin.predict_surv(GROUPS, times=TIMES), surv, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_tools_for_right_censoring_take_nothing_else(kind):
    model, (x, y, _) = fitted(kind, ISFEstimator), observed(kind, 1000)
    if kind == "weights":  # These tools take no weights, so they need the whole cohort.
        x, y, _ = observed("right", 1000)
    surv = model.predict_surv_df(x)
    tools = [
        lambda: EvalSurv(surv, y).concordance_td("half_ties") > 0.55,
        lambda: model.score(x, y) > 0.55,
        lambda: study.compare("Cox", x, y, verbose=False).c_td.mean() > 0.55,
        lambda: diagnostics.predictive_check(model, x, y, seed=0).p_values["all"] > 0.05,
        lambda: len(plots.survival(surv, y, ax=Figure().subplots()).lines) == 2,
    ]
    for tool in tools:
        if kind in REASONS:
            with pytest.raises(ValueError, match=REASONS[kind]):
                tool()
        else:
            assert tool()


@pytest.mark.parametrize("kind", KINDS)
def test_tools_for_more_kinds(kind):
    model, (x, y, _) = fitted(kind, ISFEstimator), observed(kind, 400)
    assert plots.lifetimes(y, limit=20, ax=Figure().subplots()).get_legend()
    arguments = model, fitted(kind, ISF), x, y
    if kind == "competing":
        with pytest.raises(ValueError, match=REASONS[kind]):
            diagnostics.compare_likelihood(*arguments, bins=TIMES)
    else:
        assert abs(diagnostics.compare_likelihood(*arguments, bins=TIMES).estimate) < 0.02
    arguments = model.predict_cif(x, times=TIMES), TIMES, y
    if kind in REASONS and kind != "competing":
        with pytest.raises(ValueError, match=REASONS[kind]):
            EvalCompeting(*arguments)
    else:
        share = 0.5 if kind == "competing" else 1
        truth = share * (1 - TRUTH.survival(x, TIMES).T[None].repeat(model.net.causes, 0))
        best = EvalCompeting(truth, TIMES, y).integrated_brier_score(1, TIMES)
        found = EvalCompeting(*arguments).integrated_brier_score(1, TIMES)
        assert found == pytest.approx(best, abs=0.005)
