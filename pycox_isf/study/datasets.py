"""A study's data sets, and their folds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import joblib
import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator, PredefinedSplit, check_cv

from .._utils import validation
from .._utils.types import Table, Vector
from ..data.folds import split_folds
from ..data.frames import as_pandas, as_table
from ..data.outcomes import Outcomes, OutcomesLike, read_subjects
from ..data.trees import take
from ..data.weights import read_weights

type Folds = int | BaseCrossValidator | Iterable[tuple[np.ndarray, np.ndarray]]

FINGERPRINT_LENGTH = 12
NEARLY_ONE = 1 - 1e-12


@dataclass(frozen=True)
class Dataset:
    """One of a study's data sets.

    Arguments:
        X: the raw table.
        y: outcomes of any kind.
        groups: a label shared by rows that must stay in one fold.
        weights: sampling or importance weights, for fitting and for scoring.
        folds: this data set's own, in place of the study's.
    """

    X: Table
    y: OutcomesLike
    groups: Vector | None = None
    weights: Vector | None = None
    folds: Folds | None = None


@dataclass(frozen=True)
class Rows:
    """A validated data set, or one side of a fold. `sources` are the rows that these repeat."""

    x: Table
    y: Outcomes
    groups: np.ndarray | None
    weights: np.ndarray | None
    sources: np.ndarray
    given: int  # The user's rows.

    @classmethod
    def read(cls, data: Dataset) -> Rows:
        validation.same_order(data.X, data.y, data.groups, data.weights)
        y = Outcomes.read(data.y)
        x = as_pandas(data.X) if isinstance(data.X, pd.DataFrame | np.ndarray) else as_table(data.X)
        groups = None if data.groups is None else read_subjects(data.groups, "group")[1]
        validation.same_length(X=x, y=y, groups=y if groups is None else groups)
        weights = None if data.weights is None else read_weights(data.weights, len(y))
        sources, subjects = y.one_by_one()
        if weights is not None:
            # Other libraries read weights as counts, and ours refuse whole numbers.
            weights = weights / np.average(weights, weights=y.counts) * NEARLY_ONE
        return replace(cls(x, y, groups, weights, np.arange(len(y)), len(y))[sources], y=subjects)

    def __getitem__(self, rows: np.ndarray) -> Rows:
        groups, weights = (None if c is None else c[rows] for c in (self.groups, self.weights))
        return Rows(
            take(self.x, rows), self.y[rows], groups, weights, self.sources[rows], self.given
        )

    def repeating(self, chosen: np.ndarray) -> np.ndarray:
        """The numbers of the rows that repeat some of the user's."""
        starts, stops = np.searchsorted(self.sources, [chosen, chosen + 1])
        sizes = stops - starts
        return np.arange(sizes.sum()) + np.repeat(stops - sizes.cumsum(), sizes)

    @property
    def together(self) -> np.ndarray:
        """Codes of the rows that no split may part."""
        return self.y.subject_codes if self.groups is None else self.groups


@dataclass(frozen=True)
class Fold:
    number: int
    train: np.ndarray
    test: np.ndarray
    fingerprint: str  # Equal only for the same rows with the same outcomes.


def make_folds(rows: Rows, folds: Folds, seed: int) -> Iterator[Fold]:
    together = rows.together
    if isinstance(folds, int | np.integer):
        folds = split_folds(replace(rows.y, subject=together), int(folds), seed=seed)
    elif isinstance(folds, PredefinedSplit) or not hasattr(folds, "split"):
        given = np.arange(rows.given)
        folds = [[rows.repeating(given[part]) for part in pair] for pair in check_cv(folds).split()]
    every = np.arange(len(together))
    grouped = rows.groups is not None or rows.y.has_paths
    splits = check_cv(folds).split(rows.x, rows.y.events, together if grouped else None)
    for number, parts in enumerate(splits):
        train, test = (every[part] for part in parts)
        if grouped and np.isin(together[test], together[train]).any():
            raise ValueError(
                f"Fold {number} has rows of one group or subject on both sides, which flatters "
                "every model. Give `folds` as a number, or as a splitter such as GroupKFold."
            )
        fingerprint = joblib.hash([train, test, rows.y.lower[test], rows.y.events[test]])
        yield Fold(number, train, test, fingerprint[:FINGERPRINT_LENGTH])
