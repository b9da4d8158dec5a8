"""How finely the event times were recorded.

Events that tie on day 180 did not all happen at that instant: they were found at a visit, or
rounded. Each tied time stands for a *span* that ends there, and nobody is seen to enter or to
survive part of a span. Kaplan-Meier reads data in just this way.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..data.outcomes import Outcomes

MIN_TIES = 3
# On a simple fraction, rounding would pick a side by the unit of time.
NEARLY_HALF = 0.4987
# A longer gap before a time than after it is a stretch without events, not the time's resolution.
MAX_GAP_RATIO = 1.513


@dataclass(frozen=True)
class Recording:
    """The spans (`starts`, `ends`] of the tied times, and each one's share of all events."""

    starts: np.ndarray
    ends: np.ndarray
    shares: np.ndarray
    origin: float
    first: float  # The time as which events at the origin count, since those need a span too.

    @classmethod
    def learn(cls, y: Outcomes, counts: np.ndarray, marks: np.ndarray) -> "Recording":
        """`counts` are subjects a row. `marks` begin with the origin, and no span crosses one."""
        origin = float(marks[0])
        times = y.upper[y.exact]
        ties = np.maximum(counts[y.exact], 1)
        recorded = np.unique(np.r_[marks, y.upper[y.happened], _checkpoints(y, counts)])
        recorded = recorded[recorded >= origin]
        first = origin
        if ties[times == origin].sum() >= MIN_TIES and len(recorded) > 1:
            starts = _span_starts(recorded)
            first = recorded[1] - (starts[0] - origin)
            times = np.maximum(times, first)
            recorded = np.union1d(recorded, first)

        tally = np.bincount(np.searchsorted(recorded, times), ties, len(recorded))[1:]
        tied = tally >= MIN_TIES
        shares = tally[tied] / max(np.maximum(counts[y.happened], 1).sum(), 1)
        return cls(_span_starts(recorded)[tied], recorded[1:][tied], shares, origin, first)

    def read(self, y: Outcomes) -> Outcomes:
        """Tied events as their spans, and other bounds within a span as its start."""
        if not len(self.ends):
            return y
        upper = np.where(y.exact & (y.upper == self.origin), self.first, y.upper)
        start, end = self._around(upper)
        lower = np.where(y.exact, np.where(upper == end, start, upper), self.earlier(y.lower))
        entry = self.earlier(y.entry)
        return replace(y, entry=entry, lower=np.maximum(lower, entry), upper=upper)

    def earlier(self, times: np.ndarray) -> np.ndarray:
        """Times within a span as its start."""
        start, end = self._around(times)
        return np.where(times < end, start, times)

    def nearest(self, times: np.ndarray) -> np.ndarray:
        """Times within a span as its nearer end."""
        start, end = self._around(times)
        return np.where(times - start < NEARLY_HALF * (end - start), start, end)

    def _around(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The span that holds each time; where there is none, the time itself."""
        span = np.searchsorted(self.ends, times)
        start = np.append(self.starts, np.inf)[span]
        end = np.append(self.ends, np.inf)[span]
        inside = times > start
        return np.where(inside, start, times), np.where(inside, end, times)


def _checkpoints(y: Outcomes, counts: np.ndarray) -> np.ndarray:
    """Times at which several are censored, and do not merely go on in another row."""
    censored = ~y.happened
    late = y.entry > 0
    times, group = np.unique(np.r_[y.lower[censored], y.entry[late]], return_inverse=True)
    leaving = np.bincount(group, np.r_[counts[censored], -counts[late]], len(times))
    return times[leaving >= MIN_TIES]


def _span_starts(recorded: np.ndarray) -> np.ndarray:
    """Where the span of each recorded time but the first begins."""
    before = np.diff(recorded)
    after = np.append(before[1:], before[-1:])
    return np.where(before > MAX_GAP_RATIO * after, recorded[1:] - after, recorded[:-1])
