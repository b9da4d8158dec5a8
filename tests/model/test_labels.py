import numpy as np
import pandas as pd
import pytest
import torch
from pycox.models import LogisticHazard
from sklearn.model_selection import train_test_split
from sksurv.util import Surv

from pycox_isf import (
    LabTransISF,
    competing_risks,
    interval_censored,
    right_censored,
    start_stop,
)

from ..helpers import build


@pytest.mark.parametrize("arguments", [(20,), (12, "quantiles"), (7, "equidistant", 1e-3)])
def test_cuts_are_pycoxs(data, arguments):
    expected = LogisticHazard.label_transform(*arguments).fit(*data[1:]).cuts
    np.testing.assert_allclose(LabTransISF(*arguments).fit(*data[1:]).cuts, expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("epsilon", [0.1, 0.3, 1 / 12])
def test_a_time_on_a_cut_belongs_to_the_cell_that_ends_there(epsilon, dtype):
    steps = np.arange(1, 3000)
    labtrans = LabTransISF(epsilon=epsilon)
    bounds, _ = labtrans.fit_transform((steps * epsilon).astype(dtype), steps > 0)
    np.testing.assert_array_equal(bounds[:, 2], steps)
    assert len(labtrans.cuts) == 3000


def test_zero_falls_in_the_first_cell_and_censoring_is_exact():
    bounds, events = LabTransISF([0, 2, 4]).transform([0, 3, 3], [1, 1, 0])
    assert bounds.tolist() == [[0, 0, 1], [0, 1, 2], [0, 1.5, 1.5]]
    assert events.tolist() == [1, 1, 0]


def test_late_events_are_censored_at_the_last_cut_and_counted():
    with pytest.warns(UserWarning, match="2 events fall after the last cut") as caught:
        bounds, events = LabTransISF([0, 2, 4]).transform([4, 5, 6, 7], [1, 1, 1, 0])
    assert caught[0].filename == __file__
    assert events.tolist() == [1, 0, 0, 0]
    assert (bounds[1:, 1] == 2).all()


def test_events_become_densities_only_where_entries_fall_inside_cells():
    on_cuts = LabTransISF([0, 2, 4]).fit_transform(right_censored([3, 1], [1, 1], [2, 0]))
    assert on_cuts[0].tolist() == [[1, 1, 2], [0, 0, 1]]
    labtrans = LabTransISF([0, 2, 4]).fit(right_censored([3, 1], [1, 1], [2.5, 0]))
    assert labtrans.transform([1, 3], [1, 1])[0].tolist() == [[0, 0, 1], [0, 1.5, 1.5]]


def test_visits_are_the_cuts_and_nobody_enters_or_leaves_between_them():
    y = right_censored([7, 30, 90] * 3 + [45, 90], [1] * 9 + [0, 1], [0] * 10 + [12])
    labtrans = LabTransISF()
    bounds, _ = labtrans.fit_transform(y)
    assert labtrans.cuts.tolist() == [0, 7, 30, 90]
    assert bounds[-2:].tolist() == [[0, 2, 2], [1, 2, 3]]


def test_the_same_grid_gives_the_same_target_however_it_is_asked_for():
    days = np.random.default_rng(0).choice([1, 7, 30, 90], 100)
    labtrans = LabTransISF(epsilon=1)
    expected = labtrans.fit_transform(days, days < 90)
    np.testing.assert_equal(LabTransISF(labtrans.cuts).transform(days, days < 90), expected)


@pytest.mark.parametrize(
    "times", [10**15 + np.arange(50), np.r_[1, 2, 3, 10**12], np.float32([5, 6, 2**24])]
)
def test_whole_numbers_are_never_tied(times):
    np.testing.assert_array_equal(right_censored(times, times > 0).lower, times)


def test_ties_do_not_chain():
    times = np.r_[1 + 1e-8 * np.arange(10), 2:10]
    np.testing.assert_array_equal(right_censored(times, times > 0).lower, times)


def test_calendar_seconds_are_not_taken_for_round_off():
    seconds = 1.7e9 + 10 * np.arange(10_000)
    np.testing.assert_array_equal(right_censored(seconds, seconds > 0).lower, seconds)


def test_a_heap_has_a_cell_to_itself(data):
    durations = np.r_[data[1], np.full(20, 6.0)]
    labtrans = LabTransISF().fit(durations, np.ones(320))
    cell = labtrans.cuts.tolist().index(6)
    assert labtrans.cuts[cell - 1] >= durations[durations < 6].max()


def test_times_that_differ_by_round_off_are_tied():
    rng = np.random.default_rng(0)
    years, age = rng.geometric(0.3, 500).astype(float), rng.uniform(40, 80, 500)
    found = LabTransISF().fit_transform(age + years - age, years < 9)
    np.testing.assert_equal(found, LabTransISF().fit_transform(years, years < 9))
    y = start_stop([1, 1], [0, 0.3], [0.1 + 0.2, 1], [0, 1])
    assert y.entry[1] == y.lower[0]


def test_default_grid_follows_whole_months_and_late_origins():
    months = np.random.default_rng(0).geometric(0.1, 5000).clip(max=12)
    assert LabTransISF().fit(months, months < 12).cuts.tolist() == list(range(13))
    ages = right_censored(70 + np.arange(1, 200) / 10, np.ones(199), np.full(199, 65.5))
    assert LabTransISF().fit(ages).cuts[0] == 65.5
    assert LabTransISF(epsilon=2).fit(ages).cuts[0] == 64


@pytest.mark.parametrize("seed", range(20))
def test_default_grid_does_not_depend_on_the_unit(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(2, 400))
    durations, events = np.ceil(rng.lognormal(3, rng.uniform(0.1, 2), n)), rng.random(n) < 0.6
    days, years = (LabTransISF().fit(durations / unit, events).cuts for unit in (1, 365.25))
    np.testing.assert_allclose(days, years * 365.25)


@pytest.mark.parametrize("grid", [(), (9, "quantiles"), (9,)])
def test_counts_are_repeated_rows(data, grid):
    (x, durations, events), counts = data, np.random.default_rng(0).integers(0, 40, 300)
    y, rows = right_censored(durations, events, count=counts), np.arange(300).repeat(counts)
    logs = []
    for features, outcomes in (x, y), (x[rows], (durations[rows], events[rows])):
        torch.manual_seed(0)
        model, target = build(3, outcomes, *grid, net=torch.nn.Linear(3, 32))
        model.optimizer = torch.optim.SGD(model.net.parameters(), 0.1)  # It sees the loss's scale.
        options = {"val_data": (features, target), "val_batch_size": 70, "verbose": False}
        logs.append(model.fit(features, target, len(rows), 3, **options).to_pandas())
    np.testing.assert_allclose(*logs, rtol=1e-4)


def test_small_batches_of_a_life_table_give_its_curve():
    deaths = np.round(1000 * 0.97 ** np.arange(12))
    y = right_censored(np.r_[1:13, 12], np.arange(13) < 12, count=np.r_[deaths, 30_000])
    x = np.zeros((13, 1))
    model, target = build(1, y, net=torch.nn.Linear(1, 32), lr=0.002)
    model.fit(x, target, 2, 40, verbose=False)
    alive = 30_000 / y.count.sum()
    assert model.predict_surv(x[:1], times=12).item() == pytest.approx(alive, abs=0.02)


def test_a_copied_target_keeps_its_counts(data):
    x, durations, events = data
    y = right_censored(np.ceil(durations), events, count=np.arange(20, 320))
    curves = []
    for copied in False, True:
        torch.manual_seed(0)
        model, target = build(3, y)
        model.fit(x, tuple(map(torch.tensor, target)) if copied else target, verbose=False)
        curves.append(model.predict_surv(x[:5]))
    np.testing.assert_allclose(*curves, atol=1e-6)


def test_labels_as_users_hold_them(data):
    _, durations, events = data
    expected = LabTransISF().fit_transform(durations, events)
    index = np.arange(300)[::-1] + 7
    for y in [
        (durations.tolist(), events.astype(bool).tolist()),
        (pd.Series(durations, index), pd.Series(events, index, "Int64")),
        (pd.Series(durations, dtype="Float64"), pd.Series(events, dtype="boolean")),
        (torch.tensor(durations), torch.tensor(events)),
        (durations[:, None], pd.DataFrame(events)),
        (Surv.from_arrays(events, durations),),
        (interval_censored(durations, np.where(events, durations, np.nan)),),
    ]:
        np.testing.assert_equal(LabTransISF().fit_transform(*y), expected)


def test_scikit_learn_splits_outcomes():
    y = interval_censored([None, -np.inf, 2, 3], [4, 5, 2, None])
    train, test = train_test_split(y, test_size=2, shuffle=False)
    assert train.tolist() == [(0, 0, 4), (0, 0, 5)]
    assert test.tolist() == [(0, 2, 2), (0, 3, np.inf)]


def test_rows_with_no_time_at_risk_are_counted_and_add_nothing():
    with pytest.warns(UserWarning, match="1 rows have no time at risk, first row 1"):
        y = right_censored([5, 3], [1, 1], entry=[1, 3])
    bounds, events = LabTransISF().fit_transform(y)
    assert events[1] == 0
    assert len(set(bounds[1])) == 1


def edited(**fields):
    y = competing_risks([2], [1])
    for name, value in fields.items():
        y[name] = value
    return y


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: right_censored([1, 2], [1, 2]), r"row 1 \(events=2.0\).*events == 2"),
        (lambda: right_censored([1, 2], [np.nan, 1]), "not 0 or 1.*row 0"),
        (lambda: right_censored([1, 2], pd.array([True, None])), "not 0 or 1.*row 1"),
        (lambda: right_censored([1, -2], [1, 1]), "negative.*row 1.*drop"),
        (lambda: right_censored([1, np.nan], [1, 1]), "missing.*row 1"),
        (lambda: right_censored([1, 2], [1]), "`durations` has 2, `events` has 1"),
        (lambda: right_censored([1, 2], ["dead", "alive"]), "must hold numbers"),
        (lambda: right_censored(pd.to_timedelta([1], "D"), [1]), "time spans"),
        (lambda: right_censored([1, 2], [1, 1], [0, 3]), "before `entry`.*row 1"),
        (lambda: interval_censored([1, 3], [2, 2]), "above `upper`.*row 1.*Swap"),
        (lambda: interval_censored([None], [-1]), "`upper` is negative"),
        (lambda: competing_risks([1, 2], [1]), "`durations` has 2, `causes` has 1"),
        (lambda: LabTransISF().fit(np.array([(1, 2.0)], "i4, f8")), "'f0'.* as booleans"),
        (lambda: LabTransISF().fit(edited(lower=-1)), "`lower` is negative"),
        (lambda: LabTransISF().fit(edited(lower=3)), "`lower` is above `upper`"),
        (lambda: LabTransISF().fit(edited(cause=0)), "cause and the bounds disagree"),
        (lambda: LabTransISF(t_max="9"), "`t_max` must be a positive"),
        (lambda: interval_censored([None], [None]), "Both bounds"),
        (lambda: LabTransISF(epsilon=1).fit([1e9], [1]), "limit is 50,000.*epsilon=2e"),
        (lambda: LabTransISF(10**9), "limit is 50,000"),
        (lambda: LabTransISF(0.5), "use epsilon="),
        (lambda: LabTransISF(epsilon=0), "positive"),
        (lambda: LabTransISF(5, epsilon=1), "not both"),
        (lambda: LabTransISF([0, 2, 2]), "strictly rising"),
        (lambda: LabTransISF([2, 4]).fit([1, 3], [1, 1]), "Start the cuts at 0"),
        (lambda: LabTransISF().fit([0, 0], [1, 0]), "holds no time"),
        (lambda: LabTransISF().fit([1], [1], weights=[-1]), "`weights` is negative"),
        (lambda: LabTransISF().fit([1, 2], [1, 1], weights=[1, 10]), "count=.*by their mean"),
        (lambda: right_censored([1, 2], [1, 1], count=[1, 2.5]), "not a whole number.*weights"),
        (lambda: right_censored([1, 2], [1, 1], count=[1, np.nan]), "`count` is negative"),
        (lambda: right_censored([1, 2], [1, 1], count=[1]), "`count` has 1"),
        (lambda: start_stop([7, 7], [0, 1], [1, 2], [0, 1], count=[2, 3]), "subject=7.*own ID"),
        (lambda: LabTransISF().fit(right_censored([1], [1], count=[0])), "positive count"),
        (lambda: LabTransISF().transform([1], [1]), "Call `fit`"),
    ],
)
def test_bad_labels(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
