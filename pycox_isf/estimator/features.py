"""The prepared columns, as the estimator's members see them."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..model.blueprints import saved

TUKEY_SCALE = 4.91
TUKEY_POWER = 0.14


def normal_scores(shares: Tensor) -> Tensor:
    """Tukey's approximation to the normal quantiles, which stays finite."""
    return TUKEY_SCALE * (shares**TUKEY_POWER - (1 - shares) ** TUKEY_POWER)


class Features(NamedTuple):
    """Each part has the rows' shape and then an axis of its own."""

    values: Tensor  # Centred; those that are modelled in detail come first.
    ranks: Tensor  # In (0, 1), of the first values.
    levels: Tensor  # Places in one table for all columns with many levels.

    @property
    def standard_ranks(self) -> Tensor:
        return math.sqrt(12) * (self.ranks - 0.5)

    def take(self, rows: slice | np.ndarray | Tensor) -> Features:
        return Features(*(part[rows] for part in self))


@saved
class FeatureMap(nn.Module):
    """Picks from a matrix of prepared columns, and sums up the rest of a wide one.

    Arguments:
        centre, scale: of the matrix's leading, linear features.
        kept: those of them that stand for themselves.
        components: [linear, k], the directions that stand for the others.
        ranked, coded: where the matrix has the ranks and the level codes in use.
        sizes: each coded column's number of levels, and one more for the unseen.
    """

    centre: Tensor
    scale: Tensor
    kept: Tensor
    components: Tensor
    ranked: Tensor
    coded: Tensor
    sizes: Tensor

    def __init__(
        self,
        centre: Tensor,
        scale: Tensor,
        kept: Tensor,
        components: Tensor,
        ranked: Tensor,
        coded: Tensor,
        sizes: Tensor,
    ) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("scale", scale)
        self.register_buffer("kept", kept)
        self.register_buffer("components", components)
        self.register_buffer("ranked", ranked)
        self.register_buffer("coded", coded)
        self.register_buffer("sizes", sizes)

    def forward(self, x: Tensor) -> Features:
        linear = (x[:, : len(self.centre)] - self.centre) * self.scale
        values = torch.cat([linear[:, self.kept], linear @ self.components], 1)
        levels = x[:, self.coded].long() + (self.sizes.cumsum(0) - self.sizes)
        return Features(values, x[:, self.ranked], levels)
