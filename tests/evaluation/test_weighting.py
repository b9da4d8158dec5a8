"""Every score undoes censoring and late entry, and is best for the truth."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from pycox_isf import EvalCompeting, EvalSurv, ISFEstimator, competing_risks, evaluation
from pycox_isf.evaluation import Censoring
from pycox_isf.simulate import Competing, Weibull

YEARS = np.arange(7.0)
WEIGHTED = ["uno_c", "auc", "brier", "ipa", "observed_expected", "slope", "ici"]


def tabled(cif):
    """A model whose feature is the subject's number in `cif` [causes, YEARS, subjects]."""

    def predict_cif(x, times):
        return cif[:, np.searchsorted(YEARS, times, "right") - 1][..., x[:, 0]]

    def predict_surv_df(x, times):
        return pd.DataFrame(1 - predict_cif(x, times).sum(0), times)

    return SimpleNamespace(predict_cif=predict_cif, predict_surv_df=predict_surv_df)


def population(rng, causes, n=60):
    """Whole years, causes, and predictions that tie and cross."""
    cif = (rng.integers(1, 3, (causes, 7, n)) / 16 / causes).cumsum(1) * (YEARS > 0)[:, None]
    cif = cif.clip(max=15 / 16 / causes)
    life = rng.geometric(cif[:, 3].sum(0) / 2).clip(max=6)
    return life, rng.integers(1, causes + 1, n), cif


def all_scores(cif, subject, y, weights=None, censoring=None):
    cause = 1 if len(cif) > 1 else None
    options = {"weights": weights, "censoring": censoring}
    report = evaluation.validate(tabled(cif), subject[:, None], y, 4, cause, **options)
    curves = EvalCompeting(cif[..., subject], YEARS, y, **options)
    found = {
        "brier by year": curves.brier_score(1, [1, 2, 4]),
        "auc by year": curves.auc(1, [1, 2, 4]),
        "integrated": pd.Series(curves.integrated_brier_score(1, [0, 1, 3, 4])),
        "uno": pd.Series(curves.concordance_uno(1, 4)),
        "report": report.scores.estimate[WEIGHTED],
        "decisions": report.tables["decisions"].model[:0.4:10],
    }
    if len(cif) == 1:
        surv = pd.DataFrame(1 - cif[0][:, subject])
        found["nbll"] = EvalSurv(surv, y, censor_surv=censoring, weights=weights).nbll([1, 2, 4])
    return pd.concat(found)


@pytest.mark.parametrize("causes", [1, 2])
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_where_everyone_meets_every_window_the_scores_are_the_uncensored_ones(seed, late, causes):
    rng = np.random.default_rng(seed)
    life, cause, cif = population(rng, causes)
    expected = all_scores(cif, np.arange(60), competing_risks(life, cause))
    entries = [0, 0, 1, 2.5] if late else [0]
    windows = [(a, b) for a, b in product(entries, [*rng.integers(1, 6, 3), 2.5, 4]) if a < b]
    rows = [(i, a, b) for i in range(60) for a, b in windows if life[i] > a]
    subject, entry, limit = np.transpose(rows)
    subject = subject.astype(int)
    seen = life[subject] <= limit
    y = competing_risks(np.minimum(life[subject], limit), cause[subject] * seen, entry)
    np.testing.assert_allclose(all_scores(cif, subject, y), expected, atol=1e-5)


@pytest.mark.parametrize("causes", [1, 2])
def test_weights_are_repeated_rows(rng, causes):
    life, cause, cif = population(rng, causes)
    y = competing_risks(life, cause * (rng.random(60) < 0.7))
    counts = rng.integers(4, size=60)
    repeated = np.arange(60).repeat(counts)
    expected = all_scores(cif, repeated, y[repeated])
    np.testing.assert_allclose(all_scores(cif, np.arange(60), y, counts / 7), expected, atol=1e-5)


@pytest.mark.parametrize("causes", [1, 2])
@pytest.mark.parametrize("seed", range(6))
def test_concordance_equals_a_visit_to_every_pair(seed, causes):
    rng = np.random.default_rng(seed)
    life, cause, cif = population(rng, causes, 150)
    cause = cause * (rng.random(150) < 0.7)
    entry = rng.integers(life) * (seed % 2)
    weights = rng.uniform(0.5, 2, 150)
    y = competing_risks(life, cause, entry)
    followed = Censoring(y, weights).chance(life)[:, 0]
    t = life[:, None]
    at_risk = (entry < t) & ((life > t) | ((life == t) & (cause == 0)))
    spared = ((cause == 2) & (life <= t)) * followed[:, None] / followed
    pairs = (cause == 1)[:, None] * (at_risk + spared) * np.outer(weights, weights)
    own = cif[0, life]  # Row i: everyone's incidence at i's time.
    expected = np.average(np.sign(np.diag(own)[:, None] - own) / 2 + 0.5, weights=pairs)
    assert EvalCompeting(cif, YEARS, y, weights=weights).concordance_td(1) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("causes", [1, 2])
def test_the_truth_scores_best_under_entry_and_ties(rng, causes):
    x = rng.normal(size=(30_000, 2))
    hazards = [Weibull(0.1, 1.3, [0.6, 0]), Weibull(0.1, 1, [0, 1.5])][:causes]
    true = Competing(hazards).incidence(x[:3000], YEARS)
    subject = np.arange(30_000) % 3000
    whole = Competing(hazards).sample(x[subject], seed=0)
    life = np.ceil(whole.lower)
    entry = rng.integers(3, size=30_000)
    limit = entry + rng.integers(1, 7, 30_000)
    seen = life > entry
    y = competing_risks(
        np.minimum(life, limit)[seen], (whole.cause * (life <= limit))[seen], entry[seen]
    )

    def merits(cif):
        found = all_scores(cif, subject[seen], y)
        report = found["report"]
        curves = EvalCompeting(cif[..., subject[seen]], YEARS, y)
        misfit = abs(report[["observed_expected", "slope"]] - 1).sum() + report.ici
        ranking = [curves.concordance_td(1), report.uno_c, report.auc]
        return np.array(ranking), np.r_[-found["brier by year"], report.ipa, -misfit]

    ranking, accuracy = merits(true)
    noisy = true * rng.uniform(0.5, 1, 3000)
    wrong = [noisy, 0.85 * true]
    if causes > 1:  # As if the other cause were censoring.
        wrong.append(np.array([1 - hazard.survival(x[:3000], YEARS).T for hazard in hazards]) / 2)
    for number, (their_ranking, their_accuracy) in enumerate(map(merits, wrong)):
        assert (ranking > their_ranking + (-1e-9 if number == 1 else 0.005)).all()
        assert (accuracy > their_accuracy).all()
    uncensored = EvalCompeting(true[..., subject], YEARS, competing_risks(life, whole.cause))
    assert -accuracy[:3] == pytest.approx(uncensored.brier_score(1, [1, 2, 4]), abs=0.005)


def test_deephits_pairs_reward_incidences_that_ignore_the_other_cause(rng):
    x = rng.normal(size=(2000, 2))
    hazards = Weibull(effects=[0.5, 0]), Weibull(effects=[0, 1.5])
    y = Competing(hazards).sample(x, seed=0, end=5)
    times = np.linspace(0, 5, 101)
    true = EvalCompeting(Competing(hazards).incidence(x, times), times, y)
    naive = EvalCompeting(np.array([1 - h.survival(x, times).T for h in hazards]), times, y)
    assert true.concordance_td(1) > naive.concordance_td(1) + 0.02
    assert true.concordance_td(1, "deephit") < naive.concordance_td(1, "deephit")


@pytest.mark.parametrize("whole_years", [False, True])
def test_censoring_that_follows_a_covariate_is_undone_by_a_model_of_it(rng, whole_years):
    x = rng.normal(size=(6000, 1))
    life, limit = rng.exponential(3 * np.exp(-x[:, 0]), (2, 6000)) * [[1], [1.5]]
    if whole_years:
        life, limit = np.ceil(life), np.ceil(limit)
    y = np.minimum(life, limit), life <= limit
    truth = Weibull(1 / 3, 1, 1.0)
    model = SimpleNamespace(
        predict_surv_df=lambda x, times: pd.DataFrame(truth.survival(x, times).T)
    )
    censoring = Censoring.from_covariates(ISFEstimator(random_state=0), x, y)
    right, plain, adjusted = (
        evaluation.validate(model, x, outcomes, 2, censoring=estimate).scores.estimate
        for outcomes, estimate in [((life, life > 0), None), (y, None), (y, censoring)]
    )
    shown = ["uno_c", "auc", "brier", "observed_expected"]
    assert abs(adjusted - right)[shown].max() < min(0.02, abs(plain - right)[shown].max() / 2)
    with pytest.raises(ValueError, match="for 6000 subjects, and 50"):
        evaluation.validate(model, x[:50], (life[:50], life[:50] > 0), 2, censoring=censoring)


def test_censoring_from_other_rows_must_reach_the_horizon(rng):
    life, cause, cif = population(rng, 1)
    y = competing_risks(life, cause)
    same = all_scores(cif, np.arange(60), y, censoring=Censoring(([1, 9], [1, 0])))
    np.testing.assert_allclose(same, all_scores(cif, np.arange(60), y), atol=1e-5)
    with pytest.raises(ValueError, match="under observation is 0"):
        all_scores(cif, np.arange(60), y, censoring=Censoring(([1, 2], [1, 0])))


def test_entrants_after_everyone_has_died_are_refused():
    with pytest.raises(ValueError, match="died by 2.*Start later"):
        Censoring(competing_risks([1, 5, 6], [1, 1, 0], [0.5, 2, 3]))
