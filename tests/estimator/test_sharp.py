"""Strong signals, on which a model that smooths over time goes far wrong."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import tasks
from pycox_isf import competing_risks, right_censored

from ..helpers import estimate, observed


def test_each_plan_has_its_own_spikes():
    x, months, left, hazards = tasks.renewals(13_000, seed=0)
    model = estimate(x[3000:], right_censored(months[3000:], left[3000:]))
    rows, month = np.arange(3000), months[:3000].astype(int)

    def loss(surv):
        drop = surv[rows, month - 1] - surv[rows, month]
        return -np.log(np.where(left[rows], drop, surv[rows, month])).mean()

    truth = np.c_[np.ones(3000), (1 - hazards[rows]).cumprod(1)]
    assert loss(model.predict_surv(x[rows], np.arange(37))) - loss(truth) < 0.02


def test_each_make_wears_out_at_its_own_age(rng):
    X = pd.DataFrame(
        {"make": rng.choice(list("ABCD"), 1000), "team": rng.choice(list("xyz"), 1000)}
    )
    age = X.make.map({"A": 80, "B": 92, "C": 65, "D": 88}) - 6 * (X.team == "z")
    life = age + (rng.random(1000) < 0.3)
    model = estimate(X, observed(life, rng.integers(1, 130, 1000)))
    usual = pd.DataFrame({"make": ["A"], "team": ["x"]})
    assert model.predict_surv(usual, [79, 80, 82])[0] == pytest.approx([1, 0.3, 0], abs=0.12)


@pytest.mark.parametrize("shape", [10, 30])
def test_lifetimes_with_little_scatter(rng, shape):
    x = np.c_[rng.uniform(-1, 1, 300), rng.normal(size=300)]
    scale = 1000 * np.exp(-x[:, 0])
    life = scale * rng.weibull(shape, 300)
    times = np.quantile(life, np.linspace(0.05, 0.95, 19))
    truth = np.exp(-((times / scale[:, None]) ** shape))
    falling = (truth > 0.05) & (truth < 0.95)
    model = estimate(x, observed(life, np.inf))
    low, high = (band.to_numpy().T for band in model.predict_surv_band(x, times, level=0.9))
    assert abs(model.predict_surv(x, times) - truth)[falling].mean() < 0.05
    assert ((low <= truth) & (truth <= high))[falling].mean() > 0.75


def test_one_survivor_of_the_highest_risk_moves_little(rng):
    x = rng.normal(size=(1000, 2))
    life = rng.weibull(4, 1000) * np.exp(-x[:, 0])
    before = estimate(x, observed(life, 2)).predict_surv(x, [0.3, 1])
    life[x[:, 0].argmax()] = 5
    after = estimate(x, observed(life, 2)).predict_surv(x, [0.3, 1])
    assert np.sqrt(np.mean((after - before) ** 2)) < 0.01


def test_on_three_visits_the_bands_do_not_depend_on_the_seed(rng):
    x = rng.normal(size=(1500, 3))
    years = np.ceil(2 * rng.weibull(4, 1500) * np.exp(x[:, 0] - x[:, 1] / 2))
    y = competing_risks(years.clip(max=3), (years <= 3) * rng.integers(1, 4, 1500))
    bands = (estimate(x, y, seed).predict_surv_band(x, [1, 2, 3]) for seed in range(3))
    widths = [(high - low).mean(axis=None) for low, high in bands]
    assert max(widths) < min(1.3 * min(widths), 0.15)
