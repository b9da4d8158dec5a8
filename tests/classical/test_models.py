import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sksurv.datasets import load_gbsg2

from pycox_isf import classical, competing_risks, diagnostics, right_censored
from pycox_isf.simulate import Weibull, censor

from ..helpers import split_rows, tandmob

QUICK = {"draws": 400, "chains": 2}


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (classical.ExponentialPH(**QUICK), -0.356),
        (classical.WeibullPH(**QUICK), -0.393),
        (classical.PiecewisePH(**QUICK), -0.364),
        (classical.PiecewisePH("random_walk", **QUICK), -0.364),
    ],
)
def test_gbsg2_hormone_therapy(model, expected):
    x, y = load_gbsg2()
    x = x[["horTh"]] == "yes"
    estimate, _, _, sd = model.fit(x, y).coefficients().loc["horTh"]
    assert estimate == pytest.approx(expected, abs=sd / 2)
    assert sd == pytest.approx(0.125, abs=0.015)
    assert model.convergence.r_hat.max() < 1.03
    if type(model) is classical.WeibullPH:
        shape = model.posterior["shape"]
        assert shape.mean() == pytest.approx(1.285, abs=shape.std() / 2)

    surv = pickle.loads(pickle.dumps(model)).predict_surv_df(x, [0, 1000])
    np.testing.assert_allclose(surv.iloc[0], 1)
    drawn = (model.sample(x, 200, seed=0) > 1000).mean()
    assert drawn == pytest.approx(surv.iloc[1].mean(), abs=0.01)
    ratio = diagnostics.hazard_ratio(model, x[:5], "horTh", (0, 1), [0, 500, 1000])
    np.testing.assert_allclose(np.log(ratio.estimate), estimate, atol=0.02)
    np.testing.assert_allclose(np.log(ratio.high / ratio.low), 2 * 1.645 * sd, rtol=0.15)


def test_tandmob_weibull():
    girls, y = tandmob()
    model = classical.WeibullPH(**QUICK).fit(girls, y)
    for draws, expected in (
        (model.posterior["shape"], 10.13),
        (model.coefficient_draws.GENDER, 0.380),
    ):
        assert draws.mean() == pytest.approx(expected, abs=draws.std() / 2)


def test_the_exponential_matches_its_closed_form_and_loo_is_by_subject():
    times = np.random.default_rng(0).exponential(50, 100)
    durations, events = times.clip(max=80), times < 80
    _, y = split_rows(durations, events, 3)
    model = classical.ExponentialPH().fit(np.zeros((300, 1)), y)
    count, exposure = events.sum(), durations.sum()
    exact, rates = stats.gamma(count, scale=1 / exposure), model.baseline_draws([7])
    assert rates.mean() == pytest.approx(exact.mean(), rel=0.01)
    assert rates.std() == pytest.approx(exact.std(), rel=0.07)
    # Leaving a subject out gives a gamma posterior again, and so a Lomax prediction.
    left_out = stats.lomax(count - events, scale=exposure - durations)
    expected = np.where(events, left_out.logpdf(durations), left_out.logsf(durations))
    np.testing.assert_allclose(model.loo().loo_i, expected, atol=0.02)


def test_intervals_cover_a_known_effect():
    def covers(seed):
        x = np.arange(100)[:, None] % 2
        y = censor(Weibull(0.9, 1, 0.2).sample(x, seed=seed), end=6)
        _, low, high, _ = classical.ExponentialPH(**QUICK).fit(x, y).coefficients().iloc[0]
        return low < 0.2 < high

    assert 0.78 <= np.mean([covers(seed) for seed in range(50)]) <= 0.98


def test_importing_writes_nothing_to_an_empty_cache(tmp_path):
    # ArviZ 0.x wrote a stamp file there, on which parallel jobs raced.
    program = "import sys, pycox_isf.classical; assert 'arviz' not in sys.modules"
    subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)},
        check=True,
    )
    assert list(tmp_path.iterdir()) == []


def test_refusals():
    with pytest.raises(ValueError, match="one cause at a time"):
        classical.WeibullPH().fit(np.eye(2), competing_risks([1, 2], [1, 2]))
    with pytest.raises(TypeError, match="not numeric"):
        classical.WeibullPH().fit(pd.DataFrame({"a": ["x", "y"]}), right_censored([1, 2], [1, 1]))
    program = "import sys; sys.modules['numpyro'] = None; import pycox_isf.classical"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'pip install ".[bayes]"' in done.stderr
