"""What weights and repeated rows say about the number of subjects."""

from dataclasses import dataclass

import numpy as np

from .outcomes import Outcomes
from .weights import LIFE_TABLE_TIMES

CHANCE_COPIES = 10  # So many look-alikes prove nothing.
CELLS_PER_PATTERN = 2  # In a table of counts, at least.


@dataclass(frozen=True)
class Cells:
    """Rows that agree in their covariates (a *pattern*) and their outcome fall in one *cell*.

    Attributes:
        of_row: each row's cell. Their order does not depend on that of the rows.
        first_rows, patterns, outcomes: each cell's first row, and codes of its two parts.
    """

    of_row: np.ndarray
    first_rows: np.ndarray
    patterns: np.ndarray
    outcomes: np.ndarray

    @classmethod
    def find(cls, x: np.ndarray, y: Outcomes) -> Cells:
        """Rows of different subjects, where `y` names any, stay apart."""
        patterns = _codes(x)
        named = [] if y.subject is None else [y.subject_codes]
        outcomes = _codes(np.column_stack([y.entry, y.lower, y.upper, y.events, *named]))
        keys = patterns * len(y) + outcomes
        _, first_rows, of_row = np.unique(keys, return_index=True, return_inverse=True)
        return cls(of_row, first_rows, patterns[first_rows], outcomes[first_rows])

    def totals(self, by_row: np.ndarray) -> np.ndarray:
        return np.bincount(self.of_row, by_row)

    def are_counts(self, weights: np.ndarray) -> bool:
        """Whether the rows' weights count subjects, rather than say how much each one matters.

        In a sample, a likely cell has many rows. In a table of counts, it has a large weight.
        """
        rows = np.bincount(self.of_row)
        cells = len(rows)
        if (weights == weights.round()).all() and (weights == 1).any():
            informative = np.log(self.totals(weights) / rows).var() >= np.log(rows).var()
            return informative and not self.are_copies(self.totals(weights))
        few_outcomes = self.outcomes.max() < max(LIFE_TABLE_TIMES, cells / 2)
        few_patterns = self.patterns.max() < max(CHANCE_COPIES, cells / CELLS_PER_PATTERN)
        return few_outcomes and few_patterns and np.ptp(rows) == 0 and weights.mean() > 1

    def are_copies(self, counts: np.ndarray) -> bool:
        """Whether a cell's `counts` are of one subject, as in a bootstrap sample, or of several.

        Subjects who share a pattern by chance differ in outcome, unless theirs is a common one.
        """
        varied = np.bincount(self.patterns)[self.patterns] > 1
        commonness = np.bincount(self.outcomes, counts)[self.outcomes] / counts.sum()
        return (1 - commonness) @ ((counts > 1) & ~varied) > varied.sum() + CHANCE_COPIES


def _codes(rows: np.ndarray) -> np.ndarray:
    return np.unique(rows, axis=0, return_inverse=True)[1]
