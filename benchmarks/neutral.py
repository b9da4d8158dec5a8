"""ISFEstimator, untuned, among the tuned learners of Burk et al.'s neutral benchmark.

It prints ranks, a paired test against Cox and fit times, and draws the ranks in docs/neutral.png.
See `benchmarks.burk` for the data.
"""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

from pycox_isf import ISFEstimator, study

from . import burk

OURS = "ISFEstimator"
COX = "CPH"
TITLES = {"isbs": "Integrated Brier score", "harrell_c": "Harrell's C"}
FIGURE = Path(__file__).parents[1] / "docs" / "neutral.png"


def times_and_events(y):
    return y.lower, np.isfinite(y.upper)


def isbs(model, x, y, y_train):
    times = burk.brier_times(y.lower)
    surv = model.predict_surv(x, times)
    return burk.integrated_brier(surv, times, times_and_events(y), times_and_events(y_train))


def harrell_c(model, x, y):
    return burk.harrell(model.predict(x), *times_and_events(y))


def dataset(name):
    x, durations, events = burk.load(name)
    return study.Dataset(x, (durations, events), folds=burk.folds(name))


def main():
    warnings.simplefilter("ignore", UserWarning)  # About rare levels that a fold lacks.
    halves = burk.halves()
    results = study.compare(
        {OURS: ISFEstimator(verbose=False)},
        {name: dataset(name) for name in halves.index},
        scores={"isbs": isbs, "harrell_c": harrell_c},
    )
    ours = study.summary(results).droplevel("model")
    figure, axes = plt.subplots(1, 2, figsize=(10, 5), layout="constrained")
    for ax, (score, title) in zip(axes, TITLES.items(), strict=True):
        table = burk.published(score).assign(**{OURS: ours[score]})
        means = table.rename_axis(index="data", columns="model").stack().reset_index(name=score)
        ranks = study.ranks(means.assign(fold=0), score, higher_is_better=score != "isbs")
        study.plot_ranks(ranks, ax=ax).set_title(title)
        by_half = ranks.by_data.groupby(halves).mean().T
        shown = by_half.assign(all=ranks.mean, first=(ranks.by_data == 1).sum())
        print(f"\n{title}: mean ranks\n{shown.sort_values('all').round(2)}")
        print(
            f"Friedman's p {ranks.p_value:.1g}; critical difference {ranks.critical_difference:.1f}"
        )
        wins = (ranks.by_data[OURS] < ranks.by_data[COX]).sum()
        p_value = stats.wilcoxon(table[OURS] - table[COX]).pvalue
        print(f"Ahead of Cox on {wins} of {len(table)}; Wilcoxon's p {p_value:.1g}")
    seconds = ours.fit_seconds
    print(f"\nSeconds a fit: median {seconds.median():.2f}, most {seconds.max():.1f}")
    figure.savefig(FIGURE, dpi=100)


if __name__ == "__main__":
    main()
