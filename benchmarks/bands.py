"""How often ISFEstimator's 90% bands hold a known truth, and how wide they are."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from pycox_isf import ISFEstimator
from pycox_isf.simulate import Competing, Weibull, censor

TIMES = np.linspace(0.5, 6, 12)
FLAT = 1e-3  # A true curve so near 0 or 1 is not scored.
NEW_SUBJECTS = 300
CENSORING = {"end": 8, "dropout_rate": 0.1}
LINEAR = Weibull(0.2, 1.2, [0.7, -0.5, 0.3, 0, 0])
CROSSING = Weibull(0.2, 1.2, [0.7, -0.5, 0.3, 0, 0], [0, 0.3, 0, 0, 0])
CAUSES = Competing([LINEAR, Weibull(0.1, 0.8, [-0.4, 0.7, 0, 0, 0])])
POSTCODES = np.random.default_rng(0).normal(size=3000)


def normal(rng, rows):
    """The table that the model sees, and the terms in which the truth is linear."""
    x = rng.normal(size=(rows, 5))
    return x, x


def two_arms(rng, rows):
    x = rng.integers(2, size=(rows, 1)).astype(float)
    return x, x


def bent(rng, rows):
    x, _ = normal(rng, rows)
    a, b, c, d, _ = x.T
    return x, np.c_[np.sin(1.5 * a), b**2 - 1, c * d]


def stepped(rng, rows):
    x, _ = normal(rng, rows)
    a, b, c, d, e = x.T
    return x, np.c_[(a > 0.5) & (b < 0), abs(c - d), np.sign(e) * a]


def weak(rng, rows):
    x, _ = normal(rng, rows)
    a, b, c, d, e = x.T
    return x, np.c_[a, np.sin(1.5 * b), c**2 - 1, abs(d) - 0.8, a * e, b * d]


def stressed(rng, rows):
    x = rng.uniform(-1, 1, (rows, 2))
    return x, x[:, :1]


def postcodes(rng, rows):
    x, _ = normal(rng, rows)
    codes = rng.integers(len(POSTCODES), size=rows)
    table = pd.DataFrame(x).assign(postcode=pd.Categorical(codes))
    return table, np.c_[x[:, :2], POSTCODES[codes]]


class Design(NamedTuple):
    rows: int
    draw: Callable
    truth: Weibull | Competing
    visit_gap: float | None = None


DESIGNS = {
    "Two arms, 400 rows": Design(400, two_arms, Weibull(0.2, 1.2, -0.4)),
    "Linear, 200 rows": Design(200, normal, LINEAR),
    "Linear, 5,000 rows": Design(5000, normal, LINEAR),
    "Non-linear, 300 rows": Design(300, bent, Weibull(0.2, 1.2, [0.8, 0.3, 0.4])),
    "Non-linear, 2,000 rows": Design(2000, bent, Weibull(0.2, 1.2, [0.8, 0.3, 0.4])),
    "Steps and kinks, 5,000 rows": Design(5000, stepped, Weibull(0.1, 1.2, [1, 0.5, 0.3])),
    "Crossing hazards, 1,000 rows": Design(1000, normal, CROSSING),
    "Competing, 1,000 rows": Design(1000, normal, CAUSES),
    "Visits 2 apart, 1,000 rows": Design(1000, normal, LINEAR, visit_gap=2),
    "Weak bends and products, 300 rows": Design(
        300, weak, Weibull(0.2, 1.2, [0.5, 0.3, 0.15, 0.3, 0.2, 0.2])
    ),
    "Accelerated life, 500 rows": Design(500, stressed, Weibull(0.3, 8, 5.0)),
    "3,000 levels, 15,000 rows": Design(15_000, postcodes, Weibull(0.2, 1.2, [0.7, -0.5, 0.2])),
}


def holds(band, true, where):
    low, high = band
    return np.mean((low.to_numpy() <= true) & (true <= high.to_numpy()), where=where)


def run(design, seed):
    warnings.simplefilter("ignore", UserWarning)  # About levels that training lacks.
    rng = np.random.default_rng(seed)
    x, terms = design.draw(rng, design.rows)
    new, new_terms = design.draw(rng, NEW_SUBJECTS)
    truth = design.truth
    model = ISFEstimator(random_state=seed, verbose=False)
    if isinstance(truth, Competing):
        model.fit(x, truth.sample(terms, seed=seed, **CENSORING))
        curves = model.predict_cif_band(new, TIMES, cause=1)
        true = truth.incidence(new_terms, TIMES)[0]
        truth = truth.causes[0]
    else:
        times = truth.sample(terms, seed=seed)
        model.fit(x, censor(times, visit_gap=design.visit_gap, seed=seed, **CENSORING))
        curves = model.predict_surv_band(new, TIMES)
        true = truth.survival(new_terms, TIMES).T
    hazards = model.predict_hazard_band(new, TIMES, cause=1)
    falling = (true > FLAT) & (true < 1 - FLAT)
    return {
        "curves": holds(curves, true, falling),
        "mean width": (curves[1] - curves[0]).to_numpy()[falling].mean(),
        "hazards": holds(hazards, truth.hazard(new_terms, TIMES).T, falling),
        "median high / low": np.median((hazards[1] / hazards[0]).to_numpy()[falling]),
    }


def main(seeds=40):
    with Parallel(-1) as parallel:
        rows = {
            name: pd.DataFrame(parallel(delayed(run)(design, seed) for seed in range(seeds))).mean()
            for name, design in DESIGNS.items()
        }
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main()
