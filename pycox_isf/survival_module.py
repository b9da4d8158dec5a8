"""A fitted model as a plain, differentiable torch module."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from .curves import Curves
from .grid import Grid
from .modes import evaluating


class SurvivalModule(nn.Module):
    """Inputs to survival [subjects, times]. It shares the model's weights.

    It starts in evaluation mode, without changing the model's; call `train()` to train through it.
    """

    def __init__(self, net: Any, times: np.ndarray) -> None:
        super().__init__()
        self.net, self.times, self.grid = net, times, Grid(net.cuts)
        self.training = False

    def forward(self, *input: Any) -> Tensor:
        if self.training or not self.net.training:
            logits = self.net.predict(*input)
        else:
            with evaluating(self.net.modules()):
                logits = self.net.predict(*input)
        return Curves(logits, self.grid).survival(self.times).to(logits.dtype)
