"""Ways to divide rows: into folds that keep a subject together, and by label."""

import math
from collections.abc import Hashable

import numpy as np
import pandas as pd

from .._utils.types import Seed, Vector
from .._utils.validation import count, same_length
from .outcomes import Outcomes, OutcomesLike


def split_folds(
    y: OutcomesLike, n: int = 5, *, seed: Seed = 0
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Folds that keep a subject's rows together, and are balanced in causes and time.

    Arguments:
        y: any outcomes.
        n: the number of folds.
        seed: decides the folds.

    Returns:
        `n` (train, test) pairs of row indices, fit for scikit-learn's `cv=`.
    """
    fold = fold_numbers(Outcomes.read(y), count(n, "n", least=2), seed)
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n)]


def fold_numbers(y: Outcomes, n: int, seed: Seed) -> np.ndarray:
    rng = np.random.default_rng(seed)
    codes = y.subject_codes
    ends = pd.DataFrame({"time": y.last_seen, "cause": y.events}).groupby(codes).max()
    subjects = len(ends)
    if subjects < n:
        raise ValueError(f"{n} folds need as many subjects; there are {subjects}.")
    # Each run of n similar subjects is dealt out at random.
    order = np.lexsort((rng.random(subjects), ends.time, ends.cause))
    deals = rng.random((math.ceil(subjects / n), n)).argsort()
    fold = np.empty(subjects, int)
    fold[order] = deals.ravel()[:subjects]
    return fold[codes]


def rows_by_label(groups: Vector | None, counted: np.ndarray) -> dict[Hashable, np.ndarray]:
    """The numbers of each label's `counted` rows; a missing label is a group too."""
    labels = pd.Series(["all"] * len(counted) if groups is None else groups).reset_index(drop=True)
    if labels.dtype == object:  # pandas would read a tuple as several levels.
        labels = labels.map(lambda label: str(label) if isinstance(label, tuple) else label)
    same_length(groups=labels, y=counted)
    labels = labels[counted]
    return {label: np.array(part.index) for label, part in labels.groupby(labels, dropna=False)}
