"""Both models give the right curves on times as they are recorded."""

import os

import numpy as np
import pytest
import torchtuples as tt

from pycox_isf import ISF, ISFEstimator, right_censored
from pycox_isf.data.nonparametric import kaplan_meier

from . import designs
from .helpers import split_rows


def swap(x, y, weights=None):
    labtrans = ISF.label_transform()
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


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_follows_kaplan_meier(model, x, durations, events, times):
    expected = kaplan_meier(durations, events, times)
    np.testing.assert_allclose(model.predict_surv(x, times=times).mean(0), expected, atol=0.02)


# DESIGNS=280 pytest runs ten of every clock and kind.
@pytest.mark.parametrize("seed", range(int(os.environ.get("DESIGNS", 14))))
def test_random_designs_agree_with_the_nonparametric_curves(train, seed):
    design = designs.draw(seed)
    assert designs.worst_gap(train(design.x, design.y), design) < 3.5, design.name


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


def test_whole_weights_count_as_subjects(rng):
    months = np.where(rng.random(20_000) < 0.3, 6, rng.geometric(0.1, 20_000))
    table, counts = np.unique([months.clip(max=12), months <= 12], axis=1, return_counts=True)
    x = np.zeros((len(counts), 1))
    model = swap(x, tuple(table), counts)
    assert_follows_kaplan_meier(model, x, months.clip(max=12), months <= 12, np.arange(1.0, 13))


def test_three_young_entrants_invent_no_deaths(train, rng):
    x = rng.normal(size=(3000, 3))
    life = 80 * (rng.exponential(size=3000) / np.exp(0.5 * x[:, 0])) ** (1 / 8)
    entry = np.r_[20, 25, 30, rng.uniform(60, 80, 2997)]
    x, life, entry = x[life > entry], life[life > entry], entry[life > entry]
    limit = entry + rng.uniform(0, 15, len(entry))
    model = train(x, right_censored(np.minimum(life, limit), life <= limit, entry))
    assert model.predict_surv(np.zeros((1, 3)), times=60).item() == pytest.approx(0.905, abs=0.05)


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
