"""Antolini's concordance, which reads both curves of a pair at the case's time."""

from collections.abc import Callable

import numpy as np
import torch

from .._utils.jit import lean
from .._utils.threads import in_parts
from .._utils.validation import choice
from .cohort import Cohort
from .pairs import Ends, Pairing, just_after, pairings, sums_before
from .rank_concordance import NO_PAIRS, no_pairs

METHODS = ("adj_antolini", "antolini", "half_ties")
BLOCK = 2048  # Subjects whose curves stay in cache in either memory order.
Index = np.uint64  # numba tests any other for a sign at every use.


class Concordance:
    """Counts the pairs, one block of curves at a time.

    `row_of` gives the row of the survival table that a time reads. If there are several blocks,
    the subjects must be in the order of their exits: a block is compared with earlier cases.
    """

    def __init__(
        self,
        cohort: Cohort,
        row_of: Callable[[np.ndarray], np.ndarray],
        method: str,
    ) -> None:
        choice(method, "method", METHODS)
        self.cohort = cohort
        self.row_of = row_of
        self.own = np.empty(len(cohort.y))  # Each subject's survival at its exit.
        self.method = method
        compared = list(pairings(cohort))
        if method == "adj_antolini":  # pycox visits tied times in both orders.
            compared.append(compared[0]._replace(ends=_censored_alike(cohort)))
        self.tallies = [
            _Tally(pairing, row_of, self.own) for pairing in compared if len(pairing.ends.times)
        ]

    def add(self, surv: np.ndarray, first: int = 0) -> None:
        """Count with the curves [times, subjects] of the subjects from `first` on."""
        block = slice(first, first + surv.shape[1])
        self.own[block] = surv[self.row_of(self.cohort.y.lower[block]), np.arange(surv.shape[1])]
        for tally in self.tallies:
            tally.add(surv, first)

    def value(self) -> float:
        right, equal, pairs = sum((tally.sums() for tally in self.tallies), np.zeros(3))
        credit = right + (self.method != "antolini") * equal / 2
        if self.method == "adj_antolini":
            tied_pairs = self._pairs_of_cases(self.cohort.y.lower)
            credit += (self._pairs_of_cases(self.cohort.y.lower, self.own) + tied_pairs) / 2
            pairs += tied_pairs
        if pairs <= NO_PAIRS * self.cohort.weights.sum() ** 2:
            raise no_pairs()
        return float(credit / pairs)

    def _pairs_of_cases(self, *shared: np.ndarray) -> float:
        """The weight of the ordered pairs of cases that agree in these values."""
        cases = self.cohort.is_case
        weights = self.cohort.weights.numpy()[cases]
        keys = np.array([values[cases] for values in shared])
        order = np.lexsort(keys)
        by_value = np.bincount(_runs(keys[:, order]), weights[order])
        return float(by_value @ by_value - weights @ (weights / self.cohort.y.counts[cases]))


def _censored_alike(cohort: Cohort) -> Ends:
    y = cohort.y
    tied = np.flatnonzero(~y.happened & ((y.lower > y.entry) | (y.entry == 0)))
    tied = tied[np.isin(y.lower[tied], y.lower[cohort.is_case])]
    return Ends.of_windows(tied, y.lower[tied], just_after(y.lower[tied]), cohort.weights[tied])


class _Tally:
    """One pairing's sums. An end follows every case of an earlier row, and some of its own row."""

    def __init__(
        self, pairing: Pairing, row_of: Callable[[np.ndarray], np.ndarray], own: np.ndarray
    ) -> None:
        self.own = own
        order = np.argsort(pairing.times, kind="stable")
        self.cases = pairing.cases[order].astype(np.int32)
        self.case_times = pairing.times[order]
        self.case_rows = row_of(self.case_times).astype(np.int32)
        self.case_weights = pairing.weights.numpy()[order]
        # Row by row: the cases' values in order, the weight before each, and that tied with it.
        self.ranked = np.zeros((3, len(order) + 1))
        self.ready = 0

        order = np.argsort(pairing.ends.subjects, kind="stable")
        self.subjects = pairing.ends.subjects[order].astype(np.int32)
        self.end_times = pairing.ends.times[order]
        self.end_rows = row_of(self.end_times).astype(np.int32)
        self.end_values = np.empty(len(order))
        self.end_weights = pairing.ends.weights.numpy()[order]
        self.across_rows = np.zeros(3)

    def add(self, surv: np.ndarray, first: int) -> None:
        ends = slice(*np.searchsorted(self.subjects, [first, first + surv.shape[1]]))
        columns = self.subjects[ends] - first
        rows = self.end_rows[ends]
        weights = self.end_weights[ends]
        self.end_values[ends] = surv[rows, columns]
        starts = np.searchsorted(self.case_rows, np.arange(rows.max(initial=0) + 1))
        self._rank_cases(starts[-1])

        parts = max(1, min(torch.get_num_threads(), len(rows) // BLOCK))
        sums = np.zeros((parts, 2))

        def work(part: int) -> None:
            queries = np.empty((2, BLOCK))
            below = np.empty(BLOCK, Index)
            for start in range(part * BLOCK, len(rows), parts * BLOCK):
                own = slice(start, start + BLOCK)
                block = surv, columns[own], rows[own], weights[own]
                sums[part] += _across_rows(*block, self.ranked, starts, queries, below)

        in_parts(work, parts)
        self.across_rows[:2] += sums.sum(0)

    def sums(self) -> np.ndarray:
        """The pairs that are ranked rightly, those predicted equal, and all."""
        # Earlier rows rank higher, so that their cases are not counted again.
        rows = np.r_[self.case_rows, self.end_rows]
        _, values = np.unique(np.r_[self.own[self.cases], self.end_values], return_inverse=True)
        _, ranks = np.unique(values - rows * np.int64(len(values)), return_inverse=True)
        del rows, values
        of_cases, of_ends = np.split(ranks, [len(self.case_rows)])
        by_end = sums_before(self.case_times, of_cases, self.case_weights, self.end_times, of_ends)
        return self.across_rows + by_end @ self.end_weights

    def _rank_cases(self, stop: int) -> None:
        """Fill `ranked` up to `stop`, where a row begins."""
        if stop <= self.ready:
            return
        new = slice(self.ready, stop)
        rows = self.case_rows[new]
        values = self.own[self.cases[new]]
        order = np.lexsort((values, rows))
        weights = self.case_weights[new][order]
        runs = _runs(np.array([rows, values[order]]))
        self.ranked[0, new] = values[order]
        self.ranked[1, 1:][new] = self.ranked[1, self.ready] + weights.cumsum()
        self.ranked[2, new] = np.bincount(runs, weights)[runs]
        self.ready = stop


def _runs(keys: np.ndarray) -> np.ndarray:
    """A number for each run of equal columns in the sorted `keys`."""
    return np.diff(keys, prepend=np.nan).any(0).cumsum()


@lean
def _across_rows(
    surv: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    ranked: np.ndarray,
    starts: np.ndarray,
    queries: np.ndarray,
    below: np.ndarray,
) -> tuple[float, float]:
    """All subjects take each step of a binary search together, so that none waits for memory."""
    own, before, tied = ranked[0], ranked[1], ranked[2]
    values, shares = queries[0], queries[1]
    right = equal = 0.0
    for row in range(len(starts) - 1):
        start, stop = Index(starts[row]), Index(starts[row + 1])
        count = Index(0)
        for j in range(Index(len(rows) if stop > start else 0)):
            values[count] = surv[row, Index(columns[j])]
            shares[count] = weights[j]
            below[count] = start
            count += Index(rows[j] > row)
        size = stop - start
        while size > 1:
            half = size >> Index(1)
            for j in range(count):
                below[j] += half * Index(own[below[j] + half - Index(1)] < values[j])
            size -= half
        for j in range(count):
            place = below[j] + Index(own[below[j]] < values[j])
            right += shares[j] * (before[place] - before[start])
            equal += shares[j] * tied[place] * ((place < stop) & (own[place] == values[j]))
    return right, equal
