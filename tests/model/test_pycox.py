"""pycox's own loaders and evaluator."""

import numpy as np
import pytest
import scipy.integrate
import torchtuples as tt
from pycox.evaluation import EvalSurv

from ..helpers import build, pycox_data, real_data


@pytest.mark.parametrize(("name", "floor"), [("rotterdam", 0.63), ("flchain", 0.76)])
@pytest.mark.parametrize("grid", [(), (20,), (201,)])
def test_the_default_frame_scores_as_exact_times_do(name, floor, grid):
    x, durations, events = real_data(name)
    model, target = build(x.shape[1], (durations, events), *grid)
    rows, part = tt.tuplefy(x, target), np.arange(len(x)) % 5
    stop = [tt.callbacks.EarlyStopping(patience=3)]
    model.fit(*rows.iloc[part > 1], 256, 15, stop, False, val_data=rows.iloc[part == 1])
    x, durations, events = x[part == 0], durations[part == 0], events[part == 0]
    for method in "adj_antolini", "antolini":
        default, exact = (
            EvalSurv(model.predict_surv_df(x, times=t), durations, events).concordance_td(method)
            for t in (None, np.unique(durations))
        )
        assert default == pytest.approx(exact, abs=0.003)
        assert default > floor


def test_the_swap_on_pycoxs_own_data():
    x, durations, events = pycox_data("metabric")
    model, target = build(x.shape[1], (durations[400:], events[400:]), t_max=360)
    model.fit(x[400:], target, epochs=10, verbose=False)
    scores = EvalSurv(model.predict_surv_df(x[:400]), durations[:400], events[:400])
    assert scores.concordance_td() > 0.62


def test_every_score_of_evalsurv_works(model, data):
    x, durations, events = data
    closing = np.where(events, durations + 1, durations)
    scores = EvalSurv(model.predict_surv_df(x), durations, events, "km", closing)
    times = np.linspace(0.5, 8, 51)
    for name in "brier_score", "nbll", "brier_score_admin", "nbll_admin":
        expected = np.trapezoid(getattr(scores, name)(times), times) / 7.5
        assert getattr(scores, f"integrated_{name}")(times) == pytest.approx(expected, rel=0.01)
    assert scores[:3].surv_at_times(times).shape == (51, 3)
    assert not hasattr(scipy.integrate, "simps")
