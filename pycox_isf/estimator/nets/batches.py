"""The rows that each net trains on, and those that it holds out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...hazard.target import Target
from ...net.batched import BatchedISF
from ...net.features import Features
from ..rows import Rows, log_likelihood

MAX_HELD_OUT = 20_000
WORST_ROW = -5.0  # Nats. The log-likelihood has no floor, and one row must not choose the model.


class Batch(NamedTuple):
    """Rows for each member, as [members, n, ...]; the target runs through them all."""

    features: Features
    offsets: Tensor
    target: Target
    marginal: Tensor

    def log_ratios(self, nets: BatchedISF, dropout: Tensor | None = None) -> Tensor:
        window = self.target.window.unflatten(0, (nets.members, -1))
        return nets(self.features, dropout, window) + self.offsets[..., None]

    def log_likelihood(self, log_ratios: Tensor) -> Tensor:
        terms = log_likelihood(log_ratios.flatten(0, 1), self.marginal, self.target)
        return terms.view(len(log_ratios), -1)


class HeldOut(NamedTuple):
    """Each member's validation rows, padded to one length with rows of no weight."""

    rows: np.ndarray
    weights: Tensor
    batch: Batch
    marginal: Tensor  # Each row's log-likelihood with no covariates.

    def scores(self, log_ratios: Tensor) -> Tensor:
        """Each member's gain in log-likelihood over no covariates, on the CPU."""
        gains = (self.batch.log_likelihood(log_ratios) - self.marginal).clamp(min=WORST_ROW)
        return (gains * self.weights).cpu().double().sum(1)


@dataclass(frozen=True)
class Dealer:
    """Member k holds out fold k, and adds `offsets[k]` [n, causes] to its log hazard."""

    rows: Rows
    offsets: Tensor
    rng: np.random.Generator

    def hold_out(self) -> HeldOut:
        folds = [np.flatnonzero(self.rows.fold == k) for k in range(len(self.offsets))]
        folds = [self.rng.permutation(fold)[:MAX_HELD_OUT] for fold in folds]
        length = max(1, *map(len, folds))
        rows = np.array([np.resize(fold, length) for fold in folds])
        real = np.array([np.arange(length) < len(fold) for fold in folds])
        weights = self.rows.target.row_weights[rows] * self.offsets.new_tensor(real)
        batch = self._batch(rows)
        marginal = batch.log_likelihood(torch.zeros_like(batch.offsets)[..., None])
        return HeldOut(rows, weights, batch, marginal)

    def batches(self, batch_size: int) -> Iterator[Batch]:
        """Rows in proportion to their weights; with equal weights, each once an epoch."""
        own = self.rows.fold != np.arange(len(self.offsets))[:, None]
        reached = (own * self.rows.target.row_weights.cpu().double().numpy()).cumsum(1)
        steps = max(own.sum(1).min() // batch_size, 1)
        size = steps * batch_size
        while True:
            shares = (np.arange(size) + self.rng.random()) / size
            drawn = np.array([np.searchsorted(ends, shares * ends[-1]) for ends in reached])
            yield from map(self._batch, np.hsplit(self.rng.permuted(drawn, axis=1), steps))

    def _batch(self, rows: np.ndarray) -> Batch:
        index = torch.as_tensor(rows, device=self.offsets.device)
        offsets = self.offsets.take_along_dim(index[..., None], 1)
        target = self.rows.target[index.flatten()]
        return Batch(self.rows.features.take(index), offsets, target, self.rows.marginal)
