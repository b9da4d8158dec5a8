"""ISFEstimator, untuned, among the tuned learners of Burk et al.'s neutral benchmark.

It prints ranks, a paired test against Cox and fit times, and draws the ranks in docs/neutral.png.
See `benchmarks.burk` for the data.
"""

import time
import warnings

import pandas as pd
from scipy import stats

from pycox_isf import ISFEstimator, plots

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


def main():
    warnings.simplefilter("ignore", UserWarning)  # About rare levels that a fold lacks.
    halves = burk.halves()
    ours = pd.DataFrame({name: pd.DataFrame(run(name)).mean() for name in halves.index}).T
    for score, title in SCORES.items():
        table = burk.published(score).assign(**{OURS: ours[score]})
        ranks = table.rank(axis=1, ascending=score == "isbs")
        means = ranks.groupby(halves).mean().T.assign(all=ranks.mean(), first=(ranks == 1).sum())
        print(f"\n{title}: mean ranks\n{means.sort_values('all').round(2)}")
        wins = (ranks[OURS] < ranks[COX]).sum()
        p_value = stats.wilcoxon(table[OURS] - table[COX]).pvalue
        print(f"Ahead of Cox on {wins} of {len(table)}; Wilcoxon's p is {p_value:.1g}")
    print(f"\nSeconds a fit: median {ours.seconds.median():.2f}, most {ours.seconds.max():.1f}")
    print(ours.round(4))


if __name__ == "__main__":
    main()
