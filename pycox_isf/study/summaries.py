"""Means and paired differences of a study's results."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from .. import plots
from .._utils import validation

NOT_SCORES = {"data", "model", "fold", "fit_seconds", "train_rows", "test_rows", "split", "error"}
TITLES = {
    "c_td": "Concordance (higher is better)",
    "ibs": "Integrated Brier (lower is better)",
    "likelihood_gain": "Log-likelihood over no covariates (higher is better)",
}


def summary(
    results: pd.DataFrame, reference: str | None = None, level: float = 0.95
) -> pd.DataFrame:
    """Each model's means, and its paired differences from one of them.

    Folds share training rows, so intervals use Nadeau and Bengio's corrected variance. A model that
    failed on any fold has no mean, since the folds that it finished may be the easy ones. A fold
    in which no model has a score is left out of that score.

    Arguments:
        results: from `compare`.
        reference: the label of the model that is subtracted; by default the first.
        level: the intervals' coverage.

    Returns:
        A row per model, or per data set and model. Each score and its `_diff` has `_low` and
        `_high` columns; `fit_seconds` and `failures` follow.
    """
    if "data" in results:
        parts = results.groupby("data", sort=False)
        tables = {
            name: summary(part.drop(columns="data"), reference, level) for name, part in parts
        }
        return pd.concat(tables, names=["data"])
    check_paired(results)
    labels = list(results.model.unique())
    reference = labels[0] if reference is None else reference
    validation.choice(reference, "reference", tuple(labels))
    _, high = validation.central_interval(level)
    overlap = results.test_rows.mean() / results.train_rows.mean()
    table: dict[str, pd.Series] = {}
    for score in score_names(results):
        wide = by_fold(results, score)[labels]
        for name, values in (score, wide), (f"{score}_diff", wide.sub(wide[reference], axis=0)):
            error = np.sqrt(values.var(skipna=False) * (1 / max(len(values), 1) + overlap))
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
        results: from `compare`, of one data set.
        score: the name of one.
        reference: show paired differences from this model instead.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.
    """
    validation.choice(score, "score", score_names(results))
    if "data" in results and results["data"].nunique() > 1:
        raise ValueError("These results are of several data sets. Select one, or use `plot_ranks`.")
    name = score if reference is None else f"{score}_diff"
    table = summary(results.drop(columns="data", errors="ignore"), reference)[
        [name, f"{name}_low", f"{name}_high"]
    ]
    ax = plots.intervals(table, zero=reference is not None, ax=ax)
    suffix = "" if reference is None else f", minus {reference}'s"
    ax.set_xlabel(TITLES.get(score, score) + suffix, parse_math=False)
    return ax


def score_names(results: pd.DataFrame) -> tuple[str, ...]:
    return tuple(name for name in results.select_dtypes("number") if name not in NOT_SCORES)


def by_fold(results: pd.DataFrame, score: str) -> pd.DataFrame:
    """One data set's scores, with a column per model, in the folds that can have this one."""
    wide = results.pivot(index="fold", columns="model", values=score)
    if "error" not in results:
        return wide.dropna(how="all")
    all_failed = results.error.notna().groupby(results.fold).all()
    return wide[wide.notna().any(axis=1) | all_failed]


def check_paired(results: pd.DataFrame) -> None:
    if results.duplicated(["model", "fold"]).any():
        raise ValueError(
            "A model occurs twice in one fold. Give each run's models their own labels."
        )
    if "split" in results and results.groupby("fold")["split"].nunique().max() > 1:
        raise ValueError(
            "These runs have different folds or outcomes, so they cannot be paired. Run all "
            "models with the same data, `folds` and `seed`."
        )
