"""ISFEstimator, untuned, among the tuned learners of Burk et al.'s neutral benchmark.

It prints ranks, a paired test against Cox and fit times, and draws the ranks in docs/neutral.png.
See `benchmarks.burk` for the data.
"""

import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

from pycox_isf import ISFEstimator

from . import burk

OURS = "ISFEstimator"
COX = "CPH"
SCORES = {"isbs": "Integrated Brier score", "harrell_c": "Harrell's C"}


def run(name):
    x, durations, events = burk.load(name)
    for seed, (train, test) in enumerate(burk.folds(name)):
        known = durations[train], events[train]
        new = durations[test], events[test]
        start = time.perf_counter()
        model = ISFEstimator(random_state=seed, verbose=False).fit(x.iloc[train], known)
        seconds = time.perf_counter() - start
        times = burk.brier_times(durations[test])
        yield {
            "isbs": burk.integrated_brier(
                model.predict_surv(x.iloc[test], times), times, new, known
            ),
            "harrell_c": burk.harrell(model.predict(x.iloc[test]), *new),
            "seconds": seconds,
        }


def draw(ranks):
    figure, axes = plt.subplots(1, len(ranks), figsize=(9, 4.5), layout="constrained")
    for ax, (title, table) in zip(axes, ranks.items(), strict=True):
        means = table.mean().sort_values(ascending=False)
        colours = np.where(means.index == OURS, "C0", "silver")
        ax.bar_label(ax.barh(means.index, means, color=colours), fmt="%.1f", padding=2)
        ax.set(title=title, xlabel=f"Mean rank on {len(table)} data sets (lower is better)")
        ax.margins(x=0.1, y=0.01)
    figure.savefig(Path(__file__).parents[1] / "docs" / "neutral.png", dpi=110)


def main():
    warnings.simplefilter("ignore", UserWarning)  # About rare levels that a fold lacks.
    halves = burk.halves()
    ours = pd.DataFrame({name: pd.DataFrame(run(name)).mean() for name in halves.index}).T
    all_ranks = {}
    for score, title in SCORES.items():
        table = burk.published(score).assign(**{OURS: ours[score]})
        all_ranks[title] = ranks = table.rank(axis=1, ascending=score == "isbs")
        means = ranks.groupby(halves).mean().T.assign(all=ranks.mean(), first=(ranks == 1).sum())
        print(f"\n{title}: mean ranks\n{means.sort_values('all').round(2)}")
        wins = (ranks[OURS] < ranks[COX]).sum()
        p_value = stats.wilcoxon(table[OURS] - table[COX], nan_policy="omit").pvalue
        print(f"Ahead of Cox on {wins} of {len(table)}; Wilcoxon's p is {p_value:.1g}")
    print(f"\nSeconds a fit: median {ours.seconds.median():.2f}, most {ours.seconds.max():.1f}")
    draw(all_ranks)


if __name__ == "__main__":
    main()
