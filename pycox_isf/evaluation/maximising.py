"""Fit a small model within a score, so that the score's interval allows for the fit."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import optimize
from torch import Tensor

from .._utils.threads import one_thread
from .influence import differentiating

MAX_STEPS = 300


@differentiating()
def maximise(
    objective: Callable[[Tensor, Tensor], Tensor], start: Tensor, weights: Tensor
) -> Tensor:
    """The parameters at which `objective(parameters, weights)` peaks.

    Where the weights need gradients, a last Newton step carries them through.
    """
    fixed = weights.detach()
    size = float(fixed.sum())

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = torch.from_numpy(values.copy()).requires_grad_()
        value = -objective(parameters, fixed) / size
        return value.item(), torch.autograd.grad(value, parameters)[0].numpy()

    options = {"maxiter": MAX_STEPS, "gtol": 1e-8, "ftol": 1e-13}
    with one_thread("blas"):  # Idle ones would spin against torch's.
        found = optimize.minimize(
            loss, start.numpy(), jac=True, method="L-BFGS-B", options=options
        ).x
    if not weights.requires_grad:
        return torch.from_numpy(found)
    peak = torch.from_numpy(found).requires_grad_()
    (slope,) = torch.autograd.grad(objective(peak, weights), peak, create_graph=True)
    rows = [torch.autograd.grad(own, peak, retain_graph=True)[0] for own in slope]
    return peak.detach() - torch.linalg.pinv(torch.stack(rows).nan_to_num()) @ (
        slope - slope.detach()
    )
