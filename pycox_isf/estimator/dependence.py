"""How many independent subjects the rows are worth."""

import torch
from torch import Tensor

from .sample import Sample

MOST_WEIGHTS = 0.99  # A quantile: one huge weight is a count rather than one subject.
MAX_FEATURES = 256
SMALLEST = 1e-300


def design_effect(sample: Sample, features: Tensor, residuals: Tensor) -> float:
    """By what factor to divide the weights (Rao and Scott's first-order correction).

    It is the variance of the likelihood's slope as the rows were drawn, over what independent
    subjects would give. `residuals` [n] are the events less those expected with no covariates.
    """
    weights = torch.from_numpy(sample.weights)
    residuals = residuals.double()
    unequal = 1.0
    if not sample.counted:
        tame = weights.clamp(max=weights.kthvalue(int(MOST_WEIGHTS * len(weights))).values)
        unequal = float((tame * residuals).square().sum() / (tame @ residuals.square() + SMALLEST))
    if sample.groups is None:
        return unequal or 1.0

    shares = weights / weights.sum()
    features = features[:, :: 1 + features.shape[1] // MAX_FEATURES].double()
    features = torch.cat([torch.ones_like(weights)[:, None], features - shares @ features], 1)
    slopes = features * residuals[:, None]
    slopes -= shares @ slopes
    groups = int(sample.groups.max()) + 1
    by_group = slopes.new_zeros(groups, slopes.shape[1])
    by_group.index_add_(0, torch.from_numpy(sample.groups), weights[:, None] * slopes)
    ratios = by_group.square().sum(0) / (weights @ slopes.square() + SMALLEST)
    return max(unequal, float(ratios.mean()) * groups / (groups - 1)) or 1.0
