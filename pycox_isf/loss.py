"""The one likelihood, for any censoring (the paper's Eq. 20)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .grid import piece_edges, piece_of

TINY = 1e-30  # A probability below this is taken from the logit, before it underflows.


class ISFLoss(nn.Module):
    """The mean of `-ln[(S(L) - S(R)) / S(A)]` over rows.

    Shapes:
        logits: [n, 1, 2K + 1], at Simpson's nodes; the hazard per cell is their softplus.
        bounds: [n, 3], the positions A <= L <= R. L = R asks for the density there.
        events: [n]; 0 means that nothing happened by L, so that S(R) counts as 0.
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


def log_likelihood(logits: Tensor, bounds: Tensor, events: Tensor) -> Tensor:
    """Each row's term of `ISFLoss`, with the opposite sign. Densities are per cell."""
    check_layout(bounds, events)
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))[:, 0]
    bounds = bounds.to(logits.dtype)
    edges = piece_edges(logits.shape[-1], logits)
    # Summing over each span avoids the cancellation in H(R) - H(L).
    exposure = edges.clamp(bounds[:, :2, None], bounds[:, 1:, None]).diff()
    before, within = (exposure * F.softplus(logits)[:, None]).sum(-1).unbind(1)

    width = bounds[:, 2] - bounds[:, 1]
    at_upper = logits.gather(1, piece_of(bounds[:, 2:], edges))[:, 0]
    pointwise = log_softplus(at_upper) + width.where(width > 0, 1).log()
    spanned = torch.log(-torch.expm1(-within.clamp(min=TINY)))
    return spanned.where(within > TINY, pointwise).where(events > 0, 0) - before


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
