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
    evaluation,
    plots,
    right_censored,
    study,
)
from pycox_isf.simulate import Weibull, censor

from .helpers import converge, split_rows

TRUTH, GROUPS, TIMES = Weibull(0.15, 1.3, 0.7), np.array([[0.0], [1.0]]), np.array([1.0, 2.5, 4.0])
KINDS = "right", "interval", "entry", "weights", "counts", "competing", "start-stop"
REASONS = {"interval": "order of events", "start-stop": "judges a forecast"}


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
    if kind == "counts":
        rows = np.c_[x, np.ceil(10 * durations) / 10, events]
        table, counts = np.unique(rows, axis=0, return_counts=True)
        return table[:, :1], right_censored(table[:, 1], table[:, 2], count=counts), None
    if kind == "weights":  # A case-control sample: a third of the censored stand for all.
        kept = events | (rng.random(n) < 1 / 3)
        return x[kept], y[kept], np.where(events, 0.5, 1.5)[kept]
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
    own, swapped = (
        np.average(model.log_likelihood(features, y), weights=getattr(y, "count", None))
        for features in (x, 1 - x)
    )
    assert own > swapped + 0.05
    ratio = diagnostics.hazard_ratio(model, GROUPS, 0, (0, 1), [0, 4])
    assert np.log(ratio.estimate.item()) == pytest.approx(0.7, abs=0.12)
    model.save("model")
    for twin in interface.load("model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(twin.predict_surv(GROUPS, times=TIMES), surv, atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_tools_for_every_kind(kind):
    model, (x, y, weights) = fitted(kind, ISFEstimator), observed(kind, 1000)
    assert plots.lifetimes(y, limit=20, ax=Figure().subplots()).get_legend()
    ax = plots.survival(model.predict_surv_df(x), y, weights=weights, ax=Figure().subplots())
    true = TRUTH.survival(GROUPS, TIMES).mean(0)
    for line in ax.lines:
        np.testing.assert_allclose(np.interp(TIMES, *line.get_data()), true, atol=0.05)

    gain = diagnostics.compare_likelihood(model, fitted(kind, ISF), x, y, weights=weights)
    assert abs(gain.estimate) < 0.02
    assert diagnostics.predictive_check(model, x, y, weights=weights, seed=0).p_values["all"] > 0.05
    report = evaluation.validate(model, x, y, 4, cause=1, weights=weights)
    assert report.scores.low.observed_expected < 1 < report.scores.high.observed_expected
    assert model.score(x, y, weights) > model.score(1 - x, y, weights) + 0.05

    models = ["ISFEstimator", "ISF"] + ["Cox"] * (kind == "competing")
    results = study.compare(models, x, y, weights=weights, folds=2, verbose=False)
    if kind in REASONS:
        assert results.likelihood_gain.min() > 0
    else:
        assert results.c_td.min() > 0.52


@pytest.mark.parametrize("kind", KINDS)
def test_scores_of_a_status(kind):
    model, (x, y, weights) = fitted(kind, ISFEstimator), observed(kind, 1000)
    times = np.linspace(0, 5, 51)

    def competing(cif):
        return EvalCompeting(cif, times, y, weights=weights).integrated_brier_score(1, TIMES)

    def single():
        return EvalSurv(model.predict_surv_df(x, times), y, weights=weights)

    cif = model.predict_cif(x, times)
    if kind in REASONS:
        for tool in single, lambda: competing(cif):
            with pytest.raises(ValueError, match=REASONS[kind]):
                tool()
        return
    truth = np.array([1 - TRUTH.survival(x, times).T] * len(cif)) / len(cif)
    assert competing(cif) == pytest.approx(competing(truth), abs=0.005)
    if kind != "competing":
        assert single().integrated_brier_score(TIMES) == pytest.approx(competing(cif))
        assert single().d_calibration().p_value > 0.01
        table = single().calibration_table(4)
        np.testing.assert_allclose(table.observed, table.predicted, atol=0.06)
