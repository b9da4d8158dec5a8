"""Build the members of the ensemble, train each through `ISF.fit`, and weigh them."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from .._utils.types import Device
from ..hazard.likelihood import log_likelihood
from ..hazard.target import Target
from ..model.callbacks import AverageWeights, KeepBest
from ..model.isf import ISF
from ..model.training import rows_scored_at_once
from ..net.encoders import TabularEncoder
from ..net.ensemble import Ensemble
from ..net.heads import TimeCode
from ..net.isf_net import ISFNet
from . import views
from .recipes import FEW_COLUMNS, Recipe, recipes_for
from .stacking import stacking_weights

MLP_WIDTH = 64
MLP_GAIN = 0.5
MAX_EMBEDDINGS = 256  # Frequencies over all columns.
MAX_FREQUENCIES = 12  # For one column.
MAX_WHITENED = 256
LINEAR_WIDTH = 8  # For each cause.
LINEAR_SPEED = 2.5  # Times the recipe's learning rate.

MAX_DECAY = 0.3
DECAY_ROWS = 300  # Weight decay, like a prior, fades as the rows grow.
AVERAGED_STEPS = 50
PATIENT_STEPS = 60
PATIENT_EPOCHS = 4, 20  # At least, and at most.
MAX_NOISE_NATS = 2
EVENTS_PER_NAT = 50
SECONDS_BEFORE_BAR = 3


@dataclass(frozen=True)
class Rows:
    """Prepared columns and their target."""

    x: np.ndarray
    target: Target

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.x[rows], self.target[rows])


@dataclass(frozen=True, kw_only=True)
class Workshop:
    """What all members of one fit have in common."""

    cuts: np.ndarray
    baseline: Tensor  # [causes, nodes].
    continuous: int  # The leading columns that are scaled numbers.
    max_epochs: int
    device: Device

    def fit_ensemble(self, rows: Rows, fold: np.ndarray, splits: int, verbose: bool) -> Ensemble:
        """Train each kind of member `splits` times, stopping on a different fold each time."""
        recipes = recipes_for(rows.x.shape[1], rows.target.n_events)
        plan = list(product(range(len(recipes)), range(splits)))
        progress = tqdm(plan, "Members", leave=False, disable=not verbose, delay=SECONDS_BEFORE_BAR)
        members = []
        held_out = np.zeros((len(recipes), len(rows)))
        for kind, turn in progress:
            val = fold == turn
            member = self._fit_member(recipes[kind], turn, rows[~val], rows[val])
            members.append(member.net)
            held_out[kind, val] = _log_likelihoods(member, rows[val])

        scored = fold < splits
        mixture = stacking_weights(held_out[:, scored], rows.target.row_weights.numpy()[scored])
        weights = torch.tensor(mixture.repeat(splits) / splits)
        ensemble = Ensemble(members, weights, mix_hazards=bool(rows.target.entry.any()))
        ensemble.zero_grad()
        return ensemble.to(member.device)

    def _fit_member(self, recipe: Recipe, turn: int, train: Rows, val: Rows) -> ISF:
        net, lr = self._build(recipe, turn, train)
        named = list(net.named_parameters())
        groups: list[dict] = [
            {"params": [p for name, p in named if name.endswith("weight")]},
            {"params": [p for name, p in named if not name.endswith("weight")], "weight_decay": 0},
        ]
        decay = min(MAX_DECAY, DECAY_ROWS / len(train))
        model = ISF(net, torch.optim.AdamW(groups, lr, weight_decay=decay), self.device, self.cuts)

        steps = _steps_per_epoch(len(train))
        patience = int(np.clip(PATIENT_STEPS // steps, *PATIENT_EPOCHS))
        # What chance alone moves the held-out likelihood.
        noise = min(MAX_NOISE_NATS, val.target.n_events / EVENTS_PER_NAT)
        model.fit(
            train.x,
            train.target.parts,
            batch_size=math.ceil(len(train) / steps),
            epochs=self.max_epochs,
            callbacks=[AverageWeights(AVERAGED_STEPS), KeepBest(patience, noise / len(val))],
            verbose=False,
            val_data=(val.x, val.target.parts),
        )
        return model

    def _build(self, recipe: Recipe, turn: int, train: Rows) -> tuple[ISFNet, float]:
        """A member's net and its learning rate."""
        front: list[nn.Module] = []
        columns = train.x.shape[1]
        continuous = self.continuous
        if recipe.view == "strongest":
            kept = views.strongest_columns(train.x, train.target)
            front = [views.selection(kept, columns)]
            columns = len(kept)
            continuous = int((kept < continuous).sum())
        elif recipe.view == "whitened" and columns <= MAX_WHITENED:
            front = [views.whitening(train.x)]
        if not recipe.hidden:
            lr = LINEAR_SPEED * recipe.lr * min(1, (FEW_COLUMNS / columns) ** 0.5)
            return _linear_net(front, columns, self.baseline), lr

        embedded = min(continuous, MAX_EMBEDDINGS) if recipe.spreads else 0
        encoder = TabularEncoder(
            in_features=columns,
            out_features=MLP_WIDTH,
            hidden=recipe.hidden,
            embedded=embedded,
            frequencies=min(MAX_FREQUENCIES, MAX_EMBEDDINGS // max(embedded, 1)),
            spread=recipe.spread(turn),
            dropout=recipe.dropout,
        )
        net = ISFNet(
            nn.Sequential(*front, encoder),
            MLP_WIDTH,
            time_code=TimeCode(recipe.span),
            gain=MLP_GAIN,
            baseline=self.baseline,
            causes=len(self.baseline),
        )
        return net, recipe.lr


def _linear_net(front: list[nn.Module], columns: int, baseline: Tensor) -> ISFNet:
    """Proportional hazards: a linear head keeps the columns and the time code apart."""
    causes = len(baseline)
    width = LINEAR_WIDTH * causes
    linear = nn.Linear(columns, width, bias=False)
    nn.init.zeros_(linear.weight)  # So that stopping early shrinks it as a ridge would.
    return ISFNet(
        nn.Sequential(*front, linear),
        width,
        head=nn.Linear(width, causes, bias=False),
        time_code=TimeCode(span=3.0, base=4.0),
        gain=1.0,
        baseline=baseline,
        causes=causes,
    )


def _steps_per_epoch(rows: int) -> int:
    """Ten steps, or up to fifty where rows are many, within limits on a batch's size.

    Batches are equal, since a last one of a few rows would jolt the weights every epoch.
    """
    largest = np.clip(rows // 50, 480, 2048)
    batch = int(np.clip(rows // 10, 16, largest))
    return max(1, rows // batch)


def _log_likelihoods(member: ISF, rows: Rows) -> Tensor:
    terms = []
    size = rows_scored_at_once(member.net)
    for start in range(0, len(rows), size):
        part = rows[start : start + size]
        logits = member.predict(part.x, numpy=False, to_cpu=True)
        terms.append(log_likelihood(logits, part.target))
    return torch.cat(terms)
