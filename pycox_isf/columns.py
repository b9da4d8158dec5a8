"""From a table as users hold it to a float matrix."""

import re
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from .inputs import column_names, match_columns

MAX_LEVELS = 100
CLIP = 10.0  # Standard deviations.
DATE = re.compile(r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]\w{1,3}[-/. ]\d{4})([ T].*)?")


class Columns:
    """Numbers first, scaled and filled; then indicators of two-valued columns, gaps and levels.

    `robust` clips outliers softly and leaves indicators as 0 and 1. Without it every column is
    simply standardised, as is usual for pycox's models.

    scikit-learn's transformers learn the statistics. Only plain lists are kept, so that a saved
    model holds no pickled object and outlives scikit-learn's versions.
    """

    def __init__(self, state: dict[str, Any]) -> None:
        self.state = state

    @classmethod
    def fit(cls, X: Any, weights: np.ndarray | None = None, robust: bool = True) -> "Columns":
        table = as_table(X)
        if table.columns.has_duplicates:
            repeated = table.columns[table.columns.duplicated()].tolist()
            raise ValueError(f"Columns {repeated} appear more than once. Give each its own name.")
        weights = np.ones(len(table)) if weights is None else weights
        state: dict[str, Any] = {"names": list(table.columns), "numbers": {}, "levels": {}}
        for name, column in table.items():
            if _is_numeric(column, name):
                state["numbers"] |= _learn_number(name, _floats(column, name), weights, robust)
            else:
                state["levels"] |= _learn_levels(name, column)
        columns = cls(state)
        if not robust:
            state["reference"] = True
            scaler = StandardScaler().fit(columns.transform(table))
            state["standard"] = [scaler.mean_.tolist(), scaler.scale_.tolist()]
        return columns

    @property
    def continuous(self) -> int:
        """How many leading columns of the matrix are scaled numbers."""
        return sum(not number["binary"] for number in self.state["numbers"].values())

    def check_level(self, name: Any, value: Any) -> None:
        """Raise if `name` is a column of categories that never held `value`."""
        levels = self.state["levels"].get(str(name))
        if levels and _codes(_labels(pd.Series([value])), levels["common"] + levels["rare"]) < 0:
            raise ValueError(f"Column {name!r} has no level {value!r}; it has {levels['common']}.")

    def transform(self, X: Any) -> np.ndarray:
        table = as_table(X, self.state["names"])
        scaled: list[np.ndarray] = []
        flags: list[np.ndarray] = []
        for name, number in self.state["numbers"].items():
            values = _floats(table[name], name)
            missing = np.isnan(values)
            z = (np.where(missing, number["fill"], values) - number["centre"]) / number["scale"]
            if number["clip"]:
                z = z / np.hypot(1, z / CLIP)
            (flags if number["binary"] else scaled).append(z)
            if number["gaps"]:
                flags.append(missing)
        for name, levels in self.state["levels"].items():
            indicators = _indicators(_labels(table[name]), **levels).T
            # An unpenalised Cox model needs a reference level.
            flags.extend(indicators[bool(self.state.get("reference") and not levels["rare"]) :])
        matrix = np.array([*scaled, *flags] or [np.zeros(len(table))], np.float32).T
        mean, scale = self.state.get("standard", (0, 1))
        return np.ascontiguousarray((matrix - mean) / scale, np.float32)


def as_table(X: Any, names: list[str] | None = None) -> pd.DataFrame:
    """X as a frame with text labels, and with just the columns `names`, if these are given."""
    if not isinstance(X, pd.DataFrame):
        if hasattr(X, "to_pandas"):
            X = X.to_pandas()
        elif np.ndim(X) != 2 or hasattr(X, "toarray"):
            raise ValueError("X must be a dense table, with a row per subject and named columns.")
    table = pd.DataFrame(X).infer_objects()
    table = table.set_axis(column_names(table), axis=1)
    if names is None or isinstance(X, pd.DataFrame):
        return match_columns(table, names)
    if table.shape[1] != len(names):
        raise ValueError(f"X has {table.shape[1]} features, but training had {len(names)}.")
    return table.set_axis(names, axis=1)


def _is_numeric(column: pd.Series, name: str) -> bool:
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind.startswith(("date", "time", "period")):
        raise _dates(name)
    numeric = "boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"
    return kind in numeric


def _dates(name: str) -> TypeError:
    return TypeError(
        f"Column {name!r} holds dates or times. Replace it with a number, such as the age at the "
        "start of follow-up, or drop it."
    )


def _floats(column: pd.Series, name: str) -> np.ndarray:
    try:
        if column.dtype.kind in "mM":
            raise _dates(name)
        values = pd.to_numeric(column).to_numpy(np.float64, na_value=np.nan)
    except ValueError as error:
        raise ValueError(f"Column {name!r} held numbers in training, but now: {error}.") from None
    if np.isinf(values).any():
        raise ValueError(
            f"Column {name!r} is infinite in row {np.isinf(values).argmax()}. "
            "Replace such values with a number, or with NaN if they are unknown."
        )
    return values


def _learn_number(
    name: str, values: np.ndarray, weights: np.ndarray, robust: bool
) -> dict[str, Any]:
    known = ~np.isnan(values)
    values, weights, gaps = values[known], weights[known], not known.all()
    distinct = np.unique(values)
    if len(distinct) < 2 and not (gaps and len(distinct)):
        return {}
    levels = [0.01, 0.25, 0.5, 0.75, 0.99]
    low, q1, median, q3, high = np.quantile(values, levels, weights=weights, method="inverted_cdf")
    centre, scale = distinct[0], np.ptp(distinct) or 1
    if len(distinct) > 2:
        # A few wild values must not flatten all the others.
        fence = 5 * ((q3 - q1) or (high - low) or np.inf)
        tame = values.clip(q1 - fence, q3 + fence) if robust else values
        scaler = StandardScaler().fit((tame[:, None] - median) / scale, sample_weight=weights)
        centre, scale = median + scale * scaler.mean_[0], scale * scaler.scale_[0]
    number = {"fill": float(median), "centre": float(centre), "scale": float(scale)}
    return {name: number | {"binary": len(distinct) <= 2, "gaps": gaps, "clip": robust}}


def _labels(column: pd.Series) -> pd.Series:
    """Levels as text, with "" for a missing one. A gap that makes 2 into 2.0 changes no level."""
    codes, values = pd.factorize(column)
    texts = [str(int(v) if isinstance(v, float) and v.is_integer() else v).strip() for v in values]
    return pd.Series(np.array([*texts, ""], dtype=object)[codes], dtype=object)


def _learn_levels(name: str, column: pd.Series) -> dict[str, Any]:
    labels = _labels(column)
    counts = labels[labels != ""].value_counts()
    if len(counts) and np.mean([bool(DATE.fullmatch(text)) for text in counts.index[:100]]) > 0.8:
        raise _dates(name)
    if len(counts) > 20 and not isinstance(column.dtype, pd.CategoricalDtype):
        if pd.to_numeric(counts.index.str.replace(",", ""), errors="coerce").notna().mean() > 0.9:
            raise ValueError(
                f"Column {name!r} is text that looks like numbers. Convert it with pd.to_numeric "
                "if it measures something, or with astype('category') if these are codes."
            )
        if len(counts) > counts.sum() / 2:
            raise ValueError(
                f"Column {name!r} has {len(counts)} different texts in {len(labels)} rows, like an "
                "ID. Drop it or make it the index; or, if it is a feature, astype('category')."
            )
    encoder = OneHotEncoder(max_categories=MAX_LEVELS).fit(labels.to_frame())
    rare = encoder.infrequent_categories_[0]
    rare = [] if rare is None else rare.tolist()
    common = sorted(set(encoder.categories_[0]) - set(rare))
    if len(common) < 2:
        return {}
    shares = labels.value_counts(normalize=True)[common].tolist()
    return {name: {"common": common, "rare": rare, "shares": shares}}


def _indicators(labels: pd.Series, common: list, rare: list, shares: list) -> np.ndarray:
    """One-hot rows: all zero for a rare level, and the average row for an unseen one."""
    rows = np.vstack([np.eye(len(common)), np.zeros(len(common)), shares]).astype(np.float32)
    return rows[_codes(labels, common + rare).clip(max=len(common))]


def _codes(labels: pd.Series, levels: list[str]) -> np.ndarray:
    """Each label's place among `levels`, or -1. Failing an exact match, 1 finds "01" and True."""
    rows, distinct = pd.factorize(labels)
    codes = pd.Index(levels, dtype=object).get_indexer(distinct)
    if (codes < 0).any():
        loose = [_loosely(level) for level in levels]
        for unseen in np.flatnonzero(codes < 0):
            if loose.count(key := _loosely(distinct[unseen])) == 1:
                codes[unseen] = loose.index(key)
    return codes[rows]


def _loosely(label: str) -> Any:
    try:
        number = float({"true": "1", "false": "0"}.get(label.casefold(), label))
    except ValueError:
        return label.casefold()
    return number if number.is_integer() else f"{number:.6g}"
