"""Time and peak memory of every entry point, beside its peer. Name parts, or none for all.

entries: each entry point on a small and a large input, and its growth with rows and cells.
small_net: an epoch of a small net on SUPPORT; and two causes against one.
evaluation: EvalSurv on 100,000 subjects and 400 times.
one_row: one subject through the estimator, and through ONNX Runtime.
cold: import and first fit, with an empty and a warm kernel cache.
scale: simulated data of MUSIC's shape.
gpu: the Triton kernel against the literal baseline.

Run each part in its own process for clean memory figures.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial

import numpy as np
import onnxruntime
import pandas as pd
import pycox.evaluation
import torch
import torchtuples as tt
from pycox.models import LogisticHazard
from sksurv.datasets import load_gbsg2

from pycox_isf import ISF, EvalSurv, ISFEstimator, ISFNet, competing_risks, right_censored
from pycox_isf.evaluation import score_in_chunks
from pycox_isf.simulate import Weibull, censor

from . import literal
from .data import load, standardised
from .timing import peak_mb, race

TRUTH = Weibull(0.1, 1.3, np.linspace(-0.4, 0.4, 10))


def cohort(rows):
    x = np.random.default_rng(rows).normal(size=(rows, 10)).astype("float32")
    y = censor(TRUTH.sample(x, seed=0), end=12, dropout_rate=0.05, seed=0)
    return x, np.array(y.lower), np.isfinite(y.upper).astype(int)


def small(kind, features, labtrans, **options):
    net = tt.practical.MLPVanilla(features, [32, 32], labtrans.out_features)
    return kind(net, tt.optim.Adam(0.01), "cpu", labtrans.cuts, **options)


def calls(kind, rows, cells, path):
    x, durations, events = cohort(rows)
    labtrans = kind.label_transform(cells + 1)
    target = labtrans.fit_transform(durations, events)
    model, loader = small(kind, 10, labtrans), tt.make_dataloader((x, target), 256, True)
    # The peer's curves get as many times as ours have.
    curves = model if kind is ISF else model.interpolate(-(-256 // cells))
    shared = {
        "label transform": lambda: labtrans.fit_transform(durations, events),
        "fit": lambda: model.fit(x, target, verbose=False),
        "fit_dataloader": lambda: model.fit_dataloader(loader, verbose=False),
        "predict_surv": lambda: curves.predict_surv(x),
        "predict_surv_df": lambda: curves.predict_surv_df(x),
    }
    if kind is not ISF:
        return shared | {"save": lambda: model.save_net(path + "peer")}
    y = right_censored(durations, events)
    return shared | {
        **{
            name: lambda name=name: getattr(model, name)(x)
            for name in [
                *("predict_hazard", "predict_cumulative_hazard", "predict_density"),
                *("predict_pmf", "predict_cif", "predict_quantile", "predict_risk"),
            ]
        },
        "predict_surv, given": lambda: model.predict_surv(x, given=durations / 2),
        "predict_surv_path": lambda: model.predict_surv_path(x, durations, np.arange(rows)),
        "predict_rmst": lambda: model.predict_rmst(x, 10),
        "sample": lambda: model.sample(x, 10),
        "log_likelihood": lambda: model.log_likelihood(x, y),
        "save": lambda: model.save(path),
        "load": lambda: ISF.load(path),
    }


def entries():
    with tempfile.TemporaryDirectory() as folder:
        seconds, sizes = {}, [(100, 64), (10_000, 64), (100_000, 64), (10_000, 640)]
        for size in sizes:
            ours, theirs = (calls(kind, *size, f"{folder}/model") for kind in (ISF, LogisticHazard))
            both = {(k, "isf"): v for k, v in ours.items()} | {
                (k, "peer"): v for k, v in theirs.items()
            }
            seconds[size] = (
                pd.Series(race(both, 30 if size[0] == 100 else 5)).unstack().loc[list(ours)]
            )
            if size == sizes[2]:
                memory = {name: peak_mb(run) for name, run in ours.items()}
    few, some, many, fine = seconds.values()
    table = {
        "100 rows, ms": few.isf * 1e3,
        "/ peer": few.isf / few.peer,
        "100,000 rows, ms": many.isf * 1e3,
        "/ peer ": many.isf / many.peer,
        "peak MB": pd.Series(memory),
        "10x rows": many.isf / some.isf,
        "10x cells": fine.isf / some.isf,
    }
    print(pd.DataFrame(table, few.index).round(2).to_string())
    for rows in 1000, 10_000:
        x, *y = cohort(rows)
        model = ISFEstimator(random_state=0, verbose=False)
        start = time.perf_counter()
        memory = peak_mb(lambda: model.fit(x, tuple(y)))  # noqa: B023
        fit, predict = time.perf_counter() - start, race({0: lambda: model.predict_surv_df(x)})[0]  # noqa: B023
        print(
            f"ISFEstimator, {rows} rows: fit {fit:.1f} s, {memory:.0f} MB; predict {predict:.2f} s"
        )


def small_net():
    x, durations, events = load("SUPPORT")
    x, fits = standardised(x, np.ones(len(x), bool)), {}
    cuts = ISF.label_transform().fit(durations, events).cuts
    causes = events * np.random.default_rng(0).integers(1, 3, len(x))
    for name, kind, grid, y, options in [
        ("ISF", ISF, cuts, (durations, events), {}),
        ("LogisticHazard", LogisticHazard, cuts, (durations, events), {}),
        ("LogisticHazard, 10 cuts", LogisticHazard, 10, (durations, events), {}),
        ("ISF, two causes", ISF, cuts, (competing_risks(durations, causes),), {"causes": 2}),
    ]:
        labtrans = kind.label_transform(grid)
        target = labtrans.fit_transform(*y) if grid is not cuts else labtrans.transform(*y)
        fits[name] = partial(small(kind, x.shape[1], labtrans, **options).fit, x, target)
    for batch in 64, 256, 1024:
        runs = {name: partial(fit, batch, 3, verbose=False) for name, fit in fits.items()}
        seconds = pd.Series(race(runs, 10 if batch == 64 else 25)) / 3
        ratios = (seconds["ISF"] / seconds.drop("ISF")).round(2).to_dict()
        print(f"batch {batch}: an epoch takes {seconds['ISF'] * 1e3:.1f} ms; over {ratios}")


def one_row():
    X, y = load_gbsg2()
    model = ISFEstimator(random_state=0).fit(X, y)
    row, times = X[:1], [365, 730, 1825]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        model.export_onnx(f"{folder}/model.onnx", times)
        print(f"export_onnx: {time.perf_counter() - start:.1f} s")
        session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
    kinds = {"tensor(string)": object, "tensor(double)": float}
    for rows in row, X.sample(100_000, replace=True, random_state=0):
        feed = {c.name: rows[c.name].to_numpy(kinds[c.type]) for c in session.get_inputs()}
        rounds = 500 if rows is row else 3
        ways = {
            "predict_surv": partial(model.predict_surv, rows, times),
            "ONNX Runtime": partial(session.run, None, feed),
        }
        for name, run in ways.items():
            print(f"{len(rows)} rows, {name}: {race({0: run}, rounds)[0] * 1e3:.2f} ms")


def evaluation():
    times, grid = np.linspace(0, 12, 400), np.linspace(0, 10, 100)
    for rows in 1000, 100_000:
        x, durations, events = cohort(rows)
        surv = pd.DataFrame(TRUTH.survival(x, times).astype("float32").T, times)
        ours, theirs = (
            kind(surv, durations, events) for kind in (EvalSurv, pycox.evaluation.EvalSurv)
        )
        fast, slow = race(
            {0: ours.concordance_td, 1: theirs.concordance_td}, 30 if rows == 1000 else 1
        ).values()

        def brier(arguments=(surv, durations, events, "km")):
            return EvalSurv(*arguments).integrated_brier_score(grid)

        seconds = race({0: brier})[0]
        print(
            f"{rows} subjects: concordance {fast:.3f} s, {slow / fast:.1f} times as fast; "
            f"integrated Brier score {seconds:.2f} s and {peak_mb(brier):.0f} MB"
        )


COLD = """
import time
start = time.perf_counter()
import numpy, pycox, torch, torchtuples as tt
base = time.perf_counter()
from pycox_isf import ISF
imported = time.perf_counter()
x, labtrans = numpy.random.rand(2000, 5), ISF.label_transform()
target = labtrans.fit_transform(x[:, 0], x[:, 1] > 0.3)
model = ISF(tt.practical.MLPVanilla(5, [32], 32), tt.optim.Adam(), "cpu", labtrans.cuts)
marks = [time.perf_counter()]
for _ in range(2):
    model.fit(x, target, verbose=False)
    marks.append(time.perf_counter())
print(f"import {imported - base:.2f} s after pycox's {base - start:.1f} s;",
      f"the first fit adds {-numpy.diff(marks, 2)[0]:.2f} s")
"""


def cold():
    with tempfile.TemporaryDirectory() as folder:
        for name in "empty", "warm":
            print(f"{name} cache: ", end="", flush=True)
            env = os.environ | {"NUMBA_CACHE_DIR": folder}
            subprocess.run([sys.executable, "-c", COLD], env=env, check=True)


def scale():
    levels, rng = [1000, 500, 24, 7, 12, 50], np.random.default_rng(0)
    effects = [rng.normal(0, 0.4, count) for count in levels]
    truth, grid = Weibull(0.02, 0.8, 1.0), np.linspace(1, 280, 32)
    for rows in 330_000, 3_300_000:
        x = np.column_stack([rng.integers(count, size=rows, dtype="int16") for count in levels])
        risk = sum(effect[column] for effect, column in zip(effects, x.T, strict=True))
        times = np.ceil(truth.sample(risk, seed=0))
        limit = rng.integers(1, 451, rows).clip(max=300)
        y = right_censored(np.minimum(times, limit), times <= limit)
        marks = [time.perf_counter()]
        labtrans = ISF.label_transform(epsilon=1.0)
        target = labtrans.fit_transform(y)
        marks.append(time.perf_counter())
        embeddings = tt.practical.EntityEmbeddings(levels, [8] * 6)
        net = torch.nn.Sequential(embeddings, tt.practical.MLPVanilla(48, [64], 32))
        model = ISF(net, tt.optim.Adam(0.003), "cpu", labtrans.cuts)
        model.fit(x, target, 1024, verbose=False)
        marks.append(time.perf_counter())
        surv = model.predict_surv(x, times=grid[::4])
        marks.append(time.perf_counter())
        scores = score_in_chunks(model, x, y, grid)
        marks.append(time.perf_counter())
        error = np.sqrt(np.mean((surv[::100] - truth.survival(risk[::100], grid[::4])) ** 2))
        print(
            f"{rows} simulated rows, {np.isinf(y.upper).mean():.0%} censored: "
            f"transform, epoch, predict, score take {np.diff(marks).round(1)} s; "
            f"concordance {scores.iloc[0]:.3f}, curve error {error:.3f}; "
            f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
        )


def gpu():
    if not torch.cuda.is_available():
        print("gpu: no GPU here")
        return
    x, durations, events = load("METABRIC")
    x = standardised(x, np.ones(len(x), bool))
    labtrans = ISF.label_transform(epsilon=1.0, t_max=400)
    model = ISF(ISFNet.paper(x.shape[1]), tt.optim.Adam(1e-4), "cuda", labtrans.cuts)
    for batch in 256, 4096:
        rows = np.arange(batch) % len(x)
        data = x[rows], labtrans.transform(durations[rows], events[rows])
        raw = [torch.tensor(column[rows]).float().cuda() for column in (x, durations, events)]
        for name in "literal", "plain", "triton":
            os.environ["PYCOX_ISF_TRITON"] = str(int(name == "triton"))

            def step(written=name == "literal", data=data, raw=raw):
                model.optimizer.zero_grad()
                loss = (
                    literal.loss(model.net, *raw)
                    if written
                    else model.compute_metrics(data)["loss"]
                )
                loss.backward()
                model.optimizer.step()
                torch.cuda.synchronize()

            torch.cuda.reset_peak_memory_stats()
            seconds, memory = race({0: step}, 20)[0], torch.cuda.max_memory_allocated()
            print(f"batch {batch}, {name}: {seconds * 1e3:.2f} ms, {memory / 1e6:.0f} MB")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* (array is not writable|beyond follow-up)")
    parts = {
        part.__name__: part for part in (scale, entries, small_net, one_row, evaluation, cold, gpu)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
