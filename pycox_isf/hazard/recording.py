"""What a tied time means. Nothing else in the package looks at ties between recorded times.

Events that tie on day 180 did not all happen at that instant: they were found at a visit, or
rounded. Each tied time stands for a *span* that ends there, and nobody is seen to enter or to
survive part of a span. Kaplan-Meier reads data in just this way.

A span reaches back to the last *visit*: a time at which several were recorded. Events between
visits are *strays*. They show that a finer time could have been recorded, and the span shrinks
with their share until it is an instant, a heap among exact times.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..data.outcomes import Outcomes
from ..data.weights import weighted_quantiles

MIN_TIES = 3
FEW = MIN_TIES - 1  # So many subjects decide nothing.
VISIT_SHARE = 0.0015  # Of all events.
CHECKPOINT_SHARE = 0.02  # Of the subjects, who leave together at times without events.
LARGE_TIE = 10, 0.005  # In events, and as their share. A smaller one reaches only the time before.
INSTANT = 0.01  # Of its gap: the span of a tied time with no other to compare it with.
AT_ORIGIN = 0.1  # Of the next span: that of events at the origin.
MOST_STRAYS = 0.25  # For each tied event; with so many, the time is an instant.
# The fall in the log of a span with the share of strays: its own, and that of all visits.
OWN_SHRINKAGE = 8
SHARED_SHRINKAGE = 75
WILD = 10  # Times the follow-up of all but a few.
STRAGGLING = 1.513  # The same, for a time that may be real but must not steer a fit.
WILD_SHARE = 0.02  # Of the subjects, at most.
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
    def learn(cls, y: Outcomes, origin: float | None = None) -> Recording:
        origin = y.origin if origin is None else origin
        times, ties, recorded = _tally(y, origin)
        events = max(y.counts @ y.happened, 1)
        tied = np.flatnonzero(ties[1:] >= MIN_TIES) + 1
        large = ties[tied] >= max(LARGE_TIE[0], LARGE_TIE[1] * events)
        is_visit = (recorded >= max(MIN_TIES, VISIT_SHARE * events)) | (times == origin)
        starts = _span_starts(times, ties, is_visit, tied, large)

        first = origin
        if ties[0] >= MIN_TIES and len(times) > 1:
            at_visits = len(tied) and ties[1 : tied[0]].sum() <= FEW
            first += AT_ORIGIN * (times[tied[0]] - starts[0] if at_visits else times[1] - origin)
        starts = np.r_[origin, starts.clip(first)]
        ends = np.r_[first, times[tied]]
        shares = np.r_[ties[0], ties[tied]] / events
        if len(tied) and ties[tied[-1] + 1 :].sum() <= FEW:
            # Those who left before another visit was due were last seen at this one.
            due = ends[-1] + NEARLY_WHOLE * (ends[-1] - starts[-1])
            starts, ends, shares = np.r_[starts, ends[-1]], np.r_[ends, due], np.r_[shares, 0]
        next_starts = np.minimum.accumulate(np.r_[starts[1:], np.inf][::-1])[::-1]
        kept = (starts < ends) & (ends <= next_starts)
        return cls(starts[kept], ends[kept], shares[kept], origin, first)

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

    def end_of_follow_up(self, y: Outcomes, reach: float = WILD) -> float:
        """The last time seen, but for a few that lie `reach` times as far out, such as 99999."""
        seen = np.where(y.happened, y.upper, self.earlier(y.lower))
        share = 1 - min(FEW / y.counts.sum(), WILD_SHARE)
        usual = weighted_quantiles(seen, share, y.counts)
        usual = max(usual, y.upper[y.happened & (y.upper > self.origin)].min(initial=seen.max()))
        return float(seen[seen - self.origin <= reach * max(usual - self.origin, 0)].max())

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


def _tally(y: Outcomes, origin: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The recorded times from the origin on, the exact events at each, and all its subjects.

    Censorings count only where several tie, and do not merely go on in another row. They make a
    visit of a time without events only in data where that is usual.
    """
    late = y.entry > 0
    times, place = np.unique(np.r_[y.last_seen, y.entry[late], origin], return_inverse=True)
    exits, entries, _ = np.split(place, [len(y), -1])
    ties, events, censored = (
        np.bincount(exits, y.counts * rows, len(times))
        for rows in (y.exact, y.happened, ~y.happened)
    )
    leaving = censored - np.bincount(entries, y.counts[late], len(times))
    leaving *= leaving >= MIN_TIES
    between = (events < MIN_TIES) & (events.cumsum() < events.sum())  # Not the closing date.
    usual = leaving @ between >= max(LARGE_TIE[0], CHECKPOINT_SHARE * y.subject_counts.sum())
    recorded = events + leaving * (usual | (events > 0))
    kept = (times == origin) | ((times > origin) & (recorded > 0))
    return times[kept], ties[kept], recorded[kept]


def _span_starts(
    times: np.ndarray, ties: np.ndarray, is_visit: np.ndarray, tied: np.ndarray, large: np.ndarray
) -> np.ndarray:
    """`tied` are places among the `times`. What a span leaves of its gap has no events."""
    if not len(tied):
        return np.empty(0)
    visits = np.append(np.flatnonzero(is_visit), len(times))
    place = np.searchsorted(visits, tied)
    next_visit = visits[place + is_visit[tied]]
    before = np.where(large, visits[place - 1], tied - 1)
    earlier = np.where(large, visits[(place - 2).clip(0)], (tied - 2).clip(0))
    after = np.where(large, next_visit, tied + 1)
    ends = times[tied]
    gaps = ends - times[before]

    # Visits may thin out at any pace, but only a further visit shows that they did.
    preceding = np.where(before > 0, times[before] - times[earlier], INSTANT * gaps)
    confirmed = is_visit[before] & (next_visit < len(times))
    widths = np.where((gaps > MAX_GROWTH * preceding) & ~confirmed, preceding, gaps)

    following = np.append(times, np.inf)[after] - ends
    next_ties = np.append(ties, 0)[after]
    finer = (widths > MAX_SHRINKAGE * following) & (next_ties > 0)
    widths[finer] = _gathered(widths[finer], following[finer], ties[tied][finer] / next_ties[finer])

    strays = (ties * ~is_visit).cumsum()
    behind = strays[tied - 1] - strays[before]
    ahead = strays[np.searchsorted(times, ends + NEARLY_WHOLE * widths, "right") - 1] - strays[tied]
    shrunk = widths[large] * _unshrunk_share(ties[tied][large], behind[large], ahead[large])
    resolution = np.quantile(np.diff(times), 0.1)
    widths[large] = np.maximum(shrunk, np.minimum(widths[large], resolution))
    return np.where(widths < (1 - INSTANT) * gaps, ends - widths, times[before])


def _gathered(long: np.ndarray, short: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    """The span of a time between a long gap and a short one, from its events over the next one's.

    At a steady rate that `ratio` is long / short if it gathered the long gap, and otherwise 1. The
    nearer of the two decides, and in the middle third the span passes from one to the other.
    """
    nearness = np.log(ratio) / np.log(long / short)
    return short * (long / short) ** (3 * nearness - 1).clip(0, 1)


def _unshrunk_share(ties: np.ndarray, behind: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """What the strays on either side leave of each span.

    The visits pool their evidence, so that each stray moves the curve only a little.
    """
    own = (behind + ahead - FEW).clip(0) / ties
    trust = (1 - own / MOST_STRAYS).clip(1e-9)
    shared = max(trust @ behind - FEW, 0) / max(trust @ ties, 1)
    return np.exp(-OWN_SHRINKAGE * own / trust - SHARED_SHRINKAGE * shared)
