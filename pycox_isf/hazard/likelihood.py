"""The one likelihood, for any censoring (the paper's Eq. 20)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .._utils.tracing import can_read
from .nodes import piece_edges, piece_of
from .target import Target

TINY = 1e-30  # A probability below this is taken from the logit, before it underflows.
MAX_LOG_RATIO = 25.0
LINEAR_BELOW = -30  # Where log(softplus(x)) is x to float precision.


def log_likelihood(logits: Tensor, target: Target) -> Tensor:
    """`log_likelihood_of_rates` for a net's logits [n, causes, nodes].

    A target past the grid is an error or, where its values cannot be read, gives NaN.
    """
    logits = at_least_float32(logits)
    edges = piece_edges(logits.shape[-1], logits)
    _, causes, nodes = logits.shape
    readable = can_read(target.bounds, target.events)
    if readable:
        target.check(nodes // 2, causes)
    terms = log_likelihood_of_rates(F.softplus(logits), edges, target, logits)
    return terms if readable else terms.where(target.upper <= nodes // 2, torch.nan)


def log_likelihood_of_rates(
    rates: Tensor, edges: Tensor, target: Target, logits: Tensor | None = None
) -> Tensor:
    """Each row's `ln[(S(lower) - S(upper)) / S(entry)]`, or its density per position if exact.

    `rates` [n, causes, pieces] hold between `edges`. With several causes, the numerator is the
    observed cause's part of the drop. The rates' `logits` keep the logarithm from underflowing.
    """
    bounds = target.bounds.to(rates.dtype)
    competing = rates.shape[1] > 1

    # Each piece's length within (entry, lower] and within (lower, upper]. Summing over these
    # avoids the cancellation in H(upper) - H(lower).
    exposure = edges.maximum(bounds[:, :2, None]).clamp_max_(bounds[:, 1:, None]).diff()
    total = rates.sum(1, keepdim=True) if competing else rates
    before, within = (exposure * total).sum(-1).unbind(1)
    if competing:
        chance = _chance_of_cause(rates, exposure[:, 1], piece_of(bounds[:, 1:], edges), target)
    else:  # The same sum, which telescopes.
        chance = -torch.expm1(-within)
    chance = chance.where(target.events > 0, 1)
    if can_read(chance) and (chance > TINY).all():  # Usually so.
        return chance.log() - before

    _, lower, upper = bounds.unbind(1)
    piece = _own_cause(target) * rates.shape[-1] + piece_of(upper[:, None], edges)
    at_upper = (rates if logits is None else logits).flatten(1).gather(1, piece).squeeze(1)
    log_rate = at_upper.log() if logits is None else log_softplus(at_upper)
    width = upper - lower
    pointwise = log_rate + width.where(width > 0, 1).log()
    return chance.clamp(min=TINY).log().where(chance > TINY, pointwise) - before


def _chance_of_cause(rates: Tensor, exposure: Tensor, ends: Tensor, target: Target) -> Tensor:
    """The chance of the row's own cause in its interval, whose first and last pieces are `ends`."""
    first, last = ends.unbind(1)
    nodes = rates.shape[-1]
    # Runs of pieces, all of one length, that cover each row's interval.
    length = int((last - first).max()) + 1 if can_read(ends) else nodes
    pieces = first.clamp(max=nodes - length)[:, None] + torch.arange(length, device=rates.device)
    lengths = exposure.gather(1, pieces)
    steps = rates.gather(2, pieces[:, None].expand(-1, rates.shape[1], -1)) * lengths[:, None]
    by_cause = piece_incidence(steps).sum(-1)
    return by_cause.gather(1, _own_cause(target)).squeeze(1)


def _own_cause(target: Target) -> Tensor:
    return (target.events.long()[:, None] - 1).clamp(min=0)


def piece_incidence(own: Tensor) -> Tensor:
    """`S(start) (1 - exp(-dH)) dH_k / dH`, from the steps `dH_k` [n, causes, pieces]."""
    total = own.sum(1, keepdim=True) + 1e-15  # Keeps 0 / 0 and its gradient finite.
    survived = torch.exp(total - total.cumsum(-1))
    return own * (survived * torch.expm1(-total) / -total)


def scaled(rates: Tensor | float, log_ratios: Tensor) -> Tensor:
    return rates * log_ratios.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO).exp()


def at_least_float32(logits: Tensor) -> Tensor:
    return logits.to(torch.promote_types(logits.dtype, torch.float32))


def log_softplus(logits: Tensor) -> Tensor:
    floored = logits.clamp(min=LINEAR_BELOW)
    return F.softplus(floored).log() + (logits - floored)


def inverse_softplus(rates: Tensor) -> Tensor:
    return rates + torch.log(-torch.expm1(-rates))
