"""Antolini's concordance, which reads both curves of a pair at the case's time."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from .._utils.jit import jit
from .._utils.validation import choice
from .cohort import Cohort
from .pairs import Ends, Pairing, just_after, pairings, sums_before
from .rank_concordance import NO_PAIRS, no_pairs

METHODS = ("adj_antolini", "antolini", "half_ties")
BLOCK = 256  # Subjects whose curves stay in cache in either memory order.


class Concordance:
    """Counts the pairs, one block of curves at a time.

    `row_of` gives the row of the survival table that a time reads, and `own` is each subject's
    survival at its exit.
    """

    def __init__(
        self,
        cohort: Cohort,
        row_of: Callable[[np.ndarray], np.ndarray],
        own: np.ndarray,
        method: str,
    ) -> None:
        choice(method, "method", METHODS)
        self.cohort = cohort
        self.own = own.astype(np.float64)
        self.method = method
        compared = list(pairings(cohort))
        if method == "adj_antolini":  # pycox visits tied times in both orders.
            compared.append(compared[0]._replace(ends=_censored_alike(cohort)))
        self.tallies = [_Tally(pairing, row_of, self.own) for pairing in compared]

    def add(self, surv: np.ndarray, first: int = 0) -> None:
        """Count with the curves [times, subjects] of the subjects from `first` on."""
        for tally in self.tallies:
            tally.add(surv, first)

    def value(self) -> float:
        right, equal, pairs = np.sum([tally.sums() for tally in self.tallies], 0)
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
        weights = pd.Series(self.cohort.weights.numpy()[cases])
        by_value = weights.groupby([values[cases] for values in shared], sort=False).sum()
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
        rows = row_of(pairing.times)
        order = np.lexsort((own[pairing.cases], rows))
        self.case_rows = rows[order]
        self.case_times = pairing.times[order]
        self.case_values = own[pairing.cases][order]
        self.case_weights = pairing.weights.numpy()[order]
        self.weight_before = np.r_[0, self.case_weights.cumsum()]

        order = np.argsort(pairing.ends.subjects, kind="stable")
        self.subjects = pairing.ends.subjects[order]
        self.end_times = pairing.ends.times[order]
        self.end_rows = row_of(self.end_times)
        self.end_values = np.empty(len(order))
        self.end_weights = pairing.ends.weights.numpy()[order]
        self.across_rows = np.zeros(3)

    def add(self, surv: np.ndarray, first: int) -> None:
        ends = slice(*np.searchsorted(self.subjects, [first, first + surv.shape[1]]))
        columns = self.subjects[ends] - first
        rows = self.end_rows[ends]
        self.end_values[ends] = surv[rows, columns]
        starts = np.searchsorted(self.case_rows, np.arange(len(surv) + 1))
        cases = self.case_values, self.weight_before, starts
        self.across_rows[:2] += _across_rows(surv, columns, rows, self.end_weights[ends], *cases)

    def sums(self) -> np.ndarray:
        """The pairs that are ranked rightly, those predicted equal, and all."""
        # Earlier rows rank higher, so that their cases are not counted again.
        rows = np.r_[self.case_rows, self.end_rows]
        _, values = np.unique(np.r_[self.case_values, self.end_values], return_inverse=True)
        _, ranks = np.unique(values - rows * len(values), return_inverse=True)
        of_cases, of_ends = np.split(ranks, [len(self.case_rows)])
        by_end = sums_before(self.case_times, of_cases, self.case_weights, self.end_times, of_ends)
        return self.across_rows + by_end @ self.end_weights


@jit
def _across_rows(
    surv: np.ndarray,
    columns: np.ndarray,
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
                    value = surv[row, columns[j]]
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
