"""The likelihood as a loss for torchtuples."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._utils.types import Vector
from ..hazard.grid import Grid
from ..hazard.likelihood import TINY, log_likelihood
from ..hazard.target import Target


class ISFLoss(nn.Module):
    """The mean of `-ln[(S(L) - S(R)) / S(A)]` over rows: the paper's Eq. 20.

    With several causes, the numerator is the part of that drop which is the observed cause's.

    >>> logits = torch.zeros(1, 1, 5)  # A hazard of ln 2 halves survival in each cell.
    >>> loss = ISFLoss()(logits, torch.tensor([[0.0, 1.0, 2.0]]), torch.ones(1))
    >>> round(float(torch.exp(-loss)), 6)
    0.25
    """

    def forward(
        self, logits: Tensor, bounds: Tensor, events: Tensor, weights: Tensor | None = None
    ) -> Tensor:
        """The loss of a batch.

        `n` may be several axes.

        Arguments:
            logits: [n, causes, 2K + 1], at Simpson's nodes; the hazard per cell is their softplus.
            bounds: [n, 3], the positions A <= L <= R. L = R asks for the density there.
            events: [n], the cause; 0 means that nothing happened by L, so that S(R) counts as 0.
            weights: [n]; they multiply the rows' terms. With counts their mean is above 1, and
                `ISF` divides by it; in a loop of your own, do that once for all rows.

        Returns:
            A scalar.
        """
        terms = log_likelihood(logits.flatten(0, -3), Target.read((bounds, events)))
        return -_weighted_mean(terms, weights)


class RandomWalkLoss(ISFLoss):
    """`ISFLoss`, plus a random-walk prior: a penalty on steps in each subject's log hazard.

    The penalty is `strength * K * sum(step^2)` over the K cells, so a steady drift costs the same
    on any number of them. Steps are in the hazard per unit of time, so a constant hazard costs
    nothing, whatever the cells' widths.

    Arguments:
        cuts: `labtrans.cuts`.
        strength: the penalty's weight.
    """

    def __init__(self, cuts: Vector, strength: float = 0.01) -> None:
        super().__init__()
        if not 0 <= strength < math.inf:
            raise ValueError(f"`strength` must be 0 or more, not {strength}.")
        self.strength = strength
        self.log_widths = torch.from_numpy(Grid(cuts).widths).log()

    def forward(
        self, logits: Tensor, bounds: Tensor, events: Tensor, weights: Tensor | None = None
    ) -> Tensor:
        rates = F.softplus(logits)
        by_cell = rates[..., :-1:2] + 4 * rates[..., 1::2] + rates[..., 2::2]
        steps = (by_cell.clamp(min=TINY).log() - self.log_widths.to(rates)).diff()
        roughness = len(self.log_widths) * steps.square().sum((-2, -1))
        penalty = self.strength * _weighted_mean(roughness, weights)
        return super().forward(logits, bounds, events, weights) + penalty


def _weighted_mean(terms: Tensor, weights: Tensor | None) -> Tensor:
    return (terms if weights is None else terms.flatten() * weights.flatten()).mean()
