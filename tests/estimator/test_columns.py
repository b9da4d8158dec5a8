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


def test_thousands_of_empty_levels_get_no_effects(rng):
    X = pd.DataFrame({"z": rng.normal(size=12_000)})
    X["postcode"] = pd.Categorical(rng.integers(3000, size=len(X)))
    model = estimate(X, observed(rng.exponential(np.exp(-0.5 * X.z)), np.inf))
    assert model.predict_surv(X[:1000].assign(z=0.0), [1]).std() < 0.025


@pytest.mark.parametrize("columns", [100, 450])
def test_held_out_rows_find_nothing_in_wide_noise(rng, columns):
    def gain():
        y = observed(rng.exponential(size=150), rng.exponential(3, 150))
        return estimate(rng.normal(size=(150, columns)), y).record_["held_out_gain"]

    assert np.median([gain() for _ in range(7)]) < 0.01


@pytest.mark.parametrize(("rows", "columns", "effect"), [(300, 1000, 0.6), (2000, 410, 0.2)])
def test_a_sparse_signal_is_found_among_many_columns(rng, rows, columns, effect):
    x = rng.normal(size=(rows + 500, columns))
    risk = effect * (x[:, 7] - x[:, 400])
    model = estimate(x[:rows], observed(rng.exponential(np.exp(-risk[:rows])), 2))
    assert {7, 400} <= set(model.net.features.kept.tolist())
    assert np.corrcoef(model.predict(x[rows:]), risk[rows:])[0, 1] > 0.85


def test_each_value_of_a_score_may_have_its_own_effect(rng):
    effects = np.array([0, 0.6, -0.3, 0.5, 0, 0.7, -0.4, 0.3, 0.8, 0, 0.5])
    score = rng.choice(11, 8000, p=np.r_[[0.04] * 10, 0.6])
    model = estimate(score[:, None], observed(rng.exponential(np.exp(-effects[score])), 2))
    found = np.log(-np.log(model.predict_surv(np.arange(11)[:, None], [0.7])[:, 0]) / 0.7)
    assert np.sqrt(np.mean((found - effects) ** 2)) < 0.1


def trial(rng, rows, numbers=8):
    """The treatment halves the hazard of those with the marker, and does nothing for the rest."""
    X = pd.DataFrame(rng.normal(size=(rows, numbers))).add_prefix("x")
    X = X.assign(treated=rng.integers(2, size=rows), marker=rng.integers(2, size=rows))
    rate = 0.15 * np.exp(0.5 * X.x0 + 0.3 * X.x1) * 0.5 ** (X.treated * X.marker)
    return X, observed(rng.exponential(1 / rate), rng.uniform(4, 8, rows))


def test_each_subgroup_gets_its_own_effect(rng):
    ratios = []
    for _ in range(12):
        X, y = trial(rng, 600)
        model = estimate(X, y)
        ratios += [
            diagnostics.hazard_ratio(model, rows, "treated", (0, 1), [0, 4], level=0.95)
            for _, rows in X.groupby("marker")
        ]
    found = pd.concat(ratios).assign(truth=[1, 0.5] * 12)
    assert np.log(found.estimate).groupby(found.truth).mean().to_numpy() == pytest.approx(
        np.log([0.5, 1]), abs=0.12
    )
    assert found.truth.between(found.low, found.high).mean() >= 0.85


def test_a_table_too_wide_for_products_gives_only_the_overall_effect(rng):
    X, y = trial(rng, 600, numbers=32)
    model = estimate(X, y)
    assert diagnostics.hazard_ratio(model, X, "treated", (0, 1), [0, 4]).high.item() < 1
    with pytest.raises(ValueError, match="column 'marker', and the table is too wide"):
        diagnostics.hazard_ratio(model, X[X.marker == 0], "treated", (0, 1), [0, 4])
    assert len(diagnostics.hazard_ratio(model, X[:20], "treated", (0, 1), [0, 4])) == 1


def test_the_middle_of_a_range_is_a_subgroup_too(rng):
    X = pd.DataFrame({"age": rng.normal(size=3000), "treated": rng.integers(2, size=3000)})
    middle = X.age.abs() < 0.6
    model = estimate(X, observed(rng.exponential(np.exp(0.7 * X.treated * ~middle)), 3))
    found = diagnostics.hazard_ratio(model, X[middle], "treated", (0, 1), [0, 1]).estimate.item()
    assert found == pytest.approx(1, abs=0.15)  # Over all rows it is 0.7.
