"""The one likelihood, for any censoring (the paper's Eq. 20)."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .grid import Grid, piece_edges, piece_of

TINY = 1e-30  # A probability below this is taken from the logit, before it underflows.


class ISFLoss(nn.Module):
    """The mean of `-ln[(S(L) - S(R)) / S(A)]` over rows.

    With several causes, the numerator is the part of that drop which is the observed cause's.

    Shapes:
        logits: [n, causes, 2K + 1], at Simpson's nodes; the hazard per cell is their softplus.
        bounds: [n, 3], the positions A <= L <= R. L = R asks for the density there.
        events: [n], the cause; 0 means that nothing happened by L, so that S(R) counts as 0.
        weights: [n], optional; they multiply the rows' terms.

    >>> logits = torch.zeros(1, 1, 5)  # A hazard of ln 2 halves survival in each cell.
    >>> loss = ISFLoss()(logits, torch.tensor([[0.0, 1.0, 2.0]]), torch.ones(1))
    >>> round(float(torch.exp(-loss)), 6)
    0.25
    """

    def forward(
        self, logits: Tensor, bounds: Tensor, events: Tensor, weights: Tensor | None = None
    ) -> Tensor:
        terms = log_likelihood(logits, bounds, events)
        return -(terms if weights is None else terms * weights).mean()


class RandomWalkLoss(ISFLoss):
    """`ISFLoss`, plus a random-walk prior: a penalty on steps in each subject's log hazard.

    The penalty is `strength * K * sum(step^2)` over the K cells of `cuts`, so a steady drift costs
    the same on any number of them. Steps are in the hazard per unit of time, so a constant hazard
    costs nothing, whatever the cells' widths.
    """

    def __init__(self, cuts: Any, strength: float = 0.01) -> None:
        super().__init__()
        if not 0 <= strength < math.inf:
            raise ValueError(f"`strength` must be 0 or more, not {strength}.")
        self.strength, self.log_widths = strength, torch.tensor(Grid(cuts).widths).log()

    def forward(
        self, logits: Tensor, bounds: Tensor, events: Tensor, weights: Tensor | None = None
    ) -> Tensor:
        rates = F.softplus(logits)
        by_cell = rates[..., :-1:2] + 4 * rates[..., 1::2] + rates[..., 2::2]
        steps = (by_cell.clamp(min=TINY).log() - self.log_widths.to(rates)).diff()
        roughness = len(self.log_widths) * steps.square().sum((1, 2))
        penalty = (roughness if weights is None else roughness * weights).mean()
        return super().forward(logits, bounds, events, weights) + self.strength * penalty


def log_likelihood(logits: Tensor, bounds: Tensor, events: Tensor) -> Tensor:
    """Each row's term of `ISFLoss`, with the opposite sign. Densities are per cell."""
    check_layout(bounds, events)
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    bounds, competing = bounds.to(logits.dtype), logits.shape[1] > 1
    edges, rates = piece_edges(logits.shape[-1], logits), F.softplus(logits)
    # Summing over each span avoids the cancellation in H(R) - H(L).
    exposure = edges.clamp(bounds[:, :2, None], bounds[:, 1:, None]).diff()
    total = rates.sum(1, keepdim=True) if competing else rates
    before, within = (exposure * total).sum(-1).unbind(1)

    cause: Any = (events.long()[:, None] - 1).clamp(min=0) if competing else 0
    if competing:
        pieces = _pieces_within(bounds, edges)
        spans = exposure[:, 1].gather(1, pieces)
        steps = rates.gather(2, pieces[:, None].expand(-1, rates.shape[1], -1)) * spans[:, None]
        by_cause = piece_incidence(steps, steps.sum(1, keepdim=True)).sum(-1)
        chance = by_cause.gather(1, cause)[:, 0]
    else:  # The same sum, which telescopes.
        chance = -torch.expm1(-within)
    chance = chance.where(events > 0, 1)
    if chance.is_cpu and (chance > TINY).all():  # Usually so; on a GPU, asking costs more.
        return chance.log() - before

    place = cause * logits.shape[-1] + piece_of(bounds[:, 2:], edges)
    at_upper = logits.flatten(1).gather(1, place)[:, 0]
    width = bounds[:, 2] - bounds[:, 1]
    pointwise = log_softplus(at_upper) + width.where(width > 0, 1).log()
    return chance.clamp(min=TINY).log().where(chance > TINY, pointwise) - before


def _pieces_within(bounds: Tensor, edges: Tensor) -> Tensor:
    """Runs of pieces, all of one length, that cover each row's (L, R]."""
    first, last = piece_of(bounds[:, 1:], edges).unbind(1)
    length = int((last - first).max()) + 1 if bounds.is_cpu else len(edges) - 1
    return first.clamp(max=len(edges) - 1 - length)[:, None] + torch.arange(
        length, device=edges.device
    )


def piece_incidence(own: Tensor, total: Tensor) -> Tensor:
    """`S(start) (1 - exp(-dH)) dH_k / dH` for each piece, from the steps `dH_k` and `dH`."""
    total = total + 1e-15  # Keeps 0 / 0 and its gradient finite.
    return own * (torch.exp(total - total.cumsum(-1)) * torch.expm1(-total) / -total)


def log_softplus(logits: Tensor) -> Tensor:
    floored = logits.clamp(min=-30)
    return F.softplus(floored).log() + (logits - floored)


def inverse_softplus(rates: Tensor) -> Tensor:
    return rates + torch.log(-torch.expm1(-rates))


def nodes_read(bounds: Tensor) -> Tensor:
    """The window [n, 2] of nodes outside which the loss reads nothing."""
    window = (2 * bounds[:, ::2]).long()
    window[:, 1] += 2
    return window


def is_target(bounds: Tensor, events: Tensor) -> bool:
    return bounds.ndim == 2 and bounds.shape[1] == 3 and events.shape == bounds.shape[:1]


def check_layout(bounds: Tensor, events: Tensor) -> None:
    if not is_target(bounds, events):
        raise ValueError(
            f"ISF's target has shapes [n, 3] and [n], not {list(bounds.shape)} and "
            f"{list(events.shape)}. Make it with ISF.label_transform(), also for validation rows."
        )


def check_causes(highest: int, causes: int) -> None:
    if highest > causes:
        raise ValueError(
            f"The outcomes hold cause {highest}, but the model knows {causes}. "
            "Build it with `causes=labtrans.causes`."
        )
