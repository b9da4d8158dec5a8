"""How one column of text or categories becomes indicators, or codes."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .._utils.validation import warn
from .mistaken_columns import refuse_mistaken_text

MAX_INDICATORS = 30  # Beyond this, a column stays one column of codes.
MAX_POOLED = 100  # Levels, for a model that takes no codes; the last stands for all rare ones.
GAP = ""
UNSEEN = -1
SEVERAL_ROWS = 3  # Rows. Fewer may all be new, as one patient from a new site is.


@dataclass(frozen=True)
class LevelColumn:
    """The fields' names are part of the file format; `shares` are those of the `common` levels."""

    common: list[str]
    rare: list[str]
    shares: list[float]
    coded: bool = False

    @classmethod
    def learn(
        cls,
        column: pd.Series,
        weights: np.ndarray,
        subjects: np.ndarray | None,
        counts: np.ndarray | None,
        pooled: bool,
    ) -> LevelColumn | None:
        """None where the column says nothing."""
        labels = as_labels(column)
        known = (labels != GAP).to_numpy()
        refuse_mistaken_text(
            column, labels[known], *(c if c is None else c[known] for c in (subjects, counts))
        )
        codes, levels = pd.factorize(labels, sort=True)
        if len(levels) < 2:
            return None
        shares = np.bincount(codes, weights) / weights.sum()
        common = np.ones(len(levels), bool)
        if pooled and len(levels) >= MAX_POOLED:
            common[np.argsort(shares, kind="stable")[: 1 - MAX_POOLED]] = False
        coded = not pooled and len(levels) > MAX_INDICATORS
        return cls(
            levels[common].tolist(), levels[~common].tolist(), shares[common].tolist(), coded
        )

    def check(self, column: pd.Series, codes: np.ndarray) -> None:
        """Count levels that training never saw, and refuse a column that renames them all."""
        if not (codes == UNSEEN).any():
            return
        unseen = as_labels(column[codes == UNSEEN])
        texts = unseen[unseen != GAP]
        example = f"such as {texts.iloc[0]!r}" if len(texts) else "a gap"
        finding = (
            f"Column {column.name!r} has a level that training did not ({example}) in "
            f"{len(unseen)} of {len(column)} rows."
        )
        renamed = texts.nunique() >= max(2, len(self.common) / 2)
        if renamed and len(texts) == (as_labels(column) != GAP).sum() >= SEVERAL_ROWS:
            raise ValueError(
                f"{finding} Code it as in training, which had {self.common[:SEVERAL_ROWS]}. If "
                "these levels really are new, set them to None, or fit without the column."
            )
        warn(f"{finding} They count as the average level.")

    def codes(self, column: pd.Series) -> np.ndarray:
        """Each row's place among the levels."""
        rows, labels = _factorized(column)
        return np.array([self.code(label) for label in labels])[rows]

    def code(self, label: str) -> int:
        """Failing an exact match, 1 finds "01" and True."""
        if label in self._places:
            return self._places[label]
        return self._loose_places.get(_loosely(label), UNSEEN)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.common + self.rare)}

    @cached_property
    def _loose_places(self) -> dict[str | float, int]:
        loose = [_loosely(level) for level in self._places]
        uses = Counter(loose)
        return {key: place for place, key in enumerate(loose) if uses[key] == 1}


def as_labels(column: pd.Series) -> pd.Series:
    rows, labels = _factorized(column)
    return pd.Series(np.array(labels, dtype=object)[rows], dtype=object)


def _factorized(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's place among the values as text. A gap that makes 2 into 2.0 changes no level."""
    rows, values = column.factorize()
    texts = [str(int(v) if isinstance(v, float) and v.is_integer() else v).strip() for v in values]
    return rows, [*texts, GAP]


def _loosely(label: str) -> str | float:
    try:
        number = float({"true": "1", "false": "0"}.get(label.casefold(), label))
    except ValueError:
        return label.casefold()
    return number if number.is_integer() else f"{number:.6g}"
