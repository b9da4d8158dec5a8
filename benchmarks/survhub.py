"""ISFEstimator, untuned, among the published learners of SurvHub, by Harrell's C.

SURVHUB_DIR names a clone of github.com/taltstidl/survhub, at commit 0de230a. The data come from the
package SurvSet. The folds are the first five of the benchmark's 25.
"""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv
from SurvSet.data import SurvLoader

from pycox_isf import ISFEstimator, study

from .neutral import OURS, times_and_events

FOLDS = 5
UNAVAILABLE = "e1684 e1690 e1694 e2696 metabric whas"  # SurvSet lacks them, or has other rows.
WIDE = 150  # Columns.
GENES = 500  # Columns, from which a ridge is the peer to match.
RIDGE = "Ridge Cox"


def published():
    """Each learner's mean score, by the benchmark's own group and data set."""
    if "SURVHUB_DIR" not in os.environ:
        raise SystemExit(__doc__)
    folder = Path(os.environ["SURVHUB_DIR"]) / "benchmark"
    groups = {size: pd.read_csv(folder / f"results_{size}.csv") for size in ("small", "large")}
    rows = pd.concat(groups, names=["group"]).reset_index("group")
    rows = rows[(rows.fold < FOLDS) & ~rows.dataset.isin(UNAVAILABLE.split())]
    return rows.pivot_table("c_index", ["group", "dataset"], "model").reset_index("group")


def dataset(name):
    table = SurvLoader().load_dataset(name)["df"]
    events = table.event.to_numpy() > 0
    folds = list(StratifiedKFold(FOLDS, shuffle=True, random_state=1).split(events, events))
    return study.Dataset(table.filter(regex="^(num|fac)_"), (table.time, events), folds=folds)


def harrell_c(model, x, y):
    durations, events = times_and_events(y)
    return concordance_index_censored(events, durations, model.predict(x))[0]


def ridge(x, durations, events):
    """The penalty is the number of columns. On the principal axes it is the same, and quick."""
    axes = np.linalg.svd(x, full_matrices=False).Vh.T
    cox = CoxnetSurvivalAnalysis(l1_ratio=1e-9, alphas=[x.shape[1] / len(x)])
    cox.fit(x @ axes, Surv.from_arrays(events, durations))
    return Linear(axes @ cox.coef_[:, 0])


class Linear:
    def __init__(self, coefficients):
        self.coefficients = coefficients

    def predict(self, x):
        return np.asarray(x) @ self.coefficients


def mean_scores(models, sets):
    results = study.compare(models, sets, scores={"harrell_c": harrell_c}, n_jobs=-1)
    return study.summary(results).harrell_c.unstack()


def main():
    warnings.simplefilter("ignore", UserWarning)  # About rare levels that a fold lacks.
    table = published()
    sets = {name: dataset(name) for name in table.index}
    columns = pd.Series({name: own.X.shape[1] for name, own in sets.items()})
    groups = table.pop("group").mask(columns > WIDE, "wide")
    table[OURS] = mean_scores({OURS: ISFEstimator(verbose=False)}, sets)[OURS]
    for group, scores in table.groupby(groups):
        ranks = scores.dropna(axis=1).rank(axis=1, ascending=False).mean()
        print(f"\n{len(scores)} {group} sets, mean ranks\n{ranks.sort_values().round(2)}")
    genes = mean_scores(
        {RIDGE: ridge}, {name: sets[name] for name in columns.index[columns > GENES]}
    )
    genes[OURS] = table[OURS]
    print(f"\nOver {GENES} columns\n{genes.round(3)}\n{genes.mean().round(4)}")


if __name__ == "__main__":
    main()
