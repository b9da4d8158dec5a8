"""A fitted model as a plain, differentiable torch module."""

from typing import TypeAlias

import numpy as np
from torch import Tensor, nn

from .._utils.eval_mode import evaluating
from ..hazard.curves import Curves
from .blend import Blend
from .ensemble import Ensemble
from .isf_net import ISFNet

HazardNet: TypeAlias = ISFNet | Blend | Ensemble
"""A module with `causes`, a `grid`, and a `predict` that gives logits on it."""


class SurvivalModule(nn.Module):
    """Inputs to survival [subjects, times]. It shares the model's weights.

    It starts in evaluation mode, without changing the model's; call `train()` to train through it.
    """

    def __init__(self, net: HazardNet, times: np.ndarray) -> None:
        super().__init__()
        self.net = net
        self.times = times
        self.grid = net.grid
        self.training = False

    def forward(self, *input: Tensor) -> Tensor:
        if self.training or not self.net.training:
            logits = self.net.predict(*input)
        else:
            with evaluating(self.net.modules()):
                logits = self.net.predict(*input)
        return Curves(logits, self.grid).survival(self.times).to(logits.dtype)
