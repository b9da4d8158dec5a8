"""The paper's Tables 2, 3 and 4, written into docs/paper.md."""

import copy
import itertools
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torchtuples as tt
from joblib import Parallel, delayed
from pycox.models import CoxPH, DeepHitSingle, LogisticHazard
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from pycox_isf import ISF, EvalSurv, ISFNet

from .data import folds, hold_out, load, standardised
from .paper_peers import DRSA, DSM, dsm_loss

DATA = {"CLINIC-like": "CLINIC-like", "METABRIC-21": "METABRIC"}  # With the names that are shown.
PUBLISHED = {
    "Cox": (0.525, 0.648),
    "RSF": (0.598, 0.672),
    "DeepSurv": (0.532, 0.648),
    "DeepHit": (0.586, 0.677),
    "DRSA": (0.580, 0.692),
    "DSM": (0.598, 0.697),
    "ISF": (0.612, 0.704),
}
# Our part of the authors' grid: learning rate, weight decay and batch size.
SETTINGS = [(1e-3, 1e-3, 64), (1e-3, 1e-5, 256)]
EPOCHS, PATIENCE = 60, 12
TRAINING_EPSILONS = 0.1, 0.2, 0.5, 1, 2, 5, 10
SUBS = 10, 5, 2, 1


class Fold:
    def __init__(self, name, number):
        x, self.durations, self.events = load(name)
        train, self.test = folds(len(x))[number]
        self.x = np.where(x.nunique() <= 2, x, standardised(x, train)).astype("float32")
        self.durations = self.durations + (self.durations.min() == 0)  # Month 0 is the first cell.
        self.fit, self.stop = hold_out(train, number)
        self.times = np.arange(self.durations.max() + 1)

    def concordance(self, predict, rows):
        surv = predict(self.x[rows])
        return EvalSurv(surv, self.durations[rows], self.events[rows]).concordance_td("half_ties")


def neural(name, fold, lr, decay, epsilon=1):
    """A model on the paper's encoder, its target, and a function to its curves."""
    net, optimizer = ISFNet.paper(fold.x.shape[1]), tt.optim.Adam(lr, weight_decay=decay)
    times, steps = fold.times, len(fold.times)
    durations, events = fold.durations.astype("float32"), fold.events.astype("float32")
    if name == "ISF":
        labtrans = ISF.label_transform(epsilon=epsilon, censoring="cell_start")
        target = labtrans.fit_transform(durations, events)
        model = ISF(net, optimizer, duration_index=labtrans.cuts)
        sub = max(1, round(epsilon))  # Inference stays at epsilon 1, as in the paper.
        return model, target, lambda x: model.interpolate(sub).predict_surv_df(x, times=times)
    if name == "DSM":
        model = tt.Model(DSM(net.encoder, 256, durations[fold.fit].mean()), dsm_loss, optimizer)

        def mixture(x):
            at = torch.tensor(times, dtype=torch.float32)
            return pd.DataFrame(model._predict_func(lambda x: model.net.survival(x, at), x).T)

        return model, (durations, events), mixture
    if name == "DeepSurv":
        model = CoxPH(torch.nn.Sequential(net.encoder, torch.nn.Linear(256, 1)), optimizer)
        # Proportional hazards rank alike at all times, so one row serves.
        return (
            model,
            (durations, events),
            lambda x: pd.DataFrame(1 / (1 + np.exp(model.predict(x).T))),
        )
    if name == "DRSA":
        model = LogisticHazard(DRSA(net.encoder, 256, steps), optimizer)
    else:
        model = DeepHitSingle(
            torch.nn.Sequential(net.encoder, torch.nn.Linear(256, steps)), optimizer
        )
    return model, (durations.astype("int64"), events), model.predict_surv_df


def candidates(name, fold, epsilon):
    """Yield the validation and test concordance, and the model, of every setting and epoch."""
    if name in ("Cox", "RSF"):
        y = Surv.from_arrays(fold.events, fold.durations)[fold.fit]
        for strength in 5, 15, 50:
            forest = RandomSurvivalForest(200, min_samples_leaf=strength, random_state=0)
            model = CoxPHSurvivalAnalysis(strength) if name == "Cox" else forest
            model.fit(fold.x[fold.fit], y)

            def predict(x, model=model):
                surv = model.predict_survival_function(x, return_array=True)
                return pd.DataFrame(surv.T, model.unique_times_)

            yield *(fold.concordance(predict, rows) for rows in (fold.stop, fold.test)), None
        return
    for lr, decay, batch in SETTINGS[: None if epsilon is None else 1]:
        model, target, predict = neural(name, fold, lr, decay, epsilon or 1)
        rows, history = tt.tuplefy(fold.x, target).iloc[fold.fit], []
        while len(history) < EPOCHS:
            model.fit(*rows, batch, verbose=False)
            history.append([fold.concordance(predict, part) for part in (fold.stop, fold.test)])
            yield *history[-1], model
            if len(history) - np.argmax(history, 0)[0] > PATIENCE:
                break


def run(data, name, number, epsilon=None):
    warnings.filterwarnings("ignore", ".* array is not writable")
    torch.manual_seed(number)
    fold, best, row = Fold(data, number), 0, {"authors": 0}
    for validation, test, model in candidates(name, fold, epsilon):
        row["authors"] = max(row["authors"], test)
        if validation > best:
            best, row["honest"] = validation, test
            chosen = copy.deepcopy(model) if name == "ISF" else None
    if name == "ISF" and epsilon is None:
        for sub in SUBS:
            row[f"{1 / sub:g}"] = fold.concordance(
                chosen.interpolate(sub).predict_surv_df, fold.test
            )
    return row | {"data": DATA[data], "model": name, "epsilon": epsilon}


def markdown(table):
    rows = [[table.index.name or "", *table.columns], ["---"] * (table.shape[1] + 1)]
    rows += [[name, *(f"{value:.3f}" for value in row)] for name, row in table.iterrows()]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)


def main():
    jobs = [*itertools.product(DATA, PUBLISHED, range(5))]
    jobs += itertools.product(["CLINIC-like"], ["ISF"], range(5), TRAINING_EPSILONS)
    results = pd.DataFrame(Parallel(-1, verbose=5)(delayed(run)(*job) for job in jobs))
    searched = results[results.epsilon.isna()]
    means = searched.groupby(["data", "model"])[["honest", "authors"]].mean()
    two = {}
    for index, data in enumerate(DATA.values()):
        two[f"**{data}, honest**"] = means.honest[data]
        two[f"{data}, authors' rule"] = means.authors[data]
        two[f"{data}, published"] = pd.Series({k: v[index] for k, v in PUBLISHED.items()})
    three = results.groupby("epsilon")[["honest", "authors"]].mean().rename(index="{:g}".format).T
    four = searched[searched.model == "ISF"].groupby("data")[[f"{1 / s:g}" for s in SUBS]].mean()
    tables = {
        2: pd.DataFrame(two).loc[list(PUBLISHED)].rename_axis("Model"),
        3: three.rename({"authors": "authors' rule"}).rename_axis("Training epsilon"),
        4: four.rename_axis("Inference epsilon"),
    }
    page = Path(__file__).parents[1] / "docs" / "paper.md"
    text = page.read_text("utf-8")
    for number, table in tables.items():
        print(table.round(4).to_string())
        marker = f"<!-- table {number} -->\n"
        text = re.sub(rf"{marker}(\|.*\n)*", marker + markdown(table), text)
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
