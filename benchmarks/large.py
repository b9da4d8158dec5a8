"""ISFEstimator on large tables. Name the parts to run, or none for both:

boosting: time, concordance and memory against XGBoost's Cox objective, on 200,000 rows.
growth: the cost of ten times the rows, columns, levels or causes.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

from pycox_isf import ISFEstimator, competing_risks
from pycox_isf.data.outcomes import Outcomes
from pycox_isf.evaluation.rank_concordance import harrells_concordance

from .timing import race

ROWS = 200_000
TEST_ROWS = 50_000
BASE = {"rows": 20_000, "columns": 20, "levels": 400, "causes": 1}


def table(rows, columns=20, levels=400, causes=1, seed=0):
    """Bends, thresholds, interactions, a skewed column and a category, in whole days."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    site = rng.choice(levels, rows, p=rng.dirichlet(np.full(levels, 2)))
    a, b, c, d, e, f, g = x.T[:7]
    risk = 0.5 * a + 0.4 * np.sin(2 * b) + 0.4 * c * d + 0.5 * (e > 0.5) * (f > 0) + 0.3 * g
    risk += rng.normal(0, 0.4, levels)[site]
    life = 500 * rng.weibull(1.3, rows) * np.exp(-risk / 1.3)
    limit = rng.uniform(0, 1500, rows)
    x[:, 6] = np.exp(g)
    X = pd.DataFrame(x).add_prefix("x").assign(site=pd.Categorical(site))
    events = (life <= limit) * rng.integers(1, causes + 1, rows)
    return X, np.ceil(np.minimum(life, limit)), events, risk


def estimator(X, days, events):
    return ISFEstimator(random_state=0, verbose=False).fit(X, competing_risks(days, events))


def boosted(X, days, events):
    """Stopped early on a tenth of the rows."""
    from xgboost import XGBRegressor

    model = XGBRegressor(
        objective="survival:cox",
        n_estimators=2000,
        learning_rate=0.1,
        early_stopping_rounds=20,
        enable_categorical=True,
    )
    signed = np.where(events, days, -days)
    stop = np.arange(len(X)) % 10 == 0
    return model.fit(X[~stop], signed[~stop], eval_set=[(X[stop], signed[stop])], verbose=False)


def measure(fit):
    X, days, events, risk = table(ROWS + TEST_ROWS)
    fit(X[:2000], days[:2000], events[:2000])  # Imports and compiles.
    start = time.perf_counter()
    model = fit(X[:ROWS], days[:ROWS], events[:ROWS])
    seconds = time.perf_counter() - start
    test = Outcomes.read(days[ROWS:], events[ROWS:])
    return {
        "seconds": seconds,
        "concordance": harrells_concordance(model.predict(X[ROWS:]), test, np.ones(len(test))),
        "that of the truth": harrells_concordance(risk[ROWS:], test, np.ones(len(test))),
        "peak GB of the process": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }


def boosting():
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        found = pd.DataFrame(pool.map(measure, [estimator, boosted]), ["ISFEstimator", "XGBoost"])
    print(found.assign(ratio=found.seconds / found.seconds["XGBoost"]).round(4).to_string())


def growth():
    tables = {name: table(**BASE | {name: 10 * size})[:3] for name, size in BASE.items()}
    tables["base"] = table(**BASE)[:3]
    fits = {name: lambda data=data: estimator(*data) for name, data in tables.items()}
    seconds = pd.Series(race(fits, rounds=1))
    print(pd.DataFrame({"seconds": seconds, "ratio": seconds / seconds["base"]}).round(1))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (boosting, growth)}
    for name in sys.argv[1:] or parts:
        parts[name]()
