"""Random studies as they are recorded, and the nonparametric curves that they must agree with."""

from dataclasses import dataclass

import numpy as np

from pycox_isf import competing_risks, interval_censored, right_censored, start_stop

CLOCKS = "continuous", "whole units", "visits", "heaps"
KINDS = "right", "entry", "split rows", "causes", "causes and entry", "intervals", "mixed intervals"


@dataclass
class Design:
    name: str
    x: np.ndarray
    y: np.recarray
    times: np.ndarray  # Where the reference is well defined, and well estimated.
    given: float


def draw(seed, n=None, effects=False):
    """Without `effects`, the columns are noise."""
    rng = np.random.default_rng(seed)
    clock, kind = CLOCKS[seed % len(CLOCKS)], KINDS[seed % len(KINDS)]
    n = n or int(rng.choice([300, 1000, 3000]))
    life = lifetimes(rng, n)
    if effects:
        x = columns(rng, n)
        life *= np.exp(rng.choice([0.3, 1]) * (x[:, 0] - x[:, 1] / 2).clip(-3, 3))
    closing = np.quantile(life[np.isfinite(life)], rng.uniform(0.4, 0.95))
    limit = np.minimum(closing, rng.exponential(closing * rng.choice([1, 3, 1e6]), n))
    marks = recorded_times(rng, clock, closing)
    if "intervals" in kind:
        rows = np.arange(n)
        y = seen_at_visits(rng, life, limit, marks, closing, exact=0.3 * ("mixed" in kind))
    else:
        life = as_recorded(rng, life, clock, marks)
        if clock != "heaps" and rng.random() < 0.7:  # Otherwise people leave between the marks.
            limit = as_recorded(rng, limit, clock, marks)
        rows, y = seen_exactly(rng, kind, life, limit, closing)
    unit = 10.0 ** rng.integers(-2, 4)
    for field in "entry", "lower", "upper":
        y[field] *= unit
        if effects and seed % 3 == 0:  # Whole seconds, over about four months.
            y[field] = np.ceil(y[field] * 1e7 / unit / closing)
    seen = (y.entry == 0) | (y.entry < np.where(np.isfinite(y.upper), y.upper, y.lower))
    x = x[rows] if effects else rng.normal(size=(len(y), 2))
    return Design(f"{seed}: {clock}, {kind}, {n} rows", x[seen], y[seen], *checked_times(y[seen]))


def columns(rng, n):
    kinds = [
        lambda: rng.integers(2, size=(n, rng.integers(2, 6))),
        lambda: rng.normal(size=(n, 3)),
        lambda: np.c_[rng.integers(2, size=n), rng.poisson(1, n), rng.lognormal(size=n)],
    ]
    return kinds[rng.integers(3)]().astype(float)


def lifetimes(rng, n):
    shape = rng.choice([0.5, 1, 1.5, 4])
    life = rng.weibull(shape, n) if rng.random() < 0.7 else rng.lognormal(0, 1 / shape, n)
    waiting = rng.choice([0, 0, 0, 0.5])
    cured = rng.random(n) < rng.choice([0, 0, 0.5])
    return np.where(cured, np.inf, waiting + life)


def recorded_times(rng, clock, closing):
    if clock == "whole units":
        return np.linspace(0, closing, rng.choice([4, 13, 37, 366]))[1:]
    if clock == "continuous":
        return None
    gaps = rng.lognormal(0, 1, rng.integers(2, 9))
    return closing * gaps.cumsum() / gaps.sum()


def as_recorded(rng, times, clock, marks):
    if marks is None:
        return times
    rounded = np.r_[marks, np.inf][np.searchsorted(marks * (1 + 1e-12), times)]
    share = rng.uniform(0.1, 0.6) if clock == "heaps" else 1
    return np.where(rng.random(len(times)) < share, rounded, times)


def seen_exactly(rng, kind, life, limit, closing):
    n = len(life)
    durations, events = np.minimum(life, limit), life <= limit
    if kind == "split rows":
        splits = durations * rng.uniform(0.01, 0.99, n) if rng.random() < 0.5 else closing / 2.7
        splits = np.broadcast_to(splits, n)
        two = splits < durations
        subjects = np.r_[np.flatnonzero(two), np.arange(n)]
        entry = np.r_[np.zeros(two.sum()), splits * two]
        exits = np.r_[splits[two], durations]
        return subjects, start_stop(subjects, entry, exits, np.r_[np.zeros(two.sum()), events])
    entry = np.zeros(n)
    if "entry" in kind:
        entry = rng.uniform(0, closing / 2, n) * (rng.random(n) < rng.choice([0.002, 0.3, 1]))
    seen = durations > entry
    if "causes" not in kind:
        return seen, right_censored(durations[seen], events[seen], entry[seen])
    late = durations > np.median(durations)
    causes = np.where(rng.random(n) < np.where(late, 0.7, 0.3), 1, rng.integers(2, 4, n))
    return seen, competing_risks(durations[seen], (causes * events)[seen], entry[seen])


def seen_at_visits(rng, life, limit, marks, closing, exact):
    n = len(life)
    if marks is None:
        visits = np.sort(rng.uniform(0, closing, (n, rng.integers(1, 6))).round(2))
    else:
        visits = np.where(rng.random((n, len(marks))) < rng.choice([0.5, 1]), marks, 0)
    visits = np.where(visits <= limit[:, None], visits, 0)
    lower = np.where(visits < life[:, None], visits, 0).max(1)
    upper = np.where(visits >= life[:, None], visits, np.inf).min(1)
    watched = rng.random(n) < exact
    lower = np.where(watched, np.minimum(life, limit), lower)
    upper = np.where(watched, np.where(life <= limit, life, np.inf), upper)
    return interval_censored(lower, upper)


def checked_times(y):
    ends = np.sort(y.upper[np.isfinite(y.upper)])
    given = 0.0
    if (y.entry > 0).all():  # Until enough have entered, the reference is noise.
        given = ends[np.searchsorted(ends, np.quantile(y.entry, 0.3))]
    given *= given < ends[-1]
    ends = ends[ends > given]
    return np.unique(np.quantile(ends, np.linspace(0.05, 0.9, 12), method="lower")), given


def reference(design, weights):
    """Incidences [causes, times] by Aalen-Johansen, which covers Kaplan-Meier, or by Turnbull."""
    y = design.y
    happened = np.isfinite(y.upper)
    if (y.lower < y.upper)[happened].any():
        return turnbull(y, weights, design.times)[None]
    causes = y.cause if "cause" in y.dtype.names else happened.astype(int)
    steps = np.unique(y.upper[happened & (y.upper > design.given)])
    at_risk = ((y.entry < steps[:, None]) & (steps[:, None] <= y.lower)) @ weights
    dying = y.upper == steps[:, None]
    hazards = np.array([dying @ (weights * (causes == k + 1)) for k in range(causes.max())])
    hazards /= at_risk
    before = np.r_[1, np.cumprod(1 - hazards.sum(0))[:-1]]
    return (before * hazards).cumsum(1)[:, np.searchsorted(steps, design.times)]


def turnbull(y, weights, times):
    support = np.unique(np.r_[y.upper, np.inf])
    last = np.searchsorted(support, y.upper) + 1
    first = np.where(y.lower == y.upper, last - 1, np.searchsorted(support, y.lower, "right"))
    size = len(support) + 1
    mass = np.full(len(support), 1 / len(support))
    for _ in range(300):
        below = np.r_[0, mass.cumsum()]
        claims = weights / (below[last] - below[first])
        mass *= (np.bincount(first, claims, size) - np.bincount(last, claims, size)).cumsum()[:-1]
        mass /= mass.sum()
    return mass.cumsum()[np.searchsorted(support, times)]


def worst_gap(model, design):
    """The largest distance of the mean incidences from the reference, in its standard errors."""
    rng, n = np.random.default_rng(0), len(design.y)
    expected = reference(design, np.ones(n))
    errors = np.std([reference(design, rng.exponential(size=n)) for _ in range(30)], 0)
    found = model.predict_cif(design.x[:300], times=design.times, given=design.given).mean(2)
    # Resampling sees no error in a count of 0.
    errors = np.maximum(errors, np.sqrt(found * (1 - found) / n))
    return (abs(found - expected) / np.hypot(errors, 1 / n)).max()
