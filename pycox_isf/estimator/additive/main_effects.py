"""Lay out the terms that each value has by itself, and the functions of time."""

import numpy as np
import torch
from torch import Tensor

from ..features import normal_scores
from ..time_axis import TimeAxis
from ..views import View
from .basis import Basis, fading_cosines
from .terms import TRENDS

COSINES = 3, 8  # For one rank; fewer where they would be over `SMOOTH_TERMS` in all.
SMOOTH_TERMS = 192
WAVES = 8
HEAP_TERMS = 256  # The largest heaps get one for each value.
FEW_VALUES = 12
STEP_TERMS = 96
BEND = 0.3  # The weight of the drift's quadratic term.


def main_effects(view: View, time: TimeAxis) -> Basis:
    """Effects drift along the clock's normal score, since they often change fastest at the ends."""
    score = normal_scores(time.clock)
    trends = torch.stack([score**0, score, BEND * (score.square() - 1)])
    marks = time.marks[: 1 + HEAP_TERMS // (view.detailed + 1)]
    smooth = fading_cosines(time.clock, WAVES - 1).T[TRENDS:]
    stepped, knots = _steps(view)
    return Basis(
        cosines=int(np.clip(SMOOTH_TERMS // max(view.ranked, 1), *COSINES)),
        waves=torch.cat([trends, marks, smooth, time.log_time[None]]),
        drifts=TRENDS + len(marks),
        stepped=stepped,
        knots=knots,
        pairs=stepped.new_empty(2, 0),
        stretch=score.new_zeros(view.detailed),
        centres=score.new_empty(0, view.detailed),
        whitener=score.new_empty(0, 0),
        main_effects=score.new_empty(0, 0),
    )


def _steps(view: View) -> tuple[Tensor, Tensor]:
    """The numbers with the fewest values come first."""
    stepped: list[int] = []
    knots = [np.empty((3, 0))]
    for place, ranks in sorted(enumerate(view.knots), key=lambda item: len(item[1])):
        if len(ranks) <= min(FEW_VALUES, STEP_TERMS - len(stepped)):
            stepped += [place] * len(ranks)
            knots.append(np.array([[-1, *ranks[:-1]], ranks, [*ranks[1:], 2]]))
    return torch.tensor(stepped, dtype=torch.int64), torch.from_numpy(np.hstack(knots)).float()
