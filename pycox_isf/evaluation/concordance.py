"""Antolini's concordance, by searching sorted values rather than visiting every pair."""

import numpy as np

from .._utils.jit import jit
from .._utils.validation import choice

METHODS = ("adj_antolini", "antolini", "half_ties")
BLOCK = 256  # Subjects whose curves stay in cache in either memory order.


def harrells_concordance(
    risk: np.ndarray, durations: np.ndarray, events: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """One score a subject is a survival table of one row."""
    return Concordance(durations, events, np.zeros_like(events), -risk, weights).value("half_ties")


class Concordance:
    """Counts the pairs of an event and a subject who outlasts it, one block of curves at a time.

    `rows` is the row of the survival table that each subject's time reads, and `own` the
    subject's survival there. Pairs that share a row need nothing else; `add` counts the rest.
    A pair weighs the product of its two `weights`.
    """

    def __init__(
        self,
        durations: np.ndarray,
        events: np.ndarray,
        rows: np.ndarray,
        own: np.ndarray,
        weights: np.ndarray | None = None,
    ) -> None:
        self.rows = rows
        self.weights = np.ones(len(rows)) if weights is None else weights
        own = own.astype(np.float64)
        order = np.lexsort((own, rows))
        died = order[events[order] == 1]
        self.sorted_own = own[died]
        self.weight_before = np.r_[0, self.weights[died].cumsum()]
        self.starts = np.searchsorted(rows[died], np.arange(rows.max() + 2))

        # Later rows rank lower, so that they never count as higher survival.
        order = np.lexsort((own, -rows))
        rank = np.empty(len(own), np.int64)
        differs = (np.diff(own[order]) != 0) | (np.diff(rows[order]) != 0)
        rank[order] = np.r_[0, differs].cumsum()
        order = np.lexsort((events, -durations))
        # Each holds [ranked rightly, predicted equal, pairs].
        self.later, self.censored_alike, self.died_alike = _within_rows(
            durations[order].astype(np.float64), events[order], rank[order], self.weights[order]
        )

    def add(self, surv: np.ndarray, subjects: slice) -> None:
        """Count with these subjects' curves, given as [times, subjects]."""
        self.later[:2] += _across_rows(
            surv,
            self.rows[subjects],
            self.weights[subjects],
            self.sorted_own,
            self.weight_before,
            self.starts,
        )

    def value(self, method: str) -> float:
        choice(method, "method", METHODS)
        adjusted = method == "adj_antolini"  # pycox visits tied times in both orders.
        right, equal, pairs = self.later + (1 + adjusted) * self.censored_alike
        credit = right + (method != "antolini") * equal / 2
        if adjusted:
            _, tied_equal, tied_pairs = self.died_alike
            credit += (tied_equal + tied_pairs) / 2
            pairs += tied_pairs
        if not pairs:
            raise ValueError("No pair is comparable: concordance needs an event and a later time.")
        return float(credit / pairs)


@jit()
def _count_below(tree: np.ndarray, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank -= rank & -rank
    return total


@jit()
def _within_rows(
    durations: np.ndarray, events: np.ndarray, rank: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Sweep from the last time to the first, keeping the ranks passed in a Fenwick tree."""
    n = len(rank)
    tree = np.zeros(n + 1)
    counts = np.zeros((3, 3))
    total = 0.0
    start = 0
    while start < n:
        middle = stop = start
        while stop < n and durations[stop] == durations[start]:
            middle += events[stop] == 0
            stop += 1
        # Ask before the censored are passed, after them, and after the events too.
        for stage, (first, passed) in enumerate(((start, start), (start, middle), (middle, stop))):
            for i in range(first, passed):
                total += weights[i]
                node = rank[i] + 1
                while node <= n:
                    tree[node] += weights[i]
                    node += node & -node
            for i in range(middle, stop):
                up_to = _count_below(tree, rank[i] + 1)
                itself = weights[i] * (stage == 2)
                counts[stage, 0] += weights[i] * (total - up_to)
                counts[stage, 1] += weights[i] * (up_to - _count_below(tree, rank[i]) - itself)
                counts[stage, 2] += weights[i] * (total - itself)
        start = stop
    for column in range(3):
        counts[2, column] -= counts[1, column]
        counts[1, column] -= counts[0, column]
    return counts


@jit()
def _across_rows(
    surv: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    sorted_own: np.ndarray,
    weight_before: np.ndarray,
    starts: np.ndarray,
) -> tuple[float, float]:
    right = equal = 0.0
    for block in range(0, len(rows), BLOCK):
        for row in range(len(starts) - 1):
            own = sorted_own[starts[row] : starts[row + 1]]
            before = weight_before[starts[row] :]
            for j in range(block, min(block + BLOCK, len(rows)) if len(own) else block):
                if rows[j] > row:
                    value = surv[row, j]
                    below = 0
                    size = len(own)
                    while size > 1:  # A search without branches, which mispredict here.
                        half = size // 2
                        below += half * (own[below + half - 1] < value)
                        size -= half
                    below += own[below] < value
                    right += weights[j] * (before[below] - before[0])
                    if below < len(own) and own[below] == value:
                        up_to = np.searchsorted(own, value, "right")
                        equal += weights[j] * (before[up_to] - before[below])
    return right, equal
