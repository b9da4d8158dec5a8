"""The one likelihood as the members use it: for ratios to the marginal hazard, and robust.

In a plain likelihood, a subject of high risk who survives has an influence without bound. Here each
row may, with a small chance, follow the marginal hazard whatever its covariates. So a row that is
far less likely under the model than with no covariates stops pulling.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..hazard.likelihood import log_likelihood_of_rates, scaled
from ..hazard.nodes import piece_edges
from ..hazard.target import Target
from ..net.kernels import step
from .features import Features

OUTLIERS = 1e-3  # The prior odds that a row is one.
CHUNK_VALUES = 2**18  # Of the log ratios, so that a chunk's work stays in the cache.


class Evaluation(NamedTuple):
    gains: Tensor
    weights: Tensor  # Each row's, times the chance that it is no outlier.
    gradient: Tensor  # Of the weighted sum of the gains, in the log ratios.


@dataclass(frozen=True)
class Observed:
    """`floors` are the rows' log-likelihoods as outliers, with their prior odds."""

    target: Target
    marginal: Tensor
    floors: Tensor

    @classmethod
    def with_residuals(cls, target: Target, marginal: Tensor) -> tuple[Observed, Tensor]:
        """Also the martingale residuals [n, causes] under the marginal hazard."""
        plain = cls(replace(target, weights=None), marginal, torch.full_like(target.entry, -np.inf))
        terms = []
        residuals = []
        for rows in plain.chunks():
            own, gradient = plain[rows]._by_kernel(marginal.new_zeros(len(plain[rows]), 1, 1))
            terms.append(own)
            residuals.append(gradient.sum(-1))
        return cls(target, marginal, torch.cat(terms) + math.log(OUTLIERS)), torch.cat(residuals)

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, rows: slice | np.ndarray | Tensor) -> Observed:
        return Observed(self.target[rows], self.marginal, self.floors[rows])

    def to(self, where: torch.device | torch.dtype) -> Observed:
        return Observed(self.target.to(where), self.marginal.to(where), self.floors.to(where))

    def weighted(self, factor: float) -> Observed:
        return replace(self, target=replace(self.target, weights=factor * self.target.row_weights))

    def chunks(self) -> list[slice]:
        size = max(1, CHUNK_VALUES // self.marginal.numel())
        return [slice(start, start + size) for start in range(0, max(len(self), 1), size)]

    def gains(self, log_ratios: Tensor) -> Tensor:
        """Each row's log-likelihood less that with no covariates, from [n, causes, nodes]."""
        if log_ratios.is_cpu and log_ratios.dtype == torch.float32 and not log_ratios.requires_grad:
            return self._robust(self._by_kernel(log_ratios, learning=False)[0])
        rates = scaled(self.marginal, log_ratios)
        edges = piece_edges(rates.shape[-1], rates)
        return self._robust(log_likelihood_of_rates(rates, edges, self.target))

    def evaluate(self, log_ratios: Tensor) -> Evaluation:
        """The `gains` and their gradient, on the CPU."""
        terms, gradient = self._by_kernel(log_ratios.detach())
        weights = self.target.row_weights * (terms - self.floors).sigmoid()
        return Evaluation(self._robust(terms), weights, gradient)

    def _robust(self, terms: Tensor) -> Tensor:
        return torch.nn.functional.softplus(terms - self.floors) - math.log1p(1 / OUTLIERS)

    def _by_kernel(self, log_ratios: Tensor, learning: bool = True) -> tuple[Tensor, Tensor]:
        logs = log_ratios + self.marginal.log()
        return step.of_log_rates(logs, self.target, self.floors, learning)


@dataclass(frozen=True)
class Rows:
    """What both kinds of member train on. The target's weights count independent subjects."""

    features: Features
    observed: Observed
    fold: np.ndarray

    def __len__(self) -> int:
        return len(self.observed)

    def __getitem__(self, rows: slice) -> Rows:
        return Rows(self.features.take(rows), self.observed[rows], self.fold[rows])

    @property
    def target(self) -> Target:
        return self.observed.target
