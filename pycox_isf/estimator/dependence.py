"""How many independent subjects the rows are worth."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .sample import Sample

SMALLEST = 1e-30


class DesignEffects(NamedTuple):
    """Variances of the likelihood's slope as the rows were drawn, over those if independent.

    Attributes:
        overall: by which to divide the weights (Rao and Scott's first-order correction).
        excess: how far each slope's exceeds that: the baseline's, then each feature's. A feature
            that a whole group shares has far fewer independent values than the others.
    """

    overall: float
    excess: Tensor


def design_effects(sample: Sample, features: Tensor, residuals: Tensor) -> DesignEffects:
    """`residuals` [n] are the events less those expected with no covariates."""
    information = sample.weights * residuals.double().square().numpy() + SMALLEST
    unequal = float(np.average(sample.heaviness, weights=information))
    if sample.groups is None:
        return DesignEffects(unequal, features.new_ones(1 + features.shape[1]))

    weights = features.new_tensor(sample.weights)
    shares = weights / weights.sum()
    features = torch.cat([torch.ones_like(weights)[:, None], features - shares @ features], 1)
    slopes = features * residuals[:, None]
    slopes -= shares @ slopes
    groups = int(sample.groups.max()) + 1
    by_group = slopes.new_zeros(groups, slopes.shape[1])
    by_group.index_add_(0, torch.from_numpy(sample.groups), weights[:, None] * slopes)
    ratios = by_group.square().sum(0) / (weights @ slopes.square() + SMALLEST)
    ratios *= groups / (groups - 1)
    overall = max(unequal, float(ratios.mean()))
    return DesignEffects(overall, (ratios / overall).clamp(min=1))
