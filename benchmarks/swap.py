"""The class-name swap: every pycox class, with the same encoder and budget. Name parts, or none.

tables: METABRIC and SUPPORT, against LogisticHazard over ten seeds.
burk: pycox's tutorial recipe on Burk et al.'s sets of under 10,000 rows; see `benchmarks.burk`.
encoders: images, engine histories, bags and renewals; see `benchmarks.tasks`.
"""

import sys
import time
import warnings
from functools import partial
from itertools import count

import numpy as np
import pandas as pd
import torch
import torchtuples as tt
from joblib import Parallel, delayed
from pycox import models
from torch import nn

from pycox_isf import ISF, KeepBest, evaluation, study
from pycox_isf.study.datasets import Dataset, Rows
from pycox_isf.study.scores import standard_scores

from . import burk, data, neutral, tasks

STARTED = "LogisticHazard, started"  # Its bias starts at the marginal hazard, as ISF's does.
DISCRETE = "LogisticHazard", STARTED, "PCHazard", "PMF", "MTLR", "DeepHitSingle"
MODELS = "ISF", *DISCRETE, "CoxPH", "CoxCC", "CoxTime"
CUTS = 20, "quantiles"  # On renewals, every month is one.
COX_TIME_STEPS = 40  # CoxTime runs its encoder once for each distinct time.
MAX_EPOCHS = 100


def vanilla(x, outputs):
    return tt.practical.MLPVanilla(x.shape[1], [32, 32], outputs, dropout=0.1)


class WithTime(nn.Module):
    """What CoxTime needs after an encoder."""

    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder
        self.joined = nn.Sequential(nn.Linear(33, 32), nn.ReLU(), nn.Linear(32, 1, bias=False))

    def forward(self, x, times):
        return self.joined(torch.cat([self.encoder(x), times], 1))


def build(name, encoder, durations, events, fitted, cuts, lr):
    """An untrained model, and the target of all rows."""
    kind = ISF if name == "ISF" else getattr(models, name.partition(",")[0])
    optimizer = tt.optim.Adam(lr)
    if name in ("CoxPH", "CoxCC"):
        return kind(encoder(1), optimizer), (durations.astype("f"), events.astype("f"))
    if name == "CoxTime":
        levels = np.unique(np.quantile(durations, np.linspace(0, 1, COX_TIME_STEPS + 1)))
        durations = levels[np.searchsorted(levels, durations)]
        labtrans = kind.label_transform().fit(durations[fitted], events[fitted])
        model = kind(WithTime(encoder(32)), optimizer, labtrans=labtrans)
        return model, labtrans.transform(durations, events)
    labtrans = kind.label_transform(*(() if name == "ISF" else cuts))
    labtrans.fit(durations[fitted], events[fitted])
    target = labtrans.transform(durations, events)
    net = encoder(labtrans.out_features)
    if name == STARTED:
        places, died = (part[fitted] for part in target)
        ending = np.bincount(places, minlength=labtrans.out_features)
        deaths = np.bincount(places, died, labtrans.out_features)
        hazards = (deaths + 0.5) / (ending[::-1].cumsum()[::-1] + 1)
        *_, last = net.modules()
        last.bias.data = torch.tensor(hazards).logit().float()
    return kind(net, optimizer, duration_index=labtrans.cuts), target


def train(name, x, durations, events, stop, encoder=vanilla, cuts=CUTS, lr=0.01, watch=()):
    """pycox's tutorial: Adam, batches of 256, and early stopping on the rows that `stop` marks."""
    warnings.simplefilter("ignore")
    model, target = build(name, partial(encoder, x), durations, events, ~stop, cuts, lr)
    rows = tt.tuplefy(x, target)
    samples_cases = name in ("CoxCC", "CoxTime")
    val = rows.iloc[stop].repeat(5).cat() if samples_cases else rows.iloc[stop]
    # Batch norm needs two rows in the last batch, and Cox's loss needs an event in it.
    batched = events[~stop].sum() if samples_cases else (~stop).sum()
    least = 10 / events.mean() if name == "CoxPH" else 2
    batch = next(size for size in count(256) if size >= batched or not 0 < batched % size < least)
    model.fit(*rows.iloc[~stop], batch, MAX_EPOCHS, [*watch, KeepBest()], False, val_data=val)
    if name.startswith("Cox"):
        model.compute_baseline_hazards()
    if name == "PCHazard":
        model.sub = 10
    return model


def paired(table, score):
    """Each model's mean, and its difference from ISF with the standard error over the rows."""
    gaps = table.sub(table["ISF"], axis=0)
    return pd.DataFrame({score: table.mean(), "minus ISF": gaps.mean(), "error": gaps.sem()})


def on_a_table(name, model_name, fold, seed):
    x, durations, events = data.load(name)
    kept, test = data.folds(len(x))[fold]
    x = data.standardised(x, kept)
    stop = np.isin(np.flatnonzero(kept), data.hold_out(kept, seed)[1])
    torch.manual_seed(seed)
    model = train(model_name, x[kept], durations[kept], events[kept], stop)
    rows = Rows.read(Dataset(x, (durations, events)))
    return {"data": name, "model": model_name} | standard_scores(model, rows[test], rows.y)


def tables():
    rows = Parallel(-1)(
        delayed(on_a_table)(name, model, fold, seed)
        for name in ("METABRIC", "SUPPORT")
        for model in ("ISF", "LogisticHazard")
        for fold in range(data.FOLDS)
        for seed in range(10)
    )
    print(pd.DataFrame(rows).groupby(["data", "model"]).mean().round(4))


def recipe(name, x, durations, events):
    stop = np.random.permutation(len(x)) % 5 == 0  # noqa: NPY002 - the study seeds it.
    return train(name, x, durations, events, stop)


def isbs(model, x, y, y_train):
    times = burk.brier_times(y.lower)
    surv = evaluation.survival_frame(model, x, times).to_numpy().T
    return burk.integrated_brier(surv, times, *map(neutral.times_and_events, (y, y_train)))


def on_burks_sets():
    warnings.simplefilter("ignore")
    sets = {name: neutral.dataset(name) for name in burk.halves().index}
    sets = {name: own for name, own in sets.items() if len(own.X) < 10_000}
    entrants = {name: partial(recipe, name) for name in MODELS} | {"Linear Cox": "Cox"}
    results = study.compare(entrants, sets, scores={"isbs": isbs}, n_jobs=-1)
    means = study.summary(results)
    table, published = means.isbs.unstack(), burk.published("isbs").loc[list(sets)]
    ranks = {
        name: published.assign(own=own).rank(axis=1, na_option="bottom").own.mean()
        for name, own in table.items()
    }
    shown = paired(table, "isbs").assign(rank=ranks, failures=means.failures.groupby("model").sum())
    print(
        f"{len(sets)} sets\n{shown.assign(seconds=means.fit_seconds.unstack().median()).round(4)}"
    )


class Clock(tt.callbacks.Callback):
    """The time spent training, and a score, after each epoch."""

    def __init__(self, score):
        self.score, self.marks, self.spent = score, [], 0.0

    def on_epoch_start(self):
        self.start = time.perf_counter()

    def on_epoch_end(self):
        self.spent += time.perf_counter() - self.start
        self.marks.append((self.spent, self.score(self.model)))


TASKS = {
    "Images": (tasks.images, {"encoder": lambda x, n: tasks.convolutions(n), "lr": 0.003}),
    "Engines": (tasks.engines, {"encoder": lambda x, n: tasks.Recurrent(x.shape[-1], n)}),
    "Bags": (tasks.bags, {"encoder": lambda x, n: tasks.Attention(n)}),
    "Renewals": (lambda seed: tasks.renewals(10_000, seed)[:3], {"cuts": (37, "equidistant")}),
}


def on_a_task(task, name, seed):
    draw, options = TASKS[task]
    x, durations, events, *owners = draw(seed)
    owners = owners[0] if owners else np.arange(len(x))
    place = np.random.default_rng(seed).permutation(owners.max() + 1)[owners] % 20
    kept, stop = place >= 5, place >= 17
    rows = Rows.read(Dataset(np.zeros((len(x), 1)), (durations, events)))
    test = Rows(x, rows.y, None, None, rows.sources, len(x))[~kept]

    def scores(model):
        return standard_scores(model, test, rows.y)

    clock = Clock(lambda model: scores(model)["ibs"] if name == "ISF" else np.nan)
    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002 - pycox draws its controls there.
    columns = (column[kept] for column in (x, durations, events.astype(int), stop))
    found = scores(train(name, *columns, watch=[clock], **options))
    return {
        "task": task,
        "model": name,
        "seed": seed,
        "seconds": clock.spent,
        "marks": clock.marks,
    } | found


def encoders():
    jobs = (
        delayed(on_a_task)(t, name, seed) for t in TASKS for name in MODELS for seed in range(5)
    )
    for task, runs in pd.DataFrame(Parallel(-1)(jobs)).groupby("task", sort=False):
        by_seed = runs.pivot(index="seed", columns="model")
        table = paired(by_seed.ibs, "ibs").assign(
            c_td=by_seed.c_td.mean(), seconds=by_seed.seconds.median()
        )
        best = table.ibs.drop("ISF").idxmin()
        reached = [
            next((spent for spent, score in marks if score <= goal), np.inf)
            for marks, goal in zip(by_seed.marks["ISF"], by_seed.ibs[best], strict=True)
        ]
        print(f"\n{task}\n{table.sort_values('ibs').round(4)}")
        print(f"Seconds for ISF to reach the score of {best}, by seed: {np.round(reached, 2)}")


if __name__ == "__main__":
    parts = {"tables": tables, "burk": on_burks_sets, "encoders": encoders}
    for part in sys.argv[1:] or parts:
        parts[part]()
