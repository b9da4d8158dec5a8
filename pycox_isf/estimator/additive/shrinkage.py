"""Record how the priors hold each column's effect back, so that a contrast can undo it."""

import numpy as np
import torch
from torch import Tensor

from ...net.blend import Blend
from ...net.shrinkage import Shrinkage
from ..rows import log_likelihood
from .fitting import AdditiveFit
from .terms import Family

# Prior variances.
VAGUE = {Family.LINEAR: 4.0, Family.NORMAL: 4.0, Family.DRIFT: 0.25, Family.ONSET: 1.0}
CHUNK_ROWS = 2048


def record_shrinkage(fit: AdditiveFit, blend: Blend) -> Shrinkage:
    solution = fit.solution
    places = np.flatnonzero(np.isin(fit.terms.family, list(VAGUE)))
    vague = solution.mode.new_tensor([VAGUE[family] for family in fit.terms.family[places]])
    chosen = torch.from_numpy(places)
    covariances = torch.stack([own.covariances(chosen) for own in solution.posteriors])
    slope = _slope(fit, blend) - solution.precision * solution.mode
    return Shrinkage(
        chosen,
        owners=torch.from_numpy(fit.terms.column[places]),
        covariances=covariances,
        excess=(solution.precision[:, chosen] - 1 / vague).clamp(min=0),
        unmet=(covariances @ slope[..., None])[..., 0],
    )


def _slope(fit: AdditiveFit, blend: Blend) -> Tensor:
    """Of the blend's likelihood, were the additive hazard's terms added to it."""
    rows = fit.rows
    slope = torch.zeros_like(fit.solution.mode)
    for start in range(0, len(rows), CHUNK_ROWS):
        part = slice(start, start + CHUNK_ROWS)
        design = fit.design.take(part)
        target = rows.target[part]
        added = torch.zeros_like(blend.mode).requires_grad_()
        blended = blend.mean(rows.features.take(part), design)
        terms = log_likelihood(blended + design.log_ratios(added), rows.marginal, target)
        slope += torch.autograd.grad(terms, added, target.row_weights)[0]
    return slope
