"""`study.compare` on the seven real data sets, beside the peers' recorded scores.

Name the models to run, such as `python -m benchmarks.accuracy Cox RSF`; the default is all.
"""

import sys

import pandas as pd

from pycox_isf import peers, study

from .data import SHARED, yardstick

if __name__ == "__main__":
    stick, tables = yardstick(), {}
    for name in stick.NAMES:
        x, durations, events = stick.load(name)
        models, folds = (
            sys.argv[1:] or ["ISFEstimator", *peers.FACTORIES],
            list(stick.folds(len(x))),
        )
        results = study.compare(
            models, x, (durations, events), folds=folds, n_jobs=-1, verbose=False
        )
        tables[name] = study.summary(results)[["c_td", "ibs", "fit_seconds"]]
    table = pd.concat(tables, names=["data"])
    recorded = pd.read_csv(SHARED / "peers.csv", index_col=["data", "model"])
    print(
        table.join((table[["c_td", "ibs"]] - recorded).add_suffix("_vs_recorded"))
        .round(4)
        .to_string()
    )
