"""Changes to the data that must change nothing, or next to nothing.

DESIGNS=280 pytest runs ten of every clock and kind.
"""

import os
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import torchtuples as tt
from numpy.lib.recfunctions import append_fields

from pycox_isf import ISF, EvalCompeting, EvalSurv, ISFEstimator, TabularEncoder, evaluation
from pycox_isf.data.outcomes import Outcomes

from . import designs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SEEDS = range(int(os.environ["DESIGNS"])) if "DESIGNS" in os.environ else [0, 1, 3, 5, 11]
CHANGES = "time", "wild time", "status", "value", "weight"


def by_isf(design, x, y, weights=None, unit=1, seed=0):
    """Every step takes all rows, so that their order and form cannot matter."""
    torch.manual_seed(seed)
    labtrans = ISF.label_transform()
    target = labtrans.fit_transform(y, weights=weights)
    encoder = TabularEncoder(x.shape[1], hidden=[16], dropout=0)  # It limits a wild value.
    model = ISF(encoder, tt.optim.SGD(0.3), "cpu", causes=labtrans.causes)
    model.fit(x, target, len(x), 15, verbose=False)
    return curves(model, design, unit), np.empty(0)


def by_estimator(design, x, y, weights=None, unit=1, seed=0):
    model = ISFEstimator(n_splits=2, random_state=seed, verbose=False).fit(x, y, weights)
    low, high = model.predict_surv_band(design.x[:50], unit * design.times)
    return curves(model, design, unit), (high - low).to_numpy().mean(keepdims=True).ravel()


def by_validate(design, x, y, weights=None, unit=1, seed=0):
    horizon = unit * design.times[len(design.times) // 2]
    cause = 1 if "cause" in y.dtype.names else None
    model = fixed_model(design, unit)
    scores = evaluation.validate(model, x, y, horizon, cause, weights=weights).scores
    widths = (scores.high - scores.low).to_numpy()
    # With a few events, the likeliest slope may be infinite.
    return scores.estimate.mask(
        scores.index.isin(["slope", "ici"]) & np.isnan(widths)
    ).to_numpy(), widths


def by_evalsurv(design, x, y, weights=None, unit=1, seed=0):
    times = unit * np.r_[0, design.times]
    horizon = times[len(times) // 2]
    model = fixed_model(design, unit)
    if "cause" in y.dtype.names:
        ev = EvalCompeting(model.predict_cif(x, times), times, y, weights=weights)
        found = [ev.concordance_td(1), ev.concordance_td(1, "deephit"), *ev.brier_score(1, times)]
        return np.r_[found, ev.concordance_uno(1, times[-1]), ev.auc(1, horizon)], np.empty(0)
    ev = EvalSurv(model.predict_surv_df(x, times), y, weights=weights)
    found = [ev.concordance_td(), ev.concordance_uno(times[-1]), *ev.auc(horizon)]
    return np.r_[found, ev.brier_score(times), ev.d_calibration().shares], np.empty(0)


def curves(model, design, unit):
    """At the recorded times, and between them."""
    times = np.r_[design.times, np.linspace(design.times[0], design.times[-1], 20)]
    given = unit * max(design.given, design.y.entry.min())
    return model.predict_cif(design.x[:50], times=unit * times, given=given)


def fixed_model(design, unit):
    """It has the right order of size, and no fit that could move."""
    causes = Outcomes.read(design.y).causes

    def surv(x, times):
        rates = np.exp(-0.5 * np.tanh(x[:, 0] - x[:, 1] / 2)) / design.times[-1] / unit
        return pd.DataFrame(np.exp(-np.outer(times, rates)), times)

    def cif(x, times):
        return np.array([1 - surv(x, times).to_numpy()] * causes) / causes

    return SimpleNamespace(predict_surv_df=surv, predict_cif=cif)


@cache
def drawn(seed, rows):
    return designs.draw(seed, rows, effects=True)


def cases():
    for seed in SEEDS:
        has_status = Outcomes.read(drawn(seed, 100).y).has_status
        for answer in (by_isf, by_estimator, by_validate, by_evalsurv)[: 3 + has_status]:
            yield pytest.param(answer, seed, id=f"{answer.__name__}-{seed}")


def assert_same(found, expected, relation):
    np.testing.assert_allclose(found[0], expected[0], atol=2e-3, err_msg=relation)
    np.testing.assert_allclose(found[1], expected[1], rtol=0.02, atol=1e-4, err_msg=relation)


def scaled(y, factor):
    y = y.copy()
    for field in "entry", "lower", "upper":
        y[field] *= factor
    return y


@pytest.mark.parametrize(("answer", "seed"), list(cases()))
def test_the_exact_relations(answer, seed):
    design = drawn(seed, [100, 300, 1000][seed // 3 % 3])
    x, y, rng = design.x, design.y, np.random.default_rng(seed)
    subjects = Outcomes.read(y).subject_codes
    weights = rng.uniform(0.5, 2, len(y))[subjects]
    expected = answer(design, x, y, weights)
    assert_same(answer(design, x, y, 5000 * weights), expected, "the scale of weights")
    assert_same(answer(design, x, scaled(y, 1 / 7), weights, 1 / 7), expected, "the unit of time")
    order = rng.permutation(len(y))
    assert_same(answer(design, x[order], y[order], weights[order]), expected, "the order of rows")

    counts = rng.choice([0, 1, 1, 1, 2, 5], len(y))[subjects]
    counted = append_fields(y, "count", counts, usemask=False, asrecarray=True)
    rows = np.arange(len(y)).repeat(counts)
    repeated = y[rows]
    if "subject" in y.dtype.names:
        repeated.subject = 10 * repeated.subject + pd.Series(rows).groupby(rows).cumcount()
    expected = answer(design, x[rows], repeated, weights[rows])
    assert_same(answer(design, x, counted, weights), expected, "counts")


def altered(design, weights, change, rng):
    """One row, which is the last of its subject."""
    x, y, weights = design.x.copy(), design.y.copy(), weights.copy()
    row = len(y) - 1 - rng.integers(500)
    happened = np.isfinite(y.upper[row])
    if change in ("time", "wild time"):
        end = np.where(np.isfinite(y.upper), y.upper, y.lower).max()
        time = rng.uniform(y.entry[row], end) if change == "time" else end * rng.choice([3, 1e4])
        y.lower[row], y.upper[row] = time, time if happened else np.inf
    elif change == "status":
        y.upper[row] = np.inf if happened else y.lower[row]
        if "cause" in y.dtype.names:
            y.cause[row] = not happened
    elif change == "value":
        x[row, 0] = rng.choice([x[:, 0].min(), x[:, 0].max(), 0.5, 2, 1000])
    else:
        weights[row] = rng.choice([weights.min(), weights.max()])
    return x, y, weights


@pytest.mark.parametrize(("answer", "seed"), list(cases()))
def test_one_row_in_2000_moves_little(answer, seed):
    design, rng = drawn(seed, 2000), np.random.default_rng(seed)
    if len(design.y) < 2000:  # Late entry hides some.
        design = drawn(seed, 2100 * 2000 // len(design.y))
    weights = rng.uniform(0.5, 2, len(design.y))
    fits = 3 if answer in (by_isf, by_estimator) else 1
    before = [answer(design, design.x, design.y, weights, seed=k) for k in range(fits)]
    values, widths = map(np.array, zip(*before, strict=True))
    noise = np.nanmax(np.ptp(values, axis=0))
    # A score such as the slope has a scale of its own.
    allowed = np.fmax(0.02 + noise, widths[0] / 5 if answer is by_validate else 0)

    def is_near(value, width):
        return (
            not (abs(value - values.mean(0)) > allowed).any()
            and np.array_equal(np.isnan(value), np.isnan(values[0]))
            and np.allclose(width, widths.mean(0), rtol=0.2, equal_nan=True)
        )

    def moves(change):
        """Whether every seed does."""
        rows = altered(design, weights, change, rng)
        return not any(is_near(*answer(design, *rows, seed=k)) for k in range(fits))

    assert list(filter(moves, CHANGES)) == [], design.name
