"""The demo: ISF beside pycox's LogisticHazard on a real data set."""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd
import pycox
import torch
import torchtuples as tt
from matplotlib.figure import Figure
from pycox.evaluation import EvalSurv
from pycox.models import LogisticHazard
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from sksurv.datasets import load_gbsg2

from . import ISF, ISFEstimator


def load(name: str) -> pd.DataFrame:
    """Features, then `duration` and `event`."""
    if name != "gbsg2":
        return getattr(pycox.datasets, name).read_df()
    table, y = load_gbsg2()
    return pd.get_dummies(table, drop_first=True).assign(duration=y["time"], event=y["cens"])


def features(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.drop(columns=["duration", "event"])


def pycox_curves(kind: type[tt.Model], train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    """The usual pycox script; only the class and its grid differ."""
    fit, stop = train_test_split(train, test_size=0.2, random_state=0)
    scaler = StandardScaler().fit(features(fit))
    x_fit, x_stop, x_test = (
        scaler.transform(features(rows)).astype("float32") for rows in (fit, stop, test)
    )
    labtrans = kind.label_transform() if kind is ISF else kind.label_transform(20, "quantiles")
    y_fit = labtrans.fit_transform(fit.duration.to_numpy(), fit.event.to_numpy())
    y_stop = labtrans.transform(stop.duration.to_numpy(), stop.event.to_numpy())
    torch.manual_seed(0)
    net = tt.practical.MLPVanilla(x_fit.shape[1], [32, 32], labtrans.out_features, dropout=0.1)
    model = kind(net, tt.optim.Adam(0.01), duration_index=labtrans.cuts)
    model.fit(
        x_fit,
        y_fit,
        batch_size=256,
        epochs=100,
        callbacks=[tt.callbacks.EarlyStopping()],
        verbose=False,
        val_data=(x_stop, y_stop),
    )
    return (model if kind is ISF else model.interpolate(10)).predict_surv_df(x_test)


def estimator_curves(train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    model = ISFEstimator(random_state=0).fit(features(train), (train.duration, train.event))
    return model.predict_surv_df(test)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m pycox_isf", description=__doc__)
    parser.add_argument("--dataset", choices=["gbsg2", "metabric", "support"], default="gbsg2")
    parser.add_argument("--figure", default="isf_demo.png", help="where to save the figure")
    arguments = parser.parse_args(argv)

    train, test = train_test_split(load(arguments.dataset), test_size=0.2, random_state=0)
    durations = test.duration.to_numpy(float)
    events = test.event.to_numpy(int)
    times = np.linspace(durations.min(), np.quantile(durations, 0.9), 100)
    models = {
        "LogisticHazard": partial(pycox_curves, LogisticHazard),
        "ISF": partial(pycox_curves, ISF),
        "ISFEstimator": partial(estimator_curves),
    }
    figure = Figure((11, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    print(f"{arguments.dataset}: {len(train)} training rows, {len(test)} test rows")
    print(f"{'':16}{'concordance':>12}{'Brier':>9}{'NBLL':>9}{'seconds':>9}")
    for index, (name, predict) in enumerate(models.items()):
        start = time.perf_counter()
        surv = predict(train, test)
        seconds = time.perf_counter() - start
        scores = EvalSurv(surv, durations, events, censor_surv="km")
        print(
            f"{name:16}{scores.concordance_td():12.4f}{scores.integrated_brier_score(times):9.4f}"
            f"{scores.integrated_nbll(times):9.4f}{seconds:9.1f}"
        )
        left.plot(surv.iloc[:, :3], color=f"C{index}")
        right.plot(scores.brier_score(times), color=f"C{index}", label=name)
    left.set(title="Three test subjects", xlabel="Time", ylabel="Survival")
    right.set(title="Brier score (lower is better)", xlabel="Time")
    right.legend()
    figure.savefig(arguments.figure)
    print("One split is noisy; docs/results.md has cross-validated scores.")
    print(f"Saved {arguments.figure}")


if __name__ == "__main__":
    main()
