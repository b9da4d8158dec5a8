"""Effects, checks and plots of a table of counts are those of its repeated rows."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sksurv.linear_model import CoxPHSurvivalAnalysis

from pycox_isf import (
    EvalSurv,
    diagnostics,
    evaluation,
    landmarks,
    plots,
    right_censored,
    start_stop,
)

from .helpers import estimate

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.integers(2, size=(1500, 2)), columns=["arm", "sex"])
ROWS["month"] = np.ceil(RNG.exponential(8 + 6 * ROWS.arm)).clip(max=12)
ROWS["died"] = (ROWS.month < 12) & (RNG.random(1500) < 0.8)
TABLE = ROWS.value_counts().reset_index()
TIMES = np.arange(12.0)


@pytest.fixture(scope="module")
def model():
    return estimate(ROWS[["arm", "sex"]], (ROWS.month, ROWS.died))


def scored(model, X, y, **options):
    return EvalSurv(model.predict_surv_df(X, TIMES), y, **options)


def drawn(ax):
    return np.concatenate([line.get_xydata() for line in ax.lines])


TOOLS = {
    "ratio": lambda m, X, y, n: diagnostics.hazard_ratio(m, X, "arm", (0, 1), [0, 6], count=n),
    "difference": lambda m, X, y, n: diagnostics.survival_difference(
        m, X, "arm", (0, 1), 6, count=n
    ),
    "hazard": lambda m, X, y, n: diagnostics.hazard_curve(m, X, [0, 3, 6], count=n),
    "partial": lambda m, X, y, n: diagnostics.partial_effect(m, X, "sex", 6, count=n),
    "importance": lambda m, X, y, n: diagnostics.importance(m, X, y),
    "check": lambda m, X, y, n: diagnostics.predictive_check(m, X, y, X.sex, n=20, seed=0).curves,
    "likelihood": lambda m, X, y, n: diagnostics.compare_likelihood(m, m, X, y, X_second=1 - X),
    "treatment": lambda m, X, y, n: diagnostics.treatment_effect(
        CoxPHSurvivalAnalysis(1), X, y, "arm", (0, 1), 6, folds=2
    ),
    "score": lambda m, X, y, n: m.score(X, y),
    "tables": lambda m, X, y, n: np.concatenate(
        [t.to_numpy().ravel() for t in evaluation.validate(m, X, y, 6).tables.values()]
    ),
    "cox": lambda m, X, y, n: evaluation.validate(m, X, y, 6, calibration="cox").scores,
    "censoring": lambda m, X, y, n: evaluation.Censoring.from_covariates(
        CoxPHSurvivalAnalysis(), X, y, ROWS[:3][X.columns]
    ).chance(TIMES),
    "chunks": lambda m, X, y, n: evaluation.score_in_chunks(m, X, y, TIMES),
    "test": lambda m, X, y, n: scored(m, X, y).d_calibration().statistic,
    "administrative": lambda m, X, y, n: scored(
        m, X, y, censor_durations=np.where(np.isfinite(y.upper), 12, y.lower)
    ).brier_score_admin(TIMES),
    "curves": lambda m, X, y, n: drawn(
        plots.survival(m.predict_surv_df(X), y, X.arm, ax=Figure().subplots())
    ),
    "lifetimes": lambda m, X, y, n: drawn(plots.lifetimes(y, ax=Figure().subplots())),
}


def both_forms(tool, model):
    rows = TABLE.loc[TABLE.index.repeat(TABLE["count"])].reset_index(drop=True)
    for table, count in (TABLE, TABLE["count"]), (rows, None):
        y = right_censored(table.month, table.died, count=count)
        yield np.asarray(tool(model, table[["arm", "sex"]], y, count), float)


@pytest.mark.parametrize("name", TOOLS)
def test_each_tool(model, name):
    counted, repeated = both_forms(TOOLS[name], model)
    assert np.isfinite(repeated).all()
    np.testing.assert_allclose(counted, repeated, rtol=1e-4, atol=1e-5)


def test_the_bootstrap_draws_subjects(model):
    def bootstrap(model, X, y, count):
        return scored(model, X, y).bootstrap(n=300, seed=0)

    counted, repeated = both_forms(bootstrap, model)
    assert counted[0] == pytest.approx(repeated[0])
    assert np.ptp(counted) == pytest.approx(np.ptp(repeated), rel=0.2)


def test_landmarks_keep_the_counts():
    y = start_stop(["a", "a", "b"], [0, 3, 0], [3, 7, 3], [0, 1, 1], count=[5, 5, 2])
    assert landmarks(np.zeros((3, 1)), y, [2, 4]).y.count.tolist() == [5, 2, 5]


def test_more_subjects_than_can_be_repeated_are_refused(model):
    y = right_censored([1, 2], [1, 0], count=[10**9, 10**9])
    with pytest.raises(ValueError, match="limit is 10,000,000"):
        diagnostics.importance(model, ROWS[:2][["arm", "sex"]], y)
