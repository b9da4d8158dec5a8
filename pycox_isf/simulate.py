"""Event times from a known hazard, and ways to see them only in part."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .outcomes import competing_risks, durations_and_events, interval_censored


@dataclass(frozen=True)
class Weibull:
    """The truth `H(t | x) = rate * exp(x . effects) * t ^ (shape * exp(x . shape_effects))`.

    `shape=1` is the exponential. `effects` are log hazard ratios, one a column or one for all;
    with `shape_effects` they vary in time, and hazards cross.

    >>> Weibull(rate=np.log(2)).survival([[0.0]], [1, 2])
    array([[0.5 , 0.25]])
    """

    rate: float = 1.0
    shape: float = 1.0
    effects: Any = 0.0
    shape_effects: Any = 0.0

    def survival(self, x: Any, times: Any) -> np.ndarray:
        """The true curves [subjects, times]."""
        rate, shape = self._parameters(x)
        return np.exp(-rate * np.asarray(times, float) ** shape)

    def hazard(self, x: Any, times: Any) -> np.ndarray:
        """The true hazards [subjects, times]."""
        rate, shape = self._parameters(x)
        return rate * shape * np.asarray(times, float) ** (shape - 1)

    def sample(self, x: Any, *, seed: Any = None) -> np.ndarray:
        """One event time a subject."""
        rate, shape = self._parameters(x)
        levels = _stream(seed, 1).exponential(size=rate.shape)
        return ((levels / rate) ** (1 / shape))[:, 0]

    def _parameters(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        x = np.asarray(x, float).reshape(len(x), -1)
        rate = self.rate * np.exp((x * self.effects).sum(1, keepdims=True))
        return rate, self.shape * np.exp((x * self.shape_effects).sum(1, keepdims=True))


def censor(
    times: Any,
    *,
    end: float = np.inf,
    dropout_rate: float = 0.0,
    first_look: float = 0.0,
    visit_gap: float | None = None,
    seed: Any = None,
) -> np.recarray:
    """The outcomes that a study would record of these event times.

    Arguments:
        end: administrative censoring, when the study closes.
        dropout_rate: random censoring, at exponential times.
        first_look: left censoring; an earlier event is known only to precede it.
        visit_gap: interval censoring, by visits this far apart; each subject's start at random.

    >>> censor([0.5, 2.0, 9.0], end=6, first_look=1).upper
    array([ 1.,  2., inf])
    """
    times, rng = np.asarray(times, float), _stream(seed, 2)
    last = np.full(len(times), float(end))
    if dropout_rate:
        last = np.minimum(last, rng.exponential(1 / dropout_rate, len(times)))
    lower = upper = times
    if visit_gap is not None:
        phase = rng.uniform(0, visit_gap, len(times))
        upper = phase + visit_gap * np.ceil((times - phase) / visit_gap)
        lower = (upper - visit_gap).clip(0)
        last = (phase + visit_gap * np.floor((last - phase) / visit_gap)).clip(0)
    seen = upper <= last
    lower, upper = np.where(seen, lower, last), np.where(seen, upper, np.inf)
    return interval_censored(np.where(lower < first_look, 0, lower), np.maximum(upper, first_look))


def _stream(seed: Any, purpose: int) -> np.random.Generator:
    """One seed used for covariates, events and censoring must still give independent draws."""
    return np.random.default_rng([purpose, int(np.random.default_rng(seed).integers(2**63))])


@dataclass(frozen=True)
class Competing:
    """Causes 1, 2, ... with these hazards, of which the first to strike is seen."""

    causes: Sequence[Weibull]

    def incidence(self, x: Any, times: Any) -> np.ndarray:
        """The true incidences [causes, times, subjects], by a fine numerical sum."""
        fine = np.union1d(times, np.max(times) * np.linspace(0, 1, 1001) ** 2)
        drops = -np.diff(np.prod([cause.survival(x, fine) for cause in self.causes], 0))
        hazards = np.array([cause.hazard(x, (fine[1:] + fine[:-1]) / 2) for cause in self.causes])
        totals = np.insert((drops * hazards / hazards.sum(0)).cumsum(-1), 0, 0, -1)
        return totals[..., np.searchsorted(fine, times)].swapaxes(1, 2)

    def sample(self, x: Any, *, seed: Any = None, **censoring: float) -> np.recarray:
        """Outcomes, under `censor`'s `end` and `dropout_rate`."""
        rng = np.random.default_rng(seed)
        times = np.array([cause.sample(x, seed=rng) for cause in self.causes])
        y = censor(times.min(0), seed=rng, **censoring)
        durations, events = durations_and_events(y, user="Competing.sample")
        return competing_risks(durations, events * (times.argmin(0) + 1))
