"""A fitted model as a plain, differentiable torch module."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from torch import Tensor, nn

from .._utils.eval_mode import evaluating
from ..hazard.curves import Curves
from ..hazard.grid import Grid


class HazardNet(Protocol):
    """A torch module that maps covariates to hazard logits [n, causes, 2K + 1]."""

    training: bool

    @property
    def grid(self) -> Grid: ...

    @property
    def causes(self) -> int: ...

    @property
    def logits_per_row(self) -> int: ...

    @property
    def predict(self) -> Callable[..., Tensor]: ...

    def modules(self) -> Iterator[nn.Module]: ...

    def parameters(self) -> Iterator[nn.Parameter]: ...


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
        if self.training or not self.net.training:
            logits = self.net.predict(*input, **named)
        else:
            with evaluating(self.net.modules()):
                logits = self.net.predict(*input, **named)
        curves = Curves(logits, self.grid)
        survival = curves.survival(self.times).to(logits)
        return (survival, curves.incidence(self.times).to(logits)) if self.by_cause else survival
