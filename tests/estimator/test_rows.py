"""Counts, copies, weights and groups."""

import numpy as np
import pandas as pd
import pytest

from pycox_isf import diagnostics, right_censored
from pycox_isf.data.outcomes import Outcomes
from pycox_isf.estimator.sample import Sample

from ..helpers import estimate, observed, split_rows


def worth(model):
    return model.summary().overview["worth in independent rows"]


def band_width(model, x, time):
    low, high = model.predict_surv_band(x, [time])
    return (high - low).mean(axis=None)


def test_a_life_table_equals_its_rows(rng):
    arm = rng.integers(2, size=20_000)
    months = np.ceil(rng.exponential(np.exp(-arm) / 0.08))
    rows = pd.DataFrame({"arm": arm, "month": months.clip(max=6), "died": months <= 6})
    table = rows.value_counts().reset_index()
    by_rows = estimate(rows[["arm"]], (rows.month, rows.died))
    by_counts = estimate(
        table[["arm"]], right_censored(table.month, table.died, count=table["count"])
    )
    arms = pd.DataFrame({"arm": [0, 1]})
    surv = by_counts.predict_surv(arms, 6)
    assert surv[:, 0] == pytest.approx([0.617, 0.269], abs=0.015)
    assert surv == pytest.approx(by_rows.predict_surv(arms, 6), abs=1e-6)
    binomial = 2 * 1.645 * np.sqrt(surv * (1 - surv) / 10_000).mean()
    assert band_width(by_counts, arms, 6) == pytest.approx(binomial, rel=0.3)


def test_rows_given_twice_or_shuffled_teach_nothing_more(rng):
    x = rng.normal(size=(500, 10))
    y = observed(rng.exponential(1, 500), rng.exponential(2, 500))
    once = estimate(x, y).predict_surv(x, 0.7)
    assert once.std() < 0.06
    twice = rng.permutation(np.r_[:500, :500])
    assert estimate(x[twice], y[twice]).predict_surv(x, 0.7) == pytest.approx(once, abs=1e-4)


def test_a_bootstrap_sample_is_no_surer_than_its_source(rng):
    x = rng.normal(size=(500, 10))
    y = observed(rng.exponential(1, 500), rng.exponential(2, 500))
    drawn = rng.integers(500, size=500)
    model = estimate(x[drawn], y[drawn])
    assert model.predict_surv(x, 0.7).std() < 0.08
    assert 180 < worth(model) < 330


def test_rows_that_coincide_by_chance_are_all_subjects(rng):
    x = np.c_[rng.integers(65, 90, 1000), rng.integers(1, 60, 1000), rng.integers(2, size=1000)]
    model = estimate(x, observed(rng.exponential(12, 1000), 5))
    assert worth(model) == 1000


@pytest.mark.parametrize(("least", "most", "decimals"), [(0.9, 1.1, 5), (500, 3000, 0), (1, 3, 0)])
@pytest.mark.parametrize("ages", [1, 40])
def test_a_surveys_rows_are_one_subject_each(rng, least, most, decimals, ages):
    x = np.c_[rng.integers(2, size=3000), rng.integers(ages, size=3000)]
    y = observed(np.ceil(rng.exponential(5 + 5 * x[:, 0])), 5)
    weights = rng.uniform(least, most, 3000).round(decimals) / 7
    model = estimate(x, y, sample_weight=weights)
    assert 2300 < worth(model) <= 3000
    assert model.predict_surv([[0, 0], [1, 0]], 5)[:, 0] == pytest.approx([0.37, 0.61], abs=0.06)


@pytest.mark.parametrize("counts", [[100, 100, 100, 900], [100, 99, 100, 900], [500, 0, 0, 500]])
@pytest.mark.parametrize("as_rows", [False, True])
def test_the_smallest_tables_of_counts(counts, as_rows):
    x, y = np.array([[0], [0], [1], [1]]), right_censored([1] * 4, [1, 0, 1, 0])
    counted = right_censored([1] * 4, [1, 0, 1, 0], count=counts)
    rows = np.arange(4).repeat(counts)
    model = estimate(x[rows], y[rows]) if as_rows else estimate(x, counted)
    alive = np.divide(counts[1::2], np.add(counts[::2], counts[1::2]))
    assert model.predict_surv([[0], [1]], 1)[:, 0] == pytest.approx(alive, abs=0.025)


def test_rare_events_make_no_copies_of_the_spared(rng):
    x = np.c_[rng.integers(20, 80, 5000), rng.integers(5, size=5000), rng.integers(2, size=5000)]
    assert worth(estimate(x, (np.ones(5000), rng.random(5000) < 0.01))) == 5000


def test_an_effect_given_by_cluster_is_as_unsure_among_other_columns(rng):
    cluster = np.arange(2000) % 20
    x = np.c_[cluster % 2, rng.normal(size=(2000, 20))]
    y = observed(rng.exponential(rng.lognormal(0, 0.7, 20)[cluster]), 2)
    widths = []
    for table in x[:, :1], x:
        model = estimate(table, y, groups=cluster)
        found = diagnostics.hazard_ratio(model, table, 0, (0, 1), [0, 1])
        widths.append(np.log(found.high / found.low).item())
    assert widths[1] == pytest.approx(widths[0], rel=0.3)


def test_the_scale_of_survey_weights_does_not_matter(data, rng):
    x, *y = data
    weights = rng.lognormal(size=len(x))
    small, large = (estimate(x, tuple(y), sample_weight=k * weights) for k in (0.001, 1000))
    assert small.predict_surv(x, 3) == pytest.approx(large.predict_surv(x, 3), abs=1e-3)
    assert band_width(large, x, 3) > band_width(estimate(x, tuple(y)), x, 3)


def test_splitting_follow_up_into_rows_adds_no_certainty(data):
    x, durations, events = data
    subjects, y = split_rows(durations, events, 6)
    whole = estimate(x, (durations, events))
    split = estimate(x[subjects], y)
    assert abs(split.predict_surv(x, 3) - whole.predict_surv(x, 3)).mean() < 0.02
    assert band_width(split, x, 3) == pytest.approx(band_width(whole, x, 3), rel=0.25)


def test_snapshots_of_one_machine_stay_together(rng):
    """Each machine's sensors have offsets of their own, which give its lifetime away."""
    lives = rng.gamma(16, 12, 170).astype(int)
    machine = np.concatenate([[k] * len(range(10, life, 6)) for k, life in enumerate(lives)])
    age = np.concatenate([np.arange(10, life, 6) for life in lives])
    left = lives[machine] - age
    wear = np.exp(-left / 40) + rng.normal(0, 0.1, len(age))
    offsets = rng.normal(size=(170, 8))[machine]
    X = np.c_[age, wear, offsets]
    train = machine < 70
    y = right_censored(left, np.ones(len(left)))
    model = estimate(X[train], y[train], groups=machine[train])
    low, high = model.predict_quantile(X[~train], [0.05, 0.95]).T
    assert np.mean((low <= left[~train]) & (left[~train] <= high + 0.5)) > 0.82
    assert worth(model) < train.sum() / 3


def test_a_group_is_held_out_whole(data, rng):
    x, durations, events = data
    groups = rng.integers(40, size=len(x))
    sample = Sample.gather(x, Outcomes.read(durations, events), np.ones(len(x)), groups, rng)
    assert pd.Series(sample.fold).groupby(sample.groups).nunique().max() == 1
    assert len(set(sample.fold)) == 5


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (np.arange(300) % 3, "3 groups.*column of X"),
        (np.arange(299), "299"),
        (np.zeros((300, 2)), "one column"),
        (np.r_[np.nan, 1:300], "group.*missing"),
    ],
)
def test_groups_that_cannot_work(data, groups, message):
    with pytest.raises(ValueError, match=message):
        estimate(data[0], data[1:], groups=groups)


def test_a_daily_life_table_of_400_000(rng):
    arm = rng.integers(2, size=400_000)
    life, closing = rng.exponential(600 * np.exp(-0.3 * arm)), np.where(arm, 360, 365)
    rows = pd.DataFrame(
        {"arm": arm, "day": np.ceil(life.clip(max=closing)), "died": life <= closing}
    )
    table = rows.value_counts().reset_index()
    model = estimate(table[["arm"]], right_censored(table.day, table.died, count=table["count"]))
    found = model.predict_surv([[0], [1]], 300)[:, 0]
    assert found == pytest.approx(np.exp(-0.5 * np.exp([0, 0.3])), abs=0.01)
    assert worth(model) == 400_000


def test_survey_weights_on_few_rows_of_flags_are_no_counts(rng):
    x = rng.integers(2, size=(128, 2))
    y = observed(rng.exponential(10, 128), rng.uniform(0, 25, 128))
    weights = rng.uniform(500, 5000, 128)
    large, small = (estimate(x, y, sample_weight=k * weights) for k in (1, 1e-4))
    assert large.predict_surv(x, 7) == pytest.approx(small.predict_surv(x, 7), abs=1e-3)
    assert worth(large) < 128


@pytest.mark.parametrize("flags", [4, 8])
def test_rows_of_flags_that_share_a_continuous_time_are_copies(rng, flags):
    x, y = rng.integers(2, size=(300, flags)), observed(rng.exponential(10, 300), np.inf)
    rows = np.arange(300).repeat(3)
    model = estimate(x[rows], y[rows])
    assert worth(model) == 300
    assert abs(model.predict_surv(x, 7) - np.exp(-0.7)).mean() < 0.06


@pytest.mark.parametrize("size", [5, 50])
def test_batches_that_fail_together_under_a_strong_effect_are_no_copies(rng, size):
    stress = rng.uniform(-1, 1, 100).repeat(size)
    weeks = np.ceil(10 * np.exp(-stress) * rng.weibull(8, len(stress)))
    y = Outcomes.read(observed(weeks, 20))
    sample = Sample.gather(stress[:, None], y, np.ones(len(y)), None, rng)
    assert sample.y.counts.sum() > 0.9 * len(y)


@pytest.mark.parametrize(("arms", "size"), [(3, 30), (3, 1000), (30, 300)])
def test_a_life_table_whose_arms_share_no_visit_has_no_copies(rng, arms, size):
    arm = np.arange(arms).repeat(size)
    years = np.ceil(rng.exponential(4, len(arm))).clip(max=5)
    y = Outcomes.read(years + arm / 100, years < 5)
    sample = Sample.gather(arm[:, None], y, np.ones(len(y)), None, rng)
    assert sample.y.counts.sum() == len(y)
