"""Known effects, recovered: the classical models' coverage and time, and ISF's hazard ratios."""

import time

import numpy as np
import torch
import torchtuples as tt
from scipy import stats

from pycox_isf import ISF, ISFEstimator, KeepBest, classical, diagnostics
from pycox_isf.simulate import Weibull, censor

REPEATS = 200


def trial(rows, seed, effect=0.2, **censoring):
    x = np.random.default_rng(seed).integers(2, size=(rows, 1)).astype("float32")
    return x, censor(Weibull(0.9, 1, effect).sample(x, seed=seed), seed=seed, **censoring)


def exactly_covers(x, y):
    """The exponential model's posterior under a flat prior, in closed form."""
    groups = x[:, 0] == 1, x[:, 0] == 0
    (a, time_a), (b, time_b) = ((np.isfinite(y.upper[g]).sum(), y.lower[g].sum()) for g in groups)
    return 0.05 < stats.f(2 * a, 2 * b).cdf(np.exp(0.2) * (time_a / a) / (time_b / b)) < 0.95


def coverage():
    exact = np.mean([exactly_covers(*trial(100, seed, end=6)) for seed in range(REPEATS)])
    print(f"closed form, on the same trials: covers {exact:.1%}")
    models = {
        "exponential": classical.ExponentialPH(),
        "Weibull": classical.WeibullPH(),
        "piecewise": classical.PiecewisePH(),
        "random walk": classical.PiecewisePH("random_walk"),
    }
    for name, model in models.items():
        covered, seconds = [], []
        for seed in range(REPEATS):
            start = time.perf_counter()
            _, low, high, _ = model.fit(*trial(100, seed, end=6)).coefficients().iloc[0]
            seconds.append(time.perf_counter() - start)
            covered.append(low < 0.2 < high)
        print(
            f"{name}: covers {np.mean(covered):.1%}; "
            f"first fit {seconds[0]:.1f} s, later ones {np.median(seconds):.2f} s"
        )


def plain(x, y):
    labtrans = ISF.label_transform()
    rows, stop = tt.tuplefy(x, labtrans.fit_transform(y)), np.arange(len(x)) % 5 == 0
    net = torch.nn.Linear(1, labtrans.out_features)
    model = ISF(net, tt.optim.Adam(0.003), duration_index=labtrans.cuts)
    model.fit(*rows.iloc[~stop], 1024, 200, [KeepBest()], False, val_data=rows.iloc[stop])
    return model


def recovery():
    for effect, censoring in (0.2, {"end": 6}), (1.0, {"dropout_rate": 0.97}):
        found = []
        for seed in range(3):
            torch.manual_seed(seed)
            x, y = trial(20_000, seed, effect, **censoring)
            times = np.quantile(y.lower[np.isfinite(y.upper)], np.linspace(0, 0.95, 20))
            models = (
                plain(x, y),
                ISFEstimator(n_splits=2, random_state=seed, verbose=False).fit(x, y),
            )
            ratios = [diagnostics.hazard_ratio(m, x[:1], 0, (0, 1), times) for m in models]
            found.append([np.log(ratio.estimate).mean() for ratio in ratios])
        share, (isf, estimator) = np.isinf(y.upper).mean(), np.transpose(found).round(3)
        print(f"true {effect}, {share:.0%} censored: ISF {isf}, ISFEstimator {estimator}")


if __name__ == "__main__":
    recovery()
    coverage()
