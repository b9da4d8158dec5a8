"""Record how the priors hold each column's effect back, so that a contrast can undo it."""

import numpy as np
import torch
from torch import Tensor

from ..blend import Blend
from ..shrinkage import Shrinkage
from .fitting import AdditiveFit
from .terms import Family

# Prior variances.
VAGUE = {
    Family.LINEAR: 4.0,
    Family.NORMAL: 4.0,
    Family.PRODUCTS: np.inf,
    Family.DRIFT: 0.25,
    Family.ONSET: 1.0,
    Family.HEAPS: 0.25,
}


def record_shrinkage(fit: AdditiveFit, blend: Blend) -> Shrinkage:
    solution = fit.solution
    family, group = fit.terms
    columns = np.stack([group, group])
    columns[:, family == Family.PRODUCTS] = fit.view.factor_columns[fit.basis.pairs.numpy()]
    places = np.flatnonzero(np.isin(family, list(VAGUE)))
    vague = solution.mode.new_tensor([VAGUE[own] for own in family[places]])
    chosen = torch.from_numpy(places)
    covariances = torch.stack([own.covariances(chosen) for own in solution.posteriors])
    gradient = _gradient(fit, blend) - solution.precision * solution.mode
    return Shrinkage(
        chosen,
        owners=torch.from_numpy(columns[0, places]),
        partners=torch.from_numpy(columns[1, places]),
        covariances=covariances,
        excess=(solution.precision[:, chosen] - 1 / vague).clamp(min=0),
        unmet=(covariances @ gradient[..., None])[..., 0],
    )


def _gradient(fit: AdditiveFit, blend: Blend) -> Tensor:
    """Of the blend's likelihood, were the additive hazard's terms added to it."""
    gradient = torch.zeros_like(fit.solution.mode)
    added = torch.zeros_like(blend.mode).requires_grad_()
    for chunk in fit.rows.observed.chunks():
        design = fit.design.take(chunk)
        found = fit.rows.observed[chunk].evaluate(blend.mean(fit.rows.features.take(chunk), design))
        gradient += torch.autograd.grad(design.log_ratios(added), added, found.gradient)[0]
    return gradient
