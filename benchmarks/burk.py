"""The data, folds, scores and published results of Burk et al.'s benchmark (arXiv 2406.04098).

BURK_DIR names a clone of github.com/slds-lmu/paper_2023_survival_benchmark, at commit 68e5563.
"""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import rdata

from pycox_isf.data.nonparametric import kaplan_meier

FOLDS = 3
LAST_AT_RISK = 0.2  # The Brier score ends once a smaller share of the test rows is left.
LEAST_FOLLOWED = 1e-3  # Stands for a censoring curve that has reached 0.
# The half on which the defaults were chosen.
DEVELOPMENT = (
    "bladder0 channing check_times dataSTR e1684 flchain gbsg hdfail metabric mgus nwtco rdata std "
    "support tumor veteran whas"
)


def root():
    if "BURK_DIR" not in os.environ:
        raise SystemExit(__doc__)
    return Path(os.environ["BURK_DIR"])


def halves():
    """The half that each data set is in, by its name."""
    names = sorted(path.stem for path in root().glob("datasets/*.rds"))
    developed = np.isin(names, DEVELOPMENT.split())
    return pd.Series(np.where(developed, "development", "confirmation"), names)


def read_rds(path):
    with warnings.catch_warnings(action="ignore"):  # About R's classes of table.
        table = pd.DataFrame(rdata.read_rds(root() / path))
    return table.rename(columns=str).reset_index(drop=True)


def load(name):
    """The raw table, the durations and the events."""
    table = read_rds(f"datasets/{name}.rds")
    durations = table.pop("time").to_numpy(float)
    events = table.pop("status").to_numpy(int)
    numbers = table.select_dtypes(["number", "bool"]).columns
    kinds = dict.fromkeys(table, "category") | dict.fromkeys(numbers, float)
    return table.astype(kinds), durations, events


def folds(name):
    rows = pd.read_csv(root() / f"resamplings/repeated_cv/{name}.csv")
    places = (rows.row_id - 1).groupby([rows.iteration, rows.set]).apply(np.array)
    return [(places[fold, "train"], places[fold, "test"]) for fold in range(1, FOLDS + 1)]


def published(score):
    """Data sets by learners, each tuned on this score: "isbs" or "harrell_c"."""
    scores = read_rds("results/production/scores.rds")
    scores = scores.astype({"task_id": str, "learner_id": str, "tune_measure": str, score: float})
    scores = scores[(scores.iteration <= FOLDS) & scores.tune_measure.str.contains(score)]
    return scores.pivot_table(score, "task_id", "learner_id")


def brier_times(durations):
    times = np.unique(durations)
    gone = np.searchsorted(np.sort(durations), times) / len(durations)
    return times[: np.searchsorted(gone, 1 - LAST_AT_RISK, "right") + 1]


def integrated_brier(surv, times, test, train):
    """As mlr3proba weights it, so as to match the published scores. `surv` is [subjects, times]."""
    durations, events = test

    def followed(at):
        curve = kaplan_meier(train[0], 1 - train[1], at)
        return np.where(curve > 0, curve, LEAST_FOLLOWED)

    alive = durations[:, None] > times
    weights = np.where(alive, 1 / followed(times), (events / followed(durations))[:, None])
    return np.trapezoid((weights * (alive - surv) ** 2).mean(0), times) / np.ptp(times)


def harrell(risk, durations, events):
    """Pairs with equal times do not count."""
    later = durations > durations[events == 1, None]
    return (np.sign(risk[events == 1, None] - risk)[later].mean() + 1) / 2
