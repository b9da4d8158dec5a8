import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import bands
from pycox_isf import diagnostics

from ..helpers import estimate, observed


@pytest.mark.parametrize("name", [name for name, d in bands.DESIGNS.items() if d.rows <= 1000])
def test_bands_hold_the_truth_about_as_often_as_they_say(name):
    found = pd.DataFrame(bands.run(bands.DESIGNS[name], seed) for seed in range(100, 108)).mean()
    assert 0.8 < found.curves < 0.995
    assert 0.75 < found.hazards < 0.995


def test_bands_hold_the_curve_and_widen_with_the_level(data):
    x = data[0]
    model = estimate(x, data[1:])
    (low, high), (lower, higher) = (model.predict_surv_band(x, level=p) for p in (0.5, 0.95))
    nested = [lower, low, model.predict_surv_df(x), high, higher]
    assert (np.diff(nested, axis=0) >= -1e-6).all()
    assert 0 <= lower.min(axis=None) < higher.max(axis=None) <= 1


def test_with_no_covariates_the_band_is_about_greenwoods(rng):
    model = estimate(np.zeros((1000, 1)), observed(rng.exponential(size=1000), 2))
    low, high = model.predict_surv_band([[0]], [0.7])
    assert (high - low).iat[0, 0] == pytest.approx(2 * 1.645 * np.sqrt(0.25 / 1000), rel=0.25)


@pytest.mark.parametrize("arms", [(0, 1), ("placebo", "drug")])
def test_a_small_effect_among_noise_is_the_unshrunk_one(rng, arms):
    treated = rng.random(600) < 0.5
    X = pd.DataFrame(rng.normal(size=(600, 9))).assign(arm=np.where(treated, arms[1], arms[0]))
    life = rng.exponential(np.exp(0.25 * treated))
    model = estimate(X, observed(life, 1))
    before = model.predict(X)
    found = diagnostics.survival_difference(model, X, "arm", arms, [1]).iloc[0]
    alive = life > 1
    error = np.hypot(stats.sem(alive[treated]), stats.sem(alive[~treated]))
    assert found.estimate == pytest.approx(
        alive[treated].mean() - alive[~treated].mean(), abs=0.012
    )
    assert found.high - found.low == pytest.approx(2 * 1.645 * error, rel=0.25)
    assert (model.predict(X) == before).all()


def test_an_effect_needs_values_that_the_model_saw(data):
    X = pd.DataFrame({"arm": np.where(data[0][:, 0] > 0, "a", "b"), "dose": 1})
    model = estimate(X, data[1:])
    with pytest.raises(ValueError, match="no level 'c'"):
        diagnostics.hazard_ratio(model, X, "arm", ("a", "c"), [0, 1])
    with pytest.raises(ValueError, match="'dose' did not vary"):
        diagnostics.hazard_ratio(model, X, "dose", (1, 2), [0, 1])
