import copy
import pickle
import pickletools
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.exceptions import NotFittedError
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.metrics import (
    as_concordance_index_ipcw_scorer,
    as_cumulative_dynamic_auc_scorer,
    as_integrated_brier_score_scorer,
    concordance_index_censored,
)
from sksurv.util import Surv
from tqdm import tqdm

from pycox_isf import (
    ISF,
    ISFEstimator,
    ISFNet,
    competing_risks,
    diagnostics,
    marginal_baseline,
    right_censored,
    study,
)
from pycox_isf.estimator.stacking import nets_share
from pycox_isf.hazard.curves import Curves
from pycox_isf.hazard.grid import Grid
from pycox_isf.simulate import Weibull, censor

from ..helpers import SAVED, build, simulated


def quick(**options):
    return ISFEstimator(n_splits=1, max_epochs=5, verbose=False, random_state=0).set_params(
        **options
    )


@pytest.fixture(scope="module")
def fitted():
    x, durations, events = simulated(500)
    table = pd.DataFrame(x, [f"id{i}" for i in range(500)], ["strong", "weak", "noise"])
    table = table.assign(arm=np.where(x[:, 2] > 0, "a", None), noise=table.noise.mask(x[:, 2] > 1))
    y = right_censored(durations, events)
    return quick(n_splits=2, max_epochs=50).fit(table, y), table, y


def test_frames_are_read_by_name_and_keep_their_index(fitted):
    model, table, _ = fitted
    surv = model.predict_surv_df(table, [1, 2])
    assert surv.columns.equals(table.index)
    assert surv.equals(model.predict_surv_df(table.assign(extra=0).iloc[:, ::-1], [1, 2]))
    np.testing.assert_allclose(model.predict_surv_df(table[3:4], [1, 2]), surv[["id3"]], atol=1e-6)
    with pytest.raises(ValueError, match="'weak'"):
        model.predict(table.drop(columns="weak"))
    with pytest.raises(ValueError, match="'weak' held numbers"):
        model.predict(table.assign(weak="high"))
    with pytest.raises(NotFittedError):
        quick().predict(table)


def test_scikit_learns_and_scikit_survivals_tools(fitted):
    model, table, y = fitted
    harrell = concordance_index_censored(np.isfinite(y.upper), y.lower, model.predict(table))[0]
    assert model.score(table, y) == pytest.approx(harrell, abs=1e-4)
    importance = permutation_importance(model, table, y, n_repeats=2, random_state=0)
    assert importance.importances_mean.argsort()[-2:].tolist() == [1, 0]
    step = model.predict_cumulative_hazard_function(table[:2])[1]
    assert np.exp(-step(3.0)) == pytest.approx(model.predict_surv(table, times=3)[1, 0], abs=0.01)

    x, sksurv_y = table[["strong", "weak"]], Surv.from_arrays(np.isfinite(y.upper), y.lower)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), quick()), {"isfestimator__max_epochs": [3]}
    )
    assert search.set_params(cv=2).fit(x, y).best_score_ > 0.65
    for scorer, floor in [
        (as_integrated_brier_score_scorer(quick(), [1, 3, 5]), -0.2),
        (as_cumulative_dynamic_auc_scorer(quick(), [1, 3, 5]), 0.7),
        (as_concordance_index_ipcw_scorer(quick(), 8), 0.65),
    ]:
        assert scorer.fit(x, sksurv_y).score(x, sksurv_y) > floor


def test_the_seed_decides_and_global_state_is_left_alone(data):
    def states():
        numpys = np.random.get_state()  # noqa: NPY002
        return hash(pickle.dumps((torch.get_rng_state().tolist(), numpys, random.getstate())))

    before = states()
    risks = [quick(random_state=s).fit(data[0], data[1:]).predict(data[0]) for s in (1, 1, 2)]
    assert states() == before
    assert (risks[0] == risks[1]).all()
    assert (risks[0] != risks[2]).any()
    first, second = (quick(random_state=None).fit(data[0], data[1:]) for _ in range(2))
    assert (first.predict(data[0]) != second.predict(data[0])).any()


def test_fits_in_threads_equal_fits_in_turn(data):
    def risks(seed):
        return quick(random_state=seed).fit(data[0], data[1:]).predict(data[0])

    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(risks, range(3))), list(map(risks, range(3))))


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, partial(torch.autocast, "cpu")]
)
def test_torchs_modes_change_nothing(data, mode):
    expected = quick().fit(data[0], data[1:]).predict(data[0])
    with mode():
        model = quick().fit(data[0], data[1:])
    np.testing.assert_allclose(model.predict(data[0]), expected, atol=1e-5)


def test_a_default_dtype_of_float64_is_no_obstacle(data):
    torch.set_default_dtype(torch.float64)
    try:
        model = pickle.loads(pickle.dumps(quick().fit(data[0], data[1:])))
        assert model.score(data[0], data[1:]) > 0.65
        assert diagnostics.hazard_ratio(model, data[0], 0, (0, 1), [0, 3]).low.item() > 1
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_weighted_score_is_that_of_repeated_rows(fitted):
    model, table, y = fitted
    counts = np.arange(500) % 4
    repeated = np.arange(500).repeat(counts)
    expected = model.score(table.iloc[repeated], y[repeated])
    assert model.score(table, y, counts / 7) == pytest.approx(expected, abs=1e-4)


def test_the_summary_tells_what_the_fit_saw(data):
    x, durations, events = data
    table = pd.DataFrame({"<b>$dose$": x[:, 0], "arm": np.where(x[:, 1] > 1, "a", "b"), "one": 1})
    summary = pickle.loads(pickle.dumps(quick().fit(table, data[1:]))).summary()
    assert summary.overview[["rows", "events"]].tolist() == [300, events.sum()]
    assert summary.overview["median time last seen"] == pytest.approx(np.median(durations), 0.02)
    assert summary.overview.iloc[-1] > 0.05
    assert summary.columns.treatment.tolist() == ["number", "2 levels", "left out: one value"]
    assert summary.members.sum() == pytest.approx(1)
    assert "<b>$dose$" in repr(summary)
    assert "&lt;b&gt;$dose$" in summary._repr_html_()


def test_a_long_fit_shows_steady_progress(data, monkeypatch):
    reached = []
    monkeypatch.setattr(tqdm, "update", lambda bar, step: reached.append(bar.n + step))
    quick(verbose=True).fit(data[0], data[1:])
    assert 0 <= min(np.diff(reached)) <= max(np.diff(reached)) < 0.2
    assert 0.5 < reached[-1] <= 1  # The nets may stop early.


def test_save_load_and_pickle(fitted):
    model, table, _ = fitted
    model.save("model")
    for twin in ISFEstimator.load("model"), pickle.loads(pickle.dumps(model)):
        assert twin.predict_surv_df(table).equals(model.predict_surv_df(table))
        assert twin.get_params() == model.get_params()
        assert twin.feature_names_in_.tolist() == list(table)
    with pytest.raises(ValueError, match="use ISFEstimator.load"):
        ISF.load("model")


def test_a_pickle_holds_the_versioned_format_and_no_layers(fitted):
    model, table, _ = fitted
    names = {text for _, text, _ in pickletools.genops(pickle.dumps(model)) if type(text) is str}
    assert [name for name in names if name.startswith(("pycox_isf", "torch"))] == ["pycox_isf"]
    assert copy.deepcopy(model).predict_surv_df(table).equals(model.predict_surv_df(table))
    assert pickle.loads(pickle.dumps(quick())).get_params() == quick().get_params()


@pytest.mark.parametrize(
    "name", ["surv", "surv_df", "hazard", "cumulative_hazard", "density", "cif"]
)
def test_the_second_argument_is_always_times(fitted, name):
    model, table, _ = fitted
    predict = getattr(model, f"predict_{name}")
    np.testing.assert_array_equal(predict(table, 5), predict(X=table, times=[5]))
    with pytest.raises(TypeError, match="positional"):
        predict(table, 5, 100)


@pytest.mark.parametrize("version", [1, 2])
def test_every_format_opens_for_ever(version):
    model = ISFEstimator.load(SAVED / f"estimator-{version}.pt")
    table = pd.DataFrame({"age": [40, None, 75], "arm": ["a", "b", "new"], "site": [0, 1, 2]})
    expected = np.loadtxt(SAVED / f"estimator-{version}.txt")
    with pytest.warns(UserWarning, match="'arm' has a level that training did not"):
        surv = model.predict_surv(table, times=[1, 5, 9])
    np.testing.assert_allclose(surv, expected, atol=1e-5)
    low, high = model.predict_surv_band(table[:2], [1, 5, 9])
    assert (np.diff([low.T, surv[:2], high.T], axis=0) > 0).all()
    assert diagnostics.hazard_ratio(model, table[:2], "age", (40, 60), [0, 5]).high.item() > 0
    assert model.summary().columns.index[:2].tolist() == ["age", "arm"]


def test_weights_shift_the_curve_as_repeated_rows_would():
    times = np.random.default_rng(0).exponential(np.tile([1, 5], 1000))
    y, x = censor(times, end=6), np.zeros((2000, 1))
    model = quick().fit(x, y, sample_weight=np.tile([1.8, 0.2], 1000))
    expected = 0.9 * np.exp(-2) + 0.1 * np.exp(-2 / 5)
    assert model.predict_surv(x[:1], times=2).item() == pytest.approx(expected, abs=0.025)


def test_a_signal_among_many_noise_columns():
    x = np.random.default_rng(0).normal(size=(600, 500))
    y = censor(Weibull(effects=np.eye(500)[77]).sample(x, seed=0), end=2)
    assert quick(max_epochs=30).fit(x[:300], y[:300]).score(x[300:], y[300:]) > 0.68


def test_held_out_rows_weigh_the_members_as_far_as_they_can_tell():
    def share(best, events):
        return nets_share(lambda share: -events / 50 * (share - best) ** 2, events)

    assert [share(best, 10**6) for best in (0.1, 0.9)] == pytest.approx([0.1, 0.9], abs=0.01)
    assert share(0.9, 20) == pytest.approx(share(0.1, 20), abs=0.02)


def test_the_baseline_alone_follows_the_marginal_curve():
    truth, x = Weibull(0.1, 2.5), np.zeros((20_000, 1))
    model, target = build(1, censor(truth.sample(x, seed=0), end=4, dropout_rate=0.2, seed=0))
    model.fit(x, target, epochs=0)
    cuts = model.duration_index
    logits = (marginal_baseline(target, cuts) + model.net.bias.detach())[None]
    found = Curves(logits, Grid(cuts)).survival(cuts)
    np.testing.assert_allclose(found, truth.survival(x[:1], cuts), atol=0.012)


def test_a_study_hands_it_the_raw_table(fitted):
    _, table, y = fitted
    assert study.compare([quick()], table, y, folds=2, verbose=False).c_td.min() > 0.65


def test_step_functions_go_on_into_the_tail(fitted):
    model, table, _ = fitted
    late = 1.3 * model.unique_times_[-1]
    (surv,) = model.predict_survival_function(table[:1])
    (total,) = model.predict_cumulative_hazard_function(table[:1])
    expected = model.predict_cumulative_hazard(table[:1], late).item()
    assert total(late) == pytest.approx(expected, rel=1e-5)
    assert surv([0, late]) == pytest.approx([1, np.exp(-expected)], rel=1e-4)


def test_a_pipeline_gives_curves_whatever_was_imported():
    program = """
import numpy as np, pycox_isf as isf
from sklearn.pipeline import make_pipeline
x = np.random.default_rng(0).normal(size=(60, 2))
y = isf.right_censored(np.exp(x[:, 0]), np.ones(60))
pipeline = make_pipeline(isf.ISFEstimator(n_splits=1, max_epochs=1)).fit(x, y)
print(pipeline.predict_survival_function(x)[0](0))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["1.0"], done.stderr


def test_chunks_shrink_as_the_causes_grow(monkeypatch):
    rng, x = np.random.default_rng(0), np.zeros((2048, 1))
    y = competing_risks(rng.exponential(size=300), rng.integers(21, size=300))
    model = quick(max_epochs=1).fit(x[:300], y)
    sizes, predict = [], model.net.predict
    monkeypatch.setattr(model.net, "predict", lambda x: sizes.append(len(x)) or predict(x))
    model.predict_surv(x, times=1)
    assert max(sizes) * model.net.logits_per_row < 2**22


def test_too_little_data():
    with pytest.raises(ValueError, match="`max_epochs` must be a whole number of at least 1"):
        quick(max_epochs=0).fit(np.eye(9), (np.ones(9), np.ones(9)))
    with pytest.raises(ValueError, match="no events"):
        quick().fit(np.eye(9), (np.ones(9), np.zeros(9)))
    with pytest.raises(ValueError, match="5 folds need as many subjects; there are 1"):
        quick().fit([[1]], ([1], [1]))
    model = quick().fit(np.eye(5), ([1, 1, 1, 1, 1], [0, 0, 1, 0, 0]))
    assert 0.5 < model.predict_surv(np.eye(5), times=1).mean() < 0.95


def test_interpolation_keeps_a_heaped_baseline():
    rng, x = np.random.default_rng(0), np.zeros((3000, 1))
    months = np.where(rng.random(3000) < 0.3, 6, rng.geometric(0.1, 3000))
    labtrans = ISF.label_transform(epsilon=1)
    target = labtrans.fit_transform(months.clip(max=12), months <= 12)
    net = ISFNet(torch.nn.Linear(1, 32), baseline=marginal_baseline(target, labtrans.cuts))
    model = ISF(net, duration_index=labtrans.cuts)
    model.fit(x, target, epochs=3, verbose=False)
    coarse, fine = (model.interpolate(sub).predict_surv(x[:1], times=6).item() for sub in (1, 10))
    assert fine == pytest.approx(coarse, abs=0.003)
    assert coarse == pytest.approx((months > 6).mean(), abs=0.03)
