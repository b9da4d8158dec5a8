"""What both kinds of member train on."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..hazard.likelihood import log_likelihood_of_rates, scaled
from ..hazard.nodes import piece_edges
from ..hazard.target import Target
from ..net.features import Features


@dataclass(frozen=True)
class Rows:
    """Features and outcomes on the stages, whose `marginal` hazard [causes, nodes] members scale.

    The target's weights count independent subjects.
    """

    features: Features
    target: Target
    marginal: Tensor
    fold: np.ndarray

    def __len__(self) -> int:
        return len(self.target)

    def to(self, device: torch.device) -> Rows:
        features = Features(*(part.to(device) for part in self.features))
        return Rows(features, self.target.to(device), self.marginal.to(device), self.fold)


def log_likelihood(log_ratios: Tensor, marginal: Tensor, target: Target) -> Tensor:
    """The one likelihood, for hazards `log_ratios` [n, causes, nodes] above the marginal one."""
    rates = scaled(marginal, log_ratios)
    return log_likelihood_of_rates(rates, piece_edges(rates.shape[-1], rates), target)


def residuals(marginal: Tensor, target: Target) -> Tensor:
    """Each row's events less those that the marginal hazard expects, [n, causes]."""
    level = marginal.new_zeros(len(target), len(marginal), 1).requires_grad_()
    (slope,) = torch.autograd.grad(log_likelihood(level, marginal, target).sum(), level)
    return slope[..., 0]
