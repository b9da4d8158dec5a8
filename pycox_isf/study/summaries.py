"""Means and paired differences of a study's results."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from .. import plots
from .._utils import validation

SCORES = {"c_td": "Concordance (higher is better)", "ibs": "Integrated Brier (lower is better)"}


def summary(
    results: pd.DataFrame, reference: str | None = None, level: float = 0.95
) -> pd.DataFrame:
    """Each model's means, and its paired differences from one of them.

    Folds share training rows, so intervals use Nadeau and Bengio's corrected variance. A model that
    failed on any fold has no mean, since the folds that it finished may be the easy ones.

    Arguments:
        results: from `compare`.
        reference: the label of the model that is subtracted; by default the first.
        level: the intervals' coverage.

    Returns:
        A row per model. Each score and its `_diff` has `_low` and `_high` columns; `fit_seconds`
        and `failures` follow.
    """
    labels = list(results.model.unique())
    reference = labels[0] if reference is None else reference
    validation.choice(reference, "reference", tuple(labels))
    _, high = validation.central_interval(level)
    overlap = results.test_rows.mean() / results.train_rows.mean()
    table: dict[str, pd.Series] = {}
    for score in SCORES:
        wide = results.pivot(index="fold", columns="model", values=score)[labels]
        for name, values in (score, wide), (f"{score}_diff", wide.sub(wide[reference], axis=0)):
            error = np.sqrt(values.var(skipna=False) * (1 / len(values) + overlap))
            margin = stats.t.ppf(high, len(values) - 1) * error
            mean = values.mean(skipna=False)
            table |= {name: mean, f"{name}_low": mean - margin, f"{name}_high": mean + margin}
    by_model = results.groupby("model")
    table |= {"fit_seconds": by_model.fit_seconds.mean(), "failures": by_model.error.count()}
    return pd.DataFrame(table).loc[labels]


def plot(
    results: pd.DataFrame, score: str = "c_td", reference: str | None = None, ax: Axes | None = None
) -> Axes:
    """Each model's mean and 95% interval.

    Arguments:
        results: from `compare`.
        score: "c_td" or "ibs".
        reference: show paired differences from this model instead.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.
    """
    validation.choice(score, "score", tuple(SCORES))
    name = score if reference is None else f"{score}_diff"
    table = summary(results, reference)[[name, f"{name}_low", f"{name}_high"]]
    ax = plots.intervals(table, zero=reference is not None, ax=ax)
    suffix = "" if reference is None else f", minus {reference}'s"
    ax.set_xlabel(SCORES[score] + suffix, parse_math=False)
    return ax
