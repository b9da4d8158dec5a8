import tracemalloc

import numpy as np
import pandas as pd
import pycox.evaluation
import pytest
from sksurv.metrics import concordance_index_censored

from pycox_isf import EvalSurv, evaluation, interval_censored, start_stop
from pycox_isf.simulate import Weibull, censor

from ..helpers import build, real_data

TRUTH = Weibull(0.3, 1.2, 1.0)


def study_of(n, seed):
    """True curves and their outcomes."""
    x, times = np.random.default_rng(seed).normal(size=n), np.linspace(0, 6, 61)
    y = censor(TRUTH.sample(x, seed=seed), end=6, dropout_rate=0.15, seed=seed)
    return pd.DataFrame(TRUTH.survival(x, times).T, times), y


def test_on_continuous_times_the_scores_are_pycoxs(monkeypatch):
    monkeypatch.setattr(evaluation.curve_scores, "BLOCK_VALUES", 3000)
    surv, y = study_of(500, 0)
    durations, events = y.lower, np.isfinite(y.upper).astype(int)
    own_censoring = surv**0.3
    times = np.linspace(0.03, 5.47, 20)
    for censoring in (
        "km",
        own_censoring,
        pycox.evaluation.EvalSurv(own_censoring, durations, events, steps="pre"),
    ):
        arguments = surv, durations, events, censoring, durations + events
        whole = EvalSurv(*arguments), pycox.evaluation.EvalSurv(*arguments)
        for name in "brier_score", "nbll", "integrated_brier_score", "integrated_nbll":
            for ours, theirs in whole, [scores[5:290] for scores in whole]:
                for cap in np.inf, 1.5:
                    found, expected = (
                        getattr(scores, name)(times, cap) for scores in (ours, theirs)
                    )
                    np.testing.assert_allclose(found, expected, atol=1e-6)
    found, expected = (scores.integrated_brier_score_admin(times) for scores in whole)
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("steps", ["post", "pre"])
@pytest.mark.parametrize("seed", range(12))
def test_concordance_is_pycoxs_under_ties(seed, steps):
    rng = np.random.default_rng(seed)
    n, rows = rng.integers(30, 600), rng.integers(2, 25)
    values = np.sort(rng.random((rows, n)).round(1 + seed % 3), 0)[::-1].astype("float32")
    surv = pd.DataFrame(values, np.sort(rng.choice(30, rows, replace=False)) / 2)
    arguments = surv, rng.integers(0, 17, n).astype(float), rng.integers(0, 2, n)
    ours, theirs = (kind(*arguments, steps=steps) for kind in (EvalSurv, pycox.evaluation.EvalSurv))
    for method in "adj_antolini", "antolini":
        assert ours.concordance_td(method) == pytest.approx(theirs.concordance_td(method), abs=1e-9)


def test_scores_are_near_pycoxs_on_real_data_and_equal_in_chunks(monkeypatch):
    x, durations, events = real_data("flchain")
    model, target = build(x.shape[1], (durations, events))
    model.fit(x, target, verbose=False)
    times = np.linspace(3, 4000, 50)

    def three(kind):
        ev = kind(model.predict_surv_df(x), durations, events, "km")
        return ev.concordance_td(), ev.integrated_brier_score(times), ev.integrated_nbll(times)

    np.testing.assert_allclose(three(EvalSurv), three(pycox.evaluation.EvalSurv), atol=1e-4)
    monkeypatch.setattr(evaluation.chunks, "CHUNK_VALUES", 400_000)
    chunked = evaluation.score_in_chunks(model, pd.DataFrame(x), (durations, events), times)
    np.testing.assert_allclose(chunked, three(EvalSurv), atol=1e-6)


def test_censoring_is_not_copied_per_subject():
    surv, y = study_of(5000, 0)
    EvalSurv(surv, y, censor_surv="km")
    tracemalloc.start()
    EvalSurv(surv, y, censor_surv="km")[np.arange(4000)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000**2 * 8 / 20


def test_auc_and_uno_without_censoring_are_plain_pair_counts():
    x = np.random.default_rng(0).normal(size=200)
    durations, times = TRUTH.sample(x, seed=0), np.array([0.0, 1, 3])
    scores = EvalSurv(pd.DataFrame(TRUTH.survival(x, times).T, times), durations, np.ones(200))
    expected = [(x[durations <= t, None] > x[durations > t]).mean() for t in (1, 3)]
    np.testing.assert_allclose(scores.auc([1, 3]), expected)
    harrell = concordance_index_censored(durations < 3, durations, x)[0]
    assert scores.concordance_uno(3) == pytest.approx(harrell)


def test_true_curves_are_calibrated_and_distorted_ones_are_not():
    p_values = [EvalSurv(*study_of(2000, seed)).d_calibration().p_value for seed in range(40)]
    assert np.mean(np.array(p_values) < 0.05) <= 0.1
    surv, y = study_of(4000, 0)
    assert all(EvalSurv(surv**power, y).d_calibration().p_value < 0.001 for power in (0.75, 1.3))
    table = EvalSurv(surv, y).calibration_table(2, groups=5)
    assert table.subjects.tolist() == [800] * 5
    np.testing.assert_allclose(table.observed, table.predicted, atol=0.04)
    assert table.observed.between(table.low, table.high).all()
    assert EvalSurv(surv, y).calibration_table(7).observed.isna().any()


def test_bootstrap_intervals_cover_at_about_their_level():
    truth = EvalSurv(*study_of(100_000, 999)).concordance_td()
    intervals = [EvalSurv(*study_of(150, s)).bootstrap(n=100, level=0.8, seed=s) for s in range(60)]
    assert np.mean([low < truth < high for _, low, high in intervals]) == pytest.approx(
        0.8, abs=0.13
    )


def test_a_paired_difference_is_tighter_than_either_score():
    surv, y = study_of(500, 0)
    good, worse = (EvalSurv(curves, y, censor_surv="km") for curves in (surv, surv**2))

    def brier(scores):
        return scores.integrated_brier_score(np.linspace(0, 4, 9))

    alone, paired = (worse.bootstrap(brier, other, n=100, seed=0) for other in (None, good))
    assert paired.estimate == pytest.approx(brier(worse) - brier(good))
    assert 0 < paired.low < paired.high < paired.low + (alone.high - alone.low)
    with pytest.raises(ValueError, match="same subjects"):
        good.bootstrap(other=good[::-1])


def test_bad_input():
    surv, y = study_of(20, 0)
    durations, events = y.lower, np.isfinite(y.upper).astype(int)
    holed = surv.copy()
    holed.iloc[3, 7] = np.nan
    for arguments, message in [
        ((holed, y), r"NaN.*\(column=7\)"),
        ((surv * 100, y), r"outside \[0, 1\]"),
        ((surv.iloc[:, 1:], y), "19 curves for 20 subjects"),
        ((surv[::-1], y), "must rise"),
        ((surv, durations, events + 1), "not 0 or 1"),
        ((surv, interval_censored(durations, durations + 1)), "order of events"),
        (
            (surv, start_stop(np.arange(20) // 2, np.arange(20), np.arange(1, 21), [0, 1] * 10)),
            "forecast",
        ),
        ((surv, durations, 0 * events), "No pair"),
    ]:
        with pytest.raises(ValueError, match=message):
            EvalSurv(*arguments).concordance_td()


def test_the_order_of_times_is_irrelevant_and_that_of_labels_is_not():
    surv, y = study_of(50, 0)
    scores = EvalSurv(surv, y, censor_surv="km")
    assert scores.integrated_brier_score([3, 1, 2, 1]) == scores.integrated_brier_score([1, 2, 3])
    with pytest.raises(ValueError, match="different orders"):
        EvalSurv(surv[[1, 0, *range(2, 50)]], pd.Series(y.lower), np.isfinite(y.upper))


def test_times_that_differ_by_round_off_score_as_ties():
    rng = np.random.default_rng(0)
    surv, y = study_of(400, 0)
    years, events, age = np.ceil(y.lower), np.isfinite(y.upper), rng.uniform(40, 80, 400)

    def scores(durations):
        found = EvalSurv(surv.iloc[::10], durations, events, "km")
        weighted = *found.brier_score([2, 3]), *found.auc([2]), found.concordance_uno(3)
        return found.concordance_td(), *weighted, *found.calibration_table(2).observed

    assert len(set(age + years - age)) > len(set(years))
    np.testing.assert_allclose(scores(age + years - age), scores(years), atol=1e-12)


def test_scores_on_the_day_that_the_study_closes(rng):
    rate = rng.lognormal(-5.5, 0.7, 2000)
    life = rng.exponential(1 / rate)
    surv = pd.DataFrame(np.exp(-np.outer(range(71), rate)))
    scores = EvalSurv(surv, life.clip(max=60), life <= 60)
    assert scores.brier_score([60]).item() == pytest.approx(
        np.mean(((life > 60) - surv.loc[60]) ** 2)
    )
    assert scores.auc([60]).item() == pytest.approx(
        np.mean(rate[life <= 60, None] > rate[life > 60])
    )
    assert scores.auc([0, 30, 60, 61]).isna().tolist() == [True, False, False, True]
    assert scores.brier_score([0, 61]).fillna(-1).tolist() == [0, -1]
    with pytest.warns(UserWarning, match="past follow-up"):
        assert scores.integrated_brier_score([0, 35, 70]) == scores.integrated_brier_score([0, 35])


def test_an_integrated_score_stays_within_its_curve():
    surv, y = study_of(500, 0)
    scores = EvalSurv(surv, y, censor_durations=y.lower + np.isfinite(y.upper))
    times = [0.1, 0.3, 5]
    for name in "brier_score", "nbll", "brier_score_admin", "nbll_admin":
        curve = getattr(scores, name)(np.array(times))
        assert curve.min() < getattr(scores, f"integrated_{name}")(times) < curve.max()


def test_curves_say_nothing_of_times_that_they_do_not_reach():
    surv, y = study_of(200, 0)
    for rows, time in ([50], 1), (range(11), 5):
        scores = EvalSurv(surv.iloc[rows], y)
        for score in scores.calibration_table, scores.auc, scores.brier_score:
            with pytest.raises(ValueError, match=f"say nothing of time {time}"):
                score(time)
    assert EvalSurv(surv.iloc[[50]], y).brier_score([0]).item() == 0


def test_the_truth_is_calibrated_on_whole_years(rng):
    chance = 1 - np.exp(-0.3 * rng.lognormal(0, 0.7, 2000))
    life, limit = rng.geometric(chance), rng.integers(1, 7, 2000)
    surv = pd.DataFrame((1 - chance) ** np.arange(7)[:, None])
    y = np.minimum(life, limit), life <= limit
    assert EvalSurv(surv, *y).d_calibration().p_value > 0.05
    assert EvalSurv(surv**1.4, *y).d_calibration().p_value < 0.001


def test_resamples_without_a_score_are_skipped_and_counted():
    surv, y = study_of(40, 0)
    scores = EvalSurv(surv, y.lower, y.lower <= np.sort(y.lower)[1])
    with pytest.warns(UserWarning, match=r"\d+ of 200 resamples had no score"):
        estimate, low, high = scores.bootstrap(n=200, seed=0)
    assert low < estimate < high
