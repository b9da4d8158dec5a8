from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from pycox_isf import diagnostics, plots
from pycox_isf.simulate import Competing, Weibull, censor

from ..helpers import estimate, split_rows

CAUSES = Competing([Weibull(0.15, 1, [0.7, 0]), Weibull(0.1, 1, [-0.5, 0.6])])


def cohort(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 4)), columns=["line", "bend", "noise", "$other$"])
    X["stage"] = pd.Categorical(rng.choice(["I", "II", "III"], n))
    X["ward"] = rng.choice(["a", "b", None], n)
    return X, Weibull(0.2, 1, 1).sample(true_risk(X), seed=seed)


def true_risk(X):
    return (0.8 * X.line + 0.4 * (X.bend**2 - 1) + 0.7 * (X.stage == "III")).to_numpy()


@pytest.fixture(scope="module")
def fitted():
    X, life = cohort(2000, 0)
    return estimate(X, censor(life, end=8))


@pytest.mark.parametrize("kind", ["right", "interval", "paths"])
def test_importance_finds_the_true_columns_and_gives_noise_none(fitted, kind):
    X, life = cohort(1500, 1)
    y = censor(life, end=8, visit_gap=1 if kind == "interval" else None, seed=0)
    if kind == "paths":
        subjects, y = split_rows(life.clip(max=8), life < 8, 2)
        X = X.iloc[subjects]
    table = diagnostics.importance(fitted, X, y, level=0.99)
    assert table.index[0] == "line"
    assert set(table.index[table.low > 0]) == {"line", "bend", "stage"}
    assert (table.high > 0).all()
    labels = plots.importance(table, ax=Figure().subplots()).get_yticklabels()
    assert [label.get_text() for label in labels] == list(table.index)


def test_importance_has_its_closed_form():
    truth = Weibull(1, 1, [0.5, 0])
    x = np.random.default_rng(0).normal(size=(20_000, 2))
    model = SimpleNamespace(
        predict_surv_df=lambda x, times: pd.DataFrame(truth.survival(x, times).T)
    )
    life = truth.sample(x, seed=0)
    table = diagnostics.importance(model, x, censor(life, end=0.1))
    rates = np.exp(0.5 * x[:, 0])
    lost = (life < 0.1) * np.log(rates) - (rates - rates.mean()) * life.clip(max=0.1)
    assert table.estimate[0] == pytest.approx(lost.mean(), abs=0.002)
    assert table.loc[1].tolist() == pytest.approx([0, 0, 0])


@pytest.mark.parametrize("column", ["bend", "stage"])
def test_the_partial_effect_follows_the_truth(fitted, column):
    X, _ = cohort(300, 2)
    table = diagnostics.partial_effect(fitted, X, column, 3)
    true = [
        1 - Weibull(0.2, 1, 1).survival(true_risk(X.assign(**{column: value})), [3]).mean()
        for value in table.index
    ]
    assert abs(table.estimate - true).mean() < 0.025
    assert ((table.low < true) & (true < table.high)).mean() > 0.6
    assert 0.02 < (table.high - table.low).mean() < 0.12
    ax = plots.partial_effect(table, ax=Figure().subplots())
    assert column in (ax.get_xlabel(), ax.get_ylabel())


def test_every_effect_takes_a_cause(rng):
    x = np.c_[rng.integers(2, size=4000), rng.normal(size=4000)]
    model = estimate(x, CAUSES.sample(x, seed=0, end=6))
    some, times = x[:200], [0, 2, 4]
    control, treated = (
        CAUSES.incidence(np.c_[np.full(200, a), some[:, 1]], times).mean(2) for a in (0, 1)
    )
    for cause, log_ratio in (1, 0.7), (2, -0.5):
        ratio = diagnostics.hazard_ratio(model, some, 0, (0, 1), [0, 4], cause=cause).iloc[0]
        assert np.log(ratio.estimate) == pytest.approx(log_ratio, abs=0.13)
        assert ratio.low < ratio.estimate < ratio.high < 1.4 * ratio.low
        rise = diagnostics.survival_difference(
            model, some, 0, (0, 1), times, cause=cause, level=0.99
        )
        assert rise.low[4] < (treated - control)[cause - 1, 2] < rise.high[4] < rise.low[4] + 0.1
        hazard = diagnostics.hazard_curve(model, [[0, 0]], times, cause=cause)
        np.testing.assert_allclose(hazard.estimate, CAUSES.causes[cause - 1].rate, rtol=0.2)
        along = diagnostics.partial_effect(model, some, 0, 4, cause=cause)
        np.testing.assert_allclose(
            along.estimate, [control[cause - 1, 2], treated[cause - 1, 2]], atol=0.03
        )
        own = rng.uniform(0, 5, 200)
        by_own = model.predict_cif(some, own, given=own / 2)[cause - 1].diagonal()
        np.testing.assert_allclose(
            model.predict_risk(some, own, given=own / 2, cause=cause), by_own, atol=1e-6
        )
        risk = model.risk_function(4, cause)(some)
        np.testing.assert_allclose(risk, model.predict_cif(some, 4)[cause - 1, 0], atol=1e-6)
    with pytest.raises(ValueError, match="no event of cause 3"):
        diagnostics.hazard_curve(model, some, times, cause=3)


def test_importance_for_one_cause(rng):
    x = rng.normal(size=(2400, 2))
    y = CAUSES.sample(x, end=8, seed=0)
    model = estimate(x[:1200], y[:1200])
    first, second = (diagnostics.importance(model, x[1200:], y[1200:], cause=k) for k in (1, 2))
    assert first.low[0] > 0.05
    assert abs(first.estimate[1]) < 0.01  # The second column moves the second cause alone.
    assert second.low[1] > 0.05


def test_shap_explains_a_raw_table(fitted):
    pytest.importorskip("shap")
    X, _ = cohort(30, 3)
    X = X.convert_dtypes()
    explained = diagnostics.shap_values(fitted, X[20:], 3, background=X[:20])
    total = explained.values.sum(1) + explained.base_values
    np.testing.assert_allclose(total, fitted.predict_risk(X[20:], 3), atol=1e-5)
    assert set(X.columns[abs(explained.values).mean(0) > 0.02]) == {"line", "bend", "stage"}


def test_shaps_plots_show_a_level_whole(data):
    shap = pytest.importorskip("shap")
    X = pd.DataFrame({"size": np.where(data[0][:, 0] > 0, ">50", "<=20"), "age": data[0][:, 1]})
    explanation = diagnostics.shap_values(estimate(X, data[1:]), X[X["size"] == ">50"][:1], 5, X)
    ax = shap.plots.bar(explanation[0], ax=Figure().subplots(), show=False)
    assert any(label.get_text().startswith(">50") for label in ax.get_yticklabels())
