"""The marginal hazard, as fixed offsets to a net's logits."""

import numpy as np
import torch
from torch import Tensor

from .._utils.types import Values, Vector
from .._utils.validation import as_array
from ..hazard.grid import Grid
from ..hazard.likelihood import inverse_softplus
from ..hazard.memory import check_memories, recall
from ..hazard.target import Target
from .marginal import marginal_hazard, marginal_rate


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
    check_memories(recall(target), grid)
    rows = Target.read([torch.from_numpy(np.array(as_array(part))) for part in target])
    return baseline_offsets(marginal_hazard(rows, grid, causes).rates, rows)


def baseline_offsets(rates: np.ndarray, target: Target) -> Tensor:
    overall = marginal_rate(target, len(rates))[:, None]
    return (inverse_softplus(torch.from_numpy(rates)) - inverse_softplus(overall)).float()
