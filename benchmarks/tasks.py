"""The tasks of `benchmarks.swap` that are no tables: data, and an encoder for each."""

import os

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from torch import nn

PLANS = np.array([3, 6, 12])  # Months between renewals.
LEAVING = np.array([0.12, 0.22, 0.4])  # At a renewal.


def renewals(rows, seed):
    """Customers who mostly leave when their own plan renews. Also their true monthly hazards."""
    rng = np.random.default_rng(seed)
    plan, traits = rng.integers(len(PLANS), size=rows), rng.normal(size=(rows, 3))
    renews = np.arange(1, 37) % PLANS[plan, None] == 0
    staying = 1 - np.where(renews, LEAVING[plan, None], 0.005)
    hazards = 1 - staying ** np.exp(0.4 * traits[:, :1])
    life = 1 + (rng.random(hazards.shape) >= hazards).cumprod(1).sum(1)
    limit = rng.integers(12, 60, rows).clip(max=36)
    x = np.c_[np.eye(len(PLANS))[plan], traits].astype("float32")
    return x, np.minimum(life, limit).astype(float), life <= limit, hazards


def censored(life, rng):
    limit = rng.uniform(0, 3 * np.median(life), len(life))
    return np.minimum(life, limit), life <= limit


def images(seed):
    """scikit-learn's handwritten digits (Alpaydin and Kaynak); a higher digit fails sooner."""
    digits, rng = load_digits(), np.random.default_rng(seed)
    life = rng.weibull(1.5, len(digits.target)) * 365 / (1 + digits.target)
    return (digits.images[:, None] / 16).astype("float32"), *censored(life, rng)


def convolutions(outputs):
    return nn.Sequential(
        *(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 16, 3, stride=2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(144, outputs)),
    )


def bags(seed, rows=1500, patches=24):
    """Bags of patches, of which an unknown few are diseased. Their number drives the hazard."""
    rng = np.random.default_rng(seed)
    diseased = rng.random((rows, patches)) < rng.uniform(0, 0.3, (rows, 1))
    x = rng.normal(size=(rows, patches, 8)) + 1.5 * diseased[..., None] * (np.arange(8) < 3)
    life = 100 * rng.weibull(1.5, rows) * np.exp(-0.25 * diseased.sum(1))
    return x.astype("float32"), *censored(life, rng)


class Attention(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.patches = nn.Sequential(nn.Linear(8, 32), nn.ReLU())
        self.scores = nn.Linear(32, 1)
        self.last = nn.Linear(32, outputs)

    def forward(self, bags):
        patches = self.patches(bags)
        return self.last((self.scores(patches).softmax(1) * patches).sum(1))


def engines(seed, every=5, window=10):
    """NASA's C-MAPSS FD001 (Saxena et al., 2008), from the CSV file that CMAPSS_CSV names.

    A forecast of the cycles left at every fifth cycle, from the history so far; and its engine.
    """
    table = pd.read_csv(os.environ["CMAPSS_CSV"])
    lives = table.groupby("unit").cycle.transform("max")
    limits = np.random.default_rng(seed).integers(150, 400, table.unit.max() + 1)[table.unit]
    left = np.minimum(lives, limits) - table.cycle
    sensors = table.drop(columns="unit")
    by_engine = ((sensors - sensors.mean()) / sensors.std()).groupby(table.unit)
    steps = [by_engine.shift(every * back).fillna(0) for back in reversed(range(window))]
    kept = ((left > 0) & (table.cycle % every == 0)).to_numpy()
    columns = np.stack(steps, 1, dtype="float32"), left.astype(float), lives <= limits, table.unit
    return tuple(np.asarray(column)[kept] for column in columns)


class Recurrent(nn.Module):
    def __init__(self, sensors, outputs):
        super().__init__()
        self.steps = nn.GRU(sensors, 32, batch_first=True)
        self.last = nn.Linear(32, outputs)

    def forward(self, histories):
        return self.last(self.steps(histories)[1][-1])
