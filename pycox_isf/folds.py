"""Folds that keep a subject's rows together."""

from typing import Any

import numpy as np
import pandas as pd

from .checks import count
from .outcomes import as_outcomes, causes_of, last_seen, subject_codes


def split_folds(y: Any, n: int = 5, *, seed: Any = 0) -> list[tuple[np.ndarray, np.ndarray]]:
    """`n` (train, test) pairs of row indices, balanced in causes and time; fit for `cv=`."""
    fold = fold_numbers(as_outcomes(y), count(n, "n", least=2), seed)
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(n)]


def fold_numbers(y: np.recarray, n: int, seed: Any) -> np.ndarray:
    codes, rng = subject_codes(y), np.random.default_rng(seed)
    ends = pd.DataFrame({"time": last_seen(y), "cause": causes_of(y)}).groupby(codes).max()
    if len(ends) < n:
        raise ValueError(f"{n} folds need as many subjects; there are {len(ends)}.")
    # Each run of n similar subjects is dealt out at random.
    order = np.lexsort((rng.random(len(ends)), ends.time, ends.cause))
    fold = np.empty(len(ends), int)
    fold[order] = rng.random((-(-len(ends) // n), n)).argsort().ravel()[: len(ends)]
    return fold[codes]
