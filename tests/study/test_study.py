import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis

from pycox_isf import interval_censored, study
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
    with pytest.raises(ValueError, match="right censoring alone"):
        study.compare(["Cox"], data[0], interval_censored(data[1], data[1] + 1))
