"""Seconds for the estimator's methods, the scores and the checks, on a small and a large table.

`benchmarks.speed entries` has those of `ISF`; the last rows here are its other kinds of batch.
"""

import tempfile
import warnings

import numpy as np
import pandas as pd
import torch
import torchtuples as tt
from torch.nn.utils.rnn import pack_sequence

import pycox_isf as isf
from pycox_isf import diagnostics, evaluation
from pycox_isf.simulate import Weibull, censor

from .timing import race

SIZES = 500, 50_000
TIMES = np.linspace(0, 8, 20)


def table(rows):
    """Eight numbers, one with gaps, a treatment and two categories; times in whole weeks."""
    rng = np.random.default_rng(rows)
    X = pd.DataFrame(rng.normal(size=(rows, 8))).add_prefix("x")
    X["treated"] = rng.integers(2, size=rows)
    life = Weibull(0.1, 1.3, 1).sample(0.6 * X.x0 + np.sin(X.x1) - 0.4 * X.treated, seed=0)
    X["x2"] = X.x2.mask(X.x2 > 1.5)
    X["stage"] = rng.choice(["I", "II", "III"], rows)
    X["site"] = pd.Categorical(rng.integers(40, size=rows))
    return X, censor(np.ceil(52 * life) / 52, end=10, dropout_rate=0.05, seed=0)


def of_the_estimator(X, y, folder):
    new = isf.ISFEstimator(random_state=0, verbose=False)
    model = isf.ISFEstimator(random_state=0, verbose=False).fit(X, y)
    contrast = "treated", (0, 1), TIMES
    scores = isf.EvalSurv(model.predict_surv_df(X), y)
    cif = model.predict_cif(X, TIMES)
    causes = isf.competing_risks(y.lower, np.isfinite(y.upper))
    return {
        "fit": lambda: new.fit(X, y),
        "predict_surv_df": lambda: model.predict_surv_df(X),
        "predict_survival_function": lambda: model.predict_survival_function(X),
        "predict_surv_band": lambda: model.predict_surv_band(X, TIMES),
        "score": lambda: model.score(X, y),
        "save and load": lambda: (model.save(f"{folder}/m"), type(model).load(f"{folder}/m")),
        "export_onnx": lambda: model.export_onnx(f"{folder}/m.onnx", TIMES),
        "validate": lambda: evaluation.validate(model, X, y, 5),
        "validate, with its tables": lambda: evaluation.validate(model, X, y, 5).tables,
        "concordance_td": scores.concordance_td,
        "integrated_brier_score": lambda: scores.integrated_brier_score(TIMES),
        "auc": lambda: scores.auc(TIMES[1:]),
        "concordance_uno": lambda: scores.concordance_uno(5),
        "d_calibration": scores.d_calibration,
        "bootstrap": lambda: scores.bootstrap(n=20, seed=0),
        "EvalCompeting": lambda: isf.EvalCompeting(cif, TIMES, causes).concordance_td(1),
        "hazard_curve": lambda: diagnostics.hazard_curve(model, X, TIMES),
        "hazard_ratio": lambda: diagnostics.hazard_ratio(model, X, *contrast),
        "survival_difference": lambda: diagnostics.survival_difference(model, X, *contrast),
        "treatment_effect": lambda: diagnostics.treatment_effect(new, X, y, *contrast),
        "importance": lambda: diagnostics.importance(model, X, y),
        "partial_effect": lambda: diagnostics.partial_effect(model, X, "x1", 5),
        "shap_values of 5 rows": lambda: diagnostics.shap_values(model, X[:5], 5, X),
        "predictive_check": lambda: diagnostics.predictive_check(model, X, y, seed=0),
        "compare_likelihood": lambda: diagnostics.compare_likelihood(model, model, X, y),
    }


def of_the_data(X, y):
    visits = np.arange(len(X))
    paths = isf.start_stop(visits // 5, visits % 5, visits % 5 + 1, visits % 10 == 9)
    return {
        "split_folds": lambda: isf.split_folds(y),
        "landmarks": lambda: isf.landmarks(X, paths, range(4)),
    }


class Mean(torch.nn.Linear):
    """An encoder that costs almost nothing, so that the batches show."""

    def forward(self, x):
        if not torch.is_tensor(x):
            x = torch.nn.utils.rnn.pad_packed_sequence(x)[0].mean(0)
        return super().forward(x)


def of_batches(X, y):
    x = torch.randn(len(X), 8)
    histories = [torch.randn(length, 8) for length in np.arange(len(X)) % 40 + 1]
    kinds = {"tensor": x, "dict": {"x": x}, "PackedSequence": pack_sequence(histories, False)}
    target = isf.ISF.label_transform().fit_transform(y)
    model = isf.ISF(Mean(8, 32), tt.optim.Adam(), "cpu")
    return {
        f"ISF, an epoch on a {name}": lambda x=x: model.fit(x, target, verbose=False)
        for name, x in kinds.items()
    }


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".* beyond follow-up")
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for rows in SIZES:
            X, y = table(rows)
            calls = of_the_estimator(X, y, folder) | of_the_data(X, y) | of_batches(X, y)
            seconds[f"{rows:,} rows"] = race(calls, rounds=3 if rows == SIZES[0] else 1)
    print(pd.DataFrame(seconds).round(3).to_string())
