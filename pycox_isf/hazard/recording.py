"""How finely the event times were recorded.

Events that tie on day 180 did not all happen at that instant: they were found at a visit, or
rounded. Each tied time stands for a *span* that ends there, and nobody is seen to enter or to
survive part of a span. Kaplan-Meier reads data in just this way.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..data.outcomes import Outcomes
from ..data.weights import weights_are_counts

MIN_TIES = 3
HEAP_TIES = 10  # So many, right after a lone event, are a heap among finely recorded times.
INSTANT = 0.01  # Of the gap before it: the span of a time that stands for itself alone.
AT_ORIGIN = 0.1  # Of the next time's span: that of events at the origin.
# None of these is a simple fraction, on which rounding would pick a side by the unit of time.
NEARLY_HALF = 0.4987
MAX_SHRINKAGE = 1.513  # From one gap between recorded times to the next.
MAX_GROWTH = 4.013
NEARLY_WHOLE = 0.897


@dataclass(frozen=True)
class Recording:
    """The spans (`starts`, `ends`] of the tied times, and each one's share of all events."""

    starts: np.ndarray
    ends: np.ndarray
    shares: np.ndarray
    origin: float
    first: float  # The time as which exits at the origin count, if events tie there.

    @classmethod
    def learn(cls, y: Outcomes, counts: np.ndarray, origin: float) -> Recording:
        """`counts` says how many subjects each row stands for."""
        checkpoints = _checkpoints(y, counts)
        recorded = np.unique(np.r_[origin, y.upper[y.happened], checkpoints])
        recorded = recorded[recorded >= origin]
        places = np.searchsorted(recorded, y.upper[y.exact])
        ties = np.bincount(places, counts[y.exact].clip(1), len(recorded))
        starts = _span_starts(recorded, ties, np.isin(recorded, checkpoints))

        first = origin
        if ties[0] >= MIN_TIES and len(starts):
            first += AT_ORIGIN * (recorded[1] - starts[0])
        starts = np.r_[origin, starts.clip(first)]
        ends = np.r_[first, recorded[1:]]
        tied = (ties >= MIN_TIES) & (starts < ends)
        shares = ties[tied] / counts[y.happened].clip(1).sum().clip(1)
        return cls(starts[tied], ends[tied], shares, origin, first)

    @classmethod
    def of(cls, y: Outcomes, weights: np.ndarray) -> Recording:
        """That of rows which are being scored."""
        return cls.learn(
            y, weights if weights_are_counts(y, weights) else np.sign(weights), y.origin
        )

    def read(self, y: Outcomes) -> Outcomes:
        """Tied events as their spans, and other bounds within a span as its start."""
        if not len(self.ends):
            return y
        at_origin = y.last_seen == self.origin
        lower = np.where(at_origin, self.first, y.lower)
        upper = np.where(y.exact, lower, y.upper)
        start, end = self._around(upper)
        lower = np.where(y.exact, np.where(upper == end, start, upper), self.earlier(lower))
        entry = self.earlier(y.entry)
        return replace(y, entry=entry, lower=np.maximum(lower, entry), upper=upper)

    def end_of_follow_up(self, y: Outcomes) -> float:
        """The last time seen, or the last visit if those after it left before the next was due."""
        last = float(y.last_seen.max())
        if not len(self.ends) or y.upper[y.happened].max() != self.ends[-1]:
            return last
        width = self.ends[-1] - self.starts[-1]
        return float(self.ends[-1]) if last < self.ends[-1] + NEARLY_WHOLE * width else last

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


def _span_starts(recorded: np.ndarray, ties: np.ndarray, is_checkpoint: np.ndarray) -> np.ndarray:
    """Where the span of each recorded time but the first begins.

    That is the time before, unless the times around show a finer resolution. The rest of the gap
    is then a stretch without events.
    """
    gaps = np.diff(recorded)
    if len(gaps) < 2:
        return recorded[1:] - INSTANT * gaps
    own = ties[1:]
    after_visit = ((ties >= MIN_TIES) | is_checkpoint | (recorded == recorded[0]))[:-1]

    # Visits may thin out at any pace, but only a further visit shows that they did.
    preceding = np.insert(gaps[:-1], 0, np.inf)
    between_visits = after_visit & (recorded[1:] < recorded[-1])
    widths = np.where((gaps > MAX_GROWTH * preceding) & ~between_visits, preceding, gaps)

    # A short gap follows. If this time had gathered a long one, it would hold far more events.
    following = np.append(gaps[1:], np.inf)
    next_ties = np.append(own[1:], 0)
    gathered = (next_ties >= MIN_TIES) & (own > next_ties * np.sqrt(gaps / following))
    finer = (widths > MAX_SHRINKAGE * following) & (next_ties > 0) & ~gathered
    widths = np.where(finer, following, widths)

    widths = np.where((own >= HEAP_TIES) & ~after_visit, INSTANT * widths, widths)
    return np.where(widths < gaps, recorded[1:] - widths, recorded[:-1])
