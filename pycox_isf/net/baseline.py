"""The marginal hazard, as fixed offsets to a net's logits."""

import torch
from torch import Tensor

from .._utils.types import Values, Vector
from .._utils.validation import as_array
from ..hazard.grid import Grid
from ..hazard.likelihood import inverse_softplus
from ..hazard.memory import Memory, check_memories, recall
from ..hazard.target import Target
from .marginal import baseline_rates, marginal_rate


def marginal_baseline(target: tuple[Values, ...], cuts: Vector, causes: int = 1) -> Tensor:
    """A `baseline` for `ISFNet`: how the hazard at each node departs from the overall rate.

    `ISF` finds this itself at its first fit, so it is needed only to take it from other rows.

    Arguments:
        target: from `labtrans.transform`.
        cuts: `labtrans.cuts`.
        causes: `labtrans.causes`.

    Returns:
        Offsets to the logits, [causes, 2K + 1].
    """
    grid = Grid(cuts)
    memories = list(recall(target))
    check_memories(memories, grid)
    rows = Target.read([torch.tensor(as_array(part)) for part in target])
    return baseline_offsets(rows, grid, causes, memories)


def baseline_offsets(target: Target, grid: Grid, causes: int, memories: list[Memory]) -> Tensor:
    subjects_per_weight = memories[0].subjects_per_weight if memories else 1.0
    rates = baseline_rates(target, grid, causes, subjects_per_weight)
    overall = marginal_rate(target, causes)[:, None]
    return (inverse_softplus(torch.tensor(rates)) - inverse_softplus(overall)).float()
