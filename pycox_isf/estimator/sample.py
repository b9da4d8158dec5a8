"""The rows that a fit learns from: identical ones merged, and their subjects dealt into folds."""

from dataclasses import dataclass, replace

import numpy as np

from .._utils.types import Vector
from .._utils.validation import same_length
from ..data.folds import fold_numbers
from ..data.outcomes import Outcomes, read_subjects

FOLDS = 5
COPY_ERRORS = 2  # Standard errors by which identical rows must exceed chance.
MANY = 10  # Fewer repeated rows prove nothing, and a row is seldom copied so often.
FEW_COPIES = 0.05  # A share of the distinct rows that does no harm.
ALL_COPIES = 1 / 3  # The unexplained share of the repeats at which all are taken for copies.


@dataclass(frozen=True)
class Sample:
    """Distinct rows in an order of their own, so that repeats, counts and shuffles all agree.

    Attributes:
        x: the prepared columns.
        y: the outcomes, whose counts are of distinct subjects.
        weights: the sum of their weights; the mean subject's is 1.
        heaviness: their mean weight, itself weighted. It is 1 where all subjects are equal.
        groups: codes of the rows that depend on each other, if the user named any.
        fold: where each row is held out.
    """

    x: np.ndarray
    y: Outcomes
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
        """A *unit* is held out whole: a group, a subject's rows, or else one row."""
        patterns = _codes(x)
        outcomes = _codes(np.column_stack([y.events, y.entry, y.lower, y.upper]))
        _, contents = np.unique(patterns * len(y) + outcomes, return_inverse=True)
        kinds, units = _kinds_of_unit(contents, y, groups)
        keys = kinds * len(y) + contents
        _, first, merged = np.unique(keys, return_index=True, return_inverse=True)
        counts = np.bincount(merged, y.counts)
        subjects = counts
        if groups is None and y.subject is None:
            subjects = units = _without_copies(counts, patterns[first], outcomes[first], rng)
        totals = np.bincount(merged, weights)
        squares = np.bincount(merged, weights**2 / y.counts) * counts / subjects
        mean_weight = weights.sum() / subjects.sum()

        y = replace(y[first], subject=kinds[first])
        in_fold = _divide(units, y, rng)[kinds[first]] * (subjects / units[kinds[first]])[:, None]
        row, fold = in_fold.nonzero()
        return cls(
            x=x[first[row]],
            y=replace(y[row], count=in_fold[row, fold].round().astype(np.int64)),
            weights=in_fold[row, fold] * (totals / subjects)[row] / mean_weight,
            heaviness=(squares / totals)[row] / mean_weight,
            groups=None if groups is None else kinds[first[row]],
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
    found, codes = np.unique(codes[counted], return_inverse=True)
    if len(found) < FOLDS:
        raise ValueError(
            f"There are {len(found)} groups, and {FOLDS} are needed to hold some out. Give so few "
            "as a column of X instead."
        )
    return codes


def _codes(rows: np.ndarray) -> np.ndarray:
    """Ranks among the distinct rows. A column or two usually tell them all apart."""
    codes = np.zeros(len(rows), np.int64)
    for column in rows.T:
        _, own = np.unique(column, return_inverse=True)
        distinct, codes = np.unique(codes * len(rows) + own, return_inverse=True)
        if len(distinct) == len(rows):
            break
    return codes


def _kinds_of_unit(
    contents: np.ndarray, y: Outcomes, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's kind of unit, numbered by what it holds, and the units of each kind."""
    if groups is None and y.subject is None:
        return contents, np.bincount(contents, y.counts)
    owners = y.subject_codes if groups is None else groups
    marks = np.random.default_rng(0).integers(2**63, size=len(y))[contents]
    hashes = np.zeros(owners.max() + 1, np.int64)
    np.add.at(hashes, owners, marks if groups is None else marks * y.counts)
    if groups is not None:
        return hashes.argsort().argsort()[owners], np.ones(len(hashes))
    _, kinds = np.unique(hashes, return_inverse=True)
    return kinds[owners], np.bincount(kinds, y.subject_counts)


def _without_copies(
    counts: np.ndarray, patterns: np.ndarray, outcomes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The distinct subjects behind each distinct row, which is sorted by pattern and outcome.

    Identical rows are copies, as in a bootstrap sample, as far as they outnumber those expected by
    chance. Chance is the outcome's share among the other rows or, since an effect may be strong,
    the count of the next outcome with the same covariates.
    """
    elsewhere = np.bincount(outcomes, counts)[outcomes] - counts
    share = elsewhere / (counts.sum() - counts + 1)
    large = np.minimum(counts[:-1], counts[1:]) >= MANY
    adjacent = (np.diff(patterns) == 0) & ((np.diff(outcomes) == 1) | large)
    beside = np.maximum(np.r_[0, counts[:-1] * adjacent], np.r_[counts[1:] * adjacent, 0])
    by_chance = np.maximum((np.bincount(patterns, counts)[patterns] - 1) * share, beside)

    # Each distinct row has one vote, and less where its outcome is a common one.
    votes = 1 - share
    observed = votes @ (1 - 1 / counts)
    expected = votes @ (by_chance / counts).clip(max=1)
    harmless = max(MANY, FEW_COPIES * votes.sum())
    excess = observed - expected - COPY_ERRORS * np.sqrt(observed) - harmless
    copied = np.clip(excess / max(ALL_COPIES * observed, 1), 0, 1)

    distinct = 1 + (np.bincount(patterns)[patterns] - 1) * share / votes
    subjects = counts - copied * (counts - distinct).clip(0)
    (dice,) = rng.spawn(1)
    return np.floor(subjects + dice.random(len(counts)))


def _divide(units: np.ndarray, y: Outcomes, rng: np.random.Generator) -> np.ndarray:
    """How many units of each kind go to each fold. `y.subject` holds the rows' kinds, in order."""
    parts = rng.multinomial(units.astype(np.int64), np.full(FOLDS, 1 / FOLDS))
    alone = units == 1
    if alone.all() or alone.sum() >= FOLDS:  # These are dealt, which balances the folds.
        dealt = y[alone[y.subject]]
        _, first_rows = np.unique(dealt.subject_codes, return_index=True)
        parts[alone] = np.eye(FOLDS)[fold_numbers(dealt, FOLDS, rng)[first_rows]]
    return parts
