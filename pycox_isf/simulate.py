"""Event times from a known hazard, and ways to see them only in part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ._utils.types import Seed, Table, Vector
from .data.outcome_kinds import competing_risks, interval_censored
from .data.outcomes import Outcomes

EVENTS, CENSORING = range(1, 3)  # Streams of random numbers.
INCIDENCE_STEPS = 1000


@dataclass(frozen=True)
class Weibull:
    """The truth `H(t | x) = rate * exp(x @ effects) * t ^ (shape * exp(x @ shape_effects))`.

    Arguments:
        rate: the cumulative hazard at time 1, where x is 0.
        shape: 1 is the exponential.
        effects: log hazard ratios, one a column or one for all.
        shape_effects: the same for the log shape; they make hazards cross.

    >>> Weibull(rate=np.log(2)).survival([[0.0]], [1, 2])
    array([[0.5 , 0.25]])
    """

    rate: float = 1.0
    shape: float = 1.0
    effects: Vector = 0.0
    shape_effects: Vector = 0.0

    def survival(self, x: Table, times: Vector) -> np.ndarray:
        """The true curves.

        Arguments:
            x: a row per subject.
            times: when to evaluate.

        Returns:
            [subjects, times].
        """
        rate, shape = self._parameters(x)
        return np.exp(-rate * np.asarray(times, float) ** shape)

    def hazard(self, x: Table, times: Vector) -> np.ndarray:
        """The true hazards.

        Arguments:
            x: a row per subject.
            times: when to evaluate.

        Returns:
            [subjects, times].
        """
        rate, shape = self._parameters(x)
        return rate * shape * np.asarray(times, float) ** (shape - 1)

    def sample(self, x: Table, *, seed: Seed = None) -> np.ndarray:
        """Draw event times.

        Arguments:
            x: a row per subject.
            seed: decides the draws.

        Returns:
            One time a subject.
        """
        rate, shape = self._parameters(x)
        levels = _stream(seed, EVENTS).exponential(size=rate.shape)
        return ((levels / rate) ** (1 / shape))[:, 0]

    def _parameters(self, x: Table) -> tuple[np.ndarray, np.ndarray]:
        x = np.asarray(x, float).reshape(len(x), -1)
        rate = self.rate * np.exp((x * self.effects).sum(1, keepdims=True))
        return rate, self.shape * np.exp((x * self.shape_effects).sum(1, keepdims=True))


def censor(
    times: Vector,
    *,
    end: float = np.inf,
    dropout_rate: float = 0.0,
    first_look: float = 0.0,
    visit_gap: float | None = None,
    seed: Seed = None,
) -> np.recarray:
    """The outcomes that a study would record of these event times.

    Arguments:
        times: the true event times.
        end: administrative censoring, when the study closes.
        dropout_rate: random censoring, at exponential times.
        first_look: left censoring; an earlier event is known only to precede it.
        visit_gap: interval censoring, by visits this far apart; each subject's start at random.
        seed: decides the dropouts and visits.

    Returns:
        Outcomes as from `interval_censored`.

    >>> censor([0.5, 2.0, 9.0], end=6, first_look=1).upper
    array([ 1.,  2., inf])
    """
    times = np.asarray(times, float)
    rng = _stream(seed, CENSORING)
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
    lower = np.where(seen, lower, last)
    upper = np.where(seen, upper, np.inf)
    return interval_censored(np.where(lower < first_look, 0, lower), np.maximum(upper, first_look))


def _stream(seed: Seed, purpose: int) -> np.random.Generator:
    """One seed used for covariates, events and censoring must still give independent draws."""
    return np.random.default_rng([purpose, int(np.random.default_rng(seed).integers(2**63))])


@dataclass(frozen=True)
class Competing:
    """Several causes, of which the first to strike is seen.

    Arguments:
        causes: the hazards of causes 1, 2, ...
    """

    causes: Sequence[Weibull]

    def incidence(self, x: Table, times: Vector) -> np.ndarray:
        """The true incidences, by a fine numerical sum.

        Arguments:
            x: a row per subject.
            times: when to evaluate.

        Returns:
            [causes, times, subjects].
        """
        fine = np.union1d(times, np.max(times) * np.linspace(0, 1, INCIDENCE_STEPS + 1) ** 2)
        drops = -np.diff(np.prod([cause.survival(x, fine) for cause in self.causes], 0))
        hazards = np.array([cause.hazard(x, (fine[1:] + fine[:-1]) / 2) for cause in self.causes])
        totals = np.insert((drops * hazards / hazards.sum(0)).cumsum(-1), 0, 0, -1)
        return totals[..., np.searchsorted(fine, times)].swapaxes(1, 2)

    def sample(
        self, x: Table, *, seed: Seed = None, end: float = np.inf, dropout_rate: float = 0.0
    ) -> np.recarray:
        """Draw outcomes.

        Arguments:
            x: a row per subject.
            seed: decides the draws.
            end, dropout_rate: as for `censor`.

        Returns:
            Outcomes as from `competing_risks`.
        """
        rng = np.random.default_rng(seed)
        times = np.array([cause.sample(x, seed=rng) for cause in self.causes])
        y = Outcomes.read(censor(times.min(0), end=end, dropout_rate=dropout_rate, seed=rng))
        return competing_risks(y.lower, y.happened * (times.argmin(0) + 1))
