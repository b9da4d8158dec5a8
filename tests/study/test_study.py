import importlib
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from scipy import stats
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.svm import FastSurvivalSVM

from pycox_isf import ISFEstimator, competing_risks, right_censored, study
from pycox_isf.data.outcomes import Outcomes
from pycox_isf.estimator import progress
from pycox_isf.study import peers

from ..helpers import build, simulated


@pytest.mark.parametrize("name", peers.FACTORIES)
def test_every_named_model_learns(name):
    folds = [(np.arange(500), np.arange(500, 900))]
    x, *y = simulated(900)
    informed, blind = (
        study.compare([model], features, tuple(y), folds=folds, verbose=False).iloc[0]
        for model, features in [(name, x), ("Cox", x[::-1])]
    )
    assert informed.c_td > 0.66
    # DeepHit's ranking loss gives up calibration.
    assert informed.ibs < blind.ibs - (0 if name == "DeepHit" else 0.025)


def test_estimators_factories_and_a_failure(data):
    def own(x, durations, events):
        np.testing.assert_allclose(x.mean(0), 0, atol=1e-5)  # Scaled on these rows alone.
        model, target = build(3, (durations, events))
        model.fit(x, target, 64, 10, verbose=False)
        return model

    models = {
        "Cox": "Cox",
        "piped": make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis(alpha=1.0)),
        "own": own,
        "$broken$": lambda *_: 1 / 0,
    }
    with pytest.warns(UserWarning, match="failed on 3 of 3 folds: ZeroDivisionError"):
        results = study.compare(models, 100 * data[0] + 7, data[1:], folds=3, verbose=False)
    table = study.summary(results)
    assert table.failures.tolist() == [0, 0, 0, 3]
    assert table.c_td_diff["piped"] == pytest.approx(0, abs=1e-3)
    assert table.c_td["own"] > 0.6
    ax = study.plot(results, "ibs", "Cox", Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == list(models)


def test_summary_corrects_for_overlapping_folds():
    gains = np.array([0.01, 0.02, 0.0, 0.03, 0.015])
    base = pd.DataFrame({"fold": range(5), "c_td": np.linspace(0.6, 0.7, 5), "ibs": 0.2})
    results = pd.concat([base.assign(model="a"), base.assign(model="b", c_td=base.c_td + gains)])
    results = results.assign(train_rows=80, test_rows=20, fit_seconds=1.0, error=None)
    margin = stats.t.ppf(0.975, 4) * gains.std(ddof=1) * np.sqrt(1 / 5 + 1 / 4)
    assert study.summary(results).c_td_diff_high["b"] == pytest.approx(gains.mean() + margin)


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_gives_the_same_study(data):
    distributed = pytest.importorskip("distributed")
    arguments = ["Cox", "ISF"], data[0], data[1:]
    alone = study.compare(*arguments, folds=2, verbose=False)
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        distributed.Client(**cluster, dashboard_address=None) as client,
        joblib.parallel_config("dask"),
    ):
        spread = study.compare(*arguments, folds=2, n_jobs=-1, verbose=False)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    np.testing.assert_allclose(spread[["c_td", "ibs"]], alone[["c_td", "ibs"]], atol=2e-3)


def test_bad_studies_are_refused_at_once(data):
    with pytest.raises(ValueError, match="must be one of"):
        study.compare(["Coxx"], data[0], data[1:])
    with pytest.raises(ValueError, match="same name"):
        study.compare(["Cox", "Cox"], data[0], data[1:])
    with pytest.raises(TypeError, match="study.Dataset"):
        study.compare(["Cox"], {"one": (data[0], data[1:])}, groups=np.arange(300))
    with pytest.raises(ValueError, match="both sides"):
        study.compare(
            ["Cox"], data[0], data[1:], groups=np.arange(300) % 9, folds=[(range(9), range(9, 99))]
        )


def test_runs_with_other_folds_are_not_paired(data):
    runs = [
        study.compare({str(seed): "Cox"}, data[0], data[1:], seed=seed, verbose=False)
        for seed in range(2)
    ]
    with pytest.raises(ValueError, match="different folds"):
        study.summary(pd.concat(runs))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_cox_converges_on_rare_levels_and_a_diverged_fit_is_a_failure(rng):
    level = np.where(rng.random(1500) < 0.02, rng.integers(1, 25, 1500), 0)
    life = rng.exponential(np.where(level > 0, 0.05, 30))
    X = pd.DataFrame({"kind": pd.Categorical(level), "noise": rng.normal(size=1500)})
    models = {"Cox": "Cox", "newton": CoxPHSurvivalAnalysis(alpha=1.0)}
    with pytest.warns(UserWarning, match="newton failed on 2 of 2"):
        results = study.compare(models, X, (life.clip(max=1), life < 1), folds=2, verbose=False)
    assert study.summary(results).c_td["Cox"] > 0.7


def test_groups_stay_together_and_reach_the_estimator(data):
    class Spy(CoxPHSurvivalAnalysis):
        def fit(self, x, y, groups=None):
            self.groups_ = groups
            return super().fit(x, y)

    def whole_groups(model, x, y, y_train):
        return (np.unique_counts(model.groups_).counts == 10).all() and len(y) + len(y_train) == 300

    options = {"groups": np.arange(300) % 30, "scores": {"whole": whole_groups}, "verbose": False}
    assert study.summary(study.compare(Spy(), data[0], data[1:], **options)).whole.item() == 1


def test_a_rare_cause_leaves_the_folds_comparable(data):
    x, durations, events = data
    causes = events * (1 + np.arange(300) % 2)
    causes[np.flatnonzero(events)[0]] = 4
    sets = dict.fromkeys("ab", (x, competing_risks(durations, causes)))
    results = study.compare("Cox", sets, folds=KFold(3).split(x), verbose=False)
    assert len(results) == 6
    assert results.ibs.max() < 1.3 * results.ibs.min()


def test_many_data_sets_are_ranked():
    def blind(x, y):
        return SimpleNamespace(predict=lambda x: np.zeros(len(x)))

    sets = {f"set {seed}": simulated(150, seed) for seed in range(6)}
    sets = {name: (x, (durations, events)) for name, (x, durations, events) in sets.items()}
    models = {"Cox": "Cox", "_$svm$": FastSurvivalSVM(), "blind": blind}
    results = study.compare(models, sets, folds=2, verbose=False)
    means = study.summary(results).c_td.unstack()
    assert results.ibs.isna().tolist() == (results.model != "Cox").tolist()
    ranks = study.ranks(results)
    assert ranks.mean["blind"] == 3
    assert ranks.p_value == pytest.approx(stats.friedmanchisquare(*means.to_numpy().T).pvalue)
    assert ranks.critical_difference == pytest.approx(2.343 * np.sqrt(3 * 4 / 36), abs=0.001)
    ax = study.plot_ranks(ranks, ax=Figure().subplots())
    assert any(label.get_text().startswith("_$svm$") for label in ax.get_yticklabels())
    with pytest.raises(ValueError, match="higher_is_better"):
        study.ranks(results.assign(mine=1.0), "mine")


KILLED_STUDY = """
import os, sys
import numpy as np
from pycox_isf import ISFEstimator, study

def mean_risk(model, x, y):
    with open("fits", "a") as log:
        log.write(".")
    if os.path.getsize("fits") == 5:
        os._exit(9)
    return model.predict(x).mean()

rng = np.random.default_rng(0)
sets = {k: (rng.normal(size=(60, 2)), (rng.exponential(size=60), np.ones(60))) for k in "ab"}
models = [ISFEstimator(max_epochs=2), "Cox"]
for cache in sys.argv[1:]:
    results = study.compare(models, sets, folds=2, scores={"mine": mean_risk}, cache=cache)
    results.drop(columns="fit_seconds").to_csv(f"{cache}.csv")
"""


def test_a_killed_study_resumes_to_the_same_table():
    def run(*caches):
        command = [sys.executable, "-c", KILLED_STUDY, *caches]
        return subprocess.run(command, capture_output=True).returncode

    assert run("resumed") == 9
    assert run("resumed", "fresh") == 0
    assert len(Path("fits").read_text()) == 5 + 4 + 8
    assert Path("resumed.csv").read_text() == Path("fresh.csv").read_text()


def test_the_cache_knows_when_anything_has_changed(data):
    def ridge(alpha):
        return lambda x, y: CoxPHSurvivalAnalysis(alpha).fit(x, Outcomes.read(y).to_sksurv())

    def run(model, x=data[0], **options):
        results = study.compare(
            {"a": model}, x, data[1:], folds=2, cache="c", verbose=False, **options
        )
        return tuple(results.fit_seconds)

    def configured(alpha):
        class Settings:
            penalty = alpha

            def __call__(self, x, y):
                return ridge(self.penalty)(x, y)

        return Settings()

    variants = [
        lambda: run(configured(1)),
        lambda: run(configured(2)),
        lambda: run(ridge(1)),
        lambda: run(ridge(2)),
        lambda: run(CoxPHSurvivalAnalysis(1)),
        lambda: run(CoxPHSurvivalAnalysis(2)),
        lambda: run(ridge(1), data[0] + 1),
        lambda: run(ridge(1), seed=1),
        lambda: run(ridge(1), scores={"own": lambda model, x, y: 1}),
        lambda: run(ridge(1), scores={"own": lambda model, x, y: 2}),
    ]
    first, again = ([variant() for variant in variants] for _ in range(2))
    assert first == again
    assert len(set(first)) == len(variants)


def scores_of(models, data, **options):
    options = {"folds": 2, "cache": "cache", "verbose": False} | options
    return study.compare(models, data[0], data[1:], **options).groupby("model").c_td.mean()


def test_the_cache_tells_fitted_models_and_nets_apart(data):
    def always(model):
        return lambda x, y: model

    def by_net(net):
        return lambda x, y: SimpleNamespace(predict=lambda x: net(torch.tensor(x)))

    y = Outcomes.read(data[1:]).to_sksurv()
    models = {}
    for sign in 1, -1:
        net = torch.nn.Linear(3, 1)
        net.weight.data = sign * torch.tensor([[0.8, -0.5, 0]])
        models[f"Cox {sign}"] = always(CoxPHSurvivalAnalysis().fit(sign * data[0], y))
        models[f"net {sign}"] = by_net(net)
    found = scores_of(models, data)
    assert found[["Cox 1", "net 1"]].min() > 0.65 > 0.35 > found[["Cox -1", "net -1"]].max()


@pytest.mark.parametrize("edit", [("sign=1", "sign=-1"), ("x[:, 0]", "-x[:, 0]"), ("+1", "-1")])
@pytest.mark.parametrize("late", [False, True])
def test_the_cache_sees_into_the_users_own_modules(data, monkeypatch, edit, late):
    source = """
import functools
from types import SimpleNamespace
settings = SimpleNamespace(sign=1, activation=lambda x: x)
@functools.cache
def unit():
    return +1
def risk(x):
    return unit() * settings.sign * x[:, 0]
def recipe(x, y):
    return SimpleNamespace(predict=risk)
"""
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def importing(x, y):
        from recipes import recipe

        return recipe(x, y)

    found = []
    for text in source, source.replace(*edit):
        Path("recipes.py").write_text(text)
        sys.modules.pop("recipes", None)
        importlib.invalidate_caches()
        found.append(
            scores_of(importing if late else importlib.import_module("recipes").recipe, data).item()
        )
    del sys.modules["recipes"]
    assert found[0] == pytest.approx(1 - found[1])
    assert found[0] > 0.6


def test_what_cannot_be_hashed_is_not_cached(data):
    lock = threading.Lock()

    def recipe(x, y):
        with lock:
            return SimpleNamespace(predict=lambda x: x[:, 0])

    with pytest.warns(UserWarning, match="recipe is not cached"):
        assert scores_of(recipe, data).item() > 0.6
    assert not Path("cache").exists()


def test_a_score_that_a_fold_cannot_have_is_missing_and_no_failure(rng):
    y = right_censored(rng.uniform(1, 60, 200), np.arange(200) < 6)
    sets = {name: (rng.normal(size=(200, 1)), y) for name in "ab"}
    results = study.compare(["Cox", FastSurvivalSVM()], sets, folds=10, verbose=False)
    assert results.error.count() == 0
    assert results.c_td.isna().mean() >= 0.4
    assert np.isfinite(study.summary(results).loc[("a", "Cox"), ["c_td", "c_td_low", "ibs"]]).all()
    assert study.ranks(results).by_data.shape == (2, 2)


class Recorder(ISFEstimator):
    fits: ClassVar = []

    def fit(self, X, y, sample_weight=None, groups=None):
        self.fits.append((groups, sample_weight))
        return super().fit(X, y, sample_weight, groups)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("wrap", ["search", "pipeline", "both"])
def test_groups_and_weights_reach_a_searchs_splitter_and_its_fits(data, rng, wrap, routing):
    model, name = Recorder(n_splits=1, max_epochs=1), "max_epochs"
    if wrap != "search":
        model, name = make_pipeline(StandardScaler(), model), f"recorder__{name}"
    if wrap != "pipeline":
        model = GridSearchCV(model, {name: [1]}, cv=2)
    Recorder.fits.clear()
    with config_context(enable_metadata_routing=routing):
        options = {"groups": np.arange(300) % 30, "weights": rng.uniform(1, 2, 300)}
        assert scores_of(model, data, cache=None, **options).item() > 0.6
    assert len(Recorder.fits) == (2 if wrap == "pipeline" else 6)
    for groups, weights in Recorder.fits:
        assert (np.unique_counts(groups).counts == 10).all()
        assert len(weights) == len(groups)


def test_five_sites_as_groups_and_in_silence(data, capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_BAR", 0)
    found = scores_of("ISFEstimator", data, cache=None, folds=5, groups=np.arange(300) % 5)
    assert found.item() > 0.65
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("given", [False, True])
def test_counts_are_studied_as_their_rows(data, rng, given):
    (x, durations, events), counts = data, rng.integers(4, size=300)
    rows, test = np.arange(300).repeat(counts), np.arange(300) % 3 == 0
    counted, repeated = (
        study.compare(
            "Cox", x[own], y, folds=[(~test[own], test[own])] if given else 3, verbose=False
        )
        for own, y in [
            (slice(None), right_censored(durations, events, count=counts)),
            (rows, right_censored(durations[rows], events[rows])),
        ]
    )
    pd.testing.assert_frame_equal(*(r.drop(columns="fit_seconds") for r in (counted, repeated)))


def test_the_users_folds_name_the_users_rows(data):
    y = right_censored(*data[1:], count=1 + np.arange(300) % 2)
    for folds in (
        PredefinedSplit(np.arange(300) % 2 - 1),
        [(np.arange(0, 300, 2), -np.arange(1, 300, 2))],
    ):
        results = study.compare("Cox", data[0], y, folds=folds, verbose=False)
        assert results[["train_rows", "test_rows"]].to_numpy().tolist() == [[150, 300]]


def test_weights_reach_the_model_or_it_fails(data):
    models = {
        "ours": "ISFEstimator",
        "piped": make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis()),
    }
    with pytest.warns(UserWarning, match="piped failed on 2 of 2 folds.*takes no weights"):
        assert scores_of(models, data, weights=np.tile([0, 0.25, 0.5], 100))["ours"] > 0.6
