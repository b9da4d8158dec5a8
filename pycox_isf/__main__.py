"""The demo: ISF beside pycox's LogisticHazard on a real data set."""

import argparse
import time
from typing import Any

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
    features, y = load_gbsg2()
    return pd.get_dummies(features, drop_first=True).assign(duration=y["time"], event=y["cens"])


def curves(model_class: Any, train: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    """The usual pycox script; only the class and its grid differ."""
    fit, stop = train_test_split(train, test_size=0.2, random_state=0)
    scaler = StandardScaler().fit(fit.iloc[:, :-2])
    x_fit, x_stop, x_test = (
        scaler.transform(rows.iloc[:, :-2]).astype("float32") for rows in (fit, stop, test)
    )
    labtrans = model_class.label_transform(*(() if model_class is ISF else (20, "quantiles")))
    target = labtrans.fit_transform(fit.duration.to_numpy(), fit.event.to_numpy())
    val = x_stop, labtrans.transform(stop.duration.to_numpy(), stop.event.to_numpy())
    torch.manual_seed(0)
    net = tt.practical.MLPVanilla(x_fit.shape[1], [32, 32], labtrans.out_features, dropout=0.1)
    model = model_class(net, tt.optim.Adam(0.01), duration_index=labtrans.cuts)
    model.fit(x_fit, target, 256, 100, [tt.callbacks.EarlyStopping()], False, val_data=val)
    return (model if model_class is ISF else model.interpolate(10)).predict_surv_df(x_test)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m pycox_isf", description=__doc__)
    parser.add_argument("--dataset", choices=["gbsg2", "metabric", "support"], default="gbsg2")
    parser.add_argument("--figure", default="isf_demo.png", help="where to save the figure")
    arguments = parser.parse_args(argv)

    train, test = train_test_split(load(arguments.dataset), test_size=0.2, random_state=0)
    durations, events = test.duration.to_numpy(float), test.event.to_numpy(int)
    times = np.linspace(durations.min(), np.quantile(durations, 0.9), 100)
    models = {
        "LogisticHazard": lambda: curves(LogisticHazard, train, test),
        "ISF": lambda: curves(ISF, train, test),
        "ISFEstimator": lambda: (
            ISFEstimator(random_state=0)
            .fit(train.iloc[:, :-2], (train.duration, train.event))
            .predict_surv_df(test)
        ),
    }
    figure = Figure((11, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    print(f"{arguments.dataset}: {len(train)} training rows, {len(test)} test rows")
    print(f"{'':16}{'concordance':>12}{'Brier':>9}{'NBLL':>9}{'seconds':>9}")
    for index, (name, predict) in enumerate(models.items()):
        start = time.perf_counter()
        surv = predict()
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
    print(
        f"One split is noisy; docs/results.md has cross-validated scores.\nSaved {arguments.figure}"
    )


if __name__ == "__main__":
    main()
