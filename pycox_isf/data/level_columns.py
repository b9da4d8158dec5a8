"""How one column of text or categories becomes indicators."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.preprocessing import OneHotEncoder

from .number_columns import holds_dates

MAX_LEVELS = 100
FEW_LEVELS = 20  # Up to here, text is taken for a category whatever it looks like.
GAP = ""
UNSEEN = -1
DATE = re.compile(r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]\w{1,3}[-/. ]\d{4})([ T].*)?")


@dataclass(frozen=True)
class LevelColumn:
    """The fields' names are part of the file format; `shares` are those of the `common` levels."""

    common: list[str]
    rare: list[str]
    shares: list[float]

    @classmethod
    def learn(cls, column: pd.Series) -> "LevelColumn | None":
        """None where the column says nothing."""
        labels = as_labels(column)
        _refuse_other_kinds(column, labels)
        encoder = OneHotEncoder(max_categories=MAX_LEVELS).fit(labels.to_frame())
        (levels,) = encoder.categories_
        (infrequent,) = encoder.infrequent_categories_
        rare = [] if infrequent is None else infrequent.tolist()
        common = sorted(set(levels) - set(rare))
        if len(common) < 2:
            return None
        return cls(common, rare, labels.value_counts(normalize=True)[common].tolist())

    def indicators(self, codes: np.ndarray) -> np.ndarray:
        """One-hot rows: all zero for a rare level, and the average row for an unseen one."""
        width = len(self.common)
        rows = np.vstack([np.eye(width), np.zeros(width), self.shares]).astype(np.float32)
        return rows[codes.clip(max=width)]

    def codes(self, column: pd.Series) -> np.ndarray:
        """Each row's place among the levels. Failing an exact match, 1 finds "01" and True."""
        levels = self.common + self.rare
        rows, distinct = pd.factorize(as_labels(column))
        codes = pd.Index(levels, dtype=object).get_indexer(distinct)
        if (codes == UNSEEN).any():
            loose = [_loosely(level) for level in levels]
            for unseen in np.flatnonzero(codes == UNSEEN):
                key = _loosely(distinct[unseen])
                if loose.count(key) == 1:
                    codes[unseen] = loose.index(key)
        return codes[rows]


def as_labels(column: pd.Series) -> pd.Series:
    """Levels as text. A gap that makes 2 into 2.0 changes no level."""
    codes, values = pd.factorize(column)
    texts = [str(int(v) if isinstance(v, float) and v.is_integer() else v).strip() for v in values]
    return pd.Series(np.array([*texts, GAP], dtype=object)[codes], dtype=object)


def _refuse_other_kinds(column: pd.Series, labels: pd.Series) -> None:
    """Raise if the text is really dates, numbers or IDs."""
    counts = labels[labels != GAP].value_counts()
    commonest = counts.index[:MAX_LEVELS]
    if len(counts) and np.mean([bool(DATE.fullmatch(text)) for text in commonest]) > 0.8:
        raise holds_dates(column)
    if len(counts) <= FEW_LEVELS or isinstance(column.dtype, pd.CategoricalDtype):
        return
    if pd.to_numeric(counts.index.str.replace(",", ""), errors="coerce").notna().mean() > 0.9:
        raise ValueError(
            f"Column {column.name!r} is text that looks like numbers. Convert it with "
            "pd.to_numeric if it measures something, or with astype('category') if these are codes."
        )
    if len(counts) > counts.sum() / 2:
        raise ValueError(
            f"Column {column.name!r} has {len(counts)} different texts in {len(labels)} rows, like "
            "an ID. Drop it or make it the index; or, if it is a feature, astype('category')."
        )


def _loosely(label: str) -> str | float:
    try:
        number = float({"true": "1", "false": "0"}.get(label.casefold(), label))
    except ValueError:
        return label.casefold()
    return number if number.is_integer() else f"{number:.6g}"
