"""The rows that a fit learns from: copies merged, and dealt into folds."""

from dataclasses import dataclass, replace

import numpy as np

from .._utils.types import Vector
from .._utils.validation import same_length
from ..data.folds import fold_numbers
from ..data.outcomes import Outcomes, read_subjects
from ..data.repeats import Cells

FOLDS = 5


@dataclass(frozen=True)
class Sample:
    """Distinct rows in an order of their own, so that copies, counts and shuffles all agree.

    Attributes:
        x: the prepared columns.
        y: the outcomes.
        subjects: how many each row stands for.
        weights: the sum of their weights; the mean subject's is 1.
        heaviness: their mean weight, itself weighted. It is 1 where all subjects are equal.
        groups: codes of the rows that depend on each other, if the user named any.
        fold: where each row is held out.
    """

    x: np.ndarray
    y: Outcomes
    subjects: np.ndarray
    weights: np.ndarray
    heaviness: np.ndarray
    groups: np.ndarray | None
    fold: np.ndarray

    @classmethod
    def gather(
        cls,
        x: np.ndarray,
        y: Outcomes,
        weights: np.ndarray,
        groups: np.ndarray | None,
        rng: np.random.Generator,
    ) -> Sample:
        y = y if groups is None else replace(y, subject=groups)
        cells = Cells.find(x, y)
        counts = weights if cells.are_counts(weights) else np.ones(len(y))
        subjects = np.ceil(cells.totals(counts))
        totals = cells.totals(weights)
        squares = cells.totals(weights**2 / counts)
        if cells.are_copies(subjects):
            subjects = np.ones(len(totals))
            squares = totals**2
        unit = weights.sum() / subjects.sum()

        first_rows = cells.first_rows
        if y.subject is None:
            cell, fold, parts = _divide(subjects, y[first_rows], rng)
        else:
            cell = np.arange(len(subjects))
            fold = fold_numbers(y[first_rows], FOLDS, rng)
            parts = subjects
        y = y[first_rows[cell]]
        return cls(
            x=x[first_rows[cell]],
            y=y,
            subjects=parts,
            weights=parts * (totals / subjects)[cell] / unit,
            heaviness=(squares / totals)[cell] / unit,
            groups=None if groups is None else y.subject_codes,
            fold=fold,
        )


def read_groups(groups: Vector | None, counted: np.ndarray) -> np.ndarray | None:
    """A code for the group of each row that is `counted`."""
    if groups is None:
        return None
    if np.ndim(groups) != 1:
        raise ValueError("`groups` must be one column. Join several with groupby(...).ngroup().")
    _, codes = read_subjects(groups, "group")
    same_length(groups=codes, y=counted)
    if (found := len(np.unique(codes[counted]))) < FOLDS:
        raise ValueError(
            f"There are {found} groups, and {FOLDS} are needed to hold some out. Give so few as a "
            "column of X instead."
        )
    return codes[counted]


def _divide(
    counts: np.ndarray, y: Outcomes, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Send every subject to a fold: each new row's source, its fold and its count."""
    parts = rng.multinomial(counts.astype(np.int64), np.full(FOLDS, 1 / FOLDS))
    alone = counts == 1
    if alone.all() or alone.sum() >= FOLDS:  # These are dealt, which balances the folds.
        parts[alone] = np.eye(FOLDS)[fold_numbers(y[alone], FOLDS, rng)]
    source, fold = parts.nonzero()
    return source, fold, parts[source, fold].astype(float)
