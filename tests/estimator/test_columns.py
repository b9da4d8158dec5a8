"""Columns as they are recorded: skewed, rare, with many levels, or too many of them."""

import numpy as np
import pandas as pd
import pytest

from pycox_isf import diagnostics

from ..helpers import estimate, observed


def test_three_hundred_sites_all_count(rng):
    site = rng.integers(300, size=6000)
    life = rng.exponential(np.exp(-rng.normal(size=300))[site])
    X = pd.DataFrame({"site": [f"s{number}" for number in site]})
    y = observed(life, rng.exponential(3, 6000))
    model = estimate(X[:4500], y[:4500])
    assert model.score(X[4500:], y[4500:]) > 0.70
    with pytest.warns(UserWarning, match="average level"):
        low, high = model.predict_surv_band(pd.DataFrame({"site": ["s1", "new"]}), [0.5])
    known, new = (high - low).iloc[0]
    assert new > 1.5 * known


def test_a_log_normal_lab_value_needs_no_log(rng):
    z = rng.normal(size=(2000, 4))
    y = observed(rng.exponential(np.exp(-z[:, 0])), rng.exponential(2, 2000))
    x = np.c_[np.exp(2 * z[:, 0]), z[:, 1:]]
    low = z[:, 0] < -1.28
    surv = estimate(x, y).predict_surv(x[low], 1.5)
    assert surv.mean() == pytest.approx(np.exp(-1.5 * np.exp(z[low, 0])).mean(), abs=0.06)


def test_a_rare_carrier_keeps_its_risk(rng):
    x = np.c_[np.arange(3000) < 30, rng.normal(size=(3000, 9))]
    life = rng.exponential(np.exp(-np.log(8) * x[:, 0] - 0.5 * x[:, 1]))
    model = estimate(x, observed(life, rng.uniform(0, 1, 3000)))
    ratio = diagnostics.hazard_ratio(model, x[:500], 0, (0, 1), [0, 0.2]).iloc[0]
    assert 6 < ratio.estimate < 10
    assert ratio.low < 8 < ratio.high


def test_columns_that_matter_only_together(rng):
    x = rng.normal(size=(3000, 6))
    y = observed(rng.exponential(np.exp(-x[:, 0] * x[:, 1])), 2)
    assert estimate(x[:2000], y[:2000]).score(x[2000:], y[2000:]) > 0.65


def test_a_signal_spread_over_more_columns_than_rows(rng):
    hidden = rng.normal(size=600)
    x = 0.15 * hidden[:, None] + rng.normal(size=(600, 1000))
    y = observed(rng.exponential(np.exp(-hidden)), 2)
    model = estimate(x[:150], y[:150])
    assert model.score(x[150:], y[150:]) > 0.68
    summarised = min(set(range(1000)) - set(model.net.features.kept.tolist()))
    with pytest.raises(ValueError, match="fit on fewer columns"):
        diagnostics.hazard_ratio(model, x, summarised, (0, 1), [0, 1])


def test_an_effect_of_the_first_day_stays_there(rng):
    operated = rng.integers(2, size=(8000, 1))
    later = 1 + np.ceil(rng.exponential(500 + 500 * operated[:, 0]))
    days = np.where(rng.random(8000) < 0.002 + 0.048 * operated[:, 0], 1, later)
    model = estimate(operated, observed(days, 1500))
    assert 1 - model.predict_surv([[0], [1]], 1)[:, 0] == pytest.approx([0.002, 0.05], abs=0.006)
    ratio = diagnostics.hazard_ratio(model, operated[:1], 0, (0, 1), [1, 10]).iloc[0]
    assert ratio.high < 0.8  # The truth is 0.5, after 25 on the first day.
