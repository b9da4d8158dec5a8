from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torchtuples as tt
from matplotlib.figure import Figure
from pycox.models import LogisticHazard
from scipy import stats
from sksurv.ensemble import RandomSurvivalForest
from sksurv.util import Surv

from pycox_isf import (
    EvalSurv,
    ISFEstimator,
    RandomWalkLoss,
    competing_risks,
    diagnostics,
    plots,
)
from pycox_isf.simulate import Weibull, censor

from ..helpers import build, estimate, mlp, split_rows

# Hazards 0.3 and 0.6 t cross at t = 0.5.
CROSSING = Weibull(0.3, 1.0, 0.0, np.log(2))
PROPORTIONAL = Weibull(0.9, 1.0, 0.2)


def oracle(truth):
    def predict_surv_df(x, times):
        return pd.DataFrame(truth.survival(x, times).T, times)

    return SimpleNamespace(predict_surv_df=predict_surv_df)


def trial(truth, n, seed=0):
    x = np.arange(n)[:, None] % 2.0
    return x, censor(truth.sample(x, seed=seed), end=6, dropout_rate=0.1, seed=seed)


def exponential_fit(x, y):
    rates = [np.isfinite(y.upper[x[:, 0] == g]).sum() / y.lower[x[:, 0] == g].sum() for g in (0, 1)]
    return oracle(Weibull(rates[0], 1, np.log(rates[1] / rates[0])))


def isf_fit(x, y):
    return ISFEstimator(n_splits=2, random_state=0, verbose=False).fit(x, y)


@pytest.fixture(scope="module")
def crossing():
    x, y = trial(CROSSING, 3000)
    return x, y, isf_fit(x, y), exponential_fit(x, y)


def test_simulated_times_follow_the_true_curve_under_every_censoring():
    x = np.ones(20_000)
    times = CROSSING.sample(x, seed=0)
    assert stats.kstest(times, stats.weibull_min(2, scale=0.3**-0.5).cdf).pvalue > 0.01
    y = censor(times, end=3, dropout_rate=0.2, first_look=0.4, visit_gap=0.5, seed=0)
    assert ((y.lower < times) & (times <= y.upper)).all()
    assert (y.upper >= 0.4).all()
    assert (y.lower <= 3).all()


def test_the_check_exposes_the_exponential_and_passes_isf(crossing):
    x, y, isf, exponential = crossing
    assert diagnostics.predictive_check(exponential, x, y, x[:, 0], seed=0).p_values[1] < 0.01
    assert diagnostics.predictive_check(isf, x, y, x[:, 0], seed=0).p_values.min() > 0.05


def test_the_check_rejects_the_truth_at_its_stated_rate():
    checks = [
        diagnostics.predictive_check(oracle(CROSSING), *trial(CROSSING, 100, s), n=49, seed=s)
        for s in range(100)
    ]
    assert np.mean([check.p_values["all"] <= 0.2 for check in checks]) == pytest.approx(
        0.2, abs=0.1
    )


def test_likelihood_prefers_isf_only_where_it_is_better(crossing):
    gain, error = diagnostics.compare_likelihood(*crossing[2:], *trial(CROSSING, 2000, 1))
    assert gain > 4 * error
    train, test = trial(PROPORTIONAL, 2000), trial(PROPORTIONAL, 2000, 1)
    gain, error = diagnostics.compare_likelihood(isf_fit(*train), exponential_fit(*train), *test)
    assert gain < 2 * error


def test_the_likelihood_difference_has_its_closed_form():
    (x, y), models = trial(PROPORTIONAL, 500), (oracle(Weibull(1.0)), oracle(Weibull(2.0)))
    gains = y.lower.clip(max=2) - np.log(2) * (y.upper <= 2)
    expected = gains.mean(), stats.sem(gains)
    assert diagnostics.compare_likelihood(*models, x, y, bins=[0.3, 2]) == pytest.approx(expected)
    subjects, rows = split_rows(y.lower, np.isfinite(y.upper), 3)
    found = diagnostics.compare_likelihood(*models, x[subjects], rows, bins=[0.3, 2])
    assert found == pytest.approx(expected)


def test_isfs_hazard_ratio_crosses_one_near_the_true_time(crossing):
    x, _, isf, _ = crossing
    ratio = diagnostics.hazard_ratio(isf, x[:2], 0, (0, 1), np.linspace(0, 2.5, 51))
    assert ratio.index[(ratio.estimate > 1).argmax()] == pytest.approx(0.5, abs=0.15)
    assert ratio.estimate.iloc[1] < 0.5
    assert ratio.low.iloc[-1] > 2


def test_effects_of_a_known_model():
    x, times = pd.DataFrame({"arm": [0, 1]}), np.array([0, 1, 2.0])
    ratio = diagnostics.hazard_ratio(oracle(CROSSING), x, "arm", (0, 1), times)
    np.testing.assert_allclose(ratio.estimate, [1, 3])
    assert ratio.low.isna().all()
    change = diagnostics.survival_difference(oracle(CROSSING), x, "arm", (0, 1), times)
    np.testing.assert_allclose(change.estimate, np.exp(-0.3 * times**2) - np.exp(-0.3 * times))
    models = [oracle(Weibull(np.exp(rate))) for rate in (-0.1, 0.1)]
    hazard = diagnostics.hazard_curve(models, x, times)
    np.testing.assert_allclose(np.log(hazard.high / hazard.estimate), 0.1645, atol=1e-4)


def test_the_random_walk_penalty_flattens_the_hazard(data):
    def roughness(strength):
        model, target = build(3, data[1:])
        model.loss = RandomWalkLoss(model.duration_index, strength)
        model.fit(data[0], target, 64, 30, verbose=False)
        return np.log(model.predict_hazard(data[0], times=np.linspace(0.5, 12, 24))).std(1).mean()

    assert roughness(0.1) < roughness(0.0) / 3


def test_plots_draw_their_data_and_keep_labels_as_text(crossing):
    x, y, isf, _ = crossing
    labels, times = np.where(x[:, 0], "_a", r"$\b$"), np.linspace(0, 3, 7)
    surv, figure = isf.predict_surv_df(x), Figure()
    axes = iter(figure.subplots(3, 3).ravel())
    ax = plots.survival(surv, y, labels, ax=next(axes))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"$\b$", "_a"]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), surv[0], atol=1e-4)
    check = diagnostics.predictive_check(isf, x, y, labels, n=20)
    ratio = diagnostics.hazard_ratio(isf, x[:2], 0, (0, 1), times)
    table = EvalSurv(surv, y).calibration_table(2)
    for plot, argument, drawn in [
        (plots.predictive_check, check, check.curves.observed[r"$\b$"]),
        (plots.hazard_ratios, {"ISF": ratio}, ratio.estimate),
        (plots.hazards, ratio, ratio.estimate),
        (plots.survival_differences, ratio, ratio.estimate),
        (plots.calibration, table, table.observed),
    ]:
        lines = plot(argument, ax=next(axes)).lines
        assert any(np.array_equal(line.get_ydata(), drawn) for line in lines)
    marks = plots.lifetimes(competing_risks([3, 1, 2], [0, 2, 1]), ax=next(axes)).lines
    assert [line.get_xydata().tolist() for line in marks] == [[[3, 2]], [[2, 1]], [[1, 0]]]
    (censored,) = plots.lifetimes(split_rows(np.ones(2), [0, 0], 3)[1], ax=next(axes)).lines
    assert censored.get_xdata().tolist() == [1, 1]
    figure.savefig("plots.png")


def test_refusals(crossing):
    x, y, isf, _ = crossing
    with pytest.raises(ValueError, match="hold cause 2, but the model knows 1"):
        diagnostics.compare_likelihood(isf, isf, x[:1], competing_risks([2], [2]))
    with pytest.raises(ValueError, match="Lengths differ"):
        diagnostics.predictive_check(isf, x, y, [0, 1])
    with pytest.raises(ValueError, match="`column` must be one of"):
        diagnostics.hazard_ratio(isf, pd.DataFrame(x), "arm", (0, 1), [0, 1])


def test_other_libraries_models_are_read():
    x, y = trial(Weibull(0.3, 1, -0.7), 2000)
    x, outcomes = np.c_[x, np.random.default_rng(0).random(2000)], (y.lower, y.upper < np.inf)
    forest = RandomSurvivalForest(30, min_samples_leaf=30, random_state=0)
    forest.fit(x, Surv.from_arrays(y.upper < np.inf, y.lower))
    labtrans = LogisticHazard.label_transform(13)
    target = labtrans.fit_transform(*outcomes)
    discrete = LogisticHazard(mlp(2, 13), tt.optim.Adam(0.01), duration_index=labtrans.cuts)
    discrete.fit(x.astype("float32"), target, 500, 40, verbose=False)
    for model in forest, discrete:
        ratio = diagnostics.hazard_ratio(model, pd.DataFrame(x[:200]), 0, (0, 1), [0, 1, 2, 3])
        np.testing.assert_allclose(np.log(ratio.estimate), -0.7, atol=0.35)


def test_a_band_from_some_rows_is_as_wide_as_from_all(data, monkeypatch):
    x = np.tile(data[0], (10, 1))
    contrast = estimate(data[0], data[1:]), x, 0, (0, 1), [2, 6]
    sampled = diagnostics.survival_difference(*contrast)
    monkeypatch.setattr(diagnostics.effects, "ROWS_FOR_BAND", len(x))
    pd.testing.assert_frame_equal(sampled, diagnostics.survival_difference(*contrast), atol=1e-3)
