"""The kinds of member in ISFEstimator's ensemble. All of its defaults are here."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from .callbacks import AverageWeights, KeepBest
from .encoders import Projection, TabularEncoder
from .heads import TimeCode
from .marginal import marginal_baseline
from .model import ISF
from .net import ISFNet

WIDTH = 64
MAX_EMBEDDINGS = 256  # Frequencies over all columns.
MAX_WHITENED = 256


@dataclass(frozen=True)
class Recipe:
    """No `hidden` layers means proportional hazards; no `spreads`, no embeddings.

    The members of one kind take its `spreads` in turn.
    """

    hidden: tuple[int, ...] = ()
    spreads: tuple[float, ...] = ()
    view: str = "all"
    span: float = 20.0
    lr: float = 4e-3
    dropout: float = 0.3

    def turn(self, number: int) -> "Recipe":
        return replace(self, spreads=(self.spreads * (number + 1))[number:][:1])


USUAL = (
    Recipe((128,), spreads=(1.0, 3.0, 0.7, 2.0, 1.5)),
    Recipe((128, 128), view="whitened", span=10.0, dropout=0.2),
    Recipe(),
)
FEW_EVENTS_PER_COLUMN = (
    Recipe((128,), spreads=(1.0,), view="strongest"),
    Recipe((128,), lr=1e-3),
    Recipe(view="strongest"),
    Recipe(),
)


def recipes_for(columns: int, events: int) -> tuple[Recipe, ...]:
    return USUAL if columns <= max(20, events / 2) else FEW_EVENTS_PER_COLUMN


def fit_member(
    recipe: Recipe, train: Any, val: Any, continuous: int, labtrans: Any, epochs: int, device: Any
) -> ISF:
    """Build one member and train it through `ISF.fit`; `train` and `val` are `(x, target)`."""
    (x, target), cuts = train, labtrans.cuts
    front, columns = [], x.shape[1]
    if recipe.view == "strongest":
        kept = _strongest(x, *target)
        matrix = torch.zeros(columns, len(kept))
        matrix[kept, range(len(kept))] = 1
        front, columns = [Projection(matrix, torch.zeros(len(kept)))], len(kept)
        continuous = int((kept < continuous).sum())
    elif recipe.view == "whitened" and columns <= MAX_WHITENED:
        front = [_whitening(x)]
    net, lr = _net(
        recipe, front, columns, continuous, marginal_baseline(target, cuts, labtrans.causes)
    )

    groups: list[dict[str, Any]] = [{"params": []}, {"params": [], "weight_decay": 0.0}]
    for name, parameter in net.named_parameters():
        groups[not name.endswith("weight")]["params"].append(parameter)
    decay = min(0.3, 300 / len(x))  # Like a prior, it fades as the rows grow.
    model = ISF(net, torch.optim.AdamW(groups, lr, weight_decay=decay), device, cuts)
    # Equal batches: a last one of a few rows would jolt the weights every epoch.
    steps = len(x) // int(np.clip(len(x) // 10, 16, np.clip(len(x) // 50, 480, 2048))) or 1
    batch, patience = -(-len(x) // steps), max(4, 60 // steps)
    nats = min(2, (val[1][1] > 0).sum() / 50)  # What chance alone moves the held-out likelihood.
    callbacks = [AverageWeights(50), KeepBest(min(patience, 20), nats / len(val[0]))]
    model.fit(x, target, batch, epochs, callbacks, verbose=False, val_data=val)
    return model


def _net(
    recipe: Recipe, front: list[Any], columns: int, continuous: int, baseline: torch.Tensor
) -> tuple[ISFNet, float]:
    """The net and its learning rate."""
    causes = len(baseline)
    if not recipe.hidden:
        width, code = 8 * causes, TimeCode(3.0, 4.0)
        # From zero, so that stopping early shrinks the coefficients as a ridge would.
        linear, head = nn.Linear(columns, width, bias=False), nn.Linear(width, causes, bias=False)
        nn.init.zeros_(linear.weight)
        net = ISFNet(nn.Sequential(*front, linear), width, head, code, 1.0, baseline, causes)
        return net, 2.5 * recipe.lr * min(1, (20 / columns) ** 0.5)
    embedded = min(continuous, MAX_EMBEDDINGS) if recipe.spreads else 0
    encoder = TabularEncoder(
        *(columns, WIDTH, recipe.hidden, embedded),
        frequencies=min(12, MAX_EMBEDDINGS // max(embedded, 1)),
        spread=recipe.spreads[0] if recipe.spreads else 0.0,
        dropout=recipe.dropout,
    )
    code = TimeCode(recipe.span)
    net = ISFNet(nn.Sequential(*front, encoder), WIDTH, None, code, 0.5, baseline, causes)
    return net, recipe.lr


def _whitening(x: np.ndarray) -> Projection:
    """Decorrelate the columns, since a signal may lie in a small difference between them."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(x.T, bias=True)))
    floor = 0.01 + 3 * x.shape[1] / len(x)  # Few rows cannot tell a faint direction from noise.
    matrix = axes / np.sqrt(variances + floor) @ axes.T
    return Projection(torch.tensor(matrix), torch.tensor(x.mean(0) @ matrix))


def _strongest(x: np.ndarray, bounds: np.ndarray, events: np.ndarray, weights: Any = 1) -> Any:
    """The columns whose score test against a constant hazard stands out from noise."""
    happened, exposure = weights * (events > 0), weights * (bounds[:, 1:].mean(1) - bounds[:, 0])
    residuals = happened - exposure * happened.sum() / max(exposure.sum(), 1e-9)
    terms = (x - x.mean(0)) * residuals[:, None]
    z = np.abs(terms.sum(0)) / (np.linalg.norm(terms, axis=0) + 1e-9)
    count = np.clip((z > np.sqrt(2 * np.log(len(z))) - 0.5).sum(), 3, 64)
    return np.sort(np.argsort(-z)[:count])
