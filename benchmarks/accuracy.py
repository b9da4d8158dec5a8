"""ISFEstimator and its peers on the seven real data sets, all through `study.compare`.

Name the models to run, such as `python -m benchmarks.accuracy Cox RSF`; the default is all.
"""

import sys

import pandas as pd

from pycox_isf import ISFEstimator, study

from . import data

PEERS = "Cox", "DeepSurv", "CoxTime", "DeepHit", "LogisticHazard", "MTLR", "PCHazard", "RSF"
MODELS = {"ISFEstimator": ISFEstimator(random_state=0, verbose=False)} | {p: p for p in PEERS}


def scores(models, name):
    x, durations, events = data.load(name)
    folds = data.folds(len(x))
    results = study.compare(models, x, (durations, events), folds=folds, n_jobs=-1, verbose=False)
    return study.summary(results)[["c_td", "ibs", "fit_seconds"]]


def main(labels):
    models = {label: MODELS[label] for label in labels}
    table = pd.concat({name: scores(models, name) for name in data.NAMES}, names=["data", "model"])
    print(table.round(4).to_string())
    peers = table.query("model in @PEERS").groupby("data", sort=False)
    if len(peers):
        print("\nThe best peer in each column:")
        print(peers.agg({"c_td": "max", "ibs": "min"}).round(4))


if __name__ == "__main__":
    main(sys.argv[1:] or MODELS)
