"""The demo: ISF beside pycox's LogisticHazard, cross-validated on a real data set."""

import argparse
from functools import partial

import numpy as np
import pandas as pd
import pycox
import torchtuples as tt
from matplotlib.figure import Figure
from pycox.models import LogisticHazard
from sklearn.model_selection import train_test_split
from sksurv.datasets import load_gbsg2

from . import ISF, ISFEstimator, study
from .data.outcomes import OutcomesLike

FOLDS = 5
REFERENCE = "LogisticHazard"
SCORES = {"c_td": "concordance", "ibs": "Brier score"}


def load(name: str) -> tuple[pd.DataFrame, OutcomesLike]:
    if name == "gbsg2":
        return load_gbsg2()
    table = getattr(pycox.datasets, name).read_df()
    return table.drop(columns=["duration", "event"]), (table.duration, table.event)


def pycox_script(
    kind: type[tt.Model], x: np.ndarray, durations: np.ndarray, events: np.ndarray
) -> tt.Model:
    """The usual one; only the class and its grid differ."""
    fit, stop = train_test_split(np.arange(len(x)), test_size=0.2)
    labtrans = kind.label_transform() if kind is ISF else kind.label_transform(20, "quantiles")
    y_fit = labtrans.fit_transform(durations[fit], events[fit])
    y_stop = labtrans.transform(durations[stop], events[stop])
    net = tt.practical.MLPVanilla(x.shape[1], [32, 32], labtrans.out_features, dropout=0.1)
    model = kind(net, tt.optim.Adam(0.01), duration_index=labtrans.cuts)
    model.fit(
        x[fit],
        y_fit,
        batch_size=256,
        epochs=100,
        callbacks=[tt.callbacks.EarlyStopping()],
        verbose=False,
        val_data=(x[stop], y_stop),
    )
    return model


def as_text(summary: pd.DataFrame) -> str:
    table = pd.DataFrame(index=summary.index.rename(None))
    for score, name in SCORES.items():
        gaps = summary[[f"{score}_diff", f"{score}_diff_low", f"{score}_diff_high"]]
        table[name] = summary[score].map("{:.3f}".format)
        table[f"{name}'s gap"] = [
            "{:+.3f} ({:+.3f} to {:+.3f})".format(*gap) for gap in gaps.values
        ]
        table.loc[REFERENCE, f"{name}'s gap"] = ""
    return table.to_string()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m pycox_isf", description=__doc__)
    parser.add_argument("--dataset", choices=["gbsg2", "metabric", "support"], default="gbsg2")
    parser.add_argument("--figure", default="isf_demo.png", help="where to save the figure")
    arguments = parser.parse_args(argv)

    X, y = load(arguments.dataset)
    models = {
        REFERENCE: partial(pycox_script, LogisticHazard),
        "ISF": partial(pycox_script, ISF),
        "Cox": "Cox",
        "ISFEstimator": ISFEstimator(verbose=False),
    }
    results = study.compare(models, X, y, folds=FOLDS)

    figure = Figure((11, 3), layout="constrained")
    for ax, score in zip(figure.subplots(1, 2, sharey=True), SCORES, strict=True):
        study.plot(results, score, REFERENCE, ax)
    figure.savefig(arguments.figure)
    print(f"Saved {arguments.figure}\n")
    print(f"{arguments.dataset}: {len(X)} patients, {FOLDS}-fold cross-validation")
    print(as_text(study.summary(results, REFERENCE)))
    print(f"A gap is the paired difference from {REFERENCE}, with its 95% interval.")
    print("Higher is better for concordance, and lower for the Brier score.")


if __name__ == "__main__":
    main()
