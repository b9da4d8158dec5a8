"""The rows that a fit learns from: copies merged, and dealt into folds."""

from dataclasses import dataclass, replace

import numpy as np

from .._utils.types import Vector
from .._utils.validation import same_length
from ..data.folds import fold_numbers
from ..data.outcomes import Outcomes, read_subjects, weights_are_counts

FOLDS = 5


@dataclass(frozen=True)
class Sample:
    """Distinct rows in an order of their own, so that copies, counts and shuffles all agree.

    Attributes:
        x: the prepared columns.
        y: the outcomes.
        weights: numbers of subjects if `counted`, and otherwise with a mean of 1.
        counted: whether a row of weight 3 is three subjects, rather than one that matters more.
        groups: codes of the rows that depend on each other, if the user named any.
        fold: where each row is held out.
    """

    x: np.ndarray
    y: Outcomes
    weights: np.ndarray
    counted: bool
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
    ) -> "Sample":
        together = y.subject if groups is None else groups
        _, pattern = np.unique(x, axis=0, return_inverse=True)
        keys = [pattern, y.entry, y.lower, y.upper, y.events]
        if together is not None:
            keys.append(replace(y, subject=together).subject_codes)
        _, rows, copy_of = np.unique(
            np.column_stack(keys), axis=0, return_index=True, return_inverse=True
        )
        y = replace(y, subject=together)[rows]
        weights = _in_units(np.bincount(copy_of, weights))
        counted = _are_subjects(weights, y, pattern[rows])
        if counted and together is None:
            source, fold, weights = _divide(weights, y, rng)
            rows = rows[source]
            y = y[source]
        else:
            fold = fold_numbers(y, FOLDS, rng)
        if not counted:
            weights = weights / weights.mean()
        return cls(x[rows], y, weights, counted, None if groups is None else y.subject_codes, fold)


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


def _in_units(weights: np.ndarray) -> np.ndarray:
    """Where most rows have the least weight, that is one subject: a table given twice is one."""
    least = weights.min()
    return weights / least if np.median(weights) == least else weights


def _are_subjects(weights: np.ndarray, y: Outcomes, pattern: np.ndarray) -> bool:
    """Whether repeats are several subjects, as in a life table, or one, as in a bootstrap sample.

    Where subjects share their covariates by chance, they often differ in outcome. Copies never do.
    """
    varied = np.bincount(pattern)[pattern] > 1
    like_copies = (weights > 1) & ~varied
    return weights_are_counts(y, weights) and like_copies.sum() <= varied.sum()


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
