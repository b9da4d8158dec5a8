"""Compare models over many data sets, by their ranks (Demsar, JMLR 2006)."""

from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from .._utils import validation
from .scores import HIGHER_IS_BETTER
from .summaries import by_fold, check_paired, score_names

ROW_INCHES = 0.25


class Ranks(NamedTuple):
    mean: pd.Series
    by_data: pd.DataFrame
    p_value: float
    critical_difference: float


def ranks(
    results: pd.DataFrame,
    score: str = "c_td",
    *,
    higher_is_better: bool | None = None,
    level: float = 0.95,
) -> Ranks:
    """Rank the models on each data set by their mean score. Rank 1 is the best.

    A model that failed on any fold of a data set, or has no such score, is last there.

    Arguments:
        results: from `compare`, of several data sets.
        score: the name of one.
        higher_is_better: needed for a score of your own.
        level: of Nemenyi's test.

    Returns:
        Each model's `mean` rank, from the best; the ranks `by_data`; the `p_value` of Friedman's
        test that all models are alike; and the `critical_difference` that parts two mean ranks.
    """
    validation.choice(score, "score", score_names(results))
    if "data" not in results or results["data"].nunique() < 2 or results.model.nunique() < 2:
        raise ValueError("Ranks need two or more data sets and models. For one, use `summary`.")
    higher = HIGHER_IS_BETTER.get(score) if higher_is_better is None else higher_is_better
    if higher is None:
        raise ValueError(f"Say which way {score!r} runs, with `higher_is_better`.")
    by_name = {}
    for name, part in results.groupby("data"):
        check_paired(part)
        by_name[name] = by_fold(part, score).mean(skipna=False)
    means = pd.DataFrame(by_name).T.rename_axis("data")
    by_data = means.dropna(how="all").rank(axis=1, ascending=not higher, na_option="bottom")

    sets, models = by_data.shape
    centred = by_data.to_numpy() - (models + 1) / 2
    statistic = (models - 1) * np.square(centred.sum(0)).sum() / (np.square(centred).sum() or 1)
    quantile = stats.studentized_range.ppf(validation.probability(level, "level"), models, np.inf)
    return Ranks(
        mean=by_data.mean().sort_values().rename("mean rank"),
        by_data=by_data,
        p_value=float(stats.chi2.sf(statistic, models - 1)),
        critical_difference=float(quantile * np.sqrt(models * (models + 1) / (12 * sets))),
    )


def plot_ranks(ranks: Ranks, *, ax: Axes | None = None) -> Axes:
    """A critical-difference plot: two models differ where their bars do not overlap.

    The shaded strip carries the best model's bar past the others.

    Arguments:
        ranks: from `ranks`.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.
    """
    mean = ranks.mean
    if ax is None:
        _, ax = plt.subplots(figsize=(6, 1.5 + ROW_INCHES * len(mean)), layout="constrained")
    half = ranks.critical_difference / 2
    heights = np.arange(len(mean))
    ax.axvspan(mean.iloc[0] - half, mean.iloc[0] + half, color="C0", alpha=0.12, linewidth=0)
    ax.errorbar(mean, heights, xerr=half, fmt="o")
    ax.set_yticks(
        heights, [f"{label} ({rank:.1f})" for label, rank in mean.items()], parse_math=False
    )
    ax.set_ylim(len(mean) - 0.5, -0.5)
    ax.set_xlabel(f"Mean rank on {len(ranks.by_data)} data sets (1 is best)")
    return ax
