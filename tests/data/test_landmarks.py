import numpy as np
import pandas as pd
import pytest

from benchmarks import effects
from pycox_isf import landmarks, right_censored, start_stop

from ..helpers import split_rows


def test_rows_outcomes_and_groups():
    subjects = ["b", "a", "a", "b", "c", "a"]
    y = start_stop(
        subjects, [0, 2, 0, 4, 3, 5], [3, 5, 2, 6, 4, 9], [0, 0, 0, 1, 2, 1], competing=True
    )
    X = pd.DataFrame({"value": pd.Categorical(list("pqrstu"))}, index=range(10, 16))
    with pytest.warns(UserWarning, match="2 rows are censored at a gap"):
        table, outcomes, groups = landmarks(X, y, [3.5, 0, 2])
    assert table.dtypes.iloc[0] == "category"
    assert list(zip(groups, *table.T.to_numpy(), outcomes.lower, outcomes.cause, strict=True)) == [
        ("b", "p", 0, 3, 0),  # Censored where the gap begins.
        ("a", "r", 0, 9, 1),
        ("b", "p", 2, 1, 0),
        ("a", "q", 2, 7, 1),  # Measured at the landmark itself.
        ("a", "q", 3.5, 5.5, 1),
        ("c", "t", 3.5, 0.5, 2),
    ]
    assert not outcomes.entry.any()


@pytest.mark.parametrize("seed", range(5))
def test_nothing_measured_after_a_landmark_changes_its_row(seed):
    rng = np.random.default_rng(seed)
    life = rng.exponential(4, 80)
    _, y = split_rows(life.clip(max=8), life < 8, 5, seed)
    y = y[rng.permutation(len(y))]
    X = pd.DataFrame(rng.normal(size=(len(y), 2)))
    for at in 0, 1.5, 4:
        found = landmarks(X, y, at)
        assert sorted(found.groups) == np.flatnonzero(life > at).tolist()
        np.testing.assert_allclose(found.y.lower, life.clip(max=8)[found.groups] - at)
        assert landmarks(X.mask(pd.Series(y.entry > at), 99, axis=0), y, at).X.equals(found.X)


def test_forecasts_from_visits_come_true():
    table = effects.pbc_forecasts()
    assert table["Kaplan-Meier"].round(2).tolist() == [0.29, 0.30, 0.29]
    np.testing.assert_allclose(table.forecast, table["Kaplan-Meier"], atol=0.04)


def test_mistakes():
    X, y = pd.DataFrame({"a": [1, 2]}), start_stop([1, 1], [0, 1], [1, 2], [0, 1])
    with pytest.raises(ValueError, match="from `start_stop`"):
        landmarks(X, right_censored([1, 2], [0, 1]), 0)
    with pytest.raises(ValueError, match="Nobody is under observation"):
        landmarks(X, y, 365)
    with pytest.raises(ValueError, match="Rename"):
        landmarks(X.assign(landmark=1), y, 0)
