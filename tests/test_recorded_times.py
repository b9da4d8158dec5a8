"""Both models give the right curves on times as they are recorded."""

import os

import numpy as np
import pytest
import torchtuples as tt

from pycox_isf import ISF, ISFEstimator, right_censored
from pycox_isf.data.nonparametric import kaplan_meier
from pycox_isf.data.outcomes import Outcomes
from pycox_isf.hazard.recording import Recording

from . import designs
from .helpers import split_rows


def swap(x, y, weights=None, grid=()):
    labtrans = ISF.label_transform(*grid)
    target = labtrans.fit_transform(y, weights=weights)
    net = tt.practical.MLPVanilla(x.shape[1], [16], labtrans.out_features)
    model = ISF(net, tt.optim.Adam(0.01), "cpu", causes=labtrans.causes)
    model.fit(x, target, batch_size=128, epochs=10, verbose=False)
    model.optimizer.set_lr(0.001)  # So that the last steps' noise is not what is measured.
    model.fit(x, target, batch_size=512, epochs=10, verbose=False)
    return model


def estimator(x, y, weights=None):
    return ISFEstimator(n_splits=2, random_state=0, verbose=False).fit(x, y, weights)


@pytest.fixture(params=[swap, estimator])
def train(request):
    return request.param


def assert_follows_kaplan_meier(model, x, durations, events, times):
    expected = kaplan_meier(durations, events, times)
    np.testing.assert_allclose(model.predict_surv(x, times=times).mean(0), expected, atol=0.02)


# DESIGNS=280 pytest runs ten of every clock and kind.
@pytest.mark.parametrize("seed", range(int(os.environ.get("DESIGNS", 14))))
def test_random_designs_agree_with_the_nonparametric_curves(train, seed):
    design = designs.draw(seed)
    assert designs.worst_gap(train(design.x, design.y), design) < 4, design.name


def test_visit_days(train, rng):
    days = np.array([1, 7, 30, 90, 180, 365.0])
    life = np.r_[days, np.inf][days.searchsorted(rng.exponential(182.5, 2000))]
    limit = rng.choice(days, 2000, p=[0.08] * 5 + [0.6])
    y, x = (np.minimum(life, limit), life <= limit), rng.normal(size=(2000, 2))
    assert_follows_kaplan_meier(train(x, y), x, *y, days)


@pytest.mark.parametrize("history", ["one late entry", "rows split in mid-year"])
def test_whole_years_with_entries_between_them(train, rng, history):
    life, x = rng.geometric(0.3, 2000), rng.normal(size=(2000, 2))
    durations, events = life.clip(max=5), life <= 5
    if history == "one late entry":
        model = train(x, right_censored(durations, events, np.r_[0.5, np.zeros(1999)]))
    else:
        subjects, y = split_rows(durations, events, 3)
        model = train(x[subjects], y)
    assert_follows_kaplan_meier(model, x, durations, events, np.arange(1.0, 6))


def test_deaths_on_day_zero_and_a_contract_that_nobody_can_leave(train, rng):
    months = np.where(rng.random(2000) < 0.2, 0, 11 + rng.geometric(0.2, 2000))
    y, x = (months.clip(max=24), months <= 24), rng.normal(size=(2000, 2))
    assert_follows_kaplan_meier(train(x, y), x, *y, np.arange(1.0, 25))


def test_counts_are_subjects(rng):
    months = np.where(rng.random(20_000) < 0.3, 6, rng.geometric(0.1, 20_000))
    table, counts = np.unique([months.clip(max=12), months <= 12], axis=1, return_counts=True)
    x = np.zeros((len(counts), 1))
    model = swap(x, right_censored(*table, count=counts))
    assert_follows_kaplan_meier(model, x, months.clip(max=12), months <= 12, np.arange(1.0, 13))


def test_three_young_entrants_invent_no_deaths(train, rng):
    x = rng.normal(size=(3000, 3))
    life = 80 * (rng.exponential(size=3000) / np.exp(0.5 * x[:, 0])) ** (1 / 8)
    entry = np.r_[20, 25, 30, rng.uniform(60, 80, 2997)]
    x, life, entry = x[life > entry], life[life > entry], entry[life > entry]
    limit = entry + rng.uniform(0, 15, len(entry))
    model = train(x, right_censored(np.minimum(life, limit), life <= limit, entry))
    assert model.predict_surv(np.zeros((1, 3)), times=60).item() == pytest.approx(0.905, abs=0.05)


def test_a_long_gap_after_an_early_death_invents_no_more(train, rng):
    entry = np.r_[np.full(8, 20), rng.uniform(60, 80, 2000)]
    life = np.r_[21, np.full(7, np.inf), entry[8:] + rng.exponential(15, 2000)]
    limit, x = entry + np.r_[np.full(8, 2), rng.uniform(0, 15, 2000)], rng.normal(size=(2008, 2))
    model = train(x, right_censored(np.minimum(life, limit), life <= limit, entry))
    assert model.predict_surv(x, times=60).mean() == pytest.approx(7 / 8, abs=0.2)


@pytest.mark.parametrize("heaps", [[10], [10, 20]])
def test_a_late_heap_stays_where_it_was_recorded(train, rng, heaps):
    durations, x = np.r_[rng.uniform(0, 2, 1000), rng.choice(heaps, 300)], np.zeros((1300, 1))
    model = train(x, (durations, np.ones(1300)))
    assert_follows_kaplan_meier(model, x, durations, np.ones(1300), np.array([3, 9, 10.0]))


def found_at_visits(life):
    days = np.array([30, 90, 180, 365.0])
    return np.r_[days, np.inf][days.searchsorted(life)]


@pytest.mark.parametrize("last_day", [365, 366, 400, "any", "visit", "heap"])
def test_the_tail_does_not_depend_on_how_the_study_closed(train, rng, last_day):
    life, x = rng.exponential(400, 3000), rng.normal(size=(3000, 2))
    found, limit = found_at_visits(life), last_day
    if last_day == "any":
        limit = rng.uniform(365, 450, 3000)
    elif last_day == "visit":
        found, limit = np.where((life > 365) & (life <= 372), 372, found), 372
    elif last_day == "heap":
        found, limit = np.where(rng.random(3000) < 0.1, life.clip(max=365), life), 365
    model = train(x, (np.minimum(found, limit), found <= limit))
    surv = model.predict_surv(x, times=[300, 540]).mean(0)
    np.testing.assert_allclose(surv, np.exp(-np.array([300, 540]) / 400), atol=0.06)


def test_a_few_exact_deaths_among_visits(train, rng):
    life, x = rng.exponential(150, 2000), rng.normal(size=(2000, 2))
    found = np.where(rng.random(2000) < 0.05, life, found_at_visits(life))
    y = found.clip(max=365), found <= 365
    assert_follows_kaplan_meier(train(x, y), x, *y, np.array([90, 170, 179, 180, 350, 365.0]))


@pytest.mark.parametrize("grid", [(10, "quantiles"), ([0, 30, 90, 180, 365],), (74,)])
def test_visits_on_a_grid_of_the_users(rng, grid):
    found, limit = found_at_visits(rng.exponential(150, 2000)), rng.uniform(0, 500, 2000)
    y, x = (np.minimum(found, limit), found <= limit), rng.normal(size=(2000, 2))
    assert_follows_kaplan_meier(swap(x, y, grid=grid), x, *y, np.array([30, 90, 180, 365.0]))


def test_whole_units_counted_from_zero(train, rng):
    life, limit, x = rng.exponential(2, 3000), rng.uniform(0, 4, 3000), rng.normal(size=(3000, 2))
    y = np.floor(np.minimum(life, limit)), life <= limit
    assert_follows_kaplan_meier(train(x, y), x, *y, np.array([0.1, 1, 2, 3]))


def test_survey_weights_make_no_heaps(rng):
    weights, x = rng.uniform(500, 5000, 500), np.zeros((500, 1))
    model = swap(x, (rng.exponential(size=500), np.ones(500)), weights)
    np.testing.assert_allclose(model.predict_hazard(x[:1], times=np.arange(1, 200) / 100), 1, 0.3)


def test_the_hazard_goes_on_after_the_study_closes(train, rng):
    life, x = rng.exponential(size=4000), rng.normal(size=(4000, 2))
    model = train(x, (life.clip(max=1), life <= 1))
    with pytest.warns(UserWarning, match="well beyond follow-up"):
        assert model.predict_rmst(x, 10).mean() == pytest.approx(1, abs=0.15)
    with pytest.warns(UserWarning, match="well beyond follow-up"):
        soon, late = model.log_likelihood(x[[0, 0]], ([0.99, 50], [1, 1]))
    assert soon - late == pytest.approx(49, rel=0.3)


def test_the_cured_stay_alive(train, rng):
    life = np.where(rng.random(2000) < 0.4, np.inf, rng.exponential(size=2000))
    x = rng.normal(size=(2000, 2))
    model = train(x, (life.clip(max=10), life <= 10))
    with pytest.warns(UserWarning, match="well beyond follow-up"):
        assert model.predict_surv(x, times=50, given=10).mean() > 0.97


def test_a_constant_hazard_is_drawn_without_teeth(train, rng):
    x = rng.normal(size=(2000, 3))
    life, limit = rng.exponential(np.exp(-0.5 * x[:, 0])), rng.uniform(0, 4, 2000)
    model = train(x, (np.minimum(life, limit), life <= limit))
    (hazard,) = model.predict_hazard(np.zeros((1, 3)), times=np.linspace(0.01, 3, 3000))
    steps = np.abs(np.diff(np.log(hazard)))
    assert steps.sum() < 1.5
    assert steps.max() < 0.1


def test_whole_seconds_stay_apart_beside_a_closing_date(rng):
    seconds = np.where(rng.random(2000) < 0.4, np.ceil(rng.exponential(60, 2000)), 7 * 86400)
    np.testing.assert_array_equal(right_censored(seconds, seconds < 86400).lower, seconds)


@pytest.mark.parametrize("wild", [999, 99999, 1e12])
def test_a_wild_censored_time_keeps_the_curve(train, rng, wild):
    days, died = rng.integers(1, 366, 2000).astype(float), rng.random(2000) < 0.7
    days[0], died[0] = wild, False
    x = rng.normal(size=(2000, 1))
    assert_follows_kaplan_meier(train(x, (days, died)), x, days, died, np.array([90, 300.0]))


def test_a_straggler_is_trained_on_as_censored_with_the_others(rng):
    days = np.r_[rng.integers(1, 366, 500), 1000.0]
    labtrans = ISF.label_transform()
    bounds, events = labtrans.fit_transform(days, np.ones(501))
    assert labtrans.cuts[-2:].tolist() == [days[:-1].max(), 1000]
    assert (bounds.max(), events[-1], events[:-1].min()) == (len(labtrans.cuts) - 2, 0, 1)


@pytest.mark.parametrize("stray", [0.01, 4.01, 4.5, 4.99])
def test_one_event_between_visits_moves_neither_the_curve_nor_its_tail(train, rng, stray):
    x, years = rng.normal(size=(2000, 1)), np.ceil(rng.exponential(8, 2000))
    durations, died, times = years.clip(max=5), years <= 5, [0.5, 4.2, 4.9, 7.4]
    before = train(x, (durations, died)).predict_surv(x, times=times).mean(0)
    durations[died.argmax()] = stray
    after = train(x, (durations, died)).predict_surv(x, times=times).mean(0)
    np.testing.assert_allclose(after, before, atol=0.02)


def test_a_span_shrinks_to_an_instant_one_stray_at_a_time(rng):
    life = rng.exponential(4, 2000)
    years, died, times = np.ceil(life).clip(max=5), life <= 5, np.linspace(0, 5, 501)
    curves = []
    for strays in range(150):
        y = Outcomes.read(np.where(np.arange(2000) < strays, life.clip(max=5), years), died)
        read = Recording.learn(y).read(y)[died]
        passed = (times[:, None] - read.lower) / (read.upper - read.lower).clip(1e-9)
        curves.append(passed.clip(0, 1).sum(1) / 2000)
    assert abs(np.diff(curves, axis=0)).max() < 0.02
    assert curves[0][50] == pytest.approx(np.mean(life < 1) / 2)
    assert curves[-1][95] < 0.03


@pytest.mark.parametrize(("censored", "known"), [(3, 24), (9, 24), (200, 33)])
def test_a_few_tied_censorings_make_no_visit(rng, censored, known):
    months = 12 * np.ceil(rng.exponential(3, 2000)).clip(max=5)
    months[:censored] = 33
    y = Outcomes.read(months, (months < 60) & (months != 33))
    assert Recording.learn(y).earlier(np.array([35.0])) == known
