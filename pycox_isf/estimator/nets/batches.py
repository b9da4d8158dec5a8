"""The rows that each net trains on, and those that it holds out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...net.kernels import step
from ..likelihood import Observed
from .batched import BatchedISF, Inputs

MAX_HELD_OUT = 20_000


class Batch(NamedTuple):
    """Rows for each member, as [members, n, ...]; what was `observed` runs through them all."""

    inputs: Inputs
    offsets: Tensor
    observed: Observed

    def log_ratios(self, nets: BatchedISF, dropout: Tensor | None = None) -> Tensor:
        window = self.observed.target.window.unflatten(0, (nets.members, -1))
        return nets(self.inputs, dropout, window) + self.offsets[..., None]

    def gains(self, log_ratios: Tensor) -> Tensor:
        return self.observed.gains(log_ratios.flatten(0, 1)).view(len(log_ratios), -1)

    def gradients(self, nets: BatchedISF, dropout: Tensor) -> Sequence[Tensor]:
        """Of each member's mean loss, in `nets.in_use`; by the fused step on the CPU."""
        if not self.offsets.is_cpu:
            loss = -self.gains(self.log_ratios(nets, dropout)).mean(1).sum()
            return torch.autograd.grad(loss, nets.in_use)
        heads = nets.operands(self.inputs, dropout)
        observed = self.observed
        found = step.of_members(
            heads, observed.marginal.log(), self.offsets, observed.target, observed.floors
        )
        return torch.autograd.grad(heads, nets.in_use, found)


class HeldOut(NamedTuple):
    """Each member's validation rows, padded to one length with rows of no weight."""

    rows: np.ndarray
    weights: Tensor
    batch: Batch

    def scores(self, log_ratios: Tensor) -> Tensor:
        """Each member's gain in log-likelihood over no covariates, on the CPU."""
        return (self.batch.gains(log_ratios) * self.weights).cpu().double().sum(1)


@dataclass(frozen=True)
class Dealer:
    """Member k holds out fold k, and adds `offsets[k]` [n, causes] to its log hazard."""

    inputs: Inputs
    observed: Observed
    fold: np.ndarray
    offsets: Tensor
    rng: np.random.Generator

    def hold_out(self) -> HeldOut:
        folds = [np.flatnonzero(self.fold == k) for k in range(len(self.offsets))]
        folds = [self.rng.permutation(fold)[:MAX_HELD_OUT] for fold in folds]
        length = max(1, *map(len, folds))
        rows = np.array([np.resize(fold, length) for fold in folds])
        real = np.array([np.arange(length) < len(fold) for fold in folds])
        weights = self.observed.target.row_weights[rows] * self.offsets.new_tensor(real)
        return HeldOut(rows, weights, self._batch(rows))

    def batches(self, batch_size: int) -> Iterator[Batch]:
        """Rows in proportion to their weights; with equal weights, each once an epoch."""
        own = self.fold != np.arange(len(self.offsets))[:, None]
        reached = (own * self.observed.target.row_weights.cpu().double().numpy()).cumsum(1)
        steps = max(own.sum(1).min() // batch_size, 1)
        size = steps * batch_size
        while True:
            shares = (np.arange(size) + self.rng.random()) / size
            drawn = np.array([np.searchsorted(ends, shares * ends[-1]) for ends in reached])
            yield from map(self._batch, np.hsplit(self.rng.permuted(drawn, axis=1), steps))

    def _batch(self, rows: np.ndarray) -> Batch:
        index = torch.as_tensor(rows, device=self.offsets.device)
        offsets = self.offsets.take_along_dim(index[..., None], 1)
        return Batch(self.inputs.take(index), offsets, self.observed[index.flatten()])
