"""Curves as scikit-survival's step functions."""

import numpy as np
from sksurv.functions import StepFunction

from .._utils.types import Vector
from ..hazard.grid import Grid
from ..model.inference import warn_if_far


class StepsWithTail(StepFunction):
    """Steps at the grid's dense times, and past its end a constant `hazard`."""

    def __init__(self, grid: Grid, y: np.ndarray, hazard: float, is_survival: bool) -> None:
        super().__init__(grid.dense_times, y, domain=(0, np.inf))
        self.grid = grid
        self.hazard = hazard
        self.is_survival = is_survival

    def __call__(self, x: Vector) -> np.ndarray:
        steps = super().__call__(np.minimum(x, self.grid.end))
        times = np.asarray(x, float).reshape(np.shape(steps))
        warn_if_far(self.grid, times, "requested times")
        gained = self.hazard * (times - self.grid.end).clip(0)
        return steps * np.exp(-gained) if self.is_survival else steps + gained
