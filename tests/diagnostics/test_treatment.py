import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.preprocessing import OneHotEncoder

from benchmarks import effects
from pycox_isf import ISFEstimator, competing_risks, plots, right_censored
from pycox_isf.data.nonparametric import kaplan_meier
from pycox_isf.diagnostics import treatment_effect
from pycox_isf.diagnostics.leftovers import refit
from pycox_isf.simulate import Competing, Weibull

from ..helpers import observed

TRUTH = Weibull(0.2, 1, [-0.5, 0.8])


class Blind(BaseEstimator):
    """Kaplan-Meier's curve for all: a wrong model of the outcome."""

    def fit(self, X, y):
        self.y_ = y
        return self

    def predict_surv_df(self, X, times):
        curve = kaplan_meier(self.y_["time"], self.y_["event"], times)
        return pd.DataFrame(curve[:, None].repeat(len(X), 1))


def confounded(rng, n=8000, strength=1.0):
    frailty = rng.normal(size=n)
    return np.c_[rng.random(n) < expit(strength * frailty), frailty]


def arms(x):
    return (np.c_[np.full(len(x), arm), x[:, 1:]] for arm in (0, 1))


def true_gain(x, times):
    control, treated = (TRUTH.survival(table, times).mean(0) for table in arms(x))
    return treated - control


@pytest.mark.parametrize("whole_years", [False, True])
@pytest.mark.parametrize(
    ("estimator", "propensity"), [(Blind(), None), (ISFEstimator(n_splits=1), DummyClassifier())]
)
def test_one_right_model_is_enough(rng, estimator, propensity, whole_years):
    x = confounded(rng)
    life, limit = TRUTH.sample(x, seed=0), rng.exponential(6, len(x))
    y = observed(np.ceil(life), np.ceil(limit)) if whole_years else observed(life, limit)
    found = treatment_effect(estimator, x, y, 0, (0, 1), [1, 4], propensity=propensity, folds=2)
    assert found.estimate.to_numpy() == pytest.approx(true_gain(x, [1, 4]), abs=0.025)
    assert (found.high - found.low).max() < 0.07


def test_in_a_trial_without_covariates_it_is_the_gap_between_kaplan_meiers(rng):
    x = np.c_[np.arange(2000) % 2, np.zeros(2000)]
    y = observed(TRUTH.sample(x, seed=0), rng.exponential(5, 2000))
    found = treatment_effect(Blind(), x, y, 0, (0, 1), [2, 5])
    control, treated = (
        kaplan_meier(y.lower[arm::2], np.isfinite(y.upper[arm::2]), [2, 5]) for arm in (0, 1)
    )
    assert found.estimate.to_numpy() == pytest.approx(treated - control, abs=0.004)


def test_the_restricted_mean_is_the_area_under_the_difference(rng):
    x = confounded(rng, 3000)
    y = observed(TRUTH.sample(x, seed=0), rng.exponential(8, 3000))
    found = treatment_effect(CoxPHSurvivalAnalysis(), x, y, 0, (0, 1), [2, 5], rmst=True, folds=2)
    fine = np.linspace(0, 5, 500)
    assert (
        found.low[5] < np.trapezoid(true_gain(x, fine), fine) < found.high[5] < found.low[5] + 0.35
    )
    assert (
        plots.survival_differences(found, ax=Figure().subplots())
        .get_ylabel()
        .endswith("survival time")
    )


def test_one_causes_incidence(rng):
    x = confounded(rng, 4000)
    truth = Competing([TRUTH, Weibull(0.1, 1, [0.7, 0])])
    y = truth.sample(x, seed=0, dropout_rate=0.1)
    found = treatment_effect(ISFEstimator(n_splits=1), x, y, 0, (0, 1), [4], cause=2, folds=2)
    control, treated = (truth.incidence(table[:500], [4])[1].mean() for table in arms(x))
    assert found.estimate.item() == pytest.approx(treated - control, abs=0.035)


def test_the_colon_trial_gives_rs_effect():
    """riskRegression's `ate` on a Cox model: 0.112 (0.041 to 0.182)."""
    ((estimate, low, high),) = effects.colon_effect().to_numpy()
    assert estimate == pytest.approx(0.112, abs=0.015)
    assert high - low < 1.2 * (0.182 - 0.041)


def test_a_pipeline_on_a_trial_of_three_arms(rng):
    x = confounded(rng, 1500)
    arm = np.where(rng.random(1500) < 0.3, "other", np.where(x[:, 0], "drug", "none"))
    X = pd.DataFrame({"arm": pd.Categorical(arm), "frailty": x[:, 1]})
    model = make_pipeline(OneHotEncoder(), CoxPHSurvivalAnalysis())
    found = treatment_effect(
        model, X, observed(TRUTH.sample(x, seed=0), 5), "arm", ("none", "drug"), 3
    )
    assert found.low[3] < true_gain(x, [3]).item() < found.high[3]


def test_refusals(rng):
    x = confounded(rng, 600, strength=6)
    life = TRUTH.sample(x, seed=0)
    trial = np.c_[np.arange(600) % 2, x[:, 1]]
    rare = np.c_[np.arange(600) < 25, x[:, 1]]
    for table, y, values, time, message in [
        (x, observed(life, 5), (0, 1), 3, "overlap poorly.*no chance of"),
        (trial, observed(life, 5), (0, 2), 3, "is 2 in 0 rows"),
        (trial, observed(life, 5), (1, 1), 3, "must be a pair"),
        (trial, observed(life, 5), (0, 1), 9, "followed to time 9"),
        (rare, observed(life, np.where(rare[:, 0], 1, 9)), (0, 1), 3, "with 1 had almost no"),
        (trial, right_censored(life, life > 0, life / 2), (0, 1), 3, "Entry is delayed"),
    ]:
        with pytest.raises(ValueError, match=message):
            treatment_effect(Blind(), table, y, 0, values, [time])
    with pytest.raises(ValueError, match="`cause` must be one of"):
        treatment_effect(Blind(), trial, competing_risks(life, life > 0), 0, (0, 1), [3], cause=2)


def test_the_second_fit_leaves_each_subject_out(rng):
    x = np.c_[rng.normal(size=200), rng.integers(2, size=200)]
    treated = rng.random(200) < expit(x[:, 0] ** 2 - 1)
    residuals = (np.abs(x[:, 0]) + 0.3 * treated + rng.normal(0, 0.05, 200))[:, None]
    missed, left = refit(x, treated, residuals)
    confounding = residuals[treated].mean() - residuals[~treated].mean() - 0.3
    assert abs(missed - 0.3) < confounding / 4

    # A subject's own outcome moves its residual one for one, as it has no part in its fit.
    residuals[7] += 1
    assert refit(x, treated, residuals)[1][7] - left[7] == pytest.approx(1)


def test_the_second_fit_adds_little_noise_on_a_wide_table(rng):
    noise = rng.normal(size=(200, 50))
    _, left = refit(rng.normal(size=(200, 300)), rng.random(200) < 0.5, noise)
    assert 1 < left.var() / noise.var() < 1.1
