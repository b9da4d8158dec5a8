"""A fitted model as a plain, differentiable torch module."""

from collections.abc import Callable

import numpy as np
from torch import Tensor, nn

from .._utils.eval_mode import evaluating
from ..hazard.curves import Curves
from .blend import Blend
from .ensemble import Ensemble
from .isf_net import ISFNet

type HazardNet = ISFNet | Blend | Ensemble
"""A module with `causes`, a `grid`, and a `predict` that gives logits on it."""


class SurvivalModule(nn.Module):
    """Inputs to survival [subjects, times]. It shares the model's weights.

    It starts in evaluation mode, without changing the model's; call `train()` to train through it.
    With `by_cause`, it also returns the incidences [subjects, causes, times].
    """

    def __init__(self, net: HazardNet, times: np.ndarray, by_cause: bool = False) -> None:
        super().__init__()
        self.net = net
        self.times = times
        self.by_cause = by_cause
        self.grid = net.grid
        self.training = False

    def forward(self, *input: Tensor, **named: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        predict: Callable[..., Tensor] = self.net.predict
        if self.training or not self.net.training:
            logits = predict(*input, **named)
        else:
            with evaluating(self.net.modules()):
                logits = predict(*input, **named)
        curves = Curves(logits, self.grid)
        survival = curves.survival(self.times).to(logits)
        return (survival, curves.incidence(self.times).to(logits)) if self.by_cause else survival
