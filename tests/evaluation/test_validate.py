from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch
import torchtuples as tt
from joblib import Parallel
from pycox.models import DeepHit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.svm import FastSurvivalSVM

from benchmarks import validation
from benchmarks.validation import FIRST, cohort, model_of
from pycox_isf import (
    EvalSurv,
    ISFEstimator,
    competing_risks,
    diagnostics,
    interval_censored,
    right_censored,
    start_stop,
)
from pycox_isf.data.outcomes import Outcomes
from pycox_isf.evaluation import Censoring, survival_frame, validate
from pycox_isf.evaluation.binned import Bins
from pycox_isf.simulate import Weibull, censor

from ..helpers import observed, split_rows

TRUE = model_of(FIRST)
STEEP = model_of(Weibull(0.1, 1.2, [1.4, -0.8]))
NAMES = ["harrell_c", "uno_c", "auc", "brier", "ipa", "observed_expected", "slope", "ici"]


@pytest.fixture(autouse=True)
def _closed_figures():
    yield
    plt.close("all")


def width(report):
    return report.scores.high - report.scores.low


@pytest.mark.parametrize("name", validation.DESIGNS)
def test_intervals_cover_at_about_their_level(name):
    assert validation.covered(name, 60, Parallel(1), huge=100_000)[NAMES[:-1]].min() > 0.85


def test_the_truth_has_a_slope_of_one_though_its_hazards_cross(rng):
    truth = Weibull(0.15, 1, [0.3, 0], [0.5, 0])
    x = rng.normal(size=(20_000, 2))
    y = censor(truth.sample(x, seed=0), dropout_rate=0.1, seed=0)
    scores = validate(model_of(truth), x, y, 4).scores
    assert scores.low.slope < 1 < scores.high.slope < 1.1
    assert scores.low.ici == 0


def test_a_second_model_gives_paired_differences_and_a_plot():
    x, y = cohort(1000, 0)
    report = validate(TRUE, x, y, 4, other=STEEP)
    assert report.scores.index.tolist() == NAMES
    assert report.scores.estimate.slope / report.other.scores.estimate.slope == pytest.approx(
        2, 0.02
    )
    assert report.other.scores.low.ici > 0.04
    brier = report.differences.loc["brier"]
    assert brier.high < 0
    assert brier.high - brier.low < width(report).brier
    assert report.differences.loc["auc"].tolist() == pytest.approx([0, 0, 0], abs=1e-9)
    assert "difference" in repr(report)
    assert report._repr_html_().count("<table") == 1
    assert len(report.plot().axes) == 5
    curve = report.tables["calibration"]
    assert ((curve.low < curve.index) & (curve.index < curve.high)).mean() > 0.7
    groups = report.tables["groups"].risk.groupby(["group", "curve"]).last().unstack()
    np.testing.assert_allclose(groups.observed, groups.expected, atol=0.08)


def test_counts_are_subjects_and_copies_in_a_group_are_not(rng):
    x = rng.integers(3, size=(2000, 2)) - 1.0
    rows = pd.DataFrame(x).assign(year=np.ceil(FIRST.sample(x, seed=0)).clip(max=5))
    table = rows.value_counts().reset_index()

    def report(rows, **options):
        y = right_censored(rows.year, rows.year < 5, count=rows.get("count"))
        return validate(TRUE, rows[[0, 1]].to_numpy(), y, 3, **options)

    plain = report(rows)
    np.testing.assert_allclose(report(table).scores, plain.scores, atol=1e-4)
    np.testing.assert_allclose(
        report(rows, weights=np.full(2000, 700)).scores, plain.scores, atol=1e-4
    )
    twice = pd.concat([rows, rows])
    np.testing.assert_allclose(report(twice, groups=twice.index).scores, plain.scores, atol=1e-4)


@pytest.mark.parametrize("kind", ["visits", "own visits", "paths"])
def test_without_a_status_there_is_likelihood_and_calibration(rng, kind):
    x = rng.normal(size=(3000, 2))
    life = FIRST.sample(x, seed=0)
    if kind == "paths":
        subjects, y = split_rows(life.clip(max=6), life < 6, 3)
        x = x[subjects]
    elif kind == "visits":
        y = interval_censored(np.floor(life).clip(max=6), np.where(life < 6, np.ceil(life), np.inf))
    else:
        y = censor(life, end=7, visit_gap=1.5, seed=0)
    report = validate(TRUE, x, y, 4, other=model_of(Weibull(0.2, 1.2, [0.7, -0.4])))
    assert report.scores.low.likelihood_gain > 0.08
    assert report.differences.low.likelihood_gain > 0
    with_nothing_hidden = np.mean(life <= 4) / (1 - FIRST.survival(x, [4]).mean())
    assert report.scores.estimate.observed_expected == pytest.approx(with_nothing_hidden, abs=0.02)
    assert report.other.scores.high.observed_expected < 0.8
    assert len(report.plot().axes) == 1
    cohorts = y.subject % 30 if kind == "paths" else np.arange(3000) % 30
    assert 0.3 < diagnostics.predictive_check(TRUE, x, y, cohorts, seed=0).p_values.mean() < 0.65
    assert diagnostics.predictive_check(STEEP, x, y, x[:, 0] > 0, seed=0).p_values.max() < 0.02


def test_a_late_row_keeps_its_hazard_where_its_curve_from_0_underflows(rng):
    """A crisis multiplies the hazard by 600."""
    onset = rng.uniform(0, 10, 600)
    entry = np.r_[np.zeros(600), onset]
    exits = np.r_[onset, onset + rng.exponential(1 / 30, 600)]
    died = np.r_[rng.random(600) < 0.25, np.ones(600, bool)]
    rows = np.r_[np.ones(600, bool), ~died[:600]]
    y = start_stop(np.r_[:600, :600][rows], entry[rows], exits[rows], died[rows])
    x = (entry[rows, None] > 0) * 1.0
    model = ISFEstimator(random_state=0).fit(x, y)
    constant = model_of(Weibull(0.2))
    exact = (
        model.log_likelihood(x, y).sum() - (np.log(0.2) * died - 0.2 * (exits - entry))[rows].sum()
    )
    gain = diagnostics.compare_likelihood(model, constant, x, y, bins=np.arange(1, 12))
    assert gain.estimate == pytest.approx(exact / 600, rel=0.03)


def test_the_marginal_curve_of_intervals_is_turnbulls():
    """The likelihood is p1^3 p2^3 (p1 + p2)^6 p3^8 for the shares in (0, 1], (1, 2] and later."""
    y = Outcomes.read(
        interval_censored(*np.repeat([[0, 1, 0, 2], [1, 2, 2, np.inf]], [3, 3, 6, 8], 1))
    )
    bins = Bins.lay(y, 2)
    risks = bins.risk(bins.observed(torch.ones(20).double()), np.array([1, 2]), None)
    assert risks.numpy() == pytest.approx([0.3, 0.6], abs=1e-3)


def test_on_whole_years_the_true_model_is_the_likeliest():
    x, y = cohort(5000, 0, years=True)
    for rate in 0.085, 0.115:
        wrong = model_of(Weibull(rate, 1.2, [0.7, -0.4]))
        assert diagnostics.compare_likelihood(TRUE, wrong, x, y).estimate > 0.003


def test_between_whole_years_the_status_is_that_of_the_last_one():
    x, y = cohort(5000, 0, years=True)
    assert validate(TRUE, x, y, 2.9).scores.equals(validate(TRUE, x, y, 2).scores)
    times = np.linspace(0, 5, 101)
    true, lagging = (
        EvalSurv(survival_frame(TRUE, x, at).set_axis(times), y) for at in (times, 0.85 * times)
    )
    assert true.integrated_brier_score(times) < lagging.integrated_brier_score(times)


@pytest.mark.parametrize("intervals", [False, True])
def test_rows_of_no_weight_change_nothing(intervals):
    x, y = cohort(1500, 0, late=True)
    kept = y.entry > 1
    if intervals:
        y = interval_censored(np.maximum(y.lower - 0.3, y.entry + 1e-3), y.upper + 0.2, y.entry)
    found = validate(TRUE, x, y, 4, weights=kept).scores
    np.testing.assert_allclose(found, validate(TRUE, x[kept], y[kept], 4).scores, atol=1e-4)


def test_each_librarys_model_is_read():
    x, y = cohort(1500, 0)
    sksurv_y = Outcomes.read(y).to_sksurv()
    true = validate(TRUE, x, y, 4).scores.estimate

    class LikeLifelines:
        def predict_survival_function(self, table, times=None):
            """As a stratified model does, in an order of its own."""
            return pd.DataFrame(FIRST.survival(table, times).T, times, table.index).iloc[:, ::-1]

    for model in [
        CoxPHSurvivalAnalysis().fit(x, sksurv_y),
        make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis()).fit(x, sksurv_y),
        make_pipeline(StandardScaler(), ISFEstimator(random_state=0)).fit(x, y),
        [TRUE, TRUE],
        LikeLifelines(),
    ]:
        found = validate(model, x, y, 4).scores.estimate
        np.testing.assert_allclose(found.drop("slope"), true.drop("slope"), atol=0.06)
        assert (
            abs(survival_frame(model, x, [1, 4]).T - FIRST.survival(x, [1, 4])).mean(axis=None)
            < 0.03
        )
    for share in 1, 0:  # A risk score, and a predicted time.
        ranker = FastSurvivalSVM(rank_ratio=share, fit_intercept=not share).fit(x, sksurv_y)
        assert validate(ranker, x, y, 4).scores.estimate.to_dict() == pytest.approx(
            true[:3].to_dict(), abs=0.01
        )


def test_pycoxs_deephit_is_read_by_cause():
    x, y = cohort(300, 0, causes=2)
    net = torch.nn.Sequential(tt.practical.MLPVanilla(2, [4], 18), torch.nn.Unflatten(1, (2, 9)))
    model = DeepHit(net, device="cpu", duration_index=np.arange(9.0))
    risk = model.predict_cif(x.astype("float32"))[1, 4]
    same = SimpleNamespace(
        predict_surv_df=lambda _, times: pd.DataFrame(1 - np.outer(times / 4, risk))
    )
    found, expected = (validate(own, x, y, 4, cause=2).scores for own in (model, same))
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)


def test_a_pipelines_effect_is_unshrunk_and_has_its_band():
    x, y = cohort(300, 0)
    alone = ISFEstimator(random_state=0).fit(x, y)
    piped = make_pipeline(StandardScaler(), ISFEstimator(random_state=0)).fit(x, y)
    found, expected = (diagnostics.hazard_ratio(m, x, 1, (0, 1), [0, 4]) for m in (piped, alone))
    np.testing.assert_allclose(found, expected, rtol=0.01)


def test_a_model_with_one_prediction_for_all():
    x, y = cohort(500, 0)
    with torch.inference_mode():
        report = validate(model_of(Weibull(0.1)), x, y, 4)
    assert report.scores.estimate[:3].tolist() == pytest.approx([0.5] * 3)
    assert report.scores.estimate.isna().tolist() == [name == "slope" for name in NAMES]
    assert len(report.plot().axes) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 1825}, "Follow-up ends at 9.*unit"),
        ({"horizon": 0.5}, "No event occurs by time 0.5"),
        ({"horizon": [1, 2]}, "one time"),
        ({"cause": 2}, "No event of cause 2"),
        ({"X": np.zeros((3, 2))}, "`X` has 3"),
        ({"X": np.full((9, 2), np.nan)}, "NaN"),
        ({"weights": np.arange(9)}, "count="),
        ({"calibration": "loess"}, "must be one of"),
        ({"level": 95}, "between 0 and 1"),
    ],
)
def test_mistakes(options, message):
    y = right_censored(np.arange(1, 10), np.arange(1, 10) % 2)
    with pytest.raises(ValueError, match=message):
        validate(**{"model": TRUE, "X": np.zeros((9, 2)), "y": y, "horizon": 4} | options)


def test_the_slope_is_taken_at_the_horizon_unless_coxs_is_named(rng):
    """The effect ends after the first year."""
    x = rng.normal(size=(3000, 1))
    life = rng.exponential(10 * np.exp(-1.5 * x[:, 0]))
    y = observed(np.where(life > 1, 1 + rng.exponential(10, 3000), life), rng.uniform(0, 30, 3000))
    cox = CoxPHSurvivalAnalysis().fit(x, Outcomes.read(y).to_sksurv())
    default, given, named = (
        validate(cox, x, y, 10, **options)
        for options in ({}, {"censoring": Censoring(y)}, {"calibration": "cox"})
    )
    assert given.scores.estimate.slope == pytest.approx(default.scores.estimate.slope, abs=0.05)
    assert default.scores.high.slope < 0.8 < 1 < named.scores.estimate.slope
    assert "at the horizon" in repr(default)
    assert "by Cox's model" in named._repr_html_()


def test_coxs_calibration_refuses_a_cause_among_others():
    y = competing_risks(np.arange(1, 10), np.arange(9) % 3)
    with pytest.raises(ValueError, match="ignores competing events"):
        validate(TRUE, np.zeros((9, 2)), y, 4, cause=1, calibration="cox")


@pytest.mark.parametrize(
    ("deaths", "options", "reason"),
    [
        (1, {}, "too few events"),
        (9, {}, "in effect 9 independent"),
        (40, {"groups": np.arange(300) // 10}, "in effect 4 independent"),
        (40, {"weights": np.r_[100.5, np.ones(299)]}, "too few events"),
        (295, {}, "too few subjects without one"),
    ],
)
def test_with_few_events_the_limits_are_absent_and_the_report_says_why(
    rng, deaths, options, reason
):
    y = observed(np.where(np.arange(300) < deaths, rng.uniform(1, 8, 300), 11), 10)
    report = validate(TRUE, rng.normal(size=(300, 2)), y, 9, other=STEEP, **options)
    for table in report.scores, report.other.scores, report.differences:
        assert table.drop("harrell_c")[["low", "high"]].isna().all(axis=None)
        assert np.isnan(table.low.harrell_c) == (deaths < 295)
        assert np.isfinite(table.estimate.auc)
    assert reason in repr(report)
